"""How a column of text spells its numbers, amounts, dates or truth values. A spelling must fit every cell."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import polars as pl

from fairlogic.data.dates import is_date

GROUPING = " '\u00a0\u202f\u2019"
CURRENCY = (
    r"(?:[A-Z]{0,3}\p{Sc}|USD|EUR|GBP|CHF|CAD|AUD|NZD|JPY|CNY|INR|SEK|NOK|DKK|PLN|CZK|HUF|ZAR|BRL|MXN"
    "|kr|z\u0142|K\u010d)"
)
_CURRENCY_SIGNS = {"USD": "$", "US$": "$", "EUR": "\u20ac", "GBP": "\u00a3"}
_FULL_WIDTH = {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789.,-"}
_TIME = r"(?:[ T,]+(\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?))?$"


@dataclass(frozen=True)
class Spelling:
    """One way to write values as text.

    `read` gives null for a cell that does not fit. `note` says what was done, unless that is obvious.
    """

    read: Callable[[pl.Series], pl.Series]
    note: str = ""
    # What every cell of it shows. A call into polars costs more than this test does.
    sign: re.Pattern[str] | None = None


def _plain(dtype: type[pl.DataType], cells: pl.Series) -> pl.Series:
    # A code such as 01, or an id too long for a number, keeps its text.
    return cells.cast(dtype, strict=False).scatter(
        cells.str.contains(r"^[+-]?(0[0-9]|[0-9]{19,}$)").arg_true(), None
    )


def _grouped(decimal: str, dtype: type[pl.DataType], cells: pl.Series) -> pl.Series:
    cells = cells.str.replace_many(_FULL_WIDTH)
    marks = GROUPING + ("," if decimal == "." else ".")
    whole = rf"[1-9][0-9]{{0,2}}([{marks}][0-9]{{3}})+|[0-9]+"
    pattern = rf"^[-+\u2212]?({whole})([{decimal}][0-9]+)?([eE][-+]?[0-9]+)?$"
    digits = cells.str.replace_all(f"[{marks}]", "").str.replace(",", ".").str.replace("\u2212", "-")
    return _plain(dtype, digits).scatter((~cells.str.contains(pattern)).arg_true(), None)


def _amounts(decimal: str, dtype: type[pl.DataType], cells: pl.Series) -> pl.Series:
    """Numbers with a currency before or after them. In accounts, (5) is -5 and `$ -` is 0."""
    bare = cells.str.strip_chars().str.replace(rf"^{CURRENCY}\s*-$", "0")
    bare = bare.str.replace(rf"^([-+\u2212(]?)\s*{CURRENCY}\s*|\s*{CURRENCY}(\)?)$", "$1$2")
    return _grouped(decimal, dtype, bare.str.replace(r"^\((.*)\)$", "-$1"))


def _percentages(decimal: str, cells: pl.Series) -> pl.Series:
    """12% is 0.12. The exponent gives the very number that the digits 0.12 do, which dividing may not."""
    cells = cells.str.strip_chars().replace("0", "0%").str.replace(r"^\((.*)%\)$", "-$1%")
    return _grouped(decimal, pl.Float64, cells.str.extract(r"^(.*?)\s*%$") + "e-2")


def currencies(cells: pl.Series) -> pl.Series:
    """Each cell's currency, if it has one."""
    return cells.str.extract(f"({CURRENCY})").replace(_CURRENCY_SIGNS)


def _dates(formats: Iterable[str], cells: pl.Series) -> pl.Series:
    """As ISO text, with the time of day if any cell has one besides midnight."""
    day = cells.str.replace(_TIME, "")
    time = cells.str.extract(_TIME)
    has_full_year = day.str.contains(r"(^|\D)([12][0-9]{3}|9999)(\D|$)")
    day = day.scatter((~has_full_year).arg_true(), None)
    dates = pl.select(pl.coalesce(day.str.to_date(layout, strict=False) for layout in formats)).to_series()
    clocks = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%I:%M%p")
    times = pl.select(pl.coalesce(time.str.to_time(clock, strict=False) for clock in clocks)).to_series()
    suffix = (" " + times.dt.to_string("%H:%M:%S%.f")).replace(" 00:00:00", "")
    return dates.cast(pl.String) + suffix.zip_with(time.is_not_null(), pl.repeat("", len(cells), eager=True))


def _truths(cells: pl.Series) -> pl.Series:
    return cells.str.to_lowercase().replace_strict(
        {"true": True, "false": False}, default=None, return_dtype=pl.Boolean
    )


_NAMED_MONTHS = ("%d %B %Y", "%B %d, %Y", "%B %d %Y", "%d-%B-%Y", "%d. %B %Y", "%Y-%B-%d", "%d/%B/%Y")
_PLAIN_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", *_NAMED_MONTHS)
DATE_ORDERS = ("day first", "month first")
_GROUPED_NOTE = "numbers with thousands separators"
_COMMA_NOTE = "numbers with a decimal comma"
_AMOUNT_NOTE = "amounts, without their currency, and negative if in brackets"
_PERCENT_NOTE = "percentages, so that 50% is 0.5"
_UNSURE_MARK = 'its {} may mark decimals or thousands; after the path, write decimal "," or "."'
# No currency has four letters in a row, and only a dash stands for a number without a digit.
_NO_WORD = re.compile(r"\A(?!.*[A-Za-z]{4}).*[\d-]", re.DOTALL)
_TRUTH = re.compile("true|false", re.IGNORECASE)
_YEAR = re.compile("[0-9]{4}")
SPELLINGS = {
    "whole": Spelling(partial(_plain, pl.Int64)),
    "real": Spelling(partial(_plain, pl.Float64)),
    "truth": Spelling(_truths, sign=_TRUTH),
    ". whole": Spelling(partial(_grouped, ".", pl.Int64), _GROUPED_NOTE, _NO_WORD),
    ". real": Spelling(partial(_grouped, ".", pl.Float64), _GROUPED_NOTE, _NO_WORD),
    ", whole": Spelling(partial(_grouped, ",", pl.Int64), _GROUPED_NOTE, _NO_WORD),
    ", real": Spelling(partial(_grouped, ",", pl.Float64), _COMMA_NOTE, _NO_WORD),
    ". whole amounts": Spelling(partial(_amounts, ".", pl.Int64), _AMOUNT_NOTE, _NO_WORD),
    ". real amounts": Spelling(partial(_amounts, ".", pl.Float64), _AMOUNT_NOTE, _NO_WORD),
    ", whole amounts": Spelling(partial(_amounts, ",", pl.Int64), _AMOUNT_NOTE, _NO_WORD),
    ", real amounts": Spelling(partial(_amounts, ",", pl.Float64), _AMOUNT_NOTE, _NO_WORD),
    ". real percentages": Spelling(partial(_percentages, "."), _PERCENT_NOTE, _NO_WORD),
    ", real percentages": Spelling(partial(_percentages, ","), _PERCENT_NOTE, _NO_WORD),
    "dates": Spelling(partial(_dates, _PLAIN_DATES), "dates", _YEAR),
    "day first": Spelling(
        partial(_dates, (*_PLAIN_DATES, "%d/%m/%Y", "%d-%m-%Y")), "dates, day first", _YEAR
    ),
    "month first": Spelling(
        partial(_dates, (*_PLAIN_DATES, "%m/%d/%Y", "%m-%d-%Y")), "dates, month first", _YEAR
    ),
}


def fits(name: str, distinct: pl.Series) -> bool:
    """Whether all the cells have the spelling `name`. The first few, tried alone, rule most out."""
    sign = SPELLINGS[name].sign
    if len(distinct) and sign and not sign.search(distinct[0] or ""):
        return False
    return not any(SPELLINGS[name].read(part).has_nulls() for part in (distinct.head(5), distinct))


def is_number(cells: pl.Series) -> pl.Series:
    """Which cells are a number in some spelling, whatever the others are."""
    distinct = cells.drop_nulls().unique()
    readings = (own.read(distinct) for name, own in SPELLINGS.items() if "real" in name)
    numbers = distinct.filter(pl.select(pl.coalesce(readings)).to_series().is_not_null())
    return cells.is_in(numbers.implode()).fill_null(False)


def is_number_or_date(cells: pl.Series) -> pl.Series:
    """Which cells are a number or a date in some spelling."""
    day_first, month_first = (SPELLINGS[order].read(cells).is_not_null() for order in DATE_ORDERS)
    return is_number(cells) | is_date(cells) | day_first | month_first


def has_hundreds_beside_points(distinct: pl.Series) -> bool:
    """Whether numbers are like 950 beside 1.200, which are on one scale only if points mark thousands."""
    has_point = distinct.str.contains(".", literal=True)
    is_large = distinct.cast(pl.Float64).abs() >= 100
    return (is_large & ~has_point).any() and not (is_large & has_point).any()


def decimal_mark(distinct: pl.Series) -> str | None:
    """The decimal mark that these cells show, if they are numbers and can be read in only one way."""
    marks = _fitting_marks(distinct)
    if len(marks) != 1:
        return None
    return marks[0]


def _fitting_marks(distinct: pl.Series, unit: str = "") -> list[str]:
    """The decimal marks with which all the cells are numbers."""
    return [mark for mark in ".," if fits(f"{mark} real{unit}", distinct)]


def choose(
    distinct: pl.Series, decimal: Callable[[], str | None], dates: str | None
) -> tuple[str | None, str]:
    """The spelling of a column, or None for text; and the fix, if it is text because two spellings fit."""
    if fits("whole", distinct) or not len(distinct):
        return "whole", ""
    if fits("real", distinct):
        if fits(", whole", distinct) and decimal() == ",":
            return ", whole", ""
        return "real", ""
    if fits("truth", distinct):
        return "truth", ""
    if marks := _fitting_marks(distinct):
        return _choose_for_numbers(distinct, marks, decimal)
    return _choose_for_dates(distinct, dates)


def choose_with_unit(distinct: pl.Series, decimal: Callable[[], str | None]) -> tuple[str | None, str]:
    """As `choose`, for amounts and percentages."""
    if (marks := _fitting_marks(distinct, " percentages")) and distinct.str.contains("%").any():
        return _choose_for_numbers(
            distinct, marks, lambda: decimal() or _usual_mark(distinct), " percentages"
        )
    if not (marks := _fitting_marks(distinct, " amounts")):
        return None, ""
    signs = currencies(distinct).drop_nulls().unique().sort()
    if len(signs) > 1:
        return None, f"it mixes the currencies {', '.join(signs)}; convert the amounts to one"
    # (1) and (2) alone are as likely codes.
    in_brackets = distinct.str.contains("(", literal=True)
    if signs.is_empty() and (in_brackets.all() or not in_brackets.any()):
        return None, ""
    # Nobody prices to a thousandth with a comma, so $1,234 is over a thousand.
    has_commas = distinct.str.contains(",").any()
    return _choose_for_numbers(distinct, marks, lambda: "." if has_commas else decimal(), " amounts")


def _usual_mark(percentages: pl.Series) -> str | None:
    """A rate of 3.125% is usual, and one of 3125% is not."""
    return None if percentages.str.contains(",").any() else "."


def _choose_for_numbers(
    distinct: pl.Series, marks: list[str], decimal: Callable[[], str | None], unit: str = ""
) -> tuple[str | None, str]:
    """As `choose`, for cells that are numbers with each of these decimal `marks`."""
    mark: str | None = marks[0]
    with_point, with_comma = (SPELLINGS[f"{own} real{unit}"].read(distinct) for own in ".,")
    if len(marks) > 1 and not with_point.equals(with_comma):
        mark = decimal()
    if not mark:
        return None, _UNSURE_MARK.format("comma" if distinct.str.contains(",").any() else "point")
    if (whole := f"{mark} whole{unit}") in SPELLINGS and fits(whole, distinct):
        return whole, ""
    return f"{mark} real{unit}", ""


def _choose_for_dates(distinct: pl.Series, declared_order: str | None) -> tuple[str | None, str]:
    """As `choose`, for cells that are not numbers. ISO dates need no spelling."""
    if fits("dates", distinct):
        if SPELLINGS["dates"].read(distinct).equals(distinct):
            return None, ""
        return "dates", ""
    orders = [order for order in DATE_ORDERS if declared_order in (None, order) and fits(order, distinct)]
    if not orders:
        return None, ""
    if len(orders) > 1:
        fix = 'its day may come first or second; after the path, write dates "day first" or "month first"'
        return None, fix
    return orders[0], ""


def spelled_out(name: str | None, cells: pl.Series) -> pl.Series:
    """The values of cells that are known to fit the spelling `name`."""
    if name == "whole":
        return cells.cast(pl.Int64)
    if name == "real":
        return cells.cast(pl.Float64)
    if name is None:
        return cells
    distinct = cells.drop_nulls().unique()
    values = SPELLINGS[name].read(distinct)
    return cells.replace_strict(distinct, values, default=None, return_dtype=values.dtype)
