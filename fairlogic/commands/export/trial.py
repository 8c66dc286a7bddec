"""Runs an exported model on real rows, before it is written."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import polars as pl

from fairlogic.data.table import Table
from fairlogic.language.diagnostics import error, first_line
from fairlogic.language.schema import Kind


def check_agreement(kind: str, text: str, table: Table, names: Sequence[str], expected: pl.Series) -> None:
    """Raise unless the exported SQL or Python gives the `expected` decision to each row."""
    # Text is given as the user has it. Numbers are given as numbers, as a database would hold them.
    cells = {
        name: (
            table.own(name).cast(pl.String) if table.kind(name) is Kind.TEXT else table.column(name)
        ).to_list()
        for name in names
    }
    rows = [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)] or [
        {}
    ] * table.height
    try:
        decisions = _by_sqlite(text, table.names, rows) if kind == "sql" else _by_python(text, rows)
    except (sqlite3.Error, SyntaxError, ValueError, RecursionError, OverflowError) as failure:
        raise error(
            f"the exported {kind} does not run, so it was not written: {first_line(failure)}"
        ) from None
    differs = pl.Series(decisions, dtype=pl.Int64).ne_missing(expected.cast(pl.Int64))
    if differs.any():
        hint = "look for unusual spaces or accents in its text, or a value that lies exactly on a threshold"
        raise table.error_in_row(
            differs.arg_true()[0], f"would get another decision from the exported {kind}", hint
        )


def _by_python(text: str, rows: Sequence[dict[str, Any]]) -> list[Any]:
    module: dict[str, Any] = {}
    exec(compile(text, "<exported>", "exec"), module)
    return list(map(module["decide"], rows))


def _by_sqlite(query: str, all_names: Sequence[str], rows: Sequence[dict[str, Any]]) -> list[Any]:
    names = [name for name in all_names if "r.*" not in query or not rows or name in rows[0]] or ["unused"]
    columns = ", ".join('"{}"'.format(name.replace('"', '""')) for name in names)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f'CREATE TABLE "rows" ({columns})')
        insertion = f'INSERT INTO "rows" VALUES ({", ".join("?" * len(names))})'
        database.executemany(insertion, ([row.get(name) for name in names] for row in rows))
        return [row[-1] for row in database.execute(query)]
