"""The cheapest 0/1 decisions that meet linear inequalities.

Changing a row's decision costs what the rules charge for moving its score to the threshold. The
inequalities cannot tell the rows of one cell apart, so only each cell's net change must be a whole
number; within a cell the cheapest rows change first, and a seed picks among equals. The relaxation
of that integer program is whole but for a few cells, so only the rows near its margin are searched
in integers, and more of them if that fails.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fairlogic.hlmrf.influence import cost_rises
from fairlogic.hlmrf.linear_programs import LinearProgram, solve_program
from fairlogic.hlmrf.options import SolverOptions
from fairlogic.hlmrf.problem import EQUAL, Problem, Status
from fairlogic.hlmrf.requirements import Inequalities
from fairlogic.hlmrf.threshold import Threshold
from fairlogic.hlmrf.unary import Unary, fold
from fairlogic.runtime.arrays import Flags, Floats, Indices

_STRICT_MARGIN = 1e-5
# How many classes nearest the margin are searched in integers at first, and the factor for each retry.
_FIRST_CORE = 30
_CORE_GROWTH = 10
# The search may stop this share above the least cost.
_COST_GAP = 1e-3


@dataclass(frozen=True, eq=False)
class _Limits:
    """matrix·(change in the decisions) <= room, in units of one row so that tolerances are small."""

    matrix: Any
    room: Floats
    # What each unit of excess costs; infinite where none is allowed.
    penalties: Floats

    def program(self, columns: Any, cost: Floats, lower: Floats, upper: Floats) -> LinearProgram:
        """The program over the given unknowns, followed by an excess for each inequality that allows one."""
        soft = np.flatnonzero(np.isfinite(self.penalties))
        excesses = -sparse.eye_array(len(self.room), format="csc")[:, soft]
        return LinearProgram(
            cost=np.concatenate([cost, self.penalties[soft]]),
            matrix=sparse.hstack([columns, excesses], format="csc"),
            floor=np.full(len(self.room), -np.inf),
            ceiling=self.room,
            lower=np.concatenate([lower, np.zeros(len(soft))]),
            upper=np.concatenate([upper, np.full(len(soft), np.inf)]),
        )


@dataclass(frozen=True, eq=False)
class _Classes:
    """Changeable rows with the same cell, direction and cost. `first` is one row of each class."""

    first: Indices
    size: Floats
    cell: Indices
    direction: Floats
    cost: Floats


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
        limits = self._limits(systems, margin, cost.mean())
        if (limits.room >= -1e-9).all() and not with_couplings:
            return "optimal", self.start
        self.options.context.progress("choosing decisions")
        cost = cost / cost.mean()
        direction = np.where(self.start, -1.0, 1.0)
        if not with_couplings:
            return self._by_cells(limits, cost, direction, unary)
        hard = self.problem.only(is_coupling & self.problem.is_hard)
        program = self._coupled(limits, cost * direction, hard, unary)
        vertex = solve_program(program, self.options.context.seconds_left)
        if vertex.status != "optimal":
            return vertex.status, self.start
        return "optimal", vertex.values[: len(cost)] > 0.5

    def _by_cells(
        self, limits: _Limits, cost: Floats, direction: Floats, unary: Unary
    ) -> tuple[Status, Flags]:
        """Find each cell's net change, and make it with the cell's cheapest rows."""
        can_accept = unary.upper[self.rows] >= self.threshold.lowest_accepted
        can_refuse = unary.lower[self.rows] <= self.threshold.highest_refused
        movable = np.flatnonzero(np.where(self.start, can_refuse, can_accept))
        if not len(movable):
            is_broken = (limits.room < -1e-9) & np.isinf(limits.penalties)
            if is_broken.any():
                return "infeasible", self.start
            return "optimal", self.start

        cell = numbered(fingerprints(limits.matrix))
        class_of = numbered(np.column_stack([cell, direction, cost])[movable])
        first = movable[np.unique(class_of, return_index=True)[1]]
        classes = _Classes(
            first=first,
            size=np.bincount(class_of).astype(np.float64),
            cell=cell[first],
            direction=direction[first],
            cost=cost[first],
        )
        status, counts = self._search(limits, classes)
        if status != "optimal":
            return status, self.start

        net_change = np.bincount(classes.cell, counts * classes.direction, cell.max() + 1).round()
        tie_breaks = np.random.default_rng(self.seed).random(len(cost))
        # The accepted and the refused rows of a cell are ranked apart.
        places = _ranks((2 * cell + self.start)[movable], cost[movable], tie_breaks[movable])
        decisions = self.start.copy()
        decisions[movable] ^= places < (net_change[cell] * direction)[movable]
        return status, decisions

    def _limits(self, systems: Sequence[Inequalities], margin: float, unit_cost: float) -> _Limits:
        """`systems` as limits on the change from `start`."""
        empty = Inequalities(
            on_decisions=True,
            matrix=sparse.csr_array((0, len(self.rows))),
            offset=np.zeros(0),
            is_strict=np.zeros(0, bool),
            penalty=None,
        )
        systems = [empty, *systems]
        matrix = sparse.vstack([system.matrix for system in systems], format="csr")
        offset = np.concatenate([system.offset for system in systems])
        is_strict = np.concatenate([system.is_strict for system in systems])
        charges = [np.inf if system.penalty is None else system.penalty / unit_cost for system in systems]
        penalties = np.repeat(charges, [len(system.offset) for system in systems])
        unit = abs(matrix).max(axis=1).toarray() if matrix.nnz else np.zeros(len(offset))
        margins = np.where(unit > 0, margin, 0) + _STRICT_MARGIN * is_strict
        unit[unit == 0] = 1
        room = -(matrix @ self.start + offset) / unit - margins
        in_units = (sparse.diags_array(1 / unit) @ matrix).tocsc()
        return _Limits(matrix=in_units, room=room, penalties=penalties * unit)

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

    def _search(self, limits: _Limits, classes: _Classes) -> tuple[Status, Floats]:
        """How many rows of each class change."""
        columns = limits.matrix[:, classes.first] @ sparse.diags_array(classes.direction)
        count = len(classes.size)
        program = limits.program(columns, classes.cost, np.zeros(count), classes.size)
        relaxed = solve_program(program, self.options.context.seconds_left, presolve=False)
        if relaxed.status != "optimal":
            return relaxed.status, classes.size
        counts = relaxed.values[:count].round()
        is_fractional = np.abs(relaxed.values[:count] - counts) > 1e-7
        # Rows that differ only in weight push the same way, and share one allowance.
        bearings = fingerprints(columns) / np.maximum(abs(columns).sum(axis=0), 1e-300)[:, None]
        nearness = _ranks(numbered(bearings.round(9)), np.abs(relaxed.reduced_costs[:count]))
        core = _FIRST_CORE
        gap = _COST_GAP * float(program.cost @ relaxed.values)
        while True:
            is_free = (nearness < core) | is_fractional
            rest = replace(limits, room=limits.room - columns @ (counts * ~is_free))
            program = _in_whole_cells(rest, classes, np.flatnonzero(is_free))
            vertex = solve_program(program, self.options.context.seconds_left, gap=gap)
            if vertex.status == "optimal":
                counts[is_free] = vertex.values[-is_free.sum() :]
            if vertex.status == "optimal" or is_free.all():
                return vertex.status, counts
            core *= _CORE_GROWTH

    def _coupled(self, limits: _Limits, cost: Floats, hard: Problem, unary: Unary) -> LinearProgram:
        """The unknowns are the decisions, then the scores, each on its decision's side of the threshold."""
        count = len(self.rows)
        threshold = self.threshold
        limits = replace(limits, room=limits.room + limits.matrix @ self.start)
        program = limits.program(limits.matrix, cost, np.zeros(count), np.ones(count))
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


def _in_whole_cells(limits: _Limits, classes: _Classes, free: Indices) -> LinearProgram:
    """The unknowns are each cell's net change, in integers, and last the changes in the `free` classes."""
    _, firsts, cell = np.unique(classes.cell[free], return_index=True, return_inverse=True)
    size = classes.size[free]
    direction = classes.direction[free]
    cells = len(firsts)
    losses = np.bincount(cell, size * (direction == -1), cells).astype(float)
    gains = np.bincount(cell, size * (direction == 1), cells).astype(float)
    program = limits.program(limits.matrix[:, classes.first[free[firsts]]], np.zeros(cells), -losses, gains)
    # One equation for each cell: its net change is the sum of its classes' changes.
    net_changes = sparse.eye_array(cells, len(program.cost))
    members = sparse.csc_array((-direction, (cell, np.arange(len(free)))), shape=(cells, len(free)))
    return LinearProgram(
        cost=np.concatenate([program.cost, classes.cost[free]]),
        matrix=sparse.block_array([[program.matrix, None], [net_changes, members]]),
        floor=np.concatenate([program.floor, np.zeros(cells)]),
        ceiling=np.concatenate([program.ceiling, np.zeros(cells)]),
        lower=np.concatenate([program.lower, np.zeros(len(free))]),
        upper=np.concatenate([program.upper, size]),
        integers=cells,
    )


def fingerprints(columns: Any) -> Floats:
    """Two numbers for each column, equal only for equal columns."""
    return np.asarray(np.random.default_rng(0).random((2, columns.shape[0])) @ columns).T


def numbered(features: Floats) -> Indices:
    """A number for each row of `features`, shared by equal rows."""
    order = np.lexsort(features.T[::-1])
    numbers = np.zeros(len(order), np.int64)
    numbers[order[1:]] = np.cumsum((features[order[1:]] != features[order[:-1]]).any(axis=1))
    return numbers


def _ranks(groups: Indices, *keys: Floats) -> Indices:
    """Each item's place within its group, by the first key and then the next."""
    order = np.lexsort((*reversed(keys), groups))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks
