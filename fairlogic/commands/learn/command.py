"""`learn`: from a policy and labelled data to a short rule file."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from fairlogic.commands.learn.frontier import frontier_writers
from fairlogic.commands.learn.learned_text import headline, learned_text
from fairlogic.commands.learn.training_tasks import TrainingTask, prepare_task
from fairlogic.commands.learn.validation import Candidate, Validator
from fairlogic.commands.options import LearnOptions
from fairlogic.data.output import text_writer, write_files
from fairlogic.evaluation.binding import bind_lines
from fairlogic.evaluation.constraint_generation import ConstraintGenerator
from fairlogic.hlmrf.threshold import score_threshold
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error, missing_package, warning
from fairlogic.language.program import Program
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request, unused
from fairlogic.render.plots import check_plot
from fairlogic.results.base import RowCounts
from fairlogic.results.learn import LearnResult
from fairlogic.runtime.context import RunContext
from fairlogic.structure.constraints import HALF
from fairlogic.structure.rule_space import Clauses, RuleSpace, Scored
from fairlogic.structure.search import (
    Search,
    SpentError,
    prune,
    search_greedily,
    search_randomly,
    seed_greedily,
    without_weakest,
)
from fairlogic.structure.table_space import MAX_RULES
from fairlogic.subgroups.finder import SubgroupFinder

METHODS = ("actor-critic", "greedy", "random")
# In standard errors on the searched rows. Each later one is tried only if the last fails when judged.
_MARGINS = (1.25, 2.0, 0.0, 3.0, 5.0)
_FINALISTS, _TRIED_PER_MARGIN = 20, 3
_WATCH_ROUNDS, _WATCHED_PER_ROUND, _POLISH = 4, 5, 400
_FRONTIER_STEPS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 10.0)


_MEETINGS = 3


def learn_rules(program: Program, request: Request, out: Path | None, options: LearnOptions) -> LearnResult:
    options = replace(options, method=options.method or METHODS[0])
    _check_options(options)
    loaded = bind_lines(_open(program, request))
    lines = loaded.lines
    generator = ConstraintGenerator(
        lines, SubgroupFinder(RunContext(seed=request.context.seed), _WATCHED_PER_ROUND)
    )

    def prepared() -> tuple[Validator, RuleSpace]:
        task = prepare_task(loaded, generator.lines, options.max_rules, options.joint, request.context.seed)
        return Validator(loaded, lines, task, request, options.joint), task.space.with_margin(
            _MARGINS[0] * task.is_split
        )

    def is_caught(search: Search) -> bool:
        return generator.add_violators(validator.scored(search.space.rules(search.best)))

    # Subgroups that a quick list treats badly steer the search; any that its result does, a short second one.
    validator, space = prepared()
    for _ in range(_WATCH_ROUNDS * generator.is_needed):
        if not is_caught(_polished(space, (), 0)):
            break
        validator, space = prepared()
    search = _searched(space, validator.task, request, options, is_relational=loaded.relations is not None)
    for _ in range(_WATCH_ROUNDS * generator.is_needed):
        if not is_caught(search):
            break
        (validator, space), spent = prepared(), search.evaluations
        search = _polished(space, search.best.clauses, min(spent, _POLISH))
        search.evaluations += spent
    task = validator.task

    request.context.progress("judging the best rule lists")
    candidates: list[Candidate] = []
    for found, scored in _finalists(search, task):
        candidates.append(validator.validate(found.rules(scored)))
        if candidates[-1].verdict == "pass":
            break
    chosen = min(
        candidates,
        key=lambda candidate: (
            ("pass", "inconclusive", "fail").index(candidate.verdict),
            candidate.shortfall,
        ),
    )
    notes = [*loaded.warnings, *task.warnings]
    if options.workers != LearnOptions.workers and options.method != METHODS[0]:
        notes.append(unused("--workers", f"only the method {METHODS[0]} has workers"))
    if chosen.is_constant:
        reason = (
            "no other rule list was found that meets the policy"
            if chosen.findings
            else "nothing predicts better"
        )
        notes.append(warning(f"the learned rules are constant, giving every row the same decision: {reason}"))

    text = learned_text(program, request, out, chosen, task, options.joint, len(candidates))
    writers = {out: text_writer(text)} if out else {}
    points = [chosen, *_frontier(search, task, validator)] if options.frontier else []
    writers |= frontier_writers(points, options.frontier) if options.frontier else {}
    write_files(writers, request.input_files(program))
    figures = {"method": options.method, "evaluated": search.evaluations, "reward": search.best.reward}
    held_out = {"rows": len(task.held_out.values) * task.is_split, "tried": len(candidates), **chosen.figures}
    return LearnResult(
        RowCounts.of(loaded.rows),
        notes,
        chosen.converged,
        chosen.findings,
        text=text,
        rules=chosen.rules,
        figures={**figures, "held_out": held_out, "frontier": [point.to_dict() for point in points]},
        headline=headline(chosen, task),
        files=list(writers),
    )


def _check_options(options: LearnOptions) -> None:
    if options.method not in METHODS:
        raise error(f"unknown method `{options.method}`", hint=f"choose {', '.join(METHODS)}")
    if not 1 <= options.max_rules <= MAX_RULES or options.workers < 1 or (options.evaluations or 0) < 0:
        raise error(
            f"`max_rules` is from 1 to {MAX_RULES}, `workers` at least 1, and `evaluations` at least 0"
        )
    if options.frontier and options.joint:
        raise error("the frontier is drawn for the rules alone, not with --joint")
    check_plot(options.frontier)
    if options.method == METHODS[0] and find_spec("torch") is None:
        raise missing_package("torch", "learn", otherwise="; or use --method greedy")


def _open(program: Program, request: Request) -> LoadedPolicy:
    """The file's own weighted rules and model give way to what is learned; its hard rules stay."""
    replaced = [
        found
        for found in program.statements
        if isinstance(found, st.Model) or (isinstance(found, st.Rule) and found.weight)
    ]
    kept = [found for found in program.statements if found not in replaced]
    placeholder = [] if program.predicates else [st.Rule(sx.Name("score"), sx.number(1))]
    loaded = load_policy(
        replace(program, statements=(*kept, *placeholder), written=tuple(kept)), request, split="learn"
    )
    if replaced:
        note = warning(
            "the learned rules replace this file's own", replaced[0].span, "--weights-only keeps them"
        )
        loaded = loaded.noting([note])
    if loaded.rules is None or not loaded.has_model:
        raise error(
            "there is no `score` with targets to learn", hint="name it, as in   let score = Accept(P)"
        )
    decision = loaded.decision
    if decision and (
        score_threshold(decision) != HALF or decision != loaded.vocabulary.special_names.outputs["decision"]
    ):
        let = program.definitions.get(("decision", 0))
        raise error(
            "learned rules decide by `score >= 0.5`", let.span if let else None, "remove this definition"
        )
    return loaded


def _searched(
    space: RuleSpace, task: TrainingTask, request: Request, options: LearnOptions, is_relational: bool
) -> Search:
    """Ctrl-C, like the time limit, ends the search and keeps its best."""
    usual = 400 if is_relational else min(max(2 * task.searched, 100), 6000)
    left = request.context.seconds_left
    most = options.evaluations if options.evaluations is not None else usual if math.isinf(left) else math.inf
    # Judging the finalists takes time too.
    context = request.context.within(left if math.isinf(left) else 0.9 * left - min(2, left / 5))
    # A table's first list is quick, and is finished even if compiling has used up the time.
    seeding = context if is_relational else context.untimed()
    search = Search(space, most, math.inf if options.evaluations else usual / 2, seeding)
    # The products here are tiny, so BLAS's threads would only wait for one another.
    with suppress(SpentError, KeyboardInterrupt), threadpool_limits(1, "blas"):
        seed_greedily(search)
        search.context = context
        if request.context.workers.executor is None:
            _go_on(search, options, request.context.seed)
        else:
            _go_on_apart(search, options, request)
    return search


def _go_on(search: Search, options: LearnOptions, seed: int) -> None:
    if options.method == "greedy":
        search_greedily(search)
    elif options.method == "random":
        search_randomly(search, np.random.default_rng(seed))
    else:
        from fairlogic.structure.actor_critic import search_by_actor_critic

        search_by_actor_critic(search, seed, options.workers)


def _go_on_apart(search: Search, options: LearnOptions, request: Request) -> None:
    """Each of a cluster's workers goes on from the best list so far.

    They compare their results a few times.
    """
    workers, left = request.context.workers, search.context
    for turn in range(_MEETINGS):
        share = (search.most_evaluations - search.evaluations) / (_MEETINGS - turn) / workers.count
        work = partial(
            _island,
            search.space,
            search.best.clauses,
            options,
            share,
            search.patience,
            left.seconds_left / (_MEETINGS - turn),
        )
        seeds = [
            (request.context.seed * _MEETINGS + turn) * workers.count + own for own in range(workers.count)
        ]
        for finalists, evaluations in workers.map(work, seeds):
            search.evaluations += evaluations
            search.seen |= {clauses: search.space.score(clauses) for clauses in finalists}
        search.best = search.current = search.finalists(1)[0]
        left.progress(f"searching: {search.evaluations:,} rule lists, best reward {search.best.reward:.2f}")


def _island(
    space: RuleSpace,
    start: Clauses,
    options: LearnOptions,
    evaluations: float,
    patience: float,
    seconds: float,
    seed: int,
) -> tuple[list[Clauses], int]:
    search = Search(space, evaluations, patience, RunContext().within(seconds))
    with suppress(SpentError), threadpool_limits(1, "blas"):
        search.current = search.score(start)
        _go_on(search, options, seed)
    return [found.clauses for found in search.finalists(10)], search.evaluations


def _polished(space: RuleSpace, clauses: Clauses, evaluations: int) -> Search:
    """A short greedy search from these clauses, or from a first greedy list."""
    search = Search(space, math.inf, math.inf, RunContext())
    with suppress(SpentError), threadpool_limits(1, "blas"):
        if clauses:
            search.score(clauses)
        else:
            seed_greedily(search)
        search.most_evaluations = search.evaluations + evaluations
        search_greedily(search)
    return search


def _finalists(search: Search, task: TrainingTask) -> Iterator[tuple[RuleSpace, Scored]]:
    """The best lists; the same under other margins; then ever shorter ones, down to the prior alone."""
    space, best = search.space, [prune(search.space, search.best), *search.finalists(_FINALISTS)]
    for margin in _MARGINS:
        if margin != _MARGINS[0]:
            space = task.space.with_margin(margin)
            best = sorted((space.score(scored.clauses) for scored in best), key=lambda scored: -scored.reward)
        yield from (
            (space, scored) for scored in list({s.clauses: s for s in best}.values())[:_TRIED_PER_MARGIN]
        )
    space, scored = search.space, search.best
    while scored.clauses:
        scored = without_weakest(space, scored)
        yield space, scored


def _frontier(search: Search, task: TrainingTask, validator: Validator) -> Iterator[Candidate]:
    """Short searches with the bounds eased, step by step, to where the truth itself would meet them."""
    best = search.best
    for step in _FRONTIER_STEPS:
        space = task.space.with_margin(0, step * max(task.truth_excess, 0.05))
        eased = _polished(space, best.clauses, min(search.evaluations, _POLISH))
        best, last = prune(space, eased.best), best
        if best.clauses != last.clauses or not np.allclose(best.weights, last.weights):
            yield validator.validate(space.rules(best))
