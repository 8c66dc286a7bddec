"""The table of provers: for each form of a model, what searches for its proofs and what checks them.

A search is imported only when it is asked for, so that checking a stored proof loads none, nor numba.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from fairlogic.forms.base import Form, Obligation, Unreadable
from fairlogic.forms.ensembles import Ensemble
from fairlogic.forms.linear import LinearForm
from fairlogic.proofs.ensemble_checker import EnsembleChecker
from fairlogic.proofs.linear_checker import LinearChecker
from fairlogic.provers.base import Prover
from fairlogic.runtime.context import RunContext


class Checker(Protocol):
    """Checks proofs about one model. It shares no code with any prover."""

    def check(self, obligation: Obligation, proof: Any) -> None:
        """Raise `Rejected` unless the proof shows the obligation."""


@dataclass(frozen=True)
class ProofSystem:
    """A prover and its checker. Each is made from a model of their form."""

    # As in "this model is linear".
    description: str
    # The values of `--method` that the prover's `cover` takes.
    methods: tuple[str, ...]
    prover: Callable[[Any, Obligation, RunContext], Prover]
    # For obligations that differ only in their premise.
    checker: Callable[[Any, Sequence[Obligation]], Checker]


def _tree_prover(form: Ensemble, obligation: Obligation, context: RunContext) -> Prover:
    from fairlogic.provers.trees.prover import TreeProver

    return TreeProver(form, obligation, context)


def _linear_prover(form: LinearForm, obligation: Obligation, context: RunContext) -> Prover:
    from fairlogic.provers.linear.prover import LinearProver

    return LinearProver(form, obligation, context)


PROVERS: dict[type[Form], ProofSystem] = {
    Ensemble: ProofSystem("a tree ensemble", ("cover", "complete"), _tree_prover, EnsembleChecker),
    LinearForm: ProofSystem("linear", ("cover",), _linear_prover, lambda form, _: LinearChecker(form)),
}


def system_for(form: Form) -> ProofSystem:
    """The entry for a form. Raises `Unreadable` for any other, even a subclass, which may mean more."""
    if type(form) not in PROVERS:
        raise Unreadable(f"a model of the form {type(form).__name__}, which has no prover")
    return PROVERS[type(form)]
