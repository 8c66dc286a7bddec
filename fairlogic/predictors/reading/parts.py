"""A model taken apart: its steps, and its trees, weights or layers with its library's exact arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.forms.features import Feature
from fairlogic.forms.networks import Layer
from fairlogic.language.statements import Gives
from fairlogic.predictors.library import adapting_library, library_of_class
from fairlogic.predictors.protocol import Predictor
from fairlogic.predictors.reading.class_checks import check_unpatched
from fairlogic.predictors.reading.responses import Link, Response, ResponseCut
from fairlogic.runtime.arrays import Flags, Floats, Indices


@dataclass(frozen=True, eq=False)
class Tree:
    """One tree, with arrays by node. A leaf has feature -1.

    A feature goes left if its cast is at most the threshold, or is in `categories`.
    """

    feature: Indices
    threshold: Floats
    left: Indices
    right: Indices
    missing_left: Flags
    # What each leaf adds; for a forest, a column for each class.
    value: Floats
    categories: dict[int, Sequence[int]] = field(default_factory=dict)
    zero_is_missing: Flags | None = None


@dataclass(frozen=True, eq=False)
class Trees:
    """A model's trees, with the way in which it adds them up."""

    trees: Sequence[Tree]
    # What the library does to a feature before it compares it.
    cast: Callable[[Floats], Floats]
    link: Link
    # The sum of the leaves times this is its `decision_function`. None if that is not known.
    margin_scale: float | None = None
    offset: float = 0.0
    scale: float = 1.0
    # The relative error of one addition.
    roundoff: float = 2.0**-52
    # The categories of the features that a frame may hold as such.
    coded: Sequence[Sequence[Any] | None] | None = None
    # By feature whose own numbers are categories: those that it was trained on, if the library keeps them.
    trained_codes: Mapping[int, Sequence[int]] = field(default_factory=dict)
    sparse_zero_is_missing: bool = False
    # A number that the library takes as missing, after its cast.
    missing_marker: float | None = None
    # Whether the library turns an array of whole numbers into 32-bit reals, though not one of reals.
    rounds_whole_numbers: bool = False
    # Whether a wrapper turns its frame into an array first.
    gets_array: bool = False
    # Who wrote the trees, for a refusal that one of the four fields above causes.
    library: str = "trees"
    # The steps that the estimator itself applies to its rows.
    own_steps: Sequence[Any] = ()


@dataclass(frozen=True, eq=False)
class Coefficients:
    """A linear model's weights for its features. Its sum is a classifier's `decision_function`."""

    weights: Floats
    offset: float
    link: Link
    # By feature, the sizes of all the products into which it enters; and how many additions a sum takes.
    sizes: Floats
    additions: int
    is_single_precision: bool
    own_steps: Sequence[Any] = ()
    # Whether every product and sum is a whole number, so that nothing is rounded.
    is_exact: bool = False

    @staticmethod
    def of(weights: Floats, offset: float, link: Link, own_steps: Sequence[Any] = ()) -> Coefficients:
        """Those of a model that adds one product for each feature, in 64 bits."""
        return Coefficients(weights, offset, link, np.abs(weights), len(weights), False, own_steps)


@dataclass(frozen=True, eq=False)
class Layers:
    """A dense network, with a rectifier after each layer but the last, which gives its sum."""

    layers: Sequence[Layer]
    link: Link
    # What its own answers are.
    gives: Gives
    # No number in it is larger than this times the largest of its features and 1.
    peak: float
    is_single_precision: bool
    own_steps: Sequence[Any] = ()

    @property
    def sizes(self) -> Floats:
        """By feature, the sizes of the first layer's products into which it enters."""
        return np.asarray(self.layers[0].sizes.sum(axis=1))


Core = Trees | Coefficients | Layers


@dataclass(frozen=True, eq=False)
class Member:
    """Trees, weights or layers, with the steps that prepare their features, and their share of an average."""

    name: str
    steps: Sequence[Any]
    core: Core
    share: float = 1.0
    # If it is calibrated within an average: the factor and the offset from its sum to its logit.
    to_logit: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class Parts:
    """A model, taken apart. With `is_average`, its probability is the mean of its members'."""

    members: Sequence[Member]
    response: Response
    is_average: bool = False
    # Where its own `predict` decides. None if that is at a sum of 0.
    cut: ResponseCut | None = None


@dataclass(frozen=True)
class Readers:
    """How a library's objects are read, each by the name of its exact class. Each raises `Unreadable`."""

    classifiers: Mapping[str, Callable[[Any], Core]] = field(default_factory=dict)
    regressors: Mapping[str, Callable[[Any], Core]] = field(default_factory=dict)
    # These read the models that they hold with `take_apart`.
    wrappers: Mapping[str, Callable[[Any], Parts]] = field(default_factory=dict)
    # From a pipeline's step, the features that enter it and a few rows of those: the features that leave it.
    steps: Mapping[str, Callable[[Any, list[Feature], Any], list[Feature]]] = field(default_factory=dict)
    # For a model whose predictor chooses how it is asked. It is given that predictor.
    served: Callable[[Any], Parts] | None = None


def readers_for(model: Any) -> Readers:
    """Those of the library that defines the object's very class."""
    library = library_of_class(model)
    return (library and library.readers) or Readers()


# A run reads its model for each claim, and for each attribute's codes.
_PARTS: WeakKeyDictionary[Predictor, Parts] = WeakKeyDictionary()


def parts_of(predictor: Predictor) -> Parts:
    """The model as its predictor asks it. Raises `Unreadable`."""
    if predictor not in _PARTS:
        library = adapting_library(predictor.model)
        served = library.readers.served if library and library.readers else None
        _PARTS[predictor] = served(predictor) if served else take_apart(predictor.model)
    return _PARTS[predictor]


def take_apart(model: Any) -> Parts:
    """A classifier of two classes, a regressor, or a wrapper around some. Raises `Unreadable`."""
    readers = readers_for(model)
    name = type(model).__name__
    if name not in {*readers.wrappers, *readers.classifiers, *readers.regressors}:
        raise Unreadable(name)
    check_unpatched(model)
    if name in readers.wrappers:
        return readers.wrappers[name](model)
    if name in readers.regressors:
        return alone(name, readers.regressors[name](model))
    if len(getattr(model, "classes_", (0, 1))) != 2:
        raise Unreadable(f"{name} with {len(model.classes_)} classes")
    return alone(name, readers.classifiers[name](model))


def alone(name: str, core: Core) -> Parts:
    """The parts of a model that wraps no other."""
    if isinstance(core, Coefficients):
        return Parts([Member(name, core.own_steps, core)], Response(core.link, margin_scale=1.0))
    if isinstance(core, Layers):
        return Parts([Member(name, core.own_steps, core)], Response(core.link))
    return Parts(
        [Member(name, core.own_steps, core)], Response(core.link, len(core.trees), core.margin_scale)
    )


def behind(steps: Sequence[Any], parts: Parts) -> Parts:
    """The parts of a model whose rows first pass through these steps."""
    return replace(parts, members=[replace(own, steps=[*steps, *own.steps]) for own in parts.members])


def in_single_precision(values: Floats) -> Floats:
    """The values rounded to 32 bits."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(np.float64)
