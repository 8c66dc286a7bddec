"""The frontier search, and the random search that it is measured against.

Finds lie together. So the frontier search moves a recent find by one step, asks only the two values
that told it apart, never asks an input twice, and prefers the moves that have worked. A tenth of its
queries start afresh, from real and uniform rows, to reach other regions.
"""

from __future__ import annotations

import numpy as np

from fairlogic.data.inputs import Points
from fairlogic.individuals.prober import MOST_TRIED, Prober
from fairlogic.runtime.arrays import Indices

_RESTARTS = 0.1
_TRIED_AFRESH = 6
_RECENT_ROUNDS = 6
_LISTED = 1_000_000


def random_search(prober: Prober, _real: Points, walkers: int | None) -> None:
    tried = min(len(prober.alternatives), MOST_TRIED)
    while True:
        points = prober.space.uniform(walkers or max(1, prober.crowd(20, 20_000) // tried), prober.rng)
        prober.probe(points, prober.some_alternatives(len(points), tried))


def frontier_search(prober: Prober, real: Points, walkers: int | None) -> None:
    """Returns when a small domain has been asked in full."""
    rng, batch, asked = prober.rng, walkers or prober.crowd(60), prober.new_filter()
    is_small = prober.space.size(prober.others) * len(prober.alternatives) <= min(
        _LISTED, prober.limits.queries
    )
    if is_small:
        _ask_all(prober, batch)
        return
    movable, tried = prober.movable, min(len(prober.alternatives), _TRIED_AFRESH)
    recent, recent_ends = real[:0], np.zeros((0, 2), np.int64)
    hits, tries, idle = np.ones(len(movable)), np.full(len(movable), 2.0), 0
    while idle < 50:
        found, before = [], prober.queries
        if len(recent) and len(movable):
            parents = rng.integers(len(recent), size=min(batch, 4 * len(recent) * len(movable)))
            odds = (hits / tries) ** 4 + 0.002
            moves = np.searchsorted(np.cumsum(odds), rng.random(len(parents)) * odds.sum()).clip(
                max=len(odds) - 1
            )
            points = _neighbours(prober, recent[parents], movable[moves])
            is_new = asked.add(points)
            points, ends = points[is_new], recent_ends[parents[is_new]]
            is_found = prober.probe(points, ends).is_found
            hits = 0.9 * hits + np.bincount(moves[is_new], is_found, len(movable)) + 0.1
            tries = 0.9 * tries + np.bincount(moves[is_new], minlength=len(movable)) + 0.2
            found.append((points[is_found], ends[is_found]))
        spent = prober.queries - before
        if spent < batch / 10 or rng.random() < _RESTARTS * spent / batch:
            count = max(2, batch // tried)
            rows, real = real[: count // 2], real[count // 2 :]
            points = np.vstack([rows, prober.space.uniform(count - len(rows), rng)])
            points = points[asked.add(points)]
            probed = prober.probe(points, prober.some_alternatives(len(points), tried))
            found.append((points[probed.is_found], probed.ends[probed.is_found]))
        recent = np.vstack([recent, *(points for points, _ in found)])[-_RECENT_ROUNDS * batch :]
        recent_ends = np.vstack([recent_ends, *(ends for _, ends in found)])[-_RECENT_ROUNDS * batch :]
        idle = 0 if prober.queries > before else idle + 1


def _neighbours(prober: Prober, points: Points, columns: Indices) -> Points:
    """Categories have no order, so one may move to any other."""
    space, rng = prober.space, prober.rng
    moved = prober.moved(points, columns, 2 * rng.integers(2, size=len(points)) - 1)
    rows = np.flatnonzero(space.is_category[columns])
    moved[rows, columns[rows]] = rng.integers(space.width[columns[rows]].astype(np.int64) + 1)
    return moved


def _ask_all(prober: Prober, batch: int) -> None:
    others, total = prober.space.enumerated(prober.others), len(prober.alternatives)
    points = np.zeros((len(others), len(prober.space.names)))
    points[:, prober.others] = prober.rng.permutation(others)
    for part in np.array_split(points, max(1, min(len(points), len(points) * total // (2 * batch)))):
        prober.probe(part, prober.some_alternatives(len(part), total))
