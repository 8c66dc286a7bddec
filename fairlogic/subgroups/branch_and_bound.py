"""Lays a space out as bitsets, and drives the branch and bound within a budget."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairlogic.runtime.arrays import Flags, Indices, Words
from fairlogic.runtime.context import RunContext
from fairlogic.subgroups import kernels
from fairlogic.subgroups import tapes as tp
from fairlogic.subgroups.kernels import Layout, States
from fairlogic.subgroups.redundancy import Likeness
from fairlogic.subgroups.space import RANGE, SUBSET, Axis, RuleSet, Space

# In operations on words, of which a second holds about two thousand million.
_SLICE = 50_000_000
_CELLS_PER_WORD = 16


@dataclass(frozen=True)
class Explored:
    found: list[RuleSet]
    nodes: int
    is_finished: bool


class Explorer:
    """Cells with equal channels share words where they can, so that a sum is a count of bits."""

    def __init__(self, space: Space, objective: tp.Objective, context: RunContext) -> None:
        self._objective, self._context = objective, context
        kinds, kind_of, counts = np.unique(
            objective.channels, axis=0, return_inverse=True, return_counts=True
        )
        words = -(-counts // 64)
        orders = np.zeros((0, 1), np.int64)
        if words.sum() * _CELLS_PER_WORD <= len(space.profiles[0].mass):
            order = np.argsort(kind_of.ravel(), kind="stable")
            padding = np.repeat(np.cumsum(64 * words - counts) - (64 * words - counts), counts)
            self._bit = np.empty(len(order), np.int64)
            self._bit[order] = np.arange(len(order)) + padding
            self._words, amounts = int(words.sum()), np.repeat(kinds, words, axis=0)
        else:
            merged = space.by_profile(objective.channels)
            space, self._bit, self._words = space.profiles[0], np.arange(len(merged)), -(-len(merged) // 64)
            amounts = np.pad(merged, ((0, 64 * self._words - len(merged)), (0, 0)))
            orders = _orders(objective.steps, merged)
        self.space = space
        planes = [_planes(axis) for axis in space.axes]
        self._roots = [_root(axis) for axis in space.axes]
        self._layout = Layout(
            np.array([axis.kind for axis in space.axes]),
            np.array([axis.levels if axis.terms is None else len(axis.terms) for axis in space.axes]),
            np.cumsum([0, *map(len, self._roots)]),
            np.cumsum([0, *map(len, planes)]),
            self._packed([plane for own in planes for plane in own]),
            self._packed([axis.level >= 0 for axis in space.axes]),
            self._packed([np.ones(len(space.mass), bool)])[0],
            np.ascontiguousarray(amounts),
            orders,
            np.array([(axis.level < 0).any() for axis in space.axes]),
            space.depth,
            float(space.least),
        )
        passes = sum(map(len, self._roots)) + 20
        self._node_cost = 500 + self._words * passes + amounts.size + 4 * int((orders >= 0).sum())

    def explore(self, bar: float, work: float, likeness: Likeness | None = None, most: int = 0) -> Explored:
        """The best rule set that scores above `bar` or, with `most`, all of them up to that many."""
        layout, steps = self._layout, self._objective.steps
        root = np.array([slot for own in self._roots for slot in own] + [0], np.int16)
        stack = np.tile(root, (2 * int(layout.sizes.sum()) + 8, 1))
        listed, is_two_sided = (likeness.listed, likeness.is_two_sided) if likeness else ([], False)
        found, tally = np.zeros((most + 2, len(root)), np.int16), np.array([1, 0, 0])
        state = kernels.Work(
            stack, found, tally, np.array([bar]), bool(most), self._packed(listed), is_two_sided
        )
        room = (
            np.zeros((kernels.SETS, self._words), np.uint64),
            np.zeros((10, layout.amounts.shape[1])),
            np.zeros((len(steps), 2)),
            np.zeros(len(layout.kinds), np.int64),
            root.copy(),
            np.zeros(len(listed)),
        )
        while True:
            kernels.explore(
                layout, state, steps, self._objective.constants, room, 1 + _SLICE // self._node_cost
            )
            self._context.progress(f"searching subgroups: {tally[2]:,} nodes")
            is_spent = tally[2] * self._node_cost >= work or not self._context.seconds_left
            if not tally[0] or tally[1] == len(found) or is_spent:
                return Explored(list(map(self._rule_set, found[: tally[1]])), int(tally[2]), not tally[0])

    def _packed(self, sets: list[Flags]) -> Words:
        packed = np.zeros((len(sets), self._words), np.uint64)
        bits = np.zeros(64 * self._words, bool)
        for words, members in zip(packed, sets, strict=True):
            bits[self._bit] = members
            words[:] = np.packbits(bits, bitorder="little").view("<u8")
        return packed

    def _rule_set(self, state: States) -> RuleSet:
        rules = []
        for index, axis in enumerate(self.space.axes):
            own = state[self._layout.offsets[index] : self._layout.offsets[index + 1]].tolist()
            if axis.kind == RANGE:
                choice = tuple(range(own[0], own[3] + 1))
            elif axis.kind == SUBSET:
                choice = tuple(value for value, status in enumerate(own) if status != kernels.LEFT)
            else:
                choice = (own[0],) * (own[0] >= 0)
            if 0 < len(choice) < axis.levels:
                rules.append((index, choice))
        return self.space.simplified(tuple(rules))


def _root(axis: Axis) -> list[int]:
    if axis.kind == RANGE:
        return [0, axis.levels - 1, 0, axis.levels - 1]
    return [kernels.OPEN] * axis.levels if axis.kind == SUBSET else [kernels.OPEN_TERM]


def _planes(axis: Axis) -> list[Flags]:
    if axis.kind == RANGE:
        return [axis.level >= level for level in range(axis.levels + 1)]
    return [axis.holds((index,)) for index in range(axis.levels if axis.terms is None else len(axis.terms))]


def _orders(steps: Indices, amounts: np.ndarray) -> Indices:
    orders = np.full((len(steps), len(amounts)), -1, np.int64)
    for step in np.flatnonzero(steps[:, 0] == tp.MEAN):
        (side, hits), (other_side, misses) = steps[steps[step, 1:3], :2]
        if side == other_side and side in (tp.INSIDE, tp.OUTSIDE):
            size = amounts[:, hits] + amounts[:, misses]
            orders[step] = np.argsort(-amounts[:, hits] / np.where(size > 0, size, 1), kind="stable")
    return orders
