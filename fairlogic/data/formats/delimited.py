"""Delimited text: its separator and header, where its rows end, and its cells as text."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import polars as pl

from fairlogic.data.formats.layout import (
    SNIFFED_ROWS,
    FilledRows,
    RowTally,
    column_names,
    header_position,
    title_warnings,
)
from fairlogic.data.sources import TableSource
from fairlogic.language.diagnostics import Diagnostic, Place, counted, error

_SEPARATORS = ",;\t|"
# A whole run of an odd number of quotes.
_ODD_QUOTES = re.compile(rb'"(?<!"")(?:"")*+(?!")')
_STRETCH_BYTES = 4096
csv.field_size_limit(max(csv.field_size_limit(), 1 << 30))


@dataclass(frozen=True)
class Dialect:
    """The form of a delimited file. Its rows begin after `header_lines` lines."""

    path: Path
    separator: str
    names: Sequence[str]
    header_lines: int
    warnings: Sequence[Diagnostic]

    @staticmethod
    def of(head: bytes, path: Path) -> Dialect:
        """The dialect that the start of a file shows."""
        separators = _SEPARATORS
        skipped = 0
        if declared := re.match(rb"(?i)sep=([,;\t|])", head):
            separators = declared[1].decode()
            head = head.partition(b"\n")[2]
            skipped = 1
        trial = max((_Trial.of(head, separator) for separator in separators), key=_Trial.evenness)
        header = trial.records[trial.header]
        line = skipped + trial.lines_before[trial.header] + 1
        place = Place(str(path), line)
        header_tally = RowTally(swallowed_lines=_swallowed_lines(header, trial.separator, line))
        return Dialect(
            path=path,
            separator=trial.separator,
            names=column_names(header, place),
            header_lines=line + sum(cell.count("\n") for cell in header),
            warnings=title_warnings(trial.records[: trial.header], place) + header_tally.warnings(place),
        )

    def end_of_rows(self, text: bytes) -> int:
        """Where the last whole row ends, in text that begins with a row. 0 if none ends."""
        end = text.rfind(b"\n") + 1
        while (opening := self._open_quote(text, end)) is not None:
            end = text.rfind(b"\n", 0, opening) + 1
        return end

    def _open_quote(self, text: bytes, end: int) -> int | None:
        """Where the quoted cell opens that is still open at `end`, if one is.

        An even run of quotes neither opens nor closes a cell. An odd run after a separator or a line end does
        one or the other. Any other odd run closes a cell or is plain text, as in 5'10", so no cell is open
        after it and the search can stop there. That is nearly always within a few bytes.
        """
        cell_starts = b"\n" + self.separator.encode()
        switches = []
        for start in _odd_quotes_backwards(text, end):
            if start > 0 and text[start - 1] not in cell_starts:
                break
            switches.append(start)
        if len(switches) % 2 == 0:
            return None
        return switches[0]

    def source(self, rows: bytes, lines_before: int) -> TableSource:
        """The source of some whole rows, which follow that many lines of the file."""
        return _DelimitedSource(self, rows, lines_before)


def _swallowed_lines(cells: Sequence[str], separator: str, line: int) -> tuple[int, int] | None:
    """The first and last line of a quoted cell that looks like rows, in a record that begins on `line`.

    After a stray quote, the cell's first line has the rest of one row, and its last the start of another.
    """
    for position, cell in enumerate(cells):
        if "\n" not in cell:
            continue
        lines = cell.split("\n")
        last_line = line + len(lines) - 1
        ends_a_row = lines[0].count(separator) == len(cells) - 1 - position
        starts_a_row = lines[-1].count(separator) == position
        if ends_a_row and starts_a_row:
            return line, last_line
        line = last_line
    return None


def _odd_quotes_backwards(text: bytes, end: int) -> Iterator[int]:
    """Where each odd run of quotes before `end` starts, from the last to the first."""
    while end := text.rfind(b'"', 0, end) + 1:
        # A stretch begins with a line, so it cuts no run in two.
        start = text.rfind(b"\n", 0, max(0, end - _STRETCH_BYTES)) + 1
        yield from reversed([run.start() for run in _ODD_QUOTES.finditer(text, start, end)])
        end = start


@dataclass(frozen=True)
class _Trial:
    """The first records of a file as one separator splits them, and which of them is then the header."""

    separator: str
    records: Sequence[Sequence[str]]
    lines_before: Sequence[int]
    header: int

    @staticmethod
    def of(head: bytes, separator: str) -> _Trial:
        """The trial of one separator on the start of a file."""
        numbered = list(islice(_records(head, separator), SNIFFED_ROWS)) or [(0, [])]
        records = [cells for _, cells in numbered]
        lines_before = [before for before, _ in numbered]
        return _Trial(
            separator=separator, records=records, lines_before=lines_before, header=header_position(records)
        )

    def evenness(self) -> tuple[bool, bool, int, int]:
        """A key that is greatest for the separator that makes the most regular table."""
        widths = [len(cells) for cells in self.records[self.header :] if cells] or [0]
        titles = sum(any(cells) for cells in self.records[: self.header])
        # One column of decimal commas is no table of two under a title.
        is_named = not titles or any(character.isalpha() for character in "".join(self.records[self.header]))
        has_columns = is_named and widths[0] > 1
        fits_most_rows = is_named and Counter(widths).most_common(1)[0][0] == widths[0]
        return has_columns, fits_most_rows, -titles, widths[0]


class _UnmatchedQuotesError(Exception):
    def __init__(self, lines_before: int) -> None:
        self.lines_before = lines_before


def _records(text: bytes, separator: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the number of lines before it. Only a `strict` reading minds unmatched quotes."""
    # The start of a file may end within a character.
    lines = io.TextIOWrapper(io.BytesIO(text), encoding="utf-8", errors="ignore", newline="")
    reader = csv.reader(lines, delimiter=separator, strict=strict)
    before = 0
    try:
        for cells in reader:
            yield before, cells
            before = reader.line_num
    except csv.Error:
        if strict:
            raise _UnmatchedQuotesError(before) from None


class _DelimitedSource(TableSource):
    """Some whole rows of a delimited file, or all."""

    holds_only_text = True

    def __init__(self, dialect: Dialect, rows: bytes, lines_before: int) -> None:
        self._dialect = dialect
        self._rows = rows
        self._lines_before = lines_before
        self._swallowed_lines: tuple[int, int] | None = None
        # polars takes some names for patterns, so the columns are numbered until they are read.
        schema = {str(position): pl.String for position in range(len(dialect.names))}
        cells = self._quick_cells(list(schema))
        if cells is None:
            cells = pl.DataFrame(list(self._checked_rows()), schema=schema, orient="row")
        filled = FilledRows.of(cells)
        filled.cells.columns = list(dialect.names)
        super().__init__(filled.cells)
        self.tally = replace(filled.tally, swallowed_lines=self._swallowed_lines)
        self.file = Place(str(dialect.path))
        self.may_group_by_points = dialect.separator == ";"

    def place(self, row: int) -> Place | None:
        """Where a row stands in its file."""
        lines = (
            self._lines_before + before + 1
            for before, cells in _records(self._rows, self._dialect.separator)
            if len(self.names) == 1 or any(cell.strip() for cell in cells)
        )
        return Place(str(self._dialect.path), next(islice(lines, row, None), None))

    def name_row(self, row: int) -> str:
        """What a message calls a row."""
        is_later_part = self._lines_before > self._dialect.header_lines
        if is_later_part:
            return "this row"
        return super().name_row(row)

    def _quick_cells(self, names: Sequence[str]) -> pl.DataFrame | None:
        """The cells as polars reads them, or None if that reading cannot be vouched for."""
        separator = self._dialect.separator
        # Without a line end, polars overlooks an extra separator in the last row.
        ending = b"\n" if self._rows and not self._rows.endswith(b"\n") else b""
        text = b"".join([separator.join(names).encode(), b"\n", self._rows, ending])
        try:
            cells = pl.read_csv(text, separator=separator, infer_schema=False)
        except pl.exceptions.PolarsError:
            return None
        has_quotes = b'"' in text
        if cells.width != len(names) or (has_quotes and cells.height + 1 != text.count(b"\n")):
            return None
        # polars fills a short row with nulls. Counting the separators between cells shows if there was one.
        if cells[:, -1].has_nulls():
            between_cells = text.count(separator.encode())
            if has_quotes:
                within_cells = cells.select(pl.all().str.count_matches(separator, literal=True).sum())
                between_cells -= sum(within_cells.row(0))
            if between_cells != (cells.height + 1) * (cells.width - 1):
                return None
        return cells

    def _checked_rows(self) -> Iterator[list[str | None]]:
        """The rows by a slow, strict reading, which names the first that is wrong."""
        separator = self._dialect.separator
        width = len(self._dialect.names)
        try:
            for before, cells in _records(self._rows, separator, strict=True):
                if len(cells) == width:
                    if self._swallowed_lines is None:
                        self._swallowed_lines = _swallowed_lines(
                            cells, separator, self._lines_before + before + 1
                        )
                    yield [cell or None for cell in cells]
                elif any(cell.strip() for cell in cells):
                    message = f"this row has {counted(len(cells), 'cell')}, but the header has {width}"
                    hint = f"a cell that holds {separator!r} needs quotes, and nothing may follow the table"
                    raise error(message, self._line_after(before), hint)
                elif width == 1:
                    yield [None]
        except _UnmatchedQuotesError as failure:
            place = self._line_after(failure.lines_before)
            hint = 'close the quote, and write a quote inside a quoted cell as ""'
            raise error("the quotes in this row do not match", place, hint) from None

    def _line_after(self, lines: int) -> Place:
        return Place(str(self._dialect.path), self._lines_before + lines + 1)
