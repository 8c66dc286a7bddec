"""Compares the data's values with those that the model knows, before any row is scored."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.rows import Rows, RowSet
from fairlogic.data.schema_samples import MOST_VALUES
from fairlogic.data.table import Table
from fairlogic.language.diagnostics import Diagnostic, InputError, counted, listing, warning
from fairlogic.language.printer import column_name, quoted
from fairlogic.predictors.asking import Caller
from fairlogic.predictors.view.cells import tidy_cells
from fairlogic.predictors.view.columns import ColumnView
from fairlogic.predictors.view.table_view import ModelView

_SHOWN = 5


def reconcile(caller: Caller, rows: RowSet) -> list[Diagnostic]:
    """A warning for each column with some values that the model does not know. If it knows none, an error."""
    whole = rows.sample.whole()
    errors = []
    doubtful = []
    for column in caller.view.columns:
        if column.expectation.needs_category_type and column.known is None:
            errors += _without_codes(column, whole, caller)
        if not column.known:
            continue
        values = _distinct(column, whole)
        unknown = _unknown(column, values)
        if values and len(unknown) == len(values):
            errors.append(_none_known(column, values, caller))
        elif unknown or (not isinstance(rows, Rows) and len(values) > MOST_VALUES):
            doubtful.append(column)
    if errors:
        raise InputError(*errors)
    counts = [Counter[Any]() for _ in doubtful]
    for part in rows.map(partial(_count_unknown, doubtful)) if doubtful else ():
        for total, unknown_counts in zip(counts, part, strict=True):
            total.update(unknown_counts)
    return [
        _some_unknown(column, unknown_counts, caller)
        for column, unknown_counts in zip(doubtful, counts, strict=True)
        if unknown_counts
    ]


def _distinct(column: ColumnView, table: Table) -> list[Any]:
    values = column.real(table).drop_nulls().unique(maintain_order=True).to_list()
    objects = table.source.objects(column.name)
    return [objects.get(value, value) for value in values if value == value]


def _unknown(column: ColumnView, values: Iterable[Any]) -> list[Any]:
    known = set(map(_comparable, column.known or ()))
    return [value for value in values if _comparable(value) not in known]


def _comparable(value: Any) -> Any:
    """A date is the same whichever library's type holds it."""
    return (
        np.datetime64(value, "us").item() if hasattr(value, "year") and not hasattr(value, "freq") else value
    )


def _count_unknown(columns: Sequence[ColumnView], rows: Rows) -> list[dict[Any, int]]:
    """For each column, how many rows have each unknown value."""
    repeats = rows.table.repeats()
    counts = []
    for column in columns:
        frame = pl.DataFrame({"cell": column.real(rows.table), "rows": 1 if repeats is None else repeats})
        totals = frame.drop_nulls().group_by("cell", maintain_order=True).sum()
        objects = rows.table.source.objects(column.name)
        by_value = {objects.get(cell, cell): count for cell, count in totals.iter_rows() if cell == cell}
        counts.append({value: by_value[value] for value in _unknown(column, by_value)})
    return counts


def _shown(value: Any) -> str:
    return quoted(value[:60]) if isinstance(value, str) else str(value)


def _none_known(column: ColumnView, values: Sequence[Any], caller: Caller) -> Diagnostic:
    message = (
        f"the model {caller.predictor.name} knows none of the values of {column_name(column.name)}: "
        f"the data has {listing(map(_shown, values), _SHOWN)}, "
        f"and the model knows {listing(map(_shown, column.known or ()), _SHOWN)}"
    )
    return Diagnostic(message, caller.at, "give it the column as it was spelled in training")


def _some_unknown(column: ColumnView, counts: Counter[Any], caller: Caller) -> Diagnostic:
    ranked = sorted(counts.items(), key=lambda item: (-item[1], str(item[0])))
    values = listing((f"{_shown(value)} ({count:,})" for value, count in ranked), _SHOWN)
    message = (
        f"the model {caller.predictor.name} does not know the {column_name(column.name)} "
        f"of {counted(counts.total(), 'row')}: {values}"
    )
    return warning(message, caller.at, f"it knows {listing(map(_shown, column.known or ()), _SHOWN)}")


def _without_codes(column: ColumnView, table: Table, caller: Caller) -> list[Diagnostic]:
    """An older XGBoost model has a code for each category, but no names. Only the data can give the order."""
    if getattr(column.pandas_dtype, "name", None) == "category":
        return []
    values = _distinct(column, table)
    if set(values) == set(range(len(values))):
        return []
    message = f"the model {caller.predictor.name} does not name its categories of {column_name(column.name)}"
    hint = (
        "give a pandas frame or a Parquet file in which the column has the categories of the training rows, "
        "or train it again with XGBoost 3.1 or later"
    )
    return [Diagnostic(message, caller.at, hint)]


def columns_with_gaps(view: ModelView, table: Table) -> frozenset[str]:
    """The columns of numbers that the model takes as categories, refusing some of the numbers in between."""
    names = set()
    for column in view.columns:
        if (
            column.expectation.refuses_unknown
            and (values := tidy_cells(table, column.name)).dtype.is_numeric()
        ):
            numbers = np.unique(values.drop_nulls().to_numpy())
            steps = np.diff([value for value in column.known or () if not isinstance(value, str)])
            if (numbers % 1 != 0).any() or (np.abs(steps) != 1).any():
                names.add(column.name)
    return frozenset(names)
