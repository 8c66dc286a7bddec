"""An axis cut into cells: which cells a formula meets, and a formula for some cells."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from fairlogic.forms.base import Axis
from fairlogic.forms.conditions import among, at_least, at_most, cuts_for, is_plain_test, meeting, shortest
from fairlogic.language import syntax as sx
from fairlogic.runtime.arrays import Flags, Floats, Indices

_MOST_CELLS = 32
# As a share of the range of the rows.
_WIDE_GAP = 0.1


@dataclass(frozen=True, eq=False)
class Dimension:
    """The cells of one axis, of which the first `ordered` are plain numbers in order.

    On a range, cell c is above `bottoms[c]` and up to `tops[c]`, which is NaN for missing.
    """

    axis: Axis
    bottoms: Floats
    tops: Floats
    ordered: int
    _met: dict[sx.Expr, Flags] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def of(axis: Axis, cuts: Floats) -> Dimension:
        """The cells of an axis, whose range is divided after each of `cuts`."""
        if axis.values is not None:
            return Dimension(axis=axis, bottoms=np.zeros(0), tops=np.zeros(0), ordered=0)
        cuts = np.concatenate([cuts, axis.zero or ()])
        if axis.is_whole:
            cuts = np.floor(cuts)
        is_inside = np.isfinite(cuts) & (cuts >= axis.low) & (cuts < axis.high)
        tops = np.append(np.unique(cuts[is_inside]), axis.high)
        bottoms = np.append(math.nextafter(axis.low, -math.inf), tops[:-1])
        # A split may treat zeros as missing, so their cells leave the order.
        is_zero = np.zeros(len(tops), bool)
        if axis.zero:
            is_zero = (axis.zero[0] < tops) & (tops <= axis.zero[1])
        order = np.argsort(is_zero, kind="stable")
        missing = [math.nan] if axis.may_be_missing else []
        return Dimension(
            axis=axis,
            bottoms=np.append(bottoms[order], missing),
            tops=np.append(tops[order], missing),
            ordered=int((~is_zero).sum()),
        )

    @staticmethod
    def around(axis: Axis, cuts: Floats, cells: pl.Series) -> Dimension:
        """A few cells, for a model without thresholds: at its `cuts`, and among the values of real rows."""
        if axis.values is not None or not len(seen := cells.cast(pl.Float64).drop_nulls().to_numpy()):
            return Dimension.of(axis, cuts)
        tops = np.unique(seen)
        # A wide stretch with no row is a cell of its own, so that a region can leave it out.
        follows_gap = np.diff(tops, prepend=-math.inf) > np.ptp(tops) * _WIDE_GAP
        below = np.nextafter(tops[follows_gap], -math.inf)
        if len(tops) > _MOST_CELLS:
            levels = np.linspace(0, 1, _MOST_CELLS // 2)
            tops = np.concatenate([np.quantile(own, levels, method="nearest") for own in (seen, tops)])
        return Dimension.of(axis, np.concatenate([cuts, below, tops]))

    @property
    def size(self) -> int:
        """The number of cells."""
        if self.axis.values is not None:
            return len(self.axis.values)
        return len(self.tops)

    @property
    def numbers(self) -> Floats:
        """A number of each cell, or NaN for missing. Listed values must be numbers."""
        return self.tops if self.axis.values is None else self.axis.values.cast(pl.Float64).to_numpy()

    def cells_of(self, column: pl.Series) -> Indices:
        """The cell of each value, or -1 for a value outside the axis."""
        axis = self.axis
        if axis.values is not None:
            cell_of = {value: cell for cell, value in enumerate(axis.values.to_list())}
            return np.array([cell_of.get(value, -1) for value in column.to_list()], np.int64)
        values = column.cast(pl.Float64).to_numpy()
        order = np.argsort(self.tops)
        cells = order[np.searchsorted(self.tops[order], values).clip(max=self.size - 1)]
        is_inside = (axis.low <= values) & (values <= axis.high)
        if axis.is_whole:
            is_inside &= values % 1 == 0
        if axis.may_be_missing:
            is_inside |= np.isnan(values)
        return np.where(is_inside, cells, -1)

    def values_in(self, cells: Indices) -> pl.Series:
        """A value from each cell: on a range, a short number."""
        if self.axis.values is not None:
            return self.axis.values.gather(cells)
        numbers = [shortest(self.bottoms[cell], self.tops[cell]) for cell in cells.tolist()]
        return pl.Series(numbers, dtype=pl.Float64).fill_nan(None)

    @cached_property
    def by_value(self) -> Indices:
        """The cells in the order of their values, with missing last."""
        return np.arange(self.size) if self.axis.values is not None else np.argsort(self.tops)

    @cached_property
    def examples(self) -> Floats:
        """`values_in` for every cell, as numbers. A listed value has its position."""
        if self.axis.values is not None:
            return np.arange(self.size, dtype=np.float64)
        return self.values_in(np.arange(self.size)).to_numpy()

    @property
    def has_missing(self) -> bool:
        """Whether its last cell is missing."""
        return self.axis.may_be_missing if self.axis.values is None else self.axis.values.has_nulls()

    def meeting(self, formulas: Iterable[sx.Expr]) -> Flags:
        """The cells with a value that meets those of the formulas which are plain tests of this column."""
        axis = self.axis
        tests = [own for own in formulas if sx.columns_read(own) == [axis.name] and is_plain_test(own, axis)]
        if not tests:
            return np.ones(self.size, bool)
        if (test := sx.all_of(tests)) not in self._met:
            self._met[test] = self._cells_meeting(test)
        return self._met[test].copy()

    def _cells_meeting(self, test: sx.Expr) -> Flags:
        axis = self.axis
        if axis.values is not None:
            return meeting(test, axis, self.tops)
        finer = Dimension.of(replace(axis, zero=None), np.append(self.tops, cuts_for([test], axis.name)))
        order = self.by_value
        cells = order[np.searchsorted(self.tops[order], finer.tops)]
        return np.bincount(cells[meeting(test, axis, finer.tops)], minlength=self.size) > 0

    def tests(self, ranks: Flags, covered: pl.Series) -> list[sx.Expr]:
        """Tests for the cells flagged in the order `by_value`. A range is narrowed to short numbers.

        It keeps the `covered` values.
        """
        column = sx.Column(self.axis.name, backticks=False)
        present = ranks[:-1] if self.has_missing else ranks
        if ranks.all():
            return []
        if not present.any():
            return [sx.missing(column)]
        if present.all():
            return [sx.Not(sx.missing(column))]
        if self.axis.values is not None:
            return [among(column, self.axis.values.drop_nulls().to_list(), present)]
        first, last = self.by_value[np.flatnonzero(present)[[0, -1]]]
        lowest = math.nextafter(self.bottoms[first], math.inf)
        lowest = float(np.ceil(lowest)) if self.axis.is_whole else lowest
        highest = self.tops[last]
        if lowest == highest:
            return [sx.compare(column, "==", sx.number(float(highest)))]
        numbers = covered.cast(pl.Float64).to_numpy()
        tests = [] if present[0] else [at_least(column, lowest, numbers.min(initial=highest))]
        return tests + ([] if present[-1] else [at_most(column, highest, numbers.max(initial=lowest))])
