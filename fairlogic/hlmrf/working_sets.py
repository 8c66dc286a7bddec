"""The coupling terms that ADMM iterates on. The multipliers of all others are 0."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairlogic.hlmrf import kernels
from fairlogic.hlmrf.problem import EQUAL, LINEAR, SQUARED, Problem
from fairlogic.hlmrf.unary import Unary
from fairlogic.runtime.arrays import Flags, Floats, Indices

# A variable that only exact rows touch still needs some penalty, as a share of its own weight.
_LEAST_PULL = 0.05


@dataclass(frozen=True, eq=False)
class WorkingSet:
    """Some coupling terms, in the form that the kernels take.

    `members` are the terms of `problem`. Its last ones, `exact`, are met within the step on z itself.
    """

    members: Indices
    problem: Problem
    terms: kernels.Terms
    inexact: kernels.Terms
    exact: kernels.Terms
    # ADMM's penalty on each variable and its step for each inexact multiplier, at step size 1.
    pull: Floats
    step: Floats


def working_set(
    whole: Problem, members: Indices, slacks: Floats, is_two_sided: Flags, unary: Unary
) -> WorkingSet:
    """The terms `members` of `whole`, ordered so that the constraints to be met exactly come last."""
    soft = members[~whole.is_hard[members]]
    hard = members[whole.is_hard[members]]
    is_exact = np.zeros(len(hard), bool)
    is_taken = np.zeros(whole.variables, bool)
    # Equations have the first claim to be exact, then the constraints that are most violated.
    order = np.lexsort((-slacks[hard], whole.kind[hard] != EQUAL))
    kernels.disjoint_rows(unary, _terms(whole.only(hard), is_two_sided[hard]), order, is_taken, is_exact)

    members = np.concatenate([soft, hard[~is_exact], hard[is_exact]])
    problem = whole.only(members)
    terms = _terms(problem, is_two_sided[members])
    inexact_count = len(members) - int(is_exact.sum())
    inexact = _part(terms, 0, inexact_count)

    pull = np.zeros(whole.variables)
    step = np.empty(inexact_count)
    stiffness = unary.stiffness.copy()
    kernels.step_sizes(inexact, problem.weight, stiffness, pull, step)
    least_pull = _LEAST_PULL * np.where(stiffness > 0, stiffness, stiffness.max() or 1)
    return WorkingSet(
        members=members,
        problem=problem,
        terms=terms,
        inexact=inexact,
        exact=_part(terms, inexact_count, len(members)),
        pull=np.maximum(pull, least_pull * is_taken),
        step=step,
    )


def _terms(problem: Problem, is_two_sided: Flags) -> kernels.Terms:
    """Each term by its conjugate, as in the table at the top of `kernels`."""
    ceiling = np.where(problem.kind == LINEAR, problem.weight, np.inf)
    return kernels.Terms(
        starts=problem.matrix.indptr.astype(np.uint32),
        variables=problem.matrix.indices.astype(np.uint32),
        coefficients=problem.matrix.data,
        offset=problem.offset,
        floor=np.where(is_two_sided, -ceiling, 0.0),
        ceiling=ceiling,
        softness=np.divide(0.5, problem.weight, out=np.zeros(problem.size), where=problem.kind == SQUARED),
    )


def _part(terms: kernels.Terms, first: int, last: int) -> kernels.Terms:
    """A view of the terms from `first` up to `last`."""
    return kernels.Terms(
        starts=terms.starts[first : last + 1],
        variables=terms.variables,
        coefficients=terms.coefficients,
        offset=terms.offset[first:last],
        floor=terms.floor[first:last],
        ceiling=terms.ceiling[first:last],
        softness=terms.softness[first:last],
    )
