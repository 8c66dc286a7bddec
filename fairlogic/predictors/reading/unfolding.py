"""Writes a split that sends several stretches of a column left, as a one-hot bin's does, as plain cuts."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.forms.ensembles import Ensemble

# What comes before a split's own test: for each stretch in turn, its last number and whether it goes left.
Detours = Sequence[tuple[float, bool]]
_MOST_NODES = 1_000_000


class _Reach(NamedTuple):
    """The values of a column that get to a node: the numbers above one and up to another, and missing."""

    above: float = -math.inf
    top: float = math.inf
    has_missing: bool = True


class _Place(NamedTuple):
    """A node of the given ensemble, with the number of its detours that have been passed."""

    node: int
    passed: int
    reach: Mapping[int, _Reach]


def unfolded(ensemble: Ensemble, detours: Mapping[int, Detours]) -> Ensemble:
    """The ensemble with a node for each detour. A subtree is copied for each way that leads to it."""
    if not detours:
        return ensemble
    # By new node.
    places: list[_Place] = []
    lefts: list[int] = []
    roots = []
    for root in ensemble.roots.tolist():
        roots.append(len(places))
        places.append(_first_real_choice(ensemble, detours, _Place(root, 0, {})))
        while len(lefts) < len(places):
            halves = _halves(ensemble, detours, places[len(lefts)])
            lefts.append(len(places) if halves else -1)
            places += [_first_real_choice(ensemble, detours, half) for half in halves]
            if len(places) > _MOST_NODES:
                raise Unreadable("trees that split this often on one-hot bins, or on undefined logarithms")
    source = np.array([place.node for place in places])
    tops = [
        own[place.passed][0] if place.passed < len(own := detours.get(place.node, ())) else None
        for place in places
    ]
    is_detour = np.array([top is not None for top in tops])
    left = np.array(lefts)
    return replace(
        ensemble,
        roots=np.array(roots),
        axis=ensemble.axis[source],
        left=left,
        right=np.where(left < 0, -1, left + 1),
        cut=np.where(is_detour, np.array(tops, np.float64), ensemble.cut[source]),
        missing_left=ensemble.missing_left[source] & ~is_detour,
        zero_is_missing=ensemble.zero_is_missing[source] & ~is_detour,
        zero_left=ensemble.zero_left[source],
        members={
            new: ensemble.members[old] for new, old in enumerate(source.tolist()) if old in ensemble.members
        },
        value=ensemble.value[source],
        slack=ensemble.slack[source],
        likeness=ensemble.likeness[source],
    )


def _first_real_choice(ensemble: Ensemble, detours: Mapping[int, Detours], place: _Place) -> _Place:
    """The first place from here down that is a leaf, or whose halves may both be reached."""
    while len(halves := _halves(ensemble, detours, place)) == 1:
        (place,) = halves
    return place


def _halves(ensemble: Ensemble, detours: Mapping[int, Detours], place: _Place) -> list[_Place]:
    """The places to the left and to the right, as far as some input may reach them."""
    node = place.node
    axis = int(ensemble.axis[node])
    if axis < 0:
        return []
    left = int(ensemble.left[node]), 0
    right = int(ensemble.right[node]), 0
    cut = float(ensemble.cut[node])
    missing_left = bool(ensemble.missing_left[node])
    if place.passed < len(detours.get(node, ())):
        cut, goes_left = detours[node][place.passed]
        left = left if goes_left else right
        right = node, place.passed + 1
        missing_left = False
    elif node in ensemble.members or ensemble.zero_is_missing[node]:
        return [_Place(*left, place.reach), _Place(*right, place.reach)]
    reach = place.reach.get(axis, _Reach(has_missing=ensemble.axes[axis].may_be_missing))
    below = _Reach(reach.above, min(reach.top, cut), reach.has_missing and missing_left)
    above = _Reach(max(reach.above, cut), reach.top, reach.has_missing and not missing_left)
    return [
        _Place(*child, {**place.reach, axis: half})
        for child, half in ((left, below), (right, above))
        if half.above < half.top or half.has_missing
    ]
