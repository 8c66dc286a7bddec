"""A test with many cases takes a fixed sample of them. With FAIRLOGIC_TESTS=all it takes every one."""

import os
import random
from itertools import combinations_with_replacement
from unittest import mock

TAKES_ALL = os.environ.get("FAIRLOGIC_TESTS") == "all"


def rounds(usual, every):
    """How many times a seeded test goes round."""
    return every if TAKES_ALL else usual


def without_effects(test):
    """For a test of `verify` that reads only its conditions: the largest effects are not sought."""
    skipping = mock.patch("fairlogic.verification.verifying._Verifier._find_effects", lambda self: None)
    return test if TAKES_ALL else skipping(test)


def sample_of(cases, size):
    """Cases that between them have as many of the values, and then of the pairs of values, as they can."""
    if TAKES_ALL or len(cases) <= size:
        return list(cases)
    left = {case: set(combinations_with_replacement(enumerate(case), 2)) for case in cases}
    order = random.Random(0).sample(list(left), len(left))
    chosen = set()
    seen = set()

    def novelty(case):
        new = left[case] - seen
        return sum(one == other for one, other in new), len(new), case not in chosen

    for _ in range(size):
        best = max(order, key=novelty)
        chosen.add(best)
        seen |= left[best]
    return [case for case in cases if case in chosen]
