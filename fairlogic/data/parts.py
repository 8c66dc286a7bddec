"""A table in parts, of which only a few are in memory at a time, and which may be read on other machines."""

from __future__ import annotations

import codecs
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import narwhals.stable.v2 as nw
import polars as pl
from narwhals.dependencies import is_dask_dataframe

from fairlogic.data.csv_files import Dialect, after_lines
from fairlogic.data.files import CsvSource, JsonLinesSource, ParquetSource, is_json_lines, kind_of, unpacked
from fairlogic.data.frames import FrameSource
from fairlogic.data.sources import Source
from fairlogic.language.diagnostics import Diagnostic, Place, Span, error
from fairlogic.language.text_files import to_utf8
from fairlogic.runtime.workers import Workers

R = TypeVar("R")
Opener = Callable[[], Source]
# A table is read in parts if it is larger than two of them.
PART_BYTES, PART_CELLS = 48 << 20, 16_000_000
_LONGEST_ROW = 256 << 20


class Parts(ABC):
    names: Sequence[str]
    # Tells the user's own kind of frame, and the types of its columns.
    like: Source = Source(pl.DataFrame())

    @abstractmethod
    def map(self, work: Callable[[Source], R], counted: Sequence[str] | None = None) -> Iterator[R]:
        """In order. If only these columns are `counted`, equal rows may come as one, with its `repeats`."""


def _opened(work: Callable[[Source], R], opener: Opener) -> R:
    return work(opener())


@dataclass
class _Listed(Parts):
    names: Sequence[str]
    openers: Callable[[], Iterator[Opener]]
    workers: Workers

    def map(self, work: Callable[[Source], R], counted: Sequence[str] | None = None) -> Iterator[R]:
        return self.workers.map(partial(_opened, work), self.openers())


def parts_of(data: object, at: Span | None, workers: Workers, width: int | None) -> Parts | None:
    """None if the data is best held whole. `width` is how many columns will be read, if not all."""
    pieces = 4 * workers.count if workers.executor else 1
    if isinstance(data, str | os.PathLike):
        path, kind = Path(data), kind_of(Path(data), at)
        if kind == "parquet":
            return _parquet_parts(path.absolute() if workers.executor else path, workers, pieces, width)
        return _text_parts(path, workers, pieces) if kind == "text" and path.is_file() else None
    if is_dask_dataframe(data):
        return _DaskParts(data, workers)
    frame: Any = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame) and frame.implementation.is_duckdb():
        return _DuckParts(data, workers)
    if not isinstance(frame, nw.DataFrame) or pieces == 1:
        return None
    size = max(1, min(math.ceil(len(frame) / pieces), PART_CELLS // max(1, len(frame.columns))))
    starts = range(0, len(frame) or 1, size)
    parts = _Listed(
        list(map(str, frame.columns)),
        lambda: (partial(_frame_part, frame[s : s + size].to_native(), s) for s in starts),
        workers,
    )
    parts.like = FrameSource(frame[:0])
    return parts


def _frame_part(native: Any, first_row: int = 0) -> Source:
    source = FrameSource(nw.from_native(native, eager_only=True))
    source.first_row = first_row
    return source


def _parquet_parts(path: Path, workers: Workers, pieces: int, width: int | None) -> Parts | None:
    whole = ParquetSource(path)
    size = PART_CELLS // max(8, min(len(whole.names), width or len(whole.names)))
    if pieces == 1 and whole.height <= 2 * size:
        return None
    size = max(1, min(size, math.ceil(whole.height / pieces)))
    spans = [(start, min(size, whole.height - start)) for start in range(0, whole.height or 1, size)]
    parts = _Listed(whole.names, lambda: (partial(ParquetSource, path, span) for span in spans), workers)
    parts.like = whole
    return parts


def _text_parts(path: Path, workers: Workers, pieces: int) -> Parts | None:
    with unpacked(path) as file:
        is_packed = not hasattr(file, "raw")
        length = len(file.read(2 * PART_BYTES + 1)) if is_packed else path.stat().st_size
    if pieces == 1 and length <= 2 * PART_BYTES:
        return None
    size, notes = (
        PART_BYTES if is_packed and length > 2 * PART_BYTES else min(PART_BYTES, length // pieces + 1),
        list[Diagnostic](),
    )
    head = to_utf8(next(_whole_rows(path, 1 << 20, False), b""), path, notes)
    if is_json_lines(head, path):
        return None if length <= 2 * PART_BYTES else _json_parts(path, size // 4, workers)
    dialect = Dialect.of(head, path, notes)

    def openers() -> Iterator[Opener]:
        chunks, lines = _whole_rows(path, size, True, dialect.lines), dialect.lines
        for chunk in chain([next(chunks, b"")], chunks):
            yield partial(_csv_part, chunk, dialect.after(lines), notes)
            lines += chunk.count(b"\n")

    return _Listed(dialect.names, openers, workers)


def _csv_part(chunk: bytes, dialect: Dialect, notes: Sequence[Diagnostic]) -> Source:
    own = list(notes)
    return CsvSource(to_utf8(chunk, dialect.path, own, dialect.lines), dialect, own)


def _json_parts(path: Path, size: int, workers: Workers) -> Parts:
    def openers(names: Sequence[str] = ()) -> Iterator[Opener]:
        lines = 0
        for chunk in _whole_rows(path, size, False):
            yield partial(_json_part, chunk, path, lines, names)
            lines += chunk.count(b"\n")

    # A key may first appear anywhere.
    names = list(
        dict.fromkeys(chain.from_iterable(_Listed((), openers, workers).map(lambda source: source.names)))
    )
    return _Listed(names, partial(openers, names), workers)


def _json_part(chunk: bytes, path: Path, lines: int, names: Sequence[str]) -> Source:
    return JsonLinesSource(to_utf8(chunk, path, [], lines), path, lines, [], names)


def _whole_rows(path: Path, size: int, has_quotes: bool, skipped: int = 0) -> Iterator[bytes]:
    """Chunks that end where a line does, outside quotes. UTF-16 comes as UTF-8."""
    with unpacked(path) as file:
        is_wide = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # type: ignore[attr-defined]
        decoder, rest = codecs.getincrementaldecoder("utf-16")("replace"), b""
        while block := file.read(max(size, len(rest))):
            rest += decoder.decode(block).encode() if is_wide else block
            rest = (
                rest
                if b"\n" in rest or rest.endswith(b"\r") or size > len(block)
                else rest.replace(b"\r", b"\n")
            )
            if skipped and rest.count(b"\n") >= skipped:
                rest, skipped = rest[after_lines(rest, skipped) :], 0
            end = 0 if skipped else rest.rfind(b"\n") + 1
            quotes = rest.count(b'"', 0, end) if has_quotes else 0
            while quotes % 2 and end:
                before = rest.rfind(b"\n", 0, rest.rfind(b'"', 0, end)) + 1
                quotes, end = quotes - rest.count(b'"', before, end), before
            if end:
                yield rest[:end]
            if len(rest := rest[end:]) > _LONGEST_ROW:
                raise error(
                    "a row never ends: a quote may not be closed",
                    Place(str(path)),
                    'write a quote inside a quoted cell as ""',
                )
        if rest and not skipped:
            yield rest


class _DaskParts(Parts):
    """Each partition is worked on where Dask has it."""

    def __init__(self, frame: Any, workers: Workers) -> None:
        self._frame, self._workers, self.names = frame, workers, list(map(str, frame.columns))
        self.like = _frame_part(frame._meta)

    def map(self, work: Callable[[Source], R], counted: Sequence[str] | None = None) -> Iterator[R]:
        import dask

        labels = [label for label in self._frame.columns if counted is None or str(label) in counted]
        partitions = self._frame[labels or list(self._frame.columns[:1])].to_delayed()
        task, at_once = (
            dask.delayed(lambda native: [work(_frame_part(native))], traverse=False),
            4 * max(self._workers.count, os.cpu_count() or 1),
        )
        for start in range(0, len(partitions), at_once):
            results = dask.compute(
                *map(task, partitions[start : start + at_once]), scheduler=self._workers.client
            )
            yield from (result for (result,) in results)


class _DuckParts(Parts):
    """DuckDB counts the equal rows, and only the distinct ones leave it."""

    def __init__(self, relation: Any, workers: Workers) -> None:
        self._relation, self._workers, self.names = relation, workers, relation.columns
        self.like = _frame_part(relation.limit(0).to_arrow_table())

    def map(self, work: Callable[[Source], R], counted: Sequence[str] | None = None) -> Iterator[R]:
        import pyarrow

        relation = self._relation
        if counted:
            columns = ", ".join('"' + name.replace('"', '""') + '"' for name in counted)
            relation = relation.aggregate(f"{columns}, count(*)", columns).order(columns)
        batches = relation.to_arrow_reader(PART_CELLS // max(16, len(relation.columns)))
        tables = (pyarrow.Table.from_batches([batch]) for batch in batches)
        openers = (
            partial(_repeated_part if counted else _frame_part, table)
            for table in chain([next(tables, batches.schema.empty_table())], tables)
        )
        return self._workers.map(partial(_opened, work), openers)


def _repeated_part(table: Any) -> Source:
    source = _frame_part(table.remove_column(table.num_columns - 1))
    source.repeats = pl.Series(table.columns[-1])
    return source
