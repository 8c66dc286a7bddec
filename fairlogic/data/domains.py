"""The inputs that are possible: what `assume` says of each column, or else what the data shows."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairlogic.data.sources import Source
from fairlogic.data.table import Table
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.binder import Binder
from fairlogic.language.diagnostics import error
from fairlogic.language.families import MOST_CODES
from fairlogic.language.lines import MIRRORED
from fairlogic.language.printer import column_name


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

    def allows(self, frame: pl.DataFrame) -> NDArray[np.bool_]:
        """By the constraints alone. One that is unknown for a row does not rule it out."""
        allowed = np.ones(frame.height, bool)
        for formula in self.constraints:
            allowed &= Table(Source(frame)).evaluate(formula).cast(pl.Boolean).fill_null(True).to_numpy()
        return allowed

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


def domain_of(names: Iterable[str], table: Table, binder: Binder, changed: Iterable[str] = ()) -> Domain:
    """For these columns, and for those that an assumption ties to them.

    A sensitive or `changed` column with few values has only those, and not the numbers between.
    """
    written = [part for found in binder.program.all(st.Assume) for part in sx.conjuncts(found.formula)]
    pairs = [(part, bound) for part in written for bound in sx.conjuncts(binder.formula(part))]
    wanted = dict.fromkeys(names)
    for _, bound in pairs * len(pairs):
        if wanted.keys() & set(sx.columns_read(bound)):
            wanted |= dict.fromkeys(sx.columns_read(bound))
    codes = {found.value for found in binder.families.sensitive() if not found.bins}
    binned = {found.value for found in binder.families.sensitive() if found.bins}
    codes |= set(map(sx.Column, changed)) - binned
    columns: dict[str, Range | Values] = {}
    rest = [
        bound for _, bound in pairs if len(read := sx.columns_read(bound)) != 1 and wanted.keys() >= set(read)
    ]
    for name in wanted:
        own = [(part, bound) for part, bound in pairs if sx.columns_read(bound) == [name]]
        most_codes = MOST_CODES if sx.Column(name) in codes else 0
        if name in binder.context.codes:
            most_codes = table.height
        columns[name], unmet = _extent(name, table.column(name), own, most_codes)
        rest += unmet
    return Domain(columns, tuple(rest))


def _extent(
    name: str, cells: pl.Series, own: Sequence[tuple[sx.Expr, sx.Expr]], most_codes: int
) -> tuple[Range | Values, list[sx.Expr]]:
    cells = (cells.cast(pl.String) if cells.dtype == pl.Enum else cells).alias("value").drop_nulls()
    cells = cells.filter(cells.is_finite()) if cells.dtype.is_float() else cells
    tests, ranges = [bound for _, bound in own], [part for part, _ in own if isinstance(part, sx.InRange)]
    sets = [
        test.members for test in tests if isinstance(test, sx.InSet) and isinstance(test.operand, sx.Column)
    ]
    is_few = most_codes > 0 and not ranges and cells.n_unique() <= most_codes
    if sets or is_few or not (ranges or (cells.dtype.is_numeric() and len(cells))):
        values = (
            _listed(sets[0], cells.dtype)
            if sets
            else cells.unique().sort()
            if len(cells)
            else pl.Series([None])
        )
        for test in tests:
            table = Table(Source(pl.DataFrame([values.alias(name)])))
            values = values.filter(table.evaluate(test).cast(pl.Boolean).fill_null(True))
        if len(values):
            return Values(values, bool(sets)), [] if sets else tests
    else:
        is_whole = cells.dtype.is_numeric() and bool((cells == cells.floor()).all())
        extent, unmet = _range(cells, tests, ranges[0].integers if ranges else is_whole)
        is_stated_whole = bool(ranges) and extent.integers
        stated = extent.stated if is_stated_whole else _range(cells, tests, False)[0].stated
        if extent.low <= extent.high:
            return replace(extent, stated=stated, is_stated_whole=is_stated_whole), unmet
    at = own[0][0].span if own else None
    raise error(f"no input is possible: `assume` leaves {column_name(name)} no value", at, "widen it")


def _listed(members: Sequence[sx.Expr], dtype: pl.DataType) -> pl.Series:
    numbers = [member.value for member in members if isinstance(member, sx.Number)]
    if numbers:
        is_whole = not dtype.is_float() and all(value.denominator == 1 for value in numbers)
        return pl.Series(sorted({int(value) if is_whole else float(value) for value in numbers}))
    return pl.Series(sorted({member.value for member in members if isinstance(member, sx.Text | sx.Boolean)}))


def _range(cells: pl.Series, tests: Sequence[sx.Expr], integers: bool) -> tuple[Range, list[sx.Expr]]:
    low, high, unmet = -math.inf, math.inf, []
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
