"""Finds the hinges that mirror each other, as those of a weighted equation or of a symmetric relation do.

w·max(s, 0) + w·max(-s, 0) is w·|s|, and likewise with squares, so the solver needs one term for the two.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fairlogic.hlmrf.problem import Problem
from fairlogic.runtime.arrays import Flags, Indices


class Mirrors(NamedTuple):
    """Pairs of terms of one kind and weight, where the slack of `second` is minus that of `first`."""

    first: Indices
    second: Indices


def find_mirrors(problem: Problem, is_coupling: Flags) -> Mirrors:
    """Pairs among the soft coupling terms. No term is in two."""
    terms = np.flatnonzero(is_coupling & ~problem.is_hard)
    # At a random point, the slacks of a pair are opposite, and those of other terms hardly ever are.
    slacks = problem.slacks(np.random.default_rng(0).random(problem.variables))[terms]
    order = np.argsort(np.abs(slacks))
    slacks = slacks[order]
    starts = np.flatnonzero(slacks[:-1] == -slacks[1:])
    starts = starts[np.diff(starts, prepend=-2) > 1]
    # In the order of the terms, the solver reads its variables nearly in turn.
    partner = np.full(problem.size, -1)
    one, other = terms[order[starts]], terms[order[starts + 1]]
    partner[np.minimum(one, other)] = np.maximum(one, other)
    first = np.flatnonzero(partner >= 0)
    second = partner[first]

    total = problem.matrix[first] + problem.matrix[second]
    is_pair = np.diff(total.indptr) == 0
    is_pair &= problem.offset[first] == -problem.offset[second]
    is_pair &= problem.weight[first] == problem.weight[second]
    is_pair &= problem.kind[first] == problem.kind[second]
    return Mirrors(first[is_pair], second[is_pair])
