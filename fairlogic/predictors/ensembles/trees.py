"""A library's trees as it has them: over its features, with its exact way of sending one left or right."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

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
    link: Literal["logistic", "mean"]
    offset: float = 0.0
    scale: float = 1.0
    # The relative error of one addition.
    roundoff: float = 2.0**-52
    # The categories of the features that a frame may hold as such.
    coded: Sequence[Sequence[Any] | None] | None = None
    sparse_zero_is_missing: bool = False
    # Whether the library turns an array of whole numbers into 32-bit reals, though not one of reals.
    rounds_whole_numbers: bool = False
    # The steps that the estimator itself applies to its rows.
    own_steps: Sequence[Any] = ()


def in_single_precision(values: Floats) -> Floats:
    """The values rounded to 32 bits."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(np.float64)
