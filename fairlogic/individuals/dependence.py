"""`depends_on` for given rows: each is asked with every other value, until one changes its answer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from fairlogic.individuals.questions import Question
from fairlogic.runtime.arrays import Flags, Indices
from fairlogic.runtime.context import RunContext

_ROWS_PER_CALL, _CELLS_PER_CALL = 100_000, 4_000_000


@dataclass(frozen=True, eq=False)
class Dependence:
    """`witness` is the alternative that changes each row's answer, or -1."""

    witness: Indices
    is_known: Flags
    queries: int
    is_finished: bool

    @property
    def holds(self) -> Flags:
        return self.witness >= 0

    def series(self) -> pl.Series:
        return pl.Series(self.holds).scatter(np.flatnonzero(~self.is_known), None)


def dependence(question: Question, rows: pl.DataFrame, context: RunContext) -> Dependence:
    size = max(1, min(_ROWS_PER_CALL, _CELLS_PER_CALL // rows.width))
    parts = [
        _of_slice(question, rows.slice(start, size), size, context)
        for start in range(0, rows.height or 1, size)
    ]
    return Dependence(
        np.concatenate([part.witness for part in parts]),
        np.concatenate([part.is_known for part in parts]),
        sum(part.queries for part in parts),
        all(part.is_finished for part in parts),
    )


def _of_slice(question: Question, rows: pl.DataFrame, size: int, context: RunContext) -> Dependence:
    own, names = question.answers(rows), question.attributes
    is_known = ~np.isnan(own) & np.all(
        [rows.get_column(name).is_not_null().to_numpy() for name in names], axis=0
    )
    others = question.space.frame(question.alternatives.points, question.columns)
    witness, queries, start = np.full(rows.height, -1), rows.height, 0
    while start < others.height and len(undecided := np.flatnonzero(is_known & (witness < 0))):
        if start and not context.seconds_left:
            return Dependence(witness, is_known, queries, False)
        context.progress(f"changing {', '.join(names)}: value {start + 1:,} of {others.height:,}")
        block = np.arange(start, min(others.height, start + max(1, size // len(undecided))))
        row, other = np.tile(undecided, len(block)), np.repeat(block, len(undecided))
        before, values = rows[row], others[other]
        is_same = np.all([(before.get_column(n) == values.get_column(n)).to_numpy() for n in names], axis=0)
        changed = before.with_columns(values.get_columns())
        is_asked = ~is_same & question.allows_change(changed)
        row, other = row[is_asked], other[is_asked]
        differs = question.differ(own[row], question.answers(changed.filter(pl.Series(is_asked))))
        witness[row[differs]] = other[differs]
        queries, start = queries + len(row), start + len(block)
    return Dependence(witness, is_known, queries, True)
