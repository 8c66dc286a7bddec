"""`verify`: prove where a tree ensemble's decision does not depend on the sensitive attributes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from fairlogic.evaluation.agreement import check_covers_no_case
from fairlogic.evaluation.dependence import Probe, sensitive_dependence
from fairlogic.evaluation.proof_models import ProofModel, read_model
from fairlogic.evaluation.requirements import bind_lines
from fairlogic.evaluation.tree_prover import TreeProver
from fairlogic.individuals.dependence import dependence
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError, error, warning
from fairlogic.language.printer import show
from fairlogic.language.program import Program
from fairlogic.loading.loaded_policy import LoadedPolicy, load_policy, with_model
from fairlogic.loading.request import Request
from fairlogic.predictors.adapters import adapt
from fairlogic.predictors.ensembles.libraries import hard_voting
from fairlogic.predictors.ensembles.neutral import Obligation, Unreadable
from fairlogic.proofs.checker import Checker, Rejected
from fairlogic.results.base import RowCounts
from fairlogic.results.verify import Proved, VerifyResult
from fairlogic.runtime.arrays import Flags, Floats
from fairlogic.runtime.context import RunContext
from fairlogic.runtime.workers import Workers
from fairlogic.trees.complete import proved, synthesise
from fairlogic.trees.conditions import Condition, Ranks
from fairlogic.trees.covering import Cover
from fairlogic.trees.oracle import Oracle

_USUAL_SECONDS = 30


@dataclass(frozen=True)
class Verifying:
    top: int = 20
    max_length: int = 12
    method: str = "cover"
    attributes: Sequence[str] = ()
    hard_voting: bool = False


def verify(program: Program, request: Request, asked: Verifying) -> VerifyResult:
    if asked.top < 0 or asked.max_length < 1 or asked.method not in ("cover", "complete"):
        raise error("`top` is 0 or more, `max_length` is 1 or more, and `method` is cover or complete")
    loaded = load_policy(program, request)
    bind_lines(loaded)
    try:
        if asked.hard_voting:
            model = loaded.under_test
            voting = model.with_predictor(adapt(hard_voting(model.predictor.model), model.predictor.name))
            loaded = with_model(loaded, voting, request.context)
        return verified(loaded, request.context, asked, request.context.workers)
    except Unreadable as part:
        raise unreadable(part) from None


def unreadable(part: Unreadable) -> InputError:
    return error(
        f"`verify` cannot read {part}",
        hint="it reads tree ensembles and rules; `fairlogic search` tests any model",
    )


def verified(
    loaded: LoadedPolicy,
    context: RunContext,
    asked: Verifying,
    workers: Workers,
    reading: ProofModel | None = None,
) -> VerifyResult:
    """Raises `Unreadable`."""
    allowed = context.seconds_left if context.is_timed else _USUAL_SECONDS
    probe, context = Probe.of(sensitive_dependence(loaded, asked.attributes), loaded), context.within(allowed)
    reading = reading or read_model(loaded, probe.attributes, probe.attributes)
    weights = loaded.rows.weights()
    notes = [*loaded.diagnostics, *probe.notes]
    result = VerifyResult(
        RowCounts.of(loaded.rows), notes, True, probe.node, "pass", reading.formulas(), asked.method
    )
    result = replace(result, inputs=loaded.model_inputs)
    if not probe.attributes:
        return replace(result, conditions=[Proved(sx.TRUE, 1.0, 1.0, None)])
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
    prover = TreeProver(loaded, reading, obligation, context, sx.Not(probe.node))
    settled = prover.settle(share=0.25)
    rows = loaded.rows.table.columns(reading.domain.columns)
    ranks = Ranks(prover.oracle, rows, weights, reading.has(rows, probe.attributes))
    share = partial(_share, weights)
    result = replace(
        result,
        outcome=settled.verdict,
        reason=settled.reason,
        counterexamples=settled.counterexamples,
        ceiling=ceiling,
    )
    if settled.verdict == "inconclusive" and (is_case & ranks.is_inside).any():
        result = replace(result, outcome="fail", reason=None)
    found, accept = list[Condition](), _Acceptance(reading, obligation)
    if settled.proof is not None:
        found = [Condition(sx.TRUE, ranks.is_inside, settled.proof)]
    elif not prover.oracle.compiled.is_too_large and asked.top:
        try:
            if asked.method == "cover" and workers.executor:
                work = partial(_cover, accept, rows, weights, is_case, asked, context.seconds_left)
                seeds = range(loaded.context.seed, loaded.context.seed + workers.count)
                found = _best_of(list(workers.map(work, seeds)), asked.top, weights)
            elif asked.method == "cover":
                Cover(ranks, is_case, asked.max_length).extend(found, asked.top, accept)
            else:
                synthesis = synthesise(ranks, asked.max_length)
                scores = {"d": share(synthesis.unstable), "d_tilde": 1 - share(synthesis.fair)}
                counts = {"boxes": synthesis.boxes, "synthesised": len(synthesis.conditions)}
                result = replace(result, scores={**scores, **counts, "complete": synthesis.is_complete})
                found.extend(islice(proved(ranks, synthesis, accept), asked.top))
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


def _ranked(found: list[Condition], weights: Floats) -> tuple[list[Proved], float]:
    """The widest first, each with what it adds to those before; and what all cover together."""
    share, covered, shown = partial(_share, weights), np.zeros(len(weights), bool), []
    for own in sorted(found, key=lambda own: -share(own.covers)):
        shown.append(Proved(own.formula, share(own.covers), share(own.covers & ~covered), own.proof))
        covered |= own.covers
    return shown, share(covered)


def _cover(
    accept: _Acceptance,
    rows: pl.DataFrame,
    weights: Floats,
    is_case: Flags,
    asked: Verifying,
    seconds: float,
    seed: int,
) -> list[Condition]:
    """One worker's."""
    oracle, found = (
        Oracle(accept.reading.ensemble, accept.obligation, RunContext().within(seconds), seed),
        list[Condition](),
    )
    ranks = Ranks(oracle, rows, weights, accept.reading.has(rows, accept.obligation.changed))
    Cover(ranks, is_case, asked.max_length).extend(found, asked.top, accept)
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
