"""`verify`: prove where a tree ensemble's decision does not depend on the sensitive attributes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from fairlogic.commands.options import VerifyOptions
from fairlogic.evaluation.agreement import check_covers_no_case
from fairlogic.evaluation.binding import bind_lines
from fairlogic.evaluation.dependence import Probe, sensitive_dependence
from fairlogic.evaluation.proof_models import ProofModel, read_model
from fairlogic.evaluation.provers import Decision, Proved, Refuted, Undecided
from fairlogic.evaluation.tree_search import TreeSearch
from fairlogic.individuals.dependence import dependence
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Diagnostic, InputError, error, warning
from fairlogic.language.printer import show
from fairlogic.language.program import Program
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request, unused
from fairlogic.predictors.adapters import adapt
from fairlogic.predictors.ensembles.libraries import hard_voting
from fairlogic.predictors.ensembles.neutral import Obligation, Unreadable
from fairlogic.proofs.checker import Checker, Rejected
from fairlogic.results.base import RowCounts
from fairlogic.results.verify import ProvedCondition, VerifyResult
from fairlogic.runtime.arrays import Flags, Floats
from fairlogic.runtime.context import RunContext
from fairlogic.trees.complete import Synthesis, prove_each, synthesise
from fairlogic.trees.conditions import Condition, Ranks
from fairlogic.trees.covering import Cover
from fairlogic.trees.oracle import Oracle

_USUAL_SECONDS = 30


def verify(program: Program, request: Request, options: VerifyOptions) -> VerifyResult:
    """Load the policy, and prove where its model's decision does not depend on the attributes."""
    if options.top < 0 or options.max_length < 1 or options.method not in ("cover", "complete"):
        raise error("`top` is 0 or more, `max_length` is 1 or more, and `method` is cover or complete")
    loaded = bind_lines(load_policy(program, request))
    if options.method == "complete" and request.context.workers.executor:
        loaded = loaded.noting([unused("--cluster", "the complete method runs on this machine")])
    try:
        if options.hard_voting:
            loaded = _with_hard_voting(loaded)
        return verified(loaded, options)
    except Unreadable as part:
        raise unreadable(part) from None


def unreadable(part: Unreadable) -> InputError:
    """The error for a model whose inside cannot be read."""
    return error(
        f"`verify` cannot read {part}",
        hint="it reads tree ensembles and rules; `fairlogic search` tests any model",
    )


def _with_hard_voting(loaded: LoadedPolicy) -> LoadedPolicy:
    model = loaded.require_model().model
    predictor = adapt(hard_voting(model.predictor.model), model.predictor.name)
    return loaded.with_model(model.with_predictor(predictor))


@dataclass(frozen=True, eq=False)
class _Problem:
    """What a search for conditions works from. It can be sent to another process."""

    model: ProofModel
    obligation: Obligation
    options: VerifyOptions
    rows: pl.DataFrame
    weights: Floats
    # The rows whose decision is known to depend on the attributes.
    is_case: Flags

    def ranks(self, oracle: Oracle) -> Ranks:
        is_inside = self.model.has(self.rows, self.obligation.changed)
        return Ranks(oracle, self.rows, self.weights, is_inside)


def verified(loaded: LoadedPolicy, options: VerifyOptions, reading: ProofModel | None = None) -> VerifyResult:
    """Decide the question for all inputs and, unless it is proved, find conditions under which it is.

    The policy must be bound. `reading` is its model, if that has been read already. Raises `Unreadable`.
    """
    seconds = loaded.context.seconds_left if loaded.context.is_timed else _USUAL_SECONDS
    probe = Probe.of(sensitive_dependence(loaded, options.attributes), loaded)
    context = loaded.context.within(seconds)
    model = reading or read_model(loaded, probe.attributes, probe.attributes)
    result = _passing_result(loaded, probe, model, options)
    if not probe.attributes:
        everywhere = ProvedCondition(formula=sx.TRUE, coverage=1.0, added=1.0, proof=None)
        return replace(result, conditions=[everywhere])

    weights = loaded.rows.weights()
    question, real_rows = probe.question(only_attributes=True)
    on_rows = dependence(question, real_rows, RunContext(progress=context.progress))
    result = replace(result, ceiling=1 - _share(weights, on_rows.holds | ~on_rows.is_known))
    if probe.why_vacuous:
        return replace(result, outcome="inconclusive", reason=probe.why_vacuous, coverage=0.0)

    # The ceiling is always counted in full, and must not leave the proofs without time.
    context = context.within(max(context.seconds_left, seconds / 2))
    problem = _Problem(
        model=model,
        obligation=model.steady(probe.attributes),
        options=options,
        rows=loaded.rows.table.columns(model.domain.columns),
        weights=weights,
        is_case=on_rows.holds,
    )
    search = TreeSearch(replace(loaded, context=context), model, problem.obligation, sx.Not(probe.node))
    decision = search.decide(share=0.25)
    ranks = problem.ranks(search.oracle)
    result = _with_outcome(result, decision, has_case=bool((problem.is_case & ranks.is_inside).any()))
    result, conditions = _find_conditions(result, decision, problem, ranks, loaded.context)
    check_covers_no_case([condition.covers for condition in conditions], problem.is_case, loaded.rows.table)

    warnings = [*result.warnings, *_rows_outside(ranks.is_inside, on_rows.is_known)]
    ranked, coverage = _ranked(conditions, weights)
    return replace(result, warnings=warnings, conditions=ranked, coverage=coverage)


def _passing_result(
    loaded: LoadedPolicy, probe: Probe, model: ProofModel, options: VerifyOptions
) -> VerifyResult:
    return VerifyResult(
        counts=RowCounts.of(loaded.rows),
        warnings=[*loaded.warnings, *probe.notes],
        converged=True,
        inputs=loaded.model_inputs,
        question=probe.node,
        outcome="pass",
        domain=model.formulas(),
        method=options.method,
        revealing=loaded.revealing_values(sx.columns_read(probe.node)),
    )


def _with_outcome(result: VerifyResult, decision: Decision, has_case: bool) -> VerifyResult:
    if isinstance(decision, Refuted):
        return replace(result, outcome="fail", counterexamples=decision.counterexamples)
    if isinstance(decision, Undecided):
        if has_case:
            # A real row settles what the search could not.
            return replace(result, outcome="fail")
        return replace(result, outcome="inconclusive", reason=decision.reason)
    return result


def _find_conditions(
    result: VerifyResult, decision: Decision, problem: _Problem, ranks: Ranks, context: RunContext
) -> tuple[VerifyResult, list[Condition]]:
    """The result with what the search has to report, and the conditions. Ctrl-C keeps those proved so far."""
    options = problem.options
    if isinstance(decision, Proved):
        return result, [Condition(formula=sx.TRUE, covers=ranks.is_inside, proof=decision.proofs[0])]
    if ranks.oracle.compiled.is_too_large or not options.top:
        return result, []
    conditions: list[Condition] = []
    accept = _Acceptance(problem)
    try:
        if options.method == "complete":
            synthesis = synthesise(ranks, options.max_length)
            result = replace(result, scores=_scores(synthesis, problem.weights))
            conditions.extend(islice(prove_each(ranks, synthesis, accept), options.top))
        elif context.workers.executor:
            work = partial(_cover_on_worker, problem, accept, ranks.oracle.context.seconds_left)
            seeds = range(context.seed, context.seed + context.workers.count)
            conditions = _best_of(list(context.workers.map(work, seeds)), options.top, problem.weights)
        else:
            Cover(ranks, problem.is_case, options.max_length).extend(conditions, options.top, accept)
    except KeyboardInterrupt:
        result = replace(result, is_interrupted=True)
    rejections = [
        warning(f"left out {formula}: the checker rejected its proof") for formula in accept.rejected
    ]
    return replace(result, warnings=[*result.warnings, *rejections]), conditions


def _scores(synthesis: Synthesis, weights: Floats) -> dict[str, float]:
    return {
        "d": _share(weights, synthesis.unstable),
        "d_tilde": 1 - _share(weights, synthesis.fair),
        "boxes": synthesis.boxes,
        "synthesised": len(synthesis.conditions),
        "complete": synthesis.is_complete,
    }


def _rows_outside(is_inside: Flags, is_known: Flags) -> list[Diagnostic]:
    """A warning about the rows that lie outside the domain of the proofs, if any do."""
    count = int((~is_inside).sum())
    if not count:
        return []
    reason = "`assume` rules out" if is_known.all() else "lack an attribute or break `assume`"
    return [warning(f"no condition covers the {count:,} rows that {reason}")]


def _share(weights: Floats, flags: Flags) -> float:
    return float(weights @ flags / (weights.sum() or 1))


def _ranked(conditions: list[Condition], weights: Floats) -> tuple[list[ProvedCondition], float]:
    """The widest first, each with what it adds to those before; and what all cover together."""
    covered = np.zeros(len(weights), bool)
    ranked = []
    for condition in sorted(conditions, key=lambda condition: -_share(weights, condition.covers)):
        ranked.append(
            ProvedCondition(
                formula=condition.formula,
                coverage=_share(weights, condition.covers),
                added=_share(weights, condition.covers & ~covered),
                proof=condition.proof,
            )
        )
        covered |= condition.covers
    return ranked, _share(weights, covered)


def _cover_on_worker(problem: _Problem, accept: _Acceptance, seconds: float, seed: int) -> list[Condition]:
    """A whole cover, from an oracle with this worker's seed."""
    oracle = Oracle(problem.model.ensemble, problem.obligation, RunContext().within(seconds), seed)
    cover = Cover(problem.ranks(oracle), problem.is_case, problem.options.max_length)
    conditions: list[Condition] = []
    cover.extend(conditions, problem.options.top, accept)
    return conditions


def _best_of(covers: list[list[Condition]], top: int, weights: Floats) -> list[Condition]:
    """The best of the workers' own covers, and of the greedy choice among all their conditions."""

    def weight(conditions: list[Condition]) -> float:
        covered = np.zeros(len(weights), bool)
        for condition in conditions:
            covered |= condition.covers
        return float(weights @ covered)

    pool = [condition for cover in covers for condition in cover]
    greedy: list[Condition] = []
    while pool and len(greedy) < top:
        best = max(pool, key=lambda condition: weight([*greedy, condition]))
        if weight([*greedy, best]) <= weight(greedy):
            break
        greedy.append(best)
    return max([greedy, *covers], key=weight)


class _Acceptance:
    """Has the checker confirm a condition as it is printed, and lists those that it rejects."""

    def __init__(self, problem: _Problem) -> None:
        self._ensemble = problem.model.ensemble
        self._obligation = problem.obligation
        self._checker: Checker | None = None
        self.rejected: list[str] = []

    def __call__(self, condition: Condition) -> bool:
        # Made on first use, since it cannot be sent to a worker.
        if self._checker is None:
            self._checker = Checker(self._ensemble, [self._obligation])
        try:
            self._checker.check(replace(self._obligation, premise=condition.formula), condition.proof)
        except Rejected:
            self.rejected.append(show(condition.formula))
            return False
        return True
