"""Settles obligations: the checker must accept a proof, and the model must repeat a counterexample."""

from __future__ import annotations

import numpy as np
import polars as pl

from fairlogic.data.inputs import as_formula
from fairlogic.evaluation.proof_models import ProofModel
from fairlogic.evaluation.provers import Decision, Proved, Refuted, Undecided
from fairlogic.language import syntax as sx
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.findings import Counterexample
from fairlogic.predictors.ensembles.neutral import Obligation
from fairlogic.proofs.checker import Checker, Rejected
from fairlogic.runtime.arrays import Flags, Indices
from fairlogic.trees.factors import HIGH, MOST_LEAF_CELLS
from fairlogic.trees.oracle import WORK_PER_SECOND, Answer, Oracle

_USUAL_SECONDS = 20
_SHOWN = 3


class TreeSearch:
    """The search for a proof of one obligation.

    A counterexample must break `claim` itself, since an obligation may ask for more.
    """

    def __init__(
        self, loaded: LoadedPolicy, model: ProofModel, obligation: Obligation, claim: sx.Expr
    ) -> None:
        self._loaded = loaded
        self._model = model
        self._obligation = obligation
        self._claim = claim
        self.oracle = Oracle(model.ensemble, obligation, loaded.context, loaded.context.seed)

    def decide(self, share: float = 1.0) -> Decision:
        """Prove or refute the obligation, within this share of the time."""
        context = self.oracle.context
        seconds = context.seconds_left if context.is_timed else _USUAL_SECONDS
        answer = self.oracle.decide(share * WORK_PER_SECOND * seconds)
        if answer.proof is not None:
            try:
                Checker(self._model.ensemble, [self._obligation]).check(self._obligation, answer.proof)
            except Rejected as rejection:
                return Undecided(f"the checker rejected the proof: {rejection}")
            return Proved((answer.proof,))
        counterexamples = self._confirmed(answer.points)
        if counterexamples:
            return Refuted(counterexamples)
        return Undecided(self._why_undecided(answer))

    def _why_undecided(self, answer: Answer) -> str:
        if self.oracle.compiled.is_too_large:
            return f"its leaves times its columns pass the limit of {MOST_LEAF_CELLS // 2:,}"
        if answer.status == "refuted" or len(answer.points) > 1:
            return "what is left is on the edge of a tie, or of a test that proofs do not follow"
        return "the proof was not finished; allow it more `--seconds`"

    def _confirmed(self, points: Indices) -> list[Counterexample]:
        """The first few points at which the real model breaks the claim."""
        if not len(points):
            return []
        inputs, partners = self._both_ways_round(points)
        domain = self._model.domain
        is_real = self._breaks_claim(inputs, partners) & domain.allows(inputs) & domain.allows(partners)
        rows = np.flatnonzero(is_real)
        # Each point is there twice, and is shown only once.
        _, first_places = np.unique(rows % len(points), return_index=True)
        shown = rows[np.sort(first_places)][:_SHOWN].tolist()
        return [self._counterexample(inputs, partners, row) for row in shown]

    def _both_ways_round(self, points: Indices) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Inputs and their partners: each point's pair one way round, and then the other."""
        sides = self.oracle.compiled.sides
        if not self._obligation.changed:
            sides = sides * 2
        elif self._model.favourable == HIGH:
            sides = sides[::-1]
        frames = [self.oracle.inputs(points, side) for side in sides]
        return pl.concat(frames[::-1]), pl.concat(frames)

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
