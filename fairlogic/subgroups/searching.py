"""The two questions put to a space, answered by counting all its rule sets or by branch and bound."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fairlogic.runtime.context import RunContext
from fairlogic.subgroups.cubes import rank
from fairlogic.subgroups.redundancy import Likeness
from fairlogic.subgroups.space import RuleSet, Space
from fairlogic.subgroups.tapes import Objective

# Up to this many rule sets are simply counted.
COUNTABLE = 2_000_000
# Operations on words for a proof when no time limit is given, and for each later place in a top list.
_WORK, _WORK_PER_PLACE = 6e10, 1.5e8


@dataclass
class Searcher:
    """`searched` adds up the rule sets that were counted; each answer says whether it is proved."""

    space: Space
    context: RunContext
    searched: int = 0

    def best(self, objective: Objective, top: int, bar: float = -math.inf) -> tuple[list[RuleSet], bool]:
        """The highest scores above `bar`, without near-duplicates. The proof is of the first."""
        if self.space.cost <= COUNTABLE:
            ranking = rank(self.space, objective, bar, self.context)
            self.searched = max(self.searched, ranking.counted)
            return ranking.distinct(
                Likeness(ranking.space.mass, objective.is_two_sided), top
            ), ranking.is_finished
        # Imported here, so that a small search needs no numba.
        from fairlogic.subgroups.branch_and_bound import Explorer

        explorer = Explorer(self.space, objective, self.context)
        likeness, found, is_proved = (
            Likeness(explorer.space.mass, objective.is_two_sided),
            list[RuleSet](),
            False,
        )
        while len(found) < top:
            explored = explorer.explore(bar, _WORK_PER_PLACE if found else self._work, likeness)
            self.searched += explored.nodes
            is_proved = is_proved if found else explored.is_finished
            if not explored.found:
                break
            found += explored.found
            likeness.add(explorer.space.truth(found[-1])[0])
        scores = {rules: self.score(objective, rules) for rules in found}
        return sorted(scores, key=lambda rules: -scores[rules]), is_proved

    def all_above(self, objective: Objective, bar: float, most: int) -> tuple[list[RuleSet], bool]:
        """Up to `most` of those that score above `bar`, and whether there is no other."""
        if self.space.cost <= COUNTABLE:
            ranking = rank(self.space, objective, bar, self.context)
            self.searched = max(self.searched, ranking.counted)
            found = list(map(ranking.rule_set, range(min(most, len(ranking.scores)))))
            return found, ranking.is_finished and len(ranking.scores) <= most
        from fairlogic.subgroups.branch_and_bound import Explorer

        explored = Explorer(self.space, objective, self.context).explore(bar, self._work, most=most)
        self.searched += explored.nodes
        return explored.found[:most], explored.is_finished and len(explored.found) <= most

    def score(self, objective: Objective, rules: RuleSet) -> float:
        inside, known = np.array(self.space.truth(rules)) @ objective.channels
        return float(objective.values(inside[None], known)[0])

    @property
    def _work(self) -> float:
        return math.inf if self.context.is_timed else _WORK
