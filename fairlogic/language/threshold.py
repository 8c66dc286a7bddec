"""Where `decision` cuts `score`."""

from __future__ import annotations

from dataclasses import dataclass

from fairlogic.language import syntax as sx
from fairlogic.language.clauses import reads_score
from fairlogic.language.lines import MIRRORED
from fairlogic.runtime.arrays import Flags, Floats

# In a requirement, whether a row's score is on the upper side of the threshold.
ACCEPTED = sx.Output("decision")
_CLEARANCE = 1e-6


@dataclass(frozen=True)
class Threshold:
    """A row is accepted when its score is at least `cut` or, if strict, above it."""

    cut: float
    is_strict: bool

    @property
    def highest_refused(self) -> float:
        """The highest score that the solver may give a refused row."""
        return self.cut if self.is_strict else round(self.cut - _CLEARANCE, 12)

    @property
    def lowest_accepted(self) -> float:
        """The lowest score that the solver may give an accepted row."""
        return round(self.cut + _CLEARANCE, 12) if self.is_strict else self.cut

    def accepts(self, scores: Floats) -> Flags:
        """Which of `scores` are accepted."""
        return scores > self.cut if self.is_strict else scores >= self.cut


def score_threshold(decision: sx.Expr | None) -> Threshold | None:
    """The threshold of a `decision` that compares `score` with one constant and reads it in no other way."""
    if decision is None:
        return None
    thresholds = {cut.threshold for part in sx.walk(decision) if (cut := _cut(part))}
    if len(thresholds) != 1:
        return None
    threshold = thresholds.pop()
    if reads_score(with_acceptance(decision, threshold)):
        return None
    return threshold


def with_acceptance(node: sx.N, threshold: Threshold | None) -> sx.N:
    """`node` with each comparison of `score` at `threshold` written in terms of `ACCEPTED`."""

    def replacement(part: sx.Node) -> sx.Expr | None:
        cut = _cut(part)
        if cut and cut.threshold == threshold:
            return cut.formula
        return None

    return sx.rewrite(node, replacement)


@dataclass(frozen=True)
class _Cut:
    """A comparison of `score` with a number. `formula` says the same in terms of `ACCEPTED`."""

    threshold: Threshold
    formula: sx.Expr


def _cut(node: sx.Node) -> _Cut | None:
    match node:
        case sx.Compare((sx.Number() as cut, sx.Output("score")), (sign,)) if sign in MIRRORED:
            return _cut(sx.compare(sx.SCORE, MIRRORED[sign], cut))
        case sx.Compare((sx.Output("score"), sx.Number(value)), ("<" | "<=" | ">" | ">=" as sign,)):
            threshold = Threshold(cut=float(value), is_strict=sign in (">", "<="))
            formula = ACCEPTED if ">" in sign else sx.Not(ACCEPTED)
            return _Cut(threshold=threshold, formula=formula)
    return None
