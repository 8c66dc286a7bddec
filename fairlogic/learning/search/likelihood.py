"""Fair-A3SL's reward: the likelihood of the truth under the rules' Markov random field.

The normalising constant cannot be computed, so each variable is taken in turn with the others at their true
values (the pseudo-likelihood). With E_i the cost of the terms that variable i is in, and a common scale b:

    log p_i = -b * E_i(truth) - log(integral of exp(-b * E_i(z)) over z from 0 to 1)
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import logsumexp

from fairlogic.hlmrf.problem import Problem, costs
from fairlogic.runtime.arrays import Flags, Floats, Indices

GRID = np.linspace(0, 1, 21)
# A density that is narrower than this weight makes it would fall between the points of the grid.
_HEAVIEST = 200.0
_TRAPEZIUM = np.array([0.5, *[1.0] * (len(GRID) - 2), 0.5]) / (len(GRID) - 1)


def log_likelihood(cost_at_truth: float, costs_on_grid: Floats, shares: Floats) -> float:
    """The mean log p_i at the best scale. Each variable has a row of costs on the `GRID`, and a share."""
    unit = float(shares @ np.ptp(costs_on_grid, axis=1)) or 1.0

    def loss(log_scale: float) -> float:
        scale = np.exp(log_scale) / unit
        return float(scale * cost_at_truth + shares @ logsumexp(-scale * costs_on_grid, axis=1, b=_TRAPEZIUM))

    return -float(minimize_scalar(loss, bounds=(-5, 5), method="bounded", options={"xatol": 0.02}).fun)


def highest_log_likelihood(
    fires: Flags, is_for: Flags, shares: Floats, wins: Floats, squares: Floats
) -> float:
    """The mean log p_i of a table's rules at their likeliest weights. It is concave in them.

    By pattern, `shares`, `wins` and `squares` add up the rows' mass times 1, label and label squared.
    """
    costs_on_grid = np.where(is_for[:, None], (1 - GRID) ** 2, GRID**2)
    costs_at_truth = np.where(is_for, (shares - 2 * wins + squares) @ fires, squares @ fires)

    def loss(weights: Floats) -> tuple[float, Floats]:
        energies = (fires * weights) @ costs_on_grid
        lowest = energies.min(axis=1)
        densities = np.exp(lowest[:, None] - energies) * _TRAPEZIUM
        integrals = densities.sum(axis=1)
        expected = (shares / integrals) @ (fires * (densities @ costs_on_grid.T))
        return weights @ costs_at_truth + shares @ (np.log(integrals) - lowest), costs_at_truth - expected

    bounds = [(0, _HEAVIEST)] * len(is_for)
    return -float(minimize(loss, np.ones(len(is_for)), jac=True, bounds=bounds, tol=1e-6).fun)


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
