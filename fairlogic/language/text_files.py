"""Reading the text files that users name."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import (
    Diagnostic,
    InputError,
    Place,
    Source,
    Span,
    closest,
    diagnose,
    error,
)

MOST_TEXT_BYTES = 64 << 20
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SAVE_AS_UTF8 = "save the file as UTF-8"
# What some programs write after the text: NULs up to a block's size, or the end mark of DOS.
_PADDING = b"\0\x1a"
# What a failed write leaves in place of a disk sector.
_HOLE = bytes(512)
_LONE_RETURN = re.compile(rb"\r(?!\n)")


def unreadable(path: Path, failure: OSError, at: Span | None = None) -> InputError:
    """The error for a file that cannot be opened, with the name that was probably meant."""
    hint = ""
    if isinstance(failure, FileNotFoundError):
        siblings = [entry.name for entry in path.parent.glob("*")]
        if similar := closest(path.name, siblings):
            hint = f'did you mean "{similar}"?'
        elif at:
            hint = "paths in a rule file are relative to it"
    return error(f"cannot read {path}: {(failure.strerror or str(failure)).lower()}", at, hint)


def read_bytes(path: Path, at: Span | None = None, most: int | None = None) -> bytes:
    """A file's content, which may be at `most` that long."""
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


class Decoder:
    """Turns one file's bytes into UTF-8 with no byte-order mark and no NUL, whose lines end in LF or CRLF."""

    def __init__(self, path: Path) -> None:
        self._place = Place(str(path))
        self._encoding = "ascii"

    @property
    def warnings(self) -> list[Diagnostic]:
        """What there is to say about the bytes decoded so far."""
        if self._encoding != "cp1252":
            return []
        return [diagnose(Code.ENCODING, "this is not UTF-8, and was read as Windows-1252", self._place)]

    def decode(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """The text of the file's blocks. Each piece holds whole characters."""
        held = b""
        for piece in self._as_utf8(iter(blocks)):
            text = held + piece
            # The next block may complete a line end, or show that these NULs are no padding.
            kept = text.rstrip(_PADDING)
            end = max(len(kept.rstrip(b"\r")), len(kept) - 2)
            held = text[end : len(kept) + len(_HOLE)]
            if _HOLE in kept:
                message = "this file is damaged: a long run of NUL bytes stands in the midst of its text"
                raise error(message, self._place, "copy or export it again")
            yield _without_lone_returns(text[:end].replace(b"\0", b""))
        yield _without_lone_returns(held.rstrip(_PADDING))

    def _as_utf8(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        for block in blocks:
            # Plain ASCII says nothing of the encoding, and needs no decoding.
            if block.isascii() and b"\0" not in block.rstrip(_PADDING):
                yield block
            else:
                yield from self._recoded(block + next(blocks, b""), blocks)

    def _recoded(self, first: bytes, later: Iterator[bytes]) -> Iterator[bytes]:
        """The text of these blocks, in the encoding that the first shows."""
        import chardet

        sample = first.rstrip(_PADDING)
        guess = chardet.detect(sample, max_bytes=len(sample), include_encodings=_ENCODINGS)["encoding"]
        if guess is None:
            raise error("this is not a text file", self._place, "save the file as UTF-8 text")
        self._encoding = codecs.lookup(guess).name
        try:
            for text in codecs.iterdecode(chain([first], later), self._encoding):
                if self._encoding == "cp1252" and not text.encode("cp1252").decode(errors="ignore").isascii():
                    # It would spell one category in two ways.
                    raise error("this file mixes UTF-8 with another encoding", self._place, _SAVE_AS_UTF8)
                yield text.encode()
        except UnicodeDecodeError:
            raise error("this is not UTF-8 text", self._place, _SAVE_AS_UTF8) from None


def _without_lone_returns(text: bytes) -> bytes:
    if b"\r" not in text or not _LONE_RETURN.search(text):
        return text
    # CRLF written through a text stream on Windows gains a second CR.
    return _LONE_RETURN.sub(b"\n", text.replace(b"\r\r\n", b"\r\n"))


def to_utf8(content: bytes, path: Path) -> bytes:
    """A whole file's text, as `Decoder` gives it."""
    return b"".join(Decoder(path).decode([content]))


def decoded(content: bytes, path: Path) -> str:
    """The text of a file's bytes, with LF for every line end."""
    return to_utf8(content, path).decode().replace("\r\n", "\n")


def read_text(path: Path, at: Span | None = None, most: int = MOST_TEXT_BYTES) -> str:
    """A file's text, with LF for every line end."""
    return decoded(read_bytes(path, at, most), path)


def read_source(path: Path, at: Span | None = None) -> Source:
    """A rule file's text, with its name and folder."""
    return Source(str(path), read_text(path, at), path.absolute().parent)
