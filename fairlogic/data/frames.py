"""A user's data frame as the source of a table."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from fairlogic.data.sources import TableSource

# What Dask puts in place of categories that it has not looked at.
_UNKNOWN_CATEGORIES = "__UNKNOWN_CATEGORIES__"


class FrameSource(TableSource):
    """Any eager frame that narwhals knows. A column is converted when it is first used."""

    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        super().__init__(pl.DataFrame())
        self._user_frame = frame
        # pandas allows labels that are not text.
        self._labels = {str(label): label for label in frame.columns}
        self.names = list(self._labels)
        self.height = len(frame)
        self.is_pandas_frame = frame.implementation.is_pandas()
        if frame.implementation.is_polars():
            self.frame_kind = "polars"
        elif frame.implementation.is_pyarrow():
            self.frame_kind = "arrow"

    def original(self, name: str) -> pl.Series:
        """The column as the user has it."""
        series = self._series(name)
        if self.is_pandas_frame and series.to_native().dtype.name == "category":
            column = series.to_native().cat
            categories = _converted(nw.from_native(column.categories.to_series(), series_only=True))
            return categories.extend_constant(None, 1).gather(column.codes.to_numpy()).alias(name)
        return _converted(series).alias(name)

    def read(self, name: str) -> pl.Series:
        """The column as the policy reads it.

        pandas' text is converted once for each distinct value, since converting is most of a check's time.
        """
        series = self._series(name)
        if not self.is_pandas_frame or series.dtype not in (nw.String, nw.Categorical, nw.Enum):
            return super().read(name)
        codes, distinct = series.to_native().factorize()
        values = FrameSource(nw.from_native(distinct.to_frame(name="value"))).original("value")
        values = self.typed(values, name).extend_constant(None, 1)
        if values.dtype == pl.String:
            values = values.cast(pl.Enum(values.drop_nulls().unique()))
        return values.gather(codes).alias(name)

    def own_frame(self, names: Sequence[str], rows: pl.Series | None) -> Any:
        """These columns and rows of the user's own frame, if it is of pandas, polars or Arrow."""
        if self.frame_kind == "pandas" and not self.is_pandas_frame:
            return None
        frame = self._user_frame
        if rows is not None:
            frame = frame[rows.cast(pl.Int64).to_numpy()]
        return frame[:, [self.names.index(name) for name in names]].to_native()

    def empty_frame(self) -> Any:
        """The user's own frame without its rows."""
        return self._user_frame[np.arange(0)].to_native()

    def label(self, name: str) -> Hashable:
        """A column's name in the user's own frame."""
        return self._labels[name]

    def pandas_dtype(self, name: str) -> Any:
        """A column's type in pandas, where its cells alone do not tell it."""
        series = self._series(name)
        if self.is_pandas_frame:
            dtype = series.to_native().dtype
            if dtype.name == "category" and _UNKNOWN_CATEGORIES in dtype.categories:
                return None
            return dtype
        if series.dtype == nw.Date:
            return np.dtype("datetime64[ms]")
        # The codes of a polars Categorical are shared with other columns, so their order says nothing.
        if series.dtype == nw.Enum or (self.frame_kind == "arrow" and series.dtype == nw.Categorical):
            dtype = series.head(1).to_pandas().dtype
            if len(getattr(dtype, "categories", ())):
                return dtype
        return None

    def objects(self, name: str) -> Mapping[str, Any]:
        """The Python objects that `original` gives as their text."""
        if not self.is_pandas_frame:
            return {}
        column = self._series(name).to_native()
        if column.dtype.name == "category":
            column = column.cat.categories.to_series()
        series = nw.from_native(column, series_only=True)
        if column.dtype.kind != "O" or _as_polars(series) is not None:
            return {}
        return {str(cell): cell for cell in column.dropna() if not isinstance(cell, str)}

    def nones(self, name: str) -> pl.Series | None:
        """Which of a pandas column's missing objects are None."""
        column = self._series(name).to_native()
        if not self.is_pandas_frame or column.dtype != object or not column.hasnans:
            return None
        return pl.Series([cell is None for cell in column])

    def like_native(self, frame: pl.DataFrame) -> Any:
        """A result in the user's own kind of frame."""
        if self.frame_kind == "polars":
            return frame
        if self.frame_kind == "arrow":
            return frame.to_arrow()
        return frame.to_pandas()

    def _series(self, name: str) -> nw.Series[Any]:
        return self._user_frame.get_column(self._labels[name])


def _as_polars(series: nw.Series[Any]) -> pl.Series | None:
    """The series in polars. None for pandas' intervals and periods, and for objects of mixed types."""
    if series.implementation.is_pandas() and series.to_native().dtype.name.startswith(("interval", "period")):
        return None
    try:
        return series.to_polars()
    except (TypeError, ValueError, OverflowError):
        return None


def _converted(series: nw.Series[Any]) -> pl.Series:
    converted = _as_polars(series)
    if converted is not None:
        return converted
    cells = zip(series.to_list(), series.is_null().to_list(), strict=True)
    return pl.Series([None if is_missing else str(cell) for cell, is_missing in cells], dtype=pl.String)
