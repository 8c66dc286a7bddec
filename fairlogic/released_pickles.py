"""Lets a classifier that release 0.1.0 pickled find its classes, which have moved since."""

import sys
from types import ModuleType

from fairlogic.results.base import RowCounts
from fairlogic.results.learn import LearnResult

_MOVED = {"fairlogic.workflows.learn_result": LearnResult, "fairlogic.workflows.results": RowCounts}


def register_old_modules() -> None:
    """Such a pickle names the classifier first, so importing that is early enough for this."""
    for name, moved in _MOVED.items():
        module = sys.modules.setdefault(name, ModuleType(name))
        setattr(module, moved.__name__, moved)
