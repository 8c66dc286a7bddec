"""Tells a table of counts, which has a row for each kind of person, from a table of people."""

from __future__ import annotations

import math
import re
from collections.abc import Collection

import polars as pl

from fairlogic.data.rows import Rows, RowSet
from fairlogic.language.schema import words_of

_COUNT_WORD = re.compile(
    "counts?|cnt|n|freq(uency)?|headcount|total|num(ber)?|nr|tally|qty|quantity|copies|anzahl|nombre|effectif"
    "|aantal|people|persons|individuals|applicants|applications|candidates|employees|workers|staff|students"
    "|respondents|cases|rows|records|obs(ervations)?"
)
# `number_of_applicants` counts people, and `number_of_children` does not.
_FILLER = re.compile("no|of|row|group|cell|head|person|applicant|candidate|employee|record|case|star")
_MOST_ROWS = 100_000
# Kinds of person fill much of the grid of their attributes, and people with an id or an income do not.
_SPARSEST = 200


def count_column(rows: RowSet, read: Collection[str] = ()) -> str | None:
    """The column that says how many people each row stands for, unless it is among those that are `read`."""
    names = [name for name in rows.sample.names if name not in read and _is_named_as_count(name)]
    if not names or not 2 <= rows.height <= _MOST_ROWS:
        return None
    frame = pl.concat(rows.map(_plain_columns, in_full=True), how="diagonal_relaxed")
    numbers = {name: _numbers(frame[name]) for name in frame.columns}
    counts = [name for name in names if name in numbers and _are_counts(numbers[name])]
    # A share or a rate beside the count does not tell kinds of person apart.
    rates = [name for name, own in numbers.items() if not own.has_nulls() and (own % 1 != 0).any()]
    kinds = frame[[name for name in frame.columns if name not in (*counts, *rates)]]
    if not counts or kinds.width < 2 or kinds.is_duplicated().any():
        return None
    sizes = [column.n_unique() for column in kinds.get_columns()]
    has_id = max(sizes) == kinds.height and kinds.height > 3
    return None if has_id or math.prod(sizes) > _SPARSEST * kinds.height else counts[0]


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
