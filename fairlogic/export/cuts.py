"""The cut-offs of a `decision`, as numbers and as totals of points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairlogic.data.rows import RowSet
from fairlogic.export.points import Card, card_of, varies_with_row
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.printer import show
from fairlogic.language.table_rules import TableRule
from fairlogic.language.threshold import ACCEPTED, score_threshold, with_acceptance
from fairlogic.measures.counting.lines import settled


def with_fixed_cuts(decision: sx.Expr, rows: RowSet) -> sx.Expr:
    """The decision with a number for each cut-off: that of each branch of a `case`, or that of these rows."""
    decision = sx.rewrite(decision, _into_branches)
    if not sx.is_measured(decision):
        return decision
    scores = np.unique(rows.sample.evaluate(sx.SCORE).to_numpy())

    def moved(part: sx.Node) -> sx.Expr | None:
        """A cut-off that is some row's own rounded score goes to the middle of the gap that it stands at."""
        if not isinstance(part, sx.Compare) or not (threshold := score_threshold(part)):
            return None
        is_accepted = threshold.accepts(scores)
        if is_accepted.all() or not is_accepted.any():
            return None
        middle = sx.number(float(scores[~is_accepted].max() + scores[is_accepted].min()) / 2)
        return sx.substitute(with_acceptance(part, threshold), {ACCEPTED: sx.compare(sx.SCORE, ">=", middle)})

    return sx.rewrite(settled(decision, rows), moved)


def _into_branches(node: sx.Node) -> sx.Expr | None:
    """`score >= case(a, x, y)` as `case(a, score >= x, score >= y)`."""
    if not isinstance(node, sx.Compare) or len(node.operands) != 2 or sx.SCORE not in node.operands:
        return None
    case = node.operands[node.operands[0] == sx.SCORE]
    if not isinstance(case, sx.Call) or case.function != "case":
        return None
    last = len(case.arguments) - 1
    arguments = (
        sx.rewrite(sx.substitute(node, {case: own}), _into_branches) if place % 2 or place == last else own
        for place, own in enumerate(case.arguments)
    )
    return replace(case, arguments=tuple(arguments))


def card_for(decision: sx.Expr, rules: Sequence[TableRule]) -> Card:
    """The one card that gives this decision. Raises `InputError` if there is none."""
    if soft := next(filter(varies_with_row, rules), None):
        message = f"`{show(soft.statement)}` has no fixed points, since it reads a number from the row"
        raise error(message, soft.statement.span, "compare that number, or export to sql, python or pmml")
    cuts = {part: score_threshold(part) for part in sx.walk(decision) if isinstance(part, sx.Compare)}
    cards = {part: card_of(rules, threshold) for part, threshold in cuts.items() if threshold}
    in_totals = {
        part: sx.substitute(
            with_acceptance(part, cuts[part]),
            {ACCEPTED: sx.compare(sx.Name("total"), ">=", sx.number(card.cut_off))},
        )
        for part, card in cards.items()
    }
    strategy = sx.substitute(decision, in_totals)
    lowest = min(cards.values(), key=lambda card: card.cut_off, default=None)
    are_alike = all(replace(card, cut_off=0) == replace(lowest or card, cut_off=0) for card in cards.values())
    if lowest is None or not are_alike or sx.contains(strategy, sx.Output):
        message = f"a card has one cut-off, or the same points for each, and `{show(decision)}` does not"
        raise error(message, hint="export to sql, python or pmml")
    is_plain = strategy == sx.compare(sx.Name("total"), ">=", sx.number(lowest.cut_off))
    return lowest if is_plain else replace(lowest, strategy=strategy)
