"""Conditions as sets of ranks, which order each dimension's cells by value; and as formulas."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fairlogic.language import syntax as sx
from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.trees.grid import Boxes, Dimension, shortest
from fairlogic.trees.oracle import Oracle


@dataclass(frozen=True, eq=False)
class Condition:
    """`covers` are the rows that it holds for."""

    formula: sx.Expr
    covers: Flags
    proof: dict[str, Any]


class Ranks:
    """Over the dimensions that a condition may name. A condition is one row of flags for all their ranks."""

    def __init__(self, oracle: Oracle, rows: pl.DataFrame, weights: Floats, is_inside: Flags) -> None:
        """A proof says nothing of a row that is not inside the domain."""
        self.is_inside = is_inside
        self.oracle, self._rows, self.weights, grid = oracle, rows, weights, oracle.grid
        self.free = np.setdiff1d(np.flatnonzero(grid.sizes > 1), oracle.compiled.changed)
        self.dimensions = [grid.dimensions[index] for index in self.free]
        self.offsets = np.cumsum([0, *grid.sizes[self.free]])
        self.is_ordered = np.array([found.axis.values is None for found in self.dimensions], bool)
        self._cell_at = [
            np.arange(d.size) if d.axis.values is not None else np.argsort(d.tops) for d in self.dimensions
        ]
        self._rank_of = np.concatenate([np.zeros(0, np.int64), *map(np.argsort, self._cell_at)])
        self.has_missing = np.array(
            [d.values_in(np.array([d.size - 1])).has_nulls() for d in self.dimensions], bool
        )
        self.cells = np.column_stack(
            [found.cells_of(rows.get_column(found.axis.name)) for found in grid.dimensions]
        )
        self.everything = np.ones(self.offsets[-1], bool)

    def of(self, points: Indices) -> Indices:
        """For each dimension, where in a condition each point's flag is."""
        return np.ascontiguousarray(
            (self._rank_of[self.offsets[:-1] + points[:, self.free]] + self.offsets[:-1]).T
        )

    @cached_property
    def of_rows(self) -> Indices:
        return self.of(self.cells.clip(0))

    def covers(self, condition: Flags) -> Flags:
        return np.asarray(condition[self.of_rows].all(axis=0) & self.is_inside)

    def parts(self, condition: Flags) -> list[Flags]:
        return np.split(condition, self.offsets[1:-1]) if len(self.free) else []

    def box(self, condition: Flags) -> Boxes:
        """Within the oracle's own."""
        grid, compiled = self.oracle.grid, self.oracle.compiled
        cells = [np.ones(size, bool) for size in grid.sizes]
        for index, own, cell_at in zip(self.free, self.parts(condition), self._cell_at, strict=True):
            cells[index][cell_at] = own
        return grid.box(cells).columns(compiled.sources).meet(self.oracle.cases[0][0])

    def by_rank(self, boxes: Boxes) -> list[Flags]:
        """For each dimension, the ranks that each box has."""
        allowed, starts = self.oracle.allowed(boxes), self.oracle.offsets[self.free]
        return [allowed[:, start + own] for start, own in zip(starts, self._cell_at, strict=True)]

    def formula(self, condition: Flags) -> sx.Expr:
        tests, is_covered = list[sx.Expr](), self.covers(condition)
        for dimension, own, cell_at, has_missing in zip(
            self.dimensions, self.parts(condition), self._cell_at, self.has_missing, strict=True
        ):
            column, present = sx.Column(dimension.axis.name, backticks=False), own[: len(own) - has_missing]
            if own.all():
                continue
            if present.all() or not present.any():
                tests.append(
                    sx.Not(sx.Call("missing", (column,))) if present.any() else sx.Call("missing", (column,))
                )
            elif dimension.axis.values is not None:
                tests.append(_among(column, dimension.axis.values.drop_nulls().to_list(), present))
            else:
                seen = self._rows.get_column(column.name).cast(pl.Float64).to_numpy()[is_covered]
                tests += _within(column, dimension, cell_at[: len(present)], present, seen)
        return sx.all_of(tests)


def _among(column: sx.Column, values: list[Any], is_in: Flags) -> sx.Expr:
    """By the values that it has, or by the others if those are far fewer."""
    inside, outside = (
        [sx.literal(v) for v, own in zip(values, is_in, strict=True) if own == side] for side in (True, False)
    )
    if len(inside) == 1 or len(outside) == 1:
        return (
            sx.compare(column, "==", inside[0]) if len(inside) == 1 else sx.compare(column, "!=", outside[0])
        )
    return (
        sx.InSet(column, tuple(inside))
        if len(inside) <= len(outside) + 1
        else sx.Not(sx.InSet(column, tuple(outside)))
    )


def _within(
    column: sx.Column, dimension: Dimension, cell_at: Indices, is_in: Flags, seen: Floats
) -> list[sx.Expr]:
    """Each end moves inward to the shortest number that keeps the rows that it had."""
    first, last = cell_at[np.flatnonzero(is_in)[[0, -1]]]
    bottom, top, tests = dimension.bottoms[first], dimension.tops[last], list[sx.Expr]()
    least, most = seen.min(initial=top), seen.max(initial=math.nextafter(bottom, math.inf))
    if not is_in[0]:
        start = -shortest(math.nextafter(-least, -math.inf), -math.nextafter(bottom, math.inf))
        tests.append(sx.compare(column, ">=", sx.number(start + 0.0)))
    if not is_in[-1]:
        tests.append(sx.compare(column, "<=", sx.number(shortest(math.nextafter(most, -math.inf), top))))
    return tests
