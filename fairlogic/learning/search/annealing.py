"""Simulated annealing of a points card, on the worth of its decisions themselves.

The search fits each list's weights to a smooth loss, which under a tight constraint is a poor guide. Here a
move gives one rule new points, and then picks the literals that are best for the rows whose decision those
points turn. Constraints enter by an augmented Lagrangian.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fairlogic.learning.search.literals import Literals
from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.compiling import compiled_with_arrays

MOST_POINTS = 16
# The first temperature, in standard errors of the accuracy.
_HEAT = 0.12
_STIFFNESS = 4.0
_MULTIPLIER_STEP = 0.3
_MOVES_PER_STEP = 50
_RANDOM_STARTS = 0.2


class CardRule(NamedTuple):
    """One rule of a card. With no points it is unused."""

    body: tuple[int, ...]
    points: int


class PointsCard(NamedTuple):
    """A row is accepted if `start` and the points of the lines that it meets add up to 0 or more."""

    lines: Sequence[CardRule]
    start: int


@dataclass(frozen=True, eq=False)
class DecisionProblem:
    """Maximise Σ gain·d - penalty·max(0, slopes·(accepted mass by cell) + offsets) - the lines' costs."""

    literals: Literals
    gain: Floats
    mass: Floats
    cell: Indices
    slopes: Floats
    offsets: Floats
    penalty: Floats
    multipliers: Floats
    longest_body: int
    literal_cost: float
    # Given a line and the share of the rows that meet it.
    cost_of: Callable[[CardRule, float], float]


class Annealer:
    """The current card, and the best so far."""

    def __init__(self, problem: DecisionProblem, card: PointsCard, seed: int) -> None:
        self._problem = problem
        self._rng = np.random.default_rng(seed)
        self._holds = cache(problem.literals.holds)
        self._bins = sparse.csr_array(problem.literals.bins).astype(np.float64)
        self._lines = list(card.lines)
        self._start = card.start
        self._fires = [self._rows_meeting(line.body) for line in card.lines]
        self._costs = [self._cost(*pair) for pair in zip(card.lines, self._fires, strict=True)]
        self._totals = np.full(len(problem.mass), card.start, np.int16)
        for line, fires in zip(card.lines, self._fires, strict=True):
            self._totals += np.int16(line.points) * fires
        self._gain, self._excess = self._outcome(self._totals)
        self._multipliers = problem.multipliers
        self._worth = problem.gain
        self.best = card
        self._best_value = self._value()

    def run(self, heats: Iterable[float]) -> PointsCard:
        """Try one move at each heat, which is from 1 down to 0."""
        problem = self._problem
        first_temperature = _HEAT * 0.5 * math.sqrt(problem.mass @ problem.mass)
        for move, heat in enumerate(heats):
            if not move % _MOVES_PER_STEP:
                stepped = self._multipliers + _MULTIPLIER_STEP * self._excess
                self._multipliers = stepped.clip(0, problem.penalty)
                self._worth = problem.gain - problem.mass * (self._multipliers @ problem.slopes)[problem.cell]
            self._try_move(first_temperature * heat**2)
        return self.best

    def _try_move(self, temperature: float) -> None:
        place = self._rng.integers(len(self._lines))
        old = self._lines[place]
        points, shift = self._draw_points(old.points)
        others = self._totals - np.int16(old.points) * self._fires[place] + np.int16(shift)
        line = CardRule(self._best_body(old.body, points, others), points)
        fires = self._rows_meeting(line.body)
        totals = others + np.int16(points) * fires
        gain, excess = self._outcome(totals)
        cost = self._cost(line, fires)
        after = gain - self._price(excess) - cost
        before = self._gain - self._price(self._excess) - self._costs[place]
        if after < before + temperature * math.log(1 - self._rng.random()):
            return
        self._lines[place] = line
        self._fires[place] = fires
        self._costs[place] = cost
        self._start += shift
        self._totals = totals
        self._gain = gain
        self._excess = excess
        if (value := self._value()) > self._best_value:
            self._best_value = value
            self.best = PointsCard(list(self._lines), self._start)

    def _draw_points(self, old: int) -> tuple[int, int]:
        """New points for a line, and a shift of every total, which may make up for them."""
        rng = self._rng
        if rng.random() < 0.6:
            points = min(max(old + int(rng.integers(-2, 3)), -MOST_POINTS), MOST_POINTS)
        else:
            points = int(rng.integers(-MOST_POINTS, MOST_POINTS + 1))
        shifts = (*[0] * 7, 1, -1, old - points, old, -points)
        return points, shifts[rng.integers(len(shifts))]

    def _best_body(self, old: tuple[int, ...], points: int, others: NDArray[np.int16]) -> tuple[int, ...]:
        """Some of the old literals, and then those that gain most on the rows which the points would turn."""
        problem = self._problem
        if not points:
            return ()
        turned = np.flatnonzero((others + points >= 0) != (others >= 0))
        body = [old[index] for index in self._rng.permutation(len(old))[: self._rng.integers(len(old) + 1)]]
        longest = problem.longest_body
        if not body and self._rng.random() < _RANDOM_STARTS:
            # The multipliers may be far off, and then every greedy body breaks a constraint.
            body = [int(self._rng.integers(len(problem.literals.column)))]
            longest = int(self._rng.integers(longest)) + 1
        for literal in body:
            turned = turned[self._holds(literal)[turned]]
        sign = math.copysign(1, points)
        for _ in range(longest - len(body)):
            gains = self._bins @ _histogram(problem.literals.codes, turned, self._worth, self._bins.shape[1])
            best = int((sign * gains).argmax())
            if body and sign * (gains[best] - self._worth[turned].sum()) <= problem.literal_cost / 2:
                break
            body = [literal for literal in body if not problem.literals.implies(best, literal)] + [best]
            turned = turned[self._holds(best)[turned]]
        return tuple(sorted(body))

    def _rows_meeting(self, body: Sequence[int]) -> Flags:
        fires = np.ones(len(self._problem.mass), bool)
        for literal in body:
            fires &= self._holds(literal)
        return fires

    def _cost(self, line: CardRule, fires: Flags) -> float:
        return self._problem.cost_of(line, float(self._problem.mass @ fires)) if line.points else 0.0

    def _outcome(self, totals: NDArray[np.int16]) -> tuple[float, Floats]:
        """What the decisions gain, and by how much they exceed each constraint."""
        problem = self._problem
        gain, by_cell = _accepted(totals, problem.gain, problem.mass, problem.cell, problem.slopes.shape[1])
        return gain, problem.slopes @ by_cell + problem.offsets

    def _price(self, excess: Floats) -> float:
        """Σ max(0, multiplier + stiffness·excess)² / (2·stiffness)."""
        pressures = np.maximum(self._multipliers + _STIFFNESS * excess, 0)
        return float(pressures @ pressures) / (2 * _STIFFNESS)

    def _value(self) -> float:
        return self._gain - float(self._problem.penalty @ np.maximum(self._excess, 0)) - sum(self._costs)


@compiled_with_arrays
def _histogram(codes: NDArray[np.uint16], rows: Indices, amounts: Floats, bins: int) -> Floats:
    """The sum of the amounts over `rows`, for every bin of every column."""
    sums = np.zeros(bins)
    for row in rows:
        for code in codes[row]:
            sums[code] += amounts[row]
    return sums


@compiled_with_arrays
def _accepted(
    totals: NDArray[np.int16], gain: Floats, mass: Floats, cell: Indices, cells: int
) -> tuple[float, Floats]:
    """The gain of the rows whose total is 0 or more, and their mass by cell."""
    total_gain = 0.0
    by_cell = np.zeros(cells)
    for row in range(len(totals)):
        is_accepted = totals[row] >= 0
        total_gain += gain[row] * is_accepted
        by_cell[cell[row]] += mass[row] * is_accepted
    return total_gain, by_cell
