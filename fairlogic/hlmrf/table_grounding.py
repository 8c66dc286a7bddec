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
    """Ground every rule on every row that it applies to. A row of weight k costs what k copies would."""
    parts: list[Problem] = []
    for origin, rule in enumerate(rules):
        _check_soft_atoms(rule, table)
        rows, slope, offset = _distance_lines(rule, table)
        matrix = sparse.csr_array((slope, rows, np.arange(len(rows) + 1)), shape=(len(rows), table.height))
        matrix.eliminate_zeros()
        copies = 1.0 if weights is None else weights[rows]
        terms = rule_terms(rule.statement, origin, matrix, offset, rule.is_equation, copies)
        parts += map(without_idle_terms, terms)
    return Grounding.of([rule.statement for rule in rules], parts, table.height)


def _distance_lines(rule: TableRule, table: Table) -> tuple[Indices, Floats, Floats]:
    """The rows that `rule` applies to, and for each the slope and offset of its distance in `score`."""
    # The distance is linear in `score`, so its values at 0 and 1 fix it.
    ends = [sx.substitute(rule.distance, {sx.SCORE: sx.number(score)}) for score in (0, 1)]
    guard, at_zero, at_one = table.evaluate_all([rule.guard, *ends]).get_columns()
    applies = guard.cast(pl.Boolean) & at_zero.is_not_null() & at_one.is_not_null()
    rows = np.flatnonzero(applies.fill_null(False))
    offset = at_zero.cast(pl.Float64).to_numpy()[rows]
    end = at_one.cast(pl.Float64).to_numpy()[rows]
    is_finite = np.isfinite(offset) & np.isfinite(end)
    if not is_finite.all():
        raise table.error_in_row(int(rows[is_finite.argmin()]), f"makes `{show(rule.statement)}` infinite")
    return rows, end - offset, offset


def distinct_rows(rules: Sequence[TableRule], table: Table) -> tuple[Table, Indices]:
    """One row for each pattern that the rules can tell apart, and each row's pattern."""
    numbers = [sx.Column(name) for rule in rules for name in sx.columns_read(rule.distance)]
    seen = table.select(dict.fromkeys([sx.TRUE, *(rule.guard for rule in rules), *numbers]))
    columns = seen.collect_schema().names()
    first_alike = seen.with_row_index().select(pl.col("index").first().over(columns))
    first = table.collected(first_alike).to_series().to_numpy()
    is_first = first == np.arange(table.height)
    pattern_of = (np.cumsum(is_first) - 1)[first]
    return table.keeping(pl.Series(is_first)), pattern_of


def _check_soft_atoms(rule: TableRule, table: Table) -> None:
    for atom in rule.soft_atoms:
        values = table.evaluate(atom).cast(pl.Float64)
        if (is_outside := ~values.is_between(0, 1)).any():
            row = int(is_outside.arg_true()[0])
            name = show(atom)
            problem = f"has {values[row]:g} in `{name}`, which `{show(rule.statement)}` uses as a truth value"
            raise table.error_in_row(
                row, problem, f"a truth value is from 0 to 1; compare it, as in {name} > 0"
            )
