"""How people lay out a table, in a text file or on a sheet: a title, the header, empty rows and totals."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from fairlogic.language.diagnostics import Diagnostic, Place, counted, error, folded, warning
from fairlogic.language.printer import quoted

# How many rows are looked at to find the header, and how far down it may stand.
SNIFFED_ROWS = 50
_MOST_TITLE_ROWS = 20
_TOTALS = ("total", "totals", "grand total", "sum")


def header_position(records: Sequence[Sequence[str]]) -> int:
    """Which record is the header.

    A title or a note fills few cells, and the header nearly all that the rows below it have.
    """
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in records]
    widths = Counter(len(cells) for cells, count in zip(records, filled, strict=True) if count)
    if not widths:
        return 0
    most = min(widths.most_common(1)[0][0], max(filled))
    for position, cells in enumerate(records[:_MOST_TITLE_ROWS]):
        count = filled[position]
        # pandas leaves the first name empty.
        lacks_only_first = count > 0 and not cells[0].strip() and count == most - 1
        if count > most / 2 or lacks_only_first:
            is_header = count >= most - 1 or not any(filled[:position])
            if is_header:
                return position
            return 0
    return 0


def column_names(cells: Sequence[str], place: Place) -> list[str]:
    """The names in a header, with one made up for each empty cell."""
    if not any(cell.strip() for cell in cells):
        raise error("this file is empty", Place(place.file), "it needs a header row, then the data")
    names = [cell.strip() or f"column_{position}" for position, cell in enumerate(cells, 1)]
    for name, uses in Counter(names).items():
        if uses > 1:
            raise error(f"two columns are named {quoted(name)}", place, "rename one")
    return names


def title_warnings(records: Sequence[Sequence[str]], place: Place) -> list[Diagnostic]:
    """The warning for these records above the header, unless they are empty."""
    titles = [cell.strip() for cells in records for cell in cells if cell.strip()]
    if not titles:
        return []
    return [warning(f"skipped {quoted(titles[0][:60])} and all else above the header", place)]


@dataclass(frozen=True)
class RowTally:
    """What the warnings about a table's rows rest on. The tallies of its parts add up to its own."""

    empty_rows: int = 0
    # The first filled cell of the last row, if there is a row.
    last_label: str | None = None
    # The first and last line of the first row whose quotes seem to have swallowed other rows.
    swallowed_lines: tuple[int, int] | None = None

    def followed_by(self, later: RowTally) -> RowTally:
        """The tally of these rows and the next."""
        return RowTally(
            empty_rows=self.empty_rows + later.empty_rows,
            last_label=later.last_label or self.last_label,
            swallowed_lines=self.swallowed_lines or later.swallowed_lines,
        )

    def warnings(self, place: Place | None) -> list[Diagnostic]:
        """The warnings for a whole table. A row of totals stays, since it may be somebody's."""
        notes = []
        if self.empty_rows:
            notes.append(warning(f"skipped {counted(self.empty_rows, 'empty row')}", place))
        if self.swallowed_lines:
            first, last = self.swallowed_lines
            message = f"quotes join lines {first} to {last} into one row, though they look like separate rows"
            hint = f'if the opening quote in line {first} is part of the text, write the cell like """tall"'
            notes.append(warning(message, place, hint))
        if self.last_label and folded(self.last_label).rstrip(":") in _TOTALS:
            message = f"the last row begins with {quoted(self.last_label)}, and counts like any other"
            hint = "if it holds totals, delete it or leave it out with `where`"
            notes.append(warning(message, place, hint))
        return notes


@dataclass(frozen=True, eq=False)
class FilledRows:
    """A table of text without its empty rows. In a table of one column, an empty row is a missing value."""

    cells: pl.DataFrame
    tally: RowTally
    # Which of the rows were kept, unless all were.
    kept: pl.Series | None = None

    @staticmethod
    def of(cells: pl.DataFrame) -> FilledRows:
        """The rows of `cells` that hold more than spaces."""
        if cells.width == 1:
            return FilledRows(cells, RowTally())
        kept = None
        height = cells.height
        if not cells.select(_is_filled(pl.first()).all()).item():
            kept = cells.select(pl.any_horizontal(_is_filled(pl.all()))).to_series().arg_true()
            cells = cells[kept]
        last_row = cells.row(-1) if cells.height else ()
        labels = (cell.strip() for cell in last_row if cell and cell.strip())
        return FilledRows(cells, RowTally(height - cells.height, next(labels, None)), kept)

    def position(self, row: int) -> int:
        """Where a row stood before the empty ones were left out."""
        if self.kept is None:
            return row
        return int(self.kept[row])


def _is_filled(cells: pl.Expr) -> pl.Expr:
    return (cells.str.strip_chars_start().str.len_bytes() > 0).fill_null(False)
