"""Rows that a blind model must treat alike, and the tests that a new model does."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.sources import MadeUpSource
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import InputError, listing, refusal
from fairlogic.measures.blindness import Blindness
from fairlogic.measures.revealing import known_to_hold
from fairlogic.predictors.asking import differing
from fairlogic.predictors.library import adapt
from fairlogic.predictors.protocol import Answers
from fairlogic.predictors.retraining import Twins
from fairlogic.predictors.view.table_view import columns_by_input
from fairlogic.repair.task import RepairTask

# Twins' scores may differ by the rounding of a sum, and by no more.
_ROUNDING = 1e-9
_BLANKED_ROWS = 50
_MOST_VALUES_FOR_A_ROW = 8


class TwinRows:
    """They come from every row of the table, since a value that only the judging rows have is hidden too."""

    def __init__(self, task: RepairTask, blindness: Blindness) -> None:
        self._task = task
        self._blindness = blindness
        self._table = task.loaded.rows.table
        self._rows = task.loaded.require_model().seed_rows(self._table, task.loaded.model_inputs)

    @cached_property
    def for_training(self) -> Twins | None:
        """Pairs in the form that the model takes, which show the features that it must not use."""
        if not self._blindness:
            return None
        first, second = self._pairs(seed=0)
        return self._task.given(first), self._task.given(second)

    def check_on_pairs(self, model: Any) -> None:
        """Raise unless the model answers alike to pairs that it was not made blind with."""
        if self._blindness:
            first, second = (self._answers(model, rows) for rows in self._other_pairs)
            self._check_alike(first, second)

    def check_on_real_rows(self, model: Any) -> None:
        """Raise if any real row gets another answer when one input alone takes another hidden value."""
        rng = np.random.default_rng(2)
        for name in (*self._blindness.hidden, *self._blindness.together):
            rows = self._rows
            if formulas := self._blindness.together.get(name):
                rows = rows.filter(self._table.evaluate(sx.Or(tuple(map(known_to_hold, formulas)))))
            values = rows.select(columns_by_input(rows)[name]).unique(maintain_order=True)
            own = self._answers(model, rows)
            starts = rng.integers(max(1, values.height), size=rows.height)
            for shift in range(min(values.height, _MOST_VALUES_FOR_A_ROW)):
                changed = rows.with_columns(values[(starts + shift) % values.height].get_columns())
                self._check_alike(own, self._answers(model, changed))

    def _answers(self, model: Any, rows: pl.DataFrame) -> Answers:
        given = self._task.model
        caller = given.with_predictor(adapt(model, given.predictor.name)).caller
        return caller.answers(Table(MadeUpSource(rows)))

    def _check_alike(self, first: Answers, second: Answers) -> None:
        if differing(first, second, _ROUNDING).any():
            unseen = self._blindness.descriptions
            message = f"the model {self._task.model.predictor.name} cannot be made blind to {listing(unseen)}"
            hint = "leave those columns out of the model and train it again, or allow them with --group-aware"
            raise InputError(refusal(Code.NOT_BLIND, message, hint=hint, blind_to=unseen))

    @cached_property
    def _other_pairs(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        return self._pairs(seed=1)

    def _pairs(self, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
        rng = np.random.default_rng(seed)
        pairs = [part.twins(self._table, self._rows, rng) for part in self._parts()]
        first, second = (pl.concat(map(self._with_blanks, side)) for side in zip(*pairs, strict=True))
        return first, second

    def _parts(self) -> Iterator[Blindness]:
        """All the inputs at once, and each alone: a feature may join one with any real value of another."""
        whole = self._blindness
        yield whole
        if len(whole.hidden) + len(whole.together) > 1:
            yield from (Blindness([name], {}) for name in whole.hidden)
            yield from (Blindness([], {name: values}) for name, values in whole.together.items())

    def _with_blanks(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows, and some again with one input blank, since an imputer may fill that from a hidden one."""
        blanked = [
            _blanked(rows.slice(position * _BLANKED_ROWS % rows.height, _BLANKED_ROWS), name)
            for position, name in enumerate(self._inputs_that_may_be_blank)
        ]
        return pl.concat([rows, *blanked])

    @cached_property
    def _inputs_that_may_be_blank(self) -> list[str]:
        caller = self._task.model.caller
        rows = self._rows.head(2)
        inputs = self._task.loaded.model_inputs
        return [name for name in inputs if caller.trial(Table(MadeUpSource(_blanked(rows, name))))]


def _blanked(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    return rows.with_columns(pl.lit(None, rows.schema[name]).alias(name))
