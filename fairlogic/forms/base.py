"""What every form of a model has, and what is proved of one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import polars as pl

from fairlogic.language import syntax as sx
from fairlogic.runtime.arrays import Floats

# As it is stored, in the format of docs/verification.md.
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


@dataclass(frozen=True, eq=False)
class Obligation:
    """No input that meets `premise` has a partner with another class, or else has the class `forbidden`.

    A partner differs only in the `changed` columns. Both inputs meet the `assumptions`.
    """

    premise: sx.Expr
    changed: tuple[str, ...] = ()
    forbidden: int | None = None
    assumptions: Sequence[sx.Expr] = ()
