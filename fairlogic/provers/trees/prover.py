"""The prover for tree ensembles, and for rules that can be written as one."""

from __future__ import annotations

import math
from itertools import islice

from fairlogic.forms.base import Obligation, Window
from fairlogic.forms.ensembles import Ensemble
from fairlogic.provers.base import NEAR_A_TIE, UNFINISHED, Accept, CoverSoFar, CoverTask, ProofAttempt, Prover
from fairlogic.provers.trees.complete import prove_each, synthesise
from fairlogic.provers.trees.conditions import Ranks
from fairlogic.provers.trees.covering import Cover
from fairlogic.provers.trees.factors import MOST_LEAF_CELLS
from fairlogic.provers.trees.growing import grow_from_rows
from fairlogic.provers.trees.oracle import WORK_PER_SECOND, Oracle
from fairlogic.provers.trees.terrain import difference_oracle
from fairlogic.runtime.context import RunContext


class TreeProver(Prover):
    """Its searches share one oracle."""

    def __init__(self, form: Ensemble, obligation: Obligation, context: RunContext) -> None:
        self._context = context
        self._oracle = Oracle(form, obligation, context, context.seed)

    @property
    def is_too_large(self) -> bool:
        return self._oracle.compiled.is_too_large

    def decide(self, seconds: float, context: RunContext) -> ProofAttempt:
        oracle = self._oracle
        obligation = oracle.compiled.obligation
        if obligation.gap > 0 and obligation.windows != (Window(), Window()):
            # The differences alone are far quicker to bound, and most often enough.
            differences = difference_oracle(oracle.grid.ensemble, obligation, context)
            answer = differences.decide(WORK_PER_SECOND * seconds / 2)
            if answer.proof is not None:
                return ProofAttempt(answer.proof)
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
        ranks = Ranks(self._oracle, task.rows, task.weights, task.is_inside)
        if task.method == "complete":
            _cover_completely(ranks, task, found, accept)
        else:
            Cover(ranks, task.is_case, task.most_items, task.effort).extend(
                found.conditions, task.top, accept, task.least_gain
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
