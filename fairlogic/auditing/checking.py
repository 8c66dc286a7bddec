"""`check` and `report`: judge the lines on recorded decisions, on a model, or on the rules alone."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

from fairlogic.data.output import text_writer, write_files
from fairlogic.evaluation.binding import bind_lines
from fairlogic.evaluation.orientation import check_orientation
from fairlogic.evaluation.requirements import JOINT_SLACK, Confirm, judge_lines
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import InputError, error, refusal
from fairlogic.language.lines import Line
from fairlogic.language.program import Program
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.loader import load_policy, uses_reveals
from fairlogic.loading.request import Request, unused
from fairlogic.render.junit import as_junit
from fairlogic.results.base import CheckResult, ReportResult, RowCounts
from fairlogic.subgroups.finder import SubgroupFinder


def check(program: Program, request: Request, junit: Path | None = None) -> CheckResult:
    """Judge every line."""
    loaded = _loaded(program, request)
    refuse_unread_model(loaded)
    result = checked(loaded, loaded.lines)
    if junit:
        write_files({junit: text_writer(as_junit(result, program.source.name))}, request.input_files(program))
    return result


def report(program: Program, request: Request) -> ReportResult:
    """Measure the `report` lines alone."""
    if not program.all(st.Report):
        hint = "add one, such as   report count(g) for g in sex"
        raise error(f"{program.source.name} has no `report` line", hint=hint)
    loaded = _loaded(program, request)
    result = checked(loaded, [line for line in loaded.lines if isinstance(line.statement, st.Report)])
    return ReportResult(
        result.counts, result.warnings, result.converged, result.findings, inputs=result.inputs
    )


def _loaded(program: Program, request: Request) -> LoadedPolicy:
    loaded = bind_lines(load_policy(program, request, in_parts=True))
    is_only_counted = all(map(_is_only_counted, loaded.lines)) and loaded.rules is None
    if request.context.is_timed and is_only_counted:
        return loaded.noting([unused("--seconds", "no line needs a search or a solver")])
    return loaded


def refuse_unread_model(loaded: LoadedPolicy) -> None:
    """Raise if the policy has a model and requirements, and its verdict would not be about that model."""
    program = loaded.program
    required = [line for line in loaded.lines if isinstance(line.statement, st.Require)]
    own = [let for name in ("decision", "score") if (let := program.definitions.get((name, 0)))]
    # A report may be all that reads the model, unless the verdict is on decisions that look like its own.
    judges_outcomes = any(loaded.outcomes.read_by(part) for line in required for part in line.parts)
    is_read = any(map(_reads_model, required if judges_outcomes else loaded.lines))
    nodes = (node for statement in program.statements for node in sx.walk(statement))
    names_inputs = uses_reveals(program) or sx.missing(sx.Name("inputs")) in nodes
    reads_inputs = names_inputs and not judges_outcomes
    if loaded.has_model and required and not (is_read or reads_inputs):
        message = "no requirement reads what the model gives, so the model would not be checked"
        hint = "add a line about its `decision` or `score`, or leave the model out"
        if own:
            hint = f"remove this `let {own[0].name}` to check the model's own, or leave the model out"
        raise InputError(refusal(Code.MODEL_NOT_READ, message, own[0].span if own else None, hint))


def _reads_model(line: Line) -> bool:
    return line.population == "inputs" or any(
        sx.contains(part, (sx.Output, sx.DependsOn)) for part in line.parts
    )


def _is_only_counted(line: Line) -> bool:
    asks_model = any(sx.contains(part, sx.DependsOn) for part in line.parts)
    return line.population == "rows" and not line.is_searched and not asks_model


def checked(
    loaded: LoadedPolicy,
    lines: Sequence[Line],
    finder: SubgroupFinder | None = None,
    confirm: Confirm | None = None,
) -> CheckResult:
    """The findings for these lines of a bound policy."""
    parts = [part for line in lines for part in line.parts]
    rows = loaded.with_atoms([*parts, *filter(None, [loaded.decision])]).scored_rows()
    loaded = loaded.noting(check_orientation(loaded, lines, rows))
    loaded.context.progress("counting")
    slack = Fraction() if loaded.joint_scores is None else JOINT_SLACK
    findings, warnings = judge_lines(lines, loaded, rows, slack, finder, confirm)
    return CheckResult(
        counts=RowCounts.of(rows),
        warnings=loaded.noting(warnings).warnings,
        converged=loaded.has_converged,
        findings=findings,
        favourable=loaded.favourable,
        inputs=loaded.model_inputs,
    )
