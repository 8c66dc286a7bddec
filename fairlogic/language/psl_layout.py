"""Cuts a PSL file, in which line breaks mean nothing, into its rules."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from lark import Lark

from fairlogic.language.diagnostics import InputError, Source, Span
from fairlogic.language.parser import parse_each, parse_statement
from fairlogic.language.statements import Statement
from fairlogic.runtime.version import shipped


@cache
def _layout() -> Lark:
    return Lark((shipped("grammars") / "psl.lark").read_text(encoding="utf-8"), parser="lalr", lexer="basic")


def parse_psl(source: Source) -> tuple[Statement, ...]:
    """The rules of a `.psl` file."""
    tokens = list(_layout().lex(source.text))
    # Comments become spaces, so that no position moves.
    characters = list(source.text)
    for comment in (token for token in tokens if token.type == "COMMENT"):
        characters[comment.start_pos : comment.end_pos] = re.sub(r"[^\n]", " ", comment)
    source = replace(source, text="".join(characters))
    runs = _runs([token for token in tokens if token.type != "COMMENT"])
    return parse_each(span for run in runs for span in _rules_in(run, source))


def _runs(tokens: list[Any]) -> Iterator[list[Any]]:
    """Cut before each weight, and after each `.` or exponent with the filters that follow it."""
    run: list[Any] = []
    has_ended = False
    in_filter = False
    for token in tokens:
        if token.type == "OPEN_FILTER":
            in_filter = True
        if run and not in_filter and (has_ended or token.type == "WEIGHT"):
            yield run
            run = []
            has_ended = False
        run.append(token)
        if token.type in ("ENDING", "CLOSE_FILTER"):
            has_ended = True
        if token.type == "CLOSE_FILTER":
            in_filter = False
    if run:
        yield run


def _rules_in(run: list[Any], source: Source) -> list[Span]:
    """The rules of a run. One with a weight and a `.` is a weighted rule and then a hard rule."""

    def span(tokens: list[Any]) -> Span:
        return Span(source, tokens[0].start_pos, tokens[-1].end_pos)

    if run[0].type == "WEIGHT" and "." in run:
        # `= 0` then `P(X) <= 1 .` could also be cut after `0 P(X)`: a line break is the likelier place.
        for cut in sorted(range(2, len(run)), key=lambda i: (run[i].line == run[i - 1].line, -i)):
            halves = [span(run[:cut]), span(run[cut:])]
            try:
                for half in halves:
                    parse_statement(half)
            except InputError:
                continue
            return halves
    return [span(run)]
