"""Lays a network and some boxes out for the kernels, and gathers the bounds that those give."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from fairlogic.forms.networks import Network
from fairlogic.provers.networks import kernels
from fairlogic.provers.networks.boxes import Column, Inputs
from fairlogic.runtime.arrays import Flags, Floats
from fairlogic.runtime.lanes import LANES, rows_of_lanes

# In seconds: a call, a row of products in a block, and one feature of one box outside the kernels.
_CALL = 2e-3
_ROW = 1.2e-9
_FEATURE = 9e-8


class Bounds(NamedTuple):
    """Arrays are by input first and by box last. A side is 0 for the sum's negation, and 1 for the sum."""

    # By side, a linear function of the features that is never less.
    slopes: Floats
    offsets: Floats
    lower: Floats
    upper: Floats
    # By feature, how much the bounds lose for each unit of its radius.
    blame: Floats
    # For a pair, and not by input: the difference's slope on each changed feature, and then its most.
    difference: Floats
    work: float


class Relaxer:
    """For one network. Each input has its own `columns`, and a pair differs in the features at `changed`."""

    def __init__(
        self,
        network: Network,
        columns: Sequence[Sequence[Column]],
        changed: Sequence[int] = (),
        follows_paths: bool = False,
    ) -> None:
        self._changed = list(changed)
        self._follows_paths = follows_paths
        self._feature_count = len(network.features)
        self._width = max(self._feature_count, *(len(layer.biases) for layer in network.layers))
        # Encoded columns have the values that some input has, and each input has its ranks among those.
        encoded = [own for own in zip(*columns, strict=True) if own[0].is_encoded]
        cells = [np.unique(np.concatenate([column.cells for column in own])) for own in encoded]
        starts = np.cumsum([0, *map(len, cells)])
        self._value_rows = [
            [
                start + np.searchsorted(values, own[copy].cells)
                for own, values, start in zip(encoded, cells, starts, strict=False)
            ]
            for copy in range(len(columns))
        ]
        levels = np.zeros((starts[-1], self._feature_count))
        for (column, *_), values, start in zip(encoded, cells, starts, strict=False):
            levels[start : start + len(values), column.places] = np.transpose(
                [own.levels[values] for own in column.features]
            )
        is_apart = ~np.isin(
            np.arange(self._feature_count), [place for own in encoded for place in own[0].places]
        )
        self._layers = self._laid_out(network, levels, np.isin(np.arange(len(levels)) + 1, starts), is_apart)
        # Each thread keeps its own working arrays.
        self._of_thread = threading.local()

    def _laid_out(self, network: Network, levels: Floats, is_last: Flags, is_apart: Flags) -> kernels.Layers:
        shape = len(network.layers), self._width, self._width
        weights, error_weights, positive, negative = np.zeros((4, *shape))
        biases, error_biases = np.zeros((2, *shape[:2]))
        for depth, layer in enumerate(network.layers):
            inputs, units = map(slice, layer.weights.shape)
            weights[depth, units, inputs] = layer.weights.T
            error_weights[depth, units, inputs] = layer.rounding * layer.sizes.T
            positive[depth, units, inputs], negative[depth, units, inputs] = (
                layer.positive.T > 0,
                layer.negative.T > 0,
            )
            biases[depth, units] = layer.biases
            error_biases[depth, units] = layer.errors(np.zeros(len(layer.weights)))
        error_biases[-1] += network.slack
        places = [(own[0], own[-1] + 1) if len(own) else (0, 0) for own in map(np.flatnonzero, levels)]
        widths = np.array([len(layer.biases) for layer in network.layers])
        signs = np.stack([positive, negative], axis=-1)
        level_places = np.array(places, np.int64).reshape(-1, 2)
        return kernels.Layers(
            widths,
            weights,
            biases,
            error_weights,
            error_biases,
            signs,
            levels,
            level_places,
            is_last,
            is_apart,
        )

    def _new_block(self, features: Sequence[int]) -> kernels.Block:
        depth, width = len(self._layers.widths), self._width
        counts = np.full(depth + 1, len(features))
        live = np.zeros((depth + 1, width), np.int64)
        live[0, : len(features)] = features
        return kernels.Block(
            counts=counts,
            live=live,
            values=rows_of_lanes(depth + 1, width, 3),
            lines=rows_of_lanes(depth + 1, width, 4),
            spans=rows_of_lanes(depth, width, 3),
            apart=rows_of_lanes(2, len(features)),
            barred=rows_of_lanes(len(self._layers.levels)),
            bounded_counts=np.zeros(depth, np.int64),
            bounded=np.zeros((depth, width), np.int64),
            steepness=rows_of_lanes(depth - 1, width, len(features)),
            slopes=rows_of_lanes(2, width),
            stakes=rows_of_lanes(depth, width),
            work=np.zeros(1, np.int64),
        )

    def bounds(self, inputs: Sequence[Inputs], stakes: Floats, steps: Floats | None = None) -> Bounds:
        """Bound each input in some boxes, which should lie near each other in their order.

        `stakes` are by input and side. `steps` has the least and the most difference of each changed feature.
        """
        count = inputs[0].least.shape[1]
        barred = np.full((len(inputs), len(self._layers.levels), count), -np.inf)
        for own, of_input, value_rows in zip(inputs, barred, self._value_rows, strict=False):
            for (_, ranks), rows in zip(own.encoded, value_rows, strict=True):
                of_input[rows] = np.where(ranks, 0, -np.inf)
        barred = _in_blocks(barred)
        values = _in_blocks(np.array([np.stack([own.least, own.most], axis=1) for own in inputs]))
        if not hasattr(self._of_thread, "blocks"):
            features = range(self._feature_count)
            self._of_thread.blocks = tuple(map(self._new_block, (features, features, self._changed)))
        blocks = self._of_thread.blocks
        work_before = sum(int(own.work[0]) for own in blocks)
        batch = self._batch(values, barred, self._outer_spans(values, barred, stakes), steps)
        kernels.relax_batch(self._layers, blocks, batch, stakes, self._follows_paths)
        bounds, blame, difference = (
            _from_blocks(own, count) for own in (batch.bounds, batch.blame, batch.difference)
        )
        work = _CALL + _ROW * (sum(int(own.work[0]) for own in blocks) - work_before) + _FEATURE * blame.size
        return Bounds(
            bounds[:, :, :-2],
            bounds[:, :, -2],
            -bounds[:, 0, -1],
            bounds[:, 1, -1],
            blame,
            difference,
            work,
        )

    def _outer_spans(self, values: Floats, barred: Floats, stakes: Floats) -> Floats:
        """By block and input, each unit's span in the block's hull. The hulls are bounded as boxes are."""
        blocks = self._of_thread.blocks
        outer = np.empty((*values.shape[:2], *blocks[0].spans.shape[:-1]))
        outer[:] = -np.inf, np.inf, np.inf
        hulls = np.stack([values[..., 0, :].min(axis=-1), values[..., 1, :].max(axis=-1)], axis=-1)
        for start, copy in product(range(0, len(values) * (len(values) > 1), LANES), range(values.shape[1])):
            own = slice(start, start + LANES), [copy]
            parts = hulls[own], barred[own].max(axis=-1)
            hull, absent = (_in_blocks(np.moveaxis(part, 0, -1)) for part in parts)
            kernels.relax_batch(
                self._layers, blocks, self._batch(hull, absent, outer[own][:1], None), stakes, False
            )
            outer[own[0], copy] = np.moveaxis(blocks[0].spans[..., : len(outer[own[0]])], -1, 0)
        return outer

    def _batch(self, values: Floats, barred: Floats, outer: Floats, steps: Floats | None) -> kernels.Batch:
        blocks, inputs, features = values.shape[:3]
        pairs = 0 if steps is None else blocks
        return kernels.Batch(
            values=values,
            barred=barred,
            outer=np.ascontiguousarray(outer),
            bounds=np.empty((blocks, inputs, 2, features + 2, LANES)),
            blame=np.zeros((blocks, inputs, features, LANES)),
            steps=np.empty((0, 0, 2, LANES)) if steps is None else _in_blocks(steps),
            difference=np.empty((pairs, len(self._changed) + 1, LANES)),
        )


def _in_blocks(by_box: Floats) -> Floats:
    """With its last axis in blocks, which come first. The last box fills up the last block."""
    count = by_box.shape[-1]
    blocks = -(-count // LANES)
    filled = by_box if count % LANES == 0 else by_box[..., np.arange(blocks * LANES).clip(max=count - 1)]
    return np.ascontiguousarray(np.moveaxis(filled.reshape(*by_box.shape[:-1], blocks, LANES), -2, 0))


def _from_blocks(by_block: Floats, count: int) -> Floats:
    return np.moveaxis(by_block, 0, -2).reshape(*by_block.shape[1:-1], len(by_block) * LANES)[..., :count]
