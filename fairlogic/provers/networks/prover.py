"""The prover for dense ReLU networks: a random search for counterexamples, and then branch and bound."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fairlogic.forms.base import Obligation, Proof
from fairlogic.forms.networks import Network
from fairlogic.language.diagnostics import listing
from fairlogic.language.printer import column_name
from fairlogic.provers.base import NEAR_A_TIE, UNFINISHED, ProofAttempt, Prover
from fairlogic.provers.networks.boxes import FAR, Column
from fairlogic.provers.networks.frontier import Frontier
from fairlogic.provers.networks.pairs import Pairs
from fairlogic.runtime.arrays import Floats
from fairlogic.runtime.context import RunContext

_WALKERS = 256
_STEPS = 60
# A pair is surely a counterexample if it is this far past every bound.
_CLEAR = 1e-3
_MOST_POINTS = 24
_DIGITS = 5


def least_gap(pairs: Pairs, most: float, seconds: float, context: RunContext) -> tuple[float, Frontier]:
    """Split until the obligation's gap is proved or the work is spent. Returns the gap that is proved.

    It stops early if a box that cannot be split needs a gap past `most`.
    """
    gap = pairs.obligation.gap
    frontier = Frontier(pairs.columns, pairs.judged)
    while (needed := frontier.urgency[frontier.is_stuck].max(initial=gap)) <= most:
        gap = frontier.keep_above(needed)
        count = frontier.next_count(seconds, context)
        if count < 1 or not frontier.split(count):
            break
    return float(frontier.urgency.max(initial=gap)), frontier


class NetworkProver(Prover):
    """It has no boxes: a region of a network in which nothing flips is too small to be worth a line."""

    def __init__(self, form: Network, obligation: Obligation, context: RunContext) -> None:
        self._pairs = Pairs(form, obligation)
        self._rng = np.random.default_rng(context.seed)

    def decide(self, seconds: float, context: RunContext) -> ProofAttempt:
        pairs = self._pairs
        if pairs.is_empty:
            nothing: Proof = {"splits": [], "steps": []}
            return ProofAttempt(nothing)
        lows = np.array([[column.low] for column in pairs.columns])
        highs = np.array([[column.tops[-1]] for column in pairs.columns])
        points, heights = self._searched(lows, highs)
        if heights[0] > _CLEAR:
            return ProofAttempt(None, pairs.frames(points[:, heights > 0]), NEAR_A_TIE)
        endless = [own.axis.name for own in pairs.columns if own.places and own.high - own.low >= FAR**2]
        gap, frontier = least_gap(pairs, pairs.obligation.gap, seconds / (10 if endless else 1), context)
        if gap <= pairs.obligation.gap:
            return ProofAttempt(frontier.tree(gap))
        if len(frontier.urgency):
            boxes = np.append(np.flatnonzero(frontier.is_stuck), np.argsort(-frontier.urgency))[:_WALKERS]
            nearer, _ = self._searched(frontier.lows[:, boxes], frontier.highs[:, boxes])
            points = np.hstack([nearer, points])
        obstacle = NEAR_A_TIE if frontier.is_stuck.any() else UNFINISHED
        if endless:
            names = listing(map(column_name, dict.fromkeys(endless)))
            obstacle = f"a network has no bound unless `assume` gives a range to {names}"
        return ProofAttempt(None, pairs.frames(points), obstacle)

    def _searched(self, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
        """The highest points that walkers reach in these boxes, and their heights."""
        rng = self._rng
        boxes = np.arange(_WALKERS) % lows.shape[1]
        lows, highs = lows[:, boxes], highs[:, boxes]
        with np.errstate(all="ignore"):
            points = _moved(self._pairs.columns, np.zeros(lows.shape).clip(lows, highs), lows, highs, rng, 0)
            heights = self._pairs.heights(points)
            for step in range(1, _STEPS):
                if (heights > _CLEAR).sum() >= _MOST_POINTS / 4:
                    break
                is_moved = rng.random(points.shape) < 2 / len(points)
                trial = np.where(
                    is_moved, _moved(self._pairs.columns, points, lows, highs, rng, 4 * step / _STEPS), points
                )
                trial_heights = self._pairs.heights(trial)
                points = np.where(trial_heights >= heights, trial, points)
                heights = np.maximum(trial_heights, heights)
        highest = np.argsort(-heights, kind="stable")[:_MOST_POINTS]
        return points[:, highest], heights[highest]


def _moved(
    columns: Sequence[Column],
    points: Floats,
    lows: Floats,
    highs: Floats,
    rng: np.random.Generator,
    fineness: float,
) -> Floats:
    """Random points of the boxes, each near to one of these. A step is up to 10^`fineness` times smaller."""
    moved = np.empty(points.shape)
    for index, column in enumerate(columns):
        low, high, count = lows[index], highs[index].clip(max=column.high), points.shape[1]
        start = np.where(points[index] < np.inf, points[index], low)
        # On a range without an end, a step is in proportion to the number itself.
        reach = np.where(high - low < FAR, high - low, (np.abs(start) + 1) * 10 ** rng.uniform(0, 2, count))
        step = reach * rng.uniform(-1, 1, count) / 10 ** rng.uniform(0, fineness, count)
        numbers = (
            start + step if fineness or (high - low >= FAR).any() else low + rng.random(count) * (high - low)
        )
        if column.is_listed:
            numbers = rng.integers(low, high + 1).astype(float)
        unit = 10 ** (np.floor(np.log10(np.maximum(np.abs(step), 1e-12))) - 1)
        numbers = np.round(numbers / np.maximum(unit, column.is_discrete)) * np.maximum(
            unit, column.is_discrete
        )
        numbers = numbers if column.is_listed else numbers.round(12)
        is_missing = (lows[index] == np.inf) | ((highs[index] == np.inf) & (rng.random(count) < 0.1))
        moved[index] = np.where(is_missing, np.inf, numbers.clip(low, high))
    return moved
