"""Which group of an attribute each row is in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fairlogic.data.rows import Rows
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.language.families import MOST_CODES
from fairlogic.language.schema import Kind
from fairlogic.measures.aggregates.table import needs_of
from fairlogic.measures.counting.cube import count_cube
from fairlogic.measures.groups import CubeCells
from fairlogic.runtime.arrays import Indices

_USUAL_BINS = 10


@dataclass(frozen=True, eq=False)
class Memberships:
    """The groups in the user's names, and each row's position among them. That is -1 if it is unknown."""

    groups: Sequence[sx.Expr]
    of_row: Indices

    @staticmethod
    def of(attribute: sx.Attribute, table: Table) -> Memberships:
        """The attribute's groups. A number with many values and no bins of its own gets ten equal ones."""
        values = table.evaluate(attribute.value)
        if (
            not attribute.bins
            and has_order(attribute.value, values, table)
            and values.n_unique() > MOST_CODES
        ):
            attribute = replace(attribute, bins=_USUAL_BINS)
        if attribute.bins:
            return _in_bins(attribute, table)
        distinct = values.drop_nulls().unique().sort()
        groups = [has_value(attribute.spelling, value) for value in distinct]
        return Memberships(groups, positions_in(distinct, values))


def has_order(node: sx.Expr, values: pl.Series, table: Table) -> bool:
    """Whether these values are numbers that are no codes of categories."""
    if isinstance(node, sx.Column):
        return table.kind(node.name) is Kind.NUMBER and not table.is_factor(node.name)
    return values.dtype.is_numeric()


def has_value(subject: sx.Expr, value: str | float | bool | None) -> sx.Expr:
    """The formula that says that `subject` has this value, or none."""
    if value is None:
        return sx.missing(subject)
    if isinstance(value, bool):
        return subject if value else sx.Not(subject)
    if isinstance(value, float) and not np.isfinite(value):
        largest = sx.number(float(np.copysign(1e300, value)))
        return sx.compare(subject, ">" if value > 0 else "<", largest)
    return sx.compare(subject, "==", sx.literal(value))


def positions_in(distinct: pl.Series, values: pl.Series) -> Indices:
    """Where each value stands among the `distinct` ones, or -1."""
    if distinct.is_empty():
        return np.full(len(values), -1, np.int64)
    positions = pl.int_range(len(distinct), eager=True)
    return values.replace_strict(distinct, positions, default=-1, return_dtype=pl.Int64).to_numpy()


def _in_bins(attribute: sx.Attribute, table: Table) -> Memberships:
    family = sx.Partition((attribute,))
    groups = CubeCells(count_cube(Rows(table), needs_of([family]))).partition(family)
    of_row = np.full(table.height, -1, np.int64)
    for position, group in enumerate(groups):
        of_row[table.evaluate(group.formula).fill_null(False).to_numpy()] = position
    return Memberships([group.spelling for group in groups], of_row)
