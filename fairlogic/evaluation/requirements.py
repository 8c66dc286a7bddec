"""Judges a policy's lines, each over its own population: the rows, samples near them, or all inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction

from fairlogic.data.rows import RowSet
from fairlogic.evaluation.dependence import (
    Probe,
    dependences_in,
    doubted,
    with_dependences,
    with_revealing_values,
)
from fairlogic.evaluation.doubts import Scrutiny
from fairlogic.evaluation.over_inputs import judge_on_inputs
from fairlogic.evaluation.over_samples import judge_on_samples
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, counted, diagnose
from fairlogic.language.lines import Line
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.counting.lines import expand_lines
from fairlogic.measures.counting.needs import is_formula
from fairlogic.measures.expansion import Expansion
from fairlogic.measures.findings import Finding
from fairlogic.measures.judging import judge
from fairlogic.predictors.asking import Determinism
from fairlogic.subgroups.finder import SubgroupFinder

# How far a joint score may miss a bound that leaves the solver no room, such as `== 0`.
JOINT_SLACK = Fraction(1, 10**6)

# Gives the finding of a claim about every input from evidence that is at hand, with no search for a proof.
Confirm = Callable[[Line], Finding]


def judge_lines(
    lines: Sequence[Line],
    loaded: LoadedPolicy,
    rows: RowSet,
    slack: Fraction = Fraction(),
    finder: SubgroupFinder | None = None,
    confirm: Confirm | None = None,
) -> tuple[list[Finding], list[Diagnostic]]:
    """A finding for each line, and the doubts and notes of judging. `rows` have their outputs.

    `slack` is granted only to lines that a solver enforced on scores.
    """
    finder = finder or SubgroupFinder(loaded.context)
    if loaded.scorer and loaded.scorer.determinism is Determinism.RANDOM:
        lines = [_on_interval_if_random(line) for line in lines]
    on_rows = [line for line in lines if line.measures and line.population == "rows"]
    probed = with_dependences(rows.sample, (part for line in on_rows for part in line.parts), loaded)
    rows = rows.after(probed.for_part, probed.table)
    expansions = iter(expand_lines(on_rows, rows, loaded.outcomes, finder))
    scrutiny = Scrutiny(loaded, rows, finder)
    nodes = dependences_in(part for line in lines for part in line.parts)
    diagnostics = [note for node in nodes for note in Probe.of(node, loaded).notes]
    shared = [found for found in (*loaded.warnings, *diagnostics) if found.is_doubt]
    findings = []
    for line in lines:
        expansion = None
        if not line.measures:
            finding = Finding(line).hindered("no_label", "these rows have no label")
        elif line.population == "samples":
            finding = judge_on_samples(line, loaded, finder)
        elif line.population == "inputs":
            finding = confirm(line) if confirm else judge_on_inputs(line, loaded, finder)
        else:
            expansion = next(expansions)
            own_slack = slack if _is_on_scores(line) else Fraction()
            finding = judge(expansion, loaded.program, own_slack, min_cell=loaded.min_cell)
            finding = doubted(finding, probed.doubt_about(line.parts))
        doubts = list(scrutiny.doubts(line, finding, expansion))
        is_passing = finding.kind == "require" and finding.verdict == "pass"
        finding = finding.in_doubt([*doubts, *shared] if is_passing else doubts)
        findings.append(with_revealing_values(finding, loaded))
        diagnostics += [*doubts, *_notes(finding, expansion)]
    # Lines that meet the same trouble name it once.
    first = {(found.code, found.message): found for found in reversed(diagnostics)}
    return findings, [found for found in diagnostics if first[found.code, found.message] is found]


def _notes(finding: Finding, expansion: Expansion | None) -> Iterator[Diagnostic]:
    """What is said of a line that decides no verdict."""
    span = finding.line.statement.span
    if finding.kind == "prefer" and finding.verdict != "pass":
        outcome = "is not met" if finding.verdict == "fail" else "is inconclusive"
        message = f"this preference {outcome}: {finding.title}"
        yield diagnose(Code.PREFERENCE_MISSED, message, span, verdict=finding.verdict)
    if finding.kind != "report" or expansion is None:
        return
    if expansion.open_outcomes:
        yield expansion.open_outcomes.diagnostic(Code.PARTLY_KNOWN, span)
    if (left_out := expansion.left_out).is_unlike:
        message = (
            f"a report leaves out {counted(left_out.rows, 'row')} for a missing value, "
            "whose selection rate differs from the others' beyond chance"
        )
        hint = 'to show them as a group, write for example   let sex = default(sex, "Unknown")'
        yield diagnose(Code.UNLIKE_ROWS, message, span, hint, rows=left_out.rated)


def _on_interval_if_random(line: Line) -> Line:
    """The figures of a model that answers at random are one draw, so only their intervals can be judged."""
    is_about_model = any(sx.contains(part, sx.Output) for part in line.parts)
    is_counted = isinstance(line.statement, st.Require) and line.population != "inputs"
    return line.on_interval if is_about_model and is_counted else line


def _is_on_scores(line: Line) -> bool:
    measures = [part for part in sx.walk(line.measures[0]) if isinstance(part, sx.Measure)]
    return not line.reads_label and any(sx.SCORE in sx.walk(m.of) and not is_formula(m.of) for m in measures)
