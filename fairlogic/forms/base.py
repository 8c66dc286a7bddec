"""What every form of a model has, and what is proved of one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from fairlogic.language import syntax as sx
from fairlogic.runtime.arrays import Floats

# A split tree, or several under the key "trees". It is stored as it is: docs/verification.md has the format.
Proof = dict[str, Any]


class Unreadable(Exception):
    """The model is of a kind whose inside cannot be read. The message names the part."""


@dataclass(frozen=True, eq=False)
class Axis:
    """A column's possible values: those listed, among which null is missing, or else a range of numbers."""

    name: str
    values: pl.Series | None = None
    low: float = -math.inf
    high: float = math.inf
    is_whole: bool = False
    may_be_missing: bool = False
    # The numbers above the first and up to the second reach the model as 0, or as its own marker, which a
    # split may take as missing.
    zero: tuple[float, float] | None = None

    def few_values(self, most: int) -> pl.Series | None:
        """Its values but missing, if they are listed or whole, and no more than so many."""
        if self.values is not None:
            return self.values.drop_nulls().alias(self.name) if self.values.count() <= most else None
        if self.is_whole and self.high - self.low < most:
            return pl.Series(self.name, range(int(self.low), int(self.high) + 1))
        return None

    def without_blank(self) -> Axis:
        """The axis less its missing value, which is the last of those listed."""
        return replace(
            self, values=None if self.values is None else self.values.drop_nulls(), may_be_missing=False
        )


def numbered(axis: Axis, cells: pl.Series) -> Floats:
    """A column's values as numbers: on listed values, their positions."""
    if axis.values is None:
        return cells.cast(pl.Float64).to_numpy()
    place = {value: index for index, value in enumerate(axis.values.to_list())}
    return np.array([place[cell] for cell in cells.to_list()], np.float64)


class Form(Protocol):
    """A model as provers and checkers read it: a sum that is above 0 just for the model's second class."""

    @property
    def axes(self) -> tuple[Axis, ...]:
        """Each column's possible values."""

    @property
    def breadth(self) -> int:
        """About how many parts it takes to work out one row's sum."""

    def cuts_on(self, position: int) -> Floats:
        """The numbers at which the model divides one axis."""

    def shifted(self, amount: float, slack: float) -> Form:
        """With a constant, which is known to within `slack`, added to every sum."""

    def without_blanks(self, names: Sequence[str]) -> Form:
        """Over axes on which these columns are never missing."""

    def bounds(self, rows: pl.DataFrame) -> tuple[Floats, Floats]:
        """For each row, the lowest and the highest sum that the model's own arithmetic may come to."""


class Window(NamedTuple):
    """The sums above one number and up to another."""

    above: float = -math.inf
    up_to: float = math.inf

    def meet(self, other: Window) -> Window:
        """The sums that both have."""
        return Window(max(self.above, other.above), min(self.up_to, other.up_to))

    def hull(self, other: Window) -> Window:
        """The least window that holds both."""
        return Window(min(self.above, other.above), max(self.up_to, other.up_to))


@dataclass(frozen=True)
class Obligation:
    """No two inputs that differ only in the `changed` columns are all of the following.

    Each meets its premise and the assumptions, and has its sum in its window. Input 0's sum exceeds
    input 1's by more than `gap`. The input `lower`, if there is one, has less of the one changed column.
    By default that is a flip: input 0 has the second class, and input 1 the first.
    """

    premises: tuple[sx.Expr, sx.Expr] = (sx.TRUE, sx.TRUE)
    changed: tuple[str, ...] = ()
    assumptions: tuple[sx.Expr, ...] = ()
    windows: tuple[Window, Window] = (Window(above=0.0), Window(up_to=0.0))
    gap: float = 0.0
    lower: int | None = None

    @staticmethod
    def of_one_input(premise: sx.Expr, window: Window, assumptions: tuple[sx.Expr, ...] = ()) -> Obligation:
        """That no input which meets the premise has its sum in the window."""
        windows = Window(above=window.above), Window(up_to=window.up_to)
        return Obligation((premise, sx.TRUE), (), assumptions, windows, gap=-math.inf)

    def within(self, formula: sx.Expr) -> Obligation:
        """The obligation for the pairs whose input 0 meets this formula too."""
        return replace(self, premises=(sx.all_of([self.premises[0], formula]), self.premises[1]))

    @property
    def formulas(self) -> list[tuple[sx.Expr, int]]:
        """All that the inputs meet, each formula with its input. What both share is said of input 0."""
        changed = set(self.changed)
        pairs = (
            (formula, side if changed.intersection(sx.columns_read(formula)) else 0)
            for side, premise in enumerate(self.premises)
            for formula in (*sx.conjuncts(premise), *self.assumptions)
        )
        return list(dict.fromkeys(pairs))

    @property
    def has_own_gap(self) -> bool:
        """Whether the gap asks for more than the windows imply."""
        return self.gap > self.windows[0].above - self.windows[1].up_to
