"""Counts the rows for some lines, in one pass, and writes each line out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from fairlogic.data.rows import RowSet
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import counted, listing
from fairlogic.language.lines import Line
from fairlogic.language.printer import column_name
from fairlogic.language.schema import column_keys
from fairlogic.measures.aggregates import needs_of
from fairlogic.measures.cube import count_cube
from fairlogic.measures.expansion import Expander, Expansion, measured
from fairlogic.measures.groups import CubeCells
from fairlogic.measures.needs import Needs
from fairlogic.measures.outcomes import Outcomes
from fairlogic.measures.probable_cells import probable_cells
from fairlogic.measures.settling import Settler
from fairlogic.measures.subgroup_queries import Finder
from fairlogic.measures.unplaced import selection_rate_of

_CLAIM = "the claim"


def expand_lines(
    lines: Sequence[Line],
    rows: RowSet,
    outcomes: Outcomes | None = None,
    finder: Finder | None = None,
    repeats: int = 1,
) -> list[Expansion]:
    """Each line's cases. `repeats` is how many times each independent row is among the rows."""
    if not lines:
        return []
    outcomes = outcomes or Outcomes()
    settler = _settler(rows)
    unknown = _unknown_counts(outcomes, lines, rows, settler)
    open_outcomes = [_open_in(line, outcomes, unknown, rows.sample) for line in lines]
    opened = [
        own.opened(line).rewritten(settler.settle) for line, own in zip(lines, open_outcomes, strict=True)
    ]
    rates = [_shown_rate(line, outcomes.decision) for line in lines]
    rates = [rate and settler.in_measures(rate) for rate in rates]
    decision = _decision_for_unplaced(outcomes, lines, rows.sample)
    decision = decision and settler.in_rows(decision)
    extras = [selection_rate_of(decision)] if decision else []
    parts = [[*line.parts, *filter(None, [rate]), *extras] for line, rate in zip(opened, rates, strict=True)]
    certain = [own for own in parts if not _probable_in(own)]
    cube = count_cube(rows, needs_of(part for own in certain for part in own), repeats) if certain else None
    expansions = []
    for line, own_parts, rate, own in zip(opened, parts, rates, open_outcomes, strict=True):
        all_cells: Sequence[CubeCells]
        if attribute := _probable_in(own_parts):
            all_cells = probable_cells(rows, needs_of(own_parts), attribute)
        else:
            assert cube is not None
            all_cells = [CubeCells(cube.only(needs_of(own_parts)))]
        how_to_settle = _how_to_settle(own, unknown, rows.sample)
        first, *others = (
            replace(Expander(cells, line, finder).expand(rate, decision), open_outcomes=how_to_settle)
            for cells in all_cells
        )
        expansions.append(replace(first, by_least_squares=others[0] if others else None))
    return expansions


def _probable_in(nodes: Sequence[sx.Node]) -> sx.Probable | None:
    return next((part for node in nodes for part in sx.walk(node) if isinstance(part, sx.Probable)), None)


def settled(node: sx.Expr, rows: RowSet) -> sx.Expr:
    """An expression about rows, with each measure inside it replaced by its value."""
    return _settler(rows).in_rows(node)


def _settler(rows: RowSet) -> Settler:
    return Settler(
        measured=lambda measure: measured(measure, count_cube(rows, needs_of([measure]))),
        ladder=partial(_ladder, rows),
    )


def _ladder(rows: RowSet, number: sx.Expr) -> sx.Ladder:
    cube = count_cube(rows, Needs(keys={number: None}))
    cells = pl.DataFrame({"value": cube.key(number).cast(pl.Float64), "weight": cube.weights()})
    rungs = cells.drop_nulls().group_by("value").sum().sort("value")
    return sx.Ladder(rungs["value"].to_list(), [*rungs["weight"].cum_sum(reverse=True), 0.0])


def _blank_columns(node: sx.Node, table: Table) -> list[str]:
    return [key for key in column_keys(node) if table.column(key).has_nulls()]


def _may_be_unknown(node: sx.Node, table: Table) -> bool:
    """A quick test, which spares a clean table another pass. Arithmetic and calls may have no value."""
    return bool(_blank_columns(node, table)) or sx.contains(node, (sx.Arithmetic, sx.Call))


def _unknown_counts(
    outcomes: Outcomes, lines: Sequence[Line], rows: RowSet, settler: Settler
) -> dict[sx.Expr, int]:
    """For each outcome that a line reads and some rows lack, how many those are."""
    read = dict.fromkeys(
        outcome for line in lines for part in line.parts for outcome in outcomes.read_by(part)
    )
    doubtful = (outcome for outcome in read if _may_be_unknown(outcome, rows.sample))
    counts = {outcome: rows.count(sx.missing(settler.in_rows(outcome))) for outcome in doubtful}
    return {outcome: count for outcome, count in counts.items() if count}


def _open_in(line: Line, outcomes: Outcomes, unknown: dict[sx.Expr, int], table: Table) -> Outcomes:
    """The outcomes that leave this line in doubt."""
    read = [outcome for part in line.parts for outcome in outcomes.read_by(part)]
    names = {outcome: outcomes.names[outcome] for outcome in read if outcome in unknown}
    rate = line.measures[0]
    if line.is_universal and isinstance(rate, sx.Measure) and _may_be_unknown(rate.of, table):
        names.setdefault(rate.of, _CLAIM)
    return Outcomes(outcomes.decision, names)


def _how_to_settle(outcomes: Outcomes, unknown: dict[sx.Expr, int], table: Table) -> str | None:
    if not outcomes.names:
        return None
    outcome, name = next(iter(outcomes.names.items()))
    rows = counted(unknown[outcome], "row") if outcome in unknown else "some rows"
    blank = [key for key in _blank_columns(outcome, table) if key in table.names]
    blank = list(map(column_name, blank))
    cause = f", where {listing(blank)} is blank" if len(blank) == 1 else ""
    subject = blank[0] if len(blank) == 1 else "…"
    return (
        f"{name} is unknown for {rows}{cause}: say what that means with default({subject}, …), "
        f"or leave them out with `where !missing({subject})`"
    )


def _decision_for_unplaced(outcomes: Outcomes, lines: Sequence[Line], table: Table) -> sx.Expr | None:
    """The decision, if some row may be left out. One with a measure in it must be read by a line too."""
    parts = [part for line in lines for part in line.parts]
    decision = outcomes.decision
    if decision is None or not all(
        key in table.names or key in table.derived for key in column_keys(decision)
    ):
        return None
    if not any(_blank_columns(part, table) for part in parts):
        return None
    is_read = any(decision in outcomes.read_by(part) for part in parts)
    return decision if is_read or not sx.is_measured(decision) else None


def _shown_rate(line: Line, decision: sx.Expr | None) -> sx.Expr | None:
    """For a group that is not judged: its scoring rate if the line is about that, else its selection rate."""
    for part in (part for measure in line.measures for part in sx.walk(measure)):
        match part:
            case sx.Measure("mean", sx.Compare((score, sx.Measure("median", other)), (">",))) if (
                score == other
            ):
                decision = part.of
    if decision is None or not (line.condition or sx.contains(line.measures[0], sx.Peers)):
        return None
    return sx.Measure("mean", decision, sx.all_of(sx.GroupVariable(loop.variable) for loop in line.loops))
