"""Finds a few values of a wide range that stand for all, where the model's inside is known."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fairlogic.data.domains import Domain, Range
from fairlogic.evaluation.proving.model import ProofModel
from fairlogic.evaluation.proving.reading import read_model
from fairlogic.forms.base import Unreadable
from fairlogic.forms.conditions import cuts_for, is_plain_test
from fairlogic.forms.ensembles import Ensemble
from fairlogic.forms.linear import LinearForm
from fairlogic.language import syntax as sx
from fairlogic.language.connectives import map_tests, tests_in
from fairlogic.language.equations import direction
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.runtime.arrays import Floats


def telling_values(
    loaded: LoadedPolicy, names: Sequence[str], domain: Domain, outcome: sx.Expr, formulas: Sequence[sx.Expr]
) -> dict[str, Floats]:
    """For each range that has them, values among which the outcome takes its extremes on either side.

    They are the ends of each stretch on which the outcome only rises or only falls, and the `formulas`
    do not change.
    """
    ranges = {name: extent for name in names if isinstance(extent := domain.columns[name], Range)}
    if not ranges:
        return {}
    try:
        model = read_model(loaded, names, names, with_unseen=False)
    except Unreadable:
        return {}
    outcome = model.cuts.named(outcome)
    tests = [test for formula in (outcome, *formulas) for test in tests_in(formula)]
    telling = {}
    for position, axis in enumerate(model.form.axes):
        own_tests = [test for test in tests if axis.name in sx.columns_read(test)]
        are_plain = all(
            is_plain_test(test, axis) and len(sx.columns_read(test)) == 1 and not sx.contains(test, sx.Output)
            for test in own_tests
        )
        if axis.name not in ranges or axis.values is not None or not are_plain:
            continue
        extent = ranges[axis.name]
        ends = np.concatenate([model.form.cuts_on(position), axis.zero or (), cuts_for(own_tests, axis.name)])
        ends = np.floor(ends) if extent.integers else ends
        if not isinstance(model.form, Ensemble):
            if not _is_monotone(model, position, outcome):
                continue
            ends = np.concatenate(
                [ends, ends + 1 if extent.integers else np.nextafter(ends, np.inf), [extent.low]]
            )
        ends = np.append(ends, extent.high)
        telling[axis.name] = np.unique(ends[(ends >= extent.low) & (ends <= extent.high)])
    return telling


def _is_monotone(model: ProofModel, position: int, outcome: sx.Expr) -> bool:
    """Whether, between its cuts, a column moves a linear sum in one direction, and that sum the outcome."""
    if not isinstance(model.form, LinearForm):
        return False
    signs = {own.weight > 0 for own in model.form.terms[position].products if own.feature.curve}
    if any(direction(outcome, output) for output in model.scales):
        return len(signs) <= 1
    try:
        return len(signs) <= 1 and _is_monotone_in_sum(model.cuts.plain(outcome), model)
    except Unreadable:
        return False


def _is_monotone_in_sum(decision: sx.Expr, model: ProofModel) -> bool:
    """Whether a greater sum helps a decision with plain cuts at all of them, or at none."""
    helps = set()

    def note(test: sx.Expr, is_helped_by_truth: bool) -> sx.Expr:
        if sx.contains(test, sx.Output):
            helps.add(model.level(test).is_rising == is_helped_by_truth)
        return test

    map_tests(decision, note)
    return len(helps) <= 1
