"""Linear bounds on a network in many boxes, by substituting back through its layers (CROWN).

A unit whose input z lies from l < 0 to u > 0 is held between two lines: above by its chord, and below by z
if u > -l and otherwise by 0. The same substitution bounds the difference between two inputs, unit by unit.
The model's own rounding widens every z.

Boxes come in blocks of `LANES`, which is the last axis of every array, so that each loop is vectorised.
A unit that is off in a whole block is left out, and one that is on or off there needs no bound of its own.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.compiling import compiled_exactly, compiled_inline, compiled_inner
from fairlogic.runtime.lanes import (
    Lanes,
    is_any_positive,
    lanes_of,
    larger,
    read,
    smaller,
    where_positive,
    write,
)

# Breaks ties between the lower lines in the same way, whatever the last digits are.
_LEANING = 1.0001
_TINY = 1e-300
LOW, HIGH, ERROR = range(3)
SIZE = 2
LOWER_SLOPE, LOWER_OFFSET, ADDED_SLOPE, ADDED_OFFSET = range(4)


class Layers(NamedTuple):
    """By layer, unit and input, padded to one width. Rounding is error_weights · |inputs| + error_biases."""

    widths: Indices
    weights: Floats
    biases: Floats
    error_weights: Floats
    error_biases: Floats
    # Whether an input has a path of positive weight to a unit, and one of negative weight.
    signs: Floats
    # By value of a column with several features: its levels, where those start and stop, and whether it is
    # the column's last value.
    levels: Floats
    level_places: Indices
    is_last: Flags
    # By feature, whether it is of no such column.
    is_apart: Flags


class Block(NamedTuple):
    """The working arrays for one input in one block of boxes."""

    # By layer: how many inputs are live, which those are, and for each the least, the most and the size.
    counts: Indices
    live: Indices
    values: Floats
    # By layer and live input, the lines of the unit that it comes from, in that unit's weighted input.
    lines: Floats
    # By layer and unit: the low, the high and the error of its input.
    spans: Floats
    # By feature, the middle and the radius, both 0 for an encoded column; and by value, 0 if it is there.
    apart: Floats
    barred: Floats
    # By layer: how many units were bounded by substitution, which those are, and their slopes by feature.
    bounded_counts: Indices
    bounded: Indices
    steepness: Floats
    # The slopes of a bound, before and after the lines of a layer.
    slopes: Floats
    # By layer and unit, how much its looseness matters.
    stakes: Floats
    # One number: about how many rows of products have been worked out.
    work: Indices


class Batch(NamedTuple):
    """Many blocks, each of several inputs. Every array is by block first."""

    # By input: each feature's least and most, `Block.barred`, and the `outer` of `_relax`.
    values: Floats
    barred: Floats
    outer: Floats
    # By input: the `bounds` of `_relax`, and the `blame` of `_add_blame`.
    bounds: Floats
    blame: Floats
    # For a pair: the least and the most of each difference of features, and what `_relax_difference` gives.
    steps: Floats
    difference: Floats


@compiled_inline
def _mix(
    weights: Floats, units: Indices, count: int, first: int, second: int, slopes: Floats
) -> tuple[Lanes, Lanes]:
    """For two of a layer's inputs, Σ weight · slope over its live units."""
    one = other = lanes_of(0.0)
    for place in range(count):
        slope = read(slopes[place])
        one += weights[units[place], first] * slope
        other += weights[units[place], second] * slope
    return one, other


@compiled_inner
def _substitute(layers: Layers, block: Block, depth: int, unit: int, sign: float, stake: float) -> Lanes:
    """A linear function of the features above ± a unit's weighted input: its offset, and `slopes[0]`.

    Each unit that it passes has `stake` times its slope added to its own.
    """
    slopes, relaxed = block.slopes[0], block.slopes[1]
    offset = lanes_of(0.0)
    for place in range(block.counts[depth]):
        write(slopes[place], sign * layers.weights[depth, unit, block.live[depth, place]])
    for before in range(depth - 1, -1, -1):
        units, inputs = block.live[before + 1], block.live[before]
        unit_count, input_count = block.counts[before + 1], block.counts[before]
        for place in range(unit_count):
            lines = block.lines[before + 1, place]
            slope = read(slopes[place])
            positive = larger(slope, 0.0)
            offset += slope * read(lines[LOWER_OFFSET]) + positive * read(lines[ADDED_OFFSET])
            write(relaxed[place], slope * read(lines[LOWER_SLOPE]) + positive * read(lines[ADDED_SLOPE]))
            if stake:
                _add_to(block.stakes[before, units[place]], stake * abs(slope))
        for place in range(0, input_count, 2):
            following = min(place + 1, input_count - 1)
            one, other = _mix(
                layers.weights[before], units, unit_count, inputs[place], inputs[following], relaxed
            )
            write(slopes[place], one)
            write(slopes[following], other)
        block.work[0] += (input_count + 8) * (unit_count + 4)
    return offset


@compiled_inline
def _add_to(row: Floats, lanes: Lanes) -> None:
    write(row, read(row) + lanes)


@compiled_inline
def _highest(layers: Layers, block: Block, value_count: int) -> Lanes:
    """The most of Σ slope · feature, for the slopes that `_substitute` has left."""
    slopes = block.slopes[0]
    highest = lanes_of(0.0)
    for place in range(block.counts[0]):
        slope = read(slopes[place])
        highest += slope * read(block.apart[0, place]) + abs(slope) * read(block.apart[1, place])
    best = lanes_of(-np.inf)
    for value in range(value_count):
        total = read(block.barred[value])
        for place in range(layers.level_places[value, 0], layers.level_places[value, 1]):
            total += layers.levels[value, place] * read(slopes[place])
        best = larger(best, total)
        if layers.is_last[value]:
            highest += best
            best = lanes_of(-np.inf)
    block.work[0] += 4 * block.counts[0] + 4 * value_count + 8
    return highest


@compiled_inner
def _by_intervals(layers: Layers, block: Block, depth: int, unit: int) -> None:
    """Set a unit's span to that of its weighted input, from those of its inputs; and its own error."""
    span = block.spans[depth, unit]
    low = high = lanes_of(0.0)
    error = low + layers.error_biases[depth, unit]
    for place in range(block.counts[depth]):
        source = block.live[depth, place]
        weight = layers.weights[depth, unit, source]
        values = block.values[depth, place]
        low += weight * read(values[int(weight < 0)])
        high += weight * read(values[int(weight >= 0)])
        error += layers.error_weights[depth, unit, source] * read(values[SIZE])
    write(span[LOW], low)
    write(span[HIGH], high)
    write(span[ERROR], error)
    block.work[0] += 4 * block.counts[depth] + 40


@compiled_inner
def _narrow(
    layers: Layers,
    block: Block,
    depth: int,
    unit: int,
    side: int,
    bias: float,
    stake: float,
    value_count: int,
) -> Lanes:
    """Narrow one end of a unit's span by substitution. Returns the offset of the function that does it."""
    sign = 2.0 * side - 1
    span = block.spans[depth, unit]
    offset = _substitute(layers, block, depth, unit, sign, stake) + sign * bias + read(span[ERROR])
    write(span[side], sign * smaller(offset + _highest(layers, block, value_count), sign * read(span[side])))
    return offset


@compiled_inline
def _add_input(
    block: Block,
    depth: int,
    unit: int,
    least: Lanes,
    most: Lanes,
    lower: tuple[Lanes, Lanes],
    upper: tuple[Lanes, Lanes],
) -> None:
    """Make a unit the next live input of the layer after it, with its lines: each a slope and an offset."""
    place = block.counts[depth + 1]
    block.counts[depth + 1] += 1
    block.live[depth + 1, place] = unit
    _set_values(block.values[depth + 1, place], least, most)
    lines = block.lines[depth + 1, place]
    write(lines[LOWER_SLOPE], lower[0])
    write(lines[LOWER_OFFSET], lower[1])
    write(lines[ADDED_SLOPE], upper[0] - lower[0])
    write(lines[ADDED_OFFSET], upper[1] - lower[1])


@compiled_inline
def _set_values(values: Floats, least: Lanes, most: Lanes) -> None:
    write(values[LOW], least)
    write(values[HIGH], most)
    write(values[SIZE], larger(-least, most))


@compiled_inner
def _rectify(block: Block, depth: int, unit: int, bias: float) -> None:
    span = block.spans[depth, unit]
    low, high, error = read(span[LOW]), read(span[HIGH]), read(span[ERROR])
    below, most = smaller(low, 0.0), larger(high, 0.0)
    follows = where_positive(_LEANING * high + low, 1.0, 0.0)
    chord = most / larger(most - below, _TINY)
    lower, upper = (follows, follows * (bias - error)), (chord, chord * (bias + error - below))
    _add_input(block, depth, unit, larger(low, 0.0), most, lower, upper)


@compiled_inner
def _relax(layers: Layers, block: Block, outer: Floats, stakes: Floats, bounds: Floats) -> None:
    """Bound one input in a block. `outer` has each unit's span in a box around the block.

    For the sum's negation and then the sum, `bounds` gets the slopes, the offset and the most. Each of the
    two has its stake in the units.
    """
    last = len(layers.widths) - 1
    feature_count = block.counts[0]
    value_count = len(layers.is_last)
    for depth in range(last + 1):
        block.counts[depth + 1] = block.bounded_counts[depth] = 0
        for unit in range(layers.widths[depth]):
            span = block.spans[depth, unit]
            bias = layers.biases[depth, unit]
            if outer[depth, unit, HIGH] <= 0 and depth < last:
                for row in range(3):
                    write(span[row], outer[depth, unit, row])
                continue
            _by_intervals(layers, block, depth, unit)
            low = write(
                span[LOW], larger(read(span[LOW]) + bias - read(span[ERROR]), outer[depth, unit, LOW])
            )
            high = write(
                span[HIGH], smaller(read(span[HIGH]) + bias + read(span[ERROR]), outer[depth, unit, HIGH])
            )
            write(block.stakes[depth, unit], 0.0)
            is_open = is_any_positive(smaller(-low, high))
            for side in range(2 if depth == last or (is_open and depth + value_count) else 0):
                stake = stakes[side] if depth == last else 0.0
                offset = _narrow(layers, block, depth, unit, side, bias, stake, value_count)
                if depth == last:
                    _copy(block.slopes[0, :feature_count], bounds[side])
                    write(bounds[side, feature_count], offset)
                    write(bounds[side, feature_count + 1], (2.0 * side - 1) * read(span[side]))
            if is_open and depth < last:
                number = block.bounded_counts[depth]
                block.bounded[depth, number] = unit
                block.bounded_counts[depth] += 1
                _copy(block.slopes[0, : feature_count if depth else 0], block.steepness[depth, number])
            if depth < last and is_any_positive(read(span[HIGH])):
                _rectify(block, depth, unit, bias)


@compiled_inline
def _copy(source: Floats, target: Floats) -> None:
    for row in range(len(source)):
        write(target[row], read(source[row]))


@compiled_inner
def _add_blame(layers: Layers, block: Block, blame: Floats) -> None:
    """Share out each open unit's stake, times its chord's height, by each feature's part in its range."""
    for depth in range(len(layers.widths) - 1):
        for number in range(block.bounded_counts[depth]):
            unit = block.bounded[depth, number]
            low, high = read(block.spans[depth, unit, LOW]), read(block.spans[depth, unit, HIGH])
            width = larger(high - low, _TINY)
            share = (
                read(block.stakes[depth, unit]) * (larger(-low, 0.0) / width) * (larger(high, 0.0) / width)
            )
            for place in range(block.counts[0]):
                if depth:
                    _add_to(blame[place], share * abs(read(block.steepness[depth, number, place])))
                else:
                    _add_to(blame[place], share * abs(layers.weights[0, unit, place]))
            block.work[0] += 4 * block.counts[0] + 16


@compiled_inline
def _above_difference(low: Lanes, high: Lanes, first: Floats, second: Floats) -> tuple[Lanes, Lanes, Lanes]:
    """A line in d = z₀ - z₁ that is above max(z₀, 0) - max(z₁, 0), and the most that this can be.

    With m the least of the second term, that is at most max(d, -m); at most d if z₀ is never negative; and
    at most the most of the first term, less m.
    """
    floor = -larger(read(second[LOW]), 0.0)
    is_bent = smaller(-read(first[LOW]), floor - low)
    slope = where_positive(is_bent, larger(high - floor, 0.0) / larger(high - low, _TINY), 1.0)
    offset = where_positive(is_bent, floor - slope * low, 0.0)
    ceiling = larger(read(first[HIGH]), 0.0) + floor
    is_lower = ceiling - (slope * (low + high) / 2.0 + offset)
    most = smaller(slope * high + offset, ceiling)
    return where_positive(is_lower, slope, 0.0), where_positive(is_lower, offset, ceiling), most


@compiled_inner
def _rectify_difference(block: Block, depth: int, unit: int, first: Floats, second: Floats) -> None:
    span = block.spans[depth, unit]
    low, high, error = read(span[LOW]), read(span[HIGH]), read(span[ERROR])
    slope, offset, most = _above_difference(low, high, first, second)
    lower_slope, negated, most_less = _above_difference(-high, -low, second, first)
    lower = lower_slope, -negated - lower_slope * error
    _add_input(block, depth, unit, -most_less, most, lower, (slope, offset + slope * error))
    block.work[0] += 60


@compiled_inner
def _relax_difference(layers: Layers, block: Block, first: Floats, second: Floats, bound: Floats) -> None:
    """Bound input 0's sum less input 1's, from their spans. The block has the features in which they differ.

    `bound` gets the slopes and then the most.
    """
    last = len(layers.widths) - 1
    for depth in range(last + 1):
        block.counts[depth + 1] = 0
        for unit in range(layers.widths[depth]):
            ones, others = first[depth, unit], second[depth, unit]
            span = block.spans[depth, unit]
            if depth < last and not is_any_positive(larger(read(ones[HIGH]), read(others[HIGH]))):
                continue
            _by_intervals(layers, block, depth, unit)
            error = write(span[ERROR], read(ones[ERROR]) + read(others[ERROR]))
            write(span[LOW], larger(read(span[LOW]) - error, read(ones[LOW]) - read(others[HIGH])))
            write(span[HIGH], smaller(read(span[HIGH]) + error, read(ones[HIGH]) - read(others[LOW])))
            is_open = depth > 1 and is_any_positive(-smaller(read(ones[LOW]), read(others[LOW])))
            for side in range(int(depth == last), 2 if is_open or depth == last else 0):
                _narrow(layers, block, depth, unit, side, 0.0, 0.0, 0)
            if depth < last:
                _rectify_difference(block, depth, unit, ones, others)
    _copy(block.slopes[0, : block.counts[0]], bound)
    write(bound[block.counts[0]], read(block.spans[last, 0, HIGH]))


@compiled_inner
def _may_exceed(layers: Layers, block: Block, first: Floats, second: Floats) -> Lanes:
    """Positive where some path can make input 0's sum the greater. If none can, no rounding does either.

    The block's values become positive where a unit may fall, and where it may rise.
    """
    last = len(layers.widths) - 1
    for place in range(block.counts[0]):
        moves = block.values[0, place]
        write(moves[LOW], larger(-read(moves[LOW]), 0.0))
        write(moves[HIGH], larger(read(moves[HIGH]), 0.0))
    for depth in range(last + 1):
        for place in range(block.counts[depth + 1] if depth < last else 1):
            unit = block.live[depth + 1, place] if depth < last else 0
            moves = block.values[depth + 1, place]
            falls = rises = lanes_of(0.0)
            for source in range(block.counts[depth]):
                signs = layers.signs[depth, unit, block.live[depth, source]]
                fell, rose = read(block.values[depth, source, LOW]), read(block.values[depth, source, HIGH])
                falls += signs[0] * fell + signs[1] * rose
                rises += signs[0] * rose + signs[1] * fell
            if depth == last:
                return rises
            write(moves[LOW], where_positive(smaller(falls, read(second[depth, unit, HIGH])), 1.0, 0.0))
            write(moves[HIGH], where_positive(smaller(rises, read(first[depth, unit, HIGH])), 1.0, 0.0))
    return lanes_of(1.0)


@compiled_exactly
def relax_batch(
    layers: Layers, blocks: tuple[Block, Block, Block], batch: Batch, stakes: Floats, follows_paths: bool
) -> None:
    """Bound each input in each block and, if there are steps, the difference. `stakes` are by input."""
    for number in range(len(batch.values)):
        for copy in range(batch.values.shape[1]):
            block = blocks[copy % 2]
            _load(batch.values[number, copy], layers.is_apart, block)
            _copy(batch.barred[number, copy], block.barred)
            _relax(layers, block, batch.outer[number, copy], stakes[copy], batch.bounds[number, copy])
            _add_blame(layers, block, batch.blame[number, copy])
        if len(batch.steps):
            first, second, block = blocks
            _load(batch.steps[number], layers.is_apart[:0], block)
            _relax_difference(layers, block, first.spans, second.spans, batch.difference[number])
            if follows_paths:
                most = batch.difference[number, block.counts[0]]
                may_exceed = _may_exceed(layers, block, first.spans, second.spans)
                write(most, where_positive(may_exceed, read(most), smaller(read(most), 0.0)))


@compiled_inner
def _load(values: Floats, is_apart: Flags, block: Block) -> None:
    for place in range(block.counts[0]):
        least, most = read(values[place, LOW]), read(values[place, HIGH])
        _set_values(block.values[0, place], least, most)
        half = 0.5 if not len(is_apart) or is_apart[place] else 0.0
        write(block.apart[0, place], half * (most + least))
        write(block.apart[1, place], half * (most - least))
