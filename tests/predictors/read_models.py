"""Reads a model as its form, and compares the form's bounds with the model's own outputs."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fairlogic
from fairlogic.data.sources import MadeUpSource
from fairlogic.data.table import Table
from fairlogic.forms.base import Axis, Unreadable
from fairlogic.language import syntax as sx
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request
from fairlogic.predictors.reading.read_forms import read_trained

_RNG = np.random.default_rng(0)
NUMBERS = pd.DataFrame(_RNG.normal(size=(120, 3)), columns=["a", "b", "c"])
MIXED = NUMBERS.assign(c=_RNG.integers(4, size=120), job=_RNG.choice(["clerk", "cook", "nurse"], 120))
AMOUNTS = np.exp(NUMBERS.a / 2 - NUMBERS.b / 3)
LABELS = (AMOUNTS > 1).astype(int)


def read(model, gives="", rows=NUMBERS, blank=(), cut=None, **options):
    """The model under test and its reading. Columns that the model encodes are listed."""
    policy = fairlogic.parse(f"model inputs {', '.join(rows.columns)} {gives and 'gives ' + gives}")
    loaded = load_policy(policy._program, Request(rows, model, **options))
    tested = loaded.scorer.for_made_up_rows

    def axes_for(known):
        return [
            Axis(name, pl.Series(sorted({*known[name], *rows[name]}) + [None] * (name in blank)))
            if name in known
            else Axis(name, is_whole=rows[name].dtype.kind == "i", may_be_missing=name in blank)
            for name in rows.columns
        ]

    return tested, read_trained(tested, loaded.rows.table, axes_for, cut, True)


def refused_part(model, *arguments, **options):
    with pytest.raises(Unreadable) as caught:
        read(model, *arguments, **options)
    return str(caught.value)


def inputs_for(reading, sizes, count=200):
    """Random inputs, whose numbers are about as large as one of `sizes`, or else at their limit."""
    rng = np.random.default_rng(1)
    columns = {}
    for axis in reading.neutral.axes:
        if axis.values is not None:
            columns[axis.name] = axis.values.gather(rng.integers(len(axis.values), size=count))
            continue
        limit = reading.limits.get(axis.name, 1e30)
        numbers = (rng.normal(size=count) * rng.choice(sizes, count)).clip(-limit, limit)
        cells = pl.Series(numbers.round() if axis.is_whole else numbers)
        columns[axis.name] = cells.scatter(range(0, count, 7), None) if axis.may_be_missing else cells
    return pl.DataFrame(columns)


def check_reading(model, link, *arguments, width=2e-3, **options):
    """The model's outputs lie within the bounds, which are narrow for ordinary inputs."""
    tested, reading = read(model, *arguments, **options)
    response = reading.response
    assert response.link == link
    extremes = [1e-40, 1e-3, 10] if link == "log" else [0, 1e-40, 1e-3, 1e3, 1e9, 1e38]
    for sizes in (extremes, [1]):
        rows = inputs_for(reading, sizes)
        lower, upper = reading.neutral.bounds(rows)
        outputs = tested.outputs(Table(MadeUpSource(rows)))
        real = outputs[sx.Output("prediction" if response.is_regression else "score")].to_numpy()
        assert (response.values(lower, -1e-6) <= real).all()
        assert (real <= response.values(upper, 1e-6)).all()
        if not response.is_regression and "cut" not in options:
            decisions = outputs[sx.Output("decision")].to_numpy()
            assert decisions[lower > 0].all()
            assert not decisions[upper < 0].any()
    assert np.ptp(real) > 2 * width
    assert (upper - lower).max() <= width
    return reading
