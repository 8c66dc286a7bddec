"""The inputs that are possible: what `assume` says of each column, or else what the data shows."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.binder import Binder
from fairlogic.language.diagnostics import error
from fairlogic.language.families import MOST_CODES
from fairlogic.language.lines import MIRRORED
from fairlogic.language.printer import column_name
from fairlogic.runtime.arrays import Flags

MOST_LISTED = 1000


@dataclass(frozen=True)
class Range:
    """Both ends are included. `stated` has the ends that `assume` gives, and infinity for the others."""

    low: float
    high: float
    integers: bool
    stated: tuple[float, float] = (-math.inf, math.inf)
    is_stated_whole: bool = False


@dataclass(frozen=True, eq=False)
class Values:
    values: pl.Series
    is_stated: bool = False


@dataclass(frozen=True, eq=False)
class Domain:
    """`constraints` are the assumptions that are not simply one column's range or values."""

    columns: Mapping[str, Range | Values]
    constraints: tuple[sx.Expr, ...]

    def allows(self, frame: pl.DataFrame) -> Flags:
        """By the constraints alone. One that is unknown for a row does not rule it out."""
        if not self.constraints:
            return np.ones(frame.height, bool)
        holds = Table(TableSource(frame)).evaluate(sx.all_of(self.constraints))
        return holds.cast(pl.Boolean).fill_null(True).to_numpy(writable=True)

    def allows_blank(self, name: str) -> bool:
        """Whether no assumption about this column alone is false where it is blank."""
        tests = [test for test in self.constraints if sx.columns_read(test) == [name]]
        extent = self.columns[name]
        dtype = extent.values.dtype if isinstance(extent, Values) else pl.Float64()
        return bool(len(_meeting(name, pl.Series([None], dtype=dtype), tests)))

    def with_missing(self, names: Iterable[str], as_seen: bool = False) -> Domain:
        """The domain in which these columns may be missing too, as far as their values can be listed.

        A range is listed if `assume` states it or, with `as_seen`, if the data shows only whole numbers.
        """
        columns = dict(self.columns)
        for name in names:
            extent = columns[name]
            if isinstance(extent, Range) and extent.high - extent.low < MOST_LISTED:
                is_listed = extent.is_stated_whole or (as_seen and extent.integers)
                if is_listed:
                    values = pl.Series(range(int(extent.low), int(extent.high) + 1))
                    extent = Values(values, is_stated=extent.is_stated_whole)
            if isinstance(extent, Values) and not extent.values.has_nulls():
                columns[name] = replace(extent, values=extent.values.extend_constant(None, 1))
        return replace(self, columns=columns)

    def formulas(self) -> list[sx.Expr]:
        """All of it, as `assume` would say it."""
        stated: list[sx.Expr] = []
        for name, extent in self.columns.items():
            column = sx.Column(name, backticks=False)
            if isinstance(extent, Range):
                stated.append(
                    sx.InRange(column, sx.number(extent.low), sx.number(extent.high), extent.integers)
                )
            else:
                members = tuple(map(sx.literal, extent.values.drop_nulls().to_list()))
                stated.append(sx.InSet(column, members) if members else sx.Call("missing", (column,)))
        return [*stated, *self.constraints]


def domain_of(
    names: Iterable[str],
    table: Table,
    binder: Binder,
    changed: Iterable[str] = (),
    known: Mapping[str, Sequence[Any]] | None = None,
    claim: sx.Node | None = None,
    telling: Sequence[sx.Node] = (),
) -> Domain:
    """The domain of these columns, and of those that an assumption ties to them.

    A sensitive or `changed` column with few values has only those, and not the numbers between. A `changed`
    one has the values of the whole table, whatever `where` keeps. `known` has further values of the model's.
    A `claim` is about numbers that no row has too. So are the formulas `telling`, which add those that they
    tell from all the rows' own.
    """
    written = [part for found in binder.program.all(st.Assume) for part in sx.conjuncts(found.formula)]
    assumptions = [(part, bound) for part in written for bound in separate_tests(binder.formula(part))]
    wanted = dict.fromkeys(names)
    for _, bound in assumptions * len(assumptions):
        if wanted.keys() & set(sx.columns_read(bound)):
            wanted |= dict.fromkeys(sx.columns_read(bound))
    changed = set(changed)
    constraints = [
        bound
        for _, bound in assumptions
        if len(read := sx.columns_read(bound)) != 1 and wanted.keys() >= set(read)
    ]
    columns: dict[str, Range | Values] = {}
    for name in wanted:
        cells = (table.whole() if name in changed else table).columns([name]).to_series()
        most_codes = _most_codes(cells, binder, name in changed, claim)
        cells = _with_told_apart(cells, telling)
        own = [(part, bound) for part, bound in assumptions if sx.columns_read(bound) == [name]]
        columns[name], unmet = _extent(name, cells, own, most_codes, (known or {}).get(name, ()))
        constraints += unmet
    return Domain(columns, tuple(constraints))


def _most_codes(cells: pl.Series, binder: Binder, is_changed: bool, claim: sx.Node | None) -> float:
    """How many values a column may have for them to be taken as codes, with none between or beyond."""
    if cells.name in binder.special_names.codes or binder.schema.is_category(cells.name):
        return math.inf
    is_number = cells.dtype.is_numeric()
    if (
        claim
        and is_number
        and (_is_spread(cells) or any(_reads_amount(part, cells) for part in sx.walk(claim)))
    ):
        return 0
    if families := [found for found in binder.families.sensitive() if found.value == sx.Column(cells.name)]:
        return 0 if all(found.bins for found in families) else MOST_CODES
    return 0 if not is_changed else 2 if claim else MOST_CODES


def _is_spread(cells: pl.Series) -> bool:
    """Whether most of its numbers are further apart than codes are, as the ages 20, 30 and 40 are."""
    steps = np.diff(cells.drop_nulls().unique().sort().cast(pl.Float64).to_numpy())
    return len(steps) > 1 and bool(np.mean(steps == 1) < 0.5)


def _with_told_apart(cells: pl.Series, formulas: Sequence[sx.Node]) -> pl.Series:
    """The cells, and a number for each way in which the formulas' tests of them come out for no cell."""
    tests = [
        part
        for formula in formulas
        for part in sx.walk(formula)
        if isinstance(part, sx.Compare | sx.InSet) and sx.columns_read(part) == [cells.name]
        if not sx.contains(part, (sx.Output, sx.Measure, sx.DependsOn, sx.GroupVariable))
    ]
    if not tests or not cells.dtype.is_numeric():
        return cells
    seen = cells.drop_nulls().unique()
    named = np.array([own for test in tests for own in _numbers_at(test)], np.float64)
    named = named.round() if (seen == seen.floor()).all() else named
    tried = pl.Series(named).cast(cells.dtype, strict=False)
    numbers = pl.concat([seen, tried.drop_nulls().alias(cells.name)])
    table = Table(TableSource(numbers.to_frame()))
    outcomes = pl.DataFrame({str(place): table.evaluate(test) for place, test in enumerate(tests)})
    is_first = outcomes.select(pl.struct(pl.all()).is_first_distinct()).to_series()
    return pl.concat([cells, numbers[len(seen) :].filter(is_first[len(seen) :])])


def _numbers_at(test: sx.Compare | sx.InSet) -> list[float]:
    """Those that a test names and, for one of order, those on either side."""
    is_order = isinstance(test, sx.Compare) and any(sign[0] in "<>" for sign in test.operators)
    named = (float(own.value) for own in sx.walk(test) if isinstance(own, sx.Number))
    return [number + step for number in named for step in ((0, 1, -1) if is_order else (0,))]


def _reads_amount(part: sx.Node, cells: pl.Series) -> bool:
    """Whether a part of a claim asks for more or less of a column, or names a number past its cells."""
    column = sx.Column(cells.name)
    match part:
        case sx.DependsOn(attributes, target=None):
            return part.is_directed and column in attributes
        case sx.Compare(operands) if column in operands:
            named = operands
        case sx.InSet(operand, members) if operand == column:
            named = members
        case _:
            return False
    numbers = (float(own.value) for own in named if isinstance(own, sx.Number))
    return any((cells < number).all() or (cells > number).all() for number in numbers)


def separate_tests(formula: sx.Expr) -> list[sx.Expr]:
    """The conjuncts of a formula, with `!missing(inputs)` as one for each input."""
    tests: list[sx.Expr] = []
    for test in sx.conjuncts(formula):
        match test:
            case sx.Not(sx.Or(operands)) if all(sx.is_call(operand, "missing") for operand in operands):
                tests += map(sx.Not, operands)
            case _:
                tests.append(test)
    return tests


def _extent(
    name: str,
    cells: pl.Series,
    assumptions: Sequence[tuple[sx.Expr, sx.Expr]],
    most_codes: float,
    known: Sequence[Any],
) -> tuple[Range | Values, list[sx.Expr]]:
    """A column's values or range, and those of its assumptions that this does not settle."""
    cells = cells.alias("value").drop_nulls()
    if cells.dtype.is_float():
        cells = cells.filter(cells.is_finite())
    tests = [bound for _, bound in assumptions]
    ranges = [part for part, _ in assumptions if isinstance(part, sx.InRange)]
    sets = [test for test in tests if isinstance(test, sx.InSet) and isinstance(test.operand, sx.Column)]
    is_number = bool(ranges) or (cells.dtype.is_numeric() and len(cells) > 0)
    is_few = most_codes > 0 and not ranges and cells.n_unique() <= most_codes
    if is_few and is_number:
        # Two ends that reach past the data state a range, as `in` does.
        low, high = _range(cells, tests, False)[0].stated
        is_few = math.isinf(high - low) or high - low < np.ptp(cells.cast(pl.Float64).to_numpy()) + 1
    if sets or is_few or not is_number:
        values = _listed(sets[0].members, cells.dtype) if sets else _distinct(cells, known)
        if len(values := _meeting(name, values, tests)):
            barring_blanks = [test for test in tests if not len(_meeting(name, values.clear(1), [test]))]
            return Values(values, bool(sets)), barring_blanks if sets else tests
    else:
        has_fractions = cells.dtype.is_numeric() and bool((cells != cells.floor()).any())
        # `x in 0..1` means whole numbers only if the data has no others.
        is_whole = not has_fractions and (ranges[0].integers if ranges else True)
        extent, unmet = _range(cells, tests, is_whole)
        is_stated_whole = bool(ranges) and is_whole
        stated = extent.stated if is_stated_whole else _range(cells, tests, False)[0].stated
        if extent.low <= extent.high:
            return replace(extent, stated=stated, is_stated_whole=is_stated_whole), unmet
    at = assumptions[0][0].span if assumptions else None
    raise error(f"no input is possible: `assume` leaves {column_name(name)} no value", at, "widen it")


def _distinct(cells: pl.Series, known: Sequence[Any]) -> pl.Series:
    """The data's values and the model's. A column with none is always missing."""
    if not len(cells):
        return pl.Series([None])
    is_text = cells.dtype == pl.String
    alike = [
        value for value in known if isinstance(value, str if is_text else int | float) and value == value
    ]
    others = pl.Series("value", alike, pl.String if is_text else pl.Float64, strict=False)
    return pl.concat([cells.unique(), others.cast(cells.dtype, strict=False).drop_nulls()]).unique().sort()


def _meeting(name: str, values: pl.Series, tests: Iterable[sx.Expr]) -> pl.Series:
    """The values that no test rules out."""
    for test in tests:
        table = Table(TableSource(pl.DataFrame([values.alias(name)])))
        values = values.filter(table.evaluate(test).cast(pl.Boolean).fill_null(True))
    return values


def _listed(members: Sequence[sx.Expr], dtype: pl.DataType) -> pl.Series:
    numbers = [member.value for member in members if isinstance(member, sx.Number)]
    if numbers:
        is_whole = not dtype.is_float() and all(value.denominator == 1 for value in numbers)
        return pl.Series(sorted({int(value) if is_whole else float(value) for value in numbers}))
    return pl.Series(sorted({member.value for member in members if isinstance(member, sx.Text | sx.Boolean)}))


def _range(cells: pl.Series, tests: Sequence[sx.Expr], integers: bool) -> tuple[Range, list[sx.Expr]]:
    low = -math.inf
    high = math.inf
    unmet = []
    for test in tests:
        match test:
            case sx.Compare((sx.Column(), sx.Number(exact)), (sign,)) if sign != "!=":
                pass
            case sx.Compare((sx.Number(exact), sx.Column()), (sign,)) if sign != "!=":
                sign = MIRRORED[sign]
            case _:
                unmet.append(test)
                continue
        if sign[0] in ">=":
            end = math.nextafter(exact, math.inf) if sign == ">" else float(exact)
            low = max(low, math.ceil(end) if integers else end)
        if sign[0] in "<=":
            end = math.nextafter(exact, -math.inf) if sign == "<" else float(exact)
            high = min(high, math.floor(end) if integers else end)
    seen = cells.cast(pl.Float64).to_numpy() if len(cells) else np.zeros(1)
    ends = (
        low if math.isfinite(low) else min(seen.min(), high),
        high if math.isfinite(high) else max(seen.max(), low),
    )
    return Range(float(ends[0]), float(ends[1]), integers, (low, high)), unmet
