"""Bound expressions about rows, as polars expressions. Null means unknown."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from fairlogic.language import syntax as sx
from fairlogic.language.binder import ARITHMETIC
from fairlogic.language.schema import column_key

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "%": operator.lt,
}
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?")


def compile_expression(node: sx.Expr, dtypes: Mapping[str, pl.DataType]) -> pl.Expr:
    """`node` over a frame with these columns. As in SQL, `false & unknown` is false."""
    return _Compiler(dtypes).value(node)


@dataclass(frozen=True)
class _Compiler:
    dtypes: Mapping[str, pl.DataType]

    def value(self, node: sx.Expr) -> pl.Expr:
        if (key := column_key(node)) is not None:
            # By position, since `pl.col` takes names such as `*` for patterns.
            return pl.nth(list(self.dtypes).index(key))
        match node:
            case sx.Number(exact):
                return pl.lit(int(exact) if exact.denominator == 1 and abs(exact) < 2**63 else float(exact))
            case sx.Text() | sx.Boolean():
                return pl.lit(node.value)
            case sx.Not(operand):
                return ~self._truth(operand)
            case sx.And(operands):
                return _balanced(operator.and_, list(map(self._truth, operands)))
            case sx.Or(operands):
                return _balanced(operator.or_, list(map(self._truth, operands)))
            case sx.Implies(body, head):
                return ~self._truth(body) | self._truth(head)
            case sx.Compare():
                return _balanced(operator.and_, [self._comparison(*pair) for pair in node.pairs()])
            case sx.InSet(operand, members):
                return self._membership(operand, members)
            case sx.Mentions(operand, phrase):
                return self._text(operand).str.contains(whole_phrase(phrase))
            case sx.Arithmetic():
                return self._computed(node).fill_nan(None)
            case sx.Call():
                return self._call(node)
        raise TypeError(f"not an expression about rows: {node!r}")

    def _computed(self, node: sx.Expr) -> pl.Expr:
        """Arithmetic that may give NaN. Making that null at each level would double the work at each."""
        if not isinstance(node, sx.Arithmetic):
            return self._real(node)
        right = self._computed(node.right)
        if node.operator == "/":
            right = right.replace(0.0, None)
        computed: pl.Expr = ARITHMETIC[node.operator](self._computed(node.left), right)
        return computed

    def _call(self, call: sx.Call) -> pl.Expr:
        match call.function, call.arguments:
            case "missing", (operand,):
                return self.value(operand).is_null()
            case "default", operands:
                return pl.coalesce(map(self._text if self._is_text(call) else self.value, operands))
            case "abs", (operand,):
                return self._real(operand).abs()
            case "min" | "max", operands:
                extreme = pl.min_horizontal if call.function == "min" else pl.max_horizontal
                are_known = pl.all_horizontal(self.value(part).is_not_null() for part in operands)
                return pl.when(are_known).then(extreme(map(self._real, operands)))
        raise TypeError(f"not a function of rows: {call.function}")

    def _comparison(self, left: sx.Expr, sign: str, right: sx.Expr) -> pl.Expr:
        if self._is_text(left) or self._is_text(right):
            sides = self._compared_text(left, right), self._compared_text(right, left)
        else:
            sides = self._compared_number(left), self._compared_number(right)
        result: pl.Expr = COMPARISONS[sign](*sides)
        return result

    def _membership(self, operand: sx.Expr, members: Sequence[sx.Expr]) -> pl.Expr:
        texts = [member.value for member in members if isinstance(member, sx.Text)]
        if texts and not any(map(_MOMENT.fullmatch, texts)):
            return self._text(operand).is_in(texts)
        return _balanced(operator.or_, [self._comparison(operand, "==", member) for member in members])

    def _compared_text(self, side: sx.Expr, other: sx.Expr) -> pl.Expr:
        """A written date means its whole day, and a written time its whole minute or second."""
        if isinstance(side, sx.Text) and _MOMENT.fullmatch(side.value):
            return pl.lit(side.value.replace("T", " "))
        if not isinstance(other, sx.Text) or not _MOMENT.fullmatch(other.value):
            return self._text(side)
        text = self._text(side)
        # Midnight is held as the date alone.
        timed = pl.when(text.str.len_bytes() == 10).then(text + " 00:00:00").otherwise(text)
        moment = timed.str.slice(0, len(other.value)).str.replace("T", " ", literal=True)
        return pl.when(timed.str.contains(r"^\d{4}-\d\d-\d\d[ T]\d\d:")).then(moment).otherwise(text)

    def _compared_number(self, side: sx.Expr) -> pl.Expr:
        """Whole numbers stay whole, since a real cannot hold every one."""
        dtype = self.dtypes.get(column_key(side) or "")
        is_number = isinstance(side, sx.Number) or (dtype is not None and dtype.is_numeric())
        return self.value(side) if is_number else self._real(side)

    def _is_text(self, node: sx.Expr) -> bool:
        if sx.is_call(node, "default"):
            return any(map(self._is_text, sx.operands(node)))
        return isinstance(node, sx.Text) or self.dtypes.get(column_key(node) or "") in (pl.String, pl.Enum)

    def _truth(self, node: sx.Expr) -> pl.Expr:
        return self.value(node).cast(pl.Boolean)

    def _real(self, node: sx.Expr) -> pl.Expr:
        return self.value(node).cast(pl.Float64)

    def _text(self, node: sx.Expr) -> pl.Expr:
        return self.value(node).cast(pl.String)


def whole_phrase(phrase: str) -> str:
    """A pattern for `phrase` as whole words, in any letter case."""
    words = r"\s+".join(pl.escape_regex(word) for word in re.split(r"\s+", phrase.strip()))
    return rf"(?i)(?:^|\W){words}(?:$|\W)"


def _balanced(combine: Callable[[pl.Expr, pl.Expr], pl.Expr], terms: list[pl.Expr]) -> pl.Expr:
    """The terms combined in a shallow tree, however many they are."""
    middle = len(terms) // 2
    if not middle:
        return terms[0]
    return combine(_balanced(combine, terms[:middle]), _balanced(combine, terms[middle:]))
