"""Means, counts and medians, read exactly from the cells of a cube."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import polars as pl

from fairlogic.language import syntax as sx
from fairlogic.measures.cube import STEPS, Cube
from fairlogic.measures.groups import CubeCells, Group
from fairlogic.measures.needs import is_formula, known
from fairlogic.measures.terms import OrderedSample, Sample, Weights
from fairlogic.runtime.arrays import Flags

_Figures = tuple[Fraction | None, Sample | OrderedSample | None]


@dataclass(frozen=True, eq=False)
class Estimate:
    """An aggregate's value, what its interval needs, and the cells that entered it."""

    value: Fraction | None
    sample: Sample | OrderedSample | None
    cells: Flags


def count(measure: sx.Measure, groups: Mapping[str, Group], cells: CubeCells, given: Flags) -> Estimate:
    """The total weight of the given rows for which a formula holds."""
    return _of_formula(measure.of, groups, cells, given, as_count=True)


def mean(measure: sx.Measure, groups: Mapping[str, Group], cells: CubeCells, given: Flags) -> Estimate:
    """The weighted mean of a number, or the rate of a formula."""
    if is_formula(measure.of):
        return _of_formula(measure.of, groups, cells, given, as_count=False)
    given = given & cells.truth(known(measure.of), groups)[0]
    return Estimate(*_mean(cells.cube, measure.of, given), given)


def median(measure: sx.Measure, groups: Mapping[str, Group], cells: CubeCells, given: Flags) -> Estimate:
    """The weighted median of a number."""
    given = given & cells.cube.key(measure.of).is_not_null().to_numpy()
    return Estimate(*_median(cells.cube, measure.of, given), given)


def _of_formula(
    formula: sx.Expr, groups: Mapping[str, Group], cells: CubeCells, given: Flags, as_count: bool
) -> Estimate:
    holds, is_known = cells.truth(formula, groups)
    value, sample = _share(cells.cube, holds & given, given & is_known, as_count)
    return Estimate(value, None if isinstance(formula, sx.Boolean) else sample, given & is_known)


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


def _share(cube: Cube, holds: Flags, given: Flags, as_count: bool) -> _Figures:
    part = cube.totals("weight").over(holds)
    whole = cube.totals("weight").over(given)
    if not whole:
        return (Fraction() if as_count else None), None
    scale = whole * cube.weight_unit if as_count else 1
    sample = _sample(cube, given, whole, part / whole, cube.totals("variance").over(holds))
    return Fraction(part, whole) * scale, replace(sample, high=float(scale))


def _mean(cube: Cube, node: sx.Expr, given: Flags) -> _Figures:
    number = cube.layout.numbers[node]
    if not (weight := cube.totals("weight").over(given)):
        return None, None
    value = Fraction(cube.totals(number.name).over(given), weight) * number.scale.unit
    low, high = number.scale.possible
    if low == high:
        return value, None
    share = min(1.0, max(0.0, (float(value) - low) / (high - low)))
    first = Fraction(cube.totals(f"{number.name} first").over(given), STEPS)
    sample = replace(_sample(cube, given, weight, share, first), low=low, high=high)
    if number.scale.is_whole and number.scale.is_probability:
        return value, sample
    second = Fraction(cube.totals(f"{number.name} second").over(given), STEPS**2)
    total = cube.totals("variance").over(given)
    variance = float(second / total) - 2 * share * float(first / total) + share**2
    return value, replace(sample, variance=max(0.0, variance))


def _median(cube: Cube, node: sx.Expr, given: Flags) -> _Figures:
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
    value = (sx.number(middle[0]).value + sx.number(middle[1]).value) / 2
    size = _sample_size(cube, given, total)
    shares = (cumulative / total).astype(np.float64)
    return value, OrderedSample(size, size * cube.repeats, values.tolist(), shares.tolist())
