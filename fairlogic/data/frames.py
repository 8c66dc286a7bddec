"""A user's data frame as the source of a table."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence
from datetime import date, datetime
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
from narwhals.dependencies import is_dask_dataframe, is_duckdb_relation, is_pandas_dataframe, is_pyarrow_table

from fairlogic.data.extra_rows import MOST_ROWS_TO_CONVERT, telling_rows
from fairlogic.data.formats.layout import distinct_names, named_by_policy
from fairlogic.data.stored import StoredSource
from fairlogic.language.diagnostics import error
from fairlogic.language.printer import quoted
from fairlogic.language.statements import Cells

# What Dask puts in place of categories that it has not looked at.
_UNKNOWN_CATEGORIES = "__UNKNOWN_CATEGORIES__"
# A time zone such as +05:30, which polars cannot hold.
ODD_OFFSET = re.compile(r"[+-]\d\d:(?!00)\d\d")


def frame_source(native: Any, cells: Cells) -> FrameSource:
    """The source of a user's frame, whose names may repeat. An index that the policy names is a column."""
    names = None
    if is_dask_dataframe(native):
        native = native.compute()
    elif is_duckdb_relation(native):
        native = native.to_arrow_table()
    if is_pandas_dataframe(native):
        for level in index_columns(native, cells):
            native = native.assign(**{level: native.index.get_level_values(level)})
        names = list(map(str, native.columns))
        if len(set(names)) < len(names):
            native = native.set_axis(distinct_names(names), axis="columns")
    elif is_pyarrow_table(native):
        names = native.column_names
        native = native.rename_columns(distinct_names(names))
    try:
        frame: Any = nw.from_native(native)
    except TypeError:
        raise error(f"`data` must be a path or a data frame, not {type(native).__name__}") from None
    except nw.exceptions.DuplicateError:
        raise error("two columns of the data frame have the same name", hint="rename one") from None
    source = FrameSource(frame.collect() if isinstance(frame, nw.LazyFrame) else frame)
    source.name_columns(names or source.names)
    source.cells = cells
    return source


def index_columns(native: Any, cells: Cells) -> list[str]:
    """The levels of a pandas frame's index that the policy names, and that are not columns already."""
    levels = [name for name in native.index.names if isinstance(name, str) and name not in native.columns]
    return [name for name in levels if named_by_policy([name], cells)]


class FrameSource(StoredSource):
    """Any eager frame that narwhals knows. A column is converted when it is first used."""

    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        super().__init__(pl.DataFrame())
        self.user_frame = frame
        # pandas allows labels that are not text.
        self._labels = {str(label): label for label in frame.columns}
        self.names = list(self._labels)
        self.height = len(frame)
        self.is_pandas_frame = frame.implementation.is_pandas()
        if frame.implementation.is_polars():
            self.frame_kind = "polars"
        elif frame.implementation.is_pyarrow():
            self.frame_kind = "arrow"

    def keep(self, rows: pl.Series) -> None:
        """Leave out all but these rows."""
        super().keep(rows)
        self.user_frame = self.user_frame[rows.cast(pl.Int64).to_numpy()]

    def as_laid_out(self, names: Sequence[str]) -> pl.DataFrame:
        """As `stored`. Of a large pandas frame, whose text is slow to convert, only the telling rows."""
        if not self.is_pandas_frame or self.height <= MOST_ROWS_TO_CONVERT:
            return self.stored(names)
        numeric = [name for name in names if self._series(name).dtype.is_numeric()]
        numbers = self.stored(numeric) if numeric else pl.DataFrame(height=self.height)
        rows = telling_rows(numbers, numeric, self.cells)
        return FrameSource(self.user_frame[rows]).stored(names)

    def original(self, name: str) -> pl.Series:
        """The column as the user has it."""
        series = self._series(name)
        if self.is_pandas_frame and series.to_native().dtype.name == "category":
            column = series.to_native().cat
            categories = _converted(nw.from_native(column.categories.to_series(), series_only=True))
            return categories.extend_constant(None, 1).gather(column.codes.to_numpy()).alias(name)
        try:
            return _converted(series).alias(name)
        except pl.exceptions.PolarsError:
            message = f"the column {quoted(name)} holds a type that cannot be read"
            raise error(message, hint="use numbers, text, truth values or dates") from None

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
        frame = self.user_frame
        if rows is not None:
            frame = frame[rows.cast(pl.Int64).to_numpy()]
        return frame[:, [self.names.index(name) for name in names]].to_native()

    def empty_frame(self) -> Any:
        """The user's own frame without its rows."""
        return self.user_frame[np.arange(0)].to_native()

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
        if column.dtype.kind not in "OM" or _as_polars(series) is not None:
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
        return self.user_frame.get_column(self._labels[name])


def _as_polars(series: nw.Series[Any]) -> pl.Series | None:
    """The series in polars. None for what polars would misread, which is then read as its text."""
    native = series.to_native()
    if series.implementation.is_pandas():
        if native.dtype.name.startswith("Sparse"):
            return _as_polars(nw.from_native(native.sparse.to_dense(), series_only=True))
        if native.dtype.name.startswith(("interval", "period")) or _has_mixed_times(native):
            return None
    elif getattr(getattr(native, "type", None), "extension_name", "").startswith("pandas."):
        return None
    if isinstance(series.dtype, nw.Datetime) and ODD_OFFSET.search(series.dtype.time_zone or ""):
        return None
    try:
        return within_calendar(series.to_polars())
    except (TypeError, ValueError, OverflowError):
        return None


def _has_mixed_times(column: Any) -> bool:
    """Whether a pandas column has objects with several offsets, or dates beside timestamps."""
    if column.dtype != object or not isinstance(next(iter(column.dropna().head(1)), None), date):
        return False
    kinds = {(isinstance(cell, datetime), getattr(cell, "tzinfo", None)) for cell in column.dropna()}
    return len(kinds) > 1 or any(ODD_OFFSET.search(str(zone)) for _, zone in kinds)


def within_calendar(cells: pl.Series) -> pl.Series:
    """The cells, with a database's infinite dates moved to the last and the first years of the calendar."""
    if cells.dtype == pl.Date:
        per_day = 1
    elif isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_unit != "ns":
        per_day = {"ms": 86_400_000, "us": 86_400_000_000}[cells.dtype.time_unit]
    else:
        return cells
    first, last = ((day - date(1970, 1, 1)).days * per_day for day in (date.min, date.max))
    numbers = cells.to_physical()
    if numbers.is_between(first, last + per_day - 1).all():
        return cells
    return numbers.clip(first, last).cast(cells.dtype)


def _converted(series: nw.Series[Any]) -> pl.Series:
    converted = _as_polars(series)
    if converted is not None:
        return converted
    if series.implementation.is_pyarrow():
        series = nw.from_native(series.to_native().to_pandas(), series_only=True)
    cells = zip(series.to_list(), series.is_null().to_list(), strict=True)
    return pl.Series([None if is_missing else str(cell) for cell, is_missing in cells], dtype=pl.String)
