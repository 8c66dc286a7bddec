"""Finds out how a model that lists no categories knows a text file's doubtful cells.

The policy reads `, Male` as `Male`, and a declared marker as missing. `pandas.read_csv`, with which the model
was most likely trained, keeps both, reads `NA` as missing, and `01` as 1. A model shows that it knows the
cell as pandas reads it by telling that from nonsense.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from fairlogic.data.table import Table
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, diagnose, refusal
from fairlogic.language.printer import column_name
from fairlogic.predictors.asking import Caller, differing, seeded
from fairlogic.predictors.protocol import Answers
from fairlogic.predictors.view import cells
from fairlogic.predictors.view.columns import ColumnView

_NONSENSE = "\u2060qzx"
_MOST_DOUBTFUL = 50


@dataclass(frozen=True, eq=False)
class _Doubt:
    """A column in its two readings, and one row for each of the cells in which they differ."""

    tidy: ColumnView
    written: ColumnView
    rows: Table


def with_known_spellings(caller: Caller, table: Table) -> tuple[Caller, list[Diagnostic]]:
    """The caller that gives each doubtful column as the model knows it."""
    open_columns = (column for column in caller.view.columns if column.known is None)
    doubts = [doubt for column in open_columns if (doubt := _doubt(column, table.whole()))]
    if not doubts or caller.view.form == "texts":
        return caller, []
    sample = table.at(np.resize(caller.trial_rows(table), max(200, len(caller.trial_rows(table)))))
    as_written = replace(caller, view=caller.view.with_columns(doubt.written for doubt in doubts))
    # One column may matter only while the others are known too.
    trial = _Substitution(as_written if as_written.trial(sample) is not None else caller, sample)
    chosen = []
    notes = []
    for doubt in doubts:
        tidy = trial.answers(doubt.tidy, doubt.tidy.real(doubt.rows))
        written = trial.answers(doubt.written, doubt.written.real(doubt.rows))
        if tidy is None or (written is not None and trial.knows_written(doubt, table, tidy, written)):
            # If it answers neither trial, nothing speaks against what pandas would give it.
            chosen.append(doubt.written)
        else:
            chosen.append(doubt.tidy)
            notes += trial.doubts_of_tidy(doubt, table, tidy, written)
    return replace(caller, view=caller.view.with_columns(chosen)), notes


def _doubt(column: ColumnView, table: Table) -> _Doubt | None:
    name = column.name
    tidy = cells.plain_cells(table, name)
    has_unit = cells.has_unit(table, name)
    if tidy.dtype != pl.String and not (
        table.source.cells.missing or table.reading(name).markers or has_unit
    ):
        return None
    if (
        tidy.dtype != pl.Boolean
        and not has_unit
        and cells.are_numbers(table, name, or_declared_missing=False)
    ):
        written = replace(column, read=cells.written_numbers, dtype=None)
        written = replace(written, dtype=cells.number_type(written.real(table), column.expectation))
        if tidy.dtype == pl.String:
            differs = tidy.is_not_null()
        else:
            differs = tidy.is_null() & written.real(table).is_not_null()
    else:
        written = replace(column, read=cells.written_texts, dtype=pl.String())
        texts = written.real(table)
        differs = texts.is_not_null() if has_unit else texts.is_null() != tidy.is_null()
        if tidy.dtype == pl.String:
            differs |= texts.ne_missing(texts.str.strip_chars().str.normalize("NFC"))
    places = differs.arg_true()
    firsts = places.gather(table.own(name).gather(places).arg_unique()).head(_MOST_DOUBTFUL)
    return _Doubt(column, written, table.at(firsts.to_numpy())) if len(firsts) else None


@dataclass(frozen=True, eq=False)
class _Substitution:
    """Some real rows, in which one column at a time is given other cells."""

    caller: Caller
    sample: Table

    def answers(self, column: ColumnView, values: pl.Series) -> Answers | None:
        """With `values`, over and over, as the column's cells."""
        repeated = values.gather(np.arange(self.sample.height) % len(values))
        constant = replace(column, read=partial(_these_cells, repeated), dtype=None)
        with seeded(0):
            return replace(self.caller, view=self.caller.view.with_columns([constant])).trial(self.sample)

    def knows_written(self, doubt: _Doubt, table: Table, tidy: Answers, written: Answers) -> bool:
        """Whether the model knows the cells as written. It answers both readings."""
        if _agree(tidy, written):
            return False
        if doubt.written.dtype != pl.String and doubt.tidy.dtype != pl.String:
            return self._knows_marker(doubt, table, tidy, written)
        nonsense = self.answers(doubt.written, pl.Series([_NONSENSE]))
        return nonsense is None or not _agree(nonsense, written)

    def doubts_of_tidy(
        self, doubt: _Doubt, table: Table, tidy: Answers, written: Answers | None
    ) -> list[Diagnostic]:
        """What is to be said of a column that the model gets as the policy reads it."""
        name = doubt.tidy.name
        values = doubt.tidy.real(doubt.rows)
        at = self.caller.at
        if _agree(tidy, written):
            return []
        if table.is_percentages(name) and not _agree(tidy, self.answers(doubt.tidy, values * 100)):
            message = f"{column_name(name)} holds percentages, and the model may take 12% as 12 or as 0.12"
            hint = "give the column as the numbers that it was trained on"
            return [refusal(Code.MODEL_SCALE, message, at, hint, column=name)]
        if written is None or not values.has_nulls():
            return []
        hint = "a frame or a Parquet file is given as it is"
        is_number = doubt.written.dtype != pl.String and doubt.tidy.dtype != pl.String
        if (
            is_number
            and self.caller.view.form == "frame"
            and not _agree(self._towards_markers(doubt, table, 0), written)
        ):
            message = f"the model takes the markers in {column_name(name)} for numbers, and a blank otherwise"
            hint = f"if it should get blanks, let it blank the markers itself; {hint}"
            return [refusal(Code.MODEL_MARKERS, message, at, hint, column=name)]
        message = f"the model shows no sign of knowing the markers in {column_name(name)}, so it gets blanks"
        return [diagnose(Code.MARKERS_BLANKED, message, at, hint, column=name)]

    def _towards_markers(self, doubt: _Doubt, table: Table, share: float) -> Answers | None:
        """With numbers that lie this share of the way from the nearest real value to each marker."""
        markers = doubt.written.real(doubt.rows).cast(pl.Float64).to_numpy()
        real = doubt.tidy.real(table.whole()).drop_nulls().cast(pl.Float64).to_numpy()
        edges = markers.clip(real.min(), real.max()) if len(real) else markers
        return self.answers(doubt.written, pl.Series(edges + share * (markers - edges)))

    def _knows_marker(self, doubt: _Doubt, table: Table, missing: Answers, marked: Answers) -> bool:
        """Trees that were trained on a number such as -999 split it from all the real values."""
        towards_markers = partial(self._towards_markers, doubt, table)
        edge = towards_markers(0)
        if _agree(edge, marked) or not _agree(towards_markers(0.75), marked):
            return False
        # Most libraries split halfway. XGBoost splits at the edge, and sends what it never saw missing high.
        highest = self.answers(doubt.written, pl.Series([1e30]))
        return _agree(towards_markers(0.25), edge) or (_agree(highest, missing) and not _agree(edge, missing))


def _these_cells(values: pl.Series, table: Table, name: str) -> pl.Series:
    return values.head(table.height)


def _agree(first: Answers | None, second: Answers | None) -> bool:
    return first is not None and second is not None and not differing(first, second).any()
