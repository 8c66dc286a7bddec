"""A decision as a points card, in plain text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from fairlogic.data import spellings, texts
from fairlogic.data.table import Table
from fairlogic.export.points import Card
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import folded
from fairlogic.language.printer import column_name, quoted, show

MISSING_VALUES = (
    "A test of a missing value is not met, even one with != or !, so only missing(...) gives it points."
)


def cell_notes(table: Table, names: Sequence[str]) -> Iterator[str]:
    """How to read the cells of these columns, in sentences."""
    declared = [marker.strip() for marker in table.source.cells.missing]
    seen = [marker for name in names for marker in table.reading(name).markers]
    named = [text for name in names for text in table.named_texts(name)]
    usual = [marker for marker in ("N/A", "NULL", "?") if folded(marker) not in map(folded, named)]
    markers = ", ".join(map(quoted, dict.fromkeys([*declared, *seen, *usual])))
    yield f"A cell is missing if it is blank, or is one of {markers}."
    if kept_apart := [text for own in texts.by_fold(sorted(set(named))).values() if own[1:] for text in own]:
        yield f"Letter case and spacing matter only among {', '.join(map(quoted, kept_apart))}."
    elif named:
        yield "Letter case and spacing make no difference to a text."
    for name in names:
        if (spelling := table.reading(name).spelling) and (note := spellings.SPELLINGS[spelling].note):
            yield f"Read {column_name(name)} as {note}."


def overrides(card: Card) -> list[str]:
    """What its hard rules say, in sentences."""
    return [
        *(f"Whatever the points, the total counts as too low if: {show(test)}" for test in card.always_below),
        *(f"Whatever the points, the total counts as enough if: {show(test)}" for test in card.always_above),
    ]


def as_card(card: Card, decision: sx.Expr, reached: sx.Expr, notes: Sequence[str]) -> str:
    """The card. In `decision`, the node `reached` stands for a total that reaches the cut-off."""
    lines = sorted(card.lines, key=lambda line: (line[1] < 0, -abs(line[1])))
    table = ["Points  Condition", *(f"{points:+6d}  {show(test)}" for test, points in lines)]
    if decision == reached:
        outcome = [f"Approve if the total is {card.cut_off} or more. Otherwise refuse."]
    else:
        enough = sx.compare(sx.Name("total"), ">=", sx.number(card.cut_off))
        outcome = [f"Approve if this holds: {show(sx.substitute(decision, {reached: enough}))}"]
    outcome += overrides(card)
    paragraphs = [
        ["Points card", "Start at 0, and add the points of every line whose condition is met."],
        table,
        outcome,
        [MISSING_VALUES, 'In a condition, & means "and", | means "or", and ! means "not".', *notes],
    ]
    return "\n\n".join(map("\n".join, paragraphs)) + "\n"
