"""Rules ready to be grounded and solved, on a table or on relations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, cached_property

import numpy as np

from fairlogic.data.relations import Relations
from fairlogic.data.rows import Rows
from fairlogic.hlmrf.grounding import Grounding, written_weights
from fairlogic.hlmrf.problem import Problem, Solution, SolverOptions, resistance
from fairlogic.hlmrf.relational_grounding import ground_relations
from fairlogic.hlmrf.solving import solve
from fairlogic.hlmrf.table_grounding import distinct_rows, ground_table
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.relational_rules import Clause, LinearRule
from fairlogic.language.table_rules import TableRule
from fairlogic.runtime.arrays import Floats, Indices


@dataclass(frozen=True, eq=False)
class Alone:
    """The answer of the rules without any requirement. Row r is variable `variable_of[r]` of `problem`."""

    problem: Problem
    solution: Solution
    variable_of: Indices

    @property
    def scores(self) -> Floats:
        """Each row's score."""
        return self.solution.values[self.variable_of]

    def resistance(self, moved_to: Floats, rules: int) -> Floats:
        """For each variable and rule, what moving the rows' scores would cost."""
        values = self.solution.values.copy()
        values[self.variable_of] = moved_to
        return resistance(self.problem, self.solution.values, values, rules)


@dataclass(frozen=True, eq=False)
class RuleModel:
    """Rules with their data. It grounds on first use, once for all its reweighted copies."""

    statements: Sequence[st.Rule]
    variable_of: Indices
    options: SolverOptions
    grounding: Callable[[], Grounding]
    # For a table: one row of each pattern, and each row's pattern. The rules alone need no more.
    patterns: Callable[[], tuple[Grounding, Indices]] | None = None
    earlier: Solution | None = None

    @cached_property
    def weights(self) -> Floats:
        """Each rule's weight, and 0 for a hard rule."""
        return written_weights(self.statements)

    @cached_property
    def problem(self) -> Problem:
        """The ground rules at those weights."""
        return self.grounding().weighted(self.weights)

    @cached_property
    def alone(self) -> Alone:
        """The rules solved without any requirement. A table is solved once for each pattern of rows."""
        if self.patterns is None:
            solution = solve(self.problem, self.options, self.earlier)
            return Alone(problem=self.problem, solution=solution, variable_of=self.variable_of)
        grounding, pattern_of = self.patterns()
        problem = grounding.weighted(self.weights)
        solution = solve(problem, replace(self.options, solver="admm"))
        return Alone(problem=problem, solution=solution, variable_of=pattern_of)

    def solution(self) -> Solution | None:
        """The rules' own answer to `problem`, unless another solver is asked to find it."""
        if self.patterns is None:
            return self.alone.solution
        if self.options.solver != "admm":
            return None
        return Solution(values=self.alone.scores, status=self.alone.solution.status)

    def reweighted(self, weights: Sequence[float | Fraction], options: SolverOptions) -> RuleModel:
        """A copy with other weights and options, on the same grounding.

        Hard rules ignore their entries of `weights`. Solving starts from this model's answer.
        """
        pairs = zip(self.statements, weights, strict=True)
        statements = [
            replace(rule, weight=sx.number(weight)) if rule.weight else rule for rule, weight in pairs
        ]
        is_solved = "alone" in self.__dict__
        earlier = self.alone.solution if is_solved else self.earlier
        return replace(self, statements=statements, options=options, earlier=earlier)


def table_model(rules: Sequence[TableRule], rows: Rows, options: SolverOptions) -> RuleModel:
    """The model of rules about `score`, with one variable for each of `rows`."""

    def grounding() -> Grounding:
        weights = rows.weights()
        # A row of weight 0 costs nothing, but still gets the score that the rules give it.
        least = 1e-12 * weights.min(where=weights > 0, initial=1.0)
        return ground_table(rules, rows.table, np.maximum(weights, least))

    def patterns() -> tuple[Grounding, Indices]:
        distinct, pattern_of = distinct_rows(rules, rows.table)
        return ground_table(rules, distinct), pattern_of

    statements = [rule.statement for rule in rules]
    return RuleModel(
        statements=statements,
        variable_of=np.arange(rows.table.height),
        options=options,
        grounding=cache(grounding),
        patterns=cache(patterns),
    )


def relational_model(
    rules: Sequence[Clause | LinearRule], relations: Relations, variable_of: Indices, options: SolverOptions
) -> RuleModel:
    """The model of rules about predicates, with one variable for each target atom."""
    grounding = cache(lambda: ground_relations(rules, relations, options))
    statements = [rule.statement for rule in rules]
    return RuleModel(statements=statements, variable_of=variable_of, options=options, grounding=grounding)
