"""Means, counts and medians, read exactly from the cells of a cube."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction

import numpy as np
import polars as pl

from fairlogic.language import syntax as sx
from fairlogic.measures.cube import Cube, Mask, is_formula, known
from fairlogic.measures.groups import Cells, Group
from fairlogic.measures.terms import Leaf, OrderedSample, Sample

_Reading = tuple[Fraction | None, Sample | OrderedSample | None]


def read_leaf(measure: sx.Measure, groups: Mapping[str, Group], cells: Cells) -> Leaf:
    cube, given = cells.cube, cells.truth(measure.given, groups)[0]
    reading: _Reading
    if measure.function == "median":
        given = given & cube.key(measure.of).is_not_null().to_numpy()
        reading = _median(cube, measure.of, given)
    elif measure.function == "count" or is_formula(measure.of):
        holds, is_known = cells.truth(measure.of, groups)
        given = given & is_known
        reading = _share(cube, holds & given, given, as_count=measure.function == "count")
        if isinstance(measure.of, sx.Boolean):
            reading = reading[0], None
    else:
        given = given & cells.truth(known(measure.of), groups)[0]
        reading = _mean(cube, measure.of, given)
    return Leaf(reading[0], measure, groups, int.from_bytes(np.packbits(given).tobytes()), reading[1])


def _sample_size(cube: Cube, given: Mask, weight: int) -> float:
    """Kish's effective size, (Σw)² / Σw², unless the weights count people."""
    if cube.counts_people:
        return float(weight * cube.weight_unit)
    return float(weight * weight / cube.totals("weight2").over(given))


def _share(cube: Cube, holds: Mask, given: Mask, as_count: bool) -> _Reading:
    part, whole = cube.totals("weight").over(holds), cube.totals("weight").over(given)
    if not whole:
        return (Fraction() if as_count else None), None
    scale = whole * cube.weight_unit if as_count else 1
    return Fraction(part, whole) * scale, Sample(
        _sample_size(cube, given, whole), part / whole, high=float(scale)
    )


def _mean(cube: Cube, node: sx.Expr, given: Mask) -> _Reading:
    name, scale = cube.numbers[node]
    if not (weight := cube.totals("weight").over(given)):
        return None, None
    mean = Fraction(cube.totals(name).over(given), weight) * scale.unit
    width = scale.high - scale.low
    variance = (
        cube.totals(f"{name}^2").over(given) / weight / 10**12 * width**2 - (float(mean) - scale.low) ** 2
    )
    # A score could have been anywhere from 0 to 1, whatever these rows show.
    low, high = (0.0, 1.0) if scale.low >= 0 and scale.high <= 1 else (scale.low, scale.high)
    if low == high:
        return mean, None
    share = min(1.0, max(0.0, (float(mean) - low) / (high - low)))
    is_binary = scale.places == 0 and (low, high) == (0, 1)
    spread = None if is_binary else max(0.0, variance) / (high - low) ** 2
    return mean, Sample(_sample_size(cube, given, weight), share, spread, low, high)


def _median(cube: Cube, node: sx.Expr, given: Mask) -> _Reading:
    """Halfway between the two middle values, when the weight splits evenly."""
    weights = cube.totals("weight").values
    given = given & (weights > 0)
    if not given.any():
        return None, None
    values = cube.key(node).cast(pl.Float64).to_numpy()[given]
    order = np.argsort(values)
    values, cumulative = values[order], np.cumsum(weights[given][order])
    total = int(cumulative[-1])
    middle = values[[np.argmax(cumulative >= (total + 1) // 2), np.argmax(cumulative > total // 2)]]
    if not np.isfinite(middle).all():
        return None, None
    median = (sx.number(middle[0]).value + sx.number(middle[1]).value) / 2
    shares = (cumulative / total).astype(np.float64)
    return median, OrderedSample(_sample_size(cube, given, total), values.tolist(), shares.tolist())
