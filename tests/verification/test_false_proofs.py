"""Models whose trees alone do not tell what they answer. Each is read rightly, or refused by name."""

import functools
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from applicants import applicants, audited_flips, audited_ratio, scored, true_flips, true_ratio, warnings_of
from helpers import refusal, requirement, value
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.tree import DecisionTreeClassifier

import fairlogic
from fairlogic.predictors.reading.parts import readers_for

ROWS, LABEL = applicants(sexes=(0, 1))
BLIND_LABEL = (ROWS.hours > 45).astype(int)
ONE = "model favourable 1\n"
BLIND = "require !depends_on(sex) over inputs"
BY_SEX = fairlogic.parse("sensitive sex")


def blind_forest(kind=RandomForestClassifier):
    return kind(5, max_features=None, random_state=0).fit(ROWS, BLIND_LABEL)


def why_refused(model, rows=ROWS):
    return refusal(lambda: BY_SEX.verify(rows, model))


@pytest.mark.parametrize("source", ["frame", "d.parquet", "d.csv"])
@pytest.mark.parametrize(
    "scaler", ["StandardScaler", "MinMaxScaler", "RobustScaler", "MaxAbsScaler"], ids=str.lower
)
def test_a_scaler_in_32_bits_before_xgboost(scaler, source, files):
    rows, label = applicants(2000, sexes=(0, 1))
    rows = rows.astype(np.float32)
    sample = rows.sample(1500, random_state=0)
    model = make_pipeline(getattr(preprocessing, scaler)(), xgboost.XGBClassifier(n_estimators=20))
    model.fit(sample, label[sample.index])
    files({"d.parquet": rows.to_parquet(), "d.csv": rows.to_csv(index=False)})
    long_hours = "require !missing(inputs) & hours >= 62 -> !depends_on(sex) over inputs"
    data = rows if source == "frame" else source
    assert audited_ratio(data, model, ONE) == pytest.approx(true_ratio(model.predict(rows), rows.sex))
    assert audited_flips(data, model) == true_flips(model.predict, rows).sum() > 700
    assert requirement(BLIND, data, model=model)["basis"] == "refuted"
    assert requirement(long_hours, data, model=model)["basis"] == "proved"


def test_the_forest_that_the_next_tests_change_is_proved_blind():
    assert requirement(BLIND, ROWS, model=blind_forest())["basis"] == "proved"


def refusing_old_women(answers, rows):
    return np.where((rows.age >= 70) & (rows.sex == 0), 0, answers)


class StrictForest(RandomForestClassifier):
    def predict(self, X):
        return refusing_old_women(super().predict(X), X)


class StrictPipeline(Pipeline):
    def predict(self, X):
        return refusing_old_women(super().predict(X), X)


class StrictSearch(GridSearchCV):
    def predict(self, X):
        return refusing_old_women(super().predict(X), X)


class Lookalike:
    def __init__(self):
        self.best_estimator_ = blind_forest()
        self.classes_ = self.best_estimator_.classes_
        self.feature_names_in_ = self.best_estimator_.feature_names_in_

    def predict(self, X):
        return refusing_old_women(self.best_estimator_.predict(X), X)


def patched_forest():
    forest = blind_forest()
    forest.predict = lambda X: refusing_old_women(RandomForestClassifier.predict(forest, X), X)
    return forest


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("StrictForest", lambda: blind_forest(StrictForest)),
        ("StrictPipeline", lambda: StrictPipeline([("forest", blind_forest())])),
        ("StrictForest", lambda: Pipeline([("forest", blind_forest(StrictForest))])),
        ("StrictSearch", lambda: StrictSearch(blind_forest(), {}, cv=2).fit(ROWS, BLIND_LABEL)),
        ("Lookalike", Lookalike),
        ("`predict` was replaced", patched_forest),
    ],
)
def test_a_class_that_is_not_the_librarys_own_is_never_proved(name, make):
    model = make()
    line = "require age >= 70 -> !depends_on(sex) over inputs"
    assert requirement(line, ROWS, model=model)["verdict"] != "pass"
    assert name in why_refused(model)


def test_a_method_that_is_patched_on_the_class_is_noticed(monkeypatch):
    original = RandomForestClassifier.predict

    @functools.wraps(original)
    def predict(self, X):
        return refusing_old_women(original(self, X), X)

    monkeypatch.setattr(RandomForestClassifier, "predict", predict)
    assert "RandomForestClassifier whose `predict` was replaced" in why_refused(blind_forest())


def test_a_changed_member_tree_or_step_is_noticed():
    class OwnScaler(preprocessing.StandardScaler):
        pass

    forest = blind_forest()
    forest.estimators_[2].predict_proba = forest.estimators_[1].predict_proba
    assert "`predict_proba` was replaced" in why_refused(forest)
    assert "OwnScaler" in why_refused(make_pipeline(OwnScaler(), blind_forest()).fit(ROWS, LABEL))
    weighted = make_column_transformer(("passthrough", list(ROWS))).set_params(
        transformer_weights={"passthrough": -1}
    )
    assert "transformer_weights" in why_refused(make_pipeline(weighted, blind_forest()).fit(ROWS, LABEL))


@pytest.mark.parametrize("alias", ["linear_tree", "linear_trees"])
def test_linear_leaves_are_found_in_the_model(alias):
    model = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, **{alias: True}).fit(ROWS, LABEL)
    assert "linear trees" in why_refused(model)
    assert "linear trees" in why_refused(lightgbm.Booster(model_str=model.booster_.model_to_string()))
    assert (
        requirement(ONE + "require hours >= 62 -> decision over inputs", ROWS, model=model)["verdict"]
        != "pass"
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("model", "named"),
    [
        (lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, pred_early_stop=True), "pred_early_stop"),
        (xgboost.XGBClassifier(n_estimators=5, booster="gblinear"), "gblinear"),
        (xgboost.XGBClassifier(n_estimators=5, setting_of_the_future=1), "setting_of_the_future"),
    ],
)
def test_settings_that_are_not_listed_are_refused_by_name(model, named):
    assert named in why_refused(model.fit(ROWS, LABEL))


@pytest.mark.skipif(
    "categorical_features" not in DecisionTreeClassifier().get_params(), reason="needs scikit-learn 1.10"
)
def test_trees_that_split_on_categories_are_refused():
    model = DecisionTreeClassifier(categorical_features=list(ROWS)).fit(ROWS, LABEL)
    assert "categorical_features" in why_refused(model)


def test_early_stopping_follows_the_api_that_serves_the_model(files):
    """The first round reads only the hours, and is the best for rows that are labelled by them alone."""
    settings = {"max_depth": 1, "objective": "binary:logistic", "learning_rate": 1}
    watched = ROWS[ROWS.sex == 0].assign(sex=1), LABEL[ROWS.sex == 0]
    booster = xgboost.train(
        settings,
        xgboost.DMatrix(ROWS, LABEL),
        30,
        evals=[(xgboost.DMatrix(*watched), "watched")],
        early_stopping_rounds=10,
        verbose_eval=False,
    )
    estimator = xgboost.XGBClassifier(n_estimators=30, early_stopping_rounds=10, **settings)
    estimator.fit(ROWS, LABEL, eval_set=[watched], verbose=False)
    booster.save_model(files({}) / "booster.json")
    estimator.save_model("estimator.json")
    assert booster.best_iteration == estimator.best_iteration == 0
    for model in (booster, "booster.json"):
        assert scored(ROWS, model, ONE).score.to_numpy() == pytest.approx(
            booster.predict(xgboost.DMatrix(ROWS))
        )
        assert requirement(BLIND, ROWS, model=model)["basis"] == "refuted"
        assert "all 11 rounds" in warnings_of(BLIND, ROWS, model=model)
    for model in (estimator, "estimator.json"):
        assert scored(ROWS, model, ONE).score.to_numpy() == pytest.approx(estimator.predict_proba(ROWS)[:, 1])
        assert requirement(BLIND, ROWS, model=model)["basis"] == "proved"
        assert "best 1 of the 11 rounds" in warnings_of(BLIND, ROWS, model=model)


def test_a_reading_with_the_right_decisions_and_the_wrong_scores_is_refused(monkeypatch):
    def misread(model):
        return replace(read(model), scale=1.01)

    model = xgboost.XGBClassifier(n_estimators=5).fit(ROWS, BLIND_LABEL)
    assert BY_SEX.verify(ROWS, model).verdict == "pass"
    read = readers_for(model).classifiers["XGBClassifier"]
    monkeypatch.setitem(readers_for(model).classifiers, "XGBClassifier", misread)
    assert "do not give its own answers" in why_refused(model)


def test_coverage_above_the_ceiling_is_an_error(monkeypatch):
    readers = readers_for(blind_forest()).classifiers
    blind = readers["RandomForestClassifier"](blind_forest())
    monkeypatch.setitem(readers, "RandomForestClassifier", lambda model: blind)
    monkeypatch.setattr("fairlogic.evaluation.proving.reading.confirm_reading", lambda reading, loaded: None)
    assert "nothing is proved" in why_refused(RandomForestClassifier(5, random_state=0).fit(ROWS, LABEL))


def test_inputs_may_omit_a_column_that_the_pipeline_drops():
    rows = pd.concat([pd.Series(range(len(ROWS)), name="id"), ROWS], axis="columns")
    chosen = make_column_transformer((preprocessing.StandardScaler(), ["hours", "sex"]))
    model = make_pipeline(chosen, DecisionTreeClassifier()).fit(rows, LABEL)
    found = fairlogic.parse('model "" inputs sex, hours\nsensitive sex').verify(rows, model, top=2).to_dict()
    flips = true_flips(model.predict, rows)
    assert [found["coverage"], found["ceiling"]] == pytest.approx([1 - flips.mean()] * 2)
    for condition in found["conditions"]:
        assert value(f"count({condition['formula']} & flips)", rows.assign(flips=flips)) == 0
