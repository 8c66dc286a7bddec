"""The policy's `decision` as a learner needs it: for each row, the score from which it is approved."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np
import polars as pl

from fairlogic.constraints.effects import numbers_in
from fairlogic.data.rows import Rows
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Span, error
from fairlogic.language.lines import Line
from fairlogic.language.threshold import ACCEPTED
from fairlogic.measures.counting.lines import settled
from fairlogic.runtime.arrays import Flags, Floats

# Cut-offs are found to this many parts of 1.
_FINENESS = 10**6
_PROBES = np.linspace(0, 1, 21)
# The score at which a share is meant to be cut.
_MIDDLE = 0.5


@dataclass(frozen=True)
class Share:
    """A cut-off at a quantile of the batch. `refused` is its level."""

    quantile: sx.Measure
    refused: float
    is_strict: bool


@dataclass(frozen=True, eq=False)
class Strategy:
    """A decision that rises with the score. It may have knock-outs, and a cut-off for each segment."""

    decision: sx.Expr
    # The policy's own, if `decision` stands in for it; see `_steered_by`.
    own_decision: sx.Expr
    share: Share | None
    # Each comparison of the score in the decision, as ACCEPTED or its opposite.
    comparisons: Mapping[sx.Node, sx.Expr]
    # By row: the lowest score that is approved, and whether any score changes the decision.
    cuts: Floats
    is_free: Flags
    # By row: ACCEPTED, and the score, where no weighted rule can change them. Elsewhere NaN.
    fixed: Floats
    # By row: the lowest score that the hard rules allow, and the highest.
    limits: Floats

    @staticmethod
    def of(
        own: sx.Expr, lines: Sequence[Line], rows: Rows, lowest: Floats, highest: Floats, at: Span | None
    ) -> Strategy:
        """`lowest` and `highest` are the scores that the hard rules allow each row."""
        decision = _steered_by(own, lines)
        share = _share(decision, at)
        plain = _at_middle(decision, share)

        def approves(scores: Floats | float) -> Flags:
            return _holds(plain, rows, np.clip(scores, lowest, highest))

        probed = np.array([approves(score) for score in _PROBES])
        if (probed[:-1] > probed[1:]).any() or not sx.contains(plain, sx.Output):
            hint = "write for example   score > 0.8   or   score >= quantile(score, 0.3)"
            raise error("learned rules accept the scores above a cut-off, and this does not", at, hint)
        is_free = probed[-1] & ~probed[0]

        refused = np.zeros(len(lowest), np.int64)
        approved = np.full(len(lowest), _FINENESS)
        while (approved - refused > 1).any():
            middle = (approved + refused) // 2
            is_approved = approves(middle / _FINENESS)
            approved = np.where(is_approved, middle, approved)
            refused = np.where(is_approved, refused, middle)

        accepted = np.where(is_free, np.nan, probed[0])
        if share:
            # A row that is knocked out still counts toward the quantile.
            accepted = np.select([highest < _MIDDLE, lowest > _MIDDLE], [0, 1], np.nan)
        comparisons: dict[sx.Node, sx.Expr] = {
            part: ACCEPTED if _rises(_at_middle(part, share), rows) else sx.Not(ACCEPTED)
            for part in sx.walk(decision)
            if _compares_score(part)
        }
        return Strategy(
            decision=decision,
            own_decision=own,
            share=share,
            comparisons=comparisons,
            cuts=np.where(is_free, approved / _FINENESS, _MIDDLE),
            is_free=is_free,
            fixed=np.array([accepted, np.where(lowest == highest, lowest, np.nan)]),
            limits=np.array([lowest, highest]),
        )

    @property
    def only_cut(self) -> float | None:
        """The cut-off, unless rows differ in it."""
        cuts = np.unique(self.cuts[self.is_free])
        return float(cuts.sum() or _MIDDLE) if len(cuts) < 2 else None

    def in_line(self, node: sx.N) -> sx.N:
        """Part of a line, with the decision's comparisons written as `ACCEPTED`."""
        return sx.substitute(node, self.comparisons)

    def decisions(self, rows: Rows, scores: Floats) -> Flags:
        """The decisions for one batch. An unknown one counts as a refusal."""
        return _holds(self.decision, rows, scores)

    def own_decisions(self, rows: Rows, outputs: Floats) -> Flags:
        """The policy's own decisions, for a pair of outputs."""
        return (
            outputs[0] == 1
            if self.decision == self.own_decision
            else _holds(self.own_decision, rows, outputs[1])
        )


def _steered_by(decision: sx.Expr, lines: Sequence[Line]) -> sx.Expr:
    """The decision; or, if the lines are all about scoring above one quantile, that comparison.

    The ratios of scoring rates in New York's law are such lines. The quantile is aimed at a score of 0.5.
    """
    required = (line.measures[0] for line in lines if isinstance(line.statement, st.Require))
    cuts = {part for measure in required for part in sx.walk(measure) if _compares_score(part)}
    if (
        len(cuts) == 1
        and _share_in(cut := cuts.pop())
        and decision == sx.compare(sx.SCORE, ">=", sx.number(_MIDDLE))
    ):
        return cut
    return decision


def _compares_score(node: sx.Node) -> TypeGuard[sx.Compare]:
    return isinstance(node, sx.Compare) and sx.contains(node, sx.Output)


def _share(decision: sx.Expr, at: Span | None) -> Share | None:
    """The decision's one quantile of the score, if it has any measure of the score."""
    measures = {
        part for part in sx.walk(decision) if isinstance(part, sx.Measure) and sx.contains(part, sx.Output)
    }
    shares = {share for part in sx.walk(decision) if (share := _share_in(part))}
    if len(shares) > 1 or measures != {share.quantile for share in shares}:
        hint = "write for example   score >= quantile(score, 0.3)   or a number for each segment"
        raise error("a learned cut-off may depend on the batch only as one quantile of all scores", at, hint)
    return next(iter(shares), None)


def _share_in(node: sx.Node) -> Share | None:
    match node:
        case sx.Compare((sx.SCORE, sx.Measure() as measure), (sign,)):
            is_strict = sign in (">", "<=")
        case sx.Compare((sx.Measure() as measure, sx.SCORE), (sign,)):
            is_strict = sign in ("<", ">=")
        case _:
            return None
    match measure:
        case sx.Measure("median", sx.SCORE, sx.TRUE):
            return Share(measure, 0.5, is_strict)
        case sx.Measure("quantile", sx.SCORE, sx.TRUE, arguments=(sx.Number(level),)) if 0 < level < 1:
            return Share(measure, float(level), is_strict)
    return None


def _at_middle(node: sx.Expr, share: Share | None) -> sx.Expr:
    return sx.substitute(node, {share.quantile: sx.number(_MIDDLE)}) if share else node


def _holds(formula: sx.Expr, rows: Rows, scores: Floats) -> Flags:
    scored = rows.with_values({sx.SCORE: pl.Series(scores)})
    return np.asarray(numbers_in(scored.table, settled(formula, scored)) == 1)


def _rises(comparison: sx.Expr, rows: Rows) -> bool:
    low, high = (_holds(comparison, rows, np.full(rows.table.height, end)).sum() for end in (0.0, 1.0))
    return bool(high >= low)
