"""Algebra for turning a bounded measure into linear inequalities.

`abs` and `max` may be bounded from above, `min` from below, and a ratio either way, once its
denominator is known not to be negative. Anything else raises `NotLinearError`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fairlogic.measures.operators import OPERATORS

MAX_INEQUALITIES = 100_000


class NotLinearError(Exception):
    """The message says which part of the measure is in the way."""


@dataclass(frozen=True, eq=False)
class Linear:
    """A constant plus multiples of sums over rows, with a range that it is known to stay in."""

    coefficients: Mapping[int, float]
    constant: float
    low: float
    high: float

    @staticmethod
    def fixed(value: float) -> Linear:
        return Linear({}, value, value, value)


@dataclass(frozen=True, eq=False)
class Extreme:
    is_max: bool
    items: Sequence[Form]


@dataclass(frozen=True, eq=False)
class Ratio:
    """numerator / denominator + shift."""

    numerator: Form
    denominator: Form
    shift: float = 0.0


Form = Linear | Extreme | Ratio


def real_value(operator: str, operands: Sequence[float]) -> float:
    """An operator's value on reals, and NaN where it is undefined."""
    value = OPERATORS[operator].value(operands)
    return math.nan if value is None else float(value)


def value_at(form: Form, totals: Sequence[float]) -> float:
    """`totals` has the value of each sum over rows."""
    if isinstance(form, Linear):
        return form.constant + sum(totals[key] * value for key, value in form.coefficients.items())
    if isinstance(form, Ratio):
        return (
            real_value("/", [value_at(form.numerator, totals), value_at(form.denominator, totals)])
            + form.shift
        )
    return (max if form.is_max else min)(value_at(item, totals) for item in form.items)


def fixed_value(form: Form) -> float | None:
    return form.constant if isinstance(form, Linear) and not form.coefficients else None


def scaled(form: Form, factor: float) -> Form:
    if isinstance(form, Extreme):
        return Extreme(form.is_max == (factor >= 0), [scaled(item, factor) for item in form.items])
    if isinstance(form, Ratio):
        return Ratio(scaled(form.numerator, factor), form.denominator, form.shift * factor)
    coefficients = {key: value * factor for key, value in form.coefficients.items() if factor}
    return Linear(coefficients, form.constant * factor, *sorted((form.low * factor, form.high * factor)))


def added(left: Form, right: Form) -> Form:
    if isinstance(left, Linear) and isinstance(right, Linear):
        keys = {**left.coefficients, **right.coefficients}
        sums = {key: left.coefficients.get(key, 0) + right.coefficients.get(key, 0) for key in keys}
        coefficients = {key: value for key, value in sums.items() if value}
        return Linear(
            coefficients, left.constant + right.constant, left.low + right.low, left.high + right.high
        )
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Extreme):
            if _size(one) * _size(other) > MAX_INEQUALITIES:
                raise NotLinearError(f"it would take more than {MAX_INEQUALITIES:,} of them")
            return Extreme(one.is_max, [added(item, other) for item in one.items])
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Ratio) and (shift := fixed_value(other)) is not None:
            return Ratio(one.numerator, one.denominator, one.shift + shift)
    raise NotLinearError("it adds up ratios")


def multiplied(left: Form, right: Form) -> Form:
    for one, other in ((left, right), (right, left)):
        if (factor := fixed_value(other)) is not None:
            return scaled(one, factor)
    raise NotLinearError("it multiplies two measures")


def divided(left: Form, right: Form) -> Form:
    if divisor := fixed_value(right):
        return scaled(left, 1 / divisor)
    if _lowest(right) < -1e-9:
        raise NotLinearError("it divides by a measure that can be negative")
    return Ratio(left, right)


def extreme(is_max: bool, items: Sequence[Form]) -> Form:
    values = [value for item in items if (value := fixed_value(item)) is not None]
    if len(values) == len(items):
        return Linear.fixed(max(values) if is_max else min(values))
    return Extreme(is_max, items) if len(items) > 1 else items[0]


def at_most_zero(form: Form) -> list[Linear]:
    """Linear forms that are all at most 0 exactly when `form` is."""
    if isinstance(form, Linear):
        return [form]
    if isinstance(form, Ratio):
        return at_most_zero(added(form.numerator, scaled(form.denominator, form.shift)))
    if not form.is_max:
        raise NotLinearError(
            "it can be met in several unconnected ways (as `abs(…) >= x` or `min(…) <= x` can)"
        )
    return [found for item in form.items for found in at_most_zero(item)]


def denominators(form: Form) -> list[Linear]:
    """Linear forms that must be above 0 for `form` to be defined."""
    if isinstance(form, Linear):
        return []
    if isinstance(form, Extreme):
        return [found for item in form.items for found in denominators(item)]
    return [*_positive(form.denominator), *denominators(form.numerator)]


def _positive(form: Form) -> list[Linear]:
    if isinstance(form, Linear):
        return [form]
    if isinstance(form, Ratio):
        return []
    parts = [_positive(item) for item in form.items]
    if not form.is_max:
        return [found for part in parts for found in part]
    if any(len(part) != 1 or part[0].low < -1e-9 for part in parts):
        return []
    # The largest of several rates is above 0 exactly when their sum is.
    total: Form = Linear.fixed(0)
    for (item,) in parts:
        total = added(total, item)
    return _positive(total)


def _lowest(form: Form) -> float:
    if isinstance(form, Extreme):
        return (max if form.is_max else min)(map(_lowest, form.items))
    if isinstance(form, Ratio):
        return form.shift if _lowest(form.numerator) >= 0 else -float("inf")
    return form.low


def _size(form: Form) -> int:
    return sum(map(_size, form.items)) if isinstance(form, Extreme) else 1
