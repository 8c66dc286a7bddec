"""Numbers as the pages write them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

from fairlogic.certificate.comparison import ends_of
from fairlogic.certificate.folder import Json
from fairlogic.language import syntax as sx
from fairlogic.measures.figures import figure_text, interval_ends

HIDDEN = "hidden"
_SMALLEST_P_VALUE = 0.001
_RANGE_DIGITS = 2
# From here on, even a round amount may be one person's.
_LEAST_AMOUNT = 1000


def figure(value: float | None, bounds: Sequence[Json] = ()) -> str:
    """A value with enough digits to tell it from the bounds."""
    return figure_text(value, places=3, marks=(bound["value"] for bound in bounds))


def percent(value: float | None, bounds: Sequence[Json] = ()) -> str:
    """A share, which reads as 0%, as 100% or as a bound only if it is."""
    if value is None:
        return "undefined"
    marks = [100 * bound["value"] for bound in bounds if bound["value"] != value]
    marks += [end for end in (0, 100) if end != 100 * value]
    places = next((n for n in range(1, 9) if all(round(100 * value, n) != round(m, n) for m in marks)), 9)
    return f"{value:.{places}%}"


def amount(value: float | None, unit: str | None = None, bounds: Sequence[Json] = ()) -> str:
    """A value in its unit."""
    if unit == "share":
        return percent(value, bounds)
    if value is not None and unit == "people" and not bounds:
        return f"{round(value):,}"
    if value is not None and unit == "probability" and value < _SMALLEST_P_VALUE and not bounds:
        return f"under {_SMALLEST_P_VALUE}"
    return figure(value, bounds)


def bound_amount(value: float, unit: str | None) -> str:
    """A bound, as briefly as its policy wrote it."""
    return f"{100 * value:g}%" if unit == "share" else f"{value:g}"


def result_amount(result: Json, unit: str | None, bounds: Sequence[Json] = ()) -> str:
    """A result's value, unless it is hidden."""
    return HIDDEN if result["hidden"] else amount(result["value"], unit, bounds)


def interval(result: Json, unit: str | None = None) -> str:
    """A result's interval in its unit, or nothing if it has none."""
    if result["value"] is None or result["low"] == result["high"]:
        return ""
    ends = ends_of(result)
    if unit is not None:
        low, high = (amount(end, unit) if math.isfinite(end) else "" for end in ends)
    elif max(map(abs, filter(math.isfinite, ends))) >= 100:
        # The ends of a quantile's interval are cells, so only the digits that the width calls for are given.
        width = min(ends[1] - ends[0], max(map(abs, filter(math.isfinite, ends))))
        step = 10.0 ** math.floor(math.log10(width) - 1)
        low = figure(math.floor(ends[0] / step) * step) if math.isfinite(ends[0]) else ""
        high = figure(math.ceil(ends[1] / step) * step) if math.isfinite(ends[1]) else ""
    else:
        low, high = ("" if "inf" in end else end for end in interval_ends(*ends))
    if low and high:
        return f"{low} to {high}"
    return f"at least {low}" if low else f"at most {high}"


def rounded(literal: sx.Expr, digits: int, is_upward: bool | None = None) -> sx.Expr:
    """A number of a formula with so many significant digits: the nearest, or the next in one direction."""
    if isinstance(literal, sx.Negate):
        return sx.Negate(rounded(literal.operand, digits, None if is_upward is None else not is_upward))
    if not isinstance(literal, sx.Number) or not literal.value:
        return literal
    step = Fraction(10) ** (math.floor(math.log10(abs(literal.value))) - digits + 1)
    steps = literal.value / step
    if is_upward is None:
        return sx.Number(round(steps) * step)
    return sx.Number((math.ceil(steps) if is_upward else math.floor(steps)) * step)


def beyond(end: sx.Expr, is_upward: bool) -> sx.Expr:
    """The end of a range, rounded outward. An amount that is round already moves too."""
    if isinstance(end, sx.Negate):
        return sx.Negate(beyond(end.operand, not is_upward))
    if isinstance(end, sx.Number) and abs(end.value) >= _LEAST_AMOUNT:
        end = sx.Number(end.value + Fraction(1 if is_upward else -1, 1000))
    return rounded(end, _RANGE_DIGITS, is_upward)
