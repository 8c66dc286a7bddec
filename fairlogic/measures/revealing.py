"""Finds the values of a model's inputs that all but give a sensitive attribute away.

A value reveals a group if the other groups are rarer among its rows, by the share `by`, than among all rows.
That must be beyond chance: a binomial test rejects independence, with one error rate for all values.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.row_samples import evenly_sampled
from fairlogic.data.rows import Rows, RowSet
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import counted
from fairlogic.language.printer import show
from fairlogic.measures.groups import in_bin
from fairlogic.measures.memberships import Memberships, has_order, has_value, positions_in
from fairlogic.runtime.arrays import Floats, Indices

_USUAL_CUT = Fraction(95, 100)
_ERROR_RATE = 0.01
_BINS = 20
# A number with more values than this is tested by its bins, and by single values only if they are common.
_MOST_SINGLE_NUMBERS = 1000
_COMMON_SHARE = 0.01
_MOST_PARTNERS = 10
# Of a table that is read in parts.
_MOST_SAMPLED_ROWS = 1_000_000


@dataclass(frozen=True)
class RevealingValue:
    """A value or bin of one input. `group_share` of its `rows` are in `group`."""

    attribute: str
    input: str
    formula: sx.Expr
    group: sx.Expr
    rows: int
    group_share: float

    def to_dict(self) -> dict[str, Any]:
        """Its part of the JSON document."""
        return {
            "attribute": self.attribute,
            "input": self.input,
            "formula": show(self.formula),
            "group": show(self.group),
            "rows": self.rows,
            "group_share": self.group_share,
        }

    def __str__(self) -> str:
        figures = f"{self.group_share:.1%} of its {counted(self.rows, 'row')}"
        return f"{show(self.formula)} reveals {show(self.group)} ({figures})"


@dataclass(frozen=True, eq=False)
class Revealer:
    """The revealing values among some inputs. Each attribute is searched once, when first asked for."""

    row_set: RowSet
    inputs: Sequence[str]
    _found: dict[tuple[sx.Attribute, Fraction], list[RevealingValue]] = field(default_factory=dict)

    def values(self, attribute: sx.Attribute, by: Fraction | None = None) -> list[RevealingValue]:
        """The values of inputs other than the attribute's own columns, those with most rows first."""
        key = attribute, by or _USUAL_CUT
        if key not in self._found:
            own = sx.columns_read(attribute)
            others = [name for name in self.inputs if name not in own]
            rows = evenly_sampled(self.row_set, [*own, *others], _MOST_SAMPLED_ROWS)
            self._found[key] = _revealing_values(rows, self.row_set.sample, others, *key)
        return self._found[key]

    def formula(self, attribute: sx.Attribute, by: Fraction | None) -> sx.Expr:
        """What `reveals` means, which is never unknown. An attribute that is an input reveals itself."""
        is_known = sx.Not(sx.missing(attribute.value))
        if set(sx.columns_read(attribute)) & set(self.inputs):
            tests: list[sx.Expr] = [is_known]
        else:
            # This is false, but reads a column, so that a claim about it stays one about each row.
            tests = [sx.And((is_known, sx.Not(is_known)))]
        return sx.Or((*tests, *(known_to_hold(value.formula) for value in self.values(attribute, by))))


def known_to_hold(formula: sx.Expr) -> sx.Expr:
    """A bound formula that is false where a value's `formula` is false or unknown."""
    if sx.is_call(formula, "missing"):
        return formula
    links = [formula]
    if isinstance(formula, sx.Compare):
        links = [sx.compare(*link) for link in formula.pairs()]
    (name,) = sx.columns_read(formula)
    return sx.And((sx.Not(sx.missing(sx.Column(name, backticks=False))), *links))


def kept_together(name: str, values: Sequence[RevealingValue], table: Table) -> list[sx.Expr]:
    """The values of one input that a blind model must not tell apart.

    If all reveal the same group, they would stand out, so the input's commonest other values join them until
    those have as many rows. If that takes many values, all the others do.
    """
    formulas = list(dict.fromkeys(value.formula for value in values))
    attributes = {value.attribute for value in values}
    groups_of = ({value.group for value in values if value.attribute == own} for own in attributes)
    if all(len(groups) > 1 for groups in groups_of):
        return formulas
    is_revealing = table.evaluate(sx.Or(tuple(map(known_to_hold, formulas))))
    others = table.columns([name]).to_series().filter(~is_revealing)
    if others.is_empty():
        return formulas
    column = sx.Column(name, backticks=False)
    counts = (
        others.alias("value").value_counts().sort("count", "value", descending=[True, False], nulls_last=True)
    )
    needed = int(np.searchsorted(counts["count"].cum_sum().to_numpy(), int(is_revealing.sum()))) + 1
    if min(needed, counts.height) > _MOST_PARTNERS:
        return [*formulas, sx.Not(sx.missing(column))]
    return [*formulas, *(has_value(column, value) for value in counts["value"].head(needed))]


@dataclass(frozen=True, eq=False)
class _Cells:
    """One way to split the rows by an input. A row that is in no cell has -1."""

    input: str
    of_row: Indices
    count: int
    formula: Callable[[int], sx.Expr]


def _revealing_values(
    rows: Rows, schema: Table, inputs: Sequence[str], attribute: sx.Attribute, by: Fraction
) -> list[RevealingValue]:
    tally = _Tally(attribute, Memberships.of(attribute, rows.table), rows, by)
    if len(tally.memberships.groups) < 2:
        return []
    splits = [cells for name in inputs for cells in _splits(name, rows.table, schema)]
    tests = sum(cells.count for cells in splits) * len(tally.memberships.groups)
    values = [value for cells in splits for value in tally.revealing(cells, _ERROR_RATE / max(1, tests))]
    return sorted(dict.fromkeys(values), key=lambda value: -value.rows)


def _splits(name: str, table: Table, schema: Table) -> Iterator[_Cells]:
    """The input's values, with the missing one, and for a number also its bins."""
    column = sx.Column(name, backticks=False)
    values = table.columns([name]).to_series().alias("value")
    counts = values.drop_nulls().value_counts().sort("value")
    is_ordered = has_order(column, values, schema)
    # A value that one row has can never be beyond chance.
    fewest_rows = 2.0
    if is_ordered and counts.height > _MOST_SINGLE_NUMBERS:
        fewest_rows = _COMMON_SHARE * len(values)
    distinct = counts.filter(pl.col("count") >= fewest_rows)["value"]
    of_row = np.where(values.is_null().to_numpy(), len(distinct), positions_in(distinct, values))
    listed = [*distinct, None]
    yield _Cells(name, of_row, len(listed), lambda cell: has_value(column, listed[cell]))

    if is_ordered and counts.height > _BINS:
        numbers = values.cast(pl.Float64).to_numpy()
        finite = numbers[np.isfinite(numbers)]
        edges = np.unique(np.quantile(finite, np.arange(1, _BINS) / _BINS, method="higher"))
        exact = tuple(sx.number(float(edge)).value for edge in edges)
        bins = np.where(np.isnan(numbers), -1, np.searchsorted(edges, numbers, side="right"))
        yield _Cells(name, bins, len(edges) + 1, lambda cell: in_bin(column, exact, cell))


@dataclass(frozen=True, eq=False)
class _Tally:
    """Counts an attribute's groups in the cells of one input after another."""

    attribute: sx.Attribute
    memberships: Memberships
    rows: Rows
    by: Fraction

    @cached_property
    def _weights(self) -> Floats:
        return self.rows.weights()

    @cached_property
    def _overall_shares(self) -> Floats:
        is_known = self.memberships.of_row >= 0
        totals = np.bincount(self.memberships.of_row[is_known], self._weights[is_known])
        return np.asarray(totals / (totals.sum() or 1))

    def revealing(self, cells: _Cells, error_rate: float) -> Iterator[RevealingValue]:
        """The cells that reveal a group."""
        from scipy.special import bdtr

        counts = (
            pl.DataFrame(
                {
                    "cell": cells.of_row,
                    "group": self.memberships.of_row,
                    "weight": self._weights,
                    "people": self.rows.people(),
                }
            )
            .filter(pl.col("cell") >= 0, pl.col("group") >= 0, pl.col("weight") > 0)
            .group_by("cell", "group")
            .sum()
            .with_columns(
                share=pl.col("weight") / pl.col("weight").sum().over("cell"),
                size=pl.col("people").sum().over("cell"),
            )
            .sort("cell", "group")
        )
        others = 1 - counts["share"].to_numpy()
        others_overall = 1 - self._overall_shares[counts["group"].to_numpy()]
        sizes = counts["size"].to_numpy().round().astype(np.int64)
        chance = bdtr(np.round(others * sizes), sizes, others_overall)
        is_cut = others <= float(1 - self.by) * others_overall + 1e-12
        for row in counts.filter(pl.Series(is_cut & (chance <= error_rate))).iter_rows(named=True):
            yield RevealingValue(
                attribute=show(self.attribute.spelling),
                input=cells.input,
                formula=cells.formula(row["cell"]),
                group=self.memberships.groups[row["group"]],
                rows=round(row["size"]),
                group_share=row["share"],
            )
