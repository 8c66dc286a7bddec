"""Grounds a table's rules: one variable for each row, its `score`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy import sparse

from fairlogic.data.table import Table
from fairlogic.hlmrf.grounding import Grounding, rule_terms, without_idle_terms
from fairlogic.hlmrf.problem import Problem
from fairlogic.language import syntax as sx
from fairlogic.language.printer import show
from fairlogic.language.table_rules import TableRule
from fairlogic.runtime.arrays import Floats, Indices


def ground_table(rules: Sequence[TableRule], table: Table, weights: Floats | None = None) -> Grounding:
    """A row of weight k costs what k copies of it would."""
    parts: list[Problem] = []
    for origin, rule in enumerate(rules):
        _check_soft_atoms(rule, table)
        ends = [sx.substitute(rule.distance, {sx.SCORE: sx.number(score)}) for score in (0, 1)]
        guard, at_zero, at_one = table.select([rule.guard, *ends]).collect().get_columns()
        rows = np.flatnonzero(
            (guard.cast(pl.Boolean) & at_zero.is_not_null() & at_one.is_not_null()).fill_null(False)
        )
        offset, end = (values.cast(pl.Float64).to_numpy()[rows] for values in (at_zero, at_one))
        if not (is_finite := np.isfinite(offset) & np.isfinite(end)).all():
            raise table.error_in_row(
                int(rows[is_finite.argmin()]), f"makes `{show(rule.statement)}` infinite"
            )
        matrix = sparse.csr_array(
            (end - offset, rows, np.arange(len(rows) + 1)), shape=(len(rows), table.height)
        )
        matrix.eliminate_zeros()
        copies = 1.0 if weights is None else weights[rows]
        parts += map(
            without_idle_terms, rule_terms(rule.statement, origin, matrix, offset, rule.is_equation, copies)
        )
    return Grounding.of([rule.statement for rule in rules], parts, table.height)


def distinct_rows(rules: Sequence[TableRule], table: Table) -> tuple[Table, Indices]:
    """One row for each pattern that the rules can tell apart, and each row's pattern."""
    numbers = [sx.Column(name) for rule in rules for name in sx.columns_read(rule.distance)]
    seen = table.select(dict.fromkeys([sx.TRUE, *(rule.guard for rule in rules), *numbers]))
    columns = seen.collect_schema().names()
    first = (
        seen.with_row_index().select(pl.col("index").first().over(columns)).collect().to_series().to_numpy()
    )
    is_first = first == np.arange(table.height)
    return table.keeping(pl.Series(is_first)), (np.cumsum(is_first) - 1)[first]


def _check_soft_atoms(rule: TableRule, table: Table) -> None:
    for atom in rule.soft_atoms:
        values = table.evaluate(atom).cast(pl.Float64)
        if (is_outside := ~values.is_between(0, 1)).any():
            row, name = int(is_outside.arg_true()[0]), show(atom)
            problem = f"has {values[row]:g} in `{name}`, which `{show(rule.statement)}` uses as a truth value"
            raise table.error_in_row(
                row, problem, f"a truth value is from 0 to 1; compare it, as in {name} > 0"
            )
