"""Reads a policy's model into the form that proofs are about."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from fairlogic.data.domains import MOST_LISTED, Domain, Range, Values
from fairlogic.data.table import Table
from fairlogic.evaluation.asking import compared_outcome
from fairlogic.evaluation.proving.agreement import confirm_reading
from fairlogic.evaluation.proving.blanks import Blanks
from fairlogic.evaluation.proving.cuts import PREDICTION, cut_at, cuts_in
from fairlogic.evaluation.proving.model import ProofModel
from fairlogic.evaluation.proving.scales import Scale
from fairlogic.evaluation.proving.table import system_for
from fairlogic.evaluation.spelled_inputs import several_spellings, unnamed_category
from fairlogic.forms.base import Axis, Form, Unreadable
from fairlogic.forms.equations import equated_score, equation_form, equation_limits
from fairlogic.forms.linear import LinearForm
from fairlogic.forms.rule_ensembles import rule_ensemble
from fairlogic.language import syntax as sx
from fairlogic.language.printer import show
from fairlogic.language.threshold import ACCEPTED, Threshold, score_threshold
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.scorers import EquationScorer, ModelScorer, RuleScorer
from fairlogic.predictors.asking import Determinism
from fairlogic.predictors.reading.parts import parts_of
from fairlogic.predictors.reading.read_forms import AxesFor, ReadForm, SeveralSpellings, read_trained
from fairlogic.predictors.reading.responses import Response, ResponseCut

# A reading is confirmed against the model at each threshold, so the lines of a policy share it.
_READINGS: WeakKeyDictionary[LoadedPolicy, dict[object, ProofModel]] = WeakKeyDictionary()
_PROVABLE_CALLS = ("missing", "default", "case", "abs", "min", "max", "round", "sqrt", "log", "exp")
_POWERS = np.array([float(10**power) for power in range(31)])
# What one term may add to the rounding of a sum; and by what factor its limit must then be past the data.
_MOST_ROUNDING = 1e-5
_PAST_THE_DATA = 1000
_SOLVER_ROUNDING = 1e-9


def read_model(
    loaded: LoadedPolicy,
    also: Sequence[str],
    changed: Sequence[str],
    with_unseen: bool = True,
    claim: sx.Expr = sx.TRUE,
) -> ProofModel:
    """The model as proofs read it, over its inputs and the columns `also`. Raises `Unreadable`.

    Without `with_unseen`, blanks and the codes of a changed column are only those of the rows, and rules add
    no categories.
    """
    scorer = loaded.require_scorer("a proof")
    if scorer.determinism is not Determinism.STEADY:
        raise Unreadable("a model whose answer to a row is not decided by that row alone")
    readings = _READINGS.setdefault(loaded, {})
    if isinstance(scorer, ModelScorer) and not readings:
        # A model that cannot be read is refused before it is asked anything.
        parts_of(scorer.model.predictor)
    named = scorer.inputs if not isinstance(scorer, ModelScorer) and with_unseen else ()
    domain = loaded.domain([*scorer.inputs, *also], changed, named, claim if with_unseen else None)
    blanks = Blanks.of(loaded, domain, with_unseen, claim)
    listed = (tuple(own.values) if isinstance(own, Values) else None for own in domain.columns.values())
    key = tuple(zip(domain.columns, listed, strict=True)), tuple(changed), blanks.unseen, with_unseen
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

    def axes_for(known: Mapping[str, Sequence[Any]]) -> list[Axis]:
        return [
            _axis(name, extent, table.columns([name]).to_series(), known.get(name), name in blanks.names)
            for name, extent in domain.columns.items()
        ]

    if isinstance(scorer, ModelScorer):
        read, outputs = _read_trained(loaded, scorer, axes_for, with_unseen)
        if category := unnamed_category(loaded, domain):
            raise Unreadable(category)
    elif isinstance(scorer, RuleScorer):
        read, outputs = _read_rules(loaded, scorer, axes_for({}))
    elif isinstance(scorer, EquationScorer):
        form = equation_form(scorer.equation, axes_for({}))
        read = ReadForm(form, Response("identity"), limits=equation_limits(form))
        outputs = {"scales": {sx.SCORE: Scale(read.response)}, "equation": scorer.equation}
    else:
        raise Unreadable("this kind of model")
    # A form without a prover is refused before the model is asked about it.
    system = system_for(read.neutral)
    reading = ProofModel(
        form=read.neutral,
        domain=replace(domain, constraints=(*domain.constraints, *read.answered)),
        changed=changed,
        blanks=blanks,
        limits=read.limits,
        precise_limits=_precise_limits(read.neutral, table),
        is_precise=system.needs_limits,
        **outputs,
    )
    reading.check_within_limits(reading.domain.constraints)
    confirm_reading(reading, loaded)
    return reading


def _own_threshold(loaded: LoadedPolicy) -> Threshold | None:
    """The one cut of `score` in the policy's `decision`, if it reads the model in no other way."""
    decision = loaded.decision if ("decision", 0) in loaded.program.definitions or loaded.rules else None
    outputs = {part for part in sx.walk(decision or sx.TRUE) if isinstance(part, sx.Output)}
    return score_threshold(decision) if outputs == {sx.SCORE} else None


def _scored_class(scorer: ModelScorer) -> int:
    """The position of the favourable class."""
    classes = scorer.model.reading.classes
    favoured = scorer.model.reading.favourable or ()
    if len(favoured) != 1 or len(classes) != 2:
        raise Unreadable("a model that does not have one favourable class of two")
    return classes.index(favoured[0])


def _read_trained(
    loaded: LoadedPolicy, scorer: ModelScorer, axes_for: AxesFor, with_unseen: bool
) -> tuple[ReadForm, dict[str, Any]]:
    """The form, and the fields of `ProofModel` that say how the outputs follow from it."""
    outputs = scorer.model.reading
    gives_values = outputs.gives in ("values", None)
    scored_class = 1 if gives_values else _scored_class(scorer)
    threshold = None if gives_values else _own_threshold(loaded)
    if threshold and outputs.score_is_decision:
        raise Unreadable("a cut of the `score` of a model that has no probabilities")
    cut = ResponseCut("chance", threshold.cut, scored_class, threshold.is_strict) if threshold else None
    try:
        read = read_trained(scorer.for_made_up_rows, loaded.rows.table, axes_for, cut, with_unseen)
    except SeveralSpellings as ambiguity:
        raise Unreadable(f"a model that gets {several_spellings(loaded, ambiguity.column)}") from None
    response = read.response
    if gives_values:
        if not response.is_regression:
            raise Unreadable("a model whose values do not follow from its sum")
        return read, {"scales": {sx.Output(name): Scale(response) for name in outputs.names}}
    if response.is_regression:
        raise Unreadable(f"a regressor whose values are taken as {outputs.gives}")
    scales: dict[sx.Expr, Scale] = {}
    if response.has_chances and not outputs.score_is_decision:
        scales[sx.SCORE] = Scale(response, is_mirrored=not scored_class)
    if scales and not outputs.predicts_class:
        logits = Response("identity", shift=response.shift)
        scales[PREDICTION] = Scale(logits if outputs.gives == "logits" else response)
    classes = outputs.classes if scored_class else outputs.classes[::-1]
    return read, {
        "cut_at_zero": cut_at(sx.SCORE, threshold) if threshold else ACCEPTED,
        "is_rising": bool(scored_class),
        "scales": scales,
        "classes": classes if outputs.predicts_class else (),
    }


def _read_rules(
    loaded: LoadedPolicy, scorer: RuleScorer, axes: Sequence[Axis]
) -> tuple[ReadForm, dict[str, Any]]:
    """The same for rules: as a linear form if they are one equation, and otherwise as trees."""
    if equation := equated_score(scorer.rules):
        form = equation_form(equation, axes, least_error=_SOLVER_ROUNDING).shifted(-0.5, 0.0)
        read = ReadForm(form, Response("mean", reach=0.5), limits=equation_limits(form))
        return read, {"scales": {sx.SCORE: Scale(read.response)}}
    threshold = _own_threshold(loaded) or Threshold(0.5, is_strict=False)
    ensemble, line = rule_ensemble(scorer.rules, axes, Fraction(repr(threshold.cut)), threshold.is_strict)
    outputs: dict[str, Any] = {"cut_at_zero": cut_at(sx.SCORE, threshold)}
    if line is None:
        return ReadForm(ensemble, Response("none")), outputs
    response = Response("mean", reach=line.steepness / 2, shift=line.at_a_half, is_exact=True)
    return ReadForm(ensemble, response), outputs | {"scales": {sx.SCORE: Scale(response)}}


def _precise_limits(form: Form, table: Table) -> dict[str, float]:
    """For a linear model: limits within which no term adds much rounding, if they are far past the data.

    Huge terms that cancel would otherwise let rounding move the score by any amount.
    """
    limits = {}
    for term in form.terms if isinstance(form, LinearForm) else ():
        axis = term.axis
        if axis.values is not None or math.isfinite(axis.high - axis.low):
            continue
        # Below its last top, a feature is constant.
        lowest = max(axis.low, math.nextafter(term.tops.max(initial=-math.inf), math.inf))
        ends = [own.clip(lowest, axis.high) for own in (-_POWERS, _POWERS)]
        is_precise = np.maximum(*(term.errors(own, own) for own in ends)) <= _MOST_ROUNDING
        limit = float(_POWERS[is_precise].max(initial=0))
        largest = table.column(axis.name).cast(pl.Float64).abs().fill_null(0).to_numpy().max(initial=1)
        if limit >= _PAST_THE_DATA * largest and not is_precise[-1]:
            limits[axis.name] = limit
    return limits


def read_for_claim(claim: sx.Expr, loaded: LoadedPolicy, with_unseen: bool = True) -> ProofModel:
    """The model over the columns that a claim reads too. Raises `Unreadable`."""
    if loaded.askable is None:
        raise Unreadable("a claim that is about no model")
    nodes = [part for part in sx.walk(claim) if isinstance(part, sx.DependsOn)]
    outcomes = [compared_outcome(node, loaded) for node in nodes]
    read = sx.And((claim, *outcomes))
    _check_provable(read)
    changed = sx.columns_read(sx.And(tuple(nodes)))
    reading = read_model(loaded, sx.columns_read(read), changed, with_unseen, claim)
    reading = reading.precise if needs_precision(claim, reading, loaded) else reading
    reading.check_within_limits([read])
    return reading


def read_for_question(
    node: sx.DependsOn, attributes: Sequence[str], loaded: LoadedPolicy, with_unseen: bool = True
) -> ProofModel:
    """The model for a `depends_on`, of whose columns these attributes can matter. Raises `Unreadable`."""
    outcome = compared_outcome(node, loaded)
    _check_provable(outcome)
    reading = read_model(loaded, [*attributes, *sx.columns_read(outcome)], attributes, with_unseen, node)
    reading.check_within_limits([outcome])
    for cut in cuts_in(reading.cuts.plain(outcome)):
        reading.level(cut)
    return reading


def _check_provable(formula: sx.Expr) -> None:
    for part in sx.walk(formula):
        if isinstance(part, sx.Call) and part.function not in _PROVABLE_CALLS:
            raise Unreadable(f"a claim that uses `{part.function}`")
        if isinstance(part, sx.Measure | sx.Comprehension):
            raise Unreadable(f"a `decision` that uses the measure `{show(part)}`")


def needs_precision(claim: sx.Expr, reading: ProofModel, loaded: LoadedPolicy) -> bool:
    """Whether a claim is about how far apart the sums of two inputs can be, and not only about one cut."""
    nodes = [part for part in sx.walk(claim) if isinstance(part, sx.DependsOn)]
    if any(node.by or node.is_directed for node in nodes):
        return True
    formula = sx.And((claim, *(compared_outcome(node, loaded) for node in nodes)))
    return bool(nodes) and len(cuts_in(reading.cuts.plain(formula))) > 1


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
