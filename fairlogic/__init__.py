"""Fairness policy as code. What this module exports is the whole public API."""

from fairlogic.language.diagnostics import InputError
from fairlogic.policy import Policy, load, parse
from fairlogic.workflows.results import InfeasibleError

__version__ = "0.1.0"
__all__ = ["InfeasibleError", "InputError", "Policy", "load", "parse"]
