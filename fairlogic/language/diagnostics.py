"""Mistakes as values: what is wrong, where, and the likely fix."""

from __future__ import annotations

import difflib
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from fairlogic.language.addresses import without_passwords
from fairlogic.language.codes import Code, Grade

_WIDEST_EXCERPT = 160


@dataclass(frozen=True)
class Source:
    """A rule file's text. Paths inside it are relative to `folder`."""

    name: str
    text: str = field(repr=False)
    folder: Path = Path()


@dataclass(frozen=True)
class Span:
    """The characters of `source` from `start` up to, but not including, `end`."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        """The line of the first character, counted from 1."""
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        """The column of the first character, counted from 1."""
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        """The characters themselves."""
        return self.source.text[self.start : self.end]

    def excerpt(self) -> str:
        """The source line, with carets under the span."""
        indent = self.column - 1
        line = self.source.text[self.start - indent :].partition("\n")[0].replace("\t", " ")
        indent = len(without_passwords(line[:indent]))
        line = without_passwords(line)
        if len(line) > _WIDEST_EXCERPT:
            # Show a window of the line, with the span's start in its middle.
            skipped = max(0, self.column - _WIDEST_EXCERPT // 2)
            line = line[skipped : skipped + _WIDEST_EXCERPT]
            indent -= skipped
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
    """An error, a doubt or a warning, with its place and a hint at the fix.

    An error stops the run, and a doubt keeps it from passing. `data` holds the message's facts as JSON.
    """

    message: str
    at: Span | Place | None = None
    hint: str = ""
    severity: Literal["error", "doubt", "warning"] = "error"
    code: Code = Code.BAD_INPUT
    data: Mapping[str, Any] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        # A syntax error may quote any part of the file.
        object.__setattr__(self, "message", without_passwords(self.message))
        object.__setattr__(self, "hint", without_passwords(self.hint))

    @property
    def is_doubt(self) -> bool:
        """Whether it says that a figure may be wrong."""
        return self.code.grade is Grade.DOUBT

    def to_dict(self) -> dict[str, Any]:
        """The diagnostic as `--json` gives it."""
        file, line, column = self._position()
        return {
            "code": str(self.code),
            "message": self.message,
            "file": file,
            "line": line,
            "column": column,
            "hint": self.hint,
            "data": dict(self.data),
        }

    def _position(self) -> tuple[str | None, int | None, int | None]:
        if isinstance(self.at, Span):
            return self.at.source.name, self.at.line, self.at.column
        if self.at:
            return self.at.file, self.at.line, None
        return None, None, None

    def __str__(self) -> str:
        position = ":".join(str(part) for part in self._position() if part is not None)
        prefix = f"{position}: " if position else ""
        lines = [f"{prefix}{self.severity}: {self.message}"]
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
    """The exception for one mistake, for the caller to raise."""
    return InputError(Diagnostic(message, at, hint))


def diagnose(
    code: Code, message: str, at: Span | Place | None = None, hint: str = "", **data: Any
) -> Diagnostic:
    """A diagnostic that lets the run go on: a warning or a doubt, as the table of codes classes it."""
    return Diagnostic(message, at, hint, "warning" if code.grade is Grade.NOTE else "doubt", code, data)


def refusal(
    code: Code, message: str, at: Span | Place | None = None, hint: str = "", **data: Any
) -> Diagnostic:
    """A diagnostic that stops the run. Collect it with the others, so that one run names them all."""
    return Diagnostic(message, at, hint, "error", code, data)


def missing_package(package: str, extra: str, at: Span | None = None, otherwise: str = "") -> InputError:
    """The error for an optional package that is not installed, naming the extra that has it."""
    hint = f'install the extra fairlogic[{extra}]: in its source folder, pip install ".[{extra}]"{otherwise}'
    message = f"this needs {package}, which is not installed"
    return InputError(refusal(Code.MISSING_PACKAGE, message, at, hint, package=package, extra=extra))


def raise_errors(diagnostics: Iterable[Diagnostic]) -> None:
    """Raise every error among `diagnostics` at once, in reading order."""
    errors = [diagnostic for diagnostic in diagnostics if diagnostic.severity == "error"]
    if errors:
        raise InputError(*sorted(errors, key=_reading_order))


def _reading_order(diagnostic: Diagnostic) -> tuple[str, int]:
    if isinstance(diagnostic.at, Span):
        return diagnostic.at.source.name, diagnostic.at.start
    return "", 0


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
    """The first `most` items with commas between them, and how many more there are."""
    names = list(items)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def counted(number: int, noun: str) -> str:
    """A number with its noun: `1 row`, `2,000 rows`."""
    ending = "" if number == 1 else "s"
    return f"{number:,} {noun}{ending}"
