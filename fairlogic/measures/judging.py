"""Verdicts: a line's cases against its bounds."""

from __future__ import annotations

import math
from dataclasses import replace
from fractions import Fraction

from fairlogic.data.expressions import COMPARISONS
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.lines import Bound, Line
from fairlogic.language.printer import show
from fairlogic.language.program import Program
from fairlogic.measures.expansion import DEFAULT_CONFIDENCE, Case, Expansion
from fairlogic.measures.findings import ExcludedGroup, Finding, GroupResult, Verdict
from fairlogic.measures.groups import spelled
from fairlogic.measures.intervals import Interval, sampling_margin, simultaneous_intervals
from fairlogic.measures.terms import Term, leaves, reference_group, why_undefined, written_out

_MOST_UNSHOWN = 10
_BROKEN = {"<": "not below", "<=": "above", ">": "not above", ">=": "below", "==": "not", "!=": "equal to"}


def judge(expansion: Expansion, program: Program, slack: Fraction = Fraction(), among: int = 1) -> Finding:
    """`slack` is how far a solver's result may miss a bound that leaves it no room.

    The intervals hold together with those of `among` expansions in all.
    """
    line, cases = expansion.line, expansion.cases
    intervals, results, unshown = _intervals(expansion, among), list[GroupResult](), list[GroupResult]()
    for case in (case for case in cases if case.is_chosen is not False):
        is_shown = all(group.is_shown for group in case.groups.values())
        for position, measure in enumerate(written_measures(line)):
            result = GroupResult(case.spelling, case.rows, measure, None, reason="its `if` is undefined")
            if case.is_chosen:
                result = _measured(result, case.terms[position], intervals[case][position])
                if line.population == "samples":
                    result = replace(result, margin=sampling_margin(case.terms[position]))
            if isinstance(line.statement, st.Require):
                result = _judged(result, line, slack)
                if result.verdict != "pass":
                    result = replace(result, claim=_claim_of(line.statement, line, case, result, program))
            (results if is_shown else unshown).append(result)
    short = sorted(
        (result for result in unshown if result.verdict not in ("pass", None)),
        key=lambda r: r.verdict != "fail",
    )
    excluded = [
        ExcludedGroup(c.spelling, c.rows, c.rate.value if c.rate else None)
        for c in cases
        if c.is_chosen is False
    ]
    reason = "; ".join(expansion.gaps[:3]) or (None if results else "no group matches")
    return Finding(
        line,
        (*results, *short[:_MOST_UNSHOWN]),
        tuple(excluded),
        expansion.unknown_rows,
        reason,
        searched=sum(search.searched for search in expansion.searches) if expansion.searches else None,
        depth=next((search.depth for search in expansion.searches), None),
        is_exhaustive=not any(search.doubt for search in expansion.searches),
    )


def _intervals(expansion: Expansion, among: int) -> dict[Case, list[Interval]]:
    """Listed groups share the error rate evenly. One that a search chose has the share that it was given."""
    intervals, listed = {}, []
    has_shares = any(group.alpha for search in expansion.searches for group in search.groups)
    for case in expansion.cases:
        within = (leaf.groups for term in case.terms for leaf in leaves(term)) if has_shares else ()
        if shares := [group.alpha() for groups in within for group in groups.values() if group.alpha]:
            intervals[case] = simultaneous_intervals(case.terms, min(shares))
        else:
            listed.append(case)
    alpha = (1 - float(expansion.line.confidence or DEFAULT_CONFIDENCE)) / (2 if intervals else among)
    found = iter(simultaneous_intervals([term for case in listed for term in case.terms], alpha))
    return intervals | {case: [next(found) for _ in case.terms] for case in listed}


def satisfies(value: Fraction | None, bounds: tuple[Bound, ...]) -> bool:
    return value is not None and all(COMPARISONS[bound.operator](value, bound.value) for bound in bounds)


def written_measures(line: Line) -> tuple[sx.Expr, ...]:
    if isinstance(line.statement, st.Report):
        return line.statement.measures
    claim = line.statement.claim
    if line.is_universal:
        return (sx.Call("rate", (claim,)),)
    sides = (
        claim.operands
        if isinstance(claim, sx.Compare)
        else [claim.operand]
        if isinstance(claim, sx.InRange)
        else []
    )
    spanned = [side for side in sides if side.span == line.measures[0].span]
    return (next(iter(spanned), next((side for side in sides if not isinstance(side, sx.Number)), claim)),)


def _measured(result: GroupResult, term: Term, interval: Interval) -> GroupResult:
    reference = reference_group(term)
    return replace(
        result,
        value=term.value,
        low=interval[0],
        high=interval[1],
        reason=f"undefined: {why_undefined(term)}" if term.value is None else None,
        reference=reference.spelling if reference else None,
    )


def _judged(result: GroupResult, line: Line, slack: Fraction) -> GroupResult:
    if result.value is None:
        return replace(result, verdict="inconclusive")
    verdict: Verdict = "pass"
    reason = None
    for bound in line.bounds:
        limit = show(sx.Number(bound.value))
        holds = COMPARISONS[bound.operator](result.value, bound.value)
        if line.confidence and not (line.is_universal and not holds):
            holds = _holds_throughout((result.low, result.high), bound)
        elif not holds and slack and "=" in bound.operator and abs(result.value - bound.value) <= slack:
            holds, reason = True, f"met to within {float(slack):g}"
        if holds is None:
            verdict, reason = "inconclusive", f"the interval straddles {limit}"
        elif not holds and line.is_universal:
            return replace(
                result, verdict="fail", reason=f"false for {float(1 - result.value):.3%} of the rows"
            )
        elif not holds:
            return replace(result, verdict="fail", reason=f"{_BROKEN[bound.operator]} {limit}")
    return replace(result, verdict=verdict, reason=reason)


def _holds_throughout(interval: Interval, bound: Bound) -> bool | None:
    """True if the bound holds on the whole interval, False if nowhere on it, else None."""
    low, high = interval
    if math.isnan(low) or math.isnan(high):
        return None
    points = [low, high, *([bound.value] if low <= bound.value <= high else [])]
    answers = {bool(COMPARISONS[bound.operator](point, bound.value)) for point in points}
    return answers.pop() if len(answers) == 1 else None


def _claim_of(
    statement: st.Require, line: Line, case: Case, result: GroupResult, program: Program
) -> st.Require:
    """The line for this case alone, with its groups and its reference group written out."""
    scope = st.Scope(population=statement.scope.population, confidence=statement.scope.confidence)
    strata = tuple(sx.Loop(name, (sx.Braces((case.groups[name].spelling,)),)) for name in line.strata)
    claim = statement.claim
    if case.terms and sx.contains(line.measures[0], sx.Peers):
        is_shipped = not {("impact_ratio", 1), ("ratio", 2)} & set(program.definitions)
        match result.measure:
            case sx.Call("impact_ratio", (sx.Name() | sx.Compare() as group,)) if (
                is_shipped and result.reference
            ):
                claim = sx.substitute(claim, {result.measure: sx.Call("ratio", (group, result.reference))})
            case _:
                measure = written_out(case.terms[0])
                claim = sx.all_of(
                    sx.compare(measure, bound.operator, sx.Number(bound.value)) for bound in line.bounds
                )
                return replace(statement, claim=claim, scope=scope)
    return replace(statement, claim=spelled(claim, case.groups), scope=replace(scope, loops=strata))
