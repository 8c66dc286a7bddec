"""`predict`: each row's score and decision from the model or the rules alone."""

from __future__ import annotations

from pathlib import Path

import polars as pl

from fairlogic.data.output import table_writer, write_files
from fairlogic.data.rows import Rows
from fairlogic.hlmrf.threshold import Threshold, score_threshold
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Diagnostic, error, raise_errors, warning
from fairlogic.language.program import Program
from fairlogic.measures.expansion import settled
from fairlogic.workflows.reasons import principal_reasons, weightiest_rules
from fairlogic.workflows.request import Request
from fairlogic.workflows.results import PredictResult, RowCounts
from fairlogic.workflows.study import open_study, with_rules_alone


def predict(program: Program, request: Request, out: Path | None) -> PredictResult:
    study = open_study(program, request, predicting=True)
    if not study.has_model:
        raise_errors(study.diagnostics)
        hint = "write rules about `score`, or name a `model`"
        raise error(f"{program.source.name} has nothing that predicts", hint=hint)
    score, decision = study.binder.value(sx.Name("score")), study.special("decision")
    raise_errors(study.diagnostics)
    rows, converged = with_rules_alone(study, study.rows_for(filter(None, [decision])))
    added = output_columns(rows, score, decision)
    if study.rules and study.rules.statements:
        is_high = (score_threshold(decision) or Threshold(0.5, is_strict=False)).accepts(
            study.rules.alone.scores
        )
        added.append(weightiest_rules(study.rules, is_high))
        added.append(principal_reasons(study.rules, ~is_high, rows.table, study.rule_binder))
    if out:
        write_files(
            {out: table_writer(beside_inputs(rows, added, as_read=False), out)}, request.input_files(program)
        )
    return PredictResult(
        RowCounts.of(rows),
        [*study.diagnostics, *renaming_warnings(rows)],
        converged,
        [out] if out else [],
        lambda: rows.table.source.like_native(beside_inputs(rows, added, as_read=True)),
    )


def output_columns(rows: Rows, score: sx.Expr, decision: sx.Expr | None) -> list[pl.Series]:
    added = [rows.table.evaluate(settled(score, rows)).cast(pl.Float64).alias("score")]
    if decision is not None:
        added.append(rows.table.evaluate(settled(decision, rows)).cast(pl.Int64).alias("decision"))
    return added


def renaming_warnings(rows: Rows) -> list[Diagnostic]:
    taken = [name for name in ("score", "decision") if name in rows.table.names]
    return [warning(f"the data's own `{name}` is written as `{_free_name(name, rows)}`") for name in taken]


def beside_inputs(rows: Rows, added: list[pl.Series], as_read: bool) -> pl.DataFrame:
    """A file gets the cells as they were written; `as_read` gives numbers as numbers."""
    inputs = rows.table.typed() if as_read else rows.table.original()
    taken = {series.name for series in added}.intersection(inputs.columns)
    return inputs.rename({name: _free_name(name, rows) for name in taken}).hstack(added)


def _free_name(name: str, rows: Rows) -> str:
    while name in rows.table.names:
        name += "_input"
    return name
