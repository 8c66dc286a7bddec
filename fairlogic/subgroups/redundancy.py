"""When a group adds nothing to a top list."""

from __future__ import annotations

import numpy as np

from fairlogic.runtime.arrays import Flags, Floats

# Two groups are near-duplicates if the rows in both are over this share of the rows in either.
OVERLAP = 0.5


class Likeness:
    """The groups listed so far. Where a group is compared with the rest, the rest duplicates it too."""

    def __init__(self, mass: Floats, is_two_sided: bool) -> None:
        self._mass, self.is_two_sided = mass, is_two_sided
        self.listed: list[Flags] = []

    def add(self, members: Flags) -> None:
        is_larger_side = self.is_two_sided and 2 * (self._mass @ members) > self._mass.sum()
        self.listed.append(~members if is_larger_side else members.copy())

    def are_new(self, members: Flags) -> Flags:
        """For each row of `members`. An empty group is never new."""
        weighted = np.column_stack([self._mass, *(self._mass * listed for listed in self.listed)])
        sums, totals = members.astype(np.float64) @ weighted, weighted.sum(axis=0)
        is_new: Flags = sums[:, 0] > 0
        for side in (sums, totals - sums)[: 1 + self.is_two_sided]:
            is_new &= (side[:, 1:] <= OVERLAP * (side[:, :1] + totals[1:] - side[:, 1:])).all(axis=1)
        return is_new
