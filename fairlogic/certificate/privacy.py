"""Keeps real rows, and values that could name a person, out of a certificate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from fairlogic.certificate.folder import Json
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.language.printer import column_name, show
from fairlogic.measures.findings import Counterexample
from fairlogic.measures.revealing import RevealingValue

_EXAMPLES = 3
_MOST_LISTED = 100
_FEW_VALUES = 8


@dataclass(frozen=True, eq=False)
class Privacy:
    """What may be shown of a table. `with_rows` allows everything."""

    table: Table
    with_rows: bool
    _identifying: dict[str, bool] = field(default_factory=dict)

    def examples(self, pairs: Sequence[Counterexample]) -> list[Json]:
        """The first few that may be shown."""
        return [pair.to_dict() for pair in pairs if self.with_rows or not self._is_personal(pair)][:_EXAMPLES]

    def domain(self, formulas: Sequence[sx.Expr]) -> list[str]:
        """The possible inputs, without any long or identifying list of values."""
        return list(map(self._described, formulas))

    def revealing(self, values: Sequence[RevealingValue]) -> list[Json]:
        """Those that are not values of a column which names people."""
        return [value.to_dict() for value in values if not self.identifies(value.input)]

    def _described(self, formula: sx.Expr) -> str:
        match formula:
            case sx.InSet(sx.Column(name), members) if len(members) > _MOST_LISTED or self.identifies(name):
                return f"{column_name(name)} is one of {len(members):,} values, which are not listed"
        return show(formula)

    def _is_personal(self, pair: Counterexample) -> bool:
        changed = set(sx.columns_read(pair.other) if pair.other else ())
        shared = sx.all_of(
            test for test in sx.conjuncts(pair.input) if changed.isdisjoint(sx.columns_read(test))
        )
        is_real = bool(self.table.evaluate(shared).cast(pl.Boolean).any())
        return is_real or any(map(self.identifies, sx.columns_read(pair.input)))

    def identifies(self, name: str) -> bool:
        """Whether a column is text that most rows have a value of their own in."""
        if name not in self._identifying:
            cells = self.table.columns([name]).to_series()
            is_varied = cells.n_unique() > max(_FEW_VALUES, len(cells) / 2)
            self._identifying[name] = cells.dtype == pl.String and is_varied
        return self._identifying[name] and not self.with_rows
