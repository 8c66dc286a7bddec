"""MAP inference: the one entry to the solvers."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fairlogic.hlmrf.options import SolverOptions
from fairlogic.hlmrf.problem import Problem, Solution
from fairlogic.hlmrf.unary import DECIMALS, fold, lowest_minimisers


def solve(problem: Problem, options: SolverOptions, start: Solution | None = None) -> Solution:
    """Find the values that minimise `problem`, from `start` if given.

    Where several answers cost the same, a variable that nothing pushes up stays at 0.
    """
    if (folded := fold(problem)) is None:
        return Solution(problem.lower, "infeasible")
    unary, is_coupling = folded
    if options.solver == "cvxpy" and problem.size:
        from fairlogic.hlmrf.reference import solve_by_cvxpy

        solution = solve_by_cvxpy(problem, options)
    elif is_coupling.any():
        from fairlogic.hlmrf.admm import solve_by_admm

        solution = solve_by_admm(problem, unary, is_coupling, options, start)
    else:
        solution = Solution(lowest_minimisers(unary), "optimal")
    values = np.clip(solution.values.round(DECIMALS), unary.lower, unary.upper)
    # Adding 0.0 turns -0.0 into 0.0.
    return replace(solution, values=values + 0.0)
