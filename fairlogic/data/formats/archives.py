"""Files that are packed with gzip or zip."""

from __future__ import annotations

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from fairlogic.language.diagnostics import Place, error
from fairlogic.language.text_files import unreadable

_GZIP_MAGIC = b"\x1f\x8b"


def unpacked_blocks(path: Path, size: int) -> Iterator[bytes]:
    """A file's bytes, `size` at a time, and unpacked if it is gzipped."""
    try:
        with path.open("rb") as file:
            is_gzipped = file.peek(2).startswith(_GZIP_MAGIC)
            stream = gzip.GzipFile(fileobj=file) if is_gzipped else file
            while block := stream.read(size):
                yield block
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise error("this gzip file is damaged or cut short", Place(str(path))) from None
    except OSError as failure:
        raise unreadable(path, failure) from None


def unpacked_length(path: Path, enough: int) -> int:
    """How many bytes `unpacked_blocks` gives. A gzip file is unpacked only until they pass `enough`."""
    with path.open("rb") as file:
        if file.read(2) != _GZIP_MAGIC:
            return path.stat().st_size
    length = 0
    for block in unpacked_blocks(path, 1 << 20):
        length += len(block)
        if length > enough:
            break
    return length


def unpacked_size(path: Path) -> int:
    """What a zip archive says that it holds, or else the file's own size."""
    try:
        with zipfile.ZipFile(path) as archive:
            return sum(entry.file_size for entry in archive.infolist())
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return path.stat().st_size
