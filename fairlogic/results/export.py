"""What `export` returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairlogic.results.base import Result


@dataclass(frozen=True, repr=False)
class ExportResult(Result):
    """`text` is the card, the query or the module. A card's lines and cut-off are also in `card`."""

    text: str
    card: Mapping[str, Any] | None
    files: Sequence[Path]

    def to_dict(self) -> dict[str, Any]:
        """The `--json` document."""
        return {**super().to_dict(), "card": self.card, "files": list(map(str, self.files))}

    def __str__(self) -> str:
        return self.text
