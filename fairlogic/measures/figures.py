"""How a figure and its interval are printed, in every output."""

from __future__ import annotations

import math
from collections.abc import Iterable
from fractions import Fraction

_MOST_PLACES = 17
_INTERVAL_PLACES = 3
_TINY = 1e-9


def number_text(
    value: Fraction | float | None, places: int = 4, marks: Iterable[Fraction | float] = ()
) -> str:
    """The value to these decimal places, or to as many more as it takes not to look like 0 or a mark."""
    if value is None:
        return "undefined"
    if math.isinf(value):
        return str(value)
    if value == int(value) or abs(float(value)) >= 10_000:
        return f"{round(value):,}"
    others: set[Fraction | float] = {0, *marks} - {value}
    while places < _MOST_PLACES and round(value, places) in others:
        places += 1
    return f"{float(value):.{places}f}"


def figure_text(
    value: Fraction | float | None, places: int = 4, marks: Iterable[Fraction | float] = ()
) -> str:
    """As `number_text`, but with an exponent for a value, such as a p-value, that would be all zeros."""
    if value and abs(float(value)) < _TINY:
        return f"{float(value):.2e}"
    return number_text(value, places, marks)


def interval_ends(low: float, high: float) -> tuple[str, str]:
    """An interval's ends, rounded outward."""
    scale = 10**_INTERVAL_PLACES
    if math.isfinite(low):
        low = math.floor(round(low * scale, 9)) / scale
    if math.isfinite(high):
        high = math.ceil(round(high * scale, 9)) / scale
    return f"{low:.{_INTERVAL_PLACES}f}", f"{high:.{_INTERVAL_PLACES}f}"
