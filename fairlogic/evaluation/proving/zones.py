"""Takes a formula about one input apart: by where its sum lies, by its segment, and by its changed values."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import groupby, product

import numpy as np

from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.evaluation.proving.cuts import cuts_in, threshold_of
from fairlogic.evaluation.proving.model import ProofModel
from fairlogic.evaluation.proving.unknowns import WhereUnknown, is_about_columns
from fairlogic.forms.base import Window
from fairlogic.forms.conditions import among
from fairlogic.language import syntax as sx
from fairlogic.language.connectives import any_of, simplified, tests_in

_MOST_SEGMENTS = 128
_MOST_COMBINATIONS = 4096
_MOST_GROUPS = 12


@dataclass(frozen=True)
class Zone:
    """Some sums, and what a formula asks there of the columns.

    All these sums are past the cuts in `passed`, and short of those in `unreached`.
    """

    window: Window
    formula: sx.Expr
    passed: frozenset[sx.Expr] = frozenset()
    unreached: frozenset[sx.Expr] = frozenset()

    def is_above(self, other: Zone) -> bool:
        """Whether some cut lies between the two, so that its sums are the greater."""
        return bool(self.passed & other.unreached)

    def joined(self, other: Zone) -> Zone:
        """The zone that has the sums of both."""
        window = self.window.hull(other.window)
        return Zone(window, self.formula, self.passed & other.passed, self.unreached & other.unreached)


def zones_of(formula: sx.Expr, model: ProofModel) -> list[Zone]:
    """The zones in which a formula with plain cuts can be true, the lowest first."""
    zones = []
    for truths in _truths_of(cuts_in(formula)):
        levels = {cut: model.level(cut) for cut in truths}
        window = reduce(Window.meet, (levels[cut].window(truth) for cut, truth in truths.items()), Window())
        passed = frozenset(cut for cut, truth in truths.items() if truth == levels[cut].is_rising)
        if window.above < window.up_to:
            zones.append(Zone(window, simplified(formula, truths.get), passed, frozenset(truths) - passed))
    zones.sort(key=lambda zone: (zone.window, len(zone.passed)))
    runs = groupby(zones, key=lambda zone: zone.formula)
    return [reduce(Zone.joined, run) for rest, run in runs if rest != sx.FALSE]


def _truths_of(cuts: Sequence[sx.Expr]) -> Iterator[dict[sx.Expr, bool]]:
    """The truths that the cuts can have together. An output that passes one cut passes those below it."""
    ladders: dict[sx.Expr, list[sx.Expr]] = {}
    for cut in sorted(cuts, key=lambda cut: (threshold_of(cut)[1].cut, threshold_of(cut)[1].is_strict)):
        ladders.setdefault(threshold_of(cut)[0], []).append(cut)
    for rungs in product(*(range(len(ladder) + 1) for ladder in ladders.values())):
        yield {
            cut: place < rung
            for ladder, rung in zip(ladders.values(), rungs, strict=True)
            for place, cut in enumerate(ladder)
        }


def segments_of(decision: sx.Expr, changed: Sequence[str], unknown: WhereUnknown) -> dict[sx.Expr, sx.Expr]:
    """What is left of a decision once its tests of unchanged columns are answered; each with where that is.

    A decision that is known in spite of an unknown test is the same as if that test were true.
    """
    shared = (
        test
        for test in dict.fromkeys(tests_in(decision))
        if is_about_columns(test) and set(changed).isdisjoint(sx.columns_read(test))
    )
    segments: dict[sx.Expr, sx.Expr] = {simplified(decision): sx.TRUE}
    for test in shared:
        branches = {True: any_of([test, unknown(test)]), False: sx.Not(test)}
        divided: dict[sx.Expr, list[sx.Expr]] = {}
        for rest, where in segments.items():
            if test not in tests_in(rest):
                divided.setdefault(rest, []).append(where)
                continue
            for truth, branch in branches.items():
                divided.setdefault(simplified(rest, {test: truth}.get), []).append(sx.all_of([where, branch]))
        if len(divided) > _MOST_SEGMENTS:
            break
        segments = {rest: any_of(wheres) for rest, wheres in divided.items()}
    return segments


@dataclass(frozen=True)
class ValueGroup:
    """Values of the changed columns on which some tests agree. With `is_single` it has only one."""

    formula: sx.Expr = sx.TRUE
    truths: Mapping[sx.Expr, bool] = field(default_factory=dict)
    is_single: bool = False


def value_groups(formula: sx.Expr, model: ProofModel, changed: Sequence[str]) -> list[ValueGroup]:
    """The groups that a formula's tests make of the values of the changed columns, if those are few."""
    listed = {
        axis.name: values
        for axis in model.form.axes
        if axis.name in changed and (values := axis.few_values(_MOST_COMBINATIONS)) is not None
    }
    tests = [
        test
        for test in dict.fromkeys(tests_in(formula))
        if is_about_columns(test) and set() < set(sx.columns_read(test)) <= listed.keys()
    ]
    names = sx.columns_read(sx.And(tuple(tests)))
    if not tests or math.prod(len(listed[name]) for name in names) > _MOST_COMBINATIONS:
        return [ValueGroup()]
    combinations = reduce(
        lambda one, other: one.join(other, how="cross"), (listed[name].to_frame() for name in names)
    )
    answers = list(Table(TableSource(combinations)).evaluate_all(tests).iter_rows())
    if len(set(answers)) > _MOST_GROUPS or any(None in answer for answer in answers):
        return [ValueGroup()]
    groups = []
    for answer in dict.fromkeys(answers):
        truths = dict(zip(tests, map(bool, answer), strict=True))
        is_in = np.array([own == answer for own in answers])
        where = sx.all_of(test if truth else sx.Not(test) for test, truth in truths.items())
        if len(names) == 1 and not is_in.all():
            where = among(sx.Column(names[0], backticks=False), listed[names[0]].to_list(), is_in)
        groups.append(ValueGroup(where, truths, is_single=len(names) == len(changed) and is_in.sum() == 1))
    return groups
