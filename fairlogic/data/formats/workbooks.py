"""An open workbook. A sheet's cells become the text that its CSV would hold, and are typed from that."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import time
from pathlib import Path
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from fairlogic.data.formats.archives import unpacked_size
from fairlogic.data.formats.sheet_cells import batches, spelled, texts_and_reals
from fairlogic.data.formats.sheet_extents import (
    Merge,
    SheetExtent,
    awaits_calculation,
    blank_formulas,
    cell_name,
    early_dates,
    extent_of,
    ods_extent,
    sheet_entries,
)
from fairlogic.language.diagnostics import InputError, Place, closest, counted, error, listing
from fairlogic.language.printer import quoted
from fairlogic.language.text_files import read_bytes

_ZIP_MAGIC = b"PK\x03\x04"
WORKBOOK_MAGICS = (_ZIP_MAGIC, b"\xd0\xcf\x11\xe0")
MOST_WORKBOOK_BYTES = 1 << 30
# A sheet that spans more cells than this must fill one in a hundred.
_MOST_SPARSE_AREA = 1_000_000
_MOST_CELLS_PER_FILLED = 100
# What the reader and the zip and XML libraries raise for a damaged file.
_DAMAGE = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    ParseError,
    ExpatError,
    EOFError,
    OSError,
    LookupError,
    ValueError,
    RuntimeError,
    OverflowError,
)


def filled_sheets(path: Path) -> list[str]:
    """The names of a workbook's sheets that are neither empty nor hidden."""
    with opened(path) as book:
        return [sheet for sheet in book.filled_sheets() if not book.is_hidden(sheet)]


@contextmanager
def opened(path: Path) -> Iterator[Workbook]:
    """The workbook. Whatever its reader raises in the block becomes an `InputError`."""
    place = Place(str(path))
    if unpacked_size(path) > MOST_WORKBOOK_BYTES:
        message = f"unpacked, this workbook passes {MOST_WORKBOOK_BYTES >> 30} GB"
        raise error(message, place, "save the table as CSV")
    try:
        yield Workbook(read_bytes(path), place)
    except InputError:
        raise
    except _DAMAGE as failure:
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
        self._place = place
        self._content = content
        self._reader = CalamineWorkbook.from_filelike(io.BytesIO(content))
        self._archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(_ZIP_MAGIC) else None
        self._ods = self._archive if self._archive and "content.xml" in self._archive.namelist() else None
        self._entries = sheet_entries(self._archive) if self._archive else {}
        self._extents: dict[str, SheetExtent] = {}

    def filled_sheets(self) -> list[str]:
        """The sheets that are neither empty nor charts."""
        sheets = self._reader.sheets_metadata
        return [
            own.name for own in sheets if own.typ == SheetTypeEnum.WorkSheet and self._has_cells(own.name)
        ]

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
        return any(
            own.name == sheet and own.visible != SheetVisibleEnum.Visible
            for own in self._reader.sheets_metadata
        )

    def awaits_calculation(self) -> bool:
        """Whether the values of its formulas may be placeholders."""
        return bool(self._archive and self._entries and awaits_calculation(self._archive))

    def _has_cells(self, sheet: str) -> bool:
        if self._archive and sheet in self._entries:
            return extent_of(self._archive, self._entries[sheet], first_cell_only=True).filled > 0
        return self._load(sheet).start is not None

    def extent(self, sheet: str) -> SheetExtent:
        """The extent of a sheet. Of any kind of workbook but xlsx, it has only merged cells and formulas."""
        if sheet not in self._extents:
            if self._archive and self._entries:
                self._extents[sheet] = extent_of(self._archive, self._entries[sheet])
            elif self._ods:
                self._extents[sheet] = ods_extent(self._ods, sheet)
            else:
                self._extents[sheet] = self._binary_extent(sheet)
        return self._extents[sheet]

    def _binary_extent(self, sheet: str) -> SheetExtent:
        loaded = self._reader.get_sheet_by_name(sheet, load_merged_cells=True)
        extent = SheetExtent()
        for (top, left), (bottom, right) in loaded.merged_cell_ranges:
            extent.merges.append(Merge(top + 1, left + 1, bottom + 1, right + 1))
        # A spreadsheet calculates before it saves, and dates the file. A library does neither.
        blank = set(blank_formulas(self._content)) if self._archive is None else None
        if blank and self._reader.workbook_properties.created is None:
            for top, columns in batches(loaded):
                for column, cells in columns.items():
                    for row, cell in enumerate(cells, top):
                        if cell == "" and (row, column) in blank:
                            extent.formulas.setdefault(column, {})[row] = None
        return extent

    def is_sparse(self, sheet: str) -> bool:
        """Whether a sheet needs far more memory than its filled cells."""
        extent = self.extent(sheet)
        return extent.area > max(_MOST_SPARSE_AREA, _MOST_CELLS_PER_FILLED * extent.filled)

    def grid(self, sheet: str) -> SheetCells:
        """A sheet's cells."""
        extent = self.extent(sheet)
        if self.is_sparse(sheet):
            corner = cell_name(extent.rows, extent.columns)
            message = (
                f"the cell {extent.farthest} of the sheet {quoted(sheet)} lies far from the table: the sheet "
                f"reaches {corner} with only {counted(extent.filled, 'cell')} filled"
            )
            raise error(message, self._place, "delete that cell, or copy the table to a new sheet")
        parts = []
        times: set[tuple[int, int]] = set()
        for top, columns in batches(self._load(sheet)):
            parts.append(texts_and_reals(columns))
            for column, cells in columns.items():
                times.update((row, column) for row, cell in enumerate(cells, top) if type(cell) is time)
        if not parts:
            return SheetCells(pl.DataFrame(), pl.DataFrame(), extent)
        texts, is_real = map(pl.concat, zip(*parts, strict=True))
        if self._ods:
            # The reader leaves a length of time as it is stored, unless it could be a time of day.
            texts = texts.select(
                pl.all().str.replace(r"^(-?)PT(\d+)H(\d\d)M([\d.]+)S$", "${1}${2}:${3}:${4}")
            )
        return SheetCells(self._with_early_dates(texts, sheet, times), is_real, extent)

    def _with_early_dates(self, cells: pl.DataFrame, sheet: str, times: set[tuple[int, int]]) -> pl.DataFrame:
        """The cells with their dates before 1900, of which the reader keeps only the time of day."""
        if not (times and self._archive and self._entries):
            return cells
        return cells.with_columns(
            cells[str(column)].scatter([row - 1 for row in by_row], spelled(list(by_row.values())))
            for column, by_row in early_dates(self._archive, self._entries[sheet], times).items()
        )

    def _load(self, sheet: str) -> CalamineSheet:
        return self._reader.get_sheet_by_name(sheet, load_merged_cells=False)
