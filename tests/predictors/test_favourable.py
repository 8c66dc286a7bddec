"""The favourable class is stated or follows from the label, and a decision may not oppose that label."""

import duckdb
import numpy as np
import pytest
from applicants import (
    FOUR_FIFTHS,
    applicants,
    audited_flips,
    audited_ratio,
    pasted,
    refused,
    scored,
    true_flips,
    true_ratio,
)
from helpers import check, refusal, requirement, value
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import fairlogic

INPUTS, _ = applicants(1000, sexes=(0, 1))
DEFAULTS = np.where(INPUTS.sex == 1, INPUTS.hours < 66, INPUTS.hours < 77).astype(int)
RISK = DecisionTreeClassifier(random_state=0).fit(INPUTS, DEFAULTS)
ROWS = INPUTS.assign(defaulted=DEFAULTS, status=np.where(DEFAULTS, "default", "repaid"), grade=DEFAULTS + 1)
RATIO = true_ratio(1 - DEFAULTS, ROWS.sex)
MODEL = "model inputs age, hours, sex"


class Fitted:
    """As a result of statsmodels: `predict` gives the probability of a 1."""

    def predict(self, rows):
        return RISK.predict_proba(rows)[:, 1] * 0.8 + 0.1


RISK_MODELS = {
    "estimator": RISK,
    "predict": RISK.predict,
    "predict_proba": RISK.predict_proba,
    "columns": lambda rows: RISK.predict_proba(rows),
    "one probability": Fitted(),
}


@pytest.mark.parametrize("model", RISK_MODELS.values(), ids=list(RISK_MODELS))
def test_a_risk_model_is_never_audited_upside_down(model):
    assert RATIO < 0.3 < 0.8 < true_ratio(DEFAULTS, ROWS.sex)
    for label in ("", 'status == "repaid"', "defaulted == 0 & hours > 0", "grade == 1"):
        policy = f"{MODEL}\nlet label = {label}" if label else MODEL
        assert "model favourable 0" in refusal(lambda policy=policy: audited_ratio(ROWS, model, policy))
    for settled in (" favourable 0", "\nlet label = defaulted == 0"):
        assert audited_ratio(ROWS, model, MODEL + settled) == pytest.approx(RATIO)


def test_no_output_is_written_for_a_class_that_nobody_stated():
    assert "favourable class" in refusal(lambda: scored(ROWS, RISK, ""))
    policy = "let decision = prediction != 1"
    assert "favourable class" in refusal(lambda: value("mean(score)", ROWS, policy, model=RISK))


def test_a_decision_that_names_a_class_states_it():
    model = LogisticRegression().fit(INPUTS, DEFAULTS)
    score = value("mean(score)", ROWS, "let decision = prediction == 0", model=model)
    assert score == pytest.approx(model.predict_proba(INPUTS)[:, 0].mean())


def test_a_functions_numbers_and_our_own_classifier_need_no_statement():
    assert audited_ratio(ROWS, lambda rows: 1 - rows.defaulted, "") == pytest.approx(RATIO)
    classifier = fairlogic.FairRuleClassifier(favourable=0, evaluations=10).fit(INPUTS, DEFAULTS)
    assert value("rate(decision)", ROWS, model=classifier) == (classifier.predict(INPUTS) == 0).mean()


@pytest.mark.sampled(2)
@pytest.mark.parametrize("classes", [(0, 1), ("bad", "good"), ("low", "mid", "top"), (0, 1, 2)], ids=str)
def test_a_question_about_flips_needs_no_favourable_class(classes):
    target = np.array(classes)[(INPUTS.hours + 15 * INPUTS.sex) * len(classes) // 95]
    model = DecisionTreeClassifier(random_state=0).fit(INPUTS, target)
    flips = true_flips(model.predict, INPUTS)
    assert audited_flips(INPUTS, model) == flips.sum() > 0
    policy = fairlogic.parse("sensitive sex")
    assert policy.search(INPUTS, model, queries=500).to_dict()["rate"]["value"] == flips.mean()
    blind = fairlogic.parse("require !depends_on(sex)")
    compared = blind.compare(INPUTS, models={"a": model, "b": model}, seconds=0)
    assert [one.checked.verdict for one in compared.models] == ["fail", "fail"]
    if len(classes) == 2:
        assert policy.verify(INPUTS, model, top=0).verdict == "fail"
        claim = "require hours < 20 -> !depends_on(sex) over inputs"
        assert requirement(claim, INPUTS, model=model)["basis"] == "proved"
        assert check(claim, INPUTS, model=model)["favourable"] == []


@pytest.mark.parametrize("source", [lambda rows: rows, duckdb.from_df], ids=["whole", "in parts"])
@pytest.mark.parametrize(
    ("policy", "model"),
    [
        ("let decision = score < 0.5", RISK),
        ("model favourable 1", RISK),
        ('let decision = status == "default"', None),
        (MODEL, lambda rows: RISK.predict_proba(rows)[:, 1] * 0.8 + 0.1),
    ],
    ids=["own cut", "stated wrongly", "recorded", "function"],
)
def test_a_decision_that_opposes_its_label_is_refused(policy, model, source):
    if callable(model) and source is duckdb.from_df:
        model = lambda rows, given=model: given(rows.to_pandas())  # noqa: E731
    policy = f"let label = defaulted == 0\n{policy}"
    found = refused(lambda: audited_ratio(source(ROWS), model, policy))["opposes_label"]
    assert found.data == {"among_favoured": 0, "among_others": 1}
    meant = audited_ratio(source(ROWS), model, f"{policy}\n{pasted(found)}")
    assert meant == pytest.approx(true_ratio(DEFAULTS, ROWS.sex))


def test_a_score_that_never_decides_may_not_oppose_the_label_either():
    policy = 'let label = status == "repaid"\nrequire abs(risk_difference(g)) <= 0.1 for g in sex'
    found = refused(lambda: check(policy, ROWS, model=lambda rows: 0.1 + 0.3 * rows.defaulted))
    assert pasted(found["opposes_label"]) == "let opposes_label = true"


def test_an_opposition_that_is_chance_or_turns_no_verdict_stops_nothing():
    policy = "let label = defaulted == 0\nlet decision = coin\n"
    for seed in range(10):
        rows = ROWS.assign(coin=np.random.default_rng(seed).random(len(ROWS)) < 0.7)
        assert check(policy + FOUR_FIFTHS, rows)["verdict"] == "pass"
    result = check(f"{policy}report rate(decision)\nrequire mean(age) > 0", ROWS.assign(coin=DEFAULTS == 1))
    assert (result["verdict"], [note["code"] for note in result["warnings"]]) == (
        "pass",
        ["report_opposes_label"],
    )
