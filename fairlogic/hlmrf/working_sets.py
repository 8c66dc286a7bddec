"""The coupling terms that ADMM iterates on. The multipliers of all others are 0."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairlogic.hlmrf import kernels
from fairlogic.hlmrf.problem import EQUAL, LINEAR, SQUARED, Problem
from fairlogic.hlmrf.unary import Unary
from fairlogic.runtime.arrays import Floats, Indices

# A variable that only exact rows touch still needs some penalty, as a share of its own weight.
_LEAST_PULL = 0.05


@dataclass(frozen=True, eq=False)
class WorkingSet:
    """`members` are the terms of `problem`. Its last ones, `exact`, are met within the step on z itself."""

    members: Indices
    problem: Problem
    terms: kernels.Terms
    inexact: kernels.Terms
    exact: kernels.Terms
    # ADMM's penalty on each variable and its step for each inexact multiplier, at step size 1.
    pull: Floats
    step: Floats


def working_set(whole: Problem, members: Indices, slacks: Floats, unary: Unary) -> WorkingSet:
    hard = members[whole.is_hard[members]]
    is_exact, is_taken = np.zeros(len(hard), bool), np.zeros(whole.variables, bool)
    order = np.lexsort((-slacks[hard], whole.kind[hard] != EQUAL))
    kernels.disjoint_rows(unary, _terms(whole.only(hard)), order, is_taken, is_exact)
    members = np.concatenate([members[~whole.is_hard[members]], hard[~is_exact], hard[is_exact]])
    problem, split = whole.only(members), len(members) - int(is_exact.sum())
    terms = _terms(problem)
    inexact, exact = _part(terms, 0, split), _part(terms, split, len(members))
    pull, step, stiffness = np.zeros(whole.variables), np.empty(split), unary.stiffness.copy()
    kernels.step_sizes(inexact, problem.weight, stiffness, pull, step)
    least = _LEAST_PULL * np.where(stiffness > 0, stiffness, stiffness.max() or 1)
    return WorkingSet(members, problem, terms, inexact, exact, np.maximum(pull, least * is_taken), step)


def _terms(problem: Problem) -> kernels.Terms:
    return kernels.Terms(
        problem.matrix.indptr.astype(np.uint32),
        problem.matrix.indices.astype(np.uint32),
        problem.matrix.data,
        problem.offset,
        np.where(problem.kind == EQUAL, -np.inf, 0.0),
        np.where(problem.kind == LINEAR, problem.weight, np.inf),
        np.divide(0.5, problem.weight, out=np.zeros(problem.size), where=problem.kind == SQUARED),
    )


def _part(terms: kernels.Terms, first: int, last: int) -> kernels.Terms:
    starts, variables, coefficients, *by_term = terms
    return kernels.Terms(starts[first : last + 1], variables, coefficients, *(a[first:last] for a in by_term))
