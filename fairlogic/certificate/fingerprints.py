"""What a certificate rests on: hashes of the data and the model, and the versions of the software.

A hash is SHA-256, of the files or else of what they hold or answer.
"""

from __future__ import annotations

import hashlib
import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fairlogic.certificate.folder import text_hash
from fairlogic.data.table import Table
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.program import Program, path_of
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.program_files import relative_path
from fairlogic.loading.request import Request
from fairlogic.predictors.library import loaded_versions
from fairlogic.runtime.version import VERSION

_OF_ESTIMATES = ("numpy", "polars", "scikit-learn")


def files_hash(paths: Iterable[Path], with_names: bool = True) -> str:
    """The hash of one file, or that of several files' hashes in order."""
    hashes = []
    for path in paths:
        if not path.is_dir():
            hashes.append(_file_hash(path))
        elif not with_names:
            hashes += [_file_hash(file) for file in sorted(path.rglob("*")) if file.is_file()]
        else:
            # A partition's name is data too, and a linked folder is read like any other.
            walk = os.walk(path, followlinks=True)
            found = sorted(Path(folder, name) for folder, _, names in walk for name in names)
            for file in filter(Path.is_file, found):
                hashes.append(text_hash(os.fsencode(file.relative_to(path).as_posix() + _file_hash(file))))
    return joint_hash(hashes)


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def joint_hash(hashes: Sequence[str]) -> str:
    return hashes[0] if len(hashes) == 1 else text_hash("".join(hashes))


def input_files(program: Program, request: Request) -> dict[str, list[Path]]:
    """The files of the data and of the model, as far as they are in files."""

    def named(given: object, statement: st.Data | st.Model | None) -> list[Path]:
        if given is None:
            return [path_of(statement.path)] if statement and statement.path else []
        return [Path(given)] if isinstance(given, str | os.PathLike) else []

    contents = (source.content for predicate in program.all(st.Predicate) for source in predicate.sources)
    model = program.one(st.Model)
    found = {
        "data": [
            *named(request.data, program.one(st.Data)),
            *(path_of(c) for c in contents if isinstance(c, sx.Text)),
        ],
        "model": [*named(request.model, model), *([path_of(model.prompt)] if model and model.prompt else [])],
    }
    return {name: [path for path in paths if path.exists()] for name, paths in found.items()}


def fingerprints(loaded: LoadedPolicy, request: Request, folder: Path) -> dict[str, Any]:
    """A certificate's `hashes` and `inputs`, for the data and the model."""
    hashes: dict[str, str | None] = {}
    inputs = {}
    for name, files in input_files(loaded.program, request).items():
        if name == "model" and not loaded.has_model:
            hashed = "none"
            hashes[name] = None
        elif files:
            hashed = "files"
            hashes[name] = files_hash(files)
        else:
            hashed = "answers" if name == "model" else "content"
            hashes[name] = content_hash(name, loaded)
        inputs[name] = {"hashed": hashed, "files": [relative_path(path, folder) for path in files]}
    loaded.rows.table.source.check_unchanged()
    return {"hashes": hashes, "inputs": inputs}


def content_hash(name: str, loaded: LoadedPolicy) -> str:
    """The hash of what the data holds, or of what the model answers for the rows."""
    table = loaded.scored_rows().sample
    if name == "model":
        return text_hash(np.round(table.evaluate(sx.SCORE).to_numpy(), 5).tobytes() if table.derived else b"")
    whole = Table(table.source).verbatim()
    return _columns_hash({column: _comparable(whole, column) for column in whole.names})


def _comparable(table: Table, name: str) -> pl.Series:
    """Alike from a frame and from a file that was written from it."""
    cells = table.source.original(name)
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series(list(map(repr, cells)), dtype=pl.String)
    cells = table.column(name)
    return (cells.cast(pl.Float64) if cells.dtype.is_numeric() else cells).cast(pl.String)


def _columns_hash(columns: Mapping[str, pl.Series]) -> str:
    parts: Sequence[str] = [
        text_hash(
            name
            + "\0"
            + cells.str.join("\0", ignore_nulls=True).item()
            + str(cells.is_null().arg_true().to_list())
        )
        for name, cells in columns.items()
    ]
    return text_hash("".join(parts))


def versions() -> dict[str, str]:
    """Those of fairlogic, of Python, and of the libraries that this run has loaded."""
    base = {"python": platform.python_version(), "numpy": np.__version__, "polars": pl.__version__}
    return {"fairlogic": VERSION, **base, **loaded_versions()}


def has_same_libraries(stated: Mapping[str, str]) -> bool:
    """Whether a certificate was made with these versions of the libraries that its estimates come from."""
    installed = {name: metadata.version(name) for name in _OF_ESTIMATES}
    return all(stated.get(name, own) == own for name, own in installed.items())
