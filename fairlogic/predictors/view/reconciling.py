"""Compares the data's values with those that the model knows, before any row is scored."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.rows import Rows, RowSet
from fairlogic.data.schema_samples import MOST_VALUES
from fairlogic.data.table import Table
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, InputError, counted, diagnose, folded, listing, refusal
from fairlogic.language.printer import column_name, quoted, show
from fairlogic.language.program import Program
from fairlogic.predictors.asking import Caller
from fairlogic.predictors.view.cells import tidy_cells
from fairlogic.predictors.view.columns import ColumnView
from fairlogic.predictors.view.table_view import ModelView

_SHOWN = 5
# Of all the rows, for one unknown value.
_SMALL_SHARE = 0.05
_LARGE_SHARE = 0.2


def reconcile(caller: Caller, rows: RowSet, program: Program) -> list[Diagnostic]:
    """A note or a refusal for each column with some values that the model does not know.

    Raises if it knows none of a column's values.
    """
    whole = rows.sample.whole()
    errors = []
    doubtful = []
    notes: list[Diagnostic] = []
    for column in caller.view.columns:
        if column.expectation.needs_category_type and column.known is None:
            errors += _without_codes(column, whole, caller)
        if column.expectation.hashed:
            notes += _unlike_hashes(column, whole, caller, program)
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
    return notes + [
        _some_unknown(column, unknown_counts, caller, rows, program)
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
    hint = "give it the column as it was spelled in training"
    return refusal(Code.RESPELLED_CATEGORY, message, caller.at, hint, column=column.name)


def _some_unknown(
    column: ColumnView, counts: Counter[Any], caller: Caller, rows: RowSet, program: Program
) -> Diagnostic:
    """A few new categories reach the model in production too. Another spelling of a known one does not."""
    ranked = sorted(counts.items(), key=lambda item: (-item[1], str(item[0])))
    values = listing((f"{_shown(value)} ({count:,})" for value, count in ranked), _SHOWN)
    name = column_name(column.name)
    message = (
        f"the model {caller.predictor.name} does not know the {name} "
        f"of {counted(counts.total(), 'row')}: {values}"
    )
    known = column.known or []
    hint = f"it knows {listing(map(_shown, known), _SHOWN)}"
    facts = {"column": column.name, "rows": counts.total()}
    present = _distinct(column, rows.sample.whole())
    spelled = set(map(_comparable, present))
    absent = [value for value in known if _comparable(value) not in spelled]
    every = list(dict.fromkeys(map(_as_written, [*known, *present])))
    is_suspect = _may_be_respelled(counts, rows.height, known, absent, _is_attribute(column.name, program))
    if not is_suspect or set(every) <= _assumed_values(column.name, program):
        return diagnose(Code.UNSEEN_CATEGORY, message, caller.at, hint, **facts)
    hint += f"; {_respelling_hint(name, every)}"
    return refusal(Code.RESPELLED_CATEGORY, message, caller.at, hint, **facts)


def _unlike_hashes(column: ColumnView, table: Table, caller: Caller, program: Program) -> list[Diagnostic]:
    """The same for a model that cannot name its categories. One that no row has may be spelled otherwise."""
    hashed = column.expectation.hashed
    assert hashed is not None
    cells = column.real(table).drop_nulls()
    values = cells.unique(maintain_order=True)
    unknown = values.filter(pl.Series(~hashed.knows(values.to_list())))
    absent = hashed.count - (len(values) - len(unknown))
    is_attribute = _is_attribute(column.name, program)
    if not len(unknown) or not (hashed.is_complete or absent):
        return []
    rows = int(cells.is_in(unknown.implode()).sum())
    name = column_name(column.name)
    shown = listing(map(_shown, unknown), _SHOWN)
    if hashed.is_complete:
        problem = f"does not know the {name} of {counted(rows, 'row')}: {shown}"
        is_suspect = rows > (_SMALL_SHARE * (not is_attribute) if absent else _LARGE_SHARE) * len(cells)
    else:
        problem = f"splits off a value of {name} that no row has, perhaps one of {shown} in another spelling"
        # A batch of one kind of applicant shows nothing of how the others are spelled.
        is_suspect = len(values) > 1 and (is_attribute or absent == hashed.count)
    message = f"the model {caller.predictor.name} {problem}"
    facts: dict[str, Any] = {"column": column.name, "rows": rows}
    every = list(dict.fromkeys(map(_as_written, values)))
    if not is_suspect or set(every) <= _assumed_values(column.name, program):
        return [diagnose(Code.UNSEEN_CATEGORY, message, caller.at, **facts)]
    return [refusal(Code.RESPELLED_CATEGORY, message, caller.at, _respelling_hint(name, every), **facts)]


def _respelling_hint(name: str, values: Sequence[Any]) -> str:
    return (
        "spell the column as in training or, if production gives it these very values, write   "
        f"assume {name} in {{{', '.join(show(sx.literal(value)) for value in values)}}}"
    )


def _may_be_respelled(
    counts: Counter[Any], height: int, known: Sequence[Any], absent: Sequence[Any], is_attribute: bool
) -> bool:
    """`counts` has the rows of each unknown value, and `absent` the known values that no row has."""
    largest = max(counts.values()) / height
    if counts.total() > height / 2 or largest > _LARGE_SHARE:
        return True
    if absent and (is_attribute or largest > _SMALL_SHARE):
        return True
    alike = sum(count for value, count in counts.items() if _resembles(value, known))
    if alike > (0 if is_attribute else _SMALL_SHARE * height):
        return True
    return any(_resembles(value, absent) for value in counts)


def _resembles(value: Any, known: Iterable[Any]) -> bool:
    """Whether it is a known text but for letter case and marks, or one of the two abbreviates the other."""
    if not isinstance(value, str):
        return False
    plain = _letters(value)
    others = (_letters(text) for text in known if isinstance(text, str))
    pairs = (sorted((plain, other), key=len) for other in others)
    return any(
        short == long or (0 < len(short) <= 3 and long.isalpha() and long.startswith(short))
        for short, long in pairs
    )


def _letters(text: str) -> str:
    return re.sub(r"[\s_.-]", "", folded(text))


def _as_written(value: Any) -> Any:
    return value if isinstance(value, int | float) else str(value).strip()


def _is_attribute(name: str, program: Program) -> bool:
    """Whether the policy names the column anywhere but among the model's inputs."""
    statements = (found for found in program.statements if not isinstance(found, st.Model | st.Data))
    parts = (part for statement in statements for part in sx.walk(statement))
    return any(isinstance(part, sx.Name | sx.Column) and folded(part.name) == folded(name) for part in parts)


def _assumed_values(name: str, program: Program) -> set[Any]:
    """The values that `assume` lists for a column."""
    tests = (part for assumption in program.all(st.Assume) for part in sx.conjuncts(assumption.formula))
    return {
        float(member.value) if isinstance(member, sx.Number) else getattr(member, "value", None)
        for test in tests
        if isinstance(test, sx.InSet) and getattr(test.operand, "name", None) == name
        for member in test.members
    }


def _without_codes(column: ColumnView, table: Table, caller: Caller) -> list[Diagnostic]:
    """Some boosters have a code for each category, but no names. Only the data can give the order."""
    if getattr(column.pandas_dtype, "name", None) == "category":
        return []
    values = _distinct(column, table)
    if set(values) == set(range(len(values))):
        return []
    message = f"the model {caller.predictor.name} does not name its categories of {column_name(column.name)}"
    hint = (
        "give a pandas frame or a Parquet file in which the column has the categories of the training rows, "
        "or train it again on a pandas frame (with XGBoost 3.1 or later)"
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
