"""Runs a search here, or as islands: a search on each worker of a cluster, which meet a few times."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from fairlogic.learning.search.greedy import search_greedily, search_randomly
from fairlogic.learning.search.rule_space import Clauses, RuleSpace
from fairlogic.learning.search.state import Search
from fairlogic.runtime.context import RunContext, SpentError
from fairlogic.runtime.interrupts import STOP_REQUEST

_MEETINGS = 3


def continue_search(search: Search, method: str | None, threads: int, seed: int) -> None:
    """Go on by this method until the budget is spent. The default is the actor-critic."""
    if method == "greedy":
        search_greedily(search)
    elif method == "random":
        search_randomly(search, np.random.default_rng(seed))
    else:
        from fairlogic.learning.search.actor_critic import search_by_actor_critic

        search_by_actor_critic(search, seed, threads)


def search_on_islands(search: Search, method: str | None, threads: int, context: RunContext) -> None:
    """Let every worker go on from the best list so far, and pool their finalists at each meeting."""
    workers = context.workers
    for meeting in range(_MEETINGS):
        if STOP_REQUEST.is_set():
            return
        meetings_left = _MEETINGS - meeting
        work = partial(
            _search_island,
            space=search.space,
            start=search.best.clauses,
            method=method,
            threads=threads,
            budget=(search.most_evaluations - search.evaluations) / meetings_left / workers.count,
            patience=search.patience,
            seconds=search.context.seconds_left / meetings_left,
        )
        first_seed = (context.seed * _MEETINGS + meeting) * workers.count
        for finalists, evaluations in workers.map(work, range(first_seed, first_seed + workers.count)):
            search.evaluations += evaluations
            search.seen |= {clauses: search.space.score(clauses) for clauses in finalists}
        search.best = search.current = search.finalists(1)[0]
        search.report_progress()


def _search_island(
    seed: int,
    space: RuleSpace,
    start: Clauses,
    method: str | None,
    threads: int,
    budget: float,
    patience: float,
    seconds: float,
) -> tuple[list[Clauses], int]:
    search = Search(
        space=space, most_evaluations=budget, patience=patience, context=RunContext().within(seconds)
    )
    with suppress(SpentError), threadpool_limits(1, "blas"):
        search.current = search.score(start)
        continue_search(search, method, threads, seed)
    return [scored.clauses for scored in search.finalists(10)], search.evaluations
