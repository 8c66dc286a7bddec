"""What the `expect` lines forbid: the orders in which a column's bins must be favoured.

A card's score adds up its rules. So it never falls as an expected formula rises, if no literal favours a bin
that a row leaves on the way without favouring the bin that it enters.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from fairlogic.constraints.effects import numbers_in
from fairlogic.data.sources import MadeUpSource
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.learning.tables.binning import MOST_BINS, Bins
from fairlogic.runtime.arrays import Flags, Indices

_PROBED_ROWS = 50
_PROBED_VALUES = 200

# A bound formula, and 1 if it raises the score or -1 if it lowers it.
Expectation = tuple[sx.Expr, int]


def better_bins(bins: Bins, expectations: Sequence[Expectation], table: Table) -> Indices:
    """For each bin, the set of the bins that must get at least its points."""
    is_better = np.zeros((MOST_BINS, MOST_BINS), bool)
    for formula, sign in expectations:
        for name in set(sx.columns_read(formula)) & set(sx.columns_read(bins.source.bound)):
            is_better |= _moves(bins, formula, sign, name, table)
    if bins.source.is_ordered:
        # A direction that is seen between two bins holds at every threshold.
        known = is_better[: bins.missing, : bins.missing]
        upward = np.triu(np.ones_like(known), 1)
        known |= upward & (known & upward).any() | upward.T & (known & upward.T).any()
    return np.asarray(is_better @ (1 << np.arange(MOST_BINS)))


def _moves(bins: Bins, formula: sx.Expr, sign: int, name: str, table: Table) -> Flags:
    """From which bin to which a row can move, when this one column changes for the better."""
    rng = np.random.default_rng(0)
    rows = table.columns(dict.fromkeys([*sx.columns_read(formula), *sx.columns_read(bins.source.bound)]))
    _, one_in_each_bin = np.unique(bins.codes, return_index=True)
    distinct = rows[name].unique().sort()
    spread = np.unique(np.linspace(0, len(distinct) - 1, _PROBED_VALUES).astype(int))
    values = pl.concat([distinct.gather(spread), rows[name].gather(one_in_each_bin)])
    bases = rng.integers(rows.height, size=_PROBED_ROWS if rows.width > 1 else 1)
    changed = values.gather(np.tile(np.arange(len(values)), len(bases)))
    probe = Table(MadeUpSource(rows[np.repeat(bases, len(values))].with_columns(changed)))

    levels = sign * numbers_in(probe, formula).reshape(len(bases), -1)
    codes = bins.codes_of(probe.evaluate(bins.source.bound)).reshape(levels.shape)
    base, worse, better = np.nonzero(levels[:, :, None] < levels[:, None, :])
    moves = np.zeros((MOST_BINS, MOST_BINS), bool)
    moves[codes[base, worse], codes[base, better]] = True
    return moves
