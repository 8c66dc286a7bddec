"""Learns rule weights on one grounding, each solve starting from the last.

With Φ_r(z) the cost of rule r at unit weight, both methods compare Φ at the MAP state z with Φ at a
state nearer the truth y, and lower the weight of a rule that the better state pays more for.

perceptron  The better state is the truth, with unlabelled targets inferred.
loss        It is z' = argmin cost + ε·loss, since (Φ_r(z') - Φ_r(z)) / ε tends to the derivative
            of the predictions' loss by w_r. This holds through hinges and hard constraints.

Steps are taken on the logarithms of the weights, and the weights with the least loss are kept.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from scipy import sparse

from fairlogic.hlmrf.grounding import Grounding
from fairlogic.hlmrf.options import SolverOptions
from fairlogic.hlmrf.problem import SQUARED, Problem, Solution, joined
from fairlogic.hlmrf.solving import solve
from fairlogic.hlmrf.truth import Truth
from fairlogic.runtime.arrays import Floats
from fairlogic.runtime.context import silent

METHODS = ("loss", "perceptron")
_PATIENCE, _PROGRESS = 10, 1e-3
# ε as a share of the rules' hold on a typical variable. It starts large, to reach past kinks.
_FIRST_NUDGE, _LAST_NUDGE, _NUDGE_DECAY = 0.5, 0.02, 0.8
_FIRST_STRIDE, _LONGEST_STRIDE, _SHORTEST_STRIDE = 0.4, 1.0, 0.01
_WIDEST_RATIO = 1e4


@dataclass(frozen=True, eq=False)
class Learned:
    """The errors are mean squared ones. `solution` is the MAP state at the last weights tried."""

    weights: Floats
    error_before: float
    error_after: float
    steps: int
    solution: Solution


def learn_weights(
    grounding: Grounding,
    start: Floats,
    truth: Truth,
    method: str,
    options: SolverOptions,
    most_steps: int = 100,
) -> Learned:
    """Weights keep their signs, and their largest stays as it was."""
    learner = _Learner(
        grounding,
        truth,
        replace(
            options,
            gap=1e-5,
            drift=1.0,
            feasibility=1e-4,
            polish=False,
            context=replace(options.context, progress=silent),
        ),
    )
    largest = float(np.abs(start).max()) or 1.0
    weights = np.where(learner.is_learned, np.maximum(np.abs(start) / largest, 1 / _WIDEST_RATIO), 0)
    steps = learner.by_loss(weights) if method == "loss" else learner.by_perceptron(weights)
    errors: list[float] = []
    squared_errors: list[float] = []
    for weights, solution in steps:
        errors.append(truth.loss(solution.values)[0])
        if errors[-1] == min(errors):
            best = weights
            squared_errors.append(truth.error(solution.values))
        options.context.progress(f"learning weights: step {len(errors)}, loss {min(errors):.5f}")
        has_stalled = len(errors) > _PATIENCE and min(errors) >= (1 - _PROGRESS) * min(errors[:-_PATIENCE])
        if (
            has_stalled
            or len(errors) == most_steps
            or solution.status == "infeasible"
            or not options.context.seconds_left
        ):
            break
    signed = np.where(learner.is_learned, np.where(start < 0, -best, best) * largest, start)
    return Learned(signed, squared_errors[0], squared_errors[-1], len(errors), solution)


class _Learner:
    def __init__(self, grounding: Grounding, truth: Truth, options: SolverOptions) -> None:
        self._grounding, self._truth, self._options = grounding, truth, options
        unit = grounding.unit
        self._reach = unit.weight * abs(unit.matrix).sum(axis=1)
        self.is_learned = np.bincount(unit.origin, self._reach, len(grounding.rules)) > 0

    def by_loss(self, weights: Floats) -> Iterator[tuple[Floats, Solution]]:
        """Rprop: each weight's stride grows while its gradient keeps its sign, and halves when it turns."""
        grounding, unit = self._grounding, self._grounding.unit
        strides, heading, solution = np.full(len(weights), _FIRST_STRIDE), np.zeros(len(weights)), None
        for step in count():
            problem = grounding.weighted(weights)
            solution = solve(problem, self._options, solution)
            yield weights, solution
            is_active = unit.slacks(solution.values) > -1e-3
            hold = weights * np.bincount(unit.origin, self._reach * is_active, len(weights)) + 1e-300
            nudge = max(_LAST_NUDGE, _FIRST_NUDGE * _NUDGE_DECAY**step) * hold.sum() / unit.variables
            nudged = solve(
                joined([problem, self._pull(solution.values, nudge)], unit.variables),
                self._options,
                solution,
            )
            gradient = weights * (grounding.distances(nudged.values) - grounding.distances(solution.values))
            # Scaling all weights changes no prediction, so that part of the estimate is its bias.
            gradient -= gradient.sum() * hold / hold.sum()
            turned = heading * np.sign(gradient)
            strides = np.minimum(
                strides * np.select([turned > 0, turned < 0], [1.2, 0.5], 1), _LONGEST_STRIDE
            )
            heading = np.where(turned < 0, 0, np.sign(gradient))
            weights = self._moved(weights, -heading * strides)
            if strides[self.is_learned].max(initial=0) < _SHORTEST_STRIDE:
                return

    def by_perceptron(self, weights: Floats) -> Iterator[tuple[Floats, Solution]]:
        """Mirror descent, with each rule's gradient taken relative to its own cost."""
        grounding, truth = self._grounding, self._truth
        lower, upper = grounding.unit.lower.copy(), grounding.unit.upper.copy()
        lower[truth.variables] = upper[truth.variables] = truth.values
        solution, completed = None, Solution(lower, "optimal")
        for step in count():
            problem = grounding.weighted(weights)
            solution = solve(problem, self._options, solution)
            yield weights, solution
            if len(truth.variables) < problem.variables:
                # The truth may break a hard rule, which must not stop the learning.
                completed = solve(
                    replace(problem.only(~problem.is_hard), lower=lower, upper=upper),
                    self._options,
                    completed,
                )
            ours, theirs = grounding.distances(solution.values), grounding.distances(completed.values)
            relative = (ours - theirs) / (np.abs(ours) + np.abs(theirs) + 1e-300)
            weights = self._moved(weights, relative / np.sqrt(1 + step / 10))

    def _moved(self, weights: Floats, logarithms: Floats) -> Floats:
        moved = weights * np.exp(logarithms)
        return np.where(self.is_learned, np.maximum(moved / (moved.max() or 1), 1 / _WIDEST_RATIO), 0)

    def _pull(self, values: Floats, nudge: float) -> Problem:
        """ε·(z - aim)² for each labelled variable, as two hinges. The aim lies down the loss's gradient."""
        truth, size = self._truth, len(self._truth.variables)
        shape = (size, self._grounding.unit.variables)
        picks = sparse.csr_array(
            (np.ones(size), truth.variables.astype(np.int32), np.arange(size + 1, dtype=np.int32)),
            shape=shape,
        )
        importance = nudge * truth.importance / truth.importance.mean()
        aim = values[truth.variables] - truth.loss(values)[1]
        return joined(
            [Problem.of(sign * picks, -sign * aim, importance, SQUARED, 0) for sign in (1, -1)],
            shape[1],
        )
