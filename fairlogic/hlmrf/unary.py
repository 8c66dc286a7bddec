"""Folds the terms on a single variable into one convex, piecewise quadratic function for each.

The derivative of variable i's function is `curvature[i]·z + slope[i]`, and at each of its kinks
those two change by `kink_curvature` and `kink_slope`. Hard terms only narrow its bounds.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairlogic.hlmrf.problem import EQUAL, FEASIBILITY, SQUARED, Problem, distances
from fairlogic.runtime.arrays import Flags, Floats, Indices

# A derivative this small, beside the weights that it comes from, is rounding error.
FLAT = 1e-13
# Rounding makes 0.3 / (0.1 + 0.2 + 0.3) exactly 0.5, which a decision may hang on.
DECIMALS = 12


class Unary(NamedTuple):
    """Each variable's bounds and function. Variable i has the kinks first_kink[i]..first_kink[i + 1]."""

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


class _SingleTerms(NamedTuple):
    """The terms on one variable each, written as s = coefficient·(z - root)."""

    variable: Indices
    coefficient: Floats
    root: Floats
    kind: NDArray[np.int8]
    weight: Floats
    is_hard: Flags


def fold(problem: Problem) -> tuple[Unary, Flags] | None:
    """The functions, and which terms are left since they couple variables. None if the bounds cross."""
    widths = np.diff(problem.matrix.indptr)
    constant = np.flatnonzero((widths == 0) & problem.is_hard)
    if (distances(problem.offset[constant], problem.kind[constant]) > FEASIBILITY).any():
        return None
    terms = _single_terms(problem, np.flatnonzero(widths == 1))
    lower, upper = _narrowed_bounds(problem, terms)
    if (lower > upper + FEASIBILITY / 100).any():
        return None
    # Bounds that cross only by rounding error are made to meet.
    lower = np.minimum(lower, problem.upper)
    upper = np.maximum(upper, lower)
    is_coupling = (widths > 1) & (problem.is_hard | (problem.weight > 0))
    return _functions(terms, lower, upper), is_coupling


def _single_terms(problem: Problem, rows: Indices) -> _SingleTerms:
    entries = problem.matrix.indptr[rows]
    coefficient = problem.matrix.data[entries]
    return _SingleTerms(
        variable=problem.matrix.indices[entries],
        coefficient=coefficient,
        root=-problem.offset[rows] / coefficient,
        kind=problem.kind[rows],
        weight=problem.weight[rows],
        is_hard=problem.is_hard[rows],
    )


def _narrowed_bounds(problem: Problem, terms: _SingleTerms) -> tuple[Floats, Floats]:
    """The lower and upper bounds that the hard terms leave each variable."""
    is_floor = terms.is_hard & ((terms.coefficient < 0) | (terms.kind == EQUAL))
    is_ceiling = terms.is_hard & ((terms.coefficient > 0) | (terms.kind == EQUAL))
    lower = problem.lower.copy()
    upper = problem.upper.copy()
    np.maximum.at(lower, terms.variable[is_floor], terms.root[is_floor].round(DECIMALS))
    np.minimum.at(upper, terms.variable[is_ceiling], terms.root[is_ceiling].round(DECIMALS))
    return lower, upper


def _functions(terms: _SingleTerms, lower: Floats, upper: Floats) -> Unary:
    """Add up the hinges. An active one has the derivative w·a if linear, and 2w·a²·(z - root) if squared."""
    count = len(lower)
    a = terms.coefficient
    root = terms.root
    curvature = np.where(terms.kind == SQUARED, 2 * terms.weight * a * a, 0)
    slope = np.where(terms.kind == SQUARED, -curvature * root, terms.weight * a)
    starts_active = np.where(a > 0, root <= 0, root > 0)
    kinks = np.flatnonzero((root > 0) & (root < 1) & (terms.weight > 0))
    kinks = kinks[np.lexsort((root[kinks], terms.variable[kinks]))]
    # As z passes the root, a rising hinge turns on and a falling one turns off.
    turn = np.sign(a[kinks])

    def total(values: Floats) -> Floats:
        return np.bincount(terms.variable, values, count).astype(np.float64)

    return Unary(
        lower=lower,
        upper=upper,
        curvature=total(curvature * starts_active),
        slope=total(slope * starts_active),
        stiffness=total(terms.weight * np.abs(a)),
        first_kink=np.concatenate([[0], np.cumsum(np.bincount(terms.variable[kinks], minlength=count))]),
        kink_at=root[kinks],
        kink_curvature=turn * curvature[kinks],
        kink_slope=turn * slope[kinks],
    )


def lowest_minimisers(unary: Unary) -> Floats:
    """For each variable, the least z where the derivative reaches 0: exact, and each on its own."""
    values = np.zeros(len(unary.lower))
    pending = np.arange(len(values))
    curvature = unary.curvature
    slope = unary.slope
    kink = unary.first_kink[:-1]
    ends = np.append(unary.kink_at, 1.0)
    # Each round looks at the next piece, start..end, of every variable that is still pending.
    while len(pending):
        is_last = kink == unary.first_kink[pending + 1]
        start = values[pending]
        end = np.where(is_last, 1.0, ends[kink])
        flat = FLAT * unary.stiffness[pending]
        stops_at_start = curvature * start + slope >= -flat
        stops_by_end = curvature * end + slope > flat
        inside = np.divide(-slope, curvature, out=end.copy(), where=stops_by_end & ~stops_at_start)
        values[pending] = np.where(stops_at_start, start, inside)

        goes_on = ~(stops_at_start | stops_by_end | is_last)
        pending = pending[goes_on]
        kink = kink[goes_on]
        curvature = curvature[goes_on] + unary.kink_curvature[kink]
        slope = slope[goes_on] + unary.kink_slope[kink]
        kink = kink + 1
    return np.clip(values, unary.lower, unary.upper)
