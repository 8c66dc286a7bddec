"""A decision as a points card, in plain text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from fairlogic.data import spellings, texts
from fairlogic.data.table import Table
from fairlogic.export.points import Card
from fairlogic.export.scorecard import card_line, scorecard_table
from fairlogic.language.diagnostics import folded
from fairlogic.language.printer import column_name, quoted, show

MISSING_VALUES = (
    "A test of a missing value is not met, even one with != or !, so only missing(...) gives it points."
)
# A card is passed around, and a rate over fewer rows would tell of single people.
_FEWEST_SHOWN = 5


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


def approval(card: Card) -> str:
    """When a row is approved, as the end of a sentence."""
    return f"this holds: {show(card.strategy)}" if card.strategy else f"the total is {card.cut_off} or more"


def outcome_lines(card: Card) -> list[str]:
    """The observed rate at each total, if any is known."""
    lines = [
        f"at {own.total:4d}: {own.rate:6.1%} of {own.rows:,} rows"
        if own.rows >= _FEWEST_SHOWN
        else f"at {own.total:4d}: under {_FEWEST_SHOWN} rows"
        for own in card.outcomes
    ]
    return ["The rate of `label` that was observed at each total:", *lines] if lines else []


def as_card(card: Card, notes: Sequence[str]) -> str:
    """The card, as a scorecard by column if each of its lines is one test."""
    lines = sorted(card.lines, key=lambda line: (line[1] < 0, -abs(line[1])))
    table = ["Points  Condition", *(scorecard_table(card) or (card_line(*line) for line in lines))]
    outcome = [f"Approve if {approval(card)}" + ("" if card.strategy else ". Otherwise refuse.")]
    outcome += overrides(card)
    paragraphs = [
        ["Points card", "Start at 0, and add the points of every line whose condition is met."],
        table,
        outcome,
        outcome_lines(card),
        [MISSING_VALUES, 'In a condition, & means "and", | means "or", and ! means "not".', *notes],
    ]
    return "\n\n".join(map("\n".join, filter(None, paragraphs))) + "\n"
