"""Settles goals: the checker must accept a proof, and the model must repeat a counterexample."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairlogic.data.inputs import as_formula
from fairlogic.evaluation.asking import as_numbers, outcome_on_inputs
from fairlogic.evaluation.proving.goals import Goal
from fairlogic.evaluation.proving.model import ProofModel
from fairlogic.evaluation.proving.taming import with_tamer
from fairlogic.evaluation.proving.unknowns import false_if_unknown
from fairlogic.forms.base import Obligation, Proof
from fairlogic.individuals.questions import Change
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.findings import Counterexample
from fairlogic.proofs.split_trees import Rejected
from fairlogic.provers.base import UNFINISHED
from fairlogic.runtime.arrays import Flags
from fairlogic.runtime.context import RunContext

_SHOWN = 3
_MOST_DIVISIONS = 48
_SECONDS_TO_REFUTE = 0.5

# A split tree that may show an obligation, and so spare the search for one.
Hint = Callable[[Obligation], Proof | None]


@dataclass(frozen=True)
class Proved:
    """The claim holds. There is a proof, which the checker accepted, for each way in which it could break."""

    proofs: tuple[Proof, ...]


@dataclass(frozen=True)
class Refuted:
    """The claim breaks on these inputs, as the model itself has confirmed."""

    counterexamples: Sequence[Counterexample]
    # All that the prover found, as input 0 and input 1 of its obligation.
    points: Sequence[pl.DataFrame] = ()


@dataclass(frozen=True)
class Undecided:
    """Neither a proof nor a counterexample was found. With `is_unknown`, there is no proof to find."""

    reason: str
    is_unknown: bool = False
    # Whether a prover offered a proof, which the checker did not accept.
    is_rejected: bool = False


ProofOutcome = Proved | Refuted | Undecided


@dataclass
class Referee:
    """Has a prover try each goal of a claim, and judges what it finds.

    A counterexample must break the claim itself, since an obligation may ask for more. With
    `counts_unknown`, it does so too if the claim is unknown for it.
    """

    loaded: LoadedPolicy
    model: ProofModel
    claim: sx.Expr
    context: RunContext
    # The work for one obligation.
    seconds: float
    hint: Hint | None = None
    counts_unknown: bool = False
    _divisions_left: int = _MOST_DIVISIONS

    def outcome(self, goals: Sequence[Goal]) -> ProofOutcome:
        """A proof of each goal, or else a refutation, or else the first reason why there is neither."""
        proofs: list[Proof] = []
        undecided = None
        for goal in goals:
            outcome = self._outcome_of(goal)
            if isinstance(outcome, Refuted):
                return outcome
            if isinstance(outcome, Proved):
                proofs += outcome.proofs
            elif undecided is None:
                undecided = outcome
            if undecided and not self.context.seconds_left:
                break
        return undecided or Proved(tuple(proofs))

    def _outcome_of(self, goal: Goal) -> ProofOutcome:
        if goal.obligation:
            outcome = self._attempted(goal.obligation)
            if not isinstance(outcome, Undecided):
                return outcome
            if not goal.parts or not self._divisions_left or not self.context.seconds_left:
                # The rest are only tried for a counterexample, which is soon found or not at all.
                self.seconds = min(self.seconds, _SECONDS_TO_REFUTE)
                return outcome
            self._divisions_left -= 1
            if outcome.reason == UNFINISHED:
                self.seconds /= 2
        assert goal.parts is not None
        outcome = self.outcome(goal.parts())
        return Proved(({"trees": list(outcome.proofs)},)) if isinstance(outcome, Proved) else outcome

    def _attempted(self, obligation: Obligation) -> ProofOutcome:
        if (tree := self.hint and self.hint(obligation)) and not self._rejection(obligation, tree):
            return Proved((tree,))
        attempt = self.model.prover(obligation, self.context).decide(self.seconds, self.context)
        if attempt.proof is not None:
            return self._rejection(obligation, attempt.proof) or Proved((attempt.proof,))
        counterexamples = self._confirmed(attempt.points, obligation.changed) if attempt.points else []
        return Refuted(counterexamples, attempt.points) if counterexamples else Undecided(attempt.obstacle)

    def _rejection(self, obligation: Obligation, tree: Proof) -> Undecided | None:
        try:
            self.model.checker.check(obligation, tree)
        except Rejected as rejection:
            return Undecided(f"the checker rejected the proof: {rejection}", is_rejected=True)
        return None

    def _confirmed(self, points: Sequence[pl.DataFrame], changed: Sequence[str]) -> list[Counterexample]:
        """The first few distinct points at which the real model breaks the claim."""
        points = with_tamer(points, self.model, changed)
        is_possible = np.all(list(map(self.model.can_ask, points)), axis=0)
        frames = [frame.filter(pl.Series(is_possible)) for frame in points]
        if not (count := frames[0].height):
            return []
        # Each pair is tried both ways round, the refused input first.
        frames = frames if self.model.is_rising else frames[::-1]
        inputs = pl.concat(frames[::-1])
        partners = pl.concat(frames)
        try:
            rows = np.flatnonzero(self._breaks_claim(inputs, partners, changed))
        except InputError:
            # As where a price's exponential overflows. Such an input neither proves nor refutes.
            return []
        _, first_places = np.unique(rows % count, return_index=True)
        examples = (
            _counterexample(inputs, partners, changed, row) for row in rows[np.sort(first_places)].tolist()
        )
        return list(dict.fromkeys(examples))[:_SHOWN]

    def _breaks_claim(self, inputs: pl.DataFrame, partners: pl.DataFrame, changed: Sequence[str]) -> Flags:
        scorer = self.loaded.require_scorer("a proof")
        answered = scorer.asked(inputs), scorer.asked(partners)
        # A pair shows a `depends_on` of the changed columns. Any other stays unknown, and so breaks nothing.
        known: dict[sx.Expr, pl.Series] = {}
        for node in (node for node in sx.walk(self.claim) if isinstance(node, sx.DependsOn)):
            change = Change(node, scorer.noise)
            outcome = outcome_on_inputs(node, self.loaded)
            before, after = (as_numbers(table.evaluate(outcome)) for table in answered)
            is_shown = change.counts(before, after)
            if self.counts_unknown:
                is_shown |= np.isnan(after) & ~change.is_out_of_reach(before)
            is_shown &= change.permits(inputs, partners) & (set(changed) <= set(sx.columns_read(node)))
            is_shown |= np.isnan(before) & self.counts_unknown
            known[node] = pl.Series(is_shown).set(pl.Series(~is_shown), None)
        claim = false_if_unknown(self.claim) if self.counts_unknown else self.claim
        return (~answered[0].with_values(known).evaluate(claim)).fill_null(False).to_numpy()


def _counterexample(
    inputs: pl.DataFrame, partners: pl.DataFrame, changed: Sequence[str], row: int
) -> Counterexample:
    changes = {name: partners[name][row] for name in changed}
    return Counterexample(as_formula(inputs.row(row, named=True)), as_formula(changes) if changes else None)
