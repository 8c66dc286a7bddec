"""What the workbook reader does not tell of a sheet: its extent, merged cells, hidden rows and formulas.

The reader sets aside memory for the whole rectangle around a sheet's cells, however few they are. So an xlsx
sheet is scanned before it is loaded.
"""

from __future__ import annotations

import io
import posixpath
import re
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from string import ascii_uppercase, digits
from typing import NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

_BOOK = "xl/workbook.xml"
_RELATIONS = "xl/_rels/workbook.xml.rels"
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
# The records of an xlsb file that name a sheet, and a merged range.
_XLSB_SHEET = 156
_XLSB_MERGE = 176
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
    # The rows with a formula that sums its own column.
    total_rows: set[int] = field(default_factory=set)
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


class SheetEntry(NamedTuple):
    """Where an xlsx archive keeps a sheet."""

    name: str
    is_hidden: bool


def _entries(archive: zipfile.ZipFile) -> dict[str, str]:
    return {name.lower().replace("\\", "/"): name for name in archive.namelist()}


def _related_entries(archive: zipfile.ZipFile, relations: str) -> dict[str, str]:
    """The archive's entry for each id in a workbook's list of relations."""
    entries = _entries(archive)
    related = {}
    for relation in ElementTree.fromstring(archive.read(entries[relations])):
        target = relation.get("Target", "").lower().lstrip("/").removeprefix("xl/")
        if entry := entries.get(posixpath.normpath(f"xl/{target}")):
            related[relation.attrib["Id"]] = entry
    return related


def sheet_entries(archive: zipfile.ZipFile) -> dict[str, SheetEntry]:
    """The archive's entry for each sheet, by the sheet's name. There are none unless it is an xlsx file."""
    if _BOOK not in _entries(archive):
        return {}
    related = _related_entries(archive, _RELATIONS)
    sheets = {}
    for sheet in _book(archive).iterfind("{*}sheets/{*}sheet"):
        for key, value in sheet.items():
            if key.endswith("}id") and value in related:
                is_hidden = sheet.get("state", "visible") != "visible"
                sheets[sheet.attrib["name"]] = SheetEntry(related[value], is_hidden)
    return sheets


def _book(archive: zipfile.ZipFile) -> ElementTree.Element:
    return ElementTree.fromstring(archive.read(_entries(archive)[_BOOK]))


def awaits_calculation(archive: zipfile.ZipFile) -> bool:
    """Whether an xlsx file asks for its formulas to be calculated on opening, as libraries write it."""
    return any(own.get("fullCalcOnLoad") in ("1", "true") for own in _book(archive).iterfind("{*}calcPr"))


class _SheetScanner:
    """Follows the XML of an xlsx sheet."""

    def __init__(self) -> None:
        self.extent = SheetExtent()
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._start
        self._row = 0
        self._column = 0
        self._is_text = False
        # Within a cell that has a formula: the text of its elements `f` and `v`.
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
            if self._texts:
                self._gather("v")
        elif tag == "f" and self._column:
            self._gather("f")
            self.parser.EndElementHandler = self._end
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

    def _end(self, tag: str) -> None:
        self.parser.CharacterDataHandler = None
        if tag.rpartition(":")[2] != "c":
            return
        self.parser.EndElementHandler = None
        formula = "".join(self._texts["f"])
        value = "".join(self._texts.get("v", ()))
        has_value = "v" in self._texts and (self._is_text or bool(value))
        self._texts = {}
        summed = _SUM.fullmatch(formula)
        if _TABLE_TOTAL.fullmatch(formula) or (summed and _column_number(summed[1]) == self._column):
            self.extent.total_rows.add(self._row)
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


def merges_of(content: bytes, archive: zipfile.ZipFile | None, sheet: str) -> list[Merge]:
    """The merged ranges of a sheet in an xls, xlsb or ods file."""
    if archive is None:
        from python_calamine import CalamineWorkbook

        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        ranges = book.get_sheet_by_name(sheet).merged_cell_ranges or []
        return [Merge(top + 1, left + 1, bottom + 1, right + 1) for (top, left), (bottom, right) in ranges]
    if "content.xml" in archive.namelist():
        return list(_ods_merges(archive, sheet))
    return list(_xlsb_merges(archive, sheet))


def _ods_merges(archive: zipfile.ZipFile, sheet: str) -> Iterator[Merge]:
    def number(element: ElementTree.Element, name: str) -> int:
        return int(element.get(f"{_ODS_TABLE}number-{name}", 1))

    for table in ElementTree.fromstring(archive.read("content.xml")).iter(f"{_ODS_TABLE}table"):
        if table.get(f"{_ODS_TABLE}name") != sheet:
            continue
        top = 1
        for row in table.iter(f"{_ODS_TABLE}table-row"):
            left = 1
            for cell in row:
                rows, columns = number(cell, "rows-spanned"), number(cell, "columns-spanned")
                if rows * columns > 1:
                    yield Merge(top, left, top + rows - 1, left + columns - 1)
                left += number(cell, "columns-repeated")
            top += number(row, "rows-repeated")


def _xlsb_merges(archive: zipfile.ZipFile, sheet: str) -> Iterator[Merge]:
    related = _related_entries(archive, "xl/_rels/workbook.bin.rels")
    for record in _xlsb_records(archive.read(_entries(archive)["xl/workbook.bin"]), _XLSB_SHEET):
        # After two numbers come the sheet's id and its name, each as a length and UTF-16 text.
        id_end = 12 + 2 * int.from_bytes(record[8:12], "little")
        if record[id_end + 4 :].decode("utf-16-le") == sheet:
            entry = related[record[12:id_end].decode("utf-16-le")]
            for merge in _xlsb_records(archive.read(entry), _XLSB_MERGE):
                top, bottom, left, right = struct.unpack("<4I", merge)
                yield Merge(top + 1, left + 1, bottom + 1, right + 1)


def _xlsb_records(content: bytes, wanted: int) -> Iterator[bytes]:
    """The records of one type. Each begins with its type and its size, in seven bits a byte."""
    stream = io.BytesIO(content)

    def number() -> int:
        byte = stream.read(1)[0]
        return byte if byte < 128 else byte - 128 + 128 * number()

    while stream.tell() < len(content):
        kind = number()
        record = stream.read(number())
        if kind == wanted:
            yield record
