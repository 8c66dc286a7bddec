"""Numbers as the pages write them."""

from __future__ import annotations

from collections.abc import Sequence

from fairlogic.certificate.comparison import ends_of
from fairlogic.certificate.folder import Json
from fairlogic.measures.figures import figure_text, interval_ends, number_text

_SMALLEST_P_VALUE = 0.001


def number(value: float | None, bounds: Sequence[Json] = ()) -> str:
    """A value as format 1 writes it."""
    return number_text(value, places=3, marks=(bound["value"] for bound in bounds))


def figure(value: float | None, bounds: Sequence[Json] = ()) -> str:
    """A value with enough digits to tell it from the bounds."""
    return figure_text(value, places=3, marks=(bound["value"] for bound in bounds))


def percent(value: float | None) -> str:
    """A share, which reads as 0% or 100% only if it is."""
    if value is None:
        return "undefined"
    return f"{value:.{next((n for n in range(1, 9) if value in (0, 1) or 0 < round(value, n + 2) < 1), 9)}%}"


def interval(result: Json) -> str:
    """A result's interval, or nothing if it has no value."""
    if result["value"] is None:
        return ""
    low, high = interval_ends(*ends_of(result))
    return f"{low} to {high}".replace("inf", "∞")


def amount(value: float | None, unit: str | None = None, bounds: Sequence[Json] = ()) -> str:
    """A value in its unit."""
    if value is None or unit is None:
        return figure(value, bounds)
    if unit == "people":
        return f"{round(value):,}" if not bounds else figure(value, bounds)
    if unit == "probability":
        return (
            f"under {_SMALLEST_P_VALUE}"
            if value < _SMALLEST_P_VALUE and not bounds
            else figure(value, bounds)
        )
    marks = [100 * bound["value"] for bound in bounds if bound["value"] != value]
    marks += [end for end in (0, 100) if end != 100 * value]
    places = next((n for n in range(1, 9) if all(round(100 * value, n) != round(m, n) for m in marks)), 9)
    return f"{value:.{places}%}"


def result_amount(result: Json, bounds: Sequence[Json] = ()) -> str:
    """A result's value, unless it is hidden."""
    return "hidden" if result.get("is_hidden") else amount(result["value"], result["unit"], bounds)


def result_interval(result: Json) -> str:
    """A result's interval in its unit, or nothing if it has none."""
    low, high = result["low"], result["high"]
    if result["value"] is None or (low is None and high is None) or low == high:
        return ""
    if result["unit"] is None:
        return interval(result)
    if low is None:
        return f"at most {amount(high, result['unit'])}"
    if high is None:
        return f"at least {amount(low, result['unit'])}"
    return f"{amount(low, result['unit'])} to {amount(high, result['unit'])}"
