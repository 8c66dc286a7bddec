"""Runs an exported model on real rows, before it is written."""

from __future__ import annotations

import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polars as pl

from fairlogic.data.table import Table
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import InputError, first_line, refusal

_HINT = "look for unusual spaces or accents in its text, or a value that lies exactly on a threshold"


def check_agreement(kind: str, text: str, table: Table, names: Sequence[str], expected: pl.Series) -> None:
    """Raise unless the exported SQL or Python gives each of the user's rows its `expected` decision."""
    # A query that renames the table's own `decision` lists every column.
    listed = table.names if any(name.lower() == "decision" for name in table.names) else names
    blank = pl.repeat(None, table.height, dtype=pl.String, eager=True)
    cells = pl.DataFrame(
        {name: _storable(table.own(name)) if name in names else blank for name in listed or ["unused"]}
    )
    for engine, run in _engines(kind, table):
        try:
            decisions = run(text, cells)
        except Exception as failure:
            message = (
                f"the exported {kind} does not run in {engine}, so it was not written: {first_line(failure)}"
            )
            raise InputError(refusal(Code.NOT_EXPORTABLE, message, engine=engine)) from None
        differs = pl.Series(decisions, dtype=pl.Int64).ne_missing(expected.cast(pl.Int64))
        if differs.any():
            problem = f"would get another decision from the exported {kind} in {engine}"
            (found,) = table.error_in_row(differs.arg_true()[0], problem).diagnostics
            raise InputError(refusal(Code.NOT_EXPORTABLE, found.message, found.at, _HINT, engine=engine))


def _storable(cells: pl.Series) -> pl.Series:
    """The cells in a type that every engine has."""
    is_small_integer = cells.dtype.is_integer() and cells.dtype not in (pl.UInt64, pl.Int128)
    is_plain = is_small_integer or cells.dtype in (pl.Float32, pl.Float64, pl.Boolean)
    return cells if is_plain else cells.cast(pl.String)


def _engines(kind: str, table: Table) -> Iterator[tuple[str, Callable[[str, pl.DataFrame], list[Any]]]]:
    if kind == "python":
        yield "Python", _by_python
        return
    yield "SQLite", _by_sqlite
    if find_spec("duckdb"):
        yield "DuckDB", partial(_by_duckdb, guesses_types=False)
        if table.source.holds_only_text:
            yield "DuckDB, with the types that `read_csv` guesses", partial(_by_duckdb, guesses_types=True)


def _by_python(text: str, cells: pl.DataFrame) -> list[Any]:
    module: dict[str, Any] = {}
    exec(compile(text, "<exported>", "exec"), module)
    return list(map(module["decide"], cells.iter_rows(named=True)))


def _by_sqlite(query: str, cells: pl.DataFrame) -> list[Any]:
    columns = ", ".join('"{}"'.format(name.replace('"', '""')) for name in cells.columns)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f'CREATE TABLE "rows" ({columns})')
        database.executemany(f'INSERT INTO "rows" VALUES ({", ".join("?" * cells.width)})', cells.iter_rows())
        return [row[-1] for row in database.execute(query)]


def _by_duckdb(query: str, cells: pl.DataFrame, guesses_types: bool) -> list[Any]:
    import duckdb

    with duckdb.connect() as database, tempfile.TemporaryDirectory() as folder:
        rows = database.from_arrow(cells.to_arrow())
        if guesses_types:
            path = Path(folder) / "rows.csv"
            # With a second column, a blank cell is no blank line.
            names = ["|".join(["row", *cells.columns]), *cells.columns]
            cells.with_row_index(names[0]).write_csv(path, include_header=False)
            rows = database.read_csv(
                str(path), header=False, names=names, sep=",", quotechar='"', sample_size=-1
            )
        rows.create("rows")
        return [row[-1] for row in database.execute(query).fetchall()]
