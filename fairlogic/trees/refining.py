"""Learns one condition, then proves it or learns from what refutes it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fairlogic.runtime.arrays import Flags, Indices
from fairlogic.trees.box_learning import Task, learn
from fairlogic.trees.conditions import Condition, Ranks
from fairlogic.trees.grid import Boxes
from fairlogic.trees.oracle import WORK_PER_SECOND, Oracle

# How many rows and counterexamples the learner sees, and how many of the latest can start a climb.
_MOST_ROWS = 5000
_MOST_REMEMBERED = 12_000
_MOST_RECENT = 2000
# For one condition: rounds in which to look for the best, and then rounds in which it mostly shrinks.
_SEEKING_ROUNDS = 150
_SHRINKING_ROUNDS = 200
# The learner's attempts in one round, and how many thorough rounds in a row may gain nothing.
_QUICK = 3
_THOROUGH = 20
_PATIENCE = 4
_RESTART_CHANCE = 0.6
# For one refutation: climbs, counterexamples that are enough, and rows that each is pulled towards.
_STARTS = 24
_ENOUGH = 3
_PULLS = 2
# After each unfinished proof, near misses count as counterexamples within a margin that grows.
_MOST_UNDECIDED = 8
_MARGIN = 0.01
_MARGIN_GROWTH = 4


class Refined(NamedTuple):
    """A proved condition: as flags for the learner, and as it is reported."""

    flags: Flags
    condition: Condition


class Refiner:
    """The loop of learning and refuting. It remembers counterexamples, so each condition comes sooner.

    `is_case` marks the rows known to break the obligation. Flags of length 0 stand for no condition.
    """

    def __init__(self, ranks: Ranks, oracle: Oracle, is_case: Flags, most_items: int) -> None:
        self._ranks = ranks
        self._oracle = oracle
        self._most_items = most_items
        self._rng = oracle.rng
        self._case_ranks = ranks.of_rows[:, is_case & ranks.is_inside][:, :_MOST_REMEMBERED].astype(np.uint32)
        # Counterexamples: many as ranks, the latest as points, and those not yet shared with another.
        self._counterexample_ranks = self._case_ranks[:, :0]
        self._recent = oracle.no_points()
        self._unshared: list[Indices] = []
        # Conditions in which no counterexample has been found.
        self._unrefuted: list[Flags] = []
        # The rows that the learner sees.
        self._rows = np.zeros(0, np.int64)
        self._row_ranks = self._case_ranks[:, :0]
        ensemble = oracle.grid.ensemble
        mean_leaf = float(np.abs(ensemble.value[ensemble.axis < 0]).mean())
        self._margin = _MARGIN * mean_leaf * len(ensemble.roots)

    def look_at(self, is_open: Flags) -> None:
        """Count only these rows from now on, or a sample if they are many."""
        self._rows = self._rng.permutation(np.flatnonzero(is_open))[:_MOST_ROWS]
        self._row_ranks = np.ascontiguousarray(self._ranks.of_rows[:, self._rows], np.uint32)

    def exchange_counterexamples(self, other: Refiner) -> None:
        """Give each refiner the counterexamples that the other has found since the last exchange."""
        ours = np.vstack([self._oracle.no_points(), *self._unshared])
        theirs = np.vstack([self._oracle.no_points(), *other._unshared])
        self._keep(theirs)
        other._keep(ours)
        self._unshared = []
        other._unshared = []

    def forget(self, condition: Flags) -> None:
        """Stop using this condition as a start."""
        self._unrefuted = [other for other in self._unrefuted if other is not condition]

    def remember(self, condition: Flags) -> None:
        """Use this condition as a start for later ones."""
        self._unrefuted.append(condition)

    def survey(self, count: int) -> None:
        """Find counterexamples near to `count` open rows, so that no region looks better than it is."""
        oracle = self._oracle
        root = oracle.cases[0].root
        points, heights = oracle.falsify(root, oracle.points_in(root, _STARTS), _STARTS, oracle.band)
        known = np.vstack([self._recent[-500:], points[heights > oracle.band]])
        if not len(known):
            return
        rows = self._ranks.cells[self._rng.choice(self._rows, count)]
        nearest = [(known[:, : len(row)] != row).sum(axis=1).argmin() for row in rows]
        self._keep(oracle.pulled(known[nearest], rows, oracle.band))

    def best(self, is_due: Callable[[], bool]) -> Flags:
        """The best condition that climbing cannot refute. A candidate is given up when it falls below it."""
        no_condition = np.zeros(0, bool)
        best = max([no_condition, *self._unrefuted], key=self._weight)
        candidate = self._start_from(best)
        attempts = _THOROUGH
        idle_rounds = 0
        for _ in range(_SEEKING_ROUNDS):
            weight, candidate = self._learn(candidate, attempts)
            if weight <= 1.005 * self._weight(best):
                if attempts == _THOROUGH:
                    idle_rounds += 1
                attempts = _THOROUGH
                candidate = self._start_from(best)
            elif self._refute(candidate, self._oracle.band):
                attempts = _QUICK
            else:
                best = candidate
                self._unrefuted.append(best)
                attempts = _THOROUGH
                idle_rounds = 0
            if idle_rounds == _PATIENCE or is_due():
                break
        # One that is still being cut down is likely to lose some more.
        if 0.8 * self._weight(candidate) >= self._weight(best):
            return candidate
        return best

    def prove(self, condition: Flags, rival: Flags | None, seconds: float) -> Refined | None:
        """Shrink the condition until it is proved, with `seconds` for each try at a proof.

        None unless what is left of it weighs more than the rows `rival`.
        """
        ranks = self._ranks
        oracle = self._oracle
        weight_to_beat = 0.0
        if rival is not None:
            weight_to_beat = 1.001 * float(ranks.weights[self._rows] @ rival[self._rows])
        if self._weight(condition) <= weight_to_beat:
            return None
        undecided = 0
        band = oracle.band
        for round_number in range(_SHRINKING_ROUNDS):
            # Later rounds only shrink it, so that the loop settles.
            attempts = _QUICK if 0 < round_number < _SHRINKING_ROUNDS // 10 else 0
            weight, condition = self._learn(condition, attempts)
            if not weight:
                weight, condition = self._learn(condition, _THOROUGH)
            if weight <= weight_to_beat or not oracle.context.seconds_left or undecided > _MOST_UNDECIDED:
                return None
            if self._refute(condition, band):
                continue
            answer = oracle.prove(ranks.box(condition), int(seconds * WORK_PER_SECOND))
            if answer.proof is not None:
                return Refined(flags=condition, condition=ranks.with_proof(condition, answer.proof))
            if answer.status == "undecided":
                # What is too near to a counterexample to settle is now kept out like one.
                undecided += 1
                band = -self._margin * _MARGIN_GROWTH**undecided
            self._pull_and_keep(answer.points, condition, band)
        return None

    def _start_from(self, condition: Flags) -> Flags:
        return condition if len(condition) else self._ranks.everything

    def _rows_inside(self, condition: Flags) -> Indices:
        return self._rows[condition.take(self._row_ranks).all(axis=0)]

    def _weight(self, condition: Flags) -> float:
        if not len(condition):
            return 0.0
        return float(self._ranks.weights[self._rows_inside(condition)].sum())

    def _refute(self, condition: Flags, band: float) -> bool:
        """Climb inside the condition, and keep any counterexamples. True if there are some."""
        box = self._ranks.box(condition)
        points, heights = self._oracle.falsify(box, self._starts(condition, box), _ENOUGH, band)
        is_refuted = bool(heights[0] > band)
        if is_refuted:
            self._pull_and_keep(points[heights > band], condition, band)
        return is_refuted

    def _starts(self, condition: Flags, box: Boxes) -> Indices:
        """Where to climb from: half are counterexamples nearly inside, a quarter rows, the rest random."""
        is_outside = (~condition).take(self._counterexample_ranks[:, -_MOST_RECENT:])
        tie_breaks = self._rng.random(len(self._recent))
        distance = is_outside.sum(axis=0, dtype=np.int16) + tie_breaks
        nearest = self._recent[np.argsort(distance)[: _STARTS // 2]]
        starts = self._oracle.points_in(box, _STARTS)
        rows = self._ranks.cells[self._rng.choice(self._rows_inside(condition), _STARTS // 4)]
        changed = self._oracle.compiled.changed
        rows[:, changed] = starts[1::4, changed]
        # The kinds take turns, since climbing stops once it has enough.
        starts[: 2 * len(nearest) : 2] = nearest
        starts[1::4, : rows.shape[1]] = rows
        return starts

    def _pull_and_keep(self, points: Indices, condition: Flags, band: float) -> None:
        """Keep the counterexamples, moved near to covered rows, where they rule out more conditions."""
        repeated = np.repeat(points, max(_PULLS, 2 * _PULLS // len(points)), axis=0)
        rows = self._ranks.cells[self._rng.choice(self._rows_inside(condition), len(repeated))]
        pulled = self._oracle.pulled(repeated, rows, band)
        self._keep(pulled if len(pulled) else points)

    def _keep(self, points: Indices) -> None:
        distinct = np.unique(points, axis=0)
        self._unshared.append(distinct)
        self._recent = np.vstack([self._recent, distinct])[-_MOST_RECENT:]
        all_ranks = np.hstack([self._counterexample_ranks, self._ranks.of(distinct).astype(np.uint32)])
        self._counterexample_ranks = all_ranks[:, -_MOST_REMEMBERED:]

    def _learn(self, start: Flags, attempts: int) -> tuple[float, Flags]:
        point_ranks = np.hstack([self._row_ranks, self._case_ranks, self._counterexample_ranks])
        task = Task(
            ranks=np.ascontiguousarray(point_ranks),
            weights=self._ranks.weights[self._rows],
            offsets=self._ranks.offsets,
            is_ordered=self._ranks.is_ordered,
            has_missing=self._ranks.has_missing,
            most_items=self._most_items,
        )
        restart_chance = _RESTART_CHANCE if attempts > _QUICK else 0.0
        return learn(task, start, attempts, restart_chance, self._rng)
