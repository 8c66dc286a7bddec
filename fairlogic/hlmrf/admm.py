"""Consensus ADMM with restarts, an adaptive step size and a working set.

It stops on the duality gap, which bounds the distance from the optimum, never on small steps alone.
"""

from __future__ import annotations

import math
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from fairlogic.hlmrf import kernels
from fairlogic.hlmrf.epochs import Epoch, available_threads
from fairlogic.hlmrf.problem import EQUAL, Problem, Solution, SolverOptions, Status, costs
from fairlogic.hlmrf.unary import Unary, lowest_minimisers
from fairlogic.hlmrf.working_sets import WorkingSet, working_set
from fairlogic.runtime.arrays import Flags, Floats, Indices

_CHECK_EVERY = 8
# A small problem is solved this much more closely than asked, while that costs next to nothing.
_POLISH = 1e-5
_FREE_WORK = 2e7
# A miss this small is rounding error, which no polishing removes.
_ROUNDING = 1e-11
# Terms this close to being violated join the working set before they have to.
_NEARLY_ACTIVE = 0.02
# The working set may shrink this many times; after that it only grows, so the iteration ends.
_SHRINKS = 8
# An epoch ends when its steps have shrunk enough, or have shrunk some and grow again, or when it has
# taken a large share of all the iterations.
_ENOUGH_DECAY = 0.3
_SOME_DECAY = 0.8
_LONGEST_SHARE = 0.25


def solve_by_admm(
    problem: Problem, unary: Unary, is_coupling: Flags, options: SolverOptions, start: Solution | None
) -> Solution:
    """Minimise `problem`, from `start` if given. `unary` and `is_coupling` come from `fold`."""
    mirrors = find_mirrors(problem, is_coupling)
    run = _Run(problem, unary, is_coupling, mirrors, options)
    duals = np.zeros(problem.size)
    if start is not None:
        run.z = np.clip(start.values, unary.lower, unary.upper)
        run.step_size = start.step
        if start.duals is not None and len(start.duals) <= problem.size:
            # Terms added since then come last.
            duals[: len(start.duals)] = start.duals * is_coupling[: len(start.duals)]
    # While it is solved, the first term of a pair holds the multiplier of both.
    duals[mirrors.first] -= duals[mirrors.second]
    duals[mirrors.second] = 0
    with ThreadPoolExecutor(available_threads()) as pool:
        status = run.solve(duals, pool)
    duals[mirrors.second] = np.maximum(-duals[mirrors.first], 0)
    duals[mirrors.first] = np.maximum(duals[mirrors.first], 0)
    return Solution(values=run.z, status=status, iterations=run.iterations, duals=duals, step=run.step_size)


class _Run:
    """The state of one solve: the values z, the step size, and the work done so far."""

    def __init__(
        self, problem: Problem, unary: Unary, is_coupling: Flags, mirrors: Mirrors, options: SolverOptions
    ) -> None:
        self._problem = problem
        self._unary = unary
        self._is_coupling = is_coupling.copy()
        self._is_coupling[mirrors.second] = False
        self._is_two_sided = problem.kind == EQUAL
        self._is_two_sided[mirrors.first] = True
        self._options = options
        # The kernels count the folded terms' cost from z = 0, so this much is added back.
        folded = np.flatnonzero(~is_coupling)
        costs_at_zero = costs(problem.offset[folded], problem.weight[folded], problem.kind[folded])
        self._cost_at_zero = float(costs_at_zero.sum())
        self._smallest_cost = float(
            problem.weight.min(where=problem.weight > 0, initial=problem.weight.max() or 1)
        )
        self.z = lowest_minimisers(unary)
        self.step_size = 1.0
        self.iterations = 0
        self._work = 0.0
        self._drift = math.inf
        self._shrinks = 0

    def solve(self, duals: Floats, pool: Executor) -> Status:
        """Solve on one working set after another, until there is a verdict.

        `duals` holds every term's multiplier, to start from and at the end.
        """
        status = None
        kept: Indices = np.flatnonzero((duals != 0) | self._is_two_sided)
        while status is None:
            slacks = self._problem.slacks(self.z)
            is_member = slacks > -_NEARLY_ACTIVE
            is_member[kept] = True
            # The start is far from the optimum, so where most terms are needed already, the rest soon are.
            if not self.iterations and np.mean(is_member[self._is_coupling]) > 0.5:
                is_member[:] = True
            members = np.flatnonzero(is_member & self._is_coupling)
            waiting = np.flatnonzero(~is_member & self._is_coupling)
            working = working_set(self._problem, members, slacks, self._is_two_sided, self._unary)
            status, duals[working.members], keeps = self._solve_on(
                working, waiting, duals[working.members], pool
            )
            kept = working.members[keeps]
        return status

    def _solve_on(
        self, working: WorkingSet, waiting: Indices, y: Floats, pool: Executor
    ) -> tuple[Status | None, Floats, Flags]:
        """Iterate until there is a verdict, or else other members are called for; then say which to keep."""
        matrix = self._problem.matrix
        offset = self._problem.offset
        keep_all = np.ones(len(y), bool)
        slacks = np.empty(len(y))
        while True:
            force = np.zeros(len(self.z))
            gap, cost, miss = kernels.optimality(self._unary, working.terms, self.z, y, force, slacks)
            if self._is_solved(gap, cost, miss):
                return "optimal", y, keep_all
            if self._options.is_spent(self.iterations):
                return "unfinished", y, keep_all
            is_needed = (y != 0) | (slacks > -_NEARLY_ACTIVE) | (working.terms.floor < 0)
            if self.iterations and self._shrinks < _SHRINKS and np.count_nonzero(is_needed) < 0.7 * len(y):
                self._shrinks += 1
                return None, y, is_needed
            y, is_infeasible = self._epoch(working, y, pool)
            if is_infeasible:
                return "infeasible", y, keep_all
            if kernels.any_violated(matrix.indptr, matrix.indices, matrix.data, offset, waiting, self.z):
                return None, y, keep_all

    def _is_solved(self, gap: float, cost: float, miss: float) -> bool:
        options = self._options
        relative_gap = gap / max(cost + self._cost_at_zero, self._smallest_cost)
        options.context.progress(f"solving: iteration {self.iterations:,}, gap {relative_gap:.0e}")
        is_free = options.polish and self._work < _FREE_WORK and not options.is_spent(self.iterations)
        # The gap bounds a sum over all variables, in which one that is still drifting could hide.
        is_settled = self._drift <= options.drift or relative_gap <= options.gap * _POLISH
        closeness = _POLISH if is_free else 1.0
        is_feasible = miss <= min(options.feasibility, max(options.feasibility * closeness, _ROUNDING))
        return is_settled and is_feasible and relative_gap <= options.gap * closeness

    def _epoch(self, working: WorkingSet, y: Floats, pool: Executor) -> tuple[Floats, bool]:
        """One run from an anchor. Gives the new multipliers, and whether they prove infeasibility."""
        epoch = Epoch(self._unary, working, self.z, y, self.step_size, pool)
        self._until_restart(epoch)
        self.z = epoch.z.result
        z_distance, self._drift = kernels.travelled(epoch.z, False)
        y_distance, _ = kernels.travelled(epoch.y, True)
        self._balance(z_distance, y_distance)
        is_infeasible = self.iterations >= 200 and _proves_infeasible(
            working.problem, self._unary, epoch.multipliers - y
        )
        return epoch.multipliers, is_infeasible

    def _until_restart(self, epoch: Epoch) -> None:
        """Iterate until the steps have shrunk enough, or stalled, to anchor anew."""
        first_move = epoch.advance(1)
        previous_move = math.inf
        self.iterations += 1
        while not self._options.is_spent(self.iterations):
            count = min(max(_CHECK_EVERY, epoch.length // 8), self._options.iterations - self.iterations)
            move = epoch.advance(count)
            self.iterations += count
            self._work += count * epoch.work + 20_000
            has_decayed = move <= _ENOUGH_DECAY * first_move
            has_stalled = previous_move < move <= _SOME_DECAY * first_move
            is_too_long = epoch.length >= _LONGEST_SHARE * self.iterations
            if has_decayed or has_stalled or is_too_long:
                return
            previous_move = move

    def _balance(self, z_distance: float, y_distance: float) -> None:
        """Move the step size halfway, in logarithms, to where z and y travel equally far."""
        if z_distance or y_distance:
            ratio = y_distance / max(z_distance, 1e-300)
            factor = math.sqrt(min(max(ratio, 1 / 16), 16))
            self.step_size = min(max(self.step_size * factor, 1e-6), 1e6)


def _proves_infeasible(problem: Problem, unary: Unary, direction: Floats) -> bool:
    """Farkas: no point fits if a combination of the hard terms is positive over the whole box."""
    ray = np.where(problem.kind == EQUAL, direction, np.maximum(direction, 0)) * problem.is_hard
    if not ray.any():
        return False
    force = ray @ problem.matrix
    least = (ray * problem.offset).sum() + np.minimum(force * unary.lower, force * unary.upper).sum()
    return bool(least > 1e-9 * np.abs(ray).sum())


class Mirrors(NamedTuple):
    """Pairs of terms of one kind and weight, where the slack of `second` is minus that of `first`.

    A weighted equation or a symmetric relation has them. w·max(s, 0) + w·max(-s, 0) is w·|s|, and likewise
    with squares, so the solver needs one term for the two.
    """

    first: Indices
    second: Indices


def find_mirrors(problem: Problem, is_coupling: Flags) -> Mirrors:
    """Pairs among the soft coupling terms. No term is in two."""
    terms = np.flatnonzero(is_coupling & ~problem.is_hard)
    # At a random point, the slacks of a pair are opposite, and those of other terms hardly ever are.
    slacks = problem.slacks(np.random.default_rng(0).random(problem.variables))[terms]
    order = np.argsort(np.abs(slacks))
    slacks = slacks[order]
    starts = np.flatnonzero(slacks[:-1] == -slacks[1:])
    starts = starts[np.diff(starts, prepend=-2) > 1]
    # In the order of the terms, the solver reads its variables nearly in turn.
    partner = np.full(problem.size, -1)
    one, other = terms[order[starts]], terms[order[starts + 1]]
    partner[np.minimum(one, other)] = np.maximum(one, other)
    first = np.flatnonzero(partner >= 0)
    second = partner[first]

    total = problem.matrix[first] + problem.matrix[second]
    is_pair = np.diff(total.indptr) == 0
    is_pair &= problem.offset[first] == -problem.offset[second]
    is_pair &= problem.weight[first] == problem.weight[second]
    is_pair &= problem.kind[first] == problem.kind[second]
    return Mirrors(first[is_pair], second[is_pair])
