"""Shapley values of the difference between two rows' outcomes.

A walk turns the first row into the second, one input at a time in a random order. Each input is credited with
the change that it makes, so the credits of a walk add up to the whole difference (Strumbelj and Kononenko).
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from fairlogic.runtime.arrays import Floats, Indices


def contributions(
    outcome: Callable[[pl.DataFrame], Floats],
    rows: pl.DataFrame,
    inputs: Sequence[Sequence[str]],
    starts: Indices,
    ends: Indices,
    turns: Indices,
) -> Floats:
    """For each walk and input, the change in the outcome when the input takes its value at the end.

    An input is some columns of `rows` that change together. `starts` and `turns` have, for each walk and
    input, the row whose value it begins with and the step at which it changes. `ends` has each walk's row.
    """
    walks = np.arange(len(ends))
    at = starts.copy()
    # Equal values have one code, so that a step which changes nothing costs nothing.
    codes = np.column_stack([_value_codes(rows, names) for names in inputs])
    current = outcome(_assembled(rows, inputs, at)).copy()
    credits = np.zeros(starts.shape)
    for changed in np.argsort(turns, axis=1).T:
        moving = np.flatnonzero(codes[at[walks, changed], changed] != codes[ends, changed])
        at[walks, changed] = ends
        if len(moving):
            after = outcome(_assembled(rows, inputs, at[moving]))
            credits[moving, changed[moving]] = after - current[moving]
            current[moving] = after
    return credits


def opposed_turns(walks: int, inputs: int, rng: np.random.Generator) -> Indices:
    """Random orders, each followed by its reverse, which cancels much of their noise."""
    turns = rng.random((-(-walks // 2), inputs)).argsort(axis=1)
    return np.stack([turns, inputs - 1 - turns], axis=1).reshape(-1, inputs)[:walks]


def _value_codes(rows: pl.DataFrame, names: Sequence[str]) -> Indices:
    return rows[list(names)].hash_rows().to_numpy().view(np.int64)


def _assembled(rows: pl.DataFrame, inputs: Sequence[Sequence[str]], at: Indices) -> pl.DataFrame:
    columns: Mapping[str, pl.Series] = {
        name: rows.get_column(name).gather(at[:, position])
        for position, names in enumerate(inputs)
        for name in names
    }
    return pl.DataFrame(columns)
