"""The ways in which a column's real cells can reach a model.

Each takes a table and a column's name, and gives the model's cell for each row.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.table import Table
from fairlogic.predictors.protocol import Expectation

CellReader = Callable[[Table, str], pl.Series]

# What `pandas.read_csv` takes for a missing value.
PANDAS_MISSING = (
    *("", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN"),
    *("<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"),
)


def own_cells(table: Table, name: str) -> pl.Series:
    """The cells as the frame or the file holds them, with categories as their text."""
    cells = table.own(name)
    return cells.cast(pl.String) if cells.dtype in (pl.Categorical, pl.Enum) else cells


def tidy_cells(table: Table, name: str) -> pl.Series:
    """The cells as the policy reads them."""
    return table.columns([name]).to_series()


def plain_cells(table: Table, name: str) -> pl.Series:
    """As the policy reads them, but text keeps its own letter case, and any marker that is not declared."""
    reading = table.reading(name)
    if reading.spelling is None and (reading.markers or reading.merges):
        return table.source.cleaned(table.own(name)).alias(name)
    return tidy_cells(table, name)


def has_unit(table: Table, name: str) -> bool:
    """Whether the policy reads a column's text as amounts or as percentages."""
    return (table.reading(name).spelling or "").endswith(("amounts", "percentages"))


@dataclass(frozen=True)
class Unit:
    """How a column writes its amounts or percentages."""

    before: str
    after: str
    scale: int
    decimal: str

    @staticmethod
    def of(table: Table, name: str) -> Unit:
        """The unit that the cell with the highest number has."""
        cell = str(table.own(name)[tidy_cells(table, name).arg_max() or 0])
        before, *_, after = re.split(r"[-+(]?\d(?:.*\d)?\)?", cell)
        decimal = (table.reading(name).spelling or ".")[0]
        return Unit(before, after, 100 if table.is_percentages(name) else 1, decimal)

    def written(self, numbers: pl.Series) -> pl.Series:
        """The numbers as the column would write them."""
        digits = (numbers.cast(pl.Float64) * self.scale).round(10).cast(pl.String).str.strip_suffix(".0")
        return self.before + digits.str.replace(".", self.decimal, literal=True) + self.after


def written_texts(table: Table, name: str) -> pl.Series:
    """A text file's cells as pandas reads a column of text: with their spaces, and `NA` as missing."""
    cells = table.own(name)
    return _null_where(cells, cells.is_in(PANDAS_MISSING))


def written_numbers(table: Table, name: str) -> pl.Series:
    """A text file's cells as numbers, markers such as -999 and codes such as 01 too. Null for any other."""
    written = table.own(name).str.strip_chars().cast(pl.Float64, strict=False).fill_nan(None)
    tidy = tidy_cells(table, name)
    return tidy.cast(pl.Float64).fill_null(written) if tidy.dtype.is_numeric() else written


def known_numbers(known: Sequence[Any], table: Table, name: str) -> pl.Series:
    """A text file's cells as numbers. One that is declared missing stays only if the model knows it."""
    numbers = written_numbers(table, name)
    listed = pl.Series([float(value) for value in known if not isinstance(value, str)], dtype=pl.Float64)
    return _null_where(numbers, tidy_cells(table, name).is_null() & ~numbers.is_in(listed.implode()))


def known_texts(known: Sequence[Any], table: Table, name: str) -> pl.Series:
    """A text file's cells, each padded as the model knows it. Any other spelling stays as it is."""
    texts = [str(value) for value in known if isinstance(value, str)]
    spellings = {plain_text(text): text for text in texts} | {text: text for text in texts}
    written = table.own(name).fill_null("")
    firsts = written.arg_unique()

    def spelled(cell: str, tidy: Any) -> str | None:
        for spelling in (cell, plain_text(cell)):
            if spelling in spellings:
                return spellings[spelling]
        return None if tidy is None or plain_text(cell) in PANDAS_MISSING else plain_text(cell)

    distinct = written.gather(firsts)
    cells = pl.Series(list(map(spelled, distinct, tidy_cells(table, name).gather(firsts))), dtype=pl.String)
    return written.replace_strict(distinct, cells, default=None, return_dtype=pl.String)


def are_numbers(table: Table, name: str, or_declared_missing: bool = True) -> bool:
    """Whether every cell of a text file's column is a number, or missing to pandas."""
    fits = written_numbers(table, name).is_not_null()
    fits |= table.own(name).str.strip_chars().is_in(PANDAS_MISSING).fill_null(True)
    if or_declared_missing:
        fits |= tidy_cells(table, name).is_null()
    return bool(fits.all())


def number_type(numbers: pl.Series, expectation: Expectation) -> pl.DataType:
    """The type in which a model gets these numbers of a text file."""
    if expectation.is_single_precision:
        return pl.Float32()
    return pl.Int64() if (numbers % 1 == 0).all() else pl.Float64()


def plain_text(text: str) -> str:
    """Text as the policy reads it from a text file: without outer spaces, and in one Unicode form."""
    return unicodedata.normalize("NFC", text.strip())


def as_type(values: pl.Series, dtype: pl.DataType | None, wide_real: pl.DataType) -> pl.Series:
    """The values in the type of a column. Any that it cannot hold widen it, numbers to `wide_real`."""
    if dtype is None or dtype in (values.dtype, pl.Null):
        return values
    if dtype == pl.Float32 and values.dtype.is_numeric():
        largest = float(np.finfo(np.float32).max)
        reals = values.cast(pl.Float64)
        return reals.clip(-largest, largest).zip_with(reals.is_finite(), reals).cast(dtype)
    if dtype.is_integer() and values.dtype.is_numeric():
        whole = values.cast(dtype, strict=False)
        return whole if whole.eq_missing(values).all() else values.cast(wide_real)
    if values.dtype == pl.String and dtype.is_temporal():
        converted = _parsed_times(values, dtype)
    else:
        converted = values.cast(dtype, strict=False)
    return converted if converted.null_count() == values.null_count() else values


def _parsed_times(texts: pl.Series, dtype: pl.DataType) -> pl.Series:
    """The policy reads dates and times as ISO text, with no time of day at midnight."""
    if dtype == pl.Date:
        return texts.str.to_date("%Y-%m-%d", strict=False)
    if not isinstance(dtype, pl.Datetime):
        return texts.str.to_time("%H:%M:%S%.f", strict=False)
    layout = "%Y-%m-%d %H:%M:%S%.f" + ("%:z" if dtype.time_zone else "")
    timed = texts.str.replace(r"^(\d{4}-\d\d-\d\d)$", "${1} 00:00:00")
    return timed.str.to_datetime(layout, time_unit=dtype.time_unit, time_zone=dtype.time_zone, strict=False)


def _null_where(cells: pl.Series, mask: pl.Series) -> pl.Series:
    return cells.clone().scatter(mask.fill_null(False).arg_true(), None)
