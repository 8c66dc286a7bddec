"""Formulas and values as PMML's derived fields.

Evaluators differ on what a missing argument does to `and`, `or` and `min`. So a formula becomes a number that
is never missing: 1 if it is true, 0 if it is false, and a half if it is unknown.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from xml.etree.ElementTree import Element

from fairlogic.data import texts
from fairlogic.export.points import Total
from fairlogic.export.reading import CellReading, unwritable
from fairlogic.language import syntax as sx
from fairlogic.language.connectives import as_disjunction

COMPARISONS = {
    **{"==": "equal", "!=": "notEqual", "<": "lessThan"},
    **{"<=": "lessOrEqual", ">": "greaterThan", ">=": "greaterOrEqual"},
}
# Our name of a function, with PMML's, and the comparison with 0 under which it is defined.
_FUNCTIONS = {"abs": ("abs", ""), "exp": ("exp", ""), "sqrt": ("sqrt", ">="), "log": ("ln", ">")}
_UNKNOWN = 0.5

Argument = Element | str | float


def element(tag: str, *children: Element, **attributes: object) -> Element:
    """An element with these children."""
    made = Element(tag, {key: str(value) for key, value in attributes.items()})
    made.extend(children)
    return made


def _with_text(made: Element, text: str) -> Element:
    made.text = text
    return made


def expression(argument: Argument) -> Element:
    """A text or a number becomes a constant."""
    if isinstance(argument, Element):
        return argument
    if isinstance(argument, str):
        return _with_text(element("Constant", dataType="string"), argument)
    return _with_text(element("Constant", dataType="double"), repr(float(argument)))


def apply(function: str, *arguments: Argument) -> Element:
    """One of PMML's functions. `if` without a third argument gives a missing value."""
    return element("Apply", *map(expression, arguments), function=function)


def if_known(value: Element, result: Element) -> Element:
    """`result`, or nothing where `value` is missing. Some evaluators let few functions take that."""
    return result if value.tag == "Constant" else apply("if", apply("isNotMissing", value), result)


def reference(name: str) -> Element:
    """The value of a field."""
    return element("FieldRef", field=name)


class Translator:
    """Writes expressions, and collects the `derived` fields that they read, in the order of their need."""

    def __init__(self, reading: CellReading, prefix: str, total: Element | None = None) -> None:
        """The fields' names begin with `prefix`. `total` stands for every sum of points."""
        self.derived: list[Element] = []
        self._reading = reading
        self._prefix = prefix
        self._total = total
        self._known: dict[tuple[object, ...], Element] = {}

    def field(self, value: Element, is_text: bool = False) -> Element:
        """A reference to a new field, so that a value which is read twice is written once."""
        if value.tag == "FieldRef":
            return value
        name = f"{self._prefix}{len(self.derived) + 1}"
        optype, data_type = ("categorical", "string") if is_text else ("continuous", "double")
        self.derived.append(element("DerivedField", value, name=name, optype=optype, dataType=data_type))
        return reference(name)

    def holds(self, node: sx.Expr) -> Element:
        """Whether a formula is known to be true."""
        return apply("equal", self.truth(node), 1)

    def truth(self, node: sx.Expr) -> Element:
        """The field with a formula's number."""
        if (node,) not in self._known:
            self._known[node,] = self.field(self._truth(node))
        return self._known[node,]

    def _truth(self, node: sx.Expr) -> Element:
        match node:
            case sx.Boolean(value):
                return expression(float(value))
            case sx.Not(operand):
                return apply("-", 1, self.truth(operand))
            case sx.And(operands) | sx.Or(operands):
                parts = list(map(self.truth, operands))
                return apply("min" if isinstance(node, sx.And) else "max", *parts) if parts[1:] else parts[0]
            case sx.Implies():
                return self.truth(as_disjunction(node))
            case sx.Compare((left, right), (sign,)):
                is_text = self._reading.compares_text(left, sign, right)
                return _compared(sign, self.value(left, is_text), self.value(right, is_text))
            case sx.Compare():
                return self.truth(sx.And(tuple(sx.compare(*pair) for pair in node.pairs())))
            case sx.InSet(operand, members):
                return self.truth(sx.Or(tuple(sx.compare(operand, "==", own) for own in members)))
            case sx.Call("missing", (operand,)):
                return apply(
                    "if", apply("isMissing", self.value(operand, self._reading.may_be_text(operand))), 1, 0
                )
        return _compared("!=", self.field(self._plain_value(node, is_text=False)), expression(0))

    def value(self, node: sx.Expr, is_text: bool = False) -> Element:
        """A constant, or the field with a value. It is missing where the value is unknown."""
        if isinstance(node, sx.Number | sx.Text):
            return expression(node.value if isinstance(node, sx.Text) else float(node.value))
        if (node, is_text) not in self._known:
            if self._reading.is_formula(node) and not sx.choices(node):
                value = apply("if", apply("notEqual", self.truth(node), _UNKNOWN), self.truth(node))
            else:
                value = self._plain_value(node, is_text)
            self._known[node, is_text] = self.field(value, is_text)
        return self._known[node, is_text]

    def _plain_value(self, node: sx.Expr, is_text: bool) -> Element:
        match node:
            case sx.Column(name) if is_text:
                return self._text_cell(name)
            case sx.Column(name) if self._reading.holds_truths(name):
                return if_known(reference(name), apply("if", reference(name), 1, 0))
            case sx.Column(name):
                return reference(name)
            case sx.Number() | sx.Text():
                return self.value(node)
            case Total(conditions, amounts):
                terms = (
                    apply("if", self.holds(test), self._first([own, sx.number(0)]), 0)
                    for test, own in zip(conditions, amounts, strict=True)
                )
                return self._total if self._total is not None else apply("sum", 0, 0, *terms)
            case sx.Arithmetic(sign, left, right):
                result = apply(sign, self.value(left), self.value(right))
                return _where(self.value(right), "!=", result) if sign == "/" else result
            case sx.Call("round", (operand, sx.Number(places))):
                return self._rounded(self.value(operand), int(places))
            case sx.Call("default", operands):
                return self._first(operands, is_text)
            case sx.Call("case", _):
                rest: list[Element] = []
                for test, own in reversed(sx.branches(node)):
                    rest = [apply("if", self.holds(test), self.value(own, is_text), *rest)]
                return rest[0]
            case sx.Call("min" | "max" as function, operands):
                values = list(map(self.value, operands))
                result = apply(function, *values, values[0])
                return reduce(lambda rest, own: if_known(own, rest), values, result)
            case sx.Call(function, (operand,)) if function in _FUNCTIONS:
                name, sign = _FUNCTIONS[function]
                result = apply(name, self.value(operand))
                return (
                    _where(self.value(operand), sign, result)
                    if sign
                    else if_known(self.value(operand), result)
                )
        raise unwritable(node)

    def _first(self, operands: Sequence[sx.Expr], is_text: bool = False) -> Element:
        """The first that is known."""
        if isinstance(operands[0], sx.Number):
            return self.value(operands[0])
        values = [self.value(own, is_text) for own in reversed(operands)]
        return reduce(lambda rest, own: apply("if", apply("isNotMissing", own), own, rest), values)

    def _rounded(self, value: Element, places: int) -> Element:
        """As `round` in a rule. `floor` would give a whole number of 32 bits."""
        there, back = "*/" if places >= 0 else "/*"
        scale = 10.0 ** abs(places)
        size = self.field(if_known(value, apply(there, apply("abs", value), scale)))
        raised = self.field(apply("+", apply("*", size, 1 + 2**-51), 0.5))
        whole = apply(back, apply("-", raised, apply("modulo", raised, 1)), scale)
        signed = apply("*", apply("if", apply("lessThan", value, 0), -1, 1), whole)
        return if_known(value, apply("if", apply("lessThan", size, 2**48), signed, value))

    def _text_cell(self, name: str) -> Element:
        """The text that the policy reads a cell as."""
        form = self._reading.text_forms[name]
        cell = reference(name)
        if form.is_folded or self._reading.trims:
            cell = self.field(if_known(cell, apply("trimBlanks", cell)), is_text=True)
        key = cell
        if form.is_folded:
            spaced = apply("replace", apply("lowercase", cell), "[\\s\u00a0]+", " ")
            key = self.field(
                if_known(cell, apply("trimBlanks", apply("replace", spaced, "\u00df", "ss"))), is_text=True
            )
        declared = texts.by_fold(self._reading.markers) if form.is_folded else self._reading.markers
        markers = [own for own in dict.fromkeys([*form.markers, *declared]) if own]
        # An empty constant is a missing one, so an empty cell is told by its length.
        is_known = apply("and", apply("matches", key, "[\\s\\S]"), apply("isNotIn", key, *markers, " "))
        value = apply("if", is_known, key)
        for source, spellings in ((key, form.folded), (cell, form.exact)):
            for written, text in spellings.items():
                if written != text or source is cell:
                    value = apply("if", apply("equal", source, written), text, value)
        return if_known(key, value)


def _where(value: Element, sign: str, result: Element) -> Element:
    """`result` where the value compares so with 0, and elsewhere nothing."""
    return if_known(value, apply("if", apply(COMPARISONS[sign], value, 0), result))


def _compared(sign: str, left: Element, right: Element) -> Element:
    unknown = [apply("isMissing", own) for own in (left, right) if own.tag != "Constant"]
    known = apply("if", apply(COMPARISONS[sign], left, right), 1, 0)
    return reduce(lambda rest, test: apply("if", test, _UNKNOWN, rest), unknown, known)
