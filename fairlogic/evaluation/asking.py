"""Asks a policy's model about rows that are put together from the values of real ones."""

from __future__ import annotations

import numpy as np
import polars as pl

from fairlogic.evaluation.spelled_inputs import as_policy_reads
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError, Span
from fairlogic.language.equations import direction, leanings, negated
from fairlogic.language.threshold import ACCEPTED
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


def compared_outcome(node: sx.DependsOn, loaded: LoadedPolicy) -> sx.Expr:
    """The `decision` or the `score` that this question compares, bound. "Better" needs a favourable class."""
    name: sx.OutputName = "score" if node.by else "decision"
    if not node.is_directed:
        return flipping_outcome(loaded, name, node.span)
    outcome = (loaded.value if node.by else loaded.formula)(sx.Name(name, span=node.span))
    return negated(outcome) if node.by and is_lower_better(loaded) else outcome


def is_lower_better(loaded: LoadedPolicy) -> bool:
    """Whether the policy's `decision` favours low values of its `score`, as it does those of a risk."""
    if not (loaded.defines("score") and loaded.defines("decision")):
        return False
    score = loaded.value(sx.Name("score"))
    decision = loaded.formula(sx.Name("decision"))
    marker = sx.Name("score")
    if own := leanings(sx.substitute(decision, {score: marker}), marker):
        return own == {-1}
    # Every output of a model is put in terms of its own score.
    reading = loaded.scorer.model.reading if isinstance(loaded.scorer, ModelScorer) else None
    is_mirrored = reading is not None and tuple(reading.favourable or [None]) == tuple(reading.classes[:1])
    outputs: dict[sx.Expr, sx.Expr] = {
        sx.Output("prediction"): negated(sx.SCORE) if is_mirrored else sx.SCORE,
        ACCEPTED: sx.compare(sx.SCORE, ">", sx.number(0.5)),
    }
    rise = direction(sx.substitute(score, outputs), sx.SCORE)
    return {rise * side for side in leanings(sx.substitute(decision, outputs), sx.SCORE)} == {-1}


def outcome_on_inputs(node: sx.DependsOn, loaded: LoadedPolicy) -> sx.Expr:
    """The same, for inputs that have each category as the model spells it."""
    return as_policy_reads(compared_outcome(node, loaded), loaded)


def as_numbers(answers: pl.Series) -> Floats:
    """Outcomes as numbers, with NaN for an unknown one."""
    if answers.dtype == pl.String:
        # Classes are only told apart, and a float holds 53 bits.
        answers = answers.hash() % 2**53
    return np.asarray(answers.cast(pl.Float64).to_numpy())


def outcome_of_made_up_rows(scorer: Scorer, outcome: sx.Expr, rows: pl.DataFrame) -> Floats:
    """The value of an expression about the model's answer for each row. An unknown one counts as 0."""
    table = scorer.asked(rows, with_scores=sx.SCORE in sx.walk(outcome))
    return np.asarray(table.evaluate(outcome).cast(pl.Float64).fill_null(0).to_numpy())
