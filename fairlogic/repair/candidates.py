"""What `reweigh` trains a model towards, and what comes of it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from fairlogic.constraints.effects import Decided
from fairlogic.runtime.arrays import Flags, Floats


@dataclass(frozen=True, eq=False)
class Targets:
    """What a model is trained towards: each row's threshold, or its value, is moved by its shift.

    For a classifier, `level` is the logit of the target of a row on its threshold.
    """

    multipliers: Mapping[Hashable, float]
    shifts: Floats
    level: float = 0.0


@dataclass(frozen=True, eq=False)
class Candidate:
    """A trained model. `miss` is how far it is from its aims, in margins; at 0 or below it has met them."""

    model: Any
    targets: Targets
    # Each row's decision, or a regressor's value.
    outcomes: Flags | Floats
    decided: Decided
    # The same on those rows alone that the model treats as it would new ones.
    unbiased: Decided
    accuracy: float
    # Each row's share of all rows, as far as the targets approve it or raise its value.
    approval: Floats
    # The share that a classifier approves, and the level at which that would have been its targets' share.
    share: float | None = None
    corrected_level: float = 0.0
    miss: float = 0.0


class Shifter(Protocol):
    """Turns the constraints' multipliers into targets, and trains a model towards them."""

    # Whether the model answers rows that it has learned from unlike others, as a deep forest does.
    memorises: bool

    def first_targets(self) -> Targets:
        """Those without any constraint."""

    def targets(self, start: Candidate, keys: Sequence[Hashable], slopes: Floats, limits: Floats) -> Targets:
        """The best whose `approval @ slopes` is within `limits`. `keys` name the constraints."""

    def trained(self, targets: Targets, is_first: bool) -> Candidate:
        """The model that learns them."""
