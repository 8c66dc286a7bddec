"""Judges a policy's lines, each over its own population: the rows, samples near them, or all inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

from fairlogic.data.rows import Rows, RowSet
from fairlogic.evaluation.dependence import (
    Probe,
    dependences_in,
    doubted,
    with_dependences,
    with_revealing_values,
)
from fairlogic.evaluation.doubts import Scrutiny
from fairlogic.evaluation.members import refuse_templates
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
    lines = as_judged(lines, loaded)
    refuse_templates(lines, loaded)
    parts = (part for line in lines if line.measures and line.population == "rows" for part in line.parts)
    probed = with_dependences(rows.sample, parts, loaded)
    rows = rows.after(probed.for_part, probed.table)
    written = lines
    swaps = None
    if any(line.has_swaps for line in lines):
        from fairlogic.evaluation.swaps import Swaps

        assert isinstance(rows, Rows)
        swaps = Swaps(loaded, rows)
        rows, lines = swaps.rows, list(map(swaps.attached, lines))
    on_rows = [line for line in lines if line.measures and line.population == "rows"]
    expansions = iter(expand_lines(on_rows, rows, loaded.outcomes, finder))
    scrutiny = Scrutiny(loaded, rows, finder)
    nodes = dependences_in(part for line in lines for part in line.parts)
    diagnostics = [note for node in nodes for note in Probe.of(node, loaded).notes]
    shared = [found for found in (*loaded.warnings, *diagnostics) if found.is_doubt]
    findings = []
    for line, as_written in zip(lines, written, strict=True):
        if line.measures and line.population == "rows":
            expansion = swaps.opened(next(expansions)) if swaps else next(expansions)
            finding, deciding, remarks = _judge_on_rows(line, expansion, loaded, rows, finder, slack)
            finding = doubted(finding, probed.doubt_about(line.parts))
        else:
            expansion, deciding, remarks = None, None, []
            finding = _judge_without_counts(line, loaded, finder, confirm)
        remarks += scrutiny.doubts(line, finding, expansion, deciding)
        if swaps and expansion and line.has_swaps:
            # A result keeps no hold on the model.
            finding = replace(swaps.described(finding, expansion), line=as_written)
            remarks += swaps.diagnostics(finding, expansion)
        doubts = [own for own in remarks if own.is_doubt]
        is_passing = finding.kind == "require" and finding.verdict == "pass"
        finding = finding.in_doubt([*doubts, *shared] if is_passing else doubts)
        findings.append(with_revealing_values(finding, loaded))
        diagnostics += [*remarks, *_notes(finding, expansion)]
    diagnostics += scrutiny.blank_units()
    # Lines that meet the same trouble name it once.
    first = {(found.code, found.message): found for found in reversed(diagnostics)}
    return findings, [first[key] for key in dict.fromkeys((own.code, own.message) for own in diagnostics)]


def _judge_on_rows(
    line: Line,
    expansion: Expansion,
    loaded: LoadedPolicy,
    rows: RowSet,
    finder: SubgroupFinder,
    slack: Fraction,
) -> tuple[Finding, Finding | None, list[Diagnostic]]:
    """A line's finding and remarks. A line that is monitored also has the finding of its deciding window."""
    if line.period:
        from fairlogic.evaluation.monitoring import Monitor

        monitor = Monitor(line, expansion, loaded, rows, finder, loaded.outcomes)
        return monitor.finding, monitor.deciding, list(monitor.diagnostics())
    own_slack = slack if _is_on_scores(line) else Fraction()
    return judge(expansion, loaded.program, own_slack, min_cell=loaded.min_cell), None, []


def _judge_without_counts(
    line: Line, loaded: LoadedPolicy, finder: SubgroupFinder, confirm: Confirm | None
) -> Finding:
    """The finding of a line about samples or inputs, or of one that these rows cannot measure."""
    if not line.measures:
        return Finding(line).hindered("no_label", "these rows have no label")
    if line.population == "samples":
        from fairlogic.evaluation.over_samples import judge_on_samples

        return judge_on_samples(line, loaded, finder)
    from fairlogic.evaluation.over_inputs import judge_on_inputs

    return confirm(line) if confirm else judge_on_inputs(line, loaded, finder)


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


def as_judged(lines: Sequence[Line], loaded: LoadedPolicy) -> Sequence[Line]:
    """The lines, each on its interval if it is about a model that answers at random."""
    is_random = loaded.scorer and loaded.scorer.determinism is Determinism.RANDOM
    return list(map(_on_interval_if_random, lines)) if is_random else lines


def _on_interval_if_random(line: Line) -> Line:
    """The figures of a model that answers at random are one draw, so only their intervals can be judged."""
    is_about_model = any(sx.contains(part, (sx.Output, sx.Swapping)) for part in line.parts)
    is_counted = isinstance(line.statement, st.Require) and line.population != "inputs"
    return line.on_interval if is_about_model and is_counted else line


def _is_on_scores(line: Line) -> bool:
    measures = [part for part in sx.walk(line.measures[0]) if isinstance(part, sx.Measure)]
    return not line.reads_label and any(sx.SCORE in sx.walk(m.of) and not is_formula(m.of) for m in measures)
