"""A line passes or fails only if it would however its unknown outcomes turned out."""

import numpy as np
import pandas as pd
import pytest
from helpers import ADULT, ROOT, check, refusal, requirement, selected, value

import fairlogic

FOUR_FIFTHS = "\nrequire impact_ratio(g) >= 0.8 for g in sex"


def repeated(columns, *counted):
    return pd.DataFrame([row for *row, count in counted for _ in range(count)], columns=columns)


def lowest(line):
    return min(result["value"] for result in line["results"])


MARKED = repeated(["sex", "hired"], ("M", "X", 900), ("M", None, 100), ("F", "X", 100), ("F", None, 900))


def test_those_screened_out_were_refused_though_they_have_no_interview():
    rows = repeated(
        ["sex", "screened", "interview"],
        *(("M", "pass", 4, 900), ("M", "pass", 1, 900), ("M", "fail", None, 200)),
        *(("F", "pass", 4, 200), ("F", "pass", 1, 200), ("F", "fail", None, 1600)),
    )
    line = requirement(f'let decision = screened == "pass" & interview >= 3{FOUR_FIFTHS} at 95%', rows)
    assert (line["verdict"], lowest(line), line["missing"]) == ("fail", pytest.approx(2 / 9), 0)


def test_a_blank_decision_is_inconclusive_and_says_how_to_settle_it():
    line = requirement(f'let decision = hired == "X"{FOUR_FIFTHS}', MARKED)
    women = line["results"][0]
    assert (line["verdict"], women["rows"], women["group_rows"]) == ("inconclusive", 100, 1000)
    assert women["possible"] == [0.1, 1]
    assert women["low"] < 0.1
    assert "1,000 rows" in line["reason"] and "default(hired" in line["reason"]


@pytest.mark.parametrize("decision", ['default(hired == "X", false)', 'default(hired, "no") == "X"'])
def test_default_settles_it(decision):
    line = requirement(f"let decision = {decision}{FOUR_FIFTHS}", MARKED)
    assert (line["verdict"], lowest(line)) == ("fail", pytest.approx(1 / 9))


@pytest.mark.parametrize(("women", "verdict"), [(50, "pass"), (10, "fail"), (39, "inconclusive")])
@pytest.mark.parametrize("family", ["group", "subgroups(5%)"])
def test_a_few_blanks_matter_only_near_the_bound(women, verdict, family):
    rows = selected(M=(50, 100), F=(women, 100))
    rows.loc[198:, "decision"] = None
    line = f"sensitive group\nrequire impact_ratio(g) >= 0.8 for g in {family}"
    assert requirement(line, rows)["verdict"] == verdict


def test_a_report_warns_of_blank_decisions():
    result = check('let decision = hired == "X"\nreport selection_rate(g) for g in sex', MARKED)
    assert "unknown for 1,000 rows" in result["warnings"][0]["message"]


@pytest.mark.parametrize(("top", "verdict"), [(1, "pass"), (100, "inconclusive")])
def test_a_blank_score_is_bounded_only_if_scores_are_probabilities(top, verdict):
    rows = pd.DataFrame({"sex": ["F", "M"] * 100, "score": np.repeat(np.linspace(0, top, 100), 2)})
    rows.loc[100, "score"] = None
    assert requirement("require 0.8 <= relative_chance(g) for g in sex", rows)["verdict"] == verdict
    assert requirement("require scoring_ratio(g) >= 0.8 for g in sex", rows)["verdict"] == "pass"


def test_blank_scores_move_the_median_too():
    rows = pd.DataFrame({"sex": [*"FM" * 50, *"X" * 90], "score": [*range(100), *[None] * 90]})
    line = requirement('require scoring_rate(sex == "F") >= 0.4', rows)
    assert (line["verdict"], line["results"][0]["value"]) == ("inconclusive", 0.5)


@pytest.mark.parametrize(("age", "verdict"), [(15, "fail"), (30, "inconclusive")])
def test_a_claim_about_every_row(age, verdict):
    rows = repeated(["decision", "age", "lic"], (1, 30, "yes", 100), (0, 16, None, 9), (1, age, None, 50))
    assert requirement('require decision -> age >= 18 & lic == "yes"', rows)["verdict"] == verdict


@pytest.mark.parametrize(
    "group", ["race_1 == 3 | race_2 == 3", "race_1 == 3 | !missing(race_2) & race_2 == 3"]
)
def test_one_true_side_puts_a_row_in_the_group(group):
    rows = repeated(["race_1", "race_2", "decision"], (3, None, 0, 16), (3, 3, 1, 4), (1, 1, 1, 80))
    assert value(f"selection_rate({group})", rows) == 0.2


def test_those_with_no_sex_have_their_rate_shown_and_are_a_doubt():
    rows = repeated(["sex", "decision"], *((sex, won, 250) for sex in "FM" for won in (0, 1)), (None, 0, 800))
    result = check(FOUR_FIFTHS, rows)
    assert (result["requirements"][0]["missing"], result["requirements"][0]["missing_rate"]) == (800, 0)
    assert (result["verdict"], result["doubts"][0]["code"]) == ("inconclusive", "rows_left_out")
    report = "report selection_rate(g) for g in sex"
    assert [note["code"] for note in check(report, rows)["warnings"]] == ["unlike_rows"]
    rows.loc[rows.sex.isna(), "decision"] = [0, 1] * 400
    assert not check(report, rows)["warnings"]


def test_rules_warn_of_the_rows_on_which_they_cannot_ground():
    rows = pd.read_csv(ADULT, nrows=500)
    rows = rows[rows.capital_loss == 0].dropna().reset_index()
    rows.loc[:199, "capital_gain"] = None
    warnings = fairlogic.load(ROOT / "models" / "adult.fl").predict(rows).warnings
    assert any("cannot ground on 200 rows, for want of capital_gain" in found.message for found in warnings)


def test_a_rule_grounds_and_is_proved_where_one_side_of_an_or_is_true():
    rows = pd.DataFrame({"a": [5, 5, 0, 0], "b": [None, 0, 5, None]})
    rules = "2: (a > 1 | b > 1) -> score\n1: !score\n"
    assert fairlogic.parse(rules).predict(rows).frame.decision.tolist() == [1, 1, 1, 0]
    assert (
        requirement(f"{rules}require default(a > 1, false) -> decision over inputs", rows)["basis"]
        == "proved"
    )
    strict = "2: a > 1 & !missing(b) -> score\n2: b > 1 -> score\n1: !score\n"
    refuted = requirement(f"{strict}require a > 1 | b > 1 -> decision over inputs", rows)
    assert "missing(b)" in refuted["counterexample"]["input"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("default(hired, 0)", "is text, but its default is a number"),
        ('default(hired, "no") == "Xx"', 'did you mean "X"'),
        ("default(1, 2) > 1", "not a measure or a group"),
        ("default(hired)", "write default(x, value)"),
    ],
)
def test_a_wrong_default_is_an_error(formula, message):
    assert message in refusal(lambda: check(f"let decision = {formula}{FOUR_FIFTHS}", MARKED))


def test_a_result_that_is_no_pass_is_false():
    rows = selected(A=(5, 10), B=(1, 10))
    lines = ["require rate(decision) < 1", "require rate(decision) > 0.5", "report count(true)"]
    assert [bool(fairlogic.parse(line).check(rows)) for line in lines] == [True, False, False]
    assert fairlogic.parse(lines[2]).report(rows)


@pytest.mark.parametrize(
    "claim",
    [
        "mean(selection_rate(h) for h in s if count(decision & h) > 1) >= 0.5",
        "impact_ratio(g) >= 0.9 for g in s if count(decision & g) > 1",
    ],
)
def test_a_group_that_unknown_decisions_may_admit_gives_no_failure(claim):
    rows = pd.DataFrame({"s": list("aaaaabb"), "d": [1, 1, 0, 0, 0, 1, None]})
    assert requirement(f"let decision = d == 1\nrequire {claim}", rows)["verdict"] == "inconclusive"
