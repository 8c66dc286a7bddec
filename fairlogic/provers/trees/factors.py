"""An obligation as sums of factors, each a list of boxes with values, of which an input lies in one.

There are two inputs, HIGH and LOW. They share every dimension but the changed ones, which LOW has copies
of, after the others. A counterexample makes every sum positive. Up to four are an input's leaves, less an end
of its window. One is the differences of the inputs' leaves, tree by tree, less the gap. The last is 1, if
the pair lies in a box of each premise.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairlogic.forms.base import Obligation
from fairlogic.provers.trees.grid import Boxes, Grid, Leaves
from fairlogic.runtime.arrays import Flags, Floats, Indices, Words

# The first two sums keep HIGH above the bottom of its window, and LOW up to the top of its.
HIGH, LOW, DIFFERENCE, HIGH_TOP, LOW_BOTTOM, PREMISE = range(6)
SUM_COUNT = 6
# For each sum of an input's leaves: the input, and the sign of the leaves.
_OF_LEAVES = {HIGH: (HIGH, 1), LOW: (LOW, -1), HIGH_TOP: (HIGH, -1), LOW_BOTTOM: (LOW, 1)}
# Boxes times dimensions times words. Past the first, differences are left out; past the second, proofs are.
MOST_PAIR_CELLS = 20_000_000
MOST_LEAF_CELLS = 30_000_000
_MOST_COMPARED = 3_000_000_000


class Factors(NamedTuple):
    """All the factors, laid out for the kernels. A row is one box of one factor, with its value."""

    # By dimension and row.
    low: NDArray[np.int32]
    high: NDArray[np.int32]
    bits: Words
    # By row: an integer, rounded up.
    value: Indices
    # By factor: its first row, which has its highest value; and the sum that it belongs to.
    starts: Indices
    sum_of: Indices
    # By factor: the limit of its saturated model, or 0; and whether it is that model's last.
    limits: Floats
    ends_model: Flags
    # By sum: what it starts from.
    bases: Indices
    # Above this, a sum is positive whatever the rounding.
    band: int
    # Whether a counterexample needs some tree to favour HIGH, and whether the windows leave the gap open.
    needs_a_difference: bool
    has_own_gap: bool


class _Rows(NamedTuple):
    """Some factors of one sum. The arrays are by row."""

    sum_of: int
    factor: Indices
    value: Indices
    boxes: Boxes
    # By factor, its tree.
    trees: Indices

    def best_first(self) -> _Rows:
        order = np.lexsort((-self.value, self.factor))
        return self._replace(factor=self.factor[order], value=self.value[order], boxes=self.boxes.at(order))


class CompiledObligation:
    """An obligation over the dimensions of both inputs, from which its factors are made.

    Its pairs lie in the box `root`, and in some box of each of the `premises`.
    """

    def __init__(self, grid: Grid, obligation: Obligation) -> None:
        self.grid = grid
        self.obligation = obligation
        ensemble = grid.ensemble
        axis_count = len(grid.sizes)
        self.changed = np.array([grid.place[name] for name in obligation.changed], np.int64)
        # For each dimension, the axis that it stands for; and for each input, the dimension of each axis.
        self.sources = np.concatenate([np.arange(axis_count), self.changed])
        self.views = np.tile(np.arange(axis_count), (2, 1))
        self.views[LOW, self.changed] = axis_count + np.arange(len(self.changed))
        self.whole = grid.whole.columns(self.sources)
        ends = {
            kind: obligation.windows[side].above if sign > 0 else obligation.windows[side].up_to
            for kind, (side, sign) in _OF_LEAVES.items()
        }
        self._ends = {kind: end for kind, end in ends.items() if math.isfinite(end)}
        self.root, self.premises = self._premises()
        leaf_count = int((ensemble.axis < 0).sum())
        self.is_too_large = leaf_count * len(self.sources) * grid.words > MOST_LEAF_CELLS / 2
        # A power of two, so that scaling is exact; and small enough that no sum overflows.
        largest_leaf = float((np.abs(ensemble.value) + ensemble.slack).max())
        largest_sum = len(ensemble.roots) * largest_leaf + ensemble.error
        self._scale = 2.0 ** (56 - math.frexp(largest_sum + 1)[1])

    def lifted(self, boxes: Boxes, side: int) -> Boxes:
        """One input's boxes, among the dimensions of both."""
        both = self.whole.repeated(len(boxes.low))
        view = self.views[side]
        both.low[:, view] = boxes.low
        both.high[:, view] = boxes.high
        both.bits[:, view] = boxes.bits
        return both

    def _premises(self) -> tuple[Boxes, list[Boxes]]:
        root = self.whole
        unions = []
        for formula, side in self.obligation.formulas:
            boxes = self.lifted(self.grid.boxes(formula), side)
            if len(boxes.low) == 1:
                root = root.meet(boxes)
            else:
                unions.append(boxes)
        return root, unions if self.obligation.lower is None else [*unions, self.in_order]

    @cached_property
    def in_order(self) -> Boxes:
        """For each cell of the changed column: the lower input has no more, and the other has no less."""
        (index,) = self.changed
        numbers = self.grid.dimensions[index].numbers
        cells = [np.ones(size, bool) for size in self.grid.sizes]

        def having(flags: Flags) -> Boxes:
            return self.grid.box([*cells[:index], flags, *cells[index + 1 :]])

        middles = numbers[~np.isnan(numbers)]
        lesser = Boxes.joined(having(numbers <= middle) for middle in middles)
        greater = Boxes.joined(having(numbers >= middle) for middle in middles)
        lower = self.obligation.lower or 0
        return self.lifted(lesser, lower).meet(self.lifted(greater, 1 - lower))

    def factors(self) -> Factors:
        """The factors of the model, and one for each premise."""
        groups = self._model_rows()
        # A search needs at least one factor.
        for premise in self.premises or ([] if groups else [self.whole]):
            zeros = np.zeros(len(premise.low), np.int64)
            groups.append(
                _Rows(sum_of=PREMISE, factor=zeros, value=zeros, boxes=premise, trees=np.array([0]))
            )
        row_counts = [np.bincount(group.factor, minlength=1) for group in groups]
        sum_of = np.repeat([group.sum_of for group in groups], [len(counts) for counts in row_counts])
        boxes = Boxes.joined(group.boxes for group in groups)
        ensemble = self.grid.ensemble
        models = ensemble.model_of(np.concatenate([group.trees for group in groups]))
        return Factors(
            low=boxes.low.T.copy(),
            high=boxes.high.T.copy(),
            bits=boxes.bits.swapaxes(0, 1).copy(),
            value=np.concatenate([group.value for group in groups]),
            starts=np.cumsum([0, *np.concatenate(row_counts)]),
            sum_of=sum_of,
            limits=np.append(ensemble.limits * self._scale, 0.0)[models],
            # Each sum starts with a tree that is simply added, so no model runs on into the next sum.
            ends_model=models != np.append(models[1:], -1),
            bases=self._bases(sum_of),
            band=self._band(len(sum_of)),
            needs_a_difference=self.obligation.gap >= 0,
            has_own_gap=self.obligation.has_own_gap,
        )

    def _bases(self, sum_of: Indices) -> Indices:
        # A sum without factors starts from 1, so that it is positive.
        bases = np.ones(SUM_COUNT, np.int64)
        for kind, end in self._ends.items():
            # A sum at the very top of its window is inside.
            bases[kind] = self._rounded_up(-end) if _OF_LEAVES[kind][1] > 0 else self._rounded_up(end) + 1
        if DIFFERENCE in sum_of:
            bases[DIFFERENCE] = self.base_for(self.obligation.gap)
        return bases

    def base_for(self, gap: float) -> int:
        """What the sum of the differences starts from."""
        return int(self._rounded_up(2 * self.grid.ensemble.error) + self._rounded_up(-gap))

    def _band(self, factor_count: int) -> int:
        """Twice the most slack that an input's leaves can have, and 1 for each value rounded up."""
        ensemble = self.grid.ensemble
        if not ensemble.error:
            return 0
        slack_by_tree = np.maximum.reduceat(ensemble.slack, np.sort(ensemble.roots))
        slack = int(self._rounded_up(slack_by_tree.sum()))
        return 2 * slack + factor_count if slack else 0

    def _rounded_up(self, values: Floats | float) -> Indices:
        """A number that is far beyond every sum is brought nearer, so that nothing overflows."""
        return np.asarray(np.ceil(np.clip(values * self._scale, -(2.0**60), 2.0**60)), np.int64)

    def _model_rows(self) -> list[_Rows]:
        """A factor for each tree and each end of a window; and, for two inputs, the differences."""
        ensemble = self.grid.ensemble
        leaves = self.grid.leaves()
        slack = self._rounded_up(ensemble.slack[leaves.nodes])
        values = {sign: self._rounded_up(sign * ensemble.value[leaves.nodes]) for sign in (1, -1)}
        boxes = [self.lifted(leaves.boxes, side) for side in (HIGH, LOW)]
        groups = [
            _Rows(kind, leaves.trees, values[sign] + slack, boxes[side], np.arange(len(ensemble.roots)))
            for kind, (side, sign) in _OF_LEAVES.items()
            if kind in self._ends
        ]
        if self.obligation.gap > -math.inf:
            groups += filter(None, [self._differences(leaves, [values[1], values[-1]], boxes)])
        return [group.best_first() for group in sorted(groups, key=lambda group: group.sum_of)]

    def _differences(self, leaves: Leaves, values: list[Indices], boxes: list[Boxes]) -> _Rows | None:
        """A row for each pair of leaves, or None if they are too many. `values` and `boxes` are by input."""
        pairs = self._pairs(leaves)
        if pairs is None:
            return None
        if (lower := self.obligation.lower) is not None:
            least, greatest = self.grid.extremes(leaves.boxes, int(self.changed[0]))
            pairs = pairs[:, least[pairs[lower]] <= greatest[pairs[1 - lower]]]
        high, low = pairs
        ensemble = self.grid.ensemble
        trees = leaves.trees[high]
        is_alike = ensemble.likeness[leaves.nodes[high]] == ensemble.likeness[leaves.nodes[low]]
        differences = np.where(is_alike, 0, values[HIGH][high] + values[LOW][low] + (ensemble.error > 0))
        # A tree that never reads a changed column has no difference. The first stays, so that there is one.
        is_kept = np.isin(trees, trees[~is_alike]) | (trees == 0)
        kept_trees, factor = np.unique(trees[is_kept], return_inverse=True)
        return _Rows(
            sum_of=DIFFERENCE,
            trees=kept_trees,
            factor=factor,
            value=differences[is_kept],
            boxes=boxes[HIGH].at(high[is_kept]).meet(boxes[LOW].at(low[is_kept])),
        )

    def _pairs(self, leaves: Leaves) -> Indices | None:
        """HIGH's and LOW's leaf, for each pair in one tree that they can reach. None if too many."""
        whole = self.grid.whole.columns(self.changed)
        reads_changed = leaves.boxes.columns(self.changed).differs_from(whole).any(axis=1)
        shared = [index for index in range(len(self.grid.sizes)) if index not in self.changed]
        count_by_tree = np.bincount(leaves.trees[reads_changed]).astype(float)
        if (count_by_tree**2).sum() * len(shared) > _MOST_COMPARED:
            return None
        # A leaf whose path reads no changed column is reached by both inputs or by neither.
        high = [np.flatnonzero(~reads_changed)]
        low = [np.flatnonzero(~reads_changed)]
        pair_count = 0
        for tree in np.unique(leaves.trees[reads_changed]):
            candidates = np.flatnonzero(reads_changed & (leaves.trees == tree))
            first, second = _pairs_that_meet(leaves.boxes, candidates, shared)
            high.append(first)
            low.append(second)
            pair_count += len(first)
            if pair_count * len(self.sources) * self.grid.words > MOST_PAIR_CELLS:
                return None
        return np.array([np.concatenate(high), np.concatenate(low)])


def _pairs_that_meet(boxes: Boxes, candidates: Indices, dimensions: list[int]) -> tuple[Indices, Indices]:
    """The ordered pairs of candidates whose boxes meet on all these dimensions."""
    first = np.repeat(candidates, len(candidates))
    second = np.tile(candidates, len(candidates))
    for index in dimensions:
        column = boxes.columns(slice(index, index + 1))
        is_met = column.at(first).meet(column.at(second)).is_filled
        first = first[is_met]
        second = second[is_met]
    return first, second
