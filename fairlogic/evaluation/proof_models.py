"""A policy's model in its neutral form over its possible inputs, and claims as obligations on it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from fairlogic.data.domains import MOST_LISTED, Domain, Range, Values, separate_tests
from fairlogic.evaluation.agreement import confirm_reading
from fairlogic.evaluation.asking import flipping_outcome
from fairlogic.evaluation.blanks import Blanks, present
from fairlogic.evaluation.spelled_inputs import several_spellings
from fairlogic.forms.base import Axis, Obligation, Unreadable
from fairlogic.forms.conditions import cuts_for
from fairlogic.forms.ensembles import Ensemble
from fairlogic.forms.rule_ensembles import rule_ensemble
from fairlogic.language import syntax as sx
from fairlogic.language.connectives import map_tests, negation_normal_form, tests_in
from fairlogic.language.printer import column_name
from fairlogic.language.threshold import ACCEPTED, score_threshold, with_acceptance
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.scorers import ModelScorer, RuleScorer
from fairlogic.predictors.asking import Determinism
from fairlogic.predictors.libraries.scikit_learn.wrappers import parts_of
from fairlogic.predictors.reading.read_forms import Neutral, ReadForm, SeveralSpellings, read_trained
from fairlogic.predictors.reading.responses import Response, ResponseCut
from fairlogic.runtime.arrays import Flags, Floats

# A reading is confirmed against the model at each threshold, so the lines of a policy share it.
_READINGS: WeakKeyDictionary[LoadedPolicy, dict[object, ProofModel]] = WeakKeyDictionary()
_MOST_WAYS = 64
_PROVABLE_CALLS = ("missing", "default", "case", "abs", "min", "max")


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
    blanks: Blanks = field(default_factory=Blanks)
    # By column, the size of number up to which the model's arithmetic surely does not overflow.
    limits: Mapping[str, float] = field(default_factory=dict)

    def formulas(self) -> list[sx.Expr]:
        """The inputs that a proof covers, as `assume` would say it."""
        blank = (axis for axis in self.neutral.axes if axis.name in self.changed and _may_be_missing(axis))
        formulas = [
            *(formula for axis in self.neutral.axes for formula in _described(axis)),
            *(sx.Not(sx.missing(sx.Column(axis.name, backticks=False))) for axis in blank),
            *self.domain.constraints,
            *self._within_limits,
        ]
        return list(dict.fromkeys(formulas))

    @property
    def _within_limits(self) -> list[sx.Expr]:
        return [
            sx.compare(sx.Call("abs", (sx.Column(name, backticks=False),)), "<=", sx.number(limit))
            for name, limit in self.limits.items()
        ]

    def check_within_limits(self, formulas: Sequence[sx.Expr]) -> None:
        """Raise `Unreadable` if these formulas ask about numbers that proofs leave out."""
        for axis in (axis for axis in self.neutral.axes if axis.name in self.limits):
            ends = np.append(cuts_for(formulas, axis.name), [axis.low, axis.high])
            if (np.abs(ends[np.isfinite(ends)]) > (limit := self.limits[axis.name])).any():
                name = column_name(axis.name)
                raise Unreadable(f"a linear model for {name} past {limit:g}, where its sum may overflow")

    def without_blanks(self, names: Sequence[str]) -> ProofModel:
        """The model for the inputs that have these columns. Its proofs hold of those inputs here too."""
        return replace(self, neutral=self.neutral.without_blanks(names))

    def has(self, rows: pl.DataFrame, changed: Sequence[str]) -> Flags:
        """Which rows are among those inputs. A `changed` column may hold any value, but must hold one."""
        is_inside = Domain({}, (*self.domain.constraints, *self._within_limits)).allows(rows)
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

    def obligations(self, claim: sx.Expr) -> list[Obligation]:
        """One for each way in which the claim could be false. Raises `Unreadable`."""
        known = present(_essential(negation_normal_form(claim, False)))
        return [self._obligation([*way, known]) for way in self._ways_to_break(claim)]

    def obligations_if_unknown(self, claim: sx.Expr) -> list[Obligation]:
        """One for each way in which an unknown test could keep the claim from being true."""
        absent = {axis.name for axis in self.neutral.axes if _may_be_missing(axis)} - set(self.changed)
        found = []
        for way in self._ways_to_break(false_if_unknown(claim)):
            stated = separate_tests(sx.all_of(way))
            lacking = {name for name in absent if present([name]) not in stated}
            unknowns = [
                sx.missing(test)
                for test in _column_tests(claim)
                if lacking.intersection(_needed(test)) or _computes(test)
            ]
            if unknowns:
                some_unknown = sx.Or(tuple(unknowns)) if len(unknowns) > 1 else unknowns[0]
                found.append(self._obligation([*way, some_unknown, present(self.changed)]))
        return found

    def unknown_without(self, formula: sx.Expr) -> list[str]:
        """The columns that may be blank, and can then make a formula unknown."""
        return [name for name in _needed(formula) if name in self.blanks.names]

    def _ways_to_break(self, claim: sx.Expr) -> list[list[sx.Expr]]:
        # Parts about columns stay as they were written, since stored proofs close boxes by those premises.
        claim = sx.substitute(claim, {self.decision: ACCEPTED})
        return _ways_to_hold(negation_normal_form(claim, False, _is_about_columns))

    def _obligation(self, literals: Sequence[sx.Expr]) -> Obligation:
        """That no input meets all the literals."""
        tests = sx.all_of(filter(_is_about_columns, literals))
        premise = sx.all_of(separate_tests(tests))
        if changes := [part for part in literals if isinstance(part, sx.DependsOn) and not part.by]:
            return self.steady(sx.columns_read(changes[0]), premise)
        if ACCEPTED in literals or sx.Not(ACCEPTED) in literals:
            forbidden = self.favourable if ACCEPTED in literals else 1 - self.favourable
            return Obligation(premise, (), forbidden, self._assumptions)
        raise Unreadable("a claim that is about neither `decision` nor a plain `depends_on`")

    def steady(self, changed: Sequence[str], premise: sx.Expr = sx.TRUE) -> Obligation:
        """Neither input lacks a changed value."""
        place = {axis.name: axis for axis in self.neutral.axes}
        has_values = present(name for name in changed if _may_be_missing(place[name]))
        own = sx.all_of(
            part for part in separate_tests(premise) if part not in sx.conjuncts(present(changed))
        )
        return Obligation(own, tuple(changed), None, [*self._assumptions, *sx.conjuncts(has_values)])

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


def false_if_unknown(claim: sx.Expr) -> sx.Expr:
    """The claim with each unknown test of columns counted against it, so that it is true or false."""

    def against(test: sx.Expr, helps: bool) -> sx.Expr:
        if not _column_tests(test):
            return test
        return sx.And((test, sx.Not(sx.missing(test)))) if helps else sx.Or((test, sx.missing(test)))

    return map_tests(claim, against)


def _is_about_columns(formula: sx.Expr) -> bool:
    return not sx.contains(formula, (sx.Output, sx.DependsOn))


def _column_tests(formula: sx.Expr) -> list[sx.Expr]:
    """The tests that are about columns alone, and can be unknown."""
    return [test for test in tests_in(formula) if _needed(test) and _is_about_columns(test)]


def _computes(test: sx.Expr) -> bool:
    """Whether a test may be unknown although its columns are not."""
    return any(isinstance(part, sx.Arithmetic) or sx.is_call(part, "case") for part in sx.walk(test))


def _may_be_missing(axis: Axis) -> bool:
    return axis.may_be_missing if axis.values is None else axis.values.has_nulls()


def _needed(formula: sx.Expr) -> list[str]:
    """The columns without which the formula may be unknown."""
    return sx.columns_read(
        sx.rewrite(formula, lambda p: sx.TRUE if isinstance(p, sx.Call) and p.function == "missing" else None)
    )


def _essential(formula: sx.Expr) -> list[str]:
    """The columns without which a formula in negation normal form cannot be true."""
    if isinstance(formula, sx.And | sx.Or):
        parts = list(map(_essential, formula.operands))
        names = dict.fromkeys(name for part in parts for name in part)
        return [name for name in names if isinstance(formula, sx.And) or all(name in part for part in parts)]
    return sx.columns_read(
        sx.rewrite(formula, lambda p: sx.TRUE if sx.is_call(p, "missing", "default", "case") else None)
    )


def _ways_to_hold(formula: sx.Expr) -> list[list[sx.Expr]]:
    """Conjunctions of which one is true whenever a formula in negation normal form is."""
    if _is_about_columns(formula) or not isinstance(formula, sx.And | sx.Or):
        return [list(sx.conjuncts(formula))]
    parts = list(map(_ways_to_hold, formula.operands))
    if isinstance(formula, sx.Or):
        return [way for ways in parts for way in ways]
    joined: list[list[sx.Expr]] = [[]]
    for ways in parts:
        # Passing over an operand only leaves more inputs to be proved.
        if len(joined) * len(ways) <= _MOST_WAYS:
            joined = [one + other for one in joined for other in ways]
    return joined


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

    favourable = int(side == ACCEPTED)
    scored_class = None
    if isinstance(scorer, ModelScorer):
        classes = scorer.model.reading.classes
        favoured = scorer.model.reading.favourable or ()
        if len(favoured) != 1 or len(classes) != 2:
            raise Unreadable("a model that does not have one favourable class of two")
        scored_class = classes.index(favoured[0])
        cut = ResponseCut("chance", threshold.cut, scored_class, threshold.is_strict) if threshold else None
        if cut and scorer.model.reading.score_is_decision:
            raise Unreadable("a cut of the `score` of a model that has no probabilities")
        try:
            read = read_trained(scorer.for_made_up_rows, table, axes_for, cut, with_unseen)
        except SeveralSpellings as ambiguity:
            raise Unreadable(f"a model that gets {several_spellings(loaded, ambiguity.column)}") from None
        favourable = favourable if scored_class else 1 - favourable
    elif not isinstance(scorer, RuleScorer):
        raise Unreadable("this kind of model")
    elif threshold:
        ensemble = rule_ensemble(
            scorer.rules, axes_for({}), Fraction(repr(threshold.cut)), threshold.is_strict
        )
        read = ReadForm(ensemble, Response("none"))
    else:
        raise Unreadable("rules whose `decision` is no cut of `score`")
    domain = replace(domain, constraints=(*domain.constraints, *read.answered))
    reading = ProofModel(
        read.neutral, read.response, decision, favourable, domain, scored_class, changed, blanks, read.limits
    )
    reading.check_within_limits(domain.constraints)
    confirm_reading(reading, loaded)
    return reading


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
        ensemble = read_model(loaded, names, names, with_unseen=False).neutral if ranges else None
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
