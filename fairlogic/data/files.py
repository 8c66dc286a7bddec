"""Opens a data file by what it holds: delimited text, JSON Lines, Parquet or a workbook."""

from __future__ import annotations

import gzip
import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
import polars as pl

from fairlogic.data.csv_files import (
    SNIFFED_ROWS,
    Dialect,
    after_lines,
    column_names,
    header_position,
    title_warning,
    totals_warning,
    without_empty_rows,
)
from fairlogic.data.sources import Source
from fairlogic.language.diagnostics import (
    Diagnostic,
    Place,
    Span,
    closest,
    error,
    listing,
    warning,
)
from fairlogic.language.printer import quoted
from fairlogic.language.statements import Cells
from fairlogic.language.text_files import to_utf8, unreadable

# Unpacked, for what is held in memory whole.
MOST_TEXT_BYTES, MOST_WORKBOOK_BYTES = 2 << 30, 1 << 30
_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def kind_of(path: Path, at: Span | None) -> Literal["parquet", "workbook", "text"]:
    if path.is_dir():
        return "parquet"
    try:
        with path.open("rb") as file:
            magic = file.read(4) if path.is_file() else b""
    except OSError as failure:
        raise unreadable(path, failure, at) from None
    except ValueError:
        raise error(f"{str(path)!r} is not a file name", at) from None
    return (
        "parquet"
        if magic == _PARQUET or path.suffix == ".parquet"
        else "workbook"
        if magic in _WORKBOOKS
        else "text"
    )


def open_file(path: Path, at: Span | None, cells: Cells) -> Source:
    kind, notes = kind_of(path, at), list[Diagnostic]()
    if kind != "text":
        return ParquetSource(path) if kind == "parquet" else _workbook(path, cells.sheet)
    with unpacked(path) as file:
        chunks, size = [], 0
        while (chunk := file.read(1 << 26)) and (size := size + len(chunk)) <= MOST_TEXT_BYTES:
            chunks.append(chunk)
            if b"\0\0\0\0" in chunk[:4096]:
                break
    if size > MOST_TEXT_BYTES:
        hint = "`check`, `report`, `mine` and `predict` read a file of any size in parts"
        raise error(
            f"this command holds the file in memory, and it passes {MOST_TEXT_BYTES >> 30} GB",
            Place(str(path)),
            hint,
        )
    content = to_utf8(b"".join(chunks), path, notes)
    if is_json_lines(content, path):
        if not content.strip():
            raise error("this file is empty", Place(str(path)), "it needs one JSON object on each line")
        return JsonLinesSource(content, path, 0, notes)
    dialect = Dialect.of(content, path, notes)
    return CsvSource(content[after_lines(content, dialect.lines) :], dialect, notes)


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            opened: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP else file
            yield opened
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise error("this gzip file is damaged or cut short", Place(str(path))) from None
    except OSError as failure:
        raise unreadable(path, failure) from None


def is_json_lines(head: bytes, path: Path) -> bool:
    return bool(re.match(rb'\s*\{\s*"', head[:1000])) or bool({".jsonl", ".ndjson"} & set(path.suffixes))


class CsvSource(Source):
    holds_only_text = True

    def __init__(self, content: bytes, dialect: Dialect, notes: list[Diagnostic]) -> None:
        super().__init__(dialect.cells(content, notes))
        self.warnings, self._content, self._dialect = notes, content, dialect
        self.file, self.may_group_by_points = Place(str(dialect.path)), dialect.separator == ";"

    def place(self, row: int) -> Place | None:
        return Place(str(self._dialect.path), self._dialect.line_of(self._content, row))

    def name_row(self, row: int) -> str:
        return "this row" if self._dialect.is_later_part else super().name_row(row)


class JsonLinesSource(Source):
    """Its values are typed from their text, as a CSV file's are."""

    holds_only_text = True

    def __init__(
        self, content: bytes, path: Path, lines_before: int, notes: list[Diagnostic], keys: Sequence[str] = ()
    ) -> None:
        records, self._lines = [], []
        for number, line in enumerate(content.split(b"\n"), lines_before + 1):
            try:
                record = (
                    json.loads(line, parse_float=str, parse_int=str, parse_constant=str)
                    if line.strip()
                    else None
                )
            except (ValueError, RecursionError) as failure:
                hint = "JSON Lines has one whole object on each line"
                raise error(
                    f"this line is not JSON: {getattr(failure, 'msg', '')}", Place(str(path), number), hint
                ) from None
            if line.strip() and not isinstance(record, dict):
                raise error("this line is not a JSON object", Place(str(path), number))
            if record is not None:
                records.append(record)
                self._lines.append(number)
        names = dict.fromkeys([*keys, *(name for record in records for name in record)])
        super().__init__(
            pl.DataFrame(
                {name: [_as_text(record.get(name)) for record in records] for name in names},
                dict.fromkeys(names, pl.String),
            )
        )
        self.warnings, self.file, self._path = notes, Place(str(path)), path

    def place(self, row: int) -> Place | None:
        return Place(str(self._path), self._lines[row])


def _as_text(value: Any) -> str | None:
    text = value if value is None or isinstance(value, str) else json.dumps(value)
    return text and text.encode(errors="replace").decode()


class ParquetSource(Source):
    """A file or a folder of them, or some of its rows. A column is read when it is first used."""

    def __init__(self, path: Path, rows: tuple[int, int] | None = None) -> None:
        place = Place(str(path))
        if path.is_dir() and not (
            files := [
                file
                for file in sorted(path.rglob("*"))
                if _is_data(file.relative_to(path)) and file.is_file()
            ]
        ):
            raise error("this folder holds no Parquet file", place, "name a file")
        self.file = place
        scan = (
            pl.scan_parquet(files, hive_partitioning=True, glob=False)
            if path.is_dir()
            else pl.scan_parquet(path, glob=False)
        )
        self._first_file = files[0] if path.is_dir() else path
        self._scan = scan.slice(*rows) if rows else scan
        super().__init__(self._collect(scan.head(0)))
        self.first_row = rows[0] if rows else 0
        self.file, self.height = place, rows[1] if rows else self._collect(scan.select(pl.len())).item()

    def original(self, name: str) -> pl.Series:
        return self._collect(self._scan.select(pl.nth(self.names.index(name)))).to_series()

    def pandas_dtype(self, name: str) -> Any:
        """pandas notes its nullable types in the file, and writes a column's categories in their order."""
        import pyarrow.parquet

        with pyarrow.parquet.ParquetFile(self._first_file) as file:
            if name not in file.schema_arrow.names:
                return None
            head = next(file.iter_batches(1, columns=[name]), None)
        column = None if head is None else head.to_pandas().get(name)
        if column is None or column.dtype.name == "str" or isinstance(column.dtype, np.dtype):
            return None
        return column.dtype

    def _collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        try:
            return query.collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as failure:
            cause = str(failure).partition("\n")[0]
            raise error(f"this Parquet file cannot be read: {cause}", self.file) from None


def _is_data(path: Path) -> bool:
    return path.suffix in (".parquet", ".pq", ".parq", "") and not any(
        part[0] in "._" and "=" not in part for part in path.parts
    )


def _workbook(path: Path, wanted: str | None) -> Source:
    import fastexcel

    place, notes = Place(str(path)), list[Diagnostic]()
    if unpacked_size(path) > MOST_WORKBOOK_BYTES:
        raise error(
            f"unpacked, this workbook passes {MOST_WORKBOOK_BYTES >> 30} GB", place, "save the table as CSV"
        )
    try:
        book = fastexcel.read_excel(path.read_bytes())
        if wanted is not None and wanted not in book.sheet_names:
            similar = closest(wanted, book.sheet_names)
            hint = (
                f"did you mean {quoted(similar)}?"
                if similar
                else f"it has {listing(map(quoted, book.sheet_names))}"
            )
            raise error(f"this workbook has no sheet {quoted(wanted)}", place, hint)
        names = book.sheet_names if wanted is None else [wanted]
        tops = {
            name: book.load_sheet(
                name, header_row=None, skip_rows=0, n_rows=SNIFFED_ROWS, dtypes="string"
            ).to_polars()
            for name in names
        }
        sheet, *others = [name for name in names if tops[name].height] or names
        records = [[cell or "" for cell in row] for row in tops[sheet].iter_rows()] or [[]]
        position = header_position(records)
        header = column_names(records[position], Place(str(path), position + 1))
        frame = (
            book.load_sheet(
                sheet, header_row=None, skip_rows=position + 1, schema_sample_rows=None
            ).to_polars()
            if len(records) > position + 1
            else pl.DataFrame(schema=header)
        )
    except (fastexcel.FastExcelError, pl.exceptions.PolarsError) as failure:
        cause = str(failure).partition("\n")[0]
        raise error(
            f"this is no workbook that can be read: {cause}", place, "save the table as xlsx or CSV"
        ) from None
    choice = f"read the sheet {quoted(sheet)}, and not {listing(map(quoted, others))}"
    how = 'choose one with   sheet "name"   after the path'
    notes += [warning(choice, place, how)] if others else []
    notes += title_warning(records[:position], Place(str(path), position + 1))
    frame = without_empty_rows(pl.DataFrame(map(_as_cells, frame.get_columns())), place, notes)
    notes += totals_warning(frame, place)
    frame.columns = header
    source = Source(frame)
    source.holds_only_text, source.warnings, source.file = True, notes, place
    source.elsewhere = f"{choice}: {how}" if others else None
    return source


def _as_cells(column: pl.Series) -> pl.Series:
    """As text, since a sheet has numbers typed as text too. It keeps whole numbers as reals."""
    text = column.cast(pl.String)
    if column.dtype.is_temporal():
        return text.str.replace(r"\.0+$", "").str.strip_suffix(" 00:00:00")
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def unpacked_size(path: Path) -> int:
    """What a zip archive says that it holds, or else the file's own size."""
    try:
        with zipfile.ZipFile(path) as archive:
            return sum(entry.file_size for entry in archive.infolist())
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return path.stat().st_size
