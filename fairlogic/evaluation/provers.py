"""The seam between a claim about every input and whatever can prove it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from fairlogic.language import syntax as sx
from fairlogic.measures.findings import Counterexample

Proof = dict[str, Any]


@dataclass(frozen=True)
class Proved:
    """The claim holds. There is a proof, which the checker accepted, for each way in which it could break."""

    proofs: tuple[Proof, ...]


@dataclass(frozen=True)
class Refuted:
    """The claim breaks on these inputs, as the model itself has confirmed."""

    counterexamples: Sequence[Counterexample]


@dataclass(frozen=True)
class Undecided:
    """Neither a proof nor a counterexample was found. With `is_unknown`, there is no proof to find."""

    reason: str
    is_unknown: bool = False


ProofOutcome = Proved | Refuted | Undecided


class Prover(Protocol):
    """One claim about one model. Making an instance raises `Unreadable` if it cannot read either."""

    @property
    def domain(self) -> list[sx.Expr]:
        """The inputs that its proofs cover, as `assume` would say it."""

    def decide(self) -> ProofOutcome:
        """Prove or refute the claim for every input."""

    def decide_unknowns(self) -> Proved | Undecided:
        """Prove only that no unknown test keeps the claim from being true."""

    def check(self, proofs: Any, only_falsity: bool = False) -> int:
        """Check stored proofs without searching, and say how many there were. Raises `Rejected`.

        With `only_falsity` they need only show that the claim is never false.
        """
