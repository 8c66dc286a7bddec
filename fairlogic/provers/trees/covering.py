"""The counterexample-guided cover: draft conditions, improve each beside the others, and prove them.

Two threads each do one job at a time, and share their counterexamples only between jobs. Each job is bounded
by a count of its work, so a seed gives one answer on any machine unless the clock cuts it short.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from fairlogic.forms.conditions import Condition
from fairlogic.provers.base import Accept
from fairlogic.provers.trees.conditions import Ranks
from fairlogic.provers.trees.refining import Refined, Refiner
from fairlogic.runtime.arrays import Flags, Floats
from fairlogic.runtime.workers import result_of

T = TypeVar("T")

# Work is in the seconds that it takes on an ordinary machine. This is all of it, for an effort of 1.
_WORK = 21.0
# The shares of it by which drafting and improving end, and the share for one try at a proof.
_DRAFTED_BY = 0.4
_IMPROVED_BY = 0.65
_ONE_TRY = 0.03
_ONE_IMPROVEMENT = 0.006
# What the checker takes for a proof, and for each of its steps.
_CHECKING = 0.03
_CHECKING_A_STEP = 3e-5
# Under a time limit, drafting and improving end by these shares of it.
_DRAFTING_TIME = 0.35
_IMPROVING_TIME = 0.62
_MOST_FAILURES = 2
# Rows near which to look for counterexamples, before the first condition and before each other.
_FIRST_SURVEY = 500
_LATER_SURVEY = 50
_AFTER_CTRL_C = 1.0


@dataclass(frozen=True, eq=False)
class _Draft:
    """A condition in which climbing finds no counterexample, and the rows that it covers."""

    flags: Flags
    covers: Flags


class Cover:
    """A search for a few proved conditions, each of at most `most_items`, that together cover most rows."""

    def __init__(self, ranks: Ranks, is_case: Flags, most_items: int, effort: float) -> None:
        oracle = ranks.oracle
        self._ranks = ranks
        self._context = oracle.context
        self._worth = ranks.weights * (ranks.is_inside & ~is_case)
        # Lays out the leaves once, for both threads.
        oracle.prove(oracle.root, 1)
        self._oracles = [oracle.twin(), oracle.twin()]
        self._refiners = [Refiner(ranks, own, is_case, most_items) for own in self._oracles]
        self._threads = ThreadPoolExecutor(2)
        self._budget = _WORK * effort
        self._spent = 0.0
        self._seconds = self._context.seconds_left
        self._drafts: list[_Draft] = []
        # For the drafts that are proved.
        self._proved: dict[_Draft, Condition] = {}

    def extend(self, conditions: list[Condition], top: int, accept: Accept, least_gain: float) -> None:
        """Fill `conditions` with up to `top`. It is changed in place, so that Ctrl-C keeps what is proved."""
        if not len(self._ranks.free):
            return
        self._accept = accept
        try:
            self._draft(top, least_gain)
            self._improve(_IMPROVED_BY * self._budget, self._improve_drafts, _IMPROVING_TIME)
            self._prove_drafts()
            self._improve(self._budget, self._improve_proved, 1.0)
        except KeyboardInterrupt:
            self._stop_threads()
            self._threads = ThreadPoolExecutor(2)
            self._limit_to(_AFTER_CTRL_C)
            self._prove_drafts()
            raise
        finally:
            conditions[:] = [self._proved[draft] for draft in self._drafts if draft in self._proved]
            self._stop_threads()

    def _limit_to(self, seconds: float) -> None:
        self._context = self._context.within(seconds)
        for oracle in self._oracles:
            oracle.context = self._context

    def _stop_threads(self) -> None:
        # With no time left, a job that is still running stops.
        self._limit_to(0)
        self._threads.shutdown()

    def _has_time(self, share: float) -> bool:
        return not self._context.is_timed or self._context.seconds_left > (1 - share) * self._seconds

    def _run(self, jobs: Sequence[tuple[Floats, Callable[[Refiner], T]]]) -> list[T | None]:
        """Run one or two jobs side by side, each with its worth of the rows."""

        def run(refiner: Refiner, worth: Floats, job: Callable[[Refiner], T]) -> T | None:
            refiner.look_at(worth)
            return job(refiner) if worth.any() else None

        before = [refiner.work for refiner in self._refiners]
        running = [
            self._threads.submit(run, own, *job) for own, job in zip(self._refiners, jobs, strict=False)
        ]
        outcomes = list(map(result_of, running))
        self._spent += max(refiner.work - work for refiner, work in zip(self._refiners, before, strict=True))
        self._refiners[0].exchange_counterexamples(self._refiners[1])
        return outcomes

    def _open_beside(self, draft: _Draft | None) -> Floats:
        """The worth of the rows that no other draft covers."""
        is_covered = np.any([other.covers for other in self._drafts if other is not draft], axis=0)
        return np.asarray(self._worth * ~is_covered)

    def _as_draft(self, flags: Flags) -> _Draft:
        return _Draft(flags, self._ranks.covers(flags))

    def _draft(self, top: int, least_gain: float) -> None:
        """Add conditions one after another, each covering most of the rows that those before it leave."""
        failures = 0
        while len(self._drafts) < top and failures < _MOST_FAILURES and self._has_time(0.8):
            self._context.progress(f"drafting condition {len(self._drafts) + 1} of {top}")
            work = (
                max(_DRAFTED_BY * self._budget - self._spent, 0.05 * self._budget)
                / (top - len(self._drafts)) ** 0.8
            )
            work = work if self._has_time(_DRAFTING_TIME) else min(work, self._seconds / (8 * top))
            job = partial(_seek, _LATER_SURVEY if self._spent else _FIRST_SURVEY, work)
            worth = self._open_beside(None)
            drafts = [self._as_draft(own) for own in self._run([(worth, job)] * 2) if own is not None]
            drafts.sort(key=lambda draft: -(worth @ draft.covers))
            if not self._drafts and least_gain > max((worth @ own.covers for own in drafts), default=0):
                return
            failures = 0 if drafts else failures + 1
            for draft in drafts:
                is_worthwhile = self._open_beside(None) @ draft.covers >= 0.6 * (worth @ drafts[0].covers)
                if is_worthwhile and len(self._drafts) < top:
                    self._drafts.append(draft)

    def _improve(self, until: float, improve: Callable[[list[_Draft]], None], share_of_time: float) -> None:
        """Go through the drafts in pairs, again and again, for as long as that gains."""
        idle_sweeps = 0
        while idle_sweeps < _MOST_FAILURES and self._drafts:
            before = self._open_beside(None).sum()
            order = self._ranks.oracle.rng.permutation(len(self._drafts)).tolist()
            for start in range(0, len(order), 2):
                if self._spent >= until or not self._has_time(share_of_time):
                    return
                uncovered = self._open_beside(None).sum() / self._worth.sum()
                self._context.progress(
                    f"improving the conditions: {1 - uncovered:.1%} of the rows that do not flip"
                )
                improve([self._drafts[index] for index in order[start : start + 2]])
            idle_sweeps = 0 if self._open_beside(None).sum() < before else idle_sweeps + 1

    def _improvement_of(self, draft: _Draft) -> Callable[[Refiner], Flags | None]:
        """One that adds little is sought afresh, and any other near to where it is."""
        work = _ONE_IMPROVEMENT * self._budget
        added = sorted(self._open_beside(own) @ own.covers for own in self._drafts)
        if len(added) > 1 and self._open_beside(draft) @ draft.covers <= added[len(added) // 8]:
            return partial(_seek, _LATER_SURVEY, work)
        return lambda refiner: refiner.best_near(draft.flags, work)

    def _replace(self, old: _Draft, new: _Draft, is_forced: bool = False) -> bool:
        worth = self._open_beside(old)
        if is_better := bool(is_forced or worth @ new.covers > worth @ old.covers):
            self._drafts[self._drafts.index(old)] = new
        return is_better

    def _improve_drafts(self, pair: list[_Draft]) -> None:
        outcomes = self._run([(self._open_beside(draft), self._improvement_of(draft)) for draft in pair])
        for draft, flags in zip(pair, outcomes, strict=True):
            if flags is not None:
                self._replace(
                    draft, self._as_draft(flags), is_forced=self._refiners[0].is_refuted(draft.flags)
                )

    def _prove_drafts(self) -> None:
        """Prove the widest first, so that later ones can take up the rows which those lose."""
        queue = sorted(
            (own for own in self._drafts if own not in self._proved),
            key=lambda own: -(self._worth @ own.covers),
        )
        for start in range(0, len(queue), 2):
            if not self._context.seconds_left:
                break
            self._context.progress(f"proving condition {start + 1} of {len(queue)}")
            pair = queue[start : start + 2]
            jobs = [(self._open_beside(own), partial(self._proof, own.flags, None)) for own in pair]
            for draft, refined in zip(pair, self._run(jobs), strict=True):
                if not self._take(draft, refined, is_forced=True):
                    self._drafts.remove(draft)

    def _improve_proved(self, pair: list[_Draft]) -> None:
        def job(
            draft: _Draft, improvement: Callable[[Refiner], Flags | None], refiner: Refiner
        ) -> Refined | None:
            flags = improvement(refiner)
            return (
                None if flags is None or flags is draft.flags else self._proof(flags, draft.covers, refiner)
            )

        jobs = [(self._open_beside(own), partial(job, own, self._improvement_of(own))) for own in pair]
        for draft, refined in zip(pair, self._run(jobs), strict=True):
            self._take(draft, refined, is_forced=False)

    def _proof(self, flags: Flags, rival: Flags | None, refiner: Refiner) -> Refined | None:
        # Once the budget is spent, only easy proofs are waited for.
        share = _ONE_TRY if self._spent < self._budget else _ONE_TRY / 8
        return refiner.prove(flags, rival, min(share * self._budget, 0.25 * self._context.seconds_left))

    def _take(self, old: _Draft, refined: Refined | None, is_forced: bool) -> bool:
        """Put a proved condition in a draft's place, if it gains and the checker accepts it."""
        if refined is None:
            return False
        new = _Draft(refined.flags, refined.condition.covers)
        worth = self._open_beside(old)
        if not is_forced and worth @ new.covers <= worth @ old.covers:
            return False
        self._spent += _CHECKING + _CHECKING_A_STEP * len(refined.condition.proof["steps"])
        if not self._accept(refined.condition):
            return False
        self._proved[new] = refined.condition
        return self._replace(old, new, is_forced=True)


def _seek(surveyed_rows: int, work: float, refiner: Refiner) -> Flags | None:
    refiner.survey(surveyed_rows)
    return refiner.best_anywhere(work)
