"""`verify` for a tree ensemble or for rules."""

from __future__ import annotations

import math
from functools import partial
from itertools import islice

import numpy as np

from fairlogic.evaluation.attempts import attempt_on_trees
from fairlogic.evaluation.proving.referee import ProofAttempt
from fairlogic.forms.conditions import Condition
from fairlogic.forms.ensembles import Ensemble
from fairlogic.provers.trees.complete import prove_each, synthesise
from fairlogic.provers.trees.conditions import Ranks
from fairlogic.provers.trees.covering import Cover
from fairlogic.provers.trees.growing import grow_from_rows
from fairlogic.provers.trees.oracle import Oracle
from fairlogic.runtime.arrays import Floats
from fairlogic.runtime.context import RunContext
from fairlogic.verification.problem import Acceptance, CoverProblem, Found


class OnTrees:
    """The searches of one problem, which share an oracle."""

    def __init__(self, problem: CoverProblem, context: RunContext) -> None:
        assert isinstance(problem.model.neutral, Ensemble)
        self._problem = problem
        self._context = context
        self._oracle = Oracle(problem.model.neutral, problem.obligation, context, context.seed)

    @property
    def is_too_large(self) -> bool:
        """Whether the model is past the limit for proofs."""
        return self._oracle.compiled.is_too_large

    def attempt(self, seconds: float, context: RunContext) -> ProofAttempt:
        """Try the question for all inputs, with so much work and within this context's time."""
        self._oracle.context = context
        try:
            return attempt_on_trees(self._oracle, seconds)
        finally:
            self._oracle.context = self._context

    def find_conditions(self, found: Found, accept: Acceptance) -> None:
        """Search by the chosen method."""
        problem = self._problem
        options = problem.options
        context = self._context
        ranks = Ranks(self._oracle, problem.rows, problem.weights, problem.is_inside)
        if options.method == "complete":
            synthesis = synthesise(ranks, problem.is_case, options.max_length or math.inf, options.effort)
            found.scores = {
                "d": problem.share(synthesis.unstable),
                "d_tilde": 1 - problem.share(synthesis.fair),
                "boxes": synthesis.boxes,
                "synthesised": synthesis.count,
                "complete": synthesis.is_complete,
            }
            found.conditions.extend(islice(prove_each(ranks, synthesis, accept), options.top))
        elif context.workers.executor:
            work = partial(_cover_on_worker, problem, accept, context.seconds_left)
            seeds = range(context.seed, context.seed + context.workers.count)
            found.conditions = _best_of(list(context.workers.map(work, seeds)), options.top, problem.weights)
        else:
            Cover(ranks, problem.is_case, problem.most_items, options.effort).extend(
                found.conditions, options.top, accept
            )
            if options.max_length is None:
                grow_from_rows(ranks, problem.is_case, found.conditions, options.top, accept, options.effort)


def _cover_on_worker(problem: CoverProblem, accept: Acceptance, seconds: float, seed: int) -> list[Condition]:
    """A whole cover, from an oracle with this worker's seed."""
    found = Found()
    OnTrees(problem, RunContext(seed=seed).within(seconds)).find_conditions(found, accept)
    return found.conditions


def _best_of(covers: list[list[Condition]], top: int, weights: Floats) -> list[Condition]:
    """The best of the workers' own covers, and of the greedy choice among all their conditions."""

    def weight(conditions: list[Condition]) -> float:
        covered = np.zeros(len(weights), bool)
        for condition in conditions:
            covered |= condition.covers
        return float(weights @ covered)

    pool = [condition for cover in covers for condition in cover]
    greedy: list[Condition] = []
    while pool and len(greedy) < top:
        best = max(pool, key=lambda condition: weight([*greedy, condition]))
        if weight([*greedy, best]) <= weight(greedy):
            break
        greedy.append(best)
    return max([greedy, *covers], key=weight)
