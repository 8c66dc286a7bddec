"""Numbers such as -999, which forms and surveys write where they have no value.

The digits alone show nothing: 99 hours a week and a loan of 999 are honest. A sentinel also stands alone,
beyond all the column's other values and far from the nearest.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence

import polars as pl

from fairlogic.data.dates import is_date
from fairlogic.language.schema import words_of

# So many distinct values at each end of a column decide which are sentinels.
EDGE_VALUES = 30
_NEAREST = 10
_DIGITS = re.compile(r"9{2,}(\.9+)?|9+[678]")
# These are codes too, but as ordinary as any number unless they are negative or beside a run of nines.
_OTHER_DIGITS = re.compile(r"7{3,}|8{3,}|1111")
# Amounts have long tails, and are often capped at a row of nines.
_LEAST_CAP = 99_990
# Where the calendars of spreadsheets and databases begin and end.
_PLACEHOLDER_DAYS = "^(0001-01-01|1753-01-01|1899-12-3[01]|19(00|01|04|70)-01-01|(2099|2999|9999)-12-31)"
_LONE_YEARS = 10
_PAY = ("pay", "salary", "wage")
# Any other word, such as bonus or overtime, may name a part of pay that is honestly 0.
_OF_BASIC_PAY = ("base", "basic", "gross", "hourly", "weekly", "monthly", "annual", "rate", "per", "hour")


def least_honest(words: Collection[str]) -> float | None:
    """The least age of an adult, or the least pay, for a column with these words in its name."""
    if "age" in words:
        return 14
    is_pay = any(word in words for word in _PAY) and all(word in (*_PAY, *_OF_BASIC_PAY) for word in words)
    return 5 if is_pay else None


def sentinels(numbers: pl.Series, least: float | None = None) -> list[float]:
    """The values that look like sentinels and stand alone. So does 0, if the others are `least` or more."""
    finite = numbers.filter(numbers.is_finite()) if numbers.dtype.is_float() else numbers
    ends = pl.Series([finite.min(), finite.max()], dtype=pl.Float64, strict=False).drop_nulls()
    if ends.is_empty() or not (least or any(map(_has_the_digits, ends))):
        return []
    distinct = finite.drop_nulls().unique().cast(pl.Float64)
    edges = sorted({*distinct.bottom_k(EDGE_VALUES), *distinct.top_k(EDGE_VALUES)})
    others = [value for value in edges if not _has_the_digits(value)]
    if least and others[:1] == [0] and len(others) > _NEAREST and others[1] >= least:
        return [0.0, *sentinels(distinct.filter(distinct != 0))]
    if not others:
        return []
    small = [value for value in edges if value in range(-9, 0)]
    are_large = len(others) > 2 and next(filter(None, others), 0) >= 100
    # Among small numbers, surveys use the other small negatives only beside these.
    are_usual = bool({-1, -9} & {*small}) and not _is_scale(small, others)
    has_small = others[0] >= 0 and (least or are_large or are_usual)
    lone = [
        value for value in edges if _has_the_digits(value) and value not in small and _is_lone(value, others)
    ]
    if all(value > 0 and _OTHER_DIGITS.fullmatch(_digits(value)) for value in lone):
        lone = []
    return sorted([*lone, *small] if has_small else lone)


def may_hold_sentinels(numbers: pl.Series, name: str) -> bool:
    """Whether a column with these extremes may have some. Only its further values can tell."""
    finite = numbers.filter(numbers.is_finite())
    ends = pl.Series([finite.min(), finite.max()], dtype=pl.Float64).drop_nulls()
    is_bounded = len(finite) == numbers.count()
    return (
        not is_bounded
        or any(map(_has_the_digits, ends))
        or bool(least_honest(words_of(name)) and 0.0 in ends)
    )


def beside_truths(numbers: pl.Series) -> list[float]:
    """The codes such as 9 and -1 in a column that is otherwise 0 and 1."""
    values = set(numbers.drop_nulls().unique().head(EDGE_VALUES).cast(pl.Float64))
    codes = values - {0, 1}
    is_coded = all(code in (8, 9) or _has_the_digits(code) for code in codes)
    return sorted(codes) if is_coded and values >= {0, 1} else []


def placeholder_dates(distinct: pl.Series) -> list[str]:
    """The dates such as 1900-01-01 that are many years from all the others."""
    is_placeholder = distinct.str.contains(_PLACEHOLDER_DAYS)
    if not is_placeholder.any():
        return []
    years = distinct.filter(is_date(distinct) & ~is_placeholder).str.head(4).cast(pl.Int64)
    return [
        day
        for day in distinct.filter(is_placeholder & is_date(distinct)).sort()
        if len(years) and not years.is_between(int(day[:4]) - _LONE_YEARS, int(day[:4]) + _LONE_YEARS).any()
    ]


def telling_dates(cells: pl.Series) -> list[int]:
    """The positions that `placeholder_dates` needs: one for each placeholder, and for each year."""
    positions = is_date(cells).arg_true()
    keys = cells.gather(positions).str.extract(f"{_PLACEHOLDER_DAYS}.*|^[0-9]{{4}}", 0)
    return positions.gather(keys.arg_unique()).to_list()


def _has_the_digits(value: float) -> bool:
    digits = _digits(value)
    return value in range(-9, 0) or bool(_DIGITS.fullmatch(digits) or _OTHER_DIGITS.fullmatch(digits))


def _digits(value: float) -> str:
    return repr(abs(value)).removesuffix(".0")


def _is_scale(negatives: Sequence[float], others: Sequence[float]) -> bool:
    """Whether small negatives go on from the other values, as in -1, 0, 1 or in changes from -3 to 12."""
    if others[0] > 1 or not all(other.is_integer() for other in others):
        return False
    is_run = negatives[0] == -len(negatives)
    return is_run and others[-1] <= (3 if len(negatives) == 1 else 10 * len(negatives))


def _is_lone(value: float, others: Sequence[float]) -> bool:
    """Whether `value` lies beyond the others, by several times or by far more than the nearest are apart."""
    if value < 0:
        return value < others[0] and _is_lone(-value, sorted(-other for other in others))
    if others[0] < value < others[-1]:
        return False
    nearest = others[:_NEAREST] if value < others[0] else others[::-1][:_NEAREST]
    nearest = [other for other in nearest if other > 0]
    if not nearest:
        return True
    gap = abs(math.log(value / nearest[0]))
    spread = abs(math.log(nearest[-1] / nearest[0]))
    if gap >= math.log(10 if value >= _LEAST_CAP else 3) and value > nearest[0]:
        return True
    # Scores and ages do come up to 99, so it takes many values to show that these stop short.
    is_telling = value > 100 or (value >= 99 and len(nearest) == _NEAREST)
    return is_telling and gap > max(math.log(1.15), 2.5 * spread)
