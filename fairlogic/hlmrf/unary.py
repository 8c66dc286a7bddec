"""Folds the terms on a single variable into one convex, piecewise quadratic function for each.

The derivative of variable i's function is `curvature[i]·z + slope[i]`, and at each of its kinks
those two change by `kink_curvature` and `kink_slope`. Hard terms only narrow its bounds.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fairlogic.hlmrf.problem import EQUAL, FEASIBILITY, SQUARED, Problem, distances
from fairlogic.runtime.arrays import Flags, Floats, Indices

# A derivative this small, beside the weights that it comes from, is rounding error.
FLAT = 1e-13
# Rounding makes 0.3 / (0.1 + 0.2 + 0.3) exactly 0.5, which a decision may hang on.
DECIMALS = 12


class Unary(NamedTuple):
    lower: Floats
    upper: Floats
    curvature: Floats
    slope: Floats
    # The sum of the weights on each variable.
    stiffness: Floats
    first_kink: Indices
    kink_at: Floats
    kink_curvature: Floats
    kink_slope: Floats


def fold(problem: Problem) -> tuple[Unary, Flags] | None:
    """The functions, and which terms are left since they couple variables. None if the bounds cross."""
    widths, count = np.diff(problem.matrix.indptr), problem.variables
    fixed = np.flatnonzero((widths == 0) & problem.is_hard)
    if (distances(problem.offset[fixed], problem.kind[fixed]) > FEASIBILITY).any():
        return None
    terms = np.flatnonzero(widths == 1)
    entries = problem.matrix.indptr[terms]
    variable, a = problem.matrix.indices[entries], problem.matrix.data[entries]
    root, kind, weight = -problem.offset[terms] / a, problem.kind[terms], problem.weight[terms]

    lower, upper, is_hard = problem.lower.copy(), problem.upper.copy(), problem.is_hard[terms]
    floors, ceilings = is_hard & ((a < 0) | (kind == EQUAL)), is_hard & ((a > 0) | (kind == EQUAL))
    np.maximum.at(lower, variable[floors], root[floors].round(DECIMALS))
    np.minimum.at(upper, variable[ceilings], root[ceilings].round(DECIMALS))
    if (lower > upper + FEASIBILITY / 100).any():
        return None
    lower = np.minimum(lower, problem.upper)
    upper = np.maximum(upper, lower)

    curvature = np.where(kind == SQUARED, 2 * weight * a * a, 0)
    slope = np.where(kind == SQUARED, -curvature * root, weight * a)
    starts_active = np.where(a > 0, root <= 0, root > 0)
    kinks = np.flatnonzero((root > 0) & (root < 1) & (weight > 0))
    kinks = kinks[np.lexsort((root[kinks], variable[kinks]))]
    turn = np.sign(a[kinks])

    def total(values: Floats) -> Floats:
        return np.bincount(variable, values, count).astype(np.float64)

    unary = Unary(
        lower,
        upper,
        total(curvature * starts_active),
        total(slope * starts_active),
        total(weight * np.abs(a)),
        np.concatenate([[0], np.cumsum(np.bincount(variable[kinks], minlength=count))]),
        root[kinks],
        turn * curvature[kinks],
        turn * slope[kinks],
    )
    return unary, (widths > 1) & (problem.is_hard | (problem.weight > 0))


def lowest_minimisers(unary: Unary) -> Floats:
    """For each variable, the least z where the derivative reaches 0: exact, and each on its own."""
    values = np.zeros(len(unary.lower))
    pending = np.arange(len(values))
    curvature, slope, kink = unary.curvature, unary.slope, unary.first_kink[:-1]
    ends = np.append(unary.kink_at, 1.0)
    while len(pending):
        is_last = kink == unary.first_kink[pending + 1]
        start, end, flat = (
            values[pending],
            np.where(is_last, 1.0, ends[kink]),
            FLAT * unary.stiffness[pending],
        )
        stops_at_start, stops_by_end = curvature * start + slope >= -flat, curvature * end + slope > flat
        inside = np.divide(-slope, curvature, out=end.copy(), where=stops_by_end & ~stops_at_start)
        values[pending] = np.where(stops_at_start, start, inside)
        goes_on = ~(stops_at_start | stops_by_end | is_last)
        pending, kink = pending[goes_on], kink[goes_on]
        curvature, slope = (
            curvature[goes_on] + unary.kink_curvature[kink],
            slope[goes_on] + unary.kink_slope[kink],
        )
        kink = kink + 1
    return np.clip(values, unary.lower, unary.upper)
