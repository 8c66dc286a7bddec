"""The repair loop on a task whose rounds are scripted, and the step controller of `reweigh`."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from fairlogic.repair.augmentations import Augmentation
from fairlogic.repair.reweighing import secant_gain
from fairlogic.repair.search import RepairLoop
from fairlogic.repair.task import TrainingSet


def rows(count):
    return TrainingSet(pl.DataFrame({"x": np.zeros(count)}), np.zeros(count), np.ones(count))


def standing(shortfall, accuracy=0.9, model=None):
    verdict = "fail" if shortfall else "pass"
    return SimpleNamespace(model=model, accuracy=accuracy, verdict=verdict, ranking_key=shortfall)


class ScriptedTask:
    """A model is the size of its training set. Each round has the next shortfall, and maybe an accuracy."""

    def __init__(self, script):
        self.training_set = rows(10)
        self.loaded = SimpleNamespace(context=SimpleNamespace(seconds_left=1))
        self._script = iter(script)

    def train(self, training_set):
        return training_set.rows.height

    def judge(self, model):
        return standing(*np.atleast_1d(next(self._script)), model=model)


def adding(*counts, patience=9, **settings):
    return Augmentation(
        lambda task, base, best: (base + rows(count) for count in counts), patience, **settings
    )


def loop_over(script):
    return RepairLoop(ScriptedTask(script), standing(9, model=10), min_accuracy=0.8)


@pytest.mark.parametrize(
    ("script", "augmentation", "rounds", "model"),
    [
        pytest.param([5, 3, 4], adding(1, 2, 3), 3, 12, id="the best round is kept, not the last"),
        pytest.param([5, 5], adding(1, 2), 2, 11, id="a tie goes to the earlier round"),
        pytest.param([5, 0], adding(1, 2, 3, passes=2), 2, 12, id="a pass ends it"),
        pytest.param([(0, 0.79), (5, 0.8)], adding(1, 2), 2, 12, id="too much accuracy is lost"),
        pytest.param([9, 9], adding(1, 2, 3, patience=2, passes=2), 2, 10, id="patience runs out"),
        pytest.param([9, 5, 9, 4], adding(1, 2, 3, 4, patience=2), 4, 14, id="a gain renews patience"),
        pytest.param([], adding(0, 1), 0, 10, id="there is nothing to add"),
        pytest.param([5, 4], adding(1, passes=2), 2, 11, id="each pass starts from the given rows"),
        pytest.param([5, 4, 4], adding(1, passes=4, is_cumulative=True), 3, 12, id="or from the best rows"),
    ],
)
def test_which_round_wins(script, augmentation, rounds, model):
    loop = loop_over(script)
    loop.run("some", augmentation)
    assert (loop.rounds, loop.best.model) == (rounds, model)
    assert loop.methods == ([] if model == 10 else ["some"])


def test_only_methods_that_helped_are_named():
    loop = loop_over([5, 6, 4])
    for method in ("first", "second", "third"):
        loop.run(method, adding(1))
    assert loop.methods == ["first", "third"]


def test_an_augmentation_sees_the_best_model_so_far():
    seen = []

    def training_sets(task, base, best):
        for count in (1, 2, 3):
            seen.append(best().model)
            yield base + rows(count)

    loop_over([5, 6, 4]).run("some", Augmentation(training_sets, patience=9))
    assert seen == [10, 11, 11]


def test_when_the_time_is_up_the_round_in_hand_still_counts():
    task = ScriptedTask([5])
    task.loaded.context.seconds_left = 0
    loop = RepairLoop(task, standing(9), min_accuracy=0.8)
    loop.run("some", adding(1, 2, passes=2))
    assert (loop.rounds, loop.best.model) == (1, 11)


@pytest.mark.parametrize(
    "response",
    [
        pytest.param(lambda asked: 0.3 * asked, id="sluggish"),
        pytest.param(lambda asked: 2.5 * asked, id="overshooting"),
        pytest.param(lambda asked: 0.8 * max(asked - 3, 0), id="still at first"),
        pytest.param(lambda asked: 1.2 * np.tanh(asked / 2), id="saturating"),
    ],
)
def test_the_secant_steps_reach_an_aim_that_steps_of_gain_one_miss(response):
    def distance_left(next_gain):
        position, gain = 0.0, 1.0
        for _ in range(8):
            asked = (1 - response(position)) / gain
            moved = response(position + asked) - response(position)
            is_nearer = abs(1 - response(position + asked)) < abs(1 - response(position))
            gain = next_gain(gain, np.array([asked]), np.array([moved]), bool(moved), is_nearer)
            position += asked * is_nearer
        return abs(1 - response(position))

    assert distance_left(secant_gain) < 0.02 < distance_left(lambda *_: 1.0)


@pytest.mark.parametrize(
    ("gain", "moved", "has_turned", "is_nearer", "expected"),
    [
        (0.8, [0, 0], False, False, 0.4),
        (1, [2, 4], True, False, 3),
        (1, [0.64, 1.28], True, True, 0.8),
        (2, [50, 100], True, True, 3**0.5),
        (0.3, [-1, -2], True, True, 0.3),
    ],
)
def test_the_next_gain(gain, moved, has_turned, is_nearer, expected):
    assert secant_gain(gain, np.array([1, 2]), np.array(moved), has_turned, is_nearer) == pytest.approx(
        expected
    )
