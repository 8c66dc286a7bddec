"""The frontier search, and the random search that it is measured against.

Finds lie together. So the frontier search moves a recent find by one step, asks only the two values
that told it apart, never asks an input twice, and prefers the moves that have worked. A tenth of its
queries start afresh, from real and uniform rows, to reach other regions.
"""

from __future__ import annotations

import numpy as np

from fairlogic.data.inputs import Points
from fairlogic.individuals.prober import MOST_TRIED, Prober
from fairlogic.runtime.arrays import Flags, Indices

_ROUNDS = 60
_RESTART_SHARE = 0.1
_TRIED_AT_RESTART = 6
_RECENT_ROUNDS = 6
_MAX_IDLE_ROUNDS = 50
# A domain of up to this many queries is asked in full.
_MAX_ENUMERATED = 1_000_000


def random_search(prober: Prober, _real: Points, walkers: int | None) -> None:
    """Probe uniform inputs until the prober stops it."""
    tried = min(len(prober.alternatives), MOST_TRIED)
    while True:
        points = prober.space.uniform(walkers or max(1, prober.walker_count(20, 20_000) // tried), prober.rng)
        prober.probe(points, prober.some_alternatives(len(points), tried))


def frontier_search(prober: Prober, real: Points, walkers: int | None) -> None:
    """Search around recent finds, until the prober stops it or no new input is left."""
    batch = walkers or prober.walker_count(_ROUNDS)
    domain_queries = prober.space.size(prober.others) * len(prober.alternatives)
    if domain_queries <= min(_MAX_ENUMERATED, prober.limits.queries):
        _ask_all(prober, batch)
        return
    search = _FrontierSearch(prober, real, batch)
    idle_rounds = 0
    while idle_rounds < _MAX_IDLE_ROUNDS:
        queries_before = prober.queries
        search.step_from_finds()
        spent = prober.queries - queries_before
        if spent < batch / 10 or prober.rng.random() < _RESTART_SHARE * spent / batch:
            search.restart()
        idle_rounds = 0 if prober.queries > queries_before else idle_rounds + 1


class _FrontierSearch:
    """The recent finds, each with the two alternatives that told it apart, and each column's record."""

    def __init__(self, prober: Prober, real: Points, batch: int) -> None:
        self._prober = prober
        self._unused_rows = real
        self._batch = batch
        self._seen = prober.new_filter()
        self._recent = real[:0]
        self._recent_ends = np.zeros((0, 2), np.int64)
        self._hits = np.ones(len(prober.movable))
        self._losses = np.zeros(2)
        self._tries = np.full(len(prober.movable), 2.0)

    def step_from_finds(self) -> None:
        """Probe neighbours of recent finds, mostly along the columns whose moves have worked."""
        prober = self._prober
        width = len(prober.movable)
        if not len(self._recent) or not width:
            return
        count = min(self._batch, 4 * len(self._recent) * width)
        parents = prober.rng.integers(len(self._recent), size=count)
        odds = (self._hits / self._tries) ** 4 + 0.002
        draws = prober.rng.random(count) * odds.sum()
        moves = np.searchsorted(np.cumsum(odds), draws).clip(max=width - 1)
        points = _neighbours(prober, self._recent[parents], prober.movable[moves])
        is_new = self._seen.add(points)
        points = points[is_new]
        ends = self._recent_ends[parents[is_new]]
        is_found = self._probe(points, ends)
        # Old rounds fade, and a column that is not tried drifts back to a rate of a half.
        self._hits = 0.9 * self._hits + np.bincount(moves[is_new], is_found, width) + 0.1
        self._tries = 0.9 * self._tries + np.bincount(moves[is_new], minlength=width) + 0.2
        self._remember(points[is_found], ends[is_found])

    def _probe(self, points: Points, ends: Indices) -> Flags:
        """A neighbour is a find if each end keeps its decision. The end that loses it more goes first."""
        if self._prober.question.by is not None:
            return self._prober.probe(points, ends).is_found
        first = int(self._losses.argmax())
        is_found, is_as_before = self._prober.probe_in_turn(points, ends, first)
        self._losses *= 0.5
        self._losses[first] += (~is_as_before).sum()
        self._losses[1 - first] += (is_as_before & ~is_found).sum()
        return is_found

    def restart(self) -> None:
        """Probe fresh inputs: half of them real rows, while those last, and the others uniform."""
        prober = self._prober
        tried = min(len(prober.alternatives), _TRIED_AT_RESTART)
        count = max(2, self._batch // tried)
        rows = self._unused_rows[: count // 2]
        self._unused_rows = self._unused_rows[count // 2 :]
        points = np.vstack([rows, prober.space.uniform(count - len(rows), prober.rng)])
        points = points[self._seen.add(points)]
        probed = prober.probe(points, prober.some_alternatives(len(points), tried))
        self._remember(points[probed.is_found], probed.ends[probed.is_found])

    def _remember(self, points: Points, ends: Indices) -> None:
        kept = _RECENT_ROUNDS * self._batch
        self._recent = np.vstack([self._recent, points])[-kept:]
        self._recent_ends = np.vstack([self._recent_ends, ends])[-kept:]


def _neighbours(prober: Prober, points: Points, columns: Indices) -> Points:
    """Each point one step along its column. Categories have no order, so one may move to any other."""
    space = prober.space
    rng = prober.rng
    moved = prober.moved(points, columns, 2 * rng.integers(2, size=len(points)) - 1)
    rows = np.flatnonzero(space.is_category[columns])
    moved[rows, columns[rows]] = rng.integers(space.width[columns[rows]].astype(np.int64) + 1)
    return moved


def _ask_all(prober: Prober, batch: int) -> None:
    others = prober.space.enumerated(prober.others)
    total = len(prober.alternatives)
    points = np.zeros((len(others), len(prober.space.names)))
    points[:, prober.others] = prober.rng.permutation(others)
    for part in np.array_split(points, max(1, min(len(points), len(points) * total // (2 * batch)))):
        prober.probe(part, prober.some_alternatives(len(part), total))
