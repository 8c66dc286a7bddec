"""Ground rules at unit weight, so that new weights need no new grounding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairlogic.hlmrf.problem import AT_MOST, EQUAL, LINEAR, SQUARED, Problem, costs, joined, slack_range
from fairlogic.language.diagnostics import error
from fairlogic.language.statements import Rule
from fairlogic.runtime.arrays import Floats


@dataclass(frozen=True, eq=False)
class Grounding:
    """The terms of a program's rules.

    `unit` has every weighted rule at weight 1 or, if it is negative, at -1.
    """

    rules: Sequence[Rule]
    unit: Problem
    # For each rule, the constant that its terms leave out.
    constants: Floats

    @staticmethod
    def of(rules: Sequence[Rule], parts: Sequence[Problem], variables: int) -> Grounding:
        """Join `parts`, each of which holds terms of a single rule."""
        constants = np.zeros(len(rules))
        for part in parts:
            if part.size:
                constants[part.origin[0]] += part.constant
        return Grounding(rules=rules, unit=joined(parts, variables), constants=constants)

    def weighted(self, weights: Floats) -> Problem:
        """The problem with one of `weights` for each rule. Their signs are in the terms already."""
        sizes = np.abs(weights)
        weight = self.unit.weight * sizes[self.unit.origin]
        return replace(self.unit, weight=weight, constant=float(sizes @ self.constants))

    def distances(self, values: Floats) -> Floats:
        """What each rule costs at unit weight."""
        unit = self.unit
        term_costs = costs(unit.slacks(values), unit.weight, unit.kind)
        return np.bincount(unit.origin, term_costs, len(self.rules)) + self.constants

    def counts(self) -> list[int]:
        """How many terms each rule has."""
        return [int(count) for count in np.bincount(self.unit.origin, minlength=len(self.rules))]


def written_weights(rules: Sequence[Rule]) -> Floats:
    """Each rule's weight as the program gives it, and 0 for a hard rule."""
    return np.array([float(rule.weight.value) if rule.weight else 0.0 for rule in rules])


def rule_terms(
    rule: Rule, origin: int, matrix: Any, offset: Floats, is_equation: bool, copies: Floats | float = 1.0
) -> list[Problem]:
    """A rule's groundings as terms. As in PSL, a weighted equation is two hinges."""
    if rule.weight is None:
        kind = EQUAL if is_equation else AT_MOST
        return [Problem.of(matrix, offset, 0.0, kind, origin)]
    kind = SQUARED if rule.squared else LINEAR
    hinges = [Problem.of(matrix, offset, copies, kind, origin)]
    if is_equation:
        hinges.append(Problem.of(-matrix, -offset, copies, kind, origin))
    if rule.weight.value < 0:
        return [_as_reward(hinge, rule) for hinge in hinges]
    return hinges


def without_idle_terms(problem: Problem) -> Problem:
    """Drop the inequalities on one variable that hold for all its values."""
    is_single = np.diff(problem.matrix.indptr) == 1
    if not is_single.any():
        return problem
    _, most_slack = slack_range(problem.matrix, problem.offset)
    is_idle = is_single & (problem.kind != EQUAL) & (most_slack <= 0)
    if not is_idle.any():
        return problem
    return problem.only(~is_idle)


def _as_reward(hinges: Problem, rule: Rule) -> Problem:
    """A negative weight stays convex only where the hinge is linear: -s = (most - s) - most."""
    hinges = hinges.only(slack_range(hinges.matrix, hinges.offset)[1] > 0)
    least, most = slack_range(hinges.matrix, hinges.offset)
    if rule.squared or (least < -1e-12).any():
        message = "a negative weight on this rule makes the problem non-convex"
        raise error(message, rule.span, "give the opposite rule a positive weight")
    return replace(
        hinges, matrix=-hinges.matrix, offset=most - hinges.offset, constant=-float(hinges.weight @ most)
    )
