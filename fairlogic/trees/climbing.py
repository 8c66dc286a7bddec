"""Looks for counterexamples by coordinate ascent, which settles most queries long before a proof would.

A point has a cell on each dimension of both inputs. Its height is the lesser of HIGH's sum and LOW's,
negated, so it is a counterexample when that is positive. One walk down each tree gives the heights along
a whole dimension.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fairlogic.predictors.ensembles.neutral import Flags, Floats, Indices
from fairlogic.runtime.compiling import compiled_exactly, compiled_inline
from fairlogic.trees.grid import Words

_SWEEPS = 4


class Forest(NamedTuple):
    """`nodes` has each node's axis, cut, left and right child.

    `offsets` places each dimension's cells in a row.
    """

    roots: Indices
    nodes: Indices
    bits: Words
    value: Floats
    ordered: Indices
    offsets: Indices
    views: Indices
    sides: Indices
    band: float


class Trail(NamedTuple):
    """Scratch: the walk's stack, and a row of cells for each input and for their heights."""

    stack: Indices
    stack_bits: Words
    lines: Floats


@compiled_inline
def _goes_left(forest: Forest, node: int, cell: int, ordered: int) -> bool:
    if cell < ordered:
        return bool(cell <= forest.nodes[node, 1])
    return bool(forest.bits[node, (cell - ordered) >> 6] >> np.uint64((cell - ordered) & 63) & np.uint64(1))


@compiled_exactly
def _sums_along(forest: Forest, trail: Trail, point: Indices, side: int, dimension: int) -> None:
    """One input's sum for each cell of the dimension, the others staying as they are."""
    nodes, line, stack, masks = forest.nodes, trail.lines[side], trail.stack, trail.stack_bits
    ordered, size = forest.ordered[dimension], forest.offsets[dimension + 1] - forest.offsets[dimension]
    line[: size + 1], everywhere = 0.0, 0.0
    for root in forest.roots:
        top, is_whole = 0, True
        stack[0, 0], stack[0, 1], stack[0, 2], masks[0, :] = root, 0, ordered - 1, ~np.uint64(0)
        while top >= 0:
            node, low, high = stack[top, 0], stack[top, 1], stack[top, 2]
            while nodes[node, 0] >= 0:
                own = forest.views[side, nodes[node, 0]]
                if own != dimension:
                    node = nodes[node, 2 if _goes_left(forest, node, point[own], forest.ordered[own]) else 3]
                    continue
                stack[top, 0], stack[top, 1], stack[top, 2] = (
                    nodes[node, 3],
                    max(low, nodes[node, 1] + 1),
                    high,
                )
                for word in range(masks.shape[1]):
                    masks[top + 1, word] = masks[top, word] & forest.bits[node, word]
                    masks[top, word] &= ~forest.bits[node, word]
                top, high, node, is_whole = top + 1, min(high, nodes[node, 1]), nodes[node, 2], False
            everywhere += forest.value[node] * is_whole
            # Ordered cells hold differences, which are added up at the end.
            if not is_whole and low <= high:
                line[low] += forest.value[node]
                line[high + 1] -= forest.value[node] * (high + 1 < ordered)
            for other in range(0 if is_whole else size - ordered):
                line[ordered + other] += forest.value[node] * (
                    masks[top, other >> 6] >> np.uint64(other & 63) & np.uint64(1)
                )
            top -= 1
    for cell in range(size):
        line[cell] += line[cell - 1] if 0 < cell < ordered else everywhere


@compiled_exactly
def _heights_along(forest: Forest, trail: Trail, point: Indices, dimension: int) -> None:
    heights = trail.lines[2, : forest.offsets[dimension + 1] - forest.offsets[dimension]]
    heights[:] = np.inf
    for side in forest.sides:
        _sums_along(forest, trail, point, side, dimension)
        for cell in range(len(heights)):
            heights[cell] = min(heights[cell], -trail.lines[side, cell] if side else trail.lines[side, cell])


@compiled_exactly
def climb(
    forest: Forest, trail: Trail, allowed: Flags, points: Indices, heights: Floats, enough: int
) -> None:
    """Moves the points uphill through the allowed cells, until enough are counterexamples."""
    dimensions = points.shape[1]
    for index in range(len(points)):
        point, height, idle = points[index], -np.inf, 0
        for turn in range(_SWEEPS * dimensions):
            dimension = (turn + index) % dimensions
            _heights_along(forest, trail, point, dimension)
            line, offset, cell = trail.lines[2], forest.offsets[dimension], point[dimension]
            for other in range(forest.offsets[dimension + 1] - offset):
                cell = other if allowed[offset + other] and line[other] > line[cell] + 1e-12 else cell
            idle, point[dimension], height = (idle + 1) * (cell == point[dimension]), cell, line[cell]
            if height > forest.band or idle >= dimensions - 1:
                break
        heights[index], enough = height, enough - (height > forest.band)
        if not enough:
            return


@compiled_exactly
def pull(forest: Forest, trail: Trail, points: Indices, targets: Indices, order: Indices) -> None:
    """Moves each counterexample as near to its target as it stays one, dimension by dimension."""
    for index in range(len(points)):
        point = points[index]
        for turn in range(2 * order.shape[1]):
            dimension = order[index, turn % order.shape[1]]
            target, ordered = targets[index, dimension], forest.ordered[dimension]
            if point[dimension] == target:
                continue
            _heights_along(forest, trail, point, dimension)
            line = trail.lines[2]
            if line[target] > forest.band:
                point[dimension] = target
            for cell in range(ordered if point[dimension] < ordered else 0):
                aim = target if target < ordered else 0
                if line[cell] > forest.band and abs(cell - aim) < abs(point[dimension] - aim):
                    point[dimension] = cell
