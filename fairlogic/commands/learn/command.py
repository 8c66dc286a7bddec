"""`learn`: from a policy and labelled data to a short rule file."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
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
from fairlogic.language.diagnostics import Diagnostic, error, missing_package, warning
from fairlogic.language.program import Program
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request, unused
from fairlogic.render.plots import check_plot
from fairlogic.results.base import RowCounts
from fairlogic.results.learn import LearnResult
from fairlogic.runtime.context import RunContext, SpentError
from fairlogic.structure.constraints import HALF
from fairlogic.structure.islands import continue_search, search_on_islands
from fairlogic.structure.rule_space import Clauses, RuleSpace, Scored
from fairlogic.structure.search import (
    Search,
    prune,
    search_greedily,
    seed_greedily,
    without_weakest,
)
from fairlogic.structure.table_space import MAX_RULES
from fairlogic.subgroups.finder import SubgroupFinder

METHODS = ("actor-critic", "greedy", "random")
# In standard errors on the searched rows. Each later one is tried only if the last fails when judged.
_MARGINS = (1.25, 2.0, 0.0, 3.0, 5.0)
_FINALISTS = 20
_TRIED_PER_MARGIN = 3
_GENERATION_ROUNDS = 4
_SUBGROUPS_PER_ROUND = 5
_POLISH = 400
_FRONTIER_STEPS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 10.0)


def learn_rules(program: Program, request: Request, out: Path | None, options: LearnOptions) -> LearnResult:
    """Search for a rule list, validate the best on held-out rows, and write it as a rule file."""
    options = replace(options, method=options.method or METHODS[0])
    _check_options(options)
    loaded = bind_lines(_open(program, request))
    search, validator = _search_under_policy(loaded, request, options)
    task = validator.task
    request.context.progress("judging the best rule lists")
    chosen, tried = _choose(search, validator)
    notes = [*loaded.warnings, *task.warnings, *_warnings(chosen, options)]

    text = learned_text(program, request, out, chosen, task, options.joint, tried)
    writers = {out: text_writer(text)} if out else {}
    points = []
    if options.frontier:
        points = [chosen, *_frontier(search, task, validator)]
        writers |= frontier_writers(points, options.frontier)
    write_files(writers, request.input_files(program))
    figures = {"method": options.method, "evaluated": search.evaluations, "reward": search.best.reward}
    held_out = {"rows": len(task.held_out.values) * task.is_split, "tried": tried, **chosen.figures}
    return LearnResult(
        counts=RowCounts.of(loaded.rows),
        warnings=notes,
        converged=chosen.converged,
        findings=chosen.findings,
        text=text,
        rules=chosen.rules,
        figures={**figures, "held_out": held_out, "frontier": [point.to_dict() for point in points]},
        headline=headline(chosen, task),
        files=list(writers),
    )


def _search_under_policy(
    loaded: LoadedPolicy, request: Request, options: LearnOptions
) -> tuple[Search, Validator]:
    """Search, adding a constraint for each subgroup that the best list so far treats badly."""
    seed = request.context.seed
    generator = ConstraintGenerator(loaded.lines, SubgroupFinder(RunContext(seed=seed), _SUBGROUPS_PER_ROUND))
    rounds = _GENERATION_ROUNDS if generator.is_needed else 0

    def prepare() -> tuple[Validator, RuleSpace]:
        task = prepare_task(loaded, generator.lines, options.max_rules, options.joint, seed)
        validator = Validator(
            loaded=loaded, lines=loaded.lines, task=task, request=request, joint=options.joint
        )
        return validator, task.space.with_margin(_MARGINS[0] if task.is_split else 0.0)

    def add_violators(search: Search) -> bool:
        return generator.add_violators(validator.scored(search.space.rules(search.best)))

    # Subgroups that a quick list treats badly steer the main search.
    validator, space = prepare()
    for _ in range(rounds):
        if not add_violators(_polished(space, (), 0)):
            break
        validator, space = prepare()
    search = _searched(space, validator.task, request, options, is_relational=loaded.relations is not None)
    # Any that its result treats badly get a short search more.
    for _ in range(rounds):
        if not add_violators(search):
            break
        validator, space = prepare()
        spent = search.evaluations
        search = _polished(space, search.best.clauses, min(spent, _POLISH))
        search.evaluations += spent
    return search, validator


def _choose(search: Search, validator: Validator) -> tuple[Candidate, int]:
    """The first finalist that passes, or else the nearest; and how many were tried."""
    candidates = []
    for space, scored in _finalists(search, validator.task):
        candidates.append(validator.validate(space.rules(scored)))
        if candidates[-1].verdict == "pass":
            break
    verdicts = ("pass", "inconclusive", "fail")
    chosen = min(candidates, key=lambda candidate: (verdicts.index(candidate.verdict), candidate.shortfall))
    return chosen, len(candidates)


def _warnings(chosen: Candidate, options: LearnOptions) -> Iterator[Diagnostic]:
    if options.workers != LearnOptions.workers and options.method != METHODS[0]:
        yield unused("--workers", f"only the method {METHODS[0]} has workers")
    if chosen.is_constant:
        reason = "nothing predicts better"
        if chosen.findings:
            reason = "no other rule list was found that meets the policy"
        yield warning(f"the learned rules are constant, giving every row the same decision: {reason}")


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
    most: float = usual
    context = request.context.within(left)
    if not math.isinf(left):
        most = math.inf
        # Judging the finalists takes time too.
        context = request.context.within(0.9 * left - min(2, left / 5))
    if options.evaluations is not None:
        most = options.evaluations
    # A table's first list is quick, and is finished even if compiling has used up the time.
    seeding = context if is_relational else context.untimed()
    search = Search(space, most, math.inf if options.evaluations else usual / 2, seeding)
    # The products here are tiny, so BLAS's threads would only wait for one another.
    with suppress(SpentError, KeyboardInterrupt), threadpool_limits(1, "blas"):
        seed_greedily(search)
        search.context = context
        if request.context.workers.executor is None:
            continue_search(search, options.method, options.workers, request.context.seed)
        else:
            search_on_islands(search, options.method, options.workers, request.context)
    return search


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
    space = search.space
    best = [prune(search.space, search.best), *search.finalists(_FINALISTS)]
    for margin in _MARGINS:
        if margin != _MARGINS[0]:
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


def _frontier(search: Search, task: TrainingTask, validator: Validator) -> Iterator[Candidate]:
    """Short searches with the bounds eased, step by step, to where the truth itself would meet them."""
    best = search.best
    for step in _FRONTIER_STEPS:
        space = task.space.with_margin(0, step * max(task.truth_excess, 0.05))
        eased = _polished(space, best.clauses, min(search.evaluations, _POLISH))
        last = best
        best = prune(space, eased.best)
        if best.clauses != last.clauses or not np.allclose(best.weights, last.weights):
            yield validator.validate(space.rules(best))
