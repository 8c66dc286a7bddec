"""The prover's kernels: depth-first branch and bound over boxes.

A counterexample makes all the sums of `factors.py` positive. In a box B, a sum is at most

    bound(B) = base + Σ over its factors of max {value(row) : the row's box meets B}.

The factors of a saturated model are added up first, and pass through `_saturated`.
B is closed when some bound is not positive. Otherwise it is split where one of those best rows ends.

On one dimension, a box has the ordered cells `low..high` and the other cells that are set in `bits`.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairlogic.provers.trees.factors import DIFFERENCE, PREMISE, SUM_COUNT, Factors
from fairlogic.provers.trees.grid import Boxes
from fairlogic.runtime.arrays import Flags, Floats, Indices, Words
from fairlogic.runtime.compiling import compiled_exactly, compiled_inline, compiled_inner

# What became of a box. A number below these names the sum that closed it.
SPLIT_LEFT_FIRST, SPLIT_RIGHT_FIRST, SURE, DOUBTFUL = range(SUM_COUNT, SUM_COUNT + 4)
OPEN = -1

# The columns of `Search.steps`, the columns of `Search.origins`, and the entries of `Search.counters`.
OUTCOME, DIMENSION, CUT = range(3)
SPLIT_DIMENSION, PARENT_LEVEL = range(2)
OPEN_COUNT, STEP_COUNT, UNSAFE_COUNT, WORK = range(4)

_MOST_PROGRESS = 1.5
_CUTS_SCORED = 6
_FEW_CUTS = 4
# A sum guides the split if its gap is within this factor of the smallest gap.
_GUIDING_FACTOR = 2.0


class BoxSearch(NamedTuple):
    """The state of a search, which `explore` can leave and resume."""

    # The open boxes; and for each, the dimension last split and its parent's level.
    stack: Boxes
    origins: Indices
    # Level after level, the factors' rows that meet the box at that depth, the best first.
    # Factor f has `alive[ends[level, f] : ends[level, f + 1]]`.
    alive: NDArray[np.int32]
    ends: Indices
    # For each box in preorder: its outcome and, if it was split, the cells of the left half.
    steps: NDArray[np.int32]
    step_bits: Words
    # The boxes that ended as SURE or DOUBTFUL.
    unsafe: Boxes
    counters: Indices
    # By dimension: whether the two inputs may differ on it.
    is_changed: Flags
    # The search stops at a box whose outcome is from SURE up to this.
    stops_up_to: int
    # A box that is still open after this many splits is given up as doubtful.
    deepest: int


class SplitScratch(NamedTuple):
    """Working arrays for choosing a split.

    A stair is a factor's row that reaches cells of a dimension which no better row does. Only stairs
    can be the best row of a half.
    """

    # By sum.
    bounds: Floats
    is_guiding: Flags
    gaps: Floats
    drops: Floats
    # Staircase i belongs to `stair_factors[i]`, and is `stairs[stair_ends[i] : stair_ends[i + 1]]`.
    stairs: Indices
    stair_ends: Indices
    stair_factors: Indices
    # By candidate split: its left half's last ordered cell and other cells, and how promising it is.
    cuts: Indices
    cut_bits: Words
    cut_weights: Floats
    # One set of unordered cells each.
    unseen_bits: Words
    right_bits: Words


# Sets of cells.


@compiled_inline
def _meets(factors: Factors, row: int, dimension: int, low: int, high: int, bits: Words) -> bool:
    """Whether the row has any of these cells."""
    if max(low, factors.low[dimension, row]) <= min(high, factors.high[dimension, row]):
        return True
    common = np.uint64(0)
    for word in range(len(bits)):
        common |= bits[word] & factors.bits[dimension, row, word]
    return bool(common)


@compiled_inline
def _covers(factors: Factors, row: int, dimension: int, low: int, high: int, bits: Words) -> bool:
    """Whether the row has all of these cells."""
    if low <= high and (factors.low[dimension, row] > low or factors.high[dimension, row] < high):
        return False
    uncovered = np.uint64(0)
    for word in range(len(bits)):
        uncovered |= bits[word] & ~factors.bits[dimension, row, word]
    return not uncovered


@compiled_exactly
def keep_meeting(
    factors: Factors, rows: NDArray[np.int32], dimension: int, low: int, high: int, bits: Words
) -> int:
    """Move to the front the rows that have any of these cells. Returns how many there are."""
    kept = 0
    for index in range(len(rows)):
        rows[kept] = rows[index]
        kept += _meets(factors, rows[index], dimension, low, high, bits)
    return kept


@compiled_inline
def _are_equal(first: Words, second: Words) -> bool:
    differences = np.uint64(0)
    for word in range(len(first)):
        differences |= first[word] ^ second[word]
    return not differences


@compiled_inline
def _cells_on(boxes: Boxes, index: int, dimension: int) -> tuple[int, int, Words]:
    return boxes.low[index, dimension], boxes.high[index, dimension], boxes.bits[index, dimension]


@compiled_inner
def _copy_box(source: Boxes, index: int, target: Boxes, place: int) -> None:
    for dimension in range(source.low.shape[1]):
        target.low[place, dimension] = source.low[index, dimension]
        target.high[place, dimension] = source.high[index, dimension]
        for word in range(source.bits.shape[2]):
            target.bits[place, dimension, word] = source.bits[index, dimension, word]


# Bounding the box at `top` of the stack. It differs from its parent on one dimension, so only that is tested.


@compiled_inline
def _saturated(total: int, limit: float, kind: int) -> int:
    """At least limit·tanh(total / limit). That rises no faster than the total, which bounds a difference."""
    if kind == DIFFERENCE:
        return max(total, 0)
    return int(limit * (math.tanh(total / limit) + 1e-12)) + 2


@compiled_inner
def _closing_sum(factors: Factors, search: BoxSearch, top: int, bounds: Floats) -> int:
    """The first sum with bound(B) <= 0; or else OPEN, with `bounds` filled in.

    A factor with no row left closes the box too, and so do differences of which none is positive.
    """
    dimension = search.origins[top, SPLIT_DIMENSION]
    level = search.origins[top, PARENT_LEVEL]
    low, high, bits = _cells_on(search.stack, top, dimension)
    factor = 0
    for kind in range(SUM_COUNT):
        bound = factors.bases[kind]
        largest = 0
        within_model = 0
        first_factor = factor
        while factor < len(factors.sum_of) and factors.sum_of[factor] == kind:
            at = search.ends[level, factor]
            end = search.ends[level, factor + 1]
            while at < end and not _meets(factors, search.alive[at], dimension, low, high, bits):
                at += 1
            if at == end:
                return kind
            value = factors.value[search.alive[at]]
            if factors.limits[factor]:
                within_model += value
                if factors.ends_model[factor]:
                    bound += _saturated(within_model, factors.limits[factor], kind)
                    within_model = 0
            else:
                bound += value
            largest = max(largest, value)
            factor += 1
        has_factors = factor > first_factor
        lacks_a_difference = kind == DIFFERENCE and factors.needs_a_difference and largest <= 0
        if has_factors and (bound <= 0 or lacks_a_difference):
            return kind
        bounds[kind] = bound
    return OPEN


@compiled_inner
def _keep_alive(factors: Factors, search: BoxSearch, top: int) -> None:
    """Write the parent's rows that still meet the box as the next level."""
    dimension = search.origins[top, SPLIT_DIMENSION]
    level = search.origins[top, PARENT_LEVEL]
    low, high, bits = _cells_on(search.stack, top, dimension)
    alive = search.alive
    ends = search.ends
    kept = ends[level, -1]
    for factor in range(len(factors.sum_of)):
        ends[level + 1, factor] = kept
        for at in range(ends[level, factor], ends[level, factor + 1]):
            # Always write, and advance only on a match: a branch here could not be predicted.
            alive[kept] = alive[at]
            kept += _meets(factors, alive[at], dimension, low, high, bits)
    ends[level + 1, -1] = kept
    search.counters[WORK] += ends[level, -1] - ends[level, 0]


@compiled_inner
def _is_sure(factors: Factors, search: BoxSearch, top: int, level: int) -> bool:
    """Whether every pair in the box is a counterexample.

    It is when the premises hold all over it, and base + Σ min value(row) > band for each other sum.
    """
    lowest = 0
    within_model = 0
    for factor in range(len(factors.sum_of)):
        kind = factors.sum_of[factor]
        if kind == PREMISE:
            best_row = search.alive[search.ends[level, factor]]
            for dimension in range(search.stack.low.shape[1]):
                low, high, bits = _cells_on(search.stack, top, dimension)
                if not _covers(factors, best_row, dimension, low, high, bits):
                    return False
            continue
        value = factors.value[search.alive[search.ends[level, factor + 1] - 1]]
        if factors.limits[factor]:
            within_model += value
            if factors.ends_model[factor]:
                lowest += _saturated(within_model, factors.limits[factor], kind)
                within_model = 0
        else:
            lowest += value
        if factor + 1 == len(factors.sum_of) or factors.sum_of[factor + 1] != kind:
            is_implied = kind == DIFFERENCE and not factors.has_own_gap
            if not is_implied and factors.bases[kind] + lowest <= factors.band:
                return False
            lowest = 0
    return True


# Choosing a split.


@compiled_inner
def _build_stairs(
    factors: Factors, search: BoxSearch, scratch: SplitScratch, top: int, level: int, dimension: int
) -> int:
    """List the stairs of each guiding factor whose best row ends inside the box. Returns how many do."""
    low, high, bits = _cells_on(search.stack, top, dimension)
    unseen = scratch.unseen_bits
    staircases = 0
    stair_count = 0
    for factor in range(len(factors.sum_of)):
        at = search.ends[level, factor]
        end = search.ends[level, factor + 1]
        if not scratch.is_guiding[factors.sum_of[factor]]:
            continue
        if _covers(factors, search.alive[at], dimension, low, high, bits):
            continue
        # The stairs so far reach from `lowest` to `highest`, and all other cells but `unseen`.
        lowest = 1 << 30
        highest = -1
        any_unseen = np.uint64(1)
        for word in range(len(bits)):
            unseen[word] = bits[word]
        while at < end and (any_unseen or (low <= high and (lowest > low or highest < high))):
            row = search.alive[at]
            at += 1
            row_low = max(low, factors.low[dimension, row])
            row_high = min(high, factors.high[dimension, row])
            is_stair = row_low <= row_high and (row_low < lowest or row_high > highest)
            if is_stair:
                lowest = min(lowest, row_low)
                highest = max(highest, row_high)
            any_unseen = np.uint64(0)
            for word in range(len(bits)):
                is_stair |= bool(unseen[word] & factors.bits[dimension, row, word])
                unseen[word] &= ~factors.bits[dimension, row, word]
                any_unseen |= unseen[word]
            scratch.stairs[stair_count] = row
            stair_count += is_stair
        search.counters[WORK] += at - search.ends[level, factor]
        scratch.stair_factors[staircases] = factor
        staircases += 1
        scratch.stair_ends[staircases] = stair_count
    return staircases


@compiled_inline
def _cut_beside(factors: Factors, row: int, dimension: int, low: int, high: int) -> tuple[int, bool]:
    """The cut of `low..high` at an end of the row, and whether the row lies in the right half."""
    row_low = max(low, factors.low[dimension, row])
    row_high = min(high, factors.high[dimension, row])
    if row_low > row_high:
        # The row has only unordered cells, so any ordered ones go to the other half.
        return high, low <= high
    if row_low > low:
        return row_low - 1, True
    return row_high, False


@compiled_inner
def _list_cuts(
    factors: Factors, search: BoxSearch, scratch: SplitScratch, top: int, dimension: int, staircases: int
) -> int:
    """List the distinct splits at the ends of the best rows. Returns how many there are.

    weight = Σ (top stair's value - next stair's value) / bound, over the factors that propose the split.
    """
    low, high, bits = _cells_on(search.stack, top, dimension)
    cut_bits = scratch.cut_bits
    cut_count = 0
    for index in range(staircases):
        first = scratch.stair_ends[index]
        best_row = scratch.stairs[first]
        next_row = scratch.stairs[min(first + 1, scratch.stair_ends[index + 1] - 1)]
        cut, is_right = _cut_beside(factors, best_row, dimension, low, high)
        for word in range(len(bits)):
            left_bits = factors.bits[dimension, best_row, word]
            if is_right:
                left_bits = ~left_bits
            cut_bits[cut_count, word] = bits[word] & left_bits
        scratch.cuts[cut_count] = cut
        scratch.cut_weights[cut_count] = 0.0
        # The new entry is a sentinel: the scan stops there unless an equal split is listed already.
        place = 0
        while scratch.cuts[place] != cut or not _are_equal(cut_bits[place], cut_bits[cut_count]):
            place += 1
        drop = factors.value[best_row] - factors.value[next_row]
        bound = scratch.bounds[factors.sum_of[scratch.stair_factors[index]]]
        scratch.cut_weights[place] += 1e-9 + drop / bound
        if place == cut_count:
            cut_count += 1
    return cut_count


@compiled_inner
def _progress(
    factors: Factors, scratch: SplitScratch, dimension: int, staircases: int, low: int, high: int, bits: Words
) -> float:
    """How near a half with these cells comes to closing: max over sums of 1 - bound(half) / bound(B).

    At 1 it closes. The result is capped at 1.5.
    """
    for kind in range(SUM_COUNT):
        scratch.drops[kind] = 0.0
    for index in range(staircases):
        at = scratch.stair_ends[index]
        end = scratch.stair_ends[index + 1]
        best_row = scratch.stairs[at]
        while at < end and not _meets(factors, scratch.stairs[at], dimension, low, high, bits):
            at += 1
        if at == end:
            return _MOST_PROGRESS
        kind = factors.sum_of[scratch.stair_factors[index]]
        scratch.drops[kind] += factors.value[best_row] - factors.value[scratch.stairs[at]]
    progress = 0.0
    for kind in range(PREMISE):
        if scratch.drops[kind]:
            progress = max(progress, scratch.drops[kind] / scratch.bounds[kind])
    return min(_MOST_PROGRESS, progress)


@compiled_inline
def _take_heaviest(weights: Floats, count: int) -> int:
    """The place of the largest of the first `count` weights, which is then struck out."""
    heaviest = 0
    for index in range(count):
        if weights[index] > weights[heaviest]:
            heaviest = index
    weights[heaviest] = -1.0
    return heaviest


@compiled_inline
def _write_split(search: BoxSearch, dimension: int, cut: int, left_bits: Words, is_left_first: bool) -> None:
    step = search.counters[STEP_COUNT]
    search.steps[step, OUTCOME] = SPLIT_LEFT_FIRST if is_left_first else SPLIT_RIGHT_FIRST
    search.steps[step, DIMENSION] = dimension
    search.steps[step, CUT] = cut
    for word in range(len(left_bits)):
        search.step_bits[step, word] = left_bits[word]


@compiled_inner
def _write_best_split(
    factors: Factors, search: BoxSearch, scratch: SplitScratch, top: int, level: int
) -> bool:
    """Write as the next step the split that maximises a·b + 0.3·(a + b)², for the halves' progress a and b.

    False if the best row of every guiding factor holds the whole box.
    """
    right_bits = scratch.right_bits
    best_score = -1.0
    for dimension in range(search.stack.low.shape[1]):
        low, high, bits = _cells_on(search.stack, top, dimension)
        staircases = _build_stairs(factors, search, scratch, top, level, dimension)
        cut_count = _list_cuts(factors, search, scratch, top, dimension, staircases)
        scored = min(cut_count, _CUTS_SCORED)
        search.counters[WORK] += len(factors.sum_of) + staircases * (4 * scored + cut_count // 2)
        for _ in range(scored):
            chosen = _take_heaviest(scratch.cut_weights, cut_count)
            cut = scratch.cuts[chosen]
            left_bits = scratch.cut_bits[chosen]
            for word in range(len(bits)):
                right_bits[word] = bits[word] & ~left_bits[word]
            left = _progress(factors, scratch, dimension, staircases, low, cut, left_bits)
            right = _progress(factors, scratch, dimension, staircases, cut + 1, high, right_bits)
            score = left * right + 0.3 * (left + right) ** 2
            if search.is_changed[dimension] and cut_count <= _FEW_CUTS:
                # Until both inputs' values are known, their differences bound nothing.
                score += 10.0
            if score > best_score:
                best_score = score
                # The harder half goes first, since it is the likelier to hold a counterexample.
                _write_split(search, dimension, cut, left_bits, left <= right)
    return best_score >= 0


@compiled_inline
def _mark_guiding_sums(factors: Factors, search: BoxSearch, scratch: SplitScratch, level: int) -> None:
    """Mark the premises, and the sums nearest to closing the box: gap = bound / (bound - lowest sum)."""
    # One array holds the lowest sums, and then the gaps.
    lowest = scratch.gaps
    for kind in range(SUM_COUNT):
        lowest[kind] = factors.bases[kind]
    for factor in range(len(factors.sum_of)):
        worst_row = search.alive[search.ends[level, factor + 1] - 1]
        lowest[factors.sum_of[factor]] += factors.value[worst_row]
    smallest_gap = np.inf
    for kind in range(PREMISE):
        scratch.gaps[kind] = scratch.bounds[kind] / max(1.0, scratch.bounds[kind] - lowest[kind])
        smallest_gap = min(smallest_gap, scratch.gaps[kind])
    for kind in range(SUM_COUNT):
        scratch.is_guiding[kind] = kind == PREMISE or scratch.gaps[kind] <= _GUIDING_FACTOR * smallest_gap


@compiled_inner
def _choose_split(factors: Factors, search: BoxSearch, scratch: SplitScratch, top: int, level: int) -> bool:
    """Write a split for the guiding sums or, failing that, for all. False if there is none."""
    _mark_guiding_sums(factors, search, scratch, level)
    if _write_best_split(factors, search, scratch, top, level):
        return True
    for kind in range(SUM_COUNT):
        scratch.is_guiding[kind] = True
    return _write_best_split(factors, search, scratch, top, level)


# The search.


@compiled_inner
def _push_halves(search: BoxSearch, top: int, level: int) -> None:
    """Replace the box by the halves of the split just written, with the one that goes first on top."""
    stack = search.stack
    step = search.counters[STEP_COUNT]
    dimension = search.steps[step, DIMENSION]
    cut = search.steps[step, CUT]
    _copy_box(stack, top, stack, top + 1)
    if search.steps[step, OUTCOME] == SPLIT_LEFT_FIRST:
        left = top + 1
        right = top
    else:
        left = top
        right = top + 1
    stack.high[left, dimension] = min(cut, stack.high[left, dimension])
    stack.low[right, dimension] = max(cut + 1, stack.low[right, dimension])
    for word in range(stack.bits.shape[2]):
        stack.bits[left, dimension, word] &= search.step_bits[step, word]
        stack.bits[right, dimension, word] &= ~search.step_bits[step, word]
    for half in (top, top + 1):
        search.origins[half, SPLIT_DIMENSION] = dimension
        search.origins[half, PARENT_LEVEL] = level
    search.counters[OPEN_COUNT] = top + 2


@compiled_inline
def _is_full(search: BoxSearch, level: int) -> bool:
    """Whether a box at this level might overflow one of the search's arrays."""
    parent_end = search.ends[level - 1, -1]
    parent_rows = parent_end - search.ends[level - 1, 0]
    return bool(
        level + 1 >= len(search.ends)
        or parent_end + parent_rows >= len(search.alive)
        or search.counters[STEP_COUNT] == len(search.steps)
        or search.counters[UNSAFE_COUNT] == len(search.unsafe.low)
    )


@compiled_inline
def _settle(factors: Factors, search: BoxSearch, scratch: SplitScratch, top: int, level: int) -> int:
    """Close the box, split it or give it up. Returns its outcome."""
    closing_sum = _closing_sum(factors, search, top, scratch.bounds)
    if closing_sum != OPEN:
        return closing_sum
    _keep_alive(factors, search, top)
    if _is_sure(factors, search, top, level):
        return SURE
    if level > search.deepest or not _choose_split(factors, search, scratch, top, level):
        return DOUBTFUL
    _push_halves(search, top, level)
    return int(search.steps[search.counters[STEP_COUNT], OUTCOME])


@compiled_exactly
def explore(factors: Factors, search: BoxSearch, scratch: SplitScratch, work: int) -> bool:
    """Settle open boxes until none is left, or the work done reaches `work`.

    False if the search cannot go on: it has stopped at a counterexample, or an array is full.
    """
    counters = search.counters
    while counters[OPEN_COUNT] and counters[WORK] < work:
        top = counters[OPEN_COUNT] - 1
        level = search.origins[top, PARENT_LEVEL] + 1
        if _is_full(search, level):
            return False
        counters[OPEN_COUNT] = top
        counters[WORK] += 4 * len(factors.sum_of) + 100
        outcome = _settle(factors, search, scratch, top, level)
        search.steps[counters[STEP_COUNT], OUTCOME] = outcome
        counters[STEP_COUNT] += 1
        if outcome >= SURE:
            _copy_box(search.stack, top, search.unsafe, counters[UNSAFE_COUNT])
            counters[UNSAFE_COUNT] += 1
        if SURE <= outcome <= search.stops_up_to:
            return False
    return True
