"""Confirms that a model, as it was read, gives the model's own scores and decisions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fairlogic.data.table import Table
from fairlogic.evaluation.proving.model import ProofModel
from fairlogic.forms.base import Axis, Unreadable
from fairlogic.language import syntax as sx
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.scorers import ModelScorer
from fairlogic.predictors.reading.probing import LARGEST_TRIED
from fairlogic.runtime.arrays import Flags, Floats

# Rows times trees.
_MADE_UP_CELLS = 200_000
_REAL_CELLS = 1_000_000
_BLANK_SHARE = 0.25
# XGBoost's probabilities have 32 bits.
_SCORE_ROUNDING = 5e-7


def confirm_reading(reading: ProofModel, loaded: LoadedPolicy) -> None:
    """Compare on real rows, and on inputs at and just past the thresholds. Raises `Unreadable`."""
    rng = np.random.default_rng(0)
    breadth = max(reading.form.breadth, 1)
    table = loaded.rows.table
    count = min(table.height, max(2000, _REAL_CELLS // breadth))
    real = table.at(np.sort(rng.choice(table.height, count, replace=False)))
    names = list(reading.domain.columns)
    if isinstance(loaded.scorer, ModelScorer):
        _compare(reading, real.keeping(pl.Series(reading.has(real.columns(names), ()))), "real rows")
    count = int(np.clip(_MADE_UP_CELLS // breadth, 200, 2000))
    for inputs in _made_up(reading, real, count, rng):
        if (inputs := inputs.filter(reading.has(inputs, ()))).height:
            _compare(reading, loaded.require_scorer("a proof").asked(inputs), "inputs at its thresholds")


def _made_up(
    reading: ProofModel, real: Table, count: int, rng: np.random.Generator
) -> Iterator[pl.DataFrame]:
    """Inputs with reals, with whole numbers where the rows have those, and with blanks.

    Each kind is a batch of its own, since one fraction or blank changes the type that the model gets.
    """
    form = reading.form

    def near_cuts(axes: Sequence[Axis]) -> pl.DataFrame:
        return pl.DataFrame(
            {axis.name: _near_cuts(axis, form.cuts_on(at), real, count, rng) for at, axis in enumerate(axes)}
        )

    inputs = near_cuts(form.axes)
    yield inputs
    rounded = [
        axis for axis in form.axes if axis.values is None and real.column(axis.name).dtype.is_integer()
    ]
    if not all(axis.is_whole for axis in rounded):
        yield near_cuts([replace(axis, is_whole=True) if axis in rounded else axis for axis in form.axes])
    if names := reading.blanks.names:
        yield inputs.with_columns(
            inputs[name].set(pl.Series(rng.random(count) < _BLANK_SHARE), None) for name in names
        )


def check_covers_no_case(covers: Sequence[Flags], is_case: Flags, table: Table) -> None:
    """Raise an error if something was proved of a row for which the model itself shows the opposite."""
    for covered in covers:
        if len(rows := np.flatnonzero(covered & is_case)):
            problem = "is covered by a proof, and yet the model's decision for it changes; nothing is proved"
            raise table.error_in_row(int(rows[0]), problem, "`fairlogic search` tests the model itself")


def _compare(reading: ProofModel, answered: Table, where: str) -> None:
    if not answered.height:
        return
    lower, upper = reading.form.bounds(answered.columns(reading.domain.columns))
    is_wrong = np.zeros(answered.height, bool)
    if reading.cut_at_zero != sx.FALSE:
        is_above = answered.evaluate(reading.cut_at_zero).to_numpy() == reading.is_rising
        is_wrong = np.where(is_above, upper <= 0, lower > 0)
    for output, scale in reading.scales.items():
        given = answered.evaluate(output).to_numpy()
        values = 1 - given if scale.is_mirrored else given
        is_wrong |= ~(scale.response.values(lower, -_SCORE_ROUNDING) <= values)
        is_wrong |= ~(values <= scale.response.values(upper, _SCORE_ROUNDING))
    if is_wrong.any():
        raise Unreadable(f"this model: its parts, as read, do not give its own answers to {where}")


def _near_cuts(axis: Axis, cuts: Floats, real: Table, count: int, rng: np.random.Generator) -> pl.Series:
    """Random values of a column: half of them real ones, and half on either side of a cut."""
    if axis.values is not None:
        return axis.values.gather(rng.integers(max(1, axis.values.count()), size=count))
    cuts = np.append(cuts[np.abs(cuts) < LARGEST_TRIED], 0.0)
    if axis.is_whole:
        near = np.append(np.floor(cuts), np.floor(cuts) + 1)
    else:
        near = np.append(cuts, np.nextafter(cuts, np.inf))
    seen = real.column(axis.name).cast(pl.Float64).to_numpy() if real.height else near
    values = np.where(rng.random(count) < 0.5, rng.choice(near, count), rng.choice(seen, count))
    return pl.Series((np.floor(values) if axis.is_whole else values).clip(axis.low, axis.high)).fill_nan(None)
