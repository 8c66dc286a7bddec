"""What a caller gives besides the program, as every workflow takes it."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from fairlogic.hlmrf.options import SOLVERS, Effort
from fairlogic.language import statements as st
from fairlogic.language.diagnostics import error
from fairlogic.language.program import Program, path_of
from fairlogic.language.syntax import Text
from fairlogic.runtime.workers import Workers


@dataclass(frozen=True)
class Request:
    data: object = None
    model: object = None
    trust: bool = False
    seed: int = 0
    effort: Effort = field(default_factory=Effort)
    workers: Workers = field(default_factory=Workers)

    @property
    def untimed(self) -> Request:
        return replace(self, effort=replace(self.effort, deadline=math.inf))

    def input_files(self, program: Program) -> list[Path]:
        """The files that no output may replace."""
        named = [found.path for found in program.statements if isinstance(found, st.Data | st.Model)]
        contents = (source.content for predicate in program.all(st.Predicate) for source in predicate.sources)
        named += [content for content in contents if isinstance(content, Text)]
        given = [Path(value) for value in (self.data, self.model) if isinstance(value, str | os.PathLike)]
        own = {
            found.span.source.folder / Path(found.span.source.name).name
            for found in program.statements
            if found.span
        }
        return [*map(path_of, named), *given, *own]


def effort_from(
    seconds: float | None,
    progress: Callable[[str], object] | None,
    solver: str = "admm",
    max_iterations: int | None = None,
    max_ground_rules: int | None = None,
) -> Effort:
    if solver not in SOLVERS:
        raise error(f"unknown solver `{solver}`", hint=f"choose {' or '.join(SOLVERS)}")
    limits = {"seconds": seconds, "max_iterations": max_iterations, "max_ground_rules": max_ground_rules}
    for name, limit in limits.items():
        if limit is not None and not limit >= 0:
            raise error(f"`{name}` must be 0 or more, not {limit}")
    return Effort(
        solver=solver,
        iterations=Effort.iterations if max_iterations is None else max_iterations,
        deadline=math.inf if seconds is None else time.monotonic() + seconds,
        ground_rules=Effort.ground_rules if max_ground_rules is None else max_ground_rules,
        tell=progress or Effort().tell,
    )
