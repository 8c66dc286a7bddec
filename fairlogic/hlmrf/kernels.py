"""The compiled loops of consensus ADMM. Pure functions over arrays, but for their named outputs.

The problem is to minimise Σ_i f_i(z_i) + Σ_j g_j(a_j·z + c_j), where f_i holds a variable's bounds
and its own terms. Each term's local copies of z differ from the consensus only along a_j, so one
multiplier y_j stands for them all. Every g_j has the conjugate y²·softness/2 on floor..ceiling:

    linear hinge    0..w        softness 0          s <= 0    0..inf       softness 0
    squared hinge   0..inf      softness 1/(2w)     s = 0     -inf..inf    softness 0
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

from fairlogic.hlmrf.problem import Floats
from fairlogic.hlmrf.unary import FLAT, Unary

F = TypeVar("F", bound=Callable[..., object])


def _compiled(function: F) -> F:
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz"}}
    compiled: F
    try:
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder in which to keep the machine code
        compiled = numba.njit(**options)(function)
    return compiled


class Terms(NamedTuple):
    """Coupling terms, with A in compressed rows. Unsigned indices spare numba its checks for negatives."""

    starts: NDArray[np.uint64]
    variables: NDArray[np.uint32]
    coefficients: Floats
    offset: Floats
    floor: Floats
    ceiling: Floats
    softness: Floats


@_compiled
def _minimiser(unary: Unary, i: int, curvature: float, slope: float) -> float:
    """The least z that minimises f_i(z) + curvature·z²/2 + slope·z."""
    curvature += unary.curvature[i]
    slope += unary.slope[i]
    start, end = 0.0, 1.0
    for kink in range(unary.first_kink[i], unary.first_kink[i + 1]):
        if curvature * unary.kink_at[kink] + slope >= 0:
            end = unary.kink_at[kink]
            break
        start = unary.kink_at[kink]
        curvature += unary.kink_curvature[kink]
        slope += unary.kink_slope[kink]
    flat = FLAT * unary.stiffness[i]
    best = min(max(-slope / curvature, start), end) if curvature > flat else start if slope >= -flat else end
    return float(min(max(best, unary.lower[i]), unary.upper[i]))


@_compiled
def iterate(
    unary: Unary,
    terms: Terms,
    pull: Floats,
    step: Floats,
    anchor: tuple[Floats, Floats],
    state: tuple[Floats, Floats],
    result: tuple[Floats, Floats],
    first: int,
    count: int,
) -> tuple[float, float]:
    """Iterations `first` … `first + count - 1` since `anchor`. One ADMM step T takes (z, y) to

        z' = argmin f_i(x) + (Aᵀy)_i·x + pull_i·(x - z_i)²/2
        y' = clip((y + step·(A(2z' - z) + c)) / (1 + step·softness), floor, ceiling)

    and Halpern's acceleration then sets state = λ·(2·T(state) - state) + (1 - λ)·anchor, with
    λ = (k + 1) / (k + 2). `result` gets the last (z', y'). Returns how far the first and the last
    step moved.
    """
    (z_anchor, y_anchor), (z, y), (z_next, y_next) = anchor, state, result
    force, reflected = np.zeros(len(z)), np.empty(len(z))
    for j in range(len(y)):
        for entry in range(terms.starts[j], terms.starts[j + 1]):
            force[terms.variables[entry]] += terms.coefficients[entry] * y[j]
    first_move = move = 0.0
    for k in range(first, first + count):
        keep, move = (k + 1) / (k + 2), 0.0
        for i in range(len(z)):
            z_next[i] = _minimiser(unary, i, pull[i], force[i] - pull[i] * z[i])
            move += pull[i] * (z_next[i] - z[i]) ** 2
            reflected[i] = 2 * z_next[i] - z[i]
            z[i] = keep * reflected[i] + (1 - keep) * z_anchor[i]
            force[i] = 0.0
        for j in range(len(y)):
            slack = terms.offset[j]
            for entry in range(terms.starts[j], terms.starts[j + 1]):
                slack += terms.coefficients[entry] * reflected[terms.variables[entry]]
            moved = (y[j] + step[j] * slack) / (1 + step[j] * terms.softness[j])
            y_next[j] = min(max(moved, terms.floor[j]), terms.ceiling[j])
            move += (y_next[j] - y[j]) ** 2 / step[j]
            multiplier = y[j] = keep * (2 * y_next[j] - y[j]) + (1 - keep) * y_anchor[j]
            for entry in range(terms.starts[j], terms.starts[j + 1]):
                force[terms.variables[entry]] += terms.coefficients[entry] * multiplier
        if k == first:
            first_move = move
    return np.sqrt(first_move), np.sqrt(move)


@_compiled
def optimality(unary: Unary, terms: Terms, z: Floats, y: Floats) -> tuple[float, float, float]:
    """The duality gap, the cost Σ f_i(z_i) - f_i(0) + Σ g_j, and the worst miss of a hard constraint.

    The gap bounds how far the cost is above the optimum. It is a sum of parts that are each at
    least 0: g_j(s_j) + g_j*(y_j) - y_j·s_j for a term, and for a variable, how much lower
    f_i(x) + (Aᵀy)_i·x could be at its best x.
    """
    force = np.zeros(len(z))
    gap = cost = miss = 0.0
    for j in range(len(y)):
        slack = terms.offset[j]
        for entry in range(terms.starts[j], terms.starts[j + 1]):
            slack += terms.coefficients[entry] * z[terms.variables[entry]]
            force[terms.variables[entry]] += terms.coefficients[entry] * y[j]
        own, hinge = 0.0, max(slack, 0.0)
        if terms.softness[j] > 0:
            own = hinge * hinge / (2 * terms.softness[j])
        elif terms.ceiling[j] < np.inf:
            own = terms.ceiling[j] * hinge
        else:
            miss = max(miss, abs(slack) if terms.floor[j] < 0 else hinge)
        cost += own
        gap += abs(own + y[j] * y[j] * terms.softness[j] / 2 - y[j] * slack)
    for i in range(len(z)):
        best = _minimiser(unary, i, 0.0, force[i])
        gap += abs(_rise(unary, i, best, z[i]) + force[i] * (z[i] - best))
        cost += _rise(unary, i, 0.0, z[i])
    return gap, cost, miss


@_compiled
def _rise(unary: Unary, i: int, start: float, end: float) -> float:
    """f_i(end) - f_i(start)."""
    rise = (end - start) * (unary.curvature[i] * (end + start) / 2 + unary.slope[i])
    for kink in range(unary.first_kink[i], unary.first_kink[i + 1]):
        low, high = max(start, unary.kink_at[kink]), max(end, unary.kink_at[kink])
        rise += (high - low) * (unary.kink_curvature[kink] * (high + low) / 2 + unary.kink_slope[kink])
    return float(rise)
