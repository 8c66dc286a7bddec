"""Grows conditions of any length from single rows, for models in which short ones cannot be proved.

A row's own cell is easily proved. Its ends are then dropped, on the columns that matter least first, and the
rest are moved outward, for as long as a quick proof remains.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fairlogic.forms.conditions import Condition
from fairlogic.provers.base import Accept
from fairlogic.provers.trees.conditions import Ranks
from fairlogic.provers.trees.oracle import WORK_PER_SECOND
from fairlogic.runtime.arrays import Flags

# In the seconds that it takes on an ordinary machine: all the work, and that of one try at a proof.
_WORK = 12.0
_ONE_TRY = 0.004
_MOST_CANDIDATES = 2000
_MOST_FAILURES = 3
# An end that keeps out less than this share of the rows is dropped at its next move.
_NEGLIGIBLE = 0.08

# A dimension, and the direction in which it is widened.
_End = tuple[int, int]


def grow_from_rows(
    ranks: Ranks,
    is_case: Flags,
    conditions: list[Condition],
    top: int,
    accept: Accept,
    effort: float,
) -> None:
    """Add to `conditions` until there are `top`, starting from the rows that are furthest from a tie."""
    oracle = ranks.oracle
    is_open = (
        ranks.is_inside & ~is_case & (ranks.weights > 0) & ~np.any([own.covers for own in conditions], axis=0)
    )
    rows = oracle.rng.permutation(np.flatnonzero(is_open))[:_MOST_CANDIDATES]
    if len(conditions) >= top or not len(rows) or not len(ranks.free):
        return
    # A row may hold a value of a changed column that the proofs do not list.
    inputs = oracle.inputs(np.pad(ranks.cells[rows].clip(0), ((0, 0), (0, len(oracle.compiled.changed)))), 0)
    margins = np.abs(oracle.grid.ensemble.sums(inputs))
    due = oracle.work + _WORK * effort
    failures = 0
    for row in rows[np.argsort(-margins, kind="stable")].tolist():
        if (
            len(conditions) == top
            or failures == _MOST_FAILURES
            or oracle.work > due
            or not oracle.context.seconds_left
        ):
            return
        if is_open[row]:
            oracle.context.progress(f"growing condition {len(conditions) + 1} of {top} from a row")
            condition = _Growth(ranks, row).condition()
            if condition and accept(condition):
                conditions.append(condition)
                is_open &= ~condition.covers
            else:
                failures += 1


class _Growth:
    """One condition, which is proved at every stage."""

    def __init__(self, ranks: Ranks, row: int) -> None:
        self._ranks = ranks
        self._shares = np.bincount(ranks.of_rows.ravel(), minlength=len(ranks.everything)) / len(
            ranks.weights
        )
        self._flags = np.zeros_like(ranks.everything)
        self._flags[ranks.of_rows[:, row]] = True
        self._proof = self._proof_of(self._flags)

    def condition(self) -> Condition | None:
        """The condition, once no end can move. None if not even the row's own cell is proved."""
        ranks = self._ranks
        ends = [(dimension, 1) for dimension in range(len(ranks.free))]
        ends += [(dimension, -1) for dimension in np.flatnonzero(ranks.is_ordered).tolist()]
        ensemble = ranks.oracle.grid.ensemble
        # A split near a root counts for more than one near a leaf.
        importance = np.zeros(len(ensemble.axes))
        level = ensemble.roots
        while len(level := level[ensemble.axis[level] >= 0]):
            importance += np.bincount(ensemble.axis[level], minlength=len(importance)) / len(level)
            level = np.append(ensemble.left[level], ensemble.right[level])
        ends.sort(key=lambda end: importance[ranks.free[end[0]]])
        if self._proof is not None:
            self._move(ends, share=1.0)
        while ends and self._proof is not None:
            ends = [end for end in ends if (self._widened(self._flags, end, 0.5) != self._flags).any()]
            ends = self._move([ends[index] for index in ranks.oracle.rng.permutation(len(ends))], share=0.5)
        return None if self._proof is None else ranks.with_proof(self._flags, self._proof)

    def _move(self, ends: list[_End], share: float) -> list[_End]:
        """Move these ends all at once or, failing that, each half of them. Gives those that moved."""
        if not ends or not self._ranks.oracle.context.seconds_left:
            return []
        flags = self._flags
        for end in ends:
            flags = self._widened(flags, end, share)
        if (proof := self._proof_of(flags)) is not None:
            self._flags = flags
            self._proof = proof
            return ends
        middle = len(ends) // 2
        return self._move(ends[:middle], share) + self._move(ends[middle:], share) if middle else []

    def _proof_of(self, flags: Flags) -> dict[str, Any] | None:
        return self._ranks.oracle.prove(self._ranks.box(flags), _ONE_TRY * WORK_PER_SECOND).proof

    def _widened(self, flags: Flags, end: _End, share: float) -> Flags:
        """The flags with this share of the rows let in that one end keeps out."""
        ranks = self._ranks
        dimension, direction = end
        start, stop = ranks.offsets[dimension : dimension + 2]
        present = np.arange(start, stop - ranks.has_missing[dimension])
        inside = present[flags[present]]
        outside = present[~flags[present]]
        flags = flags.copy()
        if not len(inside) or not len(outside):
            # Missing can be admitted only alone, or with every value.
            flags[start:stop] = True
            return flags
        if ranks.is_ordered[dimension]:
            outside = outside[outside > inside[0]] if direction > 0 else outside[outside < inside[0]][::-1]
        else:
            outside = outside[np.argsort(-self._shares[outside], kind="stable")]
        admitted = np.cumsum(np.append(0, self._shares[outside]))
        flags[outside[admitted[:-1] <= share * admitted[-1]] if admitted[-1] > _NEGLIGIBLE else outside] = (
            True
        )
        return flags
