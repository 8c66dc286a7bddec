"""Decides whether a model depends on some attributes, and proves conditions under which it does not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property

from fairlogic.evaluation.asking import favoured_side
from fairlogic.evaluation.dependence import Probe, sensitive_dependence
from fairlogic.evaluation.proving.agreement import check_covers_no_case
from fairlogic.evaluation.proving.claims import InputClaim
from fairlogic.evaluation.proving.conditions import as_stored, domain_of
from fairlogic.evaluation.proving.cuts import cuts_in
from fairlogic.evaluation.proving.model import ProofModel
from fairlogic.evaluation.proving.reading import read_for_question
from fairlogic.evaluation.proving.referee import ProofOutcome, Proved, Refuted, Undecided
from fairlogic.evaluation.proving.shares import ShareProver, Shares
from fairlogic.evaluation.proving.table import system_for
from fairlogic.evaluation.spelled_inputs import aliases, several_spellings
from fairlogic.forms.base import Obligation
from fairlogic.forms.networks import Network
from fairlogic.individuals.dependence import dependence
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.options import VerifyOptions, as_list
from fairlogic.provers.base import CoverTask, Terrain
from fairlogic.results.verify import Effect, ProvedCondition, VerifyResult
from fairlogic.runtime.arrays import Flags
from fairlogic.runtime.context import RunContext
from fairlogic.runtime.interrupts import until_ctrl_c
from fairlogic.verification import summary
from fairlogic.verification.bands import NamedScale, Segment, groups_of, segments
from fairlogic.verification.covering import Pool
from fairlogic.verification.effects import EffectSearch, straight_score
from fairlogic.verification.lines import LineProver, ProvedLine
from fairlogic.verification.margins import MarginSearch

# The question for all inputs gets the work of about so many seconds, and at most this share of the time.
_VERDICT_SECONDS = 7.5
_VERDICT_SHARE = 0.25
_EFFECTS_SECONDS = 3.0
_EFFECTS_SHARE = 0.2
_SHARES_SECONDS = 18.0
_SHARES_SHARE = 0.4
_NAME_THE_SCORE = "margins need a `score` that rises or falls with the model's; state its `favourable` class"


def verified(loaded: LoadedPolicy, options: VerifyOptions, reading: ProofModel | None = None) -> VerifyResult:
    """Decide the question for all inputs and, unless it is proved, find conditions under which it is.

    The policy must be bound. `reading` is its model, if that has been read already. Raises `Unreadable`.
    """
    seconds = loaded.context.seconds_left
    probe = Probe.of(sensitive_dependence(loaded, as_list(options.attributes)), loaded)
    model = reading or read_for_question(probe.node, probe.attributes, loaded)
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
    """The proofs of one run: for all inputs, of the effects, and then under conditions."""

    def __init__(
        self, loaded: LoadedPolicy, probe: Probe, model: ProofModel, task: CoverTask, context: RunContext
    ) -> None:
        self._loaded = loaded
        self._probe = probe
        self._model = model
        self._task = task
        self._context = context
        self._unseen = [name for name in model.blanks.unseen if name not in probe.attributes]
        # The model without the blanks that no row has.
        self._as_seen = model.without_blanks(self._unseen) if self._unseen else model
        self._terrain = cache(self._new_terrain)
        self._effects: list[Effect] = []
        self._is_too_large = False

    def completed(self, result: VerifyResult, is_known: Flags) -> VerifyResult:
        """The result with its verdict, its effects and its conditions."""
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
        lines = LineProver(self._probe, model, task, self._context, self._unseen if needs_guards else [])
        pool = Pool(task)
        if isinstance(outcome, Proved):
            self._add_everywhere(pool, ProvedLine(sx.TRUE, "box", task.is_inside, as_stored(outcome.proofs)))
        elif isinstance(outcome_as_seen, Proved):
            self._add_everywhere(pool, lines.proved(sx.TRUE, seconds=_VERDICT_SECONDS))
        with until_ctrl_c() as ending:
            if task.method == "cover":
                self._find_effects()
                result = replace(result, volume=self._shares(outcome))
            if task.top and not pool.lines and not self._twins:
                self._cover(searched, lines, pool)
        result = replace(result, is_interrupted=ending.is_interrupted)
        return self._with_cover(result, pool, lines, is_known)

    def _decide(self, model: ProofModel) -> ProofOutcome:
        claim = sx.Not(self._probe.reduced)
        seconds = _VERDICT_SECONDS * self._task.effort
        return InputClaim(claim, self._loaded, model).decide(self._share_of_time(_VERDICT_SHARE), seconds)

    def _share_of_time(self, share: float) -> RunContext:
        return self._context.within(share * self._context.seconds_left)

    def _add_everywhere(self, pool: Pool, always: ProvedLine | None) -> None:
        """Add the one condition that always holds."""
        pool.lines += filter(None, [always])
        if self._task.method == "complete":
            outside = self._task.share(~self._task.is_inside)
            pool.scores = {"d": outside, "d_tilde": outside, "boxes": 0, "synthesised": 1, "complete": True}

    def _new_terrain(self, model: ProofModel, changed: tuple[str, ...]) -> Terrain:
        flip = Obligation(changed=changed, assumptions=model.assumptions(changed))
        return system_for(model.form).terrain(model.form, flip, self._task.rows)

    def _find_effects(self) -> None:
        model = self._model.precise
        if (score := straight_score(self._loaded, model)) is None:
            return
        attributes = [name for name in self._probe.attributes if name in self._probe.scorer.inputs]
        context = self._share_of_time(_EFFECTS_SHARE)
        has_sides = self._loaded.defines("score") and favoured_side(self._loaded) != 0
        for attribute in attributes:
            is_directed = has_sides and not self._has_aliases(attribute)
            terrain = self._terrain(model, (attribute,))
            search = EffectSearch(self._loaded, score, terrain, self._task, attribute, is_directed, context)
            effects = search.effects(_EFFECTS_SECONDS * self._task.effort / len(attributes))
            self._effects += sorted(effects, key=lambda effect: -effect.found)

    def _shares(self, outcome: ProofOutcome) -> Shares | None:
        if not isinstance(self._model.form, Network) or not (prover := ShareProver.of(self._probe)):
            return None
        if isinstance(outcome, Proved):
            return Shares(1.0, 0.0)
        return prover.proved(_SHARES_SECONDS * self._task.effort, self._share_of_time(_SHARES_SHARE))

    def _cover(self, model: ProofModel, lines: LineProver, pool: Pool) -> None:
        """Seek margins and then boxes, and then margins again in the place of the weakest of those."""
        probe = self._probe
        task = self._task
        system = system_for(model.form)
        open_segments, decided = segments(probe, model)
        if task.method == "cover":
            pool.lines += filter(None, map(lines.proved, decided))
        search = self._margin_search(model.precise, open_segments, lines)
        cuts = cuts_in(model.cuts.plain(probe.outcome))
        has_boxes = len(cuts) == 1 and bool(system.box_effort)
        seconds = system.margin_seconds * task.effort
        if search:
            search.survey()
            pool.add_margins(search, seconds * 0.7, self._share_of_time(0.55 if has_boxes else 0.85))
        if has_boxes and (not search or pool.has_room_for_boxes):
            prover = model.prover(
                model.flip(probe.attributes, cuts[0]), self._share_of_time(0.75 if search else 1)
            )
            self._is_too_large = prover.is_too_large
            if not prover.is_too_large:
                pool.add_boxes(prover, lines, task.effort * (system.box_effort if search else 1))
        if search:
            pool.improve_with_margins(search, seconds * 0.3, self._share_of_time(0.95))

    def _margin_search(
        self, model: ProofModel, open_segments: Sequence[Segment], lines: LineProver
    ) -> MarginSearch | None:
        attributes = self._probe.attributes
        task = self._task
        score = NamedScale.of(self._probe, model)
        if task.method != "cover" or score is None or not open_segments:
            return None
        groups = groups_of(model, [name for name in attributes if not self._has_aliases(name)])
        flip = Obligation(changed=attributes, assumptions=model.assumptions(attributes))
        terrain = self._terrain(model, attributes)
        return MarginSearch(terrain, flip, open_segments, groups, score, lines)

    def _has_aliases(self, name: str) -> bool:
        """Whether the model knows a value of a column in a spelling that the policy reads as another."""
        (axis,) = (axis for axis in self._model.form.axes if axis.name == name)
        spellings = aliases(self._loaded, name).items() if axis.values is not None else ()
        return any(target and axis.values is not None and text in axis.values for text, target in spellings)

    @cached_property
    def _twins(self) -> list[str]:
        """The columns with two spellings of a value. A condition would be read of both, and proved of one."""
        names = (axis.name for axis in self._model.form.axes)
        return [name for name in names if name not in self._probe.attributes and self._has_aliases(name)]

    def _with_cover(
        self, result: VerifyResult, pool: Pool, lines: LineProver, is_known: Flags
    ) -> VerifyResult:
        loaded = self._loaded
        task = self._task
        check_covers_no_case([own.covers for own in pool.lines], task.is_case, loaded.rows.table)
        chosen = pool.best() or pool.lines[:1]
        is_cut = result.is_interrupted or not self._context.seconds_left
        warnings = summary.cover_warnings(task, chosen, lines.rejected, is_known, is_cut)
        result = replace(
            result, warnings=[*result.warnings, *warnings], scores=pool.scores, effects=self._effects
        )
        bounds_differences = bool(self._effects) or any(line.kind == "margin" for line in chosen)
        result = replace(result, domain=domain_of(self._probe.node, self._model, loaded, bounds_differences))
        if not chosen:
            result = replace(result, why_none=self._why_none(is_cut))
        elif result.outcome != "pass" and self._lacks_score:
            result = replace(result, advice=_NAME_THE_SCORE)
        return summary.with_conditions(result, chosen, task, is_known)

    @property
    def _lacks_score(self) -> bool:
        """Whether margins could be proved, if only the policy had a name for the model's output."""
        return bool(self._model.scales) and not NamedScale.of(self._probe, self._model)

    def _why_none(self, is_cut: bool) -> str:
        if self._twins:
            return f"the model knows {several_spellings(self._loaded, self._twins[0])}"
        if self._lacks_score and isinstance(self._model.form, Network):
            return _NAME_THE_SCORE
        return summary.why_none(self._model, self._task, self._is_too_large, is_cut)
