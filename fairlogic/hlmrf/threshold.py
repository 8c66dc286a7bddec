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
        return self.cut if self.is_strict else round(self.cut - _CLEARANCE, 12)

    @property
    def lowest_accepted(self) -> float:
        return round(self.cut + _CLEARANCE, 12) if self.is_strict else self.cut

    def accepts(self, scores: Floats) -> Flags:
        return scores > self.cut if self.is_strict else scores >= self.cut


def score_threshold(decision: sx.Expr | None) -> Threshold | None:
    """None unless `decision` compares `score` with one constant, and reads it in no other way."""
    cuts = {found[0] for part in sx.walk(decision or sx.TRUE) if (found := _cut(part))}
    if decision is None or len(cuts) != 1:
        return None
    threshold = cuts.pop()
    return None if reads_score(with_acceptance(decision, threshold)) else threshold


def with_acceptance(node: sx.N, threshold: Threshold | None) -> sx.N:
    """`node` with each comparison of `score` at `threshold` written in terms of `ACCEPTED`."""

    def replacement(part: sx.Node) -> sx.Expr | None:
        found = _cut(part)
        return found[1] if found and found[0] == threshold else None

    return sx.rewrite(node, replacement)


def _cut(node: sx.Node) -> tuple[Threshold, sx.Expr] | None:
    match node:
        case sx.Compare((sx.Number() as cut, sx.Output("score")), (sign,)) if sign in MIRRORED:
            return _cut(sx.compare(sx.SCORE, MIRRORED[sign], cut))
        case sx.Compare((sx.Output("score"), sx.Number(value)), ("<" | "<=" | ">" | ">=" as sign,)):
            return Threshold(float(value), sign in (">", "<=")), ACCEPTED if ">" in sign else sx.Not(ACCEPTED)
    return None
