"""The same problem through cvxpy and an interior-point solver: slower, and independent of our own."""

from __future__ import annotations

import warnings
from typing import Any

import cvxpy as cp
import numpy as np

from fairlogic.hlmrf.problem import AT_MOST, EQUAL, LINEAR, SQUARED, Problem, Solution, SolverOptions

_TOLERANCES = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}
_PROMISED_FEASIBILITY = 1e-6


def _cvxpy_model(problem: Problem, z: Any) -> Any:
    """`problem` over the variable `z`, with its weights scaled to a mean of 1."""
    objective: Any = 0
    constraints = [z >= problem.lower, z <= problem.upper]
    scale = 1.0
    if problem.weight.any():
        scale = float(np.mean(problem.weight[problem.weight > 0]))
    for kind in np.unique(problem.kind):
        terms = problem.only(problem.kind == kind)
        slacks = terms.matrix @ z + terms.offset
        if kind == LINEAR:
            objective += terms.weight / scale @ cp.pos(slacks)
        elif kind == SQUARED:
            objective += cp.sum_squares(cp.multiply(np.sqrt(terms.weight / scale), cp.pos(slacks)))
        elif kind == AT_MOST:
            constraints.append(slacks <= 0)
        elif kind == EQUAL:
            constraints.append(slacks == 0)
    return cp.Problem(cp.Minimize(objective), constraints)


def solve_by_cvxpy(problem: Problem, options: SolverOptions) -> Solution:
    """Minimise `problem` with Clarabel."""
    z = cp.Variable(problem.variables)
    model = _cvxpy_model(problem, z)
    limits: dict[str, float] = {"max_iter": min(options.iterations, 500)}
    if options.context.is_timed:
        limits["time_limit"] = max(options.context.seconds_left, 1e-6)
    options.context.progress("solving with cvxpy")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # what it warns of is in the status
            model.solve(solver=cp.CLARABEL, **_TOLERANCES, **limits)
    except cp.SolverError:
        return Solution(problem.lower, "unfinished")
    iterations = model.solver_stats.num_iters or 0
    if model.status in (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE):
        return Solution(problem.lower, "infeasible", iterations)
    if z.value is None:
        return Solution(problem.lower, "unfinished", iterations)
    is_done = model.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)
    is_feasible = problem.violation(z.value) <= _PROMISED_FEASIBILITY
    return Solution(z.value, "optimal" if is_done and is_feasible else "unfinished", iterations)
