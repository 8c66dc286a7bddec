"""Lays a network out for the kernel that bounds it, and has that bound some boxes."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairlogic.forms.networks import Network
from fairlogic.proofs.networks import bounds
from fairlogic.proofs.networks.boxes import Boxes
from fairlogic.runtime.arrays import Floats
from fairlogic.runtime.lanes import LANES, rows_of_lanes

_NO_STEPS = np.zeros((2, 0, 0))


class Functions(NamedTuple):
    """By input and end: the slopes and the constant of a function above minus the sum, or the sum."""

    slopes: Floats
    constants: Floats
    # By input, the least and the most of the sum; and the most of the first's less the second's.
    lows: Floats
    highs: Floats
    differences: Floats


class Bounder:
    """For one network, two inputs of which differ in the features at `changed`."""

    def __init__(self, network: Network, changed: Sequence[int] = ()) -> None:
        self._network = network
        self._changed = list(changed)
        self._tied = [
            position
            for position, axis in enumerate(network.axes)
            if axis.values is not None and len(network.features_of(position)) > 1
        ]
        self._table = self._tabulated()
        self._of_thread = threading.local()

    def _tabulated(self) -> bounds.Table:
        network = self._network
        unit_counts = np.array([len(layer.biases) for layer in network.layers])
        width = max(len(network.features), *unit_counts)
        edges = np.zeros((4, len(unit_counts), width, width))
        biases = np.zeros((2, len(unit_counts), width))
        for depth, layer in enumerate(network.layers):
            inputs, units = layer.weights.shape
            kinds = layer.weights, layer.rounding * layer.sizes, layer.positive > 0, layer.negative > 0
            edges[:, depth, :units, :inputs] = np.swapaxes(kinds, 1, 2)
            biases[:, depth, :units] = layer.biases, layer.errors(np.zeros(inputs))
        biases[bounds.ROUNDING, -1] += network.slack
        sizes = [len(listed) for at in self._tied if (listed := network.axes[at].values) is not None]
        levels = np.zeros((sum(sizes), len(network.features)))
        for position, stop, size in zip(self._tied, np.cumsum(sizes), sizes, strict=True):
            for place in network.features_of(position):
                levels[stop - size : stop, place] = network.features[place].levels[:size]
        values, features = np.nonzero(levels)
        return bounds.Table(
            unit_counts=unit_counts,
            edges=edges,
            biases=biases,
            is_tied=np.isin(network.sources, self._tied),
            levels=levels[values, features],
            level_features=features.copy(),
            level_starts=np.searchsorted(values, np.arange(len(levels) + 1)),
            ends_column=np.isin(np.arange(1, len(levels) + 1), np.cumsum(sizes)),
        )

    @property
    def _states(self) -> tuple[bounds.Pass, bounds.Pass, bounds.Pass]:
        """This thread's own: one for each input of a pair, and one for their differences."""
        if not hasattr(self._of_thread, "states"):
            own = range(len(self._network.features)), len(self._table.ends_column)
            self._of_thread.states = (
                self._new_pass(*own),
                self._new_pass(*own),
                self._new_pass(self._changed, 0),
            )
        states: tuple[bounds.Pass, bounds.Pass, bounds.Pass] = self._of_thread.states
        return states

    def _new_pass(self, features: Sequence[int], value_count: int) -> bounds.Pass:
        _, depth, width = self._table.biases.shape
        inputs = np.zeros((depth + 1, width), np.int64)
        inputs[0, : len(features)] = features
        return bounds.Pass(
            counts=np.full(depth + 1, len(features)),
            inputs=inputs,
            ends=rows_of_lanes(depth + 1, width, 2),
            lines=rows_of_lanes(depth + 1, width, 2, 2),
            spans=rows_of_lanes(depth, width, 3),
            absences=rows_of_lanes(value_count),
            slopes=rows_of_lanes(2, width),
        )

    def absences(self, boxes: Boxes, side: int) -> Floats:
        """By tied value and box, 0 if one input has it and otherwise minus infinity."""
        has = (
            boxes.special[boxes.rows[boxes.key_of(self._network.axes[at].name, side)]] for at in self._tied
        )
        return np.where(np.vstack([np.zeros((0, len(boxes)), bool), *has]), 0.0, -np.inf)

    def functions(self, features: Floats, absences: Floats, steps: Floats | None = None) -> Functions:
        """Bound some inputs. `features` are by input and end, and `steps` by end and changed feature."""
        count = features.shape[-1]
        features, absences = _filled_up(features), _filled_up(absences)
        functions = np.empty((len(features), 2, features.shape[2] + 2, features.shape[-1]))
        differences = np.empty(0 if steps is None else features.shape[-1])
        wider = self._around_blocks(features, absences)
        steps = _NO_STEPS if steps is None else _filled_up(steps)
        bounds.bound_boxes(
            self._table, self._states, features, absences, wider, functions, steps, differences
        )
        functions = functions[..., :count]
        return Functions(
            functions[:, :, :-2],
            functions[:, :, -2],
            -functions[:, 0, -1],
            functions[:, 1, -1],
            differences[:count],
        )

    def _around_blocks(self, features: Floats, absences: Floats) -> Floats:
        """By input and block of boxes, each unit's span in one box around the block."""
        blocks = features.shape[-1] // LANES
        spans = self._states[0].spans
        wider = np.empty((len(features), blocks, *spans.shape[:-1]))
        wider[:] = -np.inf, np.inf, np.inf
        unknown = wider[:1, :1].copy()
        starts = np.arange(0, blocks * LANES, LANES)
        lows = np.minimum.reduceat(features[:, :1], starts, axis=-1)
        hulls = np.concatenate([lows, np.maximum.reduceat(features[:, 1:], starts, axis=-1)], axis=1)
        hull_absences = np.maximum.reduceat(absences, starts, axis=-1)
        functions = np.empty((1, 2, features.shape[2] + 2, LANES))
        for copy in range(len(features)):
            for first in range(0, blocks, LANES):
                hull, absent = (
                    _filled_up(part[[copy], ..., first : first + LANES]) for part in (hulls, hull_absences)
                )
                bounds.bound_boxes(
                    self._table, self._states, hull, absent, unknown, functions, _NO_STEPS, np.empty(0)
                )
                wider[copy, first : first + LANES] = np.moveaxis(spans, -1, 0)[: blocks - first]
        return wider


def _filled_up(by_box: Floats) -> Floats:
    """With the last box repeated, up to a whole number of blocks."""
    spare = np.repeat(by_box[..., -1:], -by_box.shape[-1] % LANES, axis=-1)
    return np.ascontiguousarray(np.concatenate([by_box, spare], axis=-1))
