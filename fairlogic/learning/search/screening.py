"""Picks the columns of a wide table that are worth searching."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from fairlogic.learning.search.literals import LiteralSource
from fairlogic.runtime.arrays import Floats

MOST_COLUMNS = 100
_BINS = 16


def screened(sources: Sequence[LiteralSource], label: Floats, weights: Floats) -> list[int]:
    """The positions of the sources that say most of the label by themselves, in their own order."""
    if len(sources) <= MOST_COLUMNS:
        return list(range(len(sources)))
    mass = weights / weights.sum()
    errors = mass * (label - mass @ label)
    gains = np.array([_best_gain(source, mass, errors) for source in sources])
    return sorted(np.argsort(-gains, kind="stable")[:MOST_COLUMNS].tolist())


def _best_gain(source: LiteralSource, mass: Floats, errors: Floats) -> float:
    """The squared error that its best test removes: of one value or bin, or of one threshold."""
    values = source.values
    cells = values.rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
    is_ordered = values.dtype.is_numeric() and not source.is_coded
    if is_ordered and cells.max() > _BINS:
        cells = -(-values.rank("min").fill_null(0).cast(pl.Int64).to_numpy() * _BINS // len(cells))
    shares = np.bincount(cells, mass)
    sums = np.bincount(cells, errors)
    if is_ordered:
        shares = np.append(shares, np.cumsum(shares[1:]))
        sums = np.append(sums, np.cumsum(sums[1:]))
    return float((sums**2 / (shares * (1 - shares) + 1e-3)).max())
