"""A sheet of a workbook. Its cells become the text that its CSV would hold, and are typed from that."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import polars as pl

from fairlogic.data.formats.archives import unpacked_size
from fairlogic.data.formats.layout import (
    SNIFFED_ROWS,
    FilledRows,
    column_names,
    header_position,
    title_warnings,
)
from fairlogic.data.formats.sheet_extents import Extent, cell_name, extent_of, sheet_entries
from fairlogic.data.sources import TableSource
from fairlogic.language.diagnostics import InputError, Place, closest, counted, error, listing, warning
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
)


def filled_sheets(path: Path) -> list[str]:
    """The names of a workbook's sheets that are not empty."""
    with _opened(path) as book:
        return book.candidates(None)


@contextmanager
def _opened(path: Path) -> Iterator[_Workbook]:
    """The workbook. Whatever its reader raises in the block becomes an `InputError`."""
    import fastexcel

    place = Place(str(path))
    if unpacked_size(path) > MOST_WORKBOOK_BYTES:
        message = f"unpacked, this workbook passes {MOST_WORKBOOK_BYTES >> 30} GB"
        raise error(message, place, "save the table as CSV")
    try:
        yield _Workbook(read_bytes(path), place)
    except InputError:
        raise
    except (fastexcel.FastExcelError, pl.exceptions.PolarsError, *_DAMAGE) as failure:
        cause = str(failure).partition("\n")[0]
        hint = "save the table as xlsx or CSV"
        raise error(f"this is no workbook that can be read: {cause}", place, hint) from None


def read_workbook(path: Path, wanted: Sequence[str]) -> TableSource:
    """The source of the `wanted` sheets, one below another, or else of the first that is not empty."""
    place = Place(str(path))
    with _opened(path) as book:
        sheets = [book.candidates(name)[0] for name in wanted]
        others: Sequence[str] = ()
        if not sheets:
            first, *others = book.candidates(None)
            sheets = [first]
        if len(set(sheets)) < len(sheets):
            raise error("a sheet is named twice, so its rows would count twice", place)
        sources = {sheet: _read_sheet(book, sheet, path) for sheet in sheets}
    source = _StackedSheets(sources, place) if len(sources) > 1 else sources[sheets[0]]
    if others:
        choice = f"read the sheet {quoted(sheets[0])}, and not {listing(map(quoted, others))}"
        how = 'choose one with   sheet "name"   after the path, or several with   sheet "a", "b"'
        source.warnings.insert(0, warning(choice, place, how))
        source.elsewhere = f"{choice}: {how}"
    return source


class _Workbook:
    """An open workbook, which loads only the sheet that is asked for."""

    def __init__(self, content: bytes, place: Place) -> None:
        import fastexcel

        self._place = place
        self._reader = fastexcel.read_excel(content)
        self._entries = {}
        if content.startswith(_ZIP_MAGIC):
            self._archive = zipfile.ZipFile(io.BytesIO(content))
            self._entries = sheet_entries(self._archive)

    def candidates(self, wanted: str | None) -> list[str]:
        """The sheet to read, and then the others that might have been meant."""
        names = self._reader.sheet_names
        if wanted is None:
            return [name for name in names if self._has_cells(name)] or names[:1]
        if wanted in names:
            return [wanted]
        if similar := closest(wanted, names):
            hint = f"did you mean {quoted(similar)}?"
        else:
            hint = f"it has {listing(map(quoted, names))}"
        raise error(f"this workbook has no sheet {quoted(wanted)}", self._place, hint)

    def _has_cells(self, sheet: str) -> bool:
        if sheet in self._entries:
            return extent_of(self._archive, self._entries[sheet], first_cell_only=True).filled > 0
        return self._load(sheet, "string").height > 0

    def checked_extent(self, sheet: str) -> Extent:
        """The extent of an xlsx sheet. One that needs far more memory than its filled cells is refused."""
        if sheet not in self._entries:
            return Extent()
        extent = extent_of(self._archive, self._entries[sheet])
        if extent.area > max(_MOST_SPARSE_AREA, _MOST_CELLS_PER_FILLED * extent.filled):
            corner = cell_name(extent.rows, extent.columns)
            message = (
                f"the cell {extent.farthest} of the sheet {quoted(sheet)} lies far from the table: the sheet "
                f"reaches {corner} with only {counted(extent.filled, 'cell')} filled"
            )
            raise error(message, self._place, "delete that cell, or copy the table to a new sheet")
        return extent

    def cells(self, sheet: str) -> tuple[pl.DataFrame, pl.DataFrame]:
        """A sheet's cells as text, from its first row; and which of them are numbers with a fraction.

        The reader gives a column one type, and no one type keeps every cell: as text, numbers are rounded to
        nine places. So the sheet is read as text and as numbers, and each cell is taken from the right one.
        """
        texts = self._texts(sheet)
        numbers = self._load(sheet, "float").to_polars()
        # Text such as 01 is read as a number too, but only a true number or truth value as a truth value.
        truths = self._load(sheet, "boolean").to_polars()
        cells = {}
        is_real = {}
        for position, text in enumerate(texts):
            number = numbers.to_series(position)
            is_number = truths.to_series(position).is_not_null() & ~text.is_in(["true", "false"])
            is_number = is_number.fill_null(False) & number.is_not_null()
            digits = number.cast(pl.String).str.strip_suffix(".0")
            cells[str(position)] = digits.zip_with(is_number, _with_plain_times(text))
            is_real[str(position)] = is_number & (number != number.floor())
        return pl.DataFrame(cells), pl.DataFrame(is_real)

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


def _read_sheet(book: _Workbook, sheet: str, path: Path) -> TableSource:
    extent = book.checked_extent(sheet)
    source = _SheetSource(*book.cells(sheet), path)
    if merged := extent.merged_below(source.header_lines):
        message = (
            f"the cells {merged} of the sheet {quoted(sheet)} are merged, so all but the first are blank"
        )
        raise error(message, source.file, "unmerge the cells below the header, and fill in each one")
    return source


def _with_plain_times(texts: pl.Series) -> pl.Series:
    """Without the day that the reader gives a time of day, or the midnight that it gives a date."""
    texts = texts.str.replace(r"^1899-12-31 (\d\d:\d\d:[\d.]+)$", "$1")
    return texts.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")


class _SheetSource(TableSource):
    """The table on a sheet."""

    holds_only_text = True

    def __init__(self, cells: pl.DataFrame, is_real: pl.DataFrame, path: Path) -> None:
        records = [[cell or "" for cell in row] for row in cells.head(SNIFFED_ROWS).iter_rows()] or [[]]
        header = header_position(records)
        header_place = Place(str(path), header + 1)
        names = column_names(records[header], header_place)
        self._path = path
        self.header_lines = header + 1
        self._filled = FilledRows.of(cells.slice(self.header_lines))
        self._filled.cells.columns = names
        super().__init__(self._filled.cells)
        self.file = Place(str(path))
        self.warnings = title_warnings(records[:header], header_place)
        self.warnings += self._filled.tally.warnings(self.file)
        reals = is_real.slice(self.header_lines).get_columns()
        self.stored_reals = frozenset(name for name, column in zip(names, reals, strict=True) if column.any())

    def place(self, row: int) -> Place | None:
        """Where a row stands in its file."""
        return Place(str(self._path), self.header_lines + self._filled.position(row) + 1)


class _StackedSheets(TableSource):
    """The tables on several sheets, one below another. They have the same columns, in any order."""

    holds_only_text = True

    def __init__(self, sheets: Mapping[str, TableSource], place: Place) -> None:
        first, *_ = sheets
        names = sheets[first].names
        for sheet, source in sheets.items():
            if differing := sorted(set(names) ^ set(source.names)):
                message = (
                    f"the sheets {quoted(first)} and {quoted(sheet)} have different columns: "
                    f"only one has {listing(map(quoted, differing))}"
                )
                raise error(message, place, "give the sheets the same header")
        super().__init__(pl.concat([pl.DataFrame(list(map(own.original, names))) for own in sheets.values()]))
        self._sheets = sheets
        self.file = place
        self.warnings = [
            replace(note, message=f"on the sheet {quoted(sheet)}, {note.message}")
            for sheet, source in sheets.items()
            for note in source.warnings
        ]
        self.stored_reals = frozenset().union(*(source.stored_reals for source in sheets.values()))

    def place(self, row: int) -> Place | None:
        """Where a row stands, with its sheet after the file's name."""
        for sheet, source in self._sheets.items():
            if row < source.height and (place := source.place(row)):
                return replace(place, file=f"{place.file} (sheet {quoted(sheet)})")
            row -= source.height
        return self.file
