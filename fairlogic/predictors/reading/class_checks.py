"""Makes sure that an object is a library's own, so that reading its insides tells what it answers.

A subclass, a patched method or an unknown setting can change the answers and leave the trees alone.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from fairlogic.forms.base import Unreadable
from fairlogic.predictors.library import libraries
from fairlogic.predictors.protocol import class_of

# These methods take no part in an answer.
_UNUSED_METHODS = ("__", "fit", "partial_fit", "score", "set_")


def check_exact_class(model: Any, package: str, name: str) -> None:
    """Refuse an object of any other class, a subclass too, and one that is patched."""
    if class_of(model) != (package, name):
        raise Unreadable(type(model).__name__)
    check_unpatched(model)


def check_unpatched(*models: Any, apart_from: Collection[str] = ()) -> None:
    """Refuse objects of a library's class that have a method which the library did not write."""
    packages = _readable_packages()
    for kind in dict.fromkeys(map(type, models)):
        methods = set(_method_names(kind)) - set(apart_from)
        # Some libraries keep data under the name of a base class's method, and that replaces no behaviour.
        members = {name: inspect.getattr_static(kind, name) for name in methods}
        code = {name: own for name, own in members.items() if not isinstance(own, tuple | list | str)}
        patched = [name for name, own in code.items() if not _is_from(packages, own)]
        held = (vars(model) for model in models if type(model) is kind)
        patched += [name for own in held for name in methods & own.keys() if callable(own[name])]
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
            is_used = name == "__call__" or not name.startswith(_UNUSED_METHODS)
            if (is_method or isinstance(member, property)) and is_used:
                yield name


def _readable_packages() -> dict[str, str]:
    """The imported packages whose models are read, each with how the paths of its source files begin."""
    readable = (library for library in libraries() if library.readers)
    names = (name for library in readable for name in (*library.packages, *library.backends))
    modules = {name: sys.modules[name] for name in names if sys.modules.get(name)}
    # A folder ends in its separator, which keeps out a neighbour whose name begins alike.
    return {name: str(module.__file__).removesuffix("__init__.py") for name, module in modules.items()}


def _is_from(packages: Mapping[str, str], member: Any) -> bool:
    """Whether the code of a method, and of all that it wraps, lies in one of these packages."""
    if isinstance(member, property):
        return _is_from(packages, member.fget)
    if isinstance(member, staticmethod | classmethod):
        return _is_from(packages, member.__func__)
    if inspect.isfunction(member):
        is_inside = member.__code__.co_filename.startswith(tuple(packages.values()))
        inner = getattr(member, "__wrapped__", None)
    else:
        is_inside = class_of(member)[0] in packages
        # scikit-learn's `available_if` keeps its method as `fn`.
        inner = getattr(member, "fn", None)
    return is_inside and (inner is None or _is_from(packages, inner))
