"""What the workflows return. `to_dict()` is the `--json` document, and `str()` is rule-file text."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from fairlogic.data.rows import Rows
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Diagnostic, counted
from fairlogic.language.printer import comment, show
from fairlogic.language.statements import Statement
from fairlogic.measures.finding_text import as_rule_text
from fairlogic.measures.findings import Finding, Verdict, worst

FORMAT = 1
EXIT_STATUS: Mapping[str | None, int] = {None: 0, "pass": 0, "fail": 1, "inconclusive": 3}
NOT_CONVERGED = "the solver did not converge, so these are not the rules' true scores"
JOINT_NOTICE = (
    "These rows were decided jointly: otherwise identical rows may be treated differently by group, "
    "which some law forbids."
)


def _located(statement: Statement) -> dict[str, Any]:
    span = statement.span
    return {"file": span and span.source.name, "line": span and span.line, "source": show(statement)}


def conflict_text(conflict: Sequence[Statement]) -> str:
    heading = "these lines cannot all be met:" if len(conflict) > 1 else "this line cannot be met:"
    return "\n".join([heading, *("  {file}:{line}: {source}".format(**_located(line)) for line in conflict)])


class InfeasibleError(ValueError):
    """Hard rules contradict one another, so the rules give no scores. `conflict` holds those rules."""

    def __init__(self, conflict: Sequence[Statement]) -> None:
        super().__init__(conflict)
        self.conflict = tuple(conflict)

    def __str__(self) -> str:
        return conflict_text(self.conflict)

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, "verdict": "fail", "conflict": list(map(_located, self.conflict))}


@dataclass(frozen=True)
class RowCounts:
    """The rows used, and those left out because `where` is false or unknown."""

    used: int
    excluded: int
    unknown: int

    @staticmethod
    def of(rows: Rows) -> RowCounts:
        return RowCounts(rows.table.height, rows.excluded, rows.unknown)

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

    @property
    def rows(self) -> int:
        return self.counts.used

    @property
    def verdict(self) -> Verdict | None:
        return None if self.converged else "inconclusive"

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]

    @property
    def summary(self) -> str:
        return f"{self.verdict or 'done'}: {self.counts}" + ("" if self.converged else f"; {NOT_CONVERGED}")

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "verdict": self.verdict,
            **self.counts.to_dict(),
            "converged": self.converged,
            "warnings": [found.to_dict() for found in self.warnings],
        }

    def __str__(self) -> str:
        notes = [self.summary, *(f"warning: {found.message}" for found in self.warnings)]
        return comment("\n".join(notes)) + "\n"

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


@dataclass(frozen=True)
class Change:
    """How joint inference moved a group's decisions, against the rules alone."""

    group: sx.Expr
    rows: int
    gained: int
    lost: int

    def to_dict(self) -> dict[str, Any]:
        counts = {"changed": self.gained + self.lost, "gained": self.gained, "lost": self.lost}
        return {"group": show(self.group), "rows": self.rows, **counts}


@dataclass(frozen=True, repr=False)
class InferResult(JudgedResult):
    objective: float | None
    ground_rules: int
    iterations: int
    changed: Sequence[Change] = ()
    conflict: Sequence[Statement] = ()
    files: Sequence[Path] = ()
    _frame: Callable[[], Any] = lambda: None
    _atoms: Callable[[], Mapping[str, Any]] = field(default=dict)

    @cached_property
    def frame(self) -> Any:
        """The rows with their `score` and `decision`, in the kind of frame that was given."""
        return self._frame()

    @cached_property
    def atoms(self) -> Mapping[str, Any]:
        """For each predicate with targets, a pandas frame of their arguments and `value`."""
        return self._atoms()

    @property
    def is_joint(self) -> bool:
        return any(is_enforced(finding) for finding in self.findings)

    @property
    def verdict(self) -> Verdict | None:
        """Over every `require`, also those that are only reported. None if there is none."""
        if self.conflict or not self.converged:
            return "fail" if self.conflict else "inconclusive"
        return worst(self._verdicts()) if self._verdicts() else None

    @property
    def exit_status(self) -> int:
        """A line that reads `label` is only reported, so it does not fail the command."""
        enforced = [
            found.verdict for found in self.findings if found.kind == "require" and is_enforced(found)
        ]
        if self.conflict or not self.converged:
            return super().exit_status
        return EXIT_STATUS[worst(enforced)] if enforced else 0

    @property
    def summary(self) -> str:
        if self.conflict:
            return f"fail: {conflict_text(self.conflict)}"
        work = f"{counted(self.ground_rules, 'ground rule')}, {counted(self.iterations, 'iteration')}"
        rows = f"{self.counts}; " if self.rows else ""
        if not self.converged:
            advice = "allow more --seconds or --max-iterations"
            return f"inconclusive: the solver did not converge ({rows}{work}); {advice}"
        aside = "; only lines that read `label`, which are not enforced, fall short"
        summary = f"{self.verdict or 'done'}: {rows}{work}, objective {self.objective:.6g}"
        return summary if self.exit_status == EXIT_STATUS[self.verdict] else summary + aside

    def _entry(self, finding: Finding) -> dict[str, Any]:
        return {**super()._entry(finding), "enforced": is_enforced(finding)}

    def to_dict(self) -> dict[str, Any]:
        return {
            **super().to_dict(),
            "objective": self.objective,
            "ground_rules": self.ground_rules,
            "iterations": self.iterations,
            "notice": JOINT_NOTICE if self.is_joint else None,
            "changed": [change.to_dict() for change in self.changed],
            "conflict": list(map(_located, self.conflict)),
            "files": list(map(str, self.files)),
        }

    def __str__(self) -> str:
        changes = [
            f"{show(c.group)}: of {c.rows:,}, {c.gained:,} gained and {c.lost:,} lost" for c in self.changed
        ]
        return super().__str__() + (
            "\n" + comment("\n".join([JOINT_NOTICE, *changes])) + "\n" if self.is_joint else ""
        )


def is_enforced(finding: Finding) -> bool:
    return finding.kind != "report" and not finding.line.reads_label
