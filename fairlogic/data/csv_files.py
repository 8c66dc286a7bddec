"""Delimited text: where its table begins, and its cells as text."""

from __future__ import annotations

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import polars as pl

from fairlogic.language.diagnostics import Diagnostic, Place, counted, error, folded, warning
from fairlogic.language.printer import quoted

_SEPARATORS = ",;\t|"
_TOTALS = ("total", "totals", "grand total", "sum")
SNIFFED_BYTES, SNIFFED_ROWS = 1 << 20, 50
csv.field_size_limit(max(csv.field_size_limit(), 1 << 30))


def header_position(records: Sequence[Sequence[str]]) -> int:
    """A title or a note fills few cells, and the header nearly all that the rows below it have."""
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in records]
    width = Counter(len(cells) for cells, count in zip(records, filled, strict=True) if count).most_common(1)
    most = min(width[0][0], max(filled)) if width else 0
    for position, (cells, count) in enumerate(zip(records[:20], filled, strict=False)):
        # pandas leaves the first name empty.
        if count > most / 2 or (count and not cells[0].strip() and count == most - 1):
            return position if count >= most - 1 or not any(filled[:position]) else 0
    return 0


def column_names(cells: Sequence[str], place: Place) -> list[str]:
    names = [cell.strip() or f"column_{position}" for position, cell in enumerate(cells, 1)]
    if not any(cell.strip() for cell in cells):
        raise error("this file is empty", Place(place.file), "it needs a header row, then the data")
    for name, uses in Counter(names).items():
        if uses > 1:
            raise error(f"two columns are named {quoted(name)}", place, "rename one")
    return names


def title_warning(records: Sequence[Sequence[str]], place: Place) -> list[Diagnostic]:
    titles = [cell.strip() for cells in records for cell in cells if cell.strip()]
    return (
        [warning(f"skipped {quoted(titles[0][:60])} and all else above the header", place)] if titles else []
    )


def totals_warning(cells: pl.DataFrame, place: Place) -> list[Diagnostic]:
    """The row stays, since it may be somebody's."""
    first = next(filter(None, cells.row(-1)), None) if cells.height and cells.width > 1 else None
    if not isinstance(first, str) or folded(first).rstrip(":") not in _TOTALS:
        return []
    message = f"the last row begins with {quoted(first)}, and counts like any other"
    return [warning(message, place, "if it holds totals, delete it or leave it out with `where`")]


def without_empty_rows(cells: pl.DataFrame, place: Place, notes: list[Diagnostic]) -> pl.DataFrame:
    """In a table of one column, an empty row is a missing value."""
    if cells.width == 1 or not cells[:, 0].has_nulls():
        return cells
    filled = cells.filter(pl.any_horizontal(pl.all().cast(pl.String).str.len_bytes() > 0))
    if empty := cells.height - filled.height:
        notes.append(warning(f"skipped {counted(empty, 'empty row')}", place))
    return filled


def _records(content: bytes, separator: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Each with the number of lines before it.

    If the quotes do not match, the last has no cells and a negative one.
    """
    text = io.StringIO(content.decode(errors="ignore"), newline="")
    reader, before = csv.reader(text, delimiter=separator, strict=strict), 0
    try:
        for cells in reader:
            yield before, cells
            before = reader.line_num
    except csv.Error:
        yield -1 - before, []


@dataclass(frozen=True)
class Dialect:
    """The rows begin after `lines` lines."""

    path: Path
    separator: str
    names: Sequence[str]
    lines: int
    is_later_part: bool = False

    @staticmethod
    def of(head: bytes, path: Path, notes: list[Diagnostic]) -> Dialect:
        head, skipped, separators = head[:SNIFFED_BYTES], 0, _SEPARATORS
        if head[:4].lower() == b"sep=" and head[4:5] and chr(head[4]) in _SEPARATORS:
            head, skipped, separators = head.partition(b"\n")[2], 1, chr(head[4])

        def sniffed(separator: str) -> tuple[list[tuple[int, list[str]]], int]:
            records = list(islice(_records(head, separator, False), SNIFFED_ROWS)) or [(0, [])]
            return records, header_position([cells for _, cells in records])

        def evenness(separator: str) -> tuple[bool, bool, int, int]:
            records, position = sniffed(separator)
            widths = [len(cells) for _, cells in records[position:] if cells] or [0]
            titles = sum(any(cells) for _, cells in records[:position])
            # One column of decimal commas is no table of two under a title.
            is_named = not titles or any(character.isalpha() for character in "".join(records[position][1]))
            return (
                widths[0] > 1 and is_named,
                is_named and Counter(widths).most_common(1)[0][0] == widths[0],
                -titles,
                widths[0],
            )

        separator = max(separators, key=evenness)
        records, position = sniffed(separator)
        before, cells = records[position]
        place = Place(str(path), skipped + before + 1)
        notes += title_warning([own for _, own in records[:position]], place)
        lines = skipped + before + 1 + sum(cell.count("\n") for cell in cells)
        return Dialect(path, separator, column_names(cells, place), lines)

    def after(self, lines: int) -> Dialect:
        return replace(self, lines=lines, is_later_part=lines > self.lines)

    def line_of(self, content: bytes, row: int) -> int | None:
        records = _records(content, self.separator, False)
        filled = (self.lines + before + 1 for before, cells in records if any(cells) or len(self.names) == 1)
        return next(islice(filled, row, None), None)

    def cells(self, content: bytes, notes: list[Diagnostic]) -> pl.DataFrame:
        """`content` is whole rows."""
        width, cells = len(self.names), None
        schema = dict.fromkeys(map(str, range(width)), pl.String)
        # Without quotes, counting separators shows whether every row is whole.
        lines = content.count(b"\n") + (not content.endswith(b"\n"))
        is_even = content.count(self.separator.encode()) == lines * (width - 1)
        try:
            header = self.separator.join(schema).encode() + b"\n"
            cells = pl.read_csv(header + content, separator=self.separator, infer_schema=False)
            is_doubtful = cells.width != width or (not is_even and cells[:, -1].has_nulls())
            if is_doubtful or (cells.height != lines and b'"' in content):
                cells = None
        except pl.exceptions.PolarsError:
            pass
        if cells is None:
            cells = pl.DataFrame(list(self._checked_rows(content)), schema=schema, orient="row")
        cells = without_empty_rows(cells, Place(str(self.path)), notes)
        notes += totals_warning(cells, Place(str(self.path)))
        cells.columns = list(self.names)
        return cells

    def _checked_rows(self, content: bytes) -> Iterator[list[str | None]]:
        """The slow, strict reading, for a file that the fast one cannot vouch for."""
        for before, cells in _records(content, self.separator, True):
            if before < 0:
                hint = 'close the quote, and write a quote inside a quoted cell as ""'
                raise error(
                    "the quotes in this row do not match", Place(str(self.path), self.lines - before), hint
                )
            if len(cells) == len(self.names):
                yield [cell or None for cell in cells]
            elif any(cell.strip() for cell in cells):
                message = f"this row has {counted(len(cells), 'cell')}, but the header has {len(self.names)}"
                hint = f"a cell that holds {self.separator!r} needs quotes, and nothing may follow the table"
                raise error(message, Place(str(self.path), self.lines + before + 1), hint)


def after_lines(content: bytes, lines: int) -> int:
    """The offset at which that many lines have ended."""
    offset = 0
    for _ in range(lines):
        offset = content.find(b"\n", offset) + 1 or len(content)
    return offset
