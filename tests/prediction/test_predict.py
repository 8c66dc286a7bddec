import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import check, people, refusal
from sklearn.linear_model import LogisticRegression

import fairlogic

RULES = """
1.0: score ^2
2.5: skill < 0.4 -> !score ^2
1.2: age < 25 & race == "y" -> !score ^2
0.4: age > 60 | sex == "F" -> score
"""


def scores(text, data):
    return fairlogic.parse(text).predict(data).frame["score"].to_list()


def test_scores_minimise_each_rows_cost():
    data, grid = people(60), np.linspace(0, 1, 10_001)
    for row, score in zip(
        data.itertuples(), scores(RULES + "3: skill & age > 30 -> score ^2", data), strict=True
    ):
        cost = (1 - grid) ** 2 + (
            2.5 * (row.skill < 0.4) + 1.2 * (row.age < 25 and row.race == "y")
        ) * grid**2
        cost += 0.4 * (row.age > 60 or row.sex == "F") * (1 - grid)
        cost += 3 * np.maximum(0, row.skill + (row.age > 30) - 1 - grid) ** 2
        assert score == pytest.approx(grid[cost.argmin()], abs=1e-4)


def test_one_row_gets_one_answer_whatever_the_batch_or_the_policy():
    data = people(12)
    policy = f"let label = absent == 1{RULES}require impact_ratio(g) >= 1 for g in sex"
    assert [scores(policy, data[row : row + 1])[0] for row in range(12)] == scores(RULES, data)


def test_a_tie_is_exactly_one_half():
    result = fairlogic.parse("0.3: score ^2\n0.1: !score ^2\n0.2: x > 0 -> !score ^2").predict(
        pl.DataFrame({"x": [1]})
    )
    assert result.frame.row(0)[1:3] == (0.5, 1)


def test_a_rule_does_not_ground_on_a_missing_value():
    assert scores(
        "1: score ^2\n3: x > 3 -> !score ^2\n1: !(x > 3) -> !score ^2", pl.DataFrame({"x": [5, 1, None]})
    ) == [0.25, 0.5, 1]


def test_arithmetic_and_hard_rules():
    text = "1: score = 0.1 * x + 0.2 ^2\nx > 6 -> score <= 0.5 .\nx == 0 -> !score ."
    assert scores(text, pd.DataFrame({"x": [0, 3, 7]})) == [0, 0.5, 0.5]


def test_the_rules_that_weighed_most_come_first():
    frame = (
        fairlogic.parse(RULES)
        .predict(pd.DataFrame({"skill": [0.1], "age": [20], "race": ["y"], "sex": ["M"]}))
        .frame
    )
    assert frame.rules[0] == '2.5: skill < 0.4 -> !score ^2; 1.2: age < 25 & race == "y" -> !score ^2'


def test_check_judges_what_predict_gives():
    data = people()
    rate = check(f"{RULES}report rate(decision)", data)["reports"][0]["results"][0]["value"]
    assert rate == fairlogic.parse(RULES).predict(data).frame.decision.mean()


def test_contradictory_rules_are_named():
    with pytest.raises(fairlogic.InfeasibleError) as caught:
        scores("age > 30 -> score .\nage > 99 -> score .\nage > 50 -> !score .", people())
    assert [rule.span.line for rule in caught.value.conflict] == [1, 3]


def test_a_number_is_a_truth_value_only_from_0_to_1():
    assert "row 1 has" in refusal(lambda: scores("1: age -> score", people()))


def test_an_input_column_named_score_is_kept():
    frame = fairlogic.parse("1: `score` > 5 -> score").predict(pd.DataFrame({"score": [9, 1]})).frame
    assert (frame.score_input.to_list(), frame.score.to_list()) == ([9, 1], [1, 0])


def test_a_refusal_gets_its_principal_reasons():
    rules = "1: !score ^2\n2: skill >= 0.5 & age < 60 -> score ^2\n3: debts > 2 -> !score ^2"
    data = pd.DataFrame({"skill": [0.9, 0.1, 0.9, None], "age": [30, 30, 70, 30], "debts": [0, 5, 0, 0]})
    reasons = fairlogic.parse(rules).predict(data).frame.reasons.fillna("").to_list()
    assert reasons == [
        "",
        "debts > 2; skill < 0.5",
        "age >= 60",
        "missing(skill)",
    ]
    assert fairlogic.parse(rules).predict(data[1:2]).frame.reasons[0].startswith("debts > 2; skill < 0.5")


@pytest.mark.parametrize("kind", ["rules", "model"])
def test_the_result_first_says_how_many_reasons_name_a_sensitive_attribute(kind):
    data = people().assign(sex=lambda own: (own.sex == "M").astype(int))
    rules = "1: score ^2\n3: skill < 0.3 -> !score ^2\n3: age < 40 & sex == 0 -> !score ^2"
    model = None
    if kind == "model":
        rules = "model favourable 1"
        model = LogisticRegression().fit(data[["sex", "skill"]], data.hired)
    result = fairlogic.parse(f"sensitive sex\n{rules}").predict(data, model)
    reasons = result.frame.reasons.dropna()
    first = result.to_dict()["warnings"][0]
    assert first["code"] == "sensitive_reasons"
    assert 0 < first["data"]["rows"] == reasons.str.contains("sex").sum() < len(reasons)
    assert not fairlogic.parse(f"sensitive race\n{rules}").predict(data, model).warnings


def test_a_replaced_file_keeps_its_mode(files):
    out = files({"o.csv": "old"}) / "o.csv"
    out.chmod(0o640)
    fairlogic.parse(RULES).predict(people(), out=out)
    assert (out.stat().st_mode & 0o777, len(pd.read_csv(out))) == (0o640, 400)
