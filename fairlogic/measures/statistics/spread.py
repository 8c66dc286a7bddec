"""The standard deviation."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from fairlogic.measures.statistics.base import (
    LARGE_SAMPLE,
    Interval,
    RowWeights,
    Statistic,
    UndefinedError,
    exponential,
)
from fairlogic.measures.statistics.student import Moments
from fairlogic.runtime.arrays import Floats


def standard_deviation(values: Floats, weights: RowWeights) -> Statistic:
    """With n - 1. Whole weights count as rows; any others are shares, and their n is Kish's."""
    total = weights.total
    if (weights.weight == np.rint(weights.weight)).all():
        freedom = total - 1
    else:
        freedom = total - float(weights.weight @ weights.weight) / total
    if freedom <= 1e-12 * total:
        raise UndefinedError("needs two rows or more")
    # From the first value, so that equal values give exactly 0.
    shifted = values - values[0]
    squares = (shifted - weights.weight @ shifted / total) ** 2
    variance = float(weights.weight @ squares) / freedom
    if not variance or weights.size < LARGE_SAMPLE:
        return Statistic(math.sqrt(variance), lambda alpha: (0.0, math.inf))
    influence = (squares / variance - freedom / total) / total
    logarithm = Moments(
        value=math.log(variance),
        # Two values of equal weight give no influence at all, and yet their shares are uncertain.
        variance=float(weights.variance @ influence**2) + 3 / weights.size**2,
        thirds=(float((weights.variance * weights.unit) @ influence**3),),
        freedom=weights.size - 1,
    )
    return Statistic(math.sqrt(variance), partial(_from_log_variance, logarithm))


def _from_log_variance(logarithm: Moments, alpha: float) -> Interval:
    low, high = logarithm.interval(alpha, most_added=1)
    return exponential(low / 2), exponential(high / 2)
