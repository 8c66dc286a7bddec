"""Which rules hold a variable where it is."""

from __future__ import annotations

import numpy as np

from fairlogic.hlmrf.problem import FEASIBILITY, Problem, costs, distances
from fairlogic.runtime.arrays import Floats, Indices


def cost_rises(problem: Problem, values: Floats, moved_to: Floats) -> tuple[Indices, Indices, Floats]:
    """For each term and variable in it, what the term would charge more if that variable alone were moved.

    A hard term that the move would break charges infinitely much.
    """
    entries = problem.matrix.tocoo()
    weight = problem.weight[entries.row]
    kind = problem.kind[entries.row]
    before = problem.slacks(values)[entries.row]
    after = before + entries.data * (moved_to - values)[entries.col]
    rises = costs(after, weight, kind) - costs(before, weight, kind)
    rises[problem.is_hard[entries.row] & (distances(after, kind) > 10 * FEASIBILITY)] = np.inf
    return entries.row, entries.col, rises


def resistance(problem: Problem, values: Floats, moved_to: Floats, rules: int) -> Floats:
    """For each variable and rule, what the rule would charge more if that variable alone were moved."""
    terms, variables, rises = cost_rises(problem, values, moved_to)
    cells = variables.astype(np.int64) * rules + problem.origin[terms]
    totals = np.bincount(cells, rises, problem.variables * rules).astype(np.float64)
    return totals.reshape(problem.variables, rules)
