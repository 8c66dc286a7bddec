"""Lagrange multipliers for the decisions that gain most under linear constraints.

Row i is a share w_i of all rows. Approving it gains w_i·g_i, and adds w_i·S_ik to constraint k, which may
reach limit_k. At the optimum it is approved if g_i > S_i·μ, where the multipliers μ minimise the convex dual

    Σ_i w_i·max(g_i - S_i·μ, 0) + μ·limits

Its gradient is the room that each constraint has left. A multiplier is at least 0, but for an equation.
If a constraint may be missed at a penalty for each unit, its multiplier is at most that penalty.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from fairlogic.runtime.arrays import Flags, Floats

# These keep the multipliers finite where the limits cannot be met, and unique where constraints repeat.
# Both are in units of each constraint's typical slope.
_LARGEST = 5.0
_DAMPING = 1e-3
_SIGN_STEPS = 60


@dataclass(frozen=True, eq=False)
class Dual:
    """The dual of one choice of decisions. `slopes` are by row and constraint, and `shares` add up to 1."""

    gains: Floats
    slopes: Floats
    shares: Floats

    def multipliers(self, limits: Floats, temperature: float, start: Floats, is_equation: Flags) -> Floats:
        """The minimiser that is nearest to `start`, with max(x, 0) smoothed to T·log(1 + exp(x / T))."""
        scales = typical_slopes(self.slopes, self.shares)
        slopes = self.slopes / scales
        limits = limits / scales
        start = start * scales

        def dual(multipliers: Floats) -> tuple[float, Floats]:
            surplus = (self.gains - slopes @ multipliers) / temperature
            moved = multipliers - start
            value = temperature * self.shares @ np.logaddexp(0, surplus) + multipliers @ limits
            room = limits - (self.shares * expit(surplus)) @ slopes
            return float(value + _DAMPING / 2 * moved @ moved), room + _DAMPING * moved

        bounds = [(-_LARGEST if is_free else 0.0, _LARGEST) for is_free in is_equation]
        options = {"maxiter": 200, "ftol": 1e-13, "gtol": 1e-7}
        solution = minimize(dual, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return np.asarray(solution.x / scales)


def multipliers_meeting(excess_at: Callable[[Floats], Floats], penalties: Floats) -> Floats:
    """The multipliers at which each constraint is just met, has room at 0, or costs its whole penalty.

    Where decisions follow estimated slopes and the excess the true ones, the excess is no function's
    gradient. So the steps follow its sign alone, and halve on a turn (Rprop). Slopes should be near 1.
    """
    multipliers = np.zeros(len(penalties))
    last_signs = np.zeros(len(penalties))
    strides = np.full(len(penalties), 0.05)
    for _ in range(_SIGN_STEPS if len(penalties) else 0):
        excess = excess_at(multipliers)
        signs = np.sign(excess) * ((excess > 0) | (multipliers > 0))
        agreement = signs * last_signs
        strides = strides * np.select([agreement > 0, agreement < 0], [1.05, 0.5], 1)
        broken = max(1, (signs > 0).sum())
        multipliers = np.clip(multipliers + strides * signs / np.sqrt(broken), 0, penalties)
        last_signs = signs
    return multipliers


def typical_slopes(slopes: Floats, shares: Floats) -> Floats:
    """The root mean square of each constraint's slopes, kept above 0."""
    return np.asarray(np.sqrt(np.maximum(shares @ slopes**2, 1e-12)))
