"""What a pipeline makes of one column, as far as a proof needs to know."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairlogic.runtime.arrays import Flags, Floats

Map = Callable[[Floats], Floats]
_LARGEST = 1e300
_LARGEST_FLOAT = float(np.finfo(np.float64).max)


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
    # The first and the last number of its column for which the model has an answer.
    valid: tuple[float, float] = (-np.inf, np.inf)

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
            # scikit-learn's steps refuse an empty array.
            for step in self.maps if values.size else ():
                values = step(values)
        return values

    def then(self, step: Map, keeps_values: bool = False) -> Feature:
        """The feature after one more step of preprocessing."""
        return replace(self, maps=(*self.maps, step), is_raw=self.is_raw and keeps_values)

    def in_bins(self, tops: Floats) -> Feature:
        """The feature after a step that is constant up to each of these of its values, and past the last."""
        if not self.follows_maps:
            return self
        numbers = np.unique(self.last_at_most(tops)) if len(tops) else tops
        return replace(self, bin_tops=tuple(numbers[np.isfinite(numbers)].tolist()), is_raw=False)

    def last_at_most(self, thresholds: Floats, cast: Map = np.asarray) -> Floats:
        """The largest float whose feature is at most each threshold, by bisection over all floats."""
        cuts = last_that_holds(
            lambda numbers: cast(self.of(numbers)) <= thresholds, len(thresholds), _LARGEST
        )
        return np.where(np.abs(cuts) >= _LARGEST, np.copysign(np.inf, cuts + 0.5), cuts)


@dataclass(frozen=True, eq=False)
class FeatureValues:
    """A feature as a function of its column.

    On listed values, `levels` has the feature for each. On a range, it has the feature on each stretch of
    numbers up to one of `tops`. Past the last, the feature is `curve` or, without that, one more level.
    """

    levels: Floats
    tops: Floats
    curve: Feature | None
    if_missing: float

    def at(self, numbers: Floats, is_listed: bool) -> Floats:
        """The feature for these numbers of its column, among which NaN is missing."""
        if is_listed:
            return self.levels[numbers.astype(np.int64)]
        stretch = np.searchsorted(self.tops, numbers)
        features = np.append(self.levels, np.nan)[stretch]
        is_on_curve = (stretch == len(self.tops)) & ~np.isnan(numbers)
        if self.curve and is_on_curve.any():
            features[is_on_curve] = self.curve.of(numbers[is_on_curve].clip(-_LARGEST_FLOAT, _LARGEST_FLOAT))
        return np.where(np.isnan(numbers), self.if_missing, features)

    def span(self, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
        """The least and the most of the feature on each stretch of a range, from a low up to its high."""
        if self.curve and not len(self.tops):
            return self.curve.of(lows), self.curve.of(highs)
        # It is constant or rises between two tops, so its extremes are at the ends or just past a top.
        tried = [lows, highs, *(np.clip(np.nextafter(top, np.inf), lows, highs) for top in self.tops)]
        features = np.array([self.at(numbers, is_listed=False) for numbers in tried])
        return features.min(axis=0), features.max(axis=0)

    def rises_from(self, lows: Floats) -> Flags:
        """Whether the feature never falls from each of these numbers of a range onwards."""
        return np.asarray((lows > self.tops.max(initial=-np.inf)) | (not len(self.tops)))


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
