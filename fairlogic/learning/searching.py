"""Runs the searches of `learn` within their budgets, and orders what they found for validation."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import count

import numpy as np
from threadpoolctl import threadpool_limits

from fairlogic.learning.search.greedy import (
    prune,
    search_greedily,
    search_randomly,
    seed_greedily,
    without_weakest,
)
from fairlogic.learning.search.rule_space import Clauses, RuleSpace, Scored
from fairlogic.learning.search.state import Search
from fairlogic.learning.search.table_space import TableSpace
from fairlogic.learning.training_tasks import TrainingTask
from fairlogic.options import LearnOptions
from fairlogic.runtime.context import RunContext, SpentError
from fairlogic.runtime.interrupts import STOP_REQUEST, until_ctrl_c

# In standard errors on the searched rows. Each later one is tried only if the last fails when judged.
MARGINS = (1.25, 2.0, 0.0, 3.0, 5.0)
# Annealing fits the searched rows more closely, and so needs wider ones.
_ANNEALED_MARGINS = (2.5, 3.5, 5.0)
_FINALISTS = 20
_TRIED_PER_MARGIN = 3


def usual_evaluations(task: TrainingTask) -> int:
    """How many lists a search scores if it is given no budget."""
    return min(max(2 * task.searched, 100), 6000) if isinstance(task.space, TableSpace) else 400


def searched(space: RuleSpace, task: TrainingTask, context: RunContext, options: LearnOptions) -> Search:
    """A search by the chosen method. Ctrl-C, like the time limit, ends it and keeps its best."""
    usual = usual_evaluations(task)
    most = math.inf if context.is_timed else usual
    if options.evaluations is not None:
        most = options.evaluations
    # A table's first list is quick, and is finished whatever happens, so that there is something to keep.
    is_table = isinstance(space, TableSpace)
    search = Search(
        space=space,
        most_evaluations=most,
        patience=math.inf if options.evaluations else usual / 2,
        context=context.untimed() if is_table else context,
        heeds_ctrl_c=not is_table,
    )
    # The products here are tiny, so BLAS's threads would only wait for one another.
    with until_ctrl_c(), suppress(SpentError), threadpool_limits(1, "blas"):
        seed_greedily(search)
        search.context = context
        search.heeds_ctrl_c = True
        _continue_search(search, options, context.seed)
    return search


def _continue_search(search: Search, options: LearnOptions, seed: int) -> None:
    """Go on by the chosen method until the budget is spent."""
    if options.method == "greedy":
        search_greedily(search)
    elif options.method == "random":
        search_randomly(search, np.random.default_rng(seed))
    else:
        from fairlogic.learning.search.actor_critic import search_by_actor_critic

        search_by_actor_critic(search, seed, options.workers)


def selected_forward(space: RuleSpace, width: int = 1) -> Search:
    """A list that is grown one rule at a time, and is not revised."""
    search = Search(space, math.inf, math.inf, RunContext(), heeds_ctrl_c=False)
    with threadpool_limits(1, "blas"):
        seed_greedily(search, width)
    return search


def polished(space: RuleSpace, clauses: Clauses, evaluations: int) -> Search:
    """A short greedy search from these clauses."""
    search = Search(space, math.inf, math.inf, RunContext(), heeds_ctrl_c=False)
    with suppress(SpentError), threadpool_limits(1, "blas"):
        search.score(clauses)
        search.heeds_ctrl_c = True
        search.most_evaluations = search.evaluations + evaluations
        search_greedily(search)
    return search


def is_annealed(space: RuleSpace) -> bool:
    """Whether the search of this space is followed by annealing."""
    return isinstance(space, TableSpace) and space.suits_annealing


def annealed_finalists(
    search: Search, task: TrainingTask, context: RunContext, moves: float
) -> Iterator[tuple[RuleSpace, Scored]]:
    """The best list, annealed under one margin after another. With infinite `moves`, the clock ends each."""
    scored = search.best
    # The later runs only adjust the first one's result.
    for margin, heat, share in zip(_ANNEALED_MARGINS, (1.0, 0.3, 0.3), (0.8, 0.1, 0.1), strict=True):
        space = task.space.with_margin(margin)
        if not isinstance(space, TableSpace) or not moves or STOP_REQUEST.is_set():
            return
        seconds = (0.75 if heat == 1 else 0.3) * context.seconds_left
        with threadpool_limits(1, "blas"):
            scored = space.annealed(
                scored, _cooling(heat, share * moves, context.within(seconds)), context.seed
            )
        yield space, scored


def _cooling(heat: float, moves: float, context: RunContext) -> Iterator[float]:
    """A heat for each move. It falls to 0 as the moves or the time are used up."""
    seconds = context.seconds_left
    for move in count():
        time_left = context.seconds_left / (seconds or 1) if context.is_timed else 1
        left = min(1 - move / moves, time_left)
        if left <= 0 or STOP_REQUEST.is_set():
            return
        if not move % 500:
            context.progress(f"annealing the points: {1 - left:.0%}")
        yield heat * left


def finalists(search: Search, task: TrainingTask) -> Iterator[tuple[RuleSpace, Scored]]:
    """The best lists; the same under other margins; then ever shorter ones, down to the prior alone."""
    space = search.space
    best = [prune(search.space, search.best), *search.finalists(_FINALISTS)]
    for margin in MARGINS:
        if margin != MARGINS[0]:
            space = task.space.with_margin(margin)
            best = sorted((space.score(scored.clauses) for scored in best), key=lambda scored: -scored.reward)
        yield from (
            (space, scored) for scored in list({s.clauses: s for s in best}.values())[:_TRIED_PER_MARGIN]
        )
    space = search.space
    scored = search.best
    while scored.clauses:
        scored = without_weakest(space, scored)
        yield space, scored
