"""The operators on measures, each with its arithmetic and with what the engines may assume of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fairlogic.language.real_functions import REAL_FUNCTIONS, rounded

# Both ends are included. They are fractions in a term's span, and reals in a confidence interval.
Span = tuple[Any, Any]
ANYTHING: Span = (-math.inf, math.inf)


@dataclass(frozen=True)
class Operator:
    """`value` works on fractions and on reals, and gives None where it is undefined."""

    value: Callable[[Sequence[Any]], Any]
    # Its range, when each operand lies anywhere in a span of its own.
    span: Callable[[Sequence[Span]], Span]
    # Whether it is at most a quotient of piecewise linear forms, as `infer` and the subgroup search need.
    is_arithmetic: bool = True
    # What is said of its last operand where it has no value.
    why_undefined: str = "is 0"


def _rising(function: Callable[[Sequence[Any]], Any]) -> Operator:
    """An operator that never falls as an operand rises."""

    def span(operands: Sequence[Span]) -> Span:
        return function([low for low, _ in operands]), function([high for _, high in operands])

    return Operator(function, span)


def _difference(operands: Sequence[Span]) -> Span:
    (a_low, a_high), (b_low, b_high) = operands
    return a_low - b_high, a_high - b_low


def _product(operands: Sequence[Span]) -> Span:
    left, right = operands
    corners = [a * b if a and b else 0 for a in left for b in right]
    return min(corners), max(corners)


def _quotient(operands: Sequence[Span]) -> Span:
    dividend, (low, high) = operands
    if low < 0 < high:
        return ANYTHING
    return _product([dividend, (1 / high if high else -math.inf, 1 / low if low else math.inf)])


def _absolute(operands: Sequence[Span]) -> Span:
    ((low, high),) = operands
    return max(0, low, -high), max(-low, high)


def _real_function(name: str, least: float, why_undefined: str) -> Operator:
    """A rising function of one real. `least` is its limit where its domain begins."""
    function = REAL_FUNCTIONS[name]

    def at(end: Any) -> Any:
        value = function(end) if math.isfinite(end) else None
        if value is not None:
            return value
        return math.inf if end > 0 else least

    return Operator(
        value=lambda values: function(values[0]),
        span=lambda operands: (at(operands[0][0]), at(operands[0][1])),
        is_arithmetic=False,
        why_undefined=why_undefined,
    )


def _round(operands: Sequence[Any]) -> Any:
    value, places = operands
    return rounded(value, places) if math.isfinite(value) else value


OPERATORS: dict[str, Operator] = {
    "+": _rising(sum),
    "-": Operator(lambda values: values[0] - values[1], _difference),
    "*": Operator(math.prod, _product),
    "/": Operator(lambda values: values[0] / values[1] if values[1] else None, _quotient),
    "abs": Operator(lambda values: abs(values[0]), _absolute),
    "sum": _rising(sum),
    "mean": _rising(lambda values: sum(values) / len(values)),
    "min": _rising(min),
    "max": _rising(max),
    "round": replace(_rising(_round), is_arithmetic=False),
    "sqrt": _real_function("sqrt", 0, "is below 0, so it has no square root"),
    "log": _real_function("log", -math.inf, "is 0 or less, so it has no logarithm"),
    "exp": _real_function("exp", 0, "is too large to be an exponent"),
}
