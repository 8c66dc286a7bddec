"""Runs the methods of `repair` in turn, and keeps the best model through Ctrl-C and `--seconds`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from threadpoolctl import threadpool_limits

from fairlogic.evaluation.dependence import dependences_in
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError, error, listing
from fairlogic.language.printer import show
from fairlogic.measures.blindness import Blindness
from fairlogic.options import RepairOptions
from fairlogic.repair.augmentations import AUGMENTATIONS
from fairlogic.repair.loop import RepairLoop
from fairlogic.repair.retrainer import PolicyStudent, blindness_of, steered_lines
from fairlogic.repair.reweighing import Attempt, Reweigher
from fairlogic.repair.trainer import PolicyTrainer, reads_model
from fairlogic.repair.twins import TwinRows
from fairlogic.results.repair import Standing
from fairlogic.runtime.arrays import Flags
from fairlogic.runtime.context import SpentError

METHODS = ("reweigh", *AUGMENTATIONS)
# A model that gives the rarer decision to less than this share of those whom the given one does is no repair.
_LEAST_OF_RARER_DECISION = 0.1


def check_method(trainer: PolicyTrainer, options: RepairOptions) -> None:
    """Raise if the method that was asked for does not suit the model or the policy."""
    if options.method == "reweigh" and (why := _why_not_reweigh(trainer, options)):
        raise error(f"`reweigh` {why}", hint="`--method testsgd` takes such a model")
    has_probable = any(sx.contains(attribute, sx.Probable) for attribute in trainer.loaded.attributes)
    if options.method == "testsgd" and has_probable:
        raise error(
            "`testsgd` needs groups that the rows show", hint="`--method reweigh` takes probabilities"
        )
    if options.method in ("copies", "aequitas", "maft") and trainer.probe is None:
        raise error(
            f"`{options.method}` needs a sensitive column", hint=f"the methods are {listing(METHODS)}"
        )


def _why_not_reweigh(trainer: PolicyTrainer, options: RepairOptions) -> str | None:
    if not trainer.is_binary:
        return "needs a model with two classes, of which one is favourable"
    has_terms = any(isinstance(attribute, sx.Terms) for attribute in trainer.loaded.attributes)
    if has_terms and not options.group_aware:
        return "cannot hide the terms in a text from the model, so it needs --group-aware"
    return None


class RepairSearch:
    """The search for a better model. `model` is the best so far."""

    def __init__(self, trainer: PolicyTrainer, options: RepairOptions, unchanged: Any) -> None:
        self._trainer = trainer
        self._options = options
        self._start = trainer.judge(trainer.model.predictor.model)
        # The given model may have seen the rows that choose, which flatters it.
        self.reference_accuracy = min(self._start.accuracy, trainer.judge(unchanged).accuracy)
        self._min_accuracy = self.reference_accuracy - options.max_loss
        self._loop = RepairLoop(
            trainer,
            trainer.training_set,
            self._start,
            self._min_accuracy,
            trainer.rng,
            trainer.loaded.context,
        )
        self._reweigher: Reweigher | None = None
        self.blindness: Blindness | None = None
        self.is_interrupted = False
        self.notes: list[str] = []

    @property
    def model(self) -> Any:
        """The best model so far."""
        return self._loop.best.model

    @property
    def methods(self) -> list[str]:
        """The methods that made it."""
        return ["reweigh"] if "reweigh" in self._loop.methods else self._loop.methods

    @property
    def attempts(self) -> Sequence[Attempt]:
        """The models that `reweigh` made, but for those that decide nearly everyone alike."""
        rarer = min(self._start.selection_rate, 1 - self._start.selection_rate)
        made = self._reweigher.attempts if self._reweigher else []
        return [own for own in made if min(own.share, 1 - own.share) > _LEAST_OF_RARER_DECISION * rarer]

    @property
    def rounds(self) -> int:
        """How many models were trained."""
        return self._loop.rounds + (len(self._reweigher.attempts) if self._reweigher else 0)

    @property
    def unbiased_rows(self) -> Flags | None:
        """The rows that the best model treats as it would new ones. None stands for all."""
        if not self.methods or (
            self.methods == ["reweigh"] and self._reweigher and not self._reweigher.memorises
        ):
            return None
        return ~self._trainer.training

    def run(self, short: Sequence[str]) -> None:
        """Try the methods that suit the lines which fall `short`, given by their text."""
        try:
            for method in self._methods(short):
                if self._trainer.loaded.context.seconds_left and (not self.methods or not self._is_done()):
                    self._run(method)
        except SpentError:
            pass
        except KeyboardInterrupt:
            self.is_interrupted = True
        self._adopt_best_attempt()

    def _methods(self, short: Sequence[str]) -> list[str]:
        trainer = self._trainer
        can_copy = trainer.probe is not None and bool(trainer.probe.attributes)
        if self._options.method:
            return (
                [self._options.method] if can_copy or self._options.method in ("reweigh", "testsgd") else []
            )
        lines = [line for line in trainer.loaded.lines if show(line.statement) in short]
        about_groups = [line for line in lines if reads_model(line) and not dependences_in(line.parts)]
        about_individuals = not short or any(dependences_in(line.parts) for line in lines)
        copies = ["copies"] if can_copy and about_individuals else []
        if _why_not_reweigh(trainer, self._options):
            return copies + (["testsgd"] if about_groups else [])
        if about_groups:
            return ["reweigh"]
        # If copies leave some dependence, a blind model has none.
        return copies + (["reweigh"] if copies and short else [])

    def _is_done(self) -> bool:
        """A claim about every row is sure to hold in new ones only for a blind model."""
        lines = self._trainer.loaded.lines
        is_universal = any(
            own.is_universal and own.population == "rows" and dependences_in(own.parts) for own in lines
        )
        return self._loop.best.verdict == "pass" and not is_universal

    def _run(self, method: str) -> None:
        if method != "reweigh":
            self._loop.run(method)
            return
        loaded = self._trainer.loaded
        self.blindness = blindness_of(loaded, self._options.group_aware)
        steered = {line.statement.span for line in steered_lines(loaded)}
        for line in loaded.lines:
            is_about_groups = reads_model(line) and not dependences_in(line.parts)
            if (
                line.bounds
                and line.penalty is None
                and is_about_groups
                and line.statement.span not in steered
            ):
                self.notes.append(
                    f"`reweigh` aims at rates and means, so it only judges: {show(line.statement)}"
                )
        try:
            self._reweigher = Reweigher(PolicyStudent(self._trainer, self.blindness), self._min_accuracy)
            # The matrices are thin, and threads would spend their time waiting for one another.
            with threadpool_limits(1, "blas"):
                for _ in self._reweigher.rounds():
                    loaded.context.progress(f"reweighing: round {self.rounds}")
        except InputError as failure:
            if not self._loop.rounds:
                raise
            self.notes.append(failure.diagnostics[0].message)

    def _adopt_best_attempt(self) -> None:
        """The most accurate that meets its aims, or else the nearest, if that is an improvement."""
        affordable = [own for own in self.attempts if own.accuracy >= self._min_accuracy]
        if not affordable:
            return
        chosen = min(affordable, key=lambda own: (max(own.miss, 0.0), -own.accuracy))
        candidate: Standing = self._trainer.judge(chosen.model)
        is_aimed = chosen.miss <= 0 and bool(steered_lines(self._trainer.loaded))
        if is_aimed or candidate.ranking_key <= self._loop.best.ranking_key:
            assert self.blindness is not None
            TwinRows(self._trainer, self.blindness).check_on_real_rows(chosen.model)
            self._loop.adopt(candidate, "reweigh")
