"""The release: its version, and the grammars, models and demo that ship with it."""

from pathlib import Path

VERSION = "0.3.0"
# The version of every `--json` document.
RESULT_FORMAT = 1


_PACKAGE = Path(__file__).resolve().parent.parent


def shipped(folder: str) -> Path:
    """A shipped folder: inside the package in a wheel, beside it in a checkout."""
    installed = _PACKAGE / folder
    return installed if installed.is_dir() else _PACKAGE.parent / folder
