"""Searches for a short list of rules under a policy, and chooses among the best."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import numpy as np

from fairlogic.data.output import Writer
from fairlogic.evaluation.binding import bind_lines
from fairlogic.evaluation.constraint_generation import ConstraintGenerator
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, diagnose, error
from fairlogic.language.program import Program
from fairlogic.learning.cross_validation import CrossValidation
from fairlogic.learning.frontier import frontier_table, frontier_writers
from fairlogic.learning.learned_text import LearnedModel
from fairlogic.learning.search.greedy import prune
from fairlogic.learning.search.rule_space import RuleSpace, Scored
from fairlogic.learning.search.state import Search
from fairlogic.learning.search.table_space import MAX_RULES
from fairlogic.learning.searching import (
    MARGINS,
    annealed_finalists,
    finalists,
    is_annealed,
    polished,
    searched,
    selected_forward,
)
from fairlogic.learning.sources import MOST_COLUMNS
from fairlogic.learning.training_tasks import TaskMaker
from fairlogic.learning.validation import Candidate, Validator
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request, unused
from fairlogic.options import LearnOptions, as_path
from fairlogic.results.base import RowCounts
from fairlogic.results.learn import LearnResult
from fairlogic.runtime.context import RunContext
from fairlogic.runtime.interrupts import STOP_REQUEST, deferring_ctrl_c
from fairlogic.subgroups.finder import SubgroupFinder

METHODS = ("actor-critic", "greedy", "random")
_GENERATION_ROUNDS = 4
_SUBGROUPS_PER_ROUND = 5
_POLISH = 400
_SHARE_BEFORE_ANNEALING = 0.25
_MOVES_PER_EVALUATION = 12
_FRONTIER_STEPS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 10.0)


def learned_rules(
    program: Program, request: Request, options: LearnOptions
) -> tuple[LearnResult, dict[Path, Writer]]:
    """Search for a rule list and validate the best on held-out rows. The writers are the frontier's."""
    options = replace(options, method=options.method or METHODS[0])
    if options.method not in METHODS:
        raise error(f"unknown method `{options.method}`", hint=f"choose {', '.join(METHODS)}")
    if options.max_rules > MAX_RULES:
        raise error(f"`max_rules` must be at most {MAX_RULES}, not {options.max_rules}")
    loaded = bind_lines(_open(program, request))
    if options.method == METHODS[0] and find_spec("torch") is None:
        hint = 'for the actor-critic, install the extra:   pip install ".[learn]"'
        message = "torch is not installed, so the search is greedy"
        loaded = loaded.noting([diagnose(Code.SEARCH_NARROWED, message, hint=hint, package="torch")])
        options = replace(options, method="greedy")
    with deferring_ctrl_c():
        return _learned(program, loaded, request, options)


def _learned(
    program: Program, loaded: LoadedPolicy, request: Request, options: LearnOptions
) -> tuple[LearnResult, dict[Path, Writer]]:
    maker = TaskMaker(loaded, options)
    learner = _Learner(maker, loaded, request, options)
    search = learner.search()
    request.context.progress("judging the best rule lists")
    candidates = learner.candidates(search)
    chosen = min(candidates, key=_preference)
    model = LearnedModel(chosen, learner.validator, maker.sources, options, tried=len(candidates))
    text = model.text(program, request, as_path(options.out))
    writers = {}
    points = []
    if plot := as_path(options.frontier):
        points = [chosen, *_frontier(search, learner.validator)]
        table = frontier_table(plot)
        writers = frontier_writers(points, plot, table)
        if table != (usual := plot.with_suffix(".csv")):
            message = f"{usual} is some other file, so the frontier's table is {table}"
            loaded = loaded.noting([diagnose(Code.OUTPUT_RENAMED, message, file=str(table))])
    task = learner.validator.task
    result = LearnResult(
        counts=RowCounts.of(loaded.rows),
        warnings=loaded.noting([*chosen.doubts, *task.warnings, *_warnings(chosen, maker, options)]).warnings,
        converged=chosen.converged,
        findings=chosen.findings,
        text=text,
        rules=chosen.rules,
        figures={
            "method": options.method,
            "evaluated": search.evaluations,
            "reward": search.best.reward,
            "frontier": [point.to_dict() for point in points],
            **model.figures,
        },
        headline=model.headline,
        files=(),
    )
    return result, writers


class _Learner:
    """Searches under a policy, adding a constraint for each subgroup that the best list treats badly."""

    def __init__(
        self, maker: TaskMaker, loaded: LoadedPolicy, request: Request, options: LearnOptions
    ) -> None:
        self._maker = maker
        self._options = options
        self._context = request.context
        finder = SubgroupFinder(RunContext(seed=request.context.seed), _SUBGROUPS_PER_ROUND)
        self._generator = ConstraintGenerator(loaded.lines, finder)
        self._rounds = _GENERATION_ROUNDS if self._generator.is_needed else 0
        task = maker.main_task(self._generator.lines)
        self.validator = Validator(
            loaded=loaded, lines=loaded.lines, task=task, request=request, settings=maker.settings
        )
        self._folds: CrossValidation | None = None

    def _space(self) -> RuleSpace:
        task = self.validator.task
        return task.space.with_margin(MARGINS[0] if task.is_split or self._maker.is_cross_validated else 0.0)

    def _watch_more(self, search: Search) -> bool:
        """Whether the best list treats a new subgroup badly, which the task then takes in."""
        if not self._generator.add_violators(self.validator.scored(search.space.rules(search.best))):
            return False
        self.validator = replace(self.validator, task=self._maker.main_task(self._generator.lines))
        return True

    def search(self) -> Search:
        # Subgroups that a quick list treats badly steer the main search.
        for _ in range(self._rounds):
            if not self._watch_more(selected_forward(self._space())):
                break
        context = self._context
        if context.is_timed:
            # Judging the finalists takes time too.
            left = context.seconds_left
            context = context.within(0.9 * left - min(2, left / 5))
        if self._maker.is_cross_validated:
            self._folds = CrossValidation(
                self.validator, self._maker.folds(self._generator.lines), self._options, context
            )
            search = self._folds.search()
        else:
            space = self._space()
            if is_annealed(space) and context.is_timed:
                context = context.within(_SHARE_BEFORE_ANNEALING * context.seconds_left)
            search = searched(space, self.validator.task, context, self._options)
        # Any that its result treats badly get a short search more.
        for _ in range(self._rounds):
            if not self._watch_more(search):
                break
            spent = search.evaluations
            search = polished(self._space(), search.best.clauses, min(spent, _POLISH))
            search.evaluations += spent
        return search

    def candidates(self, search: Search) -> Sequence[Candidate]:
        """The finalists, validated in turn until one passes."""
        candidates = list(self._folds.candidates(search)) if self._folds else []
        if any(candidate.verdict != "fail" and not candidate.is_constant for candidate in candidates):
            return candidates
        for space, scored in chain(self._annealed(search), finalists(search, self.validator.task)):
            candidate = self.validator.validate(space.rules(scored))
            if self._folds and candidate.verdict != "fail":
                candidate = self._folds.with_folds(candidate, MARGINS[0])
            candidates.append(candidate)
            if candidate.verdict == "pass" or (self._folds and candidate.verdict != "fail"):
                break
        return candidates

    def _annealed(self, search: Search) -> Iterator[tuple[RuleSpace, Scored]]:
        if not is_annealed(search.space):
            return
        is_open_ended = self._context.is_timed and self._options.evaluations is None
        moves = math.inf if is_open_ended else _MOVES_PER_EVALUATION * search.evaluations
        yield from annealed_finalists(search, self.validator.task, self._context, moves)


def _preference(candidate: Candidate) -> tuple[bool, bool, bool, float]:
    """Less is better. A list that meets the policy on the known rows beats a constant that does."""
    is_useless = candidate.is_constant and candidate.is_cross_validated
    return candidate.verdict == "fail", is_useless, candidate.verdict != "pass", candidate.shortfall


def _warnings(chosen: Candidate, maker: TaskMaker, options: LearnOptions) -> Iterator[Diagnostic]:
    if STOP_REQUEST.is_set():
        yield diagnose(
            Code.SEARCH_CUT_SHORT, "interrupted; these are the best rules so far", cause="interrupted"
        )
    if maker.sources and len(maker.sources.sources) > MOST_COLUMNS:
        message = (
            f"of {len(maker.sources.sources):,} columns, "
            f"only the {MOST_COLUMNS} that say most by themselves were searched"
        )
        hint = "choose them yourself with   learn score from …"
        yield diagnose(Code.SEARCH_NARROWED, message, hint=hint, columns=len(maker.sources.sources))
    if options.workers != LearnOptions.workers and options.method != METHODS[0]:
        yield unused("--workers", f"only the method {METHODS[0]} has workers")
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


def _frontier(search: Search, validator: Validator) -> Iterator[Candidate]:
    """Short searches with the bounds eased, step by step, to where the truth itself would meet them."""
    task = validator.task
    best = search.best
    for step in _FRONTIER_STEPS:
        space = task.space.with_margin(0, step * max(task.truth_excess, 0.05))
        eased = polished(space, best.clauses, min(search.evaluations, _POLISH))
        last = best
        best = prune(space, eased.best)
        if best.clauses != last.clauses or not np.allclose(best.weights, last.weights):
            yield validator.validate(space.rules(best))
