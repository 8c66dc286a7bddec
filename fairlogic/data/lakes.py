"""Delta and Iceberg tables, and files in object stores. polars scans them, at the version that was opened."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from fairlogic.language.addresses import is_address, scrubbed, without_passwords
from fairlogic.language.diagnostics import InputError, Span, error, first_line, missing_package

STORES = ("s3://", "s3a://", "gs://", "gcs://", "abfs://", "abfss://")
_METADATA = re.compile(r"v?(\d+)[^/]*\.metadata\.json$")
_HINT = "version-hint.text"
_LOGS = ("_delta_log", "metadata", ".hoodie", "_spark_metadata")


def is_lake(data: object) -> bool:
    """Whether this names something in an object store, or a local Delta or Iceberg table."""
    if is_address(data):
        return str(data).lower().startswith(STORES)
    if not isinstance(data, str | Path):
        return False
    path = Path(data)
    is_iceberg = path.name.endswith(".metadata.json") or any(path.glob("metadata/*.metadata.json"))
    return is_iceberg or (path / "_delta_log").is_dir()


@contextmanager
def reading(location: str, at: Span | None = None) -> Iterator[None]:
    """Turns what a library raises into an error that names the table."""
    try:
        yield
    except InputError:
        raise
    except ImportError as failure:
        is_delta = "delta" in str(failure).lower()
        raise missing_package(
            *(("deltalake", "delta") if is_delta else ("pyiceberg", "iceberg")), at
        ) from None
    except Exception as failure:
        cause = scrubbed(first_line(failure), location)
        raise error(f"cannot read {without_passwords(location)}: {cause}", at) from None


def scanned(location: str, at: Span | None) -> pl.LazyFrame | None:
    """The table at a place that `is_lake`. None for a single file that is not Parquet."""
    from pyarrow import fs

    with reading(location, at):
        if location.endswith(".metadata.json"):
            return _iceberg(location)
        if "*" in location:
            raise error(
                "name the folder, and no pattern of files, since a table's log may have removed some", at
            )
        store, root = _store_of(location)
        kind = store.get_file_info(root).type
        if kind == fs.FileType.NotFound:
            raise error(f"there is nothing at {without_passwords(location)}", at)
        if kind == fs.FileType.File:
            return pl.scan_parquet(location, glob=False) if location.lower().endswith(".parquet") else None
        location = location.rstrip("/")
        inside = {own.base_name for own in store.get_file_info(fs.FileSelector(root))}
        if "_delta_log" in inside:
            from deltalake import DeltaTable

            return pl.scan_delta(DeltaTable(location))
        if "metadata" in inside:
            return _iceberg(f"{location}/metadata/{_current_metadata(store, f'{root}/metadata', at)}")
        return _parquet_folder(store, root, location, at)


def download(location: str, target: Path, at: Span | None) -> None:
    """Copy one file out of an object store."""
    from pyarrow import fs

    with reading(location, at):
        store, path = _store_of(location)
        fs.copy_files(path, str(target), source_filesystem=store, destination_filesystem=fs.LocalFileSystem())


def _store_of(location: str) -> tuple[Any, str]:
    from pyarrow import fs

    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if location.lower().startswith(("s3://", "s3a://")) and endpoint:
        # Arrow takes no notice of these variables, and would ask Amazon.
        store = fs.S3FileSystem(endpoint_override=endpoint, region=os.environ.get("AWS_REGION", "us-east-1"))
        return store, location.partition("://")[2].rstrip("/")
    store, path = fs.FileSystem.from_uri(
        re.sub("^s3a:", "s3:", location) if is_address(location) else Path(location).absolute()
    )
    return store, path.rstrip("/")


def _iceberg(metadata: str) -> pl.LazyFrame:
    from pyiceberg.table import StaticTable

    return pl.scan_iceberg(
        StaticTable.from_metadata(metadata if is_address(metadata) else str(Path(metadata).absolute()))
    )


def _current_metadata(store: Any, folder: str, at: Span | None) -> str:
    """The file with the highest version, or with the one that the table's own hint names."""
    from pyarrow import fs

    names = [own.base_name for own in store.get_file_info(fs.FileSelector(folder))]
    versions = {name: int(found[1]) for name in names if (found := _METADATA.match(name))}
    current = max(versions.values(), default=None)
    if _HINT in names:
        with store.open_input_stream(f"{folder}/{_HINT}") as file:
            hint = file.read().decode().strip()
        current = int(hint) if hint.isdigit() else current
    if len(latest := [name for name, version in versions.items() if version == current]) != 1:
        hint = "name the .metadata.json file that its catalog points to"
        raise error("the current version of this Iceberg table is not known", at, hint)
    return str(latest[0])


def _parquet_folder(store: Any, root: str, location: str, at: Span | None) -> pl.LazyFrame:
    """Its files are listed once, so every pass reads the same ones."""
    from pyarrow import fs

    listed = store.get_file_info(fs.FileSelector(root, recursive=True))
    paths = sorted(own.path.removeprefix(root) for own in listed if own.is_file)
    parent = root
    while "=" in (name := parent.rpartition("/")[2]) or name == "data":
        parent = parent.rpartition("/")[0]
        paths += [
            f"/{own.base_name}/"
            for own in store.get_file_info(fs.FileSelector(parent))
            if not own.is_file and own.base_name in _LOGS
        ]
    if any(f"/{log}/" in path for path in paths for log in _LOGS):
        message = "this folder belongs to a table with a log, so its files may hold rows that were deleted"
        raise error(
            message, at, "name the folder of a whole Delta or Iceberg table, or export it to plain Parquet"
        )
    files = [location + path for path in paths if not re.search("/[_.]", path)]
    if not files:
        raise error(f"{without_passwords(location)} holds no Parquet file", at)
    return pl.scan_parquet(files, hive_partitioning=True, glob=False)
