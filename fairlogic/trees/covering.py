"""The counterexample-guided cover. One thread looks for the next condition while another proves the last.

They meet after each condition, and only then share their counterexamples or change what is found.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from fairlogic.runtime.arrays import Flags
from fairlogic.trees.conditions import Condition, Ranks
from fairlogic.trees.refining import Refined, Refiner

_MOST_FAILURES = 3
_SWEEPS = 3
# Rows near which to look for counterexamples, before the first condition and before each other.
_FIRST_SURVEY = 1000
_LATER_SURVEY = 100
# Of a condition's share of the time left, the part for seeking it.
_SEEKING = 0.7
# For one try at a proof: the share of all the time, and at most of the time left.
_PROVING = 0.025
_PROVING_LATE = 0.08


@dataclass(frozen=True, eq=False)
class _Pending:
    """A condition that is being proved. It is to replace the one at `index` or, with None, to be added."""

    index: int | None
    covers: Flags
    outcome: Future[Refined | None]


class Cover:
    """A search for a few proved conditions, each of at most `most_items`, that together cover most rows."""

    def __init__(self, ranks: Ranks, is_case: Flags, most_items: int) -> None:
        oracle = ranks.oracle
        self._ranks = ranks
        self._context = oracle.context
        self._is_wanted = ranks.is_inside & ~is_case & (ranks.weights > 0)
        # Compiles the prover before any time is shared out.
        oracle.prove(oracle.cases[0].root, 1)
        self._twin = oracle.twin()
        self._seeker = Refiner(ranks, oracle, is_case, most_items)
        self._prover = Refiner(ranks, self._twin, is_case, most_items)
        self._longest_try = _PROVING * self._context.seconds_left
        self._pending: _Pending | None = None
        self._thread = ThreadPoolExecutor(1)
        self._failures = 0

    def extend(self, conditions: list[Condition], top: int, accept: Callable[[Condition], bool]) -> None:
        """Add to `conditions` until there are `top`, each covering most of the rows that the others leave.

        Then each is learned again beside all the others, while that gains. The list is changed in place,
        so that an interrupted caller keeps what is proved.
        """
        self._conditions = conditions
        self._accept = accept
        try:
            self._add_conditions(top)
            for _ in range(_SWEEPS):
                before = list(conditions)
                self._improve_conditions()
                if conditions == before:
                    break
        finally:
            # With no time left, a proof that is still running stops.
            self._twin.context = self._context.within(0)
            self._thread.shutdown()

    def _add_conditions(self, top: int) -> None:
        while self._failures < _MOST_FAILURES:
            count = len(self._conditions)
            if self._pending:
                count += 1
            if count < top and self._look_beside(None):
                self._context.progress(f"proving condition {count + 1} of {top}")
                self._seeker.survey(_LATER_SURVEY if count else _FIRST_SURVEY)
                self._seek(None, to_go=top - count)
            elif self._pending:
                self._collect()
            else:
                break
        self._collect()

    def _improve_conditions(self) -> None:
        for index in reversed(range(len(self._conditions))):
            if self._look_beside(index):
                self._context.progress(f"improving condition {index + 1} of {len(self._conditions)}")
                self._seek(index, to_go=index + 1)
        self._collect()

    def _open_beside(self, index: int | None) -> Flags:
        """The rows that no other condition covers, nor one that is being added."""
        others = [condition.covers for place, condition in enumerate(self._conditions) if place != index]
        if self._pending and self._pending.index is None:
            others.append(self._pending.covers)
        return np.asarray(self._is_wanted & ~np.any(others, axis=0))

    def _look_beside(self, index: int | None) -> bool:
        """Turn the seeker to the open rows. False if there are none, or there is no time."""
        is_open = self._open_beside(index)
        self._seeker.look_at(is_open)
        return bool(is_open.any() and len(self._ranks.free) and self._context.seconds_left)

    def _seek(self, index: int | None, to_go: int) -> None:
        """Find a candidate for the place `index`, and hand it to the proving thread."""
        deadline = time.monotonic() + _SEEKING * self._context.seconds_left / to_go
        previous = self._pending

        def is_due() -> bool:
            # There is no use in stopping before the last proof is done.
            return time.monotonic() > deadline and (previous is None or previous.outcome.done())

        candidate = self._seeker.best(is_due)
        self._collect()
        self._seeker.forget(candidate)
        self._seeker.exchange_counterexamples(self._prover)
        covers = self._ranks.covers(candidate) if len(candidate) else np.zeros_like(self._is_wanted)
        # One hard proof must not take the time of all that follow.
        seconds = min(self._longest_try, _PROVING_LATE * self._context.seconds_left)
        outcome = self._thread.submit(self._prove, candidate, index, self._open_beside(index), seconds)
        self._pending = _Pending(index=index, covers=covers, outcome=outcome)

    def _prove(self, candidate: Flags, index: int | None, is_open: Flags, seconds: float) -> Refined | None:
        """The candidate once proved and accepted, if it then still gains rows. Runs on the other thread."""
        self._prover.look_at(is_open)
        rival = None if index is None else self._conditions[index].covers
        refined = self._prover.prove(candidate, rival, seconds)
        if refined is None:
            return None
        change = refined.condition.covers.astype(float)
        if rival is not None:
            change -= rival
        gain = self._ranks.weights @ (is_open * change)
        if gain > 0 and self._accept(refined.condition):
            return refined
        return None

    def _collect(self) -> None:
        """Wait for the pending proof, if any, and put its condition in its place."""
        if self._pending is None:
            return
        index = self._pending.index
        refined = self._pending.outcome.result()
        self._pending = None
        if refined is None:
            self._failures += 1
            return
        self._failures = 0
        self._seeker.remember(refined.flags)
        if index is None:
            self._conditions.append(refined.condition)
        else:
            self._conditions[index] = refined.condition
