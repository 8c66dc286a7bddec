"""The learner's kernels, each against a slow and obvious twin."""

import itertools

import numpy as np
import pytest
from scipy.optimize import minimize

from fairlogic.learning.search import scorecards
from fairlogic.learning.search.annealing import Annealer, CardRule, DecisionProblem, PointsCard
from fairlogic.learning.search.literals import Literals

FIRES = np.array([(1, 1, *bits) for bits in itertools.product([0, 1], repeat=3)], bool)
IS_FOR = np.array([1, 0, 1, 0, 1], bool)


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def test_patterns_group_the_rows_that_fire_alike(rng):
    bits = rng.integers(8, size=40).astype(np.uint32)
    cell = rng.integers(2, size=40)
    mass, wins = rng.random((2, 40))
    fires, masses, winnings, pattern_of = scorecards.group_patterns(bits, 3, cell, 2, mass, wins)
    assert len(fires) == len(set(bits))
    for row in range(40):
        assert list(fires[pattern_of[row]]) == [1, 1, *(bits[row] >> rule & 1 for rule in range(3))]
        alike = (bits == bits[row]) & (cell == cell[row])
        assert masses[pattern_of[row], cell[row]] == pytest.approx(mass[alike].sum())
        assert winnings[pattern_of[row], cell[row]] == pytest.approx(wins[alike].sum())


def test_histograms_add_up_the_chosen_rows(rng):
    codes = (rng.integers(3, size=(30, 2)) + np.array([0, 3])).astype(np.uint16)
    channels = rng.random((30, 4), np.float32)
    expected = [channels[::2][(codes[::2] == code).any(axis=1)].sum(axis=0) for code in range(6)]
    assert np.allclose(scorecards.histograms(codes, np.arange(0, 30, 2), channels, 6), expected)


def test_fitted_weights_give_the_planted_scores(rng):
    def scores(weights):
        return FIRES @ (weights * IS_FOR) / (FIRES @ weights)

    target = scores(rng.uniform(0.5, 2, 5))
    no_constraints = np.zeros((0, 8)), np.zeros(0), np.zeros(0)
    weights = scorecards.fit_weights(FIRES, IS_FOR, np.full(8, 1 / 8), target, *no_constraints)
    assert scores(weights) == pytest.approx(target, abs=0.005)


def test_fitted_margins_are_the_planted_log_odds(rng):
    signed = FIRES * np.where(IS_FOR, 1, -1)
    margins = signed @ rng.uniform(0.5, 1.5, 5)
    chance = 1 / (1 + np.exp(-margins))
    weights, _ = scorecards.fit_margins(FIRES, IS_FOR, chance, 1 - chance, 1e-4)
    assert signed @ weights == pytest.approx(margins, abs=0.01)


def test_joint_scores_are_the_nearest_that_close_a_gap(rng):
    scores = rng.uniform(0.3, 0.7, 4)
    fired_weight = rng.uniform(1, 2, 4)
    mass = rng.dirichlet(np.ones(8)).reshape(4, 2)
    slopes = np.array([[1, -1]]) / mass.sum(axis=0)
    expected = minimize(
        lambda z: (mass * fired_weight[:, None] * (z.reshape(4, 2) - scores[:, None]) ** 2).sum(),
        np.full(8, 0.5),
        constraints={"type": "ineq", "fun": lambda z: -(mass * slopes).ravel() @ z - 0.2},
        tol=1e-12,
    )
    joint = scorecards.joint_scores(scores, fired_weight, mass, slopes, np.array([0.2]), np.array([1e6]))
    assert joint.ravel() == pytest.approx(expected.x, abs=1e-3)


def test_annealing_comes_near_the_best_card_that_meets_a_constraint():
    rng = np.random.default_rng(0)
    cells = rng.integers(2, size=(600, 3))
    group = (rng.random(600) < 0.25 + 0.5 * cells[:, 0]).astype(np.int64)
    gain = (cells @ [2, 1, 1] + rng.normal(size=600) > 2) * 2 / 600 - 1 / 600
    mass = np.full(600, 1 / 600)
    slopes = np.array([[-1 / np.mean(group == 0), 1 / np.mean(group == 1)]])

    def value(accepted):
        return gain @ accepted - 3 * max(0, slopes[0, group] * mass @ accepted - 0.1)

    literals = Literals(
        [None] * 6, np.arange(6) // 2, np.eye(6, dtype=bool), np.uint16(cells + np.array([0, 2, 4]))
    )
    bound = np.array([-0.1]), np.array([3.0]), np.zeros(1)
    problem = DecisionProblem(literals, gain, mass, group, slopes, *bound, 3, 0.0, lambda line, support: 0.0)
    card = Annealer(problem, PointsCard([CardRule((), 0)] * 4, -1), seed=0).run(np.linspace(1, 0, 3000))
    totals = card.start + sum(
        points * np.all([*map(literals.holds, body)], axis=0) for body, points in card.lines if points
    )
    every_choice = (np.arange(256)[:, None] >> cells @ [1, 2, 4]) & 1
    assert value(totals >= 0) >= 0.9 * max(map(value, every_choice)) > value(np.ones(600))
