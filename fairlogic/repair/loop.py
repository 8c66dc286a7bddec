"""The repair loop: augment the training set, train, judge, and keep the best model."""

from __future__ import annotations

from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from fairlogic.language import syntax as sx
from fairlogic.repair.augmentations import AUGMENTATIONS, ModelOnRows, TrainingSet, Violation
from fairlogic.runtime.context import RunContext

# Rounds in a row that may bring nothing. TestSGD's first are too small to show.
_PATIENCE = {"copies": 1, "aequitas": 2, "maft": 2, "testsgd": 20}
# Once TestSGD has helped one group, another may be the worst.
_GROUPS_IN_TURN = 4


class Judged(Protocol):
    """A model, and how it does on the rows that choose. A smaller `ranking_key` is better."""

    @property
    def model(self) -> Any: ...
    @property
    def accuracy(self) -> float: ...
    @property
    def verdict(self) -> str | None: ...
    @property
    def ranking_key(self) -> tuple[bool, float, float]: ...


J = TypeVar("J", bound=Judged)


class Trainer(Protocol[J]):
    """What the loop needs of a policy and its data."""

    def train(self, training_set: TrainingSet) -> Any:
        """A new model like the given one, trained on these rows."""

    def judge(self, model: Any) -> J:
        """How a model does on the rows that choose among the rounds."""

    def worst_group(self, standing: J) -> sx.Expr:
        """The group that a model treats worst."""

    def on_training_rows(self, model: Any) -> ModelOnRows:
        """A model, ready to be searched from the training rows."""


class RepairLoop(Generic[J]):
    """Runs methods one after another. `best` is the best model so far, and `methods` those that helped."""

    def __init__(
        self,
        trainer: Trainer[J],
        training_set: TrainingSet,
        start: J,
        min_accuracy: float,
        rng: np.random.Generator,
        context: RunContext,
    ) -> None:
        self.best = start
        self.methods: list[str] = []
        self.rounds = 0
        self._trainer = trainer
        self._original_set = training_set
        self._best_set = training_set
        self._min_accuracy = min_accuracy
        self._rng = rng
        self._context = context

    def run(self, method: str) -> None:
        """Try a method's rounds until the policy holds, they stop helping, or the time is up."""
        for _ in range(_GROUPS_IN_TURN if method == "testsgd" else 1):
            start = self.best
            self._run_once(method)
            if self.best is start or self.best.verdict == "pass" or not self._context.seconds_left:
                break

    def adopt(self, candidate: J, method: str) -> None:
        """Take a model as the best so far."""
        self.best = candidate
        if method not in self.methods:
            self.methods.append(method)

    def _run_once(self, method: str) -> None:
        violation = self._violation(method)
        stale_rounds = 0
        for augmented in AUGMENTATIONS[method](violation):
            if augmented.rows.height == violation.training_set.rows.height:
                break
            candidate = self._trainer.judge(self._trainer.train(augmented))
            self.rounds += 1
            if candidate.accuracy >= self._min_accuracy and candidate.ranking_key < self.best.ranking_key:
                self.adopt(candidate, method)
                self._best_set = augmented
                stale_rounds = 0
            else:
                stale_rounds += 1
            if (
                self.best.verdict == "pass"
                or stale_rounds == _PATIENCE[method]
                or not self._context.seconds_left
            ):
                break

    def _violation(self, method: str) -> Violation:
        group = None
        training_set = self._original_set
        if method == "testsgd":
            group = self._trainer.worst_group(self.best)
            # Its samples go on top of what earlier methods added.
            training_set = self._best_set
        return Violation(
            training_set=training_set,
            best_model=lambda: self._trainer.on_training_rows(self.best.model),
            group=group,
            rng=self._rng,
        )
