"""Proves or refutes a claim about every input, and checks its stored proofs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fairlogic.evaluation.proving.blanks import blanks_in
from fairlogic.evaluation.proving.model import false_if_unknown
from fairlogic.evaluation.proving.reading import read_for_claim
from fairlogic.evaluation.proving.referee import ProofOutcome, Proved, Referee, Refuted, Undecided
from fairlogic.forms.base import Obligation
from fairlogic.language import syntax as sx
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.proofs.split_trees import Rejected

_USUAL_SECONDS = 20


class InputClaim:
    """One claim about one model, as obligations. Making an instance raises `Unreadable` for either.

    Without `with_unseen`, an input may be blank only if it is so in some row.
    """

    def __init__(self, claim: sx.Expr, loaded: LoadedPolicy, with_unseen: bool = True) -> None:
        self._claim = claim
        self._loaded = loaded
        self._model = read_for_claim(claim, loaded, with_unseen)
        self._if_false = self._model.obligations(claim)
        self._if_unknown = self._model.obligations_if_unknown(claim)

    @property
    def domain(self) -> list[sx.Expr]:
        """The inputs that its proofs cover, as `assume` would say it."""
        return self._model.formulas()

    def decide(self) -> ProofOutcome:
        """Prove or refute the claim for every input."""
        never_false = self._decide(self._if_false, self._claim)
        if not isinstance(never_false, Proved):
            return never_false
        never_unknown = self.decide_unknowns()
        if not isinstance(never_unknown, Proved):
            return never_unknown
        return Proved((*never_false.proofs, *never_unknown.proofs))

    def decide_unknowns(self) -> Proved | Undecided:
        """Prove only that no unknown test keeps the claim from being true."""
        outcome = self._decide(self._if_unknown, false_if_unknown(self._claim))
        if isinstance(outcome, Refuted):
            lacking = blanks_in(outcome.counterexamples[0])
            return Undecided(self._model.blanks.why_unknown(self._claim, lacking), is_unknown=True)
        return outcome

    def _decide(self, obligations: Sequence[Obligation], claim: sx.Expr) -> ProofOutcome:
        context = self._loaded.context
        outcomes = []
        for obligation in obligations:
            seconds = context.seconds_left if context.is_timed else _USUAL_SECONDS
            attempt = self._model.prover(obligation, context).decide(seconds, context)
            outcomes.append(Referee(self._loaded, self._model, obligation, claim).outcome(attempt))
        for kind in (Refuted, Undecided):
            for outcome in outcomes:
                if isinstance(outcome, kind):
                    return outcome
        return Proved(tuple(proof for own in outcomes if isinstance(own, Proved) for proof in own.proofs))

    def check(self, proofs: Any, only_falsity: bool = False) -> int:
        """Check stored proofs without searching, and say how many there were. Raises `Rejected`.

        With `only_falsity` they need only show that the claim is never false.
        """
        obligations = self._if_false if only_falsity else [*self._if_false, *self._if_unknown]
        if not isinstance(proofs, list) or len(proofs) != len(obligations):
            raise Rejected("it is missing")
        for obligation, proof in zip(obligations, proofs, strict=True):
            self._model.checker([obligation]).check(obligation, proof)
        return len(proofs)
