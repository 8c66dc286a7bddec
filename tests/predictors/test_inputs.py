"""A model gets its inputs in its own order and spelling, or the audit is refused."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from applicants import (
    FAVOUR_1,
    FOUR_FIFTHS,
    applicants,
    audited_flips,
    audited_ratio,
    pasted,
    refused,
    scored,
    true_ratio,
)
from helpers import check, refusal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

ROWS, LABEL = applicants(sexes=("F", "M"))
CODED = ROWS.assign(sex=(ROWS.sex == "M").astype(int))
ON_ARRAY = DecisionTreeClassifier(random_state=0).fit(CODED.to_numpy(), LABEL)
ORDER = "model inputs age, hours, sex favourable 1"


class Served:
    """A model that takes any frame, and says nothing of its inputs."""

    def __init__(self, predict):
        self.predict = predict


def by_position(rows):
    return ON_ARRAY.predict(rows.to_numpy())


@pytest.mark.parametrize("model", [ON_ARRAY, Served(by_position)], ids=["array", "frame"])
def test_an_order_that_is_not_known_is_refused(model):
    rows = CODED.iloc[:, ::-1]
    found = refused(lambda: audited_ratio(rows, model))["input_order"]
    assert pasted(found) == "model inputs sex, hours, age"
    assert audited_ratio(rows, model, ORDER) == pytest.approx(true_ratio(LABEL, ROWS.sex))


@pytest.mark.parametrize("steps", [(), (StandardScaler(),)], ids=["trees", "scaler"])
def test_a_stated_order_that_the_model_contradicts_is_refused(steps):
    model = make_pipeline(*steps, RandomForestClassifier(3, random_state=0)).fit(CODED.to_numpy(), LABEL)
    found = refused(lambda: audited_ratio(CODED, model, "model inputs sex, hours, age favourable 1"))
    assert found["input_order"].data["columns"] == ["sex", "age"]
    older = CODED.assign(age=CODED.age + 60)
    assert (scored(older, model, ORDER).decision == model.predict(older.to_numpy())).all()


def test_one_run_names_the_order_and_the_favourable_class():
    message = refusal(lambda: audited_ratio(CODED, ON_ARRAY, ""))
    assert "model inputs age" in message and "model favourable 0" in message


def test_an_order_that_is_sure_needs_no_statement():
    one = DecisionTreeClassifier().fit(CODED[["hours"]].to_numpy(), CODED.hours > 40)
    assert (scored(CODED[["hours"]], one).decision == (CODED.hours > 40)).all()
    assert (scored(pd.DataFrame(CODED.to_numpy()), ON_ARRAY).decision == LABEL).all()
    by_name = Served(lambda rows: by_position(rows[list(CODED)]))
    assert (scored(CODED.iloc[:, ::-1], by_name).decision == LABEL).all()


@pytest.mark.parametrize("is_estimator", [False, True])
def test_xgboost_whose_inputs_are_called_f0_and_so_on(is_estimator):
    numbered = CODED.set_axis(["f0", "f1", "f2"], axis="columns")
    estimator = xgboost.XGBClassifier(n_estimators=5).fit(numbered, LABEL)
    model = estimator if is_estimator else estimator.get_booster()
    assert "model inputs age, hours, sex" in refusal(lambda: scored(CODED, model))
    assert (scored(CODED.iloc[:, ::-1], model, ORDER).decision == estimator.predict(numbered)).all()


def test_lightgbm_without_the_names_of_its_categories_needs_a_frame_that_has_them(files):
    rows = ROWS.astype({"sex": "category"})
    files({"d.csv": rows.to_csv(index=False)})
    lightgbm.Dataset(rows, LABEL, params={"verbose": -1}).save_binary("d.bin")
    booster = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset("d.bin"), 10)
    booster.save_model("m.txt")
    assert "does not name its categories of sex" in refusal(lambda: scored("d.csv", "m.txt"))
    assert scored(rows, "m.txt").score.to_numpy() == pytest.approx(booster.predict(CODED.to_numpy()))


def encoded(rows, *columns):
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), columns), remainder="passthrough"
    )
    return make_pipeline(steps, DecisionTreeClassifier(random_state=0)).fit(rows, LABEL)


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize(
    ("trained", "audited"),
    [
        (ROWS, ROWS.replace({"M": "Male"})),
        (ROWS, ROWS.replace({"F": "woman"})),
        (ROWS, ROWS.assign(sex=ROWS.sex.mask((ROWS.index < 30) & (ROWS.sex == "M"), "Male"))),
        (CODED, CODED.assign(sex=CODED.sex + 1)),
    ],
    ids=["longer", "another word", "some rows", "codes"],
)
def test_another_spelling_of_a_category_is_refused_until_the_policy_lists_both(trained, audited):
    model = encoded(trained, "sex")
    found = refused(lambda: audited_ratio(audited, model))["respelled_category"]
    frame = scored(audited, model, f"{FAVOUR_1}sensitive sex\n{pasted(found)}")
    assert (frame.decision == model.predict(audited)).all()


def test_a_few_categories_that_the_model_never_saw_stop_nothing():
    towns = np.char.add("town ", np.random.default_rng(0).integers(60, size=len(ROWS)).astype(str))
    model = encoded(ROWS.assign(town=towns), "sex", "town")
    rows = ROWS.assign(town=pd.Series(towns).replace({"town 1": "town 61", "town 2": "town 62"}))
    assert audited_ratio(rows, model) == pytest.approx(true_ratio(model.predict(rows), rows.sex))
    notes = check(FAVOUR_1 + FOUR_FIFTHS, rows, model=model)["warnings"]
    assert [(note["code"], note["data"]["column"]) for note in notes] == [("unseen_category", "town")]


def best_150(rows):
    points = rows.hours + rows.age / 100 + 30 * (rows.sex == "M")
    return points >= np.sort(points)[-150]


def test_a_function_that_fails_on_small_batches_is_not_taken_for_steady():
    def quota(rows):
        return rows.groupby("sex").hours.transform(lambda hours: hours >= np.sort(hours)[-60])

    for model in (best_150, quota):
        assert "unsteady_model" in refused(lambda model=model: audited_flips(ROWS, model))
        assert audited_ratio(ROWS, model) == pytest.approx(true_ratio(model(ROWS), ROWS.sex))


def test_where_may_not_change_the_batch_of_a_model_that_ranks():
    assert "unsteady_model" in refused(lambda: audited_ratio(ROWS, best_150, "data where age > 30"))


def test_a_function_that_squeezes_one_row_is_steady():
    assert audited_flips(CODED, lambda rows: by_position(rows).squeeze()) == CODED.hours.between(31, 60).sum()
