"""Opens a program's `data`, or the caller's, as a table. A file is known by what it holds."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from fairlogic.data.extra_rows import people_of
from fairlogic.data.formats.parquet import ParquetTable
from fairlogic.data.formats.parquet_folders import PARQUET_MAGIC
from fairlogic.data.formats.sheets import read_workbook
from fairlogic.data.formats.text import read_whole_text
from fairlogic.data.formats.workbooks import WORKBOOK_MAGICS
from fairlogic.data.frames import frame_source
from fairlogic.data.snapshots import Snapshot
from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Span, error
from fairlogic.language.named_values import with_named_values
from fairlogic.language.program import Program, path_of
from fairlogic.language.statements import Cells
from fairlogic.language.text_files import unreadable


def data_of(
    program: Program, data: object, rules: Sequence[Program] = ()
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
    if data is not None:
        return data, None, cells
    if statement is None or statement.path is None:
        hint = 'add a line   data "people.csv"   or pass --data'
        if program.source.name.lower().endswith(".psl"):
            hint = "pass --data with its .data file, or run its JSON or YAML config"
        raise error(f"{program.source.name} names no data", hint=hint)
    return path_of(statement.path), statement.path.span, cells


def open_table(program: Program, data: object, rules: Sequence[Program] = ()) -> Table:
    """The whole table of the caller's `data`, or else of the program's own. `rules` will read it too."""
    return Table(open_source(*data_of(program, data, rules)))


def open_source(data: object, at: Span | None = None, cells: st.Cells = st.Cells()) -> TableSource:  # noqa: B008
    """The source for a path or a data frame, whose cells are read as `cells` says."""
    if isinstance(data, str | os.PathLike):
        return open_file(Path(data), at, cells)
    source = frame_source(data, cells)
    # With no policy, a frame is an estimator's input, and every row gets an answer.
    return people_of(source, cells) if cells.policy_names else source


def kind_of(path: Path, at: Span | None) -> Literal["parquet", "workbook", "text"]:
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
        source = (
            read_workbook(path, cells)
            if kind == "workbook"
            else people_of(read_whole_text(path, cells), cells)
        )
    source.snapshot = snapshot
    return source
