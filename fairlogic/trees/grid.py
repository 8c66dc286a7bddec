"""Cuts each axis into cells on which every split and every test of an obligation agrees.

A dimension's cells are numbered: first the ordered ones, then the others (listed values; or the numbers
that count as missing, and missing itself). A set of cells is a range of ordered ones and a bit for each
other.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.predictors.ensembles.neutral import Axis, Ensemble
from fairlogic.runtime.arrays import Flags, Floats, Indices, Words

MOST_BOXES = 1000


class Boxes(NamedTuple):
    """Arrays by box and dimension; `bits` has a further axis of words."""

    low: NDArray[np.int32]
    high: NDArray[np.int32]
    bits: Words

    def at(self, chosen: Any) -> Boxes:
        return Boxes(self.low[chosen], self.high[chosen], self.bits[chosen])

    def columns(self, dimensions: Any) -> Boxes:
        return self.at((slice(None), dimensions))

    def meet(self, other: Boxes) -> Boxes:
        return Boxes(
            np.maximum(self.low, other.low), np.minimum(self.high, other.high), self.bits & other.bits
        )

    @property
    def is_filled(self) -> Flags:
        return np.asarray(((self.low <= self.high) | self.bits.any(axis=-1)).all(axis=-1))

    @staticmethod
    def joined(parts: Iterable[Boxes]) -> Boxes:
        low, high, bits = map(np.concatenate, zip(*parts, strict=True))
        return Boxes(low, high, bits)


@dataclass(frozen=True, eq=False)
class Dimension:
    """On a range, cell c is above `bottoms[c]` and up to `tops[c]`, which is NaN for missing."""

    axis: Axis
    bottoms: Floats
    tops: Floats
    ordered: int

    @property
    def size(self) -> int:
        return len(self.tops if self.axis.values is None else self.axis.values)

    def cells_of(self, column: pl.Series) -> Indices:
        """-1 for a value outside the axis."""
        axis = self.axis
        if axis.values is not None:
            place = {value: index for index, value in enumerate(axis.values.to_list())}
            return np.array([place.get(cell, -1) for cell in column.to_list()], np.int64)
        values, order = column.cast(pl.Float64).to_numpy(), np.argsort(self.tops)
        cells = order[np.searchsorted(self.tops[order], values).clip(max=self.size - 1)]
        is_inside = (axis.low <= values) & (values <= axis.high) & ((values % 1 == 0) | (not axis.is_whole))
        return np.where(is_inside | (np.isnan(values) & axis.may_be_missing), cells, -1)

    def values_in(self, cells: Indices) -> pl.Series:
        """A short number from each cell."""
        if self.axis.values is not None:
            return self.axis.values.gather(cells)
        numbers = [shortest(self.bottoms[cell], self.tops[cell]) for cell in cells.tolist()]
        return pl.Series(numbers, dtype=pl.Float64).fill_nan(None)

    def meeting(self, test: sx.Expr) -> Flags:
        cells = self.axis.values if self.axis.values is not None else pl.Series(self.tops).fill_nan(None)
        table = Table(TableSource(pl.DataFrame([cells.alias(self.axis.name)])))
        return table.evaluate(test).cast(pl.Boolean).fill_null(False).to_numpy()


def shortest(above: float, most: float) -> float:
    """Of the numbers above the first and up to the second, the highest with the fewest decimals."""
    if not math.isfinite(most):
        return (
            most
            if math.isnan(most)
            else math.floor(above) + 1.0 + abs(above) // 2**50
            if math.isfinite(above)
            else 0.0
        )
    for places in range(20):
        for near in (round(float(most), places), round(float(most) - 10.0**-places / 2, places)):
            if above < near <= most:
                return near + 0.0
    return float(most)


def is_plain_test(test: sx.Expr, axis: Axis) -> bool:
    """Whether it agrees on whole cells, once its constants are cuts."""
    computes = (
        isinstance(p, sx.Arithmetic | sx.Call) and not sx.is_call(p, "missing", "default")
        for p in sx.walk(test)
    )
    return axis.values is not None or not any(computes)


def _dimension(axis: Axis, cuts: Floats) -> Dimension:
    if axis.values is not None:
        return Dimension(axis, np.zeros(0), np.zeros(0), 0)
    cuts = np.concatenate([cuts, axis.zero or ()])
    cuts = np.floor(cuts) if axis.is_whole else cuts
    tops = np.append(np.unique(cuts[np.isfinite(cuts) & (cuts >= axis.low) & (cuts < axis.high)]), axis.high)
    bottoms = np.append(math.nextafter(axis.low, -math.inf), tops[:-1])
    is_zero = (axis.zero[0] < tops) & (tops <= axis.zero[1]) if axis.zero else np.zeros(len(tops), bool)
    order, missing = np.argsort(is_zero, kind="stable"), [math.nan] * axis.may_be_missing
    return Dimension(
        axis, np.append(bottoms[order], missing), np.append(tops[order], missing), int((~is_zero).sum())
    )


class Grid:
    """`cut` and `bits` are the cells that each node of the ensemble sends left."""

    def __init__(self, ensemble: Ensemble, formulas: Sequence[sx.Expr]) -> None:
        self.ensemble, self.dimensions = ensemble, list[Dimension]()
        self.place = {axis.name: index for index, axis in enumerate(ensemble.axes)}
        tests = [
            part
            for formula in formulas
            for part in sx.walk(formula)
            if isinstance(part, sx.Compare | sx.InSet)
        ]
        for index, axis in enumerate(ensemble.axes):
            own = (part for test in tests if sx.columns_read(test) == [axis.name] for part in sx.walk(test))
            constants = np.array([float(part.value) for part in own if isinstance(part, sx.Number)])
            cuts = [ensemble.cut[ensemble.axis == index], constants, np.nextafter(constants, -np.inf)]
            self.dimensions.append(_dimension(axis, np.concatenate(cuts)))
        self.ordered = np.array([found.ordered for found in self.dimensions], np.int64)
        self.sizes = np.array([found.size for found in self.dimensions], np.int64)
        self.words = max(1, -(-int((self.sizes - self.ordered).max(initial=0)) // 64))
        self.whole = self.box([np.ones(size, bool) for size in self.sizes])
        self.cut, self.bits = (
            np.full(len(ensemble.axis), -1, np.int32),
            np.zeros((len(ensemble.axis), self.words), np.uint64),
        )
        for index, found in enumerate(self.dimensions):
            if len(nodes := np.flatnonzero(ensemble.axis == index)):
                self.cut[nodes] = (
                    np.searchsorted(found.tops[: found.ordered], ensemble.cut[nodes], side="right") - 1
                )
                self.bits[nodes] = self.packed(self._others_left(found, nodes))

    def _others_left(self, dimension: Dimension, nodes: Indices) -> Flags:
        ensemble, tops = self.ensemble, dimension.tops[dimension.ordered :]
        if dimension.axis.values is not None:
            return np.array([ensemble.members[node] for node in nodes.tolist()])
        is_missing = np.isnan(tops) | ensemble.zero_is_missing[nodes, None]
        return np.where(is_missing, ensemble.missing_left[nodes, None], tops <= ensemble.cut[nodes, None])

    def packed(self, flags: Flags) -> Words:
        padded = np.zeros((*flags.shape[:-1], 64 * self.words), bool)
        padded[..., : flags.shape[-1]] = flags
        return np.packbits(padded, axis=-1, bitorder="little").view(np.uint64)

    def box(self, cells: Sequence[Flags]) -> Boxes:
        """One box. On each dimension, the ordered cells that are set must lie together."""
        spans = [np.flatnonzero(own[:ordered]) for own, ordered in zip(cells, self.ordered, strict=True)]
        ends = np.array(
            [[(span[0], span[-1]) if len(span) else (0, -1) for span in spans]], np.int32
        ).reshape(1, -1, 2)
        bits = [self.packed(own[ordered:]) for own, ordered in zip(cells, self.ordered, strict=True)]
        return Boxes(
            ends[..., 0].copy(), ends[..., 1].copy(), np.array(bits, np.uint64).reshape(1, -1, self.words)
        )

    def boxes(self, formula: sx.Expr, holds: bool = True) -> Boxes:
        """Boxes that cover where the formula is true or, without `holds`, false.

        What is not plain is everywhere.
        """
        names = sx.columns_read(formula)
        if isinstance(formula, sx.Boolean):
            return self.whole.at(slice(int(formula.value == holds)))
        is_about_columns = not sx.contains(formula, (sx.Output, sx.DependsOn))
        if (
            len(names) == 1
            and is_about_columns
            and is_plain_test(formula, self.ensemble.axes[self.place[names[0]]])
        ):
            return self._runs(self.place[names[0]], formula if holds else sx.Not(formula))
        if isinstance(formula, sx.Not | sx.Implies):
            return (
                self.boxes(formula.operand, not holds)
                if isinstance(formula, sx.Not)
                else self.boxes(sx.Or((sx.Not(formula.body), formula.head)), holds)
            )
        if not isinstance(formula, sx.And | sx.Or):
            return self.whole
        parts = [self.boxes(operand, holds) for operand in formula.operands]
        if isinstance(formula, sx.Or) == holds:
            return Boxes.joined(parts)
        found = self.whole
        for part in parts:
            if len(found.low) * len(part.low) <= MOST_BOXES:
                pairs = np.array(
                    list(product(range(len(found.low)), range(len(part.low)))), np.int64
                ).reshape(-1, 2)
                found = found.at(pairs[:, 0]).meet(part.at(pairs[:, 1]))
                found = found.at(found.is_filled)
        return found

    def _runs(self, index: int, test: sx.Expr) -> Boxes:
        """A box for each run of ordered cells; the first has the other cells too."""
        meets, ordered = self.dimensions[index].meeting(test), self.ordered[index]
        edges = np.flatnonzero(np.diff(meets[:ordered], prepend=False, append=False)).reshape(-1, 2)
        edges = edges if len(edges) else np.zeros((1, 2), np.int64)
        found = self.whole.at(np.zeros(len(edges), np.int64))
        found.low[:, index], found.high[:, index], found.bits[:, index] = edges[:, 0], edges[:, 1] - 1, 0
        found.bits[0, index] = self.packed(meets[ordered:])
        return found.at(found.is_filled)

    def leaves(self) -> tuple[Indices, Indices, Boxes]:
        """Each leaf that some input reaches: its tree, its node and its box, in the order of the trees."""
        ensemble, found = self.ensemble, []
        trees, nodes = np.arange(len(ensemble.roots)), ensemble.roots
        boxes = self.whole.at(np.zeros(len(nodes), np.int64))
        while len(nodes):
            is_leaf = ensemble.axis[nodes] < 0
            found.append((trees[is_leaf], nodes[is_leaf], boxes.at(is_leaf)))
            trees, nodes, left, right = (
                trees[~is_leaf],
                nodes[~is_leaf],
                boxes.at(~is_leaf),
                boxes.at(~is_leaf),
            )
            own = np.arange(len(nodes)), ensemble.axis[nodes]
            left.high[own], right.low[own] = (
                np.minimum(left.high[own], self.cut[nodes]),
                np.maximum(right.low[own], self.cut[nodes] + 1),
            )
            left.bits[own] &= self.bits[nodes]
            right.bits[own] &= ~self.bits[nodes]
            is_filled = (boxes := Boxes.joined([left, right])).is_filled
            nodes = np.concatenate([ensemble.left[nodes], ensemble.right[nodes]])[is_filled]
            trees, boxes = np.tile(trees, 2)[is_filled], boxes.at(is_filled)
        trees, nodes = (np.concatenate([level[part] for level in found]) for part in (0, 1))
        order = np.argsort(trees, kind="stable")
        return trees[order], nodes[order], Boxes.joined(level[2] for level in found).at(order)
