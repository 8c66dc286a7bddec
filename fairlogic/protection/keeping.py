"""What the wording alone shows of an old line: that a new policy keeps it, loosens it, or may replace it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import product

from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.lines import Bound, Line
from fairlogic.language.schema import Kind, column_keys
from fairlogic.measures.counting.needs import is_formula
from fairlogic.protection.testing import Subject


def is_kept(line: Line, old: Subject, new: Subject) -> bool:
    """Whether the new policy has all of this very line, at least as strict, about the same rows."""
    line, *others = _comparable([line, *new.lines, *new.untried], old)
    is_read_alike = reading_of(old) == reading_of(new)
    return is_read_alike and all(any(_implies(own, piece) for own in others) for piece in _pieces(line))


def is_loosened(line: Line, old: Subject, new: Subject) -> bool:
    """Whether this very line stands in the new policy with a looser bound, by however little."""
    line, *others = _comparable([line, *new.lines], old)
    stood = {(own.measures, own.bounds) for own in _comparable(old.lines, old)}
    moved = (own for own in others if (own.measures, own.bounds) not in stood)
    return any(
        _implies(replace(own, bounds=line.bounds), line) and _is_looser(bound, other)
        for own in moved
        for bound, other in product(own.bounds, line.bounds)
    )


def sides_of(line: Line) -> list[Line]:
    """A line for each bound. `abs(x) <= 0.1` has two."""
    if line.is_judged_by_chance:
        return [line]
    line = _without_abs(line)
    return [replace(line, bounds=(own,)) for own in line.bounds]


def values_missed(rivals: Sequence[Line], line: Line, old: Subject) -> set[str]:
    """The columns in which a later table may bring a value that is a group of the line, and of no rival."""

    def partitioned(own: Line) -> set[sx.Expr]:
        nodes = (node for part in own.parts for node in sx.walk(part))
        return {node.value for node in nodes if isinstance(node, sx.Attribute) and node.bins is None}

    def has_two_values(value: sx.Expr) -> bool:
        if isinstance(value, sx.Column) and old.rows.sample.kind(value.name) is not Kind.TEXT:
            return old.rows.sample.kind(value.name) is Kind.FORMULA or old.rows.sample.is_binary(value.name)
        return is_formula(value)

    missed = partitioned(line).difference(*map(partitioned, rivals))
    return {key for value in missed if not has_two_values(value) for key in column_keys(value)}


def may_replace(rival: Line, line: Line) -> bool:
    """Whether a line could take over another's work, in the respects that no changed table tries."""

    def exempting(own: Line) -> set[str]:
        return {key for part in (own.condition, own.excuse) if part for key in column_keys(part)}

    def searches(own: Line) -> list[sx.Subgroups]:
        return [node for part in own.parts for node in sx.walk(part) if isinstance(node, sx.Subgroups)]

    is_by_chance = line.period or line.confidence
    return (
        not _lacks_side(rival, line)
        and (not is_by_chance or (rival.period, rival.confidence) == (line.period, line.confidence))
        and exempting(rival) <= exempting(line)
        and all(any(_includes(own, other) for own in searches(rival)) for other in searches(line))
    )


def _lacks_side(rival: Line, line: Line) -> bool:
    """Whether it bounds the same measure from one side too few, which will do for two groups only."""
    rival, line = (_renamed(_without_abs(own)) for own in (rival, line))
    signs, needed = ({bound.operator[0] for bound in own.bounds} for own in (rival, line))
    return rival.measures == line.measures and signs in ({"<"}, {">"}) and not needed <= signs


def _includes(search: sx.Subgroups, other: sx.Subgroups) -> bool:
    is_as_deep = (search.depth or math.inf) >= (other.depth or math.inf)
    return is_as_deep and search.support <= other.support and set(search.attributes) >= set(other.attributes)


def _is_looser(bound: Bound, other: Bound) -> bool:
    return bound != other and _is_as_strict(other, bound)


def _comparable(lines: Sequence[Line], old: Subject) -> list[Line]:
    plain = (own if own.is_judged_by_chance else _without_abs(own) for own in lines)
    return list(plain if old.rows.weighting else map(_in_whole_numbers, plain))


def _without_abs(line: Line) -> Line:
    """The line with `-0.1 <= x <= 0.1` for `abs(x) <= 0.1`."""
    match line.measures, line.bounds:
        case (sx.Call("abs", (inner,)),), (Bound("<" | "<=" as sign, value) as upper,):
            return replace(line, measures=(inner,), bounds=(Bound(sign.replace("<", ">"), -value), upper))
    return line


def _in_whole_numbers(line: Line) -> Line:
    """The line with `count(g) >= 30` for `count(g) > 29`, which is the same if rows have no weights."""
    is_count = all(isinstance(own, sx.Measure) and own.function == "count" for own in line.measures)
    is_estimate = line.confidence is not None or any(sx.contains(part, sx.Probable) for part in line.parts)
    if is_estimate or not is_count:
        return line

    def closed(bound: Bound) -> Bound:
        whole = {
            ">": Bound(">=", Fraction(math.floor(bound.value) + 1)),
            ">=": Bound(">=", Fraction(math.ceil(bound.value))),
            "<": Bound("<=", Fraction(math.ceil(bound.value) - 1)),
            "<=": Bound("<=", Fraction(math.floor(bound.value))),
        }
        return whole.get(bound.operator, bound)

    return replace(line, bounds=tuple(map(closed, line.bounds)))


def reading_of(subject: Subject) -> tuple[object, ...]:
    """All besides a line, and besides `optional`, that bears on its verdict."""
    loaded = subject.loaded
    rules = loaded.program.all(st.Rule)
    assumed = {loaded.formula(own.formula) for own in loaded.program.all(st.Assume)}
    data = replace(loaded.program.one(st.Data) or st.Data(), path=None, where=None, optional=())
    model = replace(loaded.program.one(st.Model) or st.Model(), path=None)
    return data, model, subject.where, loaded.decision, rules, assumed


def _pieces(line: Line) -> list[Line]:
    """Lines that together say what this one does, each with one bound and one family in each loop."""
    if line.is_judged_by_chance:
        return [line]
    choices = ([replace(loop, families=(own,)) for own in loop.families] for loop in line.loops)
    return [replace(line, loops=loops, bounds=(own,)) for loops in product(*choices) for own in line.bounds]


def _renamed(line: Line) -> Line:
    """The line with each loop's variable named for its place."""
    names: dict[sx.Node, sx.Node] = {
        sx.GroupVariable(loop.variable): sx.GroupVariable(f"{place}'")
        for place, loop in enumerate(line.loops)
    }
    return line.rewritten(names.get)


def _implies(line: Line, other: Line) -> bool:
    # More groups widen an interval and move an alarm, so only a plain line is stricter for them.
    is_plain = not line.is_judged_by_chance
    # An `if` also decides who a group's peers are.
    exempts_nobody = is_plain and line.condition is None and not line.compares_peers

    def shape(own: Line) -> tuple[object, ...]:
        parts = _renamed(own)
        return (
            parts.measures,
            len(parts.loops),
            None if exempts_nobody else parts.condition,
            parts.excuse if line.excuse else None,
            own.period,
            own.confidence,
            own.population,
        )

    def has_groups(own: sx.Loop, others: sx.Loop) -> bool:
        return own.families == others.families or (is_plain and set(own.families) >= set(others.families))

    return (
        shape(line) == shape(other)
        and all(map(has_groups, line.loops, other.loops))
        and all(any(_is_as_strict(a, b) for a in line.bounds) for b in other.bounds)
    )


def _is_as_strict(bound: Bound, other: Bound) -> bool:
    is_same_side = bound.operator[0] == other.operator[0] and bound.operator[0] in "<>"
    is_same_and_strict = bound.value == other.value and bound.operator in ("<", ">")
    return bound == other or (is_same_side and (is_same_and_strict or other.excess(bound.value) < 0))
