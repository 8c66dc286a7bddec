"""The cheapest 0/1 decisions that meet linear inequalities.

Changing a row's decision costs what the rules charge for moving its score to the threshold. Rows
that are alike form a class, and the unknown is how many of each class change. The relaxation of
that integer program is whole but for a few classes, so only those near the margin are then
searched in integers, and more of them if that fails. A seed picks the rows within a class.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fairlogic.hlmrf.effort import Effort
from fairlogic.hlmrf.influence import cost_rises
from fairlogic.hlmrf.problem import EQUAL, Flags, Floats, Indices, Problem, Status
from fairlogic.hlmrf.requirements import Inequalities
from fairlogic.hlmrf.threshold import Threshold
from fairlogic.hlmrf.unary import fold

_STRICT_MARGIN = 1e-5
_FIRST_CORE, _CORE_GROWTH = 30, 10
_NODE_LIMIT = 5000
_INFEASIBLE = 2


@dataclass(frozen=True, eq=False)
class _Program:
    """Minimise cost·x, x in lower..upper, floor <= matrix·x <= ceiling. The first `whole` are integers."""

    cost: Floats
    matrix: Any
    floor: Floats
    ceiling: Floats
    lower: Floats
    upper: Floats
    whole: int


@dataclass(frozen=True, eq=False)
class Rounding:
    """`rows` are the variables of `problem` that get a decision; `start` are their decisions so far."""

    problem: Problem
    values: Floats
    rows: Indices
    start: Flags
    threshold: Threshold
    effort: Effort
    seed: int

    def decisions(
        self, systems: Sequence[Inequalities], margin: float = 0.0, with_couplings: bool = False
    ) -> tuple[Status, Flags]:
        """`with_couplings` also keeps the hard constraints between variables, which is slower."""
        if (folded := fold(self.problem)) is None:
            return "infeasible", self.start
        unary, is_coupling = folded
        can_accept = unary.upper[self.rows] >= self.threshold.lowest_accepted
        can_refuse = unary.lower[self.rows] <= self.threshold.highest_refused
        can_change = np.where(self.start, can_refuse, can_accept)
        changes, room, penalties = self._inequalities(systems, margin)
        if (room >= -1e-9).all() and not with_couplings:
            return "optimal", self.start

        cost, rng = self._change_costs(), np.random.default_rng(self.seed)
        fingerprints = (np.random.default_rng(0).random((2, changes.shape[0])) @ changes).T
        own_class = np.arange(len(cost)) if with_couplings else np.zeros(len(cost))
        first, classes, sizes = _classes(np.column_stack([own_class, fingerprints, cost, can_change]))
        is_soft = np.isfinite(penalties)
        slack = -sparse.eye_array(len(room), format="csc")[:, np.flatnonzero(is_soft)]
        program = _Program(
            np.concatenate([cost[first], penalties[is_soft]]) / cost.mean(),
            sparse.hstack([changes[:, first], slack], format="csc"),
            np.full(len(room), -np.inf),
            room,
            np.zeros(len(first) + is_soft.sum()),
            np.concatenate([sizes * can_change[first], np.full(is_soft.sum(), np.inf)]),
            len(first),
        )
        if with_couplings:
            hard = self.problem.only(is_coupling & self.problem.is_hard)
            status, counts = _solve_whole(self._coupled(program, hard, unary.lower, unary.upper), self.effort)
        else:
            kinds = fingerprints[first] / np.maximum(abs(changes[:, first]).sum(axis=0), 1e-300)[:, None]
            status, counts = _relax_and_search(program, _classes(kinds.round(9))[1], self.effort)
        if status != "optimal":
            return status, self.start
        return status, self.start ^ (_ranks(classes, rng.random(len(classes))) < counts.round()[classes])

    def _inequalities(self, systems: Sequence[Inequalities], margin: float) -> tuple[Any, Floats, Floats]:
        """changes·x <= room, for x the changed rows, in units of one row so that tolerances are small."""
        matrix = sparse.vstack(
            [sparse.csr_array((0, len(self.rows))), *(s.matrix for s in systems)], format="csr"
        )
        offset = np.concatenate([np.zeros(0), *(system.offset for system in systems)])
        is_strict = np.concatenate([np.zeros(0, bool), *(system.is_strict for system in systems)])
        penalties = np.concatenate(
            [
                np.zeros(0),
                *(np.full(len(s.offset), np.inf if s.penalty is None else s.penalty) for s in systems),
            ]
        )
        unit = abs(matrix).max(axis=1).toarray() if matrix.nnz else np.zeros(len(offset))
        margins = np.where(unit > 0, margin, 0) + _STRICT_MARGIN * is_strict
        unit[unit == 0] = 1
        changes = sparse.diags_array(1 / unit) @ matrix @ sparse.diags_array(np.where(self.start, -1.0, 1.0))
        return changes.tocsc(), -(matrix @ self.start + offset) / unit - margins, penalties * unit

    def _change_costs(self) -> Floats:
        """What moving each row's score across the threshold costs, with all other values held."""
        problem, cut = self.problem, self.threshold
        moved_to = self.values.copy()
        moved_to[self.rows] = np.where(self.start, cut.highest_refused, cut.lowest_accepted)
        _, variables, rises = cost_rises(problem.only(~problem.is_hard), self.values, moved_to)
        cost = np.maximum(np.bincount(variables, rises, problem.variables)[self.rows], 0)
        # No change is free, and of two that cost the same the shorter comes first.
        cost = cost + 1e-5 * (cost.mean() or 1) * (1 + np.abs(moved_to - self.values)[self.rows])
        return np.asarray(cost.astype(np.float32), np.float64)

    def _coupled(self, program: _Program, hard: Problem, lower: Floats, upper: Floats) -> _Program:
        """Add the scores as unknowns, each on its decision's side of the threshold."""
        count, cut = len(self.rows), self.threshold
        decision = sparse.diags_array(np.where(self.start, -1.0, 1.0), shape=(count, len(program.cost)))
        score = sparse.csr_array(
            (np.ones(count), self.rows, np.arange(count + 1)), shape=(count, hard.variables)
        )
        headroom = 1 - cut.highest_refused
        blocks = [
            [program.matrix, sparse.csr_array((len(program.floor), hard.variables))],
            [cut.lowest_accepted * decision, -score],
            [-headroom * decision, score],
            [sparse.csr_array((hard.size, len(program.cost))), hard.matrix],
        ]
        ceilings = [
            -cut.lowest_accepted * self.start,
            cut.highest_refused + headroom * self.start,
            -hard.offset,
        ]
        return _Program(
            np.concatenate([program.cost, np.zeros(hard.variables)]),
            sparse.block_array(blocks, format="csc"),
            np.concatenate(
                [
                    program.floor,
                    np.full(2 * count, -np.inf),
                    np.where(hard.kind == EQUAL, -hard.offset, -np.inf),
                ]
            ),
            np.concatenate([program.ceiling, *ceilings]),
            np.concatenate([program.lower, lower]),
            np.concatenate([program.upper, upper]),
            program.whole,
        )


def _classes(features: Floats) -> tuple[Indices, Indices, Indices]:
    """Of equal rows of `features`: the first of each class, each row's class, and the classes' sizes."""
    order = np.lexsort(features.T[::-1])
    is_new = np.concatenate([[True], (features[order[1:]] != features[order[:-1]]).any(axis=1)])
    classes = np.empty(len(order), np.int64)
    classes[order] = np.cumsum(is_new) - 1
    return order[is_new], classes, np.bincount(classes)


def _ranks(groups: Indices, keys: Floats) -> Indices:
    """Each item's place within its group, by `keys`."""
    order = np.lexsort((keys, groups))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks


def _limits(effort: Effort) -> dict[str, float]:
    return {} if math.isinf(effort.deadline) else {"time_limit": max(effort.seconds_left, 1e-6)}


def _relax_and_search(program: _Program, kinds: Indices, effort: Effort) -> tuple[Status, Floats]:
    """`kinds` marks the classes that move the inequalities in the same direction."""
    from scipy.optimize import linprog

    effort.tell("choosing decisions")
    bounds = np.column_stack([program.lower, program.upper])
    options = {"presolve": False, **_limits(effort)}
    relaxed = linprog(
        program.cost, program.matrix, program.ceiling, bounds=bounds, method="highs-ds", options=options
    )
    if relaxed.status:
        return "infeasible" if relaxed.status == _INFEASIBLE else "unfinished", program.lower
    whole, counts = program.whole, relaxed.x.round()
    reduced_costs = np.abs(program.cost - relaxed.ineqlin.marginals @ program.matrix)
    nearness = _ranks(kinds, np.where(program.upper[:whole] > 0, reduced_costs[:whole], np.inf))
    core = _FIRST_CORE
    while True:
        is_free = np.ones(len(counts), bool)
        is_free[:whole] = (nearness < core) | (np.abs(relaxed.x - counts)[:whole] > 1e-7)
        free = np.flatnonzero(is_free)
        ceiling = program.ceiling - program.matrix @ (counts * ~is_free)
        lower, upper = program.lower[free], program.upper[free]
        near = _Program(
            program.cost[free],
            program.matrix[:, free],
            program.floor,
            ceiling,
            lower,
            upper,
            is_free[:whole].sum(),
        )
        status, found = _solve_whole(near, effort)
        if status == "optimal" or is_free.all():
            counts[free] = found
            return status, counts
        core *= _CORE_GROWTH


def _solve_whole(program: _Program, effort: Effort) -> tuple[Status, Floats]:
    """Any solution in integers will do once the search has had its share of work."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    found = milp(
        program.cost,
        constraints=LinearConstraint(program.matrix, program.floor, program.ceiling),
        integrality=np.arange(len(program.cost)) < program.whole,
        bounds=Bounds(program.lower, program.upper),
        options={"node_limit": _NODE_LIMIT, **_limits(effort)},
    )
    if found.x is None:
        return "infeasible" if found.status == _INFEASIBLE else "unfinished", program.lower
    return "optimal", found.x
