"""Every prover against trying every pair of inputs."""

from collections import Counter

import numpy as np
import pytest
from small_forms import INPUTS, MAKERS, ROWS, breaking_pairs, random_claim, sums_of

from fairlogic.evaluation.proving.table import system_for
from fairlogic.runtime.context import RunContext

FORMS = pytest.mark.parametrize("make", MAKERS)


@FORMS
def test_the_bounds_of_a_row_closely_hold_its_sum(make):
    for form in map(make, range(5)):
        lower, upper = form.bounds(ROWS)
        sums = sums_of(form)
        assert (lower <= sums).all() and (sums <= upper).all()
        assert (upper - lower).max() < 1e-3


@FORMS
def test_a_true_claim_is_proved_and_a_false_one_has_a_counterexample(make):
    rng = np.random.default_rng(0)
    truths = Counter()
    for seed in range(120):
        form, obligation = make(seed), random_claim(rng)
        system = system_for(form)
        attempt = system.prover(form, obligation, RunContext()).decide(5, RunContext())
        pairs = breaking_pairs(form, obligation)
        truths[pairs.any()] += 1
        assert (attempt.proof is None) == pairs.any(), seed
        if attempt.proof:
            system.checker(form).check(obligation, attempt.proof)
        else:
            first, second = ([INPUTS.index(row) for row in side.to_dicts()] for side in attempt.points)
            assert pairs[first, second].any(), seed
    assert min(truths.values()) >= 25
