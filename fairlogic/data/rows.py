"""Opens a program's `data`: the rows that `where` keeps, and their weights."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairlogic.data.sources import open_source
from fairlogic.data.table import Table
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.binder import Binder
from fairlogic.language.diagnostics import error
from fairlogic.language.program import Program, path_of


@dataclass(frozen=True)
class Weighting:
    column: sx.Expr
    counts_people: bool


@dataclass(frozen=True)
class Rows:
    table: Table
    weighting: Weighting | None = None
    # The rows for which `where` is false, and those for which it is unknown.
    excluded: int = 0
    unknown: int = 0

    def weights(self) -> NDArray[np.float64]:
        if self.weighting is None:
            return np.ones(self.table.height)
        return self.table.evaluate(self.weighting.column).cast(pl.Float64).to_numpy()

    def with_values(self, values: Mapping[sx.Expr, pl.Series]) -> Rows:
        return replace(self, table=self.table.with_values(values))


def open_table(program: Program, data: object) -> Table:
    """The caller's `data`, or else the program's own."""
    if data is not None:
        return Table(open_source(data))
    if (statement := program.one(st.Data)) is None:
        hint = 'add a line   data "people.csv"   or pass --data'
        if program.source.name.lower().endswith(".psl"):
            hint = "pass --data with its .data file, or run its JSON or YAML config"
        raise error(f"{program.source.name} names no data", hint=hint)
    return Table(open_source(path_of(statement.path), statement.path.span))


def choose_rows(table: Table, binder: Binder, weighted: bool = True) -> Rows:
    """Apply `where` and check the weights. Mistakes in the statement are left with `binder`."""
    statement = binder.program.one(st.Data)
    if statement is None:
        return Rows(table)
    excluded = unknown = 0
    if statement.where:
        where = binder.formula(statement.where)
        if sx.is_measured(where):
            binder.types.fail("`where` cannot use a measure", statement.where.span)
        elif not sx.contains(where, sx.Invalid):
            kept = table.evaluate(where).cast(pl.Boolean)
            unknown, excluded = kept.null_count(), int((~kept).sum())
            table = table.keeping(kept.fill_null(False))
    if not (statement.weight and weighted):
        return Rows(table, None, excluded, unknown)
    weight = binder.types.numeric(binder.value(statement.weight))
    if sx.is_measured(weight):
        binder.types.fail("a weight cannot use a measure", statement.weight.span)
    elif not sx.contains(weight, sx.Invalid):
        _check_weights(table, weight, statement.weight.name)
    return Rows(table, Weighting(weight, statement.copies), excluded, unknown)


def _check_weights(table: Table, weight: sx.Expr, name: str) -> None:
    weights = table.evaluate(weight).cast(pl.Float64)
    is_bad = ~(weights.is_finite() & (weights >= 0)).fill_null(False)
    if is_bad.any():
        row = int(is_bad.arg_true()[0])
        value = weights[row]
        problem = (
            "a missing weight" if value is None else f"a {'negative' if value < 0 else 'boundless'} weight"
        )
        hint = "every weight must be a number of 0 or more; correct it, or leave the row out with `where`"
        raise table.error_in_row(row, f"has {problem} in `{name}`", hint)
