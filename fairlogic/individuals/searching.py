"""Runs one search method to its limits."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from fairlogic.data.inputs import Points
from fairlogic.individuals.aequitas import aequitas_search
from fairlogic.individuals.frontier import frontier_search, random_search
from fairlogic.individuals.ledger import Ledger
from fairlogic.individuals.maft import maft_search
from fairlogic.individuals.prober import Limits, Prober, Spent
from fairlogic.individuals.questions import Question

# Each takes real rows in random order, and how many walkers to use if not as many as suit the limits.
METHODS: dict[str, Callable[[Prober, Points, int | None], None]] = {
    "frontier": frontier_search,
    "aequitas": partial(aequitas_search, "fully"),
    "aequitas-semi": partial(aequitas_search, "semi"),
    "aequitas-random": partial(aequitas_search, "random"),
    "maft": maft_search,
    "random": random_search,
}


@dataclass(frozen=True, eq=False)
class Haul:
    """`verifications` are the rows sent to the model besides `queries`, to verify the finds."""

    ledger: Ledger
    queries: int = 0
    verifications: int = 0
    unconfirmed: int = 0
    seconds: float = 0.0
    is_interrupted: bool = False


def run_search(
    question: Question, method: str, real: Points, limits: Limits, seed: int, walkers: int | None = None
) -> Haul:
    rng, start, is_interrupted = np.random.default_rng(seed), time.monotonic(), False
    prober = Prober(question, limits, rng)
    try:
        with suppress(Spent):
            METHODS[method](prober, real[rng.permutation(len(real))], walkers)
    except KeyboardInterrupt:
        is_interrupted = True
    with suppress(KeyboardInterrupt):
        prober.verify()
    counts = prober.queries, prober.verifications, prober.unconfirmed
    return Haul(prober.ledger, *counts, time.monotonic() - start, is_interrupted)
