"""A decision as one SQL query, in what DuckDB and SQLite have in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from fairlogic.commands.export.points import Total
from fairlogic.commands.export.reading import CellReading, unwritable
from fairlogic.language import syntax as sx
from fairlogic.language.schema import Kind

_SIGNS = {"==": "=", "!=": "<>", "<": "<", "<=": "<=", ">": ">", ">=": ">="}
_FUNCTIONS = {"abs": "ABS({0})", "exp": "EXP({0})"}
_FUNCTIONS["sqrt"] = "CASE WHEN {0} >= 0 THEN SQRT({0}) END"
_FUNCTIONS["log"] = "CASE WHEN {0} > 0 THEN LN({0}) END"


def as_sql(decision: sx.Expr, reading: CellReading, notes: Sequence[str]) -> str:
    """The query. `notes` hold none of the user's text."""
    names = reading.table.names
    columns = ["r.*"]
    if any(name.lower() == "decision" for name in names):
        columns = [
            _cell(name) + (" AS decision_input" if name.lower() == "decision" else "") for name in names
        ]
    outcome = f"CAST({_Translator(reading).truth(decision)} AS INTEGER) AS decision"
    heading = "".join(f"-- {note}\n" for note in notes)
    return f'{heading}SELECT\n  {", ".join(columns)},\n  {outcome}\nFROM "rows" AS r\n'


def _cell(name: str) -> str:
    return 'r."{}"'.format(name.replace('"', '""'))


def _text(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def _number(value: float) -> str:
    """An exponent makes a fraction a double, where DuckDB would otherwise take it for a decimal."""
    written = str(int(value)) if value == int(value) and abs(value) < 2**31 else repr(value)
    if "." in written and "e" not in written:
        written += "e0"
    return f"({written})" if value < 0 else written


@dataclass(frozen=True)
class _Translator:
    """SQL's NULL is the rule language's unknown, so the connectives carry over as they are."""

    reading: CellReading

    def truth(self, node: sx.Expr) -> str:
        match node:
            case sx.Boolean(value):
                return "(1 = 1)" if value else "(1 = 0)"
            case sx.Not(operand):
                return f"(NOT {self.truth(operand)})"
            case sx.And(operands) | sx.Or(operands):
                word = " AND " if isinstance(node, sx.And) else " OR "
                return f"({word.join(map(self.truth, operands))})"
            case sx.Implies(body, head):
                return self.truth(sx.Or((sx.Not(body), head)))
            case sx.Compare():
                return f"({' AND '.join(self._comparison(*pair) for pair in node.pairs())})"
            case sx.InSet(operand, members):
                is_text = max(self.reading.compares_text(operand, "==", member) for member in members)
                return (
                    f"({self.value(operand, is_text)} IN "
                    f"({', '.join(self.value(own, is_text) for own in members)}))"
                )
            case sx.Call("missing", (operand,)):
                return f"({self.value(operand, self._may_be_text(operand))} IS NULL)"
        return f"({self._plain_value(node, is_text=False)} <> 0)"

    def _may_be_text(self, node: sx.Expr) -> bool:
        return self.reading.is_text(node) or (
            isinstance(node, sx.Column) and self.reading.table.kind(node.name) is Kind.ANY
        )

    def _comparison(self, left: sx.Expr, sign: str, right: sx.Expr) -> str:
        is_text = self.reading.compares_text(left, sign, right)
        return f"{self.value(left, is_text)} {_SIGNS[sign]} {self.value(right, is_text)}"

    def value(self, node: sx.Expr, is_text: bool = False) -> str:
        if self.reading.is_formula(node) and not sx.choices(node):
            return f"CAST({self.truth(node)} AS INTEGER)"
        return self._plain_value(node, is_text)

    def _plain_value(self, node: sx.Expr, is_text: bool) -> str:
        match node:
            case sx.Column(name):
                return self._text_cell(name) if is_text else self._number_cell(name)
            case sx.Text(text):
                return _text(text)
            case sx.Number(number):
                return _number(float(number))
            case Total(conditions, amounts):
                terms = [self._term(*pair) for pair in zip(conditions, amounts, strict=True)]
                return "(0" + "".join(f"\n    + {term}" for term in terms) + "\n  )"
            case sx.Arithmetic("/", left, right):
                return f"(1e0 * {self.value(left)} / NULLIF({self.value(right)}, 0))"
            case sx.Arithmetic(sign, left, right):
                return f"(1e0 * {self.value(left)} {sign} {self.value(right)})"
            case sx.Call("default", operands):
                return f"COALESCE({', '.join(self.value(operand, is_text) for operand in operands)})"
            case sx.Call("case", operands):
                pairs = zip(operands[::2], operands[1::2], strict=False)
                branches = [f"WHEN {self.truth(test)} THEN {self.value(own, is_text)}" for test, own in pairs]
                otherwise = f" ELSE {self.value(operands[-1], is_text)}" if len(operands) % 2 else ""
                return f"CASE {' '.join(branches)}{otherwise} END"
            case sx.Call("min" | "max" as function, operands):
                # The two engines have no such function in common.
                first, second = ("<=", ">") if function == "min" else (">=", "<")
                choice = f"CASE WHEN {{0}} {first} {{1}} THEN {{0}} WHEN {{0}} {second} {{1}} THEN {{1}} END"
                return reduce(choice.format, map(self.value, operands))
            case sx.Call(function, (operand,)) if function in _FUNCTIONS:
                return _FUNCTIONS[function].format(self.value(operand))
        raise unwritable(node)

    def _term(self, condition: sx.Expr, amount: sx.Expr) -> str:
        added = self.value(amount) if isinstance(amount, sx.Number) else f"COALESCE({self.value(amount)}, 0)"
        return f"CASE WHEN {self.truth(condition)} THEN {added} ELSE 0 END"

    def _text_cell(self, name: str) -> str:
        text = f"CAST({_cell(name)} AS TEXT)"
        if self.reading.table.kind(name) is Kind.ANY:
            # It may turn out to be a column of reals, in which NaN is missing.
            is_nan = f"TYPEOF({_cell(name)}) IN ('DOUBLE', 'FLOAT') AND {text} IN ('nan', '-nan')"
            text = f"CASE WHEN NOT ({is_nan}) THEN {text} END"
        text = f"TRIM({text})" if self.reading.trims else text
        if not self.reading.markers:
            return f"NULLIF({text}, '')"
        return (
            f"CASE WHEN TRIM({text}) NOT IN ({', '.join(map(_text, self.reading.markers))}) THEN "
            f"NULLIF({text}, '') END"
        )

    def _number_cell(self, name: str) -> str:
        """DuckDB takes NaN for the largest number, and SQLite reads an empty cell as 0."""
        text = f"TRIM(CAST({_cell(name)} AS TEXT))"
        number = f"CAST({_cell(name)} AS DOUBLE PRECISION)"
        for marker in self.reading.number_markers:
            number = f"NULLIF({number}, {_number(marker)})"
        truths = ""
        if self.reading.table.kind(name) is not Kind.NUMBER:
            truths = f"WHEN LOWER({text}) = 'true' THEN 1 WHEN LOWER({text}) = 'false' THEN 0 "
        blanks = ", ".join(map(_text, ("", "nan", "-nan", "NaN", "NAN", *self.reading.markers)))
        return f"CASE {truths}WHEN {text} NOT IN ({blanks}) THEN {number} END"
