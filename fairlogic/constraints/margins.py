"""How far inside a constraint to aim, so that it holds on new rows too.

Rows are drawn independently. If row i has the influence d_i on a constraint, and stands for k_i people, then

    error = √(Σ d_i² / k_i)

The margin is z such errors. On few rows that would close the band between two bounds, so it is capped by the
slack, which is the room that the constraint has when everyone is treated alike:

    margin = min(z·error, share·slack)
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fairlogic.runtime.arrays import Floats


def standard_errors(influences: Any, people: Floats) -> Floats:
    """The error of each constraint. `influences` is by constraint and row, dense or sparse."""
    return np.asarray(np.sqrt(influences**2 @ (1 / np.where(people > 0, people, np.inf))))


def slacks(slopes: Any, offsets: Floats | float, rate: float) -> Floats:
    """The room in each of slopes·x + offsets <= 0 when every x is `rate`.

    One whose slopes all have one sign compares nobody, so there x goes to the better of 0 and 1.
    """
    totals = slopes.sum(axis=-1)
    is_one_sided = np.isclose(np.abs(totals), abs(slopes).sum(axis=-1))
    return np.asarray(-(totals * np.where(is_one_sided, totals < 0, rate) + offsets))


def margins(errors: Floats, z: float, slack: Floats | float, share: Floats | float) -> Floats:
    """The margin of each constraint. One with no slack gets none."""
    return np.asarray(np.minimum(z * errors, share * np.maximum(slack, 0)))
