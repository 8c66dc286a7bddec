"""Searches for the rule sets that answer one query, when its measure can be written onto a tape."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from fairlogic.measures.groups import Group
from fairlogic.measures.intervals.simultaneous import simultaneous_intervals
from fairlogic.measures.subgroup_queries import SubgroupQuery
from fairlogic.subgroups import tapes as tp
from fairlogic.subgroups.axes import DescribedSpace
from fairlogic.subgroups.lowering import Band, Lowering
from fairlogic.subgroups.multiple_testing import MultipleTesting, Population
from fairlogic.subgroups.searching import Searcher
from fairlogic.subgroups.space import RuleSet

# A float this near a bound, for its size, does not say on which side the exact value is.
_NEAR = 1e-9
_MAX_SUSPECTS = 6000
_UNFINISHED = "the search was not finished; allow it more `--seconds`, or limit its depth"
_CROWDED = "too many subgroups are near the bound to judge each"


class QuerySearch:
    """The search for one query. Afterwards `doubt` says why a group may have been overlooked, if one may."""

    def __init__(self, query: SubgroupQuery, described: DescribedSpace, searcher: Searcher, top: int) -> None:
        self._query = query
        self._described = described
        self._searcher = searcher
        self._top = top
        self._lowered = Lowering(query, described.space)
        self._tape = self._lowered.tape
        self._value = self._lowered.value
        populations = [
            Population(cells=np.frombuffer(cells, bool), is_contrast=tp.OUTSIDE in sides)
            for cells, sides in self._lowered.populations.items()
        ]
        self._testing = MultipleTesting(
            space=described.space,
            variance=query.cells.cube.variances(),
            populations=populations,
            alpha=query.alpha,
            seed=searcher.context.seed,
        )
        self.doubt: str | None = None

    def largest(self) -> list[Group]:
        """The groups with the largest gaps.

        These tend to be small. If none of them is significant, the most significant group is listed too.
        """
        rule_sets = self._best(self._tape.apply(tp.ABS, self._value), self._top) or self._any_rule_set()
        groups = self._groups(rule_sets)
        if self._top > 1 and groups and not any(map(self._is_significant, groups)):
            extra = list(filter(self._is_significant, self._groups(self._most_significant())))
            groups = groups[: self._top - len(extra)] + extra
        return groups

    def extreme(self) -> list[Group]:
        """The group with the highest or lowest value, and the one whose interval reaches furthest."""
        rule_sets = self._best(self._reach(Band.at(self._value)), 1)
        if self._lowered.is_open:
            rule_sets += self._best(self._reach(self._lowered.possible()), 1)
        if rule_sets:
            band = self._lowered.band(self._testing.alpha_of(rule_sets[0]))
            rule_sets += self._best_in_shallow_space(self._reach(band))
        return self._groups([*rule_sets, *self._undefined()] or self._any_rule_set())

    def for_claim(self) -> list[Group]:
        """The groups that come nearest to breaking the bounds and, hidden, all others that may break them."""
        query = self._query
        lowered = self._lowered
        tolerance = _NEAR * max(1, *(abs(float(bound.value)) for bound in query.bounds))
        excess = self._excess(Band.at(self._value))
        worst, is_proved = self._searcher.best(excess, self._top)
        worst_excess = self._searcher.score(excess, worst[0]) if worst else -math.inf
        is_on_values = not query.is_on_intervals and not lowered.is_open
        if is_on_values and worst_excess > tolerance:
            # One group that surely breaks the claim settles it.
            return self._groups(worst)

        if query.is_on_intervals:
            band = lowered.band(self._testing.least_alpha)
            worst += self._most_significant()
            # With the ends swapped, the excess is positive only if the whole interval breaks a bound.
            worst += self._best_in_shallow_space(
                lowered.excess(Band(low=band.high, high=band.low), query.bounds)
            )
            excess = self._excess(band)
        elif lowered.is_open:
            excess = self._excess(lowered.possible())
        surely_holds = is_on_values and is_proved and worst_excess <= -tolerance
        suspects = [] if surely_holds else self._suspects(excess, tolerance)
        shown = [*worst, *self._undefined()] or self._any_rule_set()
        hidden = self._groups([rules for rules in suspects if rules not in shown])
        return [*self._groups(shown), *(replace(group, is_shown=False) for group in hidden)]

    def _reach(self, band: Band) -> int:
        """A score that is highest where the band goes furthest in the direction of the query."""
        if self._query.aim == "max":
            return self._tape.scaled(band.high, 1)
        return self._tape.scaled(band.low, -1)

    def _excess(self, band: Band) -> tp.Objective:
        return self._lowered.objective(self._lowered.excess(band, self._query.bounds))

    def _suspects(self, excess: tp.Objective, tolerance: float) -> list[RuleSet]:
        """The rule sets that must be judged exactly, since they may break a bound."""
        suspects, is_complete = self._searcher.all_above(excess, -tolerance, _MAX_SUSPECTS)
        if not is_complete:
            self.doubt = _CROWDED if len(suspects) == _MAX_SUSPECTS else _UNFINISHED
        return suspects

    def _best(self, score: int, top: int, threshold: float = -math.inf) -> list[RuleSet]:
        rule_sets, is_proved = self._searcher.best(self._lowered.objective(score), top, threshold)
        if not is_proved:
            self.doubt = _UNFINISHED
        return rule_sets

    def _any_rule_set(self) -> list[RuleSet]:
        """One to show why the measure is undefined for all."""
        return self._best(self._tape.constant(0), 1)

    def _undefined(self) -> list[RuleSet]:
        """For each divisor, a rule set where it is 0."""
        rule_sets = []
        for divisor in self._lowered.divisors:
            nearness_to_zero = self._tape.scaled(self._tape.apply(tp.ABS, divisor), -1)
            rule_sets += self._best(nearness_to_zero, 1, -tp.TIE)
        return rule_sets

    def _most_significant(self) -> list[RuleSet]:
        return self._best_in_shallow_space(self._lowered.evidence())

    def _best_in_shallow_space(self, score: int) -> list[RuleSet]:
        space = self._testing.shallow_space
        if not space.depth:
            return []
        rule_sets, _ = Searcher(space, self._searcher.context).best(self._lowered.objective(score), 1)
        axes = self._testing.shallow_axes
        return [tuple((axes[axis], choice) for axis, choice in rules) for rules in rule_sets]

    def _is_significant(self, group: Group) -> bool:
        assert group.alpha is not None
        ((low, high),) = simultaneous_intervals([self._query.term(self._query.measure, group)], group.alpha())
        return low > 0 or high < 0

    def _groups(self, rule_sets: list[RuleSet]) -> list[Group]:
        """A group for each distinct rule set, with its share of the error rate."""
        return [
            replace(self._described.group(rules), alpha=partial(self._testing.alpha_of, rules))
            for rules in dict.fromkeys(rule_sets)
        ]
