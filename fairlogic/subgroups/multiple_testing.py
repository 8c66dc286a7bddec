"""How much of the error rate one group may have, so that the intervals hold for the whole search.

Overlapping groups err together. For the rule sets few enough to count many times, noise is drawn
for each cell, and the largest standardised error of any group is taken in each draw: a quantile of
those maxima is the critical value. Other rule sets share two fifths of the error rate by the union bound.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairlogic.runtime.arrays import Flags, Floats
from fairlogic.subgroups.cubes import blocks
from fairlogic.subgroups.space import RuleSet, Space

_SIMULATED_COST, _SIMULATED_OPTIONS = 600_000, 1100
_FEWEST_DRAWS, _MOST_DRAWS, _NUMBERS = 199, 999, 2_000_000
_DEEP_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Population:
    """The cells that a mean is taken over, and whether it is compared between a group and the rest."""

    cells: Flags
    is_contrast: bool


@dataclass(frozen=True, eq=False)
class Chance:
    """`variance` is that of each cell's sum of unit noise."""

    space: Space
    variance: Floats
    populations: Sequence[Population]
    alpha: float
    seed: int

    @cached_property
    def shallow(self) -> tuple[Space, list[int]]:
        """The part of the space that is simulated, and the numbers of its axes."""
        kept = [
            index for index, axis in enumerate(self.space.axes) if axis.option_count <= _SIMULATED_OPTIONS
        ]
        space = replace(self.space, axes=tuple(self.space.axes[index] for index in kept), depth=0)
        while space.depth < min(self.space.depth, len(kept)):
            if (deeper := replace(space, depth=space.depth + 1)).cost > _SIMULATED_COST:
                break
            space = deeper
        return space, kept

    def alpha_of(self, rules: RuleSet) -> float:
        (shallow, kept), combination = self.shallow, tuple(axis for axis, _ in rules)
        if len(rules) <= shallow.depth and set(combination) <= set(kept):
            return self._simulated
        share = self.alpha * _DEEP_SHARE / self._deep_combinations
        return max(share / min(self.space.size_of(combination), 10**280), 1e-300)

    @property
    def least_alpha(self) -> float:
        widest = sorted(range(len(self.space.axes)), key=lambda axis: -self.space.axes[axis].option_count)
        return self.alpha_of(tuple((axis, ()) for axis in widest[: self.space.depth]))

    @property
    def _deep_combinations(self) -> int:
        return self.space.combination_count - self.shallow[0].combination_count

    @cached_property
    def _simulated(self) -> float:
        space = self.shallow[0]
        alpha = self.alpha * (1 - _DEEP_SHARE if self._deep_combinations else 1)
        size = sum(map(space.size_of, space.combinations()))
        draws = min(max(_NUMBERS // max(size, len(space.profiles[0].mass)), _FEWEST_DRAWS), _MOST_DRAWS)
        # This many of the draws and the data together may lie beyond the critical value.
        beyond = math.floor(alpha * (draws + 1) + 1e-9)
        if not beyond or not self.populations:
            return alpha / size
        critical = max(np.sort(self._maxima(found, draws))[-beyond] for found in self.populations)
        return min(alpha, max(alpha / size, math.erfc(critical / math.sqrt(2))))

    def _maxima(self, population: Population, draws: int) -> Floats:
        space = self.shallow[0]
        merged = space.profiles[0]
        sizes = space.by_profile(np.column_stack([space.mass, self.variance]) * population.cells[:, None])
        noise = np.random.default_rng(self.seed).standard_normal((len(sizes), draws), np.float32)
        channels = np.column_stack([merged.mass, sizes, noise * np.sqrt(sizes[:, 1:])]).astype(np.float32)
        maxima = np.zeros(draws)
        # Single precision is quicker, and must not lose a group that is exactly at its support.
        lenient = replace(merged, least=merged.least * (1 - 1e-5))
        for block in blocks(lenient, channels, merged.combinations()):
            inside, outside = block.inside[:, 1:3], block.known[..., 1:3] - block.inside[:, 1:3]
            own, other = (
                np.divide(
                    1,
                    side[:, 0],
                    out=np.zeros_like(side[:, 0]),
                    where=side[:, 0] > 1e-6 * block.known[..., 1],
                )
                for side in (inside, outside)
            )
            other *= population.is_contrast
            error = np.sqrt(np.abs(inside[:, 1] * own**2 + outside[:, 1] * other**2)) + np.float32(1e-30)
            errors = block.inside[:, 3:] * ((own + other) / error)[:, None]
            errors -= (other / error)[:, None] * block.known[..., 3:]
            maxima = np.maximum(maxima, np.abs(errors, out=errors).max(axis=0, initial=0))
        return maxima
