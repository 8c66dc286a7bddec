"""Opens a program's `data`, or the caller's, as a table. A file is known by what it holds."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Literal

import polars as pl
from narwhals.dependencies import is_duckdb_relation

from fairlogic.data import lakes
from fairlogic.data.databases.engines import database_file, engine_of, is_query
from fairlogic.data.databases.queries import whole_table
from fairlogic.data.extra_rows import people_of
from fairlogic.data.formats.parquet import ParquetTable
from fairlogic.data.formats.parquet_folders import PARQUET_MAGIC
from fairlogic.data.formats.sheets import read_workbook
from fairlogic.data.formats.statistics_files import READERS, read_statistics_file
from fairlogic.data.formats.text import read_whole_text
from fairlogic.data.formats.workbooks import WORKBOOK_MAGICS
from fairlogic.data.frames import frame_source
from fairlogic.data.lakes import is_lake
from fairlogic.data.snapshots import Snapshot
from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.addresses import is_address, without_passwords
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import InputError, Span, error, refusal
from fairlogic.language.named_values import with_named_values
from fairlogic.language.program import Program, path_of
from fairlogic.language.statements import Cells
from fairlogic.language.text_files import unreadable


@dataclass(frozen=True)
class Access:
    """What the caller says of a database: its table, and whether a rule file may name one at all."""

    table: str | None = None
    trust: bool = False


def data_of(
    program: Program,
    data: object,
    rules: Sequence[Program] = (),
    access: Access = Access(),
) -> tuple[object, Span | None, st.Cells]:
    """The caller's `data`, or else the program's own; and how the program says that its cells are read."""
    statement = program.one(st.Data)
    programs = [program, *rules]
    parts = [part for each in programs for own in each.statements for part in sx.walk(own)]
    cells = replace(
        statement.cells if statement else st.Cells(),
        policy_names=frozenset(part.name for part in parts if isinstance(part, sx.Name | sx.Column)),
        policy_texts=frozenset(part.value for part in parts if isinstance(part, sx.Text)),
    )
    cells = with_named_values(cells, programs)
    cells = replace(cells, table=access.table or cells.table)
    if data is not None:
        return data, None, cells
    if statement is None or statement.path is None:
        hint = 'add a line   data "people.csv"   or pass --data'
        if program.source.name.lower().endswith(".psl"):
            hint = "pass --data with its .data file, or run its JSON or YAML config"
        raise error(f"{program.source.name} names no data", hint=hint)
    own = own_data(program)
    if needs_trust(own) and not access.trust:
        message = f"this rule file would connect to {without_passwords(str(own))}"
        hint = "if you trust it, pass --trust (in Python, trust=True), or give the address with --data"
        raise InputError(refusal(Code.NEEDS_TRUST, message, statement.path.span, hint))
    return own, statement.path.span, cells


def own_data(program: Program) -> str | Path | None:
    """The address or the path that a program's `data` names."""
    written = program.data_path
    if written is None:
        return None
    return written.value if is_address(written.value) else path_of(written)


def needs_trust(data: object) -> bool:
    """Whether reading this reaches another machine, or might, as a view in a database's file can."""
    return is_address(data) or (isinstance(data, Path) and database_file(data) is not None)


def is_database(data: object, cells: Cells, at: Span | None) -> bool:
    """Whether an engine holds the table. Raises if a table is named in anything else that is no frame."""
    if not isinstance(data, str | os.PathLike):
        return is_query(data)
    is_one = not is_lake(data) and (is_address(data) or database_file(Path(data)) is not None)
    if cells.table and not is_one and at:
        raise error("`table` is for a database, and this is none", at)
    return is_one


def open_table(
    program: Program,
    data: object,
    rules: Sequence[Program] = (),
    access: Access = Access(),
) -> Table:
    """The whole table of the caller's `data`, or else of the program's own. `rules` will read it too."""
    return Table(open_source(*data_of(program, data, rules, access)))


def open_source(data: object, at: Span | None = None, cells: st.Cells = st.Cells()) -> TableSource:  # noqa: B008
    """The source for a path or a data frame, whose cells are read as `cells` says."""
    if isinstance(data, str | os.PathLike):
        data = data if is_address(data) else Path(data)
        if is_database(data, cells, at):
            return _in_order(whole_table(engine_of(data, cells.table, at)), cells)
        return _open_lake(str(data), at, cells) if is_lake(data) else open_file(Path(data), at, cells)
    if is_query(data) and not is_duckdb_relation(data):
        return _in_order(whole_table(engine_of(data, None, at)), cells)
    source = frame_source(data, cells)
    # With no policy, a frame is an estimator's input, and every row gets an answer.
    return people_of(source, cells) if cells.policy_names else source


def _in_order(frame: pl.DataFrame, cells: Cells) -> TableSource:
    """An engine gives its rows in any order. Sorted, they give the same splits and hash each time."""
    plain = [pl.nth(place) for place, dtype in enumerate(frame.dtypes) if not dtype.is_nested()]
    source = frame_source((frame.sort(plain) if plain else frame).to_arrow(), cells)
    source.frame_kind = "pandas"
    return people_of(source, cells)


def _open_lake(location: str, at: Span | None, cells: Cells) -> TableSource:
    if (lazy := lakes.scanned(location, at)) is not None:
        with lakes.reading(location, at):
            return _in_order(lazy.collect(), cells)
    with TemporaryDirectory() as folder:
        path = Path(folder) / PurePosixPath(without_passwords(location).partition("?")[0]).name
        lakes.download(location, path, at)
        source = open_file(path, at, cells)
    source.snapshot = None
    return source


def kind_of(path: Path, at: Span | None) -> Literal["parquet", "workbook", "statistics", "text"]:
    """The kind of file, by its first bytes. A folder is Parquet, and a pipe is text."""
    if path.is_dir():
        return "parquet"
    try:
        with path.open("rb") as file:
            magic = file.read(4) if path.is_file() else b""
    except OSError as failure:
        raise unreadable(path, failure, at) from None
    except ValueError:
        raise error(f"{str(path)!r} is not a file name", at) from None
    if magic == PARQUET_MAGIC or path.suffix == ".parquet":
        return "parquet"
    if path.suffix.lower() in READERS:
        return "statistics"
    if magic in WORKBOOK_MAGICS:
        return "workbook"
    return "text"


def open_file(path: Path, at: Span | None, cells: Cells) -> TableSource:
    """The whole table in a file or a folder."""
    kind = kind_of(path, at)
    if kind == "parquet":
        return people_of(ParquetTable(path).whole(), cells)
    snapshot = Snapshot.of_file(path)
    with snapshot.reading():
        if kind == "workbook":
            source = read_workbook(path, cells)
        else:
            source = people_of(
                (read_whole_text if kind == "text" else read_statistics_file)(path, cells), cells
            )
    source.snapshot = snapshot
    return source
