"""Dates and timestamps compare as they do in pandas and Python, or the comparison is refused."""

import operator
from datetime import datetime

import pandas as pd
import pytest
from helpers import check, refusal, value
from reading import outcome, outcome_in_parts, small_parts

SIGNS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
TIMES = pd.Series(pd.date_range("2024-01-30", periods=24, freq="3h"))


def every_comparison(left, right):
    return "report " + ", ".join(f"count({left} {sign} {right})" for sign in SIGNS)


def counts(left, right, data):
    figures, _ = outcome(every_comparison(left, right), data)
    return [count for _, count in figures]


def expected_counts(left, right):
    return [compare(left, right).sum() for compare in SIGNS.values()]


@pytest.mark.parametrize("as_file", [False, True])
def test_columns_in_two_zones_compare_as_instants(as_file, files):
    utc = TIMES.dt.tz_localize("UTC")
    shifts = pd.to_timedelta([-2, 0, 0, 2, 7, 1] * 4, unit="h")
    rows = pd.DataFrame({"a": utc.dt.tz_convert("America/New_York"), "b": utc + shifts})
    files({"d.csv": rows.to_csv(index=False)})
    assert counts("a", "b", "d.csv" if as_file else rows) == expected_counts(rows.a, rows.b)


def test_every_spelling_of_an_instant_compares_as_in_python():
    texts = [
        "2024-01-31T20:00:00Z",
        "2024-01-31 15:00-05:00",
        "2024-02-01 01:30:00.000+0530",
        "2024-01-31 21:00:00.25+01",
        "1969-12-31 23:59:59.5Z",
        "9999-12-30 00:00:00Z",
    ]
    rows = pd.DataFrame([(a, b) for a in texts for b in texts], columns=["a", "b"])
    expected = [
        sum(compare(datetime.fromisoformat(a), datetime.fromisoformat(b)) for a, b in rows.to_numpy())
        for compare in SIGNS.values()
    ]
    assert counts("a", "b", rows) == expected


def test_a_nanosecond_counts():
    rows = pd.DataFrame({"a": TIMES.dt.as_unit("ns") + pd.Timedelta(1, "ns"), "b": TIMES})
    assert counts("a", "b", rows) == expected_counts(rows.a, rows.b)


@pytest.mark.parametrize(
    ("zone", "literal", "precision"),
    [
        ("America/New_York", "2024-01-31T17:00:00Z", "s"),
        ("America/New_York", "2024-01-31 22:30+05:30", "min"),
        (None, "2024-01-31 12:00:00.000", "us"),
        (None, "2024-01-31 00:00", "min"),
    ],
)
def test_a_written_time_compares_as_in_pandas(zone, literal, precision):
    times = pd.concat([TIMES, TIMES + pd.Timedelta("500ms"), TIMES + pd.Timedelta("20s")], ignore_index=True)
    rows = pd.DataFrame({"t": times.dt.tz_localize(zone)})
    expected = expected_counts(rows.t.dt.floor(precision), pd.Timestamp(literal))
    assert counts("t", f'"{literal}"', rows) == expected


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_column_of_dates_compares_by_whole_day(zone):
    rows = pd.DataFrame({"t": TIMES.dt.tz_localize(zone), "day": datetime(2024, 1, 31).date()})
    assert counts("t", "day", rows) == expected_counts(rows.t.dt.date, rows.day)


def test_made_up_inputs_do_not_guess_whether_a_date_is_midnight():
    rows = pd.DataFrame({"t": TIMES, "day": datetime(2024, 1, 31), "x": 1})
    policy = "require t > day -> decision over inputs"
    assert "made-up input" in refusal(lambda: check(policy, rows, model=lambda frame: frame.x > 0))


def test_one_late_time_makes_timestamps_of_every_part(files):
    rows = pd.DataFrame({"a": pd.date_range("2000-01-01", periods=12_000)})
    rows["b"] = rows.a + pd.Timedelta("1h")
    rows.loc[7000, "a"] += pd.Timedelta("1h")
    rows.to_parquet(files({}) / "d.parquet")
    figures, _ = outcome_in_parts(every_comparison("a", "b"), "d.parquet", 3000)
    assert [count for _, count in figures] == expected_counts(rows.a, rows.b)


@pytest.mark.parametrize("sign", ["<=", "!="])
@pytest.mark.parametrize(
    "literal",
    ["2024-02-31", "2024-31-01", "2024-1-31", "2024-01-31 9:00", "2024-01-31 11:00 PM", "2024-01-31 25:00"],
)
def test_an_odd_literal_is_refused_by_name(literal, sign):
    message = refusal(lambda: value(f'count(t {sign} "{literal}")', pd.DataFrame({"t": TIMES})))
    assert f'"{literal}" is not a date or a timestamp' in message


@pytest.mark.parametrize("formula", ["local < zoned", "zoned == local", 'local < "2024-01-31 12:00Z"'])
def test_a_time_with_a_zone_is_not_compared_with_one_without(formula):
    rows = pd.DataFrame({"local": TIMES, "zoned": TIMES.dt.tz_localize("UTC")})
    assert "which has a time zone" in refusal(lambda: value(f"count({formula})", rows))


@pytest.mark.parametrize("stray", ["unknown", "2024-02-31"])
@pytest.mark.parametrize("layout", ["%Y-%m-%d", "%d.%m.%Y"])
def test_the_cell_that_is_no_date_is_named(stray, layout, files):
    days = pd.date_range("2000-01-01", periods=6000).strftime(layout).tolist()
    days[5500] = stray
    files({"d.csv": "\n".join(["t", *days])})
    measure = 'count(t > "2001-01-31")'
    assert f'line 5502 of d.csv holds "{stray}"' in refusal(lambda: value(measure, "d.csv"))
    with small_parts(30_000):
        assert f'holds "{stray}"' in refusal(lambda: value(measure, "d.csv"))
    expected = (pd.to_datetime(days, format=layout, errors="coerce") > "2001-01-31").sum()
    assert value(measure, None, f'data "d.csv" missing "{stray}" where !missing(t)') == expected


def test_text_that_only_begins_like_a_date_is_still_text():
    rows = pd.DataFrame({"batch": ["2024-01-31 north", "2024-01-31", "other"]})
    for name in rows.batch:
        assert value(f'count(batch == "{name}")', rows) == 1
