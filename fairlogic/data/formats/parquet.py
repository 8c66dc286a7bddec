"""A Parquet file, or a folder of them as one table. A column is read when it is first used."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from fairlogic.data import spellings
from fairlogic.data.formats.parquet_folders import list_folder
from fairlogic.data.frames import ODD_OFFSET, FrameSource, within_calendar
from fairlogic.data.snapshots import Snapshot
from fairlogic.data.stored import StoredSource
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, InputError, Place, diagnose, error, listing
from fairlogic.language.printer import column_name

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True, eq=False)
class _File:
    """One Parquet file. `partition` has a series of one value for each `key=value` in its path."""

    path: Path
    height: int
    schema: pl.Schema
    partition: Mapping[str, pl.Series]
    # Whether it has a type that polars cannot read, such as pandas' periods.
    needs_arrow: bool

    def dtype(self, name: str) -> pl.DataType | None:
        """A column's type in this file, or None if the file lacks the column."""
        if name in self.schema:
            return self.schema[name]
        if name in self.partition:
            return self.partition[name].dtype
        return None


@dataclass(frozen=True, eq=False)
class ParquetPart:
    """All that is needed to read some rows: `height` of them, after the first `offset` of these `files`."""

    place: Place
    # Each column's type, or the error to raise if it is used.
    columns: Mapping[str, pl.DataType | Diagnostic]
    files: Sequence[_File]
    offset: int
    height: int
    first_row: int


class ParquetTable:
    """The files of a table, and the columns that they agree on. Both are settled once, for every part."""

    def __init__(self, path: Path) -> None:
        self._place = Place(str(path))
        self.warnings: list[Diagnostic] = []
        if path.is_dir():
            contents = list_folder(path)
            paths = contents.data
            absolute = [file.absolute() for file in paths]
            self.snapshot = Snapshot.of_files(path, absolute, partial(_data_files, path.absolute()))
            partitions = _partitions(paths)
            if contents.documents:
                names = listing(str(file.relative_to(path)) for file in contents.documents)
                message = f"skipped {names}, as no part of the table"
                self.warnings.append(diagnose(Code.SKIPPED_FILES, message, self._place))
        else:
            paths = [path]
            self.snapshot = Snapshot.of_file(path)
            partitions = [{}]
        with self.snapshot.reading():
            self._files = list(map(_described, paths, partitions))
        stored = [name for file in self._files for name in file.schema]
        keys = [key for partition in partitions for key in partition]
        self.names = list(dict.fromkeys([*stored, *keys]))
        self.height = sum(file.height for file in self._files)
        self._columns = {name: self._common_dtype(name) for name in self.names}

    def whole(self) -> StoredSource:
        """The source of all the rows."""
        source = ParquetSource(self.part(0, self.height))
        source.snapshot = self.snapshot
        source.warnings = list(self.warnings)
        return source

    def part(self, start: int, height: int) -> ParquetPart:
        """The part with `height` rows from `start`."""
        files = []
        offset = start
        position = 0
        for file in self._files:
            if position + file.height <= start:
                offset -= file.height
            elif file.height and position < start + height:
                files.append(file)
            position += file.height
        return ParquetPart(
            place=self._place,
            columns=self._columns,
            files=files,
            offset=offset,
            height=height,
            first_row=start,
        )

    def _common_dtype(self, name: str) -> pl.DataType | Diagnostic:
        """The type that holds a column's cells from every file, or the reason why there is none."""
        # A file without rows has no cells to disagree with.
        files = [file for file in self._files if file.height] or self._files
        examples: dict[pl.DataType, Path] = {}
        for file in files:
            dtype = file.dtype(name)
            if dtype is None:
                message = f"this file lacks the column {column_name(name)}, which others in the folder have"
                return Diagnostic(message, Place(str(file.path)), "add the column, or move the file out")
            if dtype != pl.Null:
                examples.setdefault(dtype, file.path)
        if not examples:
            return pl.Null()
        first, *others = examples
        for other in others:
            if _kind(other) != _kind(first):
                message = (
                    f"the column {column_name(name)} holds {other} here, but {first} in {examples[first]}"
                )
                return Diagnostic(
                    message, Place(str(examples[other])), "write it with one type in every file"
                )
        return _widest(list(examples))


def _data_files(folder: Path) -> list[Path]:
    return list_folder(folder).data


def _described(path: Path, partition: Mapping[str, pl.Series]) -> _File:
    with _reading(Place(str(path))):
        types = base64.b64decode(pl.read_parquet_metadata(path).get("ARROW:schema", "")).decode("latin-1")
        needs_arrow = bool(ODD_OFFSET.search(types)) or "pandas.period" in types or "pandas.interval" in types
        if needs_arrow:
            with _arrow_file(path) as file:
                height = file.metadata.num_rows
                empty = _from_arrow(file.schema_arrow.empty_table())
            schema = pl.Schema({name: empty.original(name).dtype for name in empty.names})
        else:
            scan = _scan([path])
            height = scan.select(pl.len()).collect().item()
            schema = scan.collect_schema()
        return _File(path.absolute(), height, schema, partition, needs_arrow)


def _from_arrow(table: Any) -> FrameSource:
    return FrameSource(nw.from_native(table, eager_only=True))


def _arrow_file(path: Path) -> Any:
    # pandas tells Arrow of its own types when this is imported.
    import pandas.core.arrays.arrow.extension_types  # noqa: F401
    import pyarrow.parquet

    return pyarrow.parquet.ParquetFile(path)


def _column_by_arrow(path: Path, name: str) -> pl.Series:
    with _arrow_file(path) as file:
        return _from_arrow(file.read([name])).original(name)


def _partitions(paths: Sequence[Path]) -> list[dict[str, pl.Series]]:
    """For each file, the values that folders named `key=value` give it. A key has one type for all files."""
    texts = []
    for path in paths:
        pairs = (name.partition("=") for name in path.parent.parts)
        texts.append({unquote(key): unquote(value) for key, equals, value in pairs if key and equals})
    partitions: list[dict[str, pl.Series]] = [{} for _ in paths]
    for key in dict.fromkeys(key for path_texts in texts for key in path_texts):
        cells = pl.Series([path_texts.get(key) for path_texts in texts], dtype=pl.String)
        values = _typed_partition(cells.replace([_NULL_PARTITION, ""], None))
        for position, path_texts in enumerate(texts):
            if key in path_texts:
                partitions[position][key] = values.slice(position, 1)
    return partitions


def _typed_partition(cells: pl.Series) -> pl.Series:
    """The numbers, truth values or times that all the cells spell. A code such as 01 stays text."""
    readings = [spellings.SPELLINGS[name].read(cells) for name in ("whole", "real", "truth")]
    if cells.str.contains(r"^\d{4}-\d\d-\d\d").all():
        readings.append(cells.str.to_date("%Y-%m-%d", strict=False))
        readings.append(cells.str.replace("T", " ").str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False))
    return next((values for values in readings if values.null_count() == cells.null_count()), cells)


def _kind(dtype: pl.DataType) -> object:
    """A key that is equal for types whose cells can share a column."""
    if dtype.is_numeric():
        return "number"
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return "text"
    if isinstance(dtype, pl.Datetime):
        return "time", dtype.time_zone
    return str(dtype)


def _widest(dtypes: Sequence[pl.DataType]) -> pl.DataType:
    """The type that holds the cells of all these, which are of one kind."""
    first = dtypes[0]
    if len(dtypes) == 1:
        return first
    if all(dtype.is_integer() for dtype in dtypes):
        if pl.UInt64 in dtypes or pl.Int128 in dtypes:
            return pl.Int128()
        return pl.Int64()
    if first.is_numeric():
        return pl.Float64()
    if isinstance(first, pl.Datetime):
        return pl.Datetime("us", first.time_zone)
    return pl.String()


class ParquetSource(StoredSource):
    """Some rows of a Parquet table, or all."""

    def __init__(self, part: ParquetPart) -> None:
        super().__init__(pl.DataFrame())
        self._part = part
        self.names = list(part.columns)
        self.file = part.place
        self.height = part.height
        self.first_row = part.first_row

    def original(self, name: str) -> pl.Series:
        """The column as the user has it."""
        dtype = self._part.columns[name]
        if isinstance(dtype, Diagnostic):
            raise InputError(dtype)
        with self._unchanged(), _reading(self._part.place):
            pieces = [_widened(cells, dtype).alias(name) for cells in self._pieces(name)]
        if not pieces:
            return pl.Series(name, dtype=dtype)
        cells = within_calendar(pl.concat(pieces))
        return cells if self.kept is None else cells.gather(self.kept)

    def _pieces(self, name: str) -> Iterator[pl.Series]:
        """A column's cells, from each run of files that have the same columns."""
        # Positions count from the start of the run.
        start = self._part.offset
        end = start + self._part.height
        for schema, run in groupby(self._part.files, key=lambda file: file.schema):
            files = list(run)
            height = sum(file.height for file in files)
            offset = max(start, 0)
            length = min(end, height) - offset
            if name in schema and any(file.needs_arrow for file in files):
                yield pl.concat([_column_by_arrow(file.path, name) for file in files]).slice(offset, length)
            elif name in schema:
                scan = _scan([file.path for file in files]).select(pl.nth(schema.names().index(name)))
                yield scan.slice(offset, length).collect().to_series()
            else:
                repeated = [file.partition[name].new_from_index(0, file.height) for file in files]
                yield pl.concat(repeated).slice(offset, length)
            start -= height
            end -= height

    def pandas_dtype(self, name: str) -> Any:
        """The column's type in pandas, which notes its nullable types and its categories in the file."""
        import pyarrow.parquet

        files = self._part.files
        if not files or any(file.schema.get(name) != self._part.columns[name] for file in files):
            return None
        with self._unchanged(), pyarrow.parquet.ParquetFile(files[0].path) as file:
            head = next(file.iter_batches(1, columns=[name]), None)
        if head is None:
            return None
        column = head.to_pandas().get(name)
        if column is None or column.dtype.name == "str" or isinstance(column.dtype, np.dtype):
            return None
        return column.dtype

    def _unchanged(self) -> AbstractContextManager[None]:
        # A part may be read on another machine, so it is checked where the table was opened.
        if self.snapshot is None:
            return nullcontext()
        return self.snapshot.reading()


def _widened(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    if cells.dtype == pl.Float32 and dtype == pl.Float64:
        # By way of its digits, a 32-bit 0.1 equals the 0.1 of another file.
        cells = cells.cast(pl.String)
    return cells.cast(dtype)


def _scan(paths: list[Path]) -> pl.LazyFrame:
    return pl.scan_parquet(paths, hive_partitioning=False, glob=False)


@contextmanager
def _reading(place: Place) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as failure:
        cause = str(failure).partition("\n")[0]
        raise error(f"this Parquet file cannot be read: {cause}", place) from None
