"""Rows that are read part by part, with the steps that each part goes through."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from fairlogic.data.partitions import Partitions, parts_of
from fairlogic.data.rows import Choice, Rows, data_of
from fairlogic.data.schema_samples import SchemaSample, SchemaSampler, SchemaSampleSource
from fairlogic.data.sources import TableSource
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
    # These are the whole table's, since one part may not show them.
    spellings: Mapping[str, str | None] = field(default_factory=dict)
    decimal_mark: str | None = None
    steps: tuple[Step, ...] = ()

    def __call__(self, work: Callable[[Rows], R], source: TableSource) -> R:
        source.cells = self.cells
        source.spellings = dict(self.spellings)
        source.decimal_mark = self.decimal_mark
        rows = Rows(Table(source))
        for step in self.steps:
            rows = step(rows)
        return work(rows)


@dataclass(frozen=True, eq=False)
class PartedRows:
    """The rows of a table in parts, as a `Stream`."""

    parts: Partitions
    sampler: SchemaSampler
    recipe: _Recipe
    progress: Callable[[str], object]
    height: int = 0
    merges_equal_rows: bool = True

    def then(self, step: Step) -> PartedRows:
        """The stream whose parts also go through `step`."""
        return replace(self, recipe=replace(self.recipe, steps=(*self.recipe.steps, step)))

    def row_by_row(self) -> PartedRows:
        """The stream in which equal rows never come as one."""
        return replace(self, merges_equal_rows=False)

    def map(self, work: Callable[[Rows], R], in_full: bool = False) -> Iterator[R]:
        """The result of `work` for each part. Unless `in_full`, a part may be cut to what is counted."""
        counted = self.sampler.columns if self.merges_equal_rows and not in_full else None
        results = self.parts.map(partial(self.recipe, work), counted)
        for number, result in enumerate(results, 1):
            self.progress(f"read {number:,} parts of the data")
            yield result


def open_in_parts(
    program: Program,
    data: object,
    read: Sequence[sx.Node] | None,
    workers: Workers,
    progress: Callable[[str], object],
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
    literals: set[str | float] = {node.value for node in nodes if isinstance(node, sx.Text)}
    literals |= {float(node.value) for node in nodes if isinstance(node, sx.Number)}
    sampler = SchemaSampler([name for name in parts.names if read is None or folded(name) in named], literals)
    stream = PartedRows(parts, sampler, _Recipe(cells), progress)
    digest = _digested(stream)
    source = SchemaSampleSource(digest, parts)
    source.cells = cells
    recipe = _Recipe(
        cells=cells,
        spellings={name: source.spelling(name) for name in sampler.columns},
        decimal_mark=source.decimal_mark,
    )
    return Table(source), replace(stream, recipe=recipe, height=digest.height)


def _digested(stream: PartedRows) -> SchemaSample:
    digests = stream.map(partial(_digest_of, stream.sampler))
    return stream.sampler.merged(digests, stream.recipe.cells)


def _digest_of(sampler: SchemaSampler, rows: Rows) -> SchemaSample:
    digest = sampler.of(rows.table.source, rows.table.rows)
    return replace(digest, excluded=rows.excluded, unknown=rows.unknown)


def choose_parted_rows(table: Table, stream: PartedRows, binder: Binder, weighted: bool) -> Rows:
    """The rows that `where` keeps, as `choose_rows` gives them. Their table is a digest of those rows."""
    choice = Choice.of(binder, weighted)
    raise_errors(binder.diagnostics)
    stream = stream.then(choice)
    if choice.where is None:
        return Rows(table, choice.weighting, stream=stream)
    digest = _digested(stream)
    # The kept rows follow the whole table's digest, which still says what values there are.
    source = table.source
    assert isinstance(source, SchemaSampleSource)
    kept = source.add_rows(digest.frame)
    return Rows(
        table=Table(source, kept),
        weighting=choice.weighting,
        excluded=digest.excluded,
        unknown=digest.unknown,
        stream=replace(stream, height=digest.height),
    )
