"""The provers that there are, and the choice among them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from fairlogic.evaluation.attempts import attempt_on_linear, attempt_on_trees
from fairlogic.evaluation.proof_models import proof_obligations
from fairlogic.evaluation.provers import Decision, Proved, Prover, Refuted, Undecided
from fairlogic.evaluation.referee import Attempt, Referee
from fairlogic.language import syntax as sx
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.predictors.ensembles.linear_form import LinearForm
from fairlogic.predictors.ensembles.neutral import Ensemble, Obligation, Unreadable
from fairlogic.proofs.checker import checker_for
from fairlogic.proofs.split_trees import Rejected

_USUAL_SECONDS = 20


class _NeutralProver(ABC):
    """A prover for the models that are read into one neutral form."""

    form: ClassVar[type]

    def __init__(self, claim: sx.Expr, loaded: LoadedPolicy) -> None:
        self._claim = claim
        self._loaded = loaded
        self._model, self._obligations = proof_obligations(claim, loaded)
        if not isinstance(self._model.neutral, self.form):
            raise Unreadable("this kind of model")

    @abstractmethod
    def _attempt(self, obligation: Obligation, seconds: float) -> Attempt:
        """Search for a proof or a counterexample."""

    @property
    def domain(self) -> list[sx.Expr]:
        return self._model.formulas()

    def decide(self) -> Decision:
        context = self._loaded.context
        decisions = []
        for obligation in self._obligations:
            attempt = self._attempt(obligation, context.seconds_left if context.is_timed else _USUAL_SECONDS)
            decisions.append(Referee(self._loaded, self._model, obligation, self._claim).decision(attempt))
        for kind in (Refuted, Undecided):
            for decision in decisions:
                if isinstance(decision, kind):
                    return decision
        return Proved(tuple(proof for own in decisions if isinstance(own, Proved) for proof in own.proofs))

    def check(self, proofs: Any) -> int:
        if not isinstance(proofs, list) or len(proofs) != len(self._obligations):
            raise Rejected("it is missing")
        for obligation, proof in zip(self._obligations, proofs, strict=True):
            checker_for(self._model.neutral, [obligation]).check(obligation, proof)
        return len(proofs)


class EnsembleProver(_NeutralProver):
    """The prover for tree ensembles, and for rules that can be written as one."""

    form = Ensemble

    def _attempt(self, obligation: Obligation, seconds: float) -> Attempt:
        # Imported here, since it needs numba, and since checking must not load it.
        from fairlogic.trees.oracle import Oracle

        context = self._loaded.context
        assert isinstance(self._model.neutral, Ensemble)
        return attempt_on_trees(Oracle(self._model.neutral, obligation, context, context.seed), seconds)


class LinearProver(_NeutralProver):
    """The prover for linear models."""

    form = LinearForm

    def _attempt(self, obligation: Obligation, seconds: float) -> Attempt:
        assert isinstance(self._model.neutral, LinearForm)
        return attempt_on_linear(self._model.neutral, obligation, self._loaded.context, seconds)


PROVERS: tuple[Callable[[sx.Expr, LoadedPolicy], Prover], ...] = (EnsembleProver, LinearProver)


def prover_for(claim: sx.Expr, loaded: LoadedPolicy) -> Prover:
    """The first prover that reads this claim and model. Raises the first one's `Unreadable` if none does."""
    refusals = []
    for prover in PROVERS:
        try:
            return prover(claim, loaded)
        except Unreadable as refusal:
            refusals.append(refusal)
    raise refusals[0]
