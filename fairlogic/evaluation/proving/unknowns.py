"""Where a formula about a model's inputs is unknown, in the logic of SQL."""

from __future__ import annotations

from collections.abc import Callable, Collection

from fairlogic.language import syntax as sx
from fairlogic.language.connectives import any_of, map_tests

# For a test of columns, a formula that holds wherever the test is unknown.
WhereUnknown = Callable[[sx.Expr], sx.Expr]
_UNDEFINED_AT_TIMES = ("case", "sqrt", "log", "exp")


def is_about_columns(formula: sx.Expr) -> bool:
    """Whether a formula asks nothing of the model."""
    return not sx.contains(formula, (sx.Output, sx.DependsOn))


def where_unknown(test: sx.Expr, blank: Collection[str], unbounded: Collection[str]) -> sx.Expr:
    """A formula that holds wherever a test is unknown, if only these columns are blank or can overflow."""
    known = sx.rewrite(test, lambda part: sx.TRUE if sx.is_call(part, "missing") else None)
    if not is_about_columns(test) or not (names := sx.columns_read(known)):
        return sx.FALSE
    parts = list(sx.walk(known))
    operations = [part for part in parts if isinstance(part, sx.Arithmetic)]
    # It takes two operations to overflow, and then to make of that no number.
    may_overflow = len(operations) > 1 and any(name in unbounded for name in names)
    if may_overflow or any(sx.is_call(part, *_UNDEFINED_AT_TIMES) for part in parts):
        return sx.missing(test)
    if any(sx.is_call(part, "default") for part in parts) and not operations:
        return sx.missing(test) if any(name in blank for name in names) else sx.FALSE
    divisors = (own.right for own in operations if own.operator == "/" and sx.columns_read(own.right))
    blanks = (sx.missing(sx.Column(name, backticks=False)) for name in names if name in blank)
    return any_of([*blanks, *(sx.compare(divisor, "==", sx.number(0)) for divisor in divisors)])


def false_if_unknown(formula: sx.Expr, unknown: WhereUnknown = sx.missing) -> sx.Expr:
    """The formula with each unknown test of columns counted against it, so that it is true or false."""

    def against(test: sx.Expr, helps: bool) -> sx.Expr:
        if not is_about_columns(test) or (where := unknown(test)) == sx.FALSE:
            return test
        return sx.And((test, sx.Not(where))) if helps else sx.Or((test, where))

    return map_tests(formula, against)


def is_unknown(formula: sx.Expr, unknown: WhereUnknown) -> sx.Expr:
    """A formula that holds wherever this one is neither true nor false."""
    return sx.And(tuple(sx.Not(false_if_unknown(own, unknown)) for own in (formula, sx.Not(formula))))


def essential(formula: sx.Expr) -> list[str]:
    """The columns without which a formula in negation normal form cannot be true."""
    if isinstance(formula, sx.And | sx.Or):
        parts = list(map(essential, formula.operands))
        names = dict.fromkeys(name for part in parts for name in part)
        return [name for name in names if isinstance(formula, sx.And) or all(name in part for part in parts)]
    return sx.columns_read(
        sx.rewrite(formula, lambda p: sx.TRUE if sx.is_call(p, "missing", "default", "case") else None)
    )
