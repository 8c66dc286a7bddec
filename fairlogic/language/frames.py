"""The names in scope while an expression is bound, and what a built-in function may ask of the binder."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Span
from fairlogic.language.program import Program
from fairlogic.language.statements import Let
from fairlogic.language.syntax import Expr
from fairlogic.language.typecheck import TypeChecker


@dataclass(frozen=True)
class Argument:
    """An unbound argument with its caller's frame. Only its use shows if it is a group or a family."""

    value: Expr
    frame: Frame


@dataclass(frozen=True)
class Frame:
    """The scope of an expression: its parameters, its logic variables and the `let`s around it."""

    parameters: Mapping[str, Argument | Expr] = field(default_factory=dict)
    # Inside the library: the user's call, which is where a mistake is shown.
    site: Span | None = None
    # The definitions being written out, outermost first.
    expanding: tuple[Let, ...] = ()
    variables: frozenset[str] = frozenset()

    def with_name(self, name: str, value: Expr) -> Frame:
        """This frame, with `name` standing for a bound value."""
        return replace(self, parameters={**self.parameters, name: value})

    def is_expanding(self, name: str) -> bool:
        """Whether we are inside the definition of `name`."""
        return any(let.name == name for let in self.expanding)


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

    def family(self, node: sx.Expr, frame: Frame) -> sx.Expr:
        """Bind a family of groups."""

    def defines(self, name: str) -> bool:
        """Whether `name` already means something."""

    def blank_inputs(self, span: Span | None) -> sx.Expr:
        """Bind `missing(inputs)`."""

    def dependence(self, node: sx.DependsOn, frame: Frame, span: Span | None) -> sx.Expr:
        """Bind `depends_on`, or one of the functions `better_…`."""

    def revealed(
        self, attributes: Sequence[sx.Expr], by: sx.Number | None, frame: Frame, span: Span | None
    ) -> sx.Expr:
        """Bind `reveals` to the formula that lists the revealing values."""

    def atom(self, call: sx.Call, frame: Frame, span: Span | None, truth: bool) -> sx.Expr:
        """Bind a call of a predicate to its value or, with `truth`, to its known answer."""


def row_level(node: sx.Expr, types: TypeChecker, span: Span | None) -> sx.Expr:
    """Check a formula about rows, in which a measure such as `median(score)` must be one number for all."""
    if sx.has_group_measure(node):
        return types.fail("a measure inside another cannot depend on a group", span)
    return node
