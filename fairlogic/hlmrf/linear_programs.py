"""Linear and integer programs, through HiGHS."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairlogic.hlmrf.problem import Status
from fairlogic.runtime.arrays import Floats

_NODE_LIMIT = 20_000


@dataclass(frozen=True, eq=False)
class LinearProgram:
    """Minimise cost·x for x in lower..upper, with floor <= matrix·x <= ceiling."""

    cost: Floats
    matrix: Any
    floor: Floats
    ceiling: Floats
    lower: Floats
    upper: Floats
    # How many of the first unknowns are integers.
    integers: int = 0


@dataclass(frozen=True, eq=False)
class Vertex:
    status: Status
    values: Floats
    reduced_costs: Floats


def solve_program(
    program: LinearProgram, seconds: float = np.inf, presolve: bool = True, gap: float = 1e-6
) -> Vertex:
    """An integer search ends within `gap` of the best cost, or with its best so far at the node limit."""
    import highspy

    model: Any = highspy.HighsLp()
    matrix = program.matrix.tocsc()
    model.num_row_, model.num_col_ = matrix.shape
    model.col_cost_, model.col_lower_, model.col_upper_ = program.cost, program.lower, program.upper
    model.row_lower_, model.row_upper_ = program.floor, program.ceiling
    model.a_matrix_.start_, model.a_matrix_.index_, model.a_matrix_.value_ = (
        matrix.indptr,
        matrix.indices,
        matrix.data,
    )
    if program.integers:
        whole, real = highspy.HighsVarType.kInteger, highspy.HighsVarType.kContinuous
        model.integrality_ = [whole] * program.integers + [real] * (model.num_col_ - program.integers)
    solver: Any = highspy.Highs()
    options = {"output_flag": False, "time_limit": float(seconds), "mip_max_nodes": _NODE_LIMIT}
    for name, value in {**options, "mip_abs_gap": gap, "presolve": "on" if presolve else "off"}.items():
        solver.setOptionValue(name, value)
    solver.passModel(model)
    solver.run()

    found, ending = solver.getSolution(), solver.getModelStatus()
    has_solution = solver.getInfo().primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
    status: Status = "unfinished"
    if ending == highspy.HighsModelStatus.kOptimal or (program.integers and has_solution):
        status = "optimal"
    elif ending in (highspy.HighsModelStatus.kInfeasible, highspy.HighsModelStatus.kUnboundedOrInfeasible):
        status = "infeasible"
    return Vertex(status, np.array(found.col_value), np.array(found.col_dual))
