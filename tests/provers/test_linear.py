"""The linear prover against trying every input."""

import numpy as np
from small_forms import INPUTS, ROWS, breaking_pairs, random_linear

from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.forms.base import Obligation
from fairlogic.provers.base import CoverSoFar, CoverTask
from fairlogic.provers.linear.prover import LinearProver
from fairlogic.runtime.context import RunContext


def test_conditions_cover_the_rows_that_they_select_and_no_case():
    obligation = Obligation(changed=("s",))
    shares = []
    for seed in range(12):
        form = random_linear(seed)
        pairs = breaking_pairs(form, obligation)
        is_case = pairs.any(axis=0) | pairs.any(axis=1)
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
