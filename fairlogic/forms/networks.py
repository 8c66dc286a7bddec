"""The form of a dense network of rectified linear units."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product

import numpy as np
import polars as pl

from fairlogic.forms.base import Axis, numbered
from fairlogic.forms.features import FeatureValues
from fairlogic.runtime.arrays import Floats

# A sum is taken to round by at least this much, which is far more than a checker's own arithmetic does.
_LEAST_ROUNDOFF = 2.0**-44
# More than is lost where tiny numbers are flushed to zero.
_UNDERFLOW = 1e-30
_MOST_COPIES = 12


@dataclass(frozen=True, eq=False)
class Layer:
    """An affine map, h·(positive - negative) + biases. Both matrices are by input and output.

    It may be several maps in a row. `positive` and `negative` then add up the paths of each sign.
    The model's own arithmetic is off by at most rounding·(|h|·(positive + negative) + bias_sizes).
    """

    positive: Floats
    negative: Floats
    biases: Floats
    bias_sizes: Floats
    rounding: float

    @staticmethod
    def of(weights: Floats, biases: Floats, roundoff: float, further: int = 2) -> Layer:
        """One map. In any order, n products add up to within n roundings of the sum of their sizes.

        `further` counts the other roundings, such as the cast of the input and the addition of the bias.
        """
        weights = np.asarray(weights, np.float64)
        biases = np.asarray(biases, np.float64)
        additions = int(np.count_nonzero(weights, axis=0).max(initial=0)) + further
        rounding = 1.01 * additions * max(roundoff, _LEAST_ROUNDOFF)
        return Layer(weights.clip(min=0), (-weights).clip(min=0), biases, np.abs(biases), rounding)

    @cached_property
    def weights(self) -> Floats:
        """By input and output."""
        return self.positive - self.negative

    @cached_property
    def sizes(self) -> Floats:
        """By input and output, the sizes of all the products into which the input enters."""
        return self.positive + self.negative

    def errors(self, magnitudes: Floats) -> Floats:
        """By row and output, how far the model's arithmetic may be off for inputs of at most these sizes."""
        return np.asarray(self.rounding * (magnitudes @ self.sizes + self.bias_sizes) + _UNDERFLOW)

    def then(self, following: Layer) -> Layer:
        """This map and then another, with no rectifier between them."""
        return Layer(
            positive=self.positive @ following.positive + self.negative @ following.negative,
            negative=self.positive @ following.negative + self.negative @ following.positive,
            biases=self.biases @ following.weights + following.biases,
            bias_sizes=self.bias_sizes @ following.sizes + following.bias_sizes,
            rounding=1.01 * (self.rounding + following.rounding),
        )


@dataclass(frozen=True, eq=False)
class Network:
    """The features pass through the layers, with max(0, ·) after each but the last, which gives the sum.

    The model gives its second class if the sum is above `slack`, and its first if it is below -`slack`.
    Feature f is made from the axis `sources[f]`.
    """

    axes: tuple[Axis, ...]
    features: tuple[FeatureValues, ...]
    sources: tuple[int, ...]
    layers: tuple[Layer, ...]
    slack: float = 0.0

    @property
    def breadth(self) -> int:
        """The number of its features or of its units, whichever is more."""
        return max(len(self.features), sum(len(layer.biases) for layer in self.layers))

    def features_of(self, position: int) -> list[int]:
        """The features that are made from one axis."""
        return [index for index, source in enumerate(self.sources) if source == position]

    def cuts_on(self, position: int) -> Floats:
        """The numbers at which the pipeline divides one axis."""
        tops = (self.features[index].tops for index in self.features_of(position))
        return np.unique(np.concatenate([np.zeros(0), *tops]))

    def shifted(self, amount: float, slack: float) -> Network:
        """With a constant added to every sum."""
        *hidden, last = self.layers
        last = replace(last, biases=last.biases + amount, bias_sizes=last.bias_sizes + abs(amount))
        return replace(self, layers=(*hidden, last), slack=self.slack + slack)

    def without_blanks(self, names: Sequence[str]) -> Network:
        """Over axes on which these columns are never missing."""
        axes = tuple(axis.without_blank() if axis.name in names else axis for axis in self.axes)
        return replace(self, axes=axes)

    def over(self, axes: Sequence[Axis]) -> Network:
        """The network over other axes, whose values its own have. A listed one must stay listed."""
        features = list(self.features)
        for index, source in enumerate(self.sources):
            own, values = self.axes[source], axes[source].values
            if values is not None:
                levels = features[index].at(numbered(own, values), own.values is not None)
                features[index] = replace(features[index], levels=levels)
        return replace(self, axes=tuple(axes), features=tuple(features))

    def bounds(self, rows: pl.DataFrame) -> tuple[Floats, Floats]:
        """For each row, the lowest and the highest sum that the model's own arithmetic may come to."""
        numbers = [numbered(axis, rows.get_column(axis.name)) for axis in self.axes]
        values = np.zeros((rows.height, len(self.features)))
        for index, (feature, source) in enumerate(zip(self.features, self.sources, strict=True)):
            values[:, index] = feature.at(numbers[source], self.axes[source].values is not None)
        lower = upper = values
        for depth, layer in enumerate(self.layers):
            if depth:
                lower = lower.clip(min=0)
                upper = upper.clip(min=0)
            middle = (lower + upper) / 2 @ layer.weights + layer.biases
            reach = (upper - lower) / 2 @ layer.sizes + layer.errors(np.maximum(-lower, upper))
            lower = middle - reach
            upper = middle + reach
        return lower[:, 0] - self.slack, upper[:, 0] + self.slack


@dataclass(frozen=True, eq=False)
class Population:
    """A network's inputs, spread evenly over its axes, all of which have ends and no blank but a listed one.

    An input flips if the `changed` axes alone can take its sum from above `level[1]` to at most `level[0]`.
    """

    network: Network
    changed: list[int]
    level: tuple[float, float]

    @cached_property
    def copies(self) -> Floats:
        """A few boxes that together have all the changed values: by box and changed axis, a low and a high.

        Listed values stand for their positions.
        """
        axes = [self.network.axes[position] for position in self.changed]
        ends = [(axis.low, axis.high) if axis.values is None else (0, len(axis.values) - 1) for axis in axes]
        sizes = [
            high - low + 1 if axis.values is not None or axis.is_whole else math.inf
            for axis, (low, high) in zip(axes, ends, strict=True)
        ]
        room = _MOST_COPIES
        pieces = {}
        for place in np.argsort(sizes, kind="stable").tolist():
            count = int(min(sizes[place], room))
            room //= count
            low, high = ends[place]
            if sizes[place] == math.inf:
                pieces[place] = list(pairwise(np.linspace(low, high, count + 1)))
            else:
                edges = low + np.arange(count + 1) * sizes[place] // count
                pieces[place] = list(zip(edges[:-1], edges[1:] - 1, strict=True))
        return np.array(list(product(*(pieces[place] for place in range(len(axes))))), np.float64)
