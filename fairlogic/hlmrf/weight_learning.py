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
from fairlogic.hlmrf.problem import SQUARED, Problem, Solution, SolverOptions, joined
from fairlogic.hlmrf.solving import solve
from fairlogic.hlmrf.truth import Truth
from fairlogic.runtime.arrays import Floats
from fairlogic.runtime.context import silent

METHODS = ("loss", "perceptron")
# Learning stops when this many steps have not lowered the loss by this share.
_PATIENCE = 10
_PROGRESS = 1e-3
# ε as a share of the rules' hold on a typical variable. It starts large, to reach past kinks.
_FIRST_NUDGE = 0.5
_LAST_NUDGE = 0.02
_NUDGE_DECAY = 0.8
# Strides are changes in the logarithm of a weight.
_FIRST_STRIDE = 0.4
_LONGEST_STRIDE = 1.0
_SHORTEST_STRIDE = 0.01
# The largest weight is at most this many times the smallest.
_WIDEST_RATIO = 1e4


@dataclass(frozen=True, eq=False)
class Learned:
    """The best weights, with the error before and after learning.

    The errors are mean squared ones. `solution` is the MAP state at the last weights tried.
    """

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
    """Fit the weights to `truth`, from `start`. They keep their signs, and their largest stays as it was."""
    quiet = replace(options.context, progress=silent)
    rough = replace(options, gap=1e-5, drift=1.0, feasibility=1e-4, polish=False, context=quiet)
    learner = _WeightLearner(grounding, truth, rough)
    largest = float(np.abs(start).max()) or 1.0
    weights = np.where(learner.is_learned, np.maximum(np.abs(start) / largest, 1 / _WIDEST_RATIO), 0)
    steps = learner.by_loss(weights) if method == "loss" else learner.by_perceptron(weights)

    losses: list[float] = []
    squared_errors: list[float] = []
    for weights, solution in steps:
        losses.append(truth.loss(solution.values)[0])
        if losses[-1] == min(losses):
            best = weights
            squared_errors.append(truth.error(solution.values))
        options.context.progress(f"learning weights: step {len(losses)}, loss {min(losses):.5f}")
        if _has_stalled(losses) or len(losses) == most_steps:
            break
        if solution.status == "infeasible" or not options.context.seconds_left:
            break

    signed = np.where(start < 0, -best, best)
    return Learned(
        weights=np.where(learner.is_learned, signed * largest, start),
        error_before=squared_errors[0],
        error_after=squared_errors[-1],
        steps=len(losses),
        solution=solution,
    )


def _has_stalled(losses: list[float]) -> bool:
    return len(losses) > _PATIENCE and min(losses) >= (1 - _PROGRESS) * min(losses[:-_PATIENCE])


class _WeightLearner:
    """The two methods. Each yields the weights of every step, with their MAP state."""

    def __init__(self, grounding: Grounding, truth: Truth, options: SolverOptions) -> None:
        self._grounding = grounding
        self._truth = truth
        self._options = options
        unit = grounding.unit
        # How hard each term can push its variables. A rule that pushes none has no weight to learn.
        self._reach = unit.weight * abs(unit.matrix).sum(axis=1)
        self.is_learned = np.bincount(unit.origin, self._reach, len(grounding.rules)) > 0

    def by_loss(self, weights: Floats) -> Iterator[tuple[Floats, Solution]]:
        """Rprop: each weight's stride grows while its gradient keeps its sign, and halves when it turns."""
        strides = np.full(len(weights), _FIRST_STRIDE)
        heading = np.zeros(len(weights))
        solution = None
        for step in count():
            problem = self._grounding.weighted(weights)
            solution = solve(problem, self._options, solution)
            yield weights, solution
            signs = np.sign(self._loss_gradient(weights, problem, solution, step))
            agreement = heading * signs
            growth = np.select([agreement > 0, agreement < 0], [1.2, 0.5], 1)
            strides = np.minimum(strides * growth, _LONGEST_STRIDE)
            heading = np.where(agreement < 0, 0, signs)
            weights = self._moved(weights, -heading * strides)
            if strides[self.is_learned].max(initial=0) < _SHORTEST_STRIDE:
                return

    def _loss_gradient(self, weights: Floats, problem: Problem, solution: Solution, step: int) -> Floats:
        """w_r·(Φ_r(z') - Φ_r(z)), which is about ε times the loss's gradient in the log weights."""
        grounding = self._grounding
        unit = grounding.unit
        is_active = unit.slacks(solution.values) > -1e-3
        hold = weights * np.bincount(unit.origin, self._reach * is_active, len(weights)) + 1e-300
        nudge = max(_LAST_NUDGE, _FIRST_NUDGE * _NUDGE_DECAY**step) * hold.sum() / unit.variables
        with_loss = joined([problem, self._pull(solution.values, nudge)], unit.variables)
        nudged = solve(with_loss, self._options, solution)
        gradient = weights * (grounding.distances(nudged.values) - grounding.distances(solution.values))
        # Scaling all weights changes no prediction, so that part of the estimate is its bias.
        gradient -= gradient.sum() * hold / hold.sum()
        return gradient

    def by_perceptron(self, weights: Floats) -> Iterator[tuple[Floats, Solution]]:
        """Mirror descent, with each rule's gradient taken relative to its own cost."""
        grounding = self._grounding
        truth = self._truth
        lower = grounding.unit.lower.copy()
        upper = grounding.unit.upper.copy()
        lower[truth.variables] = truth.values
        upper[truth.variables] = truth.values
        solution = None
        completed = Solution(values=lower, status="optimal")
        for step in count():
            problem = grounding.weighted(weights)
            solution = solve(problem, self._options, solution)
            yield weights, solution
            if len(truth.variables) < problem.variables:
                # The truth may break a hard rule, which must not stop the learning.
                clamped = replace(problem.only(~problem.is_hard), lower=lower, upper=upper)
                completed = solve(clamped, self._options, completed)
            at_map = grounding.distances(solution.values)
            at_truth = grounding.distances(completed.values)
            relative = (at_map - at_truth) / (np.abs(at_map) + np.abs(at_truth) + 1e-300)
            weights = self._moved(weights, relative / np.sqrt(1 + step / 10))

    def _moved(self, weights: Floats, logarithms: Floats) -> Floats:
        """`weights` after a step in their logarithms, scaled so that the largest is 1."""
        moved = weights * np.exp(logarithms)
        return np.where(self.is_learned, np.maximum(moved / (moved.max() or 1), 1 / _WIDEST_RATIO), 0)

    def _pull(self, values: Floats, nudge: float) -> Problem:
        """ε·(z - aim)² for each labelled variable, as two hinges. The aim lies down the loss's gradient."""
        truth = self._truth
        size = len(truth.variables)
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
