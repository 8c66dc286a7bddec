"""The `Library` record, which holds all that is particular to a model library, and how one is found."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fairlogic.language.diagnostics import Diagnostic, InputError, Span, error, first_line, missing_package
from fairlogic.predictors.losses import Loss
from fairlogic.predictors.protocol import Expectation, Predictor, class_of, packages_of

if TYPE_CHECKING:
    from fairlogic.predictors.model_files import FileForm, Saver
    from fairlogic.predictors.reading.parts import Readers
    from fairlogic.predictors.retraining import Retraining


class EstimatorTraits:
    """How a library's estimators depart from scikit-learn's conventions, alone or inside its wrappers."""

    # Whether they take no notice of the names of a frame's columns.
    ignores_names = False
    # Whether their `thresholds` are values that they saw in training.
    splits_at_seen_values = False

    def input_names(self, model: Any) -> list[str] | None:
        """The columns of an estimator that has no `feature_names_in_`."""
        return None

    def expectations(self, model: Any, values: Sequence[Sequence[Any]]) -> list[Expectation | None] | None:
        """What it knows of each feature. `values` has some that the data holds for each."""
        return None

    def notes(self, model: Any, name: str) -> list[Diagnostic]:
        """What the user should know about how it is asked."""
        return []

    def gives_margins(self, model: Any) -> bool:
        """Whether a classifier's `predict` gives raw margins, and no classes."""
        return False

    def thresholds(self, model: Any) -> dict[int, set[float]]:
        """The distinct thresholds of each feature."""
        return {}

    def loss(self, model: Any) -> Loss:
        """What a regressor was trained to make small."""
        settings = getattr(model, "__dict__", {})
        objective = settings.get("loss") or settings.get("criterion") or type(model).__name__
        return Loss.called(
            objective, settings.get("power"), settings.get("quantile") or settings.get("alpha")
        )

    def fitted_settings(self, model: Any) -> dict[str, Any]:
        """What a fitted estimator shows of its training, and its parameters do not."""
        return {}

    def lost_settings(self, model: Any, name: str) -> list[Diagnostic]:
        """A note, if it was read from a file that left some of its settings behind."""
        return []

    def set_setting(self, model: Any, setting: str, value: Any) -> None:
        """Change one setting of an estimator that may be fitted."""
        model.set_params(**{setting: value})

    def make_blind(self, model: Any, features: Sequence[int]) -> None:
        """Let a model that was fitted with these features held constant take no notice of them."""

    def check_refitted(self, before: Any, after: Any) -> None:
        """Raise if fitting it again lost something that it had."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Library:
    """A model library: how its models are adapted, loaded, read for proofs, retrained and saved.

    Making a record imports nothing of the library, so its classes are known by their names.
    """

    name: str
    # The packages that define its classes, each with the name under which a certificate gives its version.
    packages: Mapping[str, str] = field(default_factory=dict)
    # The extra that installs it, and the further packages which that brings.
    extra: str | None = None
    backends: Sequence[str] = ()
    # Whether a certificate puts `name` before the name of a model's class.
    prefixes_kind: bool = True
    # Whether `adapt` can make a predictor of a model. That is given the model and its name.
    # A library needs neither if scikit-learn's record asks its models, or if its files give a predictor.
    accepts: Callable[[Any], bool] = lambda model: False
    adapt: Callable[[Any, str], Predictor] | None = None
    files: Sequence[FileForm] = ()
    readers: Readers | None = None
    retraining: Retraining | None = None
    # By the suffix of the file.
    savers: Mapping[str, Saver] = field(default_factory=dict)
    traits: EstimatorTraits = field(default_factory=EstimatorTraits)
    # Seeds its global random generator for a while. It is called only once the library is imported.
    seeded: Callable[[int], AbstractContextManager[None]] | None = None


def libraries() -> Sequence[Library]:
    """The table's records."""
    # Imported late, since a wrapper's record looks in the table for the models that it holds.
    from fairlogic.predictors.libraries.table import LIBRARIES

    return LIBRARIES


def adapting_library(model: Any) -> Library | None:
    """The library that asks and retrains a model. For any library's estimator, that is scikit-learn."""
    return next((library for library in libraries() if library.accepts(model)), None)


def library_of(model: Any) -> Library | None:
    """The library that defines the model's class or one of its bases."""
    packages = packages_of(model)
    return next((library for library in libraries() if not packages.isdisjoint(library.packages)), None)


def library_of_class(model: Any) -> Library | None:
    """The library that defines the model's very class. A user's subclass has none."""
    package, _ = class_of(model)
    return next((library for library in libraries() if package in library.packages), None)


def traits_of(model: Any) -> EstimatorTraits:
    """Those of the model's library."""
    library = library_of(model)
    return library.traits if library else EstimatorTraits()


def adapt(model: Any, name: str | None = None) -> Predictor:
    """The predictor for a fitted model or a function."""
    name = name or getattr(model, "__name__", type(model).__name__)
    if (library := adapting_library(model)) is None or library.adapt is None:
        hint = "give a fitted model or a function"
        raise error(f"the model {name} has no `predict` and cannot be called", hint=hint)
    with opening_model(name):
        return library.adapt(model, name)


@contextmanager
def opening_model(name: str, at: Span | None = None) -> Iterator[None]:
    """Turns whatever a library raises into an error that names the model, or the missing extra."""
    try:
        yield
    except InputError:
        raise
    except Exception as failure:
        package = (failure.name or "").partition(".")[0] if isinstance(failure, ImportError) else ""
        for library in libraries():
            if library.extra and package in (*library.packages, *library.backends):
                raise missing_package(package, library.extra, at) from None
        raise error(f"cannot load the model {name}: {first_line(failure)}", at) from failure


def loaded_versions() -> dict[str, str]:
    """The versions of the model libraries that this process has imported."""
    return {
        name: str(getattr(sys.modules[package], "__version__", ""))
        for library in libraries()
        for package, name in library.packages.items()
        if package in sys.modules
    }
