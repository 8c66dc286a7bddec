"""Learns one condition, then proves it or learns from what refutes it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fairlogic.runtime.arrays import Flags, Indices
from fairlogic.trees.box_learning import Task, learn
from fairlogic.trees.conditions import Condition, Ranks
from fairlogic.trees.oracle import WORK_PER_SECOND, Oracle

# How many rows and counterexamples the learner sees, and how many of the latest can be starts.
_ROWS, _REMEMBERED, _RECENT = 5000, 12_000, 2000
# For one condition: rounds in which to look for the best, and then rounds in which it only shrinks.
_ROUNDS, _SHRINKING = 150, 200
_QUICK, _THOROUGH, _AFRESH, _PATIENCE = 3, 20, 0.6, 4
_STARTS, _WITNESSES, _PULLS = 24, 3, 2
_MOST_UNDECIDED, _MARGIN, _WIDENING = 8, 0.01, 4


class Refiner:
    """It remembers every counterexample, so each condition is found sooner than the last."""

    def __init__(self, ranks: Ranks, oracle: Oracle, is_case: Flags, most_items: int) -> None:
        self._ranks, self._oracle, self._most_items, self._rng = ranks, oracle, most_items, oracle.rng
        self._cases = ranks.of_rows[:, is_case & ranks.is_inside][:, :_REMEMBERED].astype(np.uint32)
        self._kept_out, self._witnesses = (
            self._cases[:, :0],
            np.zeros((0, len(self._oracle.offsets) - 1), np.int64),
        )
        # Conditions in which no counterexample has been found, and the rows that the learner sees.
        self._unrefuted, self._rows = list[Flags](), np.zeros(0, np.int64)
        self._row_ranks, self._news = self._cases[:, :0], list[Indices]()
        ensemble = self._oracle.grid.ensemble
        self._margin = _MARGIN * float(np.abs(ensemble.value[ensemble.axis < 0]).mean()) * len(ensemble.roots)

    def look_at(self, is_open: Flags) -> None:
        """Only these rows count from now on."""
        self._rows = self._rng.permutation(np.flatnonzero(is_open))[:_ROWS]
        self._row_ranks = np.ascontiguousarray(self._ranks.of_rows[:, self._rows], np.uint32)

    def compare_notes(self, other: Refiner) -> None:
        """Each learns the other's new counterexamples."""
        own, others = self._news, other._news
        self._keep(np.vstack([self._witnesses[:0], *others]))
        other._keep(np.vstack([self._witnesses[:0], *own]))
        self._news, other._news = [], []

    def forget(self, condition: Flags) -> None:
        self._unrefuted = [other for other in self._unrefuted if other is not condition]

    def remember(self, condition: Flags) -> None:
        self._unrefuted.append(condition)

    def survey(self, count: int) -> None:
        """Counterexamples near to open rows everywhere, so that no region looks better than it is."""
        oracle, root = self._oracle, self._oracle.cases[0][0]
        points, heights = oracle.falsify(root, oracle.points_in(root, _STARTS), _STARTS, oracle.band)
        if len(known := np.vstack([self._witnesses[-500:], points[heights > oracle.band]])):
            rows = self._ranks.cells[self._rng.choice(self._rows, count)]
            nearest = [(known[:, : len(row)] != row).sum(axis=1).argmin() for row in rows]
            self._keep(oracle.pulled(known[nearest], rows, oracle.band))

    def best(self, is_due: Callable[[], bool]) -> Flags:
        """The best condition that climbing cannot refute. One is given up when it falls below that."""
        best = max([self._ranks.everything[:0], *self._unrefuted], key=self._weight)
        condition, attempts, idle = best if len(best) else self._ranks.everything, _THOROUGH, 0
        for _ in range(_ROUNDS):
            weight, condition = self._learned(condition, attempts)
            if weight <= 1.005 * self._weight(best):
                idle, attempts = idle + (attempts == _THOROUGH), _THOROUGH
                condition = best if len(best) else self._ranks.everything
            elif self._is_refuted(condition, self._oracle.band):
                attempts = _QUICK
            else:
                self._unrefuted.append(best := condition)
                attempts, idle = _THOROUGH, 0
            if idle == _PATIENCE or is_due():
                break
        # One that is still being cut down is likely to lose some more.
        return condition if 0.8 * self._weight(condition) >= self._weight(best) else best

    def proved(self, condition: Flags, rival: Flags | None, seconds: float) -> tuple[Flags, Condition] | None:
        """None unless what is left of it, once proved, weighs more than the rows `rival`.

        `seconds` is for each try at a proof.
        """
        ranks, oracle, undecided, band = self._ranks, self._oracle, 0, self._oracle.band
        least = 0.0 if rival is None else 1.001 * float(ranks.weights[self._rows] @ rival[self._rows])
        if self._weight(condition) <= least:
            return None
        for number in range(_SHRINKING):
            weight, condition = self._learned(condition, _QUICK if 0 < number < _SHRINKING // 10 else 0)
            if not weight:
                weight, condition = self._learned(condition, _THOROUGH)
            if weight <= least or not oracle.context.seconds_left or undecided > _MOST_UNDECIDED:
                return None
            if self._is_refuted(condition, band):
                continue
            answer = oracle.prove(ranks.box(condition), int(seconds * WORK_PER_SECOND))
            if answer.proof is not None:
                return condition, Condition(ranks.formula(condition), ranks.covers(condition), answer.proof)
            if answer.status == "undecided":
                # What is too near to a counterexample to settle is now kept out like one.
                undecided += 1
                band = -self._margin * _WIDENING**undecided
            self._pull(answer.points, condition, band)
        return None

    def _inside(self, condition: Flags) -> Indices:
        return self._rows[condition.take(self._row_ranks).all(axis=0)]

    def _weight(self, condition: Flags) -> float:
        return float(self._ranks.weights[self._inside(condition)].sum()) if len(condition) else 0.0

    def _is_refuted(self, condition: Flags, band: float) -> bool:
        """It climbs from counterexamples that are nearly inside, from rows, and from random points."""
        box, known, changed = self._ranks.box(condition), self._witnesses, self._oracle.compiled.changed
        is_outside = (~condition).take(self._kept_out[:, -_RECENT:])
        distance = is_outside.sum(axis=0, dtype=np.int16) + self._rng.random(len(known))
        starts, nearest = self._oracle.points_in(box, _STARTS), known[np.argsort(distance)[: _STARTS // 2]]
        rows = self._ranks.cells[self._rng.choice(self._inside(condition), _STARTS // 4)]
        rows[:, changed] = starts[1::4, changed]
        starts[: 2 * len(nearest) : 2], starts[1::4, : rows.shape[1]] = nearest, rows
        points, heights = self._oracle.falsify(box, starts, _WITNESSES, band)
        if heights[0] > band:
            self._pull(points[heights > band], condition, band)
        return bool(heights[0] > band)

    def _pull(self, points: Indices, condition: Flags, band: float) -> None:
        """A counterexample near to covered rows rules out more conditions than one far from them."""
        repeated = np.repeat(points, max(_PULLS, 2 * _PULLS // len(points)), axis=0)
        rows = self._ranks.cells[self._rng.choice(self._inside(condition), len(repeated))]
        pulled = self._oracle.pulled(repeated, rows, band)
        self._keep(pulled if len(pulled) else points)

    def _keep(self, points: Indices) -> None:
        new = np.unique(points, axis=0)
        self._news = [*self._news, new]
        self._witnesses = np.vstack([self._witnesses, new])[-_RECENT:]
        self._kept_out = np.hstack([self._kept_out, self._ranks.of(new).astype(np.uint32)])[:, -_REMEMBERED:]

    def _learned(self, start: Flags, attempts: int) -> tuple[float, Flags]:
        ranks = self._ranks
        points = np.hstack([self._row_ranks, self._cases, self._kept_out])
        layout = ranks.offsets, ranks.is_ordered, ranks.has_missing, self._most_items
        task = Task(np.ascontiguousarray(points), ranks.weights[self._rows], *layout)
        return learn(task, start, attempts, _AFRESH * (attempts > _QUICK), self._rng)
