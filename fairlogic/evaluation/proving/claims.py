"""The provers that there are, and the choice among them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from fairlogic.evaluation.attempts import attempt_on_linear, attempt_on_trees
from fairlogic.evaluation.provers import ProofOutcome, Proved, Prover, Refuted, Undecided
from fairlogic.evaluation.proving.blanks import blanks_in
from fairlogic.evaluation.proving.model import false_if_unknown
from fairlogic.evaluation.proving.reading import read_for_claim
from fairlogic.evaluation.proving.referee import ProofAttempt, Referee
from fairlogic.forms.base import Obligation, Unreadable
from fairlogic.forms.ensembles import Ensemble
from fairlogic.forms.linear import LinearForm
from fairlogic.language import syntax as sx
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.proofs.checker import checker_for
from fairlogic.proofs.split_trees import Rejected

_USUAL_SECONDS = 20


class _NeutralProver(ABC):
    """A prover for the models that are read into one neutral form."""

    form: ClassVar[type]

    def __init__(self, claim: sx.Expr, loaded: LoadedPolicy, with_unseen: bool) -> None:
        self._claim = claim
        self._loaded = loaded
        self._model = read_for_claim(claim, loaded, with_unseen)
        self._if_false = self._model.obligations(claim)
        self._if_unknown = self._model.obligations_if_unknown(claim)
        if not isinstance(self._model.neutral, self.form):
            raise Unreadable("this kind of model")

    @abstractmethod
    def _attempt(self, obligation: Obligation, seconds: float) -> ProofAttempt:
        """Search for a proof or a counterexample."""

    @property
    def domain(self) -> list[sx.Expr]:
        return self._model.formulas()

    def decide(self) -> ProofOutcome:
        never_false = self._decide(self._if_false, self._claim)
        if not isinstance(never_false, Proved):
            return never_false
        never_unknown = self.decide_unknowns()
        if not isinstance(never_unknown, Proved):
            return never_unknown
        return Proved((*never_false.proofs, *never_unknown.proofs))

    def decide_unknowns(self) -> Proved | Undecided:
        decision = self._decide(self._if_unknown, false_if_unknown(self._claim))
        if isinstance(decision, Refuted):
            lacking = blanks_in(decision.counterexamples[0])
            return Undecided(self._model.blanks.why_unknown(self._claim, lacking), is_unknown=True)
        return decision

    def _decide(self, obligations: Sequence[Obligation], claim: sx.Expr) -> ProofOutcome:
        context = self._loaded.context
        decisions = []
        for obligation in obligations:
            attempt = self._attempt(obligation, context.seconds_left if context.is_timed else _USUAL_SECONDS)
            decisions.append(Referee(self._loaded, self._model, obligation, claim).decision(attempt))
        for kind in (Refuted, Undecided):
            for decision in decisions:
                if isinstance(decision, kind):
                    return decision
        return Proved(tuple(proof for own in decisions if isinstance(own, Proved) for proof in own.proofs))

    def check(self, proofs: Any, only_falsity: bool = False) -> int:
        obligations = self._if_false if only_falsity else [*self._if_false, *self._if_unknown]
        if not isinstance(proofs, list) or len(proofs) != len(obligations):
            raise Rejected("it is missing")
        for obligation, proof in zip(obligations, proofs, strict=True):
            checker_for(self._model.neutral, [obligation]).check(obligation, proof)
        return len(proofs)


class EnsembleProver(_NeutralProver):
    """The prover for tree ensembles, and for rules that can be written as one."""

    form = Ensemble

    def _attempt(self, obligation: Obligation, seconds: float) -> ProofAttempt:
        # Imported here, since it needs numba, and since checking must not load it.
        from fairlogic.provers.trees.oracle import Oracle

        context = self._loaded.context
        assert isinstance(self._model.neutral, Ensemble)
        return attempt_on_trees(Oracle(self._model.neutral, obligation, context, context.seed), seconds)


class LinearProver(_NeutralProver):
    """The prover for linear models."""

    form = LinearForm

    def _attempt(self, obligation: Obligation, seconds: float) -> ProofAttempt:
        assert isinstance(self._model.neutral, LinearForm)
        return attempt_on_linear(self._model.neutral, obligation, self._loaded.context, seconds)


PROVERS: tuple[Callable[[sx.Expr, LoadedPolicy, bool], Prover], ...] = (EnsembleProver, LinearProver)


def prover_for(claim: sx.Expr, loaded: LoadedPolicy, with_unseen: bool = True) -> Prover:
    """The first prover that reads this claim and model. Raises the first one's `Unreadable` if none does.

    Without `with_unseen`, an input may be blank only if it is so in some row.
    """
    refusals = []
    for prover in PROVERS:
        try:
            return prover(claim, loaded, with_unseen)
        except Unreadable as refusal:
            refusals.append(refusal)
    raise refusals[0]
