"""Bound expressions about rows, as polars expressions. Null means unknown."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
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


def compile_expression(node: sx.Expr, dtypes: Mapping[str, pl.DataType]) -> pl.Expr:
    """A result is null wherever a column that it reads is, so `true | unknown` is unknown too."""

    def value(part: sx.Expr) -> pl.Expr:
        return compile_expression(part, dtypes)

    def real(part: sx.Expr) -> pl.Expr:
        return value(part).cast(pl.Float64)

    def comparable(part: sx.Expr, as_text: bool) -> pl.Expr:
        if as_text:
            return value(part).cast(pl.String)
        dtype = dtypes.get(column_key(part) or "")
        return value(part) if isinstance(part, sx.Number) or (dtype and dtype.is_numeric()) else real(part)

    def is_text(part: sx.Expr) -> bool:
        return isinstance(part, sx.Text) or dtypes.get(column_key(part) or "") in (pl.String, pl.Enum)

    def how_many(parts: Iterable[sx.Expr]) -> pl.Expr:
        return _balanced_sum([value(part).cast(pl.Int32) for part in parts])

    if (key := column_key(node)) is not None:
        # By position, since `pl.col` takes names such as `*` for patterns.
        return pl.nth(list(dtypes).index(key))
    match node:
        case sx.Number(exact):
            return pl.lit(int(exact) if exact.denominator == 1 and abs(exact) < 2**63 else float(exact))
        case sx.Text() | sx.Boolean():
            return pl.lit(node.value)
        case sx.Not(operand):
            return ~value(operand).cast(pl.Boolean)
        case sx.And(operands):
            return how_many(operands) == len(operands)
        case sx.Or(operands):
            return how_many(operands) > 0
        case sx.Implies(body, head):
            return how_many([sx.Not(body), head]) > 0
        case sx.Compare((left, right), (sign,)):
            as_text = is_text(left) or is_text(right)
            result: pl.Expr = COMPARISONS[sign](comparable(left, as_text), comparable(right, as_text))
            return result
        case sx.Compare():
            return value(sx.And(tuple(sx.compare(*pair) for pair in node.pairs())))
        case sx.InSet(operand, members):
            if texts := [member.value for member in members if isinstance(member, sx.Text)]:
                return value(operand).cast(pl.String).is_in(texts)
            return how_many(sx.compare(operand, "==", member) for member in members) > 0
        case sx.Mentions(operand, phrase):
            return value(operand).cast(pl.String).str.contains(whole_phrase(phrase))
        case sx.Arithmetic(sign, left, right):
            operand_value = real(right).replace(0.0, None) if sign == "/" else real(right)
            computed: pl.Expr = ARITHMETIC[sign](real(left), operand_value)
            return computed.fill_nan(None)
        case sx.Call("missing", (operand,)):
            return value(operand).is_null()
        case sx.Call("abs", (operand,)):
            return real(operand).abs()
        case sx.Call("min" | "max" as function, operands):
            extreme = (pl.min_horizontal if function == "min" else pl.max_horizontal)(*map(real, operands))
            return pl.when(reduce(operator.and_, (value(part).is_not_null() for part in operands))).then(
                extreme
            )
    raise TypeError(f"not an expression about rows: {node!r}")


def whole_phrase(phrase: str) -> str:
    """A pattern for `phrase` as whole words, in any letter case."""
    words = r"\s+".join(pl.escape_regex(word) for word in re.split(r"\s+", phrase.strip()))
    return rf"(?i)(?:^|\W){words}(?:$|\W)"


def _balanced_sum(terms: list[pl.Expr]) -> pl.Expr:
    middle = len(terms) // 2
    return _balanced_sum(terms[:middle]) + _balanced_sum(terms[middle:]) if middle else terms[0]
