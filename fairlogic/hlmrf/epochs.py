"""Runs ADMM's iterations from one anchor, on several threads when the problem is large."""

from __future__ import annotations

import math
import os
from concurrent.futures import Executor
from itertools import pairwise

import numpy as np

from fairlogic.hlmrf import kernels
from fairlogic.hlmrf.unary import Unary
from fairlogic.hlmrf.working_sets import WorkingSet
from fairlogic.runtime.arrays import Floats

# Below this much work for each thread, waking it costs more than it saves.
_WORK_PER_THREAD = 150_000
_MOST_THREADS = 8


def available_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_THREADS)


class Epoch:
    """Each thread adds its terms' forces into a row of its own, so the result never depends on timing."""

    def __init__(
        self, unary: Unary, working: WorkingSet, z: Floats, y: Floats, step_size: float, pool: Executor
    ) -> None:
        self._unary, self._working, self._pool = unary, working, pool
        self.length, self.work, split = 0, len(working.terms.variables) + 4 * len(z), len(working.step)
        self.z = kernels.Side(z, z.copy(), np.empty(len(z)), working.pull * step_size)
        # The multipliers of the exact rows are worked on in place, at the end of the result.
        self.multipliers = y.copy()
        self.y = kernels.Side(y[:split], y[:split].copy(), self.multipliers[:split], working.step * step_size)
        self._exact = self.multipliers[split:]
        threads = max(1, min(available_threads(), self.work // _WORK_PER_THREAD))
        self._forces, self._reflected = np.zeros((threads, len(z))), np.empty(len(z))
        kernels.add_forces(working.inexact, self.y.state, self._forces[0])
        self._variable_parts = list(pairwise(np.linspace(0, len(z), threads + 1).astype(int).tolist()))
        self._term_parts, self._row_parts = (
            _even_parts(terms, threads) for terms in (working.inexact, working.exact)
        )

    def advance(self, count: int) -> float:
        """Returns the length of the last step."""
        first, self.length = self.length, self.length + count
        if len(self._forces) == 1:
            given = self._unary, self._working.inexact, self._working.exact, self._exact, self.z, self.y
            return math.sqrt(kernels.iterate(*given, self._forces, self._reflected, first, count))
        moves = [self._step((k + 1) / (k + 2), k == self.length - 1) for k in range(first, self.length)]
        return math.sqrt(moves[-1])

    def _step(self, keep: float, is_noted: bool) -> float:
        unary, working, forces, reflected = self._unary, self._working, self._forces, self._reflected

        def rows(thread: int) -> float:
            kernels.settle_rows(unary, working.exact, self._exact, self.z, forces, *self._row_parts[thread])
            return 0.0

        def variables(thread: int) -> float:
            return kernels.update_variables(
                unary, self.z, forces, reflected, keep, *self._variable_parts[thread]
            )

        def terms(thread: int) -> float:
            first, last = self._term_parts[thread]
            return kernels.update_terms(
                working.inexact, self.y, forces[thread], reflected, keep, first, last, is_noted
            )

        move = 0.0
        for update in (rows, variables, terms):
            others = [self._pool.submit(update, thread) for thread in range(1, len(forces))]
            move += update(0) + sum(other.result() for other in others)
        return move


def _even_parts(terms: kernels.Terms, threads: int) -> list[tuple[int, int]]:
    entries = np.linspace(terms.starts[0], terms.starts[-1], threads + 1).astype(np.uint32)
    return list(pairwise(np.searchsorted(terms.starts, entries).tolist()))
