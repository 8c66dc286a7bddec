"""Bands of scores: where a decision turns, and how the scores near to that are written."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import polars as pl

from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.evaluation.asking import as_numbers
from fairlogic.evaluation.dependence import Probe
from fairlogic.evaluation.proving.cuts import cuts_in
from fairlogic.evaluation.proving.model import ProofModel
from fairlogic.evaluation.proving.scales import Scale
from fairlogic.evaluation.proving.zones import segments_of, zones_of
from fairlogic.forms.base import Window
from fairlogic.forms.conditions import among
from fairlogic.language import syntax as sx
from fairlogic.language.connectives import is_satisfiable
from fairlogic.language.diagnostics import InputError
from fairlogic.language.equations import direction, weighted_terms
from fairlogic.runtime.arrays import Floats

_MOST_GROUPS = 6
# The least gap for which a band is written, so that its end is past the rounding of the cut.
_LEAST_GAP = 1e-4
# The power of ten of the last digit that is written.
_FINEST = -9


@dataclass(frozen=True)
class Segment:
    """Where a formula holds, the decision is the same for all sums up to `floor`, and above `ceiling`."""

    where: sx.Expr
    floor: float
    ceiling: float

    @property
    def windows(self) -> tuple[Window, Window]:
        """Those of a pair whose decisions differ."""
        return Window(above=self.floor), Window(up_to=self.ceiling)


def segments(probe: Probe, model: ProofModel) -> tuple[list[Segment], list[sx.Expr]]:
    """The segments in which the model decides; and where the columns decide without it."""
    decided = []
    open_segments = []
    for rest, where in segments_of(
        model.cuts.plain(probe.outcome), probe.attributes, lambda _: sx.FALSE
    ).items():
        if not cuts_in(rest):
            decided += [where] if isinstance(rest, sx.Boolean) else []
            continue
        levels = list(map(model.level, cuts_in(rest)))
        # Past every cut, the decision may still test a changed column.
        unsettled = [zone.window for zone in zones_of(rest, model) if is_satisfiable(sx.Not(zone.formula))]
        floor = min(*(level.low for level in levels), *(window.above for window in unsettled), math.inf)
        ceiling = max(*(level.high for level in levels), *(window.up_to for window in unsettled), -math.inf)
        open_segments.append(Segment(where, floor, ceiling))
    if len(open_segments) == 1:
        # What holds where the model decides holds the more where it does not.
        return [Segment(sx.TRUE, open_segments[0].floor, open_segments[0].ceiling)], decided
    return open_segments, decided


def groups_of(model: ProofModel, attributes: Sequence[str]) -> list[sx.Expr]:
    """A formula for each value of the attribute that has fewest, if those are few; or else one for all."""
    listed = [
        (axis.name, few.to_list())
        for axis in model.form.axes
        if axis.name in attributes and (few := axis.few_values(_MOST_GROUPS)) is not None and len(few) > 1
    ]
    if not listed:
        return [sx.TRUE]
    name, values = min(listed, key=lambda pair: len(pair[1]))
    return [
        among(sx.Column(name, backticks=False), values, is_it) for is_it in np.eye(len(values), dtype=np.bool)
    ]


@dataclass(frozen=True)
class NamedScale:
    """An output of the model, and a name of the policy that rises or falls with it."""

    name: sx.Expr
    # What the name stands for, in terms of the output.
    meaning: sx.Expr
    output: sx.Expr
    model: ProofModel

    @staticmethod
    def of(probe: Probe, model: ProofModel) -> NamedScale | None:
        """None if the policy has no such name."""
        for name in (sx.Name("score"), sx.Name("prediction")):
            with suppress(InputError):
                if found := NamedScale.meaning_of(name, probe.loaded.value(name), model):
                    return found
        return NamedScale(model.equation, sx.SCORE, sx.SCORE, model) if model.equation else None

    @staticmethod
    def meaning_of(name: sx.Expr, bound: sx.Expr, model: ProofModel) -> NamedScale | None:
        """None unless the bound name rises or falls with one of the model's scales."""
        meaning = model.cuts.named(bound)
        outputs = (output for output in model.scales if direction(meaning, output))
        return next((NamedScale(name, meaning, output, model) for output in outputs), None)

    @property
    def scale(self) -> Scale:
        """How the output follows from the sum."""
        return self.model.scales[self.output]

    @property
    def slope(self) -> float:
        """By how much the name rises with the output, if it does so in a straight line; and otherwise 0."""
        return float(sum(weight for weight, term in weighted_terms(self.meaning) if term == self.output))

    def shown(self, outputs: Floats) -> Floats:
        """The name's value for each output."""
        values = pl.Series(outputs)
        table = Table(TableSource(values.to_frame())).with_values({self.output: values})
        return as_numbers(table.evaluate(self.meaning))

    def sums_of(self, scored: Table) -> tuple[Floats, Floats]:
        """For each row, the least and the most that its sum can be, going by its output."""
        given = as_numbers(scored.evaluate(self.model.equation or self.output))
        outputs, which = np.unique(given, return_inverse=True)
        lower, upper = self.scale.sums_at(outputs)
        return lower[which], upper[which]

    def outside(self, group: sx.Expr, segment: Segment, below: float, above: float) -> sx.Expr:
        """That a member of the group has a sum more than a gap below the floor, or above the ceiling."""
        gaps = np.maximum([below, above], _LEAST_GAP)
        sums = np.array([[segment.floor - gaps[0]], [segment.ceiling + gaps[1]]])
        outputs = np.append(self.scale.outputs(sums[0], -1), self.scale.outputs(sums[1], 1))
        ends = np.array([self.scale.ends, np.sort(outputs)])
        # An end of the scale, or one for which the name has no value, leaves that side open.
        rise = direction(self.meaning, self.output)
        shown = self.shown(np.where(np.isfinite(ends), ends, np.nan).ravel()).reshape(2, 2)[:, ::rise]
        (least, most), (low, high) = np.where(np.isnan(shown), [-np.inf, np.inf], shown).tolist()
        # A band that is narrow, or near an end of the scale, needs more digits.
        width = high - low if math.isfinite(high - low) else abs(self.slope) * float(gaps.min())
        width = width if 0 < width < math.inf else 1.0
        first, last = (
            rounded(low, min(width, low - least), is_upward=False) if low > least else None,
            rounded(high, min(width, most - high), is_upward=True) if high < most else None,
        )
        operands = tuple(filter(None, [first, self.name, last]))
        band = sx.Compare(operands, ("<=",) * (len(operands) - 1)) if len(operands) > 1 else sx.TRUE
        return sx.Not(sx.all_of([group, band]))


def rounded(number: float, size: float, is_upward: bool) -> sx.Number:
    """The next number past this one, among those that tell apart a hundredth to a thousandth of `size`."""
    unit = Fraction(10) ** max(math.floor(math.log10(size)) - 2, _FINEST)
    units = Fraction(number) / unit
    return sx.Number(unit * (math.floor(units) + 1 if is_upward else math.ceil(units) - 1))
