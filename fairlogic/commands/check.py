"""`check` and `report`: judge the lines on recorded decisions, a model, or the rules alone."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from fairlogic.data.output import text_writer, write_files
from fairlogic.evaluation.requirements import bind_lines, judge_lines, shown_decision
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Diagnostic, error, warning
from fairlogic.language.lines import Line
from fairlogic.language.program import Program
from fairlogic.loading.loaded_policy import LoadedPolicy, load_policy, with_rules_alone
from fairlogic.loading.request import Request
from fairlogic.measures.findings import Finding
from fairlogic.render.junit import as_junit
from fairlogic.results.base import CheckResult, ReportResult, RowCounts


def check(program: Program, request: Request, junit: Path | None = None) -> CheckResult:
    loaded = load_policy(program, request, in_parts=True)
    result = CheckResult(
        *judged(loaded, bind_lines(loaded), request), loaded.favourable, inputs=loaded.model_inputs
    )
    if junit:
        write_files({junit: text_writer(as_junit(result, program.source.name))}, request.input_files(program))
    return result


def report(program: Program, request: Request) -> ReportResult:
    if not program.all(st.Report):
        raise error(
            f"{program.source.name} has no `report` line",
            hint="add one, such as   report count(g) for g in sex",
        )
    loaded = load_policy(program, request, in_parts=True)
    lines = [line for line in bind_lines(loaded) if isinstance(line.statement, st.Report)]
    return ReportResult(*judged(loaded, lines, request), inputs=loaded.model_inputs)


def judged(
    loaded: LoadedPolicy, lines: Sequence[Line], request: Request
) -> tuple[RowCounts, list[Diagnostic], bool, list[Finding]]:
    parts = [part for line in lines for part in line.parts]
    rows, converged = with_rules_alone(
        loaded, loaded.rows_for([*parts, *filter(None, [shown_decision(loaded)])])
    )
    request.context.progress("counting")
    findings, warnings = judge_lines(lines, loaded, rows)
    if loaded.has_model and lines and not any(sx.contains(part, (sx.Output, sx.DependsOn)) for part in parts):
        hint = "`decision` and `score` are the model's only if no `let` defines them otherwise"
        warnings.append(warning("no line reads what the model gives, so the model is not checked", hint=hint))
    return RowCounts.of(rows), list(dict.fromkeys([*loaded.diagnostics, *warnings])), converged, findings
