"""The kernels of the branch and bound, each against a slow and obvious twin."""

import math
from itertools import product

import numpy as np
import pytest

from fairlogic.runtime.context import RunContext
from fairlogic.subgroups import bitsets
from fairlogic.subgroups import tapes as tp
from fairlogic.subgroups.branch_and_bound import BranchAndBound
from fairlogic.subgroups.redundancy import OVERLAP, RedundancyFilter
from fairlogic.subgroups.score_bounds import apply_operator
from fairlogic.subgroups.space import RANGE, SUBSET, TERM, AttributeAxis, SubgroupSpace

TWINS = {
    tp.ADD: lambda x, y: x + y,
    tp.SUBTRACT: lambda x, y: x - y,
    tp.MULTIPLY: lambda x, y: x * y,
    tp.DIVIDE: lambda x, y: x / y,
    tp.MIN: min,
    tp.MAX: max,
    tp.ABS: lambda x, _: abs(x),
    tp.ROOT: lambda x, _: math.sqrt(max(x, 0)),
}


def packed(members):
    return np.packbits(members, bitorder="little").view("<u8")


def test_sums_and_counts_over_bitsets():
    rng = np.random.default_rng(0)
    first, second = rng.random((2, 192)) < 0.4
    assert bitsets.count_common(packed(first), packed(second)) == (first & second).sum()
    sums = np.ones(2)
    by_cell = rng.random((192, 2))
    bitsets.add_up(packed(first), by_cell, sums)
    assert sums == pytest.approx(by_cell[first].sum(axis=0))
    by_word = rng.random((3, 2))
    bitsets.add_up(packed(first), by_word, sums)
    assert sums == pytest.approx(np.repeat(by_word, 64, axis=0)[first].sum(axis=0))


@pytest.mark.parametrize("operator", TWINS)
def test_an_interval_is_the_range_of_its_operator(operator):
    intervals = [(-3.0, -1.0), (-2.0, 1.0), (0.0, 2.0), (1.0, 4.0), (2.0, 2.0)]
    for left, right in product(intervals, repeat=2):
        interval = apply_operator(operator, left, right, False)
        if operator == tp.DIVIDE and right[0] <= 0 <= right[1]:
            assert np.isnan(interval).all()
        else:
            points = product(np.linspace(*left, 7), np.linspace(*right, 7))
            values = [TWINS[operator](x, y) for x, y in points]
            assert interval == pytest.approx((min(values), max(values)))


class Problem:
    """A small random space with an axis of each kind, scored by the gap in the rate of hits."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        lowest_level = -1 if seed % 2 else 0
        levels = rng.integers(lowest_level, 4, (3, 500))
        terms = np.array([[False, True, False, True], [False, False, True, True]])
        axes = (
            AttributeAxis(RANGE, levels[0], 4),
            AttributeAxis(SUBSET, levels[1], 4),
            AttributeAxis(TERM, levels[2], 4, terms),
        )
        self.mass = rng.integers(1, 4, 500).astype(float)
        self.hits = self.mass * (rng.random(500) < 0.5)
        self.space = SubgroupSpace(axes, self.mass, min_weight=50, depth=2 + seed // 2 % 2)

    def search(self):
        tape = tp.Tape(self.mass)
        floor = tape.constant(self.space.min_weight)
        rates = [
            tape.apply(tp.MEAN, tape.total(side, self.hits), tape.total(side, self.mass - self.hits), floor)
            for side in (tp.INSIDE, tp.OUTSIDE)
        ]
        objective = tape.objective(score=tape.apply(tp.SUBTRACT, *rates), admits=tape.constant(1))
        return BranchAndBound(self.space, objective, RunContext())

    def gap(self, rules):
        inside, known = self.space.truth(rules)
        sides = (inside, known & ~inside)
        if min(self.mass @ side for side in sides) < self.space.min_weight:
            return -math.inf
        rate_inside, rate_outside = (self.hits @ side / (self.mass @ side) for side in sides)
        return rate_inside - rate_outside

    def rule_sets(self):
        for combination in self.space.combinations():
            axes = [self.space.axes[index] for index in combination]
            for choices in product(*(map(axis.choice, range(axis.option_count)) for axis in axes)):
                yield tuple(zip(combination, choices, strict=True))

    def members(self, rules):
        return self.space.truth(rules)[0]


@pytest.mark.parametrize("seed", range(8))
def test_the_search_finds_the_best_rule_set(seed):
    problem = Problem(seed)
    explored = problem.search().explore(-math.inf, math.inf)
    assert explored.is_finished
    assert problem.gap(explored.rule_sets[0]) == pytest.approx(max(map(problem.gap, problem.rule_sets())))


@pytest.mark.parametrize("seed", range(8))
def test_the_search_finds_every_group_above_a_threshold(seed):
    problem = Problem(seed)
    threshold = 0.0314
    expected = [rules for rules in problem.rule_sets() if problem.gap(rules) > threshold]
    actual = problem.search().explore(threshold, math.inf, limit=1000).rule_sets
    assert expected
    assert {problem.members(rules).tobytes() for rules in actual} == {
        problem.members(rules).tobytes() for rules in expected
    }


@pytest.mark.parametrize("seed", range(8))
def test_the_search_skips_near_duplicates_of_a_listed_group(seed):
    problem = Problem(seed)
    best = max(problem.rule_sets(), key=problem.gap)
    listed = problem.members(best)

    def is_new(rules):
        members = problem.members(rules)
        return problem.mass @ (members & listed) <= OVERLAP * (problem.mass @ (members | listed))

    search = problem.search()
    redundancy = RedundancyFilter(search.space.mass, is_two_sided=False)
    redundancy.add(search.space.truth(best)[0])
    (second,) = search.explore(-math.inf, math.inf, redundancy).rule_sets
    assert problem.gap(second) == pytest.approx(max(map(problem.gap, filter(is_new, problem.rule_sets()))))
