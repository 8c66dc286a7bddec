"""Coordinate ascent on pairs of inputs, for any form of a model."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fairlogic.provers.base import Terrain
from fairlogic.runtime.arrays import Flags, Floats, Indices

# From the sums of input 0 and of input 1, what is to be made large.
Height = Callable[[Floats, Floats], Floats]
# For each input, the cells that it may have on each axis: for all pairs alike, or in a row for each.
Allowed = Sequence[Sequence[Flags]]
_LEAST_GAIN = 1e-9


@dataclass(frozen=True, eq=False)
class Ascent:
    """Pairs are cells of the terrain, by pair, input and axis. They differ on the `changed` axes alone."""

    terrain: Terrain
    changed: Sequence[int]
    rng: np.random.Generator

    def inside(self, pairs: Indices, allowed: Allowed) -> Indices:
        """The pairs on allowed cells. A number moves to a cell nearby, and a category to a random one."""
        pairs = pairs.copy()
        for position, dimension in enumerate(self.terrain.dimensions):
            for side, sides in self._moves(position):
                flags = allowed[side][position]
                own = pairs[:, side, position]
                distances = np.abs(np.arange(dimension.size) - own[:, None]).astype(float)
                if dimension.axis.values is not None:
                    distances = (distances > 0) * (1 + self.rng.random(distances.shape))
                pairs[:, sides, position] = np.where(flags, distances, np.inf).argmin(axis=1)[:, None]
        return pairs

    def climb(
        self, pairs: Indices, allowed: Allowed, sweeps: int, height: Height | None = None
    ) -> Iterator[tuple[Indices, Floats]]:
        """Every pair that the climbs from these pass, with its height. By default that is the difference."""
        pairs = self.inside(pairs, allowed)
        idle = np.zeros(len(pairs), np.int64)
        moves = [
            (position, sides, np.broadcast_to(flags, (len(pairs), flags.shape[-1])))
            for position in range(pairs.shape[2])
            for side, sides in self._moves(position)
            if (flags := allowed[side][position]).sum(axis=-1).max() > 1
        ]
        current = self.heights(pairs, height)
        yield pairs.copy(), current.copy()
        for index in (index for _ in range(sweeps) for index in self.rng.permutation(len(moves))):
            if not len(going := np.flatnonzero(idle < len(moves))):
                return
            position, sides, flags = moves[index]
            cells = np.flatnonzero(flags.any(axis=0))
            heights = self._heights(pairs[going], position, sides, cells, height)
            heights[~flags[going][:, cells]] = -np.inf
            best = heights.argmax(axis=1)
            peaks = heights[np.arange(len(going)), best]
            gains = peaks > current[going] + _LEAST_GAIN
            moved = going[gains]
            idle += 1
            idle[moved] = 0
            current[moved] = peaks[gains]
            pairs[moved[:, None], sides, position] = cells[best[gains], None]
            yield pairs[moved], current[moved]

    def heights(self, pairs: Indices, height: Height | None = None) -> Floats:
        """The height of each pair."""
        return self._heights(pairs, self.changed[0], [], np.zeros(0, np.int64), height)[:, 0]

    def _moves(self, position: int) -> list[tuple[int, list[int]]]:
        """Each way to move on an axis: the input whose cells count, and the inputs that move."""
        return [(0, [0]), (1, [1])] if position in self.changed else [(0, [0, 1])]

    def _heights(
        self, pairs: Indices, position: int, sides: list[int], cells: Indices, height: Height | None
    ) -> Floats:
        """By pair and cell, the height once these inputs are moved to that cell."""
        along = self.terrain.sums_along
        is_difference = height is None
        if len(sides) == 2:
            sums = np.split(along(np.vstack([pairs[:, 0], pairs[:, 1]]), position, cells, is_difference), 2)
        else:
            sums = [
                along(pairs[:, side], position, cells, is_difference)
                if side in sides
                else self._sums(pairs[:, side], position, is_difference)
                for side in (0, 1)
            ]
        with np.errstate(invalid="ignore"):
            heights = (height or np.subtract)(*sums)
        return np.where(np.isnan(heights), -np.inf, heights)

    def _sums(self, points: Indices, position: int, is_difference: bool) -> Floats:
        """The sums at these very points, as a column."""
        own, which = np.unique(points[:, position], return_inverse=True)
        return self.terrain.sums_along(points, position, own, is_difference)[
            np.arange(len(points)), which, None
        ]
