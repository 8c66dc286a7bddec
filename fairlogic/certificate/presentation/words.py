"""Plain words for a formula about rows. Whatever has none stays in the rule language."""

from __future__ import annotations

from functools import lru_cache

from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError
from fairlogic.language.parser import parse_expression
from fairlogic.language.printer import show

RELATIONS = {"==": "", "!=": "not ", "<": "below ", "<=": "at most ", ">": "above ", ">=": "at least "}
PERIODS = ("year", "quarter", "month")


@lru_cache(4096)
def parts_of(formula: str) -> tuple[sx.Expr, ...]:
    """The tests of a conjunction. Text that does not parse is one part."""
    try:
        return tuple(sx.conjuncts(parse_expression(formula)))
    except InputError:
        return (sx.Text(formula),)


def words(formula: str) -> str:
    """`race == "Black" & age < 25` as `race is Black and age is below 25`."""
    return "everyone" if formula == "true" else _words(sx.all_of(parts_of(formula)))


def label(formula: str) -> str:
    """A group's name for a table: `race: Black; age: below 25`."""
    return "Everyone" if formula == "true" else label_of(parts_of(formula))


def sentence_case(text: str) -> str:
    """The text with a capital first letter."""
    return text[:1].upper() + text[1:]


def label_of(tests: tuple[sx.Expr, ...]) -> str:
    """The name of the group that meets these tests."""
    pairs = [(test, subject_and_value(test)) for test in tests]
    return "; ".join(f"{pair[0]}: {pair[1]}" if pair else _nested(test) for test, pair in pairs)


def subject_and_value(test: sx.Expr) -> tuple[str, str] | None:
    """What a simple test is about, and what it says of that."""
    match test:
        case sx.Compare((subject, value), (sign,)) if sign in RELATIONS:
            return _term(subject), RELATIONS[sign] + _term(value)
        case sx.Compare((low, subject, high), ("<" | "<=" as first, "<" | "<=" as second)):
            lower = "above" if first == "<" else "at least"
            return _term(subject), f"{lower} {_term(low)} and {RELATIONS[second]}{_term(high)}"
        case sx.InSet(subject, members):
            return _term(subject), " or ".join(map(_term, members))
        case sx.Not(sx.InSet(subject, members)):
            return _term(subject), "none of " + ", ".join(map(_term, members))
        case sx.Not(sx.Compare((subject, value), ("==",))):
            return _term(subject), f"not {_term(value)}"
        case sx.Call("missing", (subject,), None):
            return _term(subject), "missing"
    return None


def _words(formula: sx.Expr) -> str:
    if pair := subject_and_value(formula):
        return f"{pair[0]} is {pair[1]}"
    match formula:
        case sx.And(parts):
            return " and ".join(map(_nested, parts))
        case sx.Or(parts):
            return " or ".join(map(_nested, parts))
        case sx.Not(inner):
            return (
                f"not {_term(inner)}" if isinstance(inner, sx.Name | sx.Column) else f"not ({_words(inner)})"
            )
        case sx.Call("default", (inner, sx.Boolean(False)), None):
            return f"{_nested(inner)} (a blank counts as no)"
    return _term(formula)


def _nested(formula: sx.Expr) -> str:
    return f"({_words(formula)})" if isinstance(formula, sx.And | sx.Or) else _words(formula)


def _term(node: sx.Expr) -> str:
    match node:
        case sx.Text(text):
            return text
        case sx.Name(name) | sx.Column(name):
            return name
        case sx.Call(period, (_,), None) if period in PERIODS:
            return period
        case sx.Call("median", (inner,), None):
            return f"the median {_term(inner)}"
        case sx.Call("quantile", (inner, sx.Number(level)), None):
            return f"the {_ordinal(float(100 * level))} percentile of {_term(inner)}"
    return show(node)


def _ordinal(number: float) -> str:
    endings = {} if number in (11, 12, 13) else {1.0: "st", 2.0: "nd", 3.0: "rd"}
    return f"{number:g}{endings.get(number % 10, 'th')}"
