"""Prints a page's blocks as Markdown, without the drawings."""

from __future__ import annotations

import re
from collections.abc import Sequence

from fairlogic.certificate.pages import blocks as b

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def as_markdown(blocks: Sequence[b.Block]) -> str:
    """The page, whose first block is its title."""
    return "\n\n".join(filter(None, map(_block, blocks))) + "\n"


def _block(block: b.Block) -> str:
    match block:
        case b.Title(text, issued, headline, outcome):
            title = f"# {_prose(text).strip()}" + (f": {headline.text}" if headline else "")
            return f"{title}\n\n**{outcome}** {_prose(issued)}." if headline else title
        case b.Heading(text, level, basis):
            return f"{'#' * level} {_text(text)}" + (f" ({basis.lower()})" if basis else "")
        case b.Paragraph(text):
            return _line(text)
        case b.Bullets(items):
            return "\n".join(f"- {_line(item)}" for item in items)
        case b.Glossary(items):
            return "\n".join(_term(name, own) for name, own in items if own)
        case b.PageTable():
            return _table(block)
        case b.Listing(lines):
            return "\n".join(f"- {_code(line)}" for line in lines)
        case b.Signatures() | b.Charts():
            return ""


def _term(name: str, paragraphs: Sequence[b.Paragraph]) -> str:
    if len(paragraphs) == 1:
        return f"- {name}: {_text(paragraphs[0].text)}"
    return "\n".join([f"- {name}:", *(f"  - {_line(own.text)}" for own in paragraphs)])


def _table(table: b.PageTable) -> str:
    kept = [place for place, column in enumerate(table.columns) if not column.style.startswith("plot")]

    def row(cells: Sequence[b.Text]) -> str:
        return "| " + " | ".join(_text(cells[place], is_cell=True) for place in kept) + " |"

    rule = "".join("--:|" if "n" in table.columns[place].style.split() else "---|" for place in kept)
    return "\n".join([row([column.heading for column in table.columns]), f"|{rule}", *map(row, table.rows)])


def _line(text: b.Text) -> str:
    """A text that begins a line, where a dash or a number must not begin a list."""
    return re.sub(r"^(\d*)([-+=.)])(?=\s|$|[-=])", r"\1\\\2", _text(text).lstrip())


def _text(text: b.Text, is_cell: bool = False) -> str:
    return "".join(_inline(piece, is_cell) for piece in b.inlines(text))


def _inline(piece: b.Inline, is_cell: bool) -> str:
    match piece:
        case str():
            return _prose(piece)
        case b.RuleText(text):
            return _code(text).replace("|", "\\|") if is_cell else _code(text)
        case b.Strong(text):
            return f"**{_prose(text).strip()}**"
        case b.Aside(text):
            return f" ({_prose(text)})" if text else ""
        case b.Badge(text):
            return f"**{text}**"
        case b.Drawing():
            return ""


def _code(text: str) -> str:
    """Code that stays code."""
    text = re.sub(r"\s+", " ", text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"


def _prose(text: str) -> str:
    line = re.sub(r"\s+", " ", text)
    return re.sub(r"[\\`*_\[\]|#~$@&<>]", lambda found: _ENTITIES.get(found[0], f"\\{found[0]}"), line)
