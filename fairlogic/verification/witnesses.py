"""Pairs of inputs with large differences, which show how far an attribute can move the sum in a region."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np

from fairlogic.forms.base import Obligation
from fairlogic.language import syntax as sx
from fairlogic.provers.ascent import Ascent
from fairlogic.provers.base import Terrain
from fairlogic.runtime.arrays import Flags, Floats, Indices

_MOST_KEPT = 30_000
_SWEEPS = 3
# In seconds, what a climb takes outside the terrain.
_CLIMB = 0.007


class Witnesses:
    """Every pair that a climb passes is kept, so that many of them lie near to real rows.

    A region is one row of flags, for the cells of each unchanged axis in turn.
    The `groups` divide the changed values.
    Need 2g is how far a member of group g can fall, and need 2g + 1 how far one can rise.
    """

    def __init__(
        self, terrain: Terrain, flip: Obligation, groups: Sequence[sx.Expr], rng: np.random.Generator
    ) -> None:
        dimensions = terrain.dimensions
        self._rng = rng
        self._changed = [place for place, own in enumerate(dimensions) if own.axis.name in flip.changed]
        self._ascent = Ascent(terrain, self._changed, rng)
        # For each changed axis, by group, its cells.
        self._group_cells = {
            place: np.array([dimensions[place].meeting([group, *flip.assumptions]) for group in groups])
            for place in self._changed
        }
        self.free = [place for place in range(len(dimensions)) if place not in self._changed]
        self.offsets = np.cumsum([0, *(dimensions[place].size for place in self.free)])
        self.need_count = 2 * len(groups)
        # The groups of input 0 and of input 1, for each kind of pair that there is.
        self.directions = [
            (high, low)
            for high, low in product(range(len(groups)), repeat=2)
            if high != low or any(cells[high].sum() > 1 for cells in self._group_cells.values())
        ]
        self._pairs = np.zeros((0, 2, len(dimensions)), np.int64)
        # By witness: its places in a region, the two needs that it raises, and its difference.
        self.cells = self.placed(self._pairs[:, 0])
        self.raised = np.zeros((0, 2), np.int64)
        self.differences = np.zeros(0)
        self.work = 0.0

    def placed(self, points: Indices) -> Indices:
        """By unchanged axis and point, where a region has the flag for the point's cell."""
        return np.ascontiguousarray((points[:, self.free] + self.offsets[:-1]).T)

    def gaps(self, region: Flags) -> Floats:
        """By need, the largest difference that is known in a region."""
        gaps = np.zeros(self.need_count)
        is_inside = region[self.cells].all(axis=0)
        for needs in self.raised[is_inside].T:
            np.maximum.at(gaps, needs, self.differences[is_inside])
        return gaps

    def climb_from_rows(self, region: Flags, rows: Indices, with_peaks: bool = False) -> None:
        """Climb in every direction from these points and, `with_peaks`, from as many high witnesses."""
        pairs = np.stack([rows, rows], axis=1)
        groups = np.array(self.directions)[self._rng.permutation(len(pairs)) % len(self.directions)]
        if with_peaks and len(self._pairs):
            # Those that the region only just keeps out are likely to come back.
            is_near = (~region[self.cells]).sum(axis=0) <= 1
            promise = self.differences * is_near * self._rng.uniform(0.8, 1, len(is_near))
            chosen = []
            for group in groups[:, 0]:
                chosen.append(np.argmax(promise * (self.raised[:, 0] == 2 * group)))
                promise[chosen[-1]] = 0
            pairs = np.vstack([pairs, self._pairs[chosen]])
            groups = np.vstack([groups, self.raised[chosen] // 2])
        self._climb(region, pairs, groups)

    def climb_from_pairs(self, region: Flags, pairs: Indices) -> None:
        """Climb from some pairs, each in its own direction."""
        if len(pairs):
            self._climb(region, pairs, self._groups_of(pairs))

    def _climb(self, region: Flags, pairs: Indices, groups: Indices) -> None:
        shared = dict(zip(self.free, np.split(region, self.offsets[1:-1]), strict=False))
        allowed = [
            [
                shared[place] if place in shared else self._group_cells[place][own]
                for place in range(pairs.shape[2])
            ]
            for own in groups.T
        ]
        self.add(*map(np.concatenate, zip(*self._ascent.climb(pairs, allowed, _SWEEPS), strict=True)))
        self.work += _CLIMB

    def add(self, pairs: Indices, differences: Floats) -> None:
        """Keep those of some pairs that have a difference."""
        is_new = (differences > 0) & np.isfinite(differences)
        # Room is made by dropping some at random, so that early peaks are not all lost.
        kept = np.sort(self._rng.permutation(len(self._pairs))[: max(_MOST_KEPT - is_new.sum(), 0)])
        self._pairs = np.concatenate([self._pairs[kept], pairs[is_new]])
        self.cells = self.placed(self._pairs[:, 0])
        self.raised = np.concatenate([self.raised[kept], 2 * self._groups_of(pairs[is_new]) + [0, 1]])
        self.differences = np.append(self.differences[kept], differences[is_new])

    def _groups_of(self, pairs: Indices) -> Indices:
        """By pair and input."""
        has = [cells[:, pairs[:, :, place]] for place, cells in self._group_cells.items()]
        return np.asarray(np.all(has, axis=0).argmax(axis=0))
