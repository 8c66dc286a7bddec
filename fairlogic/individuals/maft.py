"""MAFT (Wang et al., 2024), with all its walkers in lock step.

The gradient of the model's confidence is estimated from its scores alone. The global phase moves real
rows against it, toward the decision boundary. The local phase moves each find along the columns where it
is flattest. Where scores show no slope, as when a model gives only labels, both phases move at random.
"""

from __future__ import annotations

import warnings

import numpy as np

from fairlogic.data.inputs import Points
from fairlogic.individuals.prober import MOST_TRIED, Prober
from fairlogic.runtime.arrays import Floats, Indices

_CLUSTERS, _GLOBAL_STEPS, _DECAY = 4, 10, 0.5
_LOCAL_STEPS, _UPDATE_INTERVAL = 200, 5
_MOST_CLUSTERED = 5000


def zero_order_gradient(prober: Prober, points: Points) -> Floats:
    """(f(x + h·e) - f(x)) / h for each movable column e, with h one step, toward the predicted class."""
    space, movable = prober.space, prober.movable
    sides = np.where(points[:, movable] + space.step[movable] > space.high[movable], -1.0, 1.0)
    asked = np.repeat(points[None], len(movable) + 1, axis=0)
    asked[np.arange(len(movable)) + 1, :, movable] += (sides * space.step[movable]).T
    scores = prober.ask(asked.reshape(-1, points.shape[1]), True).reshape(len(asked), -1).T
    own = scores[:, :1]
    slopes = (scores[:, 1:] - own) * sides
    return np.nan_to_num(np.where(own > 0.5, slopes, -slopes))


def maft_search(prober: Prober, real: Points, walkers: int | None) -> None:
    tried, width = min(len(prober.alternatives), MOST_TRIED), len(prober.movable)
    crowd = walkers or prober.crowd(
        2 * _LOCAL_STEPS * (tried + width / 4), max(1, 60_000 // (tried + 2 * width))
    )
    seeds = (
        _round_robin(prober, real) if len(real) and width else prober.space.uniform(10 * crowd, prober.rng)
    )
    scores = prober.ask(seeds[: min(100, 10 * crowd)], True)
    walk = _Walk(
        prober, tried, has_scores=bool(width) and not np.isin(scores[~np.isnan(scores)], (0, 1)).all()
    )
    while True:
        starts, size, before = list[tuple[Points, Indices]](), crowd, prober.queries
        # The walkers set out together, so the global phase goes on until there are enough of them.
        while not starts or (
            2 * sum(len(found) for found, _ in starts) < crowd
            and prober.queries - before < crowd * _LOCAL_STEPS * tried
        ):
            rows, seeds = seeds[:size], seeds[size:]
            starts.append(
                walk.global_phase(np.vstack([rows, prober.space.uniform(size - len(rows), prober.rng)]))
            )
            size = min(2 * size, 4 * crowd)
        found, ends = (np.vstack(side)[: 2 * crowd] for side in zip(*starts, strict=True))
        if len(found) and width:
            walk.local_phase(found, ends)


def _round_robin(prober: Prober, real: Points) -> Points:
    """The rows, taken from each of their clusters in turn."""
    from scipy.cluster.vq import kmeans2, vq

    with warnings.catch_warnings(action="ignore"):
        centres, _ = kmeans2(
            real[:_MOST_CLUSTERED], min(_CLUSTERS, len(real)), minit="points", rng=prober.rng
        )
    clusters, turn = vq(real, centres)[0], np.zeros(len(real))
    for cluster in np.unique(clusters):
        turn[clusters == cluster] = np.arange((clusters == cluster).sum())
    return real[np.argsort(turn, kind="stable")]


class _Walk:
    def __init__(self, prober: Prober, tried: int, has_scores: bool) -> None:
        self._prober, self._tried, self._has_scores = prober, tried, has_scores

    def global_phase(self, points: Points) -> tuple[Points, Indices]:
        prober, movable = self._prober, self._prober.movable
        momentum, found, ends = np.zeros((2, len(points), len(movable))), [], []
        for step in range(_GLOBAL_STEPS):
            tried = prober.some_alternatives(len(points), self._tried)
            probed = prober.probe(points, tried)
            found.append(points[probed.is_found])
            ends.append(probed.ends[probed.is_found])
            points, tried = points[~probed.is_found], tried[~probed.is_found]
            if not len(points) or step == _GLOBAL_STEPS - 1:
                break
            momentum = _DECAY * momentum[:, ~probed.is_found] + self._gradients(
                points, self._furthest(points, tried)
            )
            signs = np.sign(momentum)
            directions = np.where(signs[0] == signs[1], -signs[0], 0)
            is_flat = ~directions.any(axis=1)
            directions[is_flat] = prober.rng.integers(-1, 2, (is_flat.sum(), len(movable)))
            points[:, movable] += directions * prober.space.step[movable]
            points = prober.space.tidied(points)
        return np.vstack(found), np.vstack(ends)

    def local_phase(self, seeds: Points, seed_ends: Indices) -> None:
        prober, seed_odds = self._prober, self._odds(seeds, seed_ends)
        points, ends, odds, streak = (
            seeds.copy(),
            seed_ends.copy(),
            seed_odds.copy(),
            np.zeros(len(seeds), int),
        )
        for _ in range(_LOCAL_STEPS):
            if len(stale := np.flatnonzero(streak >= _UPDATE_INTERVAL)):
                odds[stale], streak[stale] = self._odds(points[stale], ends[stale]), 0
            moves = (odds < prober.rng.random((len(points), 1)) * odds[:, -1:]).sum(axis=1)
            points = prober.moved(
                points, prober.movable[moves], 2 * prober.rng.integers(2, size=len(points)) - 1
            )
            probed = prober.probe(points, prober.some_alternatives(len(points), self._tried))
            lost, ends, streak = ~probed.is_found, probed.ends, streak + 1
            points[lost], odds[lost], streak[lost] = seeds[lost], seed_odds[lost], 0

    def _furthest(self, points: Points, tried: Indices) -> Indices:
        """The two alternatives whose scores are furthest apart."""
        if tried.shape[1] <= 2 or not self._has_scores:
            return tried[:, [0, -1]]
        asked = self._prober.with_alternative(np.repeat(points, tried.shape[1], axis=0), tried.ravel())
        order = np.nan_to_num(self._prober.ask(asked, True), nan=0.5).reshape(tried.shape).argsort(axis=1)
        return np.take_along_axis(tried, order[:, [0, -1]], axis=1)

    def _gradients(self, points: Points, ends: Indices) -> Floats:
        """For both inputs of each pair."""
        if not self._has_scores:
            return np.zeros((2, len(points), len(self._prober.movable)))
        both = self._prober.with_alternative(np.tile(points, (2, 1)), ends.T.ravel())
        return zero_order_gradient(self._prober, both).reshape(2, len(points), -1)

    def _odds(self, points: Points, ends: Indices) -> Floats:
        """Cumulative, and for each column inverse to its slopes."""
        return np.cumsum(1 / (np.abs(self._gradients(points, ends)).sum(axis=0) + 1e-6), axis=1)
