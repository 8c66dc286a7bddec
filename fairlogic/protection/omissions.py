"""The doubts about rows that an old policy accounts for, and a new one leaves out or reads otherwise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fairlogic.data.dates import DateForm
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, diagnose
from fairlogic.language.printer import show
from fairlogic.language.schema import Kind, column_keys
from fairlogic.measures.counting.lines import settled
from fairlogic.measures.outcomes import exposed
from fairlogic.protection.keeping import reading_of
from fairlogic.protection.planting import Counts
from fairlogic.protection.stakes import differing, is_about_row, keys_in, measures_in, required_lines
from fairlogic.protection.testing import Subject

BY_HAND = "review the change by hand"
_ABOUT_BLANKS = {Code.ROWS_LEFT_OUT, Code.UNKNOWN_OUTCOMES}
_OUTCOMES = ("decision", "label", "score", "pay")
_MADE_UP_ROWS = 20_000
_REAL_CELLS = 20
_NEW_TEXT = "a value that no row has"


def omissions(old: Subject, new: Subject) -> Iterator[Diagnostic]:
    """What the new policy may leave out, fill in or redefine, whether or not today's table has such a row."""
    allowed = [own for own in new.loaded.outcomes.optional if own not in old.loaded.outcomes.optional]
    if allowed or reading_of(old) != reading_of(new):
        kept = {doubt.code for doubt in new.baseline.doubts}
        if lost := [own for own in old.baseline.doubts if own.code in _ABOUT_BLANKS - kept]:
            message = f"the earlier policy has a doubt that this one has not: {lost[0].message}"
            yield diagnose(Code.NOT_COMPARED, message, lost[0].at, BY_HAND)
            return
    watched = set(keys_in(required_lines(old.loaded))) - set(column_keys(old.where))
    for value in allowed:
        if not watched.isdisjoint(column_keys(value)):
            message = f"{show(value)} is newly `optional`, so a line may now pass without its blank rows"
            yield diagnose(Code.NOT_COMPARED, message, value.span, BY_HAND)
    for key in sorted(_guarded(old) & _filled(new) - _guarded(new)):
        message = f"a blank in {show(sx.Column(key))} now has a `default`, so a line may pass with such rows"
        yield diagnose(Code.NOT_COMPARED, message, None, BY_HAND)
    if old.rows.weighting != new.rows.weighting:
        yield diagnose(Code.NOT_COMPARED, "the rows no longer have the same weights", None, BY_HAND)
    if old.rows.unit not in (None, new.rows.unit) and any(line.is_judged_by_chance for line in old.lines):
        yield diagnose(
            Code.NOT_COMPARED, "intervals and tests no longer count the same `unit`", None, BY_HAND
        )
    for name in list(_redefined(old, new)) or _reworded(old, new):
        message = f"`{name}` is worded anew, and differs for rows that this table does not have"
        yield diagnose(Code.NOT_COMPARED, message, None, BY_HAND)
    if _is_narrowed(old, new):
        message = "`where` would leave out rows that the earlier policy keeps"
        yield diagnose(Code.NOT_COMPARED, message, new.where.span, BY_HAND)


def _parts(subject: Subject) -> list[sx.Node]:
    return [part for line in required_lines(subject.loaded) for part in line.parts]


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
    return _may_hold(sx.And((old.where, new.left_out)), old)


def _redefined(old: Subject, new: Subject) -> Iterator[str]:
    """The outcomes whose two definitions agree on today's rows, and not on made-up ones."""
    for name in _OUTCOMES:
        one, other = (_definition(name, subject) for subject in (old, new))
        if one and other and _agree_today(one, other, old) and _may_differ(one, other, old):
            yield name


def _reworded(old: Subject, new: Subject) -> Iterator[str]:
    """The tests and amounts that gave way to others which agree on today's rows, and not on made-up ones."""
    now = _row_values(new)
    for one in (own for own in _row_values(old) if own not in now):
        related = (own for own in now if not set(column_keys(own)).isdisjoint(column_keys(one)))
        alike = [own for own in related if _agree_today(one, own, old)]
        if alike and all(_may_differ(one, own, old) for own in alike):
            yield show(one)


def _row_values(subject: Subject) -> list[sx.Expr]:
    """What the lines work out for each row."""
    sides = (side for own in measures_in(subject.lines) for side in (own.of, own.given, *own.sides))
    nodes = (node for part in _parts(subject) for node in sx.walk(part))
    listed = (group for node in nodes if isinstance(node, sx.Listed) for group in node.groups)
    values = (value for side in (*sides, *listed) for value in sx.conjuncts(side))
    return list(filter(is_about_row, dict.fromkeys(values)))


def _agree_today(one: sx.Expr, other: sx.Expr, old: Subject) -> bool:
    if one == other or not all(map(old.has, column_keys(other))):
        return False
    return _is_text(one, old) == _is_text(other, old) and not old.rows.count(_difference(one, other, old))


def _may_differ(one: sx.Expr, other: sx.Expr, old: Subject) -> bool:
    fills_blank = settled(sx.And((sx.missing(one), sx.Not(sx.missing(other)))), old.rows)
    return _may_hold(sx.And((old.where, sx.Or((_difference(one, other, old), fills_blank)))), old)


def _difference(one: sx.Expr, other: sx.Expr, old: Subject) -> sx.Expr:
    return settled(sx.compare(one, "!=", other) if _is_text(one, old) else differing(one, other), old.rows)


def _is_text(value: sx.Expr, subject: Subject) -> bool:
    return subject.loaded.binder().types.kind(value) is Kind.TEXT


def _definition(name: str, subject: Subject) -> sx.Expr | None:
    """What a name stands for, if some line reads that."""
    loaded = subject.loaded
    if name == "decision":
        value = loaded.decision
    else:
        value = loaded.value(sx.Name(name)) if loaded.defines(name) else None
    read = set(keys_in(required_lines(loaded)))
    return value if value and read.issuperset(column_keys(value)) else None


def _may_hold(formula: sx.Expr, subject: Subject) -> bool:
    """Whether a formula holds for some made-up row. A model's outputs there are those of one real row."""
    keys = column_keys(formula)
    if not keys or not all(map(subject.has, keys)):
        return True
    counts = Counts.of(subject.rows, keys, {}, with_units=False)
    nodes = list(sx.walk(formula))
    outputs = {key for node in nodes if isinstance(node, sx.Output) for key in column_keys(node)}
    columns = (
        _telling_cells(counts.frame[key], nodes).sample(_MADE_UP_ROWS, with_replacement=True, seed=seed + 1)
        for seed, key in enumerate(keys)
        if key not in outputs
    )
    frame = counts.frame.sample(_MADE_UP_ROWS, with_replacement=True, seed=0).with_columns(columns)
    return bool(replace(counts, frame=frame, repeats=np.ones(_MADE_UP_ROWS, np.int64)).holds(formula).any())


def _telling_cells(column: pl.Series, nodes: Sequence[sx.Node]) -> pl.Series:
    """Some of a column's cells, a blank, a new text, and each constant among `nodes` and next to it."""
    real = column.unique().sort()
    step = 1 if column.dtype.is_integer() else 0.001
    numbers = [float(own.value) for own in nodes if isinstance(own, sx.Number)]
    near = pl.Series([None, *(own + side * step for own in numbers for side in (-1, 0, 1))], dtype=pl.Float64)
    texts = pl.Series([None, _NEW_TEXT, *(own.value for own in nodes if isinstance(own, sx.Text))])
    constants = texts if column.dtype == pl.String else near
    if column.dtype == pl.String and DateForm.of(real).is_all_dates:
        constants = texts.filter(texts.ne_missing(_NEW_TEXT))
    if column.dtype.is_numeric() and set(real.drop_nulls()) == {0, 1}:
        constants = near[:1]
    spread = real.gather_every(len(real) // _REAL_CELLS + 1)
    return spread.append(constants.cast(column.dtype, strict=False))
