"""Looks for counterexamples by coordinate ascent, which settles most queries long before a proof would.

A point has a cell on each dimension of both inputs. Its height is the lesser of HIGH's sum and LOW's,
negated, so it is a counterexample when that is positive. One walk down each tree gives the heights along
a whole dimension.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairlogic.runtime.arrays import Flags, Floats, Indices, Words
from fairlogic.runtime.compiling import compiled_exactly, compiled_inline
from fairlogic.trees.grid import Boxes

_SWEEPS = 4


class Forest(NamedTuple):
    """`nodes` has each node's axis, cut, left and right child.

    `offsets` places the dimensions' cells in a row.
    """

    roots: Indices
    nodes: NDArray[np.int32]
    bits: Words
    value: Floats
    ordered: Indices
    offsets: Indices
    views: Indices
    sides: Indices


class Trail(NamedTuple):
    """Scratch: the walk's stack, and a row of cells for each input."""

    stack: Indices
    stack_bits: Words
    lines: Floats


@compiled_inline
def _has(words: Words, bit: int) -> bool:
    return bool(words[bit >> 6] >> np.uint64(bit & 63) & np.uint64(1))


@compiled_inline
def _first_undecided(forest: Forest, box: Boxes, node: int) -> int:
    while forest.nodes[node, 0] >= 0:
        axis, cut = forest.nodes[node, 0], forest.nodes[node, 1]
        low, high = box.low[0, axis], box.high[0, axis]
        left, right = low <= min(cut, high), max(cut + 1, low) <= high
        for word in range(box.bits.shape[2]):
            left |= bool(box.bits[0, axis, word] & forest.bits[node, word])
            right |= bool(box.bits[0, axis, word] & ~forest.bits[node, word])
        if left and right:
            break
        node = forest.nodes[node, 3 - left]
    return node


@compiled_exactly
def skip_decided(
    forest: Forest, box: Boxes, nodes: NDArray[np.int32], roots: Indices, stack: Indices
) -> None:
    """Links `nodes` and `roots` past the splits that send all of the box one way."""
    for tree in range(len(roots)):
        top = 0
        stack[0, 0], stack[0, 1], stack[0, 2] = forest.roots[tree], -1, 0
        while top >= 0:
            node, parent, side = _first_undecided(forest, box, stack[top, 0]), stack[top, 1], stack[top, 2]
            if parent < 0:
                roots[tree] = node
            else:
                nodes[parent, side] = node
            top -= 1
            for child in range(2, 4 if forest.nodes[node, 0] >= 0 else 2):
                top += 1
                stack[top, 0], stack[top, 1], stack[top, 2] = forest.nodes[node, child], node, child


@compiled_exactly
def _sums_along(forest: Forest, trail: Trail, point: Indices, side: int, dimension: int) -> None:
    """One input's sum, negated for LOW, for each cell of the dimension; the others stay as they are."""
    nodes, line, stack, masks = forest.nodes, trail.lines[side], trail.stack, trail.stack_bits
    ordered, size = forest.ordered[dimension], forest.offsets[dimension + 1] - forest.offsets[dimension]
    view, sign, everywhere = forest.views[side], 1.0 - 2 * side, 0.0
    for cell in range(size + 1):
        line[cell] = 0.0
    for root in forest.roots:
        top, is_whole, node, low, high = 0, True, root, 0, ordered - 1
        while True:
            while nodes[node, 0] >= 0:
                own = view[nodes[node, 0]]
                if own != dimension:
                    other = point[own] - forest.ordered[own]
                    is_left = point[own] <= nodes[node, 1] if other < 0 else _has(forest.bits[node], other)
                    node = nodes[node, 3 - is_left]
                    continue
                stack[top, 0], stack[top, 1], stack[top, 2] = (
                    nodes[node, 3],
                    max(low, nodes[node, 1] + 1),
                    high,
                )
                for word in range(masks.shape[1]):
                    mask = ~np.uint64(0) if is_whole else masks[top, word]
                    masks[top, word], masks[top + 1, word] = (
                        mask & ~forest.bits[node, word],
                        mask & forest.bits[node, word],
                    )
                top, high, node, is_whole = top + 1, min(high, nodes[node, 1]), nodes[node, 2], False
            value = sign * forest.value[node]
            if is_whole:
                everywhere += value
                break
            # Ordered cells hold differences, which are added up at the end.
            if low <= high:
                line[low] += value
                line[high + 1] -= value * (high + 1 < ordered)
            for other in range(size - ordered):
                line[ordered + other] += value * _has(masks[top], other)
            if not top:
                break
            top -= 1
            node, low, high = stack[top, 0], stack[top, 1], stack[top, 2]
    for cell in range(size):
        line[cell] += line[cell - 1] if 0 < cell < ordered else everywhere


@compiled_exactly
def _step(
    forest: Forest, trail: Trail, allowed: Flags, point: Indices, dimension: int, first: int, band: float
) -> tuple[float, int]:
    """Moves to the highest cell. Returns its height, and which input holds it down.

    If the input `first` alone keeps every cell below the band, the other is not worked out.
    """
    offset, best, height, side = forest.offsets[dimension], point[dimension], -np.inf, first
    for turn in range(len(forest.sides)):
        _sums_along(forest, trail, point, first ^ turn, dimension)
        own, other = trail.lines[first], trail.lines[first ^ turn]
        best = point[dimension]
        height = min(own[best], other[best])
        for cell in range(forest.offsets[dimension + 1] - offset):
            if allowed[offset + cell] and min(own[cell], other[cell]) > height + 1e-12:
                best, height = cell, min(own[cell], other[cell])
        side = first if own[best] <= other[best] else first ^ turn
        if height <= band:
            break
    point[dimension] = best
    return height, side


@compiled_exactly
def climb(
    forest: Forest,
    trail: Trail,
    allowed: Flags,
    movable: Indices,
    points: Indices,
    heights: Floats,
    band: float,
    enough: int,
) -> None:
    """Moves the points uphill through the allowed cells, until enough are above the band."""
    for index in range(len(points)):
        point, height, idle, side = points[index], -np.inf, 0, forest.sides[0]
        for turn in range(_SWEEPS * len(movable)):
            dimension = movable[(turn + index) % len(movable)]
            before = point[dimension]
            height, side = _step(forest, trail, allowed, point, dimension, side, band)
            idle = (idle + 1) * (before == point[dimension])
            if height > band or idle >= len(movable):
                break
        heights[index], enough = height, enough - (height > band)
        if not enough:
            return


@compiled_exactly
def pull(
    forest: Forest, trail: Trail, points: Indices, targets: Indices, order: Indices, band: float
) -> None:
    """Moves each counterexample as near to its target as it stays one, dimension by dimension."""
    high, low = trail.lines[0], trail.lines[1]
    for index in range(len(points)):
        point = points[index]
        for dimension in order[index]:
            target, ordered = targets[index, dimension], forest.ordered[dimension]
            if point[dimension] == target:
                continue
            for side in range(2):
                _sums_along(forest, trail, point, side, dimension)
            if min(high[target], low[target]) > band:
                point[dimension] = target
            elif max(point[dimension], target) < ordered:
                for cell in range(target, point[dimension], 1 if target < point[dimension] else -1):
                    if min(high[cell], low[cell]) > band:
                        point[dimension] = cell
                        break
