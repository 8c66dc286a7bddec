"""What the workbook reader does not tell of a sheet: its extent, merged cells, hidden rows and formulas.

The reader sets aside memory for the whole rectangle around a sheet's cells, however few they are. So an xlsx
sheet is scanned before it is loaded.
"""

from __future__ import annotations

import posixpath
import re
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from string import ascii_uppercase, digits
from typing import NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

_BOOK = "xl/workbook.xml"
_RELATIONS = "xl/_rels/workbook.xml.rels"
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_VALUES = {
    f"{{urn:oasis:names:tc:opendocument:xmlns:office:1.0}}{kind}value"
    for kind in ("", "boolean-", "date-", "string-", "time-")
}
# A FORMULA record: its type, size, row, column and format, and then the eight bytes of its value.
_XLS_BLANK_FORMULA = re.compile(rb"\x06\x00..(..)(.\x00)..\x03.....\xff\xff", re.DOTALL)
# The sum of a range within one column, and what stands in the row of totals of an Excel table.
_SUM = re.compile(r"(?:SUM\(|SUBTOTAL\(\d+,)\$?([A-Z]+)\$?\d+:\$?\1\$?\d+\)")
_TABLE_TOTAL = re.compile(r"SUBTOTAL\(\d+,\w*\[[^@#\[]+\]\)")


class Merge(NamedTuple):
    """A range of merged cells. Rows and columns are numbered from 1."""

    top: int
    left: int
    bottom: int
    right: int

    def __str__(self) -> str:
        return f"{cell_name(self.top, self.left)}:{cell_name(self.bottom, self.right)}"


@dataclass
class SheetExtent:
    """The rectangle from A1 that holds a sheet's filled cells, and what is special within it."""

    rows: int = 0
    columns: int = 0
    filled: int = 0
    # The cell that enlarged the rectangle most, and by how much.
    farthest: str = ""
    _most_growth: int = 0
    merges: list[Merge] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    # For each column, the rows with a formula that sums it.
    totals: dict[int, set[int]] = field(default_factory=dict)
    # For each column, the value that is stored for its formula in each row. None stands for no value.
    formulas: dict[int, dict[int, str | None]] = field(default_factory=dict)

    @property
    def area(self) -> int:
        """How many cells the rectangle has."""
        return self.rows * self.columns

    def add(self, row: int, column: int) -> None:
        """Count a filled cell. Rows and columns are numbered from 1."""
        self.filled += 1
        if row <= self.rows and column <= self.columns:
            return
        area_before = self.area
        self.rows = max(self.rows, row)
        self.columns = max(self.columns, column)
        if self.area - area_before > self._most_growth:
            self._most_growth = self.area - area_before
            self.farthest = cell_name(row, column)


def cell_name(row: int, column: int) -> str:
    """A cell's name, such as AB12. Rows and columns are numbered from 1."""
    letters = ""
    while column:
        column, letter = divmod(column - 1, 26)
        letters = ascii_uppercase[letter] + letters
    return f"{letters}{row}"


def _cell_position(name: str) -> tuple[int, int]:
    """The row and the column of a cell such as AB12."""
    letters = name.rstrip(digits)
    return int(name[len(letters) :]), _column_number(letters)


@cache
def _column_number(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = 26 * number + ascii_uppercase.index(letter) + 1
    return number


def _entries(archive: zipfile.ZipFile) -> dict[str, str]:
    return {name.lower().replace("\\", "/"): name for name in archive.namelist()}


def sheet_entries(archive: zipfile.ZipFile) -> dict[str, str]:
    """The archive's entry for each sheet, by the sheet's name. There are none unless it is an xlsx file."""
    entries = _entries(archive)
    if _BOOK not in entries:
        return {}
    related = {}
    for relation in ElementTree.fromstring(archive.read(entries[_RELATIONS])):
        target = relation.get("Target", "").lower().lstrip("/").removeprefix("xl/")
        if entry := entries.get(posixpath.normpath(f"xl/{target}")):
            related[relation.attrib["Id"]] = entry
    return {
        sheet.attrib["name"]: related[value]
        for sheet in _book(archive).iterfind("{*}sheets/{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id") and value in related
    }


def _book(archive: zipfile.ZipFile) -> ElementTree.Element:
    return ElementTree.fromstring(archive.read(_entries(archive)[_BOOK]))


def awaits_calculation(archive: zipfile.ZipFile) -> bool:
    """Whether an xlsx file asks for its formulas to be calculated on opening, as libraries write it."""
    return _is_set(archive, "calcPr", "fullCalcOnLoad")


def _is_set(archive: zipfile.ZipFile, element: str, switch: str) -> bool:
    return any(own.get(switch) in ("1", "true") for own in _book(archive).iterfind(f"{{*}}{element}"))


class _SheetScanner:
    """Follows the XML of an xlsx sheet. It keeps the stored values of the `wanted` rows and columns."""

    def __init__(self, wanted: Collection[tuple[int, int]] = ()) -> None:
        self.extent = SheetExtent()
        self.values: dict[tuple[int, int], str] = {}
        self._wanted = wanted
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._start
        self._row = 0
        self._column = 0
        self._is_text = False
        # Within a cell that is wanted or has a formula: the text of its elements `f` and `v`.
        self._texts: dict[str, list[str]] = {}

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        # A row or a cell that does not say where it is follows the one before.
        if tag == "c":
            if name := attributes.get("r"):
                self._row, self._column = _cell_position(name)
            else:
                self._column += 1
            self._is_text = attributes.get("t") == "str"
        elif tag in ("v", "is"):
            self.extent.add(self._row, self._column)
            if self._texts or (self._wanted and (self._row, self._column) in self._wanted):
                self._gather("v")
        elif tag == "f" and self._column:
            self._gather("f")
        elif tag == "row":
            self._row = int(attributes.get("r", self._row + 1))
            self._column = 0
            if attributes.get("hidden") in ("1", "true"):
                self.extent.hidden_rows.add(self._row)
        elif tag == "mergeCell":
            corners = attributes["ref"].split(":")
            self.extent.merges.append(Merge(*_cell_position(corners[0]), *_cell_position(corners[-1])))
        elif tag == "extLst":
            # Its formulas are those of formats and checks, and belong to no cell.
            self._column = 0

    def _gather(self, tag: str) -> None:
        self.parser.CharacterDataHandler = self._texts.setdefault(tag, []).append
        self.parser.EndElementHandler = self._end

    def _end(self, tag: str) -> None:
        self.parser.CharacterDataHandler = None
        if tag.rpartition(":")[2] != "c":
            return
        self.parser.EndElementHandler = None
        formula = "".join(self._texts.get("f", ()))
        value = "".join(self._texts.get("v", ()))
        has_value = "v" in self._texts and (self._is_text or bool(value))
        self._texts = {}
        if (self._row, self._column) in self._wanted:
            self.values[self._row, self._column] = value
            return
        summed = _SUM.fullmatch(formula)
        if _TABLE_TOTAL.fullmatch(formula) or (summed and _column_number(summed[1]) == self._column):
            self.extent.totals.setdefault(self._column, set()).add(self._row)
        else:
            self.extent.formulas.setdefault(self._column, {})[self._row] = value if has_value else None


def extent_of(archive: zipfile.ZipFile, entry: str, first_cell_only: bool = False) -> SheetExtent:
    """The extent of an xlsx sheet. With `first_cell_only`, it tells no more than whether it is empty."""
    scanner = _SheetScanner()
    with archive.open(entry) as sheet:
        while block := sheet.read(1 << 16):
            scanner.parser.Parse(block)
            if first_cell_only and scanner.extent.filled:
                break
    return scanner.extent


def early_dates(
    archive: zipfile.ZipFile, entry: str, cells: Collection[tuple[int, int]]
) -> dict[int, dict[int, datetime]]:
    """For each column and row of an xlsx sheet, the dates among `cells` that are stored as negative days."""
    scanner = _SheetScanner(cells)
    with archive.open(entry) as sheet:
        scanner.parser.ParseFile(sheet)
    start = datetime(1904, 1, 1) if _is_set(archive, "workbookPr", "date1904") else datetime(1899, 12, 31)
    dates: dict[int, dict[int, datetime]] = {}
    for (row, column), value in scanner.values.items():
        if value.startswith("-") and 0 < -float(value) <= (start - datetime.min).days:
            since = timedelta(milliseconds=round(float(value) * 86_400_000))
            dates.setdefault(column, {})[row] = start + since
    return dates


def ods_extent(archive: zipfile.ZipFile, sheet: str) -> SheetExtent:
    """The merged ranges of a sheet in an ods file, and its formulas that have no value."""

    def number(element: ElementTree.Element, name: str) -> int:
        return int(element.get(f"{_ODS_TABLE}number-{name}", 1))

    extent = SheetExtent()
    for table in ElementTree.fromstring(archive.read("content.xml")).iter(f"{_ODS_TABLE}table"):
        if table.get(f"{_ODS_TABLE}name") != sheet:
            continue
        top = 1
        for row in table.iter(f"{_ODS_TABLE}table-row"):
            left = 1
            for cell in row:
                rows, columns = number(cell, "rows-spanned"), number(cell, "columns-spanned")
                if rows * columns > 1:
                    extent.merges.append(Merge(top, left, top + rows - 1, left + columns - 1))
                # A formula that gives no text still has an empty paragraph.
                if (
                    f"{_ODS_TABLE}formula" in cell.attrib
                    and not len(cell)
                    and _ODS_VALUES.isdisjoint(cell.attrib)
                ):
                    extent.formulas.setdefault(left, {})[top] = None
                left += number(cell, "columns-repeated")
            top += number(row, "rows-repeated")
    return extent


def blank_formulas(content: bytes) -> Iterator[tuple[int, int]]:
    """The row and the column of each formula in an xls file, on any sheet, that stores an empty text."""
    for row, column in _XLS_BLANK_FORMULA.findall(content):
        yield int.from_bytes(row, "little") + 1, int.from_bytes(column, "little") + 1
