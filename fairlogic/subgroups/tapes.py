"""A score as straight-line arithmetic over a group's sums, so that both searches can evaluate it.

A channel is a number of 0 or more for each cell; channel 0 is the weight. `INSIDE` and `OUTSIDE` add
one up over the group and over the rest. `MEAN(a, b, floor)` is a / (a + b), where a + b is known to
be at least `floor` in a frequent group. Truth is 1, falsehood 0 and the undefined a half.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from fairlogic.runtime.arrays import Floats, Indices

CONSTANT, INSIDE, OUTSIDE, MEAN, ADD, SUBTRACT, MULTIPLY, DIVIDE, MIN, MAX, ABS, ROOT, SIGN, WALL = range(14)
# Floats nearer than this are taken to be equal.
TIE = 1e-12

_NUMPY: dict[int, Callable[..., Any]] = {
    MEAN: lambda a, b, _floor: a / (a + b),
    ADD: np.add,
    SUBTRACT: np.subtract,
    MULTIPLY: np.multiply,
    DIVIDE: lambda a, b: np.where(b == 0, np.nan, a / b),
    MIN: np.minimum,
    MAX: np.maximum,
    ABS: np.abs,
    ROOT: lambda a: np.sqrt(np.maximum(a, 0)),
    # Whether a is at least 0.
    SIGN: lambda a: np.where(np.isnan(a), 0.5, a >= 0),
    # b, unless a is at most 0: then no limit.
    WALL: lambda a, b: np.where(a <= 0, np.inf, b),
}


@dataclass(frozen=True, eq=False)
class Objective:
    """Each step is an operator and up to three earlier steps. The last two are `admits` and the score."""

    steps: Indices
    constants: Floats
    channels: Floats

    def values(self, inside: Floats, known: Floats) -> Floats:
        """The score of each row of sums, and -inf where it is undefined or the group is not admitted."""
        slots: list[Any] = []
        with np.errstate(all="ignore"):
            for (operator, *operands), constant in zip(self.steps.tolist(), self.constants, strict=True):
                if operator == CONSTANT:
                    slots.append(constant)
                elif operator == INSIDE:
                    slots.append(inside[:, operands[0]])
                elif operator == OUTSIDE:
                    whole = known[..., operands[0]]
                    rest = whole - inside[:, operands[0]]
                    slots.append(np.where(rest > TIE * whole, rest, 0))
                else:
                    slots.append(_NUMPY[operator](*(slots[slot] for slot in operands if slot >= 0)))
        scores = np.where((slots[-2] >= 0.5) & ~np.isnan(slots[-1]), slots[-1], -np.inf)
        return np.broadcast_to(scores, len(inside))

    @property
    def is_two_sided(self) -> bool:
        """Whether a group is compared with the rest, so that the rest tells the same story."""
        inside, outside = (set(self.steps[self.steps[:, 0] == side, 1]) for side in (INSIDE, OUTSIDE))
        return len(inside & outside) > 1


class Tape:
    """Each method gives the number of a step, and makes no step twice."""

    def __init__(self, mass: Floats) -> None:
        self._steps: dict[tuple[Any, ...], int] = {}
        self._channels: dict[bytes, int] = {mass.tobytes(): 0}

    def apply(self, operator: int, *operands: Any) -> int:
        return self._steps.setdefault((operator, *operands), len(self._steps))

    def constant(self, value: float) -> int:
        return self.apply(CONSTANT, float(value))

    def total(self, side: int, channel: Floats) -> int:
        if not channel.any():
            return self.constant(0)
        return self.apply(side, self._channels.setdefault(channel.tobytes(), len(self._channels)))

    def fold(self, operator: int, *operands: int) -> int:
        kept = [slot for slot in operands if operator != ADD or slot != self.constant(0)]
        return reduce(lambda left, right: self.apply(operator, left, right), kept or operands[:1])

    def scaled(self, slot: int, factor: float, shift: float = 0.0) -> int:
        product = slot if factor == 1 else self.apply(MULTIPLY, slot, self.constant(factor))
        return self.fold(ADD, product, self.constant(shift))

    def objective(self, score: int, admits: int) -> Objective:
        """Only the steps and channels that these two need."""
        recorded, channels = list(self._steps), list(self._channels)
        steps: list[list[int]] = []
        constants: list[float] = []
        placed: dict[int, int] = {}
        used = {0: 0}

        def emit(operator: int, operands: list[int], constant: float = 0.0) -> int:
            steps.append([operator, *operands, -1, -1, -1][:4])
            constants.append(constant)
            return len(steps) - 1

        needed = {score, admits}
        for slot in reversed(range(len(recorded))):
            if slot in needed and recorded[slot][0] >= MEAN:
                needed.update(recorded[slot][1:])
        for slot in sorted(needed):
            operator, *operands = recorded[slot]
            if operator == CONSTANT:
                placed[slot] = emit(operator, [], operands[0])
            elif operator in (INSIDE, OUTSIDE):
                placed[slot] = emit(operator, [used.setdefault(operands[0], len(used))])
            else:
                placed[slot] = emit(operator, [placed[operand] for operand in operands])
        for result in (admits, score):
            emit(MAX, [placed[result]] * 2)
        columns = np.column_stack([np.frombuffer(channels[channel]) for channel in used])
        return Objective(np.array(steps, np.int64), np.array(constants), columns)
