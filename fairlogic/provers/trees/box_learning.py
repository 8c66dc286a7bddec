"""Learns the condition of at most so many items that covers the most rows and no known counterexample.

It tightens greedily until no counterexample is left inside, relaxes what then costs rows for nothing, and
starts again with a few items dropped, or afresh around one row. An item is one end of a range, or a set.

A condition has a flag for each rank of each dimension. In these kernels a dimension's ranks are
`start..end`, and those of values that are present stop at `present_end`; the rank for missing comes last.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.compiling import (
    compiled_exactly,
    compiled_inline,
    compiled_inner,
    compiled_with_arrays,
)

_DRAWS_PER_ATTEMPT = 1000
# A weight this small is what rounding leaves of 0. As a score, it only breaks ties.
_TINY = 1e-9
_NO_ANCHOR = -1


class Task(NamedTuple):
    """What to learn from. The points are the rows, which have `weights`, and then the counterexamples."""

    # By dimension and point.
    ranks: NDArray[np.uint32]
    weights: Floats
    # By dimension.
    offsets: Indices
    is_ordered: Flags
    has_missing: Flags
    most_items: int


class _State(NamedTuple):
    """A condition, and where each point stands with it."""

    condition: Flags
    # By point: how many dimensions keep it out, and their numbers xor-ed, which names a lone one.
    blocker_count: NDArray[np.int16]
    blockers: NDArray[np.int16]


class _Scratch(NamedTuple):
    """Working arrays. All but `points` and `order` are by rank."""

    row_weight: Floats
    counterexamples: Floats
    proposed: Flags
    changes: NDArray[np.int16]
    points: NDArray[np.uint32]
    # One dimension's ranks, in the order in which a cut removes them.
    order: Indices


def learn(
    task: Task, start: Flags, attempts: int, restart_chance: float, rng: np.random.Generator
) -> tuple[float, Flags]:
    """Learn a condition from `start`. Returns the weight that it covers, or 0 on failure, and the condition.

    With no attempts, `start` only shrinks.
    """
    rank_count = len(start)
    point_count = task.ranks.shape[1]
    best = _unrestricted(rank_count, point_count)
    state = _unrestricted(rank_count, point_count)
    scratch = _Scratch(
        row_weight=np.zeros(rank_count),
        counterexamples=np.zeros(rank_count),
        proposed=start.copy(),
        changes=np.zeros(rank_count, np.int16),
        points=np.zeros(point_count, np.uint32),
        order=np.zeros(rank_count, np.int64),
    )
    random_draws = rng.random((attempts + 1, _DRAWS_PER_ATTEMPT))
    weight = _learn(task, best, state, scratch, random_draws, restart_chance)
    return weight, best.condition


@compiled_with_arrays
def near_points(ranks: NDArray[np.uint32], condition: Flags, most_blockers: int) -> Indices:
    """The points that no more than so many dimensions keep out. `ranks` is by dimension and point."""
    blockers = np.zeros(ranks.shape[1], np.int16)
    for own in ranks:
        for point in range(len(own)):
            blockers[point] += not condition[own[point]]
    return np.flatnonzero(blockers <= most_blockers)


@compiled_with_arrays
def gather(ranks: NDArray[np.uint32], points: Indices, into: NDArray[np.uint32], start: int) -> None:
    """Copy these points' ranks into the columns from `start`."""
    for dimension in range(len(ranks)):
        for index in range(len(points)):
            into[dimension, start + index] = ranks[dimension, points[index]]


def _unrestricted(rank_count: int, point_count: int) -> _State:
    return _State(
        condition=np.ones(rank_count, bool),
        blocker_count=np.zeros(point_count, np.int16),
        blockers=np.zeros(point_count, np.int16),
    )


@compiled_inline
def _span(task: Task, dimension: int) -> tuple[int, int, int]:
    """The dimension's `start`, `present_end` and `end`."""
    end = task.offsets[dimension + 1]
    return task.offsets[dimension], end - task.has_missing[dimension], end


@compiled_inline
def _items(task: Task, condition: Flags, dimension: int) -> int:
    """How many items it takes to write the condition on this dimension: 0, 1 or 2."""
    start, present_end, end = _span(task, dimension)
    if task.is_ordered[dimension]:
        is_only_missing = present_end < end and condition[end - 1] and not condition[start]
        if is_only_missing:
            return 1
        closed_ends = int(not condition[start]) + int(not condition[present_end - 1])
        return max(closed_ends, int(not condition[end - 1]))
    admitted = 0
    for rank in range(start, end):
        admitted += condition[rank]
    return int(admitted < end - start)


@compiled_inner
def _adopt(task: Task, state: _State, scratch: _Scratch, dimension: int) -> None:
    """Make the proposal for one dimension part of the condition."""
    changes = scratch.changes
    is_same = True
    for rank in range(task.offsets[dimension], task.offsets[dimension + 1]):
        changes[rank] = int(state.condition[rank]) - int(scratch.proposed[rank])
        state.condition[rank] = scratch.proposed[rank]
        if changes[rank]:
            is_same = False
    if is_same:
        return
    ranks = task.ranks[dimension]
    blocker_count = state.blocker_count
    blockers = state.blockers
    for point in range(len(ranks)):
        change = changes[ranks[point]]
        blocker_count[point] += change
        blockers[point] ^= dimension * (change != 0)


@compiled_inline
def _clear_tallies(scratch: _Scratch) -> None:
    for rank in range(len(scratch.row_weight)):
        scratch.row_weight[rank] = 0.0
        scratch.counterexamples[rank] = 0.0


@compiled_inner
def _tally(task: Task, scratch: _Scratch, points: NDArray[np.uint32], sign: float) -> None:
    """Add the points to the tallies of their ranks or, with a sign of -1, take them away."""
    weights = task.weights
    row_weight = scratch.row_weight
    counterexamples = scratch.counterexamples
    for ranks in task.ranks:
        for point in points:
            if point < len(weights):
                row_weight[ranks[point]] += sign * weights[point]
            else:
                counterexamples[ranks[point]] += sign


@compiled_inline
def _list_points(state: _State, points: NDArray[np.uint32], blocker_count: int) -> int:
    """List the points that exactly so many dimensions keep out. Returns how many there are."""
    count = 0
    for point in range(len(points)):
        # Always write, and advance only on a match: a branch here could not be predicted.
        points[count] = point
        count += state.blocker_count[point] == blocker_count
    return count


# Tightening. The tallies are of the points inside the condition.


@compiled_inline
def _sort_categories(scratch: _Scratch, size: int, anchor_rank: int) -> None:
    """Insertion sort of `order` by row weight per counterexample, with the anchor's rank last."""
    order = scratch.order
    weight = scratch.row_weight
    counterexamples = scratch.counterexamples
    for index in range(1, size):
        rank = order[index]
        place = index
        while place:
            previous = order[place - 1]
            is_cheaper = weight[rank] * counterexamples[previous] < weight[previous] * counterexamples[rank]
            if previous != anchor_rank and (rank == anchor_rank or not is_cheaper):
                break
            order[place] = previous
            place -= 1
        order[place] = rank


@compiled_inline
def _nth(order: Indices, size: int, index: int, from_top: bool) -> int:
    if from_top:
        return int(order[size - 1 - index])
    return int(order[index])


@compiled_inline
def _remove_range_end(
    scratch: _Scratch, start: int, present_end: int, size: int, count: int, from_top: bool
) -> None:
    """Take `count` ranks of `order`, and the empty ranks among them, off one end of the proposal."""
    # A range ends at a row, and not as far out as it might: fewer inputs are easier to prove.
    while count < size - 1 and scratch.row_weight[_nth(scratch.order, size, count, from_top)] <= _TINY:
        count += 1
    outermost_kept = _nth(scratch.order, size, count, from_top)
    if from_top:
        for rank in range(outermost_kept + 1, present_end):
            scratch.proposed[rank] = False
    else:
        for rank in range(start, outermost_kept):
            scratch.proposed[rank] = False


@compiled_inline
def _best_prefix(
    scratch: _Scratch,
    size: int,
    from_top: bool,
    missing_rank: int,
    anchor_rank: int,
    total_weight: float,
    fixed_cost: float,
    score: float,
) -> tuple[float, int]:
    """The best score from removing the first ranks of `order`, and how many; or `score` and -1 if no better.

    Any cut removes `missing_rank` too, unless that is -1.
    """
    best_count = -1
    weight_lost = 0.0
    removed = 0.0
    if missing_rank >= 0:
        weight_lost = scratch.row_weight[missing_rank]
        removed = scratch.counterexamples[missing_rank]
    for count in range(size):
        cost = weight_lost + fixed_cost
        if removed > score * cost and weight_lost < total_weight - _TINY:
            score = removed / cost
            best_count = count
        rank = _nth(scratch.order, size, count, from_top)
        if rank == anchor_rank:
            break
        weight_lost += scratch.row_weight[rank]
        removed += scratch.counterexamples[rank]
    return score, best_count


@compiled_inner
def _propose_cut(
    task: Task,
    state: _State,
    scratch: _Scratch,
    dimension: int,
    total_weight: float,
    item_cost: float,
    spare_items: int,
    anchor_rank: int,
) -> float:
    """Propose the best cut of one dimension that keeps the anchor, and return its score.

    score = counterexamples removed / (weight lost + total_weight · (item_cost · new items + 0.0001)).
    """
    start, present_end, end = _span(task, dimension)
    is_ordered = task.is_ordered[dimension]
    is_unused = _items(task, state.condition, dimension) == 0
    missing_rank = present_end if present_end < end else -1
    size = 0
    for rank in range(start, present_end):
        scratch.proposed[rank] = state.condition[rank]
        scratch.order[size] = rank
        size += scratch.row_weight[rank] > _TINY or scratch.counterexamples[rank] > 0
    if not is_ordered:
        _sort_categories(scratch, size, anchor_rank)

    score = 0.0
    best_count = 0
    best_from_top = False
    # A range can be cut from either end; sorted categories only from the first.
    for direction in range(1 + is_ordered):
        from_top = direction == 1
        if not is_ordered:
            adds_item = is_unused
        elif from_top:
            adds_item = state.condition[present_end - 1]
        else:
            adds_item = state.condition[start]
        if spare_items < adds_item or anchor_rank >= present_end:
            continue
        fixed_cost = total_weight * (item_cost * adds_item + 1e-4)
        score, count = _best_prefix(
            scratch, size, from_top, missing_rank, anchor_rank, total_weight, fixed_cost, score
        )
        if count >= 0:
            best_count = count
            best_from_top = from_top

    if missing_rank >= 0:
        scratch.proposed[missing_rank] = False
        # `missing(column)` is the last resort, or the only cut that keeps the anchor.
        is_needed = anchor_rank == missing_rank or (anchor_rank == _NO_ANCHOR and score == 0)
        if is_needed and is_unused and spare_items and scratch.row_weight[missing_rank] > _TINY:
            for rank in range(start, end):
                scratch.proposed[rank] = rank == missing_rank
            return _TINY
    if not is_ordered:
        for index in range(best_count):
            scratch.proposed[scratch.order[index]] = False
    elif best_count:
        _remove_range_end(scratch, start, present_end, size, best_count, best_from_top)
    return score


@compiled_inline
def _untally_excluded(task: Task, state: _State, scratch: _Scratch, count: int) -> int:
    """Move to the front those of the first `count` points that are still inside. Returns how many are."""
    points = scratch.points
    inside = 0
    for index in range(count):
        point = points[index]
        points[index] = points[inside]
        points[inside] = point
        inside += state.blocker_count[point] == 0
    _tally(task, scratch, points[inside:count], -1.0)
    return inside


@compiled_inner
def _tighten(task: Task, state: _State, scratch: _Scratch, draws: Floats, anchor: int) -> bool:
    """Make the best cut, again and again, until no counterexample is inside. The row `anchor` stays in.

    False if the items run out first. The draws vary the cost of an item and blur the scores.
    """
    item_cost = 10 ** (-2.5 + 2 * draws[0])
    last_draw = 1
    _clear_tallies(scratch)
    inside = _list_points(state, scratch.points, 0)
    _tally(task, scratch, scratch.points[:inside], 1.0)
    while True:
        total_weight = 0.0
        counterexamples = 0.0
        # Each point has one rank on the first dimension.
        for rank in range(task.offsets[1]):
            total_weight += scratch.row_weight[rank]
            counterexamples += scratch.counterexamples[rank]
        if not counterexamples:
            return True
        if total_weight <= _TINY:
            return False
        spare_items = task.most_items
        for dimension in range(len(task.ranks)):
            spare_items -= _items(task, state.condition, dimension)
        best_score = 0.0
        chosen = -1
        for dimension in range(len(task.ranks)):
            anchor_rank = int(task.ranks[dimension, anchor]) if anchor >= 0 else _NO_ANCHOR
            score = _propose_cut(
                task, state, scratch, dimension, total_weight, item_cost, spare_items, anchor_rank
            )
            last_draw += 1
            score *= 1 + 2 * draws[1] * draws[last_draw % len(draws)]
            if score > best_score:
                best_score = score
                chosen = dimension
        if chosen < 0:
            return False
        _adopt(task, state, scratch, chosen)
        inside = _untally_excluded(task, state, scratch, inside)


# Relaxing. The tallies are of the points that one dimension alone keeps out.


@compiled_inline
def _reach(scratch: _Scratch, start: int, present_end: int, edge: int, direction: int) -> int:
    """How far the `edge` of a range can move before a counterexample. It stops at a row, or at the end."""
    rank = edge
    while start <= rank + direction < present_end and not scratch.counterexamples[rank + direction]:
        rank += direction
        if scratch.row_weight[rank] > 0 or rank == start or rank == present_end - 1:
            edge = rank
    return edge


@compiled_inner
def _propose_widening(task: Task, state: _State, scratch: _Scratch, dimension: int) -> float:
    """Propose to widen one dimension as far as lets no counterexample in, and return the gain.

    gain = weight admitted + 1e-9 · items saved.
    """
    start, present_end, end = _span(task, dimension)
    proposed = scratch.proposed
    lowest = end
    highest = -1
    blocking_counterexamples = 0.0
    for rank in range(start, end):
        proposed[rank] = state.condition[rank]
        blocking_counterexamples += scratch.counterexamples[rank]
        if proposed[rank]:
            lowest = min(lowest, rank)
            highest = rank
    admits_missing = highest == present_end
    if not blocking_counterexamples:
        for rank in range(start, end):
            proposed[rank] = True
    elif task.is_ordered[dimension] and not admits_missing:
        bottom = _reach(scratch, start, present_end, lowest, -1)
        top = _reach(scratch, start, present_end, highest, 1)
        for rank in range(bottom, top + 1):
            proposed[rank] = True
    elif not admits_missing:
        for rank in range(start, present_end):
            proposed[rank] |= scratch.row_weight[rank] > 0 and not scratch.counterexamples[rank]
    gain = 0.0
    for rank in range(start, end):
        gain += scratch.row_weight[rank] * proposed[rank]
    items_saved = _items(task, state.condition, dimension) - _items(task, proposed, dimension)
    return gain + _TINY * items_saved


@compiled_inner
def _relax(task: Task, state: _State, scratch: _Scratch) -> None:
    """Make the best widening, again and again, until none gains."""
    while True:
        _clear_tallies(scratch)
        count = _list_points(state, scratch.points, 1)
        for point in scratch.points[:count]:
            blocked_rank = task.ranks[state.blockers[point], point]
            if point < len(task.weights):
                scratch.row_weight[blocked_rank] += task.weights[point]
            else:
                scratch.counterexamples[blocked_rank] = 1.0
        best_gain = 0.0
        chosen = -1
        for dimension in range(len(task.ranks)):
            gain = _propose_widening(task, state, scratch, dimension)
            if gain > best_gain:
                best_gain = gain
                chosen = dimension
        if chosen < 0:
            return
        _adopt(task, state, scratch, chosen)


# Starting again.


@compiled_inner
def _drop_item(task: Task, state: _State, scratch: _Scratch, dimension: int, draw: float) -> None:
    """Free the dimension or, of a range with two ends, only the end that the draw picks."""
    start, present_end, end = _span(task, dimension)
    has_two_ends = _items(task, state.condition, dimension) == 2
    drops_bottom = draw < 0.5
    is_freed = drops_bottom
    for rank in range(start, end):
        if state.condition[rank]:
            # From here on, ranks outside the range are above it.
            is_freed = not drops_bottom
        is_admitted = state.condition[rank] or (is_freed and rank < present_end)
        scratch.proposed[rank] = is_admitted or not has_two_ends
    _adopt(task, state, scratch, dimension)


@compiled_inline
def _drop_some_items(task: Task, state: _State, scratch: _Scratch, draws: Floats) -> None:
    # These draws come from the end of the row, since `_tighten` reads it from the start.
    drop_chance = 0.1 + 0.4 * draws[-2]
    for dimension in range(len(task.ranks)):
        offset = 2 * dimension % 900
        if draws[-3 - offset] < drop_chance:
            _drop_item(task, state, scratch, dimension, draws[-4 - offset])


@compiled_inline
def _drop_all_items(state: _State) -> None:
    for rank in range(len(state.condition)):
        state.condition[rank] = True
    for point in range(len(state.blockers)):
        state.blocker_count[point] = 0
        state.blockers[point] = 0


@compiled_inner
def _copy(source: _State, target: _State) -> None:
    for rank in range(len(source.condition)):
        target.condition[rank] = source.condition[rank]
    for point in range(len(source.blockers)):
        target.blocker_count[point] = source.blocker_count[point]
        target.blockers[point] = source.blockers[point]


@compiled_exactly
def _learn(
    task: Task, best: _State, state: _State, scratch: _Scratch, random_draws: Floats, restart_chance: float
) -> float:
    """Iterated local search from the scratch's proposal. Leaves the result in `best`, and returns its weight.

    `random_draws` has a row of uniform numbers for each attempt.
    """
    best_weight = 0.0
    for dimension in range(len(task.ranks)):
        _adopt(task, best, scratch, dimension)
    for attempt in range(len(random_draws)):
        draws = random_draws[attempt]
        anchor = _NO_ANCHOR
        _copy(best, state)
        if attempt and draws[-1] < restart_chance:
            anchor = int(draws[-2] * len(task.weights))
            _drop_all_items(state)
        elif attempt:
            _drop_some_items(task, state, scratch, draws)
        if not _tighten(task, state, scratch, draws, anchor):
            continue
        if len(random_draws) > 1:
            _relax(task, state, scratch)
        weight = 0.0
        for point in range(len(task.weights)):
            weight += task.weights[point] * (state.blocker_count[point] == 0)
        if weight > best_weight:
            best_weight = weight
            _copy(state, best)
    return best_weight
