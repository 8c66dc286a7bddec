"""Looks for counterexamples by coordinate ascent, which settles most queries long before a proof would.

A point has a cell on each dimension of both inputs, and

    height(point) = min(how far each input's sum is inside its window, HIGH's sum - LOW's sum - gap).

It is a counterexample when that is above `band`, the margin for rounding. One walk down each tree gives the
heights along a whole dimension.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairlogic.provers.trees.factors import HIGH, LOW
from fairlogic.provers.trees.grid import Boxes
from fairlogic.runtime.arrays import Flags, Floats, Indices, Words
from fairlogic.runtime.compiling import compiled_exactly, compiled_inline, compiled_inner

# The columns of `Forest.nodes`. A child is picked as `RIGHT - goes_left`, which needs no branch.
AXIS, CUT, LEFT, RIGHT = range(4)
_SWEEPS = 4


class Forest(NamedTuple):
    """A tree ensemble whose splits are in terms of a grid's cells."""

    roots: Indices
    # Where the trees of each saturated model start, and where the last ends; and each model's limit.
    model_edges: Indices
    limits: Floats
    # By node. A leaf has a negative axis. A split sends left the ordered cells up to its cut, and `bits`.
    nodes: NDArray[np.int32]
    bits: Words
    value: Floats
    # By dimension: how many of its cells are ordered, and where they start in a row of all cells.
    ordered: Indices
    offsets: Indices
    # `views[side, axis]` is the dimension on which that input has the axis.
    views: Indices
    # The inputs that the obligation is about: HIGH, LOW or both.
    sides: Indices
    # By input, the two ends of its window; those of LOW are negated, as its sums are.
    windows: Floats
    gap: float


class ClimbScratch(NamedTuple):
    """Working arrays: the stack of a walk down one tree, and sums along one dimension.

    There is a row of sums for each input, and one for a saturated model.
    """

    stack: Indices
    stack_bits: Words
    sums: Floats
    # One number: how many splits have been walked through.
    visits: Indices


@compiled_inline
def _has(words: Words, bit: int) -> bool:
    return bool(words[bit >> 6] >> np.uint64(bit & 63) & np.uint64(1))


@compiled_inline
def _put(stack: Indices, top: int, node: int, second: int, third: int) -> None:
    stack[top, 0] = node
    stack[top, 1] = second
    stack[top, 2] = third


@compiled_inline
def _get(stack: Indices, top: int) -> tuple[int, int, int]:
    return stack[top, 0], stack[top, 1], stack[top, 2]


@compiled_inline
def _first_undecided(forest: Forest, box: Boxes, node: int) -> int:
    """The first node from here down that is a leaf, or that sends some of the box each way."""
    while forest.nodes[node, AXIS] >= 0:
        axis = forest.nodes[node, AXIS]
        cut = forest.nodes[node, CUT]
        low = box.low[0, axis]
        high = box.high[0, axis]
        goes_left = low <= min(cut, high)
        goes_right = max(cut + 1, low) <= high
        for word in range(box.bits.shape[2]):
            goes_left |= bool(box.bits[0, axis, word] & forest.bits[node, word])
            goes_right |= bool(box.bits[0, axis, word] & ~forest.bits[node, word])
        if goes_left and goes_right:
            break
        node = forest.nodes[node, RIGHT - goes_left]
    return node


@compiled_exactly
def skip_decided(
    forest: Forest, box: Boxes, nodes: NDArray[np.int32], roots: Indices, stack: Indices
) -> None:
    """Link `nodes` and `roots`, copies of the forest's, past the splits that send all of the box one way."""
    for tree in range(len(roots)):
        top = 0
        _put(stack, top, forest.roots[tree], -1, 0)
        while top >= 0:
            child, parent, link = _get(stack, top)
            top -= 1
            node = _first_undecided(forest, box, child)
            if parent < 0:
                roots[tree] = node
            else:
                nodes[parent, link] = node
            if forest.nodes[node, AXIS] >= 0:
                _put(stack, top + 1, forest.nodes[node, LEFT], node, LEFT)
                _put(stack, top + 2, forest.nodes[node, RIGHT], node, RIGHT)
                top += 2


@compiled_inline
def _goes_left(forest: Forest, node: int, dimension: int, cell: int) -> bool:
    bit = cell - forest.ordered[dimension]
    if bit < 0:
        return bool(cell <= forest.nodes[node, CUT])
    return _has(forest.bits[node], bit)


@compiled_inline
def _divide_bits(forest: Forest, node: int, stack_bits: Words, top: int, is_whole: bool) -> None:
    """Leave at `top` the unordered cells that the node sends right, and above it those sent left."""
    for word in range(stack_bits.shape[1]):
        cells = ~np.uint64(0) if is_whole else stack_bits[top, word]
        stack_bits[top, word] = cells & ~forest.bits[node, word]
        stack_bits[top + 1, word] = cells & forest.bits[node, word]


@compiled_exactly
def _sums_along(forest: Forest, scratch: ClimbScratch, point: Indices, side: int, dimension: int) -> None:
    """Set sums[side, c] to that input's sum, with the point moved to cell c. The sign is minus for LOW."""
    sums = scratch.sums[side]
    edges = forest.model_edges
    _add_leaves(forest, scratch, point, side, dimension, forest.roots[: edges[0]], sums)
    within_model = scratch.sums[2]
    for model, limit in enumerate(forest.limits):
        _add_leaves(
            forest,
            scratch,
            point,
            side,
            dimension,
            forest.roots[edges[model] : edges[model + 1]],
            within_model,
        )
        for cell in range(forest.offsets[dimension + 1] - forest.offsets[dimension]):
            sums[cell] += limit * math.tanh(within_model[cell] / limit)


@compiled_inner
def _add_leaves(
    forest: Forest,
    scratch: ClimbScratch,
    point: Indices,
    side: int,
    dimension: int,
    roots: Indices,
    sums: Floats,
) -> None:
    """Set sums[c] = ±Σ leaves of these trees, with the point moved to cell c of the dimension.

    The walk follows the point, but goes both ways at a split on this dimension.
    """
    nodes = forest.nodes
    stack = scratch.stack
    stack_bits = scratch.stack_bits
    view = forest.views[side]
    ordered = forest.ordered[dimension]
    size = forest.offsets[dimension + 1] - forest.offsets[dimension]
    sign = 1.0 - 2 * side
    # What the trees add whose walk never splits on this dimension.
    constant = 0.0
    visits = size
    for cell in range(size + 1):
        sums[cell] = 0.0
    for root in roots:
        # The cells that reach `node` are `low..high` and `stack_bits[top]`; or all, while `is_whole`.
        node = root
        low = 0
        high = ordered - 1
        top = 0
        is_whole = True
        while True:
            while nodes[node, AXIS] >= 0:
                visits += 1
                tested = view[nodes[node, AXIS]]
                if tested != dimension:
                    node = nodes[node, RIGHT - _goes_left(forest, node, tested, point[tested])]
                    continue
                _put(stack, top, nodes[node, RIGHT], max(low, nodes[node, CUT] + 1), high)
                _divide_bits(forest, node, stack_bits, top, is_whole)
                top += 1
                high = min(high, nodes[node, CUT])
                node = nodes[node, LEFT]
                is_whole = False
            value = sign * forest.value[node]
            if is_whole:
                constant += value
                break
            # Ordered cells hold differences, which are added up at the end.
            if low <= high:
                sums[low] += value
                sums[high + 1] -= value * (high + 1 < ordered)
            for bit in range(size - ordered):
                sums[ordered + bit] += value * _has(stack_bits[top], bit)
            if top == 0:
                break
            top -= 1
            node, low, high = _get(stack, top)
    scratch.visits[0] += visits
    for cell in range(size):
        if 0 < cell < ordered:
            sums[cell] += sums[cell - 1]
        else:
            sums[cell] += constant


@compiled_exactly
def sums_along(forest: Forest, scratch: ClimbScratch, points: Indices, dimension: int, sums: Floats) -> None:
    """Set sums[p, c] to HIGH's sum at point p, once that is moved to cell c of the dimension."""
    for index in range(len(points)):
        _sums_along(forest, scratch, points[index], HIGH, dimension)
        for cell in range(sums.shape[1]):
            sums[index, cell] = scratch.sums[HIGH, cell]


@compiled_inline
def _depth_inside(forest: Forest, sums: Floats, side: int, cell: int) -> float:
    """How far an input's sum is inside its window."""
    return float(min(sums[side, cell] - forest.windows[side, 0], forest.windows[side, 1] - sums[side, cell]))


@compiled_inline
def _height(forest: Forest, sums: Floats, first: int, second: int, cell: int) -> float:
    """The height of a cell, by these inputs' sums alone. They may be the same input."""
    height = min(_depth_inside(forest, sums, first, cell), _depth_inside(forest, sums, second, cell))
    if first == second:
        return height
    return float(min(height, sums[HIGH, cell] + sums[LOW, cell] - forest.gap))


@compiled_inner
def _step(
    forest: Forest,
    scratch: ClimbScratch,
    allowed: Flags,
    point: Indices,
    dimension: int,
    first: int,
    band: float,
) -> tuple[float, int]:
    """Move the point to the highest allowed cell. Returns its height, and the input with the lesser sum.

    If the input `first` alone keeps every cell below the band, the other is not worked out.
    """
    offset = forest.offsets[dimension]
    best_cell = point[dimension]
    height = -np.inf
    limiting_side = first
    for turn in range(len(forest.sides)):
        side = first ^ turn
        _sums_along(forest, scratch, point, side, dimension)
        sums = scratch.sums
        best_cell = point[dimension]
        height = _height(forest, sums, first, side, best_cell)
        for cell in range(forest.offsets[dimension + 1] - offset):
            if allowed[offset + cell] and _height(forest, sums, first, side, cell) > height + 1e-12:
                best_cell = cell
                height = _height(forest, sums, first, side, cell)
        first_limits = _depth_inside(forest, sums, first, best_cell) <= _depth_inside(
            forest, sums, side, best_cell
        )
        limiting_side = first if first_limits else side
        if height <= band:
            break
    point[dimension] = best_cell
    return height, limiting_side


@compiled_exactly
def climb(
    forest: Forest,
    scratch: ClimbScratch,
    allowed: Flags,
    movable: Indices,
    points: Indices,
    heights: Floats,
    band: float,
    enough: int,
) -> None:
    """Move the points uphill through the allowed cells, in place, until `enough` are above the band."""
    for index in range(len(points)):
        point = points[index]
        height = -np.inf
        idle_steps = 0
        side = forest.sides[0]
        for turn in range(_SWEEPS * len(movable)):
            # Each point starts on another dimension, so that they reach different peaks.
            dimension = movable[(turn + index) % len(movable)]
            cell_before = point[dimension]
            height, side = _step(forest, scratch, allowed, point, dimension, side, band)
            if point[dimension] == cell_before:
                idle_steps += 1
            else:
                idle_steps = 0
            if height > band or idle_steps >= len(movable):
                break
        heights[index] = height
        if height > band:
            enough -= 1
        if enough == 0:
            return


@compiled_exactly
def pull(
    forest: Forest, scratch: ClimbScratch, points: Indices, targets: Indices, order: Indices, band: float
) -> None:
    """Move each counterexample as near to its target as keeps height > band, a dimension at a time."""
    for index in range(len(points)):
        point = points[index]
        for dimension in order[index]:
            target = targets[index, dimension]
            if point[dimension] == target:
                continue
            for side in range(2):
                _sums_along(forest, scratch, point, side, dimension)
            if _height(forest, scratch.sums, HIGH, LOW, target) > band:
                point[dimension] = target
            elif max(point[dimension], target) < forest.ordered[dimension]:
                towards_point = 1 if target < point[dimension] else -1
                for cell in range(target, point[dimension], towards_point):
                    if _height(forest, scratch.sums, HIGH, LOW, cell) > band:
                        point[dimension] = cell
                        break
