"""Makes sure that an object is a library's own, so that reading its insides tells what it answers.

A subclass, a patched method or an unknown setting can change the answers and leave the trees alone.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from fairlogic.forms.base import Unreadable

_LIBRARIES = ("sklearn", "xgboost", "lightgbm")
# These methods take no part in an answer.
_UNUSED_METHODS = ("__", "fit", "partial_fit", "score", "set_")


def class_of(model: Any) -> tuple[str, str]:
    """The package and the name of the object's exact class."""
    return type(model).__module__.partition(".")[0], type(model).__name__


def check_unpatched(*models: Any) -> None:
    """Refuse objects of a library's class that have a method which the library did not write."""
    for kind in dict.fromkeys(map(type, models)):
        methods = set(_method_names(kind))
        patched = [name for name in methods if not _is_from_library(inspect.getattr_static(kind, name))]
        patched += [name for model in models if type(model) is kind for name in methods & vars(model).keys()]
        if patched:
            raise Unreadable(f"{kind.__name__} whose `{min(patched)}` was replaced")
        if getattr(sys.modules.get(kind.__module__), kind.__name__, None) is not kind:
            raise Unreadable(f"{kind.__name__}, which is not the library's own class")


def check_settings(model: Any, understood: Collection[str]) -> None:
    """Refuse an estimator with any other setting, unless that has its default."""
    parameters = inspect.signature(type(model)).parameters
    for name, value in model.get_params(deep=False).items():
        default = parameters[name].default if name in parameters else None
        is_default = value is default or (isinstance(value, str | int | float) and value == default)
        if name not in understood and not is_default:
            raise Unreadable(f"{type(model).__name__} with the setting `{name}`")


def check_fields(fields: Iterable[str], understood: Collection[str], owner: str) -> None:
    """Refuse a saved model with a field whose meaning we do not know."""
    if unknown := sorted(set(fields) - set(understood)):
        raise Unreadable(f"{owner} with `{unknown[0]}`")


def _method_names(kind: type) -> Iterator[str]:
    for base in kind.__mro__:
        for name, member in vars(base).items():
            is_method = inspect.isroutine(member) or (callable(member) and not inspect.isclass(member))
            if (is_method or isinstance(member, property)) and not name.startswith(_UNUSED_METHODS):
                yield name


def _is_from_library(member: Any) -> bool:
    """Whether the code of a method, and of all that it wraps, lies in one of the libraries."""
    if isinstance(member, property):
        return _is_from_library(member.fget)
    if isinstance(member, staticmethod | classmethod):
        return _is_from_library(member.__func__)
    if not inspect.isfunction(member):
        # scikit-learn's `available_if` keeps its method as `fn`.
        inner = getattr(member, "fn", None)
        return class_of(member)[0] in _LIBRARIES and (inner is None or _is_from_library(inner))
    folders = (
        str(Path(str(sys.modules[name].__file__)).parent) for name in _LIBRARIES if name in sys.modules
    )
    inner = getattr(member, "__wrapped__", None)
    return member.__code__.co_filename.startswith(tuple(folders)) and (
        inner is None or _is_from_library(inner)
    )
