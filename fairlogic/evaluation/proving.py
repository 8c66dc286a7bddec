"""The provers that there are, and the choice among them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from fairlogic.evaluation.proof_models import proof_obligations
from fairlogic.evaluation.provers import Decision, Proved, Prover, Refuted, Undecided
from fairlogic.language import syntax as sx
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.predictors.ensembles.neutral import Unreadable
from fairlogic.proofs.checker import Checker, Rejected


class EnsembleProver:
    """The prover for tree ensembles, and for rules that can be written as one."""

    def __init__(self, claim: sx.Expr, loaded: LoadedPolicy) -> None:
        self._claim = claim
        self._loaded = loaded
        self._model, self._obligations = proof_obligations(claim, loaded)

    @property
    def domain(self) -> list[sx.Expr]:
        return self._model.formulas()

    def decide(self) -> Decision:
        # Imported here, since it needs numba, and since checking must not load it.
        from fairlogic.evaluation.tree_search import TreeSearch

        decisions = [
            TreeSearch(self._loaded, self._model, obligation, self._claim).decide()
            for obligation in self._obligations
        ]
        for kind in (Refuted, Undecided):
            for decision in decisions:
                if isinstance(decision, kind):
                    return decision
        return Proved(tuple(proof for own in decisions if isinstance(own, Proved) for proof in own.proofs))

    def check(self, proofs: Any) -> int:
        if not isinstance(proofs, list) or len(proofs) != len(self._obligations):
            raise Rejected("it is missing")
        for obligation, proof in zip(self._obligations, proofs, strict=True):
            Checker(self._model.ensemble, [obligation]).check(obligation, proof)
        return len(proofs)


PROVERS: tuple[Callable[[sx.Expr, LoadedPolicy], Prover], ...] = (EnsembleProver,)


def prover_for(claim: sx.Expr, loaded: LoadedPolicy) -> Prover:
    """The first prover that reads this claim and model. Raises the first one's `Unreadable` if none does."""
    refusals = []
    for prover in PROVERS:
        try:
            return prover(claim, loaded)
        except Unreadable as refusal:
            refusals.append(refusal)
    raise refusals[0]
