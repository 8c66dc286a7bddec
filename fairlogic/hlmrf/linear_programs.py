"""Linear and integer programs, through HiGHS."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fairlogic.hlmrf.problem import Status
from fairlogic.runtime.arrays import Floats
from fairlogic.runtime.workers import result_of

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
    """The point at which HiGHS stopped, and why."""

    status: Status
    values: Floats


def solve_program(
    program: LinearProgram,
    seconds: float = np.inf,
    presolve: bool = True,
    gap: float = 1e-6,
    patience: float = np.inf,
) -> Vertex:
    """Solve `program` within `seconds`.

    An integer search ends within `gap` of the best cost, or with its best so far at the node limit.
    Once it has any answer, that limit is `patience`.
    """
    import highspy

    model = _highs_model(program)
    solver: Any = highspy.Highs()
    solver.setOptionValue("output_flag", False)
    solver.setOptionValue("time_limit", float(seconds))
    solver.setOptionValue("mip_max_nodes", _NODE_LIMIT)
    solver.setOptionValue("mip_abs_gap", gap)
    solver.setOptionValue("presolve", "on" if presolve else "off")
    # It then looks now and again for a request to stop.
    solver.HandleUserInterrupt = bool(program.integers)
    if program.integers and patience < _NODE_LIMIT:
        solver.cbMipInterrupt.subscribe(partial(_stop_with_answer, patience))
    solver.passModel(model)
    _run_interruptibly(solver)

    solution = solver.getSolution()
    ending = solver.getModelStatus()
    has_solution = solver.getInfo().primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
    status: Status = "unfinished"
    if ending == highspy.HighsModelStatus.kOptimal or (program.integers and has_solution):
        status = "optimal"
    elif ending in (highspy.HighsModelStatus.kInfeasible, highspy.HighsModelStatus.kUnboundedOrInfeasible):
        status = "infeasible"
    return Vertex(status=status, values=np.array(solution.col_value))


def _stop_with_answer(patience: float, event: Any) -> None:
    if event.data_out.mip_node_count >= patience and event.data_out.mip_primal_bound < np.inf:
        event.interrupt()


def _run_interruptibly(solver: Any) -> None:
    """Python hears Ctrl-C only outside compiled code, so HiGHS runs on a thread of its own."""
    thread = ThreadPoolExecutor(1)
    try:
        result_of(thread.submit(solver.run))
    except KeyboardInterrupt:
        solver.cancelSolve()
        raise
    finally:
        thread.shutdown(wait=False)


def _highs_model(program: LinearProgram) -> Any:
    import highspy

    model: Any = highspy.HighsLp()
    matrix = program.matrix.tocsc()
    model.num_row_, model.num_col_ = matrix.shape
    model.col_cost_ = program.cost
    model.col_lower_ = program.lower
    model.col_upper_ = program.upper
    model.row_lower_ = program.floor
    model.row_upper_ = program.ceiling
    model.a_matrix_.start_ = matrix.indptr
    model.a_matrix_.index_ = matrix.indices
    model.a_matrix_.value_ = matrix.data
    if program.integers:
        integers = [highspy.HighsVarType.kInteger] * program.integers
        reals = [highspy.HighsVarType.kContinuous] * (model.num_col_ - program.integers)
        model.integrality_ = integers + reals
    return model
