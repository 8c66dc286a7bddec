"""Mistakes as values: what is wrong, where, and the likely fix."""

from __future__ import annotations

import difflib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

_WIDEST_EXCERPT = 160


@dataclass(frozen=True)
class Source:
    """A rule file's text. Paths inside it are relative to `folder`."""

    name: str
    text: str = field(repr=False)
    folder: Path = Path()


@dataclass(frozen=True)
class Span:
    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def excerpt(self) -> str:
        """The source line, with carets under the span."""
        line = self.source.text[self.start - self.column + 1 :].partition("\n")[0].replace("\t", " ")
        skipped = max(0, self.column - _WIDEST_EXCERPT // 2) if len(line) > _WIDEST_EXCERPT else 0
        line, indent = line[skipped : skipped + _WIDEST_EXCERPT], self.column - 1 - skipped
        carets = "^" * max(1, min(self.end - self.start, len(line) - indent))
        number = str(self.line)
        return f"  {number} | {line}\n  {' ' * len(number)} | {' ' * indent}{carets}"


@dataclass(frozen=True)
class Place:
    """A data or model file, and perhaps a line of it."""

    file: str
    line: int | None = None


@dataclass(frozen=True)
class Diagnostic:
    message: str
    at: Span | Place | None = None
    hint: str = ""
    severity: Literal["error", "warning"] = "error"

    def to_dict(self) -> dict[str, Any]:
        file, line, column = self._position()
        return {"message": self.message, "file": file, "line": line, "column": column, "hint": self.hint}

    def _position(self) -> tuple[str | None, int | None, int | None]:
        if isinstance(self.at, Span):
            return self.at.source.name, self.at.line, self.at.column
        return (self.at.file, self.at.line, None) if self.at else (None, None, None)

    def __str__(self) -> str:
        position = ":".join(str(part) for part in self._position() if part is not None)
        lines = [f"{position + ': ' if position else ''}{self.severity}: {self.message}"]
        if isinstance(self.at, Span):
            lines.append(self.at.excerpt())
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return "\n".join(lines)


class InputError(ValueError):
    """A rule file, data set or model cannot be used. `diagnostics` holds every mistake found."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = tuple(dict.fromkeys(diagnostics))

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


def error(message: str, at: Span | Place | None = None, hint: str = "") -> InputError:
    return InputError(Diagnostic(message, at, hint))


def warning(message: str, at: Span | Place | None = None, hint: str = "") -> Diagnostic:
    return Diagnostic(message, at, hint, "warning")


def missing_package(package: str, extra: str, at: Span | None = None, otherwise: str = "") -> InputError:
    hint = f'install the extra fairlogic[{extra}]: in its source folder, pip install ".[{extra}]"{otherwise}'
    return error(f"this needs {package}, which is not installed", at, hint)


def raise_errors(diagnostics: Iterable[Diagnostic]) -> None:
    """Raise every error among `diagnostics` at once, in reading order."""
    errors = [found for found in diagnostics if found.severity == "error"]
    if errors:
        errors.sort(key=lambda e: (e.at.source.name, e.at.start) if isinstance(e.at, Span) else ("", 0))
        raise InputError(*errors)


def first_line(failure: BaseException) -> str:
    """An exception's type and the first line of its message."""
    message = str(failure).strip().partition("\n")[0]
    return f"{type(failure).__name__}: {message}"


def folded(text: str) -> str:
    """`text` without its differences of letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def closest(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `word` is most likely a slip for."""
    spellings = {folded(candidate): candidate for candidate in candidates}
    matches = difflib.get_close_matches(folded(word), spellings, n=1, cutoff=0.6)
    return spellings[matches[0]] if matches else None


def listing(items: Iterable[str], most: int = 8) -> str:
    names = list(items)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
