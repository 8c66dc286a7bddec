"""Kernels that bound a score over all groups of a node, by interval arithmetic on its tape.

Channels are never negative, so a sum over any of the groups lies between that over the inner group and
that over the outer one. Each step of the tape then turns the intervals of its operands into its own.
"""

from __future__ import annotations

import numpy as np

from fairlogic.runtime.arrays import Floats, Indices, Words
from fairlogic.runtime.compiling import compiled_exactly, compiled_inline, compiled_inner
from fairlogic.subgroups import tapes as tp
from fairlogic.subgroups.bitsets import has_cell
from fairlogic.subgroups.nodes import INNER, MAYBE_OUT, OUTER, SURELY_OUT, BitsetLayout

# The rows of `sums`, which has a column for each channel.
LEAST_INSIDE, MOST_INSIDE, LEAST_OUTSIDE, MOST_OUTSIDE = range(4)
# The columns of `intervals`, which has a row for each step.
LOW, HIGH = range(2)


@compiled_inner
def run_tape(
    layout: BitsetLayout,
    steps: Indices,
    constants: Floats,
    sums: Floats,
    intervals: Floats,
    sets: Words,
    is_point: bool,
) -> None:
    """Fill in the interval of each step.

    With `is_point`, the sums are those of one group, and an undefined step is NaN. Otherwise a step that
    may be undefined is unbounded.
    """
    for step in range(len(steps)):
        operator = steps[step, tp.OPERATOR]
        first = steps[step, tp.FIRST]
        second = steps[step, tp.SECOND]
        if operator == tp.CONSTANT:
            low = high = constants[step]
        elif operator == tp.INSIDE:
            low = sums[LEAST_INSIDE, first]
            high = sums[MOST_INSIDE, first]
        elif operator == tp.OUTSIDE:
            low = sums[LEAST_OUTSIDE, first]
            high = sums[MOST_OUTSIDE, first]
        elif operator != tp.MEAN:
            if second == tp.NO_OPERAND:
                second = first
            left = (intervals[first, LOW], intervals[first, HIGH])
            right = (intervals[second, LOW], intervals[second, HIGH])
            low, high = apply_operator(operator, left, right, is_point)
        elif is_point:
            low = high = intervals[first, LOW] / (intervals[first, LOW] + intervals[second, LOW])
        else:
            low, high = _mean_interval(layout, steps, step, sums, intervals, sets)
        if not is_point and (np.isnan(low) or np.isnan(high)):
            low = -np.inf
            high = np.inf
        intervals[step, LOW] = low
        intervals[step, HIGH] = high


@compiled_inline
def _mean_interval(
    layout: BitsetLayout, steps: Indices, step: int, sums: Floats, intervals: Floats, sets: Words
) -> tuple[float, float]:
    """Bound hits / (hits + misses). The least share of hits is 1 less the greatest share of misses.

    Where the cells are not sorted by their means: share <= most hits / max(most hits + least misses, floor).
    """
    hits = steps[step, tp.FIRST]
    misses = steps[step, tp.SECOND]
    floor = intervals[steps[step, tp.THIRD], LOW]
    if len(layout.mean_orders) and layout.mean_orders[step, 0] >= 0:
        side = steps[hits, tp.OPERATOR]
        hit_channel = steps[hits, tp.FIRST]
        miss_channel = steps[misses, tp.FIRST]
        sure = sums[LEAST_INSIDE if side == tp.INSIDE else LEAST_OUTSIDE]
        low = 1 - _greatest_share(layout, sets, step, side, miss_channel, hit_channel, sure, floor, True)
        high = _greatest_share(layout, sets, step, side, hit_channel, miss_channel, sure, floor, False)
        return low, high
    floor = max(floor, 1e-300)
    hit_share = intervals[hits, HIGH] / max(intervals[hits, HIGH] + intervals[misses, LOW], floor)
    miss_share = intervals[misses, HIGH] / max(intervals[misses, HIGH] + intervals[hits, LOW], floor)
    return min(hit_share, 1 - miss_share), hit_share


@compiled_inner
def _greatest_share(
    layout: BitsetLayout,
    sets: Words,
    step: int,
    side: int,
    channel: int,
    other_channel: int,
    sure_sums: Floats,
    floor: float,
    is_reversed: bool,
) -> float:
    """The greatest channel / (channel + other_channel) on one side of a group, with a divisor >= `floor`.

    This is a fractional knapsack. To the cells that are surely on that side, add undecided ones, best
    first, while that raises the share or the floor is not reached.
    """
    hits = sure_sums[channel]
    size = sure_sums[channel] + sure_sums[other_channel]
    order = layout.mean_orders[step]
    for position in range(len(order)):
        cell = order[len(order) - 1 - position if is_reversed else position]
        word = cell >> 6
        if side == tp.INSIDE:
            undecided = sets[OUTER, word] & ~sets[INNER, word]
        else:
            undecided = sets[MAYBE_OUT, word] & ~sets[SURELY_OUT, word]
            undecided &= ~sets[INNER, word]
        amount = layout.amounts[cell, channel] + layout.amounts[cell, other_channel]
        if amount > 0 and has_cell(undecided, cell):
            share = layout.amounts[cell, channel] / amount
            if size > 0 and share * size <= hits:
                if size >= floor:
                    break
                amount = min(amount, floor - size)
            hits += share * amount
            size += amount
    return hits / size if size > 0 else 1.0


@compiled_exactly
def apply_operator(
    operator: int, left: tuple[float, float], right: tuple[float, float], is_point: bool
) -> tuple[float, float]:
    """The interval of `x operator y` for x in `left` = a..b and y in `right` = c..d, or NaN if undefined."""
    a, b = left
    c, d = right
    if operator == tp.SIGN:
        if np.isnan(a):
            return 0.5, 0.5
        if not is_point:
            return 0.0, 1.0
        truth = 1.0 if a >= 0 else 0.0
        return truth, truth
    if operator == tp.WALL:
        low = np.inf if b <= 0 else c
        high = np.inf if a <= 0 else d
        return low, high
    if np.isnan(a) or np.isnan(c):
        return np.nan, np.nan
    if operator == tp.ADD:
        return a + c, b + d
    if operator == tp.SUBTRACT:
        return a - d, b - c
    if operator == tp.MIN:
        return min(a, c), min(b, d)
    if operator == tp.MAX:
        return max(a, c), max(b, d)
    if operator == tp.ABS:
        return max(0.0, a, -b), max(-a, b)
    if operator == tp.ROOT:
        return np.sqrt(max(a, 0.0)), np.sqrt(max(b, 0.0))
    if operator == tp.DIVIDE:
        if c <= 0 <= d:
            return np.nan, np.nan
        return _product(a, b, 1 / d, 1 / c)
    return _product(a, b, c, d)


@compiled_inline
def _product(a: float, b: float, c: float, d: float) -> tuple[float, float]:
    """The product of a..b and c..d, whose extremes are at the corners. 0 · inf is undefined."""
    if np.isnan(a * c) or np.isnan(a * d) or np.isnan(b * c) or np.isnan(b * d):
        return np.nan, np.nan
    return min(a * c, a * d, b * c, b * d), max(a * c, a * d, b * c, b * d)
