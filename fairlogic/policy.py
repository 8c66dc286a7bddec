"""The Python face: a policy, and a method for each command."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from fairlogic.hlmrf.effort import Effort
from fairlogic.language.diagnostics import Source, error
from fairlogic.language.printer import show
from fairlogic.language.program import Program, load_program, parse_program
from fairlogic.workflows import check, infer, predict
from fairlogic.workflows.request import Request, effort_from
from fairlogic.workflows.results import CheckResult, InferResult, PredictResult, ReportResult

FilePath = str | os.PathLike[str]
Progress = Callable[[str], object]


class Policy:
    """A parsed rule file. Make one with `load` or `parse`.

    In every method, `data` (a path or any data frame) and `model` (a path, a fitted model, a
    function or another `Policy`) replace those that the file names. `trust` allows a model file
    that can run code, `seconds` limits the solver, and `progress` is called with short messages.
    """

    def __init__(self, program: Program) -> None:
        self._program = program

    def check(
        self,
        data: object = None,
        model: object = None,
        *,
        seed: int = 0,
        seconds: float | None = None,
        trust: bool = False,
        progress: Progress | None = None,
    ) -> CheckResult:
        """Judge every `require` on recorded decisions, on a model, or on the rules alone."""
        return check.check(self._program, _request(data, model, trust, seed, effort_from(seconds, progress)))

    def report(
        self,
        data: object = None,
        model: object = None,
        *,
        seed: int = 0,
        seconds: float | None = None,
        trust: bool = False,
        progress: Progress | None = None,
    ) -> ReportResult:
        """The figures of the `report` lines alone."""
        return check.report(self._program, _request(data, model, trust, seed, effort_from(seconds, progress)))

    def predict(
        self,
        data: object = None,
        model: object = None,
        *,
        out: FilePath | None = None,
        seed: int = 0,
        seconds: float | None = None,
        trust: bool = False,
        progress: Progress | None = None,
    ) -> PredictResult:
        """Each row's score and decision, whatever the other rows are. `out` is a CSV or Parquet file."""
        request = _request(data, model, trust, seed, effort_from(seconds, progress))
        return predict.predict(self._program, request, None if out is None else Path(out))

    def infer(
        self,
        data: object = None,
        model: object = None,
        *,
        out: FilePath | None = None,
        solver: str = "admm",
        max_iterations: int | None = None,
        max_ground_rules: int | None = None,
        seed: int = 0,
        seconds: float | None = None,
        progress: Progress | None = None,
    ) -> InferResult:
        """Decide all rows jointly, under the `require` lines. `out` is a folder."""
        effort = effort_from(seconds, progress, solver, max_iterations, max_ground_rules)
        request = _request(data, model, False, seed, effort)
        return infer.infer(self._program, request, None if out is None else Path(out))

    def __str__(self) -> str:
        return "".join(f"{show(statement)}\n" for statement in self._program.written)

    def __repr__(self) -> str:
        return f"<Policy {self._program.source.name}>"


def load(path: FilePath) -> Policy:
    """Read a rule file. Paths inside it are relative to it."""
    return Policy(load_program(Path(path)))


def parse(text: str) -> Policy:
    """Read rule-file text. Paths inside it are relative to the working directory."""
    return Policy(parse_program(Source("<policy>", text.removeprefix("\ufeff").replace("\r\n", "\n"))))


def _request(data: object, model: object, trust: bool, seed: int, effort: Effort) -> Request:
    if seed < 0:
        raise error(f"`seed` must be 0 or more, not {seed}")
    return Request(data, model._program if isinstance(model, Policy) else model, trust, seed, effort)
