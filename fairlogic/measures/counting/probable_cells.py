"""The cells of a line whose groups are known only by probability.

The cube is counted once with each row taken to be in each group in turn. Laid end to end, those copies are
the cells over which groups and formulas work as ever. Only the weight of a row in each copy is estimated.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial, reduce

import numpy as np
import polars as pl

from fairlogic.data.rows import Rows, RowSet
from fairlogic.language import syntax as sx
from fairlogic.language.printer import show
from fairlogic.measures.counting.cube import Cube, count_cube
from fairlogic.measures.counting.needs import Needs
from fairlogic.measures.groups import CubeCells, Group, Truth
from fairlogic.measures.statistics.base import RowWeights
from fairlogic.measures.statistics.memberships import least_squares_shares, weighted_shares
from fairlogic.runtime.arrays import Flags, Floats

Sharing = Callable[[Floats, RowWeights], Floats]
# The value of those who are in none of the named groups. No group can have this name.
_NONE_OF_THEM = ""
# By how much each probability may be off, for having been rounded to three places.
_ROUNDING = 0.0005


class ProbableCells(CubeCells):
    """The cells of all the copies, with one estimator's way of `sharing` a row among them."""

    def __init__(self, cube: Cube, counted: Cube, attribute: sx.Probable, sharing: Sharing) -> None:
        super().__init__(cube)
        self.counted = CubeCells(counted)
        self.sharing = sharing
        self._attribute = attribute

    @cached_property
    def probabilities(self) -> Floats:
        """For each row, its probability in each copy. One that lacks any is unknown in all of them."""
        named = np.column_stack(list(map(self.counted.cube.values.array, self._attribute.probabilities)))
        named[np.isnan(named).any(axis=1)] = 0
        rest = 1 - named.sum(axis=1)
        rest[rest <= _ROUNDING * named.shape[1]] = 0
        probabilities = np.column_stack([named, rest])
        return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))

    def by_copy(self, cells: Flags) -> Flags:
        """The flags with a row for each counted cell, and a column for each copy."""
        return cells.reshape(len(self._attribute.values) + 1, -1).T

    def as_counted(self, groups: Mapping[str, Group]) -> dict[str, Group]:
        """Groups that do not read the attribute, over the counted cells."""
        return {
            name: replace(group, truth=partial(self._first_copy, group)) for name, group in groups.items()
        }

    def _first_copy(self, group: Group) -> Truth:
        holds, is_known = group.truth()
        return self.by_copy(holds)[:, 0], self.by_copy(is_known)[:, 0]

    def rows(self, cells: Flags) -> int:
        """The expected number of rows in these cells."""
        return round(float(self._expected_rows @ cells))

    def people_by_cell(self) -> Floats:
        """The expected number of rows in each cell."""
        return self._expected_rows

    @cached_property
    def _expected_rows(self) -> Floats:
        cube = self.counted.cube
        counts = cube.values.counts(np.arange(len(cube.cell_of_row)))
        by_copy = [
            np.bincount(cube.cell_of_row, counts * own, cube.cells.height) for own in self.probabilities.T
        ]
        return np.concatenate(by_copy).astype(np.float64)

    def partition(self, family: sx.Partition) -> list[Group]:
        """The combinations that some row may have, without those who are in no named group."""
        unnamed = sx.compare(self._attribute, "==", sx.Text(_NONE_OF_THEM))
        return [group for group in super().partition(family) if unnamed not in sx.conjuncts(group.formula)]


def probable_cells(rows: RowSet, needs: Needs, attribute: sx.Probable) -> list[ProbableCells]:
    """Count the rows, and give the cells for the weighted estimator and those for least squares."""
    list(rows.map(partial(_check_probabilities, attribute), in_full=True))
    is_known = sx.Not(sx.missing(_total(attribute)))
    values = [sx.Call("case", (is_known, sx.Text(value))) for value in (*attribute.values, _NONE_OF_THEM)]
    copies = [{key: sx.substitute(key, {attribute: value}) for key in needs.keys} for value in values]
    counted_needs = Needs(
        keys=dict.fromkeys(key for copy in copies for key in copy.values()),
        numbers=needs.numbers,
        values=dict.fromkeys([*needs.values, *needs.numbers, *attribute.probabilities]),
    )
    counted = count_cube(rows, counted_needs)
    names = {key: f"copy{place}" for place, key in enumerate(needs.keys)}
    frames = [
        counted.cells.with_columns(counted.key(copy[key]).alias(name) for key, name in names.items())
        for copy in copies
    ]
    cube = Cube(pl.concat(frames, how="vertical_relaxed"), replace(counted.layout, keys=names))
    return [
        ProbableCells(cube, counted, attribute, sharing)
        for sharing in (weighted_shares, least_squares_shares)
    ]


def _total(attribute: sx.Probable) -> sx.Expr:
    return reduce(partial(sx.Arithmetic, "+"), attribute.probabilities)


def _check_probabilities(attribute: sx.Probable, rows: Rows) -> None:
    table = rows.table
    for node in attribute.probabilities:
        values = table.evaluate(node).cast(pl.Float64)
        if len(outside := ((values < 0) | (values > 1)).arg_true()):
            problem = f"has {values[outside[0]]:g} in `{show(node)}`, which is no probability"
            raise table.error_in_row(
                outside[0], problem, "a probability lies from 0 to 1; divide a percentage by 100"
            )
    filled = tuple(sx.Call("default", (node, sx.number(0))) for node in attribute.probabilities)
    totals = table.evaluate(_total(replace(attribute, probabilities=filled))).cast(pl.Float64)
    if len(excess := (totals > 1 + _ROUNDING * len(filled)).arg_true()):
        problem = f"has probabilities of `{attribute.name}` that add up to {totals[excess[0]]:g}"
        raise table.error_in_row(excess[0], problem, "they may add up to 1 at most")
