"""Checks proofs about a dense ReLU network."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import polars as pl

from fairlogic.forms.base import Obligation
from fairlogic.forms.networks import Network
from fairlogic.proofs.networks.bounder import Bounder
from fairlogic.proofs.networks.boxes import Boxes, for_each_batch
from fairlogic.proofs.split_trees import (
    PREMISE,
    Box,
    Key,
    Premises,
    Rejected,
    numbers_mentioned,
    rejecting_malformed,
)
from fairlogic.runtime.arrays import Flags, Floats, Indices

# A bound depends a little on which boxes are bounded together, so one that just fails is halved again.
_MOST_HALVINGS = 16
_SPARE_BOXES = 200


class NetworkChecker:
    """Checks proofs about one network."""

    def __init__(self, network: Network) -> None:
        self._network = network

    def check(self, obligation: Obligation, tree: Any) -> None:
        """Raise `Rejected` unless the split tree shows the obligation."""
        with rejecting_malformed():
            _OnBoxes(self._network, obligation).check(tree)


class _OnBoxes(Premises):
    def __init__(self, network: Network, obligation: Obligation) -> None:
        super().__init__(network.axes, numbers_mentioned(network, [obligation]), obligation.changed)
        self._network = network
        self._obligation = obligation
        self._root, self._unions = self._root_and_unions(obligation)
        changed = (position for position, axis in enumerate(network.axes) if axis.name in obligation.changed)
        self._changed_places = [place for position in changed for place in network.features_of(position)]

        self._bounder = Bounder(network, self._changed_places)

    def check(self, tree: Any) -> None:
        if self._root is None:
            return
        keys = dict.fromkeys(self._key(axis.name, side) for side in (0, 1) for axis in self._network.axes)
        root = Boxes.whole({key: self._cells[key[0]].axis for key in keys})
        for key, cells in self._root.items():
            place = root.keys.index(key)
            lows, highs, root.special[root.rows[place], 0] = self._values(key, cells)
            root.lows[place], root.highs[place] = lows.min(initial=math.inf), highs.max(initial=-math.inf)
        for_each_batch(root, tree, self._check_leaves)

    def _values(self, key: Key, cells: int) -> tuple[Floats, Floats, Flags]:
        """Some cells: the low and the high of each that has numbers, and which special values are there."""
        own = self._cells[key[0]]
        flags = own.flags(cells)
        if own.axis.values is not None:
            return np.zeros(0), np.zeros(0), flags
        following = np.nextafter(own.plain[:-1], np.inf)
        lows = np.append(own.axis.low, np.ceil(following) if own.axis.is_whole else following)
        has_numbers = flags[: len(own.plain)]
        return lows[has_numbers], own.plain[has_numbers], np.array([flags[len(own.plain) :].any()])

    def _check_leaves(self, boxes: Boxes, steps: Indices) -> None:
        is_open = ~self._is_ruled_out(boxes)
        if (is_open & (steps == PREMISE)).any():
            raise Rejected("a premise that it names is not false")
        spare = len(boxes) + _SPARE_BOXES
        for _ in range(_MOST_HALVINGS):
            boxes = boxes.at(np.flatnonzero(is_open))
            if not len(boxes) or (is_bounded := self._is_bounded(boxes)).all():
                return
            boxes = self._halved(boxes.at(np.flatnonzero(~is_bounded)))
            is_open = boxes.is_filled & ~self._is_ruled_out(boxes)
            if (spare := spare - len(boxes)) < 0:
                break
        raise Rejected("a bound that it names does not hold")

    def _is_ruled_out(self, boxes: Boxes) -> Flags:
        """Which boxes miss a premise, or have no pair in the right order."""
        is_ruled_out = np.zeros(len(boxes), bool)
        for union in self._unions:
            is_ruled_out |= ~np.any([self._meet(boxes, box) for box in union], axis=0)
        if (lower := self._obligation.lower) is not None:
            (name,) = self._obligation.changed
            is_ruled_out |= self._ends(boxes, (name, lower))[0] >= self._ends(boxes, (name, 1 - lower))[1]
        return is_ruled_out

    def _meet(self, boxes: Boxes, other: Box) -> Flags:
        meets = np.ones(len(boxes), bool)
        for key, cells in other.items():
            place = boxes.keys.index(key)
            lows, highs, special = self._values(key, cells)
            starts = np.maximum(lows[:, None], boxes.lows[place])
            has_number = starts <= np.minimum(highs[:, None], boxes.highs[place])
            has_special = special[:, None] & boxes.special[boxes.rows[place]]
            meets &= has_number.any(axis=0) | has_special.any(axis=0)
        return meets

    def _ends(self, boxes: Boxes, key: Key) -> tuple[Floats, Floats]:
        """The least and the greatest number that each box has on a key."""
        place = boxes.keys.index(key)
        if (values := boxes.axes[place].values) is None:
            return boxes.lows[place], boxes.highs[place]
        numbers = values.cast(pl.Float64).to_numpy()[:, None]
        has = boxes.special[boxes.rows[place]] & ~np.isnan(numbers)
        return np.where(has, numbers, np.inf).min(axis=0), np.where(has, numbers, -np.inf).max(axis=0)

    def _is_bounded(self, boxes: Boxes) -> Flags:
        obligation = self._obligation
        sides = range(1 + bool(obligation.changed))
        features = np.array([boxes.features(self._network, side) for side in sides])
        absences = np.array([self._bounder.absences(boxes, side) for side in sides])
        has_gap = bool(obligation.changed) and obligation.gap > -math.inf
        functions = self._bounder.functions(
            features, absences, self._steps(boxes, features) if has_gap else None
        )
        is_bounded = functions.differences <= obligation.gap if has_gap else np.zeros(len(boxes), bool)
        for side, (above, up_to) in enumerate(obligation.windows):
            is_bounded |= (functions.highs[-side] <= above) | (functions.lows[-side] > up_to)
        return is_bounded

    def _steps(self, boxes: Boxes, features: Floats) -> Floats:
        """By end, changed feature and box, how far input 0's feature can be above input 1's."""
        first, second = features[:, :, self._changed_places]
        least, most = first - second[::-1]
        if (lower := self._obligation.lower) is not None:
            rises = self._rises(boxes)
            least = np.where(rises & (lower == 1), least.clip(min=0), least)
            most = np.where(rises & (lower == 0), most.clip(max=0), most)
        return np.array([np.minimum(least, most), most])

    def _rises(self, boxes: Boxes) -> Flags:
        """By feature of the changed column and by box, whether it never falls as the column rises."""
        (name,) = self._obligation.changed
        features = [self._network.features[place] for place in self._changed_places]
        if (values := self._cells[name].axis.values) is not None:
            in_order = values.drop_nulls().arg_sort().to_numpy()
            return np.array([(np.diff(own.levels[in_order]) >= 0).all() for own in features], bool).reshape(
                -1, 1
            )
        places = [boxes.keys.index((name, side)) for side in (0, 1)]
        has_blank = np.any([boxes.special[boxes.rows[place]][0] for place in places], axis=0)
        rises = [own.rises_from(boxes.lows[places].min(axis=0)) & ~has_blank for own in features]
        return np.array(rises, bool).reshape(-1, len(boxes))

    def _halved(self, boxes: Boxes) -> Boxes:
        """Each box, divided on the key that moves the first layer most."""
        network = self._network
        moves = np.zeros(boxes.lows.shape)
        for side in (0, 1):
            least, most = boxes.features(network, side)
            by_feature = (most - least) * np.abs(network.layers[0].weights).sum(axis=1)[:, None]
            for position, axis in enumerate(network.axes):
                own = by_feature[network.features_of(position)].max(axis=0, initial=0)
                moves[boxes.key_of(axis.name, side)] = own
        keys = moves.argmax(axis=0)
        chosen = keys, np.arange(len(boxes))
        lows, highs = boxes.lows[chosen], boxes.highs[chosen]
        special = np.zeros_like(boxes.special)
        for rows in boxes.rows:
            counted = boxes.special[rows].cumsum(axis=0)
            special[rows] = 2 * counted <= counted[-1]
        return boxes.halves(
            keys, np.where(lows <= highs, lows, 0) / 2 + np.where(lows <= highs, highs, 0) / 2, special
        )
