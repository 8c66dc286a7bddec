"""Expressions: the one formula type that every engine takes and gives back.

The parser makes the nodes of the first two sections. Binding resolves names into those of the
third. Spans take no part in equality, so a printed and re-parsed tree equals the original.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from functools import cache
from typing import Any, Literal, TypeVar, cast

from fairlogic.language.diagnostics import Span


@dataclass(frozen=True)
class Node:
    span: Span | None = field(default=None, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True)
class Expr(Node):
    pass


@dataclass(frozen=True)
class Number(Expr):
    value: Fraction
    spelling: str = field(default="", compare=False, repr=False)


@dataclass(frozen=True)
class Text(Expr):
    value: str


@dataclass(frozen=True)
class Boolean(Expr):
    value: bool


@dataclass(frozen=True)
class Name(Expr):
    name: str


@dataclass(frozen=True)
class Column(Expr):
    name: str
    backticks: bool = field(default=True, compare=False, repr=False)


@dataclass(frozen=True)
class Not(Expr):
    operand: Expr


@dataclass(frozen=True)
class And(Expr):
    operands: tuple[Expr, ...]


@dataclass(frozen=True)
class Or(Expr):
    operands: tuple[Expr, ...]


@dataclass(frozen=True)
class Implies(Expr):
    body: Expr
    head: Expr


@dataclass(frozen=True)
class Compare(Expr):
    """A chain such as `25 <= age < 40`. `=` is PSL's equation and `%` its "sorts before"."""

    operands: tuple[Expr, ...]
    operators: tuple[str, ...]

    def pairs(self) -> Iterator[tuple[Expr, str, Expr]]:
        return zip(self.operands, self.operators, self.operands[1:], strict=False)


@dataclass(frozen=True)
class InSet(Expr):
    operand: Expr
    members: tuple[Expr, ...]


@dataclass(frozen=True)
class InRange(Expr):
    operand: Expr
    low: Expr
    high: Expr
    integers: bool


@dataclass(frozen=True)
class Mentions(Expr):
    operand: Expr
    phrase: str


@dataclass(frozen=True)
class Arithmetic(Expr):
    operator: str
    left: Expr
    right: Expr


@dataclass(frozen=True)
class Negate(Expr):
    operand: Expr


@dataclass(frozen=True)
class Call(Expr):
    """After binding, only `abs`, `min`, `max`, `missing` and `default` are left as calls."""

    function: str
    arguments: tuple[Expr, ...]
    given: Expr | None = None


@dataclass(frozen=True)
class Braces(Expr):
    items: tuple[Expr, ...]


@dataclass(frozen=True)
class Loop(Node):
    variable: str
    families: tuple[Expr, ...]


@dataclass(frozen=True)
class Comprehension(Expr):
    function: str
    body: Expr
    loop: Loop
    condition: Expr | None = None


@dataclass(frozen=True)
class DependsOn(Expr):
    attributes: tuple[Expr, ...]
    by: Number | None = None


# PSL's arithmetic rules


@dataclass(frozen=True)
class Summed(Expr):
    """`+Y` in an atom."""

    name: str


@dataclass(frozen=True)
class Cardinality(Expr):
    """`|Y|`."""

    name: str


# Made by binding


OutputName = Literal["prediction", "score", "decision"]


@dataclass(frozen=True)
class Output(Expr):
    """What the model or the rules give a row."""

    name: OutputName


@dataclass(frozen=True)
class Variable(Expr):
    """A logic variable."""

    name: str


@dataclass(frozen=True)
class Atom(Expr):
    """The value of a predicate's atom or, with `truth`, its known answer."""

    predicate: str
    arguments: tuple[Expr, ...]
    truth: bool = False


@dataclass(frozen=True)
class Exists(Expr):
    """True for a row when some choice of the variables that are not the row's makes `body` true."""

    body: Expr


@dataclass(frozen=True)
class GroupVariable(Expr):
    name: str


@dataclass(frozen=True)
class Measure(Expr):
    """A figure over the rows where `given` holds. `count` counts those where `of` holds too."""

    function: Literal["mean", "count", "median"]
    of: Expr
    given: Expr


@dataclass(frozen=True)
class Attribute(Expr):
    """A column or definition that splits the rows; `spelling` is its name in the rule file."""

    value: Expr
    spelling: Expr = field(compare=False)
    bins: int | tuple[Fraction, ...] | None = None


@dataclass(frozen=True)
class Partition(Expr):
    """The family with a group for each combination of the attributes' values or bins."""

    attributes: tuple[Attribute, ...]


@dataclass(frozen=True)
class Listed(Expr):
    """The family of stated groups; `spellings` are the same groups as the user wrote them."""

    groups: tuple[Expr, ...]
    spellings: tuple[Expr, ...] = field(compare=False)
    # As for an attribute's values, a term that no row mentions is no group.
    of_terms: bool = False


@dataclass(frozen=True)
class Terms(Expr):
    """A sensitive attribute that shows in a text, `value`, by one of these words."""

    value: Expr
    spelling: Expr = field(compare=False)
    terms: tuple[str, ...]


@dataclass(frozen=True)
class Subgroups(Expr):
    """All conjunctions of one rule an attribute, at most `depth`, with `support` on both sides."""

    attributes: tuple[Attribute | Terms, ...]
    support: Fraction
    depth: int | None = None


@dataclass(frozen=True)
class Peers(Expr):
    """The family of a group variable after its `if`, or a family worked out from a plain formula."""

    of: GroupVariable | Partition | Listed


@dataclass(frozen=True)
class Invalid(Expr):
    """Stands in for a part whose error is already reported, so that checking can go on."""


TRUE = Boolean(True)
SCORE = Output("score")
CONNECTIVES = (Not, And, Or, Implies)

N = TypeVar("N", bound=Node)


def number(value: int | float | Fraction) -> Number:
    """A float stands for its shortest decimal, which is what the user's file held."""
    return Number(Fraction(repr(float(value))) if isinstance(value, float) else Fraction(value))


def literal(value: str | bool | int | float | Fraction) -> Expr:
    if isinstance(value, str):
        return Text(value)
    return Boolean(value) if isinstance(value, bool) else number(value)


def compare(left: Expr, operator: str, right: Expr) -> Compare:
    return Compare((left, right), (operator,))


def missing(operand: Expr) -> Call:
    return Call("missing", (operand,))


def is_call(node: Node, *functions: str) -> bool:
    return isinstance(node, Call) and node.function in functions


def conjuncts(formula: Expr) -> tuple[Expr, ...]:
    if isinstance(formula, And):
        return tuple(part for operand in formula.operands for part in conjuncts(operand))
    return () if formula == TRUE else (formula,)


def all_of(formulas: Iterable[Expr]) -> Expr:
    parts = tuple(dict.fromkeys(part for formula in formulas for part in conjuncts(formula)))
    return And(parts) if len(parts) > 1 else parts[0] if parts else TRUE


@cache
def _meaningful_fields(kind: Any) -> tuple[str, ...]:
    return tuple(found.name for found in fields(kind) if found.compare)


def children(node: Node) -> Iterator[Node]:
    for name in _meaningful_fields(cast(type, type(node))):
        value = getattr(node, name)
        yield from (
            item for item in (value if isinstance(value, tuple) else (value,)) if isinstance(item, Node)
        )


def operands(node: Expr) -> list[Expr]:
    """The expressions directly below `node`."""
    return [child for child in children(node) if isinstance(child, Expr)]


def walk(node: Node) -> Iterator[Node]:
    """`node` and all below it, in reading order."""
    pending = [node]
    while pending:
        current = pending.pop()
        yield current
        pending.extend(reversed(list(children(current))))


def contains(node: Node, kinds: type | tuple[type, ...]) -> bool:
    return any(isinstance(found, kinds) for found in walk(node))


def rewrite(node: N, replacement: Callable[[Node], Node | None]) -> N:
    """Replace, from the top down, each node for which `replacement` gives another."""

    def visit(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(visit, value))
        if not isinstance(value, Node):
            return value
        if (new := replacement(value)) is not None:
            return new
        return replace(
            value,
            **{name: visit(getattr(value, name)) for name in _meaningful_fields(cast(type, type(value)))},
        )

    result: N = visit(node)
    return result


def substitute(node: N, replacements: Mapping[Any, Expr]) -> N:
    return rewrite(node, replacements.get)


def columns_read(node: Node) -> list[str]:
    return list(dict.fromkeys(found.name for found in walk(node) if isinstance(found, Column)))


def free_groups(node: Node) -> frozenset[str]:
    """The group variables in `node` that no comprehension inside it binds."""
    if isinstance(node, GroupVariable):
        return frozenset([node.name])
    found = frozenset[str]().union(*map(free_groups, children(node)))
    return found - {node.loop.variable} if isinstance(node, Comprehension) else found


def varies_by_row(node: Node) -> bool:
    """Whether a bound expression has a value for each row, rather than one for the whole table."""
    if isinstance(node, Measure | Comprehension):
        return False
    if isinstance(node, Column | Output | Variable | Atom | Exists | GroupVariable | DependsOn):
        return True
    return any(map(varies_by_row, children(node)))


def is_measured(node: Node) -> bool:
    return contains(node, (Measure, Comprehension))
