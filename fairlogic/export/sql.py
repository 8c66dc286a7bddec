"""A decision as one SQL query, in what DuckDB and SQLite have in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

from fairlogic.data import texts
from fairlogic.export.points import Total
from fairlogic.export.reading import CellReading, unwritable
from fairlogic.export.sql_cells import TextCell, cell, listed, number, number_cell, quoted
from fairlogic.language import syntax as sx
from fairlogic.language.connectives import as_disjunction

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
            cell(name) + (" AS decision_input" if name.lower() == "decision" else "") for name in names
        ]
    outcome = f"CAST({_Translator(reading).truth(decision)} AS INTEGER) AS decision"
    heading = "".join(f"-- {note}\n" for note in notes)
    return f'{heading}SELECT\n  {", ".join(columns)},\n  {outcome}\nFROM "rows" AS r\n'


@dataclass(frozen=True)
class _Translator:
    """SQL's NULL is the rule language's unknown, so the connectives carry over as they are."""

    reading: CellReading
    _text_cells: dict[str, TextCell] = field(default_factory=dict)

    def truth(self, node: sx.Expr, is_exact: bool = True) -> str:
        """Unless `is_exact`, only a true answer counts, so false may stand for unknown."""
        match node:
            case sx.Boolean(value):
                return "(1 = 1)" if value else "(1 = 0)"
            case sx.Not(operand):
                return f"(NOT {self.truth(operand)})"
            case sx.And(operands) | sx.Or(operands):
                word = " AND " if isinstance(node, sx.And) else " OR "
                return f"({word.join(self.truth(operand, is_exact) for operand in operands)})"
            case sx.Implies():
                return self.truth(as_disjunction(node))
            case sx.Compare((sx.Column() as column, sx.Text() as text), ("==",)):
                return self._membership(column, [text], is_exact)
            case sx.Compare((sx.Column() as column, sx.Text() as text), ("!=",)):
                return f"(NOT {self._membership(column, [text], is_exact=True)})"
            case sx.Compare():
                return f"({' AND '.join(self._comparison(*pair) for pair in node.pairs())})"
            case sx.InSet(operand, members):
                return self._membership(operand, members, is_exact)
            case sx.Call("missing", (operand,)):
                return f"({self.value(operand, self.reading.may_be_text(operand))} IS NULL)"
        return f"({self._plain_value(node, is_text=False)} <> 0)"

    def _membership(self, operand: sx.Expr, members: Sequence[sx.Expr], is_exact: bool) -> str:
        is_text = max(self.reading.compares_text(operand, "==", member) for member in members)
        literals = [member.value for member in members if isinstance(member, sx.Text)]
        if isinstance(operand, sx.Column) and len(literals) == len(members):
            column = self._text_cell(operand.name)
            if column.form.is_folded and not column.form.exact:
                test = f"{column.key} IN {listed(texts.by_fold(literals))}"
                return f"({column.unless_missing(test, knows_markers=is_exact)})"
        values = ", ".join(self.value(member, is_text) for member in members)
        return f"({self.value(operand, is_text)} IN ({values}))"

    def _text_cell(self, name: str) -> TextCell:
        if name not in self._text_cells:
            self._text_cells[name] = TextCell(self.reading, name)
        return self._text_cells[name]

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
                return self._text_cell(name).value if is_text else number_cell(self.reading, name)
            case sx.Text(text):
                return quoted(text)
            case sx.Number(exact):
                return number(exact)
            case Total(conditions, amounts):
                terms = [self._term(*pair) for pair in zip(conditions, amounts, strict=True)]
                # DuckDB would add small literals in 32 bits.
                return "(CAST(0 AS BIGINT)" + "".join(f"\n    + {term}" for term in terms) + "\n  )"
            case sx.Arithmetic(sign, left, right):
                second = f"NULLIF({self.value(right)}, 0)" if sign == "/" else self.value(right)
                # DuckDB takes the NaN of inf - inf for the largest number.
                return f"NULLIF(1e0 * {self.value(left)} {sign} {second}, 'NaN')"
            case sx.Call("round", (operand, sx.Number(places))):
                return self._rounded(operand, int(places))
            case sx.Call("default", operands):
                return f"COALESCE({', '.join(self.value(operand, is_text) for operand in operands)})"
            case sx.Call("case", _):
                branches = (
                    f"WHEN {self.truth(test, is_exact=False)} THEN {self.value(own, is_text)}"
                    for test, own in sx.branches(node)
                )
                return f"CASE {' '.join(branches)} END"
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
        return f"CASE WHEN {self.truth(condition, is_exact=False)} THEN {added} ELSE 0 END"

    def _rounded(self, operand: sx.Expr, places: int) -> str:
        """As `round` in a rule: the small factor makes 1.005 a half, though its binary form is below."""
        value = self.value(operand)
        there, back = "*/" if places >= 0 else "/*"
        scaled = f"{value} {there} 1e{abs(places)}"
        rounded = f"ROUND({scaled} * {number(1 + 2**-51)}) {back} 1e{abs(places)}"
        return f"CASE WHEN ABS({scaled}) < {2**48} THEN {rounded} ELSE {value} END"
