"""Turns a table's learned weights into small whole points.

With the cut-off c, a rule for the score counts 1 - c times its weight toward the decision, and one against it
c times. A rule of p points therefore gets the weight 2·c·p if it is for, and 2·(1 - c)·p if it is against.
The prior supplies the offset, which lies halfway between two totals, so that rounding it changes nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from fairlogic.learning.search.rule_space import Scored, tidy
from fairlogic.learning.search.scorecards import PRIOR_RULES
from fairlogic.runtime.arrays import Flags, Floats

# The points of the heaviest rule, in the order in which they are tried.
_SIZES = (3, 5, 7, 10, 12, 15, 20, 25, 30)
# Only for a bound that no smaller points meet.
_LARGER_SIZES = (45, 65, 99)
_PASSES = 2
# The prior's weight, as a multiple of the least that can supply the offset.
_PRIOR_FACTORS = (1.1, 1.3, 1.6, 2, 3, 5, 10)


@dataclass(frozen=True, eq=False)
class WholePoints:
    """Each clause's points, and the prior: its weight, and the points that it gives every row."""

    points: Floats
    offset: float
    prior_weight: float
    is_for: Flags
    cut: float

    @property
    def _unit(self) -> float:
        return 2 * self.cut * (1 - self.cut)

    @property
    def least_prior_weight(self) -> float:
        """That at which the base rate is 0 or 1."""
        return self._unit * abs(self.offset) / (1 - self.cut if self.offset > 0 else self.cut)

    @property
    def base_rate(self) -> float:
        """The value of the prior's equation, with digits enough to keep the offset to a tenth of a point."""
        exact = float(np.clip(self.cut + self._unit * self.offset / self.prior_weight, 0, 1))
        return round(exact, max(3, int(np.ceil(np.log10(5 * self.prior_weight / self._unit)))))

    @property
    def weights(self) -> Floats:
        """The prior's two halves, and then each clause's weight."""
        prior = self.prior_weight * np.array([self.base_rate, 1 - self.base_rate])
        return np.concatenate(
            [prior, (2 * self.points * np.where(self.is_for, self.cut, 1 - self.cut)).round(9)]
        )


@dataclass(frozen=True, eq=False)
class Rounder:
    """`judge` gives the reward of some weights, and `squared_error` their scores' distance from the label."""

    judge: Callable[[Floats], Scored]
    squared_error: Callable[[Floats], float]
    is_for: Flags
    cut: float
    # Whether the decisions matter, and whether the scores do.
    minds_decisions: bool
    minds_scores: bool
    # How much of the reward smaller points may cost.
    tolerance: float

    def rounded(self, weights: Floats) -> WholePoints:
        """The smallest points that do as well as `weights`, or else those that do best."""
        exact = self.judge(weights)

        def is_good(candidate: WholePoints) -> bool:
            scored = self.judge(candidate.weights)
            return scored.reward >= exact.reward - self.tolerance and scored.excess <= exact.excess + 1e-4

        tried: list[WholePoints] = []
        for size in (*_SIZES, *_LARGER_SIZES):
            if (
                size in _LARGER_SIZES
                and self.judge(max(tried, key=self._reward).weights).excess <= exact.excess + 1e-4
            ):
                break
            best = max(self._with_offsets(self._scaled(weights, size)), key=self._reward)
            for _, clause in product(range(_PASSES), range(len(best.points))):
                if is_good(best):
                    break
                best = max([best, *self._neighbours(best, clause, size)], key=self._reward)
            if is_good(best):
                return self._calibrated(best)
            tried.append(best)
        return self._calibrated(max(tried, key=self._reward))

    def _reward(self, candidate: WholePoints) -> float:
        return self.judge(candidate.weights).reward

    def _scaled(self, weights: Floats, size: int) -> WholePoints:
        cut = self.cut
        margins = weights[PRIOR_RULES:] * np.where(self.is_for, 1 - cut, cut)
        scale = size / (margins.max() if len(margins) else weights.sum())
        return WholePoints(
            points=np.round(scale * margins),
            offset=scale * (weights[0] * (1 - cut) - weights[1] * cut),
            prior_weight=tidy(2 * cut * (1 - cut) * scale * weights[:PRIOR_RULES].sum(), 3),
            is_for=self.is_for,
            cut=cut,
        )

    def _with_offsets(self, candidate: WholePoints) -> Iterator[WholePoints]:
        """The same points with the nearest cut-offs, if the decisions matter."""
        if not self.minds_decisions:
            yield candidate
            return
        for step in (0, -1, 1):
            moved = replace(candidate, offset=float(np.floor(candidate.offset)) + 0.5 + step)
            yield replace(
                moved, prior_weight=max(moved.prior_weight, tidy(1.01 * moved.least_prior_weight, 3))
            )

    def _neighbours(self, candidate: WholePoints, clause: int, size: int) -> Iterator[WholePoints]:
        for change in (-1, 1):
            points = candidate.points.copy()
            points[clause] += change
            if 0 <= points[clause] <= size:
                yield from self._with_offsets(replace(candidate, points=points))

    def _calibrated(self, candidate: WholePoints) -> WholePoints:
        """The prior's weight changes no decision, so it is free to bring the scores near the label."""
        if self.minds_scores:
            return candidate
        least = max(candidate.least_prior_weight, 1.0)
        others = (replace(candidate, prior_weight=tidy(factor * least, 2)) for factor in _PRIOR_FACTORS)
        return min(others, key=lambda other: self.squared_error(other.weights))
