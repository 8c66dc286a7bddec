"""The text that a CSV file would hold for each cell of a sheet."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Any

import polars as pl
from python_calamine import CalamineSheet, CellError

# Cells are Python objects until their rows are converted.
_ROWS_AT_ONCE = 5000


def batches(sheet: CalamineSheet) -> Iterator[tuple[int, dict[int, Sequence[Any]]]]:
    """Each run of rows: the number of its first, and its cells by column. Both are numbered from 1."""
    rows = sheet.iter_rows(preserve_errors=True, empty_as_none=True)
    # The reader gives the empty rows above the cells, but not the empty columns before them.
    left = sheet.start[1] + 1 if sheet.start else 1
    top = 1
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        yield top, dict(enumerate(zip(*batch, strict=True), left))
        top += len(batch)


def texts_and_reals(columns: Mapping[int, Sequence[Any]]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The cells as text, and which of them are numbers with a fraction."""
    numbers = pl.DataFrame({str(column): _numbers(cells) for column, cells in columns.items()})
    digits = numbers.select(pl.all().cast(pl.String).str.strip_suffix(".0"))
    texts = digits.select(pl.col(str(column)).fill_null(spelled(cells)) for column, cells in columns.items())
    return texts, numbers.select((pl.all() != pl.all().floor()).fill_null(False))


def _numbers(cells: Sequence[Any]) -> pl.Series:
    return pl.Series([cell if type(cell) in (float, int) else None for cell in cells], dtype=pl.Float64)


def spelled(cells: Sequence[Any]) -> pl.Series:
    """The text of each cell that is no number."""
    texts = [_SPELLINGS[type(cell)](cell) if type(cell) in _SPELLINGS else None for cell in cells]
    return pl.Series(texts, dtype=pl.String)


def _moment(cell: datetime | time) -> str:
    """A time to the millisecond, if it has no finer part. A date has no midnight."""
    return str(cell).removesuffix("000").removesuffix(" 00:00:00")


def _duration(cell: timedelta) -> str:
    """A length of time, whose hours go on beyond 24."""
    hours, rest = divmod(abs(cell), timedelta(hours=1))
    return f"{'-' if cell.days < 0 else ''}{hours:02}{_moment((datetime.min + rest).time())[2:]}"


_SPELLINGS: dict[type, Callable[[Any], str | None]] = {
    str: lambda cell: cell or None,
    bool: lambda cell: str(cell).lower(),
    date: str,
    datetime: _moment,
    time: _moment,
    timedelta: _duration,
    CellError: lambda cell: cell.value,
}
