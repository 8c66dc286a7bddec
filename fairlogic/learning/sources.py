"""The columns and definitions that a table's rules may read, and what they must not tell apart."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from scipy import sparse

from fairlogic.data.sources import MadeUpSource
from fairlogic.data.table import Table
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error, raise_errors
from fairlogic.language.printer import is_plain_name, show
from fairlogic.learning.search.literals import Literals, LiteralSource, propose_literals
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.blindness import Blindness
from fairlogic.measures.memberships import Memberships
from fairlogic.measures.revealing import Revealer, RevealingValue, known_to_hold
from fairlogic.runtime.arrays import Flags, Floats, Indices

# A wider table is screened, on so many bins of each number.
MOST_COLUMNS = 100
_BINS = 16
# A test gives a group away if it cuts the share of the others by this much, where so many would be expected.
_GIVING_AWAY = 0.9
_FEWEST_EXPECTED = 4


@dataclass(eq=False)
class TableSources:
    """What the learner may use. `bound` has each source's meaning, by its name in rules."""

    loaded: LoadedPolicy
    bound: Mapping[sx.Expr, sx.Expr]
    sources: Sequence[LiteralSource]
    # The attributes that no value may give away.
    hidden: Sequence[sx.Attribute]
    # By column, for those that have been looked at.
    _revealing: dict[str, list[RevealingValue]] = field(default_factory=dict)

    @staticmethod
    def of(loaded: LoadedPolicy, is_group_aware: bool) -> TableSources:
        """The listed sources, or else all the columns that may be used."""
        table = loaded.rows.table
        bound = _listed(loaded) or _all_columns(loaded, is_group_aware)
        sources = [
            LiteralSource(
                name,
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
        return TableSources(loaded, bound, sources, [] if is_group_aware else hidden)

    def literals(self, rows: Indices, labels: Floats, weights: Floats) -> Literals:
        """The literals for these rows, on the sources that pass the screening."""
        literals = self._proposed(rows, labels, weights)
        is_kept = np.ones(len(literals.formulas), bool)
        for attribute in self.hidden:
            is_kept &= ~_give_away(literals, Memberships.of(attribute, self.loaded.rows.table).of_row[rows])
        return literals.only(is_kept)

    def _proposed(self, rows: Indices, labels: Floats, weights: Floats) -> Literals:
        table = self.loaded.rows.table
        sources = [source.at(rows) for source in self.sources]
        sources = [sources[position] for position in _screened(sources, labels, weights)]
        blindness = self._blindness(
            [name for source in sources for name in sx.columns_read(self.bound[source.name])]
        )
        if not blindness:
            return propose_literals(sources, labels, weights, lambda literal: True)
        touched = [
            source.name
            for source in sources
            if set(sx.columns_read(self.bound[source.name])) & set(blindness.together)
        ]
        read = dict.fromkeys(name for source in touched for name in sx.columns_read(self.bound[source]))
        twins = [
            Table(MadeUpSource(own))
            for own in blindness.twins(table, table.columns(read), np.random.default_rng(0))
        ]

        def is_blind(literal: sx.Expr) -> bool:
            if not any(part in touched for part in sx.walk(literal)):
                return True
            bound = sx.substitute(literal, {name: self.bound[name] for name in touched})
            first, second = (own.evaluate(bound).cast(pl.Boolean).fill_null(False) for own in twins)
            return first.equals(second)

        return propose_literals(
            [self._merged(source, blindness) for source in sources], labels, weights, is_blind
        )

    def _merged(self, source: LiteralSource, blindness: Blindness) -> LiteralSource:
        column = self.bound[source.name]
        if not isinstance(column, sx.Column) or column.name not in blindness.together:
            return source
        table = self.loaded.rows.table
        is_alike = table.evaluate(sx.Or(tuple(map(known_to_hold, blindness.together[column.name]))))
        together = _values(column, table).filter(is_alike).drop_nulls().cast(pl.String).unique().sort()
        return replace(source, together=together.to_list())

    def _blindness(self, columns: Sequence[str]) -> Blindness:
        if new := [name for name in dict.fromkeys(columns) if name not in self._revealing]:
            revealer = Revealer(self.loaded.rows, new)
            values = [value for attribute in self.hidden for value in revealer.values(attribute)]
            self._revealing |= {name: [value for value in values if value.input == name] for name in new}
        revealing = [value for name in dict.fromkeys(columns) for value in self._revealing[name]]
        return Blindness.of((), revealing, self.loaded.rows.table)

    @property
    def kept_together(self) -> dict[str, list[str]]:
        """For each column that was searched, the values that no rule tells apart, in the rule language."""
        together = self._blindness(list(self._revealing)).together
        return {name: list(map(show, formulas)) for name, formulas in together.items()}


def _give_away(literals: Literals, groups: Indices) -> Flags:
    """For each literal, whether the rows that meet it, or those that do not, are nearly all of one group.

    A set of rare values can reveal a group although none of them does so beyond chance.
    """
    is_known = groups >= 0
    sizes = np.bincount(groups[is_known])
    counts = np.zeros((literals.bins.shape[1], len(sizes)))
    for codes in literals.codes[is_known].T:
        np.add.at(counts, (codes, groups[is_known]), 1)
    meeting = sparse.csr_array(literals.bins) @ counts
    others_overall = 1 - sizes / max(1, sizes.sum())
    gives_away = np.zeros(len(meeting), bool)
    for side in (meeting, sizes - meeting):
        rows = side.sum(axis=1, keepdims=True)
        is_pure = rows - side <= (1 - _GIVING_AWAY) * others_overall * rows
        gives_away |= (is_pure & (others_overall * rows >= _FEWEST_EXPECTED)).any(axis=1)
    return gives_away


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


def _screened(sources: Sequence[LiteralSource], label: Floats, weights: Floats) -> list[int]:
    """The positions of the sources that say most of the label by themselves, in their own order."""
    if len(sources) <= MOST_COLUMNS:
        return list(range(len(sources)))
    mass = weights / weights.sum()
    errors = mass * (label - mass @ label)
    gains = np.array([_best_gain(source, mass, errors) for source in sources])
    return sorted(np.argsort(-gains, kind="stable")[:MOST_COLUMNS].tolist())


def _best_gain(source: LiteralSource, mass: Floats, errors: Floats) -> float:
    """The squared error that its best test removes: of one value or bin, or of one threshold."""
    values = source.values
    cells = values.rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
    is_ordered = values.dtype.is_numeric() and not source.is_coded
    if is_ordered and cells.max() > _BINS:
        cells = -(-values.rank("min").fill_null(0).cast(pl.Int64).to_numpy() * _BINS // len(cells))
    shares = np.bincount(cells, mass)
    sums = np.bincount(cells, errors)
    if is_ordered:
        shares = np.append(shares, np.cumsum(shares[1:]))
        sums = np.append(sums, np.cumsum(sums[1:]))
    return float((sums**2 / (shares * (1 - shares) + 1e-3)).max())
