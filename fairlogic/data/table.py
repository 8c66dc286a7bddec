"""A table: some rows of a source, with the columns worked out for them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl
from numpy.typing import NDArray

from fairlogic.data import dates, spellings
from fairlogic.data.expressions import compile_expression
from fairlogic.data.sources import TableSource
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError, error, folded
from fairlogic.language.printer import quoted
from fairlogic.language.schema import Kind, column_key, column_keys

_FIRST_LOOK = 10_000
_MOST_VALUES = 1000


@dataclass(frozen=True, eq=False)
class Table:
    """As a `Schema` it speaks of the whole source, so that `where` never makes a value unknown."""

    source: TableSource
    rows: pl.Series | None = None
    derived: Mapping[str, pl.Series] = field(default_factory=dict)
    _read: dict[str, pl.Series] = field(default_factory=dict, repr=False)
    _own: dict[str, pl.Series] = field(default_factory=dict, repr=False)
    _twins: dict[str, list[tuple[str, str]]] = field(default_factory=dict, repr=False)

    @property
    def names(self) -> Sequence[str]:
        return self.source.names

    @property
    def elsewhere(self) -> str | None:
        return self.source.elsewhere

    @property
    def height(self) -> int:
        return self.source.height if self.rows is None else self.rows.len()

    def keeping(self, mask: pl.Series) -> Table:
        rows = mask.arg_true() if self.rows is None else self.rows.filter(mask)
        return replace(
            self, rows=rows, derived={key: values.filter(mask) for key, values in self.derived.items()}
        )

    def at(self, positions: NDArray[Any]) -> Table:
        """The rows at these positions, in this order."""
        rows = pl.Series(positions, dtype=pl.UInt32) if self.rows is None else self.rows.gather(positions)
        derived = {key: values.gather(positions) for key, values in self.derived.items()}
        return replace(self, rows=rows, derived=derived)

    def whole(self) -> Table:
        """All the rows of the source, without what was worked out for these."""
        return replace(self, rows=None, derived={})

    def sliced(self, start: int, length: int) -> Table:
        if not start and length >= self.height:
            return self
        rows = (
            pl.int_range(start, min(start + length, self.height), eager=True)
            if self.rows is None
            else self.rows.slice(start, length)
        )
        return replace(
            self,
            rows=rows,
            derived={key: values.slice(start, length) for key, values in self.derived.items()},
        )

    def with_values(self, values: Mapping[sx.Expr, pl.Series]) -> Table:
        """Give nodes such as the model's `score` a value for each row."""
        named = {key: series.alias(key) for node, series in values.items() if (key := column_key(node))}
        return replace(self, derived={**self.derived, **named})

    def select(self, nodes: Iterable[sx.Expr]) -> pl.LazyFrame:
        """The values of `nodes` in each row, in columns named "0", "1", …."""
        nodes = list(nodes)
        keys = dict.fromkeys(key for node in nodes for key in column_keys(node))
        columns = {f"input{position}": self.column(key) for position, key in enumerate(keys)}
        inputs = pl.DataFrame(columns) if keys else pl.DataFrame(height=self.height)
        dtypes = dict(zip(keys, inputs.dtypes, strict=True))
        values = {
            str(position): compile_expression(node, dtypes, self.date_form)
            for position, node in enumerate(nodes)
        }
        return inputs.lazy().with_columns(**values).select(*values)

    def evaluate(self, node: sx.Expr) -> pl.Series:
        if (key := column_key(node) or "") in self.derived:
            return self.derived[key]
        return self.select([node]).collect().to_series()

    def columns(self, names: Iterable[str]) -> pl.DataFrame:
        columns = {name: _plain(self.column(name)) for name in names}
        return pl.DataFrame(columns) if columns else pl.DataFrame(height=self.height)

    def own(self, name: str) -> pl.Series:
        """A column as the user has it, and not as the policy reads it."""
        if name not in self._own:
            self._own[name] = self.source.original(name).alias("value")
        return self._of_rows(self._own[name])

    def own_frame(self, names: Sequence[str]) -> Any:
        """These columns of the user's own frame. None if the table is no frame."""
        return self.source.own_frame(names, self.rows)

    def nones(self, name: str) -> pl.Series | None:
        """Which of a pandas column's missing objects are None. None for any other column."""
        nones = self.source.nones(name)
        return None if nones is None else self._of_rows(nones)

    def marked_missing(self, name: str) -> pl.Series:
        """The positions of the cells that hold a declared marker of a missing value."""
        if not self.source.cells.missing or (own := self.own(name)).dtype.is_nested():
            return pl.Series(dtype=pl.UInt32)
        own = own.fill_nan(None) if own.dtype.is_float() else own
        return (self.column(name).is_null() & own.is_not_null()).arg_true()

    def _of_rows(self, cells: pl.Series) -> pl.Series:
        return cells if self.rows is None else cells.gather(self.rows)

    def original(self) -> pl.DataFrame:
        frame = pl.DataFrame([self.source.original(name) for name in self.names])
        return frame if self.rows is None else frame[self.rows]

    def typed(self) -> pl.DataFrame:
        """As `original`, but with a text file's numbers as numbers."""
        if not self.source.holds_only_text:
            return self.original()
        return pl.DataFrame({name: self.column(name) for name in self.names})

    def error_in_row(self, row: int, problem: str, hint: str = "") -> InputError:
        position = row if self.rows is None else int(self.rows[row])
        return error(f"{self.source.name_row(position)} {problem}", self.source.place(position), hint)

    def repeats(self) -> pl.Series | None:
        repeats = self.source.repeats
        return repeats if repeats is None or self.rows is None else repeats.gather(self.rows)

    def _whole(self, name: str) -> pl.Series:
        if name in self.derived:
            return self.derived[name]
        if name not in self._read:
            self._read[name] = self.source.read(name).alias("value")
        return self._read[name]

    def column(self, name: str) -> pl.Series:
        whole = self._whole(name)
        return whole if self.rows is None or name in self.derived else whole.gather(self.rows)

    def date_form(self, name: str) -> dates.DateForm:
        """The kinds of date that a column has in the whole table, even if this is one part of it."""
        forms = self.source.date_forms
        if name not in forms:
            forms[name] = replace(dates.DateForm.of(self._whole(name)), is_partial=self.source.is_made_up)
        return forms[name]

    # The Schema protocol

    def kind(self, column: str) -> Kind:
        dtype = self._whole(column).dtype
        if dtype == pl.Null:
            return Kind.ANY
        return Kind.NUMBER if dtype.is_numeric() else Kind.FORMULA if dtype == pl.Boolean else Kind.TEXT

    def has_value(self, column: str, value: str | float) -> bool:
        whole = self._whole(column)
        return any((_plain(part) == value).any() for part in (whole.head(_FIRST_LOOK), whole))

    def values(self, column: str) -> Sequence[str]:
        counts = self._whole(column).drop_nulls().cast(pl.String).alias("value").value_counts()
        return counts.sort("count", "value", descending=[True, False])["value"].head(_MOST_VALUES).to_list()

    def is_binary(self, column: str) -> bool:
        whole = self._whole(column)
        return bool(((whole == 0) | (whole == 1)).all())

    def stray_text(self, column: str) -> str | None:
        whole = _plain(self._whole(column))
        if fix := self.source.ambiguities.get(column):
            row = int(whole.str.contains("[,/-]").arg_true()[0])
            return f"{self._where(row)} holds {quoted(whole[row])}: {fix}"
        if self.date_form(column).is_all_dates:
            return None
        if reason := self._stray_among_dates(whole):
            return reason
        is_stray = whole.is_not_null() & (
            whole.cast(pl.Float64, strict=False).is_null() | whole.str.contains(r"^0\d")
        )
        if whole.str.contains(r"^[^\pL]*[0-9][^\pL]*$").sum() * 2 < whole.count():
            return None
        if not is_stray.any():
            return "the data holds these numbers as text; convert the column"
        row = int(is_stray.arg_true()[0])
        fix = f"write numbers as 1234.5, or declare a marker with   missing {quoted(whole[row])}"
        return f"{self._where(row)} holds {quoted(whole[row])}; {fix}"

    def _stray_among_dates(self, cells: pl.Series) -> str | None:
        """Which cell keeps a column with dates from being read as dates. None if it has no dates."""
        is_iso = dates.is_date(cells)
        is_date = is_iso.clone()
        for order in spellings.DATE_ORDERS:
            is_date |= spellings.SPELLINGS[order].read(cells).is_not_null()
        if not is_date.any():
            return None
        fix = "write dates as 2024-01-31 and timestamps as 2024-01-31 09:30:00"
        strays = (cells.is_not_null() & ~is_date).arg_true()
        if strays.is_empty():
            # Each cell is a date in some spelling, but the column was not read in any.
            row = int((cells.is_not_null() & ~is_iso).arg_true()[0])
        else:
            row = int(strays[0])
            fix += f", or declare a marker with   missing {quoted(cells[row])}"
        return f"{self._where(row)} holds {quoted(cells[row])}; {fix}"

    def date_mistake(self, left: sx.Expr, operator: str, right: sx.Expr) -> tuple[str, str] | None:
        """The message and the hint for a comparison of dates that has no sure meaning."""
        return dates.comparison_mistake(left, operator, right, self.date_form, self.stray_text)

    def twin(self, column: str, value: str) -> str | None:
        whole = self._whole(column)
        if column not in self._twins:
            distinct = whole.drop_nulls().unique()
            texts = _plain(distinct).sort().to_list() if len(distinct) <= _FIRST_LOOK else []
            self._twins[column] = [(folded(text), text) for text in texts]
        return next(
            (text for plain, text in self._twins[column] if plain == folded(value) and text != value), None
        )

    def _where(self, row: int) -> str:
        place = self.source.place(row)
        return f"line {place.line} of {place.file}" if place and place.line else self.source.name_row(row)


def _plain(series: pl.Series) -> pl.Series:
    return series.cast(pl.String) if series.dtype == pl.Enum else series
