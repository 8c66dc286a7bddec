"""What a page is made of. Its sections give these, and one writer for each kind of page prints them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class RuleText:
    """Text in the rule language."""

    text: str


@dataclass(frozen=True)
class Strong:
    """Text that must not be overlooked."""

    text: str


@dataclass(frozen=True)
class Aside:
    """A small remark under a cell's own text."""

    text: str


@dataclass(frozen=True)
class Badge:
    """A verdict. `tone` is `pass`, `fail`, `inconclusive` or `plain`."""

    text: str
    tone: str


@dataclass(frozen=True)
class Drawing:
    """SVG, in which any text is escaped already. Only the HTML page has it."""

    markup: str


Inline = str | RuleText | Strong | Aside | Badge | Drawing
Text = Inline | Sequence[Inline]


@dataclass(frozen=True)
class Title:
    """The page's title, with the verdict if it has one."""

    text: str
    issued: str = ""
    headline: Badge | None = None
    outcome: str = ""


@dataclass(frozen=True)
class Heading:
    """`basis` says whether what follows was measured, estimated, searched or proved."""

    text: Text
    level: int = 2
    basis: str = ""


@dataclass(frozen=True)
class Paragraph:
    """`style` is a class of the style sheet."""

    text: Text
    style: str = ""


@dataclass(frozen=True)
class Bullets:
    """A list."""

    items: Sequence[Text]


@dataclass(frozen=True)
class Glossary:
    """Names, each with its paragraphs. A name that has none is left out."""

    items: Sequence[tuple[str, Sequence[Paragraph]]]


@dataclass(frozen=True)
class PageColumn:
    """`style` is a class of the style sheet: `n` for numbers, and `plot` for drawings alone."""

    heading: Text = ""
    style: str = ""


@dataclass(frozen=True)
class PageTable:
    """A row has a cell for each column."""

    columns: Sequence[PageColumn]
    rows: Sequence[Sequence[Text]]


@dataclass(frozen=True)
class Listing:
    """Lines of the rule language."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Signatures:
    """Lines to sign on, with these captions. Only the HTML page has them."""

    captions: Sequence[str]


@dataclass(frozen=True)
class Charts:
    """A section of drawings, each under its title. Only the HTML page has it."""

    heading: Heading
    drawings: Sequence[tuple[str, Drawing]]


Block = Title | Heading | Paragraph | Bullets | Glossary | PageTable | Listing | Signatures | Charts


def inlines(text: Text) -> Sequence[Inline]:
    """The pieces of a text."""
    return [text] if isinstance(text, Inline) else text


def note(*text: Inline) -> Paragraph:
    """A remark in small print."""
    return Paragraph(text, "note")


def brief(name: str, text: str) -> Paragraph:
    """A section that takes one line."""
    return Paragraph([Strong(f"{name}."), f" {text}"], "brief")


def numbers(*headings: str) -> list[PageColumn]:
    """Columns of numbers."""
    return [PageColumn(heading, "n") for heading in headings]
