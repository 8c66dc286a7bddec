"""What a card is charged for being hard to read, compiled. A test that is not allowed costs BARRED."""

from __future__ import annotations

from fairlogic.learning.tables.literals import BARRED, BELOW, FROM, Grid, gives_away, is_monotone
from fairlogic.learning.tables.state import (
    Card,
    Costs,
)
from fairlogic.runtime.compiling import compiled_exactly, compiled_inner

LARGEST_SET = 6
# A band with at most this share of a column's bins.
_SLIVER = 0.05


@compiled_exactly
def card_cost(grid: Grid, costs: Costs, card: Card) -> float:
    """What the card is charged for being hard to read. Larger points cost a trifle, to break ties."""
    longest = card.members.shape[1]
    cost = 0.0
    for rule in range(len(card.points)):
        if not card.points[rule]:
            continue
        is_for = card.points[rule] > 0
        cost += costs.rule + costs.detail * abs(card.points[rule]) / (4 * costs.most_points)
        if not card.members[rule].any():
            return BARRED
        for place in range(longest):
            column, members = card.columns[rule, place], card.members[rule, place]
            if members:
                cost += costs.literal + card.details[rule, place]
                cost += cost_beside(grid, costs, card, column, members, is_for, rule * longest + place)
    return cost


@compiled_exactly
def least_cost(costs: Costs, card: Card) -> float:
    """What the card costs at least, however its rules are extended."""
    cost = 0.0
    for rule in range(len(card.points)):
        cost += costs.rule * (card.points[rule] != 0)
        for members in card.members[rule]:
            cost += costs.literal * (members != 0)
    return cost


@compiled_inner
def own_cost(grid: Grid, costs: Costs, column: int, members: int, is_for: bool) -> float:
    """What a literal's details cost, or BARRED."""
    missing = grid.missing[column]
    known = (1 << missing) - 1
    if grid.is_ordered[column] or members >= known:
        side = BELOW if members & 1 else FROM
        edge = _size(members if side == BELOW else known & ~members)
        own = grid.costs[column, edge, side, int(is_for)]
        return float(own * costs.detail if own < BARRED else BARRED)
    # The last of the known bins has the values that no rule can list.
    is_negated = members >> (missing - 1) & 1
    size = _size(known & ~members if is_negated else members)
    if size > LARGEST_SET or (is_negated and not grid.may_negate[column]):
        return BARRED
    if not is_monotone(grid.better[column], members if is_for else ~members):
        return BARRED
    return BARRED if gives_away(grid.headcounts[column], members) else (size - 1) * costs.detail


@compiled_inner
def cost_beside(
    grid: Grid, costs: Costs, card: Card, column: int, members: int, is_for: bool, end: int
) -> float:
    """What a literal costs for the others on its column: all of the card's, or if `end` >= 0 those before it.

    Two tests agree if the bins that one favours are among those that the other does.
    """
    known = (1 << grid.missing[column]) - 1
    favoured = (members if is_for else ~members) & known
    longest = card.members.shape[1]
    is_used = is_repeated = False
    cost = 0.0
    for rule in range(len(card.points)):
        for place in range(longest):
            if card.columns[rule, place] == column and card.members[rule, place]:
                if 0 <= end <= rule * longest + place:
                    break
                other = (
                    card.members[rule, place] if card.points[rule] > 0 else ~card.members[rule, place]
                ) & known
                is_used = True
                is_repeated |= other == favoured or other == known & ~favoured
                if other & ~favoured and favoured & ~other:
                    between = _size(known & ~(other ^ favoured))
                    is_sliver = grid.is_ordered[column] and 0 < between <= _SLIVER * grid.missing[column]
                    cost += costs.signs + costs.sliver * is_sliver
    return cost + costs.threshold * (is_used and not is_repeated)


@compiled_inner
def _size(members: int) -> int:
    size = 0
    while members:
        members &= members - 1
        size += 1
    return size
