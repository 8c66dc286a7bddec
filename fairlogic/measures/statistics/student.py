"""Student's and Welch's intervals, lengthened on the side to which the estimate is skewed.

On skewed data, such as pay, a sample that misses the long tail has both a low mean and a low variance, so the
plain interval falls short on that side. The Cornish-Fisher expansion puts that shortfall at k·(2t² + 1)/6
standard errors, where k is the estimate's skewness. Such a sample understates k too, so a multiple is added.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from fairlogic.measures.statistics.base import Interval

# A skewness below this moves the coverage by less than a point, and leaves the plain interval as it is.
_HARMLESS_SKEW = 0.07
_SKEW_MULTIPLE = 8


@dataclass(frozen=True)
class Moments:
    """An estimate, with the variance and the degrees of freedom of its error.

    `thirds` has the third cumulant of each independent part of the error. They are not added up, since a
    sample that misses one part's tail would hide it behind another's.
    """

    value: float
    variance: float
    freedom: float
    thirds: tuple[float, ...] = ()

    def __sub__(self, other: Moments) -> Moments:
        """The gap to an independent estimate, with Welch and Satterthwaite's degrees of freedom."""
        variance = self.variance + other.variance
        own_share = self.variance / variance
        return Moments(
            value=self.value - other.value,
            variance=variance,
            freedom=1 / (own_share**2 / self.freedom + (1 - own_share) ** 2 / other.freedom),
            thirds=(*self.thirds, *(-third for third in other.thirds)),
        )

    def interval(self, alpha: float, most_added: float = 0.245) -> Interval:
        """The interval, which is longer than the plain one by at most the share `most_added`."""
        from scipy.special import stdtrit

        if not self.variance:
            return self.value, self.value
        error = math.sqrt(self.variance)
        t = -float(stdtrit(self.freedom, alpha / 2))

        def added(side: int) -> float:
            skew = sum(max(0.0, side * third) for third in self.thirds) / error / self.variance
            return _SKEW_MULTIPLE * max(0.0, skew - _HARMLESS_SKEW) * (2 * t**2 + 1) / 6

        below = added(-1)
        above = added(1)
        shrink = max(1.0, (below + above) / (2 * t * most_added))
        return self.value - (t + below / shrink) * error, self.value + (t + above / shrink) * error
