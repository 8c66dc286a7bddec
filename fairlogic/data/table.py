"""A table: some rows of a source, with the columns worked out for them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl
from numpy.typing import NDArray

from fairlogic.data import dates, spellings, texts
from fairlogic.data.expressions import compile_expression
from fairlogic.data.sources import ColumnReading, TableSource
from fairlogic.data.stretches import check_answerable
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError, error
from fairlogic.language.families import MOST_CODES
from fairlogic.language.printer import quoted
from fairlogic.language.schema import Kind, column_called, column_key, column_keys

_FEW_ROWS = 50_000
_FIRST_LOOK = 10_000
_MOST_VALUES = 1000
_MOST_MARKERS = 8
_SHORT_YEAR = r"^\d\d?([/.-]\d\d?[/.-]|[ -]\pL{3,9}[ -])\d\d($|[ T])"


@dataclass(frozen=True, eq=False)
class Table:
    """Some rows of a source, with the columns that were worked out for them.

    As a `Schema` it speaks of the whole source, so that `where` never makes a value unknown.
    """

    source: TableSource
    rows: pl.Series | None = None
    derived: Mapping[str, pl.Series] = field(default_factory=dict)
    _typed_columns: dict[str, pl.Series] = field(default_factory=dict, repr=False)
    _originals: dict[str, pl.Series] = field(default_factory=dict, repr=False)
    _folded_values: dict[str, pl.DataFrame] = field(default_factory=dict, repr=False)

    @property
    def names(self) -> Sequence[str]:
        """The names of the source's columns."""
        return self.source.names

    @property
    def elsewhere(self) -> str | None:
        """Where else in the file a column might be."""
        return self.source.elsewhere

    @property
    def height(self) -> int:
        """The number of rows."""
        if self.rows is None:
            return self.source.height
        return self.rows.len()

    def keeping(self, mask: pl.Series) -> Table:
        """The rows for which `mask` is true."""
        rows = self._source_rows(mask.arg_true())
        derived = {key: values.filter(mask) for key, values in self.derived.items()}
        return replace(self, rows=rows, derived=derived)

    def at(self, positions: NDArray[Any]) -> Table:
        """The rows at these positions, in this order."""
        rows = self._source_rows(positions)
        derived = {key: values.gather(positions) for key, values in self.derived.items()}
        return replace(self, rows=rows, derived=derived)

    def _source_rows(self, positions: pl.Series | NDArray[Any]) -> pl.Series:
        """Where in the source the rows at these positions stand."""
        if self.rows is None:
            return pl.Series(positions, dtype=pl.UInt32)
        return self.rows.gather(positions)

    def whole(self) -> Table:
        """All the rows of the source, without what was worked out for these."""
        return replace(self, rows=None, derived={})

    def sliced(self, start: int, length: int) -> Table:
        """At most `length` rows, from the position `start`."""
        if not start and length >= self.height:
            return self
        if self.rows is None:
            rows = pl.int_range(start, min(start + length, self.height), eager=True)
        else:
            rows = self.rows.slice(start, length)
        derived = {key: values.slice(start, length) for key, values in self.derived.items()}
        return replace(self, rows=rows, derived=derived)

    def with_values(self, values: Mapping[sx.Expr, pl.Series]) -> Table:
        """Give nodes such as the model's `score` a value for each row."""
        named = {key: series.alias(key) for node, series in values.items() if (key := column_key(node))}
        return replace(self, derived={**self.derived, **named})

    def select(self, nodes: Iterable[sx.Expr]) -> pl.LazyFrame:
        """The values of `nodes` in each row, in columns named "0", "1", …."""
        nodes = list(nodes)
        keys = dict.fromkeys(key for node in nodes for key in column_keys(node))
        check_answerable(nodes, self.source.cuts)
        columns = {f"input{position}": self._cells(key) for position, key in enumerate(keys)}
        inputs = self._frame_of(columns)
        dtypes = dict(zip(keys, inputs.dtypes, strict=True))
        values = {
            str(position): compile_expression(node, dtypes, self.date_form)
            for position, node in enumerate(nodes)
        }
        return inputs.lazy().with_columns(**values).select(*values)

    def evaluate(self, node: sx.Expr) -> pl.Series:
        """The value of `node` in each row."""
        key = column_key(node) or ""
        if key in self.derived:
            return self.derived[key]
        return self.evaluate_all([node]).to_series()

    def evaluate_all(self, nodes: Iterable[sx.Expr]) -> pl.DataFrame:
        """As `select`, worked out."""
        return self.collected(self.select(nodes))

    def collected(self, query: pl.LazyFrame) -> pl.DataFrame:
        """The result of a query on these rows. For few, streaming takes longer to start than to run."""
        return query.collect(engine="in-memory" if self.height <= _FEW_ROWS else "auto")

    def columns(self, names: Iterable[str]) -> pl.DataFrame:
        """A frame of these columns, as the policy reads them."""
        return self._frame_of({name: _plain(self.column(name)) for name in names})

    def _frame_of(self, columns: Mapping[str, pl.Series]) -> pl.DataFrame:
        """A frame that has the table's height even if it has no columns."""
        if not columns:
            return pl.DataFrame(height=self.height)
        return pl.DataFrame(columns)

    def own(self, name: str) -> pl.Series:
        """A column as the user has it, and not as the policy reads it."""
        check_answerable([sx.Column(name)], self.source.cuts)
        if name not in self._originals:
            self._originals[name] = self.source.original(name).alias("value")
        return self._of_rows(self._originals[name])

    def own_frame(self, names: Sequence[str]) -> Any:
        """These columns of the user's own frame. None if the table is no frame."""
        return self.source.own_frame(names, self.rows)

    def nones(self, name: str) -> pl.Series | None:
        """Which of a pandas column's missing objects are None. None for any other column."""
        nones = self.source.nones(name)
        if nones is None:
            return None
        return self._of_rows(nones)

    def marked_missing(self, name: str) -> pl.Series:
        """The positions of the cells that hold a declared marker of a missing value."""
        if not self.source.cells.missing or self.own(name).dtype.is_nested():
            return pl.Series(dtype=pl.UInt32)
        original = self.own(name)
        if original.dtype.is_float():
            original = original.fill_nan(None)
        return (self.column(name).is_null() & original.is_not_null()).arg_true()

    def _of_rows(self, cells: pl.Series) -> pl.Series:
        """The cells of this table's rows, out of a column of the whole source."""
        if self.rows is None:
            return cells
        return cells.gather(self.rows)

    def original(self) -> pl.DataFrame:
        """All the columns as the user has them."""
        frame = pl.DataFrame([self.source.original(name) for name in self.names])
        if self.rows is None:
            return frame
        return frame[self.rows]

    def typed(self) -> pl.DataFrame:
        """As `original`, but with a text file's numbers as numbers."""
        if not self.source.holds_only_text:
            return self.original()
        columns = {name: self.column(name) for name in self.names}
        for name in self.names:
            if (reading := self.reading(name)).spelling is None and (reading.markers or reading.merges):
                columns[name] = self.source.cleaned(self.own(name))
        return pl.DataFrame(columns)

    def verbatim(self) -> Table:
        """These rows, in which every text stands for itself unless `missing` lists it."""
        return Table(self.source.verbatim(), self.rows, self.derived)

    def reading(self, name: str) -> ColumnReading:
        """How a column's text is read."""
        self._whole(name)
        return self.source.spellings.get(name, ColumnReading())

    def error_in_row(self, row: int, problem: str, hint: str = "") -> InputError:
        """An error that points at one of these rows in its file."""
        position = row if self.rows is None else int(self.rows[row])
        return error(f"{self.source.name_row(position)} {problem}", self.source.place(position), hint)

    def repeats(self) -> pl.Series | None:
        """How many equal rows each row stands for. None if each stands for itself."""
        if self.source.repeats is None:
            return None
        return self._of_rows(self.source.repeats)

    def _whole(self, name: str) -> pl.Series:
        if name in self.derived:
            return self.derived[name]
        if name not in self._typed_columns:
            self._typed_columns[name] = self.source.read(name).alias("value")
        return self._typed_columns[name]

    def column(self, name: str) -> pl.Series:
        """A column as the policy reads it."""
        check_answerable([sx.Column(name)], self.source.cuts)
        return self._cells(name)

    def _cells(self, name: str) -> pl.Series:
        if name in self.derived:
            return self.derived[name]
        return self._of_rows(self._whole(name))

    def date_form(self, name: str) -> dates.DateForm:
        """The kinds of date that a column has in the whole table, even if this is one part of it."""
        forms = self.source.date_forms
        if name not in forms:
            forms[name] = replace(dates.DateForm.of(self._whole(name)), is_partial=self.source.is_made_up)
        return forms[name]

    # The Schema protocol

    def kind(self, column: str) -> Kind:
        """The kind of value that a column holds."""
        dtype = self._whole(column).dtype
        if dtype == pl.Null:
            return Kind.ANY
        if dtype.is_numeric():
            return Kind.NUMBER
        if dtype == pl.Boolean:
            return Kind.FORMULA
        return Kind.TEXT

    def has_value(self, column: str, value: str | float) -> bool:
        """Whether some row has this value in the column."""
        whole = self._whole(column)
        return any((_plain(part) == value).any() for part in (whole.head(_FIRST_LOOK), whole))

    def values(self, column: str) -> Sequence[str]:
        """A column's commonest values, as text."""
        counts = self._whole(column).drop_nulls().cast(pl.String).alias("value").value_counts()
        return counts.sort("count", "value", descending=[True, False])["value"].head(_MOST_VALUES).to_list()

    def is_category(self, column: str) -> bool:
        """Whether `categories` says that a column's numbers have no order."""
        return any(column_called(name, self.names) == column for name in self.source.cells.categories)

    def is_factor(self, column: str) -> bool:
        """Whether `categories`, or the type that a frame gives it, makes a column a factor."""
        if str(self.source.pandas_dtype(column)) != "category":
            return self.is_category(column)
        # Amounts with a word among them come from pandas as text, which is often made a category.
        are_amounts = self.reading(column).spelling is not None and len(self.values(column)) > MOST_CODES
        return self.is_category(column) or not are_amounts

    def is_dates(self, node: sx.Expr) -> bool:
        """Whether every value of an expression is a date or a timestamp."""
        return dates.form_of(node, self.date_form).is_all_dates

    def is_periods(self, node: sx.Expr) -> bool:
        """Whether it is a column of texts like those of `week`, `month` or `quarter`, which sort by time."""
        if not isinstance(node, sx.Column):
            return False
        texts = self._whole(node.name).cast(pl.String)
        return any(
            texts.str.contains(rf"^\d{{4}}{form}$").all() for form in (r"-W\d\d", r"-\d\d", r"-Q\d", r"Q\d")
        )

    def is_binary(self, column: str) -> bool:
        """Whether a numeric column holds only 0 and 1."""
        whole = self._whole(column)
        return bool(((whole == 0) | (whole == 1)).all())

    def is_percentages(self, column: str) -> bool:
        """Whether a column's numbers were written with a percent sign."""
        return (self.reading(column).spelling or "").endswith("percentages")

    def stray_text(self, column: str) -> str | None:
        """Why a column that seems to hold numbers or dates is text. None if it does not seem to."""
        whole = _plain(self._whole(column))
        if fix := self.reading(column).ambiguity:
            is_telling = whole.str.contains("[,/-]")
            row = int((is_telling if is_telling.any() else whole.is_not_null()).arg_true()[0])
            return f"{self.where(row)} holds {quoted(whole[row])}: {fix}"
        if self.date_form(column).is_all_dates:
            return None
        is_number = spellings.is_number(whole)
        if reason := self._stray_among_dates(whole, int(is_number.sum())):
            return reason
        is_number_like = whole.str.contains(r"^[^\pL]*[0-9][^\pL]*$") | is_number
        if is_number_like.sum() * 2 < whole.count() and whole.filter(is_number).n_unique() < 10:
            return None
        return self._stray_among_numbers(column, is_number)

    def words_among_numbers(self, column: str) -> list[str]:
        """A text column's values that have no digit, if they are few enough to be markers."""
        values = _plain(self._whole(column)).drop_nulls().unique()
        words = values.filter(~values.str.contains("[0-9]"))
        return words.sort().to_list() if len(words) <= _MOST_MARKERS else []

    def _stray_among_numbers(self, column: str, is_number: pl.Series) -> str:
        """Which cell keeps a column with numbers from being read as numbers."""
        cells = _plain(self._whole(column))
        is_stray = cells.is_not_null() & ~is_number
        fix = "write every number in one way, as 1234.5"
        if words := self.words_among_numbers(column):
            is_stray = cells.is_in(words)
            markers = ", ".join(map(quoted, words))
            fix = f"if it stands for no number, write   missing {markers}   after the data's path"
        elif not is_stray.any():
            # Each cell is a number in some spelling, but no spelling fits them all.
            is_stray = cells.is_not_null() & cells.str.strip_chars().cast(pl.Float64, strict=False).is_null()
        if not is_stray.any():
            return "the data holds these numbers as text; convert the column"
        row = int(is_stray.arg_true()[0])
        return f"{self.where(row)} holds {quoted(cells[row])}; {fix}"

    def _stray_among_dates(self, cells: pl.Series, numbers: int) -> str | None:
        """Which cell keeps a column from being read as dates. None if it has no more dates than `numbers`."""
        is_iso = dates.is_date(cells)
        is_date = is_iso.clone()
        for order in spellings.DATE_ORDERS:
            is_date |= spellings.SPELLINGS[order].read(cells).is_not_null()
        has_short_year = cells.str.contains(_SHORT_YEAR).fill_null(False)
        if (is_date | has_short_year).sum() <= numbers:
            return None
        fix = "write dates as 2024-01-31 and timestamps as 2024-01-31 09:30:00"
        strays = (cells.is_not_null() & ~is_date).arg_true()
        if has_short_year.any():
            row = int(has_short_year.arg_true()[0])
            fix = f"its century is not known, so give each year four digits: {fix}"
        elif strays.is_empty():
            # Each cell is a date in some spelling, but the column was not read in any.
            row = int((cells.is_not_null() & ~is_iso).arg_true()[0])
        else:
            row = int(strays[0])
            fix += f", or declare a marker with   missing {quoted(cells[row])}"
        return f"{self.where(row)} holds {quoted(cells[row])}; {fix}"

    def date_mistake(self, left: sx.Expr, operator: str, right: sx.Expr) -> tuple[str, str] | None:
        """The message and the hint for a comparison of dates that has no sure meaning."""
        return dates.comparison_mistake(left, operator, right, self.date_form, self.stray_text)

    def named_texts(self, column: str) -> Sequence[str]:
        """The texts that the policy compares the column with."""
        return self.source.named_texts(column)

    def spelling_of(self, column: str, text: str) -> str:
        """The column's value that `text` is a spelling of. If there is none, `text` itself."""
        if column in self.derived or not self.source.interprets(column) or self.kind(column) is not Kind.TEXT:
            return text
        [key] = texts.by_fold([text])
        named = texts.by_fold(self.named_texts(column)).get(key, [])
        is_kept_apart = len(named) > 1 and text in named
        if is_kept_apart or self.has_value(column, text):
            return text
        if column not in self._folded_values:
            distinct = _plain(self._whole(column).drop_nulls().unique()).sort()
            self._folded_values[column] = pl.DataFrame({"key": texts.fold(distinct), "value": distinct})
        values = self._folded_values[column].filter(key=key)["value"]
        return self.reading(column).merges.get(text, values[0] if len(values) else text)

    def are_synonyms(self, first: str, second: str) -> bool:
        """Whether two texts may be words for one thing."""
        return bool(texts.synonyms([first, second]))

    def synonym(self, column: str, text: str) -> str | None:
        """A value of the column that may be another word for `text`, and that the policy does not name."""
        named = {self.spelling_of(column, own) for own in self.named_texts(column)}
        for same in texts.synonyms([text, *self.values(column)]):
            if same[0] == text:
                return next((value for value in same[1:] if value not in named), None)
        return None

    def where(self, row: int) -> str:
        """What a message calls a row of the source."""
        place = self.source.place(row)
        if place and place.line:
            return f"line {place.line} of {place.file}"
        return self.source.name_row(row)


def _plain(series: pl.Series) -> pl.Series:
    """The series, with categories as plain text."""
    if series.dtype == pl.Enum:
        return series.cast(pl.String)
    return series
