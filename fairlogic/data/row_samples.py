"""Some rows that stand for a table which is too large to hold."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

import polars as pl

from fairlogic.data.rows import Rows, RowSet
from fairlogic.data.sources import MadeUpSource
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx


def evenly_sampled(rows: RowSet, names: Iterable[str], most: int) -> Rows:
    """The rows if they are held whole. Else these columns of about `most` of them, from all parts."""
    if isinstance(rows, Rows):
        return rows
    weights = sx.columns_read(rows.weighting.column) if rows.weighting else []
    work = partial(
        _sampled_part, list(dict.fromkeys([*names, *weights])), min(1.0, most / max(1, rows.height))
    )
    frame = pl.concat(rows.map(work, in_full=True), how="vertical_relaxed")
    return Rows(Table(MadeUpSource(frame)), rows.weighting)


def _sampled_part(names: Sequence[str], share: float, part: Rows) -> pl.DataFrame:
    return part.table.columns(names).sample(fraction=share, seed=0)
