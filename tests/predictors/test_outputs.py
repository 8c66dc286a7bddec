"""What a model's outputs are is settled once: from the model, or from `gives`."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from applicants import FAVOUR_1, FOUR_FIFTHS, applicants, audited_flips, scored, warnings_of
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from helpers import check, refusal, to_onnx, value
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import fairlogic

ROWS, LABEL = applicants(sexes=(0, 1))
MATRIX = ROWS.to_numpy(np.float32)
NAMED = np.where(LABEL, "good", "bad")
INPUTS = "model inputs age, hours, sex favourable 1"
CUT = "\nlet decision = score >= 0.8"


@pytest.mark.parametrize("zipmap", [True, False])
def test_onnx_with_named_classes_has_its_probabilities(zipmap):
    model = LogisticRegression().fit(MATRIX, NAMED)
    converted = to_onnx(model, MATRIX[:1], options={"zipmap": zipmap})
    rate = value("rate(decision)", ROWS, INPUTS.replace("1", '"good"') + CUT, model=converted)
    assert rate == (model.predict_proba(MATRIX)[:, 1] >= 0.8).mean()


def test_a_score_that_is_only_the_decision_cannot_be_cut():
    machine = LinearSVC().fit(MATRIX, LABEL)
    for model in (machine, to_onnx(machine, MATRIX[:1]), lambda frame: machine.predict(frame.to_numpy())):
        assert "cannot be cut" in refusal(
            lambda model=model: value("rate(decision)", ROWS, INPUTS + CUT, model=model)
        )
        assert value("rate(score >= 0.5)", ROWS, INPUTS, model=model) == machine.predict(MATRIX).mean()


@pytest.mark.parametrize(
    ("gives", "score"),
    [("logits", expit(ROWS.hours / 100)), ("probabilities", ROWS.hours / 100), ("values", ROWS.hours / 100)],
)
def test_gives_says_what_a_functions_numbers_are(gives, score):
    mean = value("mean(score)", ROWS, f'model "" gives {gives}', model=lambda frame: frame.hours / 100)
    assert mean == pytest.approx(score.mean())


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ('model "" gives odds', "cannot give `odds`"),
        ('model "" gives classes gives classes', "takes one `gives`"),
        ('model "" gives logits', "says that it gives classes"),
    ],
)
def test_a_wrong_gives_is_an_error(statement, message):
    assert message in refusal(lambda: check(statement, ROWS, model=LogisticRegression().fit(ROWS, LABEL)))


def test_numbers_outside_0_to_1_are_not_probabilities():
    policy = 'model "" gives probabilities'
    assert "gave 79" in refusal(lambda: scored(ROWS, lambda frame: frame.hours * 1.0, policy))


def test_a_column_may_still_be_called_gives():
    rows = ROWS.rename(columns={"age": "gives"})
    policy = 'model "" inputs gives, sex gives probabilities\nlet old = gives > 40'
    mean = value("mean(score given old)", rows, policy, model=lambda frame: frame.gives / 100)
    assert mean == pytest.approx(ROWS.age[ROWS.age > 40].mean() / 100)


def test_one_against_the_rest_gets_no_second_softmax():
    classes = np.digitize(ROWS.hours + ROWS.age % 20, [40, 65])
    settings = {"objective": "multiclassova", "num_class": 3, "verbose": -1}
    booster = lightgbm.train(settings, lightgbm.Dataset(ROWS, classes), 5)
    frame = scored(ROWS, booster, 'model "" favourable 2')
    assert frame.score.to_numpy() == pytest.approx(booster.predict(ROWS)[:, 2])
    assert (frame.decision == (booster.predict(ROWS).argmax(axis=1) == 2)).all()


@pytest.mark.filterwarnings("ignore:Cannot compute class probabilities")
def test_lightgbm_with_a_custom_objective():
    def logistic_loss(truth, margin):
        return expit(margin) - truth, expit(margin) * expit(-margin)

    model = lightgbm.LGBMClassifier(objective=logistic_loss, n_estimators=20, verbose=-1, n_jobs=1).fit(
        ROWS, LABEL
    )
    chance = expit(model.predict(ROWS, raw_score=True))
    assert scored(ROWS, model).score.to_numpy() == pytest.approx(chance)
    assert scored(ROWS, model.booster_, "model favourable 1 gives logits").score.to_numpy() == pytest.approx(
        chance
    )


def test_three_classes_need_no_favourable_one_until_it_is_read():
    model = DecisionTreeClassifier().fit(ROWS, np.array(["low", "mid", "top"])[ROWS.hours // 30])
    assert value('rate(prediction == "top")', ROWS, model=model) == (ROWS.hours >= 60).mean()
    assert "no known favourable class" in refusal(lambda: value("rate(decision)", ROWS, model=model))


@pytest.fixture(scope="module")
def random_model():
    mitigator = ExponentiatedGradient(DecisionTreeClassifier(max_depth=3), DemographicParity())
    return mitigator.fit(ROWS, LABEL, sensitive_features=ROWS.sex)


def test_a_model_that_answers_at_random_is_judged_on_intervals(random_model):
    policy = FOUR_FIFTHS.replace("0.8", "0.9")
    first, second = (check(FAVOUR_1 + policy, ROWS, model=random_model) for _ in range(2))
    assert first == second
    assert first["verdict"] == "inconclusive"
    assert "answers at random" in warnings_of(policy, ROWS, model=random_model)


def test_every_command_notices_a_model_that_answers_at_random(random_model):
    policy = fairlogic.parse(FAVOUR_1 + "sensitive sex")
    for result in (policy.predict(ROWS, random_model), policy.mine(ROWS, random_model)):
        assert any("answers at random" in found.message for found in result.warnings)
    for action in (policy.search, policy.verify, audited_flips):
        assert "different answers" in refusal(lambda action=action: action(ROWS, random_model))


class Wrapper:
    """A model as it is often served: with both methods, and no `classes_`."""

    def __init__(self, model):
        self.predict = model.predict
        self.predict_proba = model.predict_proba


def test_a_wrapper_without_classes_has_its_probabilities():
    model = LogisticRegression().fit(ROWS, LABEL)
    assert scored(ROWS, Wrapper(model)).score.to_numpy() == pytest.approx(model.predict_proba(ROWS)[:, 1])
    reversed_columns = Wrapper(model)
    reversed_columns.predict_proba = lambda rows: model.predict_proba(rows)[:, ::-1]
    assert "give it `classes_`" in refusal(lambda: scored(ROWS, reversed_columns))


@pytest.mark.parametrize("label", ["!lapsed", "lapsed == false", "1 - lapsed"])
@pytest.mark.parametrize("kind", [bool, int])
def test_a_label_that_negates_its_column_makes_0_favourable(label, kind):
    model = DecisionTreeClassifier().fit(ROWS, LABEL)
    rate = value(
        "rate(decision)", ROWS.assign(lapsed=LABEL.astype(kind)), f"let label = {label}", model=model
    )
    assert rate == pytest.approx(1 - LABEL.mean())


def test_probabilities_that_name_their_classes_are_not_read_by_position():
    model = DecisionTreeClassifier().fit(ROWS, 2 - LABEL)

    def labelled(rows):
        return pd.DataFrame(model.predict_proba(rows), columns=model.classes_)

    for given in (model.predict_proba, labelled):
        assert value("rate(decision)", ROWS, 'model "" favourable 1', model=given) == LABEL.mean()


def test_onnx_finds_a_column_whose_name_its_converter_changed():
    rows = ROWS.rename(columns={"hours": "hours-per-week"}).astype(np.float32)
    model = make_pipeline(make_column_transformer(("passthrough", list(rows))), DecisionTreeClassifier())
    assert (
        value("rate(decision)", rows, FAVOUR_1, model=to_onnx(model.fit(rows, LABEL), rows[:1]))
        == LABEL.mean()
    )


def test_one_stray_answer_is_called_random():
    calls = []

    def model(rows):
        calls.append(len(rows))
        return np.full(len(rows), int(len(calls) == 1))

    assert "answers at random" in warnings_of(FOUR_FIFTHS, ROWS, model=model)
