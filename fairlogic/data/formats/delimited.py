"""Delimited text: its separator and header, where its rows end, and its cells as text."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from fairlogic.data.formats.layout import Header, Profile, Record, RowTally, header_position, sniffed
from fairlogic.data.stored import GridSource
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, InputError, Place, counted, error, refusal
from fairlogic.language.statements import Cells

_SEPARATORS = ",;\t|"
# A whole run of an odd number of quotes.
_ODD_QUOTES = re.compile(rb'"(?<!"")(?:"")*+(?!")')
_STRETCH_BYTES = 4096
# A comment, a footnote, a label with its value, or a line with no letter or digit.
_REMARK = re.compile(r"[#*(\u2020\u00a9]|\D+:\s|\W+$")
csv.field_size_limit(max(csv.field_size_limit(), 1 << 30))


@dataclass(frozen=True)
class Dialect:
    """The form of a delimited file. Its rows begin after `header_lines` lines."""

    path: Path
    separator: str
    names: Sequence[str]
    header_lines: int
    warnings: Sequence[Diagnostic]
    profiles: Sequence[Profile]

    @staticmethod
    def of(head: bytes, path: Path, cells: Cells) -> Dialect:
        """The dialect that the start of a file shows."""
        separators = _SEPARATORS
        skipped = 0
        if declared := re.match(rb"(?i)sep=([,;\t|])", head):
            separators = declared[1].decode()
            head = head.partition(b"\n")[2]
            skipped = 1
        trial = max(
            (_Splitting.of(head, separator, cells) for separator in separators), key=_Splitting.evenness
        )
        lines = [skipped + before + 1 for before in trial.lines_before]
        header = Header.of(trial.records, lines, str(path), cells)
        above = trial.records[: header.first_row]
        dialect = Dialect(
            path=path,
            separator=trial.separator,
            names=header.names,
            header_lines=skipped + sum(1 + "".join(record).count("\n") for record in above),
            warnings=header.warnings,
            profiles=header.profiles,
        )
        for record, line in zip(above, lines, strict=False):
            dialect.check_quotes(record, line)
        return dialect

    def check_quotes(self, record: Record, line: int) -> None:
        """Refuse a record, which begins on `line`, if a stray quote has drawn other rows into a cell."""
        for position, cell in enumerate(record):
            last_line = line + cell.count("\n")
            if last_line > line and self._holds_rows(cell, position):
                message = f"quotes join lines {line} to {last_line} into one row, but they look like rows"
                hint = (
                    f'if the opening quote in line {line} is part of the text, write the cell like """tall"; '
                    "if it is all one cell, save the table as xlsx or Parquet"
                )
                place = Place(str(self.path), line)
                raise InputError(refusal(Code.UNCLEAR_ROWS, message, place, hint, lines=[line, last_line]))
            line = last_line

    def _holds_rows(self, cell: str, position: int) -> bool:
        """Whether a cell of several lines has the end of one row, perhaps whole rows, and another's start."""
        lines = cell.split("\n")
        if len(self.names) == 1:
            return all(map(self.profiles[0].could_hold, lines))
        first, *middle, last = (line.split(self.separator) for line in lines)
        if len(first) < len(self.names) - position or len(last) <= position:
            return False
        pairs = [
            *zip(first[1:], self.profiles[position + 1 :], strict=False),
            *(pair for cells in middle for pair in zip(cells, self.profiles, strict=False)),
            *zip(last[:position], self.profiles, strict=False),
        ]
        telling = [(text, own) for text, own in pairs if text.strip() and (own.is_numeric or own.is_category)]
        if 2 * sum(profile.could_hold(text) for text, profile in telling) > len(telling):
            return True
        # Prose has a space after each comma, or words that the columns could not hold.
        is_spaced = all(part.startswith(" ") for part in cell.split(self.separator)[1:])
        is_wordy = any(own.rules_out(text) or len(text.split()) > own.most_words + 2 for text, own in telling)
        return not (is_spaced or is_wordy)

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

    def source(self, rows: bytes, lines_before: int) -> GridSource:
        """The source of some whole rows, which follow that many lines of the file."""
        return _DelimitedSource(self, rows, lines_before)


def _odd_quotes_backwards(text: bytes, end: int) -> Iterator[int]:
    """Where each odd run of quotes before `end` starts, from the last to the first."""
    while end := text.rfind(b'"', 0, end) + 1:
        # A stretch begins with a line, so it cuts no run in two.
        start = text.rfind(b"\n", 0, max(0, end - _STRETCH_BYTES)) + 1
        yield from reversed([run.start() for run in _ODD_QUOTES.finditer(text, start, end)])
        end = start


@dataclass(frozen=True)
class _Splitting:
    """The first records of a file as one separator splits them, and which of them is then the header."""

    separator: str
    records: Sequence[Sequence[str]]
    lines_before: Sequence[int]
    header: int

    @staticmethod
    def of(head: bytes, separator: str, cells: Cells) -> _Splitting:
        """The trial of one separator on the start of a file."""
        numbered = sniffed(_records(head, separator), lambda pair: any(pair[1])) or [(0, [])]
        records = [record for _, record in numbered]
        lines_before = [before for before, _ in numbered]
        return _Splitting(separator, records, lines_before, header=header_position(records, cells))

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


class _DelimitedSource(GridSource):
    """Some whole rows of a delimited file, or all."""

    def __init__(self, dialect: Dialect, rows: bytes, lines_before: int) -> None:
        self._dialect = dialect
        self._rows = rows
        self._lines_before = lines_before
        self._blank_lines = 0
        self._remarks = 0
        # polars takes some names for patterns, so the columns are numbered until they are read.
        schema = {str(position): pl.String for position in range(len(dialect.names))}
        lines: int | list[int] = lines_before + 1
        cells = self._quick_cells(list(schema))
        if cells is None:
            by_line = dict(self._checked_rows())
            lines = list(by_line)
            cells = pl.DataFrame(list(by_line.values()), schema=schema, orient="row")
        super().__init__(cells, dialect.names, str(dialect.path), lines)
        self.tally = RowTally(max(0, self.tally.empty_rows - self._blank_lines), self._remarks)
        self.may_group_by_points = dialect.separator == ";"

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

    def _checked_rows(self) -> Iterator[tuple[int, list[str | None]]]:
        """Each row with its line, by a slow, strict reading, which names the first that is wrong."""
        separator = self._dialect.separator
        width = len(self._dialect.names)
        try:
            for before, cells in _records(self._rows, separator, strict=True):
                line = self._lines_before + before + 1
                if len(cells) == width:
                    if "\n" in "".join(cells):
                        self._dialect.check_quotes(cells, line)
                    yield line, [cell or None for cell in cells]
                elif not any(cell.strip() for cell in cells):
                    self._blank_lines += 1
                    yield line, [None] * width
                elif self._is_remark(cells):
                    self._remarks += 1
                else:
                    message = f"this row has {counted(len(cells), 'cell')}, but the header has {width}"
                    hint = f"a cell that holds {separator!r} needs quotes, and nothing may follow the table"
                    raise error(message, self._line_after(before), hint)
        except _UnmatchedQuotesError as failure:
            place = self._line_after(failure.lines_before)
            hint = 'close the quote, and write a quote inside a quoted cell as ""'
            raise error("the quotes in this row do not match", place, hint) from None

    def _is_remark(self, cells: Record) -> bool:
        """Whether a line with too few cells is a remark, and no row that is cut short or wrongly split."""
        width = len(self._dialect.names)
        first = cells[0].strip()
        is_prose = all(cell.startswith(" ") for cell in cells[1:])
        is_split_otherwise = any(first.count(mark) >= width - 1 for mark in _SEPARATORS)
        if (2 * len(cells) > width and not is_prose) or is_split_otherwise or "\n" in "".join(cells):
            return False
        profile = self._dialect.profiles[0]
        words = len(first.split())
        # Among texts or long names, words alone may be a row that was cut short.
        is_sentence = profile.most_words < 3 and words > profile.most_words + 1 and words not in (2, width)
        return (is_sentence or _REMARK.match(first) is not None) and not profile.could_hold(first)

    def _line_after(self, lines: int) -> Place:
        return Place(str(self._dialect.path), self._lines_before + lines + 1)
