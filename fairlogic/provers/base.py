"""What every prover is asked, and what it gives back. Nothing that it gives is trusted."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from fairlogic.forms.base import Obligation, Proof
from fairlogic.forms.conditions import Condition
from fairlogic.provers.dimensions import Dimension
from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.context import RunContext

NEAR_A_TIE = "what is left is on the edge of a tie, past 1e30, or in a test that proofs do not follow"
UNFINISHED = "the proof was not finished; allow it more `--seconds`"
USUAL_LENGTH = 12
# A gap is sought this many times above the largest difference that is known.
ROOM = 1.015
_CHECKING = 0.01
_CHECKING_A_STEP = 3e-5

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
    # The weight that a first condition must cover for the search to be worth its work.
    least_gain: float = 0.0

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

    def cover(self, task: CoverTask, found: CoverSoFar, accept: Accept) -> None:  # noqa: B027
        """Find boxes in which the obligation holds, if it can. Only those that are accepted may be kept."""


@dataclass(frozen=True, eq=False)
class GapProof:
    """A gap for which an obligation holds, with its split tree; and pairs with large differences.

    The pairs have the cells of a `Terrain`, by pair, input and axis. Without a tree nothing is proved.
    """

    gap: float
    tree: Proof | None
    pairs: Indices | None = None


class Terrain(ABC):
    """How some changed columns move the sum of one form: at points, and at most within a region.

    A point has a cell of each of the `dimensions`, all of which are in the order of their values.
    """

    dimensions: Sequence[Dimension]
    # Whether a gap is the same in every region, so that none need be sought.
    is_exact = False
    # The share of a margin's work that is best spent on its proof.
    proving_share = 0.4

    @property
    def work(self) -> float:
        """All the work that it has done, in the seconds that this takes on an ordinary machine."""
        return 0.0

    @abstractmethod
    def sums_along(self, points: Indices, position: int, cells: Indices, for_differences: bool) -> Floats:
        """By point and cell, the sum once the point is moved to that cell of one axis.

        With `for_differences` it may leave out whatever is the same for both inputs of any pair.
        """

    @abstractmethod
    def least_gap(self, obligation: Obligation, most: float, seconds: float, context: RunContext) -> GapProof:
        """A gap from the obligation's own up to `most`, as small as the work of so many seconds can prove."""

    def pairs_of(self, inputs: Sequence[pl.DataFrame]) -> Indices:
        """Each input of some pairs, as cells."""
        cells = [[own.cells_of(frame[own.axis.name]) for own in self.dimensions] for frame in inputs]
        return np.transpose(cells, (2, 0, 1))

    def checking_work(self, tree: Proof) -> float:
        """What the checker takes for one of its proofs, in the same seconds."""
        return _CHECKING + _CHECKING_A_STEP * len(tree["steps"])

    def extents(self, position: int) -> Floats:
        """In two rows, where each cell starts and ends, in units by which bounds grow loose. Most do not."""
        return np.zeros((2, self.dimensions[position].size))
