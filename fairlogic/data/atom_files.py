"""PSL's data files: tab-separated arguments, then an optional value from 0 to 1."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from fairlogic.language.diagnostics import InputError, Place, Span, counted, error
from fairlogic.language.printer import quoted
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
    text = to_utf8(read_bytes(path, at), path).decode()
    lines = pl.Series("text", [text]).str.split("\n").explode().str.strip_chars()
    return parse_atoms(lines.to_frame().with_row_index("line", 1), str(path), predicate, arity)


def parse_atoms(lines: pl.DataFrame, file: str, predicate: str, arity: int) -> AtomList:
    """As in PSL, the first row decides whether there is a value column; without one, values are 1."""
    lines = lines.filter(pl.col("text") != "")
    listed = AtomList(lines, file)
    widths = lines["text"].str.count_matches("\t", literal=True) + 1
    width = arity + 1 if widths.len() and widths[0] == arity + 1 else arity
    if (widths != width).any():
        row = int((widths != width).arg_true()[0])
        wanted = (
            f"the first row has {width}" if row else f"{predicate} takes {arity}, or {arity + 1} with a value"
        )
        message = f"this row has {counted(widths[row], 'column')}, but {wanted}"
        raise listed.error_at(row, message, "columns are separated by tabs, and there is no header")

    cells = lines["text"].str.splitn("\t", width).struct.unnest()
    cells.columns = [*argument_columns(arity), "value"][:width]
    values = pl.repeat(1.0, cells.height, eager=True)
    if width > arity:
        values = cells["value"].str.strip_chars().cast(pl.Float64, strict=False)
        if (is_bad := ~values.is_between(0, 1).fill_null(False)).any():
            row = int(is_bad.arg_true()[0])
            hint = f"{predicate} takes {counted(arity, 'argument')}; the column after them is its value"
            raise listed.error_at(
                row, f"the value {quoted(cells['value'][row])} is not a number from 0 to 1", hint
            )
    return AtomList(cells.with_columns(value=values, line=lines["line"]), file)
