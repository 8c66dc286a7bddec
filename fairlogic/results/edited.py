"""What a command that writes rule files returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairlogic.runtime.version import RESULT_FORMAT


@dataclass(frozen=True)
class Edited:
    """The files that a command wrote. `text` goes to standard output, and `message` to standard error."""

    files: Sequence[Path]
    message: str
    text: str = ""
    exit_status: int = 0

    def to_dict(self) -> dict[str, Any]:
        """The `--json` document."""
        document: dict[str, Any] = {"format": RESULT_FORMAT, "files": list(map(str, self.files))}
        if self.text:
            document["text"] = self.text
        return document
