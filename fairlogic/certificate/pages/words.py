"""Plain words for a formula about rows. Whatever has none stays in the rule language."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.lines import MIRRORED
from fairlogic.language.printer import show
from fairlogic.language.program import Program

RELATIONS = {"==": "", "!=": "not ", "<": "below ", "<=": "at most ", ">": "above ", ">=": "at least "}
_FORMULAS = (*sx.CONNECTIVES, sx.Compare, sx.InSet, sx.InRange, sx.Mentions)


def sentence_case(text: str) -> str:
    """The text with a capital first letter."""
    return text[:1].upper() + text[1:]


def label_of(tests: Sequence[sx.Expr]) -> str:
    """The name of the group that meets these tests."""
    pairs = [(test, subject_and_value(test)) for test in tests]
    return "; ".join(f"{pair[0]}: {pair[1]}" if pair else _nested(test) for test, pair in pairs)


def subject_and_value(test: sx.Expr) -> tuple[str, str] | None:
    """What a simple test is about, and what it says of that."""
    match test:
        case sx.Compare((sx.Call("bands", (inner, count)), sx.Number(band) as place), ("==",)):
            end = ", the lowest" if band == 1 else ", the highest" if place == count else ""
            return _term(inner), f"in band {band} of {_term(count)}{end}"
        case sx.Compare((sx.Number() as value, subject), (sign,)) if sign in MIRRORED and sign in RELATIONS:
            return _term(subject), RELATIONS[MIRRORED[sign]] + _term(value)
        case sx.Compare((subject, value), (sign,)) if sign in RELATIONS:
            return _term(subject), RELATIONS[sign] + _term(value)
        case sx.Compare((low, subject, high), ("<" | "<=" as first, "<" | "<=" as second)):
            lower = "above" if first == "<" else "at least"
            return _term(subject), f"{lower} {_term(low)} and {RELATIONS[second]}{_term(high)}"
        case sx.InRange(subject, low, high):
            return _term(subject), f"from {_term(low)} to {_term(high)}"
        case sx.InSet(subject, members):
            *others, last = map(_term, members)
            return _term(subject), f"{', '.join(others)} or {last}" if others else last
        case sx.Not(sx.InSet(subject, members)):
            return _term(subject), "none of " + ", ".join(map(_term, members))
        case sx.Not(sx.Compare((subject, value), ("==",))):
            return _term(subject), f"not {_term(value)}"
        case sx.Call("missing", (subject,), None):
            return _term(subject), "missing"
        case sx.Not(sx.Call("missing", (subject,), None)):
            return _term(subject), "not missing"
    return None


def words_for(formula: sx.Expr) -> str:
    """A formula, or a value, in words."""
    if formula == sx.Not(sx.missing(sx.Name("inputs"))):
        return "no input is missing"
    if pair := subject_and_value(formula):
        return f"{pair[0]} is {pair[1]}"
    match formula:
        case sx.And(parts):
            return " and ".join(map(_nested, parts))
        case sx.Or(parts):
            return " or ".join(map(_nested, parts))
        case sx.Implies(body, head):
            return f"if {_nested(body)}, then {_nested(head)}"
        case sx.Not(sx.Name() | sx.Column() as inner):
            return f"not {_term(inner)}"
        case sx.Not(inner):
            return f"not ({words_for(inner)})"
        case sx.Mentions(text, phrase):
            return f"{_term(text)} mentions {phrase}"
        case sx.Call("default", (inner, sx.Boolean(is_true)), None):
            return f"{_nested(inner)} (a blank counts as {'yes' if is_true else 'no'})"
    return _term(formula)


def definitions_in_words(formula: sx.Expr, program: Program, said: set[str]) -> Iterator[str]:
    """A sentence for each definition that a formula rests on, except those `said`, to which it is added."""
    for node in sx.walk(formula):
        let = None
        if isinstance(node, sx.Name):
            let = program.definitions.get((node.name, 0))
        elif isinstance(node, sx.Call):
            let = program.definitions.get((node.function, len(node.arguments)))
        if let and let.name not in said:
            said.add(let.name)
            yield definition_in_words(let)
            yield from definitions_in_words(let.body, program, said)


def definition_in_words(let: st.Let) -> str:
    """One definition as a sentence."""
    name = f"{let.name}({', '.join(let.parameters)})" if let.parameters else let.name
    if isinstance(let.body, _FORMULAS):
        return f"Here {name} means that {words_for(let.body)}."
    return f"Here {name} is {_cases(let.body) if sx.is_call(let.body, 'case') else words_for(let.body)}."


def _nested(formula: sx.Expr) -> str:
    is_compound = isinstance(formula, sx.And | sx.Or | sx.Implies)
    return f"({words_for(formula)})" if is_compound else words_for(formula)


def _cases(case: sx.Expr) -> str:
    """The branches of a `case`, of which the first that holds counts."""
    arguments = sx.operands(case)
    pairs = zip(arguments[::2], arguments[1::2], strict=False)
    branches = [f"{_term(value)} where {words_for(test)}" for test, value in pairs]
    otherwise = _term(arguments[-1]) if len(arguments) % 2 else "missing"
    return "; otherwise ".join([*branches, otherwise])


def _term(node: sx.Expr) -> str:
    match node:
        case sx.Text(text):
            return text
        case sx.Name(name) | sx.Column(name):
            return name
        case sx.Negate(sx.Text(about)):
            return about.replace("about ", "about -")
        case sx.Call(period, (_,), None) if period in sx.PERIODS:
            return period
        case sx.Call("case"):
            return f"({_cases(node)})"
        case sx.Call("default", (inner, fallback), None):
            return f"{_term(inner)} (a blank counts as {_term(fallback)})"
        case sx.Call("rank", (inner,), None):
            return f"the rank of {_term(inner)}, from the highest,"
        case sx.Call("median", (inner,), None):
            return f"the median {_term(inner)}"
        case sx.Call("quantile", (inner, sx.Number(level)), None):
            return f"the {_ordinal(float(100 * level))} percentile of {_term(inner)}"
    return f"({words_for(node)})" if isinstance(node, sx.CONNECTIVES) else show(node)


def _ordinal(number: float) -> str:
    endings = {} if number in (11, 12, 13) else {1.0: "st", 2.0: "nd", 3.0: "rd"}
    return f"{number:g}{endings.get(number % 10, 'th')}"
