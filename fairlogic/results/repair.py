"""What `repair` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import counted
from fairlogic.language.printer import comment, show
from fairlogic.measures.finding_text import as_rule_text, figure
from fairlogic.measures.findings import Finding, Verdict, shortfall, worst_result
from fairlogic.measures.intervals import Rate
from fairlogic.results.base import Result
from fairlogic.results.verdicts import policy_verdict


@dataclass(frozen=True, eq=False)
class Standing:
    """A model, and how it does on the held-out rows."""

    model: Any
    rows: int
    accuracy: float
    rate: Rate
    findings: Sequence[Finding]

    @property
    def verdict(self) -> Verdict | None:
        return policy_verdict(self.findings)

    @property
    def ranking_key(self) -> tuple[bool, float, float]:
        """Less is better."""
        return self.verdict != "pass", round(shortfall(self.findings), 9), self.rate.value or 0.0

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "rows": self.rows,
            "accuracy": self.accuracy,
            "rate": self.rate.to_dict(),
            "requirements": [{"kind": f.kind, **f.to_dict()} for f in self.findings if f.kind != "report"],
        }


@dataclass(frozen=True, repr=False)
class RepairResult(Result):
    """`retrained` is the model trained again with nothing added; `dropped`, without the sensitive columns."""

    before: Standing
    after: Standing
    retrained: Standing
    dropped: Standing
    question: sx.DependsOn
    methods: Sequence[str]
    rounds: int
    files: Sequence[Path]

    def _findings(self) -> Sequence[Finding]:
        return self.after.findings

    @property
    def model(self) -> Any:
        return self.after.model

    @property
    def verdict(self) -> Verdict | None:
        return self.after.verdict

    @property
    def summary(self) -> str:
        outcome = f"repaired by {' and '.join(self.methods)}, the best of {counted(self.rounds, 'round')}"
        if not self.methods:
            cause = "it needs no repair" if self.verdict == "pass" else "nothing helped"
            outcome = f"{cause}, so the model is kept as it was"
        return f"{self.verdict or 'done'}: on {counted(self.after.rows, 'held-out row')}; {outcome}"

    @property
    def standings(self) -> dict[str, Standing]:
        return {name: getattr(self, name) for name in ("before", "after", "retrained", "dropped")}

    @property
    def table(self) -> list[list[str]]:
        """A row for each figure, and a column for each model. A line shows its worst group."""
        models = list(self.standings.values())
        rows = [
            [f"rate({show(self.question)})", *(figure(found.rate.value) for found in models)],
            ["accuracy", *(figure(found.accuracy) for found in models)],
        ]
        for findings in zip(*(found.findings for found in models), strict=True):
            if findings[0].kind != "report":
                cells = (
                    f"{figure(worst_result(f)[1].value) if f.results else ''} {f.verdict}" for f in findings
                )
                rows.append([findings[0].source, *cells])
        return rows

    def to_dict(self) -> dict[str, Any]:
        return {
            **super().to_dict(),
            **{name: standing.to_dict() for name, standing in self.standings.items()},
            "changed": bool(self.methods),
            "methods": list(self.methods),
            "rounds": self.rounds,
            "files": list(map(str, self.files)),
        }

    def __str__(self) -> str:
        lines = (
            f"{what}: " + ", ".join(map(" ".join, zip(self.standings, cells, strict=True)))
            for what, *cells in self.table
        )
        return "\n".join(
            [super().__str__() + comment("\n".join(lines)) + "\n", *map(as_rule_text, self.after.findings)]
        )
