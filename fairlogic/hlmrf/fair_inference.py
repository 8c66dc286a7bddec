"""MAP inference under requirements on scores and on 0/1 decisions.

1. Solve with the inequalities on scores.
2. Choose the cheapest decisions that meet the inequalities on decisions.
3. Solve again with every score on its decision's side of the threshold, so that the two agree.

Floats can miss a bound by a hair, so each stage is checked exactly and, if need be, tried again
with a small margin.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from fairlogic.constraints.inequalities import Inequalities
from fairlogic.hlmrf.problem import AT_MOST, LINEAR, Problem, Solution, SolverOptions, Status, joined
from fairlogic.hlmrf.rounding import Rounding
from fairlogic.hlmrf.solving import (
    conflicting_lines,
    hard_terms,
    has_feasible_point,
    smallest_conflict,
    solve,
)
from fairlogic.language.threshold import Threshold
from fairlogic.runtime.arrays import Flags, Floats, Indices

_DECISION_MARGINS = (0.0, 1e-5, 1e-3)
_LEAST_SCORE_MARGIN = 1e-9
_STRICT_SCORE_MARGIN = 1e-6
_RETRY_ITERATIONS = 5000


@dataclass(frozen=True, eq=False)
class Outcome:
    """The values that inference ended on, and the problem that they answer.

    `values` end with any unknowns that the lines share.
    `conflict` holds the origins of the rules and lines that cannot all be met.
    """

    values: Floats
    status: Status
    problem: Problem
    iterations: int
    # The solution before decisions were chosen, from which a similar problem can start.
    relaxed: Solution
    conflict: list[int] = field(default_factory=list)


@dataclass
class FairInference:
    """One solve of the rules under requirements. `rows` are the variables that are rows' scores.

    `systems` are by origin. `is_met(values, on_decisions)` checks those lines in exact arithmetic.
    """

    rules: Problem
    systems: Mapping[int, Inequalities]
    rows: Indices
    threshold: Threshold | None
    is_met: Callable[[Floats, bool], bool]
    options: SolverOptions
    seed: int
    _iterations: int = 0

    def solve(self, alone: Solution | None, earlier: Solution | None) -> Outcome:
        """Run the three stages.

        `alone` solves the rules without the lines; `earlier` solves a problem like this one.
        """
        problem = self._with_score_lines()
        if alone and problem.size == self.rules.size:
            relaxed = alone
        else:
            relaxed = self._solve(problem, self.options, earlier or alone)
        if self._is_infeasible(problem, relaxed):
            return self._infeasible(problem, relaxed, relaxed, conflicting_lines(problem))

        solution = relaxed
        on_decisions = {origin: system for origin, system in self.systems.items() if system.on_decisions}
        if relaxed.status == "optimal" and on_decisions and self.threshold and len(self.rows):
            rounding = Rounding(
                problem=problem,
                values=relaxed.values,
                rows=self.rows,
                start=self.threshold.accepts(relaxed.values[self.rows]),
                threshold=self.threshold,
                options=self.options,
                seed=self.seed,
            )
            problem, solution = self._with_decisions(rounding, list(on_decisions.values()), relaxed)
            if solution.status == "infeasible":
                return self._infeasible(problem, solution, relaxed, _conflict(rounding, on_decisions))

        solution = self._off_the_bounds(problem, solution)
        return Outcome(
            values=solution.values,
            status=solution.status,
            problem=problem,
            iterations=self._iterations,
            relaxed=relaxed,
        )

    def _infeasible(
        self, problem: Problem, solution: Solution, relaxed: Solution, conflict: list[int]
    ) -> Outcome:
        return Outcome(
            values=solution.values,
            status="infeasible",
            problem=problem,
            iterations=self._iterations,
            relaxed=relaxed,
            conflict=conflict,
        )

    def _solve(self, problem: Problem, options: SolverOptions, start: Solution | None) -> Solution:
        if start is not None and len(start.values) != problem.variables:
            values = np.resize(start.values, problem.variables)
            start = Solution(values, start.status)
        solution = solve(problem, options, start)
        self._iterations += solution.iterations
        return solution

    def _is_infeasible(self, problem: Problem, solution: Solution) -> bool:
        """Whether no point fits. Where the solver gave up and time is left, a linear program decides."""
        if solution.status == "unfinished":
            return self.options.context.seconds_left > 0 and not has_feasible_point(problem)
        return solution.status == "infeasible"

    def _with_score_lines(self) -> Problem:
        """The rules, joined by the inequalities on scores."""
        systems = {origin: system for origin, system in self.systems.items() if not system.on_decisions}
        if not systems:
            return self.rules
        count = len(self.rows)
        # The unknowns that lines share come after the rules' variables.
        first_shared = self.rules.variables
        variables = first_shared + sum(system.shared.shape[1] for system in systems.values())
        row_to_variable = sparse.csr_array(
            (np.ones(count), self.rows, np.arange(count + 1)), shape=(count, variables)
        )
        parts = [self.rules.over(variables)]
        for origin, system in systems.items():
            placed = sparse.eye_array(system.shared.shape[1], variables, k=first_shared, format="csr")
            first_shared += system.shared.shape[1]
            matrix = system.matrix @ row_to_variable + system.shared @ placed
            offset = system.offset + _STRICT_SCORE_MARGIN * system.is_strict
            kind = AT_MOST if system.penalty is None else LINEAR
            parts.append(Problem.of(matrix, offset, system.penalty or 0.0, kind, origin))
        return joined(parts, variables)

    def _with_decisions(
        self, rounding: Rounding, systems: list[Inequalities], relaxed: Solution
    ) -> tuple[Problem, Solution]:
        """Choose decisions and solve under them, with wider margins until the lines hold exactly."""
        problem = rounding.problem
        solution = relaxed
        with_couplings = False
        margins = list(_DECISION_MARGINS)
        while margins:
            status, decisions = rounding.decisions(systems, margins[0], with_couplings)
            if status != "optimal":
                if margins[0] != 0:
                    # Failing with a margin proves nothing about the lines themselves.
                    status = "unfinished"
                return problem, replace(relaxed, status=status)
            problem = _held_to(decisions, rounding)
            if (decisions != rounding.start).any() or self._has_score_lines():
                solution = self._solve(problem, self.options, relaxed)
            else:
                solution = relaxed
            if solution.status == "infeasible" and not with_couplings:
                with_couplings = True
            elif solution.status != "optimal":
                break
            elif self.is_met(solution.values, True):
                return problem, solution
            else:
                margins.pop(0)
        return problem, replace(solution, status="unfinished")

    def _has_score_lines(self) -> bool:
        return any(not system.on_decisions for system in self.systems.values())

    def _off_the_bounds(self, problem: Problem, solution: Solution) -> Solution:
        """Step just inside the bounds on scores, unless they leave no room, as `== 0` does."""
        lines = [origin for origin, system in self.systems.items() if not system.on_decisions]
        if solution.status != "optimal" or not lines or self.is_met(solution.values, False):
            return solution
        is_line = np.isin(problem.origin, lines) & problem.is_hard & (np.diff(problem.matrix.indptr) > 0)
        missed = float(problem.slacks(solution.values).max(where=is_line, initial=0))
        margin = max(_LEAST_SCORE_MARGIN, 2 * missed)
        tighter = replace(problem, offset=problem.offset + margin * is_line)
        iterations = min(self.options.iterations, max(_RETRY_ITERATIONS, solution.iterations))
        retried = self._solve(
            tighter, replace(self.options, feasibility=margin / 2, iterations=iterations), solution
        )
        return retried if retried.status == "optimal" else solution


def _held_to(decisions: Flags, rounding: Rounding) -> Problem:
    """The problem with each score bounded to its decision's side of the threshold."""
    lower = rounding.problem.lower.copy()
    upper = rounding.problem.upper.copy()
    rows = rounding.rows
    threshold = rounding.threshold
    # A score that is on the right side already may stay where it is, however near the threshold.
    stays = np.where(decisions == rounding.start, rounding.values[rows], np.nan)
    lower[rows[decisions]] = np.fmin(threshold.lowest_accepted, stays)[decisions]
    upper[rows[~decisions]] = np.fmax(threshold.highest_refused, stays)[~decisions]
    return replace(rounding.problem, lower=lower, upper=upper)


def _conflict(rounding: Rounding, systems: Mapping[int, Inequalities]) -> list[int]:
    """The origins of hard rules and lines that no decisions can all meet."""
    problem = rounding.problem

    def is_feasible(origins: list[int]) -> bool:
        hard = hard_terms(problem, origins)
        kept = [system for origin, system in systems.items() if origin in origins]
        trial = replace(rounding, problem=hard)
        if trial.decisions(kept)[0] == "infeasible":
            return False
        is_coupled = bool((np.diff(hard.matrix.indptr) > 1).any())
        return not is_coupled or trial.decisions(kept, with_couplings=True)[0] != "infeasible"

    required = [origin for origin, system in systems.items() if system.penalty is None]
    return smallest_conflict([*np.unique(problem.origin[problem.is_hard]).tolist(), *required], is_feasible)
