"""Decides whether a model depends on some attributes, and proves conditions under which it does not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property

from fairlogic.evaluation.dependence import Probe, sensitive_dependence
from fairlogic.evaluation.proving.agreement import check_covers_no_case
from fairlogic.evaluation.proving.blanks import briefly_present, present
from fairlogic.evaluation.proving.model import ProofModel
from fairlogic.evaluation.proving.reading import read_model
from fairlogic.evaluation.proving.referee import ProofOutcome, Proved, Referee, Refuted, Undecided
from fairlogic.evaluation.proving.table import system_for
from fairlogic.evaluation.spelled_inputs import aliases, several_spellings
from fairlogic.forms.base import Obligation
from fairlogic.forms.conditions import Condition
from fairlogic.individuals.dependence import dependence
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.printer import show
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.options import VerifyOptions, as_list
from fairlogic.proofs.split_trees import Rejected
from fairlogic.provers.base import Accept, CoverSoFar, CoverTask, Prover
from fairlogic.results.verify import ProvedCondition, VerifyResult
from fairlogic.runtime.arrays import Flags
from fairlogic.runtime.context import RunContext
from fairlogic.runtime.interrupts import until_ctrl_c
from fairlogic.verification import summary

# The question for all inputs gets the work of about so many seconds, and at most this share of the time.
_VERDICT_SECONDS = 7.5
_VERDICT_SHARE = 0.25


def verified(loaded: LoadedPolicy, options: VerifyOptions, reading: ProofModel | None = None) -> VerifyResult:
    """Decide the question for all inputs and, unless it is proved, find conditions under which it is.

    The policy must be bound. `reading` is its model, if that has been read already. Raises `Unreadable`.
    """
    seconds = loaded.context.seconds_left
    probe = Probe.of(sensitive_dependence(loaded, as_list(options.attributes)), loaded)
    model = reading or read_model(loaded, probe.attributes, probe.attributes)
    system = system_for(model.form)
    if options.method not in system.methods:
        problem = f"the {options.method} method is for tree ensembles, and this model is {system.description}"
        raise error(problem, hint="leave out --method")
    result = summary.passing_result(loaded, probe, model, options)
    if not probe.attributes:
        always = ProvedCondition(formula=sx.TRUE, coverage=1.0, added=1.0, proof=None)
        return replace(result, conditions=[always])

    task, is_known = _cover_task(loaded, probe, model, options)
    result = replace(result, ceiling=1 - task.share(task.is_case | ~is_known))
    if probe.why_vacuous:
        result = summary.with_outcome(result, Undecided(probe.why_vacuous), model, task)
        return summary.with_conditions(replace(result, reason=probe.why_vacuous), [], task, is_known)
    # The ceiling is always counted in full, and must not leave the proofs without time.
    context = loaded.context.within(max(loaded.context.seconds_left, seconds / 2))
    return _Verifier(loaded, probe, model, task, context).completed(result, is_known)


def _cover_task(
    loaded: LoadedPolicy, probe: Probe, model: ProofModel, options: VerifyOptions
) -> tuple[CoverTask, Flags]:
    """The task, and the rows for which it is known whether the decision depends on the attributes."""
    question, real_rows = probe.question(only_attributes=True)
    on_rows = dependence(question, real_rows, RunContext(progress=loaded.context.progress))
    rows = loaded.rows.table.columns(model.domain.columns)
    task = CoverTask(
        rows=rows,
        weights=loaded.rows.weights(),
        is_inside=model.has(rows, probe.attributes),
        is_case=on_rows.holds,
        top=options.top,
        max_length=options.max_length,
        effort=options.effort,
        method=options.method,
    )
    return task, on_rows.is_known


class _Verifier:
    """The proofs of one run: first for all inputs, and then under conditions."""

    def __init__(
        self, loaded: LoadedPolicy, probe: Probe, model: ProofModel, task: CoverTask, context: RunContext
    ) -> None:
        self._loaded = loaded
        self._probe = probe
        self._model = model
        self._task = task
        self._context = context
        self._obligation = model.steady(probe.attributes)
        self._unseen = [name for name in model.blanks.unseen if name not in probe.attributes]
        # The model without the blanks that no row has.
        self._as_seen = model.without_blanks(self._unseen) if self._unseen else model
        self._prover = cache(lambda own: own.prover(self._obligation, context))

    def completed(self, result: VerifyResult, is_known: Flags) -> VerifyResult:
        """The result with its verdict and its conditions."""
        model = self._model
        task = self._task
        # The question is first put without the blanks that no row has, since such a counterexample says more.
        outcome = outcome_as_seen = self._decide(self._as_seen)
        if self._unseen and not isinstance(outcome_as_seen, Refuted):
            outcome = self._decide(model)
        result = summary.with_outcome(result, outcome, model, task)

        # Where rows have blanks, conditions are sought among all inputs, and name only those that matter.
        has_blanks = any(name not in self._probe.attributes for name in model.blanks.seen)
        searched = model if has_blanks and not isinstance(outcome_as_seen, Proved) else self._as_seen
        needs_guards = searched is self._as_seen and not isinstance(outcome, Proved)
        accept = _Acceptance(model, self._obligation, self._unseen if needs_guards else [])
        prover: Prover = self._prover(searched)
        found = CoverSoFar()
        if isinstance(outcome, Proved):
            found = self._everywhere(outcome, lambda _: True)
        elif isinstance(outcome_as_seen, Proved):
            found = self._everywhere(outcome_as_seen, accept)
        elif task.top and not prover.is_too_large and not self._twins:
            with until_ctrl_c() as ending:
                prover.cover(task, found, accept)
            result = replace(result, is_interrupted=ending.is_interrupted)
        return self._with_cover(result, found, accept, prover.is_too_large, is_known)

    def _decide(self, model: ProofModel) -> ProofOutcome:
        context = self._context.within(_VERDICT_SHARE * self._context.seconds_left)
        attempt = self._prover(model).decide(_VERDICT_SECONDS * self._task.effort, context)
        return Referee(self._loaded, model, self._obligation, sx.Not(self._probe.node)).outcome(attempt)

    def _everywhere(self, proved: Proved, accept: Accept) -> CoverSoFar:
        """The cover whose one condition always holds."""
        task = self._task
        always = Condition(formula=sx.TRUE, covers=task.is_inside, proof=proved.proofs[0])
        found = CoverSoFar([always] if accept(always) else [])
        if task.method == "complete":
            outside = task.share(~task.is_inside)
            found.scores = {"d": outside, "d_tilde": outside, "boxes": 0, "synthesised": 1, "complete": True}
        return found

    @cached_property
    def _twins(self) -> list[str]:
        """The columns with two spellings of a value. A condition would be read of both, and proved of one."""
        return [
            axis.name
            for axis in self._model.form.axes
            if axis.values is not None and axis.name not in self._probe.attributes
            if any(
                target and text in axis.values for text, target in aliases(self._loaded, axis.name).items()
            )
        ]

    def _with_cover(
        self,
        result: VerifyResult,
        found: CoverSoFar,
        accept: _Acceptance,
        is_too_large: bool,
        is_known: Flags,
    ) -> VerifyResult:
        loaded = self._loaded
        task = self._task
        check_covers_no_case([own.covers for own in found.conditions], task.is_case, loaded.rows.table)
        is_cut = result.is_interrupted or not self._context.seconds_left
        warnings = summary.cover_warnings(task, found.conditions, accept.rejected, is_known, is_cut)
        result = replace(result, warnings=[*result.warnings, *warnings], scores=found.scores)
        if not found.conditions and self._twins:
            result = replace(result, why_none=f"the model knows {several_spellings(loaded, self._twins[0])}")
        elif not found.conditions:
            result = replace(result, why_none=summary.why_none(self._model, task, is_too_large, is_cut))
        guards = sx.conjuncts(present(accept.never_blank))
        opening = briefly_present(accept.never_blank, task.rows.filter(task.is_inside), loaded)
        printed = []
        for condition in found.conditions:
            tests = (test for test in sx.conjuncts(accept.guarded(condition.formula)) if test not in guards)
            printed.append(replace(condition, formula=sx.all_of([opening, *tests])))
        return summary.with_conditions(result, printed, task, is_known)


class _Acceptance:
    """Has the checker confirm a condition as it is printed, and lists those that it rejects.

    The search took the inputs `never_blank` to have values, so each condition has to say that.
    """

    def __init__(self, model: ProofModel, obligation: Obligation, never_blank: Sequence[str]) -> None:
        self._model = model
        self._obligation = obligation
        self._checker = model.checker([obligation])
        self.never_blank = never_blank
        self.rejected: list[str] = []

    def guarded(self, formula: sx.Expr) -> sx.Expr:
        """The condition in a form that is never unknown, as a line `over inputs` needs it."""
        return sx.all_of([present([*self.never_blank, *self._model.unknown_without(formula)]), formula])

    def __call__(self, condition: Condition) -> bool:
        obligation = replace(self._obligation, premise=self.guarded(condition.formula))
        try:
            self._checker.check(obligation, condition.proof)
        except Rejected:
            self.rejected.append(show(condition.formula))
            return False
        return True
