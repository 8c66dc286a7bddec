"""What `verify` returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from fairlogic.evaluation.proving.shares import Shares
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import counted
from fairlogic.language.printer import column_name, comment, show
from fairlogic.measures.finding_text import revealing_notes
from fairlogic.measures.findings import Counterexample, Verdict
from fairlogic.measures.revealing import RevealingValue
from fairlogic.results.base import Result

_EFFECTS_SHOWN = 3


@dataclass(frozen=True, eq=False)
class ProvedCondition:
    """A condition under which the model is proved not to depend on the columns in question.

    `added` is the share of the rows that it covers and no condition before it does.
    """

    formula: sx.Expr
    coverage: float
    added: float
    proof: Any
    # "margin" if it tests the model's output, and otherwise "box".
    kind: str = "box"


@dataclass(frozen=True, eq=False)
class Effect:
    """How far the score can rise when one attribute alone goes from `source` to `target`.

    Both are `true` for any change of it. `at_most` is proved, or None; the model itself has shown `found`.
    """

    attribute: str
    source: sx.Expr
    target: sx.Expr
    at_most: float | None = None
    found: float = 0.0
    proof: Any = None

    def to_dict(self) -> dict[str, Any]:
        """Its part of the JSON document."""
        ends = {"from": show(self.source), "to": show(self.target)}
        return {"attribute": self.attribute, **ends, "at_most": self.at_most, "found": self.found}

    def __str__(self) -> str:
        change = f"from {show(self.source)} to {show(self.target)}, the score rises"
        if self.target == sx.TRUE:
            change = f"with {column_name(self.attribute)} alone, the score moves"
        if self.at_most is None:
            return f"{change} by {self.found:.3g} for some input; no bound is proved"
        if not self.at_most:
            return f"{change} for no input (proved)"
        bound = show(sx.number(self.at_most))
        return f"{change} by at most {bound} (proved), and by {self.found:.3g} for some input"


def effect_claim(effect: Effect, is_lower_better: bool) -> sx.Expr:
    """The claim that is proved of an effect which has a bound, unbound."""
    by = sx.number(effect.at_most or 0)
    if effect.target == sx.TRUE:
        return sx.Not(sx.DependsOn((sx.Column(effect.attribute, backticks=False),), by))
    worse, better = (effect.target, effect.source) if is_lower_better else (effect.source, effect.target)
    return sx.Implies(worse, sx.Not(sx.DependsOn((better,), by, "better_as")))


@dataclass(frozen=True)
class Uncovered:
    """How many rows no condition covers: those whose decision flips, those whose does not, and the rest."""

    flipping: int = 0
    not_flipping: int = 0
    unknown: int = 0

    def __str__(self) -> str:
        rest = f", and {self.unknown:,} for which that is unknown" if self.unknown else ""
        flipping = counted(self.flipping, "row")
        return f"not covered: {flipping} whose decision flips, {self.not_flipping:,} whose does not{rest}"


def independence_claim(formula: sx.Expr, question: sx.DependsOn) -> st.Require:
    """The requirement that `question` is false for every input that meets `formula`."""
    claim = sx.Not(question) if formula == sx.TRUE else sx.Implies(formula, sx.Not(question))
    return st.Require(claim, st.Scope(population="inputs"))


@dataclass(frozen=True, repr=False)
class VerifyResult(Result):
    """Whether the model depends on some columns, and the conditions under which it is proved not to.

    `outcome` is for all inputs at once. `ceiling` is the share of the rows that truly do not depend.
    """

    question: sx.DependsOn
    outcome: Verdict
    domain: Sequence[sx.Expr]
    method: str
    conditions: Sequence[ProvedCondition] = ()
    effects: Sequence[Effect] = ()
    volume: Shares | None = None
    coverage: float = 1.0
    ceiling: float = 1.0
    counterexamples: Sequence[Counterexample] = ()
    reason: str | None = None
    uncovered: Uncovered = Uncovered()
    # If there is no condition: why not, and what to do next.
    why_none: str | None = None
    # What would let more rows be covered.
    advice: str | None = None
    is_interrupted: bool = False
    scores: Mapping[str, Any] = field(default_factory=dict)
    revealing: Sequence[RevealingValue] = ()

    @property
    def _verdict(self) -> Verdict:
        """The verdict for all inputs at once."""
        return self.outcome

    @property
    def summary(self) -> str:
        """One line with the verdict and the share of the rows that is proved."""
        claim = {
            "pass": "is proved false for every input",
            "fail": "holds for some inputs",
            "inconclusive": "is undecided",
        }
        covered = f"{counted(len(self.conditions), 'condition')} proved for {self.coverage:.1%} of the rows"
        whole = f"{show(self.question)} {claim[self.outcome]}"
        return f"{super().summary}; {whole}; {covered}, of a ceiling of {self.ceiling:.1%}"

    def to_dict(self) -> dict[str, Any]:
        """The `--json` document."""
        return {
            **super().to_dict(),
            "question": show(self.question),
            "method": self.method,
            "reason": "; ".join(
                filter(None, [self.reason, self.why_none and f"no condition: {self.why_none}"])
            )
            or None,
            "conditions": [
                {"formula": show(own.formula), "kind": own.kind, "coverage": own.coverage, "added": own.added}
                for own in self.conditions
            ],
            "effects": [effect.to_dict() for effect in self.effects],
            "volume": self.volume and self.volume.to_dict(),
            "coverage": self.coverage,
            "ceiling": self.ceiling,
            "uncovered": asdict(self.uncovered),
            "counterexamples": [example.to_dict() for example in self.counterexamples],
            "domain": list(map(show, self.domain)),
            "reveals": [value.to_dict() for value in self.revealing],
            **self.scores,
        }

    @property
    def text(self) -> str:
        """The proved conditions as requirements, and the rest as comments."""
        return "".join(f"{line}\n" for line in self._lines())

    def _lines(self) -> Iterator[str]:
        for attribute in dict.fromkeys(effect.attribute for effect in self.effects):
            own = [effect for effect in self.effects if effect.attribute == attribute]
            yield from (comment(str(effect)) for effect in own[:_EFFECTS_SHOWN])
            if more := len(own[_EFFECTS_SHOWN:]):
                yield comment(f"--json has {counted(more, 'smaller effect')} of {column_name(attribute)}")
        if self.volume:
            fair, unfair = self.volume.fair, self.volume.unfair
            yield comment(
                f"of all inputs, it is proved that at least {fair:.2%} do not flip, and {unfair:.2%} do"
            )
        for condition in self.conditions:
            figures = f"{condition.coverage:.1%} of the rows, {condition.added:.1%} new"
            yield f"{show(independence_claim(condition.formula, self.question))}  # proved; {figures}"
        if self.why_none:
            yield comment(f"no condition: {self.why_none}")
        yield from map(comment, filter(None, [self.advice]))
        if self.uncovered != Uncovered():
            yield comment(str(self.uncovered))
        if self.scores:
            sizes = "{boxes:,} unstable boxes, {synthesised:,} conditions".format(**self.scores)
            shares = "d {d:.4f}, d~ {d_tilde:.4f}".format(**self.scores)
            ending = "complete" if self.scores["complete"] else "stopped early"
            yield comment(f"{sizes}; {shares}; {ending}")
        for example in self.counterexamples:
            yield comment(f"counterexample: {example}")
        if self.reason:
            yield comment(self.reason if self.outcome == "fail" else f"undecided: {self.reason}")
        yield from map(comment, revealing_notes(self.revealing))

    def __str__(self) -> str:
        return super().__str__() + self.text
