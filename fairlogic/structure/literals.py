"""Proposes a table's literals from its data: thresholds, values, sets of values, and `missing`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairlogic.language import syntax as sx
from fairlogic.runtime.arrays import Flags, Floats, Indices

_QUANTILES, _TELLING_CUTS = 12, 12
_MOST_VALUES, _LARGEST_SET = 30, 4
# No rule is made for fewer rows than this share of them.
LEAST_SUPPORT = 0.002


@dataclass(frozen=True, eq=False)
class Literals:
    """Each column is cut into bins, numbered through all columns, and a literal is a set of its bins.

    The last bin of a column holds its missing values, on which only `missing` is true.
    """

    formulas: list[sx.Expr]
    column: Indices
    bins: Flags
    # For each row and column, its bin.
    codes: NDArray[np.uint16]

    def holds(self, literal: int) -> Flags:
        holds: Flags = self.bins[literal][self.codes[:, self.column[literal]]]
        return holds


def propose_literals(columns: Mapping[sx.Expr, pl.Series], label: Floats, weights: Floats) -> Literals:
    formulas: list[sx.Expr] = []
    owners, sets, codes, first = [], [], [], 0
    for position, (name, values) in enumerate(columns.items()):
        own, count, tests = (_thresholds if values.dtype.is_numeric() else _categories)(
            name, values, label, weights
        )
        own = np.where(values.is_null().to_numpy(), count, own)
        mass = np.bincount(own, weights, count + 1) / weights.sum()
        distinct: dict[tuple[int, ...], sx.Expr] = {}
        for formula, members in [*tests, (sx.Call("missing", (name,)), [count])]:
            if LEAST_SUPPORT <= mass[members].sum() <= 1 - LEAST_SUPPORT:
                distinct.setdefault(tuple(sorted(member for member in members if mass[member])), formula)
        formulas += distinct.values()
        owners += [position] * len(distinct)
        sets += [first + np.array(members) for members in distinct]
        codes.append(first + own)
        first += count + 1
    bins = np.zeros((len(sets), first), bool)
    for row, members in zip(bins, sets, strict=True):
        row[members] = True
    return Literals(formulas, np.array(owners, np.int64), bins, np.column_stack(codes).astype(np.uint16))


_Tests = tuple[Indices, int, list[tuple[sx.Expr, list[int]]]]


def _thresholds(name: sx.Expr, values: pl.Series, label: Floats, weights: Floats) -> _Tests:
    numbers = values.cast(pl.Float64).to_numpy()
    is_known = np.isfinite(numbers)
    levels, level_of = np.unique(numbers[is_known], return_inverse=True)
    mass, wins = (np.append(0, np.cumsum(np.bincount(level_of, (weights * x)[is_known]))) for x in (1, label))
    quantiles = np.searchsorted(mass, np.linspace(0, mass[-1], _QUANTILES + 1)[1:-1])
    cuts = sorted({int(cut) for cut in (*quantiles, *_telling_cuts(mass, wins)) if 0 < cut < len(levels)})
    edges = [shortest_between(levels[cut - 1], levels[cut]) for cut in cuts]
    tests: list[tuple[sx.Expr, list[int]]] = []
    for index, edge in enumerate(edges, 1):
        tests.append((sx.compare(name, "<", sx.Number(edge)), list(range(index))))
        tests.append((sx.compare(name, ">=", sx.Number(edge)), list(range(index, len(edges) + 1))))
    return np.searchsorted([float(edge) for edge in edges], numbers, side="right"), len(edges) + 1, tests


def _telling_cuts(mass: Floats, wins: Floats) -> Iterator[int]:
    """The cuts that a one-column tree would make. Both arrays are running sums over the values in order."""
    ends = [0, len(mass) - 1]
    for _ in range(_TELLING_CUTS):
        best, best_gain = 0, 1e-12
        for start, end in pairwise(ends):
            left, right = mass[start + 1 : end] - mass[start], mass[end] - mass[start + 1 : end]
            surplus = (
                wins[start + 1 : end]
                - wins[start]
                - left * (wins[end] - wins[start]) / ((mass[end] - mass[start]) or 1)
            )
            is_wide = np.minimum(left, right) >= LEAST_SUPPORT * mass[-1]
            gains = np.where(is_wide, surplus**2 * (left + right) / np.maximum(left * right, 1e-300), 0)
            if len(gains) and gains.max() > best_gain:
                best, best_gain = start + 1 + int(gains.argmax()), gains.max()
        if not best:
            return
        ends = sorted([*ends, best])
        yield best


def shortest_between(below: float, above: float) -> Fraction:
    """The decimal with the fewest digits that is over `below` and at most `above`, nearest their middle."""
    low, high = sx.number(below).value, sx.number(above).value
    unit = Fraction(10) ** math.ceil(math.log10(max(abs(below), abs(above))))
    while (lowest := (low // unit + 1) * unit) > high or float(lowest) <= below:
        unit /= 10
        if unit < (high - low) / 1000:
            return high
    return min(max(round((low + high) / 2 / unit) * unit, lowest), high // unit * unit)


def _categories(name: sx.Expr, values: pl.Series, label: Floats, weights: Floats) -> _Tests:
    if values.dtype == pl.Boolean:
        return values.fill_null(False).to_numpy().astype(np.int64), 2, [(sx.Not(name), [0]), (name, [1])]
    frame = pl.DataFrame({"value": values.cast(pl.String), "mass": weights, "wins": weights * label})
    common = (
        frame.drop_nulls().group_by("value").sum().filter(pl.col("mass") >= LEAST_SUPPORT * weights.sum())
    )
    common = common.sort("mass", "value", descending=[True, False]).head(_MOST_VALUES)
    # In order of their rate, shrunk so that a rare value is not taken for an extreme one.
    prior = 0.005 * weights.sum()
    rate = ((pl.col("wins") + prior * np.average(label, weights=weights)) / (pl.col("mass") + prior)).round(9)
    texts: list[str] = common.sort(rate, "value")["value"].to_list()
    count = len(texts) + 1
    codes = frame["value"].replace_strict(texts, range(len(texts)), default=len(texts), return_dtype=pl.Int64)
    ends = [
        members
        for size in range(2, min(_LARGEST_SET, len(texts) - 2) + 1)
        for members in (range(size), range(len(texts) - size, len(texts)))
    ]
    tests: list[tuple[sx.Expr, list[int]]] = [
        (sx.compare(name, "==", sx.Text(text)), [code]) for code, text in enumerate(texts)
    ]
    tests += [
        (sx.InSet(name, tuple(map(sx.Text, sorted(texts[code] for code in members)))), list(members))
        for members in ends
    ]
    opposites = [
        (
            sx.compare(name, "!=", test.operands[1]) if isinstance(test, sx.Compare) else sx.Not(test),
            sorted(set(range(count)) - set(members)),
        )
        for test, members in tests
    ]
    return codes.fill_null(0).to_numpy(), count, tests + opposites
