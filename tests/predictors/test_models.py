import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from applicants import refused as refused_codes
from helpers import check, people, refusal, value
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import fairlogic

DATA = people().assign(outcome=lambda d: np.where(d.hired, "good", "bad"))
NUMBERS = DATA[["age", "skill"]]


@pytest.mark.parametrize(
    "classifier", [RandomForestClassifier(5), HistGradientBoostingClassifier(max_iter=5)]
)
def test_a_saved_pipeline_gives_its_own_predictions(classifier, files):
    steps = make_column_transformer((OneHotEncoder(), ["sex"]), remainder="passthrough")
    inputs = DATA[["skill", "sex", "age"]]
    model = make_pipeline(steps, classifier).fit(inputs, DATA.outcome)
    files({"m.skops": skops.io.dumps(model), "d.csv": DATA.to_csv(index=False)})
    before = 'data "d.csv"\nmodel "m.skops" favorable "bad"'
    assert value("rate(decision)", None, before) == (model.predict(inputs) == "bad").mean()
    assert value("mean(score)", None, before) == pytest.approx(model.predict_proba(inputs)[:, 0].mean())


@pytest.mark.parametrize(
    ("target", "before", "favourable"),
    [
        ("hired", "model favourable 1", 1),
        ("hired", "let label = hired", 1),
        ("hired", "let label = hired == 0", 0),
        ("hired", "let label = !hired", 0),
        ("hired", "let label = hired\nmodel favourable 0", 0),
        ("outcome", 'let label = outcome != "bad"', "good"),
    ],
)
def test_the_favourable_class(target, before, favourable):
    model = LogisticRegression().fit(NUMBERS, DATA[target])
    assert value("rate(decision)", DATA, before, model=model) == (model.predict(NUMBERS) == favourable).mean()


def test_several_favourable_classes():
    model = LogisticRegression().fit(NUMBERS, DATA.race)
    score = value("mean(score)", DATA, 'model "" favourable {"y", "z"}', model=model)
    assert score == pytest.approx(model.predict_proba(NUMBERS)[:, 1:].sum(axis=1).mean())


def test_an_unknown_favourable_class_is_an_error():
    model = LogisticRegression().fit(NUMBERS, DATA.outcome)
    assert "no known favourable class" in refusal(lambda: value("rate(decision)", DATA, model=model))
    assert 'did you mean "good"' in refusal(lambda: check('model "" favourable "Good"', DATA, model=model))


def test_a_regressor_has_no_default_decision():
    model = LinearRegression().fit(NUMBERS, DATA.hired)
    assert "let decision" in refusal(lambda: value("rate(decision)", DATA, model=model))
    rate = value("rate(decision)", DATA, "let decision = prediction > 0.6", model=model)
    assert rate == (model.predict(NUMBERS) > 0.6).mean()


def test_a_model_fitted_on_an_array_takes_the_declared_inputs():
    model = LogisticRegression().fit(NUMBERS.to_numpy(), DATA.hired)
    rate = value("rate(decision)", DATA, "model inputs age, skill favourable 1", model=model)
    assert rate == model.predict(NUMBERS.to_numpy()).mean()


@pytest.mark.parametrize("data", [DATA, pl.from_pandas(DATA)], ids=["pandas", "polars"])
def test_a_function_gets_the_same_kind_of_frame_without_the_label(data):
    def model(frame):
        assert type(frame) is type(data)
        assert "hired" not in frame.columns
        return frame["skill"]

    rate = value("rate(decision)", data, 'data "" where age > 30\nlet label = hired', model=model)
    assert rate == (DATA.skill[DATA.age > 30] >= 0.5).mean()


def test_the_model_outranks_a_column_named_decision():
    result = check("require rate(decision) == 0", DATA.assign(decision=1), model=lambda frame: frame.age < 0)
    assert result["verdict"] == "pass"
    assert "backticks" in result["warnings"][0]["hint"]


def test_a_model_that_no_line_reads_is_refused():
    policy = "let decision = hired\nrequire rate(decision) > 0"
    assert "reads what the model gives" in refusal(
        lambda: check(policy, DATA, model=lambda frame: frame.age < 0)
    )


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda frame: 1 / 0, "raised ZeroDivisionError"),
        (lambda frame: [1, 0], "returned shape (2,)"),
        (lambda frame: None, "returned shape ()"),
        (lambda frame: frame.skill.where(frame.index != 4), "row 5 gets NaN"),
        (LogisticRegression(), "NotFittedError"),
        (LogisticRegression().fit(pd.DataFrame({"height": [1, 2]}), [0, 1]), "lacks: height"),
        (3, "cannot be called"),
    ],
)
def test_a_broken_model_is_named_as_the_cause(model, message):
    assert message in refusal(lambda: check("report rate(decision)", DATA, model=model))


@pytest.mark.parametrize("reference", ["m.pkl", "own_scorer:decide"])
def test_what_can_run_code_needs_trust(reference, files, cli):
    folder = files(
        {
            "m.pkl": pickle.dumps(LogisticRegression().fit(NUMBERS, DATA.hired)),
            "own_scorer.py": "open('ran', 'w').close()\ndef decide(d):\n    print()\n    return d.age > 40",
            "d.csv": DATA.to_csv(index=False),
            "p.fl": f'data "d.csv"\nmodel "{reference}" favourable 1\nrequire rate(decision) > 0.1',
        }
    )
    refused = cli("check", "p.fl")
    assert (refused.status, "--trust" in refused.err, (folder / "ran").exists()) == (2, True, False)
    assert set(refused_codes(lambda: fairlogic.load("p.fl").check())) == {"needs_trust"}
    assert cli("check", "p.fl", "--trust", "--json").json["verdict"] == "pass"


def test_a_tree_that_points_outside_itself_is_not_run(files):
    model = DecisionTreeClassifier(max_depth=1).fit(NUMBERS, DATA.hired)
    model.tree_.children_left[0] = 99
    files({"m.skops": skops.io.dumps(model), "cut.skops": skops.io.dumps(model)[:100]})
    assert "damaged" in refusal(lambda: check('model "m.skops"', DATA))
    assert "cannot load" in refusal(lambda: check('model "cut.skops"', DATA))


def test_a_rule_file_is_a_model_with_its_own_definitions(files):
    files({"m.fl": "let able = skill\n1: score = able ^2\nlet decision = score > 0.7\nrequire false"})
    assert value("rate(decision)", DATA, 'model "m.fl"\nlet able = 0') == (DATA.skill > 0.7).mean()
    assert value("mean(score)", DATA, model=fairlogic.load("m.fl")) == pytest.approx(DATA.skill.mean())
