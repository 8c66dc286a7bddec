"""The loop of the branch and bound over rule sets, depth first.

For each node (see `nodes.py`) it bounds the score (see `score_bounds.py`). It drops the node if no group
in it is frequent, beats the threshold and differs from those listed. Otherwise it scores the outer group,
which is itself a rule set, and splits the node.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fairlogic.runtime.arrays import Floats, Indices, Words
from fairlogic.runtime.compiling import compiled_exactly, compiled_inline, compiled_inner
from fairlogic.subgroups.bitsets import add_up, count_common
from fairlogic.subgroups.nodes import (
    FIRST_MIN,
    INNER,
    LAST_MIN,
    LEFT,
    MAYBE_OUT,
    NO_TERM,
    NOT_SURELY_OUT,
    OPEN,
    OPEN_TERM,
    OUTER,
    SPARE,
    SURELY_OUT,
    TAKEN,
    BitsetLayout,
    Slots,
    copy_node,
    fill_sets,
)
from fairlogic.subgroups.redundancy import OVERLAP
from fairlogic.subgroups.score_bounds import (
    HIGH,
    LEAST_INSIDE,
    LEAST_OUTSIDE,
    LOW,
    MOST_INSIDE,
    MOST_OUTSIDE,
    run_tape,
)
from fairlogic.subgroups.space import RANGE, SUBSET, TERM
from fairlogic.subgroups.tapes import ADMITS_STEP, SCORE_STEP, TIE, WEIGHT

# The places in `SearchState.counts`.
STACKED, SOLVED, VISITED = range(3)


class SearchState(NamedTuple):
    """What a search keeps from one call of `explore` to the next."""

    stack: Slots
    # Nodes whose outer group beats the threshold: all of them with `keeps_all`, or else only the best.
    solutions: Slots
    keeps_all: bool
    counts: Indices
    # One number: the score to beat.
    threshold: Floats
    # The groups that a solution must not nearly duplicate, as in `RedundancyFilter`.
    listed: Words
    is_two_sided: bool


class Scratch(NamedTuple):
    """Working arrays for the node in hand, since a kernel allocates nothing."""

    node: Slots
    statuses: Indices
    sets: Words
    # The least and greatest sums over the node's groups; and the same rows for its outer group alone.
    sums: Floats
    outer_sums: Floats
    intervals: Floats
    totals: Floats
    listed_weights: Floats
    # One number: the result of `_common_weight`.
    weight: Floats


@compiled_exactly
def explore(
    layout: BitsetLayout,
    search: SearchState,
    steps: Indices,
    constants: Floats,
    scratch: Scratch,
    max_nodes: int,
) -> None:
    """Visit up to `max_nodes` nodes. Stop sooner if the stack is empty or `solutions` is full."""
    node = scratch.node
    counts = search.counts
    intervals = scratch.intervals
    has_missing = False
    for axis in range(len(layout.has_missing)):
        has_missing |= layout.has_missing[axis]
    add_up(layout.all_cells, layout.amounts, scratch.totals)
    for index in range(len(search.listed)):
        add_up(search.listed[index], layout.amounts, scratch.weight)
        scratch.listed_weights[index] = scratch.weight[0]

    for _ in range(max_nodes):
        if counts[STACKED] == 0 or counts[SOLVED] == len(search.solutions):
            return
        counts[STACKED] -= 1
        counts[VISITED] += 1
        copy_node(search.stack[counts[STACKED]], node)
        has_rules = fill_sets(layout, node, scratch.statuses, scratch.sets, has_missing)
        if not _fill_sums(layout, scratch, has_missing):
            continue
        run_tape(layout, steps, constants, scratch.sums, intervals, scratch.sets, False)
        if intervals[SCORE_STEP, HIGH] <= search.threshold[0]:
            continue
        if _is_redundant(layout, search, scratch, INNER, scratch.sums[LEAST_INSIDE, WEIGHT]):
            continue
        is_new_group = node[-1]
        if is_new_group and has_rules and scratch.sums[LEAST_OUTSIDE, WEIGHT] >= layout.min_weight:
            _score_outer_group(layout, search, steps, constants, scratch)
        _branch(layout, search, node, scratch.statuses, scratch.sets[NOT_SURELY_OUT])


@compiled_inline
def _fill_sums(layout: BitsetLayout, scratch: Scratch, has_missing: bool) -> bool:
    """Sum the channels over the node's sets. Return False as soon as no group in it can be frequent."""
    sets = scratch.sets
    sums = scratch.sums
    totals = scratch.totals
    add_up(sets[OUTER], layout.amounts, sums[MOST_INSIDE])
    if sums[MOST_INSIDE, WEIGHT] < layout.min_weight:
        return False
    add_up(sets[INNER], layout.amounts, sums[LEAST_INSIDE])
    if has_missing:
        add_up(sets[SURELY_OUT], layout.amounts, sums[LEAST_OUTSIDE])
        add_up(sets[MAYBE_OUT], layout.amounts, sums[MOST_OUTSIDE])
    else:
        for channel in range(len(totals)):
            rest = totals[channel] - sums[MOST_INSIDE, channel]
            # A rounding error must not pass for a rest that has something in it.
            sums[LEAST_OUTSIDE, channel] = rest if rest > TIE * totals[channel] else 0.0
            sums[MOST_OUTSIDE, channel] = totals[channel] - sums[LEAST_INSIDE, channel]
    return bool(sums[MOST_OUTSIDE, WEIGHT] >= layout.min_weight)


@compiled_inline
def _score_outer_group(
    layout: BitsetLayout, search: SearchState, steps: Indices, constants: Floats, scratch: Scratch
) -> None:
    """Keep the node as a solution if its outer group is admitted, beats the threshold and is new."""
    sums = scratch.sums
    outer = scratch.outer_sums
    for channel in range(sums.shape[1]):
        outer[LEAST_INSIDE, channel] = outer[MOST_INSIDE, channel] = sums[MOST_INSIDE, channel]
        outer[LEAST_OUTSIDE, channel] = outer[MOST_OUTSIDE, channel] = sums[LEAST_OUTSIDE, channel]
    run_tape(layout, steps, constants, outer, scratch.intervals, scratch.sets, True)
    score = scratch.intervals[SCORE_STEP, LOW]
    is_better = scratch.intervals[ADMITS_STEP, LOW] >= 0.5 and score > search.threshold[0]
    if not is_better or _is_redundant(layout, search, scratch, OUTER, sums[MOST_INSIDE, WEIGHT]):
        return
    if search.keeps_all:
        copy_node(scratch.node, search.solutions[search.counts[SOLVED]])
        search.counts[SOLVED] += 1
    else:
        copy_node(scratch.node, search.solutions[0])
        search.counts[SOLVED] = 1
        search.threshold[0] = score + TIE


@compiled_inline
def _is_redundant(
    layout: BitsetLayout, search: SearchState, scratch: Scratch, smallest: int, smallest_weight: float
) -> bool:
    """Whether every group from the set `smallest` up to the outer one nearly duplicates a listed group.

    A group G nearly duplicates L if |G ∩ L| > OVERLAP · |their union|, by weight. Here the intersection is
    taken at its least and the union at its greatest. If the search is two-sided, G's rest is tested too.
    """
    outer_weight = scratch.sums[MOST_INSIDE, WEIGHT]
    for index in range(len(search.listed)):
        listed = search.listed[index]
        listed_weight = scratch.listed_weights[index]
        most_common = _common_weight(layout, scratch.sets, OUTER, listed, scratch.weight)
        if search.is_two_sided:
            union_with_rest = scratch.totals[WEIGHT] - smallest_weight + most_common
            if listed_weight - most_common > OVERLAP * union_with_rest:
                return True
        limit = OVERLAP * (listed_weight + outer_weight - most_common)
        # The first test is free, and mostly spares the second.
        if (
            most_common > limit
            and _common_weight(layout, scratch.sets, smallest, listed, scratch.weight) > limit
        ):
            return True
    return False


@compiled_inner
def _common_weight(layout: BitsetLayout, sets: Words, row: int, other: Words, weight: Floats) -> float:
    """The weight of sets[row] ∩ other."""
    for word in range(len(other)):
        sets[SPARE, word] = sets[row, word] & other[word]
    add_up(sets[SPARE], layout.amounts, weight)
    return float(weight[0])


@compiled_inner
def _branch(layout: BitsetLayout, search: SearchState, node: Slots, statuses: Indices, cells: Words) -> None:
    """Push the node's children, split on the choice that leaves the most of `cells` undecided."""
    cell_count = count_common(cells, cells)
    axis, slot, undecided = _widest_choice(layout, node, statuses, cells, cell_count)
    if axis < 0:
        return
    if layout.kinds[axis] == SUBSET:
        _push(search, node, slot, TAKEN, False)
        _push(search, node, slot, LEFT, True)
    elif layout.kinds[axis] == TERM:
        for term in range(NO_TERM, layout.sizes[axis]):
            _push(search, node, slot, term, term != NO_TERM)
    else:
        # `slot` has the least value of one end of the range, and the next slot its greatest.
        cut = _halving_cut(layout, node, axis, slot, cells, cell_count, undecided)
        if slot == layout.offsets[axis] + LAST_MIN:
            _push(search, node, slot, cut, False)
            _push(search, node, slot + 1, cut - 1, True)
        else:
            _push(search, node, slot + 1, cut - 1, False)
            _push(search, node, slot, cut, True)


@compiled_inline
def _widest_choice(
    layout: BitsetLayout, node: Slots, statuses: Indices, cells: Words, cell_count: int
) -> tuple[int, int, float]:
    """The axis and slot of the open choice that decides the most cells, and how many. The axis may be -1."""
    best_axis = -1
    best_slot = -1
    most = 0.0
    for axis in range(len(statuses)):
        if statuses[axis] == LEFT:
            continue
        # Cells with a missing value count only while the axis is unconstrained, so that must be settled too.
        bonus = 0.5 if layout.has_missing[axis] and statuses[axis] == OPEN else 0.0
        # A range has a choice for each end, of two slots each.
        stride = 2 if layout.kinds[axis] == RANGE else 1
        slot = layout.offsets[axis]
        while slot < layout.offsets[axis + 1]:
            undecided = _undecided_cells(layout, node, axis, slot, cells, cell_count) + bonus
            if undecided > most:
                best_axis = axis
                best_slot = slot
                most = undecided
            slot += stride
    return best_axis, best_slot, most


@compiled_inline
def _undecided_cells(
    layout: BitsetLayout, node: Slots, axis: int, slot: int, cells: Words, cell_count: int
) -> int:
    """How many of `cells` depend on the choice at `slot`, or -1 if that choice is made."""
    first_plane = layout.starts[axis]
    position = slot - layout.offsets[axis]
    if layout.kinds[axis] == RANGE:
        if node[slot] >= node[slot + 1]:
            return -1
        if position == FIRST_MIN:
            return cell_count - count_common(cells, layout.planes[first_plane + node[slot + 1]])
        return count_common(cells, layout.planes[first_plane + node[slot] + 1])
    if layout.kinds[axis] == SUBSET:
        if node[slot] != OPEN:
            return -1
        return count_common(cells, layout.planes[first_plane + position])
    return cell_count if node[slot] == OPEN_TERM else -1


@compiled_inline
def _halving_cut(
    layout: BitsetLayout, node: Slots, axis: int, slot: int, cells: Words, cell_count: int, undecided: float
) -> int:
    """The bin below which to cut one end of a range, so that its undecided cells are most nearly halved."""
    is_last_end = slot == layout.offsets[axis] + LAST_MIN
    best_cut = 0
    least_imbalance = np.inf
    for cut in range(node[slot] + 1, node[slot + 1] + 1):
        above = count_common(cells, layout.planes[layout.starts[axis] + cut])
        beyond = above if is_last_end else cell_count - above
        imbalance = abs(beyond - undecided / 2)
        if imbalance < least_imbalance:
            best_cut = cut
            least_imbalance = imbalance
    return best_cut


@compiled_inner
def _push(search: SearchState, parent: Slots, slot: int, value: int, is_new_group: bool) -> None:
    """Put on the stack a child that differs from `parent` in one slot."""
    child = search.stack[search.counts[STACKED]]
    copy_node(parent, child)
    child[slot] = value
    child[-1] = is_new_group
    search.counts[STACKED] += 1
