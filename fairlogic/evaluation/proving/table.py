"""The table of provers: for each form of a model, what searches for its proofs and what checks them.

A search is imported only when it is asked for, so that checking a stored proof loads none.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Protocol

import polars as pl

from fairlogic.forms.base import Form, Obligation, Unreadable
from fairlogic.forms.ensembles import Ensemble
from fairlogic.forms.linear import LinearForm
from fairlogic.forms.networks import Network
from fairlogic.proofs.ensemble_checker import EnsembleChecker
from fairlogic.proofs.linear_checker import LinearChecker
from fairlogic.provers.base import Prover, Terrain
from fairlogic.runtime.context import RunContext


class Checker(Protocol):
    """Checks proofs about one model. It shares no code with any prover."""

    def check(self, obligation: Obligation, tree: Any) -> None:
        """Raise `Rejected` unless the split tree shows the obligation."""


@dataclass(frozen=True)
class ProofSystem:
    """A prover and its checker. Each is made from a model of their form."""

    # As in "this model is linear".
    description: str
    # The values of `--method` that the prover's `cover` takes.
    methods: tuple[str, ...]
    prover: Callable[[Any, Obligation, RunContext], Prover]
    checker: Callable[[Any], Checker]
    # It is given the obligation that no input flips, and some real rows.
    terrain: Callable[[Any, Obligation, pl.DataFrame], Terrain]
    # Whether it bounds nothing on a range without an end, so that every obligation assumes the limits.
    needs_limits: bool = False
    # For an effort of 1: the work for margins, in seconds; and the effort for boxes beside them.
    margin_seconds: float = 12.0
    box_effort: float = 0.25


def _lazily(path: str) -> Callable[..., Any]:
    """A class of this package, which is imported when an instance is first made."""
    return lambda *arguments: resolve_name(f"fairlogic.{path}")(*arguments)


PROVERS: dict[type[Form], ProofSystem] = {
    Ensemble: ProofSystem(
        description="a tree ensemble",
        methods=("cover", "complete"),
        prover=_lazily("provers.trees.prover:TreeProver"),
        checker=EnsembleChecker,
        terrain=_lazily("provers.trees.terrain:TreeTerrain"),
    ),
    LinearForm: ProofSystem(
        description="linear",
        methods=("cover",),
        prover=_lazily("provers.linear.prover:LinearProver"),
        checker=LinearChecker,
        terrain=_lazily("provers.linear.terrain:LinearTerrain"),
    ),
    Network: ProofSystem(
        description="a network",
        methods=("cover",),
        prover=_lazily("provers.networks.prover:NetworkProver"),
        checker=_lazily("proofs.networks.checker:NetworkChecker"),
        terrain=_lazily("provers.networks.terrain:NetworkTerrain"),
        needs_limits=True,
        margin_seconds=26.0,
        box_effort=0.0,
    ),
}


def system_for(form: Form) -> ProofSystem:
    """The entry for a form. Raises `Unreadable` for any other, even a subclass, which may mean more."""
    if type(form) not in PROVERS:
        raise Unreadable(f"a model of the form {type(form).__name__}, which has no prover")
    return PROVERS[type(form)]
