"""Rows that are read part by part, with the steps that each part goes through."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from fairlogic.data.digest import Digest, Digester, DigestSource
from fairlogic.data.parts import Parts, parts_of
from fairlogic.data.rows import Choice, Rows, data_of
from fairlogic.data.sources import Source
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.language.binder import Binder
from fairlogic.language.diagnostics import folded, raise_errors
from fairlogic.language.program import Program
from fairlogic.language.statements import Cells
from fairlogic.runtime.workers import Workers

R = TypeVar("R")
Step = Callable[[Rows], Rows]


@dataclass(frozen=True, eq=False)
class _Recipe:
    """All that a worker needs to turn a part into rows."""

    cells: Cells
    spellings: Mapping[str, str | None]
    steps: tuple[Step, ...] = ()

    def __call__(self, work: Callable[[Rows], R], source: Source) -> R:
        source.cells, source.spellings = self.cells, dict(self.spellings)
        rows = Rows(Table(source))
        for step in self.steps:
            rows = step(rows)
        return work(rows)


@dataclass(frozen=True, eq=False)
class PartedRows:
    parts: Parts
    digester: Digester
    recipe: _Recipe
    tell: Callable[[str], object]
    height: int = 0
    merges_equal_rows: bool = True

    def then(self, step: Step) -> PartedRows:
        return replace(self, recipe=replace(self.recipe, steps=(*self.recipe.steps, step)))

    def row_by_row(self) -> PartedRows:
        """The stream in which equal rows never come as one."""
        return replace(self, merges_equal_rows=False)

    def map(self, work: Callable[[Rows], R], in_full: bool = False) -> Iterator[R]:
        in_full = in_full or not self.merges_equal_rows
        results = self.parts.map(partial(self.recipe, work), None if in_full else self.digester.columns)
        for number, result in enumerate(results, 1):
            self.tell(f"read {number:,} parts of the data")
            yield result


def open_in_parts(
    program: Program,
    data: object,
    read: Sequence[sx.Node] | None,
    workers: Workers,
    tell: Callable[[str], object],
) -> tuple[Table, PartedRows] | None:
    """A digest of the table, and its parts; None if it is best held whole.

    `read` names its columns, or all are.
    """
    data, at, cells = data_of(program, data)
    nodes = [part for node in (*program.statements, *(read or ())) for part in sx.walk(node)]
    named = {"label", "decision", "score"} | {
        folded(part.name) for part in nodes if isinstance(part, sx.Name | sx.Column)
    }
    if (parts := parts_of(data, at, workers, None if read is None else len(named))) is None:
        return None
    literals = {
        p.value if isinstance(p, sx.Text) else float(p.value)
        for p in nodes
        if isinstance(p, sx.Text | sx.Number)
    }
    digester = Digester([name for name in parts.names if read is None or folded(name) in named], literals)
    stream = PartedRows(parts, digester, _Recipe(cells, {}), tell)
    digest = _digested(stream, lambda rows: digester.of(rows.table.source))
    source = DigestSource(digest, parts.names, parts.like)
    source.cells = cells
    return Table(source), replace(
        stream, recipe=_Recipe(cells, _spellings(source, digester.columns)), height=digest.counts[0]
    )


def _spellings(source: Source, names: Sequence[str]) -> dict[str, str | None]:
    """The whole table's, since one part may not show them."""
    return {name: source.spelling(name) for name in names}


def _digested(stream: PartedRows, work: Callable[[Rows], Digest]) -> Digest:
    return stream.digester.merged(stream.map(work), stream.recipe.cells)


def choose_parted_rows(table: Table, stream: PartedRows, binder: Binder, weighted: bool) -> Rows:
    """As `choose_rows`. The rows' table is a digest of those that `where` keeps."""
    choice, digester = Choice.of(binder, weighted), stream.digester
    raise_errors(binder.diagnostics)
    stream = stream.then(choice)
    if choice.where is None:
        return Rows(table, choice.weighting, stream=stream)
    digest = _digested(
        stream,
        lambda rows: digester.of(
            rows.table.source, rows.table.rows, (rows.height, rows.excluded, rows.unknown)
        ),
    )
    # The kept rows follow the whole table's digest, which still says what values there are.
    source = table.source
    assert isinstance(source, DigestSource)
    (height, excluded, unknown), kept = digest.counts, source.add_rows(digest.frame)
    return Rows(Table(source, kept), choice.weighting, excluded, unknown, replace(stream, height=height))
