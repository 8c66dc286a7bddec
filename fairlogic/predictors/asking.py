"""Puts rows to a model, and finds out whether each gets an answer that depends on that row alone."""

from __future__ import annotations

import random
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairlogic.data.table import Table
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import InputError, Span, counted, first_line, listing, refusal
from fairlogic.language.printer import column_name
from fairlogic.predictors.library import libraries
from fairlogic.predictors.protocol import Answers, Predictor
from fairlogic.predictors.view.table_view import ModelView
from fairlogic.runtime.arrays import Flags, Indices

# A network's last digits can depend on the size of its batch.
BATCH_TOLERANCE = 1e-4
_MOST_TRIAL_ROWS = 2000
# Threads that add in another order move the last digits.
_REPEAT_TOLERANCE = 1e-6
_REPEATS = 5
_EXTREME_ROWS = 100


@dataclass(frozen=True, eq=False)
class Caller:
    """A predictor with its view of the table. `at` is where the policy names it."""

    predictor: Predictor
    view: ModelView
    at: Span | None = None

    def answers(
        self, table: Table, with_scores: bool = True, progress: Callable[[str], object] = lambda _: None
    ) -> Answers:
        """The model's answers for all the rows, asked in batches."""
        if not table.height:
            return Answers(np.zeros(0))
        size = self.predictor.batch
        parts = []
        for start in range(0, table.height, size):
            if start:
                progress(f"asking the model: {start:,} of {table.height:,} rows")
            parts.append(self._ask_once(table.sliced(start, size), with_scores))
        if len({part.prediction.shape[1:] for part in parts}) > 1:
            raise self.failure("returned another shape for a later batch of rows")
        prediction = np.concatenate([part.prediction for part in parts])
        probabilities = [part.probabilities for part in parts if part.probabilities is not None]
        return Answers(prediction, np.concatenate(probabilities) if probabilities else None)

    def trial(self, table: Table) -> Answers | None:
        """The answers to a question of our own, or None if the model cannot give any."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return self.answers(table)
        except InputError:
            return None

    def trial_rows(self, table: Table) -> Indices:
        """The positions of some rows to try the model on, in random order. A slow model gets fewer."""
        count = min(table.height, _MOST_TRIAL_ROWS, max(1, self.predictor.batch // 16))
        return np.random.default_rng(0).choice(table.height, count, replace=False)

    def failure(self, problem: str, hint: str = "", code: Code = Code.BAD_INPUT) -> InputError:
        """The error that says the model has `problem`."""
        return InputError(refusal(code, f"the model {self.predictor.name} {problem}", self.at, hint))

    @contextmanager
    def blaming_model(self) -> Iterator[None]:
        """Turns whatever the model raises into an error that names it."""
        try:
            yield
        except InputError:
            raise
        except Exception as failure:
            columns = listing(map(column_name, self.view.names), 20)
            hint = f"it was given {columns}; `inputs` after `model` chooses them"
            raise self.failure(f"raised {first_line(failure)}", hint) from failure

    def given(self, table: Table) -> Any:
        """The rows in the form that the predictor takes."""
        if self.view.form == "matrix" and (texts := self.view.text_columns(table)):
            hint = "`inputs` after `model` chooses its columns; or give a function that encodes them first"
            raise self.failure(f"takes numbers, but {listing(map(column_name, texts))} is text", hint)
        return self.view.given(table)

    def _ask_once(self, table: Table, with_scores: bool) -> Answers:
        given = self.given(table)
        self.predictor.rows_sent += table.height
        with self.blaming_model():
            answers = self.predictor.answer(given, with_scores)
        prediction = np.asarray(answers.prediction)
        self._check_complete(prediction, table)
        if answers.probabilities is not None:
            self._check_complete(answers.probabilities, table)
        if prediction.ndim == 2 and prediction.shape[1] == 1:
            prediction = prediction[:, 0]
        if prediction.dtype == object:
            prediction = np.array(prediction.tolist())
        return Answers(prediction, answers.probabilities)

    def _check_complete(self, values: NDArray[Any], table: Table) -> None:
        if values.ndim not in (1, 2) or len(values) != table.height or not values.size:
            raise self.failure(f"returned shape {values.shape} for {counted(table.height, 'row')}")
        if (is_absent := _absent(values)).any():
            row = int(is_absent.reshape(len(values), -1).any(axis=1).argmax())
            raise table.error_in_row(row, f"gets NaN or no answer from the model {self.predictor.name}")


def _absent(values: NDArray[Any]) -> Flags:
    if values.dtype == object:
        cells = values.ravel().tolist()
        return np.array(
            [not isinstance(cell, str | int | float | np.generic) or cell != cell for cell in cells]
        )
    return ~np.isfinite(values) if values.dtype.kind == "f" else np.zeros(values.shape, bool)


def answers_at(answers: Answers, rows: Indices) -> Answers:
    """The answers for some of the rows."""
    probabilities = None if answers.probabilities is None else answers.probabilities[rows]
    return Answers(answers.prediction[rows], probabilities)


def differing(first: Answers, second: Answers, tolerance: float = BATCH_TOLERANCE) -> Flags:
    """For each row, whether two answers to it differ by more than rounding."""
    differs = _apart(first.prediction, second.prediction, tolerance)
    if first.probabilities is None or second.probabilities is None:
        return differs
    ranked = np.sort(first.probabilities, axis=1)
    is_tie = np.ptp(ranked[:, -2:], axis=1) <= 2 * tolerance
    is_rounded = is_tie & _apart(first.probabilities, second.probabilities, 0.0)
    return np.asarray((differs & ~is_rounded) | _apart(first.probabilities, second.probabilities, tolerance))


def _apart(first: NDArray[Any], second: NDArray[Any], tolerance: float) -> Flags:
    if first.shape != second.shape:
        return np.ones(len(first), bool)
    if first.dtype.kind == second.dtype.kind == "f":
        scale = max(1.0, float(np.abs(first).mean())) if first.size else 1.0
        is_apart = ~np.isclose(first, second, rtol=tolerance, atol=tolerance * scale)
    else:
        is_apart = first.astype(object) != second.astype(object)
    return np.asarray(is_apart if is_apart.ndim == 1 else is_apart.any(axis=1))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the global random generators that a model may draw from, and puts them back afterwards."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed % 2**32)
        for library in libraries():
            if library.seeded and not sys.modules.keys().isdisjoint(library.packages):
                stack.enter_context(library.seeded(seed % 2**32))
        yield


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
