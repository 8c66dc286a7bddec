"""Writing results so that a failure loses nothing, and users' text stays text."""

from __future__ import annotations

import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from fairlogic.language.diagnostics import error

Writer = Callable[[Path], object]
_STAGE = ".fairlogic-stage-"
# Names under which other programs would not expect CSV.
_OTHER_TABLES = (".xlsx", ".xlsm", ".xls", ".ods", ".json", ".jsonl", ".tsv", ".feather", ".arrow")


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse an output that is a folder or one of the inputs, is named twice, or cannot be written."""
    protected = {path.resolve() for path in inputs}
    named = set()
    for path in outputs:
        try:
            target = path.resolve()
        except OSError:  # another run has just replaced its link
            target = path.absolute()
        if target in named:
            raise error(f"{path} is named for two outputs", hint="choose another place for one of them")
        named.add(target)
        if target in protected:
            raise error(f"{path} is one of the inputs", hint="choose another place for the output")
        if path.is_dir():
            raise error(f"cannot write {path}: it is a folder", hint="name a file")
        folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as failure:
            raise error(f"cannot write {path}: {(failure.strerror or str(failure)).lower()}") from None


def write_files(writers: Mapping[Path, Writer], inputs: Iterable[Path] = ()) -> None:
    """Write each file beside its place, and move them all there only once all are whole."""
    check_outputs(writers, inputs)
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}.draft") for path in writers}
    try:
        for path, write in writers.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            _write_draft(write, drafts[path], path)
        with _uninterrupted():
            for path, draft in drafts.items():
                draft.replace(path)
    except OSError as failure:
        raise error(f"cannot write {path}: {(failure.strerror or str(failure)).lower()}") from None
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def write_together(folder: Path, contents: Mapping[str, bytes | None]) -> None:
    """Replace some files of a folder as one, whatever else runs and wherever this run is killed.

    A name whose content is None is removed.
    """
    check_outputs((folder / name for name in contents), ())
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder), _uninterrupted():
            try:
                _switch(folder, Path(tempfile.mkdtemp(prefix=_STAGE, dir=folder)), contents)
            finally:
                if not any((folder / name).is_symlink() for name in contents):
                    for stage in folder.glob(f"{_STAGE}*"):
                        shutil.rmtree(stage)
    except OSError as failure:
        raise error(f"cannot write into {folder}: {(failure.strerror or str(failure)).lower()}") from None


def _switch(folder: Path, stage: Path, contents: Mapping[str, bytes | None]) -> None:
    """Each file first becomes a link through one pointer, so that a single rename changes them all."""
    old, new, pointer = (stage / name for name in ("old", "new", "pointer"))
    old.mkdir()
    new.mkdir()
    for name, content in contents.items():
        if (folder / name).is_file():
            shutil.copy(folder / name, old / name)
        if content is not None:
            _write_draft(partial(Path.write_bytes, data=content), new / name, folder / name)

    def link(place: Path, target: str) -> None:
        (stage / "link").symlink_to(target)
        (stage / "link").replace(place)

    # On a file system without links, the files are only moved one by one.
    with suppress(OSError):
        link(pointer, old.name)
    if pointer.is_symlink():
        for name in contents:
            link(folder / name, f"{stage.name}/{pointer.name}/{name}")
        link(pointer, new.name)
    for name, content in contents.items():
        if content is None:
            (folder / name).unlink(missing_ok=True)
        else:
            (new / name).replace(folder / name)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Wait for any other run that writes into the folder. Windows cannot lock one."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Some network file systems lock nothing that is open only for reading.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _write_draft(write: Writer, draft: Path, path: Path) -> None:
    """A draft that will replace a file gets its mode, and nobody else can read it before then."""
    if not path.exists():
        write(draft)
        return
    draft.touch(0o600)
    write(draft)
    shutil.copymode(path, draft)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Make Ctrl-C and a request to stop wait, so that old and new files are never left mixed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    waiting: list[int] = []
    handlers = {
        signal_number: signal.signal(signal_number, lambda number, _: waiting.append(number))
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for signal_number, handler in handlers.items():
            signal.signal(signal_number, handler)
        for number in waiting:
            signal.raise_signal(number)


def text_writer(text: str) -> Writer:
    """A writer of this text, in UTF-8."""
    return lambda path: path.write_text(text, encoding="utf-8")


def check_table_name(path: Path) -> None:
    """Refuse a name that promises a format in which no table is written."""
    if path.suffix.lower() in _OTHER_TABLES:
        hint = "end the name in .csv or .parquet"
        raise error(f"cannot write {path}, since tables are written as CSV or Parquet", hint=hint)


def table_writer(frame: pl.DataFrame, path: Path) -> Writer:
    """A writer of one table: Parquet if `path` says so, else CSV."""
    return parts_writer([frame], path)


def parts_writer(parts: Iterable[pl.DataFrame], path: Path) -> Writer:
    """A writer of one table from its parts, held one at a time: Parquet if `path` says so, else CSV."""

    def as_parquet(draft: Path) -> None:
        from pyarrow.parquet import ParquetWriter

        tables = (part.to_arrow() for part in parts)
        first = next(tables)
        with ParquetWriter(draft, first.schema, compression="zstd") as writer:
            for table in chain([first], tables):
                writer.write_table(table.cast(first.schema))

    def as_csv(draft: Path) -> None:
        with draft.open("wb") as file:
            for number, part in enumerate(parts):
                compression: Any = "gzip" if path.suffix == ".gz" else "uncompressed"
                _as_cells(part).write_csv(
                    file, include_header=not number, compression=compression, check_extension=False
                )

    check_table_name(path)
    return as_parquet if path.suffix.lower() == ".parquet" else as_csv


def _as_cells(frame: pl.DataFrame) -> pl.DataFrame:
    for name, dtype in frame.schema.items():
        if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
            raise error(
                f"a CSV file cannot hold the column `{name}` of {dtype}", hint="leave that column out"
            )
    cells = pl.DataFrame([_inert(series.alias(str(i))) for i, series in enumerate(frame.get_columns())])
    cells.columns = _inert(pl.Series(frame.columns, dtype=pl.String)).to_list()
    return cells


def _inert(series: pl.Series) -> pl.Series:
    """The cells, with an apostrophe before each that a spreadsheet would run as a formula."""
    if series.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return series
    text = series.cast(pl.String)
    starts_like_formula = text.str.contains(r"^[\t\r\n ]*[=+\-@](?s:.)")
    is_no_number = text.str.strip_chars().cast(pl.Float64, strict=False).is_null()
    is_formula = starts_like_formula & is_no_number
    if not is_formula.any():
        return text
    return ("'" + text).zip_with(is_formula, text).alias(series.name)
