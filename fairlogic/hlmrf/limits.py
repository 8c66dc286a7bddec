"""Inequalities on decisions, as limits on how the total of each kind of row may change."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fairlogic.constraints.inequalities import Inequalities
from fairlogic.constraints.row_kinds import fingerprints, numbered
from fairlogic.hlmrf.linear_programs import LinearProgram
from fairlogic.runtime.arrays import Flags, Floats, Indices

_STRICT_MARGIN = 1e-5


@dataclass(frozen=True, eq=False)
class Limits:
    """by_kind·(change in each kind's accepted weight) + shared·(change in t) <= room.

    The heaviest row weighs 1, and an inequality is in units of one row, so that tolerances are small.
    """

    by_kind: Any
    shared: Any
    room: Floats
    # What each unit of excess costs; infinite where none is allowed.
    penalties: Floats
    kind_of_row: Indices
    weights: Floats

    @staticmethod
    def of(systems: Sequence[Inequalities], start: Flags, margin: float, unit_cost: float) -> Limits:
        """The limits on a change from the decisions `start`. The systems have the same kinds of row."""
        if not systems:
            nothing = sparse.csr_array((0, 1))
            return Limits(
                nothing,
                nothing,
                np.zeros(0),
                np.zeros(0),
                np.zeros(len(start), np.int64),
                np.ones(len(start)),
            )
        heaviest = systems[0].weights.max(initial=0) or 1.0
        weights = systems[0].weights / heaviest
        by_kind = sparse.vstack([system.by_kind for system in systems], format="csc") * heaviest
        # Kinds that no inequality tells apart become one.
        merged = numbered(fingerprints(by_kind))
        by_kind = by_kind[:, np.unique(merged, return_index=True)[1]].tocsr()
        kind_of_row = merged[systems[0].kind_of_row]
        offset = np.concatenate([system.offset for system in systems])
        excess = by_kind @ np.bincount(kind_of_row, weights * start, by_kind.shape[1]) + offset
        shared = sparse.block_diag([system.shared for system in systems], format="coo")
        # Each shared unknown starts as low as its own inequalities allow.
        lowest = np.full(shared.shape[1], -np.inf)
        is_own = shared.data < 0
        np.maximum.at(lowest, shared.col[is_own], excess[shared.row[is_own]] / -shared.data[is_own])
        excess = excess + shared.tocsr() @ lowest

        is_strict = np.concatenate([system.is_strict for system in systems])
        charges = [np.inf if system.penalty is None else system.penalty / unit_cost for system in systems]
        penalties = np.repeat(charges, [len(system.offset) for system in systems])
        unit = abs(by_kind).max(axis=1).toarray() if by_kind.nnz else np.zeros(len(offset))
        margins = np.where(unit > 0, margin, 0) + _STRICT_MARGIN * is_strict
        unit[unit == 0] = 1
        in_units = sparse.diags_array(1 / unit)
        return Limits(
            in_units @ by_kind,
            in_units @ shared,
            -excess / unit - margins,
            penalties * unit,
            kind_of_row,
            weights,
        )

    @property
    def kinds(self) -> int:
        """How many kinds of row there are."""
        return int(self.by_kind.shape[1])

    def program(
        self, effects: Any, settled: Floats, cost: Floats, lower: Floats, upper: Floats
    ) -> LinearProgram:
        """The program over some unknowns, of which `effects` has the change in each kind's accepted weight.

        `settled` is the change that is made besides. The program has further unknowns after these.
        """
        rest, common = self._apart
        soft = np.flatnonzero(np.isfinite(self.penalties))
        excesses = -sparse.eye_array(len(self.room), format="csc")[:, soft]
        # The unknowns go on with each kind's change, the sum of those, the shared ones, and the excesses.
        blocks = [
            [None, rest, sparse.csr_array(common[:, None]), self.shared, excesses],
            [-effects, sparse.eye_array(self.kinds), None, None, None],
            [None, sparse.csr_array(np.ones((1, self.kinds))), -sparse.eye_array(1), None, None],
        ]
        free = np.full(self.kinds + 1 + self.shared.shape[1], np.inf)
        return LinearProgram(
            cost=np.concatenate([cost, np.zeros(len(free)), self.penalties[soft]]),
            matrix=sparse.block_array(blocks, format="csc"),
            floor=np.concatenate([np.full(len(self.room), -np.inf), settled, [0]]),
            ceiling=np.concatenate([self.room, settled, [0]]),
            lower=np.concatenate([lower, -free, np.zeros(len(soft))]),
            upper=np.concatenate([upper, free, np.full(len(soft), np.inf)]),
        )

    @cached_property
    def _apart(self) -> tuple[Any, Floats]:
        """A gap to everyone else has one coefficient for most kinds. That goes on their sum instead."""
        by_kind = self.by_kind.tocsr()
        common = np.zeros(len(self.room))
        dense = np.flatnonzero(np.diff(by_kind.indptr) > max(self.kinds / 2, 4))
        rows = by_kind[dense].toarray()
        common[dense] = np.sort(rows, axis=1)[:, self.kinds // 2]
        placed = sparse.eye_array(len(common), format="csc")[:, dense]
        rest = by_kind - placed @ by_kind[dense] + placed @ sparse.csr_array(rows - common[dense, None])
        rest.eliminate_zeros()
        return rest, common
