"""Writes a line out into its cases: one for each choice of groups, with its measures as terms."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import islice

import numpy as np

from fairlogic.data.expressions import COMPARISONS
from fairlogic.data.rows import Rows
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Diagnostic, error, warning
from fairlogic.language.lines import Line
from fairlogic.language.printer import show
from fairlogic.measures.cube import Cube, Mask, Needs, count_cube
from fairlogic.measures.groups import Cells, Group
from fairlogic.measures.leaves import read_leaf
from fairlogic.measures.quests import Aim, Finder, Quest, Searched
from fairlogic.measures.terms import Constant, Leaf, Operation, Term, operate, why_undefined

MAX_CASES = 200_000
DEFAULT_CONFIDENCE = 0.95

_AIMS: dict[str, Aim] = {"min": "min", "max": "max"}
_Family = list[Group] | sx.Subgroups


@dataclass(frozen=True, eq=False)
class Case:
    """`is_chosen` is what the line's `if` says of these groups, or None if that is undefined."""

    groups: Mapping[str, Group]
    rows: int
    is_chosen: bool | None
    terms: tuple[Term, ...]
    # The share of these rows with the favourable decision, shown for a group that is left out.
    rate: Term | None = None

    @property
    def spelling(self) -> sx.Expr:
        return sx.all_of(group.spelling for group in self.groups.values())

    @property
    def formula(self) -> sx.Expr:
        return sx.all_of(group.formula for group in self.groups.values())


@dataclass(frozen=True, eq=False)
class Expansion:
    line: Line
    cases: list[Case]
    unknown_rows: int
    # Families that gave no group, and peers left out of a comparison for want of a value.
    gaps: list[str]
    warnings: list[Diagnostic]
    searches: Sequence[Searched] = ()


def expand_lines(
    lines: Sequence[Line], rows: Rows, decision: sx.Expr | None = None, finder: Finder | None = None
) -> list[Expansion]:
    """All the lines are counted together, in one pass over the rows."""
    settler = _Settler(rows)
    rates = [rate and settler.node(rate) for rate in (_shown_rate(line, decision) for line in lines)]
    lines = [line.rewritten(settler.settle) for line in lines]
    needs = [Needs.of([*line.parts, *filter(None, [rate])]) for line, rate in zip(lines, rates, strict=True)]
    whole = Needs({k: None for n in needs for k in n.keys}, {k: None for n in needs for k in n.numbers})
    cube = count_cube(rows, whole)
    return [
        _Expander(cube.only(own), line, finder).expand(rate, cube.only(Needs.of(line.parts)).unknown_rows)
        for line, rate, own in zip(lines, rates, needs, strict=True)
    ]


def settled(node: sx.Expr, rows: Rows) -> sx.Expr:
    """An expression about rows, with each measure inside it replaced by its value."""
    return _Settler(rows).in_rows(node)


def _compared_variable(node: sx.Node) -> str | None:
    return node.of.name if isinstance(node, sx.Peers) and isinstance(node.of, sx.GroupVariable) else None


def _shown_rate(line: Line, decision: sx.Expr | None) -> sx.Expr | None:
    """For a group that is left out: its scoring rate if the line is about that, else its selection rate."""
    for part in (part for measure in line.measures for part in sx.walk(measure)):
        match part:
            case sx.Measure("mean", sx.Compare((score, sx.Measure("median", other)), (">",))) if (
                score == other
            ):
                decision = part.of
    groups = sx.all_of(sx.GroupVariable(loop.variable) for loop in line.loops)
    return sx.Measure("mean", decision, groups) if decision and line.condition else None


@dataclass
class _Settler:
    """In `rate(score > median(score))` the median must be known before the rows are counted."""

    rows: Rows
    _values: dict[sx.Expr, sx.Expr] = field(default_factory=dict)

    def settle(self, part: sx.Node) -> sx.Node | None:
        if isinstance(part, sx.Measure):
            return replace(part, of=self.in_rows(part.of), given=self.in_rows(part.given))
        return self.in_rows(part) if isinstance(part, sx.Attribute | sx.Listed) else None

    def node(self, node: sx.N) -> sx.N:
        return sx.rewrite(node, self.settle)

    def in_rows(self, node: sx.Expr) -> sx.Expr:
        return sx.rewrite(
            node, lambda p: self._value(p) if isinstance(p, sx.Measure | sx.Comprehension) else None
        )

    def _value(self, measure: sx.Expr) -> sx.Expr:
        if measure not in self._values:
            if sx.free_groups(measure):
                raise error("a measure inside a formula about rows cannot depend on a group", measure.span)
            if sx.contains(measure, sx.Subgroups):
                raise error("a measure inside a formula about rows cannot search subgroups", measure.span)
            inner = self.node(measure)
            term = _Expander(count_cube(self.rows, Needs.of([inner]))).term(inner, _Choice())
            if term.value is None:
                raise error(f"`{show(measure)}` is undefined: {why_undefined(term)}", measure.span)
            self._values[measure] = sx.Number(term.value)
        return self._values[measure]


@dataclass(frozen=True, eq=False)
class _Choice:
    """The group that each variable stands for, with the family and the `if` that it came from."""

    groups: Mapping[str, Group] = field(default_factory=dict)
    origins: Mapping[str, tuple[_Family, sx.Expr | None]] = field(default_factory=dict)

    def of(self, variable: str, group: Group, family: _Family, condition: sx.Expr | None) -> _Choice:
        return _Choice({**self.groups, variable: group}, {**self.origins, variable: (family, condition)})

    def before_any_if(self) -> _Choice:
        return _Choice(self.groups, {name: (family, None) for name, (family, _) in self.origins.items()})


class _Expander:
    def __init__(self, cube: Cube, line: Line | None = None, finder: Finder | None = None) -> None:
        self._cells, self._line, self._finder = Cells(cube), line, finder
        # With their quests, since terms are remembered by the identity of their nodes.
        self._searches: list[tuple[Quest, Searched]] = []
        self._strata = line.strata if line else ()
        self._gaps: list[str] = []
        self._known: dict[tuple[object, ...], Term] = {}
        self._lists: dict[tuple[object, ...], list[Group]] = {}
        self._reads: dict[int, tuple[list[str], list[str]]] = {}

    def expand(self, rate: sx.Expr | None, unknown_rows: int) -> Expansion:
        assert self._line is not None
        line, cases = self._line, list[Case]()
        choices = list(islice(self._choices(line.loops, _Choice()), MAX_CASES + 1))
        if len(choices) > MAX_CASES:
            message = f"this line has more than {MAX_CASES:,} combinations of groups"
            raise error(message, line.statement.span, "use fewer `for`s, or put the values in bins")
        for choice in choices:
            is_chosen = self._holds(line.condition, choice.before_any_if())
            terms = tuple(self.term(measure, choice) for measure in line.measures) if is_chosen else ()
            shown = self.term(rate, choice) if rate and not is_chosen else None
            rows = self._cells.rows(self._inside(choice.groups.values()))
            cases.append(Case(choice.groups, rows, is_chosen, terms, shown))
        self._note_empty_families(line)
        searches = [searched for _, searched in self._searches]
        return Expansion(
            line, cases, unknown_rows, list(dict.fromkeys(self._gaps)), self._cells.warnings, searches
        )

    def _note_empty_families(self, line: Line) -> None:
        """In `for g in race, sex` one family with no rows must not hide behind the other."""
        for family in (family for loop in line.loops for family in loop.families):
            if isinstance(family, sx.Partition) and not self._cells.partition(family):
                self._gaps.append(f"`{show(family)}` has no known value in any row")
            elif isinstance(family, sx.Listed) and family.of_terms and not self._cells.listed(family, {}):
                self._gaps.append(f"no row has {show(family.spellings[0])}, or another of its terms")

    def _choices(self, loops: Sequence[sx.Loop], choice: _Choice) -> Iterator[_Choice]:
        if not loops:
            yield choice
            return
        condition = self._line.condition if self._line else None
        for family in loops[0].families:
            groups = self._line_groups(family, loops[0].variable, choice)
            origin = family if isinstance(family, sx.Subgroups) else groups
            for group in groups:
                chosen = choice.of(loops[0].variable, group, origin, condition)
                if self._is_in_strata(chosen):
                    yield from self._choices(loops[1:], chosen)

    def _line_groups(self, family: sx.Expr, variable: str, choice: _Choice) -> list[Group]:
        if not isinstance(family, sx.Subgroups) or self._line is None:
            return self._groups(family, choice)
        line = self._line
        return self._search(
            family, variable, line.measures[0], line.condition, "claim" if line.bounds else "largest", choice
        )

    def _search(
        self,
        family: sx.Subgroups,
        variable: str,
        measure: sx.Expr,
        condition: sx.Expr | None,
        aim: Aim,
        choice: _Choice,
    ) -> list[Group]:
        assert self._finder is not None and self._line is not None
        line, tests = self._line, list(sx.conjuncts(condition or sx.TRUE))
        if strata := [sx.GroupVariable(name) for name in self._strata if name in choice.groups]:
            size = sx.Measure("count", sx.all_of([sx.GroupVariable(variable), *strata]), sx.TRUE)
            tests.append(sx.compare(size, ">", sx.number(0)))

        def term(node: sx.Expr, group: Group) -> Term:
            chosen = choice.of(variable, group, family, condition)
            return self.term(node, chosen if node is measure else chosen.before_any_if())

        def admits(group: Group) -> bool:
            return self._holds(test, choice.of(variable, group, family, None).before_any_if()) is not False

        test = sx.all_of(tests)
        alpha = (1 - float(line.confidence or DEFAULT_CONFIDENCE)) / self._parts_of_alpha
        quest = Quest(
            family,
            self._cells,
            variable,
            measure,
            test,
            aim,
            term,
            admits,
            alpha,
            line.bounds,
            bool(line.confidence),
        )
        searched = self._finder(quest)
        self._searches.append((quest, searched))
        if searched.doubt or not (searched.groups or tests):
            self._gaps.append(
                searched.doubt
                or f"no subgroup has {float(100 * family.support):g}% of the rows on both sides"
            )
        return searched.groups

    @cached_property
    def _parts_of_alpha(self) -> int:
        """A search for each choice of the listed groups; and as much again if the line has others too."""
        loops = self._line.loops if self._line else ()
        listed = [loop for loop in loops if not sx.contains(loop, sx.Subgroups)]
        beside = sum(len(loop.families) - 1 for loop in loops[len(listed) :])
        return max(1, sum(1 for _ in self._choices(listed, _Choice()))) * (2 * beside or 1)

    def _inside(self, groups: Iterable[Group]) -> Mask:
        return reduce(
            np.logical_and, (group.truth()[0] for group in groups), self._cells.truth(sx.TRUE, {})[0]
        )

    def _is_in_strata(self, choice: _Choice) -> bool:
        """A group with no row in a stratum is not one of that stratum's groups."""
        strata = [choice.groups[name] for name in self._strata if name in choice.groups]
        if not strata or len(choice.groups) == 1:
            return True
        within = self._inside(strata)
        return all((within & group.truth()[0]).any() for group in choice.groups.values())

    def _groups(self, family: sx.Expr, choice: _Choice) -> list[Group]:
        if isinstance(family, sx.Partition):
            return self._cells.partition(family)
        if isinstance(family, sx.Listed):
            key = self._key(family, choice)
            if key not in self._lists:
                self._lists[key] = self._cells.listed(family, choice.groups)
            return self._lists[key]
        assert isinstance(family, sx.Peers)
        if not isinstance(family.of, sx.GroupVariable):
            return self._groups(family.of, choice)
        variable = family.of.name
        groups, condition = choice.origins[variable]
        if isinstance(groups, sx.Subgroups):
            raise error("a line cannot range over the peers of a subgroup", family.span or groups.span)
        others = [choice.of(variable, group, groups, None) for group in groups]
        return [
            other.groups[variable]
            for other in others
            if self._is_in_strata(other) and self._holds(condition, other.before_any_if()) is not False
        ]

    def _key(self, node: sx.Expr, choice: _Choice) -> tuple[object, ...]:
        """What `node`'s value depends on. The best of `peers(g)` is the same for every `g` of a family."""
        if id(node) not in self._reads:
            compared = {name for part in sx.walk(node) if (name := _compared_variable(part))}
            direct = sx.free_groups(sx.rewrite(node, lambda p: sx.TRUE if _compared_variable(p) else None))
            self._reads[id(node)] = sorted(direct), sorted(compared & sx.free_groups(node))
        direct_names, compared_names = self._reads[id(node)]
        key: list[object] = [id(node), *(choice.groups[name] for name in direct_names)]
        for name in compared_names:
            family, condition = choice.origins[name]
            context = {*self._strata, *(sx.free_groups(condition) if condition else ())} - {name}
            key += [id(family), condition is None, *(choice.groups.get(other) for other in sorted(context))]
        return tuple(key)

    def term(self, node: sx.Expr, choice: _Choice) -> Term:
        match node:
            case sx.Number(value):
                return Constant(value)
            case sx.Arithmetic(operator, left, right):
                return operate(operator, [self.term(left, choice), self.term(right, choice)])
            case sx.Call(function, operands) if function != "missing":
                return operate(function, [self.term(operand, choice) for operand in operands])
            case sx.Measure() | sx.Comprehension():
                key = self._key(node, choice)
                if key not in self._known:
                    self._known[key] = self._measured(node, choice)
                return self._known[key]
        raise error(f"`{show(node)}` is not a measure", node.span)

    def _measured(self, node: sx.Measure | sx.Comprehension, choice: _Choice) -> Leaf | Operation:
        if isinstance(node, sx.Measure):
            return read_leaf(node, choice.groups, self._cells)
        over_peers = isinstance(node.loop.families[0], sx.Peers)
        members: list[tuple[Group, Term]] = []
        for family in node.loop.families:
            origin, condition = self._ranged_over(node, family, choice)
            groups = origin
            if isinstance(groups, sx.Subgroups):
                aim = _AIMS.get(node.function, "all") if self._line and not self._line.confidence else "all"
                groups = self._search(groups, node.loop.variable, node.body, condition, aim, choice)
            for group in groups:
                inner = choice.of(node.loop.variable, group, origin, condition)
                is_chosen = self._is_in_strata(inner) and self._holds(condition, inner.before_any_if())
                if is_chosen is None:
                    self._gaps.append(f"the `if` is undefined for {show(group.spelling)}")
                elif is_chosen:
                    members.append((group, self.term(node.body, inner)))
        if over_peers and any(term.value is not None for _, term in members):
            # One peer with no value must not keep the others from failing.
            self._gaps += [
                f"{show(g.spelling)} has no value to compare" for g, term in members if term.value is None
            ]
            members = [(group, term) for group, term in members if term.value is not None]
        if over_peers and len(members) == 1 and not self._searches:
            self._cells.warnings.append(
                warning(f"{show(members[0][0].spelling)} is compared only with itself")
            )
        return operate(
            node.function, [term for _, term in members], [group for group, _ in members], over_peers
        )

    def _ranged_over(
        self, node: sx.Comprehension, family: sx.Expr, choice: _Choice
    ) -> tuple[_Family, sx.Expr | None]:
        """The peers of a subgroup are searched for, under the `if` of its own line too."""
        if variable := _compared_variable(family):
            origin, inherited = choice.origins[variable]
            if isinstance(origin, sx.Subgroups):
                own = {sx.GroupVariable(variable): sx.GroupVariable(node.loop.variable)}
                return origin, sx.all_of(
                    [sx.substitute(inherited or sx.TRUE, own), node.condition or sx.TRUE]
                )
        return family if isinstance(family, sx.Subgroups) else self._groups(family, choice), node.condition

    def _holds(self, node: sx.Expr | None, choice: _Choice) -> bool | None:
        match node:
            case None:
                return True
            case sx.Boolean(value):
                return value
            case sx.Not(operand):
                holds = self._holds(operand, choice)
                return None if holds is None else not holds
            case sx.Implies(body, head):
                return self._holds(sx.Or((sx.Not(body), head)), choice)
            case sx.And(operands) | sx.Or(operands):
                # `count(g & label) > 0 & true_positive_rate(g) > 0.1` is settled by its first half.
                decisive, answers = isinstance(node, sx.Or), [self._holds(part, choice) for part in operands]
                return decisive if decisive in answers else None if None in answers else not decisive
            case sx.Compare((left, right), (sign,)):
                sides = self.term(left, choice).value, self.term(right, choice).value
                return None if None in sides else bool(COMPARISONS[sign](*sides))
        raise error("`if` compares measures, as in share(g) >= 2%", node.span)
