"""Aequitas (Udeshi, Arora and Chattopadhyay, 2018), with all its walkers in lock step.

The global search draws uniform inputs. From each find a walker takes unit steps, whether or not they
succeed. The semi-directed search learns each column's direction; the fully directed one also the column.
"""

from __future__ import annotations

from typing import Literal

import numpy as np

from fairlogic.data.inputs import Points
from fairlogic.individuals.prober import MOST_TRIED, Prober

_LOCAL_STEPS = 100


def aequitas_search(
    direction: Literal["random", "semi", "fully"], prober: Prober, _real: Points, walkers: int | None
) -> None:
    """Search until the prober stops it. `direction` says how much the walkers learn."""
    rng = prober.rng
    movable = prober.movable
    tried = min(len(prober.alternatives), MOST_TRIED)
    walkers = walkers or prober.walker_count(4 * _LOCAL_STEPS * tried, max(1, 10_000 // tried))
    column_probability = np.ones(len(movable)) / max(1, len(movable))
    down_probability = np.full(len(movable), 0.5)
    while True:
        points = _global_search(prober, walkers, tried)
        if not len(points) or not len(movable):
            continue
        for _ in range(_LOCAL_STEPS):
            moves = rng.choice(len(movable), len(points), p=column_probability)
            is_down = rng.random(len(points)) < down_probability[moves]
            points = prober.moved(points, movable[moves], np.where(is_down, -1, 1))
            is_found = prober.probe(points, prober.some_alternatives(len(points), tried)).is_found
            if direction != "random":
                # Going down gains from a find below, and from a miss above.
                votes = np.bincount(moves, np.where(is_found == is_down, 1, -1), len(movable))
                down_probability = (down_probability + prober.tuning.direction_offset * votes).clip(0, 1)
            if direction == "fully":
                column_probability += prober.tuning.column_offset * np.bincount(moves, is_found, len(movable))
                column_probability /= column_probability.sum()


def _global_search(prober: Prober, walkers: int, tried: int) -> Points:
    """Up to `walkers` finds among uniform inputs."""
    points = prober.space.uniform(max(walkers, min(25 * walkers, 40_000 // tried)), prober.rng)
    probed = prober.probe(points, prober.some_alternatives(len(points), tried))
    return points[probed.is_found][:walkers]
