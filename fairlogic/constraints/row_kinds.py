"""Rows that are alike, so that what they share is worked out once for each kind."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from fairlogic.constraints.effects import numbers_in
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.language.schema import column_keys
from fairlogic.runtime.arrays import Floats, Indices

_MOST_KEPT = 10_000_000


class RowKinds:
    """Rows are of one kind if they agree on all that `nodes` read."""

    def __init__(self, table: Table, nodes: Iterable[sx.Node]) -> None:
        keys = dict.fromkeys(key for node in nodes for key in column_keys(node))
        first = np.zeros(table.height, np.int64)
        if keys:
            cells = pl.DataFrame({str(place): table.column(key) for place, key in enumerate(keys)})
            first = (
                cells.with_row_index()
                .select(pl.col("index").first().over(cells.columns))
                .to_series()
                .to_numpy()
            )
        is_first = first == np.arange(table.height)
        self.kind_of_row: Indices = (np.cumsum(is_first) - 1)[first]
        self._one_of_each = table.keeping(pl.Series(is_first))
        self._values: dict[sx.Expr, Floats] = {}

    def __len__(self) -> int:
        return self._one_of_each.height

    def totals(self, by_row: Any) -> Floats:
        """For each kind, the sum over its rows."""
        return np.bincount(self.kind_of_row, by_row, len(self)).astype(np.float64)

    def values(self, node: sx.Expr) -> Floats:
        """A formula or a number for each kind. NaN is unknown."""
        if node not in self._values:
            if len(self._values) * len(self) > _MOST_KEPT:
                self._values.clear()
            self._values[node] = self._work_out(node)
        return self._values[node]

    def _work_out(self, node: sx.Expr) -> Floats:
        # Many groups are made of the same few tests.
        if isinstance(node, sx.Not):
            return 1 - self.values(node.operand)
        if isinstance(node, sx.And):
            parts = np.array(list(map(self.values, node.operands)))
            return np.where((parts == 0).any(axis=0), 0.0, parts.prod(axis=0))
        return numbers_in(self._one_of_each, node)


def fingerprints(columns: Any) -> Floats:
    """Two numbers for each column, equal only for equal columns."""
    return np.asarray(np.random.default_rng(0).random((2, columns.shape[0])) @ columns).T


def numbered(features: Floats) -> Indices:
    """A number for each row of `features`, shared by equal rows."""
    order = np.lexsort(features.T[::-1])
    numbers = np.zeros(len(order), np.int64)
    numbers[order[1:]] = np.cumsum((features[order[1:]] != features[order[:-1]]).any(axis=1))
    return numbers


def ranks_within(groups: Indices, *keys: Floats) -> Indices:
    """Each item's place within its group, by the first key and then the next."""
    order = np.lexsort((*reversed(keys), groups))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks
