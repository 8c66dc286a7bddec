"""The rule sets over some sensitive attributes: which there are, and which cells each selects."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from fairlogic.runtime.arrays import Flags, Floats, Indices

RANGE, SUBSET, TERM = range(3)
# For each attribute that it constrains: the levels that it allows, or the one term that it asks for.
RuleSet = tuple[tuple[int, tuple[int, ...]], ...]
# Counting a combination of attributes costs as much as this many rule sets, however few it has.
_OVERHEAD = 3000
_LARGEST_MENU = 2_000_000


@dataclass(frozen=True, eq=False)
class Axis:
    """`level` is each cell's bin, value or pattern of terms, and -1 where it is missing."""

    kind: int
    level: Indices
    levels: int
    # For each term, the patterns that have it.
    terms: Flags | None = None

    @property
    def option_count(self) -> int:
        if self.terms is not None:
            return len(self.terms)
        return self.levels * (self.levels + 1) // 2 - 1 if self.kind == RANGE else int(2**self.levels) - 2

    @cached_property
    def options(self) -> Flags:
        """For each rule on this attribute, the levels that it allows."""
        if self.terms is not None:
            return self.terms
        levels = np.arange(self.levels)
        if self.kind == SUBSET:
            return np.asarray((np.arange(1, 2**self.levels - 1)[:, None] >> levels) & 1 == 1)
        low, high = np.triu_indices(self.levels)
        ranges: Flags = (low[:, None] <= levels) & (levels <= high[:, None])
        return ranges[~ranges.all(axis=1)]

    def choice(self, option: int) -> tuple[int, ...]:
        return (option,) if self.kind == TERM else tuple(np.flatnonzero(self.options[option]).tolist())

    def holds(self, choice: tuple[int, ...]) -> Flags:
        allowed = np.zeros(self.levels + 1, bool)
        allowed[list(choice) if self.terms is None else np.flatnonzero(self.terms[choice[0]])] = True
        return allowed[self.level]


@dataclass(frozen=True, eq=False)
class Space:
    """A rule set is frequent if it and the rest each weigh `least`. It has at most `depth` rules."""

    axes: tuple[Axis, ...]
    mass: Floats
    least: float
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
        """Without the rules that change nothing."""
        truth = self.truth(rules)
        for rule in rules:
            shorter = tuple(other for other in rules if other != rule)
            rules = shorter if np.array_equal(self.truth(shorter), truth) else rules
        return rules

    def combinations(self) -> Iterator[tuple[int, ...]]:
        for depth in range(1, self.depth + 1):
            yield from combinations(range(len(self.axes)), depth)

    def size_of(self, combination: tuple[int, ...]) -> int:
        return math.prod(self.axes[axis].option_count for axis in combination)

    @cached_property
    def combination_count(self) -> int:
        return sum(math.comb(len(self.axes), depth) for depth in range(1, self.depth + 1))

    @cached_property
    def cost(self) -> float:
        """The work of counting every rule set, in rule sets."""
        if any(axis.option_count * axis.levels > _LARGEST_MENU for axis in self.axes):
            return math.inf
        by_depth = np.array([1.0] + [0.0] * self.depth)
        for axis in self.axes:
            by_depth[1:] += by_depth[:-1] * max(axis.option_count, axis.levels)
        return float(by_depth[1:].sum()) + _OVERHEAD * self.combination_count

    @cached_property
    def profiles(self) -> tuple[Space, Indices]:
        """The space with one cell for each combination of levels, in their order; and each cell's place."""
        place = np.zeros(len(self.mass), np.int64)
        first = place[:1]
        for axis in self.axes:
            codes = place * (axis.levels + 1) + axis.level + 1
            _, first, place = np.unique(codes, return_index=True, return_inverse=True)
        axes = tuple(Axis(axis.kind, axis.level[first], axis.levels, axis.terms) for axis in self.axes)
        return Space(axes, np.bincount(place, self.mass).astype(np.float64), self.least, self.depth), place

    def by_profile(self, channels: Floats) -> Floats:
        """`channels` has a row for each cell."""
        merged, place = self.profiles
        return np.column_stack([np.bincount(place, values, len(merged.mass)) for values in channels.T])
