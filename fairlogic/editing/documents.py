"""An editor's text, with positions as the Language Server Protocol counts them.

Only LF, CR LF and CR end a line there. pygls cuts lines with `str.splitlines`, which also cuts at a
form feed, U+0085, U+2028 and others, so its own positions are not used.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable

from lsprotocol import types as lsp

_LINE_END = re.compile(r"\r\n|\r|\n")


class Document:
    """A text that converts between its offsets and an editor's positions.

    `count_units` gives the length of a string in the editor's units, which are UTF-16's by default.
    """

    def __init__(self, text: str, count_units: Callable[[str], int]) -> None:
        self.text = text
        self._count_units = count_units
        line_ends = list(_LINE_END.finditer(text))
        self._starts = [0, *(line_end.end() for line_end in line_ends)]
        self._ends = [*(line_end.start() for line_end in line_ends), len(text)]

    def position(self, offset: int) -> lsp.Position:
        """The editor's position of the character at `offset`."""
        line = bisect_right(self._starts, offset) - 1
        return lsp.Position(line, self._count_units(self.text[self._starts[line] : offset]))

    def range(self, start: int, end: int) -> lsp.Range:
        """The editor's range between two offsets."""
        return lsp.Range(self.position(start), self.position(end))

    def offset(self, position: lsp.Position) -> int:
        """The offset of `position`. One beyond the end of its line, or of the text, stands for that end."""
        if position.line >= len(self._starts):
            return len(self.text)
        offset = self._starts[position.line]
        units = 0
        while offset < self._ends[position.line] and units < position.character:
            units += self._count_units(self.text[offset])
            offset += 1
        return offset

    def line_around(self, offset: int) -> tuple[str, int]:
        """The line that holds `offset`, without its line end, and the offset within that line."""
        line = bisect_right(self._starts, offset) - 1
        start = self._starts[line]
        return self.text[start : self._ends[line]], offset - start

    def changed(self, change: lsp.TextDocumentContentChangeEvent) -> Document:
        """The document after one of the editor's changes."""
        if not isinstance(change, lsp.TextDocumentContentChangePartial):
            return Document(change.text, self._count_units)
        before = self.text[: self.offset(change.range.start)]
        after = self.text[self.offset(change.range.end) :]
        return Document(before + change.text + after, self._count_units)
