"""What `explain` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairlogic.language import statements as st
from fairlogic.language.conflicts import located
from fairlogic.language.printer import comment, show
from fairlogic.results.base import Result
from fairlogic.results.infer import RuleCost
from fairlogic.results.proxies import AttributeProxies, Driver


@dataclass(frozen=True)
class Push:
    """One ground rule's push on an atom.

    `force` is how fast the ground rule's cost falls as the atom gives way. It is None for a constraint or
    a linear hinge that is just met: that pushes as hard as it must.
    """

    ground: st.Statement
    is_up: bool
    distance: float
    force: float | None

    def to_dict(self) -> dict[str, Any]:
        """The push's entry in the `--json` document."""
        return {**located(self.ground), "distance": self.distance, "force": self.force}

    def __str__(self) -> str:
        direction = "up" if self.is_up else "down"
        if self.force is None:
            return f"{show(self.ground)}  # {direction}: just met"
        return f"{show(self.ground)}  # {direction}: force {self.force:.4g}, distance {self.distance:.4g}"


@dataclass(frozen=True)
class AtomExplanation:
    """Why an atom has its value. `pushes` are the strongest each way, and `omitted` counts the rest."""

    atom: str
    value: float
    pushes: Sequence[Push]
    omitted: int
    # Whether a line on decisions holds the value at the threshold.
    is_held: bool

    def to_dict(self) -> dict[str, Any]:
        """The atom's entry in the `--json` document."""
        return {
            "atom": self.atom,
            "value": self.value,
            "up": [push.to_dict() for push in self.pushes if push.is_up],
            "down": [push.to_dict() for push in self.pushes if not push.is_up],
            "omitted": self.omitted,
            "held": self.is_held,
        }

    def __str__(self) -> str:
        heading = f"{self.atom} = {self.value:.6g}"
        if self.is_held:
            heading += ", held at the threshold by a requirement on decisions"
        lines = [comment(heading), *map(str, self.pushes)]
        if not self.pushes:
            lines.append(comment("no ground rule pushes it"))
        if self.omitted:
            lines.append(comment(f"and {self.omitted:,} weaker ground rules"))
        return "\n".join(lines) + "\n"


@dataclass(frozen=True, repr=False)
class ExplainResult(Result):
    """A model's proxies and drivers, what each rule costs, and what pushes the given atoms."""

    rules: Sequence[RuleCost]
    atoms: Sequence[AtomExplanation]
    attributes: Sequence[AttributeProxies] = ()
    drivers: Sequence[Driver] = ()
    files: Sequence[Path] = ()

    @property
    def text(self) -> str:
        """The atoms, the proxies and the drivers, as lines that parse."""
        return "\n".join(map(str, [*self.atoms, *self.attributes, *self.drivers]))

    def to_dict(self) -> dict[str, Any]:
        """The `--json` document."""
        return {
            **super().to_dict(),
            "rules": [rule.to_dict() for rule in self.rules],
            "atoms": [atom.to_dict() for atom in self.atoms],
            "proxies": [proxy for attribute in self.attributes for proxy in attribute.proxies()],
            "attributes": [attribute.to_dict() for attribute in self.attributes],
            "drivers": [driver.to_dict() for driver in self.drivers],
            "files": list(map(str, self.files)),
        }

    def __str__(self) -> str:
        costs = "".join(f"{rule}\n" for rule in self.rules)
        return "\n".join([super().__str__(), costs, self.text])
