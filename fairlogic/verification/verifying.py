"""Decides whether a model depends on some attributes, and proves conditions under which it does not."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from fairlogic.evaluation.dependence import Probe, sensitive_dependence
from fairlogic.evaluation.provers import ProofOutcome, Proved, Refuted, Undecided
from fairlogic.evaluation.proving.agreement import check_covers_no_case
from fairlogic.evaluation.proving.blanks import briefly_present, present
from fairlogic.evaluation.proving.model import ProofModel
from fairlogic.evaluation.proving.reading import read_model
from fairlogic.evaluation.proving.referee import Referee
from fairlogic.evaluation.spelled_inputs import aliases, several_spellings
from fairlogic.forms.conditions import Condition
from fairlogic.forms.ensembles import Ensemble
from fairlogic.forms.linear import LinearForm
from fairlogic.individuals.dependence import dependence
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, counted, diagnose, error, listing
from fairlogic.language.printer import column_name
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.options import VerifyOptions, as_list
from fairlogic.results.base import RowCounts
from fairlogic.results.verify import ProvedCondition, Uncovered, VerifyResult
from fairlogic.runtime.arrays import Flags
from fairlogic.runtime.context import RunContext
from fairlogic.verification.on_linear import OnLinear
from fairlogic.verification.on_trees import OnTrees
from fairlogic.verification.problem import USUAL_LENGTH, Acceptance, CoverProblem, Found

# The question for all inputs gets the work of about so many seconds, and at most this share of the time.
_VERDICT_SECONDS = 7.5
_VERDICT_SHARE = 0.25
_ENGINES: dict[type, type[OnTrees | OnLinear]] = {Ensemble: OnTrees, LinearForm: OnLinear}


def verified(loaded: LoadedPolicy, options: VerifyOptions, reading: ProofModel | None = None) -> VerifyResult:
    """Decide the question for all inputs and, unless it is proved, find conditions under which it is.

    The policy must be bound. `reading` is its model, if that has been read already. Raises `Unreadable`.
    """
    context = loaded.context
    seconds = context.seconds_left
    probe = Probe.of(sensitive_dependence(loaded, as_list(options.attributes)), loaded)
    model = reading or read_model(loaded, probe.attributes, probe.attributes)
    is_linear = isinstance(model.neutral, LinearForm)
    if is_linear and options.method == "complete":
        raise error(
            "the complete method is for tree ensembles, and this model is linear", hint="leave out --method"
        )
    result = _passing_result(loaded, probe, model, options)
    if not probe.attributes:
        always = ProvedCondition(formula=sx.TRUE, coverage=1.0, added=1.0, proof=None)
        return replace(result, conditions=[always])

    question, real_rows = probe.question(only_attributes=True)
    on_rows = dependence(question, real_rows, RunContext(progress=context.progress))
    rows = loaded.rows.table.columns(model.domain.columns)
    problem = CoverProblem(
        model=model,
        obligation=model.steady(probe.attributes),
        options=options,
        rows=rows,
        weights=loaded.rows.weights(),
        is_inside=model.has(rows, probe.attributes),
        is_case=on_rows.holds,
    )
    result = replace(result, ceiling=1 - problem.share(on_rows.holds | ~on_rows.is_known))
    if probe.why_vacuous:
        result = _with_outcome(result, Undecided(probe.why_vacuous), problem)
        return _with_conditions(replace(result, reason=probe.why_vacuous), [], problem, on_rows.is_known)

    # A condition on such a column would be read of both spellings, and be proved of one.
    twins = [
        axis.name
        for axis in model.neutral.axes
        if axis.values is not None and axis.name not in probe.attributes
        if any(target and text in axis.values for text, target in aliases(loaded, axis.name).items())
    ]
    # The ceiling is always counted in full, and must not leave the proofs without time.
    context = context.within(max(context.seconds_left, seconds / 2))
    # The question is first put without the blanks that no row has, since such a counterexample says more.
    unseen = [name for name in model.blanks.unseen if name not in probe.attributes]
    as_seen = replace(problem, model=model.without_blanks(unseen)) if unseen else problem
    engines = cache(lambda own: _ENGINES[type(own.model.neutral)](own, context))

    def decided(own: CoverProblem) -> ProofOutcome:
        attempt = engines(own).attempt(
            _VERDICT_SECONDS * options.effort, context.within(_VERDICT_SHARE * context.seconds_left)
        )
        return Referee(loaded, own.model, own.obligation, sx.Not(probe.node)).decision(attempt)

    decision_as_seen = decided(as_seen)
    decision = decided(problem) if unseen and not isinstance(decision_as_seen, Refuted) else decision_as_seen
    result = _with_outcome(result, decision, problem)
    # Where rows have blanks, conditions are sought among all inputs, and name only the blanks that matter.
    has_blanks = any(name not in probe.attributes for name in model.blanks.seen)
    searched = problem if has_blanks and not isinstance(decision_as_seen, Proved) else as_seen
    never_blank = unseen if searched is as_seen and not isinstance(decision, Proved) else []
    engine = engines(searched)
    found = Found()
    accept = Acceptance(problem, never_blank)
    if proved := next((own for own in (decision, decision_as_seen) if isinstance(own, Proved)), None):
        everywhere = Condition(formula=sx.TRUE, covers=problem.is_inside, proof=proved.proofs[0])
        found.conditions = [everywhere] if proved is decision or accept(everywhere) else []
        if options.method == "complete":
            outside = problem.share(~problem.is_inside)
            found.scores = {"d": outside, "d_tilde": outside, "boxes": 0, "synthesised": 1, "complete": True}
    elif options.top and not engine.is_too_large and not twins:
        try:
            engine.find_conditions(found, accept)
        except KeyboardInterrupt:
            result = replace(result, is_interrupted=True)
    check_covers_no_case(
        [condition.covers for condition in found.conditions], problem.is_case, loaded.rows.table
    )

    is_cut = result.is_interrupted or not context.seconds_left
    warnings = [*result.warnings, *_warnings(problem, found, accept, on_rows.is_known, is_cut)]
    result = replace(result, warnings=warnings, scores=found.scores)
    if not found.conditions:
        why_none = _why_none(problem, engine.is_too_large, is_cut)
        if twins:
            why_none = f"the model knows {several_spellings(loaded, twins[0])}"
        result = replace(result, why_none=why_none)
    guards = sx.conjuncts(present(never_blank))
    opening = briefly_present(never_blank, rows.filter(problem.is_inside), loaded)
    printed = []
    for condition in found.conditions:
        tests = (test for test in sx.conjuncts(accept.guarded(condition.formula)) if test not in guards)
        printed.append(replace(condition, formula=sx.all_of([opening, *tests])))
    return _with_conditions(result, printed, problem, on_rows.is_known)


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


def _with_outcome(result: VerifyResult, decision: ProofOutcome, problem: CoverProblem) -> VerifyResult:
    if isinstance(decision, Refuted):
        reason = problem.model.blanks.about(decision.counterexamples[0])
        return replace(result, outcome="fail", counterexamples=decision.counterexamples, reason=reason)
    if isinstance(decision, Undecided):
        if (problem.is_case & problem.is_inside).any():
            # A real row settles what the search could not.
            return replace(result, outcome="fail")
        return replace(result, outcome="inconclusive", reason=decision.reason)
    return result


def _warnings(
    problem: CoverProblem, found: Found, accept: Acceptance, is_known: Flags, is_cut: bool
) -> Iterator[Diagnostic]:
    for formula in accept.rejected:
        yield diagnose(
            Code.REJECTED_PROOF, f"left out {formula}: the checker rejected its proof", condition=formula
        )
    if count := int((~problem.is_inside).sum()):
        reason = "`assume` rules out" if is_known.all() else "lack an attribute or break `assume`"
        yield diagnose(
            Code.ROWS_OUTSIDE_PROOFS, f"no condition covers the {count:,} rows that {reason}", rows=count
        )
    if longer := sum(
        len(sx.conjuncts(own.formula)) > USUAL_LENGTH
        for own in found.conditions
        if not problem.options.max_length
    ):
        message = f"short conditions ran out, so {longer} of these have more than {USUAL_LENGTH} items"
        hint = "`assume` a range for each number to shorten them, or set --max-length"
        yield diagnose(Code.LONG_CONDITIONS, message, hint=hint, conditions=longer)
    if is_cut and found.conditions and found.conditions[0].formula != sx.TRUE:
        yield diagnose(
            Code.CONDITIONS_CUT_SHORT, "the search was cut short, so another run may find other conditions"
        )


def _why_none(problem: CoverProblem, is_too_large: bool, is_cut: bool) -> str:
    """Why no condition was proved, and what to do next."""
    options = problem.options
    if not options.top:
        return "none was asked for; raise --top"
    if is_too_large:
        return "the model has too many leaves; limit the depth of its trees, or use `fairlogic search`"
    if not (problem.is_inside & ~problem.is_case & (problem.weights > 0)).any():
        return "every row flips, or lies outside the possible inputs; `fairlogic search` shows the flips"
    if is_cut:
        return "the time ran out first; allow more --seconds"
    unbounded = [
        column_name(axis.name)
        for axis in problem.model.neutral.axes
        if axis.name in problem.obligation.changed
        and axis.values is None
        and math.isinf(axis.high - axis.low)
    ]
    if unbounded:
        return f"{listing(unbounded)} may be changed to any number at all; state its range with `assume`"
    if options.max_length:
        return f"none of up to {counted(problem.most_items, 'item')} was found; raise --max-length"
    return "none was found even around single rows; bound the inputs with `assume`, or raise --effort"


def _with_conditions(
    result: VerifyResult, conditions: list[Condition], problem: CoverProblem, is_known: Flags
) -> VerifyResult:
    """The widest first, each with what it adds to those before; and the rows that none covers."""
    covered = np.zeros(len(problem.weights), bool)
    ranked = []
    for condition in sorted(conditions, key=lambda condition: -problem.share(condition.covers)):
        ranked.append(
            ProvedCondition(
                formula=condition.formula,
                coverage=problem.share(condition.covers),
                added=problem.share(condition.covers & ~covered),
                proof=condition.proof,
            )
        )
        covered |= condition.covers
    uncovered = Uncovered(
        flipping=int((~covered & problem.is_case).sum()),
        not_flipping=int((~covered & ~problem.is_case & is_known).sum()),
        unknown=int((~covered & ~problem.is_case & ~is_known).sum()),
    )
    return replace(result, conditions=ranked, coverage=problem.share(covered), uncovered=uncovered)
