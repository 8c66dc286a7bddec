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
from fairlogic.runtime.arrays import Indices
from fairlogic.trees.factors import HIGH, MOST_LEAF_CELLS
from fairlogic.trees.oracle import WORK_PER_SECOND, Oracle

_USUAL_SECONDS = 20
_SHOWN = 3


class TreeSearch:
    """The search for a proof of one obligation.

    A counterexample must break `claim` itself, since an obligation may ask for more.
    """

    def __init__(
        self, loaded: LoadedPolicy, reading: ProofModel, obligation: Obligation, claim: sx.Expr
    ) -> None:
        self._loaded = loaded
        self._reading = reading
        self._obligation = obligation
        self._claim = claim
        self.oracle = Oracle(reading.ensemble, obligation, loaded.context, loaded.context.seed)

    def decide(self, share: float = 1.0) -> Decision:
        """Prove or refute the obligation, within this share of the time."""
        context = self.oracle.context
        answer = self.oracle.decide(
            share * WORK_PER_SECOND * (context.seconds_left if context.is_timed else _USUAL_SECONDS)
        )
        if answer.proof is not None:
            try:
                Checker(self._reading.ensemble, [self._obligation]).check(self._obligation, answer.proof)
            except Rejected as rejection:
                return Undecided(f"the checker rejected the proof: {rejection}")
            return Proved((answer.proof,))
        if examples := self.replayed(answer.points):
            return Refuted(examples)
        if self.oracle.compiled.is_too_large:
            return Undecided(f"its leaves times its columns pass the limit of {MOST_LEAF_CELLS // 2:,}")
        if answer.status == "refuted" or len(answer.points) > 1:
            return Undecided("what is left is on the edge of a tie, or of a test that proofs do not follow")
        return Undecided("the proof was not finished; allow it more `--seconds`")

    def replayed(self, points: Indices) -> list[Counterexample]:
        if not len(points):
            return []
        changed, sides = self._obligation.changed, self.oracle.compiled.sides
        frames = [self.oracle.inputs(points, side) for side in (sides if changed else sides * 2)]
        if self._reading.favourable == HIGH and changed:
            frames.reverse()
        own, other = pl.concat(frames[::-1]), pl.concat(frames)
        asked, partners = (self._loaded.require_scorer("a proof").asked(frame) for frame in (own, other))
        flips = asked.evaluate(self._reading.decision) != partners.evaluate(self._reading.decision)
        # The pair shows one `depends_on`; any other part about one is left unknown, and so breaks nothing.
        nodes = [part for part in sx.walk(self._claim) if isinstance(part, sx.DependsOn)]
        shown = {
            node: pl.Series(
                [
                    True if flip and not node.by and set(changed) <= set(sx.columns_read(node)) else None
                    for flip in flips
                ],
                dtype=pl.Boolean,
            )
            for node in nodes
        }
        breaks = (~asked.with_values(dict(shown.items())).evaluate(self._claim)).fill_null(False).to_numpy()
        is_real = breaks & self._reading.domain.allows(own) & self._reading.domain.allows(other)
        rows = np.flatnonzero(is_real)
        rows = rows[np.sort(np.unique(rows % len(points), return_index=True)[1])][:_SHOWN].tolist()
        return [
            Counterexample(
                as_formula(own.row(row, named=True)),
                as_formula({n: other[n][row] for n in changed}) if changed else None,
            )
            for row in rows
        ]
