"""Columns of pandas' own types give groups."""

import dask.dataframe as dd
import pandas as pd
import pytest
from reading import outcome

AGES = pd.Series([20, 30, 50, 60, None])
DAYS = pd.to_datetime(pd.Series(["2024-01-05", "2024-01-31", "2024-04-01", "2024-04-02", None]))
COLUMNS = {
    "cut": (pd.cut(AGES, [0, 40, 80]), ["(0, 40]", "(40, 80]"]),
    "cut with labels": (pd.cut(AGES, [0, 40, 80], labels=["a", "b"]), ["a", "b"]),
    "qcut": (pd.qcut(AGES, 2), ["(19.999, 40.0]", "(40.0, 60.0]"]),
    "intervals": (pd.cut(AGES, [0, 40, 80]).astype("interval[float64]"), ["(0.0, 40.0]", "(40.0, 80.0]"]),
    "months": (DAYS.dt.to_period("M"), ["2024-01", "2024-04"]),
    "quarters as categories": (DAYS.dt.to_period("Q").astype("category"), ["2024Q1", "2024Q2"]),
}


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("held", [lambda rows: rows, lambda rows: dd.from_pandas(rows, 2)])
def test_intervals_and_periods_are_groups(kind, held):
    column, names = COLUMNS[kind]
    rows = pd.DataFrame({"band": column, "x": [1, 3, 5, 7, 100]})
    figures, _ = outcome("report mean(x given g) for g in band", held(rows))
    assert figures == [(f'band == "{names[0]}"', 2), (f'band == "{names[1]}"', 6)]
