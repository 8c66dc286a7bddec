"""JSON Lines: one object on each line. Its values are typed from their text, as a CSV file's are."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from fairlogic.data.stored import StoredSource
from fairlogic.language.diagnostics import Diagnostic, Place, error


def is_json_lines(head: bytes, path: Path) -> bool:
    """Whether a file's start or its name says that it is JSON Lines."""
    return bool(re.match(rb'\s*\{\s*"', head[:1000])) or bool({".jsonl", ".ndjson"} & set(path.suffixes))


@dataclass(frozen=True)
class JsonLines:
    """The form of a JSON Lines file. Each source has a column for these `names`, and for its other keys."""

    path: Path
    names: Sequence[str] = ()
    header_lines: int = 0
    warnings: Sequence[Diagnostic] = ()

    def end_of_rows(self, text: bytes) -> int:
        """Where the last whole row ends. 0 if none ends."""
        return text.rfind(b"\n") + 1

    def source(self, rows: bytes, lines_before: int) -> StoredSource:
        """The source of some whole rows, which follow that many lines of the file."""
        return _JsonLinesSource(self, rows, lines_before)


class _Real(str):
    """The digits of a JSON number that has a point or an exponent."""


_DECODER = json.JSONDecoder(parse_float=_Real, parse_int=str, parse_constant=str)


class _JsonLinesSource(StoredSource):
    holds_only_text = True

    def __init__(self, form: JsonLines, rows: bytes, lines_before: int) -> None:
        self._path = form.path
        self._lines = []
        records = []
        for number, line in enumerate(rows.split(b"\n"), lines_before + 1):
            if line.strip():
                records.append(self._record(line, number))
                self._lines.append(number)
        names = dict.fromkeys([*form.names, *(name for record in records for name in record)])
        columns = {}
        for name in names:
            values = [record.get(name) for record in records]
            columns[name] = pl.Series(list(map(_as_text, values)), dtype=pl.String)
            if _Real in map(type, values):
                self.stored_reals |= {name}
        super().__init__(pl.DataFrame(columns))
        self.file = Place(str(form.path))

    def keep(self, rows: pl.Series) -> None:
        """Leave out all but these rows."""
        super().keep(rows)
        self._frame = self._frame[rows]

    def place(self, row: int) -> Place | None:
        """Where a row stands in its file."""
        return Place(str(self._path), self._lines[self.position(row)])

    def _record(self, line: bytes, number: int) -> dict[str, Any]:
        try:
            record = _DECODER.decode(line.decode())
        except (ValueError, RecursionError) as failure:
            message = f"this line is not JSON: {getattr(failure, 'msg', '')}"
            hint = "JSON Lines has one whole object on each line"
            raise error(message, Place(str(self._path), number), hint) from None
        if not isinstance(record, dict):
            raise error("this line is not a JSON object", Place(str(self._path), number))
        return record


def _as_text(value: Any) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value)
    # JSON can spell half of a surrogate pair, which UTF-8 cannot hold.
    return text.encode(errors="replace").decode()
