"""What every long step is given: a seed, a time budget, where to report progress, and the workers."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from fairlogic.runtime.workers import Workers

Progress = Callable[[str], object]


class SpentError(Exception):
    """A search has used its budget."""


class Compiling:
    """The time that this process has spent compiling kernels, which no budget is charged for."""

    seconds = 0.0


@dataclass(frozen=True)
class Budget:
    """When to give up. `deadline` is on the clock of `time.monotonic`."""

    deadline: float = math.inf
    compiled_before: float = field(default_factory=lambda: Compiling.seconds)

    @property
    def seconds_left(self) -> float:
        """The time until the deadline, which compiling puts off; never below 0."""
        return max(0.0, self.deadline + Compiling.seconds - self.compiled_before - time.monotonic())


def silent(message: str) -> None:
    """The progress callback that shows nothing."""


@dataclass(frozen=True, kw_only=True)
class RunContext:
    """The seed, the budget, the progress callback and the workers of one run."""

    seed: int = 0
    budget: Budget = field(default_factory=Budget)
    progress: Progress = silent
    workers: Workers = field(default_factory=Workers)

    @property
    def seconds_left(self) -> float:
        """The time left in the budget; infinite if there is no deadline."""
        return self.budget.seconds_left

    @property
    def is_timed(self) -> bool:
        """Whether there is a deadline. Without one an engine stops by a count of its work, so runs agree."""
        return math.isfinite(self.budget.deadline)

    def within(self, seconds: float) -> RunContext:
        """The context with this much time from now, whatever was left."""
        return replace(self, budget=Budget(time.monotonic() + seconds))

    def untimed(self) -> RunContext:
        """The context without a deadline."""
        return replace(self, budget=Budget())
