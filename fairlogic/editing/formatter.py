"""`fmt`: each statement as the printer writes it, with the comments and blank lines around it kept."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from fairlogic.data.output import Writer, write_files
from fairlogic.editing.edited import Edited
from fairlogic.language.diagnostics import Place, Source, counted, error, listing
from fairlogic.language.parser import parse_statements, statement_spans
from fairlogic.language.printer import show
from fairlogic.language.program import PSL_CONFIGS
from fairlogic.language.text_files import read_bytes, read_source

WIDTH, _INDENT = 110, "    "
_QUOTED = r"""(["'`])(?:(?!\1)[^\\\n]|\\.)*\1|[\u201c-\u201e][^"\u201c\u201d\n]*.|\u2018[^\u2019\n]*."""
_COMMENT = re.compile(rf"{_QUOTED}|(?P<comment>#.*)")
_BREAK = re.compile(rf"{_QUOTED}|(?P<space>(?<=,) | (?=(?:for|if|over|with|where|->|&|\|) ))")


def formatted(source: Source) -> str:
    statements, pieces, end = parse_statements(source), [], 0
    for statement, span in zip(statements, statement_spans(source), strict=True):
        pieces += [_between(source.text[end : span.start]), _laid_out(span.text, show(statement))]
        end = span.end
    text = re.sub(r"\n{3,}", "\n\n", "".join([*pieces, _between(source.text[end:])])).strip("\n")
    if parse_statements(replace(source, text=text)) != statements:
        raise error("laying this file out would change its meaning, so it is left alone", Place(source.name))
    return text + "\n" if text else ""


def _between(text: str) -> str:
    return "\n".join(line.strip() for line in text.split("\n"))


def _laid_out(written: str, printed: str) -> str:
    comments = [found for found in _COMMENT.finditer(written) if found["comment"]]
    if any(found.end() < len(written) for found in comments):
        # A comment inside belongs to its own line, so the lines stay.
        first, *rest = (line.strip() for line in written.split("\n"))
        return "\n".join([first, *(_INDENT + line for line in rest if line)])
    return f"\n{_INDENT}".join(_wrapped(printed)) + "".join(
        f"  {found['comment'].rstrip()}" for found in comments
    )


def _wrapped(text: str) -> Iterator[str]:
    start, last = 0, None
    for position in [*(found.start() for found in _BREAK.finditer(text) if found["space"]), len(text)]:
        if last and position - start > WIDTH - len(_INDENT) * bool(start):
            yield text[start:last]
            start = last + 1
        last = position
    yield text[start:]


def format_files(paths: Sequence[Path], only_check: bool) -> Edited:
    files = [
        file
        for path in paths
        for file in (
            sorted(set(path.rglob("*.fl")) - set(path.rglob("certificate.fl"))) if path.is_dir() else [path]
        )
    ]
    writers: dict[Path, Writer] = {}
    for path in files:
        if path.suffix.lower() in (".psl", *PSL_CONFIGS):
            raise error(f"{path} is PSL's, and would no longer be after `fmt`", hint="it lays out .fl files")
        source = read_source(path)
        if (text := formatted(source)) != source.text:
            line_end = "\r\n" if b"\r\n" in read_bytes(path) else "\n"
            writers[path.resolve()] = partial(Path.write_text, data=text, encoding="utf-8", newline=line_end)
    if not only_check:
        write_files(writers)
    changed = f"{'would change' if only_check else 'changed'} {listing(map(str, writers), 50)}"
    message = changed if writers else f"{counted(len(files), 'file')} left unchanged"
    return Edited(list(writers), message, exit_status=int(only_check and bool(writers)))
