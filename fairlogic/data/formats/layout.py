"""How people lay out a table, in a text file or on a sheet: a title, the header, and empty rows."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from typing import TypeVar

from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import (
    Diagnostic,
    InputError,
    Place,
    counted,
    diagnose,
    error,
    folded,
    refusal,
)
from fairlogic.language.statements import Cells

Record = Sequence[str]

# How many rows are looked at to find the header, and how far down it may stand.
_SNIFFED_ROWS = 100
_MOST_TITLE_ROWS = 50
_Row = TypeVar("_Row")
# A number in any spelling, perhaps with a sign of currency or per cent. Python and polars both read this.
NUMBER = r"^\W{0,3}[0-9][0-9.,'\s\u2019]*(?:[eE][-+]?[0-9]+)?\W{0,3}$"
_NUMBER = re.compile(NUMBER)


def is_number(cell: str) -> bool:
    """Whether a cell spells a number, in any way."""
    return _NUMBER.match(cell) is not None


@dataclass(frozen=True, eq=False)
class Profile:
    """What some cells of a column are like. `counts` has the filled ones, in lower case."""

    counts: Counter[str]
    height: int

    @staticmethod
    def of_columns(records: Sequence[Record], width: int) -> list[Profile]:
        """The profile of each column, in those of the rows that are as wide as the table."""
        records = [record for record in records if len(record) == width]
        columns = list(zip([""] * width, *records, strict=True))
        profiles = [Profile(Counter(), len(records)) for _ in columns]
        for profile, cells in zip(profiles, columns, strict=True):
            for cell, uses in Counter(cells).items():
                if key := _key(cell):
                    profile.counts[key] += uses
        return profiles

    def uses(self, cell: str) -> int:
        """How many of its cells equal this one, in any letter case."""
        return self.counts[_key(cell)]

    @cached_property
    def filled(self) -> int:
        """How many cells are not blank."""
        return self.counts.total()

    @cached_property
    def is_numeric(self) -> bool:
        """Whether most of the filled cells are numbers."""
        return 2 * sum(uses for cell, uses in self.counts.items() if is_number(cell)) > self.filled

    @cached_property
    def is_category(self) -> bool:
        """Whether its values repeat, as names and amounts do not."""
        return 2 * sum(uses for uses in self.counts.values() if uses > 1) > self.filled

    @cached_property
    def most_words(self) -> int:
        """The number of words in its longest cell."""
        return max((len(cell.split()) for cell in self.counts), default=0)

    def could_hold(self, cell: str) -> bool:
        """Whether a cell is one of its values, or a number of about as many digits."""
        cell = _key(cell)
        if cell in self.counts:
            return True
        if not (self.is_numeric and is_number(cell)):
            return False
        return any(_whole_digits(cell) == _whole_digits(other) for other in self.counts)

    def rules_out(self, cell: str) -> bool:
        """Whether a cell is a word, where the column has numbers."""
        return (
            self.is_numeric and not is_number(cell.strip()) and not self.could_hold(cell) and _has_word(cell)
        )


def _key(cell: str) -> str:
    return cell.strip().casefold()


def _whole_digits(number: str) -> int:
    return len(number.partition(".")[0])


def _has_word(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def _filled(cells: Record) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]


def is_like_rows(cells: Record, profiles: Sequence[Profile]) -> bool:
    """Whether a record looks like one more row of the columns with these profiles."""
    pairs = [(cell, profile) for cell, profile in zip(cells, profiles, strict=False) if cell.strip()]
    if any(profile.rules_out(cell) for cell, profile in pairs):
        return False
    # A name is new in every row, so it tells nothing.
    telling = [(cell, profile) for cell, profile in pairs if profile.is_numeric or profile.is_category]
    fitting = sum(profile.could_hold(cell) for cell, profile in telling)
    return 2 * fitting > len(telling)


def named_by_policy(names: Iterable[str], cells: Cells) -> set[str]:
    """Those of the `names` that the policy has, folded."""
    return set(map(folded, names)) & set(map(folded, cells.policy_names))


def sniffed(rows: Iterable[_Row], is_filled: Callable[[_Row], bool], most: int = _SNIFFED_ROWS) -> list[_Row]:
    """The first rows: any empty ones, and then `most` more."""
    rest = iter(rows)
    first = []
    for row in rest:
        first.append(row)
        if is_filled(row):
            break
    return [*first, *islice(rest, most - 1)]


def header_position(records: Sequence[Record], cells: Cells) -> int:
    """Which record is the header: the one with most of the policy's names, or else the first wide one."""
    first_wide = _first_wide(records)
    ranks = [
        (len(named_by_policy(record, cells)), len(set(_filled(record))))
        for record in sniffed(records, any, _MOST_TITLE_ROWS)
    ]
    best = ranks.index(max(ranks))
    names, width = ranks[best]
    if names <= ranks[first_wide][0] and (not names or width <= ranks[first_wide][1]):
        return first_wide
    # A value may be spelled like a name of the policy.
    profiles = Profile.of_columns(records[best + 1 :], len(records[best]))
    is_a_value = any(
        named_by_policy([cell], cells) and profile.could_hold(cell)
        for cell, profile in zip(records[best], profiles, strict=True)
    )
    is_a_title = width == 1 and best < first_wide
    if is_a_value or is_a_title or not any(profile.filled for profile in profiles):
        return first_wide
    return best


def _first_wide(records: Sequence[Record]) -> int:
    """The first record that fills nearly as many cells as the rows do. A title or a note fills few."""
    filled = [len(_filled(cells)) for cells in records]
    widths = Counter(len(cells) for cells, own in zip(records, filled, strict=True) if own)
    if not widths:
        return 0
    width = widths.most_common(1)[0][0]
    most = min(width, max(filled))
    for position, cells in enumerate(sniffed(records, any, _MOST_TITLE_ROWS)):
        if not (own := filled[position]):
            continue
        # pandas leaves the first name empty.
        lacks_only_first = not cells[0].strip() and own == most - 1
        is_wide = own >= most - 1 or not any(filled[:position])
        # A filing may open with a shorter record about the sender.
        is_preface = len(cells) < width and any(is_number(cell.strip()) for cell in cells)
        if lacks_only_first or (own > most / 2 and is_wide and not is_preface):
            return position
    return 0


def distinct_names(names: Sequence[str]) -> list[str]:
    """The names, with `a.1`, `a.2`, … for each `a` after the first, as in pandas."""
    taken = set(names)
    distinct: dict[str, None] = {}
    for name in names:
        if name in distinct:
            numbered = (f"{name}.{number}" for number in count(1))
            distinct[next(new for new in numbered if new not in taken and new not in distinct)] = None
        else:
            distinct[name] = None
    return list(distinct)


@dataclass(frozen=True, eq=False)
class Header:
    """A table's names, which may repeat, and its first row's position among the records."""

    names: Sequence[str]
    first_row: int
    profiles: Sequence[Profile]
    warnings: Sequence[Diagnostic]

    @staticmethod
    def of(records: Sequence[Record], lines: Sequence[int], file: str, cells: Cells) -> Header:
        """The header of a table that begins with these records, which stand on these `lines`."""
        if not any(map(_filled, records)):
            raise error("this file is empty", Place(file), "it needs a header row, then the data")
        if cells.columns:
            return _declared_header(records, lines, file, cells.columns)
        position = header_position(records, cells)
        header = records[position]
        below = [record for record in records[position + 1 :] if _filled(record) and record != header]
        profiles = Profile.of_columns(below, len(header))
        place = Place(file, lines[position])
        if _is_no_header(header, profiles, cells):
            raise _no_header(len(header), place)
        if (above := _first_person(records[:position], profiles)) is not None:
            message = "this row stands above the header, but looks like a row of the table"
            hint = "move it below the header, or delete it"
            raise InputError(refusal(Code.UNCLEAR_ROWS, message, Place(file, lines[above]), hint))
        names = [cell.strip() or f"column_{number}" for number, cell in enumerate(header, 1)]
        return Header(names, position + 1, profiles, _title_notes(records[:position], place))


def _declared_header(records: Sequence[Record], lines: Sequence[int], file: str, names: Record) -> Header:
    """The header that `columns` gives. It takes the place of any that the file has."""
    position = _first_wide(records)
    if len(records[position]) != len(names):
        message = f"this row has {counted(len(records[position]), 'cell')}, but `columns` names {len(names)}"
        raise error(message, Place(file, lines[position]), "name every column, from left to right")
    profiles = Profile.of_columns([record for record in records[position + 1 :] if record], len(names))
    has_header = 2 * len(set(map(folded, records[position])) & set(map(folded, names))) > len(names)
    if has_header:
        if list(map(folded, records[position])) != list(map(folded, names)):
            message = "this file has a header, and it differs from what `columns` says"
            raise error(message, Place(file, lines[position]), "leave out `columns`")
        return Header.of(records, lines, file, Cells(policy_names=frozenset(names)))
    # With no header to mark the start, a row with blanks must not pass for a title.
    if (above := _first_person(records[:position], profiles)) is not None:
        position = above
    return Header(names, position, profiles, _title_notes(records[:position], Place(file)))


def _first_person(records: Sequence[Record], profiles: Sequence[Profile]) -> int | None:
    """Which of the records above a table is first to look like one of its rows, if any does."""
    wide = {at: record for at, record in enumerate(records) if len(record) == len(profiles)}
    full = [at for at, record in wide.items() if len(_filled(record)) == len(profiles) > 1]
    # In sorted rows, these may have other values than those below. But details never repeat theirs.
    repeats = any(own.is_category for own in Profile.of_columns([records[at] for at in full], len(profiles)))
    if len(full) > 4 and repeats:
        return full[0]
    return next((at for at, record in wide.items() if _is_somebody(record, profiles)), None)


def _is_somebody(record: Record, profiles: Sequence[Profile]) -> bool:
    """Whether a record has the values of a row, and is no title."""
    has_category = any(
        profile.is_category and len(profile.counts) > 1 and profile.uses(cell)
        for cell, profile in zip(record, profiles, strict=True)
    )
    if len(_filled(record)) < len(record):
        return has_category and is_like_rows(record, profiles)
    is_label = record[0].rstrip().endswith(":")
    return not is_label and (has_category or is_like_rows(record, profiles))


def _is_no_header(record: Record, profiles: Sequence[Profile], cells: Cells) -> bool:
    # Columns may be named by years, or numbered as pandas does.
    numbers = [int(cell) if cell.isdecimal() and len(cell) < 5 else None for cell in _filled(record)]
    run = [number for number in numbers if number is not None]
    is_run = len(run) > 1 and run == list(range(run[0], run[-1] + 1)) == numbers[-len(run) :]
    is_numbered = is_run or numbers == [0]
    return not is_numbered and not named_by_policy(record, cells) and is_like_rows(record, profiles)


def _no_header(width: int, place: Place) -> InputError:
    names = [f"c{number}" for number in range(1, width + 1)]
    message = "this table has no header: its first row looks like the others"
    hint = f"after the data's path, write   columns {', '.join(names)}   with your own names"
    return InputError(refusal(Code.NO_HEADER, message, place, hint, columns=names))


def _title_notes(records: Sequence[Record], place: Place) -> list[Diagnostic]:
    """The note for these records above the table. It quotes none, since a title may name somebody."""
    rows = sum(bool(_filled(record)) for record in records)
    if not rows:
        return []
    message = f"skipped {counted(rows, 'row')} above the header"
    return [diagnose(Code.SKIPPED_ROWS, message, place, kind="title", rows=rows)]


@dataclass(frozen=True)
class RowTally:
    """The rows that a reader skipped. The tallies of a table's parts add up to its own."""

    empty_rows: int = 0
    remarks: int = 0

    def followed_by(self, later: RowTally) -> RowTally:
        """The tally of these rows and the next."""
        return RowTally(self.empty_rows + later.empty_rows, self.remarks + later.remarks)

    def warnings(self, place: Place | None) -> list[Diagnostic]:
        """The notes for a whole table."""
        kinds = {"empty row": self.empty_rows, "remark": self.remarks}
        return [skipped_note(rows, kind, place) for kind, rows in kinds.items() if rows]


def skipped_note(rows: int, kind: str, place: Place | None) -> Diagnostic:
    """The note for skipped rows of one kind, such as "empty row"."""
    return diagnose(Code.SKIPPED_ROWS, f"skipped {counted(rows, kind)}", place, kind=kind, rows=rows)
