"""Boxes of a network's inputs. On every column a box has one stretch, so it is two rows of numbers.

Listed values are put in an order, and stand for their ranks in it. On a range, infinity stands for missing.
Arrays are by column, or by feature, and then by box.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fairlogic.forms.base import Axis
from fairlogic.forms.conditions import cuts_for
from fairlogic.forms.features import FeatureValues
from fairlogic.forms.networks import Network
from fairlogic.language import syntax as sx
from fairlogic.provers.dimensions import Dimension
from fairlogic.runtime.arrays import Flags, Floats, Indices

# A range that reaches this far, and so many times past its other end, loses a growing piece at each split.
FAR = 1e7
_LOPSIDED = 16


@dataclass(frozen=True, eq=False)
class Column:
    """The values that one input has on one axis: from `low` to `high`, or missing if `has_missing`."""

    axis: Axis
    side: int
    # Where its features stand among the network's.
    places: list[int]
    features: Sequence[FeatureValues]
    # The cells that the premises make, and those that it has, in their order.
    dimension: Dimension
    cells: Indices
    low: float
    high: float
    has_missing: bool

    @staticmethod
    def of(
        network: Network, position: int, side: int, formulas: Sequence[sx.Expr], keeps_order: bool
    ) -> Column | None:
        """The hull of the values that meet these formulas, or None if there is none."""
        axis = network.axes[position]
        places = network.features_of(position)
        features = [network.features[place] for place in places]
        dimension = Dimension.of(axis, cuts_for(formulas, axis.name))
        cells = np.flatnonzero(dimension.meeting(formulas))
        if not len(cells):
            return None
        if axis.values is not None:
            if places and not keeps_order:
                cells = cells[np.argsort(likeness(network, position)[cells], kind="stable")]
            return Column(axis, side, places, features, dimension, cells, 0.0, len(cells) - 1.0, False)
        numbers = cells[cells < dimension.ordered]
        has_missing = len(numbers) < len(cells)
        if not len(numbers):
            return Column(axis, side, places, features, dimension, cells, math.inf, math.inf, True)
        low = math.nextafter(dimension.bottoms[numbers[0]], math.inf)
        cells = np.append(np.arange(numbers[0], numbers[-1] + 1), cells[len(numbers) :])
        low = float(np.ceil(low)) if axis.is_whole else low
        return Column(
            axis,
            side,
            places,
            features,
            dimension,
            cells,
            low,
            float(dimension.tops[numbers[-1]]),
            has_missing,
        )

    @property
    def is_listed(self) -> bool:
        """Whether its numbers are ranks."""
        return self.axis.values is not None

    @property
    def is_discrete(self) -> bool:
        """Whether its numbers are whole."""
        return self.is_listed or self.axis.is_whole

    @property
    def is_encoded(self) -> bool:
        """Whether each listed value has several features, which cannot vary apart."""
        return self.is_listed and len(self.places) > 1

    @cached_property
    def levels(self) -> Floats:
        """For listed values, by feature and rank."""
        return np.array([own.levels[self.cells] for own in self.features]).reshape(-1, len(self.cells))

    @cached_property
    def tops(self) -> Floats:
        """The last number of each of its cells."""
        if self.is_listed:
            return np.arange(len(self.cells), dtype=np.float64)
        return np.nan_to_num(self.dimension.tops[self.cells], nan=np.inf, posinf=np.inf)

    def ranks(self, lows: Floats, highs: Floats) -> Flags:
        """For listed values, by rank and box, whether the box has it."""
        ranks = np.arange(len(self.cells))[:, None]
        return np.asarray((lows <= ranks) & (ranks <= highs))

    def spans(self, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
        """By feature and box, the least and the most."""
        if self.is_listed and len(self.places) == 1 and (np.diff(self.levels[0]) >= 0).all():
            return self.levels[:, lows.astype(np.int64)], self.levels[:, highs.astype(np.int64)]
        if self.is_listed:
            pairs, which = np.unique(lows + 1j * highs, return_inverse=True)
            has = self.ranks(pairs.real, pairs.imag)
            least = np.where(has, self.levels[..., None], np.inf).min(axis=1)
            return least[:, which], np.where(has, self.levels[..., None], -np.inf).max(axis=1)[:, which]
        top = self.high if self.high < math.inf else 0.0
        spans = np.array([own.span(lows.clip(max=top), highs.clip(max=top)) for own in self.features])
        least, most = spans.reshape(-1, 2, len(lows)).swapaxes(0, 1)
        if not self.has_missing:
            return least, most
        if_missing = np.array([own.if_missing for own in self.features])[:, None]
        least = np.where(highs == np.inf, np.minimum(least, if_missing), least)
        most = np.where(highs == np.inf, np.maximum(most, if_missing), most)
        return np.where(lows == np.inf, if_missing, least), np.where(lows == np.inf, if_missing, most)

    def cuts(self, lows: Floats, highs: Floats) -> Floats:
        """For each box, the last number of its left half: before missing, at a feature's step, or halfway."""
        cuts = lows / 2 + highs / 2
        if not self.is_listed:
            sizes = np.maximum(-lows, highs)
            outward = np.where(highs > -lows, 4 * lows.clip(min=0) + 1, 4 * highs.clip(max=0) - 1)
            cuts = np.where((sizes >= FAR) & (sizes > _LOPSIDED * np.abs(outward)), outward, cuts)
            for step in np.unique(np.concatenate([[], *(own.tops for own in self.features)])):
                cuts = np.where((lows <= step) & (step < highs), step, cuts)
            cuts = np.where(highs == np.inf, self.high, cuts)
        cuts = np.floor(cuts) if self.is_discrete else cuts
        return np.where(cuts < highs, cuts, lows)

    def following(self, cuts: Floats) -> Floats:
        """The first number past each cut."""
        following = cuts + 1 if self.is_discrete else cuts
        following = np.maximum(following, np.nextafter(cuts, np.inf))
        return np.where(cuts >= self.high, np.inf, following)

    def written(self, cut: float) -> list[Any]:
        """A split as a proof has it."""
        if not self.is_listed:
            return [self.axis.name, self.side, repr(cut), "0"]
        bits = sum(1 << cell for cell in self.cells[: int(cut) + 1].tolist())
        return [self.axis.name, self.side, repr(-math.inf), f"{bits:x}"]

    def values(self, numbers: Floats) -> pl.Series:
        """Its values for some numbers, as the model can be given them."""
        if self.axis.values is not None:
            return self.axis.values.gather(self.cells[numbers.astype(np.int64)]).alias(self.axis.name)
        return pl.Series(self.axis.name, np.where(numbers == np.inf, np.nan, numbers), nan_to_null=True)


def likeness(network: Network, position: int) -> Floats:
    """For each listed value, where it lies on the line along which the values move the first layer most."""
    places = network.features_of(position)
    levels = np.array([network.features[place].levels for place in places]).T
    if len(places) == 1:
        return levels[:, 0]
    inputs = levels @ network.layers[0].weights[places]
    along = np.linalg.svd(inputs - inputs.mean(axis=0), full_matrices=False)[0][:, 0]
    # The sign of a singular vector is arbitrary, and its last digits vary by machine.
    return np.asarray((along * np.sign(along[np.abs(along).argmax()])).round(9))


@dataclass(frozen=True, eq=False)
class Inputs:
    """What some boxes hold of one input: by feature and box, the least and the most."""

    least: Floats
    most: Floats
    # For each column whose features cannot vary apart: the column, and by rank and box what is there.
    encoded: Sequence[tuple[Column, Flags]]

    @staticmethod
    def of(columns: Sequence[Column], lows: Floats, highs: Floats) -> Inputs:
        """From the boxes' stretches on these columns."""
        least, most = np.empty((2, sum(len(column.places) for column in columns), lows.shape[1]))
        encoded = []
        for column, low, high in zip(columns, lows, highs, strict=True):
            if column.places:
                least[column.places], most[column.places] = column.spans(low, high)
            if column.is_encoded:
                encoded.append((column, column.ranks(low, high)))
        return Inputs(least, most, encoded)

    @cached_property
    def radius(self) -> Floats:
        """Half the width of each feature."""
        return (self.most - self.least) / 2

    @cached_property
    def apart(self) -> tuple[Floats, Floats]:
        """The middle and the radius of the features that can vary apart, and 0 for the others."""
        middle = (self.least + self.most) / 2
        radius = self.radius.copy()
        for column, _ in self.encoded:
            middle[column.places] = radius[column.places] = 0
        return middle, radius

    def highest(self, slopes: Floats) -> Floats:
        """By box, the most of a linear function whose slopes are by feature and box."""
        middle, radius = self.apart
        highest: Floats = (slopes * middle + np.abs(slopes) * radius).sum(axis=0)
        for column, ranks in self.encoded:
            highest += np.where(ranks, column.levels.T @ slopes[column.places], -np.inf).max(axis=0)
        return highest
