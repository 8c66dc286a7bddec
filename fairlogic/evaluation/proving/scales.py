"""Where a cut of a model's output falls among its sums, and how far apart sums must be to move it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from fairlogic.forms.base import Window
from fairlogic.forms.features import last_that_holds
from fairlogic.language.threshold import Threshold
from fairlogic.predictors.reading.responses import CHANCE_ROUNDING, Response
from fairlogic.runtime.arrays import Flags, Floats

_LARGEST = 1e300
# A calibration has no formula, so its least gap is sought on so many pieces.
_PIECES = 256


class Level(NamedTuple):
    """A test has one truth for all sums up to `low`, and the other for all above `high`.

    Between the two, rounding decides. With `is_rising` the test is true above.
    """

    low: float
    high: float
    is_rising: bool

    def window(self, truth: bool) -> Window:
        """The sums at which the test may have this truth."""
        return Window(above=self.low) if truth == self.is_rising else Window(up_to=self.high)


@dataclass(frozen=True, eq=False)
class Scale:
    """An output of a model: the response's value or, if mirrored, 1 less that."""

    response: Response
    is_mirrored: bool = False
    _levels: dict[Threshold, Level] = field(default_factory=dict, init=False)

    @property
    def ends(self) -> tuple[float, float]:
        """The least and the greatest value."""
        if self.response.is_regression:
            return (0.0 if self.response.link == "log" else -math.inf), math.inf
        return 0.0, 1.0

    def values(self, sums: Floats, side: int = 0) -> Floats:
        """The response's value for each sum or, with a `side` of -1 or 1, the least or the most of it."""
        return self.response.values(sums, side * CHANCE_ROUNDING).clip(*self.ends)

    def outputs(self, sums: Floats, side: int = 0) -> Floats:
        """The output for each sum, whose value is rounded to that side."""
        return 1 - self.values(sums, side) if self.is_mirrored else self.values(sums, side)

    def sums_at(self, outputs: Floats) -> tuple[Floats, Floats]:
        """The least and the most of the sums that can give each output."""
        values = 1 - outputs if self.is_mirrored else outputs
        lower = _last_sum(lambda sums: self.values(sums, 1) < values, len(values))
        return lower, _last_sum(lambda sums: self.values(sums, -1) <= values, len(values))

    def level(self, threshold: Threshold) -> Level:
        """Where the output reaches a threshold."""
        if threshold not in self._levels:
            low, high = (_last_sum(partial(self._is_below, threshold, side), 1) for side in (1, -1))
            self._levels[threshold] = Level(float(low[0]), float(high[0]), not self.is_mirrored)
        return self._levels[threshold]

    def _is_below(self, threshold: Threshold, side: int, sums: Floats) -> Flags:
        return np.asarray(threshold.accepts(self.outputs(sums, side)) == self.is_mirrored)

    def rise(self, low: float, high: float, amount: float) -> tuple[Window, Window, float]:
        """What it takes for one value to exceed by more than `amount` another that is from `low` to `high`.

        That is a window for each one's sum, and a gap between the two sums.
        """
        (floor,) = _last_sum(lambda sums: self.values(sums, 1) <= low + amount, 1)
        (bottom,) = _last_sum(lambda sums: self.values(sums, 1) < low, 1)
        (top,) = _last_sum(lambda sums: self.values(sums, -1) <= high, 1)
        # A value never falls as its sum rises, so a greater value needs a greater sum.
        return (
            Window(above=float(floor)),
            Window(float(bottom), float(top)),
            max(self.least_gap(low, high, amount), 0.0),
        )

    @property
    def is_linear(self) -> bool:
        """Whether equal differences of sums are equal differences of values, but for clipping."""
        return self.response.link in ("identity", "mean") and not self.response.calibration

    def least_gap(self, low: float, high: float, amount: float) -> float:
        """The gap of such a `rise`."""
        response = self.response
        if response.calibration:
            starts = np.linspace(low, high, _PIECES + 1)
            floors = _last_sum(lambda sums: self.values(sums, 1) <= starts[:-1] + amount, _PIECES)
            ceilings = _last_sum(lambda sums: self.values(sums, -1) <= starts[1:], _PIECES)
            # Where no value is high enough, or none low enough, there is no such pair.
            is_possible = (floors < np.inf) & (ceilings > -np.inf)
            return float((floors[is_possible] - ceilings[is_possible]).min(initial=np.inf))
        if response.link == "identity":
            return amount
        if response.link == "log":
            return math.log1p(amount / high) - 4 * CHANCE_ROUNDING if high else math.inf
        # Exact sums are whole numbers, and a difference of just that amount must not pass for more.
        amount = amount * (1 + 1e-14) if response.is_exact else amount - 2 * CHANCE_ROUNDING
        if response.link == "mean" or amount <= 0:
            return 2 * response.reach * amount
        # The curve is steepest at a half, so the nearest pair to that needs least.
        start = min(max((1 - amount) / 2, low - CHANCE_ROUNDING), high + CHANCE_ROUNDING)
        if not 0 < start < start + amount < 1:
            return (2.5 if response.link == "probit" else 4) * amount
        return response.quantile(start + amount) - response.quantile(start)


def _last_sum(test: Callable[[Floats], Flags], count: int) -> Floats:
    sums = last_that_holds(test, count, _LARGEST)
    return np.where(np.abs(sums) >= _LARGEST, np.copysign(np.inf, sums), sums)
