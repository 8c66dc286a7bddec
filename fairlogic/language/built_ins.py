"""The built-in functions. To add one, write a function that binds its calls and list it in `BUILT_INS`.

Metrics such as `impact_ratio` are not here: they are `let`s in models/metrics.fl.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Literal, Protocol

from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Span, closest, counted, listing
from fairlogic.language.frames import Frame
from fairlogic.language.printer import show
from fairlogic.language.program import Program, library
from fairlogic.language.schema import Kind
from fairlogic.language.typecheck import TypeChecker


class ArgumentBinder(Protocol):
    """What a built-in function needs in order to bind its arguments."""

    program: Program
    types: TypeChecker

    def bind(self, node: sx.Expr, frame: Frame) -> sx.Expr:
        """Bind a part of a larger expression."""

    def value(self, node: sx.Expr, frame: Frame) -> sx.Expr:
        """Bind a whole expression."""

    def formula(self, node: sx.Expr, frame: Frame) -> sx.Expr:
        """Bind a whole expression that must be true or false."""

    def atom(self, call: sx.Call, frame: Frame, span: Span | None, truth: bool) -> sx.Expr:
        """Bind a call of a predicate to its value or, with `truth`, to its known answer."""


@dataclass(frozen=True, kw_only=True)
class BuiltIn:
    """A built-in function: how it is written, and the function that binds a call of it."""

    usage: str
    bind: Callable[[ArgumentBinder, sx.Call, Frame, Span | None], sx.Expr]
    arity: int = 1
    is_variadic: bool = False
    takes_given: bool = False

    def accepts(self, argument_count: int) -> bool:
        """Whether a call may have this many arguments."""
        if self.is_variadic:
            return argument_count >= self.arity
        return argument_count == self.arity


def _bind_measure(
    function: Literal["mean", "count", "median"],
    check_operand: Callable[[TypeChecker, sx.Expr], sx.Expr],
    binder: ArgumentBinder,
    call: sx.Call,
    frame: Frame,
    span: Span | None,
) -> sx.Expr:
    """Bind a figure over rows. A rate is a mean whose operand must be true or false."""
    types = binder.types
    operand = check_operand(types, binder.value(call.arguments[0], frame))
    given = binder.formula(call.given, frame) if call.given else sx.TRUE
    if sx.free_groups(operand) and (types.kind(operand) is Kind.NUMBER or function == "median"):
        return types.fail("a group cannot be part of a number", span, "write mean(x given g)")
    return sx.Measure(
        function=function, of=_row_level(operand, types, span), given=_row_level(given, types, span)
    )


def _bind_numeric(
    evaluate: Callable[[list[Fraction]], Fraction],
    binder: ArgumentBinder,
    call: sx.Call,
    frame: Frame,
    _span: Span | None,
) -> sx.Expr:
    """Bind a function of numbers. If all are constants, `evaluate` gives the result at once."""
    operands = tuple(binder.types.numeric(binder.bind(argument, frame)) for argument in call.arguments)
    constants = [operand.value for operand in operands if isinstance(operand, sx.Number)]
    if len(constants) == len(operands):
        return sx.Number(evaluate(constants))
    return sx.Call(call.function, operands)


def _bind_missing(binder: ArgumentBinder, call: sx.Call, frame: Frame, span: Span | None) -> sx.Expr:
    operand = binder.value(call.arguments[0], frame)
    return _row_level(sx.missing(operand), binder.types, span)


def _bind_default(binder: ArgumentBinder, call: sx.Call, frame: Frame, span: Span | None) -> sx.Expr:
    value = binder.value(call.arguments[0], frame)
    fallback = binder.value(call.arguments[1], frame)
    return _row_level(binder.types.default(value, fallback, span), binder.types, span)


def _bind_truth(binder: ArgumentBinder, call: sx.Call, frame: Frame, span: Span | None) -> sx.Expr:
    argument = call.arguments[0]
    if isinstance(argument, sx.Call) and argument.function.upper() in binder.program.predicates:
        return binder.atom(argument, frame, span, truth=True)
    return refuse_call(binder, call, frame, span)


def _row_level(node: sx.Expr, types: TypeChecker, span: Span | None) -> sx.Expr:
    """Check a formula about rows, in which a measure such as `median(score)` must be one number for all."""
    if sx.has_group_measure(node):
        return types.fail("a measure inside another cannot depend on a group", span)
    return node


def refuse_call(binder: ArgumentBinder, call: sx.Call, _frame: Frame, span: Span | None) -> sx.Expr:
    """Report a call that fits no function, with what was probably meant."""
    name = call.function
    types = binder.types
    lets = {**library(), **binder.program.definitions}.values()
    forms = [f"{name}({', '.join(let.parameters)})" for let in lets if let.name == name]
    if forms:
        message = f"`{name}` does not take {counted(len(call.arguments), 'argument')}"
        return types.fail(message, span, f"write {' or '.join(forms)}".replace("()", ""))
    if name in ("peers", "subgroups"):
        return types.fail(f"`{name}` is a family of groups", span, f"write   for h in {show(call)}")
    if name in BUILT_INS:
        return types.fail(f"wrong arguments for `{name}`", span, f"write {BUILT_INS[name].usage}")

    metrics = [*(let.name for let in lets if let.parameters), *BUILT_INS]
    predicates = [predicate.name for predicate in binder.program.predicates.values()]
    if similar := closest(name, [*metrics, *predicates]):
        hint = f"did you mean {similar}?"
    else:
        hint = f"the metrics are {listing(dict.fromkeys(metrics), 12)}"
    expected = "metric or predicate" if predicates else "metric"
    return types.fail(f"unknown {expected} `{name}`", span, hint)


# Messages list the functions in this order. `sum` and `depends_on` parse to nodes of their own when they
# are written rightly, so a plain call of either is a mistake.
BUILT_INS: dict[str, BuiltIn] = {
    "mean": BuiltIn(
        usage="mean(x)", bind=partial(_bind_measure, "mean", TypeChecker.numeric), takes_given=True
    ),
    "rate": BuiltIn(
        usage="rate(x)", bind=partial(_bind_measure, "mean", TypeChecker.formula), takes_given=True
    ),
    "share": BuiltIn(
        usage="share(x)", bind=partial(_bind_measure, "mean", TypeChecker.formula), takes_given=True
    ),
    "count": BuiltIn(
        usage="count(x)", bind=partial(_bind_measure, "count", TypeChecker.formula), takes_given=True
    ),
    "median": BuiltIn(
        usage="median(x)", bind=partial(_bind_measure, "median", TypeChecker.numeric), takes_given=True
    ),
    "abs": BuiltIn(usage="abs(x)", bind=partial(_bind_numeric, lambda values: abs(values[0]))),
    "min": BuiltIn(
        usage="min(a, b) or min(x for g in family)",
        bind=partial(_bind_numeric, min),
        arity=2,
        is_variadic=True,
    ),
    "max": BuiltIn(
        usage="max(a, b) or max(x for g in family)",
        bind=partial(_bind_numeric, max),
        arity=2,
        is_variadic=True,
    ),
    "sum": BuiltIn(usage="sum(x for g in family)", bind=refuse_call),
    "missing": BuiltIn(usage="missing(x)", bind=_bind_missing),
    "default": BuiltIn(usage="default(x, value)", bind=_bind_default, arity=2),
    "truth": BuiltIn(usage="truth(Predicate(X))", bind=_bind_truth),
    "depends_on": BuiltIn(usage="depends_on(x)", bind=refuse_call),
}
TAKING_GIVEN = tuple(name for name, built_in in BUILT_INS.items() if built_in.takes_given)
