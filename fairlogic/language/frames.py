"""The names in scope while an expression is bound."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from fairlogic.language.diagnostics import Span
from fairlogic.language.statements import Let
from fairlogic.language.syntax import Expr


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
