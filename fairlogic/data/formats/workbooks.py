"""An open workbook. A sheet's cells become the text that its CSV would hold, and are typed from that."""

from __future__ import annotations

import io
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import polars as pl

from fairlogic.data.formats.archives import unpacked_size
from fairlogic.data.formats.sheet_extents import (
    SheetExtent,
    awaits_calculation,
    cell_name,
    extent_of,
    merges_of,
    sheet_entries,
)
from fairlogic.language.diagnostics import InputError, Place, closest, counted, error, listing
from fairlogic.language.printer import quoted
from fairlogic.language.text_files import read_bytes

if TYPE_CHECKING:
    import fastexcel

_ZIP_MAGIC = b"PK\x03\x04"
WORKBOOK_MAGICS = (_ZIP_MAGIC, b"\xd0\xcf\x11\xe0")
MOST_WORKBOOK_BYTES = 1 << 30
# A sheet that spans more cells than this must fill one in a hundred.
_MOST_SPARSE_AREA = 1_000_000
_MOST_CELLS_PER_FILLED = 100
# What a spreadsheet shows for each error, by the reader's name for it.
_ERROR_TEXTS = {
    "Div0": "#DIV/0!",
    "NA": "#N/A",
    "Name": "#NAME?",
    "Null": "#NULL!",
    "Num": "#NUM!",
    "Ref": "#REF!",
    "Value": "#VALUE!",
    "GettingData": "#GETTING_DATA",
}
# What the zip and XML libraries raise for a damaged file.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ParseError,
    ExpatError,
    EOFError,
    LookupError,
    ValueError,
    RuntimeError,
    struct.error,
)


def filled_sheets(path: Path) -> list[str]:
    """The names of a workbook's sheets that are neither empty nor hidden."""
    with opened(path) as book:
        return [sheet for sheet in book.filled_sheets() if not book.is_hidden(sheet)]


@contextmanager
def opened(path: Path) -> Iterator[Workbook]:
    """The workbook. Whatever its reader raises in the block becomes an `InputError`."""
    import fastexcel

    place = Place(str(path))
    if unpacked_size(path) > MOST_WORKBOOK_BYTES:
        message = f"unpacked, this workbook passes {MOST_WORKBOOK_BYTES >> 30} GB"
        raise error(message, place, "save the table as CSV")
    try:
        yield Workbook(read_bytes(path), place)
    except InputError:
        raise
    except (fastexcel.FastExcelError, pl.exceptions.PolarsError, *_DAMAGE) as failure:
        cause = str(failure).partition("\n")[0]
        hint = "save the table as xlsx or CSV"
        raise error(f"this is no workbook that can be read: {cause}", place, hint) from None


@dataclass(frozen=True, eq=False)
class SheetCells:
    """A sheet's cells as text, from its first row. Each column's name is its number, counted from 1."""

    cells: pl.DataFrame
    # Which cells are numbers with a fraction.
    is_real: pl.DataFrame
    extent: SheetExtent


class Workbook:
    """An open workbook, which loads only the sheet that is asked for."""

    def __init__(self, content: bytes, place: Place) -> None:
        import fastexcel

        self._place = place
        self._reader = fastexcel.read_excel(content)
        self._content = content
        self._archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(_ZIP_MAGIC) else None
        self._entries = sheet_entries(self._archive) if self._archive else {}
        self._extents: dict[str, SheetExtent] = {}

    def filled_sheets(self) -> list[str]:
        """The sheets that are not empty."""
        return [sheet for sheet in self._reader.sheet_names if self._has_cells(sheet)]

    def check_has(self, sheet: str) -> None:
        """Refuse a name that no sheet has."""
        names = self._reader.sheet_names
        if sheet in names:
            return
        if similar := closest(sheet, names):
            hint = f"did you mean {quoted(similar)}?"
        else:
            hint = f"it has {listing(map(quoted, names))}"
        raise error(f"this workbook has no sheet {quoted(sheet)}", self._place, hint)

    def is_hidden(self, sheet: str) -> bool:
        """Whether a spreadsheet shows no tab for a sheet."""
        if sheet in self._entries:
            return self._entries[sheet].is_hidden
        return self._load(sheet, "string").visible != "visible"

    def awaits_calculation(self) -> bool:
        """Whether the values of its formulas may be placeholders."""
        return bool(self._archive and self._entries and awaits_calculation(self._archive))

    def _has_cells(self, sheet: str) -> bool:
        if self._archive and sheet in self._entries:
            return extent_of(self._archive, self._entries[sheet].name, first_cell_only=True).filled > 0
        return self._load(sheet, "string").height > 0

    def extent(self, sheet: str) -> SheetExtent:
        """The extent of a sheet. Of any kind of workbook but xlsx, it has only the merged cells."""
        if sheet not in self._extents:
            if self._archive and self._entries:
                self._extents[sheet] = extent_of(self._archive, self._entries[sheet].name)
            else:
                self._extents[sheet] = SheetExtent(merges=merges_of(self._content, self._archive, sheet))
        return self._extents[sheet]

    def is_sparse(self, sheet: str) -> bool:
        """Whether a sheet needs far more memory than its filled cells."""
        extent = self.extent(sheet)
        return extent.area > max(_MOST_SPARSE_AREA, _MOST_CELLS_PER_FILLED * extent.filled)

    def grid(self, sheet: str) -> SheetCells:
        """A sheet's cells.

        The reader gives a column one type, and no one type keeps every cell: as text, numbers are rounded to
        nine places. So the sheet is read as text and as numbers, and each cell is taken from the right one.
        """
        extent = self.extent(sheet)
        if self.is_sparse(sheet):
            corner = cell_name(extent.rows, extent.columns)
            message = (
                f"the cell {extent.farthest} of the sheet {quoted(sheet)} lies far from the table: the sheet "
                f"reaches {corner} with only {counted(extent.filled, 'cell')} filled"
            )
            raise error(message, self._place, "delete that cell, or copy the table to a new sheet")
        texts = self._texts(sheet)
        loaded = self._load(sheet, "float")
        numbers = loaded.to_polars()
        # Text such as 01 is read as a number too, but only a true number or truth value as a truth value.
        truths = self._load(sheet, "boolean").to_polars()
        cells = {}
        is_real = {}
        for position, (text, column) in enumerate(zip(texts, loaded.selected_columns, strict=True)):
            number = numbers.to_series(position)
            is_number = truths.to_series(position).is_not_null() & ~text.is_in(["true", "false"])
            is_number = is_number.fill_null(False) & number.is_not_null()
            digits = number.cast(pl.String).str.strip_suffix(".0")
            name = str(column.absolute_index + 1)
            cells[name] = digits.zip_with(is_number, _with_plain_times(text))
            is_real[name] = is_number & (number != number.floor())
        return SheetCells(pl.DataFrame(cells), pl.DataFrame(is_real), extent)

    def _texts(self, sheet: str) -> list[pl.Series]:
        """Each column as text, with errors as a spreadsheet shows them."""
        batch, failures = self._load(sheet, "string").to_arrow_with_errors()
        errors: dict[int, dict[int, str]] = {}
        for failure in failures.errors if failures else ():
            row, column = failure.offset_position
            kind = re.search(r"Error\((\w+)\)", failure.detail)
            errors.setdefault(column, {})[row] = _ERROR_TEXTS.get(kind[1] if kind else "", "#ERROR!")
        columns = [pl.Series(column, dtype=pl.String) for column in batch.columns]
        for column, by_row in errors.items():
            columns[column].scatter(list(by_row), list(by_row.values()))
        return columns

    def _load(self, sheet: str, dtype: fastexcel.DType) -> fastexcel.ExcelSheet:
        return self._reader.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)


def _with_plain_times(texts: pl.Series) -> pl.Series:
    """Without the day that the reader gives a time of day, or the midnight that it gives a date."""
    texts = texts.str.replace(r"^(?:1899-12-31|1904-01-01) (\d\d:\d\d:[\d.]+)$", "$1")
    return texts.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
