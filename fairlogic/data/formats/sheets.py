"""The table in a workbook: which sheets hold it, and its rows on each."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from pathlib import Path

import polars as pl

from fairlogic.data.extra_rows import people_of
from fairlogic.data.formats.layout import (
    Header,
    Profile,
    header_position,
    is_like_rows,
    named_by_policy,
    skipped_note,
    sniffed,
)
from fairlogic.data.formats.sheet_extents import cell_name
from fairlogic.data.formats.workbooks import SheetCells, Workbook, opened
from fairlogic.data.sources import TableSource
from fairlogic.data.stored import GridSource
from fairlogic.data.texts import synonyms
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import (
    Diagnostic,
    InputError,
    Place,
    counted,
    diagnose,
    error,
    folded,
    listing,
    refusal,
)
from fairlogic.language.printer import column_name, quoted
from fairlogic.language.statements import Cells

# A sheet with a far cell cannot be loaded. With no more cells than this, it is taken for notes.
_MOST_CELLS_OF_NOTES = 20
_FEWEST_PEOPLE = 5


def read_workbook(path: Path, cells: Cells) -> TableSource:
    """The source of the sheets that `cells` names, one below another, or else of the one with the table."""
    place = Place(str(path))
    if len(set(cells.sheets)) < len(cells.sheets):
        raise error("a sheet is named twice, so its rows would count twice", place)
    with opened(path) as book:
        for name in cells.sheets:
            book.check_has(name)
        if cells.sheets:
            return _stacked([_Sheet(book, name, cells) for name in cells.sheets], place, cells)
        choice = _Choice(book, cells, place)
        if len(choice.visible) > 1:
            message = f"the sheets {listing(map(quoted, choice.visible))} all seem to list people"
            hint = (
                f"to read them as one table, write   {_option(choice.visible)}   after the path, or name one"
            )
            raise InputError(refusal(Code.SEVERAL_SHEETS, message, place, hint, sheets=choice.visible))
        source = choice.best.people(place, cells)
    source.warnings[:0] = choice.notes()
    if choice.others:
        source.elsewhere = f'{choice.summary}: choose another with   sheet "name"   after the path'
    return source


def sheets_with_people(path: Path) -> list[str]:
    """The visible sheets that hold a workbook's main table. There are none if it has only one sheet."""
    with opened(path) as book:
        choice = _Choice(book, Cells(), Place(str(path)))
        return choice.visible if choice.others else []


def _option(sheets: Sequence[str]) -> str:
    return f"sheet {', '.join(map(quoted, sheets))}"


class _Sheet:
    """A sheet, with what its first rows show."""

    def __init__(self, book: Workbook, name: str, cells: Cells) -> None:
        self.name = name
        self.is_hidden = book.is_hidden(name)
        self.grid = _with_merges_filled(book.grid(name))
        self._awaits_calculation = book.awaits_calculation()
        rows = ([cell or "" for cell in row] for row in self.grid.cells.iter_rows())
        self.records = sniffed(rows, any) or [[]]
        self._position = header_position(self.records, cells)
        self.header = self.records[self._position]
        self.names = set(filter(None, map(folded, self.header)))
        self.policy_columns = named_by_policy(self.header, cells)
        # A list of the columns, as on a cover sheet, has the policy's names one below another.
        self.has_header_on_top = self._position == header_position(self.records, Cells())

    @cached_property
    def body(self) -> list[Sequence[str]]:
        """The first rows below the header."""
        return [record for record in self.records[self._position + 1 :] if any(record)]

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        """What the first rows of each column are like, by its folded name."""
        return dict(
            zip(map(folded, self.header), Profile.of_columns(self.body, len(self.header)), strict=True)
        )

    def rank(self) -> tuple[bool, int, bool, int]:
        """A key that is greatest for the sheet with the table."""
        size = self.grid.cells.height * len(self.names)
        return bool(self.body), len(self.policy_columns), self.has_header_on_top, size

    def has_people_like(self, best: _Sheet) -> bool:
        """Whether it has the columns that are needed of `best`, or rows like its rows under other names."""
        if self.is_hidden and self._lists_choices_of(best):
            return False
        if self._has_people_with_a_column_of(best):
            return True
        needed = best.policy_columns or best.names
        shares_names = 2 * len(self.names & best.names) > len(best.names)
        if needed <= self.names or (len(self.policy_columns) == len(needed) > 1):
            return bool(self.body) and (self.has_header_on_top or shares_names)
        profiles = Profile.of_columns(best.body, len(best.header))
        lacking = needed - self.names
        renamed = [own for name, own in zip(best.header, profiles, strict=True) if folded(name) in lacking]
        if len(needed) > 1 and all(map(self._has_values_of, renamed)):
            return True
        if len(self.header) != len(best.header):
            return False
        rows = self.body or [self.header]
        # All the men may be on one sheet, so a column of one value rules nothing out.
        telling = [
            position
            for position, own in enumerate(profiles)
            if len(own.counts) > 1 or own.is_numeric or len(profiles) == 1
        ]
        alike = [is_like_rows([row[at] for at in telling], [profiles[at] for at in telling]) for row in rows]
        return 2 * sum(alike) > len(alike)

    def _lists_choices_of(self, best: _Sheet) -> bool:
        """Whether it lists the values of some categories of `best` once each, as for drop-down lists."""
        shared = self.names & best.names
        is_distinct = all(len(own.counts) == own.filled for own in self.profiles.values())
        are_categories = all(best.profiles[name].is_category for name in shared)
        return bool(shared) and len(self.body) > 1 and is_distinct and are_categories

    def _has_people_with_a_column_of(self, best: _Sheet) -> bool:
        """Whether its rows are people with a category that the policy reads, under that name or another."""
        categories = {name: own for name, own in self.profiles.items() if own.is_category}
        read = {name: own for name, own in best.profiles.items() if name in best.policy_columns}
        is_shared = bool(categories.keys() & read.keys()) or any(
            _are_alike(own, other) for own in categories.values() for other in read.values()
        )
        # A table to look values up in has a row for each value of a category.
        is_lookup = any(best.profiles[name].is_category for name in (self.names & best.names) - {*categories})
        if not is_shared or is_lookup or len(self.body) < _FEWEST_PEOPLE:
            return False
        # A summary has a row for each combination of its categories, which are words or periods.
        words = [name for name, own in categories.items() if not own.is_numeric]
        return not (self._is_summary_by(words) or self._is_summary_by(list(categories)))

    def _is_summary_by(self, names: Sequence[str]) -> bool:
        positions = [list(map(folded, self.header)).index(name) for name in names]
        kinds = {tuple(row[at] for at in positions) for row in self.body}
        combinations = math.prod(len(self.profiles[name].counts) for name in names)
        return len(kinds) == len(self.body) and combinations <= 2 * len(kinds)

    def _has_values_of(self, category: Profile) -> bool:
        """Whether some column, whatever its name, mostly has the words of this category."""
        return not category.is_numeric and any(
            own.is_category and 2 * sum(own.uses(word) for word in category.counts) > own.filled
            for own in Profile.of_columns(self.body, len(self.header))
        )

    def people(self, place: Place, cells: Cells) -> _SheetSource:
        """The source of its people."""
        header = Header.of(self.records, range(1, len(self.records) + 1), place.file, cells)
        source = _SheetSource(self.grid, header, place.file, cells)
        people_of(source, cells)
        source.check_cells(self.name, self._awaits_calculation)
        return source


def _are_alike(first: Profile, second: Profile) -> bool:
    """Whether most cells of `first` have a word of the category `second`. Yes and no answer any question."""
    if first.is_numeric or not second.is_category or second.counts.keys() & {"yes", "no", "y", "n", "true"}:
        return False
    words = set(second.counts)
    words.update(*(same for same in synonyms(sorted({*first.counts, *words})) if words & set(same)))
    return 2 * sum(map(first.uses, words)) > first.filled


class _Choice:
    """Which sheets hold a workbook's table."""

    def __init__(self, book: Workbook, cells: Cells, place: Place) -> None:
        self._place = place
        filled = book.filled_sheets()
        names = [
            name
            for name in filled
            if len(filled) == 1 or not book.is_sparse(name) or book.extent(name).filled > _MOST_CELLS_OF_NOTES
        ]
        sheets = [_Sheet(book, name, cells) for name in names or filled]
        if not sheets:
            raise error("this file is empty", place, "it needs a header row, then the data")
        shown = [sheet for sheet in sheets if not sheet.is_hidden]
        if not shown:
            raise error(
                "every sheet with cells is hidden", place, f"write   {_option(names[:1])}   after the path"
            )
        self.best = max(shown, key=_Sheet.rank)
        with_people = [sheet for sheet in sheets if sheet is self.best or sheet.has_people_like(self.best)]
        self.visible = [sheet.name for sheet in with_people if not sheet.is_hidden]
        self.hidden = [sheet.name for sheet in with_people if sheet.is_hidden]
        self.others = [name for name in filled if name != self.best.name]
        self.summary = f"read the sheet {quoted(self.best.name)}, and not {listing(map(quoted, self.others))}"

    def notes(self) -> list[Diagnostic]:
        """What there is to say of the sheets that are not read."""
        if self.hidden:
            message = f"the hidden sheet {listing(map(quoted, self.hidden))} seems to list people too"
            hint = (
                f"after the path, write   {_option(self.visible)}   to leave it out, "
                f"or   {_option([*self.visible, *self.hidden])}   to count it"
            )
            return [diagnose(Code.HIDDEN_SHEET, message, self._place, hint, sheets=self.hidden)]
        if self.others:
            return [diagnose(Code.SHEET_CHOSEN, self.summary, self._place, sheet=self.best.name)]
        return []


def _with_merges_filled(grid: SheetCells) -> SheetCells:
    """The grid with a merged cell's value in each row that it spans, unless that row is empty."""
    tall = [merge for merge in grid.extent.merges if merge.bottom > merge.top]
    if not tall:
        return grid
    is_filled = grid.cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_list()
    origins = {name: list(range(grid.cells.height)) for name in {str(merge.left) for merge in tall}}
    for merge in tall:
        for row in range(merge.top, min(merge.bottom, grid.cells.height)):
            if is_filled[row]:
                origins[str(merge.left)][row] = merge.top - 1
    filled = [grid.cells[name].gather(rows) for name, rows in origins.items() if name in grid.cells.columns]
    return replace(grid, cells=grid.cells.with_columns(filled))


def _total_rows(grid: SheetCells, header: Header, cells: Cells) -> list[int]:
    """The rows with a formula that sums its column, but for people who stand beside another block's sum.

    A column is of such a block if the policy does not read it, and it ends above the last person or an empty
    column parts it from the policy's.
    """
    if not grid.extent.totals:
        return []
    names = dict(zip(map(int, grid.cells.columns), header.names, strict=True))
    filled = {
        column: set(own.is_not_null().arg_true() + header.first_row + 1)
        for column, own in zip(names, grid.cells.slice(header.first_row), strict=True)
    }
    read = {column for column, name in names.items() if named_by_policy([name], cells)}
    # With no policy yet, the fullest column stands for the table.
    read = read or set(sorted(filled, key=lambda column: -len(filled[column]))[:1])
    people = {row for column in read for row in filled[column]}
    last = max(people, default=0)
    blocks = (set(run) for has_cells, run in groupby(filled, lambda own: bool(filled[own])) if has_cells)
    own = read | {
        column for block in blocks if block & read for column in block if max(filled[column]) >= last
    }
    totals = grid.extent.totals.items()
    return sorted({row for column, rows in totals for row in (rows if column in own else rows - people)})


class _SheetSource(GridSource):
    """The table on a sheet."""

    def __init__(self, grid: SheetCells, header: Header, file: str, cells: Cells) -> None:
        super().__init__(grid.cells.slice(header.first_row), header.names, file, header.first_row + 1)
        self._extent = grid.extent
        self._first_line = header.first_row + 1
        self._columns = dict(zip(map(int, grid.cells.columns), self.names, strict=True))
        self._unreadable: dict[str, Diagnostic] = {}
        self.warnings = [*header.warnings, *self.tally.warnings(self.file)]
        reals = grid.is_real.slice(header.first_row).get_columns()
        self.stored_reals = frozenset(name for name, own in zip(self.names, reals, strict=True) if own.any())
        self._total_rows = _total_rows(grid, header, cells)
        is_total = self._all_lines().is_in(self._total_rows)
        # A formula that most rows have is no total.
        if 0 < 2 * is_total.sum() < self.height:
            self.keep((~is_total).arg_true())
            self.warnings.append(skipped_note(int(is_total.sum()), "summary row", self.file))

    def _all_lines(self) -> pl.Series:
        positions = pl.int_range(self.height, eager=True) if self.kept is None else self.kept.cast(pl.Int64)
        return positions + self._first_line

    def as_laid_out(self, names: Sequence[str]) -> pl.DataFrame:
        """As `stored`, with the empty rows in their places."""
        frame = super().as_laid_out(names)
        lines = pl.int_range(frame.height, eager=True) + self._first_line
        return frame.filter(lines.is_in(self._all_lines().implode()) | ~lines.is_in(self._total_rows))

    def check_cells(self, sheet: str, awaits_calculation: bool) -> None:
        """Mark the columns whose cells do not hold what they show, and note the hidden rows."""
        lines = set(self._all_lines())
        where = f"of the sheet {quoted(sheet)}"
        for merge in self._extent.merges:
            if not lines.isdisjoint(range(merge.top, merge.bottom + 1)):
                message = (
                    f"the cells {merge} {where} are merged, so it is unclear which column they belong to"
                )
                hint = "unmerge them, and fill in each one"
                for column in range(merge.left + 1, merge.right + 1):
                    self._mark(column, message, hint)
        for column, by_line in self._extent.formulas.items():
            values = {line: value for line, value in by_line.items() if line in lines}
            lacking = [line for line, value in values.items() if value is None]
            # A library that cannot calculate stores 0 or nothing for every formula.
            if awaits_calculation and set(values.values()) <= {"0", "", None}:
                lacking = list(values)
            if lacking:
                message = f"the formula in {cell_name(lacking[0], column)} {where} was never calculated"
                self._mark(column, message, "open the workbook in a spreadsheet, recalculate it, and save it")
        needed = [found for name, found in self._unreadable.items() if named_by_policy([name], self.cells)]
        if needed:
            raise InputError(*needed)
        if hidden := len(lines & self._extent.hidden_rows):
            message = f"{counted(hidden, 'hidden or filtered row')} counted like the others"
            self.warnings.append(diagnose(Code.HIDDEN_ROWS, message, self.file, rows=hidden))

    def _mark(self, column: int, message: str, hint: str) -> None:
        if name := self._columns.get(column):
            found = refusal(
                Code.UNCLEAR_CELLS, f"in {column_name(name)}, {message}", self.file, hint, column=name
            )
            self._unreadable.setdefault(name, found)

    def original(self, name: str) -> pl.Series:
        """The column as the user has it."""
        if name in self._unreadable:
            raise InputError(self._unreadable[name])
        return super().original(name)

    @property
    def readable_names(self) -> list[str]:
        """The columns whose cells hold what they show."""
        return [name for name in self.names if name not in self._unreadable]


def _stacked(sheets: Sequence[_Sheet], place: Place, cells: Cells) -> TableSource:
    first, *later = sheets
    sources = {first.name: first.people(place, cells)}
    for sheet in later:
        # A sheet that goes on where another ends may have no header of its own.
        goes_on = (
            not cells.columns and not sheet.names & first.names and len(sheet.header) == len(first.header)
        )
        is_headless = goes_on and is_like_rows(
            sheet.header, Profile.of_columns(sheet.body + first.body, len(first.header))
        )
        own = replace(cells, columns=tuple(sources[first.name].names)) if is_headless else cells
        sources[sheet.name] = sheet.people(place, own)
    return _StackedSheets(sources, place, cells) if later else sources[first.name]


class _StackedSheets(TableSource):
    """The tables on several sheets, one below another. It has the columns that all have, in any order."""

    holds_only_text = True

    def __init__(self, sheets: Mapping[str, _SheetSource], place: Place, cells: Cells) -> None:
        first, *_ = sheets
        spellings = {
            sheet: {folded(name): name for name in own.readable_names} for sheet, own in sheets.items()
        }
        for sheet, own in spellings.items():
            if differing := sorted(named_by_policy(set(own) ^ set(spellings[first]), cells)):
                message = (
                    f"the sheets {quoted(first)} and {quoted(sheet)} have different columns: "
                    f"only one has {listing(map(quoted, differing))}"
                )
                raise error(message, place, "give the sheets the same header")
        columns = {
            name: pl.concat(
                own.original(name if name in own.names else spellings[sheet][folded(name)])
                for sheet, own in sheets.items()
            )
            for name in sheets[first].readable_names
            if all(folded(name) in own for own in spellings.values())
        }
        super().__init__(pl.DataFrame(columns))
        self._sheets = sheets
        self.cells = cells
        self.file = place
        self.elsewhere = "only the columns that every sheet has are read"
        self.warnings = [
            replace(note, message=f"on the sheet {quoted(sheet)}, {note.message}")
            for sheet, source in sheets.items()
            for note in source.warnings
        ]
        reals = {folded(name) for source in sheets.values() for name in source.stored_reals}
        self.stored_reals = frozenset(name for name in columns if folded(name) in reals)

    def place(self, row: int) -> Place | None:
        """Where a row stands, with its sheet after the file's name."""
        for sheet, source in self._sheets.items():
            if row < source.height and (place := source.place(row)):
                return replace(place, file=f"{place.file} (sheet {quoted(sheet)})")
            row -= source.height
        return self.file
