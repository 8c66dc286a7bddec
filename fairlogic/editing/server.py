"""The language server."""

from __future__ import annotations

from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.workspace import TextDocument

from fairlogic.editing.analysis import Names, diagnose
from fairlogic.editing.formatter import formatted
from fairlogic.language.diagnostics import Diagnostic, InputError, Source, Span
from fairlogic.runtime.version import VERSION

_KINDS = {
    "keyword": lsp.CompletionItemKind.Keyword,
    "column": lsp.CompletionItemKind.Field,
    "function": lsp.CompletionItemKind.Function,
    "value": lsp.CompletionItemKind.Value,
}
_server = LanguageServer("fairlogic", VERSION)


def serve() -> None:
    _server.start_io()


class _Open:
    """A document, with positions in the units that the editor counts in."""

    def __init__(self, uri: str) -> None:
        self._document: TextDocument = _server.workspace.get_text_document(uri)
        path, text = Path(self._document.path or "."), self._document.source.replace("\r\n", "\n")
        self.source, self.lines = (
            Source(str(path), text.replace("\ufeff", " "), path.parent),
            text.split("\n"),
        )

    def position(self, line: int, column: int) -> lsp.Position:
        return lsp.Position(line, self._document.position_codec.client_num_units(self.lines[line][:column]))

    def at(self, offset: int) -> lsp.Position:
        point = Span(self.source, offset, offset)
        return self.position(point.line - 1, point.column - 1)

    def line_and_column(self, position: lsp.Position) -> tuple[str, int]:
        line = self.lines[min(position.line, len(self.lines) - 1)]
        units = self._document.position_codec.client_num_units
        return line, next(
            (column for column in range(len(line)) if units(line[:column]) >= position.character), len(line)
        )

    def diagnostic(self, found: Diagnostic) -> lsp.Diagnostic:
        """One about another file stands at the top, with its own place in its message."""
        severity = (
            lsp.DiagnosticSeverity.Error if found.severity == "error" else lsp.DiagnosticSeverity.Warning
        )
        if isinstance(found.at, Span) and found.at.source == self.source:
            place, message = (
                lsp.Range(self.at(found.at.start), self.at(found.at.end)),
                f"{found.message}\n{found.hint}",
            )
        else:
            place, message = lsp.Range(self.at(0), self.position(0, len(self.lines[0]))), str(found)
        return lsp.Diagnostic(place, message.strip(), severity, source="fairlogic")


@_server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
@_server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
@_server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
def _publish(given: lsp.DidOpenTextDocumentParams) -> None:
    document = _Open(given.text_document.uri)
    diagnostics = list(map(document.diagnostic, diagnose(document.source)))
    _server.text_document_publish_diagnostics(
        lsp.PublishDiagnosticsParams(given.text_document.uri, diagnostics)
    )


@_server.feature(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions(trigger_characters=['"', "`"]))
def _complete(given: lsp.CompletionParams) -> list[lsp.CompletionItem]:
    document = _Open(given.text_document.uri)
    line, column = document.line_and_column(given.position)

    def replaced(text: str, typed: int) -> lsp.Range:
        # Editors close a quote as soon as it is opened.
        end = column + (typed > 0 and text[-1] in '"`' and line[column : column + 1] == text[-1])
        return lsp.Range(*(document.position(given.position.line, at) for at in (column - typed, end)))

    return [
        lsp.CompletionItem(
            s.text,
            kind=_KINDS[s.kind],
            detail=s.detail,
            text_edit=lsp.TextEdit(replaced(s.text, s.typed), s.text),
        )
        for s in Names(document.source).suggestions(line[:column])
    ]


@_server.feature(lsp.TEXT_DOCUMENT_HOVER)
def _hover(given: lsp.HoverParams) -> lsp.Hover | None:
    document = _Open(given.text_document.uri)
    meaning = Names(document.source).meaning(*document.line_and_column(given.position))
    return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.PlainText, meaning)) if meaning else None


@_server.feature(lsp.TEXT_DOCUMENT_FORMATTING)
def _format(given: lsp.DocumentFormattingParams) -> list[lsp.TextEdit] | None:
    document = _Open(given.text_document.uri)
    try:
        return [
            lsp.TextEdit(
                lsp.Range(document.at(0), document.at(len(document.source.text))), formatted(document.source)
            )
        ]
    except InputError:
        return None
