"""What the actor and the critic see of a choice: features that mean the same in every task."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairlogic.learning.search.rule_space import Clause, Options, Scored
from fairlogic.learning.search.state import Search
from fairlogic.runtime.arrays import Floats

FEATURES = 20
STATE = 8
# An episode that ends this many points below the best list earns 1/e of what one that equals it does.
RETURN_SCALE = 0.15
# Among some hundred gains that are all noise, the largest is about this many deviations above their median.
_USUAL_EXTREME = 3.5
# What was tried is forgotten once the best list has gained this many points, since its errors have changed.
_FRESH_START = 0.5

Array = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Observation:
    """A row of `features` for each option and, with a body, for ending it; and the critic's `state`."""

    features: Array
    state: Array
    # From 0 to 1: how far the best option stands out from the others.
    surprise: float
    # For each option: 1 if its column was never tried with the clause's others, and less each time it was.
    novelty: Floats


class Observer:
    """Describes options, and remembers which columns were tried together."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._topics = search.space.topics
        # For some topics, how often each other one has joined them.
        self._visits: dict[frozenset[int], Floats] = defaultdict(lambda: np.zeros(self._topics.max() + 1))
        self._reward_at_start = search.best.reward

    def note(self, clause: Clause) -> None:
        """Count a body as tried."""
        if self._search.best.reward > self._reward_at_start + _FRESH_START:
            self._visits.clear()
            self._reward_at_start = self._search.best.reward
        topics = frozenset(self._topics[list(clause[1:])].tolist())
        for topic in topics:
            self._visits[topics - {topic}][topic] += 1

    def observe(self, base: Scored, partial: Clause, options: Options) -> Observation:
        """The features of the ways to go on with a clause."""
        search = self._search
        count = len(options.actions)
        body_length = len(partial) - 1
        can_end = body_length > 0
        gains = np.vstack([options.gains, options.current_gains]) if can_end else options.gains
        best = np.maximum(gains.max(axis=0), 1e-9)
        relative = np.maximum(gains / best, -1)
        standing_out = _standing_out(options.gains[:, 0]) * (options.gains[:, 0] > options.current_gains[0])
        surprise = float(standing_out.max())
        topics = self._topics[options.actions]
        novelty = np.zeros(count)
        if partial:
            novelty = 1 / (1 + self._visits[frozenset(self._topics[list(partial[1:])].tolist())][topics])
        is_in_use = np.zeros(self._topics.max() + 1)
        is_in_use[self._topics[[action for clause in search.best.clauses for action in clause[1:]]]] = 1

        # A pair of columns is for the two kinds of gain.
        features = np.zeros((len(gains), FEATURES), np.float32)
        features[:, 0:2] = relative
        features[:, 2:4] = np.clip((gains - options.current_gains) / best, -1, 1)  # what the literal adds
        features[:, 4:6] = 1 / (1 + np.argsort(np.argsort(-gains, axis=0), axis=0))
        features[:, 6:8] = relative * body_length
        features[:, 8] = relative[:, 0] * surprise
        features[:, 9] = 1
        features[:count, 10] = 1 + np.log10(np.maximum(options.support, 1e-4)) / 2
        features[:count, 11] = standing_out
        features[:count, 12] = novelty
        features[:count, 13] = novelty * (1 - surprise)
        features[:count, 14] = is_in_use[topics]
        features[:count, 15] = np.isin(topics, self._topics[list(partial[1:])])
        features[:count, 16] = 4 * options.support * (1 - options.support)
        if can_end:
            features[-1, 17:20] = 1, body_length - 1, surprise

        nearness_to_best = math.exp((base.reward - search.best.reward) / (4 * RETURN_SCALE))
        free_clauses = min((search.space.max_clauses - len(base.clauses)) / 3, 2)
        state = [
            1,
            len(partial) / 2,
            free_clauses,
            nearness_to_best,
            *np.log1p(best) / 2,
            surprise,
            novelty.mean(),
        ]
        return Observation(features, np.array(state, np.float32), surprise, novelty)


def _standing_out(gains: Floats) -> Floats:
    """From 0 to 1: how far each gain is beyond what the spread of the others would give by chance."""
    middle = np.median(gains)
    deviation = 1.48 * np.median(np.abs(gains - middle)) + 1e-9
    return np.asarray(np.clip(((gains - middle) / deviation - _USUAL_EXTREME) / 3, 0, 1))
