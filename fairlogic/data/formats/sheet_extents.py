"""How far the cells of an xlsx sheet reach, found without loading it.

The workbook reader sets aside memory for the whole rectangle around a sheet's cells, however few they are.
"""

from __future__ import annotations

import posixpath
import zipfile
from dataclasses import dataclass, field
from functools import cache
from string import ascii_uppercase, digits
from xml.etree import ElementTree
from xml.parsers import expat

_BOOK = "xl/workbook.xml"
_RELATIONS = "xl/_rels/workbook.xml.rels"


@dataclass
class Extent:
    """The rectangle from A1 that holds a sheet's filled cells, and the sheet's merged ranges."""

    rows: int = 0
    columns: int = 0
    filled: int = 0
    # The cell that enlarged the rectangle most, and by how much.
    farthest: str = ""
    _most_growth: int = 0
    # Such as A2:A21.
    merged_ranges: list[str] = field(default_factory=list)

    @property
    def area(self) -> int:
        """How many cells the rectangle has."""
        return self.rows * self.columns

    def merged_below(self, row: int) -> str | None:
        """The first merged range that covers a cell of the rectangle below `row`, if one does."""
        for merged in self.merged_ranges:
            corners = merged.split(":")
            top, left = _cell_position(corners[0])
            bottom, _ = _cell_position(corners[-1])
            if bottom > row and top <= self.rows and left <= self.columns:
                return merged
        return None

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


def sheet_entries(archive: zipfile.ZipFile) -> dict[str, str]:
    """The archive's entry for each sheet, by the sheet's name. There are none unless it is an xlsx file."""
    entries = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
    if _BOOK not in entries:
        return {}
    relations = ElementTree.fromstring(archive.read(entries[_RELATIONS]))
    targets = {relation.get("Id"): relation.get("Target", "") for relation in relations}
    sheets = {}
    for sheet in ElementTree.fromstring(archive.read(entries[_BOOK])).iterfind("{*}sheets/{*}sheet"):
        for key, value in sheet.items():
            if key.endswith("}id"):
                target = targets[value].lower().lstrip("/").removeprefix("xl/")
                if entry := entries.get(posixpath.normpath(f"xl/{target}")):
                    sheets[sheet.attrib["name"]] = entry
    return sheets


def extent_of(archive: zipfile.ZipFile, entry: str, first_cell_only: bool = False) -> Extent:
    """The extent of a sheet. With `first_cell_only`, it tells no more than whether the sheet is empty."""
    extent = Extent()
    row = 0
    column = 0

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column
        tag = tag.rpartition(":")[2]
        # A row or a cell that does not say where it is follows the one before.
        if tag == "c":
            if name := attributes.get("r"):
                row, column = _cell_position(name)
            else:
                column += 1
        elif tag in ("v", "is"):
            extent.add(row, column)
        elif tag == "row":
            row = int(attributes.get("r", row + 1))
            column = 0
        elif tag == "mergeCell":
            extent.merged_ranges.append(attributes["ref"])

    parser = expat.ParserCreate()
    parser.StartElementHandler = start_element
    with archive.open(entry) as sheet:
        while block := sheet.read(1 << 16):
            parser.Parse(block)
            if first_cell_only and extent.filled:
                break
    return extent
