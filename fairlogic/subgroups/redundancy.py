"""Keeps near-duplicate groups out of a top list."""

from __future__ import annotations

import numpy as np

from fairlogic.runtime.arrays import Flags, Floats

# Two groups are near-duplicates if the rows in both are over this share of the rows in either.
OVERLAP = 0.5


class RedundancyFilter:
    """The groups listed so far. Where a group is compared with the rest, the rest duplicates it too."""

    def __init__(self, mass: Floats, is_two_sided: bool) -> None:
        self._mass = mass
        self.is_two_sided = is_two_sided
        self.listed: list[Flags] = []

    def add(self, members: Flags) -> None:
        """List a group. Of a two-sided comparison, the smaller side stands for both."""
        is_larger_side = self.is_two_sided and 2 * (self._mass @ members) > self._mass.sum()
        self.listed.append(~members if is_larger_side else members.copy())

    def are_new(self, members: Flags) -> Flags:
        """For each row of `members`, whether that group duplicates none listed. An empty one is never new."""
        # The first column weighs a whole group, and each other one its part in a listed group.
        weights = np.column_stack([self._mass, *(self._mass * listed for listed in self.listed)])
        sums = members.astype(np.float64) @ weights
        totals = weights.sum(axis=0)
        is_new: Flags = (sums[:, 0] > 0) & _overlaps_none(sums, totals)
        if self.is_two_sided:
            is_new &= _overlaps_none(totals - sums, totals)
        return is_new


def _overlaps_none(sums: Floats, totals: Floats) -> Flags:
    common = sums[:, 1:]
    union = sums[:, :1] + totals[1:] - common
    return np.asarray((common <= OVERLAP * union).all(axis=1))
