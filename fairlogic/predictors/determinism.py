"""Finds out whether a model's answer to a row depends on that row alone."""

from __future__ import annotations

from enum import Enum

import numpy as np

from fairlogic.data.table import Table
from fairlogic.predictors.asking import Caller, answers_at, differing
from fairlogic.predictors.protocol import Answers
from fairlogic.runtime.arrays import Indices

# Threads that add in another order move the last digits.
_REPEAT_TOLERANCE = 1e-6
_REPEATS = 5
_EXTREME_ROWS = 100


class Determinism(Enum):
    """Whether a row's answer is always the same, varies at random, or depends on its batch."""

    STEADY = "steady"
    RANDOM = "random"
    BY_BATCH = "by batch"
    # It failed on some small batch, so it may be either.
    UNKNOWN = "unknown"


def determinism_of(caller: Caller, table: Table, answers: Answers) -> Determinism:
    """Ask some rows again, in other company and in another order. `answers` are those for the whole table."""
    sample = caller.trial_rows(table)
    has_failed = False
    for rows in _batches(sample, answers) if len(sample) else ():
        again = caller.trial(table.at(rows))
        if again is None and len(rows) == 1:
            # A model that squeezes its output has no shape for a single row.
            rows = np.repeat(rows, 2)
            again = caller.trial(table.at(rows))
        if again is None:
            has_failed = True
        elif differing(answers_at(answers, rows), again).any():
            # A rare random answer may have been in the first asking, which was of the whole table.
            is_random = _varies(caller, table.at(rows), again) or _varies(caller, table, answers)
            return Determinism.RANDOM if is_random else Determinism.BY_BATCH
    if has_failed:
        return Determinism.RANDOM if _varies(caller, table, answers) else Determinism.UNKNOWN
    return Determinism.STEADY


def _batches(sample: Indices, answers: Answers) -> list[Indices]:
    """A random sample keeps each row's rank, so the lowest rows and the highest are also asked apart."""
    values = answers.prediction if answers.probabilities is None else answers.probabilities
    values = values[sample] if values.ndim == 1 else values[sample, -1]
    ranked = sample[np.argsort(values, kind="stable")]
    count = int(np.clip(len(sample) // 8, 1, _EXTREME_ROWS))
    return [sample, ranked[:count], ranked[-count:], ranked[-1:]]


def _varies(caller: Caller, table: Table, first: Answers) -> bool:
    """Whether the very same batch gets other answers."""
    # A small batch could get the same random answers by luck.
    for _ in range(_REPEATS * int(np.clip(100 // table.height, 1, 20))):
        again = caller.trial(table)
        if again is not None and differing(first, again, _REPEAT_TOLERANCE).any():
            return True
    return False
