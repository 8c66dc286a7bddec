"""`predict`: each row's score and decision from the model or the rules alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from pathlib import Path
from typing import Any

import polars as pl

from fairlogic.data.output import parts_writer, write_files
from fairlogic.data.rows import Rows, RowSet
from fairlogic.hlmrf.options import SolverOptions
from fairlogic.hlmrf.rule_models import RuleModel, table_model
from fairlogic.language import syntax as sx
from fairlogic.language.binder import Binder
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, counted, diagnose, error, listing, raise_errors
from fairlogic.language.printer import column_name
from fairlogic.language.program import Program
from fairlogic.language.table_rules import TableRule, columns_of
from fairlogic.language.threshold import Threshold, score_threshold
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request
from fairlogic.loading.scorers import ModelScorer, RuleScorer
from fairlogic.measures.counting.lines import settled
from fairlogic.prediction.model_reasons import ModelReasons
from fairlogic.prediction.reasons import RuleFavour, principal_reasons, weightiest_rules
from fairlogic.prediction.reference import model_reasons
from fairlogic.results.base import PredictResult, RowCounts
from fairlogic.results.deferred import Deferred
from fairlogic.runtime.context import Progress, silent


def predict(
    program: Program, request: Request, out: Path | None, with_reasons: bool | None = None
) -> PredictResult:
    """Score and decide every row, and write the rows with those columns to the file `out`.

    By default a trained model's refusals get reasons unless they are very many.
    """
    loaded = load_policy(program, request, predicting=True, in_parts=True)
    if not loaded.has_model:
        raise_errors(loaded.warnings)
        hint = "write rules about `score`, or name a `model`"
        raise error(f"{program.source.name} has nothing that predicts", hint=hint)
    score = loaded.value(sx.Name("score"))
    decision = loaded.formula(sx.Name("decision")) if loaded.defines("decision") else None
    rows = loaded.with_atoms(filter(None, [decision])).scored_rows()
    rules = loaded.scorer.rules if isinstance(loaded.scorer, RuleScorer) else ()
    binder = None
    if loaded.rule_file:
        rule_file, vocabulary = loaded.rule_file
        binder = vocabulary.binder(rule_file)
    scoring = _Scoring(
        score=settled(score, rows),
        decision=settled(decision, rows) if decision else None,
        rules=rules,
        binder=binder,
        sensitive=_sensitive_inputs(loaded, [*loaded.model_inputs, *columns_of(rules)], decision),
    )
    if isinstance(loaded.scorer, ModelScorer) and scoring.decision and with_reasons is not False:
        reasons, notes = model_reasons(loaded, request, scoring.decision, is_asked_for=bool(with_reasons))
        scoring = replace(scoring, model_reasons=reasons)
        loaded = loaded.noting(notes)
    scoring = replace(scoring, with_reasons=with_reasons is not False)
    added: list[pl.Series] = []
    # For each part, the rows whose reasons name a sensitive column.
    sensitive_rows: list[int] = []
    if isinstance(rows, Rows):
        added, count = scoring.columns(rows, loaded.rules, request.context.progress)
        sensitive_rows.append(count)
    elif rules:
        # Reasons compare a row with the average of all parts, which takes a pass of its own.
        favours = rows.map(
            lambda part: RuleFavour.of(table_model(rules, part, SolverOptions())), in_full=True
        )
        scoring = replace(scoring, batch=reduce(add, favours))

    def parts(as_read: bool) -> Iterator[pl.DataFrame]:
        if isinstance(rows, Rows):
            yield beside_inputs(rows, added, as_read)
            return
        for part, count in rows.map(partial(scoring.part, as_read), in_full=True):
            sensitive_rows.append(count)
            yield part

    def frame() -> Any:
        return rows.sample.source.like_native(pl.concat(parts(as_read=True), how="vertical_relaxed"))

    if out:
        write_files({out: parts_writer(parts(as_read=False), out)}, request.input_files(program))
    elif scoring.sensitive and scoring.with_reasons and not isinstance(rows, Rows):
        sensitive_rows += rows.map(scoring.sensitive_rows, in_full=True)
    return PredictResult(
        counts=RowCounts.of(rows),
        warnings=[
            *_sensitive_reasons(sum(sensitive_rows), scoring.sensitive),
            *loaded.warnings,
            *renaming_warnings(rows),
        ],
        converged=loaded.has_converged,
        files=[out] if out else [],
        _frame=Deferred(frame),
        inputs=loaded.model_inputs,
    )


@dataclass(frozen=True, eq=False)
class _Scoring:
    """What it takes to add the output columns to any part of the rows, here or on a worker."""

    score: sx.Expr
    decision: sx.Expr | None
    rules: Sequence[TableRule]
    binder: Binder | None
    sensitive: Sequence[str]
    batch: RuleFavour | None = None
    model_reasons: ModelReasons | None = None
    with_reasons: bool = True

    def columns(
        self, rows: Rows, model: RuleModel | None, progress: Progress = silent
    ) -> tuple[list[pl.Series], int]:
        """`score`, `decision`, `reasons` and a rule model's `rules`; and the rows with sensitive reasons."""
        added = output_columns(rows, self.score, self.decision)
        reasons = None
        if self.model_reasons:
            reasons = self.model_reasons.of_rows(rows.table, self.sensitive, progress)
        elif model and model.statements:
            threshold = score_threshold(self.decision) or Threshold(cut=0.5, is_strict=False)
            is_high = threshold.accepts(model.alone.scores)
            added.append(weightiest_rules(model, is_high))
            if self.with_reasons:
                read = {rule.statement: {*self.sensitive} & {*columns_of([rule])} for rule in self.rules}
                reasons = principal_reasons(model, ~is_high, rows.table, self.binder, self.batch, read)
        return ([*added, reasons.texts], reasons.sensitive_rows) if reasons else (added, 0)

    def part(self, as_read: bool, rows: Rows) -> tuple[pl.DataFrame, int]:
        """One part of a large table with its output columns, and its rows with sensitive reasons."""
        model = table_model(self.rules, rows, SolverOptions()) if self.rules else None
        added, sensitive_rows = self.columns(rows, model)
        return beside_inputs(rows, added, as_read), sensitive_rows

    def sensitive_rows(self, rows: Rows) -> int:
        """How many rows of one part have reasons that name a sensitive column."""
        return self.part(False, rows)[1]


def _sensitive_inputs(loaded: LoadedPolicy, inputs: Sequence[str], decision: sx.Expr | None) -> list[str]:
    """The sensitive columns that a reason could name."""
    read = {*inputs, *(sx.columns_read(decision) if decision else ())}
    names = (name for attribute in loaded.sensitive for name in sx.columns_read(attribute))
    return [name for name in dict.fromkeys(names) if name in read]


def _sensitive_reasons(rows: int, names: Sequence[str]) -> list[Diagnostic]:
    if not rows:
        return []
    columns = listing(map(column_name, names))
    message = f"the reasons for {counted(rows, 'refusal')} name a sensitive attribute: {columns}"
    hint = "the decisions rest on it; `repair` and `learn` make models that are blind to it"
    return [diagnose(Code.SENSITIVE_REASONS, message, hint=hint, rows=rows, columns=list(names))]


def output_columns(rows: Rows, score: sx.Expr, decision: sx.Expr | None) -> list[pl.Series]:
    """The column `score`, and `decision` if there is one."""
    added = [rows.table.evaluate(settled(score, rows)).cast(pl.Float64).alias("score")]
    if decision is not None:
        added.append(rows.table.evaluate(settled(decision, rows)).cast(pl.Int64).alias("decision"))
    return added


def renaming_warnings(rows: RowSet) -> list[Diagnostic]:
    """A warning for each column of the data that gives up its name to an output."""
    taken = [name for name in ("score", "decision") if name in rows.sample.names]
    renamed = {name: _free_name(name, rows) for name in taken}
    return [
        diagnose(Code.COLUMN_RENAMED, f"the data's own `{name}` is written as `{new}`", column=name, name=new)
        for name, new in renamed.items()
    ]


def beside_inputs(rows: Rows, added: list[pl.Series], as_read: bool) -> pl.DataFrame:
    """The data's columns, followed by `added`.

    A file gets the cells as they were written; `as_read` gives numbers as numbers.
    """
    inputs = rows.table.typed() if as_read else rows.table.original()
    taken = {series.name for series in added}.intersection(inputs.columns)
    return inputs.rename({name: _free_name(name, rows) for name in taken}).hstack(added)


def _free_name(name: str, rows: RowSet) -> str:
    while name in rows.sample.names:
        name += "_input"
    return name
