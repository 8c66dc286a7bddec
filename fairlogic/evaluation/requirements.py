"""Judges a policy's lines, each over its own population: the rows, samples near them, or all inputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction

from fairlogic.data.rows import RowSet
from fairlogic.evaluation.dependence import (
    Probe,
    dependences_in,
    doubted,
    with_dependences,
    with_revealing_values,
)
from fairlogic.evaluation.over_inputs import judge_on_inputs
from fairlogic.evaluation.over_samples import judge_on_samples
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Diagnostic, warning
from fairlogic.language.lines import Line
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.counting import expand_lines
from fairlogic.measures.expansion import Expansion
from fairlogic.measures.findings import Finding
from fairlogic.measures.judging import judge
from fairlogic.measures.needs import is_formula
from fairlogic.predictors.steadiness import Steadiness
from fairlogic.subgroups.finder import SubgroupFinder

# How far a joint score may miss a bound that leaves the solver no room, such as `== 0`.
JOINT_SLACK = Fraction(1, 10**6)


def judge_lines(
    lines: Sequence[Line],
    loaded: LoadedPolicy,
    rows: RowSet,
    slack: Fraction = Fraction(),
    finder: SubgroupFinder | None = None,
) -> tuple[list[Finding], list[Diagnostic]]:
    """A finding for each line, and the warnings of judging. `rows` have their outputs.

    `slack` is granted only to lines that a solver enforced on scores.
    """
    finder = finder or SubgroupFinder(loaded.context)
    if loaded.scorer and loaded.scorer.steadiness is Steadiness.RANDOM:
        lines = [_on_interval_if_random(line) for line in lines]
    on_rows = [line for line in lines if line.measures and line.population == "rows"]
    probed = with_dependences(rows.sample, (part for line in on_rows for part in line.parts), loaded)
    expansions = expand_lines(on_rows, rows.after(probed.for_part, probed.table), loaded.outcomes, finder)
    next_expansion = iter(expansions)
    findings = []
    for line in lines:
        if not line.measures:
            findings.append(Finding(line, reason="these rows have no label"))
        elif line.population == "samples":
            findings.append(judge_on_samples(line, loaded, finder))
        elif line.population == "inputs":
            findings.append(judge_on_inputs(line, loaded, finder))
        else:
            finding = judge(
                next(next_expansion), loaded.program, slack if _is_on_scores(line) else Fraction()
            )
            findings.append(doubted(finding, probed.doubt_about(line.parts)))
    findings = [with_revealing_values(finding, loaded) for finding in findings]
    nodes = dependences_in(part for line in lines for part in line.parts)
    warnings = [note for node in nodes for note in Probe.of(node, loaded).notes]
    return findings, [*warnings, *_counting_warnings(expansions), *_preference_warnings(findings)]


def _counting_warnings(expansions: Sequence[Expansion]) -> Iterator[Diagnostic]:
    # Lines that leave out the same rows warn of them once.
    unplaced: dict[str, Diagnostic] = {}
    for expansion in expansions:
        yield from expansion.warnings
        if note := expansion.unplaced.warning:
            unplaced.setdefault(note.message, note)
        if expansion.open_outcomes and isinstance(expansion.line.statement, st.Report):
            yield warning(expansion.open_outcomes)
    yield from unplaced.values()


def _preference_warnings(findings: Sequence[Finding]) -> Iterator[Diagnostic]:
    for finding in findings:
        if finding.kind == "prefer" and finding.verdict != "pass":
            outcome = "is not met" if finding.verdict == "fail" else "is inconclusive"
            yield warning(f"this preference {outcome}: {finding.title}", finding.line.statement.span)


def _on_interval_if_random(line: Line) -> Line:
    """The figures of a model that answers at random are one draw, so only their intervals can be judged."""
    is_about_model = any(sx.contains(part, sx.Output) for part in line.parts)
    is_counted = isinstance(line.statement, st.Require) and line.population != "inputs"
    return line.on_interval if is_about_model and is_counted else line


def _is_on_scores(line: Line) -> bool:
    measures = [part for part in sx.walk(line.measures[0]) if isinstance(part, sx.Measure)]
    return not line.reads_label and any(sx.SCORE in sx.walk(m.of) and not is_formula(m.of) for m in measures)
