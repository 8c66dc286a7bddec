"""The multipliers, against those of the linear program as scipy solves it."""

import numpy as np
import pytest
from scipy.optimize import linprog

from fairlogic.constraints.dual import Dual, multipliers_meeting

ROWS = 1000
LIMITS = np.array([0.05, 0.02, 0.3])


@pytest.fixture(params=range(3))
def dual(request):
    rng = np.random.default_rng(request.param)
    gains = rng.normal(size=ROWS)
    slopes = rng.normal(size=(ROWS, 3)) + 0.5 * gains[:, None] * [1, 1, -1]
    return Dual(gains, slopes, rng.dirichlet(np.full(ROWS, 5)))


def solved(dual, limits, is_equation=(False, False, False)):
    return dual.multipliers(limits, 0.005, np.zeros(3), np.array(is_equation))


def program(dual):
    return -dual.shares * dual.gains, dual.slopes.T * dual.shares


def test_inequalities(dual):
    exact = linprog(*program(dual), LIMITS, bounds=(0, 1))
    multipliers = solved(dual, LIMITS)
    assert multipliers == pytest.approx(-exact.ineqlin.marginals, abs=0.02)
    approval = dual.shares * (dual.gains > dual.slopes @ multipliers)
    assert approval @ dual.gains == pytest.approx(-exact.fun, abs=0.005)
    assert (approval @ dual.slopes <= LIMITS + 0.005).all()


def test_an_equation_may_have_a_negative_multiplier(dual):
    cost, matrix = program(dual)
    limits = np.array([0.05, 0.02, 0.1])
    exact = linprog(cost, matrix[:2], limits[:2], matrix[2:], limits[2:], bounds=(0, 1))
    multipliers = solved(dual, limits, is_equation=(False, False, True))
    assert multipliers == pytest.approx(-np.append(exact.ineqlin.marginals, exact.eqlin.marginals), abs=0.02)
    assert multipliers[2] < 0


def test_a_constraint_that_may_be_missed_at_a_penalty(dual):
    cost, matrix = program(dual)
    penalties = np.array([0.1, 3, 3])
    bounds = [(0, 1)] * ROWS + [(0, None)] * 3
    exact = linprog(np.append(cost, penalties), np.hstack([matrix, -np.eye(3)]), LIMITS, bounds=bounds)
    multipliers = multipliers_meeting(
        lambda own: matrix @ (dual.gains > dual.slopes @ own) - LIMITS, penalties
    )
    assert multipliers == pytest.approx(-exact.ineqlin.marginals, abs=0.02)
    assert multipliers[0] == pytest.approx(0.1)


def test_limits_that_cannot_be_met_give_finite_multipliers(dual):
    multipliers = solved(dual, np.array([-9.0, 9, 9]))
    assert 1 < multipliers[0] < 10
    assert not multipliers[1:].any()
