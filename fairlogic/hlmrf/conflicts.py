"""Names the lines that contradict one another."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from fairlogic.hlmrf.linear_programs import LinearProgram, solve_program
from fairlogic.hlmrf.problem import EQUAL, Problem
from fairlogic.hlmrf.unary import fold


def smallest_conflict(origins: Iterable[int], is_feasible: Callable[[list[int]], bool]) -> list[int]:
    """Drop each line in turn, for good if the rest still conflict. None of those left can be spared."""
    conflict = sorted(set(origins))
    for origin in list(conflict):
        rest = [other for other in conflict if other != origin]
        if rest and not is_feasible(rest):
            conflict = rest
    return conflict


def hard_terms(problem: Problem, origins: Iterable[int]) -> Problem:
    return problem.only(problem.is_hard & np.isin(problem.origin, list(origins)))


def conflicting_lines(problem: Problem) -> list[int]:
    origins = np.unique(problem.origin[problem.is_hard]).tolist()
    return smallest_conflict(origins, lambda kept: has_feasible_point(hard_terms(problem, kept)))


def has_feasible_point(problem: Problem) -> bool:
    """False only on a proof that there is none."""
    if (folded := fold(problem)) is None:
        return False
    unary, is_coupling = folded
    hard = problem.only(is_coupling & problem.is_hard)
    if not hard.size:
        return True
    floor = np.where(hard.kind == EQUAL, -hard.offset, -np.inf)
    program = LinearProgram(
        np.zeros(hard.variables), hard.matrix, floor, -hard.offset, unary.lower, unary.upper
    )
    return solve_program(program).status != "infeasible"
