"""What the commands return. `to_dict()` is the `--json` document, and `str()` is rule-file text."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from fairlogic.data.rows import Rows
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Diagnostic, counted, listing
from fairlogic.language.printer import column_name, comment, show
from fairlogic.language.statements import Statement
from fairlogic.measures.finding_text import as_rule_text
from fairlogic.measures.findings import Finding, Verdict, worst
from fairlogic.results.notebook import as_html

FORMAT = 1
EXIT_STATUS: Mapping[str | None, int] = {None: 0, "pass": 0, "fail": 1, "inconclusive": 3}
NOT_CONVERGED = "the solver did not converge, so these are not the rules' true scores"


def located(statement: Statement) -> dict[str, Any]:
    span = statement.span
    return {"file": span and span.source.name, "line": span and span.line, "source": show(statement)}


def conflict_text(conflict: Sequence[Statement]) -> str:
    heading = "these lines cannot all be met:" if len(conflict) > 1 else "this line cannot be met:"
    return "\n".join([heading, *("  {file}:{line}: {source}".format(**located(line)) for line in conflict)])


class InfeasibleError(ValueError):
    """Hard rules contradict one another, so the rules give no scores. `conflict` holds those rules."""

    def __init__(self, conflict: Sequence[Statement]) -> None:
        super().__init__(conflict)
        self.conflict = tuple(conflict)

    def __str__(self) -> str:
        return conflict_text(self.conflict)

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, "verdict": "fail", "conflict": list(map(located, self.conflict))}


@dataclass(frozen=True)
class RowCounts:
    """The rows used, and those left out because `where` is false or unknown."""

    used: int
    excluded: int
    unknown: int

    @staticmethod
    def of(rows: Rows) -> RowCounts:
        return RowCounts(rows.height, rows.excluded, rows.unknown)

    def to_dict(self) -> dict[str, int]:
        return {"rows": self.used, "rows_excluded": self.excluded, "rows_unknown": self.unknown}

    def __str__(self) -> str:
        left_out = f"; `where` excludes {self.excluded:,} and is unknown for {self.unknown:,}"
        return counted(self.used, "row") + (left_out if self.excluded or self.unknown else "")


@dataclass(frozen=True, repr=False)
class Result:
    counts: RowCounts
    warnings: Sequence[Diagnostic]
    converged: bool
    # The columns that a trained model was given, in their order.
    inputs: Sequence[str] = field(default=(), kw_only=True)

    @property
    def rows(self) -> int:
        return self.counts.used

    @property
    def verdict(self) -> Verdict | None:
        return None if self.converged else "inconclusive"

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]

    def __bool__(self) -> bool:
        """False if the verdict is `fail` or `inconclusive`, so that `assert policy.check()` tests it."""
        return self.verdict in (None, "pass")

    @property
    def summary(self) -> str:
        return f"{self.verdict or 'done'}: {self.counts}" + ("" if self.converged else f"; {NOT_CONVERGED}")

    @property
    def inputs_note(self) -> str | None:
        names = listing(map(column_name, self.inputs), 50)
        return f"the model's inputs, in order: {names}" if self.inputs else None

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "verdict": self.verdict,
            **self.counts.to_dict(),
            "converged": self.converged,
            "inputs": list(self.inputs),
            "warnings": [found.to_dict() for found in self.warnings],
        }

    def __str__(self) -> str:
        notes = [
            self.summary,
            *filter(None, [self.inputs_note]),
            *(f"warning: {found.message}" for found in self.warnings),
        ]
        return comment("\n".join(notes)) + "\n"

    def _repr_html_(self) -> str:
        return as_html(self.summary, self.to_dict())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.summary}>"


@dataclass(frozen=True, repr=False)
class JudgedResult(Result):
    findings: Sequence[Finding]

    def _verdicts(self) -> list[Verdict]:
        return [finding.verdict for finding in self.findings if finding.kind == "require"]

    def to_dict(self) -> dict[str, Any]:
        return {
            **super().to_dict(),
            "requirements": [self._entry(found) for found in self.findings if found.kind != "report"],
            "reports": [found.to_dict() for found in self.findings if found.kind == "report"],
        }

    def _entry(self, finding: Finding) -> dict[str, Any]:
        return {"kind": finding.kind, **finding.to_dict()}

    def __str__(self) -> str:
        return "\n".join([super().__str__(), *map(as_rule_text, self.findings)])


@dataclass(frozen=True, repr=False)
class CheckResult(JudgedResult):
    """`favourable` holds the model's favourable classes."""

    favourable: Sequence[Any] = ()

    @property
    def verdict(self) -> Verdict:
        return worst(self._verdicts()) if self.converged else "inconclusive"

    @property
    def summary(self) -> str:
        classes = ", ".join(show(sx.literal(found)) for found in self.favourable)
        notes = [f"the favourable class is {classes}"] if classes else []
        return "; ".join([super().summary, *notes, *([] if self._verdicts() else ["no line says `require`"])])

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "favourable": list(self.favourable)}


@dataclass(frozen=True, repr=False)
class ReportResult(JudgedResult):
    """Figures with no pass mark."""


@dataclass(frozen=True, repr=False)
class PredictResult(Result):
    files: Sequence[Path]
    _frame: Callable[[], Any]

    @cached_property
    def frame(self) -> Any:
        """The rows with their `score` and `decision`, in the kind of frame that was given."""
        return self._frame()

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "files": list(map(str, self.files))}
