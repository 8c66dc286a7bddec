"""Proposes a table's literals from its data: thresholds, values, sets of values, and `missing`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import compress, pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairlogic.language import syntax as sx
from fairlogic.language.printer import show
from fairlogic.runtime.arrays import Flags, Floats, Indices

_QUANTILES = 12
_TREE_CUTS = 12
_MOST_VALUES = 30
_LARGEST_SET = 6
_MOST_LISTED_TOGETHER = 8
# No rule is made for fewer rows than this share of them.
LEAST_SUPPORT = 0.002


@dataclass(frozen=True, eq=False)
class Literals:
    """The tests that a rule's body may make of a row.

    Each column is cut into bins, numbered through all columns, and a literal is a set of its bins.
    The last bin of a column holds its missing values, on which only `missing` is true.
    """

    formulas: list[sx.Expr]
    column: Indices
    # For each literal and bin, whether the literal is true there.
    bins: Flags
    # For each row and column, its bin.
    codes: NDArray[np.uint16]

    def holds(self, literal: int) -> Flags:
        """The rows in which this literal is true."""
        holds: Flags = self.bins[literal][self.codes[:, self.column[literal]]]
        return holds

    def only(self, is_kept: Flags) -> Literals:
        """Some of the literals, on the same bins."""
        formulas = list(compress(self.formulas, is_kept))
        return replace(self, formulas=formulas, column=self.column[is_kept], bins=self.bins[is_kept])

    def implies(self, first: int, second: int) -> bool:
        """Whether the first literal is true only where the second is."""
        return bool(
            self.column[first] == self.column[second] and not (self.bins[first] & ~self.bins[second]).any()
        )

    def tests_categories(self, literal: int) -> bool:
        """Whether this literal is about a set of a column's values."""
        return _as_set(self.formulas[literal]) is not None

    def conjunction(self, literals: Iterable[int]) -> sx.Expr:
        """The formula for all of these literals. Those about one column's categories become one test."""
        tests: list[sx.Expr] = []
        for literal in sorted(literals):
            formula = self.formulas[literal]
            own = _as_set(formula)
            last = _as_set(tests[-1]) if tests else None
            if own and last and own.name == last.name:
                tests[-1] = last.meet(own).formula
            else:
                tests.append(formula)
        return sx.all_of(tests)


@dataclass(frozen=True)
class _ValueSet:
    """The listed values of a column, or all its others."""

    name: sx.Expr
    listed: tuple[sx.Expr, ...]
    is_negated: bool = False

    def meet(self, other: _ValueSet) -> _ValueSet:
        if self.is_negated and other.is_negated:
            return replace(self, listed=tuple(sorted({*self.listed, *other.listed}, key=show)))
        if self.is_negated:
            return other.meet(self)
        return replace(
            self, listed=tuple(own for own in self.listed if (own in other.listed) != other.is_negated)
        )

    @property
    def formula(self) -> sx.Expr:
        if len(self.listed) == 1:
            return sx.compare(self.name, "!=" if self.is_negated else "==", self.listed[0])
        test = sx.InSet(self.name, self.listed)
        return sx.Not(test) if self.is_negated else test


def _as_set(formula: sx.Expr) -> _ValueSet | None:
    match formula:
        case sx.Compare((name, value), ("==" | "!=" as sign,)):
            return _ValueSet(name, (value,), is_negated=sign == "!=")
        case sx.InSet(name, members):
            return _ValueSet(name, members)
        case sx.Not(sx.InSet(name, members)):
            return _ValueSet(name, members, is_negated=True)
    return None


@dataclass(frozen=True, eq=False)
class LiteralSource:
    """A column or definition that rules may read, by its name in them."""

    name: sx.Expr
    values: pl.Series
    # Whether its numbers are codes with no order, which are never cut.
    is_coded: bool = False
    # Categories, as text, that no rule may tell apart.
    together: Sequence[str] = ()

    def at(self, rows: Indices) -> LiteralSource:
        """The source for some of its rows."""
        return replace(self, values=self.values.gather(rows))


# A formula, and the bins of its column in which it is true.
_Test = tuple[sx.Expr, list[int]]


@dataclass(frozen=True, eq=False)
class _Binning:
    """One column cut into `count` bins, not counting that of its missing values."""

    bin_of_row: Indices
    count: int
    tests: list[_Test]


def propose_literals(
    sources: Sequence[LiteralSource], label: Floats, weights: Floats, is_allowed: Callable[[sx.Expr], bool]
) -> Literals:
    """The literals worth trying on these sources, as far as they are allowed."""
    formulas: list[sx.Expr] = []
    column_of_literal = []
    bins_of_literal = []
    codes = []
    first_bin = 0
    for position, source in enumerate(sources):
        name = source.name
        values = source.values
        binning = _bin_source(source, label, weights)
        missing_bin = binning.count
        bin_of_row = np.where(values.is_null().to_numpy(), missing_bin, binning.bin_of_row)
        mass = np.bincount(bin_of_row, weights, binning.count + 1) / weights.sum()
        tests = [*binning.tests, (sx.Call("missing", (name,)), [missing_bin])]
        for members, formula in _distinct_tests(
            [test for test in tests if is_allowed(test[0])], mass
        ).items():
            formulas.append(formula)
            column_of_literal.append(position)
            bins_of_literal.append(first_bin + np.array(members))
        codes.append(first_bin + bin_of_row)
        first_bin += binning.count + 1

    bins = np.zeros((len(formulas), first_bin), bool)
    for literal, true_bins in enumerate(bins_of_literal):
        bins[literal, true_bins] = True
    return Literals(
        formulas=formulas,
        column=np.array(column_of_literal, np.int64),
        bins=bins,
        codes=np.column_stack(codes).astype(np.uint16),
    )


def _distinct_tests(tests: list[_Test], mass: Floats) -> dict[tuple[int, ...], sx.Expr]:
    """The first formula for each set of occupied bins, unless it is true of almost no row or almost all."""
    distinct: dict[tuple[int, ...], sx.Expr] = {}
    for formula, members in tests:
        if LEAST_SUPPORT <= mass[members].sum() <= 1 - LEAST_SUPPORT:
            occupied = tuple(sorted(member for member in members if mass[member]))
            distinct.setdefault(occupied, formula)
    return distinct


def _bin_source(source: LiteralSource, label: Floats, weights: Floats) -> _Binning:
    name = source.name
    values = source.values
    if values.dtype.is_numeric() and not source.is_coded:
        return _bin_numbers(name, values, label, weights)
    if values.dtype == pl.Boolean:
        bin_of_row = values.fill_null(False).to_numpy().astype(np.int64)
        return _Binning(bin_of_row=bin_of_row, count=2, tests=[(sx.Not(name), [0]), (name, [1])])
    return _bin_categories(source, label, weights)


def _bin_numbers(name: sx.Expr, values: pl.Series, label: Floats, weights: Floats) -> _Binning:
    """Cut at the quantiles, and where the label changes most."""
    numbers = values.cast(pl.Float64).to_numpy()
    is_known = np.isfinite(numbers)
    levels, level_of = np.unique(numbers[is_known], return_inverse=True)

    def running_sum(amounts: Floats) -> Floats:
        return np.append(0, np.cumsum(np.bincount(level_of, amounts[is_known])))

    mass = running_sum(weights)
    wins = running_sum(weights * label)
    quantiles = np.searchsorted(mass, np.linspace(0, mass[-1], _QUANTILES + 1)[1:-1])
    cuts = sorted({int(cut) for cut in (*quantiles, *_tree_cuts(mass, wins)) if 0 < cut < len(levels)})
    edges = [shortest_between(levels[cut - 1], levels[cut]) for cut in cuts]
    count = len(edges) + 1
    tests: list[_Test] = []
    for index, edge in enumerate(edges, 1):
        tests.append((sx.compare(name, "<", sx.Number(edge)), list(range(index))))
        tests.append((sx.compare(name, ">=", sx.Number(edge)), list(range(index, count))))
    bin_of_row = np.searchsorted([float(edge) for edge in edges], numbers, side="right")
    return _Binning(bin_of_row=bin_of_row, count=count, tests=tests)


def _tree_cuts(mass: Floats, wins: Floats) -> Iterator[int]:
    """The cuts that a one-column tree would make. Both arrays are running sums over the values in order."""
    ends = [0, len(mass) - 1]
    for _ in range(_TREE_CUTS):
        best_cut = None
        best_gain = 1e-12
        for start, end in pairwise(ends):
            gains = _cut_gains(mass, wins, start, end)
            if len(gains) and gains.max() > best_gain:
                best_cut = start + 1 + int(gains.argmax())
                best_gain = gains.max()
        if best_cut is None:
            return
        ends = sorted([*ends, best_cut])
        yield best_cut


def _cut_gains(mass: Floats, wins: Floats, start: int, end: int) -> Floats:
    """The squared error that each cut inside a range removes: surplus²·(left + right) / (left·right)."""
    left = mass[start + 1 : end] - mass[start]
    right = mass[end] - mass[start + 1 : end]
    expected_wins = left * (wins[end] - wins[start]) / ((mass[end] - mass[start]) or 1)
    surplus = wins[start + 1 : end] - wins[start] - expected_wins
    is_wide = np.minimum(left, right) >= LEAST_SUPPORT * mass[-1]
    return np.where(is_wide, surplus**2 * (left + right) / np.maximum(left * right, 1e-300), 0)


def shortest_between(below: float, above: float) -> Fraction:
    """The decimal with the fewest digits that is over `below` and at most `above`, nearest their middle."""
    low = sx.number(below).value
    high = sx.number(above).value
    unit = Fraction(10) ** math.ceil(math.log10(max(abs(below), abs(above))))
    while (lowest := (low // unit + 1) * unit) > high or float(lowest) <= below:
        unit /= 10
        if unit < (high - low) / 1000:
            return high
    highest = high // unit * unit
    middle = round((low + high) / 2 / unit) * unit
    return min(max(middle, lowest), highest)


def _bin_categories(source: LiteralSource, label: Floats, weights: Floats) -> _Binning:
    """A bin for each common value, and one for all the rare ones. Values that are kept together share one."""
    name = source.name
    values = source.values.cast(pl.String)
    if source.together:
        values = values.replace(source.together, source.together[0])
    texts = _common_values(values, label, weights)
    if len(source.together) > _MOST_LISTED_TOGETHER:
        texts = [text for text in texts if text not in source.together]
    common = len(texts)
    codes = values.replace_strict(texts, range(common), default=common, return_dtype=pl.Int64)

    def test_for(members: Iterable[int]) -> sx.Expr:
        chosen = {texts[code] for code in members}
        if chosen & set(source.together):
            chosen |= set(source.together)
        listed = tuple(
            sx.Number(Fraction(text)) if source.values.dtype.is_numeric() else sx.Text(text)
            for text in sorted(chosen)
        )
        return _ValueSet(name, listed).formula

    tests: list[_Test] = [(test_for([code]), [code]) for code in range(common)]
    # The sets worth trying are those of the lowest rates, and those of the highest.
    for size in range(2, min(_LARGEST_SET, common - 2) + 1):
        for members in (range(size), range(common - size, common)):
            tests.append((test_for(members), list(members)))
    all_bins = set(range(common + 1))
    opposites = [(_negate(name, test), sorted(all_bins - set(members))) for test, members in tests]
    return _Binning(bin_of_row=codes.fill_null(0).to_numpy(), count=common + 1, tests=tests + opposites)


def _common_values(values: pl.Series, label: Floats, weights: Floats) -> list[str]:
    """The commonest values, in order of their rate of the label."""
    frame = pl.DataFrame({"value": values, "mass": weights, "wins": weights * label})
    totals = frame.drop_nulls().group_by("value").sum()
    common = totals.filter(pl.col("mass") >= LEAST_SUPPORT * weights.sum())
    common = common.sort("mass", "value", descending=[True, False]).head(_MOST_VALUES)
    # The rate is shrunk, so that a rare value is not taken for an extreme one.
    prior = 0.005 * weights.sum()
    rate = ((pl.col("wins") + prior * np.average(label, weights=weights)) / (pl.col("mass") + prior)).round(9)
    return common.sort(rate, "value")["value"].to_list()


def _negate(name: sx.Expr, test: sx.Expr) -> sx.Expr:
    if isinstance(test, sx.Compare):
        return sx.compare(name, "!=", test.operands[1])
    return sx.Not(test)
