"""The shapes that rules must have, on tables and on relations alike."""

from __future__ import annotations

from collections.abc import Callable

from fairlogic.language import syntax as sx
from fairlogic.language.connectives import is_disjunction, signed_operands
from fairlogic.language.diagnostics import Span, error


def clause_literals(
    formula: sx.Expr, is_whole: Callable[[sx.Expr], bool] = lambda _: False
) -> list[tuple[sx.Expr, bool]]:
    """`formula` as a disjunction of (literal, is negated). Parts that `is_whole` accepts are not cut."""

    def literals(node: sx.Expr, truth: bool) -> list[tuple[sx.Expr, bool]]:
        if isinstance(node, sx.Not) or is_disjunction(node, truth):
            return [literal for operand in signed_operands(node, truth) for literal in literals(*operand)]
        if isinstance(node, sx.CONNECTIVES) and not is_whole(node):
            hint = "write `a & b -> c | d`, and split anything else into several rules"
            raise error("a rule is one clause: `&` before the arrow, `|` after it", node.span, hint)
        return [(node, not truth)]

    return list(dict.fromkeys(literals(formula, True)))


def excess(left: sx.Expr, operator: str, right: sx.Expr, span: Span | None) -> tuple[sx.Expr, bool]:
    """An arithmetic rule as (e, is an equation), meaning `e <= 0` or `e = 0`."""
    if operator not in ("<=", ">=", "=", "=="):
        raise error(f"an arithmetic rule cannot use `{operator}`", span, "write `<=`, `>=` or `=`")
    if operator == ">=":
        return sx.Arithmetic("-", right, left, span=span), False
    is_equation = operator in ("=", "==")
    return sx.Arithmetic("-", left, right, span=span), is_equation


def reads_score(node: sx.Node) -> bool:
    """Whether a bound expression holds the `score` that rules infer."""
    return any(part == sx.SCORE for part in sx.walk(node))


def is_linear_in_score(node: sx.Expr) -> bool:
    """Whether `node` is `a * score + b`, for some `a` and `b` that do not read `score`."""
    match node:
        case sx.Arithmetic("+" | "-", left, right):
            return is_linear_in_score(left) and is_linear_in_score(right)
        case sx.Arithmetic("*" | "/", left, right) if not reads_score(right):
            return is_linear_in_score(left)
        case sx.Arithmetic("*", left, right) if not reads_score(left):
            return is_linear_in_score(right)
    return node == sx.SCORE or not reads_score(node)
