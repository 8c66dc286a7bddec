"""The types and the shapes that frames have are read as their users mean them."""

from datetime import date, datetime
from decimal import Decimal

import dask.dataframe as dd
import duckdb
import pandas as pd
import pyarrow as pa
import pytest
from helpers import refusal, value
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


LATE = 'count(t >= "2024-02-01")'
TIMES = {
    "an offset of hours and minutes": pd.to_datetime(["2024-01-31T23:30+05:30", "2024-02-01T00:30+05:30"]),
    "two offsets": list(map(datetime.fromisoformat, ["2024-01-31T23:30-05:00", "2024-02-01T00:30+01:00"])),
}


@pytest.mark.parametrize("kind", TIMES)
def test_a_timestamp_keeps_its_own_day(kind):
    assert value(LATE, pd.DataFrame({"t": TIMES[kind]})) == 1


def test_a_date_beside_timestamps():
    rows = pd.DataFrame({"t": [date(2024, 1, 1), datetime(2024, 2, 1, 10)]})
    assert value('count(t >= "2024-02-01 09:00")', rows) == 1


def test_pandas_types_in_parquet_and_arrow(tmp_path):
    rows = pd.DataFrame(
        {
            "t": TIMES["an offset of hours and minutes"],
            "month": pd.period_range("2024-01", periods=2, freq="M"),
            "band": pd.interval_range(0, 2),
            "x": [1, 2],
        }
    )
    rows.to_parquet(tmp_path / "d.parquet")
    policy = f'report {LATE}, count(month == "2024-02"), count(band == "(0, 1]"), count(x == 1)'
    for data in (tmp_path / "d.parquet", pa.table(rows)):
        assert outcome(policy, data)[0] == [("true", 1)] * 4


@pytest.mark.parametrize("kind", ["date", "timestamp"])
def test_infinite_dates(kind):
    cells = "('infinity'), ('infinity'), ('-infinity'), ('2024-01-05')"
    assert (
        value(
            LATE,
            duckdb.sql(f"select t::{kind} as t from (values {cells}) rows(t)"),
            'let meant = t in {"0001-01-01", "9999-12-31"}',
        )
        == 2
    )


def test_long_decimal_ids_stay_apart():
    ids = pa.array([Decimal(10**17 + 1), Decimal(10**17 + 2)], pa.decimal128(38, 0))
    assert [count for _, count in outcome("report count(g) for g in x", pa.table({"x": ids}))[0]] == [1, 1]


def test_a_sparse_column():
    assert value("count(x == 1)", pd.DataFrame({"x": pd.arrays.SparseArray([0, 1, 1])})) == 2


def test_a_collation_merges_no_texts():
    database = duckdb.connect()
    database.sql("create table people(town text collate nocase)")
    database.sql("insert into people values ('Leon'), ('LEON'), ('LEON')")
    policy = 'report count(town == "Leon"), count(town == "LEON")'
    assert outcome(policy, database.table("people"))[0] == [("true", 1), ("true", 2)]


def test_a_name_that_two_columns_have():
    rows = pd.DataFrame([[1, 5, 2, 2], [3, 7, 4, 4]], columns=["a", "a", "b", "b"])
    table = pa.table([[1, 3], [5, 7], [2, 4], [2, 4]], names=list(rows))
    for data in (rows, table, duckdb.sql("select 2 a, 5 a, 3 b, 3 b")):
        assert value("mean(b)", data) == 3
        assert 'two columns are named "a"' in refusal(lambda data=data: value("mean(a)", data))


def test_a_named_index_is_a_column():
    rows = pd.DataFrame({"sex": ["F", "F", "M"], "site": [1, 2, 2], "x": [1, 3, 8]})
    policy = "report mean(x given g) for g in sex"
    for data in (rows.set_index(["sex", "site"]), dd.from_pandas(rows.set_index("sex"), 2)):
        assert outcome(policy, data) == outcome(policy, rows)
