"""The neutral form of a linear model: a sum with one term for each column."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fairlogic.forms.base import Axis, numbered
from fairlogic.forms.features import FeatureValues
from fairlogic.runtime.arrays import Floats

# A bound past this is taken to be none, so that no sum of bounds overflows.
_UNBOUNDED = 1e300
# A logarithm or a power may fall in its last digits, by about this many roundings of 1.
_WOBBLE = 8.0


@dataclass(frozen=True, eq=False)
class WeightedFeature:
    """One feature times its weight. The model's arithmetic may be off by `rounding` times the feature."""

    weight: float
    rounding: float
    feature: FeatureValues
    # False if the model adds up the weight from several products, as over support vectors.
    is_single: bool = True


@dataclass(frozen=True, eq=False)
class Term:
    """What one column adds to the sum."""

    axis: Axis
    products: Sequence[WeightedFeature]

    @property
    def tops(self) -> Floats:
        """The numbers between which each of its features only rises, or is constant."""
        return np.unique(np.concatenate([np.zeros(0), *(product.feature.tops for product in self.products)]))

    def ends(self, product: WeightedFeature, lows: Floats, highs: Floats) -> Floats:
        """In two rows, a product's feature at the low and at the high of each cell."""
        return product.feature.at(np.append(lows, highs), self.axis.values is not None).reshape(2, -1)

    def errors(self, lows: Floats, highs: Floats) -> Floats:
        """The most that the model's arithmetic can be off on account of this term, on each cell."""
        errors = np.zeros(len(lows))
        with np.errstate(over="ignore", invalid="ignore"):
            for product in self.products:
                errors += product.rounding * (np.abs(self.ends(product, lows, highs)).max(axis=0) + _WOBBLE)
        return np.where(errors < _UNBOUNDED, errors, np.inf)

    def bounds(self, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
        """The least and the most that it adds on each cell, rounding included.

        A cell has the numbers from its low to its high, and lies between two `tops`.
        """
        lower = np.zeros(len(lows))
        upper = np.zeros(len(lows))
        with np.errstate(over="ignore", invalid="ignore"):
            for product in self.products:
                ends = self.ends(product, lows, highs)
                slope = product.rounding * np.sign(ends)
                wobble = product.rounding * _WOBBLE
                lower += ((product.weight - slope) * ends).min(axis=0) - wobble
                upper += ((product.weight + slope) * ends).max(axis=0) + wobble
        lower = np.where(lower > -_UNBOUNDED, lower.clip(max=_UNBOUNDED), -np.inf)
        return lower, np.where(upper < _UNBOUNDED, upper.clip(min=-_UNBOUNDED), np.inf)


@dataclass(frozen=True, eq=False)
class LinearForm:
    """The model gives its second class if its sum is surely above 0, and its first if it is surely below.

    The sum is `offset`, within `slack`, and each column's term.
    """

    terms: tuple[Term, ...]
    offset: float
    slack: float

    @property
    def axes(self) -> tuple[Axis, ...]:
        """Each column's possible values."""
        return tuple(term.axis for term in self.terms)

    @property
    def breadth(self) -> int:
        """The number of its terms."""
        return len(self.terms)

    def cuts_on(self, position: int) -> Floats:
        """The numbers at which the model divides one axis."""
        return self.terms[position].tops

    def shifted(self, amount: float, slack: float) -> LinearForm:
        """With a constant added to every sum."""
        return replace(self, offset=self.offset + amount, slack=self.slack + slack)

    def without_blanks(self, names: Sequence[str]) -> LinearForm:
        """Over axes on which these columns are never missing."""
        terms = (
            replace(term, axis=term.axis.without_blank()) if term.axis.name in names else term
            for term in self.terms
        )
        return replace(self, terms=tuple(terms))

    def bounds(self, rows: pl.DataFrame) -> tuple[Floats, Floats]:
        """For each row, the lowest and the highest sum that the model's own arithmetic may come to."""
        lower = np.full(rows.height, self.offset - self.slack)
        upper = np.full(rows.height, self.offset + self.slack)
        for term in self.terms:
            numbers = numbered(term.axis, rows.get_column(term.axis.name))
            least, most = term.bounds(numbers, numbers)
            lower += least
            upper += most
        return lower, upper
