"""Cuts a column into bins at round thresholds, or by its common values. A literal is a set of bins.

Nothing here looks at the label, so the folds of a cross-validation can share the bins.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairlogic.language import syntax as sx
from fairlogic.runtime.arrays import Floats

# A set of bins is the bits of one int64.
MOST_BINS = 62
# No rule is made for fewer rows than this share of them.
LEAST_SUPPORT = 0.002
_MOST_LISTED = MOST_BINS - 2
_MOST_LISTED_TOGETHER = 8
_FEWEST_ROWS_IN_BIN = 25
_FEWEST_BINS = 12

Codes = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Source:
    """A column or definition that rules may read. `name` is how they call it, and `bound` what it means."""

    name: sx.Expr
    bound: sx.Expr
    values: pl.Series
    # Whether its numbers are codes with no order, which are never cut.
    is_coded: bool = False

    @property
    def is_ordered(self) -> bool:
        """Whether it is tested by thresholds."""
        return self.values.dtype == pl.Boolean or (self.values.dtype.is_numeric() and not self.is_coded)


@dataclass(frozen=True, eq=False)
class Bins:
    """The bins of a source. The last is for its missing values, on which only `missing` is true.

    Numbers are cut at `edges`. Categories have a bin for each of `listed`, and then one for all the others.
    """

    source: Source
    edges: Sequence[Fraction] = ()
    listed: Sequence[Sequence[str]] = ()

    @property
    def missing(self) -> int:
        """The bin of the missing values, which is also the number of the others."""
        return len(self.edges) + len(self.listed) + 1

    @property
    def known(self) -> int:
        """The set of all other bins."""
        return (1 << self.missing) - 1

    @cached_property
    def codes(self) -> Codes:
        """The bin of each row."""
        return self.codes_of(self.source.values)

    def codes_of(self, values: pl.Series) -> Codes:
        """The bin of each of these values."""
        if self.source.is_ordered:
            edges = [float(edge) for edge in self.edges]
            codes = np.searchsorted(edges, values.cast(pl.Float64).to_numpy(), side="right")
        else:
            bin_of = {text: code for code, texts in enumerate(self.listed) for text in texts}
            coded = values.cast(pl.String).replace_strict(bin_of, default=None, return_dtype=pl.Int64)
            codes = coded.fill_null(len(self.listed)).to_numpy()
        return np.where(values.is_null().to_numpy(), self.missing, codes).astype(np.uint8)

    def formula(self, members: int) -> sx.Expr:
        """The test that is true in this set of bins: one side of a threshold, some values, or `missing`."""
        name = self.source.name
        if members >> self.missing:
            return sx.missing(name)
        if members == self.known:
            return sx.Not(sx.missing(name))
        if not self.source.is_ordered:
            return self._among(members)
        is_below = bool(members & 1)
        if self.source.values.dtype == pl.Boolean:
            return sx.Not(name) if is_below else name
        edge = self.edges[(members if is_below else self.known & ~members).bit_length() - 1]
        return sx.compare(name, "<" if is_below else ">=", sx.Number(edge))

    def _among(self, members: int) -> sx.Expr:
        is_negated = bool(members >> len(self.listed))
        chosen = [own for code, own in enumerate(self.listed) if bool(members >> code & 1) != is_negated]
        texts = [text for own in chosen for text in own]
        values: list[sx.Expr] = [sx.Text(text) for text in sorted(texts)]
        if self.source.values.dtype.is_numeric():
            values = list(map(sx.Number, sorted(map(Fraction, texts))))
        if len(values) == 1:
            return sx.compare(self.source.name, "!=" if is_negated else "==", values[0])
        test = sx.InSet(self.source.name, tuple(values))
        return sx.Not(test) if is_negated else test

    @property
    def roughness(self) -> list[float]:
        """For each edge, how far it is from being the roundest: 0.5 for each step from 40 to 45 to 47."""
        units = [_unit(edge) for edge in self.edges]
        roundest = sorted(set(units), reverse=True)
        return [min(roundest.index(unit), 3) / 2 for unit in units]


def binned(
    source: Source, weights: Floats, together: Sequence[str], is_allowed: Callable[[sx.Expr], bool]
) -> list[Bins]:
    """The source's bins, in which the categories that are kept `together` share one.

    Where more categories are common than one set of bins can hold, a further set takes the next commonest.
    """
    if source.values.dtype == pl.Boolean:
        return [Bins(source, edges=[Fraction(1)])]
    if source.is_ordered:
        edges = _round_edges(source.values.cast(pl.Float64).to_numpy(), weights)
        tests = ([sx.compare(source.name, sign, sx.Number(edge)) for sign in ("<", ">=")] for edge in edges)
        allowed = [edge for edge, own in zip(edges, tests, strict=True) if any(map(is_allowed, own))]
        return [Bins(source, allowed)]
    common = _common_values(source.values.cast(pl.String), weights, together)
    listed = [texts for texts in common if is_allowed(Bins(source, listed=[texts]).formula(1))]
    firsts = range(0, len(listed) or 1, _MOST_LISTED)
    return [Bins(source, listed=listed[first : first + _MOST_LISTED]) for first in firsts]


def _round_edges(numbers: Floats, weights: Floats) -> list[Fraction]:
    """The roundest number in each of some windows of equal weight."""
    # The rule language has no larger numbers.
    is_known = np.abs(numbers) < 1e299
    levels, level_of = np.unique(numbers[is_known], return_inverse=True)
    count = int(np.clip(len(level_of) // _FEWEST_ROWS_IN_BIN, _FEWEST_BINS, MOST_BINS - 2))
    ends = np.arange(len(levels))
    if len(levels) > count + 1:
        mass = np.bincount(level_of, weights[is_known])
        # A value that most rows have, such as an amount of 0, must not use up the windows.
        for _ in range(8):
            mass = np.minimum(mass, mass.sum() / count)
        reached = np.cumsum(mass) - mass / 2
        ends = np.unique(np.searchsorted(reached, np.linspace(reached[0], reached[-1], count + 1)))
    ends = ends.clip(max=max(len(levels) - 1, 0))
    return [roundest_between(levels[low], levels[high]) for low, high in pairwise(ends) if low < high]


def roundest_between(below: float, above: float) -> Fraction:
    """The roundest decimal that is over `below` and at most `above`, nearest their middle."""
    low = sx.number(below).value
    high = sx.number(above).value
    unit = Fraction(10) ** math.ceil(math.log10(max(abs(below), abs(above))))
    divisor = 2
    while (lowest := (low // unit + 1) * unit) > high or float(lowest) <= below:
        unit /= divisor
        divisor = 7 - divisor
        if unit < (high - low) / 1000:
            return high
    middle = round((low + high) / 2 / unit) * unit
    return min(max(middle, lowest), high // unit * unit)


def _unit(number: Fraction) -> Fraction | float:
    """The largest of 1, 5, 10, 50 and so on, or of their fractions, of which the number is a multiple."""
    if not number:
        return math.inf
    unit = Fraction(10) ** math.ceil(math.log10(abs(number)))
    divisor = 2
    while number % unit and unit > abs(number) / 10**18:
        unit /= divisor
        divisor = 7 - divisor
    return unit


def _common_values(values: pl.Series, weights: Floats, together: Sequence[str]) -> list[Sequence[str]]:
    """The commonest values, each alone but for those that are kept together."""
    if together:
        values = values.replace(together, together[0])
    totals = pl.DataFrame({"value": values, "mass": weights}).drop_nulls().group_by("value").sum()
    common = totals.filter(pl.col("mass") >= LEAST_SUPPORT * weights.sum())
    common = common.sort(pl.col("mass").round(9), "value", descending=[True, False]).head(3 * _MOST_LISTED)
    listed = [together if text in together else [text] for text in common["value"]]
    return [texts for texts in listed if len(texts) <= _MOST_LISTED_TOGETHER]
