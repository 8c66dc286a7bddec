"""The doubts about rows that an old policy had to account for, and a new one does not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, diagnose
from fairlogic.language.printer import show
from fairlogic.language.schema import column_keys
from fairlogic.measures.outcomes import exposed
from fairlogic.protection.keeping import reading_of
from fairlogic.protection.planting import Counts
from fairlogic.protection.testing import Subject

BY_HAND = "review the change by hand"
_ABOUT_BLANKS = {Code.ROWS_LEFT_OUT, Code.UNKNOWN_OUTCOMES}
_MADE_UP_ROWS = 20_000
_REAL_CELLS = 20


def omissions(old: Subject, new: Subject) -> Iterator[Diagnostic]:
    """What the new policy may leave out or fill in, whether or not today's table has such a row."""
    allowed = [own for own in new.loaded.outcomes.optional if own not in old.loaded.outcomes.optional]
    if allowed or reading_of(old) != reading_of(new):
        kept = {doubt.code for doubt in new.baseline.doubts}
        if lost := [own for own in old.baseline.doubts if own.code in _ABOUT_BLANKS - kept]:
            message = f"the earlier policy has a doubt that this one has not: {lost[0].message}"
            yield diagnose(Code.NOT_COMPARED, message, lost[0].at, BY_HAND)
            return
    watched = {key for part in _parts(old) for key in column_keys(part)} - set(column_keys(old.where))
    for value in allowed:
        if not watched.isdisjoint(column_keys(value)):
            message = f"{show(value)} is newly `optional`, so a line may now pass without its blank rows"
            yield diagnose(Code.NOT_COMPARED, message, value.span, BY_HAND)
    for key in sorted(_guarded(old) & _filled(new) - _guarded(new)):
        message = f"a blank in {show(sx.Column(key))} now has a `default`, so a line may pass with such rows"
        yield diagnose(Code.NOT_COMPARED, message, None, BY_HAND)
    if old.rows.weighting != new.rows.weighting:
        yield diagnose(Code.NOT_COMPARED, "the rows no longer have the same weights", None, BY_HAND)
    if _is_narrowed(old, new):
        message = "`where` would leave out rows that the earlier policy keeps"
        yield diagnose(Code.NOT_COMPARED, message, new.where.span, BY_HAND)


def _parts(subject: Subject) -> list[sx.Node]:
    return [part for line in (*subject.lines, *subject.untried) for part in line.parts]


def _guarded(subject: Subject) -> set[str]:
    """The columns in which a blank leaves some line in doubt."""
    return {key for part in _parts(subject) for key in column_keys(exposed(part))}


def _filled(subject: Subject) -> set[str]:
    calls = (node for part in _parts(subject) for node in sx.walk(part) if sx.is_call(node, "default"))
    return {key for call in calls for key in column_keys(call)}


def _is_narrowed(old: Subject, new: Subject) -> bool:
    """Whether the new `where` drops a made-up row that the old one keeps."""
    if set(sx.conjuncts(new.where)) <= {sx.TRUE, *sx.conjuncts(old.where)}:
        return False
    dropped = sx.And((old.where, sx.Not(sx.Call("default", (new.where, sx.FALSE)))))
    keys = column_keys(dropped)
    if not keys or not all(map(old.has, keys)):
        return True
    counts = Counts.of(old.rows, keys, {}, with_units=False)
    constants = list(sx.walk(dropped))
    columns = (
        _telling_cells(counts.frame[key], constants).sample(_MADE_UP_ROWS, with_replacement=True, seed=seed)
        for seed, key in enumerate(keys)
    )
    made_up = replace(counts, frame=pl.DataFrame(list(columns)), repeats=np.ones(_MADE_UP_ROWS, np.int64))
    return bool(made_up.holds(dropped).any())


def _telling_cells(column: pl.Series, nodes: Sequence[sx.Node]) -> pl.Series:
    """Some of a column's cells, a blank, and the constants among `nodes` with their neighbours."""
    real = column.unique().sort()
    step = 1 if column.dtype.is_integer() else 0.001
    numbers = [float(own.value) for own in nodes if isinstance(own, sx.Number)]
    near = pl.Series([None, *(own + side * step for own in numbers for side in (-1, 0, 1))], dtype=pl.Float64)
    texts = pl.Series([None, *(own.value for own in nodes if isinstance(own, sx.Text))], dtype=pl.String)
    constants = texts if column.dtype == pl.String else near
    spread = real.gather_every(len(real) // _REAL_CELLS + 1)
    return spread.append(constants.cast(column.dtype, strict=False))
