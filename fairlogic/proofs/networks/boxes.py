"""The leaves of a split tree over a network's inputs, many at a time."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from fairlogic.forms.base import Axis
from fairlogic.forms.networks import Network
from fairlogic.proofs.split_trees import FIRST_SPLIT, Key, Rejected
from fairlogic.runtime.arrays import Flags, Floats, Indices

T = TypeVar("T")
# So many nodes in a row are walked together.
_STRETCH = 1 << 15
# The most leaves in a batch, the most that need no second thread, and the most batches in hand.
_BATCH = 4096
_FEW = 256
_WAITING = 4
_LARGEST = 1e200


@dataclass(frozen=True, eq=False)
class Boxes:
    """By key and box, the numbers from a low to a high; and by special value and box, whether it has that.

    The special values of a key are its listed ones or, on a range, missing. They stand in its `rows`.
    """

    keys: Sequence[Key]
    axes: Sequence[Axis]
    rows: Sequence[slice]
    lows: Floats
    highs: Floats
    special: Flags

    @staticmethod
    def whole(axes: Mapping[Key, Axis]) -> Boxes:
        """The one box of all values."""
        counts = [1 if axis.values is None else len(axis.values) for axis in axes.values()]
        starts = np.cumsum([0, *counts]).tolist()
        ends = [
            (axis.low, axis.high) if axis.values is None else (math.inf, -math.inf) for axis in axes.values()
        ]
        lows, highs = np.array(ends, np.float64).reshape(-1, 2).T.copy()[:, :, None]
        special = np.repeat([own.values is not None or own.may_be_missing for own in axes.values()], counts)
        return Boxes(
            list(axes),
            list(axes.values()),
            list(map(slice, starts, starts[1:])),
            lows,
            highs,
            special[:, None],
        )

    def __len__(self) -> int:
        return int(self.lows.shape[1])

    def at(self, boxes: Indices) -> Boxes:
        """A copy of some of them."""
        lows, highs = (own.take(boxes, axis=1) for own in (self.lows, self.highs))
        return Boxes(self.keys, self.axes, self.rows, lows, highs, self.special.take(boxes, axis=1))

    def joined(self, others: Sequence[Boxes]) -> Boxes:
        """Those boxes in a row, which are over the same keys."""
        lows, highs, special = (
            np.hstack(own) for own in zip(*((o.lows, o.highs, o.special) for o in others), strict=True)
        )
        return Boxes(self.keys, self.axes, self.rows, lows, highs, special)

    @property
    def is_filled(self) -> Flags:
        """Whether each has some value on every key."""
        has_special = np.array([self.special[rows].any(axis=0) for rows in self.rows]).reshape(
            self.lows.shape
        )
        return np.asarray((has_special | (self.lows <= self.highs)).all(axis=0))

    def halves(self, keys: Indices, tops: Floats, special: Flags) -> Boxes:
        """Each box's left half and then its right. The left has the numbers up to a top, on one key.

        `special` is by special value and box, and says which values of that key go left.
        """
        halves = self.at(np.arange(len(self)).repeat(2))
        lefts = 2 * np.arange(len(self))
        is_whole = np.array([axis.is_whole for axis in self.axes])[keys]
        tops = np.where(is_whole, np.floor(tops), tops)
        following = np.nextafter(tops, np.inf)
        halves.highs[keys, lefts] = np.minimum(halves.highs[keys, lefts], tops)
        halves.lows[keys, lefts + 1] = np.maximum(
            halves.lows[keys, lefts], np.where(is_whole, np.ceil(following), following)
        )
        owners = np.repeat(np.arange(len(self.rows)), [rows.stop - rows.start for rows in self.rows])
        is_own = owners[:, None] == keys
        halves.special[:, ::2] &= special | ~is_own
        halves.special[:, 1::2] &= ~special | ~is_own
        return halves

    def key_of(self, name: str, side: int) -> int:
        """Where one input's column stands. The inputs share every column that has only one key."""
        return self.keys.index((name, side) if (name, side) in self.keys else (name, 0))

    def features(self, network: Network, side: int) -> Floats:
        """By end, feature and box, the least and the most of one input's features. No box may be empty."""
        ends = np.empty((2, len(network.features), len(self)))
        for place, (feature, source) in enumerate(zip(network.features, network.sources, strict=True)):
            axis = network.axes[source]
            key = self.key_of(axis.name, side)
            has = self.special[self.rows[key]]
            least, most = ends[:, place]
            least[:], most[:] = np.inf, -np.inf
            if axis.values is None:
                has_numbers = self.lows[key] <= self.highs[key]
                boxes = slice(None) if has_numbers.all() else has_numbers
                least[boxes], most[boxes] = feature.span(self.lows[key, boxes], self.highs[key, boxes])
            levels = np.array([feature.if_missing]) if axis.values is None else feature.levels[: len(has)]
            for level in np.unique(levels[has.any(axis=1)]):
                is_there = has[~(levels < level) & ~(levels > level)].any(axis=0)
                np.minimum(least, level, out=least, where=is_there)
                np.maximum(most, level, out=most, where=is_there)
        if not (np.abs(ends) < _LARGEST).all():
            raise Rejected("the network has no answer for some of its inputs")
        return ends


def for_each_batch(root: Boxes, tree: Any, judge: Callable[[Boxes, Indices], T]) -> list[T]:
    """Judge the leaves that are not empty, with their steps, in batches that lie near each other."""
    results: list[T] = []
    running: deque[Future[T]] = deque()
    with ThreadPoolExecutor(2) as threads:
        for leaves, steps in _leaves(root, tree):
            filled = np.flatnonzero(leaves.is_filled)
            for batch in (
                np.array_split(filled, 2 * -(-len(filled) // (2 * _BATCH)))
                if len(filled) > _FEW
                else [filled]
            ):
                running += [threads.submit(judge, leaves.at(batch), steps[batch])] if len(batch) else []
                while len(running) > _WAITING:
                    results.append(running.popleft().result())
        return [*results, *(own.result() for own in running)]


def _leaves(root: Boxes, tree: Any) -> Iterator[tuple[Boxes, Indices]]:
    """All the leaves in the tree's order, a stretch of its steps at a time."""
    steps = np.array(tree["steps"])
    if steps.dtype.kind != "i" or steps.ndim != 1 or steps.min() < 0:
        raise Rejected("it has something that is no step")
    is_split = steps >= FIRST_SPLIT
    # How many boxes are still open before each step. A second half comes when as many are open again.
    open_boxes = np.cumsum(np.append(1, np.where(is_split, 1, -1)))
    if open_boxes[-1] != 0 or open_boxes[:-1].min() < 1:
        raise Rejected("it leaves some inputs out")
    order = np.argsort(open_boxes[:-1], kind="stable")
    second = np.zeros(len(steps), np.int64)
    second[order[:-1]] = order[1:]
    keys, tops, special = _splits(root, tree["splits"])
    pending = root, np.zeros(1, np.int64)
    for end in range(_STRETCH, len(steps) + _STRETCH, _STRETCH):
        boxes, nodes = pending
        ended: list[tuple[Boxes, Indices]] = []
        waiting: list[tuple[Boxes, Indices]] = []
        while len(nodes):
            for kept, flags in ((waiting, nodes >= end), (ended, (nodes < end) & ~is_split[nodes])):
                kept.append((boxes.at(np.flatnonzero(flags)), nodes[flags]))
            going = np.flatnonzero((nodes < end) & is_split[nodes])
            nodes = nodes[going]
            numbers, is_right_first = np.divmod(steps[nodes] - FIRST_SPLIT, 2)
            boxes = boxes.at(going).halves(keys[numbers], tops[numbers], special[:, numbers])
            children = np.column_stack([nodes + 1, second[nodes]])
            nodes = np.where(is_right_first[:, None], children[:, ::-1], children).ravel()
        pending = root.joined([own for own, _ in waiting]), np.concatenate([own for _, own in waiting])
        nodes = np.concatenate([own for _, own in ended])
        yield root.joined([own for own, _ in ended]).at(np.argsort(nodes)), steps[np.sort(nodes)]


def _splits(root: Boxes, written: Any) -> tuple[Indices, Floats, Flags]:
    """For each split: its key, its top, and by special value whether that goes left."""
    keys = np.zeros(len(written), np.int64)
    tops = np.zeros(len(written))
    special = np.zeros((len(root.special), len(written)), bool)
    places = {key: place for place, key in enumerate(root.keys)}
    for number, (name, side, top, bits) in enumerate(written):
        keys[number] = places[name, int(bool(side) and (name, 1) in places)]
        tops[number] = float(top)
        if flags := int(bits, 16):
            rows = root.rows[keys[number]]
            special[rows, number] = [flags >> place & 1 for place in range(rows.stop - rows.start)]
    if np.isnan(tops).any():
        raise Rejected("it splits at no number")
    return keys, tops, special
