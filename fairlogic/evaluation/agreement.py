"""Confirms that a model, as it was read, gives the model's own scores and decisions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.predictors.ensembles.neutral import Axis, Ensemble, Unreadable
from fairlogic.predictors.ensembles.probing import LARGEST_TRIED
from fairlogic.runtime.arrays import Flags, Floats

if TYPE_CHECKING:
    from fairlogic.evaluation.proof_models import ProofModel

# Rows times trees.
_MADE_UP_CELLS = 200_000
_REAL_CELLS = 1_000_000
# XGBoost's probabilities have 32 bits.
_SCORE_ROUNDING = 5e-7


def confirm_reading(reading: ProofModel, loaded: LoadedPolicy) -> None:
    """Compare on real rows, and on inputs at and just past the thresholds. Raises `Unreadable`."""
    neutral = reading.neutral
    rng = np.random.default_rng(0)
    breadth = max(len(neutral.axes), len(neutral.roots) if isinstance(neutral, Ensemble) else 1)
    table = loaded.rows.table
    count = min(table.height, max(2000, _REAL_CELLS // breadth))
    real = table.at(np.sort(rng.choice(table.height, count, replace=False)))
    names = list(reading.domain.columns)
    if reading.scored_class is not None:
        _compare(reading, real.keeping(pl.Series(reading.has(real.columns(names), ()))), "real rows")
    count = int(np.clip(_MADE_UP_CELLS // breadth, 200, 2000))
    inputs = pl.DataFrame(
        {
            axis.name: _near_cuts(axis, neutral.cuts_on(position), real, count, rng)
            for position, axis in enumerate(neutral.axes)
        }
    )
    inputs = inputs.filter(pl.Series(reading.domain.allows(inputs)))
    if inputs.height:
        _compare(reading, loaded.require_scorer("a proof").asked(inputs), "inputs at its thresholds")


def check_covers_no_case(covers: Sequence[Flags], is_case: Flags, table: Table) -> None:
    """Raise an error if something was proved of a row for which the model itself shows the opposite."""
    for covered in covers:
        if len(rows := np.flatnonzero(covered & is_case)):
            problem = "is covered by a proof, and yet the model's decision for it changes; nothing is proved"
            raise table.error_in_row(int(rows[0]), problem, "`fairlogic search` tests the model itself")


def _compare(reading: ProofModel, answered: Table, where: str) -> None:
    if not answered.height:
        return
    lower, upper = reading.neutral.bounds(answered.columns(reading.domain.columns))
    is_second_class = answered.evaluate(reading.decision).to_numpy() == bool(reading.favourable)
    is_wrong = np.where(is_second_class, upper <= 0, lower > 0)
    if reading.scored_class is not None and reading.response.has_chances:
        score = answered.evaluate(sx.SCORE).to_numpy()
        chance = score if reading.scored_class else 1 - score
        is_wrong |= ~(reading.response.chances(lower, -_SCORE_ROUNDING) <= chance)
        is_wrong |= ~(chance <= reading.response.chances(upper, _SCORE_ROUNDING))
    if is_wrong.any():
        raise Unreadable(f"this model: its parts, as read, do not give its own answers to {where}")


def _near_cuts(axis: Axis, cuts: Floats, real: Table, count: int, rng: np.random.Generator) -> pl.Series:
    """Random values of a column: half of them real ones, and half on either side of a cut."""
    if axis.values is not None:
        return axis.values.gather(rng.integers(len(axis.values), size=count))
    cuts = np.append(cuts[np.abs(cuts) < LARGEST_TRIED], 0.0)
    if axis.is_whole:
        near = np.append(np.floor(cuts), np.floor(cuts) + 1)
    else:
        near = np.append(cuts, np.nextafter(cuts, np.inf))
    seen = real.column(axis.name).cast(pl.Float64).to_numpy() if real.height else near
    values = np.where(rng.random(count) < 0.5, rng.choice(near, count), rng.choice(seen, count))
    return pl.Series((np.floor(values) if axis.is_whole else values).clip(axis.low, axis.high)).fill_nan(None)
