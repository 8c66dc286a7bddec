"""Counts the inputs of a network that surely do not flip, and those that surely do, from any split tree.

In a leaf, each copy of the changed values has a linear function below its sum and one above, and the inputs
at which those pass the cut are counted. Whatever the tree, the counts are true: a poor one makes them low.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fairlogic.forms.networks import Population
from fairlogic.proofs.networks import counting
from fairlogic.proofs.networks.bounder import Bounder
from fairlogic.proofs.networks.boxes import Boxes, for_each_batch
from fairlogic.proofs.split_trees import Rejected, rejecting_malformed
from fairlogic.runtime.arrays import Floats, Indices

_GRID = 4096
# More than the rounding of all the convolutions and of the sum of the volumes.
_ROUNDING = 1e-9


def proved_shares(population: Population, tree: Any) -> tuple[float, float]:
    """The shares of the population that surely do not flip, and that surely do. Raises `Rejected`."""
    counter = _Counter(population)
    changed = {population.network.axes[position].name for position in population.changed}
    with rejecting_malformed():
        if any(name in changed for name, *_ in tree["splits"]):
            raise Rejected("it splits a column that is changed")
        fair, unfair = np.sum(for_each_batch(counter.root, tree, counter.counted), axis=0) - _ROUNDING
    return max(float(fair), 0.0), max(float(unfair), 0.0)


class _Counter:
    def __init__(self, population: Population) -> None:
        self._population = population
        network = population.network
        self.root = Boxes.whole({(axis.name, 0): axis for axis in network.axes})
        self._bounder = Bounder(network)
        self._is_changed = np.isin(network.sources, population.changed)
        self._copies = [self._copy(own) for own in population.copies]
        self._copy_features = [own.features(network, 0) for own in self._copies]
        self._columns = self._tabulated()

    def _copy(self, ends: Floats) -> Boxes:
        """The box of all inputs with some of the changed values."""
        box = self.root.at(np.arange(1))
        for key, (low, high) in zip(self._population.changed, ends, strict=True):
            if box.axes[key].values is None:
                box.lows[key], box.highs[key] = low, high
            else:
                positions = np.arange(len(box.special[box.rows[key]]))
                box.special[box.rows[key], 0] = (low <= positions) & (positions <= high)
        return box

    def _tabulated(self) -> counting.Columns:
        network = self._population.network
        keys = [
            key
            for key in range(len(network.axes))
            if key not in self._population.changed and network.features_of(key)
        ]
        axes = [network.axes[key] for key in keys]
        widths = np.array([1.0 if axis.values is not None else axis.high - axis.low for axis in axes])
        is_whole = np.array([axis.is_whole for axis in axes], bool)
        densities = np.where(
            (is_whole & (widths < _GRID)) | (widths == 0), 1, (_GRID - 1) / np.maximum(widths, 1e-300)
        )
        grids = np.empty(
            (len(network.features), 2, max([_GRID, *(len(own.levels) for own in network.features)]))
        )
        grids[:] = [[-np.inf], [np.inf]]
        for key, axis, density in zip(keys, axes, densities, strict=True):
            for place in network.features_of(key):
                feature = network.features[place]
                if axis.values is not None:
                    grids[place, :, : len(feature.levels)] = feature.levels
                elif feature.rises_from(np.array(axis.low)):
                    numbers = np.minimum(axis.low + np.arange(_GRID - 1) / density, axis.high)
                    grids[place, :, : _GRID - 1] = feature.at(numbers, is_listed=False)
                    grids[place, 0, _GRID - 1 :] = grids[place, 0, _GRID - 2]
        rows = [
            (0, 0) if axis.values is None else (self.root.rows[key].start, self.root.rows[key].stop)
            for key, axis in zip(keys, axes, strict=True)
        ]
        places = [network.features_of(key) for key in keys]
        return counting.Columns(
            keys=np.array(keys, np.int64),
            starts=np.cumsum([0, *map(len, places)]),
            features=np.array([place for own in places for place in own], np.int64),
            value_rows=np.array(rows, np.int64).reshape(-1, 2),
            is_whole=is_whole,
            origins=np.array([axis.low for axis in axes], np.float64),
            densities=densities,
            grids=grids,
        )

    def counted(self, boxes: Boxes, _steps: Indices) -> Floats:
        """The shares of the whole that are counted in these boxes."""
        network = self._population.network
        low, high = self._population.level
        is_changed = self._is_changed
        features = np.tile(boxes.features(network, 0), (len(self._copies), 1, 1, 1))
        absences = self._bounder.absences(boxes, 0) + np.array(
            [self._bounder.absences(own, 0) for own in self._copies]
        )
        for own, copy in zip(features, self._copy_features, strict=True):
            own[:, is_changed] = copy[:, is_changed]
        functions = self._bounder.functions(features, absences)
        is_high, is_low = functions.lows > high, functions.highs <= low
        shares = 1.0 * np.array(
            [is_high.all(axis=0) | is_low.all(axis=0), is_high.any(axis=0) & is_low.any(axis=0)]
        )
        # The changed features count by their worst in each copy.
        slopes = functions.slopes[:, :, is_changed, None] * features[:, None, :, is_changed].swapaxes(2, 3)
        constants = np.array([[-high], [low]]) - functions.constants - slopes.max(axis=3).sum(axis=2)
        counting.count_shares(
            self._columns,
            (boxes.lows, boxes.highs, boxes.special),
            features[0],
            np.ascontiguousarray(functions.slopes),
            np.ascontiguousarray(constants),
            np.flatnonzero(~shares.any(axis=0)),
            self._new_pieces(),
            shares,
        )
        return np.asarray(shares @ (_sizes(boxes) / _sizes(self.root)).prod(axis=0))

    def _new_pieces(self) -> counting.Pieces:
        most = counting.PIECES * len(self._columns.keys) + len(self.root.special) + 1
        return counting.Pieces(
            starts=np.zeros(len(self._columns.keys) + 1, np.int64),
            shares=np.zeros(most),
            points=np.zeros((most, 2), np.int64),
            terms=np.zeros((2, len(self._copies) + 1, most)),
            constants=np.zeros((2, len(self._copies))),
            shifts=np.zeros(most, np.int64),
            chances=np.zeros((2, 2 * counting.BINS)),
        )


def _sizes(boxes: Boxes) -> Floats:
    """By key and box: how many values it has or, of reals, how long a stretch. One real alone counts as 1."""
    sizes = boxes.highs - boxes.lows
    for key, (axis, rows) in enumerate(zip(boxes.axes, boxes.rows, strict=True)):
        if axis.values is not None:
            sizes[key] = boxes.special[rows].sum(axis=0)
        else:
            sizes[key] += axis.is_whole or axis.low == axis.high
    return sizes
