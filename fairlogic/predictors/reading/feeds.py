"""The steps inside a model, by which the columns that it is given become its features."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairlogic.forms.base import Unreadable
from fairlogic.forms.features import Feature
from fairlogic.runtime.arrays import Floats

REALS = ("float32", "float64")
WHOLE_NUMBERS = ("int32", "int64")
TEXT = "string"


@dataclass(frozen=True, eq=False)
class Source:
    """One column, by its position or its label, with the type in which the network takes it."""

    column: int | str
    dtype: str
    # What takes the place of a missing number.
    fill: float = np.nan
    # If it is encoded: from its cells, `width` features for each; and the values that the encoder knows.
    encode: Callable[[NDArray[Any]], NDArray[Any]] | None = None
    width: int = 1
    categories: Sequence[Any] | None = None

    def follow(self, feature: Feature) -> list[Feature]:
        """What is made of its column."""
        if self.encode:
            return [replace(feature, categories=self.categories, is_raw=False)] * self.width
        if self.dtype == TEXT:
            raise Unreadable(f"a network that takes the text of `{feature.column}` as a number")
        return [feature if self.dtype in REALS else feature.then(partial(_truncated, self.dtype))]

    def features(self, column: Any) -> Floats:
        """By row, the features of a pandas column. They are not finite where the type cannot hold a cell."""
        cells = column_values(column, is_text=self.dtype == TEXT)
        if self.dtype == TEXT:
            assert self.encode is not None
            return np.asarray(self.encode(cells), np.float64).reshape(len(cells), self.width)
        numbers = cells.astype(np.float64) if self.dtype in REALS else _truncated(self.dtype, cells)
        numbers = np.where(np.isnan(numbers), self.fill, numbers)[:, None]
        if not self.encode:
            return numbers
        is_held = np.isfinite(numbers)
        encoded = self.encode(np.where(is_held[:, 0], cells, cells[0]).astype(self.dtype))
        return np.where(is_held, np.asarray(encoded, np.float64).reshape(len(cells), self.width), np.nan)


@dataclass(frozen=True, eq=False)
class Feed:
    """The first step of a model that takes each column as a number or encodes it.

    Its features are those of its sources, in their order.
    """

    sources: Sequence[Source]

    def follow(self, features: Sequence[Feature], rows: Any) -> list[Feature]:
        """The features that it makes of the model's inputs."""
        return [own for source in self.sources for own in source.follow(features[_position(source, rows)])]

    def transform(self, rows: Any) -> Floats:
        """A column for each feature, from a matrix or a pandas frame."""
        rows = rows.toarray() if hasattr(rows, "toarray") else rows
        if isinstance(rows, np.ndarray):
            columns = [rows[:, _position(source, rows)] for source in self.sources]
        else:
            columns = [rows.iloc[:, _position(source, rows)] for source in self.sources]
        return np.hstack(list(map(Source.features, self.sources, columns)))


@dataclass(frozen=True, eq=False)
class OwnStep:
    """Any other step inside a model, as its reader describes it."""

    # From the features that enter it and a few rows of those: the features that leave it.
    follow: Callable[[Sequence[Feature], Any], list[Feature]]
    transform: Callable[[Any], Any]


def column_values(column: Any, is_text: bool) -> NDArray[Any]:
    """A pandas column as an array of text, or of numbers with NaN for what is missing."""
    if is_text and isinstance(column, np.ndarray):
        return column.astype(str).astype(object)
    if is_text:
        return np.asarray(column.astype(object).where(column.notna(), "").map(str), object)
    return np.asarray(column.astype(np.float64) if getattr(column, "hasnans", False) else column)


def _position(source: Source, rows: Any) -> int:
    return source.column if isinstance(source.column, int) else list(rows.columns).index(source.column)


def _truncated(dtype: str, cells: NDArray[Any]) -> Floats:
    """The numbers in a type of whole ones. Those that it cannot hold are infinite, and so past any limit."""
    numbers = cells.astype(np.float64)
    return np.where(np.abs(numbers) >= np.iinfo(dtype).max, np.copysign(np.inf, numbers), np.trunc(numbers))
