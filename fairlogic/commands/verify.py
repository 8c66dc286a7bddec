"""`verify`: prove where a tree ensemble's decision does not depend on the sensitive attributes."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from fairlogic.commands.options import VerifyOptions
from fairlogic.evaluation.agreement import check_covers_no_case
from fairlogic.evaluation.binding import bind_lines
from fairlogic.evaluation.dependence import Probe, sensitive_dependence
from fairlogic.evaluation.proof_models import ProofModel, read_model
from fairlogic.evaluation.provers import Proved, Refuted, Undecided
from fairlogic.evaluation.tree_search import TreeSearch
from fairlogic.individuals.dependence import dependence
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError, error, warning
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
from fairlogic.trees.complete import proved, synthesise
from fairlogic.trees.conditions import Condition, Ranks
from fairlogic.trees.covering import Cover
from fairlogic.trees.oracle import Oracle

_USUAL_SECONDS = 30


def verify(program: Program, request: Request, options: VerifyOptions) -> VerifyResult:
    if options.top < 0 or options.max_length < 1 or options.method not in ("cover", "complete"):
        raise error("`top` is 0 or more, `max_length` is 1 or more, and `method` is cover or complete")
    loaded = bind_lines(load_policy(program, request))
    if options.method == "complete" and request.context.workers.executor:
        loaded = loaded.noting([unused("--cluster", "the complete method runs on this machine")])
    try:
        if options.hard_voting:
            model = loaded.require_model().model
            voting = model.with_predictor(adapt(hard_voting(model.predictor.model), model.predictor.name))
            loaded = loaded.with_model(voting)
        return verified(loaded, options)
    except Unreadable as part:
        raise unreadable(part) from None


def unreadable(part: Unreadable) -> InputError:
    return error(
        f"`verify` cannot read {part}",
        hint="it reads tree ensembles and rules; `fairlogic search` tests any model",
    )


def verified(
    loaded: LoadedPolicy,
    options: VerifyOptions,
    reading: ProofModel | None = None,
) -> VerifyResult:
    """The proofs for a bound policy. Raises `Unreadable`."""
    context = loaded.context
    workers = context.workers
    allowed = context.seconds_left if context.is_timed else _USUAL_SECONDS
    probe, context = (
        Probe.of(sensitive_dependence(loaded, options.attributes), loaded),
        context.within(allowed),
    )
    reading = reading or read_model(loaded, probe.attributes, probe.attributes)
    weights = loaded.rows.weights()
    notes = [*loaded.warnings, *probe.notes]
    result = VerifyResult(
        RowCounts.of(loaded.rows), notes, True, probe.node, "pass", reading.formulas(), options.method
    )
    result = replace(result, inputs=loaded.model_inputs)
    if not probe.attributes:
        return replace(result, conditions=[ProvedCondition(sx.TRUE, 1.0, 1.0, None)])
    question, real = probe.question(only_attributes=True)
    on_rows = dependence(question, real, RunContext(progress=context.progress))
    is_case = on_rows.holds
    ceiling = 1 - _share(weights, is_case | ~on_rows.is_known)
    if probe.why_vacuous:
        return replace(
            result, outcome="inconclusive", reason=probe.why_vacuous, coverage=0.0, ceiling=ceiling
        )
    # The ceiling is always counted in full, and must not leave the proofs without time.
    context = context.within(max(context.seconds_left, allowed / 2))
    obligation = reading.steady(probe.attributes)
    prover = TreeSearch(replace(loaded, context=context), reading, obligation, sx.Not(probe.node))
    decision = prover.decide(share=0.25)
    rows = loaded.rows.table.columns(reading.domain.columns)
    ranks = Ranks(prover.oracle, rows, weights, reading.has(rows, probe.attributes))
    share = partial(_share, weights)
    result = replace(result, ceiling=ceiling)
    if isinstance(decision, Refuted):
        result = replace(result, outcome="fail", counterexamples=decision.counterexamples)
    elif isinstance(decision, Undecided) and (is_case & ranks.is_inside).any():
        result = replace(result, outcome="fail")
    elif isinstance(decision, Undecided):
        result = replace(result, outcome="inconclusive", reason=decision.reason)
    found, accept = list[Condition](), _Acceptance(reading, obligation)
    if isinstance(decision, Proved):
        found = [Condition(sx.TRUE, ranks.is_inside, decision.proofs[0])]
    elif not prover.oracle.compiled.is_too_large and options.top:
        try:
            if options.method == "cover" and workers.executor:
                work = partial(_cover, accept, rows, weights, is_case, options, context.seconds_left)
                seeds = range(loaded.context.seed, loaded.context.seed + workers.count)
                found = _best_of(list(workers.map(work, seeds)), options.top, weights)
            elif options.method == "cover":
                Cover(ranks, is_case, options.max_length).extend(found, options.top, accept)
            else:
                synthesis = synthesise(ranks, options.max_length)
                scores = {"d": share(synthesis.unstable), "d_tilde": 1 - share(synthesis.fair)}
                counts = {"boxes": synthesis.boxes, "synthesised": len(synthesis.conditions)}
                result = replace(result, scores={**scores, **counts, "complete": synthesis.is_complete})
                found.extend(islice(proved(ranks, synthesis, accept), options.top))
        except KeyboardInterrupt:
            result = replace(result, is_interrupted=True)
    notes += [warning(f"left out {formula}: the checker rejected its proof") for formula in accept.rejected]
    if outside := int((~ranks.is_inside).sum()):
        ruled_out = "`assume` rules out" if on_rows.is_known.all() else "lack an attribute or break `assume`"
        notes.append(warning(f"no condition covers the {outside:,} rows that {ruled_out}"))
    check_covers_no_case([condition.covers for condition in found], is_case, loaded.rows.table)
    shown, coverage = _ranked(found, weights)
    return replace(result, conditions=shown, coverage=coverage)


def _share(weights: Floats, flags: Flags) -> float:
    return float(weights @ flags / (weights.sum() or 1))


def _ranked(found: list[Condition], weights: Floats) -> tuple[list[ProvedCondition], float]:
    """The widest first, each with what it adds to those before; and what all cover together."""
    share, covered, shown = partial(_share, weights), np.zeros(len(weights), bool), []
    for own in sorted(found, key=lambda own: -share(own.covers)):
        shown.append(ProvedCondition(own.formula, share(own.covers), share(own.covers & ~covered), own.proof))
        covered |= own.covers
    return shown, share(covered)


def _cover(
    accept: _Acceptance,
    rows: pl.DataFrame,
    weights: Floats,
    is_case: Flags,
    options: VerifyOptions,
    seconds: float,
    seed: int,
) -> list[Condition]:
    """One worker's."""
    oracle, found = (
        Oracle(accept.reading.ensemble, accept.obligation, RunContext().within(seconds), seed),
        list[Condition](),
    )
    ranks = Ranks(oracle, rows, weights, accept.reading.has(rows, accept.obligation.changed))
    Cover(ranks, is_case, options.max_length).extend(found, options.top, accept)
    return found


def _best_of(covers: list[list[Condition]], top: int, weights: Floats) -> list[Condition]:
    """The best of the workers' own covers, and of the greedy choice among all their conditions."""

    def weight(conditions: list[Condition]) -> float:
        return float(
            weights @ np.any([np.zeros(len(weights), bool), *(own.covers for own in conditions)], axis=0)
        )

    pool, mixed = [condition for cover in covers for condition in cover], list[Condition]()
    while (
        pool
        and len(mixed) < top
        and weight([*mixed, best := max(pool, key=lambda own: weight([*mixed, own]))]) > weight(mixed)
    ):
        mixed.append(best)
    return max([mixed, *covers], key=weight)


class _Acceptance:
    """Has the checker confirm a condition as it is printed."""

    def __init__(self, reading: ProofModel, obligation: Obligation) -> None:
        self.reading, self.obligation, self.rejected = reading, obligation, list[str]()
        self._checker: Checker | None = None

    def __call__(self, condition: Condition) -> bool:
        self._checker = self._checker or Checker(self.reading.ensemble, [self.obligation])
        try:
            self._checker.check(replace(self.obligation, premise=condition.formula), condition.proof)
        except Rejected:
            self.rejected.append(show(condition.formula))
            return False
        return True
