"""What a search for conditions works from, and what it gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from fairlogic.evaluation.proving.blanks import present
from fairlogic.evaluation.proving.model import ProofModel
from fairlogic.forms.base import Obligation
from fairlogic.forms.conditions import Condition
from fairlogic.language import syntax as sx
from fairlogic.language.printer import show
from fairlogic.options import VerifyOptions
from fairlogic.proofs.checker import Checker, checker_for
from fairlogic.proofs.split_trees import Rejected
from fairlogic.runtime.arrays import Flags, Floats

USUAL_LENGTH = 12


@dataclass(frozen=True, eq=False)
class CoverProblem:
    """The obligation, and the rows that conditions should cover. It can be sent to another process."""

    model: ProofModel
    obligation: Obligation
    options: VerifyOptions
    rows: pl.DataFrame
    weights: Floats
    # The rows that lie in the domain of the proofs, and those whose decision depends on the attributes.
    is_inside: Flags
    is_case: Flags

    @property
    def most_items(self) -> int:
        """The length of a short condition."""
        return self.options.max_length or USUAL_LENGTH

    def share(self, flags: Flags) -> float:
        """The flagged rows' share of the weight."""
        return float(self.weights @ flags / (self.weights.sum() or 1))


@dataclass
class Found:
    """What a search has so far. It is filled in place, so that Ctrl-C keeps it."""

    conditions: list[Condition] = field(default_factory=list)
    # The figures of the complete method.
    scores: dict[str, float] = field(default_factory=dict)


class Acceptance:
    """Has the checker confirm a condition as it is printed, and lists those that it rejects.

    The search took the inputs `never_blank` to have values, so each condition has to say that.
    """

    def __init__(self, problem: CoverProblem, never_blank: Sequence[str]) -> None:
        self._model = problem.model
        self._never_blank = never_blank
        self._obligation = problem.obligation
        self._checker: Checker | None = None
        self.rejected: list[str] = []

    def guarded(self, formula: sx.Expr) -> sx.Expr:
        """The condition in a form that is never unknown, as a line `over inputs` needs it."""
        return sx.all_of([present([*self._never_blank, *self._model.unknown_without(formula)]), formula])

    def __call__(self, condition: Condition) -> bool:
        # Made on first use, since it cannot be sent to a worker.
        if self._checker is None:
            self._checker = checker_for(self._model.neutral, [self._obligation])
        try:
            self._checker.check(
                replace(self._obligation, premise=self.guarded(condition.formula)), condition.proof
            )
        except Rejected:
            self.rejected.append(show(condition.formula))
            return False
        return True
