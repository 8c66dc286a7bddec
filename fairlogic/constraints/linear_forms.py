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
# The best of more forms than this gets an unknown of its own.
_MOST_PAIRED = 8
_UNCONNECTED = "it can be met in several unconnected ways (as `abs(…) >= x` or `min(…) <= x` can)"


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


class SharedExtremes:
    """Gives the largest or smallest of many forms one unknown, from 0 to 1. Its key is negative."""

    def __init__(self) -> None:
        self._named: list[tuple[Linear, Extreme]] = []
        # The inequalities that keep each unknown at or above every one of its forms.
        self.definitions: list[Linear] = []
        self._known_positive: set[int] = set()

    def __len__(self) -> int:
        return len(self._named)

    def named(self, form: Form) -> Form:
        """`form` in terms of a new unknown, if it is the best of many linear forms."""
        if not isinstance(form, Extreme) or len(form.items) <= _MOST_PAIRED:
            return form
        sign = 1 if form.is_max else -1
        items = [
            item
            for own in form.items
            if isinstance(item := scaled(own, sign), Linear) and not _unknowns(item)
        ]
        if len(items) < len(form.items):
            return form
        low = max(item.low for item in items)
        high = max(item.high for item in items)
        if low == high:
            return form
        largest = Linear({~len(self._named): high - low}, low, low, high)
        self.definitions += [row for item in items for row in at_most_zero(added(item, scaled(largest, -1)))]
        named = scaled(largest, sign)
        assert isinstance(named, Linear)
        self._named.append((named, form))
        return named

    def checked(self, row: Linear) -> Linear:
        """An unknown may be larger than its forms, so it must count against an inequality."""
        if any(row.coefficients[key] < 0 for key in _unknowns(row)):
            raise NotLinearError(_UNCONNECTED)
        return row

    def positivity(self, denominator: Linear) -> list[Linear]:
        """Forms that must be below 0 for a denominator to be above it. Those of an unknown are given once."""
        form: Form = denominator
        for key in _unknowns(denominator):
            named, best = self._named[~key]
            if denominator is named and key in self._known_positive:
                return []
            self._known_positive |= {key} if denominator is named else set()
            factor = denominator.coefficients[key] / named.coefficients[key]
            form = (
                best
                if denominator is named
                else added(added(form, scaled(named, -factor)), scaled(best, factor))
            )
        return [row for linear in _positive(form) for row in at_most_zero(scaled(linear, -1))]


def _unknowns(form: Linear) -> list[int]:
    return [key for key in form.coefficients if key < 0]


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
        raise NotLinearError(_UNCONNECTED)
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
    items = [item for (item,) in parts]
    coefficients: dict[int, float] = {}
    for key, value in (pair for item in items for pair in item.coefficients.items()):
        coefficients[key] = coefficients.get(key, 0) + value
    constant, low, high = (sum(getattr(item, name) for item in items) for name in ("constant", "low", "high"))
    return [Linear({key: value for key, value in coefficients.items() if value}, constant, low, high)]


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
