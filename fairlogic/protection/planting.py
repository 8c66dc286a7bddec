"""Plants harm in the counts of a table's distinct rows, so that the table itself is read only once."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from fairlogic.data.rows import Rows, RowSet, Weighting
from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.language.schema import column_keys
from fairlogic.runtime.arrays import Flags, Indices

# In the lines, these stand for what harm changes.
DECIDED = sx.Column("fairlogic:decided")
DECISION = sx.compare(DECIDED, "==", sx.TRUE)
AMOUNT = sx.Column("fairlogic:amount")
# Whether a row has the decision that harm takes away.
TAKEN = sx.Column("fairlogic:taken")
_REPEATS = "fairlogic:repeats"
_AMOUNT_STEPS = 10_000


@dataclass(frozen=True, eq=False)
class Counts:
    """The distinct rows, sorted, and how many rows each stands for."""

    frame: pl.DataFrame
    repeats: Indices
    weighting: Weighting | None
    unit: sx.Expr | None
    sample: Table

    @staticmethod
    def of(rows: RowSet, keys: Iterable[str], computed: Mapping[str, sx.Expr], with_units: bool) -> Counts:
        """The rows as these columns and those that are `computed` tell them apart, sorted in that order."""
        unit = rows.unit if with_units else None
        others = filter(None, [rows.weighting.column if rows.weighting else None, unit])
        keys = [*keys, *(own for node in others for own in column_keys(node))]
        columns = {name: sx.Column(name) for name in keys} | dict(computed)
        parts = pl.concat(rows.map(partial(_distinct, columns)), how="vertical_relaxed")
        frame = parts.group_by(list(columns)).agg(pl.col(_REPEATS).sum()).sort(list(columns))
        counts = Counts(frame.drop(_REPEATS), frame[_REPEATS].to_numpy(), rows.weighting, unit, rows.sample)
        return counts._as_people()

    def _as_people(self) -> Counts:
        """A row that counts as many people is that many rows, so that some of them can be harmed."""
        if self.weighting is None or not self.weighting.counts_people:
            return self
        copies = self.rows().weights()
        if (copies % 1).any():
            return self
        return replace(self, repeats=self.repeats * copies.astype(np.int64), weighting=None)

    def holds(self, formula: sx.Expr) -> Flags:
        """For each distinct row, whether a formula is true."""
        return self._table.evaluate(formula).cast(pl.Boolean).fill_null(False).to_numpy()

    @cached_property
    def _table(self) -> Table:
        return self._table_of(self.frame, self.repeats)

    def _table_of(self, frame: pl.DataFrame, repeats: Indices) -> Table:
        source = TableSource(pl.DataFrame(height=frame.height))
        source.repeats = pl.Series(repeats)
        source.date_forms = self.sample.source.date_forms
        return Table(source, derived=frame.to_dict())

    def rows(self) -> Rows:
        """The rows as they are."""
        return Rows(self._table, self.weighting, unit=self.unit)

    def rows_with(self, changed: pl.DataFrame, places: Indices, moved: Indices) -> Rows:
        """The rows, once so many of those at each place have become the `changed` ones."""
        repeats = np.concatenate([self.repeats, moved])
        repeats[places] -= moved
        frame = pl.concat([self.frame, changed], how="vertical_relaxed").filter(repeats > 0)
        return Rows(self._table_of(frame, repeats[repeats > 0]), self.weighting, unit=self.unit)


def _distinct(columns: Mapping[str, sx.Expr], rows: Rows) -> pl.DataFrame:
    repeats = rows.table.repeats()
    query = rows.table.select(columns.values()).with_columns(repeats=1 if repeats is None else repeats)
    counted = rows.table.collected(
        query.group_by(pl.exclude("repeats")).agg(pl.col("repeats").cast(pl.Int64).sum())
    )
    counted = counted.with_columns(pl.selectors.enum().cast(pl.String))
    counted.columns = [*columns, _REPEATS]
    return counted


class Harm(ABC):
    """One group's loss, which grows from step 0 to `steps`. A group with nothing to lose has no steps."""

    steps: int

    @abstractmethod
    def rows(self, step: int) -> Rows:
        """All the rows, with this much harm."""

    def share(self, step: int) -> float:
        """The share of what the group has that it has lost by then."""
        return step / self.steps


class LostDecisions(Harm):
    """Each step turns one favourable decision. They are spread evenly over the distinct rows.

    `refusal` has the cells that a row gets with its refusal.
    """

    def __init__(self, counts: Counts, members: Flags, refusal: Mapping[str, object]) -> None:
        self._counts = counts
        weights = counts.rows().weights()
        self._places = np.flatnonzero(members & counts.holds(TAKEN) & (weights > 0))
        self._weights = weights[self._places]
        self._running = np.cumsum(counts.repeats[self._places])
        self.steps = int(counts.repeats[self._places].sum())
        cells = (pl.lit(cell, counts.frame[name].dtype).alias(name) for name, cell in refusal.items())
        self._refused = counts.frame[self._places].with_columns(cells)

    def _moved(self, step: int) -> Indices:
        """Systematic sampling: each run of neighbours loses its exact share, rounded."""
        return np.diff((self._running * step + self.steps // 2) // self.steps, prepend=0)

    def rows(self, step: int) -> Rows:
        return self._counts.rows_with(self._refused, self._places, self._moved(step))

    def share(self, step: int) -> float:
        return float(self._weights @ self._moved(step) / (self._weights @ self._moved(self.steps)))


class LostAmount(Harm):
    """Each step takes a ten-thousandth of its size from each member's number, or adds as much."""

    def __init__(self, counts: Counts, members: Flags, is_raised: bool) -> None:
        self._counts = counts
        self._places = np.flatnonzero(members & counts.holds(sx.compare(AMOUNT, "!=", sx.number(0))))
        self._members = counts.frame[self._places]
        self._sign = 1 if is_raised else -1
        self.steps = _AMOUNT_STEPS if len(self._places) else 0

    def rows(self, step: int) -> Rows:
        amount = pl.col(AMOUNT.name).cast(pl.Float64)
        changed = self._members.with_columns(
            (amount * self.steps + amount.abs() * self._sign * step) / self.steps
        )
        return self._counts.rows_with(changed, self._places, self._counts.repeats[self._places])


def usual_refusal(counts: Counts, names: Sequence[str]) -> dict[str, object]:
    """These cells of a real refusal: the commonest or, of a score, the nearest to the favoured rows'."""
    refused = counts.holds(sx.Not(TAKEN))
    if not names or not refused.any():
        return {}
    cells = counts.frame.select(names).with_columns(pl.Series(_REPEATS, counts.repeats))
    kinds = cells.filter(refused).group_by(names).sum().sort(names)
    scores = [name for name in names if cells[name].dtype.is_numeric() and kinds[name].n_unique() > 1]
    if scores and (favoured := cells.filter(counts.holds(TAKEN))[scores[0]].mean()) is not None:
        place = (kinds[scores[0]].cast(pl.Float64) - favoured).abs().arg_min()
    else:
        place = kinds[_REPEATS].arg_max()
    return kinds.drop(_REPEATS).row(place or 0, named=True)
