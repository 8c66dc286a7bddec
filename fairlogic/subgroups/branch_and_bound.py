"""Lays a space of subgroups out as bitsets, and drives the branch and bound within a budget."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairlogic.runtime.arrays import Flags, Floats, Indices, Words
from fairlogic.runtime.context import RunContext
from fairlogic.subgroups import kernels, nodes
from fairlogic.subgroups import tapes as tp
from fairlogic.subgroups.kernels import SOLVED, STACKED, VISITED, Scratch, SearchState
from fairlogic.subgroups.nodes import BitsetLayout, Slots
from fairlogic.subgroups.redundancy import RedundancyFilter
from fairlogic.subgroups.space import RANGE, SUBSET, AttributeAxis, RuleSet, SubgroupSpace

# The work between two looks at the clock, in operations on words. A second holds about two thousand million.
_WORK_PER_CALL = 50_000_000
# Counting the bits of a word costs as much as adding up this many cells one by one.
_CELLS_PER_WORD = 16


@dataclass(frozen=True)
class Explored:
    """The outcome of one search. If it is finished, no rule set was overlooked."""

    rule_sets: list[RuleSet]
    nodes: int
    is_finished: bool


@dataclass(frozen=True, eq=False)
class _Packing:
    """Which bit stands for each cell of `space`, and the channels in that order."""

    space: SubgroupSpace
    bit_of_cell: Indices
    words: int
    amounts: Floats
    mean_orders: Indices

    def pack(self, sets: list[Flags]) -> Words:
        """A row of words for each set of cells."""
        packed = np.zeros((len(sets), self.words), np.uint64)
        bits = np.zeros(64 * self.words, bool)
        for words, members in zip(packed, sets, strict=True):
            bits[self.bit_of_cell] = members
            words[:] = np.packbits(bits, bitorder="little").view("<u8")
        return packed


class BranchAndBound:
    """An exact search for high-scoring rule sets, in a space too large to count."""

    def __init__(self, space: SubgroupSpace, objective: tp.Objective, context: RunContext) -> None:
        self._objective = objective
        self._context = context
        self._packing = _choose_packing(space, objective)
        self.space = self._packing.space
        self._layout = _layout(self._packing)
        slots = [slot for axis in self.space.axes for slot in _root_slots(axis)]
        # The root's outer group is everyone, which is not to be scored.
        self._root = np.array([*slots, False], np.int16)
        set_work = self._packing.words * (len(slots) + 20)
        mean_work = 4 * int((self._packing.mean_orders >= 0).sum())
        self._node_cost = 500 + set_work + self._packing.amounts.size + mean_work

    def explore(
        self, threshold: float, max_work: float, redundancy: RedundancyFilter | None = None, limit: int = 0
    ) -> Explored:
        """Find the best rule set that scores above `threshold` or, with `limit`, all up to just over that."""
        search = self._new_search(threshold, redundancy, limit)
        scratch = self._new_scratch(len(search.listed))
        objective = self._objective
        counts = search.counts
        nodes_per_call = 1 + _WORK_PER_CALL // self._node_cost
        while True:
            kernels.explore(
                self._layout, search, objective.steps, objective.constants, scratch, nodes_per_call
            )
            self._context.progress(f"searching subgroups: {counts[VISITED]:,} nodes")
            is_finished = not counts[STACKED]
            is_full = counts[SOLVED] == len(search.solutions)
            is_spent = counts[VISITED] * self._node_cost >= max_work or not self._context.seconds_left
            if is_finished or is_full or is_spent:
                rule_sets = [self._outer_rule_set(node) for node in search.solutions[: counts[SOLVED]]]
                return Explored(rule_sets=rule_sets, nodes=int(counts[VISITED]), is_finished=is_finished)

    def _new_search(self, threshold: float, redundancy: RedundancyFilter | None, limit: int) -> SearchState:
        max_stacked = 2 * int(self._layout.sizes.sum()) + 8
        counts = np.zeros(3, np.int64)
        counts[STACKED] = 1
        return SearchState(
            stack=np.tile(self._root, (max_stacked, 1)),
            solutions=np.zeros((limit + 2, len(self._root)), np.int16),
            keeps_all=bool(limit),
            counts=counts,
            threshold=np.array([threshold]),
            listed=self._packing.pack(redundancy.listed if redundancy else []),
            is_two_sided=redundancy is not None and redundancy.is_two_sided,
        )

    def _new_scratch(self, listed_count: int) -> Scratch:
        channels = self._layout.amounts.shape[1]
        return Scratch(
            node=self._root.copy(),
            statuses=np.zeros(len(self.space.axes), np.int64),
            sets=np.zeros((nodes.SET_COUNT, self._packing.words), np.uint64),
            sums=np.zeros((4, channels)),
            outer_sums=np.zeros((4, channels)),
            intervals=np.zeros((len(self._objective.steps), 2)),
            totals=np.zeros(channels),
            listed_weights=np.zeros(listed_count),
            weight=np.zeros(1),
        )

    def _outer_rule_set(self, node: Slots) -> RuleSet:
        offsets = self._layout.offsets
        rules = []
        for index, axis in enumerate(self.space.axes):
            choice = _loosest_choice(axis, node[offsets[index] : offsets[index + 1]].tolist())
            if 0 < len(choice) < axis.levels:
                rules.append((index, choice))
        return self.space.simplified(tuple(rules))


def _choose_packing(space: SubgroupSpace, objective: tp.Objective) -> _Packing:
    """Let cells with equal channels share words, so that a sum is a count of bits, if that is quicker."""
    distinct, row_of_cell, counts = np.unique(
        objective.channels, axis=0, return_inverse=True, return_counts=True
    )
    words = (counts + 63) // 64
    if words.sum() * _CELLS_PER_WORD > len(space.merged.mass):
        return _packing_by_profile(space, objective)
    order = np.argsort(row_of_cell.ravel(), kind="stable")
    unused_bits = 64 * words - counts
    unused_before = np.repeat(np.cumsum(unused_bits) - unused_bits, counts)
    bit_of_cell = np.empty(len(order), np.int64)
    bit_of_cell[order] = np.arange(len(order)) + unused_before
    return _Packing(
        space=space,
        bit_of_cell=bit_of_cell,
        words=int(words.sum()),
        amounts=np.repeat(distinct, words, axis=0),
        mean_orders=np.zeros((0, 1), np.int64),
    )


def _packing_by_profile(space: SubgroupSpace, objective: tp.Objective) -> _Packing:
    """One bit for all the cells that no rule tells apart."""
    amounts = space.by_profile(objective.channels)
    words = (len(amounts) + 63) // 64
    return _Packing(
        space=space.merged,
        bit_of_cell=np.arange(len(amounts)),
        words=words,
        amounts=np.pad(amounts, ((0, 64 * words - len(amounts)), (0, 0))),
        mean_orders=_mean_orders(objective.steps, amounts),
    )


def _layout(packing: _Packing) -> BitsetLayout:
    space = packing.space
    planes = [_planes(axis) for axis in space.axes]
    return BitsetLayout(
        kinds=np.array([axis.kind for axis in space.axes]),
        sizes=np.array([_size(axis) for axis in space.axes]),
        offsets=np.cumsum([0, *(len(_root_slots(axis)) for axis in space.axes)]),
        starts=np.cumsum([0, *map(len, planes)]),
        planes=packing.pack([plane for axis_planes in planes for plane in axis_planes]),
        known=packing.pack([axis.level >= 0 for axis in space.axes]),
        all_cells=packing.pack([np.ones(len(space.mass), bool)])[0],
        amounts=np.ascontiguousarray(packing.amounts),
        mean_orders=packing.mean_orders,
        has_missing=np.array([axis.has_missing for axis in space.axes]),
        depth=space.depth,
        min_weight=float(space.min_weight),
    )


def _size(axis: AttributeAxis) -> int:
    return axis.levels if axis.terms is None else len(axis.terms)


def _root_slots(axis: AttributeAxis) -> list[int]:
    """The slots of a node that leaves every choice on this axis open."""
    if axis.kind == RANGE:
        return [0, axis.levels - 1, 0, axis.levels - 1]
    if axis.kind == SUBSET:
        return [nodes.OPEN] * axis.levels
    return [nodes.OPEN_TERM]


def _loosest_choice(axis: AttributeAxis, slots: list[int]) -> tuple[int, ...]:
    if axis.kind == RANGE:
        return tuple(range(slots[nodes.FIRST_MIN], slots[nodes.LAST_MAX] + 1))
    if axis.kind == SUBSET:
        return tuple(value for value, status in enumerate(slots) if status != nodes.LEFT)
    (term,) = slots
    return (term,) if term >= 0 else ()


def _planes(axis: AttributeAxis) -> list[Flags]:
    if axis.kind == RANGE:
        return [axis.level >= level for level in range(axis.levels + 1)]
    return [axis.holds((index,)) for index in range(_size(axis))]


def _mean_orders(steps: Indices, amounts: Floats) -> Indices:
    """See `Layout.mean_orders`."""
    orders = np.full((len(steps), len(amounts)), -1, np.int64)
    for step in np.flatnonzero(steps[:, tp.OPERATOR] == tp.MEAN):
        hits_step = steps[steps[step, tp.FIRST]]
        misses_step = steps[steps[step, tp.SECOND]]
        side = hits_step[tp.OPERATOR]
        if side == misses_step[tp.OPERATOR] and side in (tp.INSIDE, tp.OUTSIDE):
            hits = amounts[:, hits_step[tp.FIRST]]
            size = hits + amounts[:, misses_step[tp.FIRST]]
            orders[step] = np.argsort(-hits / np.where(size > 0, size, 1), kind="stable")
    return orders
