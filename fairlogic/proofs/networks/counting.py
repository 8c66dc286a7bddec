"""Counts, within one box, the inputs at which linear functions of the features are above 0.

Each column's values are taken in pieces, and a function counts by the least that it adds on each piece. The
chance that those terms add up to more than 0 is a convolution, on a grid to which they are rounded down.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.compiling import compiled_exactly, compiled_inner
from fairlogic.runtime.lanes import LANES, lanes_of, read, write

BINS = 8 * LANES
PIECES = 32
# More than a quotient of two sums can be rounded by.
_ROUNDING = 1e-9


class Columns(NamedTuple):
    """The unchanged columns that have features. Column c has `features[starts[c] : starts[c + 1]]`."""

    keys: Indices
    starts: Indices
    features: Indices
    # For listed values, where they start and stop among the special ones; for a range, 0 and 0.
    value_rows: Indices
    is_whole: Flags
    # A range's grid starts at its origin, and has so many points for each unit.
    origins: Floats
    densities: Floats
    # By feature, end and point: at most the feature from that point on, and at least it up to that point.
    grids: Floats


class Pieces(NamedTuple):
    """The working arrays for one box. Column c has the pieces from `starts[c]` to `starts[c + 1]`."""

    starts: Indices
    shares: Floats
    # By piece, its first and last point on the grid.
    points: Indices
    # By end, copy and piece, the least that a function adds; and then a row for a function made of those.
    terms: Floats
    constants: Floats
    shifts: Indices
    # Two distributions, each after as many zeros.
    chances: Floats


@compiled_inner
def _divide(columns: Columns, lows: Floats, highs: Floats, special: Flags, box: int, pieces: Pieces) -> None:
    piece = 0
    for column, key in enumerate(columns.keys):
        first_row, stop_row = columns.value_rows[column]
        for row in range(first_row, stop_row):
            pieces.points[piece, 0] = pieces.points[piece, 1] = row - first_row
            piece += special[row, box]
        for own in range(pieces.starts[column], piece):
            pieces.shares[own] = 1 / (piece - pieces.starts[column])
        if first_row == stop_row:
            is_whole, density = columns.is_whole[column], columns.densities[column]
            low, size = lows[key, box] - columns.origins[column], highs[key, box] - lows[key, box] + is_whole
            count = int(min(size, PIECES)) if is_whole else PIECES
            # Only a grid of whole numbers is hit exactly.
            doubt = 0 if is_whole and density == 1 else 1
            for part in range(count):
                start, stop = part * size / count, (part + 1) * size / count
                start, stop = (math.floor(start), math.floor(stop)) if is_whole else (start, stop)
                pieces.shares[piece] = (stop - start) / size if is_whole else 1 / count
                pieces.points[piece, 0] = max(int((low + start) * density) - doubt, 0)
                pieces.points[piece, 1] = min(
                    int((low + stop - is_whole) * density) + 2 * doubt, columns.grids.shape[2] - 1
                )
                piece += 1
        pieces.starts[column + 1] = piece


@compiled_inner
def _least_terms(
    columns: Columns, features: Floats, slopes: Floats, box: int, pieces: Pieces, terms: Floats
) -> None:
    """By piece, the least of -Σ slope · feature over its column's features."""
    for column in range(len(columns.keys)):
        for piece in range(pieces.starts[column], pieces.starts[column + 1]):
            terms[piece] = 0.0
        for feature in columns.features[columns.starts[column] : columns.starts[column + 1]]:
            slope = slopes[feature, box]
            end = int(slope > 0)
            least, most = features[0, feature, box], features[1, feature, box]
            for piece in range(pieces.starts[column], pieces.starts[column + 1]):
                terms[piece] -= slope * min(
                    max(columns.grids[feature, end, pieces.points[piece, end]], least), most
                )


@compiled_inner
def _extremes(terms: Floats, first: int, stop: int) -> tuple[float, float]:
    least = most = terms[first]
    for piece in range(first + 1, stop):
        least, most = min(least, terms[piece]), max(most, terms[piece])
    return least, most


@compiled_inner
def _span(pieces: Pieces, terms: Floats, constant: float) -> tuple[float, float]:
    least = most = constant
    for column in range(len(pieces.starts) - 1):
        own_least, own_most = _extremes(terms, pieces.starts[column], pieces.starts[column + 1])
        least, most = least + own_least, most + own_most
    return least, most


@compiled_inner
def _share_above_zero(pieces: Pieces, terms: Floats, constant: float) -> float:
    """The grid spans the shorter way: from the most down to 0, or from the least up to 0."""
    least, most = _span(pieces, terms, constant)
    if least > 0 or not most > 0:
        return 1.0 * (least > 0)
    is_from_top = most < -least
    density = (BINS - 1) / max(min(most, -least), 1e-280) * (1 + (2 * is_from_top - 1) * _ROUNDING)
    chances = pieces.chances
    for start in range(BINS, 2 * BINS, LANES):
        write(chances[0, start:], 0.0)
    chances[0, BINS] = 1.0
    for column in range(len(pieces.starts) - 1):
        first, stop = pieces.starts[column], pieces.starts[column + 1]
        own_least, own_most = _extremes(terms, first, stop)
        for piece in range(first, stop):
            distance = min(
                (own_most - terms[piece] if is_from_top else terms[piece] - own_least) * density, BINS
            )
            pieces.shifts[piece] = math.ceil(distance) if is_from_top else math.floor(distance)
        for start in range(BINS, 2 * BINS, LANES):
            total = lanes_of(0.0)
            for piece in range(first, stop):
                total += pieces.shares[piece] * read(chances[column % 2, start - pieces.shifts[piece] :])
            write(chances[1 - column % 2, start:], total)
    within = 0.0
    for chance in chances[(len(pieces.starts) - 1) % 2, BINS:]:
        within += chance
    return within if is_from_top else 1 - within


@compiled_inner
def _share_of_all(pieces: Pieces, terms: Floats, constants: Floats) -> float:
    """A share on which every copy's function is above 0. min(f, g) is f - max(f - g, 0), below its chord."""
    count = pieces.starts[-1]
    below = terms[-1]
    constant = constants[0]
    for piece in range(count):
        below[piece] = terms[0, piece]
    for copy in range(1, len(constants)):
        for piece in range(count):
            below[piece] -= terms[copy, piece]
        least, most = _span(pieces, below, constant - constants[copy])
        least, most = min(least, 0.0), max(most, 0.0)
        slope = most / (most - least) if most > least else 0.0
        for piece in range(count):
            below[piece] = terms[copy, piece] + (1 - slope) * below[piece]
        constant = constants[copy] + (1 - slope) * (constant - constants[copy]) + slope * least
    return _share_above_zero(pieces, below, constant)


@compiled_inner
def _likeliest(pieces: Pieces, terms: Floats, constants: Floats) -> tuple[int, float]:
    """The copy whose function has the highest mean, and that mean."""
    best, highest = 0, -np.inf
    for copy in range(len(constants)):
        mean = constants[copy]
        for piece in range(pieces.starts[-1]):
            mean += pieces.shares[piece] * terms[copy, piece]
        if mean > highest:
            best, highest = copy, mean
    return best, highest


@compiled_exactly
def count_shares(
    columns: Columns,
    ends: tuple[Floats, Floats, Flags],
    features: Floats,
    slopes: Floats,
    constants: Floats,
    boxes: Indices,
    pieces: Pieces,
    shares: Floats,
) -> None:
    """For each of these boxes, a share in which no input flips, and a share in which every one does.

    By copy and end, constant - Σ slope · feature is above 0 only where that copy is high, or where it is low.
    """
    for box in boxes:
        _divide(columns, ends[0], ends[1], ends[2], box, pieces)
        shares[0, box] = shares[1, box] = 0.0
        for end in range(2):
            for copy in range(len(slopes)):
                _least_terms(columns, features, slopes[copy, end], box, pieces, pieces.terms[end, copy])
                pieces.constants[end, copy] = constants[copy, end, box]
            shares[0, box] += _share_of_all(pieces, pieces.terms[end], pieces.constants[end])
        high, high_mean = _likeliest(pieces, pieces.terms[0], pieces.constants[0])
        low, low_mean = _likeliest(pieces, pieces.terms[1], pieces.constants[1])
        if high_mean + low_mean > 0:
            is_high = _share_above_zero(pieces, pieces.terms[0, high], pieces.constants[0, high])
            is_low = _share_above_zero(pieces, pieces.terms[1, low], pieces.constants[1, low])
            shares[1, box] = max(is_high + is_low - 1, 0.0)
