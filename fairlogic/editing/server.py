"""The language server."""

from __future__ import annotations

import re
import sys
from bisect import bisect_right
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol, lsp_method

from fairlogic.editing.analysis import Names, Suggestion, diagnose
from fairlogic.editing.formatter import formatted
from fairlogic.language.diagnostics import Diagnostic, InputError, Source, Span
from fairlogic.runtime.version import VERSION

_KINDS = {
    "keyword": lsp.CompletionItemKind.Keyword,
    "column": lsp.CompletionItemKind.Field,
    "function": lsp.CompletionItemKind.Function,
    "value": lsp.CompletionItemKind.Value,
}
_SEVERITIES = {
    "error": lsp.DiagnosticSeverity.Error,
    "doubt": lsp.DiagnosticSeverity.Warning,
    "warning": lsp.DiagnosticSeverity.Information,
}
_BYTE_ORDER_MARK = "\ufeff"


class _Protocol(LanguageServerProtocol):
    """pygls's protocol, with each change applied by `Document`, so that pygls gets only whole texts."""

    @lsp_method(lsp.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(
        self, params: lsp.DidChangeTextDocumentParams
    ) -> Generator[Any, Any, None]:
        held = self.workspace.get_text_document(params.text_document.uri)
        document = Document(held.source, held.position_codec.client_num_units)
        for change in params.content_changes:
            document = document.changed(change)
        whole = lsp.TextDocumentContentChangeWholeDocument(document.text)
        yield from super().lsp_text_document__did_change(
            lsp.DidChangeTextDocumentParams(params.text_document, [whole])
        )


_server = LanguageServer("fairlogic", VERSION, protocol_cls=_Protocol)


def serve() -> None:
    """Answer an editor on standard input and output until it leaves."""
    # pygls closes the stream that it writes to, and the process still needs its own.
    with open(sys.stdout.fileno(), "wb", closefd=False) as editor:
        _server.start_io(stdout=editor)


class _OpenFile:
    """A rule file in the editor. An offset in `source` is the same offset in `document`."""

    def __init__(self, uri: str) -> None:
        held = _server.workspace.get_text_document(uri)
        path = Path(held.path or ".")
        self.line_end = _line_end_of(held.source)
        # The text is read as `check` would read the file, in ways that move no position.
        text = held.source.replace(self.line_end, "\n")
        if text.startswith(_BYTE_ORDER_MARK):
            text = " " + text.removeprefix(_BYTE_ORDER_MARK)
        self.source = Source(str(path), text, path.parent)
        self.document = Document(text, held.position_codec.client_num_units)


def _line_end_of(text: str) -> str:
    if "\r\n" in text:
        return "\r\n"
    if "\r" in text and "\n" not in text:
        return "\r"
    return "\n"


@_server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
@_server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
@_server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
def _publish(params: lsp.DidOpenTextDocumentParams) -> None:
    uri = params.text_document.uri
    file = _OpenFile(uri)
    diagnostics = [_for_editor(diagnostic, file) for diagnostic in diagnose(file.source)]
    _server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, diagnostics))


def _for_editor(diagnostic: Diagnostic, file: _OpenFile) -> lsp.Diagnostic:
    """`diagnostic` in the protocol's form. One about another file stands on the first line."""
    if isinstance(diagnostic.at, Span) and diagnostic.at.source == file.source:
        place = file.document.range(diagnostic.at.start, diagnostic.at.end)
        message = f"{diagnostic.message}\n{diagnostic.hint}"
    else:
        first_line, _ = file.document.line_around(0)
        place = file.document.range(0, len(first_line))
        message = str(diagnostic)
    return lsp.Diagnostic(place, message.strip(), _SEVERITIES[diagnostic.severity], source="fairlogic")


@_server.feature(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions(trigger_characters=['"', "`"]))
def _complete(params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
    file = _OpenFile(params.text_document.uri)
    cursor = file.document.offset(params.position)
    line, column = file.document.line_around(cursor)
    suggestions = Names(file.source).suggestions(line[:column])
    return [_completion(suggestion, file.document, cursor) for suggestion in suggestions]


def _completion(suggestion: Suggestion, document: Document, cursor: int) -> lsp.CompletionItem:
    end = cursor
    # Editors close a quote as soon as it is opened, and the suggestion brings its own.
    is_quoted = suggestion.text.endswith(('"', "`"))
    if suggestion.typed and is_quoted and document.text.startswith(suggestion.text[-1], cursor):
        end += 1
    return lsp.CompletionItem(
        suggestion.text,
        kind=_KINDS[suggestion.kind],
        detail=suggestion.detail,
        text_edit=lsp.TextEdit(document.range(cursor - suggestion.typed, end), suggestion.text),
    )


@_server.feature(lsp.TEXT_DOCUMENT_HOVER)
def _hover(params: lsp.HoverParams) -> lsp.Hover | None:
    file = _OpenFile(params.text_document.uri)
    line, column = file.document.line_around(file.document.offset(params.position))
    meaning = Names(file.source).meaning(line, column)
    if meaning is None:
        return None
    return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.PlainText, meaning))


@_server.feature(lsp.TEXT_DOCUMENT_FORMATTING)
def _format(params: lsp.DocumentFormattingParams) -> list[lsp.TextEdit] | None:
    file = _OpenFile(params.text_document.uri)
    try:
        text = formatted(file.source)
    except InputError:
        return None
    everything = file.document.range(0, len(file.source.text))
    return [lsp.TextEdit(everything, text.replace("\n", file.line_end))]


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
