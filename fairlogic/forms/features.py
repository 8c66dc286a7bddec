"""What a pipeline makes of one column, as far as a proof needs to know."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairlogic.runtime.arrays import Floats

Map = Callable[[Floats], Floats]
_LARGEST = 1e300


@dataclass(frozen=True)
class Feature:
    """Made from one column by `maps` that never fall, or by an encoder that knows these `categories`.

    Where the maps do not tell, the feature is constant on a stretch of numbers, and the pipeline is asked.
    """

    column: str
    maps: tuple[Map, ...] = ()
    categories: Sequence[Any] | None = None
    # Whether the column reached this point with its own values, missing ones apart.
    is_raw: bool = True
    # The last number of each stretch on which a step is undefined or infinite, as a logarithm is up to 0.
    undefined_tops: tuple[float, ...] = ()
    # If it is binned, the last number of each bin but the last.
    bin_tops: tuple[float, ...] | None = None
    # How many maps it had passed when it entered a sparse matrix, which leaves out the zeros of that time.
    sparse_from: int | None = None

    @property
    def tops(self) -> Floats:
        """The last number of each stretch on which it is constant, but for one that has no end."""
        return np.unique([*self.undefined_tops, *(self.bin_tops or ())])

    @property
    def follows_maps(self) -> bool:
        """Whether `of` gives it for the numbers past `tops`."""
        return self.categories is None and self.bin_tops is None

    def of(self, values: Floats) -> Floats:
        """The feature for numbers of its column."""
        with np.errstate(all="ignore"):
            for step in self.maps:
                values = step(values)
        return values

    def then(self, step: Map, keeps_values: bool = False) -> Feature:
        """The feature after one more step of preprocessing."""
        return replace(self, maps=(*self.maps, step), is_raw=self.is_raw and keeps_values)

    def last_at_most(self, thresholds: Floats, cast: Map = np.asarray) -> Floats:
        """The largest float whose feature is at most each threshold, by bisection over all floats."""
        cuts = last_that_holds(
            lambda numbers: cast(self.of(numbers)) <= thresholds, len(thresholds), _LARGEST
        )
        return np.where(np.abs(cuts) >= _LARGEST, np.copysign(np.inf, cuts + 0.5), cuts)


def last_that_holds(test: Callable[[Floats], Any], count: int, reach: float) -> Floats:
    """For each of so many tests that hold up to some float within ±`reach`, that float."""

    def as_float(ranks: Any) -> Floats:
        return np.asarray(np.copysign(np.abs(ranks).view(np.float64), ranks))

    end = np.array(reach).view(np.int64) + 1
    low = np.full(count, -end)
    high = np.full(count, end)
    for _ in range(65):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        holds = test(as_float(middle))
        low = np.where(holds, middle, low)
        high = np.where(holds, high, middle)
    return as_float(low)
