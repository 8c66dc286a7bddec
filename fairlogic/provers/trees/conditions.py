"""Conditions as sets of ranks, which order each dimension's cells by value; and as formulas."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
import polars as pl

from fairlogic.forms.base import Proof
from fairlogic.forms.conditions import Condition, among, at_least, at_most
from fairlogic.language import syntax as sx
from fairlogic.provers.trees.grid import Boxes, Dimension
from fairlogic.provers.trees.oracle import Oracle
from fairlogic.runtime.arrays import Flags, Floats, Indices


class Ranks:
    """The cells of the dimensions that a condition may name, in order of value, and where the rows lie.

    A condition is one row of flags, with a flag for each rank of each of these `free` dimensions.
    """

    def __init__(self, oracle: Oracle, rows: pl.DataFrame, weights: Floats, is_inside: Flags) -> None:
        grid = oracle.grid
        self.oracle = oracle
        self._rows = rows
        self.weights = weights
        # A proof says nothing of a row that is not inside the domain.
        self.is_inside = is_inside
        self.cells = np.column_stack(
            [dimension.cells_of(rows.get_column(dimension.axis.name)) for dimension in grid.dimensions]
        )
        self.free = np.setdiff1d(np.flatnonzero(grid.sizes > 1), oracle.compiled.changed)
        self.dimensions = [grid.dimensions[index] for index in self.free]
        self.offsets = np.cumsum([0, *grid.sizes[self.free]])
        self.is_ordered = np.array([dimension.axis.values is None for dimension in self.dimensions], bool)
        self.has_missing = np.array([_has_missing(dimension) for dimension in self.dimensions], bool)
        self._cell_at = [_cells_by_value(dimension) for dimension in self.dimensions]
        self._rank_of = np.concatenate([np.zeros(0, np.int64), *map(np.argsort, self._cell_at)])
        self.everything = np.ones(self.offsets[-1], bool)

    def of(self, points: Indices) -> Indices:
        """By dimension and point, where in a condition the point's flag is."""
        starts = self.offsets[:-1]
        ranks = self._rank_of[starts + points[:, self.free]]
        return np.ascontiguousarray((starts + ranks).T)

    @cached_property
    def of_rows(self) -> Indices:
        """By dimension and row, where in a condition the row's flag is."""
        return self.of(self.cells.clip(0))

    def covers(self, condition: Flags) -> Flags:
        """For each row, whether it is in the domain and meets the condition."""
        return np.asarray(condition[self.of_rows].all(axis=0) & self.is_inside)

    def _by_dimension(self, condition: Flags) -> list[Flags]:
        if not len(self.free):
            return []
        return np.split(condition, self.offsets[1:-1])

    def box(self, condition: Flags) -> Boxes:
        """The box of the pairs of inputs that meet the condition, within the oracle's root."""
        oracle = self.oracle
        cells = [np.ones(size, bool) for size in oracle.grid.sizes]
        for index, flags, cell_at in zip(
            self.free, self._by_dimension(condition), self._cell_at, strict=True
        ):
            cells[index][cell_at] = flags
        return oracle.grid.box(cells).columns(oracle.compiled.sources).meet(oracle.cases[0].root)

    def by_rank(self, boxes: Boxes) -> list[Flags]:
        """For each dimension, the ranks that each box has."""
        allowed = self.oracle.allowed(boxes)
        starts = self.oracle.offsets[self.free]
        return [allowed[:, start + cell_at] for start, cell_at in zip(starts, self._cell_at, strict=True)]

    def with_proof(self, condition: Flags, proof: Proof) -> Condition:
        """The condition as it is reported."""
        return Condition(formula=self.formula(condition), covers=self.covers(condition), proof=proof)

    def formula(self, condition: Flags) -> sx.Expr:
        """The condition as a conjunction of tests of single columns."""
        is_covered = self.covers(condition)
        tests: list[sx.Expr] = []
        for index, flags in enumerate(self._by_dimension(condition)):
            if not flags.all():
                tests += self._tests(index, flags, is_covered)
        return sx.all_of(tests)

    def _tests(self, index: int, flags: Flags, is_covered: Flags) -> list[sx.Expr]:
        dimension = self.dimensions[index]
        column = sx.Column(dimension.axis.name, backticks=False)
        present = flags[:-1] if self.has_missing[index] else flags
        if not present.any():
            return [sx.Call("missing", (column,))]
        if present.all():
            return [sx.Not(sx.Call("missing", (column,)))]
        if dimension.axis.values is not None:
            return [among(column, dimension.axis.values.drop_nulls().to_list(), present)]
        covered_values = self._rows.get_column(column.name).cast(pl.Float64).to_numpy()[is_covered]
        return _within(column, dimension, self._cell_at[index], present, covered_values)


def _has_missing(dimension: Dimension) -> bool:
    last_cell = np.array([dimension.size - 1])
    return dimension.values_in(last_cell).has_nulls()


def _cells_by_value(dimension: Dimension) -> Indices:
    if dimension.axis.values is not None:
        return np.arange(dimension.size)
    return np.argsort(dimension.tops)


def _within(
    column: sx.Column, dimension: Dimension, cell_at: Indices, is_in: Flags, covered_values: Floats
) -> list[sx.Expr]:
    """The tests for a range."""
    ranks = np.flatnonzero(is_in)
    lowest_allowed = math.nextafter(dimension.bottoms[cell_at[ranks[0]]], math.inf)
    highest_allowed = dimension.tops[cell_at[ranks[-1]]]
    tests: list[sx.Expr] = []
    if not is_in[0]:
        tests.append(at_least(column, lowest_allowed, covered_values.min(initial=highest_allowed)))
    if not is_in[-1]:
        tests.append(at_most(column, highest_allowed, covered_values.max(initial=lowest_allowed)))
    return tests
