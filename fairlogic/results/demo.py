"""What `demo` returns."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairlogic.results.base import CheckResult
from fairlogic.results.infer import InferResult
from fairlogic.runtime.version import RESULT_FORMAT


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
        return {"format": RESULT_FORMAT, "verdict": self.last.verdict, **documents}
