"""Estimates for groups that each row belongs to only with some probability.

Both estimators share each row out among the groups. The weighted one does so by its probabilities p, and
tends to understate a gap. The other is least squares of the outcome on p, and tends to overstate it; that
is the same as sharing the row out by N·(PᵀWP)⁻¹p, where N has the groups' expected sizes.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fairlogic.measures.statistics.base import LARGE_SAMPLE, Interval, RowWeights, UndefinedError
from fairlogic.measures.statistics.student import Moments
from fairlogic.runtime.arrays import Floats, Indices

_ANYTHING = (-math.inf, math.inf)


def weighted_shares(probabilities: Floats, weights: RowWeights) -> Floats:
    """Each row's share in each group, for the weighted estimator."""
    return probabilities


def least_squares_shares(probabilities: Floats, weights: RowWeights) -> Floats:
    """Each row's share in each group, for least squares. Some are below 0."""
    sizes = weights.weight @ probabilities
    present = probabilities[:, sizes > 0]
    gram = present.T @ (present * weights.weight[:, None])
    lengths = np.sqrt(np.diag(gram))
    if np.linalg.eigvalsh(gram / np.outer(lengths, lengths))[0] < 1e-10:
        raise UndefinedError(
            "has probabilities that vary too little for least squares to tell the groups apart"
        )
    shares = np.zeros_like(probabilities)
    shares[:, sizes > 0] = present @ np.linalg.inv(gram) * sizes[sizes > 0]
    return shares


@dataclass(frozen=True, eq=False)
class Linearised:
    """An estimate, with what each row adds to its error. Two of them share rows, so they are correlated."""

    value: float
    rows: Indices
    # Each row's part of the error, times the root of its variance weight.
    errors: Floats
    variance: float
    third: float
    # The number of independent rows that it rests on.
    draws: float
    # The values that it can take.
    low: float = -math.inf
    high: float = math.inf

    @staticmethod
    def of(amounts: Floats, shares: Floats, rows: Indices, weights: RowWeights, is_rate: bool) -> Linearised:
        """The mean Σ w·amount / Σ w·share, where a row's amount is its share times its outcome."""
        total = float(weights.weight @ shares)
        value = float(weights.weight @ amounts) / total
        influence = (amounts - value * shares) / total
        size = total**2 / float(weights.variance @ shares**2)
        variance = float(weights.variance @ influence**2)
        third = float((weights.variance * weights.unit) @ influence**3)
        errors = np.sqrt(weights.variance) * influence
        if not is_rate:
            return Linearised(value, rows, errors, variance, third, size)
        value = min(max(value, 0.0), 1.0)
        # As in Agresti and Coull's interval, so that a group with one outcome throughout keeps a width.
        shrunk = (value * size + 2) / (size + 4)
        variance = max(variance, shrunk * (1 - shrunk) / (size + 4))
        return Linearised(value, rows, errors, variance, third, size, low=0.0, high=1.0)

    @property
    def is_large(self) -> bool:
        """Whether its error is close to normal."""
        return self.draws >= LARGE_SAMPLE and self.variance > 1e-20 * self.value**2

    def covariance(self, other: Linearised) -> float:
        """The covariance of the two estimates."""
        _, own, others = np.intersect1d(self.rows, other.rows, assume_unique=True, return_indices=True)
        return float(self.errors[own] @ other.errors[others])

    def interval(self, alpha: float) -> Interval:
        """Its interval."""
        if not self.is_large:
            return self.low, self.high
        low, high = Moments(self.value, self.variance, self.draws - 1, (self.third,)).interval(alpha)
        return max(low, self.low), min(high, self.high)

    def __sub__(self, other: Linearised) -> Moments:
        variance = max(0.0, self.variance + other.variance - 2 * self.covariance(other))
        freedom = min(self.draws, other.draws) - 1
        return Moments(self.value - other.value, variance, freedom, (self.third, -other.third))

    def gap_interval(self, other: Linearised, alpha: float) -> Interval:
        """The interval of its gap to another."""
        if not (self.is_large and other.is_large):
            return self.low - other.high, self.high - other.low
        return (self - other).interval(alpha)

    def ratio_interval(self, other: Linearised, alpha: float) -> Interval:
        """Fieller's interval: the ratios r for which a - r·b is within chance of 0."""
        if not (self.is_large and other.is_large):
            return _ANYTHING
        _, t = Moments(0.0, 1.0, min(self.draws, other.draws) - 1).interval(alpha)
        square = other.value**2 - t**2 * other.variance
        if square <= 0:
            return _ANYTHING
        middle = self.value * other.value - t**2 * self.covariance(other)
        reach = math.sqrt(max(0.0, middle**2 - square * (self.value**2 - t**2 * self.variance)))
        return (middle - reach) / square, (middle + reach) / square
