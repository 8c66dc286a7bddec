"""Reading the text files that users name."""

from __future__ import annotations

import codecs
from pathlib import Path

from fairlogic.language.diagnostics import InputError, Place, Source, Span, closest, error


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


def read_bytes(path: Path, at: Span | None = None) -> bytes:
    try:
        return path.read_bytes()
    except OSError as failure:
        raise unreadable(path, failure, at) from None
    except ValueError:
        raise error(f"{str(path)!r} is not a file name", at) from None


def to_utf8(content: bytes, path: Path) -> bytes:
    """`content` as UTF-8 with no byte-order mark and with `\\n` line ends, unless it has them already."""
    try:
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            content = content.decode("utf-16").encode()
        elif not content.isascii():
            content.decode()
    except UnicodeDecodeError as failure:
        line = content.count(b"\n", 0, failure.start) + 1
        raise error("this is not UTF-8 text", Place(str(path), line), "save the file as UTF-8") from None
    if b"\0" in content:
        raise error("this is not a text file", Place(str(path)), "save the file as UTF-8 text")
    content = content.removeprefix(codecs.BOM_UTF8)
    return content if b"\n" in content else content.replace(b"\r", b"\n")


def read_text(path: Path, at: Span | None = None) -> str:
    return to_utf8(read_bytes(path, at), path).decode().replace("\r\n", "\n")


def read_source(path: Path, at: Span | None = None) -> Source:
    return Source(str(path), read_text(path, at), path.absolute().parent)
