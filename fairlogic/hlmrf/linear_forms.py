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
    """A measure has no linear inequalities. The message says which part of it is in the way."""


@dataclass(frozen=True, eq=False)
class Linear:
    """A constant plus multiples of sums over rows, with a range that it is known to stay in."""

    coefficients: Mapping[int, float]
    constant: float
    low: float
    high: float

    @staticmethod
    def fixed(value: float) -> Linear:
        """The constant `value`."""
        return Linear(coefficients={}, constant=value, low=value, high=value)


@dataclass(frozen=True, eq=False)
class Extreme:
    """The largest or the smallest of some forms."""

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
    """The value of `form`, where `totals` has the value of each sum over rows."""
    if isinstance(form, Linear):
        return form.constant + sum(totals[key] * value for key, value in form.coefficients.items())
    if isinstance(form, Ratio):
        numerator = value_at(form.numerator, totals)
        denominator = value_at(form.denominator, totals)
        return real_value("/", [numerator, denominator]) + form.shift
    values = [value_at(item, totals) for item in form.items]
    return max(values) if form.is_max else min(values)


def fixed_value(form: Form) -> float | None:
    """The value of a form that is a constant, else None."""
    if isinstance(form, Linear) and not form.coefficients:
        return form.constant
    return None


def scaled(form: Form, factor: float) -> Form:
    """form · factor. A negative factor turns `max` into `min`, and `min` into `max`."""
    if isinstance(form, Extreme):
        return Extreme(form.is_max == (factor >= 0), [scaled(item, factor) for item in form.items])
    if isinstance(form, Ratio):
        return Ratio(scaled(form.numerator, factor), form.denominator, form.shift * factor)
    coefficients = {key: value * factor for key, value in form.coefficients.items() if factor}
    low, high = sorted((form.low * factor, form.high * factor))
    return Linear(coefficients=coefficients, constant=form.constant * factor, low=low, high=high)


def added(left: Form, right: Form) -> Form:
    """left + right. A sum moves inside `max` and `min`; a ratio takes only a constant."""
    if isinstance(left, Linear) and isinstance(right, Linear):
        keys = {**left.coefficients, **right.coefficients}
        sums = {key: left.coefficients.get(key, 0) + right.coefficients.get(key, 0) for key in keys}
        coefficients = {key: value for key, value in sums.items() if value}
        return Linear(
            coefficients=coefficients,
            constant=left.constant + right.constant,
            low=left.low + right.low,
            high=left.high + right.high,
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
    """left · right, of which one must be a constant."""
    for one, other in ((left, right), (right, left)):
        if (factor := fixed_value(other)) is not None:
            return scaled(one, factor)
    raise NotLinearError("it multiplies two measures")


def divided(left: Form, right: Form) -> Form:
    """left / right, where `right` is a constant or is never negative."""
    if divisor := fixed_value(right):
        return scaled(left, 1 / divisor)
    if _lowest(right) < -1e-9:
        raise NotLinearError("it divides by a measure that can be negative")
    return Ratio(left, right)


def extreme(is_max: bool, items: Sequence[Form]) -> Form:
    """The largest or the smallest of `items`, worked out if they are all constants."""
    values = [value for item in items if (value := fixed_value(item)) is not None]
    if len(values) == len(items):
        return Linear.fixed(max(values) if is_max else min(values))
    if len(items) == 1:
        return items[0]
    return Extreme(is_max=is_max, items=items)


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
    return [linear for item in form.items for linear in at_most_zero(item)]


def denominators(form: Form) -> list[Linear]:
    """Linear forms that must be above 0 for `form` to be defined."""
    if isinstance(form, Linear):
        return []
    if isinstance(form, Extreme):
        return [linear for item in form.items for linear in denominators(item)]
    return [*_positive(form.denominator), *denominators(form.numerator)]


def _positive(form: Form) -> list[Linear]:
    """Linear forms that are above 0 when `form` is, as far as any are known."""
    if isinstance(form, Linear):
        return [form]
    if isinstance(form, Ratio):
        return []
    parts = [_positive(item) for item in form.items]
    if not form.is_max:
        return [linear for part in parts for linear in part]
    if any(len(part) != 1 or part[0].low < -1e-9 for part in parts):
        return []
    # The largest of several rates is above 0 exactly when their sum is.
    total: Form = Linear.fixed(0)
    for (item,) in parts:
        total = added(total, item)
    return _positive(total)


def _lowest(form: Form) -> float:
    """A number that `form` is never below."""
    if isinstance(form, Extreme):
        lows = [_lowest(item) for item in form.items]
        return max(lows) if form.is_max else min(lows)
    if isinstance(form, Ratio):
        return form.shift if _lowest(form.numerator) >= 0 else -math.inf
    return form.low


def _size(form: Form) -> int:
    """How many inequalities it takes to bound `form`."""
    return sum(map(_size, form.items)) if isinstance(form, Extreme) else 1
