"""Guesses what a table's columns are, from their names and values."""

from __future__ import annotations

import re
from collections.abc import Iterable

from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.language.binder import SPECIAL
from fairlogic.language.diagnostics import folded
from fairlogic.language.schema import Kind

SEX, RACE = ("sex", "gender"), ("race", "ethnicity", "ethnic")
SENSITIVE = (
    *SEX,
    *RACE,
    "age",
    "religion",
    "disability",
    "disabled",
    "nationality",
    "nacionality",
    "marital",
    "veteran",
    "orientation",
)
DECISIONS = (
    "decision",
    "prediction",
    "predicted",
    "selected",
    "hired",
    "approved",
    "accepted",
    "admitted",
    "granted",
    "offer",
)
OUTCOMES = (
    "label",
    "target",
    "outcome",
    "result",
    "status",
    "class",
    "income",
    "credit",
    "repaid",
    "passed",
    "y",
)
_GOOD = (
    "yes",
    "y",
    "true",
    "1",
    "good",
    "pass",
    "passed",
    "graduate",
    ">50k",
    "hire",
    "approve",
    "accept",
    *DECISIONS,
)


def named(table: Table, words: Iterable[str]) -> list[str]:
    """The columns with one of these words in their name: in the words' order, the shortest first."""
    split = {
        name: re.findall(r"[^\W\d_]+", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))
        for name in table.names
    }
    return list(
        dict.fromkeys(name for word in words for name in sorted(split, key=len) if word in split[name])
    )


def column(name: str) -> sx.Column:
    return sx.Column(name, backticks=name in SPECIAL)


def good_values(table: Table, name: str) -> list[str]:
    return [value for value in table.values(name) if folded(value).removesuffix(".0") in _GOOD]


def favourable(table: Table, name: str) -> tuple[sx.Expr, bool]:
    """A test for the column's favourable value, and whether that value speaks for itself."""
    values, good = table.values(name), good_values(table, name)
    return equals(table, name, good[0] if good else values[-1]), len(good) == 1 and len(values) <= 2


def equals(table: Table, name: str, value: str) -> sx.Expr:
    if table.kind(name) is Kind.FORMULA and folded(value) in ("true", "false"):
        return column(name) if folded(value) == "true" else sx.Not(column(name))
    is_number = table.kind(name) is Kind.NUMBER and re.fullmatch(
        r"-?[0-9]+(\.[0-9]+)?(e-?[0-9]{1,2})?", value
    )
    return sx.compare(column(name), "==", sx.literal(float(value) if is_number else value))
