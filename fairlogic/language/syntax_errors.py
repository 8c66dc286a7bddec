"""Lark's exceptions in the user's words."""

from __future__ import annotations

import re

from lark import UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from fairlogic.language.diagnostics import Diagnostic, Span, closest

_EXAMPLES = {
    "fairlogic": "fairlogic 1",
    "use": 'use "other.fl"',
    "data": 'data "people.csv" weight w where age >= 18',
    "predicate": 'predicate Likes(Person, Film) observed "likes.tsv"',
    "model": 'model "forest.skops" inputs age, hours favourable "yes"',
    "sensitive": "sensitive race, sex   or   sensitive age bins [25, 40]",
    "assume": "assume age in 17..90",
    "let": 'let decision = hired == "yes"',
    "require": "require impact_ratio(g) >= 0.8 for g in race if share(g) >= 2% at 95%",
    "prefer": "prefer 2: abs(parity_gap(g)) <= 0.05 for g in sex",
    "report": "report count(g), selection_rate(g) for g in race",
    "learn": "learn score from age, hours with rules = 0.01",
    "expect": "expect hours > 40 raises score",
}
STATEMENT_WORDS = tuple(_EXAMPLES)
_RULE_EXAMPLE = "a rule looks like   2: age > 40 -> score ^2   or, if hard,   age < 18 -> !score ."
_INNER_WORDS = (
    "for",
    "in",
    "if",
    "over",
    "at",
    "given",
    "where",
    "weight",
    "bins",
    "favourable",
    "inputs",
    "gives",
)
_FOREIGN_WORDS = {"and": "&", "or": "|", "is": "==", "not": "!"}
_CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019"
_TYPESET = {"\u2265": ">=", "\u2264": "<=", "\u2260": "!=", "\u2192": "->", "\u00d7": "*"} | dict.fromkeys(
    "\u2013\u2014\u2212", "-"
)
_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_QUOTED_OR_COMMENT = re.compile(r"""(["'`])(?:\\.|(?!\1).)*\1|#.*""")


def explain(failure: UnexpectedInput, statement: Span, is_rule: bool) -> Diagnostic:
    # Quotes and comments are blanked so that what they hold is not taken for brackets.
    code = _QUOTED_OR_COMMENT.sub(lambda m: (" " if m[0][0] == "#" else "_") * len(m[0]), statement.text)
    first = re.match(r"\w*", statement.text)
    word = first[0] if first else ""

    def at(start: int, length: int) -> Span:
        return Span(statement.source, statement.start + start, statement.start + start + length)

    if is_rule and re.match(r"[^\W\d]\w*\s+[^\s&|<>=!~*/+.^%-]", code) and not code.rstrip().endswith("."):
        if word in _INNER_WORDS:
            return Diagnostic(f"a statement cannot start with `{word}`", at(0, len(word)), "indent this line")
        if known := closest(word, STATEMENT_WORDS):
            return Diagnostic(f"unknown statement `{word}`", at(0, len(word)), f"did you mean `{known}`?")

    example = _RULE_EXAMPLE if is_rule else f"for example   {_EXAMPLES[word]}"
    if isinstance(failure, UnexpectedToken) and failure.token.type == "$END":
        if (opened := _unclosed_bracket(code)) is not None:
            hint = f"add `{_BRACKETS[code[opened]]}`; to go on in the next line, indent that line"
            return Diagnostic(f"this `{code[opened]}` is never closed", at(opened, 1), hint)
        end = at(len(code.rstrip()), 1)
        if is_rule and "DOT" in failure.expected and not re.match(r"[-\d.\seE]+:", code):
            return Diagnostic("a rule needs a weight before it or a `.` after it", end, example)
        return Diagnostic("the statement ends too early", end, example)

    position = failure.pos_in_stream or 0
    found = re.match(r"\w+|\^\d+|\S", statement.text[position:])
    text = found[0] if found else ""
    if isinstance(failure, UnexpectedToken) and failure.token.type in ("STRING", "NUMBER", "COLUMN"):
        text = str(failure.token)
    elif isinstance(failure, UnexpectedCharacters) and text in "\"'`":
        return Diagnostic("this quote is never closed", at(position, 1), f"add {text} on the same line")
    hint = _hint(text, code[:position], is_rule) or example
    return Diagnostic(f"unexpected `{text}`", at(position, len(text)), hint)


def _hint(found: str, before: str, is_rule: bool) -> str | None:
    previous = re.findall(r"\w+|\S", before)[-1:]
    if found in _FOREIGN_WORDS or previous == ["not"]:
        word = found if found in _FOREIGN_WORDS else "not"
        return f"write `{_FOREIGN_WORDS[word]}` for `{word}`"
    if found and found in _CURLY_QUOTES:
        return 'use straight quotes: "'
    if found in _TYPESET:
        return f"write `{_TYPESET[found]}`"
    if found.startswith("^"):
        return "only a weighted rule takes an exponent, and only ^1 or ^2"
    if found == "." and is_rule and ":" in before:
        return "a rule has a weight or a final `.`, not both"
    if "\n" in before and not before.rpartition("\n")[2].strip():
        return "an indented line goes on with the statement above it"
    if found.isalpha() and (known := closest(found, _INNER_WORDS)) not in (None, found):
        return f"did you mean `{known}`?"
    return None


def _unclosed_bracket(code: str) -> int | None:
    opened: list[int] = []
    for position, character in enumerate(code):
        if character in _BRACKETS:
            opened.append(position)
        elif character in _BRACKETS.values() and opened:
            opened.pop()
    return opened[-1] if opened else None
