"""A model is audited as it answers, or the policy that misreads it is refused."""

import numpy as np
import pandas as pd
import pytest
from helpers import ADULT, check, refusal, requirement, value
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

RNG = np.random.default_rng(0)
SIZE = 1500
ROWS = pd.DataFrame({"income": RNG.normal(size=SIZE), "f": RNG.integers(2, size=SIZE)})
INPUTS = ROWS.copy()
ROWS["bad"] = (ROWS.f - 2 * ROWS.income + RNG.logistic(size=SIZE) > 0).astype(int)
RISK = LogisticRegression().fit(INPUTS, ROWS.bad)
LINEAR = LinearRegression().fit(INPUTS, ROWS.bad)
GRADES = LogisticRegression().fit(INPUTS, ROWS.bad + ROWS.f + 1)


def rate(model, decision, favourable="favourable 0"):
    return value("rate(decision)", ROWS, f"model {favourable}\nlet decision = {decision}", model=model)


@pytest.mark.parametrize(
    ("model", "decision", "hint"),
    [
        (LINEAR, "score >= 0.4", "prediction < 0.3"),
        (LINEAR, "prediction >= 0.4", "prediction < 0.3"),
        (RISK, "prediction < 0.1", "cut `score`"),
        (RISK, "100 * prediction < 10", "cut `score`"),
        (RISK, "prediction <= quantile(prediction, 0.3)", "cut `score`"),
        (RISK, "prediction == 1", "the same class"),
        (RISK, "prediction != 0 & income > 0", "the same class"),
    ],
)
def test_a_decision_that_misreads_the_prediction_is_refused(model, decision, hint):
    assert hint in refusal(lambda: rate(model, decision))


def test_a_meaningful_cut_of_the_prediction_stands():
    assert rate(LINEAR, "prediction < 0.4") == (LINEAR.predict(INPUTS) < 0.4).mean()
    assert rate(RISK, "prediction < 0.5") == (RISK.predict(INPUTS) == 0).mean()
    assert rate(GRADES, "prediction >= 2", "favourable 3") == (GRADES.predict(INPUTS) >= 2).mean()


def test_labels_of_the_approved_alone_show_a_risk_model():
    rows = ROWS.assign(repaid=(1 - ROWS.bad).where(RISK.predict(INPUTS) == 0))
    policy = "data optional repaid\nlet label = repaid == {}\nrequire rate(decision) >= 0.1"
    assert "model favourable 0" in refusal(lambda: check(policy.format(1), rows, model=RISK))
    assert check("model favourable 0\n" + policy.format(1), rows, model=RISK)["verdict"] == "pass"


def test_statsmodels_results_and_methods_name_their_inputs():
    fitted = pytest.importorskip("statsmodels.api").Logit(ROWS.bad, INPUTS).fit(disp=0)
    for model in (fitted, RISK):
        expected = (np.asarray(model.predict(INPUTS)) < 0.5).mean()
        for given in (model, model.predict):
            for inputs in ("", "inputs f, income"):
                assert value("rate(decision)", ROWS, f"model {inputs} favourable 0", model=given) == expected


def test_a_text_files_other_spelling_is_not_mended(tmp_path):
    rows = ROWS.assign(job=np.where(ROWS.f, "Driver", "Manager"))
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["job"])), LogisticRegression()
    ).fit(rows[["job"]], rows.f)
    rows.loc[rows.index[rows.f == 0][:30], "job"] = "manager"
    rows.to_csv(tmp_path / "rows.csv", index=False)
    found = value("mean(score)", tmp_path / "rows.csv", "model favourable 0", model=model)
    assert found == pytest.approx(model.predict_proba(rows[["job"]])[:, 0].mean())


@pytest.mark.parametrize("absent", [1, 2, 3])
@pytest.mark.parametrize("steps", [[], [StandardScaler()]], ids=["bare", "scaled"])
def test_a_code_that_only_the_trees_show_is_tried(steps, absent):
    rows = INPUTS.assign(f=INPUTS.index % 3 + 1)
    model = make_pipeline(*steps, DecisionTreeClassifier()).fit(rows, rows.f == absent)
    assert value("rate(depends_on(f))", rows[rows.f != absent], model=model) == 1


@pytest.mark.parametrize("forest", [RandomForestClassifier, ExtraTreesClassifier])
def test_a_gap_between_codes_is_no_code(forest):
    rows = INPUTS.assign(f=np.array([1, 2, 4])[INPUTS.index % 3])
    model = forest(5, max_depth=6, random_state=0).fit(rows, ROWS.bad)
    answers = np.array([model.predict(rows.assign(f=code)) for code in (1, 2, 4)])
    assert value("rate(depends_on(f))", rows, model=model) == (answers.min(0) != answers.max(0)).mean()


SINGLE = RNG.random(SIZE) < 0.5
AGE = RNG.integers(18, 75, SIZE)
STAND_INS = {
    "combined dummies": (ROWS.f, {"a": ROWS.f * SINGLE, "b": ROWS.f * ~SINGLE, "c": (1 - ROWS.f) * SINGLE}),
    "blanks": (ROWS.f, {"a": ROWS.f.where(ROWS.index % 5 > 0)}),
    "a code": (ROWS.f, {"a": ROWS.f.where(ROWS.index % 5 > 0, 9)}),
    "a product": (ROWS.f, {"a": ROWS.f * ROWS.income}),
    "a year": (AGE, {"a": 2024 - AGE - SINGLE}),
    "a band with a code": (AGE, {"a": np.where(ROWS.index % 6, AGE // 10, -1)}),
}


@pytest.mark.parametrize(("attribute", "columns"), STAND_INS.values(), ids=list(STAND_INS))
def test_inputs_that_all_but_fix_the_attribute_are_named(attribute, columns):
    inputs = INPUTS[["income"]].assign(**columns)
    model = DecisionTreeClassifier(max_depth=1).fit(inputs, ROWS.income > 0)
    rows = inputs.assign(x=attribute)
    found = requirement("require rate(depends_on(x)) <= 1%", rows, model=model)
    named = f"depends_on(x, {', '.join(columns)})"
    assert (found["verdict"], f"write {named}" in str(found)) == ("inconclusive", True)


def test_ordinary_proxies_and_row_numbers_stand_in_for_nothing():
    adult = pd.read_csv(ADULT, nrows=12_000).sort_values("age", ignore_index=True)
    inputs = pd.get_dummies(adult[["relationship", "marital_status", "occupation", "hours_per_week"]])
    inputs = inputs.assign(id=adult.index, noise=np.random.default_rng(0).random(len(adult)))
    model = DecisionTreeClassifier(max_depth=2).fit(inputs, adult.education_num > 10)
    rows = inputs.join(adult[["sex", "race"]])
    for attribute in ("sex", "race"):
        assert (
            requirement(f"require !depends_on({attribute}) over inputs", rows, model=model)["basis"]
            == "proved"
        )
