"""`infer`: decide a batch jointly, under the requirements."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fairlogic.commands.infer.atom_output import atom_writers, target_frames
from fairlogic.commands.infer.changes import changes_by_group
from fairlogic.commands.predict.command import beside_inputs, output_columns, renaming_warnings
from fairlogic.data.output import Writer, table_writer, write_files
from fairlogic.data.rows import Rows
from fairlogic.evaluation.binding import bind_lines
from fairlogic.evaluation.constraint_generation import ConstraintGenerator
from fairlogic.evaluation.requirements import judge_lines
from fairlogic.hlmrf.fair_inference import FairInference, Outcome
from fairlogic.hlmrf.options import SolverOptions
from fairlogic.hlmrf.problem import Solution
from fairlogic.hlmrf.requirements import Lineariser, refuse_unenforceable
from fairlogic.hlmrf.rule_models import RuleModel
from fairlogic.hlmrf.threshold import ACCEPTED, score_threshold, with_acceptance
from fairlogic.hlmrf.truth_metrics import evaluations
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.clauses import reads_score
from fairlogic.language.diagnostics import Diagnostic, InputError, error, raise_errors, warning
from fairlogic.language.lines import Line
from fairlogic.language.program import Program
from fairlogic.language.schema import column_called
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request, unused
from fairlogic.measures.counting import expand_lines
from fairlogic.measures.expansion import Expansion
from fairlogic.measures.judging import satisfies
from fairlogic.results.base import RowCounts
from fairlogic.results.deferred import Deferred
from fairlogic.results.infer import InferResult, RuleCost
from fairlogic.runtime.arrays import Floats
from fairlogic.subgroups.finder import SubgroupFinder

# How far a score may miss a bound that leaves the solver no room, such as `== 0`.
_SLACK = Fraction(1, 10**6)
_ADDED_PER_ROUND, _MOST_ROUNDS = 20, 300


def infer(program: Program, request: Request, out: Path | None, psl_output: bool = False) -> InferResult:
    loaded = load_policy(program, request)
    if psl_output and loaded.relations is None:
        loaded = loaded.noting([unused("--psl-output", "a table has no predicates")])
    if request.solver.solver != "admm" and request.solver.iterations != SolverOptions.iterations:
        loaded = loaded.noting([unused("--max-iterations", "it limits only the solver admm")])
    inference = Inference(loaded, request)
    return inference.run(inference.rules, inference.lines, out, psl_output)


class Inference:
    """A bound program that can be solved many times, with other weights or bounds, on one grounding."""

    def __init__(self, loaded: LoadedPolicy, request: Request) -> None:
        notes = _absent_label_warnings(loaded, request)
        self.loaded = loaded = bind_lines(loaded.noting(notes), without_label=bool(notes))
        self._request = request
        self.lines = loaded.lines
        self.rules, self._decision = _rules_of(loaded), loaded.decision
        self._threshold = score_threshold(self._decision)
        self._linear(enforced(self.lines))
        parts = [part for line in self.lines for part in line.parts]
        self._rows = loaded.with_atoms([*parts, *filter(None, [self._decision])]).rows
        self._lineariser = Lineariser(self._rows.table, self._rows.weights())
        self._earlier: Solution | None = None

    def solve(self, rules: RuleModel, lines: Sequence[Line]) -> tuple[Outcome, list[Expansion]]:
        """In the outcome, the origins are the rules and then the enforced lines."""
        generator = ConstraintGenerator(
            enforced(lines), SubgroupFinder(rules.options.context, _ADDED_PER_ROUND)
        )
        if generator.is_needed:
            generator.add_violators(self._scored(rules.alone.scores))
        for number in range(1, _MOST_ROUNDS):
            outcome, expansions = self._solve(rules, generator.lines)
            scored = self._scored(outcome.values[rules.variable_of])
            if outcome.status != "optimal" or not generator.add_violators(scored):
                return outcome, expansions
            rules.options.context.progress(f"enforcing subgroups: round {number + 1}")
            if not rules.options.context.seconds_left:
                break
        return replace(outcome, status="unfinished"), expansions

    def _solve(self, rules: RuleModel, lines: Sequence[Line]) -> tuple[Outcome, list[Expansion]]:
        expansions = self._expanded(lines, rules.alone.scores)
        systems = dict(enumerate(map(self._lineariser.inequalities, expansions), len(rules.statements)))

        def is_met(values: Floats, on_decisions: bool) -> bool:
            pairs = zip(lines, systems.values(), strict=True)
            hard = [line for line, s in pairs if s.on_decisions == on_decisions and s.penalty is None]
            return not hard or all(map(_holds, expand_lines(hard, self._scored(values[rules.variable_of]))))

        solver = FairInference(
            rules.problem,
            systems,
            rules.variable_of,
            self._threshold,
            is_met,
            rules.options,
            self._request.context.seed,
        )
        outcome = solver.solve(rules.solution(), self._earlier)
        self._earlier = outcome.relaxed if outcome.status == "optimal" else None
        return outcome, expansions

    def run(
        self, rules: RuleModel, lines: Sequence[Line], out: Path | None, psl_output: bool = False
    ) -> InferResult:
        """Solve, and write the results unless they fall short."""
        outcome, expansions = self.solve(rules, lines)
        result, loaded = self.result(rules, lines, outcome, expansions), self.loaded
        if not result.converged or result.exit_status == 1:
            return result
        writers: dict[Path, Writer] = {}
        if loaded.relations:
            atoms = target_frames(loaded.program, loaded.relations, outcome.values)
            writers = atom_writers(atoms, loaded.program, out, psl_output)
        elif out:
            path = out / "predictions.csv"
            writers = {path: table_writer(self._with_outputs(outcome.values, as_read=False), path)}
        write_files(writers, self._request.input_files(loaded.program))
        return replace(result, files=list(writers))

    def result(
        self, rules: RuleModel, lines: Sequence[Line], outcome: Outcome, expansions: Sequence[Expansion]
    ) -> InferResult:
        loaded, decision, relations = self.loaded, self._decision, self.loaded.relations
        counts, work = (
            RowCounts.of(self._rows),
            (rules.problem.size, rules.alone.solution.iterations + outcome.iterations),
        )
        if outcome.status == "infeasible":
            origins = [*rules.statements, *(line.statement for line in enforced(lines))]
            conflict = [origins[origin] for origin in outcome.conflict]
            return InferResult(counts, loaded.warnings, False, (), None, *work, conflict=conflict)

        before, after = self._scored(rules.alone.scores), self._scored(outcome.values[rules.variable_of])
        findings, warnings = judge_lines(lines, loaded, after, _SLACK)
        costs = np.abs(rules.weights) * rules.grounding().distances(outcome.values)
        return InferResult(
            counts,
            list(dict.fromkeys([*loaded.warnings, *warnings, *renaming_warnings(after)])),
            outcome.status == "optimal",
            findings,
            outcome.problem.objective(outcome.values),
            *work,
            changed=changes_by_group(expansions, decision, before, after) if decision else (),
            rules=list(map(RuleCost, rules.statements, rules.grounding().counts(), costs.tolist())),
            evaluations=evaluations(loaded.program, relations, outcome.values) if relations else (),
            _frame=Deferred(lambda: self._frame(outcome.values)),
            _atoms=Deferred(lambda: self._atoms(outcome.values)),
        )

    def _with_outputs(self, values: Floats, as_read: bool) -> pl.DataFrame:
        rows = self._scored(values[self.rules.variable_of])
        return beside_inputs(rows, output_columns(rows, sx.SCORE, self._decision), as_read)

    def _frame(self, values: Floats) -> Any:
        return self._rows.table.source.like_native(self._with_outputs(values, as_read=True))

    def _atoms(self, values: Floats) -> dict[str, Any]:
        relations = self.loaded.relations
        frames = target_frames(self.loaded.program, relations, values) if relations else {}
        return {name: frame.to_pandas() for name, frame in frames.items()}

    def _scored(self, scores: Floats) -> Rows:
        return self._rows.with_values({sx.SCORE: pl.Series(scores)})

    def _linear(self, lines: Sequence[Line]) -> list[Line]:
        linear = [
            replace(line, measures=(with_acceptance(line.measures[0], self._threshold),)) for line in lines
        ]
        mistakes: list[Diagnostic] = []
        for line in linear:
            try:
                refuse_unenforceable(line)
            except InputError as failure:
                mistakes += failure.diagnostics
        raise_errors(mistakes)
        return linear

    def _expanded(self, lines: Sequence[Line], scores: Floats) -> list[Expansion]:
        rows = self._scored(scores)
        if self._threshold:
            rows = rows.with_values({ACCEPTED: pl.Series(self._threshold.accepts(scores))})
        return expand_lines(self._linear(lines), rows) if lines else []


def enforced(lines: Sequence[Line]) -> list[Line]:
    return [line for line in lines if isinstance(line.statement, st.Require) and not line.reads_label]


def _absent_label_warnings(loaded: LoadedPolicy, request: Request) -> list[Diagnostic]:
    """The warning for a new batch that does not have its truth yet."""
    if request.data is None or not (let := loaded.program.definitions.get(("label", 0))):
        return []
    known = {
        *loaded.vocabulary.schema.names,
        *(name for name, _ in loaded.program.definitions if name != "label"),
    }
    names = [part.name for part in sx.walk(let.body) if isinstance(part, sx.Name | sx.Column)]
    if absent := [
        name
        for name in names
        if name not in known and not column_called(name, loaded.vocabulary.schema.names)
    ]:
        message = f"the data has no `{absent[0]}`, so lines that read `label` are not judged"
        return [warning(message, let.span)]
    return []


def _rules_of(loaded: LoadedPolicy) -> RuleModel:
    if (
        loaded.rules is None
        or not loaded.rules.statements
        or (loaded.relations and not loaded.relations.target_count)
    ):
        hint = "it needs rules about `score`, or rules and a predicate with `targets`"
        raise error(f"{loaded.program.source.name} has nothing to infer", hint=hint)
    decision = loaded.decision if loaded.has_model else None
    if decision is not None and not reads_score(decision):
        let = loaded.program.definitions.get(("decision", 0))
        hint = "remove this definition, or write   let decision = score >= 0.5"
        raise error(
            "this `decision` does not read `score`, so inference cannot change it",
            let.span if let else None,
            hint,
        )
    return loaded.rules


def _holds(expansion: Expansion) -> bool:
    values = [term.value for case in expansion.cases for term in case.terms]
    return all(value is None or satisfies(value, expansion.line.bounds) for value in values)
