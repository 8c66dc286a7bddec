"""Finds the inputs that all but fix an attribute, although the attribute does not fix them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from fairlogic.language.families import MOST_CODES
from fairlogic.runtime.arrays import Flags, Indices

_ERROR_RATE = 1e-3
_MOST_ROWS = 50_000
_FEWEST_ROWS = 20
# Nearly all rows are four in five, with some room for chance in each group.
NEARLY_ALL = 0.75
# Among the rows with a telling value, the other side has at most this part of its usual share.
_STRAYS = 0.04
# Of a side's rows. A rarer value of a column with many may be one person's, in rows that repeat.
_SMALLEST_SHARE = 0.02
_RANK_CORRELATION = 0.995


def stand_ins(rows: pl.DataFrame, attribute: str, inputs: Sequence[str]) -> list[str]:
    """The inputs that follow a numeric attribute, or that together tell one of its groups from the rest."""
    if rows.height < _FEWEST_ROWS:
        return []
    rows = rows.sample(_MOST_ROWS, seed=0) if rows.height > _MOST_ROWS else rows
    cells = rows.get_column(attribute)
    found = {name for name in inputs if _follows(cells, rows.get_column(name))}
    if 1 < cells.n_unique() <= MOST_CODES:
        groups = _codes(cells)
        codes = {name: _codes(rows.get_column(name)) for name in inputs}
        for group in np.unique(groups):
            found.update(_telling_apart(groups == group, codes))
    return [name for name in inputs if name in found]


def _codes(cells: pl.Series) -> Indices:
    """A number for each value, and 0 for a blank."""
    if cells.null_count() == len(cells) or cells.dtype.is_nested():
        return np.zeros(len(cells), np.int64)
    return cells.rank("dense").fill_null(0).cast(pl.Int64).to_numpy()


def _telling_apart(is_member: Flags, codes: Mapping[str, Indices]) -> list[str]:
    """The inputs whose values place nearly all of a group in it, and nearly all of the others outside it."""
    sides = (is_member, ~is_member)
    told = {name: [_told(side, own) for side in sides] for name, own in codes.items()}
    told = {name: rows for name, rows in told.items() if np.any(rows)}
    if not told or not _are_told_apart(sides, list(np.any(list(told.values()), axis=0))):
        return []
    return [name for name, rows in told.items() if _are_told_apart(sides, rows)] or list(told)


def _are_told_apart(sides: Sequence[Flags], told: Sequence[Flags]) -> bool:
    """Whether nearly all of each side is told, or all of one, so that the rows which remain are the other."""
    untold = np.array([1 - rows[side].mean() for side, rows in zip(sides, told, strict=True)])
    others = np.array([1 - side.mean() for side in sides])
    return bool((untold <= 1 - NEARLY_ALL).all() or (untold <= _STRAYS * others).any())


def _told(side: Flags, codes: Indices) -> Flags:
    """The rows whose value puts them on this side, beyond chance."""
    sizes = np.bincount(codes)
    own = np.bincount(codes[side], minlength=len(sizes))
    is_telling = sizes - own <= _STRAYS * (1 - side.mean()) * sizes
    is_telling &= own * math.log(side.mean()) <= math.log(_ERROR_RATE / len(sizes))
    if len(sizes) > MOST_CODES:
        is_telling &= own >= _SMALLEST_SHARE * side.sum()
    return np.asarray(is_telling[codes])


def _follows(attribute: pl.Series, cells: pl.Series) -> bool:
    """Whether a number follows the attribute almost exactly, as a year of birth does an age."""
    if not attribute.dtype.is_numeric() or not cells.dtype.is_numeric():
        return False
    pair = pl.DataFrame({"x": attribute, "y": cells}).cast(pl.Float64).fill_nan(None).drop_nulls()
    x, y = pair["x"], pair["y"]
    if pair.height < max(_FEWEST_ROWS, NEARLY_ALL * len(cells)) or min(x.n_unique(), y.n_unique()) < 5:
        return False
    # A row's number follows whatever the table is sorted by.
    if y.n_unique() == len(y) and (y.is_sorted() or y.sort().diff().median() == 1):
        return False
    is_within_one = any(np.ptp(rest.to_numpy()) == 1 for rest in (x + y, x - y))
    return is_within_one or abs(np.corrcoef(x.rank(), y.rank())[0, 1]) >= _RANK_CORRELATION
