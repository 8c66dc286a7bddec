"""What `explain` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fairlogic.language import statements as st
from fairlogic.language.conflicts import located
from fairlogic.language.printer import comment, show
from fairlogic.results.base import Result
from fairlogic.results.infer import RuleCost


@dataclass(frozen=True)
class Push:
    """`force` is how fast the ground rule's cost falls as the atom gives way.

    It is None for a constraint or a linear hinge that is just met: that pushes as hard as it must.
    """

    ground: st.Statement
    is_up: bool
    distance: float
    force: float | None

    def to_dict(self) -> dict[str, Any]:
        return {**located(self.ground), "distance": self.distance, "force": self.force}

    def __str__(self) -> str:
        strength = (
            "just met" if self.force is None else f"force {self.force:.4g}, distance {self.distance:.4g}"
        )
        return f"{show(self.ground)}  # {'up' if self.is_up else 'down'}: {strength}"


@dataclass(frozen=True)
class AtomExplanation:
    """`pushes` are the strongest each way, and `omitted` counts the rest."""

    atom: str
    value: float
    pushes: Sequence[Push]
    omitted: int
    # Whether a line on decisions holds the value at the threshold.
    is_held: bool

    def to_dict(self) -> dict[str, Any]:
        ways = {way: [p.to_dict() for p in self.pushes if p.is_up == (way == "up")] for way in ("up", "down")}
        return {"atom": self.atom, "value": self.value, **ways, "omitted": self.omitted, "held": self.is_held}

    def __str__(self) -> str:
        held = ", held at the threshold by a requirement on decisions" if self.is_held else ""
        rest = [comment(f"and {self.omitted:,} weaker ground rules")] if self.omitted else []
        pushes = list(map(str, self.pushes)) or [comment("no ground rule pushes it")]
        return "\n".join([comment(f"{self.atom} = {self.value:.6g}{held}"), *pushes, *rest]) + "\n"


@dataclass(frozen=True, repr=False)
class ExplainResult(Result):
    """What each rule costs, and what pushes the atoms that were asked about."""

    rules: Sequence[RuleCost]
    atoms: Sequence[AtomExplanation]

    def to_dict(self) -> dict[str, Any]:
        parts = {
            "rules": [rule.to_dict() for rule in self.rules],
            "atoms": [atom.to_dict() for atom in self.atoms],
        }
        return {**super().to_dict(), **parts}

    def __str__(self) -> str:
        return "\n".join(
            [super().__str__(), "".join(f"{rule}\n" for rule in self.rules), *map(str, self.atoms)]
        )
