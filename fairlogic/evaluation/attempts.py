"""Has each engine try an obligation. The tree engine is imported late, since it needs numba."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairlogic.evaluation.proving.referee import NEAR_A_TIE, UNFINISHED, ProofAttempt
from fairlogic.forms.base import Obligation
from fairlogic.forms.linear import LinearForm
from fairlogic.provers.linear.search import BOXES_PER_SECOND, LinearSearch
from fairlogic.runtime.context import RunContext

if TYPE_CHECKING:
    from fairlogic.provers.trees.oracle import Oracle


def attempt_on_trees(oracle: Oracle, seconds: float) -> ProofAttempt:
    """The oracle's answer, after about as much work as these seconds hold."""
    from fairlogic.provers.trees.factors import MOST_LEAF_CELLS
    from fairlogic.provers.trees.oracle import WORK_PER_SECOND

    answer = oracle.decide(WORK_PER_SECOND * seconds)
    if answer.proof is not None:
        return ProofAttempt(answer.proof)
    obstacle = NEAR_A_TIE if answer.status == "refuted" or len(answer.points) > 1 else UNFINISHED
    if oracle.compiled.is_too_large:
        obstacle = f"its leaves times its columns pass the limit of {MOST_LEAF_CELLS // 2:,}"
    return ProofAttempt(None, [oracle.inputs(answer.points, side) for side in (0, 1)], obstacle)


def attempt_on_linear(
    model: LinearForm, obligation: Obligation, context: RunContext, seconds: float
) -> ProofAttempt:
    """The linear search's answer, likewise."""
    search = LinearSearch(model, obligation, context)
    answer = search.decide(BOXES_PER_SECOND * seconds)
    if not answer.unsafe:
        return ProofAttempt(answer.proof)
    return ProofAttempt(None, [search.inputs(answer.unsafe, side) for side in (0, 1)], NEAR_A_TIE)
