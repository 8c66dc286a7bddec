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
    """How many threads the solver may use."""
    if hasattr(os, "sched_getaffinity"):
        return min(len(os.sched_getaffinity(0)), _MOST_THREADS)
    return min(os.cpu_count() or 1, _MOST_THREADS)


class Epoch:
    """ADMM's iterations between two restarts, anchored at the values `z` and the multipliers `y`.

    Each thread adds its terms' forces into a row of its own, so the result never depends on timing.
    """

    def __init__(
        self, unary: Unary, working: WorkingSet, z: Floats, y: Floats, step_size: float, pool: Executor
    ) -> None:
        self._unary = unary
        self._working = working
        self._pool = pool
        # The iterations so far, and roughly what each costs.
        self.length = 0
        self.work = len(working.terms.variables) + 4 * len(z)

        self.z = kernels.Side(
            anchor=z, state=z.copy(), result=np.empty(len(z)), step=working.pull * step_size
        )
        # The multipliers of the exact rows are worked on in place, at the end of the result.
        inexact_count = len(working.step)
        self.multipliers = y.copy()
        self.y = kernels.Side(
            anchor=y[:inexact_count],
            state=y[:inexact_count].copy(),
            result=self.multipliers[:inexact_count],
            step=working.step * step_size,
        )
        self._exact_multipliers = self.multipliers[inexact_count:]

        threads = max(1, min(available_threads(), self.work // _WORK_PER_THREAD))
        self._forces = np.zeros((threads, len(z)))
        self._reflected = np.empty(len(z))
        kernels.add_forces(working.inexact, self.y.state, self._forces[0])
        self._variable_parts = list(pairwise(np.linspace(0, len(z), threads + 1).astype(int).tolist()))
        self._term_parts = _even_parts(working.inexact, threads)
        self._row_parts = _even_parts(working.exact, threads)

    def advance(self, count: int) -> float:
        """Run `count` iterations, and return the length of the last step."""
        first = self.length
        self.length += count
        if len(self._forces) == 1:
            squared_move = kernels.iterate(
                self._unary,
                self._working.inexact,
                self._working.exact,
                self._exact_multipliers,
                self.z,
                self.y,
                self._forces,
                self._reflected,
                first,
                count,
            )
            return math.sqrt(squared_move)
        for k in range(first, self.length):
            squared_move = self._step(keep=(k + 1) / (k + 2), is_noted=k == self.length - 1)
        return math.sqrt(squared_move)

    def _step(self, keep: float, is_noted: bool) -> float:
        """One iteration of `kernels.iterate`, with each of its three stages shared among the threads."""
        unary = self._unary
        working = self._working
        forces = self._forces
        reflected = self._reflected

        def settle_rows(thread: int) -> float:
            first, last = self._row_parts[thread]
            kernels.settle_rows(unary, working.exact, self._exact_multipliers, self.z, forces, first, last)
            return 0.0

        def update_variables(thread: int) -> float:
            first, last = self._variable_parts[thread]
            return kernels.update_variables(unary, self.z, forces, reflected, keep, first, last)

        def update_terms(thread: int) -> float:
            first, last = self._term_parts[thread]
            return kernels.update_terms(
                working.inexact, self.y, forces[thread], reflected, keep, first, last, is_noted
            )

        squared_move = 0.0
        for stage in (settle_rows, update_variables, update_terms):
            others = [self._pool.submit(stage, thread) for thread in range(1, len(forces))]
            squared_move += stage(0) + sum(other.result() for other in others)
        return squared_move


def _even_parts(terms: kernels.Terms, threads: int) -> list[tuple[int, int]]:
    """A range of terms for each thread, with about as many matrix entries in each."""
    entries = np.linspace(terms.starts[0], terms.starts[-1], threads + 1).astype(np.uint32)
    return list(pairwise(np.searchsorted(terms.starts, entries).tolist()))
