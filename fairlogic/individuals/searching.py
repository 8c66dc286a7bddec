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
from fairlogic.individuals.prober import LimitReached, Prober, SearchLimits, Tuning
from fairlogic.individuals.questions import Question
from fairlogic.runtime.context import RunContext
from fairlogic.runtime.interrupts import until_ctrl_c
from fairlogic.runtime.workers import Workers

_ROUND_QUERIES = 2_000_000
_ROUND_SECONDS = 10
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
    """What a search found. `verifications` are the rows sent besides `queries`, to verify the finds."""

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
    limits: SearchLimits,
    seed: int | list[int],
    walkers: int | None = None,
    tuning: Tuning | None = None,
) -> SearchOutcome:
    """Run one method in this process. An interrupt ends it, and keeps the finds so far."""
    rng = np.random.default_rng(seed)
    start = time.monotonic()
    prober = Prober(question, limits, rng, tuning)
    with until_ctrl_c() as ending, suppress(LimitReached):
        METHODS[method](prober, real[rng.permutation(len(real))], walkers)
    with until_ctrl_c():
        prober.verify()
    return _outcome(prober, start, ending.is_interrupted)


def spread_search(
    question: Question,
    method: str,
    real: Points,
    limits: SearchLimits,
    seed: int,
    workers: Workers,
    tuning: Tuning,
) -> SearchOutcome:
    """Run one method on all the workers, in rounds, each from its own seed. Merge their distinct finds."""
    if workers.executor is None:
        return run_search(question, method, real, limits, seed, tuning=tuning)
    # This prober asks nothing: it holds the finds and the counts of all the workers.
    merged = Prober(question, limits, np.random.default_rng(seed))
    start = time.monotonic()
    run_share = partial(_run_share, question, method, real, tuning)
    seen = merged.new_filter()
    with until_ctrl_c() as ending:
        for first_stream in count(0, workers.count):
            shares = _next_shares(merged, workers.count, seed, first_stream)
            if not shares:
                break
            queries_before = merged.queries
            for result in workers.map(run_share, shares):
                new = result.pairs[seen.add(result.pairs[:, : len(question.space.names)])]
                merged.pairs_found.add(new[: int(min(len(new), limits.finds - merged.pairs_found.count))])
                merged.queries += result.queries
                merged.verifications += result.verifications
                merged.unconfirmed += result.unconfirmed
            limits.context.progress(
                f"searching: {merged.pairs_found.count:,} found in {merged.queries:,} queries"
            )
            domain_queries = question.space.size(merged.others) * len(merged.alternatives)
            if domain_queries <= shares[0].queries or merged.queries == queries_before:
                break
    return _outcome(merged, start, ending.is_interrupted)


@dataclass(frozen=True)
class _Share:
    """One worker's limits for one round."""

    queries: float
    finds: float
    seconds: float
    seed: list[int]


@dataclass(frozen=True, eq=False)
class _ShareOutcome:
    """A `SearchOutcome` that can be sent between processes."""

    pairs: Points
    queries: int
    verifications: int
    unconfirmed: int


def _next_shares(merged: Prober, workers: int, seed: int, first_stream: int) -> list[_Share]:
    """The work of the next round, or none if a limit is reached."""
    limits = merged.limits
    queries_left = limits.queries - merged.queries
    finds_left = limits.finds - merged.pairs_found.count
    seconds = min(limits.context.seconds_left, _ROUND_SECONDS)
    # As in one process, the first batch is asked even if no time is left.
    if queries_left < 1 or finds_left < 1 or (first_stream and not seconds):
        return []
    if not limits.context.is_timed:
        seconds = math.inf
    busy_workers = min(workers, queries_left)
    queries_each = min(queries_left, _ROUND_QUERIES * busy_workers) // busy_workers
    return [
        _Share(queries=queries_each, finds=finds_left, seconds=seconds, seed=[seed, first_stream + worker])
        for worker in range(int(busy_workers))
    ]


def _run_share(question: Question, method: str, real: Points, tuning: Tuning, share: _Share) -> _ShareOutcome:
    limits = SearchLimits(
        queries=share.queries, finds=share.finds, context=RunContext().within(share.seconds)
    )
    outcome = run_search(question, method, real, limits, share.seed, tuning=tuning)
    return _ShareOutcome(
        pairs=np.vstack(list(outcome.pairs_found.chunks())),
        queries=outcome.queries,
        verifications=outcome.verifications,
        unconfirmed=outcome.unconfirmed,
    )


def _outcome(prober: Prober, start: float, is_interrupted: bool) -> SearchOutcome:
    return SearchOutcome(
        pairs_found=prober.pairs_found,
        queries=prober.queries,
        verifications=prober.verifications,
        unconfirmed=prober.unconfirmed,
        seconds=time.monotonic() - start,
        is_interrupted=is_interrupted,
    )
