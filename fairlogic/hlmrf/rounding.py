"""The cheapest 0/1 decisions that meet linear inequalities.

Changing a row's decision costs what the rules charge for moving its score to the threshold.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fairlogic.constraints.inequalities import Inequalities
from fairlogic.hlmrf.changes import Queues, cheapest_changes
from fairlogic.hlmrf.limits import Limits
from fairlogic.hlmrf.linear_programs import LinearProgram, solve_program
from fairlogic.hlmrf.problem import EQUAL, Problem, SolverOptions, Status, cost_rises
from fairlogic.hlmrf.unary import Unary, fold
from fairlogic.language.threshold import Threshold
from fairlogic.runtime.arrays import Flags, Floats, Indices


@dataclass(frozen=True, eq=False)
class Rounding:
    """The choice of decisions for the scores in `values`.

    `rows` are the variables of `problem` that get a decision; `start` are their decisions so far.
    """

    problem: Problem
    values: Floats
    rows: Indices
    start: Flags
    threshold: Threshold
    options: SolverOptions
    seed: int

    def decisions(
        self, systems: Sequence[Inequalities], margin: float = 0.0, with_couplings: bool = False
    ) -> tuple[Status, Flags]:
        """The cheapest decisions that meet `systems` with `margin` to spare, or `start` if none are found.

        `with_couplings` also keeps the hard constraints between variables, which is slower.
        """
        if (folded := fold(self.problem)) is None:
            return "infeasible", self.start
        unary, is_coupling = folded
        cost = self._change_costs()
        limits = Limits.of(systems, self.start, margin, cost.mean())
        if (limits.room >= -1e-9).all() and not with_couplings:
            return "optimal", self.start
        self.options.context.progress("choosing decisions")
        cost = cost / cost.mean()
        if not with_couplings:
            return self._uncoupled(limits, cost, unary)
        hard = self.problem.only(is_coupling & self.problem.is_hard)
        program = self._coupled(limits, np.where(self.start, -cost, cost), hard, unary)
        vertex = solve_program(program, self.options.context.seconds_left)
        if vertex.status != "optimal":
            return vertex.status, self.start
        return "optimal", vertex.values[: len(cost)] > 0.5

    def _uncoupled(self, limits: Limits, cost: Floats, unary: Unary) -> tuple[Status, Flags]:
        can_accept = unary.upper[self.rows] >= self.threshold.lowest_accepted
        can_refuse = unary.lower[self.rows] <= self.threshold.highest_refused
        movable = np.flatnonzero(np.where(self.start, can_refuse, can_accept) & (limits.weights > 0))
        if not len(movable):
            is_broken = (limits.room < -1e-9) & np.isinf(limits.penalties)
            if is_broken.any():
                return "infeasible", self.start
            return "optimal", self.start
        status, rows = cheapest_changes(
            limits, Queues.of(limits, movable, self.start, cost, self.seed), self.options.context
        )
        decisions = self.start.copy()
        if status == "optimal":
            decisions[rows] ^= True
        return status, decisions

    def _change_costs(self) -> Floats:
        """What moving each row's score across the threshold costs, with all other values held."""
        problem = self.problem
        threshold = self.threshold
        moved_to = self.values.copy()
        moved_to[self.rows] = np.where(self.start, threshold.highest_refused, threshold.lowest_accepted)
        _, variables, rises = cost_rises(problem.only(~problem.is_hard), self.values, moved_to)
        cost = np.maximum(np.bincount(variables, rises, problem.variables)[self.rows], 0)
        # No change is free, and of two that cost the same the shorter comes first.
        cost = cost + 1e-5 * (cost.mean() or 1) * (1 + np.abs(moved_to - self.values)[self.rows])
        return np.asarray(cost.astype(np.float32), np.float64)

    def _coupled(self, limits: Limits, cost: Floats, hard: Problem, unary: Unary) -> LinearProgram:
        """The unknowns are the decisions, then the scores, each on its decision's side of the threshold."""
        count = len(self.rows)
        threshold = self.threshold
        effects = sparse.csc_array(
            (limits.weights, (limits.kind_of_row, np.arange(count))), shape=(limits.kinds, count)
        )
        program = limits.program(effects, -(effects @ self.start), cost, np.zeros(count), np.ones(count))
        decision = sparse.eye_array(count, len(program.cost))
        score = sparse.csr_array(
            (np.ones(count), self.rows, np.arange(count + 1)), shape=(count, hard.variables)
        )
        blocks = [
            [program.matrix, None],
            [threshold.lowest_accepted * decision, -score],
            [(threshold.highest_refused - 1) * decision, score],
            [None, hard.matrix],
        ]
        hard_floor = np.where(hard.kind == EQUAL, -hard.offset, -np.inf)
        return LinearProgram(
            cost=np.concatenate([program.cost, np.zeros(hard.variables)]),
            matrix=sparse.block_array(blocks),
            floor=np.concatenate([program.floor, np.full(2 * count, -np.inf), hard_floor]),
            ceiling=np.concatenate(
                [program.ceiling, np.zeros(count), np.full(count, threshold.highest_refused), -hard.offset]
            ),
            lower=np.concatenate([program.lower, unary.lower]),
            upper=np.concatenate([program.upper, unary.upper]),
            integers=count,
        )
