"""Consensus ADMM with restarts, an adaptive step size and a working set.

It stops on the duality gap, which bounds the distance from the optimum, never on small steps.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fairlogic.hlmrf import kernels
from fairlogic.hlmrf.effort import Effort
from fairlogic.hlmrf.problem import (
    EQUAL,
    LINEAR,
    SQUARED,
    Flags,
    Floats,
    Problem,
    Solution,
    Status,
    costs,
)
from fairlogic.hlmrf.unary import Unary, lowest_minimisers

_CHECK_EVERY = 10
# A small problem is solved this much more closely than asked, while that costs next to nothing.
_POLISH, _FREE_WORK = 1e-4, 2e7
# Terms this close to being violated join the working set before they have to.
_NEARLY_ACTIVE = 0.02
# The working set may shrink this many times; after that it only grows, so the iteration ends.
_SHRINKS = 8
_ENOUGH_DECAY, _SOME_DECAY, _LONGEST_SHARE = 0.2, 0.8, 0.36


@dataclass(frozen=True, eq=False)
class _WorkingSet:
    members: Flags
    problem: Problem
    terms: kernels.Terms
    # ADMM's penalty on each variable and its step for each multiplier, at step size 1.
    pull: Floats
    step: Floats


def solve_by_admm(
    problem: Problem, unary: Unary, is_coupling: Flags, effort: Effort, start: Solution | None
) -> Solution:
    run = _Run(problem, unary, is_coupling, effort)
    if start is not None:
        run.z, run.step_size = np.clip(start.values, unary.lower, unary.upper), start.step
        if start.duals is not None and len(start.duals) <= problem.size:
            # Terms added since then come last.
            run.y = np.pad(start.duals, (0, problem.size - len(start.duals)))[is_coupling]
    status = run.solve()
    duals = np.zeros(problem.size)
    duals[is_coupling] = run.y
    return Solution(run.z, status, run.iterations, duals, run.step_size)


class _Run:
    def __init__(self, problem: Problem, unary: Unary, is_coupling: Flags, effort: Effort) -> None:
        self._unary, self._effort = unary, effort
        self._coupling = coupling = problem.only(is_coupling)
        own = ~is_coupling
        self._cost_at_zero = float(costs(problem.offset[own], problem.weight[own], problem.kind[own]).sum())
        weights = problem.weight[problem.weight > 0]
        self._smallest_cost = float(weights.min()) if len(weights) else 1.0
        self._penalty = _penalties(coupling, unary)
        self.z, self.y = lowest_minimisers(unary), np.zeros(coupling.size)
        self.step_size, self.iterations = 1.0, 0
        self._work = 0.0

    def solve(self) -> Status:
        members = np.zeros(self._coupling.size, bool)
        working, shrinks = None, 0
        while True:
            slacks = self._coupling.slacks(self.z)
            needed = (slacks > -_NEARLY_ACTIVE) | (self.y != 0) | (self._coupling.kind == EQUAL)
            if working is not None and not (slacks[~members] > 0).any() and self._is_solved(working):
                return "optimal"
            if self._effort.is_spent(self.iterations):
                return "unfinished"
            if shrinks < _SHRINKS and needed.sum() < 0.7 * members.sum():
                members, working, shrinks = needed, None, shrinks + 1
            elif (slacks[~members] > 0).any() or working is None:
                members, working = members | needed, None
            working = working or self._working_set(members)
            if self._until_restart(working):
                return "infeasible"

    def _working_set(self, members: Flags) -> _WorkingSet:
        problem = self._coupling if members.all() else self._coupling.only(members)
        matrix, penalty = problem.matrix, self._penalty[members]
        magnitude = abs(matrix)
        terms = kernels.Terms(
            matrix.indptr.astype(np.uint64),
            matrix.indices.astype(np.uint32),
            matrix.data,
            problem.offset,
            np.where(problem.kind == EQUAL, -np.inf, 0.0),
            np.where(problem.kind == LINEAR, problem.weight, np.inf),
            np.divide(0.5, problem.weight, out=np.zeros(problem.size), where=problem.kind == SQUARED),
        )
        return _WorkingSet(members, problem, terms, penalty @ magnitude, penalty / magnitude.sum(axis=1))

    def _is_solved(self, working: _WorkingSet) -> bool:
        gap, cost, miss = kernels.optimality(self._unary, working.terms, self.z, self.y[working.members])
        relative_gap = gap / max(cost + self._cost_at_zero, self._smallest_cost)
        is_free = (
            self._effort.polish and self._work < _FREE_WORK and not self._effort.is_spent(self.iterations)
        )
        closeness = _POLISH if is_free else 1.0
        self._effort.tell(f"solving: iteration {self.iterations:,}, gap {relative_gap:.0e}")
        return relative_gap <= self._effort.gap * closeness and miss <= self._effort.feasibility * closeness

    def _until_restart(self, working: _WorkingSet) -> bool:
        """Iterate until the steps have shrunk enough to anchor anew. True on a proof of infeasibility."""
        anchor = self.z, self.y[working.members]
        state, result = (anchor[0].copy(), anchor[1].copy()), (anchor[0].copy(), anchor[1].copy())
        pull, step = working.pull * self.step_size, working.step * self.step_size
        done, opening, previous = 0, 0.0, math.inf
        while not self._effort.is_spent(self.iterations):
            count = min(max(_CHECK_EVERY, done // 8), self._effort.iterations - self.iterations)
            first, last = kernels.iterate(
                self._unary, working.terms, pull, step, anchor, state, result, done, count
            )
            opening, done, self.iterations = opening if done else first, done + count, self.iterations + count
            self._work += count * (len(working.terms.variables) + len(self.z)) + 20_000
            has_stalled = previous < last <= _SOME_DECAY * opening
            if last <= _ENOUGH_DECAY * opening or has_stalled or done >= _LONGEST_SHARE * self.iterations:
                break
            previous = last
        self.z, self.y[working.members] = result
        z_move, y_move = result[0] - anchor[0], result[1] - anchor[1]
        self._balance(math.sqrt(working.pull @ z_move**2), math.sqrt((y_move**2 / working.step).sum()))
        return self.iterations >= 100 and _proves_infeasible(working.problem, self._unary, y_move)

    def _balance(self, z_distance: float, y_distance: float) -> None:
        """Move the step size halfway, in logarithms, to where z and y travel equally far."""
        if z_distance > 1e-14 or y_distance > 1e-14:
            wanted = y_distance / max(z_distance, 1e-300) / self.step_size
            self.step_size = min(max(self.step_size * math.sqrt(min(max(wanted, 1 / 16), 16)), 1e-6), 1e6)


def _penalties(coupling: Problem, unary: Unary) -> Floats:
    """Each term's ADMM penalty: its weight or, for a constraint, that of the terms that it holds back."""
    magnitude = abs(coupling.matrix)
    stiffness = unary.stiffness + coupling.weight @ magnitude
    stiffness[stiffness == 0] = stiffness.max() or 1.0
    held = (magnitude.sign() @ stiffness) / magnitude.sum(axis=1)
    return np.where(coupling.is_hard, held, coupling.weight)


def _proves_infeasible(problem: Problem, unary: Unary, direction: Floats) -> bool:
    """Farkas: no point fits if a combination of the hard terms is positive over the whole box."""
    ray = np.where(problem.kind == EQUAL, direction, np.maximum(direction, 0)) * problem.is_hard
    if not ray.any():
        return False
    force = ray @ problem.matrix
    least = ray @ problem.offset + np.minimum(force * unary.lower, force * unary.upper).sum()
    return bool(least > 1e-9 * np.abs(ray).sum())
