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
from fairlogic.subgroups.cubes import Block, blocks
from fairlogic.subgroups.space import RuleSet, SubgroupSpace

# Limits on the simulated part of a space: its `cost`, and the rules on one axis.
_SIMULATED_COST = 600_000
_SIMULATED_OPTIONS = 1100
_FEWEST_DRAWS = 199
_MOST_DRAWS = 999
# Between those two, the draws times the rule sets come to about this.
_SIMULATED_NUMBERS = 2_000_000
# The share of the error rate for the rule sets that are not simulated.
_DEEP_SHARE = 0.4
# The simulation's channels, after the weight: a population's size, its variance, and noise for each draw.
_SIZE = 1
_VARIANCE = 2
_NOISE = 3


@dataclass(frozen=True, eq=False)
class Population:
    """The cells that a mean is taken over, and whether it is compared between a group and the rest."""

    cells: Flags
    is_contrast: bool


@dataclass(frozen=True, eq=False)
class MultipleTesting:
    """Shares the error rate `alpha` among all rule sets. `variance` is that of each cell's unit noise."""

    space: SubgroupSpace
    variance: Floats
    populations: Sequence[Population]
    alpha: float
    seed: int

    @cached_property
    def shallow_axes(self) -> list[int]:
        """The axes with few enough rules to simulate."""
        axes = enumerate(self.space.axes)
        return [index for index, axis in axes if axis.option_count <= _SIMULATED_OPTIONS]

    @cached_property
    def shallow_space(self) -> SubgroupSpace:
        """The part of the space that is simulated: the shallow axes, to the depth that is affordable."""
        axes = tuple(self.space.axes[index] for index in self.shallow_axes)
        space = replace(self.space, axes=axes, depth=0)
        while space.depth < min(self.space.depth, len(axes)):
            deeper = replace(space, depth=space.depth + 1)
            if deeper.cost > _SIMULATED_COST:
                break
            space = deeper
        return space

    def alpha_of(self, rules: RuleSet) -> float:
        """The error rate for the interval of one rule set."""
        combination = tuple(axis for axis, _ in rules)
        if len(rules) <= self.shallow_space.depth and set(combination) <= set(self.shallow_axes):
            return self._simulated_alpha
        combination_alpha = self.alpha * _DEEP_SHARE / self._deep_combinations
        # Both limits keep the result within the range of a float.
        return max(combination_alpha / min(self.space.size_of(combination), 10**280), 1e-300)

    @property
    def least_alpha(self) -> float:
        """The error rate of the deepest rule sets, on the axes with the most rules."""
        widest = sorted(range(len(self.space.axes)), key=lambda axis: -self.space.axes[axis].option_count)
        return self.alpha_of(tuple((axis, ()) for axis in widest[: self.space.depth]))

    @property
    def _deep_combinations(self) -> int:
        return self.space.combination_count - self.shallow_space.combination_count

    @cached_property
    def _simulated_alpha(self) -> float:
        """The normal tail beyond the critical value, but never less than the union bound gives."""
        space = self.shallow_space
        alpha = self.alpha
        if self._deep_combinations:
            alpha *= 1 - _DEEP_SHARE
        rule_set_count = sum(map(space.size_of, space.combinations()))
        union_bound = alpha / rule_set_count
        affordable = _SIMULATED_NUMBERS // max(rule_set_count, len(space.merged.mass))
        draws = min(max(affordable, _FEWEST_DRAWS), _MOST_DRAWS)
        # This many of the draws and the data together may lie beyond the critical value.
        beyond = math.floor(alpha * (draws + 1) + 1e-9)
        if not beyond or not self.populations:
            return union_bound
        critical = max(np.sort(self._maxima(population, draws))[-beyond] for population in self.populations)
        return min(alpha, max(union_bound, math.erfc(critical / math.sqrt(2))))

    def _maxima(self, population: Population, draws: int) -> Floats:
        """For each draw of noise, the largest standardised error of any group."""
        space = self.shallow_space
        merged = space.merged
        moments = np.column_stack([space.mass, self.variance]) * population.cells[:, None]
        size, variance = space.by_profile(moments).T
        noise = np.random.default_rng(self.seed).standard_normal((len(size), draws), np.float32)
        channels = np.column_stack([merged.mass, size, variance, noise * np.sqrt(variance)[:, None]])
        # Single precision is quicker, and must not lose a group that is exactly at its support.
        channels = channels.astype(np.float32)
        lenient = replace(merged, min_weight=merged.min_weight * (1 - 1e-5))
        maxima = np.zeros(draws)
        for block in blocks(lenient, channels, merged.combinations()):
            errors = _standardised_errors(block, population.is_contrast)
            maxima = np.maximum(maxima, np.abs(errors, out=errors).max(axis=0, initial=0))
        return maxima


def _standardised_errors(block: Block, is_contrast: bool) -> Floats:
    """For each rule set and draw, with a = 1 / size inside, and b = 1 / size outside (0 if no contrast):

    (a · noise inside - b · noise outside) / sqrt(a² · variance inside + b² · variance outside)
    """
    inside = block.inside[:, :_NOISE]
    outside = block.known[..., :_NOISE] - inside
    negligible = 1e-6 * block.known[..., _SIZE]
    a = _reciprocal(inside[:, _SIZE], negligible)
    b = _reciprocal(outside[:, _SIZE], negligible) * is_contrast
    variance = inside[:, _VARIANCE] * a**2 + outside[:, _VARIANCE] * b**2
    deviation = np.sqrt(np.abs(variance)) + np.float32(1e-30)
    # The noise outside is the whole less that inside, which spares an array of every draw.
    errors: Floats = block.inside[:, _NOISE:] * ((a + b) / deviation)[:, None]
    errors -= (b / deviation)[:, None] * block.known[..., _NOISE:]
    return errors


def _reciprocal(sizes: Floats, negligible: Floats) -> Floats:
    """1 / size, or 0 for a size that is only a rounding error."""
    return np.asarray(np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > negligible))
