"""The tree kernels against slow, obvious twins, on ensembles small enough to enumerate."""

from itertools import product

import numpy as np
import pytest
from small_forms import random_ensemble, tree_sum

from fairlogic.evaluation.proving.table import system_for
from fairlogic.forms.base import Obligation
from fairlogic.language import syntax as sx
from fairlogic.provers.trees import climbing
from fairlogic.provers.trees.box_learning import Task, learn
from fairlogic.provers.trees.factors import HIGH, LOW
from fairlogic.provers.trees.oracle import Oracle
from fairlogic.runtime.context import RunContext

OBLIGATION = Obligation(changed=("s",))
SEEDS = range(12)


def slow_sums(oracle, points, side):
    rows = oracle.inputs(points, side).iter_rows(named=True)
    return np.array([tree_sum(oracle.grid.ensemble, row) for row in rows])


def slow_heights(oracle, points):
    return np.minimum(slow_sums(oracle, points, HIGH), -slow_sums(oracle, points, LOW))


def random_oracle(seed):
    return Oracle(random_ensemble(seed), OBLIGATION, RunContext(), seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_sums_along_a_dimension_equal_one_walk_for_each_cell(seed):
    oracle = random_oracle(seed)
    (point,) = oracle.points_in(oracle.root, 1)
    for dimension, size in enumerate(np.diff(oracle.offsets)):
        moved = np.tile(point, (size, 1))
        moved[:, dimension] = np.arange(size)
        for side, sign in ((HIGH, 1), (LOW, -1)):
            climbing._sums_along(oracle._forest, oracle._scratch, point, side, dimension)
            assert np.array_equal(oracle._scratch.sums[side, :size], sign * slow_sums(oracle, moved, side))


@pytest.mark.parametrize("seed", SEEDS)
def test_climbing_and_pulling_give_only_counterexamples(seed):
    oracle = random_oracle(seed)
    root = oracle.root
    points, heights = oracle.falsify(root, oracle.points_in(root, 20), 20, oracle.band)
    counterexamples = points[heights > oracle.band]
    assert np.array_equal(heights[heights > oracle.band], slow_heights(oracle, counterexamples))
    targets = oracle.points_in(root, len(counterexamples))
    pulled = oracle.pulled(counterexamples, targets, oracle.band)
    assert (slow_heights(oracle, pulled) > 0).all()
    assert (abs(pulled - targets) <= abs(counterexamples - targets)).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_unsafe_boxes_hold_each_counterexample_once_and_nothing_else(seed):
    oracle = random_oracle(seed)
    points = np.array(list(product(*map(range, np.diff(oracle.offsets)))))
    is_counterexample = (slow_sums(oracle, points, HIGH) > 0) & (slow_sums(oracle, points, LOW) <= 0)
    answer = oracle.prove(oracle.root, 1e9, most_boxes=1000)
    is_in_box = oracle.allowed(answer.boxes)[:, oracle.offsets[:-1] + points].all(axis=2)
    assert np.array_equal(is_in_box.sum(axis=0), is_counterexample)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_value_is_proved_exactly_when_enumeration_finds_no_flip(seed):
    ensemble = random_ensemble(seed)
    for a in range(6):
        premise = sx.compare(sx.Column("a", backticks=False), "==", sx.number(a))
        obligation = Obligation((premise, sx.TRUE), changed=("s",))
        flips = any(
            len({tree_sum(ensemble, {"a": a, "b": b, "c": c, "s": s}) > 0 for s in "xy"}) == 2
            for b, c in product([0, 1, 2, 3, None], "pqr")
        )
        oracle = Oracle(ensemble, obligation, RunContext(), seed)
        answer = oracle.prove(oracle.root, 1e9)
        assert answer.status == ("refuted" if flips else "proved")
        if not flips:
            system_for(ensemble).checker(ensemble).check(obligation, answer.proof)


def slow_items(task, condition):
    items = 0
    for flags, is_ordered in zip(np.split(condition, task.offsets[1:-1]), task.is_ordered, strict=True):
        if is_ordered:
            items += (not flags[0]) + (not flags[-1])
        else:
            items += not flags.all()
    return items


@pytest.mark.parametrize("seed", SEEDS)
def test_a_learned_condition_has_its_weight_few_items_and_no_counterexample(seed):
    rng = np.random.default_rng(seed)
    offsets = np.array([0, 8, 14, 19])
    row_count = 60
    ranks = rng.integers(offsets[:-1], offsets[1:], size=(row_count + 4, 3)).T
    task = Task(
        ranks=np.ascontiguousarray(ranks, np.uint32),
        weights=rng.random(row_count),
        offsets=offsets,
        is_ordered=np.array([True, True, False]),
        has_missing=np.zeros(3, bool),
        most_items=3,
    )
    weight, condition = learn(task, np.ones(offsets[-1], bool), 20, 0.6, rng)
    is_inside = condition[ranks].all(axis=0)
    assert weight > 0
    assert weight == pytest.approx(task.weights[is_inside[:row_count]].sum())
    assert not is_inside[row_count:].any()
    assert slow_items(task, condition) <= task.most_items
