"""Conditions as sets of ranks, which order each dimension's cells by value; and as formulas."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import polars as pl

from fairlogic.forms.base import Proof
from fairlogic.forms.conditions import Condition
from fairlogic.language import syntax as sx
from fairlogic.provers.trees.grid import Boxes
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
        self.has_missing = np.array([dimension.has_missing for dimension in self.dimensions], bool)
        self._cell_at = [dimension.by_value for dimension in self.dimensions]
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
        return oracle.grid.box(cells).columns(oracle.compiled.sources).meet(oracle.root)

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
        covered = self._rows.filter(pl.Series(self.covers(condition)))
        return sx.all_of(
            test
            for dimension, flags in zip(self.dimensions, self._by_dimension(condition), strict=True)
            for test in dimension.tests(flags, covered.get_column(dimension.axis.name))
        )
