"""`fmt`: each statement as the printer writes it, with the comments and blank lines around it kept."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

from fairlogic.data.output import Writer, write_files
from fairlogic.language.diagnostics import Place, Source, counted, error, listing
from fairlogic.language.parser import parse_statements, statement_spans
from fairlogic.language.printer import show
from fairlogic.language.program import PSL_CONFIGS
from fairlogic.language.text_files import read_bytes, read_source
from fairlogic.results.tools import Edited

WIDTH = 110
_INDENT = "    "
# Quoted text is matched first, so that nothing inside it is taken for a comment or a place to break.
_QUOTED = r"""(["'`])(?:(?!\1)[^\\\n]|\\.)*\1|[\u201c-\u201e][^"\u201c\u201d\n]*.|\u2018[^\u2019\n]*."""
_COMMENT = re.compile(rf"{_QUOTED}|(?P<comment>#.*)")
_BREAK = re.compile(rf"{_QUOTED}|(?P<space>(?<=,) | (?=(?:for|if|over|with|where|->|&|\|) ))")


def formatted(source: Source) -> str:
    """The text of `source` in the usual layout."""
    statements = parse_statements(source)
    pieces = []
    end = 0
    for statement, span in zip(statements, statement_spans(source), strict=True):
        pieces.append(_stripped_lines(source.text[end : span.start]))
        pieces.append(_laid_out(span.text, show(statement)))
        end = span.end
    pieces.append(_stripped_lines(source.text[end:]))
    text = re.sub(r"\n{3,}", "\n\n", "".join(pieces)).strip("\n")
    if parse_statements(replace(source, text=text)) != statements:
        raise error("laying this file out would change its meaning, so it is left alone", Place(source.name))
    if not text:
        return ""
    return text + "\n"


def _stripped_lines(text: str) -> str:
    return "\n".join(line.strip() for line in text.split("\n"))


def _laid_out(written: str, printed: str) -> str:
    """One statement: the printer's text, wrapped, with the comment that was written after it."""
    comments = [match for match in _COMMENT.finditer(written) if match["comment"]]
    if any(match.end() < len(written) for match in comments):
        # A comment inside belongs to its own line, so the lines stay.
        first, *rest = _stripped_lines(written).split("\n")
        return "\n".join([first, *(_INDENT + line for line in rest if line)])
    text = f"\n{_INDENT}".join(_wrapped(printed))
    if comments:
        text += "  " + comments[-1]["comment"].rstrip()
    return text


def _wrapped(text: str) -> Iterator[str]:
    """The lines of `text`, each cut at the last break that lets it fit."""
    breaks = [match.start() for match in _BREAK.finditer(text) if match["space"]]
    start = 0
    width = WIDTH
    for candidate, following in pairwise([*breaks, len(text)]):
        if following - start > width:
            yield text[start:candidate]
            start = candidate + 1
            width = WIDTH - len(_INDENT)
    yield text[start:]


def format_files(paths: Sequence[Path], only_check: bool) -> Edited:
    """Lay out these rule files, and those in these folders. With `only_check`, say which would change."""
    files = [file for path in paths for file in _rule_files(path)]
    writers: dict[Path, Writer] = {}
    for path in files:
        if path.suffix.lower() in (".psl", *PSL_CONFIGS):
            raise error(f"{path} is PSL's, and would no longer be after `fmt`", hint="it lays out .fl files")
        source = read_source(path)
        text = formatted(source)
        if text != source.text:
            line_end = "\r\n" if b"\r\n" in read_bytes(path) else "\n"
            writers[path.resolve()] = partial(Path.write_text, data=text, encoding="utf-8", newline=line_end)
    if not writers:
        return Edited(files=[], message=f"{counted(len(files), 'file')} left unchanged")
    names = listing(map(str, writers), 50)
    if only_check:
        return Edited(files=list(writers), message=f"would change {names}", exit_status=1)
    write_files(writers)
    return Edited(files=list(writers), message=f"changed {names}")


def _rule_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # A certificate's own file is hashed, so it must stay as it is.
    return sorted(file for file in path.rglob("*.fl") if file.name != "certificate.fl")
