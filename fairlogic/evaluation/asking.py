"""Asks a policy's model about rows that are put together from the values of real ones."""

from __future__ import annotations

import numpy as np
import polars as pl

from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError, Span
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.scorers import ModelScorer, Scorer
from fairlogic.runtime.arrays import Floats


def why_not_askable(loaded: LoadedPolicy) -> str | None:
    """Why the change in the model's answer cannot be put down to a change in its input, if it cannot."""
    if not isinstance(loaded.scorer, ModelScorer):
        return None
    try:
        loaded.scorer.for_made_up_rows.refuse_randomness("the effect of an input")
    except InputError as failure:
        return failure.diagnostics[0].message
    return None


def flipping_outcome(
    loaded: LoadedPolicy, name: sx.OutputName = "decision", at: Span | None = None
) -> sx.Expr:
    """The `decision` or the `score` that a question about flips compares, bound.

    It needs no favourable class. Of two classes either serves; of more, the class itself is compared.
    """
    if isinstance(loaded.scorer, ModelScorer) and (name, 0) not in loaded.program.definitions:
        reading = loaded.scorer.model.reading
        if reading.is_side_unknown:
            return sx.Output(name)
        gives_one_class = reading.classes and reading.units != "labels" and not reading.is_decision_unsure
        if gives_one_class and reading.favourable is None and name == "decision":
            return sx.Output("prediction")
    return (loaded.formula if name == "decision" else loaded.value)(sx.Name(name, span=at))


def outcome_of_made_up_rows(scorer: Scorer, outcome: sx.Expr, rows: pl.DataFrame) -> Floats:
    """The value of an expression about the model's answer for each row. An unknown one counts as 0."""
    table = scorer.asked(rows, with_scores=sx.SCORE in sx.walk(outcome))
    return np.asarray(table.evaluate(outcome).cast(pl.Float64).fill_null(0).to_numpy())
