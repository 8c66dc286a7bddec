"""A measure written out for particular groups: a tree of arithmetic over means, with exact values.

Judging reads the values, intervals are worked out over the tree, and inference linearises it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce

from fairlogic.language import syntax as sx
from fairlogic.language.binder import ARITHMETIC
from fairlogic.language.printer import show
from fairlogic.measures.groups import Group, closed, spelled


@dataclass(frozen=True)
class Sample:
    """What an interval needs. `share` is the mean, rescaled from `low`..`high` to 0..1."""

    size: float
    share: float
    variance: float | None = None
    low: float = 0.0
    high: float = 1.0


@dataclass(frozen=True)
class OrderedSample:
    """For a median: the distinct values in order, and the share of the weight up to each."""

    size: float
    values: Sequence[float]
    cumulative: Sequence[float]


@dataclass(frozen=True, eq=False)
class Constant:
    value: Fraction


@dataclass(frozen=True, eq=False)
class Leaf:
    """One mean, count or median. `support` has a bit for each cell that it is taken over."""

    value: Fraction | None
    measure: sx.Measure
    groups: Mapping[str, Group]
    support: int
    sample: Sample | OrderedSample | None

    def closed(self) -> tuple[sx.Expr, sx.Expr]:
        """What is measured and over which rows, with no group variable left."""
        return closed(self.measure.of, self.groups), closed(self.measure.given, self.groups)


@dataclass(frozen=True, eq=False)
class Operation:
    """`operator` is one of + - * / abs min max sum mean. `over` are the groups of a comprehension."""

    value: Fraction | None
    operator: str
    operands: tuple[Term, ...]
    over: tuple[Group, ...] = ()
    over_peers: bool = False

    @property
    def chosen(self) -> int | None:
        """Which operand gives a minimum or maximum."""
        if self.operator not in ("min", "max") or self.value is None:
            return None
        return next(index for index, operand in enumerate(self.operands) if operand.value == self.value)


Term = Constant | Leaf | Operation


def operate(
    operator: str, operands: Sequence[Term], over: Sequence[Group] = (), over_peers: bool = False
) -> Operation:
    values = [operand.value for operand in operands if operand.value is not None]
    value: Fraction | None
    if len(values) < len(operands) or not values or (operator == "/" and values[1] == 0):
        value = None
    elif operator in ARITHMETIC:
        value = ARITHMETIC[operator](*values)
    elif operator in ("sum", "mean"):
        value = sum(values, Fraction()) / (len(values) if operator == "mean" else 1)
    else:
        value = abs(values[0]) if operator == "abs" else min(values) if operator == "min" else max(values)
    return Operation(value, operator, tuple(operands), tuple(over), over_peers)


def leaves(term: Term) -> Iterator[Leaf]:
    if isinstance(term, Leaf):
        yield term
    elif isinstance(term, Operation):
        for operand in term.operands:
            yield from leaves(operand)


def why_undefined(term: Term) -> str:
    if isinstance(term, Leaf):
        given = spelled(term.measure.given, term.groups)
        return (
            f"{show(written_out(term))} has no rows to count"
            if given != sx.TRUE
            else "there are no rows to count"
        )
    assert isinstance(term, Operation)
    if undefined := [operand for operand in term.operands if operand.value is None]:
        return why_undefined(undefined[0])
    return (
        f"{show(written_out(term.operands[1]))} is 0"
        if term.operands
        else "a `for` inside it matches no group"
    )


def reference_group(term: Term) -> Group | None:
    """The peer that a measure such as the impact ratio is taken against."""
    if not isinstance(term, Operation):
        return None
    if term.over_peers and term.chosen is not None:
        return term.over[term.chosen]
    return next(filter(None, map(reference_group, term.operands)), None)


def written_out(term: Term) -> sx.Expr:
    """`term` in the language, with no definition and no `peers` left in it."""
    if isinstance(term, Constant):
        return sx.Number(term.value)
    if isinstance(term, Leaf):
        return spelled(term.measure, term.groups)
    if term.over and term.chosen is not None:
        return written_out(term.operands[term.chosen])
    operands = [written_out(operand) for operand in term.operands]
    if term.operator in ARITHMETIC:
        return sx.Arithmetic(term.operator, *operands)
    if term.operator in ("sum", "mean") or not operands:
        total = reduce(lambda left, right: sx.Arithmetic("+", left, right), operands or [sx.number(0)])
        return total if term.operator == "sum" else sx.Arithmetic("/", total, sx.number(len(operands)))
    return sx.Call(term.operator, tuple(operands)) if term.operator == "abs" or operands[1:] else operands[0]
