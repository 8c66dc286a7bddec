"""A table's rules as points that add up, which decide a row without solving for its score.

A row's cost is convex in its score, and the lowest of the cheapest scores is taken. So the score reaches a
cut-off exactly when the cost is still falling just below it. Each rule adds its own part to that slope, and
its points are that part with the sign turned.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from fairlogic.hlmrf.unary import DECIMALS, FLAT
from fairlogic.language import syntax as sx
from fairlogic.language.binder import ARITHMETIC
from fairlogic.language.diagnostics import error
from fairlogic.language.printer import show
from fairlogic.language.table_rules import TableRule
from fairlogic.language.threshold import Threshold

# Exact points up to this size are kept. For larger ones, smaller ones that decide alike are looked for.
_SMALL = 100
_LARGEST_TRIED = 2000
_MOST_ENUMERATED_RULES = 20
_NEAREST_PATTERNS = 2000


@dataclass(frozen=True)
class Total(sx.Expr):
    """The sum of the amounts whose conditions are known to hold. An unknown amount adds nothing."""

    conditions: tuple[sx.Expr, ...]
    amounts: tuple[sx.Expr, ...]


@dataclass(frozen=True)
class Outcome:
    """The labelled rows with one total of points, and the mean of their label."""

    total: int
    rows: int
    rate: float


@dataclass(frozen=True)
class Card:
    """A row reaches the cut if its points add up to `cut_off` or more, unless a hard rule settles it.

    If there is more to the decision, `strategy` says it in terms of `total`, and `cut_off` is its lowest.
    """

    lines: Sequence[tuple[sx.Expr, int]]
    cut_off: int
    always_above: Sequence[sx.Expr] = ()
    always_below: Sequence[sx.Expr] = ()
    strategy: sx.Expr | None = None
    outcomes: Sequence[Outcome] = ()

    @property
    def formula(self) -> sx.Expr:
        """True for a row that reaches the cut. It is never unknown."""
        total = Total(
            tuple(test for test, _ in self.lines), tuple(sx.number(points) for _, points in self.lines)
        )
        return _unless_settled(
            sx.compare(total, ">=", sx.number(self.cut_off)), self.always_above, self.always_below
        )

    def to_dict(self) -> dict[str, Any]:
        """Its lines and its cut-off, as JSON."""
        return {
            "lines": [{"condition": show(test), "points": points} for test, points in self.lines],
            "cut_off": self.cut_off,
            "always_above": list(map(show, self.always_above)),
            "always_below": list(map(show, self.always_below)),
        }

    def to_result(self) -> dict[str, Any]:
        """Its part of a result's JSON, which says more than a certificate's does."""
        strategy = self.strategy and show(self.strategy)
        return {**self.to_dict(), "strategy": strategy, "totals": list(map(asdict, self.outcomes))}


def reaches(rules: Sequence[TableRule], threshold: Threshold) -> sx.Expr:
    """The formula that is true where the rules' score is accepted."""
    if not any(map(varies_with_row, rules)) or not _divides_scores(threshold):
        return card_of([rule for rule in rules if not varies_with_row(rule)], threshold).formula
    # Scores are rounded, so one that is this near the cut-off counts as on it.
    half_step = Fraction(1, 2 * 10**DECIMALS)
    at = sx.number(threshold.cut).value + (half_step if threshold.is_strict else -half_step)
    weighted = [rule for rule in rules if rule.statement.weight]
    total = Total(tuple(rule.guard for rule in weighted), tuple(_falling(rule, at) for rule in weighted))
    above = []
    below = []
    for rule in (rule for rule in rules if not rule.statement.weight):
        slope = _slope(rule)
        distance = _distance(rule, at)
        pushes_up = sx.compare(sx.Arithmetic("*", slope, distance), "<", sx.number(0))
        is_binding = sx.compare(distance, "!=" if rule.is_equation else ">", sx.number(0))
        above.append(sx.all_of([rule.guard, is_binding, pushes_up]))
        below.append(sx.all_of([rule.guard, is_binding, sx.Not(pushes_up)]))
    return _unless_settled(sx.compare(total, ">", sx.number(0)), above, below)


def varies_with_row(rule: TableRule) -> bool:
    """Whether the rule reads a number from the row, and not only tests it."""
    return _exact(_distance(rule, 0)) is None or _exact(_distance(rule, 1)) is None


def card_of(rules: Sequence[TableRule], threshold: Threshold) -> Card:
    """The card of rules that only test a row."""
    if not _divides_scores(threshold):
        return Card(lines=(), cut_off=0 if threshold.cut <= 0 else 1)
    cut = sx.number(threshold.cut).value
    falls: dict[sx.Expr, Fraction] = {sx.TRUE: Fraction()}
    curved = set()
    above: list[sx.Expr] = []
    below: list[sx.Expr] = []
    for rule in rules:
        slope = _exact(_slope(rule)) or Fraction()
        distance = _exact(_distance(rule, cut)) or Fraction()
        # Just below the cut-off or, if that is strict, just above it.
        is_positive = distance > 0 or (distance == 0 and (slope > 0) == threshold.is_strict)
        if not slope or not (is_positive or rule.is_equation):
            continue
        direction = -1 if (slope > 0) == is_positive else 1
        weight = _weight(rule)
        if weight is None:
            (above if direction > 0 else below).append(rule.guard)
            continue
        steepness = 2 * abs(distance) if rule.statement.squared else 1
        falls[rule.guard] = falls.get(rule.guard, 0) + direction * weight * abs(slope) * steepness
        if rule.statement.squared and weight and not threshold.is_strict:
            curved.add(rule.guard)
    return replace(_smallest(_in_whole_numbers(falls, curved)), always_above=above, always_below=below)


def _divides_scores(threshold: Threshold) -> bool:
    """Whether some score from 0 to 1 is accepted, and some is not."""
    lowest, highest = threshold.accepts(np.array([0.0, 1.0]))
    return bool(highest and not lowest)


def _in_whole_numbers(falls: dict[sx.Expr, Fraction], curved: set[sx.Expr]) -> Card:
    """Where the slope is 0 at the cut-off, the cost still falls just below it if a squared rule applies."""
    constant = falls.pop(sx.TRUE)
    unit = Fraction(
        math.gcd(*(fall.numerator for fall in falls.values())) or 1,
        math.lcm(*(fall.denominator for fall in falls.values())),
    )
    points = {test: int(fall / unit) for test, fall in falls.items()}
    needed = -constant / unit
    cut_off = math.ceil(needed) if sx.TRUE in curved else math.floor(needed) + 1
    if curved and sx.TRUE not in curved and needed.denominator == 1:
        # Each squared rule gets one point more, which can only break a tie.
        points = {test: own * (len(curved) + 1) + (test in curved) for test, own in points.items()}
        cut_off = int(needed) * (len(curved) + 1) + 1
    return Card([(test, own) for test, own in points.items() if own], cut_off)


def _smallest(card: Card) -> Card:
    """The card scaled down as far as every combination of its lines keeps its decision."""
    exact = [points for _, points in card.lines]
    largest = max(map(abs, exact), default=0)
    if largest <= _SMALL or len(exact) > _MOST_ENUMERATED_RULES or largest + abs(card.cut_off) > 2**56:
        return card
    totals = _all_totals(exact)
    is_accepted = totals >= card.cut_off
    if is_accepted.all() or not is_accepted.any():
        return Card(lines=(), cut_off=0 if is_accepted.all() else 1)
    nearest = np.argsort(np.abs(totals - card.cut_off))[:_NEAREST_PATTERNS]
    fires = nearest[:, None] >> np.arange(len(exact)) & 1
    for size in range(1, min(largest, _LARGEST_TRIED)):
        points = [round(Fraction(own * size, largest)) for own in exact]
        if _separates(fires @ points, is_accepted[nearest]) and _separates(_all_totals(points), is_accepted):
            lines = [(test, own) for (test, _), own in zip(card.lines, points, strict=True) if own]
            return Card(lines, int(_all_totals(points)[is_accepted].min()))
    return card


def _all_totals(points: Sequence[int]) -> Any:
    """The total of every set of lines. Line i is in the sets whose position has bit i."""
    totals = np.zeros(1, np.int64)
    for own in points:
        totals = np.concatenate([totals, totals + own])
    return totals


def _separates(totals: Any, is_accepted: Any) -> bool:
    return bool(totals[is_accepted].min(initial=2**62) > totals[~is_accepted].max(initial=-(2**62)))


def _falling(rule: TableRule, at: Fraction) -> sx.Expr:
    """How fast the rule's cost falls at a score, less what the solver takes for rounding error."""
    weight = _weight(rule) or Fraction()
    slope = _slope(rule)
    distance = _distance(rule, at)
    hinge: sx.Expr
    if rule.statement.squared:
        hinge = distance if rule.is_equation else sx.Call("max", (distance, sx.number(0)))
    else:
        is_positive = sx.compare(distance, ">", sx.number(0))
        hinge = sx.Call("case", (is_positive, sx.number(1), sx.number(-1 if rule.is_equation else 0)))
    factor = sx.number(-weight * (2 if rule.statement.squared else 1))
    rounding = sx.Arithmetic("*", sx.number(float(weight) * FLAT), sx.Call("abs", (slope,)))
    return sx.Arithmetic("-", sx.Arithmetic("*", sx.Arithmetic("*", factor, slope), hinge), rounding)


def _unless_settled(test: sx.Expr, above: Sequence[sx.Expr], below: Sequence[sx.Expr]) -> sx.Expr:
    def known(formula: sx.Expr) -> sx.Expr:
        return sx.Call("default", (formula, sx.Boolean(False)))

    test = sx.Or((*map(known, above), test)) if above else test
    return sx.all_of([*(sx.Not(known(formula)) for formula in below), test])


def _weight(rule: TableRule) -> Fraction | None:
    statement = rule.statement
    if statement.weight and statement.weight.value < 0:
        raise error(f"cannot export `{show(statement)}`: its weight is negative", statement.span)
    return statement.weight.value if statement.weight else None


def _distance(rule: TableRule, score: Fraction | int) -> sx.Expr:
    return sx.substitute(rule.distance, {sx.SCORE: sx.number(score)})


def _slope(rule: TableRule) -> sx.Expr:
    return sx.Arithmetic("-", _distance(rule, 1), _distance(rule, 0))


def _exact(node: sx.Expr) -> Fraction | None:
    """The value of arithmetic on numbers alone."""
    if isinstance(node, sx.Number):
        return node.value
    if not isinstance(node, sx.Arithmetic):
        return None
    left = _exact(node.left)
    right = _exact(node.right)
    if left is None or right is None or (node.operator == "/" and not right):
        return None
    return Fraction(ARITHMETIC[node.operator](left, right))
