"""Reads a policy's model into the form that proofs are about."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from fairlogic.data.domains import MOST_LISTED, Domain, Range, Values
from fairlogic.evaluation.asking import flipping_outcome
from fairlogic.evaluation.proving.agreement import confirm_reading
from fairlogic.evaluation.proving.blanks import Blanks
from fairlogic.evaluation.proving.model import ProofModel
from fairlogic.evaluation.proving.table import system_for
from fairlogic.evaluation.spelled_inputs import several_spellings
from fairlogic.forms.base import Axis, Unreadable
from fairlogic.forms.ensembles import Ensemble
from fairlogic.forms.rule_ensembles import rule_ensemble
from fairlogic.language import syntax as sx
from fairlogic.language.threshold import ACCEPTED, Threshold, score_threshold, with_acceptance
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.scorers import ModelScorer, RuleScorer
from fairlogic.predictors.asking import Determinism
from fairlogic.predictors.reading.parts import parts_of
from fairlogic.predictors.reading.read_forms import AxesFor, ReadForm, SeveralSpellings, read_trained
from fairlogic.predictors.reading.responses import Response, ResponseCut
from fairlogic.runtime.arrays import Floats

# A reading is confirmed against the model at each threshold, so the lines of a policy share it.
_READINGS: WeakKeyDictionary[LoadedPolicy, dict[object, ProofModel]] = WeakKeyDictionary()
_PROVABLE_CALLS = ("missing", "default", "case", "abs", "min", "max")


def read_model(
    loaded: LoadedPolicy, also: Sequence[str], changed: Sequence[str], with_unseen: bool = True
) -> ProofModel:
    """The model as proofs read it, over its inputs and the columns `also`. Raises `Unreadable`.

    Without `with_unseen`, blanks are only those of the rows, and rules add no categories.
    """
    scorer = loaded.require_scorer("a proof")
    if scorer.determinism is not Determinism.STEADY:
        raise Unreadable("a model whose answer to a row is not decided by that row alone")
    readings = _READINGS.setdefault(loaded, {})
    if isinstance(scorer, ModelScorer) and not readings:
        # A model that cannot be read is refused before it is asked anything.
        parts_of(scorer.model.predictor)
    named = scorer.inputs if isinstance(scorer, RuleScorer) and with_unseen else ()
    domain = loaded.domain([*scorer.inputs, *also], changed, with_known=named)
    blanks = Blanks.of(loaded, domain, with_unseen)
    key = tuple(domain.columns), tuple(changed), with_unseen
    if key not in readings:
        try:
            readings[key] = _read_model(loaded, domain, changed, blanks, with_unseen)
        except Unreadable as part:
            if not blanks.unseen:
                raise
            read_model(loaded, also, changed, with_unseen=False)
            raise Unreadable(f"{part}, where an input is blank; {blanks.advice}") from None
    return readings[key]


def _read_model(
    loaded: LoadedPolicy, domain: Domain, changed: Sequence[str], blanks: Blanks, with_unseen: bool
) -> ProofModel:
    scorer = loaded.require_scorer("a proof")
    table = loaded.rows.table
    decision = flipping_outcome(loaded)
    threshold = score_threshold(decision)
    side = with_acceptance(decision, threshold)
    if side not in (ACCEPTED, sx.Not(ACCEPTED)):
        raise Unreadable("a `decision` that is neither the model's own nor a cut of `score`")

    def axes_for(known: Mapping[str, Sequence[Any]]) -> list[Axis]:
        return [
            _axis(name, extent, table.columns([name]).to_series(), known.get(name), name in blanks.names)
            for name, extent in domain.columns.items()
        ]

    if isinstance(scorer, ModelScorer):
        scored_class = _scored_class(scorer)
        read = _read_trained(loaded, scorer, axes_for, threshold, with_unseen)
    elif isinstance(scorer, RuleScorer):
        scored_class = None
        read = _read_rules(scorer, axes_for, threshold)
    else:
        raise Unreadable("this kind of model")
    # A form without a prover is refused before the model is asked about it.
    system_for(read.neutral)
    accepted_class = 1 if scored_class is None else scored_class
    favourable = accepted_class if side == ACCEPTED else 1 - accepted_class
    domain = replace(domain, constraints=(*domain.constraints, *read.answered))
    reading = ProofModel(
        read.neutral, read.response, decision, favourable, domain, scored_class, changed, blanks, read.limits
    )
    reading.check_within_limits(domain.constraints)
    confirm_reading(reading, loaded)
    return reading


def _scored_class(scorer: ModelScorer) -> int:
    """The position of the favourable class."""
    classes = scorer.model.reading.classes
    favoured = scorer.model.reading.favourable or ()
    if len(favoured) != 1 or len(classes) != 2:
        raise Unreadable("a model that does not have one favourable class of two")
    return classes.index(favoured[0])


def _read_trained(
    loaded: LoadedPolicy,
    scorer: ModelScorer,
    axes_for: AxesFor,
    threshold: Threshold | None,
    with_unseen: bool,
) -> ReadForm:
    cut = None
    if threshold:
        if scorer.model.reading.score_is_decision:
            raise Unreadable("a cut of the `score` of a model that has no probabilities")
        cut = ResponseCut("chance", threshold.cut, _scored_class(scorer), threshold.is_strict)
    try:
        return read_trained(scorer.for_made_up_rows, loaded.rows.table, axes_for, cut, with_unseen)
    except SeveralSpellings as ambiguity:
        raise Unreadable(f"a model that gets {several_spellings(loaded, ambiguity.column)}") from None


def _read_rules(scorer: RuleScorer, axes_for: AxesFor, threshold: Threshold | None) -> ReadForm:
    if not threshold:
        raise Unreadable("rules whose `decision` is no cut of `score`")
    cut = Fraction(repr(threshold.cut))
    return ReadForm(rule_ensemble(scorer.rules, axes_for({}), cut, threshold.is_strict), Response("none"))


def read_for_claim(claim: sx.Expr, loaded: LoadedPolicy, with_unseen: bool = True) -> ProofModel:
    """The model over the columns that a claim reads too. Raises `Unreadable`."""
    if loaded.scorer is None:
        raise Unreadable("a claim that is about no model")
    for part in sx.walk(claim):
        if isinstance(part, sx.Call) and part.function not in _PROVABLE_CALLS:
            raise Unreadable(f"a claim that uses `{part.function}`")
    changed = [
        name for part in sx.walk(claim) if isinstance(part, sx.DependsOn) for name in sx.columns_read(part)
    ]
    reading = read_model(loaded, sx.columns_read(claim), changed, with_unseen)
    reading.check_within_limits([claim])
    return reading


def _axis(
    name: str, extent: Range | Values, cells: pl.Series, known: Sequence[Any] | None, may_be_missing: bool
) -> Axis:
    """A number that `assume` does not bound may be any real.

    Categories are the data's and the model's own.
    """
    if isinstance(extent, Range) and known is None:
        return Axis(name, None, *extent.stated, extent.is_stated_whole, may_be_missing)
    if isinstance(extent, Values):
        values = extent.values.drop_nulls()
        is_closed = extent.is_stated
    elif extent.is_stated_whole and extent.high - extent.low < MOST_LISTED:
        values = pl.Series(range(int(extent.low), int(extent.high) + 1)).cast(cells.dtype)
        is_closed = True
    else:
        values = cells.drop_nulls().unique()
        is_closed = False
    if known and not is_closed and values.dtype != pl.Null:
        values = pl.concat(
            [
                values.alias(""),
                pl.Series([None if v != v else v for v in known], strict=False).cast(
                    values.dtype, strict=False
                ),
            ]
        )
        values = values.filter(values.is_between(*extent.stated)) if isinstance(extent, Range) else values
    values = values.drop_nulls().unique().sort() if values.dtype != pl.Null else values
    return Axis(name, values.extend_constant(None, int(may_be_missing or not len(values))))


def telling_values(loaded: LoadedPolicy, names: Sequence[str], domain: Domain) -> dict[str, Floats]:
    """For ranges that a tree model cuts: a value from each stretch that it treats alike."""
    ranges = {name: extent for name in names if isinstance(extent := domain.columns[name], Range)}
    try:
        ensemble = read_model(loaded, names, names, with_unseen=False).form if ranges else None
    except Unreadable:
        return {}
    if not isinstance(ensemble, Ensemble):
        return {}
    found = {}
    for index, axis in enumerate(ensemble.axes):
        if axis.name in ranges and axis.values is None:
            extent = ranges[axis.name]
            cuts = np.concatenate([ensemble.cuts_on(index), axis.zero or (), [extent.high]])
            cuts = np.floor(cuts) if extent.integers else cuts
            found[axis.name] = np.unique(cuts[(cuts >= extent.low) & (cuts <= extent.high)])
    return found
