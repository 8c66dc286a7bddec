"""Where a table's columns come from, and how their cells are typed when they are first used."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import polars as pl

from fairlogic.data import spellings
from fairlogic.data.dates import DateForm
from fairlogic.data.formats.layout import RowTally
from fairlogic.data.snapshots import Snapshot
from fairlogic.language.diagnostics import Diagnostic, Place, error, listing, warning
from fairlogic.language.printer import column_name, quoted
from fairlogic.language.statements import Cells

FrameKind = Literal["pandas", "polars", "arrow"]

LIKELY_MARKERS = (
    "?",
    "NA",
    "N/A",
    "n/a",
    "na",
    "#N/A",
    "NULL",
    "null",
    "None",
    "nan",
    "NaN",
    "-",
    "--",
    ".",
    "\\N",
)
_LIKELY_NUMBERS = (-999, -9999)
# How much of a file is looked at for its decimal mark.
FIRST_ROWS = 1000
_FIRST_COLUMNS = 200


class TableSource:
    """Columns already in a polars frame. Subclasses read files and other kinds of frame."""

    holds_only_text = False
    frame_kind: FrameKind = "pandas"
    is_pandas_frame = False
    is_made_up = False
    # With semicolons between the cells, 1.234 may well be a thousand and more.
    may_group_by_points = False
    # The columns with fractions that the file stores as numbers, so that a point in them is a decimal point.
    stored_reals: frozenset[str] = frozenset()
    tally = RowTally()
    snapshot: Snapshot | None = None
    cells = Cells()
    file: Place | None = None
    elsewhere: str | None = None
    # For a part of a table: the rows before it, and how many equal rows each of its own stands for.
    first_row = 0
    repeats: pl.Series | None = None

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame
        self.names: Sequence[str] = frame.columns
        self.height: int = frame.height
        self.warnings: list[Diagnostic] = []
        self.spellings: dict[str, str | None] = {}
        self.date_forms: dict[str, DateForm] = {}
        # For a column that stays text because it could be read in two ways: how to say which.
        self.ambiguities: dict[str, str] = {}

    def check_unchanged(self) -> None:
        """Raise an `InputError` if the data is no longer what it was when it was opened."""
        if self.snapshot is not None:
            self.snapshot.check()

    def people(self, rows: pl.Series | None = None) -> int:
        """How many rows of the data these stand for."""
        if rows is None:
            if self.repeats is None:
                return self.height
            return int(self.repeats.sum())
        if self.repeats is None:
            return rows.len()
        return int(self.repeats.gather(rows).sum())

    def original(self, name: str) -> pl.Series:
        """The column as the user has it, to be written out again."""
        return self._frame.get_column(name)

    def read(self, name: str) -> pl.Series:
        """The column as the policy reads it."""
        # Renamed, since polars takes a name such as `^x$` for a pattern.
        return self.typed(self.original(name).alias("value"), name).alias(name)

    def typed(self, original: pl.Series, name: str) -> pl.Series:
        """The values that a column's cells spell. Its first use settles the spelling, and warns."""
        cells = self.cleaned(original, name)
        is_first_use = name not in self.spellings
        if is_first_use:
            self.spellings[name] = self._spelling(original, cells, name)
        # A part may have no filled cell in this column.
        if self.spellings[name] is not None and cells.dtype != pl.Null:
            cells = _normalised(spellings.spelled_out(self.spellings[name], cells), name)
        if is_first_use:
            self._warn_of_markers(cells, name)
        return cells

    def spelling(self, name: str) -> str | None:
        """How the column's text is read, with no word about it if the column is never used."""
        original = self.original(name).alias("value")
        if original.dtype not in (pl.String, pl.Categorical):
            return None
        warnings_before = len(self.warnings)
        spelling = self._spelling(original, self.cleaned(original, name), name)
        del self.warnings[warnings_before:]
        return spelling

    def date_form(self, name: str) -> DateForm:
        """The kinds of date that a column has, with no word about it if the column is never used."""
        original = self.original(name).alias("value")
        if original.dtype not in (pl.String, pl.Categorical, pl.Enum, pl.Date, pl.Datetime):
            return DateForm(has_strays=True)
        cells = self.cleaned(original, name)
        return DateForm.of(spellings.spelled_out(self.spelling(name), cells))

    def cleaned(self, cells: pl.Series, name: str = "") -> pl.Series:
        """The cells with what is declared missing made null. A file's text loses its outer spaces."""
        if self.holds_only_text:
            cells = tidy_text(cells)
        cells = _normalised(cells, name)
        if not self.cells.missing or cells.dtype in (pl.Null, pl.Boolean):
            return cells
        texts = pl.Series([marker.strip() for marker in self.cells.missing])
        numbers = texts.cast(pl.Float64, strict=False).drop_nulls()
        is_marked = cells.cast(pl.Float64, strict=False).is_in(numbers.implode()).fill_null(False)
        if cells.dtype == pl.String:
            is_marked |= cells.str.strip_chars().is_in(texts.implode()).fill_null(False)
        return _normalised(cells.clone().scatter(is_marked.arg_true(), None), name)

    def _spelling(self, original: pl.Series, cells: pl.Series, name: str) -> str | None:
        """The spelling that fits all the cells, or None for text.

        A frame's text stays text, unless only its markers kept it from being numbers.
        """
        was_marked = bool(self.cells.missing) and cells.null_count() > original.null_count()
        if cells.dtype != pl.String or not (self.holds_only_text or was_marked):
            return None

        def decimal_mark() -> str | None:
            if name in self.stored_reals:
                return "."
            return self.decimal_mark

        distinct = cells.drop_nulls().unique(maintain_order=True)
        spelling, self.ambiguities[name] = spellings.choose(distinct, decimal_mark, self.cells.dates)
        if spelling is None:
            return None
        self._warn_of_spelling(spellings.SPELLINGS[spelling], distinct, name)
        is_in_doubt = spelling == "real" and self.may_group_by_points and spellings.fits(", whole", distinct)
        if is_in_doubt and not decimal_mark():
            message = f"read the points in {column_name(name)} as decimal points"
            hint = 'if they mark thousands, write   decimal ","   after the path'
            self.warnings.append(warning(message, self.file, hint))
        return spelling

    @cached_property
    def decimal_mark(self) -> str | None:
        """The decimal mark that is declared, or else the only one that the file's first rows show."""
        if self.cells.decimal or not self.holds_only_text:
            return self.cells.decimal
        marks = set()
        for column in self.first_rows().get_columns()[:_FIRST_COLUMNS]:
            cells = self.cleaned(column.alias("value"))
            if cells.dtype == pl.String and (mark := spellings.decimal_mark(cells.drop_nulls())):
                marks.add(mark)
        if len(marks) != 1:
            return None
        return marks.pop()

    def first_rows(self) -> pl.DataFrame:
        """The first rows of a file of text, with all its columns."""
        return self._frame.head(FIRST_ROWS)

    def _warn_of_spelling(self, spelling: spellings.Spelling, distinct: pl.Series, name: str) -> None:
        declared = self.cells.dates if "dates" in spelling.note else self.cells.decimal
        if declared or not spelling.note:
            return
        example = distinct.filter(spelling.read(distinct).cast(pl.String) != distinct).head(1)
        for text, value in zip(example, spelling.read(example), strict=True):
            message = f"read {column_name(name)} as {spelling.note}: {quoted(text)} is {value}"
            self.warnings.append(warning(message, self.file))

    def _warn_of_markers(self, cells: pl.Series, name: str) -> None:
        likely = []
        if cells.dtype == pl.String:
            likely = cells.filter(cells.is_in(LIKELY_MARKERS)).unique().sort().to_list()
        elif cells.dtype.is_numeric():
            likely = [str(number) for number in _LIKELY_NUMBERS if cells.min() == number]
        if likely:
            markers = ", ".join(map(quoted, likely))
            message = f"{column_name(name)} holds {markers}, which counts as a value"
            hint = f"if that means missing, write   missing {markers}   after the data's path"
            self.warnings.append(warning(message, self.file, hint))

    def place(self, row: int) -> Place | None:
        """Where a row stands in its file."""
        return self.file

    def name_row(self, row: int) -> str:
        """What a message calls a row."""
        return f"row {self.first_row + row + 1}"

    def own_frame(self, names: Sequence[str], rows: pl.Series | None) -> Any:
        """These columns and rows of the user's own frame. None if the table is no frame."""
        return None

    def empty_frame(self) -> Any:
        """The user's own frame without its rows. None if the table is no frame."""
        return None

    def label(self, name: str) -> Hashable:
        """A column's name in the user's own frame, where it need not be text."""
        return name

    def pandas_dtype(self, name: str) -> Any:
        """A column's type in pandas, where its cells alone do not tell it. Otherwise None."""
        return None

    def objects(self, name: str) -> Mapping[str, Any]:
        """The Python objects that `original` gives as their text."""
        return {}

    def nones(self, name: str) -> pl.Series | None:
        """For a pandas column of objects with missing cells: which are None, which is not NaN to a model."""
        return None

    def like_native(self, frame: pl.DataFrame) -> Any:
        """A result in the user's own kind of frame. For a file, that kind is pandas."""
        return frame.to_pandas()


class MadeUpSource(TableSource):
    """Inputs that a search or a sampler made, in values as the policy reads them."""

    is_made_up = True

    def read(self, name: str) -> pl.Series:
        """The column as the policy reads it."""
        return self.original(name)

    def name_row(self, row: int) -> str:
        """What a message calls a row."""
        cells = self._frame.select(pl.exclude(pl.Struct)).row(row, named=True)
        return f"the input {listing((f'{name} = {cell!r:.40}' for name, cell in cells.items()), 20)}"


def tidy_text(cells: pl.Series) -> pl.Series:
    """Text without its outer spaces, and with each accented letter in one Unicode form."""
    cells = cells.str.strip_chars()
    is_ascii = cells.str.len_bytes().sum() == cells.str.len_chars().sum()
    if is_ascii:
        return cells
    return cells.str.normalize("NFC")


def _narrowed(integers: pl.Series) -> pl.Series:
    """As Int64, or as text if an id is too long for that."""
    narrowed = integers.cast(pl.Int64, strict=False)
    if narrowed.null_count() == integers.null_count():
        return narrowed
    return integers.cast(pl.String)


def _normalised(series: pl.Series, name: str) -> pl.Series:
    """As Int64, Float64, Boolean, String or Null, with NaN and empty text made null."""
    dtype = series.dtype
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
        raise error(
            f"the column {quoted(name)} holds {dtype}", hint="use numbers, text, truth values or dates"
        )
    if dtype.is_integer():
        series = _narrowed(series)
    elif dtype.is_numeric():
        # By way of its digits, a 32-bit 0.1 equals the 0.1 of a rule file, as it would from a CSV.
        if dtype != pl.Float64:
            series = series.cast(pl.String)
        series = series.cast(pl.Float64).fill_nan(None)
    elif dtype != pl.Boolean:
        series = series.cast(pl.String)
        if dtype == pl.Datetime:
            series = series.str.replace(r"\.0+$", "").str.strip_suffix(" 00:00:00")
        if series.str.len_bytes().min() == 0:
            series = series.replace("", None)
    if series.null_count() == series.len():
        return pl.repeat(None, series.len(), dtype=pl.Null, eager=True)
    return series
