"""Findings as rule-file text: the line, its figures in comments, and each shortfall as a line of its own."""

from __future__ import annotations

import math
from fractions import Fraction

from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import counted
from fairlogic.language.lines import Line
from fairlogic.language.printer import comment, show
from fairlogic.measures.findings import ExcludedGroup, Finding, GroupResult
from fairlogic.measures.judging import satisfies

_PROOFS = {"enumerated": "every possible input was asked", "proved": "proved for every possible input"}


def figure(value: Fraction | float | None, line: Line | None = None) -> str:
    """Four decimals, or as many more as it takes not to look equal to a bound that it misses."""
    if value is None:
        return "undefined"
    if math.isinf(value):
        return str(value)
    if value == int(value) or abs(float(value)) >= 10_000:
        return f"{round(value):,}"
    bounds = (
        [bound.value for bound in line.bounds if not satisfies(Fraction(value), (bound,))] if line else []
    )
    places = next((n for n in range(4, 17) if round(value, n) not in {0, *bounds} - {value}), 17)
    return f"{float(value):.{places}f}"


def interval(result: GroupResult) -> str:
    """Rounded outward. A count is a fact about these rows, so it is shown without one."""
    if result.value is None or (isinstance(result.measure, sx.Call) and result.measure.function == "count"):
        return ""
    low = math.floor(round(result.low * 1000, 9)) / 1000 if math.isfinite(result.low) else result.low
    high = math.ceil(round(result.high * 1000, 9)) / 1000 if math.isfinite(result.high) else result.high
    return f"[{low:.3f}, {high:.3f}]"


def exclusion(group: ExcludedGroup, why: str = "excluded") -> str:
    rate = "" if group.rate is None else f", rate {figure(group.rate)}"
    return f"{why}: {show(group.group)} ({counted(group.rows, 'row')}{rate})"


def notes(finding: Finding) -> list[str]:
    unknown = []
    if finding.missing:
        rate = "" if finding.missing_rate is None else f", selection rate {figure(finding.missing_rate)}"
        unknown = [f"unknown: {counted(finding.missing, 'row')} with a missing value{rate}"]
    unjudged = list(map(exclusion, finding.excluded))
    unjudged += [exclusion(group, "not compared, for want of a peer") for group in finding.not_compared]
    searched = [f"the worst of {counted(finding.searched, 'subgroup')} searched"] if finding.searched else []
    sampled = [f"measured on {counted(finding.samples, 'sample')}"] if finding.samples else []
    if finding.basis in _PROOFS:
        sampled = [_PROOFS[finding.basis]]
    sampled += [f"counterexample: {finding.counterexample}"] if finding.counterexample else []
    return [*filter(None, [finding.reason]), *searched, *sampled, *unknown, *unjudged]


def as_rule_text(finding: Finding) -> str:
    lines = [finding.source if finding.kind == "report" else f"{finding.source}  # {finding.verdict}"]
    for result in finding.results:
        value = f"{figure(result.value, finding.line)} {interval(result)}".strip()
        subject = show(result.group) + (f", {show(result.measure)}" if finding.kind == "report" else "")
        figures = f"{value}, {counted(result.rows, 'row')}" + (f", {result.reason}" if result.reason else "")
        if result.claim and result.claim != finding.line.statement:
            lines.append(f"{show(result.claim)}  # {result.verdict}: {figures}")
        else:
            lines.append(comment(f"  {subject}: {figures}"))
    return "\n".join([*lines, *(comment(f"  {note}") for note in notes(finding))]) + "\n"
