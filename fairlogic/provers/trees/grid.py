"""Cuts each axis into cells on which every split and every test of an obligation agrees.

A dimension's cells are numbered: first the ordered ones, then the others (listed values; or the numbers
that count as missing, and missing itself). A set of cells is a range of ordered ones and a bit for each
other.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairlogic.forms.conditions import cuts_for, is_plain_test, meeting
from fairlogic.forms.ensembles import Ensemble
from fairlogic.language import syntax as sx
from fairlogic.language.connectives import negation_normal_form
from fairlogic.provers.dimensions import Dimension
from fairlogic.runtime.arrays import Flags, Floats, Indices, Words

MOST_BOXES = 1000


class Boxes(NamedTuple):
    """Some boxes, each with a set of cells on every dimension: `low..high`, and those set in `bits`.

    Arrays are by box and dimension; `bits` has a further axis of 64-bit words.
    """

    low: NDArray[np.int32]
    high: NDArray[np.int32]
    bits: Words

    def at(self, chosen: Any) -> Boxes:
        """The boxes that a numpy index selects."""
        return Boxes(self.low[chosen], self.high[chosen], self.bits[chosen])

    def columns(self, dimensions: Any) -> Boxes:
        """The same boxes on these dimensions only."""
        return self.at((slice(None), dimensions))

    def repeated(self, count: int) -> Boxes:
        """So many copies of the first box."""
        return self.at(np.zeros(count, np.int64))

    def meet(self, other: Boxes) -> Boxes:
        """The intersections, box by box."""
        return Boxes(
            low=np.maximum(self.low, other.low),
            high=np.minimum(self.high, other.high),
            bits=self.bits & other.bits,
        )

    def differs_from(self, other: Boxes) -> Flags:
        """By box and dimension, whether the two have different cells."""
        has_other_bits = (self.bits != other.bits).any(axis=-1)
        return np.asarray((self.low != other.low) | (self.high != other.high) | has_other_bits)

    @property
    def is_filled(self) -> Flags:
        """For each box, whether it has a cell on every dimension."""
        has_cells = (self.low <= self.high) | self.bits.any(axis=-1)
        return np.asarray(has_cells.all(axis=-1))

    @staticmethod
    def joined(groups: Iterable[Boxes]) -> Boxes:
        """All the boxes of these groups, in order."""
        low, high, bits = map(np.concatenate, zip(*groups, strict=True))
        return Boxes(low=low, high=high, bits=bits)


class Leaves(NamedTuple):
    """Leaves of an ensemble: the tree, the node and the box of each."""

    trees: Indices
    nodes: Indices
    boxes: Boxes


class Grid:
    """The cells of every axis of an ensemble, fine enough for its splits and for these formulas.

    By node, `cut` is the last ordered cell that goes left, and `bits` are the other cells that do.
    """

    def __init__(self, ensemble: Ensemble, formulas: Sequence[sx.Expr]) -> None:
        self.ensemble = ensemble
        self.place = {axis.name: index for index, axis in enumerate(ensemble.axes)}
        self.dimensions: list[Dimension] = []
        for index, axis in enumerate(ensemble.axes):
            cuts = np.concatenate([ensemble.cuts_on(index), cuts_for(formulas, axis.name)])
            self.dimensions.append(Dimension.of(axis, cuts))
        self.ordered = np.array([dimension.ordered for dimension in self.dimensions], np.int64)
        self.sizes = np.array([dimension.size for dimension in self.dimensions], np.int64)
        most_unordered = int((self.sizes - self.ordered).max(initial=0))
        self.words = max(1, math.ceil(most_unordered / 64))
        self.whole = self.box([np.ones(size, bool) for size in self.sizes])
        self.cut, self.bits = self._splits_as_cells()

    def _splits_as_cells(self) -> tuple[NDArray[np.int32], Words]:
        ensemble = self.ensemble
        cut = np.full(len(ensemble.axis), -1, np.int32)
        bits = np.zeros((len(ensemble.axis), self.words), np.uint64)
        for index, dimension in enumerate(self.dimensions):
            nodes = np.flatnonzero(ensemble.axis == index)
            if len(nodes):
                ordered_tops = dimension.tops[: dimension.ordered]
                cut[nodes] = np.searchsorted(ordered_tops, ensemble.cut[nodes], side="right") - 1
                bits[nodes] = self.packed(self._unordered_sent_left(dimension, nodes))
        return cut, bits

    def _unordered_sent_left(self, dimension: Dimension, nodes: Indices) -> Flags:
        ensemble = self.ensemble
        if dimension.axis.values is not None:
            return np.array([ensemble.members[node] for node in nodes.tolist()])
        tops = dimension.tops[dimension.ordered :]
        is_zero = ensemble.zero_is_missing[nodes, None]
        goes_left = np.where(is_zero, ensemble.zero_left[nodes, None], tops <= ensemble.cut[nodes, None])
        return np.where(np.isnan(tops), ensemble.missing_left[nodes, None], goes_left)

    def packed(self, flags: Flags) -> Words:
        """The last axis of the flags as the bits of this grid's words."""
        padded = np.zeros((*flags.shape[:-1], 64 * self.words), bool)
        padded[..., : flags.shape[-1]] = flags
        return np.packbits(padded, axis=-1, bitorder="little").view(np.uint64)

    def box(self, cells: Sequence[Flags]) -> Boxes:
        """The one box with these cells. On each dimension, the ordered ones must lie together."""
        low = np.zeros((1, len(cells)), np.int32)
        high = np.full((1, len(cells)), -1, np.int32)
        bits = np.zeros((1, len(cells), self.words), np.uint64)
        for index, (flags, ordered) in enumerate(zip(cells, self.ordered, strict=True)):
            span = np.flatnonzero(flags[:ordered])
            if len(span):
                low[0, index] = span[0]
                high[0, index] = span[-1]
            bits[0, index] = self.packed(flags[ordered:])
        return Boxes(low=low, high=high, bits=bits)

    def extremes(self, boxes: Boxes, index: int) -> tuple[Floats, Floats]:
        """For each box, the `numbers` of its least and of its greatest cell on one dimension."""
        dimension = self.dimensions[index]
        cells = np.arange(dimension.ordered)
        in_range = (boxes.low[:, index, None] <= cells) & (cells <= boxes.high[:, index, None])
        words = np.ascontiguousarray(boxes.bits[:, index]).view(np.uint8)
        others = np.unpackbits(words, axis=-1, bitorder="little")[:, : dimension.size - dimension.ordered]
        has = np.hstack([in_range, others > 0]) & ~np.isnan(dimension.numbers)
        least = np.where(has, dimension.numbers, np.inf).min(axis=1)
        return least, np.where(has, dimension.numbers, -np.inf).max(axis=1)

    def boxes(self, formula: sx.Expr) -> Boxes:
        """Boxes that cover where the formula is true.

        They may cover more: a test that is not plain is taken to go either way everywhere.
        """
        return self._boxes(negation_normal_form(formula))

    def _boxes(self, formula: sx.Expr) -> Boxes:
        if isinstance(formula, sx.Boolean):
            return self.whole.at(slice(int(formula.value)))
        columns = sx.columns_read(formula)
        if len(columns) == 1 and not sx.contains(formula, (sx.Output, sx.DependsOn)):
            index = self.place[columns[0]]
            if is_plain_test(formula, self.ensemble.axes[index]):
                return self._runs(index, formula)
        if not isinstance(formula, sx.And | sx.Or):
            return self.whole
        operands = list(map(self._boxes, formula.operands))
        return Boxes.joined(operands) if isinstance(formula, sx.Or) else self._intersection(operands)

    def _intersection(self, unions: Sequence[Boxes]) -> Boxes:
        """Boxes that cover what the unions share. One that would make too many boxes is passed over."""
        common = self.whole
        for union in unions:
            if len(common.low) * len(union.low) <= MOST_BOXES:
                first, second = np.indices((len(common.low), len(union.low)))
                common = common.at(first.ravel()).meet(union.at(second.ravel()))
                common = common.at(common.is_filled)
        return common

    def _runs(self, index: int, test: sx.Expr) -> Boxes:
        """A box for each run of ordered cells that pass the test; the first has the other cells too."""
        dimension = self.dimensions[index]
        passes = meeting(test, dimension.axis, dimension.tops)
        ordered = self.ordered[index]
        edges = np.flatnonzero(np.diff(passes[:ordered], prepend=False, append=False)).reshape(-1, 2)
        if not len(edges):
            edges = np.zeros((1, 2), np.int64)
        runs = self.whole.repeated(len(edges))
        runs.low[:, index] = edges[:, 0]
        runs.high[:, index] = edges[:, 1] - 1
        runs.bits[:, index] = 0
        runs.bits[0, index] = self.packed(passes[ordered:])
        return runs.at(runs.is_filled)

    def leaves(self) -> Leaves:
        """Each leaf that some input reaches, in the order of the trees."""
        nodes = self.ensemble.roots
        trees = np.arange(len(nodes))
        boxes = self.whole.repeated(len(nodes))
        levels = []
        # All the trees are walked together, a level at a time.
        while len(nodes):
            is_leaf = self.ensemble.axis[nodes] < 0
            levels.append(Leaves(trees=trees[is_leaf], nodes=nodes[is_leaf], boxes=boxes.at(is_leaf)))
            children, halves = self._children(nodes[~is_leaf], boxes.at(~is_leaf))
            is_reached = halves.is_filled
            trees = np.tile(trees[~is_leaf], 2)[is_reached]
            nodes = children[is_reached]
            boxes = halves.at(is_reached)
        trees = np.concatenate([level.trees for level in levels])
        nodes = np.concatenate([level.nodes for level in levels])
        boxes = Boxes.joined(level.boxes for level in levels)
        order = np.argsort(trees, kind="stable")
        return Leaves(trees=trees[order], nodes=nodes[order], boxes=boxes.at(order))

    def _children(self, nodes: Indices, boxes: Boxes) -> tuple[Indices, Boxes]:
        """The nodes' left children and then their right ones, each with its half of the parent's box."""
        ensemble = self.ensemble
        halves = Boxes.joined([boxes, boxes])
        left = (np.arange(len(nodes)), ensemble.axis[nodes])
        right = (len(nodes) + np.arange(len(nodes)), ensemble.axis[nodes])
        halves.high[left] = np.minimum(halves.high[left], self.cut[nodes])
        halves.low[right] = np.maximum(halves.low[right], self.cut[nodes] + 1)
        halves.bits[left] &= self.bits[nodes]
        halves.bits[right] &= ~self.bits[nodes]
        return np.concatenate([ensemble.left[nodes], ensemble.right[nodes]]), halves
