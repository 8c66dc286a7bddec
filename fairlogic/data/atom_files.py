"""PSL's data files: tab-separated arguments, then an optional value from 0 to 1."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from fairlogic.data.sources import tidy_text
from fairlogic.language.diagnostics import InputError, Place, Span, counted, error
from fairlogic.language.printer import quoted, show
from fairlogic.language.statements import PredicateSource
from fairlogic.language.syntax import Text
from fairlogic.language.text_files import read_bytes, to_utf8

# A number from 0 to 1 as people write it.
_VALUE = r"(0|1|0?[.,][0-9]+|1[.,]0+|[0-9.]+[eE]-[0-9]+)"


def argument_columns(arity: int) -> list[str]:
    """The names of the columns that hold an atom's arguments."""
    return [f"a{position}" for position in range(arity)]


@dataclass(frozen=True, eq=False)
class AtomList:
    """Atoms from one place: a text column for each argument, then `value` and `line`."""

    atoms: pl.DataFrame
    file: str

    def error_at(self, row: int, message: str, hint: str = "") -> InputError:
        """An error that points at a row's line."""
        return error(message, Place(self.file, self.atoms["line"][row]), hint)


def read_atoms(path: Path, predicate: str, arity: int, at: Span | None = None) -> AtomList:
    """The atoms that a file lists.

    As in PSL, the first row decides whether there is a value column; without one, values are 1.
    """
    content = to_utf8(read_bytes(path, at), path)
    lines = pl.read_lines(content or b"\n", name="text", row_index_name="line", row_index_offset=1)
    # A tab at the start stays: without it, the next cell would pass for the first.
    lines = lines.with_columns(pl.col("text").str.strip_chars_end()).filter(pl.col("text") != "")
    width = _width(AtomList(lines, str(path)), predicate, arity)
    cells = lines["text"].str.splitn("\t", width).struct.unnest()
    cells.columns = [*argument_columns(arity), "value"][:width]
    listed = AtomList(pl.DataFrame([*map(_tidy, cells.get_columns()), lines["line"]]), str(path))
    _check_filled(listed, predicate, arity)
    if width == arity:
        _check_no_joined_value(listed, argument_columns(arity)[-1])
    return _with_values(listed, predicate, arity)


def _width(lines: AtomList, predicate: str, arity: int) -> int:
    """The number of columns, which every line must have."""
    widths = lines.atoms["text"].str.count_matches("\t", literal=True) + 1
    width = arity
    if widths.len() and widths[0] == arity + 1:
        width = arity + 1
    if (widths != width).any():
        row = int((widths != width).arg_true()[0])
        wanted = _takes(predicate, arity)
        if row > 0:
            wanted = f"the first row has {width}"
        message = f"this row has {counted(widths[row], 'column')}, but {wanted}"
        raise lines.error_at(row, message, "columns are separated by tabs, and there is no header")
    return width


def _tidy(cells: pl.Series) -> pl.Series:
    """The cells as a table's are read: without outer spaces, or the quotes that a spreadsheet adds."""
    cells = tidy_text(cells)
    if not cells.str.starts_with('"').any():
        return cells
    inside = cells.str.extract(r'^"((?:[^"]|"")*)"$').str.replace_all('""', '"', literal=True)
    return inside.str.strip_chars().fill_null(cells)


def _check_filled(listed: AtomList, predicate: str, arity: int) -> None:
    for position, name in enumerate(argument_columns(arity), 1):
        is_empty = listed.atoms[name] == ""
        if is_empty.any():
            message = f"argument {position} of {predicate} is empty in this row"
            raise listed.error_at(int(is_empty.arg_true()[0]), message, "fill it in, or remove the extra tab")


def _check_no_joined_value(listed: AtomList, last_argument: str) -> None:
    """Refuse a row such as `a,1`, whose value would pass for the end of an id."""
    ids = listed.atoms[last_argument]
    is_joined = ids.str.contains(rf'[,;|]\s*"?{_VALUE}"?$')
    if not is_joined.any():
        # Spaces are common in ids, so they count only if every row has a value after one.
        is_joined = ids.str.contains(rf"\s{_VALUE}$")
        if ids.is_empty() or not is_joined.all():
            return
    row = int(is_joined.arg_true()[0])
    message = f"{quoted(ids[row])} looks like an argument and its value with no tab between them"
    hint = "separate columns by tabs; if it is one id, end every row with a tab and its value, such as 1"
    raise listed.error_at(row, message, hint)


def inline_atoms(sources: Sequence[PredicateSource], predicate: str, arity: int) -> AtomList:
    """The rows written out in one file, each with or without its value."""
    rows = []
    file = ""
    for source in sources:
        if isinstance(source.content, tuple) and source.content:
            cells = [cell.value if isinstance(cell, Text) else show(cell) for cell in source.content]
            if len(cells) not in (arity, arity + 1):
                raise error(
                    f"this row has {counted(len(cells), 'cell')}, but {_takes(predicate, arity)}", source.span
                )
            if len(cells) == arity:
                cells.append("1")
            line = None
            if source.span:
                line = source.span.line
                file = source.span.source.name
            rows.append([*cells, line])
    schema = pl.Schema({**dict.fromkeys([*argument_columns(arity), "value"], pl.String), "line": pl.UInt32})
    return _with_values(AtomList(pl.DataFrame(rows, schema, orient="row"), file), predicate, arity)


def _takes(predicate: str, arity: int) -> str:
    return f"{predicate} takes {arity}, or {arity + 1} with a value"


def _with_values(listed: AtomList, predicate: str, arity: int) -> AtomList:
    cells = listed.atoms
    values = pl.repeat(1.0, cells.height, eager=True)
    if "value" in cells.columns:
        values = cells["value"].str.strip_chars().cast(pl.Float64, strict=False)
        is_bad = ~values.is_between(0, 1).fill_null(False)
        if is_bad.any():
            row = int(is_bad.arg_true()[0])
            hint = f"{predicate} takes {counted(arity, 'argument')}; the column after them is its value"
            raise listed.error_at(
                row, f"the value {quoted(cells['value'][row])} is not a number from 0 to 1", hint
            )
    return AtomList(cells.with_columns(value=values), listed.file)
