"""The moves of simulated annealing on a points card, compiled.

A unit is the rows that no bin, constraint or cut-off tells apart. With its total t and its score s(t), a card
is worth

    Σ gain·[t >= cut] + mass·plain(t) + wins·winning(t)          the fit
      - Σ_k λ_k·S_k - Σ_k ψ_k(excess_k) - costs

S_k is what the card's outputs are expected to add to constraint k, given the bins alone, and λ_k is its
multiplier. ψ_k is the rest of the augmented Lagrangian, on the true excess:

    ψ(e) = d·e - d² / (4·stiffness),   with d = clip(λ + 2·stiffness·e, 0, penalty) - λ

A move gives one rule new points, keeps some of its literals, and adds those that are best for the units whose
outputs these points change.
"""

from __future__ import annotations

import math

import numpy as np

from fairlogic.learning.steering import DECISIONS, SCORES
from fairlogic.learning.tables.bodies import draw_body, extend, narrow
from fairlogic.learning.tables.costs import card_cost, least_cost
from fairlogic.learning.tables.literals import Grid
from fairlogic.learning.tables.state import (
    BEST,
    BEST_MERIT,
    COST,
    MERIT,
    Card,
    Costs,
    Link,
    Marks,
    Pool,
    Prices,
    Scratch,
    State,
    Totals,
    Units,
)
from fairlogic.runtime.arrays import Floats
from fairlogic.runtime.compiling import compiled_exactly, compiled_inner, compiled_summing

# Where the scores matter, the share of the moves that keep the mean total.
_KEEPING_THE_MEAN = 0.6


@compiled_exactly
def anneal(
    grid: Grid,
    units: Units,
    link: Link,
    prices: Prices,
    costs: Costs,
    pool: Pool,
    state: State,
    scratch: Scratch,
    temperature: float,
    moves: int,
    seed: int,
) -> None:
    """Try so many moves at one temperature."""
    np.random.seed(seed)
    trial = scratch.trial
    for _ in range(moves):
        rule = np.random.randint(len(trial.points))
        _copy(state.card, trial)
        _draw_points(trial, rule, costs.most_points)
        draw_body(grid, pool, trial, rule)
        # Σ ψ is never below 0, so a move that is worth less than this is refused whatever its excess.
        least = temperature * math.log(1 - np.random.random()) - _pressure(prices, state.excess)
        least -= state.figures[COST]
        if link.minds_scores and np.random.random() < _KEEPING_THE_MEAN:
            worth = _move_about_the_mean(grid, units, link, prices, costs, pool, state, rule, scratch)
        else:
            worth = _move(grid, units, link, prices, costs, pool, state, rule, least, scratch)
        if worth < least:
            continue
        cost = card_cost(grid, costs, trial)
        if worth - cost < least:
            continue
        _move_excess(units, link, prices, state, scratch)
        if worth - cost - _pressure(prices, scratch.excess) >= least:
            merit = _worth_between(units, link, prices.steady_worth, state.totals, scratch.others)
            _accept(grid, prices, state, rule, merit, cost, scratch)


@compiled_inner
def _move(
    grid: Grid,
    units: Units,
    link: Link,
    prices: Prices,
    costs: Costs,
    pool: Pool,
    state: State,
    rule: int,
    least: float,
    scratch: Scratch,
) -> float:
    """Build the trial rule, and give what the move is worth. It stops early if that must be under `least`."""
    trial = scratch.trial
    _without_rule(state, rule, trial.start[0] - state.card.start[0], scratch.others)
    worth = _worth_between(units, link, prices.worth, state.totals, scratch.others)
    if trial.points[rule]:
        count = _units_turned(grid, units, link, state, rule, scratch)
        most = _list_gains(units, link, prices.worth, trial.points[rule], count, scratch)
        if worth + most - least_cost(costs, trial) < least:
            return -math.inf
        worth += extend(grid, costs, rule, count, pool.builds, scratch)
    if worth - least_cost(costs, trial) < least:
        return -math.inf
    support = _add_rule(grid, units, state, rule, scratch)
    return worth if not trial.points[rule] or _is_supported(costs, support) else -math.inf


@compiled_inner
def _move_about_the_mean(
    grid: Grid,
    units: Units,
    link: Link,
    prices: Prices,
    costs: Costs,
    pool: Pool,
    state: State,
    rule: int,
    scratch: Scratch,
) -> float:
    """The same with the shift that keeps the mean total, since a score's error punishes any other.

    The body is built for a guess at its support, and the shift is then put right.
    """
    trial = scratch.trial
    points = trial.points[rule]
    old_support = _share_of(units, state.fires[rule])
    guess = old_support if np.random.random() < 0.5 else np.random.random()
    removed = state.card.points[rule] * old_support + np.random.uniform(-0.7, 0.7)
    shift = round(removed - points * guess)
    _without_rule(state, rule, shift, scratch.others)
    if points:
        count = _units_turned(grid, units, link, state, rule, scratch)
        _list_gains(units, link, prices.worth, points, count, scratch)
        extend(grid, costs, rule, count, pool.builds, scratch)
    support = _add_rule(grid, units, state, rule, scratch)
    if points and not _is_supported(costs, support):
        return -math.inf
    trial.start[0] = state.card.start[0] + round(removed - points * support)
    others = scratch.others
    correction = np.int16(trial.start[0] - state.card.start[0] - shift)
    for unit in range(len(others)):
        others[unit] += correction
    return _worth_between(units, link, prices.worth, state.totals, others)


@compiled_inner
def _is_supported(costs: Costs, support: float) -> bool:
    return bool(costs.least_support - 1e-9 <= support < 0.999)


@compiled_summing
def _share_of(units: Units, marks: Marks) -> float:
    share = units.share
    total = 0.0
    for unit in range(len(share)):
        total += share[unit] if marks[unit] else 0.0
    return total


@compiled_inner
def _copy(card: Card, to: Card) -> None:
    to.start[0] = card.start[0]
    for rule in range(len(card.points)):
        to.points[rule] = card.points[rule]
        for place in range(card.columns.shape[1]):
            to.columns[rule, place] = card.columns[rule, place]
            to.members[rule, place] = card.members[rule, place]
            to.details[rule, place] = card.details[rule, place]


@compiled_inner
def _draw_points(trial: Card, rule: int, most: int) -> None:
    """New points for a rule, and perhaps a shift of every total that makes up for them."""
    old = trial.points[rule]
    if np.random.random() < 0.6:
        points = min(max(old + np.random.randint(-2, 3), -most), most)
    else:
        points = np.random.randint(-most, most + 1)
    trial.points[rule] = points
    shifts = (1, -1, old - points, old, -points, round((old - points) * np.random.random()))
    choice = np.random.randint(2 * len(shifts))
    if choice < len(shifts):
        reach = most * (len(trial.points) + 2)
        trial.start[0] = min(max(trial.start[0] + shifts[choice], -reach), reach)


@compiled_inner
def _without_rule(state: State, rule: int, shift: int, others: Totals) -> None:
    points = np.int16(state.card.points[rule])
    fires = state.fires[rule]
    totals = state.totals
    for unit in range(len(others)):
        others[unit] = totals[unit] - points * fires[unit] + np.int16(shift)


@compiled_inner
def _level(link: Link, total: int) -> int:
    return min(max(total + 1, 0), len(link.scores) - 1)


@compiled_summing
def _worth_between(units: Units, link: Link, worth: Floats, before: Totals, after: Totals) -> float:
    """What all the units gain from one total to another."""
    cut, of_decision, of_score, mass = units.cut, worth[DECISIONS], worth[SCORES], units.mass[SCORES]
    gain = 0.0
    for unit in range(len(cut)):
        own = of_decision[unit]
        gain += (own if after[unit] >= cut[unit] else 0.0) - (own if before[unit] >= cut[unit] else 0.0)
    for unit in range(len(cut) * link.minds_scores):
        old, new = _level(link, before[unit]), _level(link, after[unit])
        gain += mass[unit] * (link.plain[new] - link.plain[old])
        gain += units.wins[unit] * (link.winning[new] - link.winning[old])
        gain += of_score[unit] * (link.scores[new] - link.scores[old])
    return gain


@compiled_inner
def _list_marked(scratch: Scratch) -> int:
    marks, words, listed = scratch.marks, scratch.words, scratch.units
    count = 0
    for word in range(len(words)):
        if words[word]:
            for unit in range(8 * word, 8 * word + 8):
                listed[count] = unit
                count += marks[unit]
    return count


@compiled_inner
def _units_turned(grid: Grid, units: Units, link: Link, state: State, rule: int, scratch: Scratch) -> int:
    """List the units that meet the trial rule and whose outputs its points change."""
    trial, marks, others, cut = scratch.trial, scratch.marks, scratch.others, units.cut
    points = np.int16(trial.points[rule])
    for unit in range(len(cut)):
        marks[unit] = (
            (others[unit] >= cut[unit]) != (others[unit] + points >= cut[unit])
        ) | link.minds_scores
    for place in range(trial.members.shape[1]):
        if _is_kept(state.card, trial, rule, place):
            holds = state.holds[rule, place]
            for unit in range(len(cut)):
                marks[unit] &= holds[unit]
    count = _list_marked(scratch)
    for place in range(trial.members.shape[1]):
        if trial.members[rule, place] and not _is_kept(state.card, trial, rule, place):
            count = narrow(grid, trial.columns[rule, place], trial.members[rule, place], count, scratch)
    return count


@compiled_inner
def _is_kept(card: Card, trial: Card, rule: int, place: int) -> bool:
    """Whether the trial rule has here a literal that the card has, whose truth is therefore known."""
    members = trial.members[rule, place]
    is_same = members == card.members[rule, place] and trial.columns[rule, place] == card.columns[rule, place]
    return bool(members != 0 and is_same)


@compiled_summing
def _list_gains(units: Units, link: Link, worth: Floats, points: int, count: int, scratch: Scratch) -> float:
    """Work out what each listed unit gains by so many more points. Gives the sum of the gains above 0."""
    listed, gains, others = scratch.units, scratch.gains, scratch.others
    most = 0.0
    if not link.minds_scores:
        for place in range(count):
            gains[place] = np.sign(points) * worth[DECISIONS, listed[place]]
            most += max(gains[place], 0.0)
        return most
    for place in range(count):
        unit = listed[place]
        old, new = _level(link, others[unit]), _level(link, others[unit] + points)
        turn = int(others[unit] + points >= units.cut[unit]) - int(others[unit] >= units.cut[unit])
        gain = turn * worth[DECISIONS, unit] + units.mass[SCORES, unit] * (link.plain[new] - link.plain[old])
        gain += units.wins[unit] * (link.winning[new] - link.winning[old])
        gains[place] = gain + worth[SCORES, unit] * (link.scores[new] - link.scores[old])
        most += max(gains[place], 0.0)
    return most


@compiled_inner
def _move_excess(units: Units, link: Link, prices: Prices, state: State, scratch: Scratch) -> None:
    """Work out how the outputs move by cell, from the state's totals to the trial's, and the new excess."""
    marks, moved, cut, before, after = scratch.marks, scratch.moved, units.cut, state.totals, scratch.others
    for unit in range(len(cut)):
        is_turned = (before[unit] >= cut[unit]) != (after[unit] >= cut[unit])
        marks[unit] = is_turned | (link.minds_scores & (before[unit] != after[unit]))
    moved[:] = 0
    for unit in scratch.units[: _list_marked(scratch)]:
        turn = int(after[unit] >= cut[unit]) - int(before[unit] >= cut[unit])
        moved[DECISIONS, units.cell[unit]] += turn * units.mass[DECISIONS, unit]
        if link.minds_scores:
            rise = link.scores[_level(link, after[unit])] - link.scores[_level(link, before[unit])]
            moved[SCORES, units.cell[unit]] += rise * units.mass[SCORES, unit]
    excess = state.excess
    for k in range(len(excess)):
        scratch.excess[k] = excess[k]
    for cell in range(len(prices.slopes)):
        if scratch.moved[DECISIONS, cell] or scratch.moved[SCORES, cell]:
            for k in range(len(excess)):
                scratch.excess[k] += prices.slopes[cell, k] * scratch.moved[prices.output[k], cell]


@compiled_inner
def _pressure(prices: Prices, excess: Floats) -> float:
    """Σ ψ(excess)."""
    total = 0.0
    for k in range(len(excess)):
        pull = min(max(prices.multipliers[k] + 2 * prices.stiffness[k] * excess[k], 0.0), prices.penalty[k])
        pull -= prices.multipliers[k]
        total += pull * excess[k] - pull**2 / (4 * prices.stiffness[k])
    return total


@compiled_exactly
def standing(prices: Prices, merit: float, excess: Floats) -> float:
    """What the best card is chosen by: its merit, with the true excess priced in place of the expected one.

    A card that breaks a requirement stands below any that does not.
    """
    is_broken = False
    for k in range(len(excess)):
        merit += prices.steady_multipliers[k] * excess[k] - prices.penalty[k] * max(excess[k], 0.0)
        is_broken |= excess[k] > prices.breaking[k]
    return merit - 10 * is_broken


@compiled_inner
def _add_rule(grid: Grid, units: Units, state: State, rule: int, scratch: Scratch) -> float:
    """Add the trial rule's points to the others' totals, and give the share of the rows that meet it."""
    trial, fires, others = scratch.trial, scratch.fires, scratch.others
    fires[:] = 1
    for place in range(trial.members.shape[1]):
        holds = state.holds[rule, place]
        if trial.members[rule, place] and not _is_kept(state.card, trial, rule, place):
            holds = scratch.marks[: len(fires)]
            _test(grid.by_column[trial.columns[rule, place]], trial.members[rule, place], holds)
        for unit in range(len(fires) * (trial.members[rule, place] != 0)):
            fires[unit] &= holds[unit]
    points = np.int16(trial.points[rule])
    for unit in range(len(fires)):
        others[unit] += points * fires[unit]
    return _share_of(units, fires)


@compiled_inner
def _test(codes: Marks, members: int, holds: Marks) -> None:
    for unit in range(len(codes)):
        holds[unit] = members >> codes[unit] & 1


@compiled_inner
def _accept(
    grid: Grid, prices: Prices, state: State, rule: int, merit: float, cost: float, scratch: Scratch
) -> None:
    """Make the trial card the state's."""
    trial = scratch.trial
    for place in range(trial.members.shape[1]):
        if trial.members[rule, place] and not _is_kept(state.card, trial, rule, place):
            _test(
                grid.by_column[trial.columns[rule, place]],
                trial.members[rule, place],
                state.holds[rule, place],
            )
    fires, totals, new_fires, new_totals = state.fires[rule], state.totals, scratch.fires, scratch.others
    for unit in range(len(totals)):
        fires[unit] = new_fires[unit]
        totals[unit] = new_totals[unit]
    _copy(trial, state.card)
    for k in range(len(state.excess)):
        state.excess[k] = scratch.excess[k]
    state.figures[MERIT] += merit
    state.figures[COST] = cost
    rank = standing(prices, state.figures[MERIT] - cost, state.excess)
    is_best = rank > state.figures[BEST]
    if is_best:
        state.figures[BEST] = rank
        state.figures[BEST_MERIT] = state.figures[MERIT] - cost
        _copy(trial, state.best)
    for output in (DECISIONS, SCORES):
        for cell in range(state.sums.shape[1]):
            state.sums[output, cell] += scratch.moved[output, cell]
            if is_best:
                state.best_sums[output, cell] = state.sums[output, cell]
