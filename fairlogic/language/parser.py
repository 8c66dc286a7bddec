"""Rule-file text to statements, with every syntax error reported at once."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

from lark import Lark, Token, UnexpectedInput
from lark.lark import PostLex

from fairlogic.language.builder import Builder
from fairlogic.language.diagnostics import Diagnostic, InputError, Source, Span, raise_errors
from fairlogic.language.statements import Statement
from fairlogic.language.syntax import Expr
from fairlogic.language.syntax_errors import STATEMENT_WORDS, explain
from fairlogic.runtime.version import shipped

# PSL predicates are often called `data` or `model`; these statements never go on with a bracket.
_DECLARATION = re.compile(
    rf"(require|report|assume|expect)\b|({'|'.join(STATEMENT_WORDS)})\b(?!\s*\()",
)
# A line that is neither blank nor only a comment.
_CODE_LINE = re.compile(r"^(?P<indent>[^\S\n]*)(?P<code>[^\s#].*)", re.MULTILINE)


class _LessThanMinus(PostLex):
    """`<-` is an arrow only at the top level of a rule; elsewhere `a<-b` is `a < -b`."""

    def __init__(self) -> None:
        self.always_accept = ()

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        depth = 0
        is_rule = False
        for token in stream:
            if token.start_pos == 0 and not _DECLARATION.match(token):
                is_rule = True
            if token == "(":
                depth += 1
            elif token == ")":
                depth -= 1
            if token == "<-" and (depth or not is_rule):
                yield Token.new_borrow_pos("COMPARATOR", "<", token)
                yield Token.new_borrow_pos("MINUS", "-", token)
            else:
                yield token


@cache
def _grammar() -> Lark:
    text = (shipped("grammars") / "fairlogic.lark").read_text(encoding="utf-8")
    starts = ["declaration", "rule"]
    return Lark(
        text, parser="lalr", start=starts, propagate_positions=True, postlex=_LessThanMinus(), cache=_cache()
    )


def _cache() -> str | bool:
    """The file for Lark's tables. They are a pickle, so they lie by our bytecode, in no shared folder."""
    folder = Path(cache_from_source(__file__)).parent
    return str(folder / "fairlogic.lark.cache") if os.access(folder, os.W_OK) else False


def parse_statements(source: Source) -> tuple[Statement, ...]:
    """The statements of one rule file, with its `use`s not yet followed."""
    return parse_each(statement_spans(source))


def parse_each(spans: Iterable[Span]) -> tuple[Statement, ...]:
    """Parse one statement from each span, and raise all their syntax errors together."""
    statements: list[Statement] = []
    mistakes: list[Diagnostic] = []
    for span in spans:
        try:
            statements.append(parse_statement(span))
        except InputError as failure:
            mistakes += failure.diagnostics
    raise_errors(mistakes)
    return tuple(statements)


def parse_statement(span: Span) -> Statement:
    """Parse one statement. What starts with no keyword is a rule."""
    is_rule = not _DECLARATION.match(span.text)
    try:
        tree = _grammar().parse(span.text, start="rule" if is_rule else "declaration")
    except UnexpectedInput as failure:
        raise InputError(explain(failure, span, is_rule)) from None
    statement: Statement = Builder(span.source, span.start, is_rule).build(tree)
    return statement


def parse_expression(text: str) -> Expr:
    """Parse a formula that stands in no file."""
    source = Source("<formula>", f"assume {text}")
    statement: Any = parse_statement(Span(source, 0, len(source.text)))
    formula: Expr = statement.formula
    return formula


def statement_spans(source: Source) -> Iterator[Span]:
    """The span of each statement. It goes on over lines indented more, and over a closing bracket."""
    statement: Span | None = None
    margin = 0
    for line in _CODE_LINE.finditer(source.text):
        indent = len(line["indent"].expandtabs())
        if statement and (indent > margin or line["code"][0] in ")]}"):
            statement = Span(source, statement.start, line.end())
            continue
        if statement:
            yield statement
        statement = Span(source, line.start("code"), line.end())
        margin = indent
    if statement:
        yield statement
