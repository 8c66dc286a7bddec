"""The prover for linear models."""

from __future__ import annotations

import math

from fairlogic.forms.base import Obligation
from fairlogic.forms.linear import LinearForm
from fairlogic.provers.base import NEAR_A_TIE, Accept, CoverSoFar, CoverTask, ProofAttempt, Prover
from fairlogic.provers.linear.covering import LinearCover
from fairlogic.provers.linear.search import BOXES_PER_SECOND, LinearSearch
from fairlogic.runtime.context import RunContext


class LinearProver(Prover):
    """It decides by branch and bound, and covers by capping each term."""

    def __init__(self, form: LinearForm, obligation: Obligation, context: RunContext) -> None:
        self._form = form
        self._obligation = obligation
        self._context = context

    def decide(self, seconds: float, context: RunContext) -> ProofAttempt:
        search = LinearSearch(self._form, self._obligation, context)
        answer = search.decide(BOXES_PER_SECOND * seconds)
        if not answer.unsafe:
            return ProofAttempt(answer.proof)
        return ProofAttempt(None, [search.inputs(answer.unsafe, side) for side in (0, 1)], NEAR_A_TIE)

    def cover(self, task: CoverTask, found: CoverSoFar, accept: Accept) -> None:
        """Short conditions and, if they leave places over, longer ones."""
        cover = LinearCover(
            self._form, self._obligation, task.rows, task.weights, task.is_inside, self._context
        )
        cover.extend(found.conditions, task.top, task.most_items, task.effort, accept)
        if task.max_length is None:
            cover.extend(found.conditions, task.top, math.inf, task.effort, accept)
