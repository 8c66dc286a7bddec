"""A policy's model in its form over its possible inputs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.domains import Domain
from fairlogic.evaluation.proving.blanks import Blanks, present
from fairlogic.evaluation.proving.cuts import CutReader, threshold_of
from fairlogic.evaluation.proving.scales import Level, Scale
from fairlogic.evaluation.proving.table import Checker, system_for
from fairlogic.evaluation.proving.unknowns import where_unknown
from fairlogic.forms.base import Axis, Form, Obligation, Unreadable, Window
from fairlogic.forms.conditions import cuts_for
from fairlogic.language import syntax as sx
from fairlogic.language.printer import column_name, show
from fairlogic.predictors.reading.probing import LARGEST_TRIED
from fairlogic.provers.base import Prover
from fairlogic.runtime.arrays import Flags
from fairlogic.runtime.context import RunContext

_NEVER_OVERFLOWS = 1e30


@dataclass(frozen=True, eq=False, kw_only=True)
class ProofModel:
    """A model's form, and how its outputs follow from that form's sum."""

    form: Form
    domain: Domain
    # The plain cut that turns exactly where the sum passes 0, and whether it is true above. Values have none.
    cut_at_zero: sx.Expr = sx.FALSE
    is_rising: bool = True
    # For each output that is a number, and follows from the sum.
    scales: Mapping[sx.Expr, Scale] = field(default_factory=dict)
    # The classes that `prediction` gives where the model's own decision is false, and where it is true.
    classes: Sequence[Any] = ()
    # What the policy has typed in place of a model.
    equation: sx.Expr | None = None
    # The columns that a pair of inputs may differ in. Neither lacks them.
    changed: Sequence[str] = ()
    blanks: Blanks = field(default_factory=Blanks)
    # By column, the size of number up to which the model's arithmetic surely does not overflow.
    limits: Mapping[str, float] = field(default_factory=dict)
    # By column, a size of number up to which the rounding of a sum has a useful bound.
    precise_limits: Mapping[str, float] = field(default_factory=dict)
    # Whether obligations assume the `limits`, as any bound on a difference of sums needs.
    is_precise: bool = False

    def prover(self, obligation: Obligation, context: RunContext) -> Prover:
        """The searches for one obligation."""
        return system_for(self.form).prover(self.form, obligation, context)

    @cached_property
    def checker(self) -> Checker:
        """What judges its proofs."""
        return system_for(self.form).checker(self.form)

    @cached_property
    def cuts(self) -> CutReader:
        """What writes the tests of its outputs as plain cuts."""
        ends = {output: scale.ends for output, scale in self.scales.items()}
        # Rules may have no scale, and still one cut of their score.
        if isinstance(self.cut_at_zero, sx.Compare):
            ends.setdefault(sx.SCORE, (0.0, 1.0))
        return CutReader(ends, lambda test: self.where_unknown(test) != sx.FALSE, self.classes, self.equation)

    def level(self, cut: sx.Expr) -> Level:
        """Where a plain cut falls among the sums. Raises `Unreadable`."""
        if cut == self.cut_at_zero:
            return Level(0.0, 0.0, self.is_rising)
        output, threshold = threshold_of(cut)
        if output not in self.scales:
            raise Unreadable(f"`{show(cut)}` beside `{show(self.cut_at_zero)}`, for this model")
        return self.scales[output].level(threshold)

    @cached_property
    def precise(self) -> ProofModel:
        """The model over numbers that are small enough for differences of sums to be bounded."""
        if not self.precise_limits:
            return self
        return replace(
            self, limits={**self.limits, **self.precise_limits}, precise_limits={}, is_precise=True
        )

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
                raise Unreadable(f"this model for {name} past {limit:g}, where its sum may overflow or round")

    def without_blanks(self, names: Sequence[str]) -> ProofModel:
        """The model for the inputs that have these columns. Its proofs hold of those inputs here too."""
        return replace(self, form=self.form.without_blanks(names))

    def allows(self, rows: pl.DataFrame) -> Flags:
        """Which rows meet the assumptions, and are within the limits."""
        return Domain({}, (*self.domain.constraints, *self._within_limits)).allows(rows)

    def can_ask(self, inputs: pl.DataFrame) -> Flags:
        """Which of some made-up inputs are allowed, and have no number that is too large to be tried."""
        reals = [column.to_numpy() for column in inputs if column.dtype == pl.Float64]
        return np.asarray(self.allows(inputs) & ~np.any(np.abs(reals) > LARGEST_TRIED, axis=0))

    def has(self, rows: pl.DataFrame, changed: Sequence[str]) -> Flags:
        """Which rows are among those inputs. A `changed` column may hold any value, but must hold one."""
        is_inside = self.allows(rows)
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

    @cached_property
    def blank(self) -> frozenset[str]:
        """The columns that some input lacks."""
        return frozenset(axis.name for axis in self.form.axes if _may_be_missing(axis))

    def where_unknown(self, test: sx.Expr) -> sx.Expr:
        """A formula that holds wherever a test of columns is unknown."""
        unbounded = [
            axis.name
            for axis in self.form.axes
            if axis.values is None
            and axis.name not in self.limits
            and max(-axis.low, axis.high) > _NEVER_OVERFLOWS
        ]
        return where_unknown(test, self.blank.difference(self.changed), unbounded)

    def flip(self, changed: Sequence[str], cut: sx.Expr) -> Obligation:
        """That changing these columns takes no input across a cut."""
        low, high, _ = self.level(cut)
        windows = Window(above=low), Window(up_to=high)
        return Obligation(changed=tuple(changed), assumptions=self.assumptions(changed), windows=windows)

    def assumptions(self, changed: Sequence[str] = ()) -> tuple[sx.Expr, ...]:
        """What both inputs meet. An unknown assumption rules nothing out. No changed value is blank."""
        limits = [
            sx.Compare((sx.number(-limit), sx.Column(name), sx.number(limit)), ("<=", "<="))
            for name, limit in self.limits.items()
            if self.is_precise
        ]
        has_values = sx.conjuncts(present(name for name in changed if name in self.blank))
        return (*map(self._or_unknown, [*self.domain.constraints, *limits]), *has_values)

    def _or_unknown(self, formula: sx.Expr) -> sx.Expr:
        needed = sx.rewrite(formula, lambda part: sx.TRUE if sx.is_call(part, "missing") else None)
        blanks = (sx.missing(sx.Column(name)) for name in sx.columns_read(needed) if name in self.blank)
        return sx.Or((formula, *blanks))


def _may_be_missing(axis: Axis) -> bool:
    return axis.may_be_missing if axis.values is None else axis.values.has_nulls()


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
