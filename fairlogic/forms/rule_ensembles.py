"""A table's rules as a neutral ensemble, with a tree for each rule.

The cost is convex in the score, and the score is its lowest minimiser. So the score reaches a cut exactly
when the cost still falls just below it, and each rule that applies adds its own slope there.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.forms.base import Axis, Unreadable
from fairlogic.forms.conditions import cuts_for, is_plain_test
from fairlogic.forms.ensembles import Ensemble
from fairlogic.language import syntax as sx
from fairlogic.language.binder import ARITHMETIC
from fairlogic.language.connectives import map_tests, tests_in, truth_of
from fairlogic.language.printer import show
from fairlogic.language.table_rules import TableRule

_MOST_NODES = 100_000
# Scores are rounded to 12 places, and one that misses the cut must miss it by more than that.
_FINEST = 10**10


class ScoreLine(NamedTuple):
    """For rules that add up points: the sum at a score of a half, and how much it rises from 0 to 1."""

    at_a_half: float
    steepness: float


def rule_ensemble(
    rules: Sequence[TableRule], axes: Sequence[Axis], cut: Fraction, is_strict: bool
) -> tuple[Ensemble, ScoreLine | None]:
    """The ensemble that decides as `rules` do, for inputs within `axes`; and its line, if it has one.

    Its second class is a score of at least `cut` or, if strict, above it.
    """
    if not 0 < cut < 1:
        raise Unreadable(f"a decision at the score {float(cut):g}")
    slopes = [_slope(rule, cut, is_strict) for rule in rules]
    weights = [rule.statement.weight.value if rule.statement.weight else None for rule in rules]
    pulls = [weight * abs(slope) for weight, (slope, _) in zip(weights, slopes, strict=True) if weight]
    # A hard rule outweighs all the others.
    hard = Fraction(math.floor(sum(pulls)) + 1)
    falls = [
        -slope * weight if weight is not None else -hard * ((slope > 0) - (slope < 0))
        for weight, (slope, _) in zip(weights, slopes, strict=True)
    ]
    unit = math.lcm(*(fall.denominator for fall in falls))
    if unit * sum(abs(fall) + (weight or 0) for fall, weight in zip(falls, weights, strict=True)) > _FINEST:
        raise Unreadable("rules whose weights have this many digits")
    builder = _Builder(axes)
    # Where the slopes cancel, a squared rule still makes the cost fall just below the cut.
    roots = []
    tie_breaks = 0
    for rule, fall, weight, (_, is_curved) in zip(rules, falls, weights, slopes, strict=True):
        tie_break = 1 if is_curved and weight and not is_strict else 0
        tie_breaks += tie_break
        roots.append(builder.tree(rule.guard, float(fall * unit * (len(rules) + 1) + tie_break)))
    axis, left, right, cuts, missing_left, value = map(np.array, zip(*builder.nodes, strict=True))
    ensemble = Ensemble(
        axes=tuple(axes),
        roots=np.array(roots),
        axis=axis,
        left=left,
        right=right,
        cut=cuts,
        missing_left=missing_left,
        zero_is_missing=np.zeros(len(axis), bool),
        zero_left=missing_left,
        members=builder.members,
        value=value,
        slack=np.zeros(len(axis)),
        likeness=np.unique(value, return_inverse=True)[1],
        error=0.0,
    )
    if not (steepness := _curvature(rules) * unit * (len(rules) + 1)):
        return ensemble, None
    return ensemble, ScoreLine(float(tie_breaks + steepness * (Fraction(1, 2) - cut)), float(steepness))


def _curvature(rules: Sequence[TableRule]) -> Fraction:
    """How much the cost's slope rises from a score of 0 to 1, if it does so evenly and for all rows; or 0.

    That is so if no rule has a kink between those scores, and the squared rules apply to every row.
    """
    curvature = Fraction()
    for rule in rules:
        (first, is_curved), (last, is_still_curved) = (
            _slope(rule, Fraction(0), True),
            _slope(rule, Fraction(1), False),
        )
        is_even = is_curved == is_still_curved and (rule.guard == sx.TRUE if is_curved else first == last)
        if not is_even or rule.statement.weight is None:
            return Fraction()
        curvature += rule.statement.weight.value * (last - first)
    return curvature


def _slope(rule: TableRule, cut: Fraction, is_above: bool) -> tuple[Fraction, bool]:
    """The slope of the rule's cost at unit weight on one side of the cut, and whether it is curved there."""

    def distance(node: sx.Expr, score: Fraction) -> Fraction:
        if isinstance(node, sx.Arithmetic):
            return Fraction(
                ARITHMETIC[node.operator](distance(node.left, score), distance(node.right, score))
            )
        if not isinstance(node, sx.Number | sx.Output):
            raise Unreadable(f"a rule that uses `{show(node)}` as a number")
        return node.value if isinstance(node, sx.Number) else score

    at = distance(rule.distance, cut)
    rate = distance(rule.distance, cut + 1) - at
    # This has the sign of the distance just beside the cut.
    beside = at
    if at == 0:
        beside = rate if is_above else -rate
    if not rate or (beside < 0 and not rule.is_equation):
        return Fraction(), False
    if rule.statement.squared:
        return 2 * at * rate, True
    if beside > 0:
        return rate, False
    return -rate, False


class _Builder:
    """Splits on one column at a time, into the stretches of its values on which a formula's tests agree."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        self._axes = {axis.name: (position, axis) for position, axis in enumerate(axes)}
        self.nodes: list[tuple[int, int, int, float, bool, float]] = []
        self.members: dict[int, Any] = {}

    def tree(self, guard: sx.Expr, value: float) -> int:
        """Add a tree that gives `value` where `guard` holds and 0 elsewhere, and return its root."""
        truth = truth_of(guard, _constant_truth)
        if truth is not None:
            return self._node(-1, value=value if truth else 0.0)
        name = sx.columns_read(guard)[0]
        position, axis = self._axes[name]
        tests = _tests(guard, name)
        if axis.values is None:
            cells, cuts = _stretches(tests, axis)
        else:
            cells = axis.values
            cuts = []
        table = Table(TableSource(pl.DataFrame([cells.alias(axis.name)])))
        answers = list(table.evaluate_all(tests).iter_rows())

        def rest(answer: tuple[Any, ...]) -> int:
            return self.tree(_answered(guard, dict(zip(tests, answer, strict=True))), value)

        if axis.values is not None:
            last, *others = dict.fromkeys(answers)
            node = rest(last)
            for answer in others:
                node = self._node(position, rest(answer), node)
                self.members[node] = np.array([cell_answer == answer for cell_answer in answers])
            return node
        node = rest(answers[-2])
        for index in reversed(range(len(cuts))):
            if answers[index] != answers[index + 1]:
                node = self._node(position, rest(answers[index]), node, cuts[index])
        # The last answer is that of a missing value, which alone goes left here.
        return self._node(position, rest(answers[-1]), node, cut=-math.inf, missing_left=True)

    def _node(
        self,
        axis: int,
        left: int = -1,
        right: int = -1,
        cut: float = 0.0,
        missing_left: bool = False,
        value: float = 0.0,
    ) -> int:
        if len(self.nodes) == _MOST_NODES:
            raise Unreadable("rules with this many cases")
        self.nodes.append((axis, left, right, cut, missing_left, value))
        return len(self.nodes) - 1


def _answered(formula: sx.Expr, answers: Mapping[sx.Expr, bool | None]) -> sx.Expr:
    """The formula with these tests answered. An unknown test never helps to make it true."""

    def answered(test: sx.Expr, helps: bool) -> sx.Expr:
        if test not in answers:
            return test
        return sx.Boolean(not helps if answers[test] is None else bool(answers[test]))

    return map_tests(formula, answered)


def _tests(formula: sx.Expr, name: str) -> list[sx.Expr]:
    """The tests of one column."""
    tests = dict.fromkeys(tests_in(formula))
    for test in tests:
        if len(sx.columns_read(test)) > 1:
            raise Unreadable(f"the test `{show(test)}`, which reads two columns")
    return [test for test in tests if sx.columns_read(test) == [name]]


def _stretches(tests: Sequence[sx.Expr], axis: Axis) -> tuple[pl.Series, list[float]]:
    """A number from each stretch and then a missing one; and the cuts between the stretches."""
    for test in tests:
        if not is_plain_test(test, axis):
            raise Unreadable(f"the test `{show(test)}`, which computes with its column")
    cuts = np.unique(cuts_for(tests, axis.name)).tolist()
    return pl.Series([*cuts, math.inf, None], dtype=pl.Float64), cuts


def _constant_truth(test: sx.Expr) -> bool | None:
    """A test's truth, or None if that hangs on a column."""
    if sx.columns_read(test):
        return None
    return bool(Table(TableSource(pl.DataFrame(height=1))).evaluate(test).item())
