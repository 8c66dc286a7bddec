"""`depends_on` for given rows: each is asked with every other value, until one changes its answer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from fairlogic.individuals.questions import Question
from fairlogic.runtime.arrays import Flags, Indices
from fairlogic.runtime.context import RunContext

_ROWS_PER_CALL = 100_000
_CELLS_PER_CALL = 4_000_000


@dataclass(frozen=True, eq=False)
class Dependence:
    """The answer of `depends_on` for some rows. `witness` is the alternative that changes each, or -1."""

    witness: Indices
    is_known: Flags
    queries: int
    is_finished: bool

    @property
    def holds(self) -> Flags:
        """For each row, whether some alternative changes its answer."""
        return self.witness >= 0

    def series(self) -> pl.Series:
        """`holds` as a column, null where it is unknown."""
        return pl.Series(self.holds).scatter(np.flatnonzero(~self.is_known), None)


def dependence(question: Question, rows: pl.DataFrame, context: RunContext) -> Dependence:
    """Decide `depends_on` for each row, in slices small enough to send to the model."""
    size = max(1, min(_ROWS_PER_CALL, _CELLS_PER_CALL // rows.width))
    parts = [
        _of_slice(question, rows.slice(start, size), size, context)
        for start in range(0, rows.height or 1, size)
    ]
    return Dependence(
        witness=np.concatenate([part.witness for part in parts]),
        is_known=np.concatenate([part.is_known for part in parts]),
        queries=sum(part.queries for part in parts),
        is_finished=all(part.is_finished for part in parts),
    )


def _of_slice(question: Question, rows: pl.DataFrame, size: int, context: RunContext) -> Dependence:
    original = question.answers(rows)
    names = question.attributes
    has_values = np.all([rows.get_column(name).is_not_null().to_numpy() for name in names], axis=0)
    is_known = ~np.isnan(original) & has_values
    is_open = is_known & ~question.change.is_out_of_reach(original)
    alternatives = question.space.frame(question.alternatives.points, question.columns)
    witness = np.full(rows.height, -1)
    # An alternative whose decision is unknown may be one that changes it.
    may_differ = np.zeros(rows.height, bool)
    queries = rows.height
    start = 0
    while start < alternatives.height:
        undecided = np.flatnonzero(is_open & (witness < 0))
        if not len(undecided):
            break
        if start and not context.seconds_left:
            return Dependence(witness=witness, is_known=is_known, queries=queries, is_finished=False)
        context.progress(f"changing {', '.join(names)}: value {start + 1:,} of {alternatives.height:,}")
        # Pair each undecided row with as many alternatives as fit into one call.
        block = np.arange(start, min(alternatives.height, start + max(1, size // len(undecided))))
        row = np.tile(undecided, len(block))
        alternative = np.repeat(block, len(undecided))
        before = rows[row]
        values = alternatives[alternative]
        is_same = np.all([(before.get_column(n) == values.get_column(n)).to_numpy() for n in names], axis=0)
        changed = before.with_columns(values.get_columns())
        is_queried = ~is_same & question.allows_change(changed) & question.change.permits(before, changed)
        row = row[is_queried]
        alternative = alternative[is_queried]
        answers = question.answers(changed.filter(pl.Series(is_queried)))
        may_differ[row[np.isnan(answers)]] = True
        differs = question.change.counts(original[row], answers)
        witness[row[differs]] = alternative[differs]
        queries += len(row)
        start += len(block)
    is_known &= (witness >= 0) | ~may_differ
    return Dependence(witness=witness, is_known=is_known, queries=queries, is_finished=True)
