"""What `repair` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import counted
from fairlogic.language.printer import comment, show
from fairlogic.measures.finding_text import as_rule_text, figure, worst_figure
from fairlogic.measures.findings import Finding, Verdict, shortfall, worst, worst_result
from fairlogic.measures.intervals.simultaneous import Rate
from fairlogic.results.base import Result, policy_verdict

_LEGEND = {
    "retrained": "with nothing added",
    "dropped": "without the sensitive columns",
    "baseline": "the given model, approving the same share as the new one",
}


@dataclass(frozen=True)
class Fit:
    """A regressor's `error` by its own `measure`, and the mean of what it predicts."""

    measure: str
    error: float
    mean_prediction: float


@dataclass(frozen=True, eq=False)
class Standing:
    """A model, and how it does on some rows. `rate` is that of `depends_on`, if a column is sensitive.

    A regressor has a `fit`, and its `accuracy` is D², the share of the error that it explains.
    """

    model: Any
    rows: int
    accuracy: float
    rate: Rate | None = None
    findings: Sequence[Finding] = ()
    auc: float | None = None
    selection_rate: float = 0.0
    # For the baseline: the decision that stands in place of the policy's own.
    decision: sx.Expr | None = None
    fit: Fit | None = None

    @property
    def merit(self) -> str:
        """What `accuracy` is called."""
        return "D²" if self.fit else "accuracy"

    @property
    def figures(self) -> dict[str, float | None]:
        """How well it predicts, by heading."""
        if self.fit:
            return {
                self.fit.measure: self.fit.error,
                self.merit: self.accuracy,
                "mean prediction": self.fit.mean_prediction,
            }
        return {self.merit: self.accuracy, "auc": self.auc, "selection rate": self.selection_rate}

    @property
    def verdict(self) -> Verdict | None:
        """The policy's verdict on these rows."""
        return policy_verdict(self.findings)

    @property
    def ranking_key(self) -> tuple[bool, float, float]:
        """Less is better."""
        return (
            self.verdict != "pass",
            round(shortfall(self.findings), 9),
            (self.rate and self.rate.value) or 0.0,
        )

    def finding(self, source: str) -> Finding | None:
        """The finding for the line with this text, if it was judged."""
        return next((finding for finding in self.findings if finding.source == source), None)

    def worst_value(self, source: str) -> float | None:
        """The value of that line's worst group."""
        finding = self.finding(source)
        value = worst_result(finding)[1].value if finding and finding.results else None
        return None if value is None else float(value)

    def to_dict(self) -> dict[str, Any]:
        """Its part of the JSON document."""
        return {
            "verdict": self.verdict,
            "rows": self.rows,
            "accuracy": None if self.fit else self.accuracy,
            "auc": self.auc,
            "selection_rate": None if self.fit else self.selection_rate,
            **({"fit": {**asdict(self.fit), "explained": self.accuracy}} if self.fit else {}),
            "rate": self.rate and self.rate.to_dict(),
            **({"decision": show(self.decision)} if self.decision else {}),
            "requirements": [{"kind": f.kind, **f.to_dict()} for f in self.findings if f.kind != "report"],
        }


@dataclass(frozen=True)
class Objection:
    """Why a line is not said to pass, whatever the held-out rows show."""

    verdict: Verdict
    line: str
    reason: str

    def __str__(self) -> str:
        return f"{self.line}: {self.reason}"


@dataclass(frozen=True, repr=False)
class RepairResult(Result):
    """The given model and the new one on held-out rows, beside some others to compare them with.

    `retrained` is the model trained again with nothing added, and `dropped` without the sensitive columns.
    `baseline` is the given model with its cut-off moved. `frontier` has the models that `reweigh` tried.
    """

    before: Standing
    after: Standing
    retrained: Standing
    dropped: Standing
    question: sx.DependsOn | None
    methods: Sequence[str]
    rounds: int
    files: Sequence[Path]
    baseline: Standing | None = None
    frontier: Sequence[Standing] = ()
    objections: Sequence[Objection] = ()
    blind_to: Sequence[str] = ()
    is_group_aware: bool = False
    notes: Sequence[str] = ()

    def _findings(self) -> Sequence[Finding]:
        return self.after.findings

    @property
    def model(self) -> Any:
        """The new model, or the given one if nothing was better."""
        return self.after.model

    @property
    def _verdict(self) -> Verdict | None:
        """That on the held-out rows, unless `check` on all rows or the want of a margin objects."""
        if self.after.verdict is None:
            return None
        return worst([self.after.verdict, *(objection.verdict for objection in self.objections)])

    @property
    def summary(self) -> str:
        outcome = "repaired" if self.verdict in ("pass", None) else "changed"
        outcome += f" by {' and '.join(self.methods)}, the best of {counted(self.rounds, 'round')}"
        if not self.methods:
            cause = "it needs no repair" if self.verdict == "pass" else "nothing helped"
            outcome = f"{cause}, so the model is kept as it was"
        return f"{self.verdict or 'done'}: on {counted(self.after.rows, 'held-out row')}; {outcome}"

    @property
    def standings(self) -> dict[str, Standing]:
        """The models of the table, by their headings."""
        names = ("before", "after", *_LEGEND)
        return {name: standing for name in names if (standing := getattr(self, name))}

    @property
    def legend(self) -> str:
        """What the table's headings mean."""
        return "; ".join(f"{name}: {meaning}" for name, meaning in _LEGEND.items() if name in self.standings)

    @property
    def _claims(self) -> list[Finding]:
        return [finding for finding in self.after.findings if finding.kind != "report"]

    @property
    def table(self) -> list[list[str]]:
        """A row for each figure, and a column for each model. A line shows its worst group."""
        models = list(self.standings.values())
        rows = []
        if self.question:
            rates = (figure(model.rate.value) if model.rate else "" for model in models)
            rows.append([f"rate({show(self.question)})", *rates])
        headings = [*self.after.figures, *(claim.title for claim in self._claims)]
        return rows + [list(row) for row in zip(headings, *map(self._cells, models), strict=True)]

    def _cells(self, model: Standing) -> list[str]:
        findings = (model.finding(claim.source) for claim in self._claims)
        figures = map(figure, model.figures.values())
        return [*figures, *(worst_figure(finding) if finding else "" for finding in findings)]

    @property
    def frontier_headings(self) -> list[str]:
        """The headings of `frontier_table`. The lines are numbered in the order of the table above it."""
        return ["frontier", *self.after.figures, *(f"requirement {n + 1}" for n in range(len(self._claims)))]

    @property
    def frontier_table(self) -> list[list[str]]:
        """A row for each model of the frontier."""
        return [["chosen" if model is self.after else "", *self._cells(model)] for model in self.frontier]

    def to_dict(self) -> dict[str, Any]:
        return {
            **super().to_dict(),
            "baseline": None,
            **{name: standing.to_dict() for name, standing in self.standings.items()},
            "frontier": [{"chosen": model is self.after, **model.to_dict()} for model in self.frontier],
            "changed": bool(self.methods),
            "methods": list(self.methods),
            "rounds": self.rounds,
            "group_aware": self.is_group_aware,
            "blind_to": list(self.blind_to),
            "objections": list(map(asdict, self.objections)),
            "notes": list(self.notes),
            "files": list(map(str, self.files)),
        }

    def __str__(self) -> str:
        lines = [
            f"{what}: "
            + ", ".join(f"{name} {cell}" for name, cell in zip(self.standings, cells, strict=True) if cell)
            for what, *cells in self.table
        ]
        heading = super().__str__() + comment("\n".join([*lines, *self.notes])) + "\n"
        return "\n".join([heading, *map(as_rule_text, self.after.findings)])
