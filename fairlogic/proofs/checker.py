"""The checker for each kind of model. None shares any code with a prover."""

from __future__ import annotations

from collections.abc import Sequence

from fairlogic.forms.base import Obligation
from fairlogic.forms.ensembles import Ensemble
from fairlogic.forms.linear import LinearForm
from fairlogic.proofs.ensemble_checker import EnsembleChecker
from fairlogic.proofs.linear_checker import LinearChecker

Checker = EnsembleChecker | LinearChecker


def checker_for(model: Ensemble | LinearForm, obligations: Sequence[Obligation]) -> Checker:
    """A checker for obligations that differ only in their premise."""
    return LinearChecker(model) if isinstance(model, LinearForm) else EnsembleChecker(model, obligations)
