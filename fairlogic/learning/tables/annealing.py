"""Anneals a points card in rounds of compiled moves. Between rounds, the multipliers follow the excess."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fairlogic.learning.steering import DECISIONS, SCORES
from fairlogic.learning.tables import moves
from fairlogic.learning.tables.binning import MOST_BINS
from fairlogic.learning.tables.cells import Cells
from fairlogic.learning.tables.costs import card_cost
from fairlogic.learning.tables.literals import Body, Grid
from fairlogic.learning.tables.state import (
    BEST,
    BEST_MERIT,
    COST,
    Card,
    Costs,
    Link,
    Pool,
    Prices,
    Scratch,
    State,
    Units,
)
from fairlogic.runtime.arrays import Floats

MOVES_PER_ROUND = 100
# Temperatures, as shares of the fit. On few rows the first is half a row.
_HOT = 4e-4
_COLD = 4e-5
# A constraint grows stiffer while it is missed in round after round.
_STIFFNESS = (4.0, 40_000.0)
_STIFFENING = 1.3
_MULTIPLIER_STEP = 0.1
_ROUNDS_PER_TANGENT = 4


@dataclass(frozen=True, eq=False)
class Problem:
    """What a card is annealed for."""

    grid: Grid
    units: Units
    link: Link
    # The factor that the link has on the scores' fit.
    score_weight: float
    costs: Costs
    # A factor on the temperatures: less than 1 for a label that hardly varies.
    warmth: float
    cells: Cells
    # By unit, what approving it gains.
    gain: Floats
    # By direction and unit; see `Cells.prices`.
    surprise: Floats
    # What the rows add whose outputs no rule can change.
    fixed_sums: Floats


@dataclass(frozen=True, eq=False)
class Annealed:
    """The best card of a run, and its pair of sums."""

    card: Card
    sums: Floats


def empty_card(rules: int, literals: int, start: int) -> Card:
    """A card with room for so many rules, and none in use."""
    body = np.zeros((rules, literals), np.int64)
    return Card(np.array([start]), np.zeros(rules, np.int64), body, body.copy(), np.zeros(body.shape))


def pool_of(bodies: Sequence[Body], literals: int, builds: bool) -> Pool:
    """These bodies, as arrays."""
    padded = np.zeros((2, len(bodies), literals), np.int64)
    for place, body in enumerate(bodies):
        padded[:, place, : len(body)] = np.transpose(body)
    return Pool(padded[0], padded[1], builds)


class Annealer:
    """One run, from a card. Each inequality is to stay `tightening` inside its bound."""

    def __init__(self, problem: Problem, card: Card, tightening: Floats, multipliers: Floats) -> None:
        self._problem = problem
        self._tightening = tightening
        self._was_missed = np.zeros(len(tightening), bool)
        self._state = state = _state_of(problem, card)
        self._scratch = _scratch_for(problem, card)
        cells = problem.cells
        slopes = cells.slopes(state.sums)
        steady_worth = self._worth(slopes, multipliers)
        self._prices = Prices(
            output=cells.constraints.output,
            slopes=slopes,
            multipliers=multipliers.copy(),
            stiffness=np.full(len(multipliers), _STIFFNESS[0]),
            worth=steady_worth.copy(),
            steady_multipliers=multipliers,
            steady_worth=steady_worth,
            penalty=cells.penalty,
            breaking=np.where(cells.constraints.is_required, np.maximum(tightening, 0), np.inf),
        )
        state.excess[:] = self._excess(state.sums)
        state.figures[BEST] = moves.standing(self._prices, -state.figures[COST], state.excess)
        # The best card of all rounds, by its exact excess. The kernel knows only a tangent's.
        self._best = Annealed(card, state.sums.copy())
        self._best_standing = state.figures[BEST]

    def run(self, heats: Iterable[float], pool: Pool, rng: np.random.Generator) -> Annealed:
        """Make one round of moves at each heat, which is from 1 down to 0."""
        problem = self._problem
        hot = max(_HOT, 0.5 * float(problem.units.share.min()))
        is_curved = not problem.cells.constraints.is_linear.all()
        tangent_every = max(_ROUNDS_PER_TANGENT, problem.cells.amounts.shape[1] // 4)
        for count, heat in enumerate(heats if len(self._state.card.points) else (), 1):
            temperature = problem.warmth * _COLD * (hot / _COLD) ** heat
            moves.anneal(
                problem.grid, problem.units, problem.link, self._prices, problem.costs, pool, self._state,
                self._scratch, temperature, MOVES_PER_ROUND, int(rng.integers(2**31)),
            )  # fmt: skip
            self._keep_best(is_curved)
            if is_curved and count % tangent_every == 0:
                self._prices.slopes[:] = problem.cells.slopes(self._state.sums)
            self._move_multipliers()
        return self._best

    def _excess(self, sums: Floats) -> Floats:
        return self._problem.cells.excess(sums) + self._tightening

    def _worth(self, slopes: Floats, multipliers: Floats) -> Floats:
        problem = self._problem
        units = problem.units
        worth = units.mass * problem.cells.prices(slopes, -multipliers, units.cell, problem.surprise)
        if problem.link.minds_scores:
            # The scores aim at the label less half the price, and so rank the rows as the decisions must.
            worth[SCORES] += problem.score_weight * worth[DECISIONS]
        worth[DECISIONS] += problem.gain
        return worth

    def _keep_best(self, is_curved: bool) -> None:
        state = self._state
        standing = state.figures[BEST]
        if is_curved:
            state.excess[:] = self._excess(state.sums)
        if standing <= self._best_standing:
            return
        if is_curved:
            standing = moves.standing(self._prices, state.figures[BEST_MERIT], self._excess(state.best_sums))
        if standing > self._best_standing:
            self._best_standing = standing
            self._best = Annealed(_copied(state.best), state.best_sums.copy())
        state.figures[BEST] = self._best_standing

    def _move_multipliers(self) -> None:
        prices = self._prices
        excess = self._state.excess
        if not len(excess):
            return
        is_missed = excess > 0
        factors = np.where(is_missed & self._was_missed, _STIFFENING, 1 / _STIFFENING)
        self._was_missed = is_missed
        prices.stiffness[:] = (prices.stiffness * factors).clip(*_STIFFNESS)
        # Half of the penalty is left to the true excess, in case the bins say nothing of it.
        moved = (
            prices.multipliers + _MULTIPLIER_STEP * np.sqrt(_STIFFNESS[0] * prices.stiffness) * excess
        ).clip(0, prices.penalty / 2)
        if (moved != prices.multipliers).any():
            prices.multipliers[:] = moved
            prices.worth[:] = self._worth(prices.slopes, moved)


def _copied(card: Card) -> Card:
    return Card._make(part.copy() for part in card)


def _state_of(problem: Problem, card: Card) -> State:
    units = problem.units
    holds = (card.members[:, :, None] >> problem.grid.by_column[card.columns] & 1).astype(np.uint8)
    fires = (holds | (card.members == 0)[:, :, None]).all(axis=1)
    totals = (card.start[0] + card.points @ fires).astype(np.int16)
    outputs = np.zeros_like(units.mass)
    outputs[DECISIONS] = totals >= units.cut
    outputs[SCORES] = problem.link.scores.take(totals + 1, mode="clip")
    sums = problem.fixed_sums + problem.cells.sums(units.cell, units.mass * outputs)
    figures = np.zeros(4)
    figures[COST] = card_cost(problem.grid, problem.costs, card)
    return State(
        card=_copied(card),
        totals=totals,
        holds=np.ascontiguousarray(holds),
        fires=np.ascontiguousarray(fires, np.uint8),
        excess=np.zeros(len(problem.cells.scale)),
        sums=sums,
        figures=figures,
        best=_copied(card),
        best_sums=sums.copy(),
    )


def _scratch_for(problem: Problem, card: Card) -> Scratch:
    count, width = problem.grid.codes.shape
    marks = np.zeros(count + 8 - count % 8, np.uint8)
    return Scratch(
        trial=_copied(card),
        others=np.zeros(count, np.int16),
        marks=marks,
        fires=np.zeros(count, np.uint8),
        words=marks.view(np.uint64),
        units=np.zeros(len(marks), np.int64),
        gains=np.zeros(len(marks)),
        histogram=np.zeros((width, MOST_BINS)),
        offered=np.zeros(width, np.int64),
        moved=np.zeros_like(problem.fixed_sums),
        excess=np.zeros(len(problem.cells.scale)),
    )
