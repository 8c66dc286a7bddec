"""A few rows that stand for a table in parts, wherever the question is what its columns can hold.

They have each value of a column that has few, each column's extremes, each value that the policy names, and
for each spelling that a column does not have, a cell that rules it out.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from fairlogic.data.sources import Source
from fairlogic.data.spellings import SPELLINGS
from fairlogic.language.diagnostics import Diagnostic, Place
from fairlogic.language.statements import Cells

_FIRST_ROWS, MOST_VALUES = 200, 2000


@dataclass(frozen=True, eq=False)
class Digest:
    frame: pl.DataFrame
    notes: Sequence[Diagnostic]
    file: Place | None
    holds_only_text: bool
    may_group_by_points: bool
    # The rows in all, those for which `where` is false, and those for which it is unknown.
    counts: tuple[int, int, int]


@dataclass(frozen=True)
class Digester:
    columns: Sequence[str]
    literals: Collection[str | float]

    def of(
        self, source: Source, rows: pl.Series | None = None, counts: tuple[int, int, int] | None = None
    ) -> Digest:
        frame = pl.DataFrame({name: source.original(name) for name in self.columns}, height=source.height)
        frame = self._reduced(frame if rows is None else frame[rows], source)
        about = source.file, source.holds_only_text, source.may_group_by_points
        return Digest(frame, source.warnings, *about, counts or (source.people(), 0, 0))

    def merged(self, digests: Iterable[Digest], cells: Cells) -> Digest:
        whole, like = next(rest := iter(digests)), Source(pl.DataFrame())
        like.cells, like.holds_only_text = cells, whole.holds_only_text
        for part in rest:
            frame = pl.concat([whole.frame, part.frame], how="vertical_relaxed")
            counts = (
                whole.counts[0] + part.counts[0],
                whole.counts[1] + part.counts[1],
                whole.counts[2] + part.counts[2],
            )
            notes = list(dict.fromkeys([*whole.notes, *part.notes]))
            frame = self._reduced(frame, like) if frame.height > 4 * MOST_VALUES else frame
            whole = Digest(frame, notes, whole.file, whole.holds_only_text, whole.may_group_by_points, counts)
        return whole

    def _reduced(self, frame: pl.DataFrame, source: Source) -> pl.DataFrame:
        kept = set(range(min(frame.height, _FIRST_ROWS)))
        for cells in frame.get_columns():
            if not (cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary)):
                kept.update(self._telling(cells.alias("value"), source))
        return frame[sorted(kept)] if frame.width else frame.head(_FIRST_ROWS)

    def _telling(self, cells: pl.Series, source: Source) -> Iterable[int]:
        is_varied = cells.dtype.is_numeric() and cells.head(4 * MOST_VALUES).n_unique() > MOST_VALUES
        firsts = None if is_varied else cells.arg_unique()
        if firsts is not None and len(firsts) <= MOST_VALUES:
            return firsts.to_list()
        values = source.cleaned(cells if firsts is None else cells.gather(firsts))
        readings, is_text = [values], values.dtype == pl.String
        if is_text:
            readings += [
                own.read(values)
                for own in SPELLINGS.values()
                if not own.read(values.drop_nulls().head(5)).has_nulls()
            ]
        places = [
            *range(min(len(values), MOST_VALUES + 1)),
            *values.is_not_null().arg_true().head(5),
            *values.is_null().arg_true().head(1),
        ]
        for read in readings:
            places += (read.is_null() & values.is_not_null()).arg_true().head(1).to_list()
            named = [value for value in self.literals if isinstance(value, str) == (read.dtype == pl.String)]
            if read.dtype.is_numeric() or read.dtype == pl.String:
                comparable = read if read.dtype == pl.String else read.cast(pl.Float64)
                hits = comparable.is_in(pl.Series(named, dtype=comparable.dtype).implode()).arg_true()
                places += hits.gather(comparable.gather(hits).arg_unique()).to_list()
            if read.dtype.is_numeric():
                places += [place for place in (read.arg_min(), read.arg_max()) if place is not None]
                places += (read != read.floor()).arg_true().head(1).to_list()
        return places if firsts is None else firsts.gather(places).to_list()


class DigestSource(Source):
    """It has every column's name, and the cells of those that were digested."""

    def __init__(self, digest: Digest, names: Sequence[str], like: Source) -> None:
        super().__init__(digest.frame)
        self.names, self.file, self.warnings, self._like = names, digest.file, list(digest.notes), like
        self.holds_only_text, self.may_group_by_points = digest.holds_only_text, digest.may_group_by_points
        self.frame_kind = like.frame_kind
        self.is_pandas_frame = like.is_pandas_frame

    def original(self, name: str) -> pl.Series:
        return (
            super().original(name)
            if name in self._frame.columns
            else pl.repeat(None, self.height, dtype=pl.String, eager=True)
        )

    def add_rows(self, frame: pl.DataFrame) -> pl.Series:
        """Returns their numbers."""
        before, self._frame = self.height, pl.concat([self._frame, frame], how="vertical_relaxed")
        self.height = self._frame.height
        return pl.Series(range(before, self.height), dtype=pl.UInt32)

    def name_row(self, row: int) -> str:
        return "a row"

    def like_native(self, frame: pl.DataFrame) -> object:
        return self._like.like_native(frame)

    def empty_frame(self) -> Any:
        return self._like.empty_frame()

    def label(self, name: str) -> Hashable:
        return self._like.label(name)

    def pandas_dtype(self, name: str) -> Any:
        return self._like.pandas_dtype(name)

    def objects(self, name: str) -> Mapping[str, Any]:
        return self._like.objects(name)
