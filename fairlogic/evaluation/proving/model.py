"""A policy's model in its form over its possible inputs, and claims as obligations on it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from fairlogic.data.domains import Domain, separate_tests
from fairlogic.evaluation.proving.blanks import Blanks, present
from fairlogic.evaluation.proving.table import Checker, system_for
from fairlogic.forms.base import Axis, Form, Obligation, Unreadable
from fairlogic.forms.conditions import cuts_for
from fairlogic.language import syntax as sx
from fairlogic.language.connectives import map_tests, negation_normal_form, tests_in
from fairlogic.language.printer import column_name
from fairlogic.language.threshold import ACCEPTED
from fairlogic.predictors.reading.responses import Response
from fairlogic.provers.base import Prover
from fairlogic.runtime.arrays import Flags
from fairlogic.runtime.context import RunContext

_MOST_WAYS = 64


@dataclass(frozen=True, eq=False)
class ProofModel:
    """`decision` holds exactly when `form` gives the class `favourable`."""

    form: Form
    response: Response
    decision: sx.Expr
    favourable: int
    domain: Domain
    # The class of `form` whose probability is `score`. None for rules.
    scored_class: int | None = None
    # The columns that a pair of inputs may differ in. Neither lacks them.
    changed: Sequence[str] = ()
    blanks: Blanks = field(default_factory=Blanks)
    # By column, the size of number up to which the model's arithmetic surely does not overflow.
    limits: Mapping[str, float] = field(default_factory=dict)

    def prover(self, obligation: Obligation, context: RunContext) -> Prover:
        """The searches for one obligation."""
        return system_for(self.form).prover(self.form, obligation, context)

    def checker(self, obligations: Sequence[Obligation]) -> Checker:
        """A checker for obligations that differ only in their premise."""
        return system_for(self.form).checker(self.form, obligations)

    def formulas(self) -> list[sx.Expr]:
        """The inputs that a proof covers, as `assume` would say it."""
        blank = (axis for axis in self.form.axes if axis.name in self.changed and _may_be_missing(axis))
        formulas = [
            *(formula for axis in self.form.axes for formula in _described(axis)),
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
        for axis in (axis for axis in self.form.axes if axis.name in self.limits):
            ends = np.append(cuts_for(formulas, axis.name), [axis.low, axis.high])
            if (np.abs(ends[np.isfinite(ends)]) > (limit := self.limits[axis.name])).any():
                name = column_name(axis.name)
                raise Unreadable(f"a linear model for {name} past {limit:g}, where its sum may overflow")

    def without_blanks(self, names: Sequence[str]) -> ProofModel:
        """The model for the inputs that have these columns. Its proofs hold of those inputs here too."""
        return replace(self, form=self.form.without_blanks(names))

    def has(self, rows: pl.DataFrame, changed: Sequence[str]) -> Flags:
        """Which rows are among those inputs. A `changed` column may hold any value, but must hold one."""
        is_inside = Domain({}, (*self.domain.constraints, *self._within_limits)).allows(rows)
        for name in changed:
            is_inside &= rows.get_column(name).is_not_null().to_numpy()
        for axis in (axis for axis in self.form.axes if axis.name not in changed):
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
        absent = {axis.name for axis in self.form.axes if _may_be_missing(axis)} - set(self.changed)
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
        place = {axis.name: axis for axis in self.form.axes}
        has_values = present(name for name in changed if _may_be_missing(place[name]))
        own = sx.all_of(
            part for part in separate_tests(premise) if part not in sx.conjuncts(present(changed))
        )
        return Obligation(own, tuple(changed), None, [*self._assumptions, *sx.conjuncts(has_values)])

    @property
    def _assumptions(self) -> list[sx.Expr]:
        """One that is unknown for an input does not rule it out."""
        absent = {axis.name for axis in self.form.axes if _may_be_missing(axis)}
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
