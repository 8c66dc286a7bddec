"""The count cube: one pass over the rows, after which every measure is a sum over a few cells.

The keys are the largest parts of the lines that name no group. Sums are integers, so they are
exact and do not depend on the order of the rows: a real is held as a decimal of 15 digits, counted
from the largest value of its column.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairlogic.data.rows import Rows
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.printer import show

MAX_CELLS, _DIGITS = 10_000_000, 15
_FORMULAS = (sx.Not, sx.And, sx.Or, sx.Implies, sx.Compare, sx.InSet, sx.Mentions, sx.Boolean, sx.Exists)

Mask = NDArray[np.bool_]


def is_formula(node: sx.Expr) -> bool:
    """By its shape alone. A column of truth values is averaged as the numbers 0 and 1."""
    if isinstance(node, sx.Call):
        return node.function == "missing"
    return isinstance(node, (*_FORMULAS, sx.GroupVariable, sx.DependsOn)) or node == sx.Output("decision")


def known(node: sx.Expr) -> sx.Expr:
    """True where `node` has a value, and unknown elsewhere."""
    return sx.compare(node, "==", node)


@dataclass
class Needs:
    """What must be counted for some bound expressions: keys to group by, and numbers to add up."""

    keys: dict[sx.Expr, None] = field(default_factory=dict)
    numbers: dict[sx.Expr, None] = field(default_factory=dict)

    @staticmethod
    def of(nodes: Iterable[sx.Node]) -> Needs:
        needs = Needs()
        for part in (part for node in nodes for part in sx.walk(node)):
            if isinstance(part, sx.Attribute):
                needs.keys[part if part.bins else part.value] = None
            elif isinstance(part, sx.Terms):
                needs._add_formulas(sx.Mentions(part.value, term) for term in part.terms)
            elif isinstance(part, sx.Listed):
                # Many groups share few conjuncts, and their truth follows from those.
                needs._add_formulas(conjunct for group in part.groups for conjunct in sx.conjuncts(group))
            elif isinstance(part, sx.Measure):
                needs._add_formulas([part.given])
                if part.function == "median":
                    needs.keys[part.of] = None
                elif part.function == "count" or is_formula(part.of):
                    needs._add_formulas([part.of])
                else:
                    needs.keys[known(part.of)] = needs.numbers[part.of] = None
        return needs

    def _add_formulas(self, formulas: Iterable[Any]) -> None:
        for formula in formulas:
            if isinstance(formula, sx.GroupVariable | sx.Boolean):
                continue
            if not sx.free_groups(formula):
                self.keys[formula] = None
            elif isinstance(formula, sx.Not | sx.And | sx.Or | sx.Implies):
                self._add_formulas(sx.children(formula))
            else:
                raise error("a group can only be combined by ! & | and ->", formula.span)


@dataclass(frozen=True)
class Scale:
    """A number's range over all rows, and the power of ten that makes it whole."""

    low: float
    high: float
    places: int

    @property
    def unit(self) -> Fraction:
        return Fraction(10) ** -self.places

    def whole(self, values: pl.Expr) -> pl.Expr:
        if self.places:
            values = (values.cast(pl.Float64) * 10.0**self.places).round()
        return values.cast(pl.Int128)


class Totals:
    """A column of integers too large for NumPy's own, summed over chosen cells."""

    def __init__(self, values: list[Any]) -> None:
        self._total = sum(values)
        fits = all(isinstance(v, int) for v in values[:1]) and sum(map(abs, values)) < 2**63
        self.values: NDArray[Any] = np.array(values, np.int64 if fits else object)

    def over(self, cells: Mask) -> Any:
        if self.values.dtype != object:
            return int(self.values @ cells)
        return (
            self._total - self.values[~cells].sum()
            if 2 * cells.sum() > len(cells)
            else self.values[cells].sum()
        )


@dataclass(frozen=True, eq=False)
class Cube:
    cells: pl.DataFrame
    keys: dict[sx.Expr, str]
    numbers: dict[sx.Expr, tuple[str, Scale]]
    edges: dict[sx.Attribute, tuple[Fraction, ...]]
    weight_unit: Fraction
    counts_people: bool

    def only(self, needs: Needs) -> Cube:
        """The smaller cube that one line needs."""
        keys = {key: self.keys[key] for key in needs.keys}
        sums = pl.exclude(list(self.keys.values())).sum()
        cells = self.cells.group_by(list(keys.values())).agg(sums) if keys else self.cells.select(sums)
        return Cube(cells, keys, self.numbers, self.edges, self.weight_unit, self.counts_people)

    def key(self, node: sx.Expr) -> pl.Series:
        return self.cells[self.keys[node]]

    def totals(self, name: str) -> Totals:
        if name not in self._totals:
            self._totals[name] = Totals(self.cells[name if name in self.cells else "rows"].to_list())
        return self._totals[name]

    def weights(self) -> NDArray[np.float64]:
        return self.totals("weight").values.astype(np.float64) * float(self.weight_unit)

    def sums(self, number: sx.Expr) -> NDArray[np.float64]:
        name, scale = self.numbers[number]
        return self.totals(name).values.astype(np.float64) * float(scale.unit * self.weight_unit)

    def variances(self) -> NDArray[np.float64]:
        """Of each cell's weighted sum, if every person adds noise of variance 1."""
        if self.counts_people:
            return self.weights()
        return self.totals("weight2").values.astype(np.float64) * float(self.weight_unit**2)

    def heaviest(self) -> float:
        """Any cells' weight over this is at most their effective sample size."""
        weights = self.weights()
        return float((self.variances()[weights > 0] / weights[weights > 0]).max(initial=0))

    @cached_property
    def _totals(self) -> dict[str, Totals]:
        return {}

    @property
    def unknown_rows(self) -> int:
        if not self.keys:
            return 0
        return int(
            self.cells.filter(pl.any_horizontal(pl.col(list(self.keys.values())).is_null()))["rows"].sum()
        )


def count_cube(rows: Rows, needs: Needs) -> Cube:
    """Columns of the result: the keys, `rows`, `weight` and `weight2`, and two sums for each number."""
    binned = [key for key in needs.keys if isinstance(key, sx.Attribute)]
    weight = rows.weighting.column if rows.weighting else None
    ranged = [
        *needs.numbers,
        *(key.value for key in binned if isinstance(key.bins, int)),
        *filter(None, [weight]),
    ]
    scales = _scales(rows, list(dict.fromkeys(ranged)))
    edges = {
        key: key.bins if isinstance(key.bins, tuple) else _equal_bins(key, scales[key.value])
        for key in binned
    }

    keys = {key: f"key{position}" for position, key in enumerate(needs.keys)}
    numbers = {node: (f"sum{position}", scales[node]) for position, node in enumerate(needs.numbers)}
    parts = rows.map(partial(_cells, keys, numbers, edges, (weight, scales[weight]) if weight else None))
    cells, waiting = next(parts), list[pl.DataFrame]()
    for part in parts:
        waiting.append(part)
        if sum(own.height for own in waiting) > cells.height:
            cells, waiting = _added_up([cells, *waiting], list(keys.values())), []
    cells = _added_up([cells, *waiting], list(keys.values())) if waiting else cells
    unit = scales[weight].unit if weight else Fraction(1)
    return Cube(cells, keys, numbers, edges, unit, rows.weighting is None or rows.weighting.counts_people)


def _cells(
    keys: dict[sx.Expr, str],
    numbers: dict[sx.Expr, tuple[str, Scale]],
    edges: dict[sx.Attribute, tuple[Fraction, ...]],
    weight: tuple[sx.Expr, Scale] | None,
    rows: Rows,
) -> pl.DataFrame:
    values = [key.value if isinstance(key, sx.Attribute) else key for key in keys]
    nodes = list(dict.fromkeys([*values, *numbers, *(weight or ())[:1], sx.TRUE]))
    value = {node: pl.col(str(position)) for position, node in enumerate(nodes)}
    grouping = [
        (_bin_of(value[key.value], edges[key]) if isinstance(key, sx.Attribute) else value[key]).alias(name)
        for key, name in keys.items()
    ]
    query, repeats = rows.table.select(nodes), rows.table.repeats()
    query = query if repeats is None else query.with_columns(repeats=repeats.cast(pl.Int128))
    sums = [(pl.len() if repeats is None else pl.col("repeats").sum()).cast(pl.Int64).alias("rows")]
    each = weight[1].whole(value[weight[0]]) if weight else pl.lit(1, pl.Int128)
    mass = each if repeats is None else each * pl.col("repeats")
    if weight:
        sums += [mass.sum().alias("weight"), (mass * each).sum().alias("weight2")]
    for node, (name, scale) in numbers.items():
        # Squares only size an interval, so six digits of the value within its range are enough.
        spread = (value[node].cast(pl.Float64) - scale.low) / ((scale.high - scale.low) or 1)
        squares = (spread * spread * 10**12).ceil().cast(pl.Int128)
        sums += [
            (mass * scale.whole(value[node])).sum().alias(name),
            (mass * squares).sum().alias(f"{name}^2"),
        ]
    cells = (query.group_by(grouping).agg(sums) if grouping else query.select(sums)).collect()
    return cells.with_columns(pl.selectors.enum().cast(pl.String))


def _added_up(parts: Sequence[pl.DataFrame], keys: list[str]) -> pl.DataFrame:
    cells = pl.concat(parts, how="vertical_relaxed")
    cells = cells.group_by(keys).sum() if keys else cells.sum()
    if cells.height > MAX_CELLS:
        hint = "a median or a family keeps every distinct value; round the column, or give it bins"
        raise error(f"these lines tell over {MAX_CELLS:,} kinds of row apart", hint=hint)
    return cells


def _scales(rows: Rows, nodes: Sequence[sx.Expr]) -> dict[sx.Expr, Scale]:
    scales = {}
    by_part = rows.map(lambda part: [_extent(node, part) for node in nodes]) if nodes else ()
    for node, extents in zip(nodes, zip(*by_part, strict=True), strict=True):
        lows, highs, wholes = zip(
            *([extent for extent in extents if extent] or [(0.0, 0.0, True)]), strict=True
        )
        largest = max(-min(lows), max(highs))
        is_whole = largest < 10**_DIGITS and all(wholes)
        scales[node] = Scale(
            min(lows), max(highs), 0 if is_whole else min(300, _DIGITS - 1 - math.floor(math.log10(largest)))
        )
    return scales


def _extent(node: sx.Expr, rows: Rows) -> tuple[float, float, bool] | None:
    """The lowest and the highest value, and whether all are whole."""
    values = rows.table.evaluate(node).cast(pl.Float64)
    if values.is_infinite().any():
        row = int(values.is_infinite().arg_true()[0])
        raise rows.table.error_in_row(row, f"has an infinite `{show(node)}`", "leave it out with `where`")
    low, high = values.min(), values.max()
    if isinstance(low, float) and isinstance(high, float):
        return low, high, (values == values.floor()).all()
    return None


def _equal_bins(attribute: sx.Attribute, scale: Scale) -> tuple[Fraction, ...]:
    """Inner edges, rounded to a thousandth of a bin so that they print short and select the same rows."""
    assert isinstance(attribute.bins, int)
    low, high = sx.number(scale.low).value, sx.number(scale.high).value
    width = (high - low) / attribute.bins
    if not width:
        return (low,)
    places = 3 - math.floor(math.log10(width))
    return tuple(Fraction(round(low + step * width, places)) for step in range(1, attribute.bins))


def _bin_of(values: pl.Expr, edges: Sequence[Fraction]) -> pl.Expr:
    reals = values.cast(pl.Float64)
    bins = pl.lit(pl.Series([float(edge) for edge in edges])).search_sorted(reals, side="right")
    return pl.when(reals.is_not_null()).then(bins)
