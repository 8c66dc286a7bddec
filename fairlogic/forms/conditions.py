"""Conditions on a model's inputs: how the provers read their tests, and how they write them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.forms.base import Axis, Proof
from fairlogic.language import syntax as sx
from fairlogic.runtime.arrays import Flags, Floats

_TRUTHS = (sx.Boolean, sx.Compare, sx.InSet, *sx.CONNECTIVES)


@dataclass(frozen=True, eq=False)
class Condition:
    """A formula under which the obligation holds, the rows that it covers, and its proof."""

    formula: sx.Expr
    covers: Flags
    proof: Proof


def shortest(above: float, most: float) -> float:
    """Of the numbers above the first and up to the second, the highest with the fewest decimals."""
    if math.isnan(most):
        return most
    if math.isinf(most):
        if not math.isfinite(above):
            return 0.0
        # The last term is for floats so large that adding 1 leaves them as they are.
        return math.floor(above) + 1.0 + abs(above) // 2**50
    for places in range(20):
        nearest = round(float(most), places)
        rounded_down = round(float(most) - 10.0**-places / 2, places)
        for number in (nearest, rounded_down):
            if above < number <= most:
                return number + 0.0  # turns -0.0 into 0.0
    return float(most)


def is_plain_test(test: sx.Expr, axis: Axis) -> bool:
    """Whether the test has one answer on each cell, once its constants are cuts."""
    if axis.values is not None:
        return True
    return not any(
        isinstance(node, sx.Arithmetic | sx.Call) and not sx.is_call(node, "missing", "default")
        for node in sx.walk(test)
    )


def cuts_for(formulas: Sequence[sx.Expr], column: str) -> Floats:
    """Cuts at and just below each constant that the column is tested against, so that < and <= both fit."""
    constants = []
    for test in (node for formula in formulas for node in sx.walk(formula)):
        if isinstance(test, sx.Compare | sx.InSet) and sx.columns_read(test) == [column]:
            constants += [float(node.value) for node in sx.walk(test) if isinstance(node, sx.Number)]
    if any(column in sx.columns_read(sx.rewrite(formula, _without_number_tests)) for formula in formulas):
        # As in `x == true`, the column meets a truth value, which counts as 0 or 1.
        constants += [0.0, 1.0]
    return np.concatenate([constants, np.nextafter(constants, -np.inf)])


def _without_number_tests(node: sx.Node) -> sx.Expr | None:
    """A rewrite that drops the tests in which no truth value stands for a number."""
    if isinstance(node, sx.Compare | sx.InSet):
        inner = [part for operand in sx.children(node) for part in sx.walk(operand)]
        has_truth = any(isinstance(part, _TRUTHS) or sx.is_call(part, "missing") for part in inner)
        return None if has_truth else sx.TRUE
    return sx.TRUE if sx.is_call(node, "missing") else None


def meeting(test: sx.Expr, axis: Axis, tops: Floats) -> Flags:
    """For each cell, whether a plain test holds on it. A range's cells have these tops; NaN is missing."""
    values = pl.Series(tops).fill_nan(None) if axis.values is None else axis.values
    table = Table(TableSource(pl.DataFrame([values.alias(axis.name)])))
    return table.evaluate(test).cast(pl.Boolean).fill_null(False).to_numpy()


def among(column: sx.Column, values: list[Any], is_in: Flags) -> sx.Expr:
    """A test for a set of values. It names the others instead if those are far fewer."""
    inside = [sx.literal(value) for value, flag in zip(values, is_in, strict=True) if flag]
    outside = [sx.literal(value) for value, flag in zip(values, is_in, strict=True) if not flag]
    if len(inside) == 1:
        return sx.compare(column, "==", inside[0])
    if len(outside) == 1:
        return sx.compare(column, "!=", outside[0])
    if len(inside) <= len(outside) + 1:
        return sx.InSet(column, tuple(inside))
    return sx.Not(sx.InSet(column, tuple(outside)))


def at_least(column: sx.Column, lowest_allowed: float, least_covered: float) -> sx.Expr:
    """A lower end, moved inward to the shortest number that keeps the rows that it had."""
    # `shortest` leans upward, so it is sought among the negated numbers.
    end = -shortest(math.nextafter(-least_covered, -math.inf), -lowest_allowed)
    return sx.compare(column, ">=", sx.number(end + 0.0))


def at_most(column: sx.Column, highest_allowed: float, most_covered: float) -> sx.Expr:
    """An upper end, moved inward likewise."""
    return sx.compare(
        column, "<=", sx.number(shortest(math.nextafter(most_covered, -math.inf), highest_allowed))
    )
