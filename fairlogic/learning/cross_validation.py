"""Learns from every row of a small table. Folds choose the search and the margin, and give the figures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fairlogic.evaluation.requirements import judge_lines
from fairlogic.language import syntax as sx
from fairlogic.language.threshold import ACCEPTED
from fairlogic.learning.search.state import Search
from fairlogic.learning.search.table_space import TableSpace
from fairlogic.learning.searching import MARGINS, searched, selected_forward, usual_evaluations
from fairlogic.learning.training_tasks import FOLDS, TrainingTask, rows_at
from fairlogic.learning.validation import Candidate, Validator, validation_figures
from fairlogic.measures.findings import Finding
from fairlogic.options import LearnOptions
from fairlogic.runtime.arrays import Flags, Floats
from fairlogic.runtime.context import RunContext
from fairlogic.runtime.interrupts import STOP_REQUEST

_BEAM_WIDTH = 3
# The full search replaces forward selection only if it does better by this many standard errors.
_CLEARLY = 1.0
_DOUBT = (
    "it holds on these rows, but not for the decisions of cross-validation, so it may not hold on new ones"
)


@dataclass(frozen=True, eq=False)
class _OutOfFold:
    """Each row's score and decision by the rules that were learned without it."""

    scores: Floats
    decisions: Flags


class CrossValidation:
    """`validator` has the task on all the rows, and `folds` those that each hold some out."""

    def __init__(
        self, validator: Validator, folds: Sequence[TrainingTask], options: LearnOptions, context: RunContext
    ) -> None:
        self._validator = validator
        self._folds = folds
        self._options = options
        self._context = context
        self._truth = validator.task.held_out
        # Those of the folds, in the way that was chosen.
        self._searches: list[Search] = []

    def search(self) -> Search:
        """Search all the rows: by plain forward selection, unless the full search does clearly better."""
        self._context.progress("cross-validating")
        self._searches = list(map(_forward, self._folds))
        if not STOP_REQUEST.is_set() and self._context.seconds_left:
            in_full = list(map(self._in_full, self._folds))
            errors = (self._errors(self._out_of_fold(own, MARGINS[0])) for own in (in_full, self._searches))
            if _is_clearly_less(next(errors), next(errors), self._truth.importance):
                self._searches = in_full
                return self._in_full(self._validator.task)
        return _forward(self._validator.task)

    def _in_full(self, task: TrainingTask) -> Search:
        """Each fold gets a part of the budget, and the search of all rows gets all that is left."""
        options = self._options
        context = self._context
        if task.is_split:
            whole = usual_evaluations(task) if options.evaluations is None else options.evaluations
            options = replace(options, evaluations=whole // 3)
            if context.is_timed:
                context = context.within(context.seconds_left / (2 * FOLDS))
        return searched(task.space.with_margin(MARGINS[0]), task, context, options)

    def _out_of_fold(self, searches: Sequence[Search], margin: float) -> _OutOfFold:
        scores = np.zeros(len(self._truth.values))
        decisions = np.zeros(len(scores), bool)
        for fold, search in zip(self._folds, searches, strict=True):
            space = search.space.with_margin(margin)
            held = np.searchsorted(self._truth.variables, fold.held_out.variables)
            scores[held] = replace(self._validator, task=fold).held_out_scores(
                space.rules(space.score(search.best.clauses))
            )
            decisions[held] = self._validator.settings.cut.accepts(scores[held], fold.held_out.importance)
        return _OutOfFold(scores, decisions)

    def _errors(self, found: _OutOfFold) -> Floats:
        """For each row, its squared error, and what its decision forgoes if that is constrained."""
        labels = self._truth.values
        errors = (found.scores - labels) ** 2
        if self._truth.is_binary and any(line.bounds for line in self._validator.lines):
            errors += 2 * found.decisions * (self._validator.settings.cut.threshold.cut - labels)
        return errors

    def candidates(self, search: Search) -> Sequence[Candidate]:
        """The list under one margin after another, until one passes on all rows and on the folds."""
        candidates = []
        for margin in MARGINS:
            space = search.space.with_margin(margin)
            whole = self._validator.validate(space.rules(space.score(search.best.clauses)))
            candidates.append(self.with_folds(whole, margin))
            if candidates[-1].verdict == "pass" and (not whole.is_constant or not search.best.clauses):
                break
        return candidates

    def with_folds(self, candidate: Candidate, margin: float) -> Candidate:
        """A candidate with the folds' figures. A line that fails on the folds cannot pass."""
        found = self._out_of_fold(self._searches, margin)
        findings = candidate.findings
        if not self._validator.settings.joint and not candidate.is_constant:
            findings = [self._doubted(finding, found) for finding in findings]
        figures = validation_figures(found.scores, found.decisions, self._truth)
        return replace(candidate, findings=findings, figures=figures, is_cross_validated=True)

    def _doubted(self, finding: Finding, found: _OutOfFold) -> Finding:
        line = finding.line
        is_counted = line.population == "rows" and not any(
            sx.contains(part, sx.DependsOn) for part in line.parts
        )
        if finding.kind != "require" or finding.verdict != "pass" or not is_counted:
            return finding
        loaded = self._validator.loaded
        rows = rows_at(loaded.rows, self._truth).with_values(
            {sx.SCORE: pl.Series(found.scores), ACCEPTED: pl.Series(found.decisions)}
        )
        on_folds = line.rewritten(
            lambda part: ACCEPTED if part == self._validator.settings.cut.decision else None
        )
        (pooled,), _ = judge_lines([on_folds], loaded, rows)
        return finding if pooled.verdict == "pass" else replace(finding, reason=_DOUBT)


def _forward(task: TrainingTask) -> Search:
    assert isinstance(task.space, TableSpace)
    return selected_forward(task.space.smoothed().with_margin(MARGINS[0]), _BEAM_WIDTH)


def _is_clearly_less(errors: Floats, others: Floats, weights: Floats) -> bool:
    shares = weights / weights.sum()
    gains = others - errors
    mean = shares @ gains
    return bool(mean > _CLEARLY * np.linalg.norm(shares * (gains - mean)))
