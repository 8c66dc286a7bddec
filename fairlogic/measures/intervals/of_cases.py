"""Shares a line's error rate among its cases, and gives each case its intervals."""

from __future__ import annotations

from fairlogic.measures.expansion import DEFAULT_CONFIDENCE, Case, Expansion
from fairlogic.measures.intervals.simultaneous import (
    passing_intervals,
    simultaneous_intervals,
)
from fairlogic.measures.intervals.spans import holds_throughout
from fairlogic.measures.statistics.base import Interval
from fairlogic.measures.terms import (
    leaves,
)


def case_intervals(expansion: Expansion, among: int) -> dict[Case, list[Interval]]:
    """An interval for each term of each case. They hold together with those of `among` expansions in all."""
    intervals = _simultaneous(expansion, among)
    return intervals | _passing(expansion) if among == 1 else intervals


def _simultaneous(expansion: Expansion, among: int) -> dict[Case, list[Interval]]:
    """Listed groups share the error rate evenly. One that a search chose has the share that it was given."""
    intervals = {}
    listed = []
    has_shares = any(group.alpha for search in expansion.searches for group in search.groups)
    for case in expansion.cases:
        within = (leaf.groups for term in case.terms for leaf in leaves(term)) if has_shares else ()
        if shares := [group.alpha() for groups in within for group in groups.values() if group.alpha]:
            intervals[case] = simultaneous_intervals(case.terms, min(shares), is_safe=True)
        else:
            listed.append(case)
    alpha = (1 - float(expansion.line.confidence or DEFAULT_CONFIDENCE)) / (2 if intervals else among)
    is_safe = expansion.line.is_searched or expansion.line.has_simultaneous_intervals
    in_turn = iter(simultaneous_intervals([term for case in listed for term in case.terms], alpha, is_safe))
    return intervals | {case: [next(in_turn) for _ in case.terms] for case in listed}


def _passing(expansion: Expansion) -> dict[Case, list[Interval]]:
    """Each group's own interval, unless that would fail it: a failure must allow for the other groups."""
    line = expansion.line
    is_corrected = line.is_searched or line.has_simultaneous_intervals or not line.confidence
    if is_corrected or not line.bounds or any(bound.operator == "!=" for bound in line.bounds):
        return {}
    cases = [case for case in expansion.cases if case.terms]
    alpha = 1 - float(line.confidence or DEFAULT_CONFIDENCE)
    intervals = passing_intervals([case.terms[0] for case in cases], alpha, line.bounds)
    return {
        case: [interval]
        for case, interval in zip(cases, intervals, strict=True)
        if all(holds_throughout(interval, bound.operator, bound.value) is not False for bound in line.bounds)
    }
