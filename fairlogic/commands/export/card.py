"""A decision as a points card, in plain text."""

from __future__ import annotations

from collections.abc import Sequence

from fairlogic.commands.export.points import Card
from fairlogic.language import syntax as sx
from fairlogic.language.printer import show

MISSING_VALUES = (
    "A test of a missing value is not met, even one with != or !, so only missing(...) gives it points."
)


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
