"""What every prover is asked, and what it gives back. Nothing that it gives is trusted."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import polars as pl

from fairlogic.forms.base import Proof
from fairlogic.forms.conditions import Condition
from fairlogic.runtime.arrays import Flags, Floats
from fairlogic.runtime.context import RunContext

NEAR_A_TIE = "what is left is on the edge of a tie, past 1e30, or in a test that proofs do not follow"
UNFINISHED = "the proof was not finished; allow it more `--seconds`"
USUAL_LENGTH = 12

# Whether the checker accepts a condition's proof.
Accept = Callable[[Condition], bool]


@dataclass(frozen=True, eq=False)
class ProofAttempt:
    """What a search found, before anything has confirmed it."""

    proof: Proof | None
    # Possible counterexamples: as inputs of the second class, and as inputs of the first. Or none.
    points: Sequence[pl.DataFrame] = ()
    # What to say if there is neither a proof nor a counterexample.
    obstacle: str = UNFINISHED


@dataclass(frozen=True, eq=False, kw_only=True)
class CoverTask:
    """The rows that conditions should cover, and the options of `verify`."""

    rows: pl.DataFrame
    weights: Floats
    # The rows that lie in the domain of the proofs, and those that break the obligation.
    is_inside: Flags
    is_case: Flags
    top: int
    max_length: int | None
    effort: float
    method: str

    @property
    def most_items(self) -> int:
        """The length of a short condition."""
        return self.max_length or USUAL_LENGTH

    def share(self, flags: Flags) -> float:
        """The flagged rows' share of the weight."""
        return float(self.weights @ flags / (self.weights.sum() or 1))


@dataclass
class CoverSoFar:
    """What a search for conditions has. It is filled in place, so that Ctrl-C keeps it."""

    conditions: list[Condition] = field(default_factory=list)
    # The figures of the complete method.
    scores: dict[str, float] = field(default_factory=dict)


class Prover(ABC):
    """The searches for one obligation on one form of a model."""

    @property
    def is_too_large(self) -> bool:
        """Whether the model is past the limit for proofs, so that only counterexamples are sought."""
        return False

    @abstractmethod
    def decide(self, seconds: float, context: RunContext) -> ProofAttempt:
        """Prove or refute the obligation, with the work of so many seconds and in this context's time."""

    @abstractmethod
    def cover(self, task: CoverTask, found: CoverSoFar, accept: Accept) -> None:
        """Find conditions under which the obligation holds. Only those that are accepted may be kept."""
