"""A split tree that grows where it is most urgent, a round at a time, on two threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from fairlogic.forms.base import Proof
from fairlogic.provers.networks.boxes import Column
from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.context import RunContext

_FIRST_SPLIT = 4
_MOST_OPEN = 1_500_000
# The share of the open boxes that one round splits, and the fewest and the most.
_ROUND_SHARE = 0.3
_FEWEST_SPLITS = 16
_MOST_SPLITS = 150_000
# The most boxes that are judged in one call, and the most for which one thread is enough.
_BATCH = 4096
_FEW = 256
# What share of the time it takes on two threads.
_TWO_THREADS = 0.75


class Judged(NamedTuple):
    """For some boxes: how urgent each is, the step that would close it, and where best to split it.

    A box that cannot be split has the column -1.
    """

    urgency: Floats
    steps: Indices
    columns: Indices
    cuts: Floats
    work: float


Judge = Callable[[Floats, Floats], Judged]


def best_splits(
    columns: Sequence[Column], lows: Floats, highs: Floats, scores: Floats
) -> tuple[Indices, Floats]:
    """For each box, the column with the highest score that can be split, and the cut."""
    scores = np.where(lows < highs, np.nan_to_num(scores), -1.0)
    chosen = np.where(scores.max(axis=0, initial=-1) < 0, -1, scores.argmax(axis=0) if len(scores) else -1)
    cuts = np.zeros(lows.shape[1])
    for index in np.unique(chosen[chosen >= 0]).tolist():
        boxes = chosen == index
        cuts[boxes] = columns[index].cuts(lows[index, boxes], highs[index, boxes])
    return chosen, cuts


class Frontier:
    """The open boxes stay in the tree's order, so that those judged together lie near each other."""

    def __init__(self, columns: Sequence[Column], judge: Judge) -> None:
        self._columns = columns
        self._judge = judge
        self.lows = np.array([column.low for column in columns]).reshape(-1, 1)
        self.highs = np.array([np.inf if own.has_missing else own.high for own in columns]).reshape(-1, 1)
        root = judge(self.lows, self.highs)
        self.work = root.work
        # By open box.
        self._nodes = np.zeros(1, np.int64)
        self.urgency, self._split_columns, self._cuts = root.urgency, root.columns, root.cuts
        # By round: the nodes that it split, and what was judged of their halves, which are numbered in turn.
        self._parents: list[Indices] = []
        self._judged = [root]
        self.node_count = 1

    def keep_above(self, urgency: float) -> float:
        """Drop the boxes up to this urgency, or up to a greater one if too many are left. Returns it."""
        if len(self.urgency) > _MOST_OPEN:
            urgency = max(urgency, np.partition(self.urgency, -_MOST_OPEN)[-_MOST_OPEN])
        self._take(np.flatnonzero(self.urgency > urgency))
        return urgency

    def _take(self, boxes: Indices) -> None:
        self.lows, self.highs = self.lows.take(boxes, axis=1), self.highs.take(boxes, axis=1)
        self._nodes, self.urgency = self._nodes[boxes], self.urgency[boxes]
        self._split_columns, self._cuts = self._split_columns[boxes], self._cuts[boxes]

    @property
    def is_stuck(self) -> Flags:
        """Which open boxes cannot be split."""
        return self._split_columns < 0

    def next_count(self, seconds: float, context: RunContext) -> int:
        """How many boxes the next round may split, if all the work is to stay within so many seconds."""
        affordable = min(seconds - self.work, context.seconds_left) / self.work * self.node_count / 2
        return int(min(max(_ROUND_SHARE * len(self.urgency), _FEWEST_SPLITS), _MOST_SPLITS, affordable))

    def split(self, count: int) -> bool:
        """Split so many of the most urgent boxes. False if none can be."""
        candidates = np.flatnonzero(self._split_columns >= 0)
        if not len(candidates):
            return False
        if len(candidates) > count:
            candidates = np.sort(candidates[np.argpartition(-self.urgency[candidates], count)[:count]])
        self._parents.append(self._nodes[candidates])
        copies = np.ones(len(self._nodes), np.int64)
        copies[candidates] = 2
        self._take(np.repeat(np.arange(len(copies)), copies))
        lefts = candidates + np.arange(len(candidates))
        for index, column in enumerate(self._columns):
            own = lefts[self._split_columns[lefts] == index]
            self.highs[index, own] = self._cuts[own]
            self.lows[index, own + 1] = column.following(self._cuts[own])
        halves = np.column_stack([lefts, lefts + 1]).ravel()
        judged = self._judged_in_batches(halves)
        self._judged.append(judged)
        # A half is no more urgent than the whole, though its own bounds may be looser.
        urgency = np.minimum(judged.urgency, self.urgency[halves])
        self._nodes[halves] = self.node_count + np.arange(len(halves))
        self.node_count += len(halves)
        self.urgency[halves], self._split_columns[halves], self._cuts[halves] = (
            urgency,
            judged.columns,
            judged.cuts,
        )
        self.work += judged.work
        return True

    def _judged_in_batches(self, boxes: Indices) -> Judged:
        def judge(batch: Indices) -> Judged:
            return self._judge(self.lows.take(batch, axis=1), self.highs.take(batch, axis=1))

        if len(boxes) <= _FEW:
            return judge(boxes)
        with ThreadPoolExecutor(2) as threads:
            parts = list(threads.map(judge, np.array_split(boxes, 2 * -(-len(boxes) // (2 * _BATCH)))))
        *arrays, works = zip(*parts, strict=True)
        urgency, steps, columns, cuts = map(np.concatenate, arrays)
        return Judged(urgency, steps, columns, cuts, sum(works) * _TWO_THREADS)

    def tree(self, urgency: float = -np.inf) -> Proof:
        """The split tree, as a proof has it. It ends wherever a box is no more urgent than this."""
        urgencies, steps, columns, cuts = (
            np.concatenate(own) for own in list(zip(*self._judged, strict=True))[:4]
        )
        starts = np.cumsum([1, *(2 * len(own) for own in self._parents)])
        rounds = [
            (own[is_split], (start + 2 * np.arange(len(own)))[is_split])
            for own, start in zip(self._parents, starts, strict=False)
            for is_split in [urgencies[own] > urgency]
        ]
        sizes = np.ones(self.node_count, np.int64)
        for parents, lefts in reversed(rounds):
            sizes[parents] += sizes[lefts] + sizes[lefts + 1]
        # Each node's place in preorder, or -1 below a leaf.
        places = np.full(self.node_count, -1)
        places[0] = 0
        for parents, lefts in rounds:
            is_reached = places[parents] >= 0
            parents, lefts = parents[is_reached], lefts[is_reached]
            places[lefts] = places[parents] + 1
            places[lefts + 1] = places[lefts] + sizes[lefts]
        is_split = (places >= 0) & (sizes > 1)
        splits, numbers = np.unique(columns[is_split] + 1j * cuts[is_split], return_inverse=True)
        steps[is_split] = _FIRST_SPLIT + 2 * numbers
        in_preorder = np.empty(sizes[0], np.int64)
        in_preorder[places[places >= 0]] = steps[places >= 0]
        written = [self._columns[int(split.real)].written(split.imag) for split in splits.tolist()]
        return {"splits": written, "steps": in_preorder.tolist()}
