"""Means, counts and medians, read exactly from the cells of a cube."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

import numpy as np
import polars as pl

from fairlogic.language import syntax as sx
from fairlogic.measures.cube import STEPS, Cube
from fairlogic.measures.groups import CubeCells, Group, as_bits
from fairlogic.measures.needs import is_formula, known
from fairlogic.measures.terms import Leaf, OrderedSample, Sample, Weights
from fairlogic.runtime.arrays import Flags

_Estimate = tuple[Fraction | None, Sample | OrderedSample | None]


def read_leaf(measure: sx.Measure, groups: Mapping[str, Group], cells: CubeCells) -> Leaf:
    """One measure's value for these groups, over the cells in which it is known."""
    cube = cells.cube
    given, is_placed = cells.truth(measure.given, groups)
    if measure.function == "median":
        is_known = cube.key(measure.of).is_not_null().to_numpy()
        value, sample = _median(cube, measure.of, given & is_known)
    elif measure.function == "count" or is_formula(measure.of):
        holds, is_known = cells.truth(measure.of, groups)
        value, sample = _share(cube, holds & given, given & is_known, as_count=measure.function == "count")
        if isinstance(measure.of, sx.Boolean):
            sample = None
    else:
        is_known = cells.truth(known(measure.of), groups)[0]
        value, sample = _mean(cube, measure.of, given & is_known)
    return Leaf(
        value=value,
        measure=measure,
        groups=groups,
        support=as_bits(given & is_known),
        left_out=as_bits(~is_placed | (given & ~is_known)),
        sample=sample,
    )


def _sample_size(cube: Cube, given: Flags, weight: int) -> float:
    """The number of independent rows. For sampling weights it is Kish's effective size, (Σw)² / Σw²."""
    return float(
        (weight * cube.weight_unit) ** 2 / (cube.totals("variance").over(given) * cube.variance_unit)
    )


def _sample(cube: Cube, given: Flags, weight: int, share: float, variance_of_hits: Fraction | int) -> Sample:
    size = _sample_size(cube, given, weight)
    sample = Sample(size=size, share=share, draws=size * cube.repeats)
    if cube.layout.counts_people:
        return sample
    # A group that shows only one outcome tells nothing of how much a row with the other would weigh.
    heaviest = cube.heaviest(given) if 0 < share < 1 else cube.heaviest()
    hits = float(Fraction(variance_of_hits) / cube.totals("variance").over(given))
    weights = Weights(
        hit_squares=hits / size,
        miss_squares=(1 - hits) / size,
        heaviest=heaviest / float(weight * cube.weight_unit),
    )
    return replace(sample, weights=weights)


def _share(cube: Cube, holds: Flags, given: Flags, as_count: bool) -> _Estimate:
    part = cube.totals("weight").over(holds)
    whole = cube.totals("weight").over(given)
    if not whole:
        return (Fraction() if as_count else None), None
    scale = whole * cube.weight_unit if as_count else 1
    sample = _sample(cube, given, whole, part / whole, cube.totals("variance").over(holds))
    return Fraction(part, whole) * scale, replace(sample, high=float(scale))


def _mean(cube: Cube, node: sx.Expr, given: Flags) -> _Estimate:
    number = cube.layout.numbers[node]
    if not (weight := cube.totals("weight").over(given)):
        return None, None
    mean = Fraction(cube.totals(number.name).over(given), weight) * number.scale.unit
    low, high = number.scale.possible
    if low == high:
        return mean, None
    share = min(1.0, max(0.0, (float(mean) - low) / (high - low)))
    first = Fraction(cube.totals(f"{number.name} first").over(given), STEPS)
    sample = replace(_sample(cube, given, weight, share, first), low=low, high=high)
    if number.scale.is_whole and number.scale.is_probability:
        return mean, sample
    second = Fraction(cube.totals(f"{number.name} second").over(given), STEPS**2)
    total = cube.totals("variance").over(given)
    variance = float(second / total) - 2 * share * float(first / total) + share**2
    return mean, replace(sample, variance=max(0.0, variance))


def _median(cube: Cube, node: sx.Expr, given: Flags) -> _Estimate:
    """The median, which is halfway between the two middle values when the weight splits evenly."""
    weights = cube.totals("weight").values
    given = given & (weights > 0)
    if not given.any():
        return None, None
    values = cube.key(node).cast(pl.Float64).to_numpy()[given]
    order = np.argsort(values)
    values = values[order]
    cumulative = np.cumsum(weights[given][order])
    total = int(cumulative[-1])
    middle = values[[np.argmax(cumulative >= (total + 1) // 2), np.argmax(cumulative > total // 2)]]
    if not np.isfinite(middle).all():
        return None, None
    median = (sx.number(middle[0]).value + sx.number(middle[1]).value) / 2
    size = _sample_size(cube, given, total)
    shares = (cumulative / total).astype(np.float64)
    return median, OrderedSample(size, size * cube.repeats, values.tolist(), shares.tolist())
