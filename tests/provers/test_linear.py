"""The linear prover against trying every input."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from small_forms import INPUTS, breaks, is_true, linear_sum, random_claim, random_linear

from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.forms.base import Obligation
from fairlogic.language import syntax as sx
from fairlogic.provers.base import CoverSoFar, CoverTask
from fairlogic.provers.linear.prover import LinearProver
from fairlogic.runtime.context import RunContext

ROWS = pl.DataFrame(INPUTS)


@pytest.mark.parametrize("seed", range(5))
def test_the_bounds_of_a_row_closely_hold_its_sum(seed):
    form = random_linear(seed)
    lower, upper = form.bounds(ROWS)
    sums = np.array([linear_sum(form, row) for row in INPUTS])
    assert (lower <= sums).all() and (sums <= upper).all()
    assert (upper - lower).max() < 1e-12


def test_a_true_claim_is_proved_and_a_false_one_has_a_counterexample():
    rng = np.random.default_rng(0)
    truths = Counter()
    for seed in range(80):
        form, (obligation, holds) = random_linear(seed), random_claim(rng)
        attempt = LinearProver(form, obligation, RunContext()).decide(5, RunContext())
        truth = is_true(form, obligation, holds)
        truths[truth] += 1
        assert (attempt.proof is not None) == truth, seed
        if not truth:
            points = [row for side in attempt.points for row in side.iter_rows(named=True)]
            assert any(holds(row) and breaks(form, obligation, row) for row in points), seed
    assert min(truths.values()) >= 15


def test_conditions_cover_the_rows_that_they_select_and_no_case():
    obligation = Obligation(sx.TRUE, changed=("s",))
    shares = []
    for seed in range(12):
        form = random_linear(seed)
        is_case = np.array([breaks(form, obligation, row) for row in INPUTS])
        task = CoverTask(
            rows=ROWS,
            weights=np.ones(len(INPUTS)),
            is_inside=np.ones(len(INPUTS), bool),
            is_case=is_case,
            top=10,
            max_length=None,
            effort=0.1,
            method="cover",
        )
        found = CoverSoFar()
        if is_case.any():
            LinearProver(form, obligation, RunContext()).cover(task, found, accept=lambda _: True)
            selected = [
                Table(TableSource(ROWS)).evaluate(own.formula).fill_null(False) for own in found.conditions
            ]
            assert [own.covers.tolist() for own in found.conditions] == [own.to_list() for own in selected]
            covered = np.any(selected, axis=0)
            assert not (covered & is_case).any()
            shares.append(covered.sum() / (~is_case).sum())
    assert len(shares) >= 4 and min(shares) > 0.7
