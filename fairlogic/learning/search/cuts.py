"""Where the policy's `decision` cuts the learned score: at a number, or at a quantile of the batch."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairlogic.language import syntax as sx
from fairlogic.language.threshold import ACCEPTED, Threshold, score_threshold, with_acceptance
from fairlogic.runtime.arrays import Flags, Floats


@dataclass(frozen=True)
class Cut:
    """With a `level`, that share of the rows is refused, and the learner aims to cut at `threshold`."""

    decision: sx.Expr
    threshold: Threshold
    level: float | None = None

    @staticmethod
    def of(decision: sx.Expr) -> Cut | None:
        """The cut of a bound decision. None unless it accepts the scores above a number or a quantile."""
        match decision:
            case sx.Compare((sx.Measure() as measure, score), ("<" | "<=" as sign,)):
                return _at_quantile(decision, score, measure, is_strict=sign == "<")
            case sx.Compare((score, sx.Measure() as measure), (">" | ">=" as sign,)):
                return _at_quantile(decision, score, measure, is_strict=sign == ">")
        threshold = score_threshold(decision)
        if threshold and 0 < threshold.cut < 1 and with_acceptance(decision, threshold) == ACCEPTED:
            return Cut(decision, threshold)
        return None

    def accepts(self, scores: Floats, weights: Floats) -> Flags:
        """The decisions for a batch of scores."""
        if self.level is None:
            return self.threshold.accepts(scores)
        quantile = np.quantile(scores, self.level, weights=weights, method="inverted_cdf")
        return Threshold(float(quantile), self.threshold.is_strict).accepts(scores)

    def in_line(self, node: sx.N) -> sx.N:
        """Part of a line, with the decision written as `ACCEPTED`."""
        node = sx.substitute(node, {self.decision: ACCEPTED})
        return with_acceptance(node, self.threshold) if self.level is None else node


def _at_quantile(decision: sx.Expr, score: sx.Expr, measure: sx.Measure, is_strict: bool) -> Cut | None:
    match measure:
        case sx.Measure("median"):
            level = 0.5
        case sx.Measure("quantile", arguments=(sx.Number(value),)) if 0 < value < 1:
            level = float(value)
        case _:
            return None
    if not score == measure.of == sx.SCORE or measure.given != sx.TRUE:
        return None
    return Cut(decision, Threshold(0.5, is_strict), level)
