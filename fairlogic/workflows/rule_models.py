"""Rules ready to be grounded and solved, on a table or on relations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairlogic.data.relations import Relations
from fairlogic.data.rows import Rows
from fairlogic.hlmrf.effort import Effort
from fairlogic.hlmrf.influence import resistance
from fairlogic.hlmrf.problem import Floats, Indices, Problem, Solution
from fairlogic.hlmrf.relational_grounding import ground_relations
from fairlogic.hlmrf.solving import solve
from fairlogic.hlmrf.table_grounding import distinct_rows, ground_table
from fairlogic.language import statements as st
from fairlogic.language.relational_rules import Clause, LinearRule
from fairlogic.language.table_rules import TableRule


@dataclass(frozen=True, eq=False)
class Alone:
    """The rules' own answer. Row r is variable `variable_of[r]` of `problem`."""

    problem: Problem
    solution: Solution
    variable_of: Indices

    @property
    def scores(self) -> Floats:
        return self.solution.values[self.variable_of]

    def resistance(self, moved_to: Floats, rules: int) -> Floats:
        """For each variable and rule, what moving the rows' scores would cost."""
        values = self.solution.values.copy()
        values[self.variable_of] = moved_to
        return resistance(self.problem, self.solution.values, values, rules)


@dataclass(frozen=True, eq=False)
class TableModel:
    rules: Sequence[TableRule]
    rows: Rows
    effort: Effort

    @property
    def statements(self) -> list[st.Rule]:
        return [rule.statement for rule in self.rules]

    @property
    def variable_of(self) -> Indices:
        return np.arange(self.rows.table.height)

    @cached_property
    def problem(self) -> Problem:
        weights = self.rows.weights()
        # A row of weight 0 costs nothing, but still gets the score that the rules give it.
        least = 1e-12 * weights.min(where=weights > 0, initial=1.0)
        return ground_table(self.rules, self.rows.table, np.maximum(weights, least))

    @cached_property
    def alone(self) -> Alone:
        patterns, pattern_of = distinct_rows(self.rules, self.rows.table)
        problem = ground_table(self.rules, patterns)
        return Alone(problem, solve(problem, replace(self.effort, solver="admm")), pattern_of)

    def start(self) -> Solution | None:
        """Where joint inference begins."""
        return (
            Solution(self.alone.scores, self.alone.solution.status) if self.effort.solver == "admm" else None
        )


@dataclass(frozen=True, eq=False)
class RelationalModel:
    rules: Sequence[Clause | LinearRule]
    relations: Relations
    variable_of: Indices
    effort: Effort

    @property
    def statements(self) -> list[st.Rule]:
        return [rule.statement for rule in self.rules]

    @cached_property
    def problem(self) -> Problem:
        return ground_relations(self.rules, self.relations, self.effort)

    @cached_property
    def alone(self) -> Alone:
        return Alone(self.problem, solve(self.problem, self.effort), self.variable_of)

    def start(self) -> Solution | None:
        return self.alone.solution


RuleModel = TableModel | RelationalModel
