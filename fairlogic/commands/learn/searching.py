"""Runs the searches of `learn` within their budgets, and orders what they found for validation."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress

from threadpoolctl import threadpool_limits

from fairlogic.commands.learn.training_tasks import TrainingTask
from fairlogic.commands.options import LearnOptions
from fairlogic.runtime.context import RunContext, SpentError
from fairlogic.structure.islands import continue_search, search_on_islands
from fairlogic.structure.rule_space import Clauses, RuleSpace, Scored
from fairlogic.structure.search import Search, prune, search_greedily, seed_greedily, without_weakest
from fairlogic.structure.table_space import TableSpace

# In standard errors on the searched rows. Each later one is tried only if the last fails when judged.
MARGINS = (1.25, 2.0, 0.0, 3.0, 5.0)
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
    with suppress(SpentError, KeyboardInterrupt), threadpool_limits(1, "blas"):
        seed_greedily(search)
        search.context = context
        search.heeds_ctrl_c = True
        if context.workers.executor is None:
            continue_search(search, options.method, options.workers, context.seed)
        else:
            search_on_islands(search, options.method, options.workers, context)
    return search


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
