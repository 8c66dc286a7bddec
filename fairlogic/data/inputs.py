"""A domain's inputs as points: a number stands for itself, and a category for its position."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from fairlogic.data.domains import Domain, Range, Values
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error, listing
from fairlogic.language.printer import column_name
from fairlogic.runtime.arrays import Flags, Floats

Points = Floats
# A wide range is crossed in about this many steps.
_STEPS = 100
_MOST_DRAWS = 2_000_000


class InputSpace:
    """`real` has some real rows, whose types the made-up ones take."""

    def __init__(self, domain: Domain, real: pl.DataFrame) -> None:
        self.domain = domain
        self.names = list(domain.columns)
        self._dtypes = real.schema
        extents = list(domain.columns.values())
        ranges = [e if isinstance(e, Range) else Range(0, len(e.values) - 1, True) for e in extents]
        self.low, self.high = (np.array([getattr(r, end) for r in ranges], float) for end in ("low", "high"))
        self.is_whole = np.array([found.integers for found in ranges], bool)
        self.is_category = np.array([isinstance(extent, Values) for extent in extents], bool)
        self.width = self.high - self.low
        whole_step = np.where(self.is_category, 1, np.maximum(1, self.width // _STEPS))
        self.step = np.where(self.is_whole, whole_step, self.width / _STEPS)
        self._places = 5 - np.floor(np.log10(np.where(self.width > 0, self.width, 1))).astype(int)

    def positions(self, names: Sequence[str]) -> list[int]:
        """Where these columns stand in a point."""
        return [self.names.index(name) for name in names]

    def size(self, columns: Sequence[int] | None = None) -> float:
        """How many points there are, before the constraints."""
        counts = np.where(self.is_whole | (self.width == 0), self.width + 1, np.inf)
        return math.prod((counts if columns is None else counts[list(columns)]).tolist())

    def frame(self, points: Points, columns: Sequence[int] | None = None) -> pl.DataFrame:
        """With `columns`, the points have only those."""
        cells = {}
        transposed = np.empty(points.shape[::-1])
        # In blocks that stay in the processor's cache.
        for start in range(0, len(points), 2048):
            transposed[:, start : start + 2048] = points[start : start + 2048].T
        for column, values in zip(
            range(len(self.names)) if columns is None else columns, transposed, strict=True
        ):
            name = self.names[column]
            extent = self.domain.columns[name]
            if isinstance(extent, Values):
                cells[name] = extent.values.gather(values.astype(np.uint32))
            else:
                is_integer = extent.integers and not self._dtypes[name].is_float()
                cells[name] = pl.Series(values.astype(np.int64) if is_integer else values)
        return pl.DataFrame(cells) if cells else pl.DataFrame(height=len(points))

    def coded(self, frame: pl.DataFrame) -> Points:
        """NaN for a cell that is missing, or is none of its column's values."""
        points = np.empty((frame.height, len(self.names)))
        for column, (name, extent) in enumerate(self.domain.columns.items()):
            cells = frame.get_column(name)
            if isinstance(extent, Values):
                place = {value: index for index, value in enumerate(extent.values.to_list())}
                points[:, column] = [place.get(cell, np.nan) for cell in cells.to_list()]
            else:
                points[:, column] = cells.cast(pl.Float64).to_numpy()
        return points

    def nearest(self, frame: pl.DataFrame, rng: np.random.Generator) -> Points:
        """Real rows moved into the domain, with missing cells drawn at random. Some may be left out."""
        points = self.coded(frame)
        points = self.tidied(np.where(np.isnan(points), self._drawn(len(points), rng), points))
        return points[self.allows(points)]

    def tidied(self, points: Points) -> Points:
        """In place. Reals get few digits, so that two ways to one input agree and it prints short."""
        for column in np.flatnonzero(~self.is_whole):
            points[:, column] = points[:, column].round(self._places[column])
        np.rint(points, out=points, where=self.is_whole)
        return np.asarray(np.clip(points, self.low, self.high, out=points) + 0.0)

    def allows(self, points: Points) -> Flags:
        """Which points meet the domain's constraints."""
        return (
            self.domain.allows(self.frame(points)) if self.domain.constraints else np.ones(len(points), bool)
        )

    def enumerated(self, columns: Sequence[int]) -> Points:
        """Every combination of these columns' values, whatever the constraints say."""
        sizes = [int(self.width[column]) + 1 for column in columns]
        points = np.empty((math.prod(sizes), len(sizes)))
        for position, size in enumerate(sizes):
            points[:, position] = np.arange(len(points)) // math.prod(sizes[position + 1 :]) % size
        return np.asarray(points + self.low[list(columns)])

    def every_input(self) -> Points:
        """All the possible points of a small domain."""
        points = self.enumerated(range(len(self.names)))
        if not len(points := points[self.allows(points)]):
            raise error("no input is possible: none meets every `assume`", self.domain.constraints[0].span)
        return points

    def uniform(self, count: int, rng: np.random.Generator) -> Points:
        """Columns that constraints tie together are drawn again until they fit, each such set by itself."""
        points = self._drawn(count, rng)
        for columns, domain in self._tied if count else ():
            kept = points[:0, columns]
            drawn = 0
            while len(kept) < count and drawn < _MOST_DRAWS + 100 * count:
                batch = self._drawn(max(count, drawn // 2), rng, columns)
                kept = np.vstack([kept, batch[domain.allows(self.frame(batch, columns))]])
                drawn = drawn + len(batch)
            if not len(kept):
                names = listing(column_name(self.names[column]) for column in columns)
                message = (
                    f"no input seems possible: none of {drawn:,} random values of {names} meets `assume`"
                )
                if not columns:
                    message = "no input is possible: this `assume` is never true"
                raise error(message, domain.constraints[0].span, "widen it, or state each column's range")
            points[:, columns] = kept[:count] if len(kept) >= count else rng.choice(kept, count)
        return points

    def _drawn(self, count: int, rng: np.random.Generator, columns: Sequence[int] | None = None) -> Points:
        chosen = list(range(len(self.names)) if columns is None else columns)
        points = rng.random((count, len(chosen)))
        points *= (self.width + self.is_whole)[chosen]
        np.floor(points, out=points, where=self.is_whole[chosen])
        points += self.low[chosen]
        for position, column in enumerate(chosen):
            if not self.is_whole[column]:
                rounded = points[:, position].round(self._places[column])
                points[:, position] = rounded.clip(self.low[column], self.high[column])
        return points

    @cached_property
    def _tied(self) -> list[tuple[list[int], Domain]]:
        sets: list[tuple[set[str], list[sx.Expr]]] = []
        for formula in self.domain.constraints:
            names = set(sx.columns_read(formula))
            formulas = [formula]
            for other in [found for found in sets if found[0] & names]:
                sets.remove(other)
                names = names | other[0]
                formulas = other[1] + formulas
            sets.append((names, formulas))
        return [
            (sorted(self.positions(list(names))), Domain({}, tuple(formulas))) for names, formulas in sets
        ]


def as_formula(cells: Mapping[str, object]) -> sx.Expr:
    """One input, in the rule language."""

    def test(column: sx.Column, cell: object) -> sx.Expr:
        if isinstance(cell, bool):
            return column if cell else sx.Not(column)
        if isinstance(cell, str | int | float):
            return sx.compare(column, "==", sx.literal(cell))
        return sx.Call("missing", (column,))

    # Beside a model, these bare names would be its outputs.
    columns = (sx.Column(name, backticks=name in ("score", "prediction", "decision")) for name in cells)
    return sx.all_of(map(test, columns, cells.values()))
