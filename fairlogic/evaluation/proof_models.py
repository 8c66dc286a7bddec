"""A policy's model in its neutral form over its possible inputs, and claims as obligations on it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from fairlogic.data.domains import MOST_LISTED, Domain, Range, Values
from fairlogic.evaluation.agreement import confirm_reading
from fairlogic.language import syntax as sx
from fairlogic.language.threshold import ACCEPTED, score_threshold, with_acceptance
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.scorers import ModelScorer, RuleScorer
from fairlogic.predictors.ensembles.neutral import Axis, Ensemble, Obligation, Unreadable
from fairlogic.predictors.ensembles.reading import Neutral, Reading, read_trained
from fairlogic.predictors.ensembles.responses import Cut, Response
from fairlogic.predictors.ensembles.rules import rule_ensemble
from fairlogic.predictors.ensembles.wrappers import parts_of
from fairlogic.predictors.steadiness import Steadiness
from fairlogic.runtime.arrays import Flags, Floats

# A reading is confirmed against the model at each threshold, so the lines of a policy share it.
_READINGS: WeakKeyDictionary[LoadedPolicy, dict[object, ProofModel]] = WeakKeyDictionary()
_PROVABLE_CALLS = ("missing", "default", "abs", "min", "max")


@dataclass(frozen=True, eq=False)
class ProofModel:
    """`decision` holds exactly when `neutral` gives the class `favourable`."""

    neutral: Neutral
    response: Response
    decision: sx.Expr
    favourable: int
    domain: Domain
    # The class of `neutral` whose probability is `score`. None for rules.
    scored_class: int | None = None
    # The columns that a pair of inputs may differ in. Neither lacks them.
    changed: Sequence[str] = ()

    def formulas(self) -> list[sx.Expr]:
        """The inputs that a proof covers, as `assume` would say it."""
        blank = (axis for axis in self.neutral.axes if axis.name in self.changed and _may_be_missing(axis))
        return [
            *(formula for axis in self.neutral.axes for formula in _described(axis)),
            *(sx.Not(sx.missing(sx.Column(axis.name, backticks=False))) for axis in blank),
            *self.domain.constraints,
        ]

    def has(self, rows: pl.DataFrame, changed: Sequence[str]) -> Flags:
        """Which rows are among those inputs. A `changed` column may hold any value, but must hold one."""
        is_inside = self.domain.allows(rows)
        for name in changed:
            is_inside &= rows.get_column(name).is_not_null().to_numpy()
        for axis in (axis for axis in self.neutral.axes if axis.name not in changed):
            cells = rows.get_column(axis.name)
            if axis.values is not None:
                known = set(axis.values.to_list())
                is_inside &= np.array([cell in known for cell in cells.to_list()], bool)
            else:
                x = cells.cast(pl.Float64).to_numpy()
                is_inside &= np.isnan(x) | (
                    (axis.low <= x) & (x <= axis.high) & ((x % 1 == 0) | (not axis.is_whole))
                )
        return is_inside

    def obligations(self, claim: sx.Expr) -> list[Obligation] | None:
        """None if some way of breaking the claim is about neither `decision` nor a plain `depends_on`."""
        known = [sx.Not(sx.missing(sx.Column(name))) for name in _essential(claim, False)]
        found = []
        for literals in _ways_to_break(sx.substitute(claim, {self.decision: ACCEPTED}), False):
            premise = sx.all_of(
                [*(part for part in literals if not sx.contains(part, (sx.Output, sx.DependsOn))), *known]
            )
            if changes := [part for part in literals if isinstance(part, sx.DependsOn) and not part.by]:
                found.append(self.steady(sx.columns_read(changes[0]), premise))
            elif ACCEPTED in literals or sx.Not(ACCEPTED) in literals:
                forbidden = self.favourable if ACCEPTED in literals else 1 - self.favourable
                found.append(Obligation(premise, (), forbidden, self._assumptions))
            else:
                return None
        return found

    def steady(self, changed: Sequence[str], premise: sx.Expr = sx.TRUE) -> Obligation:
        """Neither input lacks a changed value."""
        place = {axis.name: axis for axis in self.neutral.axes}
        present = [
            sx.Not(sx.Call("missing", (sx.Column(name),))) for name in changed if _may_be_missing(place[name])
        ]
        own = sx.all_of(part for part in sx.conjuncts(premise) if not _is_presence(part, changed))
        return Obligation(own, tuple(changed), None, [*self._assumptions, *present])

    @property
    def _assumptions(self) -> list[sx.Expr]:
        """One that is unknown for an input does not rule it out."""
        absent = {axis.name for axis in self.neutral.axes if _may_be_missing(axis)}
        return [
            sx.Or(
                (
                    formula,
                    *(sx.Call("missing", (sx.Column(name),)) for name in _needed(formula) if name in absent),
                )
            )
            for formula in self.domain.constraints
        ]


def _is_presence(test: sx.Expr, names: Sequence[str]) -> bool:
    return any(test == sx.Not(sx.Call("missing", (sx.Column(name),))) for name in names)


def _may_be_missing(axis: Axis) -> bool:
    return axis.may_be_missing if axis.values is None else axis.values.has_nulls()


def _needed(formula: sx.Expr) -> list[str]:
    """The columns without which the formula may be unknown."""
    return sx.columns_read(
        sx.rewrite(formula, lambda p: sx.TRUE if isinstance(p, sx.Call) and p.function == "missing" else None)
    )


def _essential(formula: sx.Expr, truth: bool) -> list[str]:
    """The columns without which the formula cannot have this truth."""
    match formula:
        case sx.Not(operand):
            return _essential(operand, not truth)
        case sx.Implies(body, head):
            return _essential(sx.Or((sx.Not(body), head)), truth)
        case sx.And(operands) | sx.Or(operands):
            parts = [_essential(operand, truth) for operand in operands]
            names = dict.fromkeys(name for part in parts for name in part)
            needs_every_part = isinstance(formula, sx.And) == truth
            return [name for name in names if needs_every_part or all(name in part for part in parts)]
    return sx.columns_read(
        sx.rewrite(formula, lambda p: sx.TRUE if sx.is_call(p, "missing", "default") else None)
    )


def _ways_to_break(formula: sx.Expr, truth: bool) -> list[list[sx.Expr]]:
    """Conjunctions of which one holds whenever the formula has this truth. Parts about columns stay whole."""
    if sx.contains(formula, (sx.Output, sx.DependsOn)):
        match formula:
            case sx.Not(operand):
                return _ways_to_break(operand, not truth)
            case sx.Implies(body, head):
                return _ways_to_break(sx.Or((sx.Not(body), head)), truth)
            case sx.And(operands) | sx.Or(operands):
                parts = [_ways_to_break(operand, truth) for operand in operands]
                if isinstance(formula, sx.Or) == truth:
                    return [way for ways in parts for way in ways]
                joined: list[list[sx.Expr]] = [[]]
                for ways in parts:
                    joined = (
                        [one + other for one in joined for other in ways]
                        if len(joined) * len(ways) <= 64
                        else joined
                    )
                return joined
    return [list(sx.conjuncts(formula)) if truth else [sx.Not(formula)]]


def _described(axis: Axis) -> Iterator[sx.Expr]:
    column = sx.Column(axis.name, backticks=False)
    if axis.values is not None and axis.values.count():
        yield sx.InSet(column, tuple(map(sx.literal, axis.values.drop_nulls().to_list())))
    elif math.isfinite(axis.low) and math.isfinite(axis.high):
        yield sx.InRange(column, sx.number(axis.low), sx.number(axis.high), axis.is_whole)
    else:
        yield from (
            sx.compare(column, s, sx.number(end))
            for s, end in ((">=", axis.low), ("<=", axis.high))
            if math.isfinite(end)
        )
    if not _may_be_missing(axis):
        yield sx.Not(sx.Call("missing", (column,)))


def read_model(loaded: LoadedPolicy, also: Sequence[str], changed: Sequence[str]) -> ProofModel:
    """The model as proofs read it, over its inputs and the columns `also`. Raises `Unreadable`."""
    others = tuple(
        dict.fromkeys(name for name in also if name not in loaded.require_scorer("a proof").inputs)
    )
    key = others, tuple(changed)
    readings = _READINGS.setdefault(loaded, {})
    if key not in readings:
        readings[key] = _read_model(loaded, others, changed)
    return readings[key]


def _read_model(loaded: LoadedPolicy, also: Sequence[str], changed: Sequence[str]) -> ProofModel:
    scorer = loaded.require_scorer("a proof")
    table = loaded.rows.table
    if scorer.steadiness is not Steadiness.STEADY:
        raise Unreadable("a model whose answer to a row is not decided by that row alone")
    decision = loaded.formula(sx.Name("decision"))
    domain = loaded.domain([*scorer.inputs, *also], changed)
    threshold = score_threshold(decision)
    side = with_acceptance(decision, threshold)
    if side not in (ACCEPTED, sx.Not(ACCEPTED)):
        raise Unreadable("a `decision` that is neither the model's own nor a cut of `score`")

    def axes_for(known: Mapping[str, Sequence[Any]]) -> list[Axis]:
        return [
            _axis(name, extent, table.columns([name]).to_series(), known.get(name))
            for name, extent in domain.columns.items()
        ]

    favourable = int(side == ACCEPTED)
    scored_class = None
    if isinstance(scorer, ModelScorer):
        classes = scorer.model.reading.classes
        if len(loaded.favourable) != 1 or len(classes) != 2:
            # What the model itself is refused for says more.
            parts_of(scorer.model.predictor)
            raise Unreadable("a model that does not have one favourable class of two")
        scored_class = classes.index(loaded.favourable[0])
        cut = Cut("chance", threshold.cut, scored_class, threshold.is_strict) if threshold else None
        if cut and scorer.model.reading.score_is_decision:
            raise Unreadable("a cut of the `score` of a model that has no probabilities")
        read = read_trained(scorer.for_made_up_rows, table, axes_for, cut)
        favourable = favourable if scored_class else 1 - favourable
    elif not isinstance(scorer, RuleScorer):
        raise Unreadable("this kind of model")
    elif threshold:
        ensemble = rule_ensemble(
            scorer.rules, axes_for({}), Fraction(repr(threshold.cut)), threshold.is_strict
        )
        read = Reading(ensemble, Response("none"))
    else:
        raise Unreadable("rules whose `decision` is no cut of `score`")
    domain = replace(domain, constraints=(*domain.constraints, *read.answered))
    reading = ProofModel(read.neutral, read.response, decision, favourable, domain, scored_class, changed)
    confirm_reading(reading, loaded)
    return reading


def proof_obligations(claim: sx.Expr, loaded: LoadedPolicy) -> tuple[ProofModel, list[Obligation]]:
    """Raises `Unreadable`."""
    if loaded.scorer is None:
        raise Unreadable("a claim that is about no model")
    for part in sx.walk(claim):
        if isinstance(part, sx.Call) and part.function not in _PROVABLE_CALLS:
            raise Unreadable(f"a claim that uses `{part.function}`")
    changed = [
        name for part in sx.walk(claim) if isinstance(part, sx.DependsOn) for name in sx.columns_read(part)
    ]
    reading = read_model(loaded, sx.columns_read(claim), changed)
    if (obligations := reading.obligations(claim)) is None:
        raise Unreadable("a claim that is about neither `decision` nor a plain `depends_on`")
    return reading, obligations


def _axis(name: str, extent: Range | Values, cells: pl.Series, known: Sequence[Any] | None) -> Axis:
    """A number that `assume` does not bound may be any real.

    Categories are the data's and the model's own.
    """
    if isinstance(extent, Range) and known is None:
        return Axis(name, None, *extent.stated, extent.is_stated_whole, cells.has_nulls())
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
    return Axis(name, values.extend_constant(None, int(cells.has_nulls() or not len(values))))


def telling_values(loaded: LoadedPolicy, names: Sequence[str], domain: Domain) -> dict[str, Floats]:
    """For ranges that a tree model cuts: a value from each stretch that it treats alike."""
    ranges = {name: extent for name in names if isinstance(extent := domain.columns[name], Range)}
    try:
        ensemble = read_model(loaded, names, names).neutral if ranges else None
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
