"""Settles obligations: the checker must accept a proof, and the model must repeat a counterexample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairlogic.data.inputs import as_formula
from fairlogic.evaluation.proving.model import ProofModel
from fairlogic.forms.base import Obligation, Proof
from fairlogic.language import syntax as sx
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.findings import Counterexample
from fairlogic.predictors.reading.probing import LARGEST_TRIED
from fairlogic.proofs.split_trees import Rejected
from fairlogic.provers.base import ProofAttempt
from fairlogic.runtime.arrays import Flags

_SHOWN = 3


@dataclass(frozen=True)
class Proved:
    """The claim holds. There is a proof, which the checker accepted, for each way in which it could break."""

    proofs: tuple[Proof, ...]


@dataclass(frozen=True)
class Refuted:
    """The claim breaks on these inputs, as the model itself has confirmed."""

    counterexamples: Sequence[Counterexample]


@dataclass(frozen=True)
class Undecided:
    """Neither a proof nor a counterexample was found. With `is_unknown`, there is no proof to find."""

    reason: str
    is_unknown: bool = False


ProofOutcome = Proved | Refuted | Undecided


class Referee:
    """Judges attempts at one obligation.

    A counterexample must break `claim` itself, since an obligation may ask for more.
    """

    def __init__(
        self, loaded: LoadedPolicy, model: ProofModel, obligation: Obligation, claim: sx.Expr
    ) -> None:
        self._loaded = loaded
        self._model = model
        self._obligation = obligation
        self._claim = claim

    def outcome(self, attempt: ProofAttempt) -> ProofOutcome:
        """What the attempt amounts to."""
        if attempt.proof is not None:
            try:
                self._model.checker([self._obligation]).check(self._obligation, attempt.proof)
            except Rejected as rejection:
                return Undecided(f"the checker rejected the proof: {rejection}")
            return Proved((attempt.proof,))
        counterexamples = self._confirmed(attempt.points) if attempt.points else []
        return Refuted(counterexamples) if counterexamples else Undecided(attempt.obstacle)

    def _confirmed(self, points: Sequence[pl.DataFrame]) -> list[Counterexample]:
        """The first few points at which the real model breaks the claim."""
        is_possible = np.all(list(map(self._can_be_asked, points)), axis=0)
        frames = [frame.filter(pl.Series(is_possible)) for frame in points]
        if not frames[0].height:
            return []
        # Each pair is tried both ways round, the refused input first.
        frames = frames if self._model.favourable else frames[::-1]
        inputs = pl.concat(frames[::-1])
        partners = pl.concat(frames)
        rows = np.flatnonzero(self._breaks_claim(inputs, partners))
        _, first_places = np.unique(rows % frames[0].height, return_index=True)
        shown = rows[np.sort(first_places)][:_SHOWN].tolist()
        return [self._counterexample(inputs, partners, row) for row in shown]

    def _can_be_asked(self, inputs: pl.DataFrame) -> Flags:
        reals = [column.to_numpy() for column in inputs if column.dtype == pl.Float64]
        return np.asarray(self._model.domain.allows(inputs) & ~np.any(np.abs(reals) > LARGEST_TRIED, axis=0))

    def _breaks_claim(self, inputs: pl.DataFrame, partners: pl.DataFrame) -> Flags:
        scorer = self._loaded.require_scorer("a proof")
        scored_inputs = scorer.asked(inputs)
        scored_partners = scorer.asked(partners)
        flips = scored_inputs.evaluate(self._model.decision) != scored_partners.evaluate(self._model.decision)
        # A flip shows a `depends_on` of the changed columns. Any other stays unknown, and so breaks nothing.
        known: dict[sx.Expr, pl.Series] = {}
        for node in sx.walk(self._claim):
            if isinstance(node, sx.DependsOn):
                is_shown = not node.by and set(self._obligation.changed) <= set(sx.columns_read(node))
                known[node] = pl.Series(
                    [True if flip and is_shown else None for flip in flips], dtype=pl.Boolean
                )
        holds = scored_inputs.with_values(known).evaluate(self._claim)
        return (~holds).fill_null(False).to_numpy()

    def _counterexample(self, inputs: pl.DataFrame, partners: pl.DataFrame, row: int) -> Counterexample:
        changes = {name: partners[name][row] for name in self._obligation.changed}
        return Counterexample(
            input=as_formula(inputs.row(row, named=True)), other=as_formula(changes) if changes else None
        )
