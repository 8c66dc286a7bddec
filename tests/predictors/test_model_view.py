"""A model gets what the user's own code would give it, and is reconciled with the data first."""

import datetime
import json

import dask.dataframe
import duckdb
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from applicants import (
    FAVOUR_1,
    FOUR_FIFTHS,
    applicants,
    audited_flips,
    audited_ratio,
    scored,
    true_flips,
    true_ratio,
    warnings_of,
)
from helpers import check, refusal, requirement, value
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import fairlogic

ROWS, LABEL = applicants()
CODED = ROWS.assign(sex=(ROWS.sex == "Male").astype(int))
LIGHT = {"n_estimators": 20, "min_data_per_group": 5, "verbose": -1, "n_jobs": 1}


def encoded_tree(rows, *before, column="sex"):
    encoder = make_pipeline(*before, OneHotEncoder(handle_unknown="ignore"))
    steps = make_column_transformer((encoder, [column]), remainder="passthrough")
    return make_pipeline(steps, DecisionTreeClassifier(random_state=0)).fit(rows, LABEL)


def assert_audited_as_it_is(data, model, rows, predict=None, before=FAVOUR_1):
    predict = predict or model.predict
    assert (scored(data, model, before).decision.to_numpy() == predict(rows)).all()
    assert audited_flips(data, model, before) == true_flips(predict, rows).sum() > 100


@pytest.mark.sampled(2)
@pytest.mark.parametrize("kind", ["encoder", "lightgbm", "function"])
def test_a_csv_with_a_space_after_each_comma(kind, files):
    files({"d.csv": ROWS.assign(sex=" " + ROWS.sex).to_csv(index=False)})
    rows = pd.read_csv("d.csv")
    if kind == "lightgbm":
        rows = rows.astype({"sex": "category"})
        model = lightgbm.LGBMClassifier(**LIGHT).fit(rows, LABEL)
    else:
        model = encoded_tree(rows)
    given = (lambda frame: model.predict(frame)) if kind == "function" else model
    assert_audited_as_it_is("d.csv", given, rows, model.predict)
    assert requirement("require !depends_on(sex) over inputs", "d.csv", model=given)["verdict"] == "fail"


def test_a_model_that_knows_the_tidy_spelling_gets_that(files):
    files({"d.csv": ROWS.assign(sex=" " + ROWS.sex).to_csv(index=False)})
    assert_audited_as_it_is("d.csv", encoded_tree(ROWS), ROWS)


@pytest.mark.parametrize("source", ["frame", "d.csv"])
def test_a_marker_of_missing_values_that_the_model_knows(source, files):
    rows = ROWS.assign(job=np.where(ROWS.sex == "Male", "?", "clerk"))[["job", "hours"]]
    model = encoded_tree(rows, column="job")
    table = rows.assign(sex=ROWS.sex)
    files({"d.csv": table.to_csv(index=False)})
    ratio = audited_ratio(table if source == "frame" else source, model, FAVOUR_1 + 'data missing "?"')
    assert ratio == pytest.approx(true_ratio(model.predict(rows), ROWS.sex))


def test_a_column_none_of_whose_values_the_model_knows_is_an_error():
    message = refusal(lambda: audited_ratio(ROWS.assign(sex=ROWS.sex.str.upper()), encoded_tree(ROWS)))
    assert '"MALE"' in message and '"Male"' in message


@pytest.mark.parametrize("source", [pd.DataFrame, duckdb.from_df], ids=["whole", "in parts"])
def test_some_unknown_values_give_a_warning_with_counts(source):
    rows = ROWS.assign(sex=ROWS.sex.mask(ROWS.index < 7, "X"))
    assert 'the sex of 7 rows: "X" (7)' in warnings_of(FOUR_FIFTHS, source(rows), model=encoded_tree(ROWS))


@pytest.mark.parametrize("native", [False, True])
def test_lightgbm_gets_its_columns_in_its_own_order(native):
    rows = CODED.rename(columns={"hours": "hours per week"})
    model = lightgbm.LGBMClassifier(**LIGHT).fit(rows, LABEL)
    given = model.booster_ if native else model
    policy = "model inputs `hours per week`, sex, age favourable 1\n"
    assert (scored(rows.iloc[:, ::-1], given, policy).decision == model.predict(rows)).all()
    assert check(policy + FOUR_FIFTHS, rows, model=given)["inputs"] == ["age", "hours per week", "sex"]


@pytest.mark.parametrize(
    "index", [range(400), range(1000, 600, -1), [7] * 400], ids=["plain", "own", "twins"]
)
def test_a_series_is_aligned_by_its_index(index):
    def model(frame):
        return (frame.sort_values("hours").sex == "Male").astype(int)

    assert audited_ratio(ROWS.set_axis(index), model) == 0


def test_the_classifier_warns_of_indexes_that_differ_and_keeps_a_feature_named_sample_weight():
    rows = pd.DataFrame({"sample_weight": ROWS.hours, "age": ROWS.age})
    label = (ROWS.hours > 45).astype(int)
    classifier = fairlogic.FairRuleClassifier(seconds=2, random_state=0)
    with pytest.warns(UserWarning, match="index"):
        classifier.fit(rows, label.set_axis(label.index[::-1]), sample_weight=np.ones(len(rows)))
    assert classifier.score(rows, label) > 0.9


def top_half(frame):
    return pd.Series(frame["hours"]).rank(pct=True) > 0.5


def test_a_function_that_ranks_its_rows_has_one_answer_or_is_refused():
    rows = ROWS.assign(hours=ROWS.hours + 30 * (ROWS.sex == "Male")).sort_values("sex")
    assert audited_ratio(rows, top_half) == pytest.approx(true_ratio(top_half(rows), rows.sex))
    assert "by the other rows" in warnings_of(FOUR_FIFTHS, rows, model=top_half)
    assert "by the other rows" in refusal(lambda: audited_flips(rows, top_half))
    for data in (duckdb.from_df(rows), dask.dataframe.from_pandas(rows, npartitions=4)):
        assert "by the other rows" in refusal(lambda data=data: audited_ratio(data, top_half))


@pytest.mark.parametrize("source", ["frame", "d.csv", "d.parquet"])
def test_missing_text_reaches_an_imputer_as_it_did_in_training(source, files):
    job = pd.Series(np.where(ROWS.sex == "Male", "fitter", "clerk"), dtype=object)
    rows = ROWS[["hours"]].assign(job=job.where(job == "clerk", np.nan))
    model = encoded_tree(rows, SimpleImputer(strategy="constant", fill_value="none"), column="job")
    table = rows.assign(sex=ROWS.sex)
    files({"d.csv": table.to_csv(index=False), "d.parquet": table.to_parquet()})
    assert (scored(table if source == "frame" else source, model).decision == model.predict(rows)).all()


def test_xgboost_without_the_names_of_its_categories_needs_a_frame_that_has_them(files):
    rows = ROWS.astype({"sex": "category"})
    model = xgboost.XGBClassifier(n_estimators=10, enable_categorical=True).fit(rows, LABEL)
    saved = json.loads(model.get_booster().save_raw("json"))
    del saved["learner"]["gradient_booster"]["model"]["cats"]
    files({"m.json": json.dumps({**saved, "version": [2, 1, 0]}), "d.csv": rows.to_csv(index=False)})
    assert "does not name its categories of sex" in refusal(lambda: scored("d.csv", "m.json"))
    assert_audited_as_it_is(rows, "m.json", rows, model.predict)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("source", ["d.csv", "d.parquet"])
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_boosters_take_integer_categories_empty_columns_and_nullable_booleans(library, source, files):
    rows = CODED.assign(
        sex=pd.Categorical(CODED.sex * 10 + 10),
        bonus=np.nan,
        owner=pd.array([True, None, False, True] * 100, "boolean"),
        town=pd.Categorical(["Zürich", "Malmö"] * 200),
    )
    if library == "xgboost":
        model = xgboost.XGBClassifier(n_estimators=10, enable_categorical=True).fit(rows, LABEL)
    else:
        model = lightgbm.LGBMClassifier(**LIGHT).fit(rows, LABEL)
    name = "m.json" if library == "xgboost" else "m.txt"
    files({"d.csv": rows.to_csv(index=False), "d.parquet": rows.to_parquet()})
    getattr(model, "booster_", model).save_model(name)
    for given in (model, name):
        assert_audited_as_it_is(source, given, rows, model.predict)
        line = "require hours >= 65 -> !depends_on(sex) over inputs"
        assert requirement(line, source, model=given)["basis"] == "proved"


def test_a_search_over_lightgbm_with_text(files):
    rows = ROWS.astype({"sex": "category"})
    model = GridSearchCV(lightgbm.LGBMClassifier(**LIGHT), {"num_leaves": [4, 8]}, cv=2).fit(rows, LABEL)
    files({"d.csv": rows.to_csv(index=False)})
    assert_audited_as_it_is("d.csv", model, rows)


@pytest.mark.parametrize("stamp", [datetime.date, datetime.datetime])
def test_a_parquet_date_reaches_a_function_as_a_date(stamp, files):
    def model(frame):
        years = np.array([day.year for day in frame.born])
        return (years < 1980) & (frame.sex == "Male")

    files({"d.parquet": ROWS.assign(born=[stamp(2020 - age, 3, 1) for age in ROWS.age]).to_parquet()})
    rows = pd.read_parquet("d.parquet")
    assert_audited_as_it_is("d.parquet", model, rows, model)
    assert fairlogic.parse("sensitive sex").search("d.parquet", model, queries=2000).to_dict()["found"]


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"])
def test_every_command_gives_a_function_the_frames_own_types(kind):
    rows = ROWS.astype({"age": np.int16, "hours": np.float32, "sex": "category"})
    data = kind(rows)

    def model(frame):
        assert (type(frame), list(frame.dtypes)) == (type(data), list(data.dtypes))
        return (np.asarray(frame["hours"]) > np.where(np.asarray(frame["sex"]) == "Male", 30, 60)).astype(int)

    policy = fairlogic.parse("sensitive sex\nrequire rate(depends_on(sex)) <= 0 over inputs")
    assert policy.check(data, model).verdict == "fail"
    assert policy.search(data, model, queries=2000).to_dict()["found"]
    assert policy.mine(data, model, over="samples").to_dict()["groups"]
    assert value("count(depends_on(sex))", data, model=model) == ROWS.hours.between(31, 60).sum()


def test_recorded_scores_tie_a_model_to_production():
    model = LogisticRegression().fit(CODED, LABEL)
    rows = CODED.assign(recorded=model.predict_proba(CODED)[:, 1])
    line = FAVOUR_1 + "require abs(score - recorded) <= 1e-6"
    assert check(line, rows, model=model)["verdict"] == "pass"
    assert check(line, rows, model=LogisticRegression(C=0.5).fit(CODED, LABEL))["verdict"] == "fail"


@pytest.mark.parametrize("dtype", [object, "str"])
def test_a_made_up_blank_is_the_none_that_an_encoder_knows(dtype):
    job = pd.Series(["clerk", "fitter", None, "nurse"] * 100, dtype=object)
    trained = ROWS[["hours"]].assign(job=job)
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["job"]), remainder="passthrough"
    )
    model = make_pipeline(steps, DecisionTreeClassifier(random_state=0)).fit(trained, job.isna())
    rows = trained.dropna().astype({"job": dtype})
    claim = requirement("model favourable true\nrequire !decision over inputs", rows, model=model)
    assert "missing(job)" in claim["counterexample"]["input"]
