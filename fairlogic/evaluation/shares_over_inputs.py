"""Settles a bound on `rate(depends_on(…)) over inputs` by proof, where a sample would only estimate it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction

from fairlogic.data.domains import Domain
from fairlogic.evaluation.dependence import Probe
from fairlogic.evaluation.proving.shares import ShareProver, Shares
from fairlogic.language import syntax as sx
from fairlogic.language.lines import Line
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.findings import Basis, Finding, Verdict
from fairlogic.measures.judging import satisfies

_USUAL_SECONDS = 20


@dataclass(frozen=True, eq=False)
class ShareLine:
    """A line that bounds the share of the inputs which flip or, if negated, of those which do not."""

    line: Line
    prover: ShareProver
    is_negated: bool

    @staticmethod
    def of(line: Line, loaded: LoadedPolicy, domain: Domain) -> ShareLine | None:
        """None for any other line, and for a model whose shares cannot be proved."""
        is_plain = not (line.loops or line.excuse or line.condition)
        if not is_plain or not line.bounds or any(bound.operator[0] not in "<>" for bound in line.bounds):
            return None
        match line.measures:
            case (
                sx.Measure(
                    "rate" | "mean" | "share",
                    (sx.DependsOn() as node) | sx.Not(sx.DependsOn() as node),
                    sx.TRUE,
                ) as measure,
            ):
                prover = ShareProver.of(Probe.of(node, loaded), domain)
                return ShareLine(line, prover, is_negated=measure.of != node) if prover else None
        return None

    def proved(self, sampled: Finding, loaded: LoadedPolicy) -> Finding:
        """The finding by proof, if one is found in time; and otherwise the one from the sample."""
        (result,) = sampled.results
        if sampled.reason or result.value is None:
            return sampled
        context = loaded.context
        room = min(abs(float(result.value - bound.value)) for bound in self.line.bounds)
        seconds = context.seconds_left / 2 if context.is_timed else _USUAL_SECONDS
        shares = (
            self.prover.proved(seconds, context, room, lambda own: bool(self._verdict(own))) if room else None
        )
        return self.settled(sampled, shares) if shares else sampled

    def settled(self, sampled: Finding, shares: Shares) -> Finding:
        """The finding with these shares as its interval, if they settle it."""
        if not (verdict := self._verdict(shares)):
            return sampled
        low, high = self.ends(shares)
        (result,) = sampled.results
        value = min(max(result.value or low, low), high)
        result = replace(result, value=value, low=float(low), high=float(high), verdict=verdict, reason=None)
        basis: Basis = "proved" if verdict == "pass" else "refuted"
        return replace(sampled, results=(result,), basis=basis, proofs=(shares.proof or {},))

    def ends(self, shares: Shares) -> tuple[Fraction, Fraction]:
        """The least and the most that the line's measure can be."""
        fair, unfair = (sx.number(own).value for own in (shares.fair, shares.unfair))
        return (fair, 1 - unfair) if self.is_negated else (unfair, 1 - fair)

    def _verdict(self, shares: Shares) -> Verdict | None:
        ends = self.ends(shares)
        if all(satisfies(end, self.line.bounds) for end in ends):
            return "pass"
        return (
            "fail"
            if any(not any(satisfies(end, (bound,)) for end in ends) for bound in self.line.bounds)
            else None
        )
