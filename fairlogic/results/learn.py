"""What `learn` returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairlogic.language.printer import show
from fairlogic.language.statements import Rule
from fairlogic.measures.findings import Verdict, worst
from fairlogic.results.base import JudgedResult


@dataclass(frozen=True, repr=False, kw_only=True)
class LearnResult(JudgedResult):
    """`text` is the learned program. Each rule comes with its support: the groundings that it has."""

    text: str
    rules: Sequence[tuple[Rule, int]]
    figures: Mapping[str, Any]
    headline: str
    evaluations: Sequence[Mapping[str, Any]] = ()
    files: Sequence[Path] = ()

    @property
    def verdict(self) -> Verdict | None:
        if not self.converged:
            return "inconclusive"
        return worst(self._verdicts()) if self._verdicts() else None

    @property
    def summary(self) -> str:
        return f"{self.verdict or 'done'}: {self.headline}"

    def to_dict(self) -> dict[str, Any]:
        rules = [
            {
                "source": show(rule),
                "weight": float(rule.weight.value) if rule.weight else None,
                "support": support,
            }
            for rule, support in self.rules
        ]
        lists = {"rules": rules, "evaluations": list(self.evaluations), "files": list(map(str, self.files))}
        return {**super().to_dict(), **self.figures, **lists}

    def __str__(self) -> str:
        return self.text
