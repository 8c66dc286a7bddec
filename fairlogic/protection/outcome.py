"""How some lines come out on a table that has been changed."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from fairlogic.data.rows import Rows
from fairlogic.evaluation.monitoring import Monitor
from fairlogic.language import syntax as sx
from fairlogic.language.lines import Line
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.counting.lines import expand_lines
from fairlogic.measures.findings import GroupResult, beyond
from fairlogic.measures.judging import judge
from fairlogic.measures.outcomes import Outcomes
from fairlogic.runtime.context import silent
from fairlogic.subgroups.finder import SubgroupFinder


@dataclass(frozen=True)
class Outcome:
    """The lines that fail. `excesses` has how far each group of each line is beyond its bound."""

    failed: Sequence[Line]
    excesses: Mapping[tuple[int, sx.Expr], float]
    is_pass: bool
    # Whether each line fails, or else simply meets its bounds, as it then does under less harm.
    is_settled: bool

    @property
    def worst(self) -> float:
        """The largest excess."""
        return max((own for own in self.excesses.values() if not math.isnan(own)), default=-math.inf)


def outcome_of(lines: Sequence[Line], rows: Rows, loaded: LoadedPolicy, outcomes: Outcomes) -> Outcome:
    """Judge the lines on these rows, with no intervals but those that a verdict needs."""
    finder = SubgroupFinder(replace(loaded.context, progress=silent))
    findings = []
    alarms = []
    for line, expansion in zip(lines, expand_lines(lines, rows, outcomes, finder), strict=True):
        findings.append(judge(expansion, loaded.program, shows_intervals=False))
        is_failed = findings[-1].verdict == "fail"
        if line.period:
            is_failed = Monitor(line, expansion, loaded, rows, finder, outcomes).has_alarm
        alarms += [line] if is_failed else []
    results = [(own, line) for line, found in zip(lines, findings, strict=True) for own in found.results]
    return Outcome(
        failed=alarms,
        excesses={(id(line), own.group): _excess(own, line) for own, line in results if not line.period},
        is_pass=not alarms and all(found.verdict == "pass" for found in findings),
        is_settled=all(
            line in alarms or (own.value is not None and beyond(own, line) <= 0) for own, line in results
        ),
    )


def _excess(result: GroupResult, line: Line) -> float:
    """It is above 0 about where a group fails."""
    ends = [Fraction(end) for end in (result.low, result.high) if line.confidence and math.isfinite(end)]
    if result.is_excused or result.value is None:
        return math.nan
    return max(min(map(bound.excess, ends)) for bound in line.bounds) if ends else beyond(result, line)
