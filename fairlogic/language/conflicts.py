"""The error for hard rules that contradict one another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fairlogic.language.printer import show
from fairlogic.language.statements import Statement
from fairlogic.runtime.version import RESULT_FORMAT


class InfeasibleError(ValueError):
    """Hard rules contradict one another, so the rules give no scores. `conflict` holds those rules."""

    def __init__(self, conflict: Sequence[Statement]) -> None:
        super().__init__(conflict)
        self.conflict = tuple(conflict)

    def __str__(self) -> str:
        return conflict_text(self.conflict)

    def to_dict(self) -> dict[str, Any]:
        """The `--json` document."""
        return {"format": RESULT_FORMAT, "verdict": "fail", "conflict": list(map(located, self.conflict))}


def located(statement: Statement) -> dict[str, Any]:
    """A statement's file, line and text, as JSON."""
    span = statement.span
    return {"file": span and span.source.name, "line": span and span.line, "source": show(statement)}


def conflict_text(conflict: Sequence[Statement]) -> str:
    """The lines that cannot be met together, each with its place."""
    heading = "these lines cannot all be met:" if len(conflict) > 1 else "this line cannot be met:"
    return "\n".join([heading, *("  {file}:{line}: {source}".format(**located(line)) for line in conflict)])
