"""One finding from those of the two estimators for groups that are known by probability."""

from __future__ import annotations

from dataclasses import replace

from fairlogic.measures.findings import Finding, GroupResult


def by_both_estimators(weighted: Finding, least_squares: Finding) -> Finding:
    """The weighted figures, with intervals that span both. A group passes or fails only if both agree."""
    if [result.group for result in weighted.results] != [result.group for result in least_squares.results]:
        undecided = tuple(
            replace(result, verdict=result.verdict and "inconclusive") for result in weighted.results
        )
        reason = "the two estimators do not choose the same groups"
        return replace(weighted, results=undecided, reason=reason, obstacles=("estimators_differ",))
    results = tuple(map(_joined, weighted.results, least_squares.results))
    hindered = weighted if weighted.reason else least_squares
    return replace(weighted, results=results, reason=hindered.reason, obstacles=hindered.obstacles)


def _joined(weighted: GroupResult, least_squares: GroupResult) -> GroupResult:
    result = replace(
        weighted,
        low=min(weighted.low, least_squares.low),
        high=max(weighted.high, least_squares.high),
        reason=weighted.reason or (least_squares.reason and f"by least squares, {least_squares.reason}"),
        claim=weighted.claim or least_squares.claim,
        is_excused=weighted.is_excused or least_squares.is_excused,
        estimates=(weighted.value, least_squares.value),
    )
    if weighted.verdict == least_squares.verdict:
        return result
    outcomes = [
        f"{own.verdict} ({own.reason})" if own.reason else own.verdict for own in (weighted, least_squares)
    ]
    reason = "the estimators disagree: weighted, {}; by least squares, {}".format(*outcomes)
    return replace(result, verdict="inconclusive", reason=reason, is_excused=False)
