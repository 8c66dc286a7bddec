"""What the groups of a policy can lose, and which groups those are."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from fairlogic.data.rows import RowSet
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.lines import Line
from fairlogic.language.printer import show
from fairlogic.language.schema import Kind, column_keys
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.counting.lines import expand_lines
from fairlogic.measures.counting.needs import is_formula

_NAMED_NUMBERS = ("score", "pay")
# The ready policy whose `score` is a price.
_PRICING = "ny-insurance-pricing.fl"
_MOST_GROUPS = 2000
_GROUP = sx.GroupVariable("g")


@dataclass(frozen=True)
class Stake:
    """What harm takes from a group: its favourable decisions, or a share of a number such as pay."""

    value: sx.Expr
    name: str
    is_decision: bool = False
    # Whether the number rises, as a price does, or refusals become favourable.
    is_reversed: bool = False

    def reversed(self) -> Stake:
        """The change in the other direction."""
        return replace(self, name=f"{self.name}, the other way", is_reversed=not self.is_reversed)


@dataclass(frozen=True)
class Victims:
    """The rows in which one harm is planted. `formula` is bound, and `spelling` is in the user's names."""

    formula: sx.Expr
    spelling: sx.Expr
    people: int = 0

    def among(self, other: Victims) -> Victims:
        """Those who are in the other group too."""
        return Victims(sx.all_of([self.formula, other.formula]), sx.all_of([self.spelling, other.spelling]))


def required_lines(loaded: LoadedPolicy) -> list[Line]:
    """The lines that can fail a check."""
    return [line for line in loaded.lines if isinstance(line.statement, st.Require) and line.penalty is None]


def is_about_outcomes(line: Line) -> bool:
    """Whether a line reads what the real rows get. Any other asks the model about inputs that are made up."""
    return line.population == "rows" and not line.asks_model


def stakes_of(loaded: LoadedPolicy, lines: Sequence[Line]) -> list[Stake]:
    """What these lines are about, with the main thing first."""
    numbers = list(amounts_of(loaded, lines))
    if loaded.decision is None:
        if not numbers:
            hint = 'say which decision is favourable, as in   let decision = hired == "yes"'
            raise error(f"{loaded.program.source.name} does not say what a group could lose", hint=hint)
        return numbers
    decision = Stake(loaded.decision, "decision", is_decision=True)
    is_read = any(loaded.outcomes.reads_decision(part) for line in lines for part in line.parts)
    return [decision, *numbers] if is_read or not numbers else numbers


def amounts_of(loaded: LoadedPolicy, lines: Sequence[Line]) -> Iterator[Stake]:
    """`score` and `pay` if the lines read them, or else the columns whose size they measure."""
    binder = loaded.binder()
    decision = loaded.decision or sx.TRUE
    table = loaded.row_set.sample
    outside = [sx.substitute(part, {decision: sx.TRUE}) for line in lines for part in line.parts]
    read = {node for part in outside for node in sx.walk(part)}
    is_price = any(
        line.statement.span and Path(line.statement.span.source.name).name == _PRICING for line in lines
    )

    def is_amount(value: sx.Expr) -> bool:
        is_number = not is_formula(value) and binder.types.kind(value) is Kind.NUMBER
        return is_number and not (isinstance(value, sx.Column) and table.is_binary(value.name))

    values = {name: binder.value(sx.Name(name)) for name in _NAMED_NUMBERS if binder.defines(name)}
    named = [
        Stake(own, name, is_reversed=is_price)
        for name, own in values.items()
        if own in read and is_amount(own)
    ]
    yield from {stake.value: stake for stake in named}.values()
    taken = {key for stake in named for key in column_keys(stake.value)}
    measured = (measure.of for measure in measures_in(lines) if not is_formula(measure.of))
    for column in dict.fromkeys(own for of in measured for own in sx.walk(of) if isinstance(own, sx.Column)):
        if column in read and column.name not in taken and is_amount(column):
            yield Stake(column, show(column))


def differing(one: sx.Expr, other: sx.Expr) -> sx.Expr:
    """The formula for the rows in which two numbers or formulas differ, by more than rounding."""
    distance = sx.Call("abs", (sx.Arithmetic("-", one, other),))
    return sx.compare(distance, ">", sx.Arithmetic("*", sx.number(1e-9), sx.Call("abs", (one,))))


def sensitive_groups(loaded: LoadedPolicy, lines: Sequence[Line], rows: RowSet) -> list[Victims]:
    """The groups of each sensitive attribute, then those of each two, and so on."""
    families = _families(loaded, lines)
    sizes = range(1, len(families) + 1)
    products = (_product(some) for size in sizes for some in combinations(families, size))
    if 2 ** len(families) > _MOST_GROUPS or len(groups := groups_of(products, rows)) > _MOST_GROUPS:
        message = f"the sensitive attributes and their intersections make over {_MOST_GROUPS:,} groups"
        raise error(message, hint="give a number `bins`, or test fewer attributes at a time")
    return groups


def _families(loaded: LoadedPolicy, lines: Sequence[Line]) -> list[sx.Expr]:
    """Without `sensitive`, they are the attributes whose groups the lines compare."""
    loops = [loop for line in lines for loop in line.loops if loop.variable not in line.strata]
    compared = (node for loop in loops for node in sx.walk(loop) if isinstance(node, sx.Attribute))
    attributes = loaded.attributes or list(dict.fromkeys(compared))
    if probable := next((own for own in attributes if sx.contains(own, sx.Probable)), None):
        raise error(f"no row shows its {show(probable.spelling)}, so no harm can be planted in its groups")
    if attributes:
        return list(map(_family, attributes))
    if loaded.defines("women") and loaded.defines("men"):
        names = (sx.Name("women"), sx.Name("men"))
        return [sx.Listed(tuple(map(loaded.formula, names)), names)]
    listed = [family for loop in loops for family in loop.families if isinstance(family, sx.Listed)]
    stated = tuple(
        own for own in dict.fromkeys(node.given for node in measures_in(lines)) if is_about_row(own)
    )
    if listed or stated:
        return [own for own in listed[:1] if is_about_row(own)] or [sx.Listed(stated, stated)]
    hint = "add a line such as   sensitive sex"
    raise error(f"{loaded.program.source.name} names no sensitive attribute", hint=hint)


def keys_in(lines: Iterable[Line]) -> list[str]:
    """The columns that these lines read."""
    return [key for line in lines for part in line.parts for key in column_keys(part)]


def measures_in(lines: Iterable[Line]) -> list[sx.Measure]:
    """The aggregates of these lines."""
    return [
        node
        for line in lines
        for part in line.parts
        for node in sx.walk(part)
        if isinstance(node, sx.Measure)
    ]


def is_about_row(node: sx.Expr) -> bool:
    """Whether a formula or a family places each row by that row's own cells."""
    is_shared = any(sx.is_call(part, "bands") for part in sx.walk(node))
    is_open = sx.free_groups(node) or sx.contains(node, (sx.Measure, sx.Subgroups, sx.Probable))
    return bool(column_keys(node)) and not is_shared and not is_open


def _family(attribute: sx.Attribute | sx.Terms) -> sx.Expr:
    if isinstance(attribute, sx.Attribute):
        return sx.Partition((attribute,))
    names = list(attribute.groups)
    return sx.Listed(tuple(map(attribute.test, names)), tuple(map(attribute.spelled_test, names)))


def _product(families: Sequence[sx.Expr]) -> sx.Expr:
    partitions = [family for family in families if isinstance(family, sx.Partition)]
    if len(partitions) == len(families):
        return sx.Partition(tuple(own for family in partitions for own in family.attributes))
    return sx.Product(tuple(families))


def groups_of(families: Iterable[sx.Expr], rows: RowSet) -> list[Victims]:
    """The groups of these bound families that have some row."""
    loop = sx.Loop(_GROUP.name, tuple(families))
    (expansion,) = expand_lines([Line(st.Report(()), (sx.Measure("count", _GROUP, sx.TRUE),), (loop,))], rows)
    return [Victims(case.formula, case.spelling, case.headcount) for case in expansion.cases if case.rows]
