"""Grows the split tree from which a checker counts the inputs that surely flip, and those that surely do not.

The box that is split next is the one with the most undecided volume. Within a box the sum lies between two
linear functions, whose values are taken to be normally distributed. That only steers the search.
"""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr

from fairlogic.forms.base import Proof
from fairlogic.forms.networks import Population
from fairlogic.provers.networks.boxes import Column, Inputs
from fairlogic.provers.networks.frontier import Frontier, Judged, best_splits
from fairlogic.provers.networks.relaxation import Bounds, Relaxer
from fairlogic.runtime.arrays import Floats
from fairlogic.runtime.context import RunContext

_MOST_NODES = 3_000_000
# The search ends once no more than this share of the inputs seems undecided.
_SETTLED = 2e-4
# The checker's count in a box is off by about this share of the sum's spread there.
_GRAIN = 0.1
_LINEAR_SHARE = 0.03


class VolumeSearch:
    """The search for one population."""

    def __init__(self, population: Population) -> None:
        network = population.network
        self._population = population
        columns = [
            Column.of(network, at, 0, (), keeps_order=at in population.changed)
            for at in range(len(network.axes))
        ]
        self._columns = [column for column in columns if column]
        self._free = [at for at in range(len(columns)) if at not in population.changed]
        self._changed_places = [place for at in population.changed for place in network.features_of(at)]
        free = [self._columns[at] for at in self._free]
        self._is_discrete = np.array([column.is_discrete for column in free], float).reshape(-1, 1)
        self._widths = (
            np.array([column.high - column.low for column in free]).reshape(-1, 1) + self._is_discrete
        )
        self._relaxer = Relaxer(network, [self._columns] * len(population.copies))
        self._frontier = Frontier(free, self._judged)

    def grow(self, seconds: float, context: RunContext, enough: float = 0.0) -> float:
        """The share that seems undecided, after splitting until it is `enough` or so much work is done."""
        frontier = self._frontier
        while True:
            frontier.keep_above(0)
            undecided = float(frontier.urgency.sum())
            context.progress(f"dividing the inputs: {undecided:.1%} are undecided")
            room = (_MOST_NODES - frontier.node_count) // 2
            count = min(frontier.next_count(seconds, context), room)
            if undecided <= (enough or _SETTLED) or count < 1 or not frontier.split(count):
                return undecided

    def tree(self) -> Proof:
        """The split tree so far."""
        return self._frontier.tree()

    def _judged(self, lows: Floats, highs: Floats) -> Judged:
        population = self._population
        count = lows.shape[1]
        all_lows, all_highs = np.empty((2, len(self._columns), count))
        all_lows[self._free], all_highs[self._free] = lows, highs
        copies = []
        for copy in population.copies:
            all_lows[population.changed], all_highs[population.changed] = copy.T[..., None]
            copies.append(Inputs.of(self._columns, all_lows, all_highs))
        inputs = copies[0]
        with np.errstate(all="ignore"):
            bounds = self._relaxer.bounds(copies, np.ones((len(copies), 2)))
            variances = self._variances(inputs, lows, highs)
            shares = np.array(
                [self._shares(bounds, number, own, variances) for number, own in enumerate(copies)]
            )
            high, low = shares[:, 0].min(axis=0), shares[:, 1].min(axis=0)
            flipping = (shares[:, 0].max(axis=0) + shares[:, 1].max(axis=0) - 1).clip(min=0)
            undecided = np.nan_to_num(1 - high - low - flipping, nan=1).clip(min=0)
            blame = bounds.blame.sum(axis=0) + _LINEAR_SHARE * np.abs(bounds.slopes).sum(axis=(0, 1))
        by_feature = blame * inputs.radius
        columns = [self._columns[at] for at in self._free]
        scores = np.array([by_feature[column.places].sum(axis=0) for column in columns]).reshape(lows.shape)
        for index in (index for index, column in enumerate(columns) if column.is_encoded):
            scores[index] *= 2 / (highs[index] - lows[index] + 1)
        volumes = np.where(
            self._widths > 0, (highs - lows + self._is_discrete) / np.maximum(self._widths, 1e-300), 1
        ).prod(axis=0)
        return Judged(
            volumes * undecided,
            np.zeros(count, np.int64),
            *best_splits(columns, lows, highs, scores),
            bounds.work,
        )

    def _variances(self, inputs: Inputs, lows: Floats, highs: Floats) -> Floats:
        """By feature and box, as if each were spread evenly over its values. The changed ones have none."""
        variances = inputs.radius**2 / 3
        for index, at in enumerate(self._free):
            column = self._columns[at]
            steps = (highs[index] - lows[index]).clip(min=1)
            if column.is_encoded:
                variances[column.places] *= 12 / (steps + 2)
            elif column.is_discrete:
                variances[column.places] *= 1 + 2 / steps
        variances[self._changed_places] = 0
        return variances

    def _shares(self, bounds: Bounds, copy: int, inputs: Inputs, variances: Floats) -> tuple[Floats, Floats]:
        """By box, about what share of it is surely above the cut, and what share surely below."""
        low, high = self._population.level
        slopes = bounds.slopes[copy]
        middle = inputs.least + inputs.radius
        for column, ranks in inputs.encoded:
            middle[column.places] = column.levels @ ranks / ranks.sum(axis=0)
        changed = self._changed_places
        means = np.einsum("sfb,fb->sb", slopes, middle) + bounds.offsets[copy]
        means += (np.abs(slopes[:, changed]) * inputs.radius[changed]).sum(axis=1)
        spreads = np.sqrt(np.einsum("sfb,sfb,fb->sb", slopes, slopes, variances)).clip(min=1e-30)
        above = np.where(bounds.lower[copy] > high, 1, ndtr((-means[0] - high) / spreads[0] - _GRAIN))
        return above, np.where(bounds.upper[copy] <= low, 1, ndtr((low - means[1]) / spreads[1] - _GRAIN))
