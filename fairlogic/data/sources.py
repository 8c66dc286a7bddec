"""Where a table's columns come from: a file or any data frame."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import narwhals.stable.v2 as nw
import polars as pl

from fairlogic.data.csv_files import CsvFile, typed
from fairlogic.language.diagnostics import Diagnostic, Place, Span, error, listing
from fairlogic.language.printer import quoted
from fairlogic.language.text_files import unreadable

_PARQUET = b"PAR1"


class Source:
    """Columns already in a polars frame. Subclasses read files and other kinds of frame."""

    holds_only_text = False

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame
        self.names: Sequence[str] = frame.columns
        self.height: int = frame.height
        self.warnings: list[Diagnostic] = []

    def original(self, name: str) -> pl.Series:
        """The column as the user has it, to be written out again."""
        return self._frame.get_column(name)

    def read(self, name: str) -> pl.Series:
        # Renamed, since polars takes a name such as `^x$` for a pattern.
        cells = self.original(name).alias("value")
        return _normalised(typed(cells) if self.holds_only_text else cells, name).alias(name)

    def place(self, row: int) -> Place | None:
        return None

    def name_row(self, row: int) -> str:
        return f"row {row + 1}"

    def native(self, names: Sequence[str], rows: pl.Series | None) -> Any:
        """These columns and rows in the user's own kind of frame."""
        frame = pl.DataFrame([self.read(name) for name in names])
        return self.like_native(frame if rows is None else frame[rows])

    def like_native(self, frame: pl.DataFrame) -> Any:
        """For a file, that kind is pandas."""
        return frame.to_pandas()

    def like_inputs(self, frame: pl.DataFrame) -> Any:
        """As `like_native`, and with the types that the user's own columns have."""
        return self.like_native(frame)


class MadeUpSource(Source):
    """Inputs that a search or a sampler made, which a model gets in the form of the real ones."""

    def __init__(self, frame: pl.DataFrame, like: Source) -> None:
        super().__init__(frame)
        self._like = like

    def read(self, name: str) -> pl.Series:
        return self.original(name)

    def like_native(self, frame: pl.DataFrame) -> Any:
        return self._like.like_inputs(frame)

    def name_row(self, row: int) -> str:
        cells = zip(self.names, self._frame.row(row), strict=True)
        return f"the input {listing((f'{name} = {cell!r:.40}' for name, cell in cells), 20)}"


class _CsvSource(Source):
    holds_only_text = True

    def __init__(self, path: Path, at: Span | None) -> None:
        self._file = CsvFile(path, at)
        super().__init__(self._file.cells)
        self.warnings = self._file.warnings

    def place(self, row: int) -> Place | None:
        return Place(str(self._file.path), self._file.line_of(row))


class _ParquetSource(Source):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._scan = pl.scan_parquet(path, glob=False)
        super().__init__(self._collect(self._scan.head(0)))
        self.height = self._collect(self._scan.select(pl.len())).item()

    def original(self, name: str) -> pl.Series:
        return self._collect(self._scan.select(pl.nth(self.names.index(name)))).to_series()

    def place(self, row: int) -> Place | None:
        return Place(str(self._path))

    def _collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        try:
            return query.collect()
        except (pl.exceptions.PolarsError, OSError) as failure:
            cause = str(failure).partition("\n")[0]
            raise error(f"this Parquet file cannot be read: {cause}", Place(str(self._path))) from None


class _FrameSource(Source):
    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        super().__init__(pl.DataFrame())
        self._own = frame
        # pandas allows labels that are not text.
        self._labels = {str(label): label for label in frame.columns}
        self.names, self.height = list(self._labels), len(frame)

    def original(self, name: str) -> pl.Series:
        series = self._own.get_column(self._labels[name])
        try:
            return series.to_polars().alias(name)
        except (TypeError, ValueError, OverflowError):
            cells = zip(series.to_list(), series.is_null().to_list(), strict=True)
            return pl.Series(name, [None if absent else str(cell) for cell, absent in cells], pl.String)

    def read(self, name: str) -> pl.Series:
        """pandas' text is converted once for each distinct value, which is most of a check's time."""
        series = self._own.get_column(self._labels[name])
        if not self._own.implementation.is_pandas() or series.dtype not in (
            nw.String,
            nw.Categorical,
            nw.Enum,
        ):
            return super().read(name)
        codes, distinct = series.to_native().factorize()
        values = _FrameSource(nw.from_native(distinct.to_frame(name="value"))).original("value")
        values = _normalised(values, name).extend_constant(None, 1)
        if values.dtype == pl.String:
            values = values.cast(pl.Enum(values.drop_nulls().unique()))
        return values.gather(codes).alias(name)

    def native(self, names: Sequence[str], rows: pl.Series | None) -> Any:
        frame = self._own[:, [self.names.index(name) for name in names]]
        return (frame if rows is None else frame[rows.cast(pl.Int64).to_numpy()]).to_native()

    def like_native(self, frame: pl.DataFrame) -> Any:
        if self._own.implementation.is_polars():
            return frame
        return frame.to_arrow() if self._own.implementation.is_pyarrow() else frame.to_pandas()

    def like_inputs(self, frame: pl.DataFrame) -> Any:
        """Numbers keep their wide types, since a made-up one may not fit a narrow type."""
        own, made = self._own.to_native(), self.like_native(frame)
        if self._own.implementation.is_polars():
            kinds = {name: own.schema[name] for name, dtype in frame.schema.items() if dtype == pl.String}
            cast = made.cast(kinds, strict=False)
            return cast if cast.null_count().equals(made.null_count()) else made
        if not self._own.implementation.is_pandas():
            return made
        dtypes = {name: own[self._labels[name]].dtype for name in frame.columns}
        kinds = {
            name: dtype for name, dtype in dtypes.items() if dtype.kind in "OM" and dtype != made[name].dtype
        }
        for name in (name for name, dtype in kinds.items() if dtype.name == "category"):
            # A value that the user's column lacks would otherwise turn into a missing one.
            new = made[name].dropna().drop_duplicates()
            kinds[name] = (
                own[self._labels[name]]
                .head(0)
                .cat.add_categories(new[~new.isin(kinds[name].categories)])
                .dtype
            )
        made = made.astype(kinds) if kinds else made
        made.columns = [self._labels[name] for name in frame.columns]
        return made


def open_source(data: object, at: Span | None = None) -> Source:
    if isinstance(data, str | os.PathLike):
        path = Path(data)
        try:
            with path.open("rb") as file:
                is_parquet = path.is_file() and file.read(len(_PARQUET)) == _PARQUET
        except OSError as failure:
            raise unreadable(path, failure, at) from None
        except ValueError:
            raise error(f"{str(path)!r} is not a file name", at) from None
        return _ParquetSource(path) if is_parquet or path.suffix == ".parquet" else _CsvSource(path, at)
    try:
        frame: Any = nw.from_native(data)
    except TypeError:
        raise error(f"`data` must be a path or a data frame, not {type(data).__name__}") from None
    except nw.exceptions.DuplicateError:
        raise error("two columns of the data frame have the same name", hint="rename one") from None
    return _FrameSource(frame.collect() if isinstance(frame, nw.LazyFrame) else frame)


def _normalised(series: pl.Series, name: str) -> pl.Series:
    """As Int64, Float64, Boolean, String or Null, with NaN and empty text made null."""
    dtype = series.dtype
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
        raise error(
            f"the column {quoted(name)} holds {dtype}", hint="use numbers, text, truth values or dates"
        )
    if dtype.is_integer():
        narrowed = series.cast(pl.Int64, strict=False)
        series = narrowed if narrowed.null_count() == series.null_count() else series.cast(pl.String)
    elif dtype.is_numeric():
        # By way of its digits, a 32-bit 0.1 equals the 0.1 of a rule file, as it would from a CSV.
        series = (series if dtype == pl.Float64 else series.cast(pl.String)).cast(pl.Float64).fill_nan(None)
    elif dtype != pl.Boolean:
        series = series.cast(pl.String)
        if series.str.len_bytes().min() == 0:
            series = series.replace("", None)
    if series.null_count() == series.len():
        return pl.repeat(None, series.len(), dtype=pl.Null, eager=True)
    return series
