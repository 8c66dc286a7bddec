"""A library's trees or weights as it has them: over its features, with its exact arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from fairlogic.runtime.arrays import Flags, Floats, Indices

# The second class's probability is the logistic of the sum, or the sum's range moved onto 0..1, or unknown.
Link = Literal["logistic", "mean", "none"]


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
    # The steps that the estimator itself applies to its rows.
    own_steps: Sequence[Any] = ()


@dataclass(frozen=True, eq=False)
class Coefficients:
    """A linear model's weights for its features. Its sum is its `decision_function`."""

    weights: Floats
    offset: float
    link: Link
    # By feature, the sizes of all the products into which it enters; and how many additions a sum takes.
    sizes: Floats
    additions: int
    is_single_precision: bool


def in_single_precision(values: Floats) -> Floats:
    """The values rounded to 32 bits."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(np.float64)
