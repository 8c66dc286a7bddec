from fractions import Fraction

import pandas as pd
import polars as pl
import pytest
from helpers import check, exact, people, refusal, requirement, selected, value

import fairlogic
from fairlogic.measures.counting import lines as counting

HIRED = "let decision = hired\n"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "report count(true)",
        "prefer 1: rate(decision) >= 0",
        "require impact_ratio(g) >= 0 for g in group if share(g) > 1",
        "require selection_rate(g) >= 0 for g in group, blank",
        'data "" where decision > 5\nrequire rate(decision) >= 0',
        'data "" where decision > 5\nrequire decision | !decision',
        "require selection_rate(g) >= 0 for g in {decision > 5, true}",
        "require selection_rate(g) >= 0 for g in group if mean(blank) > 0",
    ],
)
def test_checking_nothing_never_passes(text):
    assert check(text, selected(A=(1, 2), B=(1, 2)).assign(blank=None))["verdict"] == "inconclusive"


def test_a_preference_only_warns():
    result = check("require rate(decision) >= 0.5\nprefer 1: rate(decision) >= 0.9", selected(A=(1, 2)))
    assert result["verdict"] == "pass"
    assert [found["line"] for found in result["warnings"]] == [2]


def test_a_peer_with_no_value_does_not_hide_a_failure():
    data = selected(A=(9, 10), B=(1, 10), C=(1, 2)).astype({"decision": float})
    data.loc[data.group == "C", "decision"] = None
    assert requirement("require impact_ratio(g) >= 0.8 for g in group", data)["verdict"] == "fail"
    assert requirement('require impact_ratio(group == "A") >= 0.8', data)["verdict"] == "inconclusive"


def test_where_shows_what_it_leaves_out():
    data = pd.DataFrame({"days": [-40, -5, 5, None, 50]})
    result = check('data "" where abs(days) <= 30\nrequire days > -10', data)
    assert [result[key] for key in ("verdict", "rows", "rows_excluded", "rows_unknown")] == ["pass", 2, 2, 1]


def test_a_formula_is_unknown_only_when_its_missing_column_matters():
    data = pd.DataFrame({"a": [1, 1, 0, 0], "b": [None, 1, 0, 2]})
    assert value("rate(a == 1 | b == 1)", data) == 0.5
    assert value("rate(a == 1 | missing(b))", data) == 0.5
    assert value("mean(a / b)", data) == 0.5
    assert requirement("require a == 1 -> b == 1", data)["missing"] == 1


def test_a_formula_must_hold_in_every_row():
    line = requirement("require age < 30 -> !hired", people())
    assert line["verdict"] == "fail"
    assert line["results"][0]["value"] == 1 - people().eval("age < 30 & hired == 1").mean()


def test_decimals_are_exact():
    data = pd.DataFrame({"x": [0.1, 0.2, 0.6], "w": [0.1, 0.2, 0.7]})
    assert check("require mean(x) == 0.3", data)["verdict"] == "pass"
    assert check('data "" weight w\nrequire rate(x < 0.5) == 0.3', data)["verdict"] == "pass"


@pytest.mark.parametrize("bins", ["7", "[25, 40.5]"])
def test_each_printed_group_selects_the_rows_counted(bins):
    data = people().assign(**{"odd `name`\n": lambda d: d.race.map({"x": 'a"b', "y": "c\\", "z": "#\n"})})
    text = f"sensitive age bins {bins}\nlet able = skill > 0.5\n"
    families = "age, sex * age, able, `odd \\`name\\`\\n`"
    results = check(f"{text}report count(g) for g in {families}", data)["reports"][0]["results"]
    assert sum(result["rows"] for result in results) == 4 * len(data)
    for result in results:
        assert value(f"count({result['group']})", data, text) == result["rows"] == result["value"]


def test_equal_bins_span_the_range():
    data = pd.DataFrame({"age": [10, 19, 20, 30, 40]})
    assert exact(check("sensitive age bins 3\nreport count(g) for g in age", data)["reports"][0]) == {
        "age < 20": 2,
        "20 <= age < 30": 1,
        "age >= 30": 2,
    }


SIMPSON = pd.concat(
    [selected(A=(8, 10), B=(12, 30)).assign(dept="easy"), selected(A=(3, 30), B=(2, 10)).assign(dept="hard")]
)


@pytest.mark.parametrize(
    "line",
    [
        "impact_ratio(g) >= 0.6 for s in dept for g in group",
        "impact_ratio(g) >= 0.6 for g in group for s in dept",
        "impact_ratio(s & g) >= 0.6 for s in dept for g in group",
    ],
)
def test_parity_within_strata(line):
    assert check("require impact_ratio(g) >= 0.6 for g in group", SIMPSON)["verdict"] == "pass"
    ratios = exact(requirement(f"sensitive group\nrequire {line}", SIMPSON))
    assert sorted(ratios.values()) == [Fraction(1, 2), Fraction(1, 2), 1, 1]


def test_if_is_judged_within_each_stratum():
    line = requirement(
        "require impact_ratio(g) >= 0.6 for s in dept for g in group if share(g) > 0.5", SIMPSON
    )
    assert [found["group"] for found in line["excluded"]] == [
        'dept == "easy" & group == "A"',
        'dept == "hard" & group == "B"',
    ]


def test_if_can_name_a_group():
    data = selected(A=(1, 2), B=(1, 2), C=(0, 2))
    line = requirement('require impact_ratio(g) >= 0.8 for g in group if group != "C"', data)
    assert (line["verdict"], len(line["excluded"])) == ("pass", 1)


@pytest.mark.parametrize(
    "line",
    [
        "require impact_ratio(g) >= 0.9 for g in sex * race",
        "require impact_ratio(g) >= 0.9 for s in sex for g in race",
        "require 0.1 > 1 - impact_ratio(g & age > 30) for g in race",
        "require abs(parity_gap(g)) <= 0.001 for g in {age < 30, age >= 30}",
        'require impact_ratio(race == "y") >= 0.99',
    ],
)
def test_a_failing_line_is_printed_as_a_line_that_fails_alike(line):
    data = people()
    result = fairlogic.parse(HIRED + line).check(data)
    failed = [r["exact"] for r in result.to_dict()["requirements"][0]["results"] if r["verdict"] == "fail"]
    again = check(HIRED + str(result), data)["requirements"][1:]
    assert failed
    assert [found["results"][0]["exact"] for found in again] == failed
    assert "impact_ratio" not in "".join(found["source"] for found in again)


def test_a_measure_inside_a_formula():
    data = people()
    rate = value('selection_rate(sex == "F")', data, "let decision = skill > median(skill)")
    assert rate == (data.skill > data.skill.median())[data.sex == "F"].mean()


def test_names_are_your_own_then_columns_then_the_library():
    data = selected(A=(1, 2), B=(2, 2)).assign(gap=3, count=4, label="yes")
    assert value("mean(gap + count)", data) == 7
    assert value("mean(gap + `gap`)", data, "let gap = 10") == 13
    assert value('parity_gap(group == "A")', data, "let gap(a, b) = 0") == 0
    assert value("rate(label)", data, 'let label = label == "yes"') == 1


def test_mentions_finds_whole_words_in_any_case():
    data = pl.DataFrame({"^text$": ["A Gay man.", "gayety", "c++ (GAY)", None]})
    assert value('count(`^text$` mentions "gay")', data) == 2
    assert value('count(`^text$` mentions "c++")', data) == 1


def test_dates_compare_as_iso_text():
    data = pd.DataFrame({"day": pd.to_datetime(["2023-12-31", "2024-01-01", "2024-02-01"]).date})
    assert value('count(day >= "2024-01-01")', data) == 2


def test_near_twins_among_groups_are_one_group():
    result = check("report count(g) for g in group", selected(Male=(1, 3), male=(1, 2)))
    assert exact(result["reports"][0]) == {'group == "Male"': 5}


def test_too_many_groups_are_refused():
    assert "bins" in refusal(lambda: check("report count(g) for g in x", pl.DataFrame({"x": range(30_000)})))


def test_all_lines_share_one_pass(monkeypatch):
    passes, count_cube = [], counting.count_cube
    monkeypatch.setattr(counting, "count_cube", lambda *given: passes.append(1) or count_cube(*given))
    lines = "require impact_ratio(g) >= 0.8 for g in sex, race\nreport mean(age given g) for g in sex * race"
    check(HIRED + lines, people())
    assert len(passes) == 1
