"""Decides which figures the pages hide, so that no small cell is shown or can be worked out.

A figure is taken to give away the sum of a column over each set of rows that it is made of. From such sums a
reader gets the sum over any linear combination of the sets. So figures are admitted in the order of their
importance, and one is hidden if the span of the admitted sets would then hold a small cell.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
import polars as pl

from fairlogic.certificate.folder import Json
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.language.connectives import tests_in
from fairlogic.language.printer import show
from fairlogic.language.schema import column_keys
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.counting.needs import is_formula
from fairlogic.measures.disclosure import Tally

# Sets are combined exactly, in the integers modulo this.
_PRIME = 2**61 - 1
# The work for one column is bounded, and the figures beyond the bounds are hidden.
_MOST_SETS = 10_000
_MOST_STEPS = 20_000_000
_OUTPUTS = "fairlogic:outputs"

# A combination of sets: a coefficient for each atom, which is a class of rows that no set splits.
_Vector = dict[int, int]
# Whose figure it is, and the column that is summed.
_Quantity = tuple[str, str]
_Sum = tuple[_Quantity, sx.Expr]


class Rank(IntEnum):
    """Of two figures that cannot both be shown, the one with the later rank is hidden."""

    OVERALL_LINE = 1
    SHORTFALL = 2
    REQUIREMENT = 3
    REPORT = 4
    EXTREME_GROUP = 5
    GROUP = 6
    OVERALL = 7
    DETAIL = 8


@dataclass(frozen=True, eq=False)
class Figure:
    """An entry of the facts, whose `flag` is to say whether the pages hide its figures."""

    entry: Json
    rank: Rank
    # The fewest people that any part of it rests on.
    fewest: int
    tallies: Sequence[Tally] = ()
    flag: str = "hidden"
    # The figures of another model tell nothing of the certified one's.
    model: str = ""
    # Whether a page would show it as failing its line.
    falls_short: bool = False


@dataclass
class Figures:
    """All the figures of a certificate. `failing` has those of each line that fails, by group."""

    all: list[Figure] = field(default_factory=list)
    failing: list[list[Figure]] = field(default_factory=list)


def suppress(figures: Figures, loaded: LoadedPolicy) -> None:
    """Set the flag of every figure."""
    audit = _Suppression(figures.all, loaded) if loaded.min_cell else None
    hidden = audit.hidden(()) if audit else set()
    if audit and (seconds := [own for line in figures.failing for own in audit.second_cell(line, hidden)]):
        hidden = audit.hidden(seconds)
    for figure in figures.all:
        figure.entry[figure.flag] = figure in hidden


class _Suppression:
    def __init__(self, figures: Sequence[Figure], loaded: LoadedPolicy) -> None:
        self._min_cell = loaded.min_cell
        # The groups that fail keep their other figures too, so that one second cell serves for all.
        failing = {tally.rows for figure in figures if figure.falls_short for tally in figure.tallies}
        self._figures = sorted(
            figures,
            key=lambda own: (own.rank, any(tally.rows not in failing for tally in own.tallies), -own.fewest),
        )
        tallies = [tally for figure in figures for tally in figure.tallies]
        nodes = dict.fromkeys(node for tally in tallies for node in (tally.of, tally.rows, tally.groups))
        rows = loaded.with_atoms(nodes).scored_rows()
        self._people = loaded.rows.people()
        self._table, self._bands = _with_bands(rows.sample, nodes)
        self._keys = {*self._table.names, *self._table.derived}
        label = loaded.binder().value(sx.Name("label"))
        self._outcomes = {key for node in (*loaded.outcomes.names, label) for key in _quantities(node)}
        self._rates = {
            (figure.model, key)
            for figure in figures
            for summed, _ in map(self._split, figure.tallies)
            if is_formula(summed)
            for key in _quantities(summed)
        }
        self._sums = {figure: list(self._sums_of(figure, figure.tallies)) for figure in self._figures}
        sets: dict[_Quantity, dict[sx.Expr, None]] = defaultdict(dict)
        for quantity, formula in (own for sums in self._sums.values() for own in sums):
            if len(sets[quantity]) < _MOST_SETS:
                sets[quantity][formula] = None
        self._atoms = {quantity: self._atoms_of(quantity[1], list(own)) for quantity, own in sets.items()}

    def hidden(self, protected: Sequence[_Sum]) -> set[Figure]:
        """The figures to hide, so that neither a small cell nor a `protected` sum can be worked out."""
        spans = {quantity: _Span(atoms, self._min_cell) for quantity, atoms in self._atoms.items()}
        for quantity, formula in protected:
            # A few people's decisions move a rate but little, whereas their pay may be anything.
            span = spans[quantity]
            (span.protect_from_bounds if quantity in self._rates else span.protect)(formula)
        hidden = set()
        for figure in self._figures:
            sums = self._sums[figure]
            additive = {*self._sums_of(figure, (own for own in figure.tallies if own.is_additive))}
            is_small = 0 < figure.fewest < self._min_cell and not self._is_only_size(figure)
            is_small |= any(spans[quantity].is_secret(formula) for quantity, formula in sums)
            if not is_small and all(spans[own[0]].add(own[1]) for own in sums if own in additive):
                for quantity, _ in sums:
                    spans[quantity].commit()
                continue
            hidden.add(figure)
            for quantity, _ in sums:
                spans[quantity].roll_back()
        return hidden

    def second_cell(self, line: Sequence[Figure], hidden: set[Figure]) -> list[_Sum]:
        """The sums to hide too, if a line's failure could only be that of its few hidden people.

        They are those of a second group, which the failure could then be as well.
        """
        shown = [figure for figure in line if figure not in hidden]
        small = [figure for figure in line if figure in hidden and figure.fewest < self._min_cell]
        if len(small) != 1 or any(figure.falls_short for figure in shown):
            return []
        for second in sorted(
            (own for own in line if own not in small), key=lambda own: (own in shown, own.fewest)
        ):
            others = {own for other in shown if other is not second for own in self._sums[other]}
            if sums := [own for own in self._sums[second] if own not in others]:
                return sums
        return []

    def _is_only_size(self, figure: Figure) -> bool:
        return bool(figure.tallies) and all(self._split(tally)[0] == sx.TRUE for tally in figure.tallies)

    def _split(self, tally: Tally) -> tuple[sx.Expr, sx.Expr]:
        """What a tally sums, and over whom. In `count(f)`, the tests of an outcome are what is summed."""
        if not tally.is_count and tally.groups == sx.TRUE:
            return tally.of, tally.rows
        tests = sx.conjuncts(sx.all_of([tally.of, tally.groups]))
        summed = [test for test in tests if not self._outcomes.isdisjoint(_quantities(test))]
        summed = summed or list(sx.conjuncts(tally.of))
        return sx.all_of(summed), sx.all_of([tally.rows, *(test for test in tests if test not in summed)])

    def _sums_of(self, figure: Figure, tallies: Iterable[Tally]) -> Iterator[_Sum]:
        for tally in tallies:
            # The size of a sample such as the selected women is printed, and counts an outcome too.
            size = Tally(sx.TRUE, sx.TRUE, groups=tally.rows, is_count=True)
            for summed, rows in map(self._split, (tally, size)):
                rows = sx.substitute(rows, self._bands) if self._bands else rows
                # A group that is known only by probability has no rows of its own.
                if self._keys.issuperset(column_keys(rows)) and not sx.contains(rows, sx.Probable):
                    yield from (((figure.model, key), rows) for key in _quantities(summed))

    def _atoms_of(self, key: str, sets: Sequence[sx.Expr]) -> _Atoms:
        people = self._people
        if key in self._keys:
            people = people * self._table.column(key).is_not_null().to_numpy()
        tests = dict.fromkeys(test for formula in sets for test in _splitting(formula))
        frame = self._table.evaluate_all([*tests, sx.TRUE])
        atoms = (
            frame.with_columns(people=people, first=np.arange(len(people)))
            .filter(pl.col("people") > 0)
            .group_by(frame.columns)
            .agg(pl.col("people").sum(), pl.col("first").min())
            .sort("people", "first")
        )
        members = self._table.at(atoms["first"].to_numpy()).evaluate_all(sets)
        positions = (own.cast(pl.Boolean).arg_true().to_numpy() for own in members.iter_columns())
        return _Atoms(atoms["people"].to_numpy(), dict(zip(sets, positions, strict=True)))


def _quantities(node: sx.Expr) -> list[str]:
    """The columns that a value reads. A model's outputs count as one."""
    outputs = {key for part in sx.walk(node) if isinstance(part, sx.Output) for key in column_keys(part)}
    return list(dict.fromkeys(_OUTPUTS if key in outputs else key for key in column_keys(node)))


def _splitting(formula: sx.Expr) -> Iterator[sx.Expr]:
    """Values that settle a formula. One value serves for all the groups of an attribute."""
    for test in tests_in(formula):
        match test:
            case sx.Compare((subject, sx.Text() | sx.Number()), ("==",)):
                yield subject
            case _:
                yield test


def _with_bands(table: Table, nodes: Iterable[sx.Expr]) -> tuple[Table, dict[sx.Node, sx.Expr]]:
    """The table with a column for each `bands`, in which tied rows are dealt out in their order."""
    calls = dict.fromkeys(part for node in nodes for part in sx.walk(node) if sx.is_call(part, "bands"))
    columns: dict[sx.Node, sx.Expr] = {}
    for call in calls:
        assert isinstance(call, sx.Call) and isinstance(call.arguments[1], sx.Number)
        places = table.evaluate(call.arguments[0]).rank("ordinal").cast(pl.Int64) - 1
        columns[call] = column = sx.Column(f"fairlogic:{show(call)}")
        table = table.with_values({column: places * int(call.arguments[1].value) // places.count() + 1})
    return table, columns


@dataclass(frozen=True, eq=False)
class _Atoms:
    """The people in each atom, rising, and the atoms of each set."""

    people: np.ndarray
    members: dict[sx.Expr, np.ndarray]


class _Span:
    """The span of the sets admitted so far, in reduced echelon form, with each row's largest atom as pivot.

    A row of few people is a small cell that could be worked out. So is a secret set that reduces to nothing.
    """

    def __init__(self, atoms: _Atoms, min_cell: int) -> None:
        self._atoms = atoms
        self._min_cell = min_cell
        self._admitted: set[sx.Expr] = set()
        self._pending: set[sx.Expr] = set()
        # By pivot. What is left of each secret set stands under a key below 0.
        self._rows: dict[int, _Vector] = {}
        self._replaced: dict[int, _Vector | None] = {}
        self._secrets: set[sx.Expr] = set()
        self._steps = 0
        self._small = [
            own for own, members in atoms.members.items() if 0 < atoms.people[members].sum() < min_cell
        ]
        for formula in self._small:
            self.protect(formula)

    def protect(self, formula: sx.Expr) -> None:
        """Keep this set out of the span. Nothing may have been admitted yet."""
        if formula not in self._secrets and len(self._atoms.members.get(formula, ())):
            self._secrets.add(formula)
            self._keep_out(self._atoms.members[formula])

    def protect_from_bounds(self, formula: sx.Expr) -> None:
        """Keep out this set, and its union with each small one, from which it could all but be told."""
        members = self._atoms.members
        for small in [own for own in self._small if formula in members]:
            self._keep_out(np.union1d(members[formula], members[small]))
        self.protect(formula)

    def _keep_out(self, atoms: np.ndarray) -> None:
        self._rows[-1 - len(self._rows)] = dict.fromkeys(atoms.tolist(), 1)

    def is_secret(self, formula: sx.Expr) -> bool:
        """Whether the set is kept out of the span, or was one too many to look at."""
        return formula in self._secrets or formula not in self._atoms.members

    def add(self, formula: sx.Expr) -> bool:
        """Add a set for the time being, and say whether no small cell follows from it."""
        is_coarse = not self._secrets and (self._atoms.people[:1] >= self._min_cell).all()
        if is_coarse or formula in self._admitted or formula in self._pending:
            return True
        if self._steps > _MOST_STEPS:
            return False
        self._pending.add(formula)
        members = self._atoms.members[formula].tolist()
        vector = dict.fromkeys(members, 1)
        for pivot in filter(self._rows.__contains__, members):
            self._subtract(vector, self._rows[pivot], 1)
        if not vector:
            return True
        pivot = max(vector)
        inverse = pow(vector[pivot], -1, _PRIME)
        vector = {atom: coefficient * inverse % _PRIME for atom, coefficient in vector.items()}
        changed = {key: dict(row) for key, row in self._rows.items() if pivot in row}
        self._steps += len(members) + sum(map(len, changed.values())) + len(self._rows) // 10
        for row in changed.values():
            self._subtract(row, vector, row[pivot])
        changed[pivot] = vector
        for key, row in changed.items():
            self._replaced.setdefault(key, self._rows.get(key))
            self._rows[key] = row
        return not any(not row if key < 0 else self._is_small(row) for key, row in changed.items())

    def commit(self) -> None:
        """Keep the sets that were added."""
        self._admitted |= self._pending
        self._pending = set()
        self._replaced = {}

    def roll_back(self) -> None:
        """Forget the sets that were added."""
        for key, row in self._replaced.items():
            if row is None:
                del self._rows[key]
            else:
                self._rows[key] = row
        self._pending = set()
        self._replaced = {}

    def _subtract(self, vector: _Vector, row: _Vector, times: int) -> None:
        self._steps += len(row)
        for atom, coefficient in row.items():
            if left := (vector.get(atom, 0) - times * coefficient) % _PRIME:
                vector[atom] = left
            else:
                del vector[atom]

    def _is_small(self, row: _Vector) -> bool:
        return bool(len(row) < self._min_cell and self._atoms.people[list(row)].sum() < self._min_cell)
