"""ADMM against cvxpy, on problems written out here without any of the product's code."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from fairlogic.hlmrf.admm import find_mirrors
from fairlogic.hlmrf.problem import AT_MOST, EQUAL, LINEAR, SQUARED, Problem, SolverOptions
from fairlogic.hlmrf.solving import conflicting_lines, solve


def random_problem(seed, widest=4):
    """The hard terms all hold at one hidden point."""
    rng = np.random.default_rng(seed)
    variables = int(rng.integers(widest, 30))
    terms = int(rng.integers(variables, 6 * variables))
    matrix = np.zeros((terms, variables))
    for row in matrix:
        width = rng.integers(1, widest + 1)
        row[rng.choice(variables, width, replace=False)] = rng.choice([-2, -1, -1, -0.3, 0.5, 1, 1], width)
    shares = [[0.4, 0.45, 0.12, 0.03], [0.85, 0, 0.12, 0.03], [0, 1, 0, 0]][seed % 3]
    kind = rng.choice([LINEAR, SQUARED, AT_MOST, EQUAL], terms, p=shares).astype(np.int8)
    offset = -matrix @ rng.random(variables)
    offset += np.select(
        [kind == EQUAL, kind == AT_MOST], [0, -0.1 * rng.random(terms)], rng.normal(0, 0.5, terms)
    )
    weight = np.where(kind <= SQUARED, 10 ** rng.uniform(-2, 2, terms), 0)
    origin = np.arange(terms, dtype=np.int32)
    return Problem(
        sparse.csr_array(matrix), offset, weight, kind, origin, np.zeros(variables), np.ones(variables)
    )


def optimum(problem):
    z = cp.Variable(problem.variables)
    s = problem.matrix.toarray() @ z + problem.offset
    linear, squared, at_most, equal = ((problem.kind == kind).astype(float) for kind in range(4))
    cost = (problem.weight * linear) @ cp.pos(s) + (problem.weight * squared) @ cp.square(cp.pos(s))
    limits = [z >= 0, z <= 1, cp.multiply(at_most, s) <= 0, cp.multiply(equal, s) == 0]
    return cp.Problem(cp.Minimize(cost), limits).solve(cp.CLARABEL)


@pytest.mark.sampled(30)
@pytest.mark.parametrize("seed", range(90))
def test_admm_reaches_the_optimum(seed):
    problem = random_problem(seed, widest=1 if seed >= 75 else 4)
    solution = solve(problem, SolverOptions())
    assert solution.status == "optimal"
    assert problem.objective(solution.values) == pytest.approx(optimum(problem), abs=1e-4)
    assert problem.violation(solution.values) <= 1e-6


@pytest.mark.parametrize("seed", range(6))
def test_the_reference_solver_reaches_it_too(seed):
    problem = random_problem(seed)
    assert problem.objective(solve(problem, SolverOptions("cvxpy")).values) == pytest.approx(
        optimum(problem), abs=1e-4
    )


@pytest.mark.parametrize("excess", [1, 1e-4])
def test_infeasibility_is_proved_and_pinned_on_the_terms_at_fault(excess):
    # x <= y <= z <= x - excess, beside a harmless x + z <= 2.
    matrix = sparse.csr_array(np.array([[1.0, -1, 0], [1, 0, 1], [0, 1, -1], [-1, 0, 1]]))
    kinds, origins = np.full(4, AT_MOST, np.int8), np.arange(4, dtype=np.int32)
    problem = Problem(
        matrix, np.array([0, -2, 0, excess / 2]), np.zeros(4), kinds, origins, np.zeros(3), np.ones(3)
    )
    assert solve(problem, SolverOptions()).status == "infeasible"
    assert conflicting_lines(problem) == [0, 2, 3]


def test_too_few_iterations_are_not_called_optimal():
    assert solve(random_problem(0), SolverOptions(iterations=3)).status == "unfinished"


def test_threads_reach_the_same_optimum(monkeypatch):
    problem = random_problem(3)
    alone = solve(problem, SolverOptions())
    monkeypatch.setattr("fairlogic.hlmrf.epochs._WORK_PER_THREAD", 1)
    monkeypatch.setattr("fairlogic.hlmrf.epochs.available_threads", lambda: 3)
    assert solve(problem, SolverOptions()).values == pytest.approx(alone.values, abs=1e-6)


def with_mirror_images(problem, seed):
    """Each soft term gets its mirror image. A third of those differ in offset, and a third in weight."""
    images = problem.only(np.flatnonzero(~problem.is_hard))
    change = np.random.default_rng(seed).integers(3, size=images.size)
    return replace(
        problem,
        matrix=sparse.csr_array(sparse.vstack([problem.matrix, -images.matrix])),
        offset=np.concatenate([problem.offset, 0.1 * (change == 1) - images.offset]),
        weight=np.concatenate([problem.weight, images.weight * (1 + (change == 2))]),
        kind=np.concatenate([problem.kind, images.kind]),
        origin=np.arange(problem.size + images.size, dtype=np.int32),
    )


@pytest.mark.parametrize("seed", range(18))
def test_hinges_that_mirror_each_other_reach_the_optimum_and_start_warm(seed):
    problem = with_mirror_images(random_problem(seed), seed)
    assert len(find_mirrors(problem, np.ones(problem.size, bool)).first)
    solution = solve(problem, SolverOptions())
    assert solution.status == "optimal"
    assert problem.objective(solution.values) == pytest.approx(optimum(problem), abs=1e-4)
    assert (solution.duals[~problem.is_hard] >= 0).all()
    again = solve(problem, SolverOptions(), solution)
    assert again.iterations < solution.iterations
    assert problem.objective(again.values) == pytest.approx(optimum(problem), abs=1e-4)
