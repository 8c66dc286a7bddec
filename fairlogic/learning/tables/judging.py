"""Judges a card: by `check` on all the rows, and by the cards that the folds learned without some."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import polars as pl

from fairlogic.constraints.effects import numbers_in
from fairlogic.data.rows import Rows
from fairlogic.hlmrf.truth import Truth
from fairlogic.language import syntax as sx
from fairlogic.language.threshold import ACCEPTED
from fairlogic.learning.steering import DECISIONS, SCORES, Constraints
from fairlogic.learning.strategy import Strategy
from fairlogic.learning.tables.cards import PointsCard
from fairlogic.learning.validation import NARROW, Candidate, Validator, rows_at, validation_figures
from fairlogic.measures.counting.lines import settled
from fairlogic.measures.findings import Finding
from fairlogic.runtime.arrays import Floats, Indices

_QUANTILE_ERRORS = 1.6
_ROOM_WITH_LABEL = Fraction(1, 2)
_ON_FOLDS = (
    "it holds on these rows, but cross-validation does not bear that out, so it may not hold on new ones"
)


@dataclass(frozen=True, eq=False)
class Judge:
    """`rows` are the searched rows, with their `truth`. `held` has those that each fold does not see."""

    validator: Validator
    strategy: Strategy
    rows: Rows
    truth: Truth
    held: Sequence[Indices]

    def out_of_fold(self, cards: Sequence[PointsCard]) -> Floats:
        """Each row's pair of outputs by the card that was learned without it. Each fold is one batch."""
        outputs = np.zeros((2, self.rows.table.height))
        for card, held in zip(cards, self.held, strict=True):
            rows = rows_at(self.rows, held)
            if self.validator.joint:
                _, scores = self.validator.run([rule for rule, _ in card.statements(held)], rows)
            else:
                scores = card.scores(held).clip(*self.strategy.limits[:, held])
            outputs[:, held] = self.strategy.decisions(rows, scores), scores
        return outputs

    def candidate(self, constraints: Constraints, card: PointsCard, *of_folds: PointsCard) -> Candidate:
        """A line passes if it does on all the rows with room to spare, and for the folds' decisions too."""
        validator = self.validator
        every = validator.loaded.rows
        rules = card.statements(np.arange(self.rows.table.height))
        judged, scores = validator.run([rule for rule, _ in rules], every)
        own = scores[self.truth.variables]
        outputs = np.array([self.strategy.decisions(self.rows, own), own])
        is_constant = self.truth.is_binary and len(np.unique(outputs[DECISIONS, self.strategy.is_free])) < 2
        findings = judged.findings
        on_folds: Sequence[Finding] = ()
        scored = every.with_values({sx.SCORE: pl.Series(scores)})
        if np.ptp(outputs[SCORES]) or np.ptp(outputs[DECISIONS]):
            findings = validator.with_room(findings, scored, constraints.roomy_in_scores(outputs))
            for shifted in self._at_other_quantiles(own):
                findings, _ = self._judged_again(findings, shifted, NARROW)
            if of_folds:
                outputs = self.out_of_fold(of_folds)
                findings, on_folds = self._judged_again(findings, outputs, _ON_FOLDS)
        else:
            findings = validator.with_room(findings, scored, validator.steady_for_a_constant)
        return Candidate(
            rules=rules,
            findings=findings,
            figures=validation_figures(
                outputs[SCORES], self.strategy.own_decisions(self.rows, outputs), self.truth
            ),
            rows=len(own),
            converged=judged.converged,
            is_constant=is_constant,
            doubts=judged.doubts,
            on_folds=on_folds,
        )

    def _at_other_quantiles(self, scores: Floats) -> Iterator[Floats]:
        """For a share: the outputs if a new batch put the cut-off at a total beside this one."""
        if share := self.strategy.share:
            weights = self.truth.importance / self.truth.importance.sum()
            error = np.sqrt(share.refused * (1 - share.refused) * weights**2 @ (1 / self.rows.people()))
            levels = (share.refused + _QUANTILE_ERRORS * error * np.array([-1, 1])).clip(0, 1)
            for cut in np.unique(np.quantile(scores, levels, weights=weights, method="inverted_cdf")):
                yield np.array([scores > cut if share.is_strict else scores >= cut, scores])

    def _judged_again(
        self, findings: Sequence[Finding], outputs: Floats, reason: str
    ) -> tuple[list[Finding], list[Finding]]:
        """The findings, in which a line that these outputs do not pass is inconclusive; and theirs."""
        lines = {}
        for position, line in self.validator.left_to_chance(findings).items():
            lines[position] = line.without_interval
            if line.reads_label:
                # The label's noise is fitted more readily than a group's, and the folds fit less of it.
                lines[position] = lines[position].with_room(_ROOM_WITH_LABEL)
            if self.strategy.share:
                # These decisions have a cut-off of their own.
                lines[position] = lines[position].rewritten(self.strategy.comparisons.get)
        return self.validator.judged_again(findings, lines, self._with(outputs), reason)

    def figures(self, outputs: Floats) -> dict[str, float | None]:
        """The figures of a model with these outputs, whose decisions are yet to meet the knock-outs."""
        rows = self._with(outputs)
        decision = settled(self.strategy.in_line(self.strategy.decision), rows)
        return validation_figures(outputs[SCORES], numbers_in(rows.table, decision) == 1, self.truth)

    def _with(self, outputs: Floats) -> Rows:
        is_accepted = pl.Series(outputs[DECISIONS] == 1)
        return self.rows.with_values({sx.SCORE: pl.Series(outputs[SCORES]), ACCEPTED: is_accepted})
