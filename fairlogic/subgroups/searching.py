"""The two questions put to a space, answered by counting all its rule sets or by branch and bound."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fairlogic.runtime.context import RunContext
from fairlogic.subgroups.cubes import Ranking, rank
from fairlogic.subgroups.redundancy import RedundancyFilter
from fairlogic.subgroups.space import RuleSet, SubgroupSpace
from fairlogic.subgroups.tapes import Objective

if TYPE_CHECKING:
    from fairlogic.subgroups.branch_and_bound import BranchAndBound

# Up to this many rule sets are simply counted.
COUNTABLE = 2_000_000
# Operations on words for a proof when no time limit is given, and for each later place in a top list.
_PROOF_WORK = 6e10
_WORK_PER_PLACE = 1.5e8


@dataclass
class Searcher:
    """Finds high-scoring rule sets by the method that suits the space. `searched` counts those looked at."""

    space: SubgroupSpace
    context: RunContext
    searched: int = 0

    def best(
        self, objective: Objective, top: int, threshold: float = -math.inf
    ) -> tuple[list[RuleSet], bool]:
        """The `top` rule sets above `threshold`, less near-duplicates; and whether the first is proved."""
        if self.space.cost > COUNTABLE:
            return self._best_by_branch_and_bound(objective, top, threshold)
        ranking = self._rank(objective, threshold)
        redundancy = RedundancyFilter(ranking.space.mass, objective.is_two_sided)
        return ranking.distinct(redundancy, top), ranking.is_finished

    def all_above(self, objective: Objective, threshold: float, limit: int) -> tuple[list[RuleSet], bool]:
        """Up to `limit` rule sets that score above `threshold`, and whether there is no other."""
        if self.space.cost > COUNTABLE:
            explored = self._branch_and_bound(objective).explore(threshold, self._proof_work, limit=limit)
            self.searched += explored.nodes
            return explored.rule_sets[:limit], explored.is_finished and len(explored.rule_sets) <= limit
        ranking = self._rank(objective, threshold)
        rule_sets = [ranking.rule_set(place) for place in range(min(limit, len(ranking.scores)))]
        return rule_sets, ranking.is_finished and len(ranking.scores) <= limit

    def score(self, objective: Objective, rules: RuleSet) -> float:
        """The score of one rule set, or -inf if it is undefined or the group is not admitted."""
        inside, known = np.array(self.space.truth(rules)) @ objective.channels
        return float(objective.values(inside[None], known)[0])

    def _rank(self, objective: Objective, threshold: float) -> Ranking:
        ranking = rank(self.space, objective, threshold, self.context)
        self.searched = max(self.searched, ranking.counted)
        return ranking

    def _best_by_branch_and_bound(
        self, objective: Objective, top: int, threshold: float
    ) -> tuple[list[RuleSet], bool]:
        """One search for each place in the list, which avoids the groups listed before it."""
        search = self._branch_and_bound(objective)
        redundancy = RedundancyFilter(search.space.mass, objective.is_two_sided)
        rule_sets: list[RuleSet] = []
        is_proved = False
        while len(rule_sets) < top:
            if rule_sets:
                explored = search.explore(threshold, _WORK_PER_PLACE, redundancy)
            else:
                explored = search.explore(threshold, self._proof_work, redundancy)
                is_proved = explored.is_finished
            self.searched += explored.nodes
            if not explored.rule_sets:
                break
            rule_sets += explored.rule_sets
            members, _ = search.space.truth(rule_sets[-1])
            redundancy.add(members)
        scores = {rules: self.score(objective, rules) for rules in rule_sets}
        return sorted(scores, key=lambda rules: -scores[rules]), is_proved

    def _branch_and_bound(self, objective: Objective) -> BranchAndBound:
        # Imported here, so that a small search needs no numba.
        from fairlogic.subgroups.branch_and_bound import BranchAndBound

        return BranchAndBound(self.space, objective, self.context)

    @property
    def _proof_work(self) -> float:
        return math.inf if self.context.is_timed else _PROOF_WORK
