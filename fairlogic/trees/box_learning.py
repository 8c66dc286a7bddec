"""Learns the condition of at most so many items that covers the most rows and no known counterexample.

It tightens greedily until no counterexample is left inside, relaxes what then costs rows for nothing, and
starts again with a few items dropped, or afresh around one row. An item is one end of a range, or a set.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.compiling import compiled_exactly, compiled_inline


class Task(NamedTuple):
    """`ranks` is by dimension and point.

    First come the rows, which have `weights`; then the counterexamples.
    """

    ranks: NDArray[np.uint32]
    weights: Floats
    offsets: Indices
    is_ordered: Flags
    has_missing: Flags
    most_items: int


class _State(NamedTuple):
    """For each point: on how many dimensions it is outside, and their numbers, xor-ed."""

    condition: Flags
    outside: NDArray[np.int16]
    where: NDArray[np.int16]


class _Room(NamedTuple):
    """Scratch. By rank: the weight of rows, the number of counterexamples, and a proposed condition."""

    rows: Floats
    bad: Floats
    proposed: Flags
    changes: NDArray[np.int16]
    inside: NDArray[np.uint32]
    order: Indices


def learn(
    task: Task, start: Flags, attempts: int, afresh: float, rng: np.random.Generator
) -> tuple[float, Flags]:
    """The weight covered, or 0 if none was found, and the condition.

    With no attempts, `start` only shrinks.
    """
    size, count = len(start), task.ranks.shape[1]
    best, trial = (
        _State(np.ones(size, bool), np.zeros(count, np.int16), np.zeros(count, np.int16)) for _ in "ab"
    )
    by_rank = np.zeros(size), np.zeros(size), start.copy(), np.zeros(size, np.int16)
    room = _Room(*by_rank, np.zeros(count, np.uint32), np.zeros(size, np.int64))
    return _learn(task, best, trial, room, rng.random((attempts + 1, 1000)), afresh), best.condition


@compiled_inline
def _items(task: Task, condition: Flags, dimension: int) -> int:
    start, end = task.offsets[dimension], task.offsets[dimension + 1]
    last = end - 1 - task.has_missing[dimension]
    if task.is_ordered[dimension]:
        is_only_missing = last < end - 1 and condition[end - 1] and not condition[start]
        return (
            1
            if is_only_missing
            else max(int(not condition[start]) + int(not condition[last]), int(not condition[end - 1]))
        )
    held = 0
    for rank in range(start, end):
        held += condition[rank]
    return int(held < end - start)


@compiled_exactly
def _adopt(task: Task, state: _State, room: _Room, dimension: int) -> None:
    """The proposal for one dimension."""
    ranks, changes, outside, where, is_same = (
        task.ranks[dimension],
        room.changes,
        state.outside,
        state.where,
        True,
    )
    for rank in range(task.offsets[dimension], task.offsets[dimension + 1]):
        changes[rank] = int(state.condition[rank]) - int(room.proposed[rank])
        state.condition[rank], is_same = room.proposed[rank], is_same and not changes[rank]
    for point in range(0 if is_same else len(ranks)):
        change = changes[ranks[point]]
        outside[point] += change
        where[point] ^= dimension * (change != 0)


@compiled_exactly
def _tally(task: Task, room: _Room, points: NDArray[np.uint32], sign: float) -> None:
    weights, rows, bad = task.weights, room.rows, room.bad
    for ranks in task.ranks:
        for point in points:
            if point < len(weights):
                rows[ranks[point]] += sign * weights[point]
            else:
                bad[ranks[point]] += sign


@compiled_exactly
def _propose_cut(
    task: Task,
    state: _State,
    room: _Room,
    dimension: int,
    total: float,
    price: float,
    spare: int,
    anchor: int,
) -> float:
    """The cut of one dimension that loses the most counterexamples for each row lost or item added."""
    start, end, rows, bad, order = (
        task.offsets[dimension],
        task.offsets[dimension + 1],
        room.rows,
        room.bad,
        room.order,
    )
    last, is_ordered, size = end - task.has_missing[dimension], task.is_ordered[dimension], 0
    for rank in range(start, last):
        room.proposed[rank] = state.condition[rank]
        order[size], size = rank, size + (rows[rank] > 1e-9 or bad[rank] > 0)
    for index in range(1, 0 if is_ordered else size):
        rank, place = order[index], index
        while place and (
            order[place - 1] == anchor
            or (rank != anchor and rows[rank] * bad[order[place - 1]] < rows[order[place - 1]] * bad[rank])
        ):
            order[place], place = order[place - 1], place - 1
        order[place] = rank
    best, best_way, best_count, is_free = 0.0, 0, 0, not _items(task, state.condition, dimension)
    for way in range(1 + is_ordered):
        is_new = state.condition[last - 1 if way else start] if is_ordered else is_free
        lost, gone = (rows[last], bad[last]) if last < end else (0.0, 0.0)
        for count in range(size if spare >= is_new and anchor < last else 0):
            if gone > best * (lost + total * (price * is_new + 1e-4)) and lost < total - 1e-9:
                best, best_way, best_count = gone / (lost + total * (price * is_new + 1e-4)), way, count
            rank = order[size - 1 - count if way else count]
            if rank == anchor:
                break
            lost, gone = lost + rows[rank], gone + bad[rank]
    if last < end:
        room.proposed[last] = False
        if is_free and spare and rows[last] > 1e-9 and (anchor == last or (anchor < 0 and not best)):
            for rank in range(start, end):
                room.proposed[rank] = rank == last
            return 1e-9
    # A range ends at a row, and not as far out as it might: fewer inputs are easier to prove.
    while (
        is_ordered
        and 0 < best_count < size - 1
        and rows[order[size - 1 - best_count if best_way else best_count]] <= 1e-9
    ):
        best_count += 1
    for index in range(0 if is_ordered else best_count):
        room.proposed[order[index]] = False
    if is_ordered and best_count:
        for rank in (
            range(order[size - 1 - best_count] + 1, last) if best_way else range(start, order[best_count])
        ):
            room.proposed[rank] = False
    return best


@compiled_exactly
def _tighten(task: Task, state: _State, room: _Room, dice: Floats, anchor: int) -> bool:
    """It keeps the row `anchor`, if any.

    False if the items run out while a counterexample is still inside.
    """
    dimensions, inside, count, price, throw = len(task.ranks), room.inside, 0, 10 ** (-2.5 + 2 * dice[0]), 1
    for rank in range(len(room.rows)):
        room.rows[rank] = room.bad[rank] = 0.0
    for point in range(len(inside)):
        inside[count], count = point, count + (state.outside[point] == 0)
    _tally(task, room, inside[:count], 1.0)
    while True:
        total, wrong, spare, best, chosen = 0.0, 0.0, task.most_items, 0.0, -1
        for rank in range(task.offsets[1]):
            total, wrong = total + room.rows[rank], wrong + room.bad[rank]
        for dimension in range(dimensions):
            spare -= _items(task, state.condition, dimension)
        for dimension in range(dimensions if wrong and total > 1e-9 else 0):
            kept = int(task.ranks[dimension, anchor]) if anchor >= 0 else -1
            score, throw = _propose_cut(task, state, room, dimension, total, price, spare, kept), throw + 1
            score *= 1 + 2 * dice[1] * dice[throw % len(dice)]
            best, chosen = (score, dimension) if score > best else (best, chosen)
        if chosen < 0:
            return not wrong
        _adopt(task, state, room, chosen)
        before, count = count, 0
        for index in range(before):
            point = inside[index]
            inside[index] = inside[count]
            inside[count], count = point, count + (state.outside[point] == 0)
        _tally(task, room, inside[count:before], -1.0)


@compiled_exactly
def _propose_widening(task: Task, state: _State, room: _Room, dimension: int) -> float:
    """As far as the counterexamples that only this dimension keeps out allow. Returns the weight gained."""
    start, end, proposed = task.offsets[dimension], task.offsets[dimension + 1], room.proposed
    last, low, high, wrong, gain = end - task.has_missing[dimension], end, -1, 0.0, 0.0
    for rank in range(start, end):
        proposed[rank], wrong = state.condition[rank], wrong + room.bad[rank]
        low, high = (min(low, rank), rank) if proposed[rank] else (low, high)
    for rank in range(
        start, end if not wrong else start if task.is_ordered[dimension] or high == last else last
    ):
        proposed[rank] |= not wrong or (room.rows[rank] > 0 and not room.bad[rank])
    for way in range(-1, 2 if wrong and task.is_ordered[dimension] and high < last else -1, 2):
        rank = reached = high if way > 0 else low
        while start <= rank + way < last and not room.bad[rank + way]:
            rank += way
            reached = rank if room.rows[rank] > 0 or rank == start or rank == last - 1 else reached
        for rank in range(min(low, reached), max(high, reached) + 1):
            proposed[rank] = True
    for rank in range(start, end):
        gain += room.rows[rank] * proposed[rank]
    return gain + 1e-9 * (_items(task, state.condition, dimension) - _items(task, proposed, dimension))


@compiled_exactly
def _relax(task: Task, state: _State, room: _Room) -> None:
    while True:
        for rank in range(len(room.rows)):
            room.rows[rank] = room.bad[rank] = 0.0
        count, best, chosen = 0, 0.0, -1
        for point in range(len(state.outside)):
            room.inside[count], count = point, count + (state.outside[point] == 1)
        for point in room.inside[:count]:
            if point < len(task.weights):
                room.rows[task.ranks[state.where[point], point]] += task.weights[point]
            else:
                room.bad[task.ranks[state.where[point], point]] = 1.0
        for dimension in range(len(task.ranks)):
            gain = _propose_widening(task, state, room, dimension)
            best, chosen = (gain, dimension) if gain > best else (best, chosen)
        if chosen < 0:
            return
        _adopt(task, state, room, chosen)


@compiled_exactly
def _drop_item(task: Task, state: _State, room: _Room, dimension: int, die: float) -> None:
    start, end = task.offsets[dimension], task.offsets[dimension + 1]
    is_one_end, is_open = _items(task, state.condition, dimension) == 2, die < 0.5
    for rank in range(start, end):
        is_open = not state.condition[rank] and is_open if die < 0.5 else is_open or state.condition[rank]
        is_present = rank < end - task.has_missing[dimension]
        room.proposed[rank] = not is_one_end or state.condition[rank] or (is_open and is_present)
    _adopt(task, state, room, dimension)


@compiled_exactly
def _copy(source: _State, target: _State) -> None:
    for rank in range(len(source.condition)):
        target.condition[rank] = source.condition[rank]
    for point in range(len(source.outside)):
        target.outside[point], target.where[point] = source.outside[point], source.where[point]


@compiled_exactly
def _learn(task: Task, best: _State, state: _State, room: _Room, dice: Floats, afresh: float) -> float:
    """It starts from the room's proposal. `dice` has a row of uniform numbers for each attempt."""
    best_weight = 0.0
    for dimension in range(len(task.ranks)):
        _adopt(task, best, room, dimension)
    for attempt in range(len(dice)):
        throws, anchor = dice[attempt], -1
        _copy(best, state)
        if attempt and throws[-1] < afresh:
            anchor = int(throws[-2] * len(task.weights))
            for rank in range(len(state.condition)):
                state.condition[rank] = True
            for point in range(len(state.outside)):
                state.outside[point] = state.where[point] = 0
        for dimension in range(len(task.ranks) if attempt and anchor < 0 else 0):
            if throws[-3 - 2 * dimension % 900] < 0.1 + 0.4 * throws[-2]:
                _drop_item(task, state, room, dimension, throws[-4 - 2 * dimension % 900])
        if not _tighten(task, state, room, throws, anchor):
            continue
        if len(dice) > 1:
            _relax(task, state, room)
        weight = 0.0
        for point in range(len(task.weights)):
            weight += task.weights[point] * (state.outside[point] == 0)
        if weight > best_weight:
            best_weight = weight
            _copy(state, best)
    return best_weight
