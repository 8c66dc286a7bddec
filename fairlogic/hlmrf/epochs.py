"""Runs ADMM's iterations from one anchor, on several threads when the problem is large."""

from __future__ import annotations

import math
import os
from concurrent.futures import Executor
from itertools import pairwise

import numpy as np

from fairlogic.hlmrf import kernels
from fairlogic.hlmrf.problem import Floats
from fairlogic.hlmrf.unary import Unary

# Below this much work for each thread, waking it costs more than it saves.
_WORK_PER_THREAD = 150_000
_MOST_THREADS = 8


def available_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_THREADS)


class Epoch:
    """Each thread adds its terms' forces into a row of its own, so the result never depends on timing."""

    def __init__(
        self,
        unary: Unary,
        terms: kernels.Terms,
        z: kernels.Side,
        y: kernels.Side,
        force: Floats,
        pool: Executor,
    ) -> None:
        self.z, self.y, self.length = z, y, 0
        self._unary, self._terms, self._pool = unary, terms, pool
        entries, variables = len(terms.variables), len(force)
        threads = max(1, min(available_threads(), (entries + 4 * variables) // _WORK_PER_THREAD))
        self._forces, self._reflected = np.zeros((threads, variables)), np.empty(variables)
        self._forces[0] = force
        shares = np.linspace(0, 1, threads + 1)
        self._variable_parts = list(pairwise((shares * variables).astype(int).tolist()))
        self._term_parts = list(
            pairwise(np.searchsorted(terms.starts, (shares * entries).astype(np.uint32)).tolist())
        )

    def advance(self, count: int) -> float:
        """Returns the length of the last step."""
        first, self.length = self.length, self.length + count
        if len(self._forces) == 1:
            given = self._unary, self._terms, self.z, self.y, self._forces, self._reflected
            return math.sqrt(kernels.iterate(*given, first, count))
        moves = [self._step((k + 1) / (k + 2), k == self.length - 1) for k in range(first, self.length)]
        return math.sqrt(moves[-1])

    def _step(self, keep: float, is_noted: bool) -> float:
        def variables(thread: int) -> float:
            part = self._variable_parts[thread]
            return kernels.update_variables(self._unary, self.z, self._forces, self._reflected, keep, *part)

        def terms(thread: int) -> float:
            force, (first, last) = self._forces[thread], self._term_parts[thread]
            return kernels.update_terms(
                self._terms, self.y, force, self._reflected, keep, first, last, is_noted
            )

        move = 0.0
        for update in (variables, terms):
            others = [self._pool.submit(update, thread) for thread in range(1, len(self._forces))]
            move += update(0) + sum(other.result() for other in others)
        return move
