"""Reading the text files that users name."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Iterator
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
    """Turns one file's bytes into UTF-8 with no byte-order mark, whose lines end in LF or CRLF.

    The file is UTF-16 if it begins so. Otherwise its first byte beyond ASCII settles whether it is UTF-8 or
    Windows-1252, and the rest must agree. How the file is cut into blocks makes no difference, provided that
    the first block has four bytes.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._encoding = "ascii"
        self._decoder: codecs.IncrementalDecoder = codecs.getincrementaldecoder("utf-8")()
        # How many lines have ended in the text that `decode` has given.
        self.lines = 0
        self._first_line_not_utf8: int | None = None

    @property
    def warnings(self) -> list[Diagnostic]:
        """What there is to say about the bytes decoded so far."""
        if self._encoding != "cp1252":
            return []
        return [warning("this is not UTF-8, and was read as Windows-1252", Place(str(self._path)))]

    def decode(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """The text of the file's blocks. Each piece holds whole characters."""
        held = b""
        for number, block in enumerate(filter(None, blocks)):
            if number == 0:
                block = self._after_mark(block)
            text = held + self._as_utf8(block, is_last=False)
            if b"\0" in text:
                raise error("this is not a text file", Place(str(self._path)), "save the file as UTF-8 text")
            # The next block may complete a line end.
            end = max(len(text.rstrip(b"\r")), len(text) - 2)
            held = text[end:]
            yield self._counted(_without_lone_returns(text[:end]))
        yield self._counted(_without_lone_returns(held + self._as_utf8(b"", is_last=True)))

    def _counted(self, text: bytes) -> bytes:
        self.lines += text.count(b"\n")
        return text

    def _after_mark(self, start: bytes) -> bytes:
        if encoding := _wide_encoding(start):
            self._encoding = encoding
            self._decoder = codecs.getincrementaldecoder(encoding)()
        elif start.startswith(codecs.BOM_UTF8):
            self._encoding = "utf-8"
        return start.removeprefix(codecs.BOM_UTF8)

    def _as_utf8(self, block: bytes, is_last: bool) -> bytes:
        if self._encoding == "cp1252":
            return self._from_windows_1252(block)
        unfinished, _ = self._decoder.getstate()
        if self._encoding in ("ascii", "utf-8") and not unfinished and block.isascii():
            return block
        try:
            text = self._decoder.decode(block, is_last)
        except UnicodeDecodeError as failure:
            self._first_line_not_utf8 = self.lines + failure.object.count(b"\n", 0, failure.start) + 1
            if self._encoding != "ascii":
                raise self._not_utf8() from None
            self._encoding = "cp1252"
            self._decoder = codecs.getincrementaldecoder("utf-8")("ignore")
            return self._from_windows_1252(unfinished + block)
        if self._encoding == "ascii" and not text.isascii():
            self._encoding = "utf-8"
        return text.encode()

    def _from_windows_1252(self, block: bytes) -> bytes:
        # Text that is UTF-8 in places would be garbled.
        if not self._decoder.decode(block).isascii():
            raise self._not_utf8()
        try:
            return block.decode("cp1252").encode()
        except UnicodeDecodeError:
            raise self._not_utf8() from None

    def _not_utf8(self) -> InputError:
        place = Place(str(self._path), self._first_line_not_utf8)
        return error("this is not UTF-8 text", place, "save the file as UTF-8")


def _wide_encoding(start: bytes) -> str | None:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    zeros = [byte == 0 for byte in start[:4]]
    if zeros == [False, True, False, True]:
        return "utf-16-le"
    if zeros == [True, False, True, False]:
        return "utf-16-be"
    return None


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
