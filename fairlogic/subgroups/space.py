"""The rule sets over some sensitive attributes: which there are, and which cells each selects."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from fairlogic.runtime.arrays import Flags, Floats, Indices

RANGE, SUBSET, TERM = range(3)
# For each attribute that it constrains: the levels that it allows, or the one term that it asks for.
RuleSet = tuple[tuple[int, tuple[int, ...]], ...]
# Counting a combination of attributes costs as much as this many rule sets, however few it has.
_OVERHEAD = 3000
_MAX_OPTION_TABLE = 2_000_000


@dataclass(frozen=True, eq=False)
class AttributeAxis:
    """One sensitive attribute, on which a rule allows a range of bins, a subset of values, or one term.

    A cell is a set of rows that the count cube does not tell apart. `level` is each cell's bin, value or
    pattern of terms, and -1 where that is missing. `levels` is how many there are.
    """

    kind: int
    level: Indices
    levels: int
    # For each term, the patterns that have it.
    terms: Flags | None = None

    @property
    def has_missing(self) -> bool:
        """Whether some cell has no value."""
        return bool((self.level < 0).any())

    @property
    def option_count(self) -> int:
        """The number of rules on this axis. One that allows every level, or none, is not a rule."""
        if self.terms is not None:
            return len(self.terms)
        if self.kind == RANGE:
            return self.levels * (self.levels + 1) // 2 - 1
        return int(2**self.levels) - 2

    @cached_property
    def options(self) -> Flags:
        """For each rule on this attribute, the levels that it allows."""
        if self.terms is not None:
            return self.terms
        levels = np.arange(self.levels)
        if self.kind == SUBSET:
            bit_masks = np.arange(1, 2**self.levels - 1)
            return np.asarray((bit_masks[:, None] >> levels) & 1 == 1)
        low, high = np.triu_indices(self.levels)
        ranges: Flags = (low[:, None] <= levels) & (levels <= high[:, None])
        return ranges[~ranges.all(axis=1)]

    def choice(self, option: int) -> tuple[int, ...]:
        """A row of `options`, in the form that a `RuleSet` has."""
        if self.kind == TERM:
            return (option,)
        return tuple(np.flatnonzero(self.options[option]).tolist())

    def holds(self, choice: tuple[int, ...]) -> Flags:
        """The cells that meet a rule. A missing value meets none."""
        # The extra place is the one that level -1 reads.
        allowed = np.zeros(self.levels + 1, bool)
        if self.terms is None:
            allowed[list(choice)] = True
        else:
            allowed[:-1] = self.terms[choice[0]]
        return allowed[self.level]


@dataclass(frozen=True, eq=False)
class SubgroupSpace:
    """All rule sets of at most `depth` rules over some axes. `mass` is the weight of each cell.

    A rule set is frequent if its group and the rest each weigh at least `min_weight`.
    """

    axes: tuple[AttributeAxis, ...]
    mass: Floats
    min_weight: float
    depth: int

    def truth(self, rules: RuleSet) -> tuple[Flags, Flags]:
        """The cells in the group, and those for which that is known. One broken rule settles it."""
        holds = np.ones(len(self.mass), bool)
        fails = np.zeros(len(self.mass), bool)
        for axis, choice in rules:
            meets = self.axes[axis].holds(choice)
            holds &= meets
            fails |= ~meets & (self.axes[axis].level >= 0)
        return holds, holds | fails

    def simplified(self, rules: RuleSet) -> RuleSet:
        """The same group, without the rules that change nothing."""
        truth = self.truth(rules)
        for rule in rules:
            shorter = tuple(other for other in rules if other != rule)
            if np.array_equal(self.truth(shorter), truth):
                rules = shorter
        return rules

    def combinations(self) -> Iterator[tuple[int, ...]]:
        """Each set of axes that a rule set can constrain, the smallest first."""
        for depth in range(1, self.depth + 1):
            yield from combinations(range(len(self.axes)), depth)

    def size_of(self, combination: tuple[int, ...]) -> int:
        """The number of rule sets that constrain just these axes."""
        return math.prod(self.axes[axis].option_count for axis in combination)

    @cached_property
    def combination_count(self) -> int:
        """The number of `combinations`."""
        return sum(math.comb(len(self.axes), depth) for depth in range(1, self.depth + 1))

    @cached_property
    def cost(self) -> float:
        """The work of counting every rule set, in rule sets."""
        if any(axis.option_count * axis.levels > _MAX_OPTION_TABLE for axis in self.axes):
            return math.inf
        by_depth = np.array([1.0] + [0.0] * self.depth)
        for axis in self.axes:
            by_depth[1:] += by_depth[:-1] * max(axis.option_count, axis.levels)
        return float(by_depth[1:].sum()) + _OVERHEAD * self.combination_count

    @cached_property
    def merged(self) -> SubgroupSpace:
        """The same space with one cell for each profile: each combination of levels that occurs."""
        first_cell, profile_of_cell = self._profiles
        axes = tuple(replace(axis, level=axis.level[first_cell]) for axis in self.axes)
        return replace(self, axes=axes, mass=np.bincount(profile_of_cell, self.mass).astype(np.float64))

    @cached_property
    def _profiles(self) -> tuple[Indices, Indices]:
        """The first cell of each profile, in the order of their levels; and each cell's profile."""
        profile_of_cell = np.zeros(len(self.mass), np.int64)
        first_cell = profile_of_cell[:1]
        for axis in self.axes:
            codes = profile_of_cell * (axis.levels + 1) + axis.level + 1
            _, first_cell, profile_of_cell = np.unique(codes, return_index=True, return_inverse=True)
        return first_cell, profile_of_cell

    def by_profile(self, channels: Floats) -> Floats:
        """The channels, which have a row for each cell, summed into a row for each cell of `merged`."""
        _, profile_of_cell = self._profiles
        count = len(self.merged.mass)
        return np.column_stack([np.bincount(profile_of_cell, values, count) for values in channels.T])
