"""Tries a learned rule list the way a user would run it: through `check`, or through `infer`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fairlogic.auditing.checking import checked
from fairlogic.data.rows import Rows
from fairlogic.hlmrf.problem import SolverOptions
from fairlogic.hlmrf.rule_models import relational_model, table_model
from fairlogic.hlmrf.truth import Truth
from fairlogic.inference.joint import Inference
from fairlogic.language import statements as st
from fairlogic.language.binder import Binder
from fairlogic.language.conflicts import InfeasibleError
from fairlogic.language.diagnostics import Diagnostic
from fairlogic.language.lines import Line
from fairlogic.language.relational_rules import lower_relational_rules
from fairlogic.language.table_rules import TableRule, lower_table_rules
from fairlogic.learning.search.rule_space import Settings
from fairlogic.learning.training_tasks import TrainingTask, rows_at
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.request import Request
from fairlogic.loading.scorers import RuleScorer, scored_alone
from fairlogic.measures.accuracy import performance
from fairlogic.measures.findings import Finding, Verdict, shortfall, worst_result
from fairlogic.measures.revealing import Revealer
from fairlogic.results.base import JudgedResult, policy_verdict
from fairlogic.runtime.arrays import Flags, Floats
from fairlogic.runtime.context import RunContext


@dataclass(frozen=True, eq=False)
class Candidate:
    """A learned rule list, and how it does when validated."""

    rules: Sequence[tuple[st.Rule, int]]
    findings: Sequence[Finding]
    # Accuracy, AUC and squared error on the held-out rows.
    figures: dict[str, float | None]
    converged: bool
    is_constant: bool
    # How many rows gave the figures, and whether each did so under rules that were learned without it.
    rows: int
    is_cross_validated: bool = False
    # Those that `check` has of these rules on all the rows.
    doubts: Sequence[Diagnostic] = ()

    @property
    def verdict(self) -> Verdict:
        return policy_verdict(self.findings, self.converged) or "pass"

    @property
    def shortfall(self) -> float:
        return shortfall(self.findings)

    def to_dict(self) -> dict[str, Any]:
        values = {
            found.source: worst_result(found)[1].to_dict()["value"]
            for found in self.findings
            if found.kind != "report" and found.results
        }
        return {**self.figures, "rules": len(self.rules), "verdict": self.verdict, "values": values}


def validation_figures(scores: Floats, decisions: Flags, truth: Truth) -> dict[str, float | None]:
    """The figures of performance that `learn` reports."""
    figures = performance(scores, decisions, truth.values, truth.importance)
    return {name: figures[name] for name in ("accuracy", "auc", "auc_pr", "mse", "selection_rate")}


@dataclass(frozen=True, eq=False)
class Validator:
    """Runs rule lists against the policy, on rows that the search did not see."""

    loaded: LoadedPolicy
    lines: Sequence[Line]
    task: TrainingTask
    request: Request
    settings: Settings

    def validate(self, rules: Sequence[tuple[st.Rule, int]]) -> Candidate:
        """A table's lines are judged on the held-out rows and, if they pass there, on all rows too.

        Related rows are decided together, so their lines are judged on all of them.
        """
        loaded = self.loaded
        truth = self.task.held_out
        statements = [rule for rule, _ in rules]
        if loaded.relations:
            judged, values = self._run(statements, loaded.rows)
            scores = values[truth.variables]
        else:
            judged, scores = self._run(statements, rows_at(loaded.rows, truth))
        decisions = self.settings.cut.accepts(scores, truth.importance)
        candidate = Candidate(
            rules=rules,
            findings=judged.findings,
            figures=validation_figures(scores, decisions, truth),
            converged=judged.converged,
            is_constant=truth.is_binary and len(np.unique(decisions)) == 1,
            rows=len(scores),
        )
        is_part_of_table = not loaded.relations and len(scores) < loaded.rows.table.height
        if judged.findings and is_part_of_table:
            if candidate.verdict == "fail":
                return candidate
            judged, _ = self._run(statements, loaded.rows)
            whole = replace(candidate, findings=judged.findings)
            if whole.verdict not in ("pass", candidate.verdict):
                figures = {**candidate.figures, "rows_judged": loaded.rows.table.height}
                candidate = replace(whole, figures=figures)
        return replace(candidate, doubts=judged.doubts)

    def held_out_scores(self, rules: Sequence[tuple[st.Rule, int]]) -> Floats:
        """The scores of a table's held-out rows."""
        statements = [rule for rule, _ in rules]
        rows = rows_at(self.loaded.rows, self.task.held_out)
        if self.settings.joint:
            return self._run(statements, rows)[1]
        model = self.with_rules(statements, rows).rules
        assert model is not None
        return model.alone.scores

    def with_rules(self, rules: Sequence[st.Rule], rows: Rows) -> LoadedPolicy:
        """The policy with these in place of its weighted rules, on these rows."""
        loaded = self.loaded
        solver_options = SolverOptions()
        lowered: list[TableRule] = []
        assert loaded.rules is not None
        kept = [
            found for found in loaded.program.statements if not (isinstance(found, st.Rule) and found.weight)
        ]
        program = replace(loaded.program, statements=(*kept, *rules))
        if loaded.relations:
            model = relational_model(
                lower_relational_rules(program), loaded.relations, loaded.rules.variable_of, solver_options
            )
        else:
            lowered = lower_table_rules(Binder(program, rows.table, loaded.vocabulary.special_names))
            model = table_model(lowered, rows, solver_options)
        scorer = RuleScorer(lowered) if loaded.scorer else None
        if scorer:
            loaded = replace(loaded, revealer=Revealer(self.loaded.rows, scorer.inputs))
        context = RunContext(seed=loaded.context.seed)
        return replace(loaded, program=program, row_set=rows, rules=model, scorer=scorer, context=context)

    def scored(self, rules: Sequence[tuple[st.Rule, int]]) -> Rows:
        """The rows that the search may see, with the scores of these rules alone."""
        rows = self.loaded.rows
        if self.task.is_split and not self.loaded.relations:
            is_seen = ~np.isin(np.arange(rows.table.height), self.task.held_out.variables)
            rows = replace(rows, table=rows.table.keeping(pl.Series(is_seen)))
        loaded = self.with_rules([rule for rule, _ in rules], rows)
        assert loaded.rules is not None
        with_atoms = loaded.with_atoms(part for line in self.lines for part in line.parts)
        return scored_alone(loaded.rules, with_atoms.rows)

    def _run(self, rules: Sequence[st.Rule], rows: Rows) -> tuple[JudgedResult, Floats]:
        loaded = self.with_rules(rules, rows)
        model = loaded.rules
        assert model is not None
        if self.settings.joint:
            inference = Inference(loaded, self.request)
            outcome, expansions = inference.solve(model, self.lines)
            result = inference.result(model, self.lines, outcome, expansions)
            if result.conflict:
                raise InfeasibleError(result.conflict)
            return result, outcome.values
        judged = checked(loaded, self.lines)
        values = model.alone.solution.values if loaded.relations else model.alone.scores
        return judged, values
