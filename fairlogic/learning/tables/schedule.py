"""Shares out the rounds, the time and the threads among the fits of a table."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from fairlogic.learning.settings import Settings
from fairlogic.learning.tables.fitting import Fit
from fairlogic.runtime.arrays import Floats
from fairlogic.runtime.context import RunContext
from fairlogic.runtime.interrupts import STOP_REQUEST

# The usual rounds are so much work over the units, within limits: if decisions alone matter, and otherwise.
_WORK = {False: (45_000_000, 200, 1500), True: (800_000, 150, 400)}
# So many are made whatever happens, so that there is a card to keep.
_FEWEST_ROUNDS = 8
_ROUNDS_PER_REPORT = 20

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Schedule:
    """The budget of one run of `learn`."""

    settings: Settings
    context: RunContext

    def rounds(self, fit: Fit) -> float:
        """The rounds of a whole search."""
        if self.settings.evaluations is not None:
            return self.settings.evaluations
        work, fewest, most = _WORK[fit.targets.task.minds_scores]
        return float(np.clip(work / fit.unit_count, fewest, most))

    def each(self, work: Callable[[T, RunContext], R], items: Sequence[T], share: float) -> list[R]:
        """The work on each item, all within this share of the time that is left."""
        turns = math.ceil(len(items) / self.settings.workers) or 1
        seconds = share * self.context.seconds_left / turns

        def in_time(item: T) -> R:
            return work(item, self.context.within(seconds))

        if len(items) < 2 or self.settings.workers == 1:
            return list(map(in_time, items))
        with ThreadPoolExecutor(self.settings.workers) as pool:
            return list(pool.map(in_time, items))

    def anneal(
        self, fits: Sequence[Fit], tightening: Floats, rounds: float, heat: float, share: float
    ) -> int:
        """Anneal each fit from this heat down. Gives the rounds that were made in all."""

        def work(fit: Fit, context: RunContext) -> int:
            made: list[float] = []
            fit.anneal(tightening, _cooling(heat, math.ceil(rounds), context, made), context)
            return len(made)

        return sum(self.each(work, fits, share))


def _cooling(heat: float, rounds: int, context: RunContext, made: list[float]) -> Iterator[float]:
    """A heat for each round, which falls to 0 as the rounds or the time are used up. `made` lists them."""
    seconds = context.seconds_left
    for done in range(rounds):
        time_left = context.seconds_left / (seconds or 1) if context.is_timed else 1
        left = min(1 - done / rounds, max(time_left * (not STOP_REQUEST.is_set()), 1 - done / _FEWEST_ROUNDS))
        if left <= 0:
            return
        if not done % _ROUNDS_PER_REPORT:
            context.progress(f"annealing: {1 - left:.0%}")
        made.append(heat * left)
        yield made[-1]
