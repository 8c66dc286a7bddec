"""Learns the condition of at most so many items that covers the most rows and no known counterexample.

It tightens greedily until no counterexample is left inside, relaxes what then costs rows for nothing, and
starts again from conditions with a few items dropped. An item is one end of a range, or a set of values.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairlogic.predictors.ensembles.neutral import Flags, Floats, Indices
from fairlogic.runtime.compiling import compiled_with_arrays as compiled


class Task(NamedTuple):
    """`ranks` is by dimension and point. A row's weight is positive, and a counterexample's is -1."""

    ranks: NDArray[np.int32]
    weights: Floats
    offsets: Indices
    is_ordered: Flags
    has_missing: Flags
    most_items: int


class _State(NamedTuple):
    """For each point: on how many dimensions it is outside, and the sum of their numbers."""

    condition: Flags
    outside: Indices
    where: Indices


@compiled
def _items(task: Task, dimension: int, own: Flags) -> int:
    last = len(own) - 1 - task.has_missing[dimension]
    if task.is_ordered[dimension] and own[: last + 1].any():
        return max(int(not own[0]) + int(not own[last]), int(not own[-1]))
    return int(not own.all())


@compiled
def _set(task: Task, state: _State, dimension: int, own: Flags) -> None:
    start, ranks = task.offsets[dimension], task.ranks[dimension]
    for point in range(len(ranks)):
        change = int(state.condition[ranks[point]]) - int(own[ranks[point] - start])
        state.outside[point] += change
        state.where[point] += change * dimension
    for rank in range(len(own)):
        state.condition[start + rank] = own[rank]


@compiled
def _best_cut(
    task: Task, dimension: int, own: Flags, rows: Floats, bad: Floats, price: float, room: int
) -> tuple[float, Flags]:
    """What to keep of one dimension, to lose the most counterexamples for each row lost or item added."""
    size, before = len(own) - task.has_missing[dimension], _items(task, dimension, own)
    best, kept = 0.0, own.copy()
    lost_anyway, gone_anyway = rows[size:].sum(), bad[size:].sum()
    if size < len(own) and own[size] and not before and room and rows[size] > 0:
        best, kept[:size] = bad[:size].sum() / (rows[:size].sum() + price), False
    orders = [np.arange(size), np.arange(size)[::-1].copy()]
    if not task.is_ordered[dimension]:
        orders = [np.argsort((rows[:size] + 1e-6) / (bad[:size] + 1e-12))]
    for order in orders:
        is_new = own[order[0]] if task.is_ordered[dimension] else not before
        lost, gone, chosen, left = lost_anyway, gone_anyway, -1, rows.sum()
        for count in range(size if room >= is_new else 0):
            if gone / (lost + price * is_new + 1e-4) > best and lost < left - 1e-12:
                best, chosen = gone / (lost + price * is_new + 1e-4), count
            lost, gone = lost + rows[order[count]], gone + bad[order[count]]
        if chosen >= 0:
            # A range ends at a row, and not as far out as it might: fewer inputs are easier to prove.
            while task.is_ordered[dimension] and chosen and rows[order[chosen]] == 0:
                chosen += 1
            kept = own.copy()
            kept[size:] = False
            for count in range(chosen):
                kept[order[count]] = False
    return best, kept


@compiled
def _tighten(task: Task, state: _State, price: float, noise: float) -> bool:
    """False if the items run out while a counterexample is still inside."""
    offsets = task.offsets
    while True:
        inside = np.flatnonzero(state.outside == 0)
        weights = task.weights[inside]
        if not (weights < 0).any():
            return True
        good, wrong = inside[weights > 0], inside[weights < 0]
        total, rows, bad, used = weights[weights > 0].sum(), np.zeros(offsets[-1]), np.zeros(offsets[-1]), 0
        for dimension in range(len(offsets) - 1):
            ranks = task.ranks[dimension]
            for point in good:
                rows[ranks[point]] += task.weights[point]
            for point in wrong:
                bad[ranks[point]] += 1.0
            used += _items(task, dimension, state.condition[offsets[dimension] : offsets[dimension + 1]])
        best, chosen, kept = 0.0, -1, state.condition[:0]
        for dimension in range(len(offsets) - 1 if total > 0 else 0):
            part = slice(offsets[dimension], offsets[dimension + 1])
            score, own = _best_cut(
                task,
                dimension,
                state.condition[part],
                rows[part] / total,
                bad[part],
                price,
                task.most_items - used,
            )
            score *= np.exp(noise * np.random.standard_normal())
            if score > best:
                best, chosen, kept = score, dimension, own
        if chosen < 0:
            return False
        _set(task, state, chosen, kept)


@compiled
def _widest(task: Task, dimension: int, own: Flags, rows: Floats, bad: Flags) -> tuple[float, Flags]:
    """One dimension, widened as far as the counterexamples that only it keeps out allow; and the rows
    gained.
    """
    size, wider = len(own) - task.has_missing[dimension], own.copy()
    if not bad.any():
        wider[:] = True
    elif not task.is_ordered[dimension] and not own[size:].any():
        wider[:size] |= ~bad[:size] & (rows[:size] > 0)
    elif not own[size:].any():
        held = np.flatnonzero(own)
        for start, way in ((held[0], -1), (held[-1], 1)):
            rank, reached = start + way, start
            while 0 <= rank < size and not bad[rank]:
                rank, reached = rank + way, rank if rows[rank] > 0 or rank in (0, size - 1) else reached
            wider[min(start, reached) : max(start, reached) + 1] = True
    freed = _items(task, dimension, own) - _items(task, dimension, wider)
    return rows[wider].sum() + 1e-9 * freed, wider


@compiled
def _relax(task: Task, state: _State) -> None:
    offsets = task.offsets
    while True:
        rows, bad = np.zeros(offsets[-1]), np.zeros(offsets[-1], np.bool_)
        for point in range(len(task.weights)):
            if state.outside[point] == 1:
                rank = task.ranks[state.where[point], point]
                rows[rank] += max(task.weights[point], 0.0)
                bad[rank] |= task.weights[point] < 0
        best, chosen, kept = 0.0, -1, state.condition[:0]
        for dimension in range(len(offsets) - 1):
            part = slice(offsets[dimension], offsets[dimension + 1])
            gain, wider = _widest(task, dimension, state.condition[part], rows[part], bad[part])
            if gain > best:
                best, chosen, kept = gain, dimension, wider
        if chosen < 0:
            return
        _set(task, state, chosen, kept)


@compiled
def _drop_item(task: Task, state: _State, dimension: int) -> None:
    own = state.condition[task.offsets[dimension] : task.offsets[dimension + 1]].copy()
    held, size = np.flatnonzero(own), len(own) - task.has_missing[dimension]
    if _items(task, dimension, own) < 2:
        own[:] = True
    elif np.random.random() < 0.5:
        own[: held[0]] = True
    else:
        own[held[-1] : size] = True
    _set(task, state, dimension, own)


@compiled
def learn(task: Task, start: Flags, attempts: int, seed: int) -> tuple[float, Flags]:
    """The weight covered, or 0 if none was found, and the condition.

    With no attempts, `start` only shrinks.
    """
    np.random.seed(seed)
    offsets, count = task.offsets, len(task.weights)
    best, best_weight = (
        _State(np.ones(len(start), np.bool_), np.zeros(count, np.int64), np.zeros(count, np.int64)),
        0.0,
    )
    for dimension in range(len(offsets) - 1):
        _set(task, best, dimension, start[offsets[dimension] : offsets[dimension + 1]])
    for attempt in range(attempts + 1):
        state = _State(best.condition.copy(), best.outside.copy(), best.where.copy())
        share = 0.0 if not attempt else 1.0 if np.random.random() < 0.1 else 0.1 + 0.4 * np.random.random()
        for dimension in range(len(offsets) - 1):
            if (
                np.random.random() < share
                and not state.condition[offsets[dimension] : offsets[dimension + 1]].all()
            ):
                _drop_item(task, state, dimension)
        if not _tighten(
            task, state, 10 ** (-2.5 + 2 * np.random.random()), 0.5 * np.random.random() * (attempt > 0)
        ):
            continue
        if attempts:
            _relax(task, state)
        weight = task.weights[state.outside == 0].sum()
        if weight > best_weight:
            best, best_weight = state, weight
    return best_weight, best.condition
