"""Expressions: the one formula type that every engine takes and gives back.

The parser makes the nodes of the first two sections. Binding resolves names into those of the
third. Spans take no part in equality, so a printed and re-parsed tree equals the original.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from functools import cache, cached_property
from operator import is_
from typing import Any, Literal, TypeVar, cast

from fairlogic.language.diagnostics import Span


@dataclass(frozen=True)
class Node:
    """A node of a syntax tree. `span` is where it was written, if it was."""

    span: Span | None = field(default=None, compare=False, repr=False, kw_only=True)

    @cached_property
    def _children(self) -> tuple[Node, ...]:
        # A line's trees are walked thousands of times, and a node never changes.
        values = (getattr(self, name) for name in _meaningful_fields(cast(type, type(self))))
        items = (item for value in values for item in (value if isinstance(value, tuple) else (value,)))
        return tuple(item for item in items if isinstance(item, Node))


@dataclass(frozen=True)
class Expr(Node):
    """An expression: a value, a formula, a measure or a family of groups."""


@dataclass(frozen=True)
class Number(Expr):
    """An exact number. `spelling` is how it was written, such as `80%`."""

    value: Fraction
    spelling: str = field(default="", compare=False, repr=False)


@dataclass(frozen=True)
class Text(Expr):
    """Text in quotes."""

    value: str


@dataclass(frozen=True)
class Boolean(Expr):
    """`true` or `false`."""

    value: bool


@dataclass(frozen=True)
class Name(Expr):
    """A bare name, which binding resolves to a parameter, definition, output or column."""

    name: str


@dataclass(frozen=True)
class Column(Expr):
    """A column of the table: a name in backticks, or a bare name after binding."""

    name: str
    backticks: bool = field(default=True, compare=False, repr=False)


@dataclass(frozen=True)
class Not(Expr):
    """`!operand`."""

    operand: Expr


@dataclass(frozen=True)
class And(Expr):
    """`a & b & c`."""

    operands: tuple[Expr, ...]


@dataclass(frozen=True)
class Or(Expr):
    """`a | b | c`."""

    operands: tuple[Expr, ...]


@dataclass(frozen=True)
class Implies(Expr):
    """`body -> head`."""

    body: Expr
    head: Expr


@dataclass(frozen=True)
class Compare(Expr):
    """A chain such as `25 <= age < 40`. `=` is PSL's equation and `%` its "sorts before"."""

    operands: tuple[Expr, ...]
    operators: tuple[str, ...]

    def pairs(self) -> Iterator[tuple[Expr, str, Expr]]:
        """Each link of the chain as (left, operator, right)."""
        return zip(self.operands, self.operators, self.operands[1:], strict=False)


@dataclass(frozen=True)
class InSet(Expr):
    """`operand in {a, b}`."""

    operand: Expr
    members: tuple[Expr, ...]


@dataclass(frozen=True)
class InRange(Expr):
    """`operand in low..high`, ends included. `integers` means that no end has a decimal point."""

    operand: Expr
    low: Expr
    high: Expr
    integers: bool


@dataclass(frozen=True)
class Mentions(Expr):
    """`operand mentions "phrase"`: whether a text holds these words."""

    operand: Expr
    phrase: str


@dataclass(frozen=True)
class Arithmetic(Expr):
    """`left + right`, or the same with `-`, `*` or `/`."""

    operator: str
    left: Expr
    right: Expr


@dataclass(frozen=True)
class Negate(Expr):
    """`-operand`."""

    operand: Expr


@dataclass(frozen=True)
class Call(Expr):
    """`function(arguments given formula)`. Binding leaves only built-in functions of values."""

    function: str
    arguments: tuple[Expr, ...]
    given: Expr | None = None


@dataclass(frozen=True)
class Braces(Expr):
    """`{a, b}` as written: a set of values or a list of groups."""

    items: tuple[Expr, ...]


@dataclass(frozen=True)
class Loop(Node):
    """`for variable in family, family`."""

    variable: str
    families: tuple[Expr, ...]


@dataclass(frozen=True)
class Comprehension(Expr):
    """An aggregate over groups: `function(body for g in family if condition)`."""

    function: str
    body: Expr
    loop: Loop
    condition: Expr | None = None


@dataclass(frozen=True)
class DependsOn(Expr):
    """Whether changing the attributes alone can change the decision, or the score `by` more.

    The functions `better_…` count only a change for the better. Once bound, `better_as` has its formula as
    `target`, and that formula's columns as its attributes.
    """

    attributes: tuple[Expr, ...]
    by: Number | None = None
    function: str = "depends_on"
    target: Expr | None = None

    @property
    def is_directed(self) -> bool:
        """Whether only a change for the better counts."""
        return self.function != "depends_on"


@dataclass(frozen=True)
class Reveals(Expr):
    """`reveals(attributes, by 0.8)`. Without `by` it is a plain call, since a `let` may have that name."""

    attributes: tuple[Expr, ...]
    by: Number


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
    """A loop's variable. As a formula, it holds for the rows of the current group."""

    name: str


@dataclass(frozen=True)
class Measure(Expr):
    """An aggregate of `of`, over the rows where `given` holds. `count` counts those where `of` holds too."""

    function: str
    of: Expr
    given: Expr
    # For one that compares two groups: the group and its reference.
    sides: tuple[Expr, ...] = field(default=(), kw_only=True)
    # What else it takes: a quantile's level, the truth, a family of strata, or controls in `Braces`.
    arguments: tuple[Expr, ...] = field(default=(), kw_only=True)

    @property
    def rows(self) -> Expr:
        """The formula for the rows that it is taken over."""
        return all_of([self.given, Or(self.sides)]) if self.sides else self.given


@dataclass(frozen=True, eq=False)
class Ladder:
    """A number's distinct values, rising, and the weight of the rows from each upwards. That ends in 0."""

    values: Sequence[float]
    weights_from: Sequence[float]


@dataclass(frozen=True)
class Standings(Expr):
    """What `rank` looks a value up in. Until the rows are counted, the measure `standings` stands here."""

    ladder: Ladder


@dataclass(frozen=True)
class Probable(Expr):
    """A text that no row shows: each has only a probability of each of `values`, and the rest of none."""

    name: str
    values: tuple[str, ...]
    probabilities: tuple[Expr, ...]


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
class Product(Expr):
    """The family with a group for each combination of its factors' groups that some row is in."""

    factors: tuple[Expr, ...]


@dataclass(frozen=True)
class TermGroup(Expr):
    """The group of the terms in a text, `value`. It is missing if they are of none, or of several."""

    name: str
    value: Expr
    groups: tuple[tuple[str, tuple[str, ...]], ...]


@dataclass(frozen=True)
class Terms(Expr):
    """A sensitive attribute that shows in a text, `value`, by one of these words.

    Each is a group of its own, unless they are `grouped`.
    """

    value: Expr
    spelling: Expr = field(compare=False)
    terms: tuple[str, ...]
    grouped: TermGroup | None = None

    @property
    def groups(self) -> dict[str, tuple[str, ...]]:
        """The terms of each group."""
        return dict(self.grouped.groups) if self.grouped else {term: (term,) for term in self.terms}

    def test(self, group: str) -> Expr:
        """The formula for the rows of a group."""
        return compare(self.grouped, "==", Text(group)) if self.grouped else Mentions(self.value, group)

    def spelled_test(self, group: str) -> Expr:
        """The same, in the user's names."""
        if self.grouped:
            return compare(Column(self.grouped.name, backticks=False), "==", Text(group))
        return Mentions(self.spelling, group)


@dataclass(frozen=True)
class Swapping(Expr):
    """What gives `swap_rate` the rows' decisions as members of a group, once the line is counted."""

    decisions: Callable[[Expr], Any] | None = None
    # For each kind of term: the formula for the rows that have one to swap.
    tests: tuple[Expr, ...] = ()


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
FALSE = Boolean(False)
SCORE = Output("score")
CONNECTIVES = (Not, And, Or, Implies)
# What puts changed rows to the model.
ASKING = (DependsOn, Swapping)
DIRECTED_FUNCTIONS = ("better_with_less", "better_with_more", "better_as")
# The functions of a date, each of which is a family too. All but the first give text.
PERIODS = ("year", "quarter", "month", "week")
TESTS = ("p_value", "pooled_p_value", "z_score")
FAMILY_FUNCTIONS = (*PERIODS, "bands", "round")

N = TypeVar("N", bound=Node)


def number(value: int | float | Fraction) -> Number:
    """The node for a number. A float stands for its shortest decimal, which is what the user's file held."""
    if isinstance(value, float):
        return Number(Fraction(repr(float(value))))
    return Number(Fraction(value))


def literal(value: str | bool | int | float | Fraction) -> Expr:
    """The node for a Python value."""
    if isinstance(value, str):
        return Text(value)
    if isinstance(value, bool):
        return Boolean(value)
    return number(value)


def compare(left: Expr, operator: str, right: Expr) -> Compare:
    """The node for one comparison."""
    return Compare((left, right), (operator,))


def missing(operand: Expr) -> Call:
    """The node for `missing(operand)`."""
    return Call("missing", (operand,))


def is_call(node: Node, *functions: str) -> bool:
    """Whether `node` is a call of one of these functions."""
    return isinstance(node, Call) and node.function in functions


def choices(node: Node) -> tuple[Expr, ...]:
    """The values of which a `default` or a `case` gives one. Any other node has none."""
    match node:
        case Call("default", arguments):
            return arguments
        case Call("case", arguments):
            otherwise = arguments[-1:] if len(arguments) % 2 else ()
            return (*arguments[1::2], *otherwise)
    return ()


def branches(case: Call) -> list[tuple[Expr, Expr]]:
    """A `case` as conditions and values, of which the first true one counts. With none true it is missing.

    An unknown condition could be true, so a later branch with another value also needs it to be false.
    That is waived for a branch which itself says what a blank in the same column means.
    """
    written = list(zip(case.arguments[::2], case.arguments[1::2], strict=False))
    if len(case.arguments) % 2:
        written.append((TRUE, case.arguments[-1]))
    guarded = []
    for position, (condition, value) in enumerate(written):
        rivals = [earlier for earlier, other in written[:position] if other != value]
        guards = [Not(earlier) for earlier in rivals if not _speaks_for(condition, earlier)]
        guarded.append((all_of([condition, *guards]), value))
    return guarded


def _speaks_for(condition: Expr, earlier: Expr) -> bool:
    """Whether a condition is never true by oversight where an earlier one is unknown."""
    subject = _tested(condition)
    if subject is not None and subject == _tested(earlier):
        return True
    settled = (part for part in walk(condition) if is_call(part, "missing", "default"))
    return any(not set(columns_read(part)).isdisjoint(columns_read(earlier)) for part in settled)


def _tested(test: Expr) -> Expr | None:
    """What a test compares with constants, if that is all that it does."""
    match test:
        case InSet(subject) | Compare((subject, Number() | Text() | Boolean())):
            return subject
    return None


def conjuncts(formula: Expr) -> tuple[Expr, ...]:
    """The parts that `&` joins, however they are nested. `true` has none."""
    if isinstance(formula, And):
        return tuple(part for operand in formula.operands for part in conjuncts(operand))
    return () if formula == TRUE else (formula,)


def all_of(formulas: Iterable[Expr]) -> Expr:
    """The conjunction of `formulas`, flat and without repeats."""
    parts = tuple(dict.fromkeys(part for formula in formulas for part in conjuncts(formula)))
    if not parts:
        return TRUE
    if len(parts) == 1:
        return parts[0]
    return And(parts)


@cache
def _meaningful_fields(kind: Any) -> tuple[str, ...]:
    """The fields that take part in equality. Walks skip the others, such as spans and spellings."""
    return tuple(declared.name for declared in fields(kind) if declared.compare)


def children(node: Node) -> tuple[Node, ...]:
    """The nodes directly below `node`."""
    return node._children


def operands(node: Expr) -> list[Expr]:
    """The expressions directly below `node`."""
    return [child for child in children(node) if isinstance(child, Expr)]


def walk(node: Node) -> Iterator[Node]:
    """`node` and all below it, in reading order."""
    pending = [node]
    while pending:
        current = pending.pop()
        yield current
        pending += current._children[::-1]


def contains(node: Node, kinds: type | tuple[type, ...]) -> bool:
    """Whether `node`, or any node below it, is of one of these classes."""
    return any(isinstance(part, kinds) for part in walk(node))


def rewrite(node: N, replacement: Callable[[Node], Node | None]) -> N:
    """Replace, from the top down, each node for which `replacement` gives another."""

    def visit(value: Any) -> Any:
        if isinstance(value, tuple):
            items = tuple(map(visit, value))
            return value if all(map(is_, items, value)) else items
        if not isinstance(value, Node):
            return value
        if (new := replacement(value)) is not None:
            return new
        changes = {}
        for name in _meaningful_fields(cast(type, type(value))):
            old = getattr(value, name)
            if (visited := visit(old)) is not old:
                changes[name] = visited
        return replace(value, **changes) if changes else value

    result: N = visit(node)
    return result


def substitute(node: N, replacements: Mapping[Any, Expr]) -> N:
    """`node` with each part that is a key of `replacements` replaced by its value."""
    return rewrite(node, replacements.get)


def columns_read(node: Node) -> list[str]:
    """The names of the columns in `node`, each once, in reading order."""
    return list(dict.fromkeys(part.name for part in walk(node) if isinstance(part, Column)))


def free_groups(node: Node) -> frozenset[str]:
    """The group variables in `node` that no comprehension inside it binds."""
    if isinstance(node, GroupVariable):
        return frozenset([node.name])
    names = frozenset[str]().union(*map(free_groups, children(node)))
    if isinstance(node, Comprehension):
        return names - {node.loop.variable}
    return names


def varies_by_row(node: Node) -> bool:
    """Whether a bound expression has a value for each row, rather than one for the whole table."""
    if isinstance(node, Measure | Comprehension):
        return False
    if isinstance(node, Column | Output | Variable | Atom | Exists | GroupVariable | DependsOn):
        return True
    return any(map(varies_by_row, children(node)))


def is_measured(node: Node) -> bool:
    """Whether a bound expression holds a figure taken over many rows."""
    return contains(node, (Measure, Comprehension))


def has_group_measure(node: Node) -> bool:
    """Whether a bound expression holds a measure whose value differs from group to group."""
    return any(isinstance(part, Measure) and free_groups(part) for part in walk(node))
