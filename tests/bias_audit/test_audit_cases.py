"""Small inputs on which fairness tools go wrong."""

from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import check, exact, refusal, requirement, selected, value

FOUR_FIFTHS = "require impact_ratio(g) >= 0.8 for g in group"
A, B, C = (f'group == "{name}"' for name in "ABC")


def test_exactly_four_fifths_passes():
    line = requirement(FOUR_FIFTHS, selected(A=(3, 4), B=(3, 5)))
    assert (exact(line)[B], line["verdict"]) == (Fraction(4, 5), "pass")
    assert requirement(FOUR_FIFTHS.replace(">=", ">"), selected(A=(3, 4), B=(3, 5)))["verdict"] == "fail"


@pytest.mark.parametrize("kind", ["csv", "pandas", "polars"])
def test_a_group_named_na_is_a_group_and_no_group_is_unknown(kind, files):
    files({"d.csv": "group,decision\nA,1\nA,0\nNA,1\nNA,0\n,1\n,1\n"})
    groups = ["A", "A", "NA", "NA"]
    decisions = [1, 0, 1, 0, 1, 1]
    data = {
        "csv": "d.csv",
        "pandas": pd.DataFrame({"group": [*groups, np.nan, ""], "decision": decisions}),
        "polars": pl.DataFrame({"group": [*groups, None, ""], "decision": decisions}),
    }[kind]
    assert 'missing "NA"' in refusal(lambda: requirement(FOUR_FIFTHS, data))
    line = requirement(f'assume group in {{"A", "NA"}}\n{FOUR_FIFTHS}', data)
    assert (exact(line), line["missing"]) == ({A: 1, 'group == "NA"': 1}, 2)


def test_opposite_error_gaps_cancel_only_in_average_odds():
    data = pd.concat(
        [selected(A=(3, 4), B=(2, 4)).assign(label=1), selected(A=(1, 4), B=(2, 4)).assign(label=0)]
    )
    assert value(f"average_odds_gap({A})", data) == 0
    assert value(f"equalized_odds_gap({A})", data) == 0.25
    assert value(f"equalized_odds_sum({A})", data) == 0.5


def test_a_group_with_no_favourable_label_or_decision():
    data = selected(A=(2, 4), B=(0, 4)).assign(label=[1, 1, 1, 0, 0, 0, 0, 0])
    result = check(f"{FOUR_FIFTHS}\nrequire abs(equal_opportunity_gap(g)) <= 0.1 for g in group", data)
    ratio, opportunity = result["requirements"]
    assert (exact(ratio)[B], ratio["verdict"]) == (0, "fail")
    assert (exact(opportunity)[B], opportunity["verdict"]) == (None, "inconclusive")
    assert "has no rows" in opportunity["results"][1]["reason"]
    assert result["verdict"] == "fail"


def test_nobody_is_selected():
    data = selected(A=(0, 4), B=(0, 4))
    assert value(f"parity_gap({A})", data) == 0
    line = requirement(FOUR_FIFTHS, data)
    assert (exact(line), line["verdict"]) == ({A: None, B: None}, "inconclusive")
    spelled = data.assign(hired="no")
    assert value(f"parity_gap({A})", spelled, 'let decision = hired == "yes"') == 0


def test_rates_not_shares_of_the_winners():
    assert exact(requirement(FOUR_FIFTHS, selected(A=(6, 12), B=(1, 2)))) == {A: 1, B: 1}


def test_a_tiny_group_has_a_wide_interval():
    data = selected(A=(9, 18), B=(2, 2))
    rate = check("report selection_rate(g) for g in group", data)["reports"][0]["results"][1]
    assert rate["low"] <= 0.34
    assert rate["high"] == 1
    assert requirement(f"{FOUR_FIFTHS} at 95%", data)["verdict"] == "inconclusive"


def test_intersections_are_tuples():
    data = pd.DataFrame({"x": ["a", "a-b"], "y": ["b-c", "c"], "decision": [1, 0]})
    assert len(requirement("require impact_ratio(g) >= 0.8 for g in x * y", data)["results"]) == 2


def test_an_excluded_group_is_listed_and_is_no_reference():
    line = requirement(f"{FOUR_FIFTHS} if share(g) >= 2%", selected(A=(15, 30), B=(12, 30), C=(1, 1)))
    assert (exact(line), line["verdict"]) == ({A: 1, B: Fraction(4, 5)}, "pass")
    assert line["excluded"] == [{"group": C, "rows": 1, "rate": 1.0}]


def test_groups_are_not_pooled():
    line = requirement(FOUR_FIFTHS, selected(A=(5, 10), B=(1, 10), C=(9, 10)))
    assert min(exact(line).values()) == Fraction(1, 9)


def test_a_value_matches_in_any_case_but_not_with_a_slip():
    data = selected(A=(1, 2), B=(1, 2)).assign(hired=["yes", "no", "yes", "yes"])
    assert exact(requirement(f'let decision = hired == "Yes"\n{FOUR_FIFTHS}', data)) == {A: 0.5, B: 1}
    assert 'did you mean "yes"?' in refusal(
        lambda: check(f'let decision = hired == "Yess"\n{FOUR_FIFTHS}', data)
    )


@pytest.mark.parametrize(("weight", "problem"), [("", "missing"), ("-1", "negative")])
def test_a_bad_weight_names_its_row(weight, problem, files):
    files({"d.csv": f"group,decision,w\nA,1,1\n\nB,1,{weight}\n"})
    message = refusal(lambda: check(f'data "d.csv" weight w\n{FOUR_FIFTHS}'))
    assert f"d.csv:4: error: row 2 has a {problem} weight" in message
