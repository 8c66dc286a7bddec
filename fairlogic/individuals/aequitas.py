"""Aequitas (Udeshi, Arora and Chattopadhyay, 2018), with all its walkers in lock step.

The global search draws uniform inputs. From each find a walker takes unit steps, whether or not they
succeed. The semi-directed search learns each column's direction; the fully directed one also the column.
"""

from __future__ import annotations

from typing import Literal

import numpy as np

from fairlogic.data.inputs import Points
from fairlogic.individuals.prober import MOST_TRIED, Prober

_OFFSET = 0.001
_LOCAL_STEPS = 100


def aequitas_search(
    direction: Literal["random", "semi", "fully"], prober: Prober, _real: Points, walkers: int | None
) -> None:
    rng, movable, tried = prober.rng, prober.movable, min(len(prober.alternatives), MOST_TRIED)
    crowd = walkers or prober.crowd(4 * _LOCAL_STEPS * tried, max(1, 10_000 // tried))
    chance_of_column, chance_down = np.ones(len(movable)) / max(1, len(movable)), np.full(len(movable), 0.5)
    while True:
        points = _global_search(prober, crowd, tried)
        for _ in range(_LOCAL_STEPS if len(points) and len(movable) else 0):
            moves = rng.choice(len(movable), len(points), p=chance_of_column)
            is_down = rng.random(len(points)) < chance_down[moves]
            points = prober.moved(points, movable[moves], np.where(is_down, -1, 1))
            is_found = prober.probe(points, prober.some_alternatives(len(points), tried)).is_found
            if direction != "random":
                votes = np.bincount(moves, np.where(is_found == is_down, 1, -1), len(movable))
                chance_down = (chance_down + _OFFSET * votes).clip(0, 1)
            if direction == "fully":
                chance_of_column += _OFFSET * np.bincount(moves, is_found, len(movable))
                chance_of_column /= chance_of_column.sum()


def _global_search(prober: Prober, crowd: int, tried: int) -> Points:
    points = prober.space.uniform(max(crowd, min(25 * crowd, 40_000 // tried)), prober.rng)
    return points[prober.probe(points, prober.some_alternatives(len(points), tried)).is_found][:crowd]
