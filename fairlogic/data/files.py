"""Opens a data file by what it holds: delimited text, JSON Lines, Parquet or a workbook."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from fairlogic.data.extra_rows import people_of
from fairlogic.data.formats.parquet import ParquetTable
from fairlogic.data.formats.parquet_folders import PARQUET_MAGIC
from fairlogic.data.formats.sheets import read_workbook
from fairlogic.data.formats.text import read_whole_text
from fairlogic.data.formats.workbooks import WORKBOOK_MAGICS
from fairlogic.data.snapshots import Snapshot
from fairlogic.data.sources import TableSource
from fairlogic.language.diagnostics import Span, error
from fairlogic.language.statements import Cells
from fairlogic.language.text_files import unreadable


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
