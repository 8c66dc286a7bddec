"""Runs one search method to its limits."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np

from fairlogic.data.inputs import Points
from fairlogic.individuals.aequitas import aequitas_search
from fairlogic.individuals.frontier import frontier_search, random_search
from fairlogic.individuals.maft import maft_search
from fairlogic.individuals.pair_store import PairStore
from fairlogic.individuals.prober import Limits, Prober, Spent
from fairlogic.individuals.questions import Question
from fairlogic.runtime.context import RunContext
from fairlogic.runtime.workers import Workers

_ROUND_QUERIES, _ROUND_SECONDS = 2_000_000, 10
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
class SearchOutcome:
    """`verifications` are the rows sent to the model besides `queries`, to verify the finds."""

    pairs_found: PairStore
    queries: int = 0
    verifications: int = 0
    unconfirmed: int = 0
    seconds: float = 0.0
    is_interrupted: bool = False


def run_search(
    question: Question,
    method: str,
    real: Points,
    limits: Limits,
    seed: int | list[int],
    walkers: int | None = None,
) -> SearchOutcome:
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
    return SearchOutcome(prober.pairs_found, *counts, time.monotonic() - start, is_interrupted)


def spread_search(
    question: Question, method: str, real: Points, limits: Limits, seed: int, workers: Workers
) -> SearchOutcome:
    """In rounds, each worker searching from its own seed. Their finds are merged, and kept distinct, here."""
    if workers.executor is None:
        return run_search(question, method, real, limits, seed)
    merged, start, work = (
        Prober(question, limits, np.random.default_rng(seed)),
        time.monotonic(),
        partial(_round, question, method, real),
    )
    found, counts, is_interrupted = merged.new_filter(), np.zeros(3, np.int64), False
    try:
        for number in count(0, workers.count):
            room, wanted = limits.queries - counts[0], limits.finds - merged.pairs_found.count
            each, seconds = (
                min(room // min(workers.count, max(1, room)), _ROUND_QUERIES),
                min(limits.context.seconds_left, _ROUND_SECONDS),
            )
            if room < 1 or wanted < 1 or not seconds:
                break
            shares = [
                (each, wanted, seconds if limits.context.is_timed else math.inf, [seed, number + own])
                for own in range(int(min(workers.count, room)))
            ]
            before = counts[0]
            for pairs, spent in workers.map(work, shares):
                new = pairs[found.add(pairs[:, : len(question.space.names)])]
                merged.pairs_found.add(new[: int(min(len(new), limits.finds - merged.pairs_found.count))])
                counts += spent
            limits.context.progress(f"searching: {merged.pairs_found.count:,} found in {counts[0]:,} queries")
            if question.space.size(merged.others) * len(merged.alternatives) <= each or counts[0] == before:
                break
    except KeyboardInterrupt:
        is_interrupted = True
    queries, verifications, unconfirmed = counts.tolist()
    return SearchOutcome(
        merged.pairs_found, queries, verifications, unconfirmed, time.monotonic() - start, is_interrupted
    )


def _round(
    question: Question, method: str, real: Points, share: tuple[float, float, float, list[int]]
) -> tuple[Points, list[int]]:
    queries, finds, seconds, seed = share
    outcome = run_search(question, method, real, Limits(queries, finds, RunContext().within(seconds)), seed)
    return np.vstack(list(outcome.pairs_found.chunks())), [
        outcome.queries,
        outcome.verifications,
        outcome.unconfirmed,
    ]
