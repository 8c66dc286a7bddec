"""A score as a tape: a list of arithmetic steps over a group's sums, which both searches can evaluate.

A channel is a number of 0 or more for each cell, such as its weight or its favourable decisions.

    INSIDE(channel)      its sum over the group
    OUTSIDE(channel)     its sum over the rest
    MEAN(a, b, floor)    a / (a + b), where a + b is known to be at least `floor` in a frequent group
    SIGN(a)              whether a >= 0: truth is 1, falsehood 0 and the undefined a half
    WALL(a, b)           b if a > 0, or else infinity
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from fairlogic.runtime.arrays import Floats, Indices

CONSTANT, INSIDE, OUTSIDE, MEAN, ADD, SUBTRACT, MULTIPLY, DIVIDE, MIN, MAX, ABS, ROOT, SIGN, WALL = range(14)
# The columns of a step.
OPERATOR, FIRST, SECOND, THIRD = range(4)
NO_OPERAND = -1
# An objective ends with whether the group is admitted, and then its score.
ADMITS_STEP = -2
SCORE_STEP = -1
# The first channel is always the weight.
WEIGHT = 0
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
    SIGN: lambda a: np.where(np.isnan(a), 0.5, a >= 0),
    WALL: lambda a, b: np.where(a <= 0, np.inf, b),
}


@dataclass(frozen=True, eq=False)
class Objective:
    """A finished tape. A step is an operator and up to three earlier steps; `channels` has a row a cell."""

    steps: Indices
    constants: Floats
    channels: Floats

    def values(self, inside: Floats, known: Floats) -> Floats:
        """The score of each row of sums, and -inf where it is undefined or the group is not admitted."""
        results: list[Any] = []
        with np.errstate(all="ignore"):
            for (operator, *operands), constant in zip(self.steps.tolist(), self.constants, strict=True):
                if operator == CONSTANT:
                    results.append(constant)
                elif operator == INSIDE:
                    results.append(inside[:, operands[0]])
                elif operator == OUTSIDE:
                    whole = known[..., operands[0]]
                    rest = whole - inside[:, operands[0]]
                    results.append(np.where(rest > TIE * whole, rest, 0))
                else:
                    arguments = [results[step] for step in operands if step != NO_OPERAND]
                    results.append(_NUMPY[operator](*arguments))
        is_scored = (results[ADMITS_STEP] >= 0.5) & ~np.isnan(results[SCORE_STEP])
        scores = np.where(is_scored, results[SCORE_STEP], -np.inf)
        return np.broadcast_to(scores, len(inside))

    @property
    def is_two_sided(self) -> bool:
        """Whether a group is compared with the rest, so that the rest tells the same story."""
        operators = self.steps[:, OPERATOR]
        summed_inside = set(self.steps[operators == INSIDE, FIRST])
        summed_outside = set(self.steps[operators == OUTSIDE, FIRST])
        return len(summed_inside & summed_outside) > 1


class Tape:
    """A recorder of steps. Each method returns the number of a step, and records no step twice."""

    def __init__(self, mass: Floats) -> None:
        self._steps: dict[tuple[Any, ...], int] = {}
        self._channels: dict[bytes, int] = {mass.tobytes(): WEIGHT}

    def apply(self, operator: int, *operands: Any) -> int:
        """The step `operator(*operands)`."""
        return self._steps.setdefault((operator, *operands), len(self._steps))

    def constant(self, value: float) -> int:
        """The step that is always `value`."""
        return self.apply(CONSTANT, float(value))

    def total(self, side: int, channel: Floats) -> int:
        """The sum of a channel on one side of the group: INSIDE or OUTSIDE."""
        if not channel.any():
            return self.constant(0)
        return self.apply(side, self._channels.setdefault(channel.tobytes(), len(self._channels)))

    def fold(self, operator: int, *operands: int) -> int:
        """The operator applied to all the operands from left to right."""
        kept = [step for step in operands if operator != ADD or step != self.constant(0)]
        return reduce(lambda left, right: self.apply(operator, left, right), kept or operands[:1])

    def scaled(self, step: int, factor: float, shift: float = 0.0) -> int:
        """factor · step + shift."""
        product = step if factor == 1 else self.apply(MULTIPLY, step, self.constant(factor))
        return self.fold(ADD, product, self.constant(shift))

    def objective(self, score: int, admits: int) -> Objective:
        """Finish the tape, keeping only the steps and channels that `score` and `admits` need."""
        recorded = list(self._steps)
        steps: list[list[int]] = []
        constants: list[float] = []
        new_step: dict[int, int] = {}
        new_channel = {WEIGHT: WEIGHT}

        def emit(operator: int, operands: list[int], constant: float = 0.0) -> int:
            padding = [NO_OPERAND] * (3 - len(operands))
            steps.append([operator, *operands, *padding])
            constants.append(constant)
            return len(steps) - 1

        for step in _needed_steps(recorded, {score, admits}):
            operator, *operands = recorded[step]
            if operator == CONSTANT:
                new_step[step] = emit(operator, [], operands[0])
            elif operator in (INSIDE, OUTSIDE):
                channel = new_channel.setdefault(operands[0], len(new_channel))
                new_step[step] = emit(operator, [channel])
            else:
                new_step[step] = emit(operator, [new_step[operand] for operand in operands])
        # max(x, x) copies each result to its place at the end.
        for result in (admits, score):
            emit(MAX, [new_step[result], new_step[result]])
        channels = list(self._channels)
        return Objective(
            steps=np.array(steps, np.int64),
            constants=np.array(constants),
            channels=np.column_stack([np.frombuffer(channels[channel]) for channel in new_channel]),
        )


def _needed_steps(recorded: list[tuple[Any, ...]], results: set[int]) -> list[int]:
    """The results and all the steps that they are computed from, in order."""
    needed = set(results)
    for step in reversed(range(len(recorded))):
        operator, *operands = recorded[step]
        if step in needed and operator not in (CONSTANT, INSIDE, OUTSIDE):
            needed.update(operands)
    return sorted(needed)
