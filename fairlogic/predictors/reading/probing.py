"""Asks a pipeline for the features that its maps do not give: of listed values, bins, and missing values."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from fairlogic.data.sources import MadeUpSource
from fairlogic.data.table import Table
from fairlogic.forms.base import Axis, Unreadable
from fairlogic.forms.features import Feature, FeatureValues
from fairlogic.language import syntax as sx
from fairlogic.predictors.asking import Caller
from fairlogic.predictors.reading.preparation import Preparation
from fairlogic.runtime.arrays import Floats

# Cuts beyond this are not tried, as no library takes every such number.
LARGEST_TRIED = 1e30

# The numbers above the first and up to the second.
_Stretch = tuple[float, float]


class AnsweredInputs:
    """A model's possible inputs, less those for which it raises an error, such as a logarithm of -1."""

    def __init__(self, axes: Sequence[Axis], features: Sequence[Feature], caller: Caller) -> None:
        self.axes = list(axes)
        self.position = {axis.name: position for position, axis in enumerate(axes)}
        tops: dict[str, set[float]] = {axis.name: set() for axis in axes}
        for feature in features:
            tops[feature.column].update(feature.undefined_tops)
        # By column, the number above which every step is defined.
        self.defined_above = {name: max(own, default=-math.inf) for name, own in tops.items()}
        self._valid = {axis.name: (-math.inf, math.inf) for axis in axes}
        self._valid |= {own.column: own.valid for own in features if np.isfinite(own.valid).any()}
        self._unanswered: dict[str, list[_Stretch]] = {axis.name: [] for axis in axes}
        for axis in (axis for axis in axes if axis.values is None):
            for stretch in pairwise([-math.inf, *sorted(tops[axis.name])]):
                numbers = self.ends_of(axis, stretch)
                if numbers and caller.trial(Table(MadeUpSource(self.having({axis.name: numbers})))) is None:
                    self._unanswered[axis.name].append(stretch)

    def ends_of(self, axis: Axis, stretch: _Stretch) -> list[float]:
        """A low and a high number of a stretch that the model answers for, or none if it has none."""
        above, top = stretch
        for start, end in self._unanswered[axis.name]:
            if start <= above < end:
                above = end
        first, last = self._valid[axis.name]
        low = max(math.nextafter(above, math.inf), axis.low, first)
        high = min(top, axis.high, last)
        if low < -LARGEST_TRIED:
            low = min(high, 0.0) - 1
        if high > LARGEST_TRIED:
            high = max(low, 0.0) + 1
        if axis.is_whole:
            low = math.ceil(low)
            high = math.floor(high)
        return [float(low), float(high)] if low <= high else []

    def having(self, columns: Mapping[str, Sequence[float] | Floats]) -> pl.DataFrame:
        """Inputs with these numbers in some columns, and ordinary values in the others."""
        count = len(next(iter(columns.values())))
        given = (pl.Series(name, numbers, pl.Float64) for name, numbers in columns.items())
        return self.every_listed_value()[np.zeros(count, np.int64)].with_columns(given)

    def every_listed_value(self) -> pl.DataFrame:
        """Row r has each listed column's value number r. In the last row, all that may be missing is."""
        rows = np.arange(
            1 + max((len(axis.values) for axis in self.axes if axis.values is not None), default=1)
        )
        columns = {}
        for axis in self.axes:
            if axis.values is not None:
                columns[axis.name] = axis.values.gather(rows % len(axis.values))
                continue
            ordinary = max(0.0, float(np.floor(self.defined_above[axis.name])) + 1)
            ordinary = float(np.clip(ordinary, *self._valid[axis.name]))
            numbers = pl.Series(np.full(len(rows), np.clip(ordinary, axis.low, axis.high)))
            columns[axis.name] = numbers.scatter(len(rows) - 1, None) if axis.may_be_missing else numbers
        return pl.DataFrame(columns)

    def answered(self) -> Iterator[sx.Expr]:
        """Formulas that hold of just the inputs for which the model has an answer."""
        for name, stretches in self._unanswered.items():
            column = sx.Column(name, backticks=False)
            first, last = self._valid[name]
            if math.isfinite(first):
                yield _above(column, math.nextafter(first, -math.inf))
            if math.isfinite(last):
                yield _up_to(column, last)
            if (
                stretches
                and stretches[0][0] == -math.inf
                and all(a[1] == b[0] for a, b in pairwise(stretches))
            ):
                yield _above(column, stretches[-1][1])
                continue
            for start, end in stretches:
                if math.nextafter(start, math.inf) == end:
                    yield sx.compare(column, "!=", sx.number(end))
                elif start == -math.inf:
                    yield _above(column, end)
                else:
                    yield sx.Or((sx.Not(_above(column, start)), _above(column, end)))


def _above(column: sx.Column, number: float) -> sx.Expr:
    following = math.nextafter(number, math.inf)
    if len(repr(following)) < len(repr(number)):
        return sx.compare(column, ">=", sx.number(following + 0.0))
    return sx.compare(column, ">", sx.number(number + 0.0))


def _up_to(column: sx.Column, number: float) -> sx.Expr:
    above = _above(column, number)
    assert isinstance(above, sx.Compare)
    return replace(above, operators=("<" if above.operators == (">=",) else "<=",))


class FeatureProbe:
    """One pipeline's features for the inputs that matter. `absent` is what a sparse matrix leaves out."""

    def __init__(self, preparation: Preparation, inputs: AnsweredInputs, absent: float) -> None:
        self._absent = absent
        self.preparation = preparation
        self.inputs = inputs
        self._listed = preparation.features_of(inputs.every_listed_value(), absent)
        self._stretches: dict[tuple[object, ...], tuple[Floats, Floats]] = {}

    def axis_of(self, index: int) -> Axis:
        """The axis of the column from which a feature is made."""
        return self.inputs.axes[self.inputs.position[self.preparation.features[index].column]]

    def values_of(self, index: int) -> FeatureValues:
        """A feature for every value of its column."""
        feature = self.preparation.features[index]
        if self.axis_of(index).values is None:
            tops, levels = self.on_stretches(index)
        else:
            tops = np.zeros(0)
            levels = self.on_listed_values(index)
        curve = feature if feature.follows_maps else None
        return FeatureValues(levels, tops[np.isfinite(tops)], curve, self.if_missing(index))

    def on_listed_values(self, index: int) -> Floats:
        """A feature for each value of its column, which must be listed."""
        values = self.axis_of(index).values
        assert values is not None
        return self._listed[: len(values), index]

    def if_missing(self, index: int) -> float:
        """A feature where its column, which is a range, is missing."""
        return float(self._listed[-1, index])

    def on_stretches(self, index: int) -> tuple[Floats, Floats]:
        """The tops of the stretches on which a feature is constant, and its level on each.

        For a binned feature the last top is infinite.
        """
        feature = self.preparation.features[index]
        key = feature.column, feature.undefined_tops, feature.bin_tops
        if key not in self._stretches:
            self._stretches[key] = self._ask_on_stretches(feature, self.axis_of(index))
        tops, features = self._stretches[key]
        if not len(tops):
            return tops, tops
        at_lows, at_highs = features[:, index].reshape(-1, 2).T
        if not np.array_equal(at_lows, at_highs, equal_nan=True):
            raise Unreadable(f"a pipeline that rounds `{feature.column}` in a way that proofs do not follow")
        return tops, at_highs

    def _ask_on_stretches(self, feature: Feature, axis: Axis) -> tuple[Floats, Floats]:
        edges = [-math.inf, *feature.tops, *([] if feature.bin_tops is None else [math.inf])]
        ends = {
            top: own for above, top in pairwise(edges) if (own := self.inputs.ends_of(axis, (above, top)))
        }
        if not ends:
            return np.zeros(0), np.zeros(0)
        numbers = [number for own in ends.values() for number in own]
        tops = np.array(list(ends))
        if feature.bin_tops is not None:
            tops[-1] = math.inf
        return tops, self.preparation.features_of(self.inputs.having({axis.name: numbers}), self._absent)
