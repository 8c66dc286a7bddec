"""Prints a page's blocks as one HTML file that asks for nothing else."""

from __future__ import annotations

import re
from collections.abc import Sequence
from html import escape
from pathlib import Path

from fairlogic.certificate.pages import blocks as b

_HEAD = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
"""  # noqa: E501


def as_html(blocks: Sequence[b.Block]) -> str:
    """The page, whose first block is its title."""
    title = blocks[0]
    assert isinstance(title, b.Title)
    name = title.text + (f": {title.headline.text}" if title.headline else "")
    style = Path(__file__).with_name("style.css").read_text(encoding="utf-8")
    body = "\n".join(map(_block, blocks))
    return (
        f"{_HEAD}<title>{plain(name)}</title>\n<style>\n{style}</style>\n"
        f"</head>\n<body>\n{body}\n</body>\n</html>\n"
    )


def plain(text: str) -> str:
    """Text that stays text, on one line."""
    return escape(re.sub(r"\s+", " ", text), quote=False)


def _tag(name: str, content: str, style: str = "") -> str:
    return f'<{name} class="{style}">{content}</{name}>' if style else f"<{name}>{content}</{name}>"


def _block(block: b.Block) -> str:
    match block:
        case b.Title(text, issued, headline, outcome):
            lines = [_tag("h1", plain(text)), _tag("p", plain(issued), "soft")]
            if headline:
                lines.append(
                    _tag("div", _tag("strong", headline.text) + plain(outcome), f"verdict {headline.tone}")
                )
            return "\n".join(lines)
        case b.Heading(text, level, basis):
            return _tag(f"h{level}", _text(text) + (f" <small>{basis}</small>" if basis else ""))
        case b.Paragraph(text, style):
            return _tag("p", _text(text), style)
        case b.Bullets(items):
            return _tag("ul", "".join(_tag("li", _text(item)) for item in items))
        case b.Glossary(items):
            terms = (_tag("dt", name) + _tag("dd", "".join(map(_block, own))) for name, own in items if own)
            return _tag("dl", "\n".join(terms), "opening")
        case b.PageTable():
            return _table(block)
        case b.Listing(lines):
            return _tag("pre", "\n".join(map(plain, lines)))
        case b.Signatures(captions):
            return _tag("div", "".join(_tag("span", caption) for caption in captions), "signed")
        case b.Charts(heading, drawings):
            return "\n".join(
                [_block(heading), *(_tag("h3", plain(title)) + own.markup for title, own in drawings)]
            )


def _table(table: b.PageTable) -> str:
    def row(tag: str, cells: Sequence[b.Text]) -> str:
        pairs = zip(cells, table.columns, strict=True)
        return _tag("tr", "".join(_tag(tag, _text(cell), column.style) for cell, column in pairs))

    headings = [column.heading for column in table.columns]
    lines = [
        _tag("thead", row("th", headings)) if any(headings) else "",
        *(row("td", own) for own in table.rows),
    ]
    return _tag("div", _tag("table", "\n".join(lines)), "wide")


def _text(text: b.Text) -> str:
    return "".join(map(_inline, b.inlines(text)))


def _inline(piece: b.Inline) -> str:
    match piece:
        case str():
            return plain(piece)
        case b.RuleText(text):
            return _tag("code", plain(text))
        case b.Strong(text):
            return _tag("b", plain(text))
        case b.Aside(text):
            return " " + _tag("span", plain(text), "soft") if text else ""
        case b.Badge(text, tone):
            return _tag("span", text, f"badge {tone}")
        case b.Drawing(markup):
            return markup
