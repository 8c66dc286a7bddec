"""Learns one condition, then proves it or learns from what refutes it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fairlogic.forms.conditions import Condition
from fairlogic.provers.trees.box_learning import Task, gather, learn, near_points
from fairlogic.provers.trees.conditions import Ranks
from fairlogic.provers.trees.grid import Boxes
from fairlogic.provers.trees.oracle import WORK_PER_SECOND, Oracle
from fairlogic.runtime.arrays import Flags, Floats, Indices

# How many rows count, how many of them the learner sees at once, and how many counterexamples are kept.
_MOST_ROWS = 12_000
_MOST_SEEN_ROWS = 3000
_MOST_REMEMBERED = 24_000
# How many of the latest counterexamples can start a climb, and how many conditions are kept as starts.
_MOST_RECENT = 2000
_MOST_UNREFUTED = 200
# A local search sees the points that no more than so many dimensions keep out.
_NEAR = 2
_SHRINKING_ROUNDS = 200
# The learner's attempts in one round, and how many thorough rounds in a row may gain nothing.
_QUICK = 3
_THOROUGH = 20
_PATIENCE = 4
# In seconds: what a round takes outside the kernels, and what the learner takes for one rank of one attempt.
_ROUND = 0.0008
_LEARNING = 3.3e-9
_RESTART_CHANCE = 0.6
# For one refutation: climbs, counterexamples that are enough, and rows that each is pulled towards.
_SECOND_OPINION = 0.01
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

    `is_case` marks the rows known to break the obligation.
    """

    def __init__(self, ranks: Ranks, oracle: Oracle, is_case: Flags, most_items: int) -> None:
        self._ranks = ranks
        self._oracle = oracle
        self._most_items = most_items
        self._rng = oracle.rng
        cases = ranks.of_rows[:, is_case & ranks.is_inside][:, : _MOST_REMEMBERED // 4]
        self._case_count = cases.shape[1]
        # Counterexamples: many as ranks, after the real cases; the latest as points; those not yet shared.
        self._counterexample_ranks = np.ascontiguousarray(cases, np.uint32)
        self._recent = oracle.no_points()
        self._unshared: list[Indices] = []
        # Conditions in which no counterexample has been found.
        self._unrefuted: list[Flags] = []
        self._learning_work = 0.0
        ensemble = oracle.grid.ensemble
        mean_leaf = float(np.abs(ensemble.value[ensemble.axis < 0]).mean())
        self._margin = _MARGIN * mean_leaf * len(ensemble.roots)
        self.look_at(np.zeros(0))

    @property
    def work(self) -> float:
        """All the work that it has done, in the seconds that this takes on an ordinary machine."""
        return self._learning_work + self._oracle.work

    def look_at(self, worth: Floats) -> None:
        """Count each row by this worth from now on, or a sample if they are many."""
        self._rows = self._rng.permutation(np.flatnonzero(worth))[:_MOST_ROWS]
        self._worth = worth[self._rows]
        self._row_ranks = np.ascontiguousarray(self._ranks.of_rows[:, self._rows], np.uint32)
        self._learning_work += 2 * _ROUND + 10 * _LEARNING * self._ranks.of_rows.size

    def exchange_counterexamples(self, other: Refiner) -> None:
        """Give each refiner the counterexamples that the other has found since the last exchange."""
        ours = np.vstack([self._oracle.no_points(), *self._unshared])
        theirs = np.vstack([self._oracle.no_points(), *other._unshared])
        self._keep(theirs)
        other._keep(ours)
        self._unshared = []
        other._unshared = []

    def is_refuted(self, condition: Flags) -> bool:
        """Whether a known counterexample meets the condition."""
        return bool(len(near_points(self._counterexample_ranks, condition, 0)))

    def survey(self, count: int) -> None:
        """Find counterexamples near to `count` open rows, so that no region looks better than it is."""
        oracle = self._oracle
        root = oracle.root
        points, heights = oracle.falsify(root, oracle.points_in(root, _STARTS), _STARTS, oracle.band)
        known = np.vstack([self._recent[-500:], points[heights > oracle.band]])
        if not len(known):
            return
        rows = self._ranks.cells[self._rng.choice(self._rows, count)]
        nearest = [(known[:, : len(row)] != row).sum(axis=1).argmin() for row in rows]
        self._keep(oracle.pulled(known[nearest], rows, oracle.band))

    def best_anywhere(self, work: float) -> Flags | None:
        """The best condition that climbing cannot refute, after about so much work."""
        self._unrefuted = self._unrefuted[-_MOST_UNREFUTED:]
        self._learning_work += len(self._unrefuted) * _LEARNING * self._row_ranks.size / 2
        ranked = sorted(self._unrefuted, key=self._weight, reverse=True)
        start = next((own for own in ranked if not self.is_refuted(own)), None)
        return self._best(start if start is not None and self._weight(start) else None, work, is_local=False)

    def best_near(self, condition: Flags, work: float) -> Flags | None:
        """The same, among the conditions that differ little from this one."""
        settled = self._settled(condition) if self.is_refuted(condition) else condition
        return self._best(settled, work, is_local=settled is not None)

    def _best(self, best: Flags | None, work: float, is_local: bool) -> Flags | None:
        """A candidate is cut down by what refutes it, and is given up when it falls below the best."""
        due = self.work + work
        best_weight = 0.0 if best is None else self._weight(best)
        candidate = self._ranks.everything if best is None else best
        attempts = _THOROUGH
        idle_rounds = 0
        while idle_rounds < _PATIENCE and self.work < due and self._oracle.context.seconds_left:
            weight, candidate = self._learn(candidate, attempts, is_local or attempts == _QUICK)
            if weight <= 1.003 * best_weight:
                idle_rounds += attempts == _THOROUGH
                attempts = _THOROUGH
                candidate = self._ranks.everything if best is None else best
            elif self.is_refuted(candidate) or self._refute(candidate, self._oracle.band):
                attempts = _QUICK
            else:
                best = candidate
                best_weight = weight
                self._unrefuted.append(best)
                attempts = _THOROUGH
                idle_rounds = 0
        # One that is still being cut down is likely to lose some more.
        if attempts == _QUICK and 0.85 * self._weight(candidate) > best_weight:
            settled = self._settled(candidate)
            if settled is not None and self._weight(settled) > best_weight:
                return settled
        return best

    def _settled(self, condition: Flags) -> Flags | None:
        """The condition, shrunk until climbing cannot refute it."""
        for round_number in range(_SHRINKING_ROUNDS // 2):
            weight, condition = self._shrunk(condition, round_number)
            if not weight or not self._oracle.context.seconds_left:
                return None
            if not self.is_refuted(condition) and not self._refute(condition, self._oracle.band):
                return condition
        return None

    def _shrunk(self, condition: Flags, round_number: int) -> tuple[float, Flags]:
        """Later rounds only shrink it, so that a loop settles."""
        attempts = _QUICK if 0 < round_number < _SHRINKING_ROUNDS // 4 else 0
        weight, shrunk = self._learn(condition, attempts, is_local=True)
        return (weight, shrunk) if weight else self._learn(condition, _THOROUGH, is_local=True)

    def prove(self, condition: Flags, rival: Flags | None, seconds: float) -> Refined | None:
        """Shrink the condition until it is proved, with the work of `seconds` for each try at a proof.

        None unless what is left of it weighs more than the rows `rival`.
        """
        ranks = self._ranks
        oracle = self._oracle
        weight_to_beat = 0.0 if rival is None else 1.001 * float(self._worth @ rival[self._rows])
        undecided = 0
        band = oracle.band
        for round_number in range(_SHRINKING_ROUNDS):
            weight, condition = self._shrunk(condition, round_number)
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

    def _rows_inside(self, condition: Flags) -> Indices:
        return self._rows[near_points(self._row_ranks, condition, 0)]

    def _weight(self, condition: Flags) -> float:
        return float(self._worth[near_points(self._row_ranks, condition, 0)].sum())

    def _refute(self, condition: Flags, band: float) -> bool:
        """Climb inside the condition, and keep any counterexamples. True if there are some."""
        self._learning_work += _ROUND * (1 + len(self._ranks.free) / 20)
        box = self._ranks.box(condition)
        points, heights = self._oracle.falsify(box, self._starts(condition, box), _ENOUGH, band)
        points = points[heights > band]
        if not len(points):
            # Branch and bound soon finds many of the counterexamples that climbing misses.
            answer = self._oracle.prove(box, _SECOND_OPINION * WORK_PER_SECOND)
            points = answer.points if answer.status == "refuted" else points
        if len(points):
            self._pull_and_keep(points, condition, band)
        return bool(len(points))

    def _starts(self, condition: Flags, box: Boxes) -> Indices:
        """Where to climb from: half are counterexamples nearly inside, a quarter rows, the rest random."""
        is_outside = (~condition).take(
            self._counterexample_ranks[:, self._counterexample_ranks.shape[1] - len(self._recent) :]
        )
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
        known = self._counterexample_ranks
        oldest_kept = max(self._case_count, known.shape[1] - _MOST_REMEMBERED)
        parts = [
            known[:, : self._case_count],
            known[:, oldest_kept:],
            self._ranks.of(distinct).astype(np.uint32),
        ]
        self._counterexample_ranks = np.hstack(parts)
        self._learning_work += _ROUND

    def _learn(self, start: Flags, attempts: int, is_local: bool) -> tuple[float, Flags]:
        """A condition, and its weight. A local search may miss counterexamples that are far from `start`."""
        reach = (_NEAR if attempts else 0) if is_local else len(self._ranks.free)
        rows = near_points(self._row_ranks, start, reach)[:_MOST_SEEN_ROWS]
        known = near_points(self._counterexample_ranks, start, reach)
        if not len(rows):
            return 0.0, start
        point_ranks = np.empty((len(self._row_ranks), len(rows) + len(known)), np.uint32)
        gather(self._row_ranks, rows, point_ranks, 0)
        gather(self._counterexample_ranks, known, point_ranks, len(rows))
        task = Task(
            ranks=point_ranks,
            weights=self._worth[rows],
            offsets=self._ranks.offsets,
            is_ordered=self._ranks.is_ordered,
            has_missing=self._ranks.has_missing,
            most_items=self._most_items,
        )
        is_found, condition = learn(task, start, attempts, 0.0 if is_local else _RESTART_CHANCE, self._rng)
        looked_at = self._counterexample_ranks.size + self._row_ranks.size
        self._learning_work += _LEARNING * (
            looked_at / 2 + (attempts + 1) * (point_ranks.size + 30 * len(start))
        )
        return (self._weight(condition), condition) if is_found else (0.0, start)
