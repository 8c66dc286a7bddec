"""Who gains and who loses, by group, when one model takes the place of another."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from fairlogic.data.rows import Rows
from fairlogic.evaluation.dependence import on_real_rows
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.frames import Frame
from fairlogic.language.lines import Line
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.counting.lines import expand_lines
from fairlogic.results.compare import Gain

_BEFORE = sx.Column("fairlogic:before")
_AFTER = sx.Column("fairlogic:after")
_GROUP = sx.GroupVariable("g")


def gains_by_group(name: str, first: LoadedPolicy, other: LoadedPolicy) -> Iterator[Gain]:
    """For all rows and for each sensitive group: how the decision moves or, if there is none, the score."""
    of = "score" if None in (first.decision, other.decision) else "decision"
    if any(f"`{of}`" not in loaded.outcomes.names.values() for loaded in (first, other)):
        return
    values: dict[sx.Expr, pl.Series] = {}
    for column, loaded in ((_BEFORE, first), (_AFTER, other)):
        rows = loaded.scored_rows()
        assert isinstance(rows, Rows)
        outcome = on_real_rows(
            loaded.decision if of == "decision" and loaded.decision else loaded.value(sx.Name(of)), loaded
        )
        values[column] = rows.table.evaluate(outcome).cast(float)
    lines = [_line(sx.TRUE, ())]
    if first.attributes:
        loop, _ = first.binder().families.loop(sx.Loop(_GROUP.name, (sx.Name("sensitive"),)), Frame())
        lines.append(_line(_GROUP, (loop,)))
    for expansion in expand_lines(lines, first.rows.with_values(values)):
        for case in expansion.cases:
            people, up, down, change = (None if own.value is None else float(own.value) for own in case.terms)
            if people:
                yield Gain(name, case.spelling, of, people, up or 0.0, down or 0.0, change or 0.0)


def _line(group: sx.Expr, loops: tuple[sx.Loop, ...]) -> Line:
    change = sx.Arithmetic("-", _AFTER, _BEFORE)
    counted = (sx.Not(sx.missing(change)), *(sx.compare(_AFTER, sign, _BEFORE) for sign in "><"))
    measures = (*(sx.Measure("count", own, group) for own in counted), sx.Measure("mean", change, group))
    return Line(st.Report(measures), measures, loops)
