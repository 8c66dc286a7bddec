"""Exact sums of reals, as integers, so that no total depends on the order of the rows.

A real is held as a decimal of 15 digits. Each band of three powers of ten below its column's largest value
has its own unit, so every value keeps 12 digits or more. The cube keeps the bands apart, and they are added
in Python's integers, which cannot overflow.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairlogic.runtime.arrays import Flags, Floats

_DIGITS = 15
_BAND_DIGITS = 3
_MOST_PLACES = 300
# A product of two decimals is added up in two halves, each of which leaves room for 10^11 rows in 128 bits.
HALF = 10**_DIGITS


@dataclass(frozen=True)
class Extent:
    """What some rows hold of a number. `smallest` is the least magnitude besides 0."""

    low: float
    high: float
    smallest: float
    is_whole: bool

    @staticmethod
    def of(values: pl.Series) -> Extent | None:
        """None if all the values are missing."""
        low = values.min()
        high = values.max()
        if not isinstance(low, float) or not isinstance(high, float):
            return None
        smallest = low if low > 0 else values.filter(values != 0).abs().min()
        return Extent(
            low=low,
            high=high,
            smallest=smallest if isinstance(smallest, float) else math.inf,
            is_whole=(values == values.floor()).all(),
        )


@dataclass(frozen=True)
class Scale:
    """A number's range over all rows, the decimal places of its top band, and how many bands lie below."""

    low: float
    high: float
    places: int = 0
    bands: int = 0

    @staticmethod
    def of(extents: Sequence[Extent]) -> Scale:
        """The scale that suits all these parts."""
        low = min((extent.low for extent in extents), default=0.0)
        high = max((extent.high for extent in extents), default=0.0)
        largest = max(-low, high)
        if largest < 10**_DIGITS and all(extent.is_whole for extent in extents):
            return Scale(low, high)
        top = math.floor(math.log10(largest))
        bottom = math.floor(math.log10(min(extent.smallest for extent in extents)))
        places = min(_MOST_PLACES, _DIGITS - 1 - top)
        return Scale(low, high, places, bands=min(top - bottom, _MOST_PLACES - places) // _BAND_DIGITS)

    @property
    def unit(self) -> Fraction:
        """What 1 stands for in the lowest band."""
        return Fraction(10) ** -(self.places + _BAND_DIGITS * self.bands)

    @property
    def is_whole(self) -> bool:
        """Whether the values are integers that need no scaling."""
        return not self.places and not self.bands

    @property
    def is_probability(self) -> bool:
        """Whether all the values lie from 0 to 1."""
        return self.low >= 0 and self.high <= 1

    @property
    def possible(self) -> tuple[float, float]:
        """The range that intervals assume. A score could be anywhere from 0 to 1, whatever the rows show."""
        return (0.0, 1.0) if self.is_probability else (self.low, self.high)

    def band(self, values: pl.Expr) -> pl.Expr:
        """Each value's band, counted up from the lowest. That of 0 is the top one."""
        edges = [10.0 ** (_DIGITS - places) for places in self._places_by_band()[:-1]]
        sizes = values.cast(pl.Float64).abs().fill_null(0).replace(0.0, math.inf)
        return pl.lit(pl.Series(edges, dtype=pl.Float64)).search_sorted(sizes, side="right")

    def whole(self, values: pl.Expr) -> pl.Expr:
        """Each value in the unit of its own band."""
        if self.is_whole:
            return values.cast(pl.Int128)
        factors = pl.lit(pl.Series([10.0**places for places in self._places_by_band()]))
        factor = factors.gather(self.band(values)) if self.bands else factors.first()
        return (values.cast(pl.Float64) * factor).round().cast(pl.Int128)

    def _places_by_band(self) -> list[int]:
        return [self.places + _BAND_DIGITS * below for below in range(self.bands, -1, -1)]


class CellSums:
    """An integer for each cell of a cube, which may be too large for NumPy's own."""

    def __init__(self, values: list[int]) -> None:
        self._total = sum(values)
        fits = sum(map(abs, values)) < 2**63
        self.values: NDArray[Any] = np.array(values, np.int64 if fits else object)

    @staticmethod
    def joined(low: pl.Series, high: pl.Series | None, bands: Iterable[pl.Series]) -> CellSums:
        """The totals from their two halves, in the unit of the lowest band of each factor."""
        values = low.to_list()
        if high is not None:
            values = [own + HALF * upper for own, upper in zip(values, high, strict=True)]
        for band in bands:
            values = [own * 10 ** (_BAND_DIGITS * number) for own, number in zip(values, band, strict=True)]
        return CellSums(values)

    def over(self, cells: Flags) -> int:
        """The sum over the chosen cells."""
        if 2 * np.count_nonzero(cells) > len(cells):
            return int(self._total - np.add.reduce(self.values[~cells]))
        return int(np.add.reduce(self.values[cells]))

    def times(self, unit: Fraction) -> Floats:
        """Each cell's total as a real."""
        if self.values.dtype != object:
            return self.values.astype(np.float64) * float(unit)
        return np.asarray(self.values * unit.numerator / unit.denominator, np.float64)
