"""Bounds on a network's sum, and on the difference of two inputs' sums, for `LANES` boxes at a time.

Each unit is held between two lines in its input. A weighted sum of units is then at most a linear function
of the layer before, and so on back to the features. Each unit's input is first widened by the most that the
model's own arithmetic can round it. That is at least 2⁻⁴⁴ of the sizes of its products, and so also covers
the rounding here. Within the limits of a proof, nothing overflows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.compiling import compiled_exactly, compiled_inline, compiled_inner
from fairlogic.runtime.lanes import (
    LANES,
    Lanes,
    is_any_positive,
    lanes_of,
    larger,
    read,
    smaller,
    where_positive,
    write,
)

LOW, HIGH, ERROR = range(3)
WEIGHT, ROUNDING, HAS_POSITIVE, HAS_NEGATIVE = range(4)
_NARROWEST = 1e-300


class Table(NamedTuple):
    """A network in arrays. A value is one of a column that has several features, which are then tied."""

    unit_counts: Indices
    # By kind, layer, unit and input; and by layer and unit, the bias and its rounding.
    edges: Floats
    biases: Floats
    is_tied: Flags
    # Value v has the `levels` and `level_features` from `level_starts[v]` to `level_starts[v + 1]`.
    levels: Floats
    level_features: Indices
    level_starts: Indices
    ends_column: Flags


class Pass(NamedTuple):
    """One pass through the layers. Layer n has `counts[n]` inputs that matter, which are `inputs[n]`."""

    counts: Indices
    inputs: Indices
    # By layer and such input: its low and its high; and for each of those the slope and constant of a line.
    ends: Floats
    lines: Floats
    # By layer and unit: its input's low, high and error.
    spans: Floats
    # By tied value, 0 if it is there and otherwise minus infinity.
    absences: Floats
    slopes: Floats


@compiled_inner
def _above(table: Table, state: Pass, layer: int, unit: int, sign: float) -> Lanes:
    """A linear function of the features that is at least ± a unit's weighted input.

    Returns its constant. Its slopes are left in `state.slopes[0]`.
    """
    on_outputs, on_inputs = state.slopes[0], state.slopes[1]
    for place in range(state.counts[layer]):
        write(on_outputs[place], sign * table.edges[WEIGHT, layer, unit, state.inputs[layer, place]])
    constant = lanes_of(0.0)
    for later in range(layer, 0, -1):
        count = state.counts[later]
        for place in range(count):
            slope = read(on_outputs[place])
            line = state.lines[later, place]
            constant += slope * where_positive(slope, read(line[HIGH, 1]), read(line[LOW, 1]))
            write(on_inputs[place], slope * where_positive(slope, read(line[HIGH, 0]), read(line[LOW, 0])))
        weights, units, sources = table.edges[WEIGHT, later - 1], state.inputs[later], state.inputs[later - 1]
        # Two sources at a time, so that each slope is read half as often.
        for first in range(0, state.counts[later - 1], 2):
            second = min(first + 1, state.counts[later - 1] - 1)
            on_first = on_second = lanes_of(0.0)
            for place in range(count):
                on_first += read(on_inputs[place]) * weights[units[place], sources[first]]
                on_second += read(on_inputs[place]) * weights[units[place], sources[second]]
            write(on_outputs[first], on_first)
            write(on_outputs[second], on_second)
    return constant


@compiled_inner
def _most(table: Table, state: Pass, slopes: Floats) -> Lanes:
    """The most of Σ slope · feature. A pass without absences has no tied features."""
    has_ties = len(state.absences) > 0
    most = lanes_of(0.0)
    for place in range(state.counts[0]):
        if not (has_ties and table.is_tied[place]):
            slope = read(slopes[place])
            most += slope * where_positive(
                slope, read(state.ends[0, place, HIGH]), read(state.ends[0, place, LOW])
            )
    of_column = lanes_of(-np.inf)
    for value in range(len(state.absences)):
        of_value = read(state.absences[value])
        for entry in range(table.level_starts[value], table.level_starts[value + 1]):
            of_value += table.levels[entry] * read(slopes[table.level_features[entry]])
        of_column = larger(of_value, of_column)
        if table.ends_column[value]:
            most += of_column
            of_column = lanes_of(-np.inf)
    return most


@compiled_inner
def _by_intervals(table: Table, state: Pass, layer: int, unit: int) -> tuple[Lanes, Lanes, Lanes]:
    """The least and the most of a unit's weighted input, and how far the model may round its whole input."""
    low = high = lanes_of(0.0)
    error = lanes_of(table.biases[ROUNDING, layer, unit])
    for place in range(state.counts[layer]):
        source = state.inputs[layer, place]
        least, most = read(state.ends[layer, place, LOW]), read(state.ends[layer, place, HIGH])
        weight = table.edges[WEIGHT, layer, unit, source]
        low += weight * (least if weight > 0 else most)
        high += weight * (most if weight > 0 else least)
        error += table.edges[ROUNDING, layer, unit, source] * larger(-least, most)
    return low, high, error


@compiled_inner
def _tighten(table: Table, state: Pass, layer: int, unit: int, end: int, bias: float) -> Lanes:
    """Narrow one end of a unit's span. Returns the constant of the bound on it, or on its negation."""
    sign = 1.0 if end == HIGH else -1.0
    span = state.spans[layer, unit]
    constant = _above(table, state, layer, unit, sign) + sign * bias + read(span[ERROR])
    write(span[end], sign * smaller(constant + _most(table, state, state.slopes[0]), sign * read(span[end])))
    return constant


@compiled_inline
def _pass_on(
    state: Pass, layer: int, unit: int, end: int, bound: Lanes, slope: Lanes, constant: Lanes
) -> None:
    """Give the next layer's newest input one end and its line, which is in the unit's input less its bias."""
    place = state.counts[layer + 1] - 1
    error = read(state.spans[layer, unit, ERROR])
    state.inputs[layer + 1, place] = unit
    write(state.ends[layer + 1, place, end], bound)
    write(state.lines[layer + 1, place, end, 0], slope)
    write(state.lines[layer + 1, place, end, 1], constant + slope * (error if end == HIGH else -error))


@compiled_inline
def _above_ramp(low: Lanes, high: Lanes, floor: Lanes) -> tuple[Lanes, Lanes]:
    """The line through max(z, floor) at a low and a high. Nowhere between them is it lower."""
    slope = larger(high - floor, 0.0) / larger(larger(high, floor) - low, _NARROWEST)
    return where_positive(floor - low, slope, 1.0), where_positive(floor - low, floor - slope * low, 0.0)


@compiled_inner
def _bound_sum(table: Table, state: Pass, wider: Floats, functions: Floats, start: int) -> None:
    """`wider` has each unit's span in a box around these. For each end, `functions` gets from `start` on:

    the slopes and the constant of a function that is at least the sum or its negation, and the most of that.
    """
    last = len(table.unit_counts) - 1
    feature_count = state.counts[0]
    for layer in range(last + 1):
        state.counts[layer + 1] = 0
        for unit in range(table.unit_counts[layer]):
            span, around = state.spans[layer, unit], wider[layer, unit]
            bias = table.biases[WEIGHT, layer, unit]
            if around[HIGH] <= 0 and layer < last:
                for part in range(3):
                    write(span[part], around[part])
                continue
            low, high, error = _by_intervals(table, state, layer, unit)
            low = write(span[LOW], larger(low + bias - error, around[LOW]))
            high = write(span[HIGH], smaller(high + bias + error, around[HIGH]))
            write(span[ERROR], error)
            if layer == last:
                for end in range(2):
                    write(
                        functions[end, feature_count, start:], _tighten(table, state, layer, unit, end, bias)
                    )
                    write(functions[end, feature_count + 1, start:], (2.0 * end - 1) * read(span[end]))
                    for place in range(feature_count):
                        write(functions[end, place, start:], read(state.slopes[0, place]))
                return
            if layer + len(state.absences) and is_any_positive(smaller(high, -low)):
                for end in range(2):
                    _tighten(table, state, layer, unit, end, bias)
            low, high = read(span[LOW]), read(span[HIGH])
            if is_any_positive(high):
                state.counts[layer + 1] += 1
                slope, constant = _above_ramp(low, high, lanes_of(0.0))
                _pass_on(state, layer, unit, HIGH, larger(high, 0.0), slope, constant + slope * bias)
                # Any slope from 0 to 1 is below the unit. This one leaves the least room.
                slope = where_positive(1.0001 * high + low, 1.0, 0.0)
                _pass_on(state, layer, unit, LOW, larger(low, 0.0), slope, slope * bias)


@compiled_inline
def _above_excess(low: Lanes, high: Lanes, ours: Floats, theirs: Floats) -> tuple[Lanes, Lanes, Lanes]:
    """The most of max(a, 0) - max(b, 0) for inputs a and b in these spans, and a line in d = a - b above it.

    With m the least of max(b, 0), it is at most max(d, -m); at most d if a ≥ 0; and at most max(a, 0) - m.
    """
    least = larger(read(theirs[LOW]), 0.0)
    slope, constant = _above_ramp(low, high, where_positive(-read(ours[LOW]), -least, low))
    cap = larger(read(ours[HIGH]), 0.0) - least
    is_under_cap = cap - constant - slope * (low + high) / 2.0
    most = smaller(cap, slope * high + constant)
    return most, where_positive(is_under_cap, slope, 0.0), where_positive(is_under_cap, constant, cap)


@compiled_inner
def _most_by_units(table: Table, state: Pass, first: Floats, second: Floats) -> Lanes:
    """The most by which the first input's sum exceeds the second's: the same pass, over differences."""
    last = len(table.unit_counts) - 1
    for layer in range(last + 1):
        state.counts[layer + 1] = 0
        for unit in range(table.unit_counts[layer]):
            span, ours, theirs = state.spans[layer, unit], first[layer, unit], second[layer, unit]
            if layer < last and not is_any_positive(larger(read(ours[HIGH]), read(theirs[HIGH]))):
                continue
            low, high, _ = _by_intervals(table, state, layer, unit)
            error = write(span[ERROR], read(ours[ERROR]) + read(theirs[ERROR]))
            write(span[LOW], larger(low - error, read(ours[LOW]) - read(theirs[HIGH])))
            write(span[HIGH], smaller(high + error, read(ours[HIGH]) - read(theirs[LOW])))
            if layer == last or (layer > 1 and is_any_positive(-smaller(read(ours[LOW]), read(theirs[LOW])))):
                for end in range(2):
                    _tighten(table, state, layer, unit, end, 0.0)
            state.counts[layer + 1] += 1
            most, slope, constant = _above_excess(read(span[LOW]), read(span[HIGH]), ours, theirs)
            _pass_on(state, layer, unit, HIGH, most, slope, constant)
            most, slope, constant = _above_excess(-read(span[HIGH]), -read(span[LOW]), theirs, ours)
            _pass_on(state, layer, unit, LOW, -most, slope, -constant)
    return read(state.spans[last, 0, HIGH])


@compiled_inner
def _can_gain(table: Table, state: Pass, first: Floats, second: Floats) -> Lanes:
    """Positive where some path can carry a gain to the sum. Rounding keeps every order, so no other can.

    It follows `_most_by_units`, whose ends are negative where a unit can lose and positive where it can gain.
    """
    last = len(table.unit_counts) - 1
    gains = lanes_of(0.0)
    for layer in range(last + 1):
        for place in range(state.counts[layer + 1]):
            unit = state.inputs[layer + 1, place]
            gains = losses = lanes_of(0.0)
            for source in range(state.counts[layer]):
                lost = larger(-read(state.ends[layer, source, LOW]), 0.0)
                gained = larger(read(state.ends[layer, source, HIGH]), 0.0)
                same = table.edges[HAS_POSITIVE, layer, unit, state.inputs[layer, source]]
                opposite = table.edges[HAS_NEGATIVE, layer, unit, state.inputs[layer, source]]
                gains += same * gained + opposite * lost
                losses += same * lost + opposite * gained
            write(
                state.ends[layer + 1, place, HIGH],
                where_positive(smaller(gains, read(first[layer, unit, HIGH])), 1.0, 0.0),
            )
            write(
                state.ends[layer + 1, place, LOW],
                where_positive(smaller(losses, read(second[layer, unit, HIGH])), -1.0, 0.0),
            )
    return gains


@compiled_inner
def _most_difference(
    table: Table, states: tuple[Pass, Pass, Pass], steps: Floats, functions: Floats, start: int
) -> Lanes:
    """The least of three bounds: by the differences of the units, by their signs, and by the two sums."""
    first, second, state = states
    feature_count = first.counts[0]
    for place in range(state.counts[0]):
        for end in range(2):
            write(state.ends[0, place, end], read(steps[end, place, start:]))
    most = _most_by_units(table, state, first.spans, second.spans)
    most = where_positive(_can_gain(table, state, first.spans, second.spans), most, smaller(most, 0.0))
    # The features that both inputs share are counted once, with the first.
    for place in range(feature_count):
        write(
            first.slopes[0, place],
            read(functions[0, HIGH, place, start:]) + read(functions[1, LOW, place, start:]),
        )
        write(second.slopes[0, place], 0.0)
    for place in state.inputs[0, : state.counts[0]]:
        write(first.slopes[0, place], read(functions[0, HIGH, place, start:]))
        write(second.slopes[0, place], read(functions[1, LOW, place, start:]))
    constants = read(functions[0, HIGH, feature_count, start:]) + read(
        functions[1, LOW, feature_count, start:]
    )
    return smaller(
        most, constants + _most(table, first, first.slopes[0]) + _most(table, second, second.slopes[0])
    )


@compiled_exactly
def bound_boxes(
    table: Table,
    states: tuple[Pass, Pass, Pass],
    features: Floats,
    absences: Floats,
    wider: Floats,
    functions: Floats,
    steps: Floats,
    differences: Floats,
) -> None:
    """Bound each input in every box and, if there are `differences` to fill, the first less the second.

    `features` and `functions` are by input and end, and `steps` by end. `wider` is by input and block.
    """
    for start in range(0, features.shape[-1], LANES):
        for copy in range(len(features)):
            state = states[copy % 2]
            for place in range(state.counts[0]):
                for end in range(2):
                    write(state.ends[0, place, end], read(features[copy, end, place, start:]))
            for value in range(len(state.absences)):
                write(state.absences[value], read(absences[copy, value, start:]))
            _bound_sum(table, state, wider[copy, start // LANES], functions[copy], start)
        if len(differences):
            write(differences[start:], _most_difference(table, states, steps, functions, start))
