"""Puts what `verify` found into its result: the verdict, the coverage, the warnings and the advice."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairlogic.evaluation.dependence import Probe
from fairlogic.evaluation.proving.model import ProofModel
from fairlogic.evaluation.proving.referee import ProofOutcome, Refuted, Undecided
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, counted, diagnose, listing
from fairlogic.language.printer import column_name
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.options import VerifyOptions
from fairlogic.provers.base import USUAL_LENGTH, CoverTask
from fairlogic.results.base import RowCounts
from fairlogic.results.verify import ProvedCondition, Uncovered, VerifyResult
from fairlogic.runtime.arrays import Flags
from fairlogic.verification.lines import ProvedLine


def passing_result(
    loaded: LoadedPolicy, probe: Probe, model: ProofModel, options: VerifyOptions
) -> VerifyResult:
    """The result of a proof, as yet with no conditions."""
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


def with_outcome(
    result: VerifyResult, outcome: ProofOutcome, model: ProofModel, task: CoverTask
) -> VerifyResult:
    """The result with the verdict for all inputs."""
    if isinstance(outcome, Refuted):
        reason = model.blanks.about(outcome.counterexamples[0])
        return replace(result, outcome="fail", counterexamples=outcome.counterexamples, reason=reason)
    if isinstance(outcome, Undecided):
        if (task.is_case & task.is_inside).any():
            # A real row settles what the search could not.
            return replace(result, outcome="fail")
        return replace(result, outcome="inconclusive", reason=outcome.reason)
    return result


def cover_warnings(
    task: CoverTask, conditions: Sequence[ProvedLine], rejected: Sequence[str], is_known: Flags, is_cut: bool
) -> Iterator[Diagnostic]:
    """What the reader should know about these conditions. `rejected` are those that the checker refused."""
    for formula in rejected:
        yield diagnose(
            Code.REJECTED_PROOF, f"left out {formula}: the checker rejected its proof", condition=formula
        )
    if count := int((~task.is_inside).sum()):
        reason = "`assume` rules out" if is_known.all() else "lack an attribute or break `assume`"
        yield diagnose(
            Code.ROWS_OUTSIDE_PROOFS, f"no condition covers the {count:,} rows that {reason}", rows=count
        )
    if longer := sum(_length(own.formula) > USUAL_LENGTH for own in conditions if not task.max_length):
        message = f"short conditions ran out, so {longer} of these have more than {USUAL_LENGTH} items"
        hint = "`assume` a range for each number to shorten them, or set --max-length"
        yield diagnose(Code.LONG_CONDITIONS, message, hint=hint, conditions=longer)
    if is_cut and conditions and conditions[0].formula != sx.TRUE:
        yield diagnose(
            Code.CONDITIONS_CUT_SHORT, "the search was cut short, so another run may find other conditions"
        )


def _length(condition: sx.Expr) -> int:
    """Its items, which do not include its bands of scores, nor that a column is not blank."""
    negated = (test.operand for test in sx.conjuncts(condition) if isinstance(test, sx.Not))
    return len(sx.conjuncts(condition)) - sum(not isinstance(test, sx.InSet) for test in negated)


def why_none(model: ProofModel, task: CoverTask, is_too_large: bool, is_cut: bool) -> str:
    """Why no condition was proved, and what to do next."""
    if not task.top:
        return "none was asked for; raise --top"
    if is_too_large:
        return "the model has too many leaves; limit the depth of its trees, or use `fairlogic search`"
    if not (task.is_inside & ~task.is_case & (task.weights > 0)).any():
        return "every row flips, or lies outside the possible inputs; `fairlogic search` shows the flips"
    if is_cut:
        return "the time ran out first; allow more --seconds"
    unbounded = [
        column_name(axis.name)
        for axis in model.form.axes
        if axis.name in model.changed and axis.values is None and math.isinf(axis.high - axis.low)
    ]
    if unbounded:
        return f"{listing(unbounded)} may be changed to any number at all; state its range with `assume`"
    if task.max_length:
        return f"none of up to {counted(task.most_items, 'item')} was found; raise --max-length"
    return "none was found even around single rows; bound the inputs with `assume`, or raise --effort"


def with_conditions(
    result: VerifyResult, conditions: list[ProvedLine], task: CoverTask, is_known: Flags
) -> VerifyResult:
    """The widest first, each with what it adds to those before; and the rows that none covers."""
    covered = np.zeros(len(task.weights), bool)
    ranked = []
    for condition in sorted(conditions, key=lambda condition: -task.share(condition.covers)):
        ranked.append(
            ProvedCondition(
                formula=condition.formula,
                coverage=task.share(condition.covers),
                added=task.share(condition.covers & ~covered),
                proof=condition.proof,
                kind=condition.kind,
            )
        )
        covered |= condition.covers
    uncovered = Uncovered(
        flipping=int((~covered & task.is_case).sum()),
        not_flipping=int((~covered & ~task.is_case & is_known).sum()),
        unknown=int((~covered & ~task.is_case & ~is_known).sum()),
    )
    return replace(result, conditions=ranked, coverage=task.share(covered), uncovered=uncovered)
