"""The form of a tree ensemble."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from fairlogic.forms.base import Axis, numbered
from fairlogic.runtime.arrays import Flags, Floats, Indices


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The model gives its second class exactly when the values of an input's leaves add up to more than 0.

    Arrays are by node. A leaf has axis -1. On a range, a split sends numbers up to `cut` left, and what is
    missing as `missing_left` says; on listed values, it sends left those in its entry of `members`.

    The last trees may belong to models whose probabilities are averaged. The sum s of such a model's leaves
    counts as limit·tanh(s / limit), which is its probability, scaled and centred.

    The model adds in floats. Its answer is right for some sum within the leaves' `slack` of the exact one,
    and is monotone in each leaf, up to `error` in all. Leaves with the same `likeness` are interchangeable.
    """

    axes: tuple[Axis, ...]
    roots: Indices
    axis: Indices
    left: Indices
    right: Indices
    cut: Floats
    missing_left: Flags
    zero_is_missing: Flags
    # Where `zero_is_missing`, the way that the zeros go.
    zero_left: Flags
    members: Mapping[int, Flags]
    value: Floats
    slack: Floats
    likeness: Indices
    error: float
    # For each of those models: its first tree, and its limit.
    saturated_from: Indices = field(default_factory=lambda: np.zeros(0, np.int64))
    limits: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def breadth(self) -> int:
        """The number of its columns or of its trees, whichever is more."""
        return max(len(self.axes), len(self.roots))

    def cuts_on(self, position: int) -> Floats:
        """The numbers at which the model divides one axis."""
        return np.asarray(self.cut[self.axis == position])

    def model_of(self, trees: Indices) -> Indices:
        """For each tree, the position of its model in `limits`, or -1 if its leaves are simply added."""
        return np.searchsorted(self.saturated_from, trees, side="right") - 1

    def leaves_of_first_tree(self) -> list[int]:
        """The nodes at which the first tree ends."""
        pending = [int(self.roots[0])]
        leaves = []
        while pending:
            node = pending.pop()
            if self.axis[node] < 0:
                leaves.append(node)
            else:
                pending += [int(self.left[node]), int(self.right[node])]
        return leaves

    def shifted(self, amount: float, slack: float) -> Ensemble:
        """With a constant added to every sum. Every input reaches one leaf of the first tree."""
        first = np.isin(np.arange(len(self.axis)), self.leaves_of_first_tree())
        return replace(
            self,
            value=self.value + amount * first,
            slack=self.slack + slack * first,
            error=self.error + slack,
        )

    def without_blanks(self, names: Sequence[str]) -> Ensemble:
        """Over axes on which these columns are never missing."""
        axes = tuple(axis.without_blank() if axis.name in names else axis for axis in self.axes)
        sizes = [0 if axis.values is None else len(axis.values) for axis in axes]
        members = {node: flags[: sizes[self.axis[node]]] for node, flags in self.members.items()}
        return replace(self, axes=axes, members=members)

    def bounds(self, rows: pl.DataFrame) -> tuple[Floats, Floats]:
        """For each row, the lowest and the highest sum that the model's own arithmetic may come to."""
        margin = 2 * (self.error + np.maximum.reduceat(self.slack, np.sort(self.roots)).sum())
        sums = self.sums(rows)
        return sums - margin, sums + margin

    def sums(self, rows: pl.DataFrame) -> Floats:
        """The sum of the leaves that each row reaches. The rows must lie within the axes."""
        cells = np.array([numbered(axis, rows.get_column(axis.name)) for axis in self.axes]).reshape(
            -1, rows.height
        )
        zeros = np.array([axis.zero or (0, 0) for axis in self.axes]).reshape(-1, 2)
        starts = np.full(len(self.axis), -1)
        starts[list(self.members)] = np.cumsum([0, *map(len, self.members.values())])[:-1]
        listed = np.concatenate([*self.members.values(), [False]])
        # Every row walks down every tree at once, a level at a time.
        nodes = np.repeat(self.roots, rows.height)
        row = np.tile(np.arange(rows.height), len(self.roots))
        while len(going := np.flatnonzero(self.axis[nodes] >= 0)):
            node = nodes[going]
            x = cells[self.axis[node], row[going]]
            zero = zeros[self.axis[node]]
            is_zero = self.zero_is_missing[node] & (zero[:, 0] < x) & (x <= zero[:, 1])
            goes_left = np.where(is_zero, self.zero_left[node], x <= self.cut[node])
            goes_left = np.where(np.isnan(x), self.missing_left[node], goes_left)
            is_listed = starts[node] >= 0
            goes_left[is_listed] = listed[starts[node[is_listed]] + x[is_listed].astype(np.int64)]
            nodes[going] = np.where(goes_left, self.left[node], self.right[node])
        plain, *saturated = np.split(self.value[nodes].reshape(len(self.roots), -1), self.saturated_from)
        sums: Floats = plain.sum(axis=0)
        for values, limit in zip(saturated, self.limits, strict=True):
            sums += limit * np.tanh(values.sum(axis=0) / limit)
        return sums
