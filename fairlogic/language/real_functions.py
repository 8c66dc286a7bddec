"""`sqrt`, `log`, `exp` and `round` of one number."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

from fairlogic.language import syntax as sx


def _on_fractions(function: Callable[[float], float]) -> Callable[[Fraction | float], Fraction | None]:
    def value(operand: Fraction | float) -> Fraction | None:
        try:
            return sx.number(function(float(operand))).value
        except (ValueError, OverflowError):
            return None

    return value


# Each gives the nearest real as a fraction, or None where it is undefined or too large.
REAL_FUNCTIONS = {
    "sqrt": _on_fractions(math.sqrt),
    "log": _on_fractions(math.log),
    "exp": _on_fractions(math.exp),
}


def rounded(value: Fraction | float, places: Fraction | float) -> Fraction:
    """A number to so many decimal places. A half goes away from 0, as in SQL and in spreadsheets."""
    unit = Fraction(10) ** -int(places)
    size = math.floor(abs(sx.number(value).value) / unit + Fraction(1, 2)) * unit
    return -size if value < 0 else size
