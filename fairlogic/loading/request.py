"""What a caller gives besides the program, as every command takes it."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from fairlogic.hlmrf.options import SOLVERS, SolverOptions
from fairlogic.language import statements as st
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, diagnose, error
from fairlogic.language.program import Program, path_of
from fairlogic.language.syntax import Text
from fairlogic.runtime.context import Progress, RunContext, silent


@dataclass(frozen=True)
class Request:
    """The caller's data and model, which replace the program's own, and how the command is to run."""

    data: object = None
    model: object = None
    trust: bool = False
    context: RunContext = field(default_factory=RunContext)
    solver: SolverOptions = field(default_factory=SolverOptions)

    @property
    def solver_options(self) -> SolverOptions:
        """The solver's options, as part of this run."""
        return replace(self.solver, context=self.context)

    def untimed(self) -> Request:
        """The request with no time limit."""
        return replace(self, context=self.context.untimed())

    def input_files(self, program: Program) -> list[Path]:
        """The files that no output may replace."""
        paths = (found.path for found in program.statements if isinstance(found, st.Data | st.Model))
        named = list(filter(None, paths))
        contents = (source.content for predicate in program.all(st.Predicate) for source in predicate.sources)
        named += [content for content in contents if isinstance(content, Text)]
        given = [Path(value) for value in (self.data, self.model) if isinstance(value, str | os.PathLike)]
        own = {
            found.span.source.folder / Path(found.span.source.name).name
            for found in program.statements
            if found.span
        }
        return [*map(path_of, named), *given, *own]


def run_context(seed: int = 0, seconds: float | None = None, progress: Progress | None = None) -> RunContext:
    """The context for a caller's arguments, which are checked."""
    _check_not_negative(seed=seed, seconds=seconds)
    context = RunContext(seed=seed, progress=progress or silent)
    return context if seconds is None else context.within(seconds)


def solver_options(
    solver: str = "admm", max_iterations: int | None = None, max_ground_rules: int | None = None
) -> SolverOptions:
    """The solver's options for a caller's arguments, which are checked."""
    if solver not in SOLVERS:
        raise error(f"unknown solver `{solver}`", hint=f"choose {' or '.join(SOLVERS)}")
    _check_not_negative(max_iterations=max_iterations, max_ground_rules=max_ground_rules)
    return SolverOptions(
        solver=solver,
        iterations=SolverOptions.iterations if max_iterations is None else max_iterations,
        ground_rules=SolverOptions.ground_rules if max_ground_rules is None else max_ground_rules,
    )


def unused(flag: str, why: str) -> Diagnostic:
    """The warning for a flag that was given, and has no effect on this run."""
    return diagnose(Code.UNUSED_FLAG, f"{flag} does not apply here: {why}", flag=flag)


def _check_not_negative(**arguments: float | None) -> None:
    for name, value in arguments.items():
        if value is not None and not value >= 0:
            raise error(f"`{name}` must be 0 or more, not {value}")
