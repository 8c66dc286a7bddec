"""How changed columns move the sum of a network."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np
import polars as pl

from fairlogic.forms.base import Obligation, Proof
from fairlogic.forms.networks import Network
from fairlogic.provers.base import GapProof, Terrain
from fairlogic.provers.dimensions import Dimension
from fairlogic.provers.networks.boxes import FAR, likeness
from fairlogic.provers.networks.pairs import Pairs
from fairlogic.provers.networks.prover import least_gap
from fairlogic.runtime.arrays import Floats, Indices
from fairlogic.runtime.context import RunContext

_MOST_ROWS = 2000
_HARDEST = 8
# A box is about tight when no column moves a typical unit by more than this share of its spread in the rows.
_RESOLUTION = 0.25
# In seconds: a call, and one product of a weight.
_CALL = 1e-4
_PRODUCT = 1.5e-10
# A checker has the leaves alone to bound, and it may cut a proof's gap no finer than this.
_CHECKING_SHARE = 0.25
_ROOM = 1e-6


class NetworkTerrain(Terrain):
    """Its cells are those of the rows. A bound is looser the more units a region lets turn on and off."""

    proving_share = 0.7

    def __init__(self, form: Network, _flip: Obligation, rows: pl.DataFrame) -> None:
        self._form = form
        self.dimensions = [
            Dimension.around(axis, form.cuts_on(at), rows[axis.name]) for at, axis in enumerate(form.axes)
        ]
        # For each axis, by cell and unit, what it adds to the first layer.
        self._added = [self._to_first_layer(at, own.examples) for at, own in enumerate(self.dimensions)]
        sample = rows.gather_every(max(1, rows.height // _MOST_ROWS))
        cells = (own.cells_of(sample[own.axis.name]).clip(0) for own in self.dimensions)
        self._unit_weights = self._weigh_units(
            reduce(np.add, (added[own] for added, own in zip(self._added, cells, strict=True)))
        )
        self._work = 0.0
        self._work_a_step = 0.0

    @property
    def work(self) -> float:
        return self._work

    def _to_first_layer(self, position: int, numbers: Floats) -> Floats:
        form = self._form
        places = form.features_of(position)
        is_listed = form.axes[position].values is not None
        features = np.array([form.features[place].at(numbers, is_listed) for place in places])
        return np.nan_to_num(features.reshape(-1, len(numbers)).T @ form.layers[0].weights[places])

    def _weigh_units(self, inputs: Floats) -> Floats:
        """For each unit of the first layer: the root of its share in the network's bends, over its spread."""
        inputs = inputs + self._form.layers[0].biases
        spreads = inputs.std(axis=0)
        if len(self._form.layers) == 1 or not spreads.any():
            return np.zeros(len(spreads))
        importance = np.linalg.norm(self._form.layers[1].weights, axis=1) * inputs.clip(min=0).std(axis=0)
        return np.asarray(
            np.sqrt(importance / (importance.sum() or 1)) / np.where(spreads > 0, spreads, np.inf)
        )

    def extents(self, position: int) -> Floats:
        dimension = self.dimensions[position]
        axis = dimension.axis
        if not self._form.features_of(position):
            return super().extents(position)
        if axis.values is not None:
            order = np.argsort(likeness(self._form, position)[: dimension.size], kind="stable")
            numbers = order.astype(np.float64)
        else:
            starts = np.nextafter(dimension.bottoms, np.inf)
            numbers = np.column_stack([np.ceil(starts) if axis.is_whole else starts, dimension.tops]).ravel()
        added = self._to_first_layer(position, np.clip(numbers, -(FAR**2), FAR**2)) * self._unit_weights
        steps = np.linalg.norm(np.diff(added, axis=0), axis=1) / _RESOLUTION
        if axis.values is not None:
            places = np.append(
                0,
                np.cumsum(steps)
                / (math.sqrt(len(order)) if len(self._form.features_of(position)) > 1 else 1),
            )
            return np.tile(places[np.argsort(order)], (2, 1))
        # The cells past the rows are measured apart, so that a huge one does not swallow the others' digits.
        is_far = np.abs(numbers) >= FAR * max(1, np.nanmedian(np.abs(numbers)))
        is_beside = is_far[1:] | is_far[:-1] | np.isnan(numbers[1:])
        starts, ends = np.append(0, np.cumsum(np.where(is_beside, 0, steps))).reshape(-1, 2).T
        return np.array([starts, np.where(is_far.reshape(-1, 2).any(axis=1), np.inf, ends)])

    def sums_along(self, points: Indices, position: int, cells: Indices, for_differences: bool) -> Floats:
        first, *others = self._form.layers
        rest = np.tile(first.biases, (len(points), 1))
        for index, added in enumerate(self._added):
            rest += added[points[:, index]] * (index != position)
        values = (rest[:, None] + self._added[position][cells]).reshape(-1, rest.shape[1])
        for layer in others:
            values = values.clip(min=0) @ layer.weights + layer.biases
        self._work += _CALL + _PRODUCT * len(values) * sum(
            own.weights.size + 20 * len(own.weights) for own in others
        )
        return values.reshape(len(points), len(cells))

    def least_gap(self, obligation: Obligation, most: float, seconds: float, context: RunContext) -> GapProof:
        pairs = Pairs(self._form, obligation)
        if pairs.is_empty:
            return GapProof(obligation.gap, {"splits": [], "steps": []})
        gap, frontier = least_gap(pairs, most, seconds, context)
        self._work += frontier.work
        self._work_a_step = frontier.work / frontier.node_count
        # The boxes that keep the gap open may hold larger differences than are known.
        hardest = np.argsort(-frontier.urgency, kind="stable")[: _HARDEST**2 : _HARDEST]
        lows, highs = frontier.lows[:, hardest], frontier.highs[:, hardest]
        middles = np.where(highs < np.inf, lows / 2 + highs / 2, lows)
        middles = np.where([[column.is_discrete] for column in pairs.columns], np.floor(middles), middles)
        tree = frontier.tree(gap) if gap <= most and gap < math.inf else None
        return GapProof(gap * (1 + _ROOM), tree, self.pairs_of(pairs.frames(middles)))

    def checking_work(self, tree: Proof) -> float:
        return _CHECKING_SHARE * self._work_a_step * len(tree["steps"])
