"""PSL's data files: tab-separated arguments, then an optional value from 0 to 1."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from fairlogic.language.diagnostics import InputError, Place, Span, counted, error
from fairlogic.language.printer import quoted, show
from fairlogic.language.statements import PredicateSource
from fairlogic.language.syntax import Text
from fairlogic.language.text_files import read_bytes, to_utf8


def argument_columns(arity: int) -> list[str]:
    return [f"a{position}" for position in range(arity)]


@dataclass(frozen=True, eq=False)
class AtomList:
    """Atoms from one place: a text column for each argument, then `value` and `line`."""

    atoms: pl.DataFrame
    file: str

    def error_at(self, row: int, message: str, hint: str = "") -> InputError:
        return error(message, Place(self.file, self.atoms["line"][row]), hint)


def read_atoms(path: Path, predicate: str, arity: int, at: Span | None = None) -> AtomList:
    """As in PSL, the first row decides whether there is a value column; without one, values are 1."""
    content = to_utf8(read_bytes(path, at), path)
    lines = pl.read_lines(content or b"\n", name="text", row_index_name="line", row_index_offset=1)
    lines = lines.with_columns(pl.col("text").str.strip_chars()).filter(pl.col("text") != "")
    widths = lines["text"].str.count_matches("\t", literal=True) + 1
    width = arity + 1 if widths.len() and widths[0] == arity + 1 else arity
    if (widths != width).any():
        row = int((widths != width).arg_true()[0])
        wanted = f"the first row has {width}" if row else _takes(predicate, arity)
        message = f"this row has {counted(widths[row], 'column')}, but {wanted}"
        hint = "columns are separated by tabs, and there is no header"
        raise AtomList(lines, str(path)).error_at(row, message, hint)
    cells = lines["text"].str.splitn("\t", width).struct.unnest()
    cells.columns = [*argument_columns(arity), "value"][:width]
    return _with_values(AtomList(cells.with_columns(lines["line"]), str(path)), predicate, arity)


def inline_atoms(sources: Sequence[PredicateSource], predicate: str, arity: int) -> AtomList:
    """The rows written out in one file, each with or without its value."""
    rows, file = [], ""
    for source in sources:
        if isinstance(source.content, tuple) and source.content:
            cells = [cell.value if isinstance(cell, Text) else show(cell) for cell in source.content]
            if len(cells) not in (arity, arity + 1):
                raise error(
                    f"this row has {counted(len(cells), 'cell')}, but {_takes(predicate, arity)}", source.span
                )
            rows.append([*[*cells, "1"][: arity + 1], source.span.line if source.span else None])
            file = source.span.source.name if source.span else file
    schema = pl.Schema({**dict.fromkeys([*argument_columns(arity), "value"], pl.String), "line": pl.UInt32})
    return _with_values(AtomList(pl.DataFrame(rows, schema, orient="row"), file), predicate, arity)


def _takes(predicate: str, arity: int) -> str:
    return f"{predicate} takes {arity}, or {arity + 1} with a value"


def _with_values(listed: AtomList, predicate: str, arity: int) -> AtomList:
    cells = listed.atoms
    values = pl.repeat(1.0, cells.height, eager=True)
    if "value" in cells.columns:
        values = cells["value"].str.strip_chars().cast(pl.Float64, strict=False)
        if (is_bad := ~values.is_between(0, 1).fill_null(False)).any():
            row = int(is_bad.arg_true()[0])
            hint = f"{predicate} takes {counted(arity, 'argument')}; the column after them is its value"
            raise listed.error_at(
                row, f"the value {quoted(cells['value'][row])} is not a number from 0 to 1", hint
            )
    return AtomList(cells.with_columns(value=values), listed.file)
