"""Copies of a counterexample with ordinary numbers, since one with an age of 1e10 convinces nobody."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from fairlogic.data.domains import Range
from fairlogic.evaluation.proving.model import ProofModel

# For each copy, by how many times the data's range a number may lie outside that range.
_REACHES = np.repeat([0, 1, 10, 100], 64)
_FAR = 11
_LEVELS = 9


def with_tamer(
    points: Sequence[pl.DataFrame], model: ProofModel, changed: Sequence[str]
) -> list[pl.DataFrame]:
    """Each input of some pairs, after copies of them near to the data if a number is far from it.

    The copies are only guesses, which the model has to confirm.
    """
    rng = np.random.default_rng(0)
    sources = rng.integers(max(points[0].height, 1), size=len(_REACHES) * bool(points[0].height))
    copies = [frame[sources] for frame in points]
    is_far = False
    for axis in model.form.axes if len(sources) else ():
        seen = model.domain.columns[axis.name]
        if axis.values is not None or math.isfinite(axis.high - axis.low) or not isinstance(seen, Range):
            continue
        span = seen.high - seen.low or 1.0
        usual = np.linspace(seen.low, seen.high, _LEVELS).round(
            0 if seen.integers else 2 - int(math.log10(span))
        )
        drawn = rng.choice(usual, len(sources))
        is_drawn = (rng.random(len(sources)) < 0.5) & (axis.name not in changed)
        for side, frame in enumerate(copies):
            numbers = frame[axis.name].to_numpy()
            is_far |= bool((np.abs(numbers - seen.low) > _FAR * span).any())
            near = numbers.clip(usual[0] - _REACHES * np.ptp(usual), usual[-1] + _REACHES * np.ptp(usual))
            near = np.where(is_drawn & ~np.isnan(numbers), drawn, near).round(10).clip(axis.low, axis.high)
            copies[side] = frame.with_columns(
                pl.Series(axis.name, near, nan_to_null=True).cast(frame[axis.name].dtype)
            )
    return [pl.concat(both) for both in zip(copies, points, strict=True)] if is_far else list(points)
