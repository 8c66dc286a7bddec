"""How a model's sum becomes its probability, and where among the sums a decision falls."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.forms.features import last_that_holds
from fairlogic.runtime.arrays import Flags, Floats

# The second class's probability is the logistic or the normal distribution at the sum, or the sum's range
# moved onto 0..1, or unknown. A regressor's value is the sum itself, or its exponential.
Link = Literal["logistic", "probit", "mean", "none", "identity", "log"]
# The second class's probability, or the `decision_function`.
Output = Literal["chance", "margin"]
# A probability may have 32 bits.
CHANCE_ROUNDING = 1e-6
_LARGEST_MARGIN = 1e12


@dataclass(frozen=True)
class ResponseCut:
    """A decision by whether one class's probability or margin reaches a value or, if strict, passes it."""

    on: Output
    value: float
    of_class: int = 1
    is_strict: bool = False

    @property
    def place(self) -> float:
        """Where it falls, in terms of the second class."""
        if self.of_class:
            return self.value
        return 1 - self.value if self.on == "chance" else -self.value

    def gives_second_class(self, chances: Floats) -> Flags:
        """Whether each probability of the second class decides for that class."""
        own = chances if self.of_class else 1 - chances
        is_reached = own > self.value if self.is_strict else own >= self.value
        return np.asarray(is_reached == bool(self.of_class))


@dataclass(frozen=True, eq=False)
class Calibration:
    """One of scikit-learn's fitted calibrators, and the output of the model that it reads."""

    calibrator: Any
    method: str
    reads: Output

    def chances(self, outputs: Floats) -> Floats:
        """The calibrated probability of the second class, by the calibrator itself."""
        ends = (0, 1) if self.reads == "chance" else (-_LARGEST_MARGIN, _LARGEST_MARGIN)
        flat = outputs.clip(*ends).ravel()
        if self.method != "temperature":
            return np.asarray(self.calibrator.predict(flat), np.float64).reshape(outputs.shape)
        given = np.column_stack([1 - flat, flat]) if self.reads == "chance" else flat[:, None]
        return np.asarray(self.calibrator.predict(given)[:, 1], np.float64).reshape(outputs.shape)

    def crossing(self, cut: ResponseCut) -> tuple[float, float]:
        """Outputs up to the first give the first class, and those from the second give the second."""
        # An isotonic curve may be flat at the very cut-off, so it is taken as it is, and tried at each knot.
        rounding = 0.0 if self.method == "isotonic" else CHANCE_ROUNDING

        def decides(nudge: float) -> Callable[[Floats], Flags]:
            return lambda outputs: cut.gives_second_class(self.chances(outputs) + nudge)

        (low,) = last_that_holds(lambda outputs: ~decides(rounding)(outputs), 1, _LARGEST_MARGIN)
        (high,) = last_that_holds(lambda outputs: ~decides(-rounding)(outputs), 1, _LARGEST_MARGIN)
        knots = np.asarray(getattr(self.calibrator, "X_thresholds_", [0.0]))
        beside = [np.nextafter(knots, knots + side) for side in (-1, 0, 1)]
        tried = np.concatenate([*beside, [-_LARGEST_MARGIN, _LARGEST_MARGIN]])
        tried = tried[(tried <= low) | (tried > high)]
        if max(-low, high) >= _LARGEST_MARGIN or (decides(0.0)(tried) != (tried > high)).any():
            raise Unreadable(f"a calibration that does not rise through {cut.place:g} just once")
        return float(low), math.nextafter(high, math.inf)


@dataclass(frozen=True, eq=False)
class Response:
    """What a model makes of its sum. Under the link `mean`, sums from -`reach` to `reach` span 0..1."""

    link: Link
    reach: float = 1.0
    margin_scale: float | None = None
    calibration: Calibration | None = None
    # What was added to every sum to put the decision at 0.
    shift: float = 0.0
    # Whether its sums are whole numbers, and its values follow from them to 12 places, as those of rules do.
    is_exact: bool = False

    def values(self, sums: Floats, rounding: float) -> Floats:
        """The second class's probability, or a regressor's value. Each step is rounded by a signed amount."""
        sums = sums - self.shift
        if self.link == "identity":
            return sums
        if self.link == "log":
            with np.errstate(over="ignore"):
                return np.asarray(np.exp(sums + 2 * rounding))
        calibration = self.calibration
        if calibration and calibration.reads == "margin":
            return calibration.chances(sums * (self.margin_scale or 1) + rounding) + rounding
        if self.is_exact:
            return np.asarray(((sums / self.reach + 1).clip(0, 2) / 2).round(12))
        if self.link == "mean":
            chances = (sums / self.reach + 1).clip(0, 2) / 2
        elif self.link == "probit":
            from scipy.special import ndtr

            chances = ndtr(sums)
        else:
            chances = np.exp(-np.logaddexp(0, -sums))
        return np.asarray(calibration.chances(chances + rounding) if calibration else chances) + rounding

    @property
    def has_chances(self) -> bool:
        """Whether the model's probabilities follow from its sum."""
        return self.link in ("logistic", "probit", "mean") or self.calibration is not None

    @property
    def is_regression(self) -> bool:
        """Whether the model gives values, and no classes."""
        return self.link in ("identity", "log")

    def quantile(self, chance: float) -> float:
        """The sum at which a logistic or a probit link gives this probability."""
        return NormalDist().inv_cdf(chance) if self.link == "probit" else -math.log((1 - chance) / chance)

    def deciding_at(self, cut: ResponseCut) -> tuple[Response, float]:
        """The response once the sums are shifted to put this decision at 0, and the slack that this needs."""
        if self.calibration and cut.on == "chance":
            low, high = (self._sum_at(self.calibration.reads, own) for own in self.calibration.crossing(cut))
            middle = (low[0] + high[0]) / 2
            return replace(self, shift=-middle), high[0] - middle + max(low[1], high[1])
        if cut.on == "chance" and not 0 < cut.place < 1:
            raise Unreadable(f"a decision at the score {cut.value:g}")
        place, slack = self._sum_at(cut.on, cut.place)
        return replace(self, shift=-place), slack

    def _sum_at(self, output: Output, value: float) -> tuple[float, float]:
        """The sum at which an output has this value, and how far rounding may move that."""
        if output == "margin" and self.margin_scale and math.isfinite(value):
            return value / self.margin_scale, 1e-6 * (1 + abs(value)) / self.margin_scale
        if output == "chance" and self.link == "mean":
            # A single sum may have 32 bits; the trees of a forest are added in 64.
            rounding = 1e-12 if self.margin_scale is None else CHANCE_ROUNDING
            return -self.reach * (1 - 2 * value), rounding * self.reach
        if output == "chance" and self.link in ("logistic", "probit") and 0 < value < 1:
            return self.quantile(value), CHANCE_ROUNDING / (value * (1 - value))
        raise Unreadable(
            f"a decision at the {'score' if output == 'chance' else output} {value:g} of this model"
        )
