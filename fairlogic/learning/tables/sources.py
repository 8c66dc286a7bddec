"""The columns and definitions that a table's rules may read, and what they must not tell apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from fairlogic.data.sources import MadeUpSource
from fairlogic.data.table import Table
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error, raise_errors
from fairlogic.language.printer import is_plain_name, show
from fairlogic.learning.tables.binning import Source, binned
from fairlogic.learning.tables.directions import better_bins
from fairlogic.learning.tables.literals import Column
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.blindness import Blindness
from fairlogic.measures.memberships import Memberships
from fairlogic.measures.revealing import Revealer, known_to_hold
from fairlogic.runtime.arrays import Floats, Indices

# A wider table is screened, on so many bins of each number.
MOST_COLUMNS = 100
_BINS = 16


@dataclass(frozen=True, eq=False)
class TableSources:
    """What the learner may use of the searched rows."""

    loaded: LoadedPolicy
    # The searched rows, and their positions among all.
    table: Table
    rows: Indices
    sources: Sequence[Source]
    # The attributes that no value may give away.
    hidden: Sequence[sx.Attribute]
    # The sources that are left out.
    dates: Sequence[Source]

    @staticmethod
    def of(loaded: LoadedPolicy, table: Table, rows: Indices, is_group_aware: bool) -> TableSources:
        """The listed sources, or else all the columns that may be used."""
        bound = _listed(loaded) or _all_columns(loaded, is_group_aware)
        sources = [
            Source(
                name,
                value,
                _values(value, table),
                is_coded=isinstance(value, sx.Column) and table.is_factor(value.name),
            )
            for name, value in bound.items()
        ]
        read = {name for value in bound.values() for name in sx.columns_read(value)}
        hidden = [
            attribute
            for attribute in loaded.sensitive
            if read.isdisjoint(sx.columns_read(attribute))
            and not sx.contains(attribute, (sx.Probable, sx.Output, sx.Measure))
        ]
        dates = [source for source in sources if table.is_dates(source.bound)]
        sources = [source for source in sources if source not in dates]
        if not sources:
            hint = "define a number from one, as in   let start_year = year(start)"
            raise error("there is no usable column to learn from, but for dates", hint=hint)
        return TableSources(loaded, table, rows, sources, [] if is_group_aware else hidden, dates)

    def screened(self, parts: Sequence[Indices], labels: Floats, weights: Floats) -> list[list[Source]]:
        """For each part, the sources that say most of its rows' label by themselves, in their own order."""
        if len(self.sources) <= MOST_COLUMNS:
            return [list(self.sources) for _ in parts]
        masses = np.zeros((len(parts), len(labels)))
        for mass, rows in zip(masses, parts, strict=True):
            mass[rows] = weights[rows] / weights[rows].sum()
        errors = masses * (labels - (masses @ labels)[:, None])
        gains = np.array([_best_gains(source, masses, errors) for source in self.sources])
        best = np.sort(np.argsort(-gains, axis=0, kind="stable")[:MOST_COLUMNS], axis=0)
        return [[self.sources[place] for place in own] for own in best.T]

    def blindness(self, sources: Sequence[Source]) -> Blindness:
        """The values that no test of these sources may tell apart."""
        names = dict.fromkeys(name for source in sources for name in sx.columns_read(source.bound))
        revealer = Revealer(self.loaded.rows, list(names))
        revealing = [value for attribute in self.hidden for value in revealer.values(attribute)]
        return Blindness.of((), revealing, self.loaded.rows.table)

    def columns(
        self, sources: Sequence[Source], blindness: Blindness, weights: Floats
    ) -> dict[Source, list[Column]]:
        """Each of these sources in bins, with the tests that it allows."""
        loaded = self.loaded
        groups = [Memberships.of(own, loaded.rows.table).of_row[self.rows] for own in self.hidden]
        expectations = [
            (loaded.number(expect.formula), 1 if expect.raises else -1)
            for expect in loaded.program.all(st.Expect)
        ]
        columns = {}
        for source in sources:
            is_blind = self._blindness_test(source, blindness)
            columns[source] = [
                Column.of(bins, better_bins(bins, expectations, self.table), groups, is_blind)
                for bins in binned(source, weights, self._together(source, blindness), is_blind)
            ]
        return columns

    def _blindness_test(self, source: Source, blindness: Blindness) -> Callable[[sx.Expr], bool]:
        """Whether a literal treats alike the rows that differ only in values which are kept together."""
        read = sx.columns_read(source.bound)
        together = {name: formulas for name, formulas in blindness.together.items() if name in read}
        if not together:
            return lambda literal: True
        table = self.loaded.rows.table
        pairs = Blindness((), together).twins(table, table.columns(read), np.random.default_rng(0))
        twins = [Table(MadeUpSource(frame)) for frame in pairs]

        @cache
        def is_blind(literal: sx.Expr) -> bool:
            bound = sx.substitute(literal, {source.name: source.bound})
            first, second = (own.evaluate(bound).cast(pl.Boolean).fill_null(False) for own in twins)
            return first.equals(second)

        return is_blind

    def _together(self, source: Source, blindness: Blindness) -> list[str]:
        """The categories of a column, as text, that share a bin."""
        column = source.bound
        if not isinstance(column, sx.Column) or column.name not in blindness.together:
            return []
        table = self.loaded.rows.table
        is_alike = table.evaluate(sx.Or(tuple(map(known_to_hold, blindness.together[column.name]))))
        return _values(column, table).filter(is_alike).drop_nulls().cast(pl.String).unique().sort().to_list()


def kept_together(blindness: Blindness) -> dict[str, list[str]]:
    """For each column, the values that no rule tells apart, in the rule language."""
    return {name: list(map(show, formulas)) for name, formulas in blindness.together.items()}


def _values(node: sx.Expr, table: Table) -> pl.Series:
    return table.columns([node.name]).to_series() if isinstance(node, sx.Column) else table.evaluate(node)


def _listed(loaded: LoadedPolicy) -> dict[sx.Expr, sx.Expr]:
    binder = loaded.binder()
    statement = loaded.program.one(st.Learn)
    usable: dict[sx.Expr, sx.Expr] = {
        name: binder.value(name) for name in (statement.sources if statement else ())
    }
    for name, value in usable.items():
        if sx.is_measured(value) or sx.contains(value, sx.Output):
            binder.types.fail("a rule can only read a row's own columns", name.span)
    raise_errors(binder.diagnostics)
    return usable


def _all_columns(loaded: LoadedPolicy, is_group_aware: bool) -> dict[sx.Expr, sx.Expr]:
    """All but the label's, the weight's and, for a blind model, the sensitive ones."""
    binder = loaded.binder()
    unusable: list[sx.Expr] = [binder.value(sx.Name("label"))]
    if not is_group_aware:
        unusable += binder.families.attributes()
    if loaded.rows.weighting:
        unusable.append(loaded.rows.weighting.column)
    barred = {name for node in unusable for name in sx.columns_read(node)}
    names = [name for name in binder.schema.names if name not in barred]
    if not names:
        raise error(
            "there is no usable column to learn from",
            hint="every column is sensitive, the label or the weight",
        )
    taken = {*(name for name, _ in loaded.program.definitions), *binder.special_names.outputs}
    return {
        sx.Name(name) if is_plain_name(name) and name not in taken else sx.Column(name): sx.Column(name)
        for name in names
    }


def _best_gains(source: Source, masses: Floats, errors: Floats) -> Floats:
    """For each part, the squared error that its best test removes: of one value or bin, or of a threshold."""
    values = source.values
    cells = values.rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
    if source.is_ordered and cells.max() > _BINS:
        cells = -(-values.rank("min").fill_null(0).cast(pl.Int64).to_numpy() * _BINS // len(cells))
    shares, sums = (np.array([np.bincount(cells, own) for own in amounts]) for amounts in (masses, errors))
    if source.is_ordered:
        shares, sums = (np.hstack([own, own[:, 1:].cumsum(axis=1)]) for own in (shares, sums))
    return np.asarray((sums**2 / (shares * (1 - shares) + 1e-3)).max(axis=1))
