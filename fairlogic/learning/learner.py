"""`learn` without `--weights-only`: a short list of rules for a table or for relations, and its report."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from fairlogic.data.output import Writer
from fairlogic.evaluation.binding import bind_lines
from fairlogic.evaluation.constraint_generation import ConstraintGenerator
from fairlogic.hlmrf.truth import Truth
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, diagnose, error
from fairlogic.language.program import Program
from fairlogic.learning.frontier import frontier_table, frontier_writers
from fairlogic.learning.learned_text import LearnedModel
from fairlogic.learning.relations.learner import RelationalLearner
from fairlogic.learning.settings import Settings
from fairlogic.learning.tables.learner import TableLearner
from fairlogic.learning.validation import Candidate, Validator
from fairlogic.learning.weights import known_truth
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request
from fairlogic.options import LearnOptions, as_path
from fairlogic.results.base import RowCounts
from fairlogic.results.learn import LearnResult
from fairlogic.runtime.context import RunContext
from fairlogic.runtime.interrupts import STOP_REQUEST, deferring_ctrl_c
from fairlogic.subgroups.finder import SubgroupFinder

_SUBGROUPS_PER_ROUND = 5


def learned_rules(
    program: Program, request: Request, options: LearnOptions
) -> tuple[LearnResult, dict[Path, Writer]]:
    """Learn rules that meet the program's lines. The writers are the frontier's."""
    settings = Settings.of(program, options)
    loaded = bind_lines(_open(program, request))
    validator = Validator(loaded, request, settings.joint)
    truth = _truth(loaded)
    finder = SubgroupFinder(RunContext(seed=request.context.seed), _SUBGROUPS_PER_ROUND)
    generator = ConstraintGenerator(loaded.lines, finder)
    plot = as_path(options.frontier)
    learner = RelationalLearner if loaded.relations else TableLearner
    # The products here are tiny, so BLAS's threads would only wait for one another.
    with deferring_ctrl_c(), threadpool_limits(1, "blas"):
        learned = learner(validator, settings, truth, generator).learned(with_frontier=plot is not None)
        warnings = [*learned.chosen.doubts, *learned.warnings, *_warnings(learned.chosen)]

    model = LearnedModel(learned, validator, settings)
    writers = {}
    points = []
    if plot:
        points = [learned.chosen, *learned.frontier]
        table = frontier_table(plot)
        writers = frontier_writers(points, plot, table)
        if table != (usual := plot.with_suffix(".csv")):
            message = f"{usual} is some other file, so the frontier's table is {table}"
            warnings.append(diagnose(Code.OUTPUT_RENAMED, message, file=str(table)))
    result = LearnResult(
        counts=RowCounts.of(loaded.rows),
        warnings=loaded.noting(warnings).warnings,
        converged=learned.chosen.converged,
        findings=learned.chosen.findings,
        text=model.text(program, request, as_path(options.out)),
        rules=learned.chosen.rules,
        figures={**model.figures, "frontier": [point.to_dict() for point in points]},
        headline=model.headline,
        files=(),
    )
    return result, writers


def _truth(loaded: LoadedPolicy) -> Truth:
    """The known answers, which must differ among the rows."""
    truth = known_truth(loaded)
    scored = truth.values[np.isin(truth.variables, loaded.require_rules().variable_of)]
    if len(np.unique(scored)) < 2:
        problem = f"is {scored[0]:g} in every row" if len(scored) else "is not known for any row"
        hint = "the label needs more than one class"
        raise error(f"the truth of `score` {problem}, so there is nothing to learn", hint=hint)
    return truth


def _warnings(chosen: Candidate) -> Iterator[Diagnostic]:
    if STOP_REQUEST.is_set():
        yield diagnose(
            Code.SEARCH_CUT_SHORT, "interrupted; these are the best rules so far", cause="interrupted"
        )
    if chosen.is_constant:
        reason = "nothing predicts better"
        if chosen.findings:
            reason = "no other rule list was found that meets the policy"
        message = f"the learned rules are constant, giving every row the same decision: {reason}"
        yield diagnose(Code.CONSTANT_RULES, message)


def _open(program: Program, request: Request) -> LoadedPolicy:
    """The file's own weighted rules and model give way to what is learned; its hard rules stay."""
    replaced = [
        found
        for found in program.statements
        if isinstance(found, st.Model) or (isinstance(found, st.Rule) and found.weight)
    ]
    kept = [found for found in program.statements if found not in replaced]
    placeholder = [] if program.predicates else [st.Rule(sx.Name("score"), sx.number(1))]
    loaded = load_policy(
        replace(program, statements=(*kept, *placeholder), written=tuple(kept)), request, split="learn"
    )
    if replaced:
        message = "the learned rules replace this file's own"
        note = diagnose(Code.RULES_REPLACED, message, replaced[0].span, "--weights-only keeps them")
        loaded = loaded.noting([note])
    if loaded.rules is None or not loaded.has_model:
        raise error(
            "there is no `score` with targets to learn", hint="name it, as in   let score = Accept(P)"
        )
    return loaded
