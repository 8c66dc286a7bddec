"""Chooses the few subgroups that settle a line. They are found in floats, and then judged exactly."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.measures.groups import MAX_GROUPS, Group
from fairlogic.measures.intervals import simultaneous_intervals
from fairlogic.measures.subgroup_queries import SubgroupQuery, SubgroupsFound
from fairlogic.runtime.context import RunContext
from fairlogic.subgroups import tapes as tp
from fairlogic.subgroups.axes import Described, describe
from fairlogic.subgroups.lowering import Lowering, is_made_of_sums
from fairlogic.subgroups.multiple_testing import Chance, Population
from fairlogic.subgroups.redundancy import Likeness
from fairlogic.subgroups.searching import COUNTABLE, Searcher
from fairlogic.subgroups.space import RuleSet

# A float this near a bound, for its size, does not say on which side the exact value is.
_NEAR = 1e-9
_MOST_SUSPECTS = 6000
_UNFINISHED = "the search was not finished; allow it more `--seconds`, or limit its depth"


@dataclass(frozen=True)
class SubgroupFinder:
    context: RunContext = field(default_factory=RunContext)
    top: int = 10
    # For a family that states no depth and is too large to count.
    usual_depth: int | None = None

    def __call__(self, query: SubgroupQuery) -> SubgroupsFound:
        described = describe(query.family, query.cells)
        if not described.space.axes:
            return SubgroupsFound([], 0)
        if self.usual_depth and not query.family.depth and described.space.cost > COUNTABLE:
            described = describe(replace(query.family, depth=self.usual_depth), query.cells)
        space = described.space
        return replace(
            self._searched(query, described), depth=space.depth if space.depth < len(space.axes) else None
        )

    def _searched(self, query: SubgroupQuery, described: Described) -> SubgroupsFound:
        searcher, parts = Searcher(described.space, self.context), [query.measure, query.condition or sx.TRUE]
        # An interval of the best of many groups needs the interval of each.
        needs_all = query.is_on_intervals and sx.contains(query.measure, (sx.Peers, sx.Subgroups))
        if (
            query.aim == "all"
            or needs_all
            or not all(is_made_of_sums(part, query.variable) for part in parts)
        ):
            return self._listed(query, described, searcher)
        hunt = _Hunt(query, described, searcher, self)
        groups = (
            hunt.for_claim()
            if query.aim == "claim"
            else hunt.largest()
            if query.aim == "largest"
            else hunt.extreme()
        )
        if query.aim == "largest":
            groups = without_complements(groups)
        return SubgroupsFound(groups, searcher.searched, hunt.doubt)

    def _listed(self, query: SubgroupQuery, described: Described, searcher: Searcher) -> SubgroupsFound:
        tape = tp.Tape(described.space.mass)
        found, is_whole = searcher.all_above(
            tape.objective(tape.constant(1), tape.constant(1)), 0, MAX_GROUPS
        )
        if not is_whole:
            message = (
                f"this measure must be taken for each subgroup in turn, and there are over {MAX_GROUPS:,}"
            )
            raise error(message, query.family.span, "raise the support or limit the depth: subgroups(10%, 2)")
        groups = [_group(described, rules) for rules in found]
        if query.aim in ("claim", "largest"):
            groups = self._ranked(query, groups)
        return SubgroupsFound(groups, searcher.searched)

    def _ranked(self, query: SubgroupQuery, groups: list[Group]) -> list[Group]:
        values = {group: query.term(query.measure, group).value for group in groups if query.admits(group)}

        def urgency(group: Group) -> float:
            if (value := values[group]) is None:
                return -math.inf
            return max((bound.excess(value) for bound in query.bounds), default=abs(float(value)))

        likeness, shown = Likeness(query.cells.cube.weights(), is_two_sided=False), list[Group]()
        for group in sorted(values, key=urgency, reverse=True):
            if len(shown) < self.top and likeness.are_new(group.truth()[0][None])[0]:
                likeness.add(group.truth()[0])
                shown.append(group)
        shown = without_complements(shown) if query.aim == "largest" else shown
        return [*shown, *(replace(group, is_shown=False) for group in values if group not in shown)]


def without_complements(groups: list[Group]) -> list[Group]:
    """The groups, less each that is just the rest of an earlier one."""
    kept = []
    rests: set[bytes] = set()
    for group in groups:
        holds, is_known = group.truth()
        if holds.tobytes() not in rests:
            kept.append(group)
            rests.add((is_known & ~holds).tobytes())
    return kept


def _group(described: Described, rules: RuleSet) -> Group:
    truth = cache(partial(described.space.truth, rules))
    return Group(described.formula(rules), described.spelling(rules), truth)


class _Hunt:
    def __init__(
        self, query: SubgroupQuery, described: Described, searcher: Searcher, finder: SubgroupFinder
    ) -> None:
        self._query, self._described, self._searcher, self._top = query, described, searcher, finder.top
        self._lowered = Lowering(query, described.space)
        self._tape, self._value = self._lowered.tape, self._lowered.value
        populations = [
            Population(np.frombuffer(cells, bool), tp.OUTSIDE in sides)
            for cells, sides in self._lowered.populations.items()
        ]
        self._chance = Chance(
            described.space, query.cells.cube.variances(), populations, query.alpha, finder.context.seed
        )
        self.doubt: str | None = None

    def largest(self) -> list[Group]:
        """The largest gaps are in small groups. If all could be chance, the surest gap joins them."""
        found = self._best(self._tape.apply(tp.ABS, self._value), self._top) or self._any()
        groups = self._groups(found)
        if self._top > 1 and found and not any(map(self._is_sure, groups)):
            surest = [group for group in self._groups(self._surest()) if self._is_sure(group)]
            groups = groups[: self._top - len(surest)] + surest
        return groups

    def extreme(self) -> list[Group]:
        """The group with the highest or lowest value, and the one whose interval reaches furthest."""
        sign, side = (1, 1) if self._query.aim == "max" else (-1, 0)
        found = self._best(self._tape.scaled(self._value, sign), 1)
        if self._lowered.is_open:
            found += self._best(self._tape.scaled(self._lowered.possible()[side], sign), 1)
        if found:
            reach = self._tape.scaled(self._lowered.band(self._chance.alpha_of(found[0]))[side], sign)
            found += self._in_shallow_space(reach)
        return self._groups([*found, *self._undefined()] or self._any())

    def for_claim(self) -> list[Group]:
        query, lowered = self._query, self._lowered
        excess = lowered.objective(lowered.excess((self._value, self._value), query.bounds))
        near = _NEAR * max(1, *(abs(float(bound.value)) for bound in query.bounds))
        found, is_proved = self._searcher.best(excess, self._top)
        worst = self._searcher.score(excess, found[0]) if found else -math.inf
        if worst > near and not query.is_on_intervals and not lowered.is_open:
            return self._groups(found)
        suspects: list[RuleSet] = []
        is_on_bands = query.is_on_intervals or lowered.is_open
        if lowered.is_open and not query.is_on_intervals:
            low, high = lowered.possible()
            excess = lowered.objective(lowered.excess((low, high), query.bounds))
        if query.is_on_intervals:
            low, high = lowered.band(self._chance.least_alpha)
            found += self._surest() + self._in_shallow_space(lowered.excess((high, low), query.bounds))
            excess = lowered.objective(lowered.excess((low, high), query.bounds))
        if is_on_bands or not is_proved or worst > -near:
            suspects, is_whole = self._searcher.all_above(excess, -near, _MOST_SUSPECTS)
            if not is_whole:
                is_crowded = len(suspects) == _MOST_SUSPECTS
                self.doubt = (
                    "too many subgroups are near the bound to judge each" if is_crowded else _UNFINISHED
                )
        shown = [*found, *self._undefined()] or self._any()
        hidden = self._groups(list(dict.fromkeys(rules for rules in suspects if rules not in shown)))
        return [*self._groups(shown), *(replace(group, is_shown=False) for group in hidden)]

    def _best(self, score: int, top: int, bar: float = -math.inf) -> list[RuleSet]:
        found, is_proved = self._searcher.best(self._lowered.objective(score), top, bar)
        self.doubt = self.doubt if is_proved else _UNFINISHED
        return found

    def _any(self) -> list[RuleSet]:
        """One to show why the measure is undefined for all."""
        return self._best(self._tape.constant(0), 1)

    def _undefined(self) -> list[RuleSet]:
        """For each divisor, a group where it is 0."""
        sizes = (self._tape.scaled(self._tape.apply(tp.ABS, slot), -1) for slot in self._lowered.divisors)
        return [rules for size in sizes for rules in self._best(size, 1, -tp.TIE)]

    def _surest(self) -> list[RuleSet]:
        return self._in_shallow_space(self._lowered.evidence())

    def _in_shallow_space(self, score: int) -> list[RuleSet]:
        space, axes = self._chance.shallow
        if not space.depth:
            return []
        found, _ = Searcher(space, self._searcher.context).best(self._lowered.objective(score), 1)
        return [tuple((axes[axis], choice) for axis, choice in rules) for rules in found]

    def _is_sure(self, group: Group) -> bool:
        assert group.alpha is not None
        ((low, high),) = simultaneous_intervals([self._query.term(self._query.measure, group)], group.alpha())
        return low > 0 or high < 0

    def _groups(self, found: list[RuleSet]) -> list[Group]:
        return [
            replace(_group(self._described, rules), alpha=partial(self._chance.alpha_of, rules))
            for rules in dict.fromkeys(found)
        ]
