"""What `compare` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import counted
from fairlogic.language.printer import comment, show
from fairlogic.measures.figures import interval_ends
from fairlogic.measures.finding_text import figure, worst_figure
from fairlogic.results.base import CheckResult, Result

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class ComparedModel:
    """One model's findings and performance. Without a `label`, it has no accuracy and no AUC."""

    name: str
    checked: CheckResult
    accuracy: float | None
    auc: float | None
    selection_rate: float | None

    def to_dict(self) -> dict[str, Any]:
        """Its entry under `models`."""
        document = self.checked.to_dict()
        return {
            "name": self.name,
            "verdict": self.checked.verdict,
            "accuracy": self.accuracy,
            "auc": self.auc,
            "selection_rate": self.selection_rate,
            **{key: document[key] for key in ("inputs", "requirements", "reports")},
        }


@dataclass(frozen=True)
class Difference:
    """A model's figure less the first model's. `statement` is None for a figure of performance."""

    model: str
    statement: st.Require | st.Report | None
    measure: str
    group: sx.Expr
    value: float | None
    # The paired 95% interval, if there is one.
    interval: tuple[float, float] | None

    def to_dict(self) -> dict[str, Any]:
        """Its entry under `differences`."""
        low, high = self.interval or (None, None)
        span = self.statement.span if self.statement else None
        return {
            "model": self.model,
            "line": span.line if span else None,
            "measure": self.measure,
            "group": show(self.group),
            "value": self.value,
            "low": low,
            "high": high,
        }

    @property
    def cells(self) -> list[str]:
        """Its row of the table."""
        group = _group_name(self.group)
        if self.interval is None:
            return [self.measure, group, figure(self.value), "", ""]
        low, high = self.interval
        remark = "could be chance" if low <= 0 <= high and low < high else ""
        return [self.measure, group, figure(self.value), "[{}, {}]".format(*interval_ends(low, high)), remark]


@dataclass(frozen=True)
class Gain:
    """How many of a group's people get a higher `outcome` from a model than from the first, and a lower.

    The outcome is the decision or, where there is none, the score.
    """

    model: str
    group: sx.Expr
    outcome: str
    people: float
    up: float
    down: float
    mean_change: float

    @property
    def headings(self) -> list[str]:
        """Those of its `cells`. A higher price is no gain, so a score is only said to move."""
        moves = ["gained", "lost"] if self.outcome == "decision" else ["higher", "lower"]
        return ["group", "people", *moves, f"change in mean {self.outcome}"]

    @property
    def cells(self) -> list[str]:
        """Its row of the table."""
        moves = (f"{count:,.0f} ({count / self.people:.1%})" for count in (self.up, self.down))
        return [_group_name(self.group), f"{self.people:,.0f}", *moves, figure(self.mean_change)]

    def to_dict(self) -> dict[str, Any]:
        """Its entry under `gains`."""
        counts = dict(zip(self.headings[1:4], (self.people, self.up, self.down), strict=True))
        return {
            "model": self.model,
            "group": show(self.group),
            "outcome": self.outcome,
            **counts,
            "mean_change": self.mean_change,
        }


def _group_name(group: sx.Expr) -> str:
    return "all rows" if group == sx.TRUE else show(group)


@dataclass(frozen=True, repr=False)
class CompareResult(Result):
    """Several models under one policy. Each has its own verdict, and the comparison has none."""

    models: Sequence[ComparedModel]
    differences: Sequence[Difference]
    gains: Sequence[Gain]

    @property
    def summary(self) -> str:
        """One line with each model's verdict."""
        verdicts = ", ".join(f"{model.name}: {model.checked.verdict}" for model in self.models)
        return f"{super().summary}; {counted(len(self.models), 'model')} compared ({verdicts})"

    @property
    def table(self) -> list[list[str]]:
        """A row for each figure, and a column for each model. A line shows its worst group."""
        rows = [
            [name, *(figure(getattr(model, name)) for model in self.models)]
            for name in ("accuracy", "auc", "selection_rate")
        ]
        for findings in zip(*(model.checked.findings for model in self.models), strict=True):
            if findings[0].kind != "report":
                rows.append([findings[0].title, *map(worst_figure, findings)])
        return rows

    def to_dict(self) -> dict[str, Any]:
        """The `--json` document."""
        return {
            **super().to_dict(),
            "models": [model.to_dict() for model in self.models],
            "differences": [difference.to_dict() for difference in self.differences],
            "gains": [gain.to_dict() for gain in self.gains],
        }

    def to_frame(self) -> pd.DataFrame:
        """A pandas frame with a row for each model, line, group and measure."""
        import pandas as pd

        frames = {model.name: model.checked.to_frame() for model in self.models}
        return pd.concat(frames, names=["model", None]).reset_index("model").reset_index(drop=True)

    def __str__(self) -> str:
        names = [model.name for model in self.models]
        lines = [
            f"{what}: " + ", ".join(map(" ".join, zip(names, cells, strict=True)))
            for what, *cells in self.table
        ]
        for difference in self.differences:
            lines.append(f"{difference.model} less {names[0]}: {', '.join(filter(None, difference.cells))}")
        for gain in self.gains:
            group, *cells = gain.cells
            moves = ", ".join(map(" ".join, zip(gain.headings[1:], cells, strict=True)))
            lines.append(f"from {names[0]} to {gain.model}, {group}: {moves}")
        return super().__str__() + comment("\n".join(lines)) + "\n"
