"""Reading the text files that users name."""

from __future__ import annotations

import codecs
import re
from pathlib import Path

from fairlogic.language.diagnostics import (
    Diagnostic,
    InputError,
    Place,
    Source,
    Span,
    closest,
    error,
    warning,
)

MOST_TEXT_BYTES = 64 << 20


def unreadable(path: Path, failure: OSError, at: Span | None = None) -> InputError:
    hint = ""
    if isinstance(failure, FileNotFoundError):
        siblings = [entry.name for entry in path.parent.glob("*")]
        similar = closest(path.name, siblings)
        hint = (
            f'did you mean "{similar}"?'
            if similar
            else "paths in a rule file are relative to it"
            if at
            else ""
        )
    return error(f"cannot read {path}: {(failure.strerror or str(failure)).lower()}", at, hint)


def read_bytes(path: Path, at: Span | None = None, most: int | None = None) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(-1 if most is None else most + 1)
    except OSError as failure:
        raise unreadable(path, failure, at) from None
    except ValueError:
        raise error(f"{str(path)!r} is not a file name", at) from None
    if most is not None and len(content) > most:
        raise error(f"{path} passes the limit of {most >> 20} MB for such a file", at)
    return content


def to_utf8(
    content: bytes, path: Path, notes: list[Diagnostic] | None = None, lines_before: int = 0
) -> bytes:
    """`content` as UTF-8 with no byte-order mark and with `\\n` line ends, unless it has them already."""
    try:
        if encoding := _wide_encoding(content):
            content = content.decode(encoding).encode()
        elif not content.isascii():
            content.decode()
    except UnicodeDecodeError as failure:
        place = Place(str(path), lines_before + content.count(b"\n", 0, failure.start) + 1)
        # Text that is UTF-8 elsewhere would be garbled.
        if (
            encoding
            or not content.decode(errors="ignore").isascii()
            or re.search(b"[\x81\x8d\x8f\x90\x9d]", content)
        ):
            raise error("this is not UTF-8 text", place, "save the file as UTF-8") from None
        content = content.decode("cp1252").encode()
        if notes is not None:
            notes.append(warning("this is not UTF-8, and was read as Windows-1252", Place(str(path))))
    if b"\0" in content:
        raise error("this is not a text file", Place(str(path)), "save the file as UTF-8 text")
    content = content.removeprefix(codecs.BOM_UTF8)
    return content if b"\n" in content else content.replace(b"\r", b"\n")


def _wide_encoding(content: bytes) -> str | None:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    zeros = [byte == 0 for byte in content[:4]]
    return "utf-16-le" if zeros == [False, True] * 2 else "utf-16-be" if zeros == [True, False] * 2 else None


def read_text(path: Path, at: Span | None = None, most: int = MOST_TEXT_BYTES) -> str:
    return to_utf8(read_bytes(path, at, most), path).decode().replace("\r\n", "\n")


def read_source(path: Path, at: Span | None = None) -> Source:
    return Source(str(path), read_text(path, at), path.absolute().parent)
