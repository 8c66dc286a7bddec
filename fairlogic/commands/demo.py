"""The tour: a rule model on Adult fails its policy, is solved under it, and passes."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from fairlogic.commands.check import check
from fairlogic.commands.infer.command import infer
from fairlogic.data.output import write_files
from fairlogic.language.program import load_program
from fairlogic.language.resources import shipped
from fairlogic.loading.request import Request
from fairlogic.results.base import FORMAT, CheckResult
from fairlogic.results.infer import InferResult


@dataclass(frozen=True)
class Tour:
    """`after` is None if an edited policy could not be solved."""

    policy: Path
    text: str
    before: CheckResult
    solved: InferResult
    after: CheckResult | None

    @property
    def last(self) -> CheckResult | InferResult:
        return self.solved if self.after is None else self.after

    @property
    def exit_status(self) -> int:
        return self.last.exit_status

    def to_dict(self) -> dict[str, Any]:
        steps = {"before": self.before, "infer": self.solved, "after": self.after}
        documents = {name: None if result is None else result.to_dict() for name, result in steps.items()}
        return {"format": FORMAT, "verdict": self.last.verdict, **documents}


def demo(folder: Path, request: Request) -> Tour:
    """Files already in `folder` are the user's edits, and are kept."""
    originals = [file for file in (shipped("examples") / "demo").iterdir() if file.is_file()]
    absent = [file for file in originals if not (folder / file.name).exists()]
    write_files({folder / file.name: partial(shutil.copyfile, file) for file in absent})
    policy = folder / "policy.fl"
    program = load_program(policy)
    before, solved = check(program, request), infer(program, request, folder / "out")
    after = check(load_program(folder / "audit.fl"), request) if solved.files else None
    return Tour(policy, program.source.text, before, solved, after)
