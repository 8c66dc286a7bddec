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

_CLUSTERS = 4
_GLOBAL_STEPS = 10
_DECAY = 0.5
_LOCAL_STEPS = 200
_UPDATE_INTERVAL = 5
_MOST_CLUSTERED = 5000


def zero_order_gradient(prober: Prober, points: Points) -> Floats:
    """(f(x + h·e) - f(x)) / h for each movable column e, toward the predicted class."""
    space = prober.space
    movable = prober.movable
    steps = np.minimum(prober.tuning.gradient_step * space.step, space.width / 2)
    steps = np.where(space.is_whole, np.maximum(steps.round(), 1), steps)[movable]
    sides = np.where(points[:, movable] + steps > space.high[movable], -1.0, 1.0)
    inputs = np.repeat(points[None], len(movable) + 1, axis=0)
    inputs[np.arange(len(movable)) + 1, :, movable] += (sides * steps).T
    scores = prober.ask(inputs.reshape(-1, points.shape[1]), for_scores=True).reshape(len(inputs), -1).T
    base_scores = scores[:, :1]
    slopes = (scores[:, 1:] - base_scores) * sides * space.step[movable] / steps
    return np.asarray(np.nan_to_num(np.where(base_scores > 0.5, slopes, -slopes)))


def maft_search(prober: Prober, real: Points, walkers: int | None) -> None:
    """Alternate the global and the local phase until the prober stops it."""
    tried = min(len(prober.alternatives), MOST_TRIED)
    width = len(prober.movable)
    queries_each = 2 * _LOCAL_STEPS * (tried + width / 4)
    walkers = walkers or prober.walker_count(queries_each, max(1, 60_000 // (tried + 2 * width)))
    seeds = (
        _round_robin(prober, real) if len(real) and width else prober.space.uniform(10 * walkers, prober.rng)
    )
    scores = prober.ask(seeds[: min(100, 10 * walkers)], for_scores=True)
    gives_only_labels = np.isin(scores[~np.isnan(scores)], (0, 1)).all()
    walk = _Walk(prober, tried, has_scores=bool(width) and not gives_only_labels)
    while True:
        starts: list[Points] = []
        start_ends = []
        size = walkers
        query_limit = prober.queries + walkers * _LOCAL_STEPS * tried
        # The walkers set out together, so the global phase goes on until there are enough of them.
        while 2 * sum(map(len, starts)) < walkers and prober.queries < query_limit:
            rows = seeds[:size]
            seeds = seeds[size:]
            points = np.vstack([rows, prober.space.uniform(size - len(rows), prober.rng)])
            finds, ends = walk.global_phase(points)
            starts.append(finds)
            start_ends.append(ends)
            size = min(2 * size, 4 * walkers)
        finds = np.vstack(starts)[: 2 * walkers]
        if len(finds) and width:
            walk.local_phase(finds, np.vstack(start_ends)[: 2 * walkers])


def _round_robin(prober: Prober, real: Points) -> Points:
    """The rows, taken from each of their clusters in turn."""
    from scipy.cluster.vq import kmeans2, vq

    with warnings.catch_warnings(action="ignore"):
        centres, _ = kmeans2(
            real[:_MOST_CLUSTERED], min(_CLUSTERS, len(real)), minit="points", rng=prober.rng
        )
    clusters = vq(real, centres)[0]
    turn = np.zeros(len(real))
    for cluster in np.unique(clusters):
        turn[clusters == cluster] = np.arange((clusters == cluster).sum())
    return real[np.argsort(turn, kind="stable")]


class _Walk:
    """The two phases. A find's `ends` are the two alternatives that tell it apart."""

    def __init__(self, prober: Prober, tried: int, has_scores: bool) -> None:
        self._prober = prober
        self._tried = tried
        self._has_scores = has_scores

    def global_phase(self, points: Points) -> tuple[Points, Indices]:
        """Move the points toward the decision boundary. Return the finds and their ends."""
        prober = self._prober
        movable = self._prober.movable
        momentum = np.zeros((2, len(points), len(movable)))
        finds = []
        ends = []
        for step in range(_GLOBAL_STEPS):
            tried = prober.some_alternatives(len(points), self._tried)
            probed = prober.probe(points, tried)
            finds.append(points[probed.is_found])
            ends.append(probed.ends[probed.is_found])
            points = points[~probed.is_found]
            tried = tried[~probed.is_found]
            if not len(points) or step == _GLOBAL_STEPS - 1:
                break
            gradients = self._gradients(points, self._furthest(points, tried))
            momentum = _DECAY * momentum[:, ~probed.is_found] + gradients
            # Move only the columns on which both inputs of the pair agree.
            signs = np.sign(momentum)
            directions = np.where(signs[0] == signs[1], -signs[0], 0)
            is_flat = ~directions.any(axis=1)
            directions[is_flat] = prober.rng.integers(-1, 2, (is_flat.sum(), len(movable)))
            points[:, movable] += directions * prober.space.step[movable]
            points = prober.space.tidied(points)
        return np.vstack(finds), np.vstack(ends)

    def local_phase(self, seeds: Points, seed_ends: Indices) -> None:
        """Walk from each find. A walker that steps off the finds goes back to its seed."""
        prober = self._prober
        seed_odds = self._odds(seeds, seed_ends)
        points = seeds.copy()
        ends = seed_ends.copy()
        odds = seed_odds.copy()
        streak = np.zeros(len(seeds), int)
        for _ in range(_LOCAL_STEPS):
            if len(stale := np.flatnonzero(streak >= _UPDATE_INTERVAL)):
                odds[stale] = self._odds(points[stale], ends[stale])
                streak[stale] = 0
            moves = (odds < prober.rng.random((len(points), 1)) * odds[:, -1:]).sum(axis=1)
            directions = 2 * prober.rng.integers(2, size=len(points)) - 1
            points = prober.moved(points, prober.movable[moves], directions)
            probed = prober.probe(points, prober.some_alternatives(len(points), self._tried))
            is_lost = ~probed.is_found
            ends = probed.ends
            streak = streak + 1
            points[is_lost] = seeds[is_lost]
            odds[is_lost] = seed_odds[is_lost]
            streak[is_lost] = 0

    def _furthest(self, points: Points, tried: Indices) -> Indices:
        """The two alternatives whose scores are furthest apart."""
        if tried.shape[1] <= 2 or not self._has_scores:
            return tried[:, [0, -1]]
        inputs = self._prober.with_alternative(np.repeat(points, tried.shape[1], axis=0), tried.ravel())
        order = (
            np.nan_to_num(self._prober.ask(inputs, for_scores=True), nan=0.5)
            .reshape(tried.shape)
            .argsort(axis=1)
        )
        return np.take_along_axis(tried, order[:, [0, -1]], axis=1)

    def _gradients(self, points: Points, ends: Indices) -> Floats:
        """The gradients at both inputs of each pair."""
        if not self._has_scores:
            return np.zeros((2, len(points), len(self._prober.movable)))
        both = self._prober.with_alternative(np.tile(points, (2, 1)), ends.T.ravel())
        return zero_order_gradient(self._prober, both).reshape(2, len(points), -1)

    def _odds(self, points: Points, ends: Indices) -> Floats:
        """The cumulative odds of moving each column, which are inverse to its slopes."""
        return np.cumsum(1 / (np.abs(self._gradients(points, ends)).sum(axis=0) + 1e-6), axis=1)
