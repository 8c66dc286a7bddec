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
from fairlogic.trees.refining import Refiner

_FAILURES, _SWEEPS, _SURVEYED = 3, 3, 100
# Of a condition's part of the time left, for seeking it.
_SEEKING = 0.7
# For one try at a proof: of all the time, and at most of the time left.
_PROVING, _PROVING_LATE = 0.025, 0.08


@dataclass(frozen=True, eq=False)
class _Pending:
    """A condition that is being proved, which is to take the place `index` or a new one."""

    index: int | None
    covers: Flags
    outcome: Future[tuple[Flags, Condition] | None]


class Cover:
    def __init__(self, ranks: Ranks, is_case: Flags, most_items: int) -> None:
        self._ranks, self._context = ranks, ranks.oracle.context
        self._is_wanted = ranks.is_inside & ~is_case & (ranks.weights > 0)
        # Compiles the prover before any time is shared out.
        ranks.oracle.prove(ranks.oracle.cases[0][0], 1)
        self._twin = ranks.oracle.twin()
        self._seeker, self._prover = (
            Refiner(ranks, oracle, is_case, most_items) for oracle in (ranks.oracle, self._twin)
        )
        self._longest_try = _PROVING * self._context.seconds_left
        self._pending: _Pending | None = None
        self._thread, self._failures = ThreadPoolExecutor(1), 0

    def extend(self, found: list[Condition], top: int, accept: Callable[[Condition], bool]) -> None:
        """Each new condition covers as many as it can of the rows that the others leave.

        Then each is learned again beside all the others, while that gains. `found` is whole at any moment.
        """
        self._found, self._accept = found, accept
        try:
            self._choose(top)
            for _ in range(_SWEEPS):
                before = list(found)
                self._improve()
                if found == before:
                    break
        finally:
            self._twin.context = self._context.within(0)
            self._thread.shutdown()

    def _choose(self, top: int) -> None:
        while self._failures < _FAILURES:
            count = len(self._found) + bool(self._pending)
            if count < top and self._look_beside(None):
                self._context.progress(f"proving condition {count + 1} of {top}")
                self._seeker.survey(_SURVEYED * (1 if count else 10))
                self._seek(None, top - count)
            elif self._pending:
                self._collect()
            else:
                break
        self._collect()

    def _improve(self) -> None:
        for index in reversed(range(len(self._found))):
            if self._look_beside(index):
                self._context.progress(f"improving condition {index + 1} of {len(self._found)}")
                self._seek(index, index + 1)
        self._collect()

    def _open_beside(self, index: int | None) -> Flags:
        """The rows that no other condition covers, nor one that is being added."""
        others = [own.covers for place, own in enumerate(self._found) if place != index]
        others += [self._pending.covers] if self._pending and self._pending.index is None else []
        return np.asarray(self._is_wanted & ~np.any(others, axis=0))

    def _look_beside(self, index: int | None) -> bool:
        """False if there are no open rows, or there is no time."""
        self._seeker.look_at(is_open := self._open_beside(index))
        return bool(is_open.any() and len(self._ranks.free) and self._context.seconds_left)

    def _seek(self, index: int | None, to_go: int) -> None:
        deadline, last = time.monotonic() + _SEEKING * self._context.seconds_left / to_go, self._pending
        # There is no use in stopping before the last proof is done.
        condition = self._seeker.best(
            lambda: time.monotonic() > deadline and (not last or last.outcome.done())
        )
        self._collect()
        self._seeker.forget(condition)
        self._seeker.compare_notes(self._prover)
        covers = self._ranks.covers(condition) if len(condition) else np.zeros_like(self._is_wanted)
        # One hard proof must not take the time of all that follow.
        seconds = min(self._longest_try, _PROVING_LATE * self._context.seconds_left)
        outcome = self._thread.submit(self._proved, condition, index, self._open_beside(index), seconds)
        self._pending = _Pending(index, covers, outcome)

    def _proved(
        self, condition: Flags, index: int | None, is_open: Flags, seconds: float
    ) -> tuple[Flags, Condition] | None:
        self._prover.look_at(is_open)
        rival = None if index is None else self._found[index].covers
        if (new := self._prover.proved(condition, rival, seconds)) is None:
            return None
        gain = self._ranks.weights @ (is_open * (1.0 * new[1].covers - (0 if rival is None else rival)))
        return new if gain > 0 and self._accept(new[1]) else None

    def _collect(self) -> None:
        if self._pending is None:
            return
        index, new, self._pending = self._pending.index, self._pending.outcome.result(), None
        self._failures = 0 if new else self._failures + 1
        if new is None:
            return
        flags, condition = new
        self._seeker.remember(flags)
        if index is None:
            self._found.append(condition)
        else:
            self._found[index] = condition
