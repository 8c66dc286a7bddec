"""Delimited text files: cells are read as text, and a column is typed only when it is used."""

from __future__ import annotations

import csv
import gzip
import io
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import polars as pl

from fairlogic.language.diagnostics import Diagnostic, Place, Span, counted, error, warning
from fairlogic.language.printer import quoted
from fairlogic.language.text_files import read_bytes, to_utf8

_SEPARATORS = ",;\t|"
_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_SNIFFED_BYTES, _SNIFFED_ROWS = 1 << 20, 50
csv.field_size_limit(max(csv.field_size_limit(), 1 << 30))


class CsvFile:
    def __init__(self, path: Path, at: Span | None) -> None:
        self.path = path
        self.warnings: list[Diagnostic] = []
        self._content = to_utf8(_unpacked(read_bytes(path, at), path), path)
        self._skipped_lines = 0
        self._separator = self._find_separator()
        self.cells = self._read_cells()

    def line_of(self, row: int) -> int | None:
        filled = (line for line, cells in self._records() if any(cells) or self.cells.width == 1)
        return next(islice(filled, row + 1, None), None)

    def _records(self, separator: str = "", size: int | None = None) -> Iterator[tuple[int, list[str]]]:
        """Each record with the line that it starts on."""
        text = io.StringIO(self._content[:size].decode(errors="ignore"), newline="")
        reader, line = csv.reader(text, delimiter=separator or self._separator, strict=not size), 1
        try:
            for cells in reader:
                yield line + self._skipped_lines, cells
                line = reader.line_num + 1
        except csv.Error:
            hint = 'close the quote, and write a quote inside a quoted cell as ""'
            place = Place(str(self.path), line + self._skipped_lines)
            raise error("the quotes in this row do not match", place, hint) from None

    def _drop_first_line(self) -> bytes:
        first, _, self._content = self._content.partition(b"\n")
        self._skipped_lines += 1
        return first.rstrip(b"\r")

    def _find_separator(self) -> str:
        while self._content.startswith((b"\n", b"\r\n")):
            self._drop_first_line()
        if self._content[:4].lower() == b"sep=" and self._content[4:5].decode(errors="ignore") in _SEPARATORS:
            return self._drop_first_line()[4:5].decode() or ","

        def evenness(separator: str) -> tuple[bool, bool, int]:
            records = islice(self._records(separator, _SNIFFED_BYTES), _SNIFFED_ROWS)
            widths = [len(cells) for _, cells in records if cells] or [0]
            return widths[0] > 1, Counter(widths).most_common(1)[0][0] == widths[0], widths[0]

        return max(_SEPARATORS, key=evenness)

    def _header(self) -> list[str]:
        line, cells = next(self._records(size=_SNIFFED_BYTES), (1, []))
        names = [cell.strip() or f"column_{position}" for position, cell in enumerate(cells, 1)]
        if not names:
            raise error("this file is empty", Place(str(self.path)), "it needs a header row, then the data")
        for name, uses in Counter(names).items():
            if uses > 1:
                raise error(
                    f"two columns are named {quoted(name)}", Place(str(self.path), line), "rename one"
                )
        return names

    def _read_cells(self) -> pl.DataFrame:
        names = self._header()
        schema = dict.fromkeys(names, pl.String)
        cells = None
        # Without quotes, counting separators shows whether every row is whole.
        lines = self._content.count(b"\n") + (not self._content.endswith(b"\n"))
        is_even = self._content.count(self._separator.encode()) == lines * (len(names) - 1)
        try:
            cells = pl.read_csv(self._content, separator=self._separator, infer_schema=False)
            is_doubtful = cells.width != len(names) or (not is_even and cells[:, -1].has_nulls())
            if is_doubtful or (cells.height != lines - 1 and b'"' in self._content):
                cells = None
        except pl.exceptions.PolarsError:
            pass
        if cells is None:
            cells = pl.DataFrame(list(self._checked_rows(len(names))), schema=schema, orient="row")
        cells.columns = names
        if len(names) == 1 or not cells[:, 0].has_nulls():
            return cells
        filled = cells.filter(pl.any_horizontal(pl.all().str.len_bytes() > 0))
        if empty := cells.height - filled.height:
            self.warnings.append(warning(f"skipped {counted(empty, 'empty row')}", Place(str(self.path))))
        return filled

    def _checked_rows(self, width: int) -> Iterator[list[str | None]]:
        """The slow, strict reading, for a file that the fast one cannot vouch for."""
        for line, cells in islice(self._records(), 1, None):
            if len(cells) == width:
                yield [cell or None for cell in cells]
            elif any(cell.strip() for cell in cells):
                message = f"this row has {counted(len(cells), 'cell')}, but the header has {width}"
                hint = f"the header must come first, and a cell that holds {self._separator!r} needs quotes"
                raise error(message, Place(str(self.path), line), hint)


def _unpacked(content: bytes, path: Path) -> bytes:
    if content.startswith(_ZIP):
        raise error(
            "this is a workbook or a zip archive", Place(str(path)), "save the table as CSV or Parquet"
        )
    try:
        return gzip.decompress(content) if content.startswith(_GZIP) else content
    except (OSError, EOFError, zlib.error):
        raise error("this gzip file is damaged or cut short", Place(str(path))) from None


def typed(cells: pl.Series) -> pl.Series:
    """Whole numbers, reals, truth values or text: the first that every cell of the column fits."""
    text = cells.str.strip_chars().replace("", None)
    distinct = text.drop_nulls().unique()
    # A code such as 01, or an id too long for a number, keeps its text.
    if distinct.str.contains(r"^[+-]?(0[0-9]|[0-9]{19,}$)").any():
        return text
    for dtype in (pl.Int64, pl.Float64):
        if not distinct.cast(dtype, strict=False).has_nulls():
            return text.cast(dtype)
    if distinct.str.to_lowercase().is_in(["true", "false"]).all():
        return text.str.to_lowercase() == "true"
    return text
