"""The cheapest changes of decisions that meet some limits.

Within a kind of row and a direction, the rows that cost least for their weight change first. So the relaxed
problem needs only a few points of each such queue's cost curve, which are placed ever nearer to its answer.
That answer is whole but for a few rows, so only the rows near it are searched in integers, and more of them
if that fails. There the rows of one cell, which share a kind and a weight, count only by their net change.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from fairlogic.constraints.row_kinds import numbered, ranks_within
from fairlogic.hlmrf.limits import Limits
from fairlogic.hlmrf.linear_programs import LinearProgram, Vertex, solve_program
from fairlogic.hlmrf.problem import Status
from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.context import RunContext

_MOST_REFINEMENTS = 12
# How many rows on each side of a queue's answer are searched in integers at first, and in all queues.
_FIRST_CORE = 30
_CORE_IN_ALL = 3000
_CORE_GROWTH = 10
# The search may stop this share above the least cost.
_COST_GAP = 1e-3
# With more queues than this to round, it may also stop within the cost of one row from each,
# up to this share of the least cost.
_FEW_TO_ROUND = 8
_ROUNDING_GAP = 0.03
# Or it may stop after this many nodes, since small groups of unequal weights can take minutes to gain 3%.
_PATIENCE = 200


@dataclass(frozen=True, eq=False)
class Queues:
    """The rows that may change, queue after queue, each in the order in which its rows change."""

    rows: Indices
    queue: Indices
    kind: Indices
    # +1 to accept the row, and -1 to refuse it.
    direction: Floats
    weight: Floats
    cost: Floats

    @staticmethod
    def of(limits: Limits, movable: Indices, start: Flags, cost: Floats, seed: int) -> Queues:
        """A seed picks among equal rows."""
        rows = np.random.default_rng(seed).permutation(movable)
        rows = rows[np.argsort(cost[rows] / limits.weights[rows], kind="stable")]
        sides = 2 * limits.kind_of_row + start
        rows = rows[np.argsort(sides[rows], kind="stable")]
        queue = np.cumsum(np.diff(sides[rows], prepend=sides[rows[0]]) != 0)
        return Queues(
            rows,
            queue,
            limits.kind_of_row[rows],
            np.where(start[rows], -1.0, 1.0),
            limits.weights[rows],
            cost[rows],
        )

    @property
    def starts(self) -> Indices:
        """Where each queue starts."""
        return np.flatnonzero(np.diff(self.queue, prepend=-1))

    def distances(self, changed: Floats) -> Indices:
        """For each row, how many places it stands after the first of its queue that is not wholly changed."""
        return (
            np.arange(len(self.rows)) - (self.starts + np.floor(changed + 1e-6).astype(np.int64))[self.queue]
        )


def cheapest_changes(limits: Limits, queues: Queues, context: RunContext) -> tuple[Status, Indices]:
    """The rows whose decisions change."""
    status, changed, least_cost = _relaxed(limits, queues, context)
    if status != "optimal":
        return status, queues.rows[:0]
    distances = queues.distances(changed)
    is_partial = (distances == 0) & (np.abs(changed - changed.round()) > 1e-6)[queues.queue]
    gap = _COST_GAP * least_cost
    patience = np.inf
    if is_partial.sum() > _FEW_TO_ROUND:
        patience = _PATIENCE
        gap += min(queues.cost[is_partial].sum(), _ROUNDING_GAP * least_cost)
    core = int(np.clip(_CORE_IN_ALL // len(changed), 2, _FIRST_CORE))
    while True:
        is_free = np.abs(distances) <= core
        solve = partial(solve_program, seconds=context.seconds_left, gap=gap, patience=patience)
        status, is_changed = _in_integers(limits, queues, is_free, distances < -core, solve)
        if status == "optimal" or is_free.all() or not context.seconds_left:
            return (status if is_free.all() or status == "optimal" else "unfinished"), queues.rows[is_changed]
        core *= _CORE_GROWTH


def _relaxed(limits: Limits, queues: Queues, context: RunContext) -> tuple[Status, Floats, float]:
    """How many rows of each queue change if a row may change in part, and what that costs."""
    changed = np.zeros(len(queues.starts))
    cost = np.inf
    is_first = np.diff(queues.queue, prepend=-1) != 0
    for _ in range(_MOST_REFINEMENTS):
        # Runs of rows double in length with their distance from the last answer.
        distances = queues.distances(changed)
        sizes = np.abs(distances)
        starts = np.flatnonzero(is_first | (sizes & (sizes - 1) == 0))
        lengths = np.diff(starts, append=len(distances))
        effects = sparse.csc_array(
            (
                np.add.reduceat(queues.weight * queues.direction, starts) / lengths,
                (queues.kind[starts], np.arange(len(starts))),
            ),
            shape=(limits.kinds, len(starts)),
        )
        costs = np.add.reduceat(queues.cost, starts) / lengths
        program = limits.program(
            effects, np.zeros(limits.kinds), costs, np.zeros(len(starts)), lengths.astype(np.float64)
        )
        vertex = solve_program(program, context.seconds_left, presolve=False)
        if vertex.status != "optimal":
            return vertex.status, changed, cost
        changed = np.bincount(queues.queue[starts], vertex.values[: len(starts)]).astype(np.float64)
        earlier_cost = cost
        cost = float(program.cost @ vertex.values)
        if earlier_cost - cost <= _COST_GAP / 10 * cost:
            break
    return "optimal", changed, cost


def _in_integers(
    limits: Limits,
    queues: Queues,
    is_free: Flags,
    is_settled: Flags,
    solve: Callable[[LinearProgram], Vertex],
) -> tuple[Status, Flags]:
    """Which rows change, given that the settled ones do, and that no other does unless it is free."""
    free = np.flatnonzero(is_free)
    direction = queues.direction[free]
    cell = numbered(np.column_stack([queues.kind[free], queues.weight[free]]))
    first_of_cell = free[np.unique(cell, return_index=True)[1]]
    cells = len(first_of_cell)
    # Rows of one cell with the same direction and cost are one unknown.
    alike = numbered(np.column_stack([cell, direction, queues.cost[free]]))
    first_alike = np.unique(alike, return_index=True)[1]
    count = len(first_alike)
    effects = sparse.csc_array(
        (queues.weight[first_of_cell], (queues.kind[first_of_cell], np.arange(cells))),
        shape=(limits.kinds, cells + count),
    )
    program = limits.program(
        effects,
        settled=np.bincount(queues.kind, queues.weight * queues.direction * is_settled, limits.kinds).astype(
            np.float64
        ),
        cost=np.append(np.zeros(cells), queues.cost[free[first_alike]]),
        lower=np.append(-np.bincount(cell, direction < 0), np.zeros(count)),
        upper=np.append(np.bincount(cell, direction > 0), np.bincount(alike)).astype(np.float64),
    )
    # One equation for each cell: its net change is the sum of its rows' changes.
    members = sparse.csc_array(
        (-direction[first_alike], (cell[first_alike], cells + np.arange(count))),
        shape=(cells, len(program.cost)),
    )
    program = _with_equations(program, members + sparse.eye_array(cells, len(program.cost)))
    vertex = solve(replace(program, integers=cells))
    is_changed = is_settled.copy()
    if vertex.status == "optimal":
        # The free rows are in the order of their queues already.
        places = ranks_within(2 * cell + (direction > 0), free.astype(np.float64))
        is_changed[free] = places < vertex.values[:cells].round()[cell] * direction
    return vertex.status, is_changed


def _with_equations(program: LinearProgram, equations: sparse.csr_array) -> LinearProgram:
    zeros = np.zeros(equations.shape[0])
    matrix = sparse.vstack([program.matrix, equations])
    return replace(
        program,
        matrix=matrix,
        floor=np.append(program.floor, zeros),
        ceiling=np.append(program.ceiling, zeros),
    )
