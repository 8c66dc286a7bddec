"""An obligation as sums of factors, each a list of boxes with values, of which an input lies in one.

There are two inputs, HIGH and LOW. They share every dimension but the changed ones, which LOW has copies
of, after the others. A counterexample makes all four sums positive: HIGH's leaves; LOW's leaves, negated;
the differences of their leaves, tree by tree; and 1, if it lies in a box of each premise.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairlogic.language import syntax as sx
from fairlogic.predictors.ensembles.neutral import Obligation
from fairlogic.runtime.arrays import Floats, Indices, Words
from fairlogic.trees.grid import Boxes, Grid

HIGH, LOW, DIFFERENCE, PREMISE = range(4)
# Boxes times dimensions times words. Past the first, differences are left out; past the second, proofs are.
MOST_PAIR_CELLS, MOST_LEAF_CELLS = 20_000_000, 30_000_000
_MOST_COMPARED = 3_000_000_000


class Factors(NamedTuple):
    """The boxes are by dimension first. Factor f has those from `starts[f]`, the highest value first.

    Values are integers, rounded up. `bases` is what each sum starts from, and above `band` one is surely
    positive.
    """

    low: NDArray[np.int32]
    high: NDArray[np.int32]
    bits: Words
    value: Indices
    starts: Indices
    sum_of: Indices
    bases: Indices
    band: int


class _Part(NamedTuple):
    sum_of: int
    factor: Indices
    value: Indices
    boxes: Boxes


class Compiled:
    def __init__(self, grid: Grid, obligation: Obligation) -> None:
        self.grid, self.obligation, ensemble = grid, obligation, grid.ensemble
        self.changed = np.array([grid.place[name] for name in obligation.changed], np.int64)
        # For each dimension, the one that it copies; and for each input, where it finds each axis.
        self.sources = np.concatenate([np.arange(len(grid.sizes)), self.changed])
        self.views = np.tile(np.arange(len(grid.sizes)), (2, 1))
        self.views[LOW, self.changed] = len(grid.sizes) + np.arange(len(self.changed))
        self.sides = [HIGH, LOW] if obligation.forbidden is None else [HIGH if obligation.forbidden else LOW]
        self.is_too_large = (
            int((ensemble.axis < 0).sum()) * len(self.sources) * grid.words > MOST_LEAF_CELLS / 2
        )
        total = len(ensemble.roots) * float((np.abs(ensemble.value) + ensemble.slack).max()) + ensemble.error
        self._unit = 2.0 ** (56 - math.frexp(total + 1)[1])
        self.whole = grid.whole.columns(self.sources)

    def lifted(self, boxes: Boxes, side: int) -> Boxes:
        """One input's boxes, among the dimensions of both."""
        both = self.whole.at(np.zeros(len(boxes.low), np.int64))
        own = self.views[side]
        both.low[:, own], both.high[:, own], both.bits[:, own] = boxes
        return both

    def cases(self) -> Iterator[tuple[Boxes, list[Boxes]]]:
        """For each input that the premise may be about: a box, and the premises that are no box."""
        obligation = self.obligation
        reads_changed = bool(set(obligation.changed) & set(sx.columns_read(obligation.premise)))
        for side in self.sides[: 1 + reads_changed]:
            formulas = [(part, side) for part in sx.conjuncts(obligation.premise)]
            formulas += [(formula, each) for formula in obligation.assumptions for each in self.sides]
            root, rest = self.whole, list[Boxes]()
            for formula, each in formulas:
                boxes = self.lifted(self.grid.boxes(formula), each)
                root, rest = (root.meet(boxes), rest) if len(boxes.low) == 1 else (root, [*rest, boxes])
            yield root, rest

    def factors(self, premises: Sequence[Boxes]) -> Factors:
        parts = [*self._parts]
        parts += [
            _Part(PREMISE, np.zeros(len(own.low), np.int64), np.zeros(len(own.low), np.int64), own)
            for own in premises
        ]
        sizes = [np.bincount(part.factor, minlength=1) for part in parts]
        boxes = Boxes.joined(part.boxes for part in parts)
        low, high, bits = boxes.low.T.copy(), boxes.high.T.copy(), boxes.bits.swapaxes(0, 1).copy()
        ensemble, sum_of = (
            self.grid.ensemble,
            np.repeat([part.sum_of for part in parts], list(map(len, sizes))),
        )
        bases = np.array(
            [HIGH not in self.sides, 1, self._rounded_up(2 * np.array(ensemble.error)), 1], np.int64
        )
        band = (
            2 * int(self._rounded_up(np.maximum.reduceat(ensemble.slack, np.sort(ensemble.roots)).sum()))
            if ensemble.error
            else 0
        )
        values, starts = (
            np.concatenate([part.value for part in parts]),
            np.cumsum([0, *np.concatenate(sizes)]),
        )
        return Factors(low, high, bits, values, starts, sum_of, bases, band + len(sum_of) * bool(band))

    def _rounded_up(self, values: Floats) -> Indices:
        return np.asarray(np.ceil(values * self._unit), np.int64)

    @cached_property
    def _parts(self) -> list[_Part]:
        (trees, nodes, boxes), ensemble = self.grid.leaves(), self.grid.ensemble
        slack, lifted = (
            self._rounded_up(ensemble.slack[nodes]),
            [self.lifted(boxes, side) for side in (HIGH, LOW)],
        )
        values = [self._rounded_up(sign * ensemble.value[nodes]) for sign in (1, -1)]
        parts = [_Part(side, trees, values[side] + slack, lifted[side]) for side in self.sides]
        if len(self.sides) == 2 and (pairs := self._pairs(trees, boxes)) is not None:
            high, low = pairs
            is_alike = ensemble.likeness[nodes[high]] == ensemble.likeness[nodes[low]]
            differences = np.where(is_alike, 0, values[HIGH][high] + values[LOW][low] + (ensemble.error > 0))
            # A tree that never reads a changed column has no difference.
            kept = np.isin(trees[high], trees[high[~is_alike]]) | (trees[high] == 0)
            numbers = np.unique(trees[high[kept]], return_inverse=True)[1]
            parts.append(
                _Part(
                    DIFFERENCE,
                    numbers,
                    differences[kept],
                    lifted[HIGH].at(high[kept]).meet(lifted[LOW].at(low[kept])),
                )
            )
        orders = (np.lexsort((-part.value, part.factor)) for part in parts)
        return [
            _Part(p.sum_of, p.factor[o], p.value[o], p.boxes.at(o))
            for p, o in zip(parts, orders, strict=True)
        ]

    def _pairs(self, trees: Indices, boxes: Boxes) -> tuple[Indices, Indices] | None:
        """The leaves of one tree that two inputs can reach. None if there are too many."""
        own, whole = boxes.columns(self.changed), self.grid.whole.columns(self.changed)
        is_split = (
            (own.low != whole.low) | (own.high != whole.high) | (own.bits != whole.bits).any(axis=-1)
        ).any(axis=1)
        shared = [index for index in range(len(self.grid.sizes)) if index not in self.changed]
        if (np.bincount(trees[is_split]).astype(float) ** 2).sum() * len(shared) > _MOST_COMPARED:
            return None
        high, low, count = [np.flatnonzero(~is_split)], [np.flatnonzero(~is_split)], 0
        for tree in np.unique(trees[is_split]):
            leaves = np.flatnonzero(is_split & (trees == tree))
            first, second = np.repeat(leaves, len(leaves)), np.tile(leaves, len(leaves))
            for index in shared:
                column = boxes.columns(slice(index, index + 1))
                is_met = column.at(first).meet(column.at(second)).is_filled
                first, second = first[is_met], second[is_met]
            high, low, count = [*high, first], [*low, second], count + len(first)
            if count * len(self.sources) * self.grid.words > MOST_PAIR_CELLS:
                return None
        return np.concatenate(high), np.concatenate(low)
