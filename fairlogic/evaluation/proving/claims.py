"""Proves or refutes a claim about every input, and checks its stored proofs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from fairlogic.evaluation.asking import compared_outcome, flipping_outcome, outcome_on_inputs
from fairlogic.evaluation.proving.blanks import blanks_in
from fairlogic.evaluation.proving.goals import Goal, Goals
from fairlogic.evaluation.proving.model import ProofModel
from fairlogic.evaluation.proving.reading import needs_precision, read_for_claim
from fairlogic.evaluation.proving.referee import Hint, ProofOutcome, Proved, Referee, Refuted, Undecided
from fairlogic.evaluation.proving.released import released_goals
from fairlogic.language import syntax as sx
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.proofs.split_trees import Rejected, rejecting_malformed
from fairlogic.runtime.context import RunContext

_USUAL_SECONDS = 20


class InputClaim:
    """One claim about one model. Making an instance raises `Unreadable` for either."""

    def __init__(self, claim: sx.Expr, loaded: LoadedPolicy, model: ProofModel) -> None:
        self._claim = claim
        self._loaded = loaded
        self._model = model.precise if needs_precision(claim, model, loaded) else model
        self._goals = Goals(claim, self._model, partial(outcome_on_inputs, loaded=loaded))

    @staticmethod
    def of(claim: sx.Expr, loaded: LoadedPolicy, with_unseen: bool = True) -> InputClaim:
        """Without `with_unseen`, an input may be blank only if it is so in some row."""
        return InputClaim(claim, loaded, read_for_claim(claim, loaded, with_unseen))

    @property
    def domain(self) -> list[sx.Expr]:
        """The inputs that its proofs cover, as `assume` would say it."""
        return self._model.formulas()

    def decide(
        self, context: RunContext | None = None, seconds: float | None = None, hint: Hint | None = None
    ) -> ProofOutcome:
        """Prove or refute the claim for every input, with the work of so many seconds for each obligation."""
        never_false = self._referee(context, seconds, hint).outcome(self._goals.never_false)
        if not isinstance(never_false, Proved):
            return never_false
        never_unknown = self.decide_unknowns(context, seconds)
        if not isinstance(never_unknown, Proved):
            return never_unknown
        return Proved((*never_false.proofs, *never_unknown.proofs))

    def decide_unknowns(
        self, context: RunContext | None = None, seconds: float | None = None
    ) -> Proved | Undecided:
        """Prove only that nothing unknown keeps the claim from being true."""
        outcome = self._referee(context, seconds, None, counts_unknown=True).outcome(
            self._goals.never_unknown
        )
        if isinstance(outcome, Refuted):
            nodes = (node for node in sx.walk(self._claim) if isinstance(node, sx.DependsOn))
            read = sx.And((self._claim, *(compared_outcome(node, self._loaded) for node in nodes)))
            lacking = blanks_in(outcome.counterexamples[0])
            return Undecided(self._model.blanks.why_unknown(read, lacking), is_unknown=True)
        return outcome

    def _referee(
        self,
        context: RunContext | None,
        seconds: float | None,
        hint: Hint | None,
        counts_unknown: bool = False,
    ) -> Referee:
        context = context or self._loaded.context
        seconds = seconds or (context.seconds_left if context.is_timed else _USUAL_SECONDS)
        return Referee(self._loaded, self._model, self._claim, context, seconds, hint, counts_unknown)

    def check(self, proofs: Any, is_released: bool = False) -> int:
        """Check stored proofs without searching, and say how many there were. Raises `Rejected`.

        With `is_released` they are of an earlier format, and show only that the claim is never false.
        """
        goals: Sequence[Goal] = [*self._goals.never_false, *self._goals.never_unknown]
        if is_released:
            goals = released_goals(self._claim, self._model, flipping_outcome(self._loaded))
        if not isinstance(proofs, list) or len(proofs) != len(goals):
            raise Rejected("it is missing")
        with rejecting_malformed():
            for goal, proof in zip(goals, proofs, strict=True):
                self._check(goal, proof)
        return len(proofs)

    def _check(self, goal: Goal, proof: Any) -> None:
        if goal.obligation and "trees" not in proof:
            self._model.checker.check(goal.obligation, proof)
        elif goal.parts is None:
            raise Rejected("it divides what cannot be divided")
        else:
            for part, tree in zip(goal.parts(), proof["trees"], strict=True):
                self._check(part, tree)
