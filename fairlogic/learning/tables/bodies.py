"""Builds the body of a move's rule, from histograms of what the units would gain by its points."""

from __future__ import annotations

import numpy as np

from fairlogic.learning.tables.costs import LARGEST_SET, cost_beside, own_cost
from fairlogic.learning.tables.literals import BARRED, BELOW, FROM, Grid, side_of
from fairlogic.learning.tables.state import (
    Card,
    Costs,
    Pool,
    Scratch,
)
from fairlogic.runtime.arrays import Floats, Indices
from fairlogic.runtime.compiling import compiled_exactly, compiled_inner, compiled_summing

# The share of the moves that begin with a random literal, or with a body of the pool.
_RANDOM_STARTS = 0.1
_FROM_POOL = 0.03
_FROM_POOL_ALONE = 0.6
# The share of the literals that are chosen among only some of the columns, and how many those are.
_NARROWED = 0.3
_OFFERED = 0.4
# Literals are mostly chosen on a sample of about this many units, if more change.
_SAMPLED_UNITS = 1500
_SAMPLING = 0.8


@compiled_inner
def draw_body(grid: Grid, pool: Pool, trial: Card, rule: int) -> None:
    """Keep some of a rule's literals, or begin again: with a body of the pool, or with a random literal."""
    # Some moves keep every literal, and some none.
    kept = np.random.uniform(-0.1, 1.3) if pool.builds else 0.9
    for place in range(trial.members.shape[1]):
        if not trial.points[rule] or np.random.random() > kept:
            trial.members[rule, place] = 0
    if not trial.points[rule]:
        return
    if len(pool.members) and np.random.random() < (_FROM_POOL if pool.builds else _FROM_POOL_ALONE):
        body = np.random.randint(len(pool.members))
        for place in range(trial.members.shape[1]):
            trial.columns[rule, place] = pool.columns[body, place]
            trial.members[rule, place] = pool.members[body, place]
    elif pool.builds and np.random.random() < _RANDOM_STARTS and not trial.members[rule].any():
        # The multipliers may be far off, and then every greedy body breaks a constraint.
        column = np.random.randint(len(grid.missing))
        edge = np.random.randint(grid.missing[column])
        trial.columns[rule, 0] = column
        if grid.is_ordered[column]:
            trial.members[rule, 0] = side_of(grid.missing[column], edge + 1, np.random.randint(2))
        else:
            trial.members[rule, 0] = 1 << edge


@compiled_exactly
def extend(grid: Grid, costs: Costs, rule: int, count: int, builds: bool, scratch: Scratch) -> float:
    """Add literals to the trial rule while they pay, and give what the units that are left gain."""
    trial = scratch.trial
    is_for = trial.points[rule] > 0
    for place in range(trial.members.shape[1] * builds):
        if trial.members[rule, place]:
            continue
        width = _offer(grid, trial, rule, scratch.offered)
        whole = _fill_histogram(grid, width, count, scratch)
        # A rule needs one literal, whatever that gains.
        best = whole + costs.literal if trial.members[rule].any() else -BARRED / 2
        best_column = best_members = 0
        for column in scratch.offered[:width]:
            gain, members = _best_literal(grid, costs, trial, column, is_for, scratch.histogram[column], best)
            if members:
                best, best_column, best_members = gain, column, members
        if not best_members:
            break
        trial.columns[rule, place] = best_column
        trial.members[rule, place] = best_members
        count = narrow(grid, best_column, best_members, count, scratch)
    for place in range(trial.members.shape[1]):
        column, members = trial.columns[rule, place], trial.members[rule, place]
        if members:
            trial.details[rule, place] = own_cost(grid, costs, column, members, is_for)
    return _sum(scratch.gains[:count])


@compiled_summing
def _sum(values: Floats) -> float:
    total = 0.0
    for place in range(len(values)):
        total += values[place]
    return total


@compiled_inner
def narrow(grid: Grid, column: int, members: int, count: int, scratch: Scratch) -> int:
    """Keep the listed units in which a literal is true."""
    listed, gains, codes = scratch.units, scratch.gains, grid.codes
    kept = 0
    for place in range(count):
        unit = listed[place]
        listed[kept] = unit
        gains[kept] = gains[place]
        kept += members >> codes[unit, column] & 1
    return kept


@compiled_inner
def _offer(grid: Grid, trial: Card, rule: int, offered: Indices) -> int:
    """List the columns that the next literal may test. A rule tests categories once."""
    chance = _OFFERED if np.random.random() < _NARROWED else 1.0
    width = 0
    for column in range(len(grid.missing)):
        is_offered = chance == 1 or np.random.random() < chance
        for place in range(trial.members.shape[1]):
            if trial.members[rule, place] and trial.columns[rule, place] == column:
                is_offered &= grid.is_ordered[column]
        offered[width] = column
        width += is_offered
    return width


@compiled_inner
def _fill_histogram(grid: Grid, width: int, count: int, scratch: Scratch) -> float:
    """Add up the gains of the listed units by column and bin, and give their sum."""
    histogram, codes, offered = scratch.histogram, grid.codes, scratch.offered[:width]
    stride = 1 + count // _SAMPLED_UNITS if np.random.random() < _SAMPLING else 1
    for column in offered:
        histogram[column, : grid.missing[column] + 1] = 0
    whole = 0.0
    for place in range(np.random.randint(stride), count, stride):
        unit = scratch.units[place]
        gain = stride * scratch.gains[place]
        whole += gain
        for column in offered:
            histogram[column, codes[unit, column]] += gain
    return whole


@compiled_inner
def _best_literal(
    grid: Grid, costs: Costs, trial: Card, column: int, is_for: bool, gains: Floats, best: float
) -> tuple[float, int]:
    """The test of one column whose bins gain most after its costs. It is empty unless it beats `best`."""
    missing = grid.missing[column]
    known = gains[:missing].sum()
    best_members = 0
    below = 0.0
    for edge in range(1, missing + 1):
        below += gains[edge - 1]
        for side in (BELOW, FROM):
            gain = below if side == BELOW else gains[missing] if edge == missing else known - below
            own = grid.costs[column, edge, side, int(is_for)]
            if gain > best and own < BARRED:
                members = side_of(missing, edge, side)
                gain -= own * costs.detail + cost_beside(grid, costs, trial, column, members, is_for, -1)
                if gain > best:
                    best, best_members = gain, members
    if grid.is_ordered[column]:
        return best, best_members

    for sign in (1, -1):
        # The values that gain most, or all but those that lose most.
        listed = 0
        gain = known if sign < 0 else 0.0
        for _ in range(LARGEST_SET):
            top = -1
            for code in range(missing - 1):
                if not listed >> code & 1 and (top < 0 or sign * gains[code] > sign * gains[top]):
                    top = code
            if top < 0 or (listed and sign * gains[top] <= costs.detail):
                break
            listed |= 1 << top
            gain += sign * gains[top]
        members = listed if sign > 0 else ((1 << missing) - 1) & ~listed
        if listed and gain > best:
            gain -= own_cost(grid, costs, column, members, is_for)
            gain -= cost_beside(grid, costs, trial, column, members, is_for, -1)
            if gain > best:
                best, best_members = gain, members
    return best, best_members
