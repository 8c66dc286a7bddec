"""What `mine` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import counted
from fairlogic.language.printer import comment, show
from fairlogic.measures.finding_text import figure, interval
from fairlogic.measures.findings import Finding
from fairlogic.results.base import Result


@dataclass(frozen=True, repr=False)
class MineResult(Result):
    """The subgroups that are furthest apart. `names` are those that `str()` defines for them."""

    finding: Finding
    names: Sequence[str]
    measure: sx.Expr
    support: Fraction
    files: Sequence[Path] = ()

    def _findings(self) -> Sequence[Finding]:
        return [self.finding]

    @property
    def is_optimal(self) -> bool:
        return self.finding.is_exhaustive

    @property
    def summary(self) -> str:
        finding, sure = self.finding, sum(result.is_significant for result in self.finding.results)
        if not finding.results:
            return f"{super().summary}; {finding.reason}"
        depth = f" of up to {counted(finding.depth, 'attribute')}" if finding.depth else ""
        proof = "the first is proved the largest" if self.is_optimal else "a larger one may exist"
        chance = (
            f"{sure} of the {len(finding.results)} shown differ from 0 beyond chance"
            if sure
            else "all could be chance"
        )
        searched = counted(finding.searched or 0, "subgroup") + depth
        return f"{super().summary}; {searched} searched; {proof}; {chance}"

    def to_dict(self) -> dict[str, Any]:
        keys = ("group", "rows", "group_rows", "value", "exact", "low", "high", "margin")
        groups = [
            {
                "name": name,
                **{k: v for k, v in result.to_dict().items() if k in keys},
                "significant": result.is_significant,
            }
            for name, result in zip(self.names, self.finding.results, strict=True)
        ]
        return {
            **super().to_dict(),
            "measure": show(self.measure),
            "support": float(self.support),
            "depth": self.finding.depth,
            "searched": self.finding.searched or 0,
            "optimal": self.is_optimal,
            "missing": self.finding.missing,
            "samples": self.finding.samples,
            "groups": groups,
            "files": list(map(str, self.files)),
        }

    @property
    def definitions(self) -> str:
        unit = "sample" if self.finding.samples else "row"
        heading = f"{show(self.measure)}, with 95% intervals that allow for the search"
        lines = [
            f"{show(st.Let(name, (), result.group))}  # {counted(result.rows, unit)}, {figure(result.value)}"
            f" {interval(result)}{'' if result.is_significant else ', could be chance'}"
            for name, result in zip(self.names, self.finding.results, strict=True)
        ]
        unknown = (
            f"{counted(self.finding.missing, 'row')} with a missing value count only where it does not matter"
        )
        return (
            "\n".join([comment(heading), *lines, *[comment(unknown)] * bool(self.finding.missing)]) + "\n"
            if lines
            else ""
        )

    def __str__(self) -> str:
        return super().__str__() + self.definitions
