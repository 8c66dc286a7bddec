"""On few rows, the best of many literals is mostly the luckiest. A smoother label leaves less to luck."""

from __future__ import annotations

import warnings

import numpy as np

from fairlogic.learning.search.literals import Literals
from fairlogic.runtime.arrays import Floats

_INVERSE_RIDGE = 0.03
_SHARE_OF_ESTIMATE = 0.7


def smoothed_label(literals: Literals, label: Floats, mass: Floats) -> Floats:
    """The label, mixed with its chance by a strongly penalised logistic regression on all the literals."""
    from sklearn.linear_model import LogisticRegression

    if len(np.unique(label)) < 2:
        return label
    holds = np.column_stack([literals.holds(literal) for literal in range(len(literals.formulas))]).astype(
        np.float32
    )
    with warnings.catch_warnings(action="ignore"):
        model = LogisticRegression(C=_INVERSE_RIDGE).fit(holds, label, mass * len(mass))
    return np.asarray(
        _SHARE_OF_ESTIMATE * model.predict_proba(holds)[:, 1] + (1 - _SHARE_OF_ESTIMATE) * label
    )
