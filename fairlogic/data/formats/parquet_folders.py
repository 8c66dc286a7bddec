"""Which files of a folder hold its rows. What is not known to be data, or to hold none, is refused."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from fairlogic.language.diagnostics import InputError, Place, error
from fairlogic.language.printer import quoted
from fairlogic.language.text_files import unreadable

PARQUET_MAGIC = b"PAR1"
# What writers and file managers leave beside the data. The patterns are in lower case.
_MARKERS = (
    "_success",
    "_metadata",
    "_common_metadata",
    "_committed_*",
    "_started_*",
    "*.crc",
    "*_$folder$",
    ".ds_store",
    "._*",
    "thumbs.db",
    "desktop.ini",
    ".gitattributes",
    ".gitignore",
    ".gitkeep",
)
_DOCUMENTS = tuple(name + suffix for name in ("readme", "license") for suffix in ("", ".md", ".txt", ".rst"))
# Tables whose log says which of their files still count, by the pattern that finds the log.
_LOGGED_TABLES = {
    "_delta_log": "a Delta Lake table",
    "metadata/*.metadata.json*": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream",
}


@dataclass(frozen=True)
class FolderContents:
    """A folder's Parquet files in order, and the documents that it has besides."""

    data: list[Path]
    documents: list[Path]


def list_folder(folder: Path) -> FolderContents:
    """Sort every file of a folder, and of the folders in it or linked from it."""
    listing = FolderContents(data=[], documents=[])
    try:
        _check_not_within_logged_table(folder)
        for file in _walk(folder, {folder.resolve(): folder}):
            name = file.name.lower()
            if name in _DOCUMENTS:
                listing.documents.append(file)
            elif name.startswith("_committed_"):
                _check_commit(file)
            elif not any(fnmatchcase(name, marker) for marker in _MARKERS):
                _check_is_data(file, folder)
                listing.data.append(file)
    except OSError as failure:
        raise unreadable(Path(failure.filename or folder), failure) from None
    if not listing.data:
        raise error("this folder holds no Parquet file", Place(str(folder)), "name a file")
    return listing


def _walk(folder: Path, seen: dict[Path, Path]) -> Iterator[Path]:
    """The files below a folder. `seen` has the name under which each real path was first reached."""
    _check_no_log(folder)
    real_folder = folder.resolve()
    for entry in sorted(folder.iterdir()):
        if not entry.exists():
            raise error("this link leads nowhere", Place(str(entry)), "mend it or remove it")
        real = entry.resolve() if entry.is_symlink() else real_folder / entry.name
        first = seen.setdefault(real, entry)
        if first != entry and (entry.is_dir() or _is_parquet(entry)):
            message = f"this is {first} again, by way of a link, so its rows would count twice"
            raise error(message, Place(str(entry)), "remove the link")
        if entry.is_dir():
            yield from _walk(entry, seen)
        else:
            yield entry


def _is_parquet(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as opened:
        return opened.read(4) == PARQUET_MAGIC


def _check_is_data(file: Path, folder: Path) -> None:
    place = Place(str(file))
    if not _is_parquet(file):
        hint = "a folder is read as one Parquet table; move this file out of it, or name one file"
        raise error("this is not a Parquet file", place, hint)
    for name in file.relative_to(folder).parts:
        if name.startswith((".", "_")) and "=" not in name:
            message = f"the name {quoted(name)} marks this Parquet file as hidden or unfinished"
            raise error(message, place, "rename it if its rows count, or else move it out of the folder")


def _check_no_log(folder: Path) -> None:
    for pattern, kind in _LOGGED_TABLES.items():
        if any(folder.glob(pattern)):
            raise _logged_table_error(folder, kind)


def _check_not_within_logged_table(folder: Path) -> None:
    """Refuse a partition of a logged table too, and the folder `data` of an Iceberg table."""
    folder = folder.resolve()
    while "=" in folder.name or folder.name == "data":
        folder = folder.parent
        _check_no_log(folder)


def _check_commit(marker: Path) -> None:
    """Refuse a folder that still has files which Databricks has marked as removed."""
    try:
        removed = json.loads(marker.read_bytes() or b"{}").get("removed", [])
        has_stale_files = any((marker.parent / name).exists() for name in removed)
    except (ValueError, AttributeError, TypeError):
        hint = "move it out of the folder, if all the Parquet files there count"
        raise error("this commit marker cannot be read", Place(str(marker)), hint) from None
    if has_stale_files:
        raise _logged_table_error(marker.parent, "an overwritten Databricks table")


def _logged_table_error(folder: Path, kind: str) -> InputError:
    message = f"this folder is {kind}, whose files may hold rows that were deleted or replaced"
    hint = "name the folder of a whole Delta or Iceberg table, or export the current table to plain Parquet"
    return error(message, Place(str(folder)), hint)
