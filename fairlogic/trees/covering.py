"""The counterexample-guided cover: learn a condition, then prove it or learn from what refutes it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

import numpy as np

from fairlogic.predictors.ensembles.neutral import Flags, Indices
from fairlogic.trees.box_learning import Task, learn
from fairlogic.trees.conditions import Condition, Ranks
from fairlogic.trees.oracle import WORK_PER_SECOND

_ROWS, _REMEMBERED = 4000, 12_000
# For one condition: rounds in which it may grow, and then rounds in which it only shrinks.
_ROUNDS, _SHRINKING = 120, 200
_QUICK, _THOROUGH = 3, 40
_WITNESSES, _PULLS = 4, 3
_PROOF_WORK, _MOST_UNDECIDED = WORK_PER_SECOND // 2, 8
_FAILURES = 3


class Cover:
    def __init__(self, ranks: Ranks, is_case: Flags, most_items: int) -> None:
        self._ranks, self._oracle, self._most_items = ranks, ranks.oracle, most_items
        self._rng, self._is_open = ranks.oracle.rng, ranks.is_inside & ~is_case & (ranks.weights > 0)
        self._cases = ranks.of_rows[:, is_case & ranks.is_inside][:, :_REMEMBERED]
        self._witnesses = self._cases[:, :0]

    def conditions(self, top: int, accept: Callable[[Condition], bool]) -> Iterator[Condition]:
        """Each covers as many as it can of the rows that those before it leave."""
        budget, count, failures = self._oracle.budget, 0, 0
        while (
            count < top
            and failures < _FAILURES
            and self._is_open.any()
            and budget.seconds_left
            and len(self._ranks.free)
        ):
            budget.tell(f"proving condition {count + 1} of {top}")
            found = self._next(time.monotonic() + 0.7 * budget.seconds_left / (top - count) ** 0.85)
            if found is None or not accept(found):
                failures += 1
                continue
            self._is_open &= ~found.covers
            count, failures = count + 1, 0
            yield found

    def _next(self, deadline: float) -> Condition | None:
        ranks, oracle = self._ranks, self._oracle
        rows = self._rng.permutation(np.flatnonzero(self._is_open))[:_ROWS]
        condition, attempts, settled, undecided = ranks.everything, _THOROUGH, 0.0, 0
        for number in range(_ROUNDS + _SHRINKING):
            may_grow = number < _ROUNDS and time.monotonic() < deadline
            weight, condition = self._learned(rows, condition, attempts * may_grow)
            if not weight:
                weight, condition = self._learned(rows, ranks.everything, _THOROUGH)
            if not weight or not oracle.budget.seconds_left:
                return None
            box, covered = (
                ranks.box(condition),
                ranks.cells[rows[condition[ranks.of_rows[:, rows]].all(axis=0)]],
            )
            points, is_found = oracle.falsify(box, covered, _WITNESSES)
            attempts = _QUICK
            if is_found.any():
                self._remember(points[is_found], covered)
            elif may_grow and weight > 1.005 * settled:
                attempts, settled = _THOROUGH, weight
            elif (answer := oracle.prove(box, _PROOF_WORK)).proof is not None:
                return Condition(ranks.formula(condition), ranks.covers(condition), answer.proof)
            elif answer.status == "refuted":
                self._remember(answer.points, covered)
            elif (undecided := undecided + 1) > _MOST_UNDECIDED:
                return None
            else:
                # What is too near to a counterexample to settle is kept out like one.
                self._witnesses = np.hstack([self._witnesses, ranks.of(np.vstack([answer.points, points]))])
        return None

    def _learned(self, rows: Indices, start: Flags, attempts: int) -> tuple[float, Flags]:
        ranks = self._ranks
        points = np.hstack([ranks.of_rows[:, rows], self._cases, self._witnesses]).astype(np.int32, order="C")
        weights = np.append(ranks.weights[rows], np.full(points.shape[1] - len(rows), -1.0))
        task = Task(points, weights, ranks.offsets, ranks.is_ordered, ranks.has_missing, self._most_items)
        return learn(task, start, attempts, int(self._rng.integers(2**31)))

    def _remember(self, points: Indices, covered: Indices) -> None:
        """A counterexample near to covered rows rules out more conditions than one far from them."""
        repeated = np.repeat(points, max(_PULLS, 2 * _PULLS // len(points)), axis=0)
        pulled = self._oracle.pulled(repeated, covered[self._rng.integers(len(covered), size=len(repeated))])
        new = np.unique(self._ranks.of(pulled if len(pulled) else points), axis=1)
        self._witnesses = np.hstack([self._witnesses, new])[:, -_REMEMBERED:]
