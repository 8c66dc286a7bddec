"""When to give up, and whom to tell of progress."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field


class Compiling:
    """The time that this process has spent compiling kernels, which no budget is charged for."""

    seconds = 0.0


@dataclass(frozen=True, kw_only=True)
class Budget:
    # On the clock of `time.monotonic`.
    deadline: float = math.inf
    tell: Callable[[str], object] = lambda _: None
    compiled_before: float = field(default_factory=lambda: Compiling.seconds)

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline + Compiling.seconds - self.compiled_before - time.monotonic())

    def within(self, seconds: float) -> Budget:
        """From now, whatever was left."""
        return Budget(deadline=time.monotonic() + seconds, tell=self.tell)

    @property
    def is_timed(self) -> bool:
        """Without a deadline an engine stops by a count of its work, so that every run agrees."""
        return math.isfinite(self.deadline)
