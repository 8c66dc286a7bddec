"""Binds a study's lines, and judges them on its rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np
import polars as pl

from fairlogic.data.inputs import InputSpace
from fairlogic.data.rows import Rows
from fairlogic.evaluation.dependence import doubted, with_dependences
from fairlogic.evaluation.over_inputs import judge_on_inputs
from fairlogic.evaluation.over_samples import judge_on_samples
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.binder import Binder
from fairlogic.language.diagnostics import Diagnostic, counted, raise_errors, warning
from fairlogic.language.lines import Line, lower_line
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.counting import expand_lines
from fairlogic.measures.findings import Finding
from fairlogic.measures.judging import judge
from fairlogic.measures.needs import is_formula


def bind_lines(loaded: LoadedPolicy, without_label: bool = False) -> list[Line]:
    """Check the whole program against the data, and raise all its errors at once.

    `without_label` is for a batch whose truth is not known yet: lines that read it get no measures.
    """
    binder, program = loaded.binder, loaded.program

    def reads_label(statement: st.Require | st.Report | st.Let) -> bool:
        trial = binder.fresh()
        _bind(statement, trial)
        return trial.has_read_label

    lines = []
    for statement in program.statements:
        if not isinstance(statement, st.Require | st.Report | st.Let):
            continue
        is_skipped = without_label and reads_label(statement)
        line = None if is_skipped else _bind(statement, binder)
        if not isinstance(statement, st.Let):
            lines.append(line or Line(statement, (), reads_label=True))
    binder.families.attributes()
    for assumption in program.all(st.Assume):
        _check_assumption(assumption, loaded)
    if lines and program.predicates and binder.special_names.row_atom is None:
        binder.value(sx.Name("score", span=lines[0].statement.span))
    raise_errors(loaded.diagnostics)
    _check_some_input_is_possible(loaded)
    return [_noting_label(line, loaded) for line in lines]


def _bind(statement: st.Require | st.Report | st.Let, binder: Binder) -> Line | None:
    if not isinstance(statement, st.Let):
        return lower_line(statement, binder)
    if (
        not statement.parameters
        and not isinstance(statement.body, sx.Braces)
        and not binder.program.predicates
    ):
        binder.value(sx.Name(statement.name, span=statement.span))
    return None


def _noting_label(line: Line, loaded: LoadedPolicy) -> Line:
    """A line that reads the label's own columns reads the label, whatever it calls them."""
    trial = loaded.binder.fresh()
    truth = set(sx.columns_read(trial.value(sx.Name("label")))) if trial.defines("label") else set()
    read = {name for part in line.parts for name in sx.columns_read(part)}
    return (
        replace(line, reads_label=True) if truth and truth <= read and not loaded.program.predicates else line
    )


def _check_assumption(assumption: st.Assume, loaded: LoadedPolicy) -> None:
    formula = loaded.binder.formula(assumption.formula)
    if sx.is_measured(formula) or sx.contains(formula, (sx.Output, sx.Atom, sx.Exists, sx.DependsOn)):
        loaded.binder.types.fail(
            "`assume` describes the inputs, by their columns alone", assumption.formula.span
        )
    elif not sx.contains(formula, sx.Invalid) and (outside := loaded.rows.count(sx.Not(formula))):
        message = f"this is false for {counted(outside, 'row')}, which are counted all the same"
        loaded.notes.append(warning(message, assumption.span, "to leave them out, use `where`"))


def _check_some_input_is_possible(loaded: LoadedPolicy) -> None:
    """Anything can be proved of no inputs at all. A real row shows that there is one; else one is drawn."""
    assumed = sx.all_of(loaded.binder.formula(found.formula) for found in loaded.program.all(st.Assume))
    table = loaded.rows.table
    if assumed == sx.TRUE or table.evaluate(assumed).cast(pl.Boolean).any():
        return
    domain = loaded.domain(sx.columns_read(assumed))
    InputSpace(domain, table.columns(domain.columns)).uniform(1, np.random.default_rng(0))


def judge_lines(
    lines: Sequence[Line], loaded: LoadedPolicy, rows: Rows, slack: Fraction = Fraction()
) -> tuple[list[Finding], list[Diagnostic]]:
    """`slack` is granted only to lines that a solver enforced on scores."""
    if loaded.scorer and loaded.scorer.is_random:
        lines = [_on_interval_if_random(line) for line in lines]
    counted_lines = [line for line in lines if line.measures and line.population == "rows"]
    probed = with_dependences(
        rows.table, (part for line in counted_lines for part in line.parts), loaded, loaded.context
    )
    rows = replace(rows, table=probed.table).likewise(probed.for_part)
    expansions = expand_lines(counted_lines, rows, loaded.outcomes, loaded.finder)
    found = {id(line): expansion for line, expansion in zip(counted_lines, expansions, strict=True)}

    def finding_of(line: Line) -> Finding:
        if not line.measures:
            return Finding(line, reason="these rows have no label")
        if line.population == "samples":
            return judge_on_samples(line, loaded)
        if line.population == "inputs":
            return judge_on_inputs(line, loaded)
        finding = judge(found[id(line)], loaded.program, slack if _is_on_scores(line) else Fraction())
        return doubted(finding, probed.doubt_about(line.parts))

    findings = list(map(finding_of, lines))
    warnings = [note for expansion in expansions for note in expansion.warnings]
    unplaced = [expansion.unplaced.warning for expansion in expansions if expansion.unplaced.warning]
    # Lines that leave out the same rows warn of them once.
    warnings += {note.message: note for note in reversed(unplaced)}.values()
    for expansion in expansions:
        if expansion.open_outcomes and isinstance(expansion.line.statement, st.Report):
            warnings.append(warning(expansion.open_outcomes))
    for finding in findings:
        if finding.kind == "prefer" and finding.verdict != "pass":
            outcome = "is not met" if finding.verdict == "fail" else "is inconclusive"
            warnings.append(warning(f"this preference {outcome}", finding.line.statement.span))
    return findings, warnings


def _on_interval_if_random(line: Line) -> Line:
    """The figures of a model that answers at random are one draw, so only their intervals can be judged."""
    is_about_model = any(sx.contains(part, sx.Output) for part in line.parts)
    is_counted = isinstance(line.statement, st.Require) and line.population != "inputs"
    return line.on_interval if is_about_model and is_counted else line


def shown_decision(loaded: LoadedPolicy) -> sx.Expr | None:
    """`decision`, where there is one, for the selection rate of a group that a line leaves out."""
    return loaded.outcomes.decision


def _is_on_scores(line: Line) -> bool:
    measures = [part for part in sx.walk(line.measures[0]) if isinstance(part, sx.Measure)]
    return not line.reads_label and any(sx.SCORE in sx.walk(m.of) and not is_formula(m.of) for m in measures)
