"""The region oracle: branch and bound over boxes.

In a box, a sum is at most its base plus the value of each factor's best box that meets it. A box is closed
when that is not positive. Otherwise it is split where one of those best boxes ends. With a and b the
largest share of a sum's slack that each half loses, capped at 1.5, the split maximises a·b + 0.3·(a + b)².
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairlogic.runtime.arrays import Flags, Floats, Indices, Words
from fairlogic.runtime.compiling import compiled_exactly, compiled_inline
from fairlogic.trees.factors import DIFFERENCE, HIGH, LOW, PREMISE, Factors
from fairlogic.trees.grid import Boxes

Small = NDArray[np.int32]
# What a step of the search was, if not one of the four sums that closed its box.
SPLIT_LEFT_FIRST, SPLIT_RIGHT_FIRST, SURE, DOUBTFUL = 4, 5, 6, 7
HEIGHT, STEPS, FOUND, WORK = range(4)
_CAP, _CANDIDATES, _FEW_CUTS, _HOPE = 1.5, 6, 4, 2.0


class Search(NamedTuple):
    """Stack entry i has box i, the dimension last split, and its parent's level in `alive` and `ends`.

    `alive` holds, level after level, the factors' boxes that meet the search's; `ends[level]` delimits them.
    `steps` has for each box in preorder what became of it, then the dimension and cut of its split.
    """

    stack: Boxes
    origins: Indices
    alive: Small
    ends: Indices
    steps: Small
    step_bits: Words
    found: Boxes
    tally: Indices
    is_changed: Flags
    goes_on_when_sure: bool
    # A box that is still open after this many splits is given up as doubtful.
    deepest: int


class Room(NamedTuple):
    """Scratch. A stair is a factor's box that reaches cells of a dimension which no better one does."""

    slacks: Floats
    # The sums that guide the next split, and the lowest that each can be.
    is_hopeful: Flags
    floors: Floats
    stairs: Indices
    stair_ends: Indices
    stair_factors: Indices
    cuts: Indices
    cut_bits: Words
    cut_weights: Floats
    masks: Words
    drops: Floats


@compiled_inline
def _meets(factors: Factors, row: int, dimension: int, low: int, high: int, bits: Words) -> bool:
    if max(low, factors.low[dimension, row]) <= min(high, factors.high[dimension, row]):
        return True
    common = np.uint64(0)
    for word in range(len(bits)):
        common |= bits[word] & factors.bits[dimension, row, word]
    return bool(common)


@compiled_inline
def _covers(factors: Factors, row: int, dimension: int, low: int, high: int, bits: Words) -> bool:
    if low <= high and (factors.low[dimension, row] > low or factors.high[dimension, row] < high):
        return False
    rest = np.uint64(0)
    for word in range(len(bits)):
        rest |= bits[word] & ~factors.bits[dimension, row, word]
    return not rest


@compiled_exactly
def _closing_sum(factors: Factors, search: Search, top: int, slacks: Floats) -> int:
    """The sum that closes the box, or -1. Differences also close it when none is positive."""
    (dimension, level), stack = (search.origins[top, 0], search.origins[top, 1]), search.stack
    low, high, bits = stack.low[top, dimension], stack.high[top, dimension], stack.bits[top, dimension]
    factor = 0
    for kind in range(4):
        total, largest, first = factors.bases[kind], 0, factor
        while factor < len(factors.sum_of) and factors.sum_of[factor] == kind:
            at, end = search.ends[level, factor], search.ends[level, factor + 1]
            while at < end and not _meets(factors, search.alive[at], dimension, low, high, bits):
                at += 1
            if at == end:
                return kind
            value = factors.value[search.alive[at]]
            total, largest, factor = total + value, max(largest, value), factor + 1
        if factor > first and (total <= 0 or (kind == DIFFERENCE and largest <= 0)):
            return kind
        slacks[kind] = total
    return -1


@compiled_exactly
def _keep_alive(factors: Factors, search: Search, top: int) -> None:
    (dimension, level), stack = (search.origins[top, 0], search.origins[top, 1]), search.stack
    low, high, bits = stack.low[top, dimension], stack.high[top, dimension], stack.bits[top, dimension]
    alive, ends, kept = search.alive, search.ends, search.ends[level, -1]
    for factor in range(len(factors.sum_of)):
        ends[level + 1, factor] = kept
        for at in range(ends[level, factor], ends[level, factor + 1]):
            alive[kept] = alive[at]
            kept += _meets(factors, alive[at], dimension, low, high, bits)
    ends[level + 1, -1] = kept
    search.tally[WORK] += ends[level, -1] - ends[level, 0]


@compiled_exactly
def _is_sure(factors: Factors, search: Search, top: int, level: int) -> bool:
    """Whether every pair in the box is a counterexample."""
    high_sum, low_sum, stack = factors.bases[HIGH], factors.bases[LOW], search.stack
    has_high = has_low = False
    for factor in range(len(factors.sum_of)):
        kind, worst = factors.sum_of[factor], search.alive[search.ends[level, factor + 1] - 1]
        high_sum, has_high = high_sum + factors.value[worst] * (kind == HIGH), has_high or kind == HIGH
        low_sum, has_low = low_sum + factors.value[worst] * (kind == LOW), has_low or kind == LOW
        for dimension in range(stack.low.shape[1] if kind == PREMISE else 0):
            best = search.alive[search.ends[level, factor]]
            if not _covers(
                factors,
                best,
                dimension,
                stack.low[top, dimension],
                stack.high[top, dimension],
                stack.bits[top, dimension],
            ):
                return False
    return (not has_high or high_sum > factors.band) and (not has_low or low_sum > factors.band)


@compiled_exactly
def _build_stairs(factors: Factors, search: Search, room: Room, top: int, level: int, dimension: int) -> int:
    """For each factor whose best box ends inside this dimension. Returns how many there are."""
    low, high, bits = (
        search.stack.low[top, dimension],
        search.stack.high[top, dimension],
        search.stack.bits[top, dimension],
    )
    count, used, unseen = 0, 0, room.masks[0]
    for factor in range(len(factors.sum_of)):
        at, end = search.ends[level, factor], search.ends[level, factor + 1]
        if not room.is_hopeful[factors.sum_of[factor]] or _covers(
            factors, search.alive[at], dimension, low, high, bits
        ):
            continue
        lowest, highest, rest = 1 << 30, -1, np.uint64(1)
        for word in range(len(bits)):
            unseen[word] = bits[word]
        while at < end and (rest or (low <= high and (lowest > low or highest < high))):
            row, at, rest = search.alive[at], at + 1, np.uint64(0)
            own_low, own_high = max(low, factors.low[dimension, row]), min(high, factors.high[dimension, row])
            is_stair = own_low <= own_high and (own_low < lowest or own_high > highest)
            lowest, highest = (
                (min(lowest, own_low), max(highest, own_high)) if is_stair else (lowest, highest)
            )
            for word in range(len(bits)):
                is_stair |= bool(unseen[word] & factors.bits[dimension, row, word])
                unseen[word] &= ~factors.bits[dimension, row, word]
                rest |= unseen[word]
            room.stairs[used], used = row, used + is_stair
        search.tally[WORK] += at - search.ends[level, factor]
        room.stair_factors[count], room.stair_ends[count + 1], count = factor, used, count + 1
    return count


@compiled_exactly
def _list_cuts(factors: Factors, search: Search, room: Room, top: int, dimension: int, count: int) -> int:
    """The distinct splits at the ends of the best boxes, each weighed by what lies one stair down."""
    low, high, bits = (
        search.stack.low[top, dimension],
        search.stack.high[top, dimension],
        search.stack.bits[top, dimension],
    )
    cuts = 0
    for index in range(count):
        first = room.stair_ends[index]
        row, below = room.stairs[first], room.stairs[min(first + 1, room.stair_ends[index + 1] - 1)]
        own_low, own_high = max(low, factors.low[dimension, row]), min(high, factors.high[dimension, row])
        is_right = low < own_low <= own_high or (low <= high and own_low > own_high)
        cut = high if own_low > own_high else own_low - 1 if is_right else own_high
        for word in range(len(bits)):
            own = factors.bits[dimension, row, word]
            room.cut_bits[cuts, word] = bits[word] & (~own if is_right else own)
        same, room.cuts[cuts], room.cut_weights[cuts] = 0, cut, 0.0
        while room.cuts[same] != cut or not _are_equal(room.cut_bits[same], room.cut_bits[cuts]):
            same += 1
        room.cut_weights[same] += (
            1e-9
            + (factors.value[row] - factors.value[below])
            / room.slacks[factors.sum_of[room.stair_factors[index]]]
        )
        cuts += same == cuts
    return cuts


@compiled_inline
def _are_equal(first: Words, second: Words) -> bool:
    differences = np.uint64(0)
    for word in range(len(first)):
        differences |= first[word] ^ second[word]
    return not differences


@compiled_exactly
def _progress(
    factors: Factors, room: Room, dimension: int, count: int, low: int, high: int, bits: Words
) -> float:
    """The largest share of its slack that a sum loses in this part of the dimension."""
    for kind in range(4):
        room.drops[kind] = 0.0
    for index in range(count):
        at, end = room.stair_ends[index], room.stair_ends[index + 1]
        best = room.stairs[at]
        while at < end and not _meets(factors, room.stairs[at], dimension, low, high, bits):
            at += 1
        if at == end:
            return _CAP
        room.drops[factors.sum_of[room.stair_factors[index]]] += (
            factors.value[best] - factors.value[room.stairs[at]]
        )
    progress = 0.0
    for kind in range(PREMISE):
        progress = max(progress, room.drops[kind] / room.slacks[kind] if room.drops[kind] else 0.0)
    return min(_CAP, progress)


@compiled_exactly
def _choose_split(factors: Factors, search: Search, room: Room, top: int, level: int) -> bool:
    """Writes the split as the next step. False if the best boxes all hold the whole box."""
    stack, step, best, right_bits = search.stack, search.tally[STEPS], -1.0, room.masks[1]
    for dimension in range(stack.low.shape[1]):
        low, high, bits = stack.low[top, dimension], stack.high[top, dimension], stack.bits[top, dimension]
        count = _build_stairs(factors, search, room, top, level, dimension)
        cuts = _list_cuts(factors, search, room, top, dimension, count)
        search.tally[WORK] += len(factors.sum_of) + count * (4 * min(cuts, _CANDIDATES) + cuts // 2)
        for _ in range(min(cuts, _CANDIDATES)):
            chosen = 0
            for index in range(cuts):
                chosen = index if room.cut_weights[index] > room.cut_weights[chosen] else chosen
            cut, room.cut_weights[chosen] = room.cuts[chosen], -1.0
            for word in range(len(bits)):
                right_bits[word] = bits[word] & ~room.cut_bits[chosen, word]
            a = _progress(factors, room, dimension, count, low, cut, room.cut_bits[chosen])
            b = _progress(factors, room, dimension, count, cut + 1, high, right_bits)
            # Until both inputs' values are known, their differences bound nothing.
            score = a * b + 0.3 * (a + b) ** 2 + 10.0 * (search.is_changed[dimension] and cuts <= _FEW_CUTS)
            if score > best:
                best, search.steps[step, 1], search.steps[step, 2] = score, dimension, cut
                search.steps[step, 0] = SPLIT_LEFT_FIRST if a <= b else SPLIT_RIGHT_FIRST
                for word in range(len(bits)):
                    search.step_bits[step, word] = room.cut_bits[chosen, word]
    return best >= 0


@compiled_exactly
def _split(factors: Factors, search: Search, room: Room, top: int, level: int) -> bool:
    """By the sums that are nearest to closing the box, for the range that they span; or else by all."""
    for kind in range(4):
        room.floors[kind], room.is_hopeful[kind] = factors.bases[kind], False
    for factor in range(len(factors.sum_of)):
        room.floors[factors.sum_of[factor]] += factors.value[search.alive[search.ends[level, factor + 1] - 1]]
    nearest = np.inf
    for kind in range(PREMISE):
        room.floors[kind] = room.slacks[kind] / max(1.0, room.slacks[kind] - room.floors[kind])
        nearest = min(nearest, room.floors[kind])
    for kind in range(4):
        room.is_hopeful[kind] = kind == PREMISE or room.floors[kind] <= _HOPE * nearest
    for _ in range(2):
        if _choose_split(factors, search, room, top, level):
            return True
        for kind in range(4):
            room.is_hopeful[kind] = True
    return False


@compiled_exactly
def _copy_box(source: Boxes, index: int, target: Boxes, place: int) -> None:
    for dimension in range(source.low.shape[1]):
        target.low[place, dimension], target.high[place, dimension] = (
            source.low[index, dimension],
            source.high[index, dimension],
        )
        for word in range(source.bits.shape[2]):
            target.bits[place, dimension, word] = source.bits[index, dimension, word]


@compiled_exactly
def _push_halves(search: Search, top: int, level: int) -> None:
    stack, step = search.stack, search.tally[STEPS]
    dimension, cut = search.steps[step, 1], search.steps[step, 2]
    _copy_box(stack, top, stack, top + 1)
    left, right = (top + 1, top) if search.steps[step, 0] == SPLIT_LEFT_FIRST else (top, top + 1)
    stack.high[left, dimension], stack.low[right, dimension] = (
        min(cut, stack.high[left, dimension]),
        max(cut + 1, stack.low[right, dimension]),
    )
    for word in range(stack.bits.shape[2]):
        stack.bits[left, dimension, word] &= search.step_bits[step, word]
        stack.bits[right, dimension, word] &= ~search.step_bits[step, word]
    for entry in (top, top + 1):
        search.origins[entry, 0], search.origins[entry, 1] = dimension, level
    search.tally[HEIGHT] = top + 2


@compiled_exactly
def explore(factors: Factors, search: Search, room: Room, work: int) -> bool:
    """True once no box is open or `work` is done; False if something is found or full."""
    tally = search.tally
    while tally[HEIGHT] and tally[WORK] < work:
        top, step = tally[HEIGHT] - 1, tally[STEPS]
        level = search.origins[top, 1] + 1
        is_deep = level + 1 >= len(search.ends) or 2 * search.ends[level - 1, -1] - search.ends[
            level - 1, 0
        ] >= len(search.alive)
        if is_deep or step == len(search.steps) or tally[FOUND] == len(search.found.low):
            return False
        tally[HEIGHT], tally[WORK] = top, tally[WORK] + 4 * len(factors.sum_of) + 100
        outcome = _closing_sum(factors, search, top, room.slacks)
        if outcome < 0:
            _keep_alive(factors, search, top)
            outcome = SURE if _is_sure(factors, search, top, level) else DOUBTFUL
        if outcome == DOUBTFUL and level <= search.deepest and _split(factors, search, room, top, level):
            _push_halves(search, top, level)
            outcome = search.steps[step, 0]
        search.steps[step, 0], tally[STEPS] = outcome, step + 1
        if outcome >= SURE:
            _copy_box(search.stack, top, search.found, tally[FOUND])
            tally[FOUND] += 1
        if outcome == SURE and not search.goes_on_when_sure:
            return False
    return True
