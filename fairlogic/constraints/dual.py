"""Lagrange multipliers for the decisions that gain most under linear constraints.

Row i gains g[i] if it is approved, and adds S[i, k] to constraint k. At the optimum it is approved if
g[i] - S[i] . m > 0. With that step smoothed at the temperature T, the multipliers m minimise

    sum_i w[i] * T * log(1 + exp((g[i] - S[i] . m) / T)) + m . limits

which is convex. Its gradient is the room that each constraint has left.
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from fairlogic.runtime.arrays import Flags, Floats

# Keeps the multipliers finite where the limits cannot be met, in units of each constraint's typical slope.
_LARGEST = 5.0
_DAMPING = 1e-3


def multipliers_for(
    gains: Floats,
    slopes: Floats,
    limits: Floats,
    shares: Floats,
    temperature: float,
    start: Floats,
    is_equation: Flags,
) -> Floats:
    """The multipliers, as near to `start` as the limits allow. `shares` are weights that add up to 1."""
    scales = np.sqrt(shares @ slopes**2) + 1e-12
    scaled = slopes / scales
    scaled_limits = limits / scales
    scaled_start = start * scales

    def dual(multipliers: Floats) -> tuple[float, Floats]:
        margins = (gains - scaled @ multipliers) / temperature
        moved = multipliers - scaled_start
        value = temperature * shares @ np.logaddexp(0, margins) + multipliers @ scaled_limits
        gradient = scaled_limits - (shares * expit(margins)) @ scaled
        return float(value + _DAMPING / 2 * moved @ moved), gradient + _DAMPING * moved

    bounds = [(-_LARGEST if is_free else 0.0, _LARGEST) for is_free in is_equation]
    options = {"maxiter": 200, "ftol": 1e-13, "gtol": 1e-7}
    solution = minimize(dual, scaled_start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return np.asarray(solution.x / scales)
