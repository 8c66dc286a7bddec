"""How closely to solve, and with what."""

from __future__ import annotations

from dataclasses import dataclass, field

from fairlogic.hlmrf.problem import FEASIBILITY
from fairlogic.runtime.context import RunContext


@dataclass(frozen=True)
class SolverOptions:
    """The solver, its tolerances and limits, and the run that it is part of."""

    solver: str = "admm"
    # The duality gap at which to stop, as a share of the objective.
    gap: float = 1e-6
    # The most that any value may have moved since the last restart.
    drift: float = 5e-4
    feasibility: float = FEASIBILITY
    # Whether to go well beyond those on a problem so small that it costs next to nothing.
    polish: bool = True
    iterations: int = 200_000
    ground_rules: int = 50_000_000
    context: RunContext = field(default_factory=RunContext)

    def is_spent(self, iterations: int) -> bool:
        """Whether the solver must stop, for lack of iterations or of time."""
        return iterations >= self.iterations or not self.context.seconds_left
