"""Tells a table of counts, which has a row for each kind of person, from a table of people."""

from __future__ import annotations

import math
import re
from collections.abc import Collection

import polars as pl

from fairlogic.data.rows import Rows, RowSet
from fairlogic.language.diagnostics import InputError
from fairlogic.language.schema import words_of

_COUNT_WORD = re.compile(
    "counts?|cnt|n|freq(uency)?|headcount|total|num(ber)?|nr|tally|qty|quantity|copies|anzahl|nombre|effectif"
    "|aantal|people|persons|individuals|applicants|applications|candidates|employees|workers|staff|students"
    "|respondents|cases|rows|records|obs(ervations)?|hc"
)
# `number_of_applicants` counts people, and `number_of_children` does not.
_FILLER = re.compile("no|of|row|group|cell|head|person|applicant|candidate|employee|record|case|star")
# What pandas, polars and pivot tables call the counts that they put last.
_LAST_NAME = re.compile("(?i)size|len|0|count of .+")
# What they call a saved index.
_ROW_NUMBER = re.compile(r"(?i)|unnamed.*|column.?1|index|level_0|__index_level_0__|\.\.\.1|row")
_PERSONAL_WORD = re.compile("id|age|years?|pay|salary|wage|income|bonus|score|hours|tenure|experience|zip")
_MOST_ROWS = 100_000
_MOST_CROSSED = 1000
_MOST_STACKED = 4
# Kinds of person fill much of the grid of their attributes, and people with an id or an income do not.
_SPARSEST = 200


def count_column(rows: RowSet, read: Collection[str] = (), by_shape: bool = False) -> str | None:
    """The column that says how many people each row stands for, unless it is among those that are `read`.

    With `by_shape` it may have any name, if the other columns have each combination of their values once.
    """
    unread = [name for name in rows.sample.names if name not in read and not _ROW_NUMBER.fullmatch(name)]
    last = [name for name in rows.sample.names[-1:] if _LAST_NAME.fullmatch(name)]
    names = [name for name in unread if _is_named_as_count(name) or name in last]
    may_be_cross = by_shape and bool(unread) and _may_be_cross(rows, read)
    if not (names or may_be_cross) or not 2 <= rows.height <= _MOST_ROWS:
        return None
    try:
        frame = pl.concat(rows.map(_plain_columns, in_full=True), how="diagonal_relaxed")
    except InputError:
        # A column that cannot be read stops only a policy that needs it.
        if names:
            raise
        return None
    numbers = {name: _numbers(frame[name]) for name in frame.columns}
    # A share or a rate beside the count does not tell kinds of person apart, and nor does a row's number.
    rates = [name for name, own in numbers.items() if not own.has_nulls() and (own % 1 != 0).any()]
    places = [name for name, own in numbers.items() if _ROW_NUMBER.fullmatch(name) and not own.has_nulls()]
    columns = {name: frame[name] for name in frame.columns if name not in (*rates, *places)}
    counts = [name for name in names if name in columns and _are_counts(numbers[name])]
    if counts and _are_kinds(pl.DataFrame({name: columns[name] for name in columns if name not in counts})):
        return counts[0]
    # People have measurements, and an id.
    if not may_be_cross or any(map(_is_personal, rates)):
        return None
    for name in unread:
        if name in columns and not _is_personal(name) and _are_counts(numbers[name]):
            others = pl.DataFrame({other: cells for other, cells in columns.items() if other != name})
            if numbers[name].n_unique() > 1 and _is_cross(others):
                return name
    return None


def _are_kinds(frame: pl.DataFrame) -> bool:
    """Whether each row is another kind of person, in one list or in a few that are stacked."""
    if frame.width < 2:
        return False
    kinds = frame.unique()
    if kinds.height < frame.height:
        is_few = frame.height % kinds.height == 0 and frame.height <= _MOST_STACKED * kinds.height
        return is_few and _is_cross(kinds) and all(map(_is_cross, frame.iter_slices(kinds.height)))
    sizes = [column.n_unique() for column in kinds.get_columns()]
    has_id = max(sizes) == kinds.height and kinds.height > 3
    return not has_id and math.prod(sizes) <= _SPARSEST * kinds.height


def _may_be_cross(rows: RowSet, read: Collection[str]) -> bool:
    """Whether the columns that are read allow it, so that the others are worth reading."""
    if not 4 <= rows.height <= _MOST_CROSSED or len(rows.sample.names) < 3:
        return False
    sizes = (rows.sample.column(name).n_unique() for name in read if name in rows.sample.names)
    return all(rows.height % max(size, 1) == 0 for size in sizes)


def _is_cross(frame: pl.DataFrame) -> bool:
    """Whether the rows have each combination of several columns' values once."""
    sizes = [size for column in frame.get_columns() if (size := column.n_unique()) > 1]
    return len(sizes) > 1 and math.prod(sizes) == frame.height and not frame.is_duplicated().any()


def _is_personal(name: str) -> bool:
    return any(map(_PERSONAL_WORD.fullmatch, words_of(name)))


def _is_named_as_count(name: str) -> bool:
    words = [word for word in words_of(name) if not _FILLER.fullmatch(word)]
    return bool(words) and all(map(_COUNT_WORD.fullmatch, words))


def _plain_columns(rows: Rows) -> pl.DataFrame:
    own = {name: rows.table.own(name) for name in rows.table.names}
    plain = {
        name: cells for name, cells in own.items() if not (cells.dtype.is_nested() or cells.dtype.is_object())
    }
    return pl.DataFrame({name: cells.cast(pl.String, strict=False) for name, cells in plain.items()})


def _numbers(cells: pl.Series) -> pl.Series:
    return cells.str.replace_all(r"[\s,%]", "").cast(pl.Float64, strict=False)


def _are_counts(numbers: pl.Series) -> bool:
    """Whole numbers that are not all 1, and do not just number the rows."""
    filled = numbers.drop_nulls()
    if len(filled) * 2 < len(numbers) or not ((filled >= 0) & (filled % 1 == 0)).all():
        return False
    return bool((filled > 1).any()) and not (filled.sort().diff().drop_nulls() == 1).all()
