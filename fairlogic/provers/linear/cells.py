"""Sets of a column's values, each with the least and the most that a linear model's term adds there."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from fairlogic.forms.conditions import shortest
from fairlogic.forms.linear import Term
from fairlogic.runtime.arrays import Flags, Floats, Indices

_FAR = 1e7


@dataclass(frozen=True, eq=False)
class TermRanges:
    """Cell c has the numbers from `lows[c]` to `highs[c]`. For listed values both are the value's position.

    A range's cells are in order, and then comes missing, which is NaN.
    """

    term: Term
    lows: Floats
    highs: Floats
    lower: Floats
    upper: Floats
    # For each cell, the one that it is a part of among the column's first cells.
    origins: Indices

    @staticmethod
    def of(term: Term, cuts: Floats) -> TermRanges:
        """All the column's values. A range is divided after each of `cuts`."""
        axis = term.axis
        if axis.values is not None:
            lows = highs = np.arange(len(axis.values), dtype=np.float64)
        else:
            cuts = np.append(cuts, term.tops)
            cuts = np.unique(np.floor(cuts) if axis.is_whole else cuts)
            cuts = cuts[np.isfinite(cuts) & (axis.low <= cuts) & (cuts < axis.high)]
            missing = [math.nan] * axis.may_be_missing
            lows = np.concatenate([[axis.low], _following(cuts, axis.is_whole), missing])
            highs = np.concatenate([cuts, [axis.high], missing])
        return TermRanges(term, lows, highs, *term.bounds(lows, highs), np.arange(len(lows)))

    def __len__(self) -> int:
        return len(self.lows)

    @property
    def is_listed(self) -> bool:
        """Whether the column has listed values."""
        return self.term.axis.values is not None

    @cached_property
    def least(self) -> float:
        """The least that the term adds on any of the cells."""
        return float(self.lower.min())

    @cached_property
    def most(self) -> float:
        """The most that the term adds on any of the cells."""
        return float(self.upper.max())

    @cached_property
    def error(self) -> float:
        """The most that the model's arithmetic can be off on account of the term."""
        return float(self.term.errors(self.lows, self.highs).max())

    def may_exceed(self, other: TermRanges, lower: int | None) -> bool:
        """Whether some product may be greater here than on the other cells, which input 1 has.

        `lower` is the input with the lesser number, if that is known.
        """
        for product in self.term.products:
            sign = 1 if product.weight >= 0 else -1
            ours, theirs = (sign * self.term.ends(product, own.lows, own.highs) for own in (self, other))
            if ours.max() <= theirs.min() and (product.is_single or ours.min() == theirs.max()):
                continue
            rises = not self.is_listed and product.feature.rises_from(np.append(self.lows, other.lows)).all()
            if not (rises and product.is_single and lower == (0 if sign > 0 else 1)):
                return True
        return False

    @cached_property
    def is_endless(self) -> bool:
        """Whether some cell runs on to infinity, or far enough for a number in it to be a poor example."""
        return bool((_is_far(self.lows, self.highs) | _is_far(self.highs, self.lows)).any())

    @cached_property
    def spread(self) -> float:
        """How much the term varies, or 0 if the cells cannot be divided."""
        return self.most - self.least if len(self) > 1 or self._middle is not None else 0.0

    def only(self, flags: Flags) -> TermRanges:
        """The flagged cells."""
        arrays = self.lows, self.highs, self.lower, self.upper
        lows, highs, lower, upper = (own[flags] for own in arrays)
        return TermRanges(self.term, lows, highs, lower, upper, self.origins[flags])

    def halves(self, wanted: Flags | None = None) -> tuple[TermRanges, TermRanges]:
        """Two parts: by where `wanted` changes, or else by the term's size. A range's lower part is first."""
        if len(self) == 1:
            assert self._middle is not None
            middle = np.array([self._middle])
            lows = np.append(self.lows, _following(middle, self.term.axis.is_whole))
            highs = np.append(middle, self.highs)
            both = TermRanges(self.term, lows, highs, *self.term.bounds(lows, highs), self.origins.repeat(2))
            return both.halves()
        positions = np.arange(len(self))
        if self.is_listed and wanted is not None:
            is_left = wanted
        elif self.is_listed:
            is_left = np.argsort(np.argsort(self.upper, kind="stable")) < len(self) // 2
        elif np.isnan(self.highs[-1]):
            is_left = positions < len(self) - 1
        elif wanted is not None:
            is_left = positions < np.argmax(wanted != wanted[0])
        else:
            is_left = positions < len(self) // 2
        return self.only(is_left), self.only(~is_left)

    @cached_property
    def _middle(self) -> float | None:
        """Where to divide the first cell. One without an end loses a piece that grows each time."""
        low = float(self.lows[0])
        high = float(self.highs[0])
        if low < 0 < high and self.is_endless:
            middle = 0.0
        elif low >= 0 and _is_far(high, low):
            middle = 4 * low + 1
        elif high <= 0 and _is_far(low, high):
            middle = 4 * high - 1
        else:
            middle = low / 2 + high / 2
        if self.term.axis.is_whole:
            middle = float(np.floor(middle))
        return middle if low <= middle < high and math.isfinite(middle) else None

    def example(self) -> pl.Series:
        """One of the values: on a range, a short number."""
        axis = self.term.axis
        if axis.values is not None:
            return axis.values.gather([int(self.lows[0])]).alias(axis.name)
        number = shortest(math.nextafter(self.lows[0], -math.inf), self.highs[0])
        return pl.Series(axis.name, [number], pl.Float64).fill_nan(None)


def _is_far(ends: Floats | float, others: Floats | float) -> Flags:
    sizes = np.abs(ends)
    return np.asarray(
        (sizes == np.inf) | ((sizes >= _FAR) & ((sizes > 16 * np.abs(others)) | (ends == -others)))
    )


def _following(numbers: Floats, is_whole: bool) -> Floats:
    following = np.nextafter(numbers, np.inf)
    return np.asarray(np.ceil(following) if is_whole else following)
