"""A program that is grounded once, and solved under its requirements."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fairlogic.constraints.inequalities import Lineariser, not_linear, obstacle_in
from fairlogic.data.output import Writer, table_writer
from fairlogic.data.rows import Rows
from fairlogic.evaluation.binding import bind_lines
from fairlogic.evaluation.constraint_generation import ConstraintGenerator
from fairlogic.evaluation.requirements import JOINT_SLACK, judge_lines
from fairlogic.hlmrf.fair_inference import FairInference, Outcome
from fairlogic.hlmrf.problem import Solution
from fairlogic.hlmrf.rule_models import RuleModel
from fairlogic.hlmrf.truth import evaluations
from fairlogic.inference.outputs import atom_writers, changes_by_group, target_frames
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.clauses import reads_score
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, diagnose, error, raise_errors
from fairlogic.language.lines import Line
from fairlogic.language.schema import column_called
from fairlogic.language.threshold import ACCEPTED, score_threshold, with_acceptance
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.request import Request
from fairlogic.measures.counting.lines import expand_lines
from fairlogic.measures.expansion import Expansion
from fairlogic.measures.judging import satisfies
from fairlogic.prediction.predicting import beside_inputs, output_columns, renaming_warnings
from fairlogic.results.base import Deferred, RowCounts
from fairlogic.results.infer import InferResult, RuleCost
from fairlogic.runtime.arrays import Floats
from fairlogic.subgroups.finder import SubgroupFinder

# Constraint generation, for lines about all subgroups.
_ADDED_PER_ROUND = 20
_MOST_ROUNDS = 300


class Inference:
    """A bound program that can be solved many times, with other weights or bounds, on one grounding."""

    def __init__(self, loaded: LoadedPolicy, request: Request) -> None:
        notes = _absent_label_warnings(loaded, request)
        loaded = bind_lines(loaded.noting(notes), without_label=bool(notes))
        self.loaded = loaded
        self.input_files = request.input_files(loaded.program)
        self._seed = request.context.seed
        self.lines = loaded.lines
        self.rules = _rules_of(loaded)
        self._decision = loaded.decision
        self._threshold = score_threshold(self._decision)
        # Lines that cannot be enforced are refused here, before any grounding.
        linear = self._linear(enforced(self.lines))
        formulas = [part for line in self.lines for part in line.parts]
        if self._decision:
            formulas.append(self._decision)
        self._rows = loaded.with_atoms(formulas).rows
        self._lineariser = Lineariser(self._rows.table, self._rows.weights(), linear, shares_extremes=True)
        self._earlier: Solution | None = None

    def solve(self, rules: RuleModel, lines: Sequence[Line]) -> tuple[Outcome, list[Expansion]]:
        """Solve `rules` under `lines`, adding the subgroups that break a line until none does.

        In the outcome, the origins are the rules and then the enforced lines.
        """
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
        systems = {
            origin: self._lineariser.inequalities(expansion)
            for origin, expansion in enumerate(expansions, start=len(rules.statements))
        }

        def is_met(values: Floats, on_decisions: bool) -> bool:
            required = [
                line
                for line, system in zip(lines, systems.values(), strict=True)
                if system.on_decisions == on_decisions and system.penalty is None
            ]
            if not required:
                return True
            scored = self._scored(values[rules.variable_of])
            return all(map(_holds, expand_lines(required, scored)))

        solver = FairInference(
            rules=rules.problem,
            systems=systems,
            rows=rules.variable_of,
            threshold=self._threshold,
            is_met=is_met,
            options=rules.options,
            seed=self._seed,
        )
        outcome = solver.solve(rules.solution(), self._earlier)
        self._earlier = outcome.relaxed if outcome.status == "optimal" else None
        return outcome, expansions

    def run(
        self, rules: RuleModel, lines: Sequence[Line], out: Path | None, psl_output: bool = False
    ) -> tuple[InferResult, dict[Path, Writer]]:
        """The result, and a writer for each of its files. One that falls short has none."""
        outcome, expansions = self.solve(rules, lines)
        result = self.result(rules, lines, outcome, expansions)
        if not result.converged or result.exit_status == 1:
            return result, {}
        loaded = self.loaded
        writers: dict[Path, Writer] = {}
        if loaded.relations:
            atoms = target_frames(loaded.program, loaded.relations, outcome.values)
            writers = atom_writers(atoms, loaded.program, out, psl_output)
        elif out:
            path = out / "predictions.csv"
            writers = {path: table_writer(self._with_outputs(outcome.values, as_read=False), path)}
        return replace(result, files=list(writers)), writers

    def result(
        self, rules: RuleModel, lines: Sequence[Line], outcome: Outcome, expansions: Sequence[Expansion]
    ) -> InferResult:
        """Judge `lines` on the outcome of `solve`, and gather what `infer` reports."""
        loaded = self.loaded
        counts = RowCounts.of(self._rows)
        iterations = rules.alone.solution.iterations + outcome.iterations
        if outcome.status == "infeasible":
            origins = [*rules.statements, *(line.statement for line in enforced(lines))]
            return InferResult(
                counts=counts,
                warnings=loaded.warnings,
                converged=False,
                findings=(),
                objective=None,
                ground_rules=rules.problem.size,
                iterations=iterations,
                conflict=[origins[origin] for origin in outcome.conflict],
            )

        values = outcome.values[: rules.problem.variables]
        before = self._scored(rules.alone.scores)
        after = self._scored(outcome.values[rules.variable_of])
        findings, warnings = judge_lines(lines, loaded, after, JOINT_SLACK)
        decision = self._decision
        relations = loaded.relations
        return InferResult(
            counts=counts,
            warnings=list(dict.fromkeys([*loaded.warnings, *warnings, *renaming_warnings(after)])),
            converged=outcome.status == "optimal",
            findings=findings,
            objective=outcome.problem.objective(outcome.values),
            ground_rules=rules.problem.size,
            iterations=iterations,
            changed=changes_by_group(expansions, decision, before, after) if decision else (),
            rules=_rule_costs(rules, values),
            evaluations=evaluations(loaded.program, relations, values) if relations else (),
            _frame=Deferred(lambda: self._frame(values)),
            _atoms=Deferred(lambda: self._atoms(values)),
        )

    def _with_outputs(self, values: Floats, as_read: bool) -> pl.DataFrame:
        rows = self._scored(values[self.rules.variable_of])
        return beside_inputs(rows, output_columns(rows, sx.SCORE, self._decision), as_read)

    def _frame(self, values: Floats) -> Any:
        return self._rows.table.source.like_native(self._with_outputs(values, as_read=True))

    def _atoms(self, values: Floats) -> dict[str, Any]:
        relations = self.loaded.relations
        if not relations:
            return {}
        frames = target_frames(self.loaded.program, relations, values)
        return {name: frame.to_pandas() for name, frame in frames.items()}

    def _scored(self, scores: Floats) -> Rows:
        return self._rows.with_values({sx.SCORE: pl.Series(scores)})

    def _linear(self, lines: Sequence[Line]) -> list[Line]:
        """`lines` in terms of `ACCEPTED`. Raises for all that cannot be enforced, at once."""
        linear = [
            replace(line, measures=(with_acceptance(line.measures[0], self._threshold),)) for line in lines
        ]
        refusals = [not_linear(line, obstacle) for line in linear if (obstacle := obstacle_in(line))]
        raise_errors([mistake for refusal in refusals for mistake in refusal.diagnostics])
        return linear

    def _expanded(self, lines: Sequence[Line], scores: Floats) -> list[Expansion]:
        rows = self._scored(scores)
        if self._threshold:
            rows = rows.with_values({ACCEPTED: pl.Series(self._threshold.accepts(scores))})
        if not lines:
            return []
        return expand_lines(self._linear(lines), rows)


def enforced(lines: Sequence[Line]) -> list[Line]:
    """The lines that constrain inference: each `require` or `prefer` that does not read `label`."""
    return [line for line in lines if isinstance(line.statement, st.Require) and not line.reads_label]


def _rule_costs(rules: RuleModel, values: Floats) -> list[RuleCost]:
    grounding = rules.grounding()
    costs = np.abs(rules.weights) * grounding.distances(values)
    return [
        RuleCost(rule=rule, groundings=count, cost=cost)
        for rule, count, cost in zip(rules.statements, grounding.counts(), costs.tolist(), strict=True)
    ]


def _absent_label_warnings(loaded: LoadedPolicy, request: Request) -> list[Diagnostic]:
    """The warning for a new batch that does not have its truth yet."""
    label = loaded.program.definitions.get(("label", 0))
    if request.data is None or not label:
        return []
    columns = loaded.vocabulary.schema.names
    defined = {name for name, _ in loaded.program.definitions if name != "label"}
    names = [part.name for part in sx.walk(label.body) if isinstance(part, sx.Name | sx.Column)]
    for name in names:
        if name not in columns and name not in defined and not column_called(name, columns):
            message = f"the data has no `{name}`, so lines that read `label` are not judged"
            return [diagnose(Code.NO_LABEL, message, label.span, column=name)]
    return []


def _rules_of(loaded: LoadedPolicy) -> RuleModel:
    """The policy's rules. Raises if solving them could change nothing."""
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
    """Whether every defined value of an expanded line is within its bounds."""
    values = [term.value for case in expansion.cases for term in case.terms]
    return all(value is None or satisfies(value, expansion.line.bounds) for value in values)
