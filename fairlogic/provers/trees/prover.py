"""The prover for tree ensembles, and for rules that can be written as one."""

from __future__ import annotations

import math
from functools import partial
from itertools import islice

import numpy as np

from fairlogic.forms.base import Obligation
from fairlogic.forms.conditions import Condition
from fairlogic.forms.ensembles import Ensemble
from fairlogic.provers.base import NEAR_A_TIE, UNFINISHED, Accept, CoverSoFar, CoverTask, ProofAttempt, Prover
from fairlogic.provers.trees.complete import prove_each, synthesise
from fairlogic.provers.trees.conditions import Ranks
from fairlogic.provers.trees.covering import Cover
from fairlogic.provers.trees.factors import MOST_LEAF_CELLS
from fairlogic.provers.trees.growing import grow_from_rows
from fairlogic.provers.trees.oracle import WORK_PER_SECOND, Oracle
from fairlogic.runtime.arrays import Floats
from fairlogic.runtime.context import RunContext


class TreeProver(Prover):
    """Its searches share one oracle."""

    def __init__(self, form: Ensemble, obligation: Obligation, context: RunContext) -> None:
        self._form = form
        self._obligation = obligation
        self._context = context
        self._oracle = Oracle(form, obligation, context, context.seed)

    @property
    def is_too_large(self) -> bool:
        return self._oracle.compiled.is_too_large

    def decide(self, seconds: float, context: RunContext) -> ProofAttempt:
        oracle = self._oracle
        oracle.context = context
        try:
            answer = oracle.decide(WORK_PER_SECOND * seconds)
        finally:
            oracle.context = self._context
        if answer.proof is not None:
            return ProofAttempt(answer.proof)
        obstacle = NEAR_A_TIE if answer.status == "refuted" or len(answer.points) > 1 else UNFINISHED
        if self.is_too_large:
            obstacle = f"its leaves times its columns pass the limit of {MOST_LEAF_CELLS // 2:,}"
        return ProofAttempt(None, [oracle.inputs(answer.points, side) for side in (0, 1)], obstacle)

    def cover(self, task: CoverTask, found: CoverSoFar, accept: Accept) -> None:
        context = self._context
        ranks = Ranks(self._oracle, task.rows, task.weights, task.is_inside)
        if task.method == "complete":
            _cover_completely(ranks, task, found, accept)
        elif context.workers.executor:
            work = partial(_cover_on_worker, self._form, self._obligation, task, accept, context.seconds_left)
            seeds = range(context.seed, context.seed + context.workers.count)
            found.conditions = _best_of(list(context.workers.map(work, seeds)), task.top, task.weights)
        else:
            Cover(ranks, task.is_case, task.most_items, task.effort).extend(
                found.conditions, task.top, accept
            )
            if task.max_length is None:
                grow_from_rows(ranks, task.is_case, found.conditions, task.top, accept, task.effort)


def _cover_completely(ranks: Ranks, task: CoverTask, found: CoverSoFar, accept: Accept) -> None:
    synthesis = synthesise(ranks, task.is_case, task.max_length or math.inf, task.effort)
    found.scores = {
        "d": task.share(synthesis.unstable),
        "d_tilde": 1 - task.share(synthesis.fair),
        "boxes": synthesis.boxes,
        "synthesised": synthesis.count,
        "complete": synthesis.is_complete,
    }
    found.conditions.extend(islice(prove_each(ranks, synthesis, accept), task.top))


def _cover_on_worker(
    form: Ensemble, obligation: Obligation, task: CoverTask, accept: Accept, seconds: float, seed: int
) -> list[Condition]:
    """A whole cover, from an oracle with this worker's seed."""
    found = CoverSoFar()
    TreeProver(form, obligation, RunContext(seed=seed).within(seconds)).cover(task, found, accept)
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
