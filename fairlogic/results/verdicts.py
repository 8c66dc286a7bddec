"""The one roll-up from lines to a policy's verdict, and from that to an exit status."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from fairlogic.measures.findings import Finding, Verdict, worst

EXIT_STATUS: Mapping[Verdict | None, int] = {None: 0, "pass": 0, "fail": 1, "inconclusive": 3}


def policy_verdict(findings: Iterable[Finding], converged: bool = True) -> Verdict | None:
    """The worst verdict of the `require` lines, or None if there is none. An unfinished solve is no pass."""
    if not converged:
        return "inconclusive"
    verdicts = [finding.verdict for finding in findings if finding.kind == "require"]
    return worst(verdicts) if verdicts else None


def in_doubt(verdict: Verdict | None) -> Verdict:
    """What is left of a verdict beside a doubt. A failure stands."""
    return "fail" if verdict == "fail" else "inconclusive"
