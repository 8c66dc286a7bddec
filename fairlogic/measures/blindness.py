"""What a blind model must not tell apart, and pairs of rows that differ in nothing else."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.language.printer import column_name, show
from fairlogic.measures.revealing import RevealingValue, kept_together, known_to_hold
from fairlogic.predictors.view.table_view import columns_by_input

_TWIN_ROWS = 20_000
_MOST_LISTED = 4


@dataclass(frozen=True, eq=False)
class Blindness:
    """Inputs that are hidden whole, and for other inputs the values that are kept together."""

    hidden: Sequence[str]
    together: Mapping[str, Sequence[sx.Expr]]

    @staticmethod
    def of(hidden: Iterable[str], revealing: Sequence[RevealingValue], table: Table) -> Blindness:
        """Blindness to these inputs, and to which of the `revealing` values a row has."""
        hidden = list(dict.fromkeys(hidden))
        names = dict.fromkeys(value.input for value in revealing if value.input not in hidden)
        by_input = {name: [value for value in revealing if value.input == name] for name in names}
        return Blindness(hidden, {name: kept_together(name, own, table) for name, own in by_input.items()})

    def __bool__(self) -> bool:
        return bool(self.hidden or self.together)

    @property
    def descriptions(self) -> list[str]:
        """Each thing that is not seen, in the rule language."""
        merged = (
            f"the difference between {' and '.join(map(show, formulas))}"
            if len(formulas) <= _MOST_LISTED
            else f"the differences among {len(formulas)} values and ranges of {column_name(name)}"
            for name, formulas in self.together.items()
        )
        return [*map(column_name, self.hidden), *merged]

    def _alike(self, name: str, table: Table) -> pl.Series:
        """The rows whose values of one input are taken as the same."""
        if name in self.hidden:
            return pl.repeat(True, table.height, eager=True)
        return table.evaluate(sx.Or(tuple(map(known_to_hold, self.together[name]))))

    def seen(self, table: Table, inputs: Sequence[str]) -> pl.DataFrame:
        """The inputs as a blind model may know them."""
        frame = table.columns(name for name in inputs if name not in self.hidden)
        for name in self.together:
            is_alike = self._alike(name, table)
            first = frame[name].filter(is_alike).new_from_index(0, frame.height)
            frame = frame.with_columns(first.zip_with(is_alike, frame[name]))
        return frame

    def twins(
        self, table: Table, rows: pl.DataFrame, rng: np.random.Generator
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Pairs of rows that must be treated alike. Every hidden value is in some pair.

        `rows` are the table's seed rows.
        """
        donors = {}
        for name in (*self.hidden, *self.together):
            values = rows.select(columns_by_input(rows)[name]).filter(self._alike(name, table))
            donors[name] = values.unique(maintain_order=True)
        count = max(min(rows.height, _TWIN_ROWS), *(values.height for values in donors.values()))
        first = rows[np.resize(rng.permutation(rows.height), count)]
        second = first
        for values in donors.values():
            positions = np.resize(np.arange(values.height), count)
            shifted = (positions + rng.integers(1, max(2, values.height), count)) % values.height
            order = rng.permutation(count)
            first = first.with_columns(values[positions[order]].get_columns())
            second = second.with_columns(values[shifted[order]].get_columns())
        return first, second
