"""Fair-A3SL's reward: the likelihood of the truth under the rules' Markov random field.

The normalising constant cannot be computed, so each variable is taken in turn with the others at their true
values (the pseudo-likelihood). With E_i the cost of the terms that variable i is in, and a common scale b:

    log p_i = -b * E_i(truth) - log(integral of exp(-b * E_i(z)) over z from 0 to 1)
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from fairlogic.hlmrf.problem import Problem, costs
from fairlogic.runtime.arrays import Floats, Indices

GRID = np.linspace(0, 1, 21)
_TRAPEZIUM = np.array([0.5, *[1.0] * (len(GRID) - 2), 0.5]) / (len(GRID) - 1)


def log_likelihood(cost_at_truth: float, costs_on_grid: Floats, shares: Floats) -> float:
    """The mean log p_i at the best scale. Each variable has a row of costs on the `GRID`, and a share."""
    unit = float(shares @ np.ptp(costs_on_grid, axis=1)) or 1.0

    def loss(log_scale: float) -> float:
        scale = np.exp(log_scale) / unit
        return float(scale * cost_at_truth + shares @ logsumexp(-scale * costs_on_grid, axis=1, b=_TRAPEZIUM))

    return -float(minimize_scalar(loss, bounds=(-5, 5), method="bounded", options={"xatol": 0.02}).fun)


def log_likelihood_of_state(problem: Problem, values: Floats, known: Indices) -> float:
    """The mean log p_i of the `known` variables of a ground problem, whose true values are among `values`."""
    entries = problem.matrix.tocoo()
    slacks = problem.slacks(values)[entries.row]

    def cost_with(own: Floats | float) -> Floats:
        moved = slacks + entries.data * (own - values[entries.col])
        by_entry = costs(moved, problem.weight[entries.row], problem.kind[entries.row])
        return np.bincount(entries.col, by_entry, len(values))[known].astype(np.float64)

    on_grid = np.column_stack([cost_with(value) for value in GRID])
    return log_likelihood(
        float(cost_with(values[entries.col]).mean()), on_grid, np.full(len(known), 1 / len(known))
    )
