"""The neutral ensemble: what is proved, and what a proof is checked against."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from fairlogic.language import syntax as sx
from fairlogic.runtime.arrays import Flags, Floats, Indices


class Unreadable(Exception):
    """The model is of a kind whose inside cannot be read. The message names the part."""


@dataclass(frozen=True, eq=False)
class Axis:
    """A column's possible values: those listed, among which null is missing, or else a range of numbers."""

    name: str
    values: pl.Series | None = None
    low: float = -math.inf
    high: float = math.inf
    is_whole: bool = False
    may_be_missing: bool = False
    # The numbers above the first and up to the second reach the model as 0, which a split may take
    # as missing.
    zero: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The model gives its second class exactly when the values of an input's leaves add up to more than 0.

    Arrays are by node. A leaf has axis -1. On a range, a split sends numbers up to `cut` left, and what is
    missing as `missing_left` says; on listed values, it sends left those in its entry of `members`.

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
    members: Mapping[int, Flags]
    value: Floats
    slack: Floats
    likeness: Indices
    error: float
    # The second class's probability is the logistic of the sum, or the mean of the leaves moved onto 0..1.
    link: Literal["logistic", "mean", "none"]
    # What was added to every sum to move the decision away from the model's own.
    decision_shift: float = 0.0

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

    def at_chance(self, chance: float) -> Ensemble:
        """The ensemble that gives its second class from this probability of it."""
        if not 0 < chance < 1 or self.link == "none":
            raise Unreadable(f"a decision at the score {chance:g}")
        if self.link == "mean":
            shift = len(self.roots) * (1 - 2 * chance)
            slack = 1e-12 * len(self.roots)
        else:
            shift = math.log((1 - chance) / chance)
            slack = 1e-6 / (chance * (1 - chance))
        return replace(self.shifted(shift, slack), decision_shift=shift)

    def chances(self, sums: Floats) -> Floats:
        """The probability of the second class that each sum stands for."""
        sums = sums - self.decision_shift
        if self.link == "mean":
            return (sums / len(self.roots) + 1) / 2
        return np.asarray(np.exp(-np.logaddexp(0, -sums)))

    def sums(self, rows: pl.DataFrame) -> Floats:
        """The sum of the leaves that each row reaches. The rows must lie within the axes."""
        cells = np.array([_numbered(axis, rows.get_column(axis.name)) for axis in self.axes]).reshape(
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
            is_missing = np.isnan(x) | (self.zero_is_missing[node] & (zero[:, 0] < x) & (x <= zero[:, 1]))
            goes_left = np.where(is_missing, self.missing_left[node], x <= self.cut[node])
            is_listed = starts[node] >= 0
            goes_left[is_listed] = listed[starts[node[is_listed]] + x[is_listed].astype(np.int64)]
            nodes[going] = np.where(goes_left, self.left[node], self.right[node])
        return np.asarray(self.value[nodes].reshape(len(self.roots), -1).sum(axis=0))


def _numbered(axis: Axis, cells: pl.Series) -> Floats:
    if axis.values is None:
        return cells.cast(pl.Float64).to_numpy()
    place = {value: index for index, value in enumerate(axis.values.to_list())}
    return np.array([place[cell] for cell in cells.to_list()], np.float64)


@dataclass(frozen=True, eq=False)
class Obligation:
    """No input that meets `premise` has a partner with another class, or else has the class `forbidden`.

    A partner differs only in the `changed` columns. Both inputs meet the `assumptions`.
    """

    premise: sx.Expr
    changed: tuple[str, ...] = ()
    forbidden: int | None = None
    assumptions: Sequence[sx.Expr] = ()
