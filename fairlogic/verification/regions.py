"""Learns a region in which many rows are further from the cut than any known pair can move them.

Each row has a margin and a need: its own direction of change. A witness is a pair of inputs, with its
difference, and the two needs that it raises. For a region R,

    peak(R, need) = max {difference(w) : w in R raises that need},
    gap(R, need) = peak(R, need) + looseness · (exp(size(R) / 2) - 1),
    gain(R) = Σ {weight(row) : row in R, margin(row) > gap(R, need(row))}.

The second term of the gap is what a proof is expected to lose, where size(R) = Σ log(1 + a column's extent).

The search is steepest ascent. A move chooses one column's cells anew, as a prefix of some order of them.
Along an order the gaps only rise, so one pass over the rows gives the gain of every prefix.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.compiling import compiled_with_arrays

# An item has to add this share to the gain.
_ITEM_COST = 0.004
_MOST_MOVES = 60


class Columns(NamedTuple):
    """The columns that a region may test. All their cells lie in one row, each column's from its offset."""

    offsets: Indices
    is_ordered: Flags
    has_missing: Flags
    # The cells that a region may have at all; and where each cell starts and ends, for its size.
    is_possible: Flags
    starts: Floats
    ends: Floats


class Sample(NamedTuple):
    """Rows, in the order of their needs and then of their margins. Their cells are by column and row."""

    cells: Indices
    needs: Indices
    margins: Floats
    weights: Floats


class Known(NamedTuple):
    """The witnesses, and what is known of the looseness of proofs."""

    cells: Indices
    raised: Indices
    differences: Floats
    need_count: int
    looseness: float


class _Near(NamedTuple):
    """The rows and the witnesses that a region would have if one column were left open."""

    rows: Indices
    # By cell of that column and by need, the largest difference.
    peaks: Floats


@compiled_with_arrays
def _items(columns: Columns, region: Flags, column: int) -> int:
    """How many items it takes to say a column's cells: a set, or each end of a range."""
    first, stop = columns.offsets[column], columns.offsets[column + 1]
    lowest = -1
    highest = -1
    is_whole = True
    for cell in range(first, stop):
        is_whole &= region[cell] == columns.is_possible[cell]
        if columns.is_possible[cell] and cell < stop - columns.has_missing[column]:
            lowest = cell if lowest < 0 else lowest
            highest = cell
    if is_whole:
        return 0
    return 2 if columns.is_ordered[column] and not region[lowest] and not region[highest] else 1


@compiled_with_arrays
def size_of(columns: Columns, region: Flags, column: int) -> float:
    """What one column adds to the size of a region."""
    start = np.inf
    end = -np.inf
    for cell in range(columns.offsets[column], columns.offsets[column + 1]):
        if region[cell]:
            start = min(start, columns.starts[cell])
            end = max(end, columns.ends[cell])
    return math.log1p(max(end - start, 0.0))


@compiled_with_arrays
def growth(size: float) -> float:
    """What a proof in a region of this size is expected to lose, for each unit of looseness."""
    return math.expm1(min(size / 2, 50.0))


@compiled_with_arrays
def _count_outside(cells: Indices, region: Flags, counts: Indices, sign: int) -> None:
    for point in range(len(cells)):
        counts[point] += sign * (not region[cells[point]])


@compiled_with_arrays
def _within_one(counts: Indices) -> Indices:
    """The points that no more than one column keeps out."""
    points = np.empty(len(counts), np.int64)
    found = 0
    for point in range(len(counts)):
        points[found] = point
        found += counts[point] <= 1
    return points[:found]


@compiled_with_arrays
def _gains(
    columns: Columns, sample: Sample, known: Known, near: _Near, column: int, order: Indices, size: float
) -> Floats:
    """The gain of each prefix of an order of a column's cells. `size` is that of the other columns."""
    first = columns.offsets[column]
    place = np.full(len(near.peaks), len(order), np.int64)
    gaps = np.zeros((known.need_count, len(order)))
    largest = np.zeros(known.need_count)
    start = np.inf
    end = -np.inf
    for index in range(len(order)):
        cell = order[index]
        place[cell] = index
        start = min(start, columns.starts[first + cell])
        end = max(end, columns.ends[first + cell])
        excess = known.looseness * growth(size + math.log1p(end - start))
        for need in range(known.need_count):
            largest[need] = max(largest[need], near.peaks[cell, need])
            gaps[need, index] = largest[need] + excess
    changes = np.zeros(len(order) + 1)
    need = -1
    cleared = 0
    for row in near.rows:
        if sample.needs[row] != need:
            need = sample.needs[row]
            cleared = 0
        while cleared < len(order) and gaps[need, cleared] < sample.margins[row]:
            cleared += 1
        entered = place[sample.cells[column, row] - first]
        if entered < cleared:
            changes[entered] += sample.weights[row]
            changes[cleared] -= sample.weights[row]
    for index in range(1, len(order)):
        changes[index] += changes[index - 1]
    return changes[:-1]


@compiled_with_arrays
def _near(
    columns: Columns,
    sample: Sample,
    known: Known,
    region: Flags,
    column: int,
    rows: Indices,
    witnesses: Indices,
    rows_outside: Indices,
    witnesses_outside: Indices,
) -> _Near:
    first = columns.offsets[column]
    peaks = np.zeros((columns.offsets[column + 1] - first, known.need_count))
    for witness in witnesses:
        cell = known.cells[column, witness]
        if witnesses_outside[witness] != region[cell]:
            for side in range(2):
                need = known.raised[witness, side]
                peaks[cell - first, need] = max(peaks[cell - first, need], known.differences[witness])
    kept = np.empty(len(rows), np.int64)
    count = 0
    for row in rows:
        kept[count] = row
        count += rows_outside[row] != region[sample.cells[column, row]]
    return _Near(kept[:count], peaks)


@compiled_with_arrays
def _order(columns: Columns, near: _Near, region: Flags, column: int, kind: int) -> Indices:
    """An order of a column's cells. Kind 0 has all, with missing last; the others lack missing.

    A range grows from either end of what it has. A set grows by the peaks of one need, or by its size.
    """
    first = columns.offsets[column]
    count = len(near.peaks)
    present = count - columns.has_missing[column]
    keys = np.full(count, np.inf)
    lowest = present
    highest = -1
    for cell in range(present):
        if region[first + cell]:
            lowest = min(lowest, cell)
            highest = cell
    for cell in range(count if kind == 0 else present):
        if not columns.is_possible[first + cell]:
            continue
        if kind == 0:
            keys[cell] = cell
        elif columns.is_ordered[column]:
            is_open = cell >= lowest if kind == 1 else cell <= highest
            keys[cell] = np.inf if not is_open else cell if kind == 1 else -cell
        elif kind <= 2:
            keys[cell] = columns.starts[first + cell] * (3 - 2 * kind) + 1e6 * (not region[first + cell])
        else:
            keys[cell] = near.peaks[cell, kind - 3]
    order = np.empty(count, np.int64)
    length = 0
    for cell in range(count):
        if keys[cell] < np.inf:
            # An insertion sort. A range's cells are many, but a reversed one is filled from the back.
            at = length
            while at and not columns.is_ordered[column] and keys[order[at - 1]] > keys[cell]:
                order[at] = order[at - 1]
                at -= 1
            order[at] = cell
            length += 1
    return order[:length][::-1].copy() if columns.is_ordered[column] and kind == 2 else order[:length]


@compiled_with_arrays
def improve(
    columns: Columns, sample: Sample, known: Known, region: Flags, most_items: int
) -> tuple[float, int]:
    """Improve the region in place, for as long as a move does. Returns its gain, and the work done."""
    column_count = len(columns.is_ordered)
    rows_outside = np.zeros(len(sample.needs), np.int64)
    witnesses_outside = np.zeros(len(known.differences), np.int64)
    items = np.zeros(column_count, np.int64)
    sizes = np.zeros(column_count)
    for column in range(column_count):
        _count_outside(sample.cells[column], region, rows_outside, 1)
        _count_outside(known.cells[column], region, witnesses_outside, 1)
        items[column] = _items(columns, region, column)
        sizes[column] = size_of(columns, region, column)
    work = column_count * (len(rows_outside) + len(witnesses_outside))
    score = 0.0
    gain = 0.0
    trial = region.copy()
    best = region.copy()
    for _ in range(_MOST_MOVES):
        rows = _within_one(rows_outside)
        witnesses = _within_one(witnesses_outside)
        best_column = -1
        for column in range(column_count):
            first, stop = columns.offsets[column], columns.offsets[column + 1]
            near = _near(
                columns, sample, known, region, column, rows, witnesses, rows_outside, witnesses_outside
            )
            others = items.sum() - items[column]
            for kind in range(3 if columns.is_ordered[column] else 3 + known.need_count):
                order = _order(columns, near, region, column, kind)
                gains = _gains(columns, sample, known, near, column, order, sizes.sum() - sizes[column])
                work += len(near.rows) + 20 * len(order)
                trial[first:stop] = False
                for index in range(len(order)):
                    trial[first + order[index]] = True
                    if gains[index] * (1 - _ITEM_COST * others) <= score * (1 + 1e-9) or (
                        kind == 0 and index + 1 < len(order)
                    ):
                        continue
                    count = others + _items(columns, trial, column)
                    if count <= most_items and gains[index] * (1 - _ITEM_COST * count) > score * (1 + 1e-9):
                        gain = gains[index]
                        score = gain * (1 - _ITEM_COST * count)
                        best_column = column
                        for cell in range(first, stop):
                            best[cell] = trial[cell]
            work += len(rows) + len(witnesses)
        if best_column < 0:
            break
        column = best_column
        for sign in (-1, 1):
            _count_outside(sample.cells[column], region, rows_outside, sign)
            _count_outside(known.cells[column], region, witnesses_outside, sign)
            for cell in range(columns.offsets[column], columns.offsets[column + 1]):
                region[cell] = best[cell]
        items[column] = _items(columns, region, column)
        sizes[column] = size_of(columns, region, column)
        work += 3 * (len(rows_outside) + len(witnesses_outside))
    return gain, work
