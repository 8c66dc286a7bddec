"""Fairness policy as code. What this module exports is the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING

from fairlogic.runtime.version import VERSION

if TYPE_CHECKING:
    from fairlogic.estimator import FairRuleClassifier
    from fairlogic.language.diagnostics import InputError
    from fairlogic.policy import Policy, load, parse, recheck
    from fairlogic.results.base import InfeasibleError

__version__ = VERSION
__all__ = ["FairRuleClassifier", "InfeasibleError", "InputError", "Policy", "load", "parse", "recheck"]

_HOMES = {
    "FairRuleClassifier": "estimator",
    "InputError": "language.diagnostics",
    "InfeasibleError": "results.base",
}


def __getattr__(name: str) -> object:
    """Imported on first use, so that the command line can set the process up before that."""
    if name not in __all__:
        raise AttributeError(f"module 'fairlogic' has no attribute {name!r}")
    return getattr(import_module(f"fairlogic.{_HOMES.get(name, 'policy')}"), name)


def __dir__() -> list[str]:
    return __all__
