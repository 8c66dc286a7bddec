"""Rows that a line loses to a blank keep it from a verdict if they are unlike the rest and could turn it."""

from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import check, refusal

import fairlogic

FOUR_FIFTHS = "require impact_ratio(g) >= 0.8 for g in sex"
PAY_GAP = 'require abs(1 - mean(pay given sex == "F") / mean(pay given sex == "M")) < 0.05'
EU = """let women = sex == "F"
let men = sex == "M"
let variable_pay = 0 * pay
let category = job
use "eu-pay-gap"
"""


def rows(columns, *counted):
    return pd.DataFrame([row for *row, count in counted for _ in range(count)], columns=columns.split())


def outcome(policy, table, **options):
    result = check(policy, table, **options)
    return result["verdict"], [doubt["code"] for doubt in result["doubts"]]


def even(each):
    return [(sex, won, each) for sex in "FM" for won in (0, 1)]


AGES = rows(
    "sex decision age",
    ("M", 1, 30, 50),
    ("M", 0, 30, 50),
    ("F", 1, 30, 10),
    ("F", 0, 30, 10),
    ("F", 0, None, 80),
)
LABELS = rows(
    "sex decision label",
    *(
        ("M", 1, 1, 25),
        ("M", 0, 0, 25),
        ("F", 1, 1, 5),
        ("F", 0, 0, 5),
        ("F", 0, None, 45),
        ("F", 1, None, 45),
    ),
)
JOBS = rows(
    "sex pay job", ("F", 100, "a", 20), ("M", 100, "a", 20), ("M", 200, None, 50), ("F", 100, None, 50)
)
HIDDEN = {
    "where": ("where age >= 18", FOUR_FIFTHS, AGES, "age"),
    "attribute": ("", FOUR_FIFTHS, rows("sex decision", *even(50), (None, 0, 800)), "sex"),
    "label": ("", 'sensitive sex\nuse "equalized-odds"', LABELS, "label"),
    "stratum": ("", EU, JOBS, "job"),
    "measure": ("", PAY_GAP, rows("sex pay", ("M", 100, 100), ("F", 100, 10), ("F", None, 90)), "pay"),
    "given": ("", 'require ratio(sex == "F" & age > 18, sex == "M" & age > 18) >= 0.8', AGES, "age"),
    "every row": ("where age >= 18", 'require sex == "F" -> decision', AGES.drop(range(110, 120)), "age"),
    "subgroups": (
        "where age >= 18",
        "sensitive sex\nrequire abs(parity_gap(g)) < 0.1 for g in subgroups(5%)",
        AGES,
        "age",
    ),
    "median": (
        "",
        PAY_GAP.replace("mean", "median"),
        rows("sex pay", ("M", 9, 90), ("F", 9, 9), ("F", None, 11)),
        "pay",
    ),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_blanks_that_hide_a_failure_are_a_doubt_until_the_policy_allows_them(name):
    options, policy, table, column = HIDDEN[name]
    result = check(f"data {options}\n{policy}", table)
    (doubt,) = result["doubts"]
    assert (result["verdict"], doubt["code"]) == ("inconclusive", "rows_left_out")
    assert doubt["data"] == {"columns": [column], "rows": table[column].isna().sum()}
    assert {own["verdict"] for own in result["requirements"][0]["results"]} == {"inconclusive"}
    pasted = doubt["hint"].rpartition("   ")[2]
    allowed = fairlogic.parse(f"data {pasted} {options}\n{policy}").check(table)
    assert allowed.verdict == "pass"
    assert f"{doubt['data']['rows']}" in str(allowed).splitlines()[0]
    stated = f"where !missing({column})" + options.replace("where", " &")
    assert outcome(f"data {stated}\n{policy}", table) == ("pass", [])


@pytest.mark.parametrize(
    "as_frame", [pl.from_pandas, lambda table: pytest.importorskip("duckdb").from_df(table)]
)
def test_the_rows_that_where_cannot_place_are_scored_by_the_model(as_frame):
    table = AGES.rename(columns={"decision": "merit"}).assign(sex=["M", "F"] * 100)
    policy = f"data where age >= 18\nmodel inputs merit\n{FOUR_FIFTHS}"
    result = check(policy, as_frame(table), model=lambda frame: np.array(frame["merit"]))
    assert "differs by decision" in result["doubts"][0]["message"]


def test_a_model_that_cannot_score_those_rows_leaves_their_decisions_unknown():
    def model(frame):
        assert frame.age.notna().all()
        return frame.merit

    table = AGES.rename(columns={"decision": "merit"})
    policy = f"data where age >= 18\nmodel inputs merit, age\n{FOUR_FIFTHS}"
    assert outcome(policy, table, model=model) == ("inconclusive", ["rows_left_out"])


@pytest.mark.parametrize("suffix", ["", " at 95%"])
def test_blanks_that_cannot_turn_the_verdict_stop_nothing(suffix):
    assert outcome(FOUR_FIFTHS + suffix, rows("sex decision", *even(1000), (None, 0, 40))) == ("pass", [])
    failing = rows("sex decision", *even(500), ("F", 0, 2000), (None, 1, 40))
    assert outcome(FOUR_FIFTHS + suffix, failing) == ("fail", [])


def test_blanks_that_are_like_the_rest_stop_nothing_up_to_a_fifth():
    assert outcome(FOUR_FIFTHS, rows("sex decision", *even(100), (None, 0, 50), (None, 1, 50))) == (
        "pass",
        [],
    )
    too_many = rows("sex decision", *even(100), (None, 0, 51), (None, 1, 51))
    assert outcome(FOUR_FIFTHS, too_many) == ("inconclusive", ["rows_left_out"])


def test_blanks_at_random_are_seldom_taken_for_more():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"sex": ["F", "M"] * 300, "pay": np.repeat(rng.normal(100, 10, 300), 2)})
    verdicts = [check(PAY_GAP, table.mask(rng.random(table.shape) < 0.05))["verdict"] for _ in range(40)]
    assert verdicts.count("pass") >= 36


def test_a_group_whose_name_was_lost_must_pass_as_a_group():
    table = rows("sex decision", *even(1000), (None, 0, 110), (None, 1, 10))
    assert outcome(FOUR_FIFTHS, table) == ("inconclusive", ["rows_left_out"])


def test_blanks_that_cancel_in_the_totals_are_still_seen():
    counted = [(*row[:2], 30, row[2]) for row in even(200)]
    table = rows("sex decision age", *counted, ("F", 0, None, 60), ("M", 1, None, 60))
    assert outcome(f"data where age > 18\n{FOUR_FIFTHS}", table) == ("inconclusive", ["rows_left_out"])


def test_blanks_among_the_low_paid_are_seen_by_their_pay():
    table = rows("sex pay", *((sex, pay, 100) for sex in "FM" for pay in (90, 110)), (None, 40, 19))
    assert outcome(PAY_GAP, table) == ("inconclusive", ["rows_left_out"])


def test_few_blanks_on_opposite_outcomes_of_two_groups_add_up():
    counted = [(*row[:2], "a", row[2]) for row in even(50)]
    lost = [("M", 1, None, 9), ("M", 0, None, 1), ("F", 1, None, 1), ("F", 0, None, 9)]
    policy = "require impact_ratio(g) >= 0.9 for j in job for g in sex"
    assert outcome(policy, rows("sex decision job", *counted, *lost)) == ("inconclusive", ["rows_left_out"])


def test_workers_who_are_in_neither_group_are_left_out_like_blanks():
    table = rows(
        "sex pay job", *((sex, pay, "a", 20) for sex in "FM" for pay in (99, 101)), ("X", 60, "a", 12)
    )
    (doubt,) = check(EU, table)["doubts"]
    assert outcome(f"{doubt['hint'].rpartition('   ')[2]}\n{EU}", table) == ("pass", [])


def test_a_failure_that_blanks_could_turn_is_inconclusive_too():
    table = rows("sex decision", *even(50), ("F", 0, 40), (None, 1, 40))
    assert outcome(FOUR_FIFTHS, table) == ("inconclusive", ["rows_left_out"])
    assert outcome(f"data optional sex\n{FOUR_FIFTHS}", table) == ("fail", [])


def test_optional_allows_only_the_columns_that_it_names():
    table = AGES.assign(note=None)
    policy = f"where age >= 18\n{FOUR_FIFTHS}"
    assert outcome(f"data optional note, sex {policy}", table)[0] == "inconclusive"
    assert "did you mean age" in refusal(lambda: check(f"data optional agee {policy}", table))


def test_an_optional_decision_leaves_its_row_out():
    table = rows("sex decision", *even(50), ("F", None, 100))
    assert outcome(FOUR_FIFTHS, table)[0] == "inconclusive"
    result = check(f"data optional decision\n{FOUR_FIFTHS}", table)
    assert (result["verdict"], result["requirements"][0]["missing"]) == ("pass", 100)


def test_labels_for_the_approved_alone_show_nothing_even_if_they_are_optional():
    table = rows("sex decision label", *((sex, 1, good, 50) for sex, good, _ in even(0)), ("F", 0, None, 300))
    policy = 'sensitive sex\nuse "equalized-odds"'
    assert "differs by decision" in check(policy, table)["requirements"][0]["reason"]
    assert outcome(f"data optional label\n{policy}", table) == ("inconclusive", ["same_decision"])


MEASURES = {
    'ratio(sex == "F", sex == "M")': lambda f, m: f.decision.mean() / m.decision.mean(),
    'count(decision & sex == "F")': lambda f, m: f.decision.sum(),
    'mean(pay given sex == "F")': lambda f, m: f.pay.mean(),
    'median(pay given sex == "F")': lambda f, m: f.pay.median(),
    'quantile(pay, 0.3 given sex == "M")': lambda f, m: m.pay.quantile(0.3),
    'odds_ratio(sex == "F", sex == "M")': lambda f, m: (
        f.decision.sum() * (1 - m.decision).sum() / ((1 - f.decision).sum() * m.decision.sum())
    ),
}


@pytest.mark.parametrize("measure", MEASURES)
def test_a_pass_holds_however_the_blanks_are_filled_in(measure):
    rng = np.random.default_rng(1)
    table = rows("sex decision", *even(3), (None, 0, 2), (None, 1, 4)).assign(pay=rng.integers(10, 99, 18))
    values = []
    for sexes in product("FM", repeat=6):
        filled = table.assign(sex=[*table.sex[:12], *sexes])
        values.append(MEASURES[measure](filled[filled.sex == "F"], filled[filled.sex == "M"]))
    low, high = min(values), max(values)
    assert check(f"require {measure} > {low + 1e-9}", table)["verdict"] != "pass"
    assert check(f"require {measure} < {high - 1e-9}", table)["verdict"] != "pass"
    room = 2 * (high - low)
    assert check(f"require {low - room} < {measure} < {high + room}", table)["verdict"] == "pass"
