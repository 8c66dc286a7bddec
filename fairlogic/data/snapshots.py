"""Notices that data has changed while it was in use, so that no result mixes two versions of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fairlogic.language.diagnostics import InputError, Place, error

_Stamp = tuple[int, int, int, int]


@dataclass(frozen=True, eq=False)
class Snapshot:
    """What the file system said of a file, or of a folder's data files, before they were read."""

    path: Path
    list_files: Callable[[], Sequence[Path]]
    stamps: Mapping[Path, _Stamp | None]

    @staticmethod
    def of_file(path: Path) -> Snapshot:
        """The snapshot of one file. That of a pipe, which is read only once, never changes."""
        files = [path.absolute()] if path.is_file() else []
        return Snapshot.of_files(path, files, files.copy)

    @staticmethod
    def of_files(path: Path, files: Sequence[Path], list_files: Callable[[], Sequence[Path]]) -> Snapshot:
        """The snapshot of `files`, which `list_files` lists anew."""
        return Snapshot(path, list_files, {file: _stamp(file) for file in files})

    def check(self) -> None:
        """Raise an `InputError` if a file was written, replaced, added or removed."""
        try:
            stamps = {file: _stamp(file) for file in self.list_files()}
        except InputError:
            stamps = None
        if stamps != self.stamps:
            hint = "run again when nothing writes to it, or use a copy"
            raise error("this data changed while it was in use", Place(str(self.path)), hint) from None

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Check after a read, also one that fails, since the change is then the likely cause."""
        try:
            yield
        except Exception:
            self.check()
            raise
        self.check()


def _stamp(file: Path) -> _Stamp | None:
    try:
        status = file.stat()
    except OSError:
        return None
    # A copy can keep the size and the time of writing, but not the time of the last change of status.
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
