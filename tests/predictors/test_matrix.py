"""Library, preprocessing, wrapper, types and source combined, against plain pandas and the model itself.

The suite runs a seeded sample that has every value of every dimension. With FAIRLOGIC_TESTS=all it runs every
combination; -s prints the counts.
"""

import warnings
from collections import Counter
from functools import lru_cache
from itertools import product

import catboost
import duckdb
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from applicants import applicants, true_flips
from helpers import check
from interpret.glassbox import ExplainableBoostingClassifier
from sampling import sample_of, without_effects
from sklearn import ensemble, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

import fairlogic

NUMBERS = ["age", "hours", "pay"]
TEXTS = ["sex", "job"]
SAMPLE = 8
LIBRARIES = {
    "logistic": lambda: LogisticRegression(max_iter=300),
    "forest": lambda: ensemble.RandomForestClassifier(5, max_depth=5, random_state=0),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(max_iter=10, max_depth=3, random_state=0),
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=10, max_depth=3, enable_categorical=True, n_jobs=1),
    "lightgbm": lambda: lightgbm.LGBMClassifier(n_estimators=10, num_leaves=8, verbose=-1, n_jobs=1),
    "catboost": lambda: catboost.CatBoostClassifier(10, depth=3, silent=True, allow_writing_files=False),
    "explainable": lambda: ExplainableBoostingClassifier(
        max_bins=12, interactions=2, outer_bags=1, max_rounds=40, learning_rate=0.3, n_jobs=1
    ),
    "network": lambda: MLPClassifier((8, 4), solver="lbfgs", max_iter=60, random_state=0),
}


def columns(numbers, texts, **options):
    return make_column_transformer(
        (make_pipeline(*numbers), NUMBERS), (make_pipeline(*texts), TEXTS), **options
    )


def one_hot():
    return preprocessing.OneHotEncoder(handle_unknown="ignore")


PREPROCESSING = {
    "none": lambda: None,
    "standard": lambda: columns(
        [SimpleImputer(), preprocessing.StandardScaler()], [one_hot()], sparse_threshold=0
    ),
    "sparse": lambda: columns(
        [SimpleImputer(), preprocessing.MaxAbsScaler()], [one_hot()], sparse_threshold=1
    ),
    "curved": lambda: columns(
        [SimpleImputer(), preprocessing.FunctionTransformer(np.log1p), preprocessing.PowerTransformer()],
        [one_hot()],
        sparse_threshold=0,
    ),
    "binned": lambda: columns(
        [SimpleImputer(), preprocessing.KBinsDiscretizer(strategy="uniform")], [one_hot()], sparse_threshold=0
    ),
    "ordinal": lambda: columns(
        [SimpleImputer(strategy="median", add_indicator=True), preprocessing.MinMaxScaler()],
        [preprocessing.OrdinalEncoder(encoded_missing_value=-1)],
    ).set_output(transform="pandas"),
}
WRAPPERS = {
    "bare": lambda model: model,
    "search": lambda model: GridSearchCV(model, {}, cv=2, error_score="raise"),
    "calibrated": lambda model: CalibratedClassifierCV(model, cv=2),
    "calibrated once": lambda model: CalibratedClassifierCV(model, cv=2, method="isotonic", ensemble=False),
    "threshold": lambda model: FixedThresholdClassifier(model, threshold=0.3),
    "function": lambda model: model,
}
TYPES = {
    "float64": lambda rows: rows,
    "float32": lambda rows: rows.astype(dict.fromkeys(NUMBERS, np.float32)),
    "nullable": lambda rows: rows.astype({"age": "Int64", "hours": "Int32", "pay": "Float64"}),
    "spaced": lambda rows: rows.assign(sex=" " + rows.sex, job=" " + rows.job),
    "codes": lambda rows: rows.assign(sex=np.where(rows.sex == "Male", 1, 2)),
}
SOURCES = {
    "pandas": lambda rows: rows,
    "polars": pl.from_pandas,
    "csv": lambda rows: rows.to_csv("d.csv", index=False) or "d.csv",
    "parquet": lambda rows: rows.to_parquet("d.parquet") or "d.parquet",
    "duckdb": duckdb.from_df,
}


def table(types, steps, seed):
    rows, label = applicants(600, seed)
    rng = np.random.default_rng(seed)
    rows["pay"] = pd.Series(rng.lognormal(3, 1, len(rows)).round(2)).mask(rng.random(len(rows)) < 0.1)
    rows["job"] = rng.choice(["clerk", "fitter", "nurse"], len(rows))
    label ^= (rows.pay.isna() & (rows.job == "nurse")) | (rows.pay > 90)
    rows = TYPES[types](rows)
    return rows.astype(dict.fromkeys(TEXTS, "category")) if steps == "none" else rows, label


@lru_cache(maxsize=1)
def fitted(library, steps, wrapper, types):
    rows, label = table(types, steps, seed=0)
    model = LIBRARIES[library]()
    if (first := PREPROCESSING[steps]()) is not None:
        model = make_pipeline(first, model)
    with warnings.catch_warnings(action="ignore"):
        return WRAPPERS[wrapper](model).fit(rows[:450], label[:450])


@lru_cache(maxsize=1)
def truths(library, steps, wrapper, types):
    """The audited rows with the model's own answers; and they and unseen rows, with scores and flips."""
    model = fitted(library, steps, wrapper, types)
    rows, unseen = (table(types, steps, seed)[0] for seed in range(2))
    truth = rows.assign(
        accepted=model.predict(rows) == 1,
        recorded=model.predict_proba(rows)[:, 1].astype(float),
        flips=true_flips(model.predict, rows),
    )
    both = pd.concat([truth, unseen.assign(flips=true_flips(model.predict, unseen))])[[*rows, "flips"]]
    return rows, truth, both.assign(score=model.predict_proba(both[[*rows]])[:, 1].astype(float))


def is_possible(library, steps, *_):
    """Only the boosters take categories and missing values as they are, and one takes no sparse matrix."""
    if steps == "none":
        return library in ("histogram", "xgboost", "lightgbm")
    return (library, steps) != ("histogram", "sparse")


def combinations():
    dimensions = LIBRARIES, PREPROCESSING, WRAPPERS, TYPES, SOURCES
    sample = sample_of([one for one in product(*dimensions) if is_possible(*one)], SAMPLE)
    assert [set(values) for values in zip(*sample, strict=True)] == list(map(set, dimensions))
    return sample


def as_function(model, like):
    def score(frame):
        rows = frame if isinstance(frame, pd.DataFrame) else frame.to_pandas()
        return model.predict_proba(rows.astype(like.dtypes))

    return score


@pytest.fixture(scope="module")
def tally():
    counts = Counter()
    yield counts
    print("".join(f"\n{outcome}: {count}" for outcome, count in sorted(counts.items())))


@pytest.mark.sampled(4)
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("library", "steps", "wrapper", "types", "source"), combinations())
@without_effects
def test_our_answers_are_the_models_own(library, steps, wrapper, types, source, tally, files):
    files({})
    model = fitted(library, steps, wrapper, types)
    rows, truth, both = truths(library, steps, wrapper, types)
    given = as_function(model, rows) if wrapper == "function" else model
    data = SOURCES[source](truth)
    header = f"model inputs {', '.join(rows)} favourable 1\nsensitive sex\n"
    claims = ["abs(score - recorded) <= 1e-6", "decision -> accepted", "accepted -> decision"]
    claims += ["depends_on(sex) -> flips", "flips -> depends_on(sex)"]
    tally["combinations"] += 1
    result = check(header + "".join(f"require {claim}\n" for claim in claims), data, model=given)
    assert [line["verdict"] for line in result["requirements"]] == ["pass"] * len(claims)
    assert truth.flips.any()
    tally["decisions, scores and depends_on right"] += 1

    try:
        verified = fairlogic.parse(header).verify(data, given, top=2, max_length=4, effort=0.05)
    except fairlogic.InputError as refusal:
        unread = {"calibrated": "", "function": "function"}[wrapper]
        assert wrapper == "function" or "ensemble=False" in str(refusal)
        assert f"cannot read {unread}" in str(refusal)
        tally["proofs refused by name"] += 1
        return
    if source == "csv":
        both = SOURCES[source](both)
    assert (verified.verdict, bool(verified.conditions)) == ("fail", True)
    blank = " | ".join(f"missing({name})" for name in rows)
    conditions = verified.to_dict()["conditions"]
    formulas = [own["formula"].replace("missing(inputs)", f"({blank})") for own in conditions]
    counts = check("".join(f"report count(({formula}) & flips)\n" for formula in formulas), both)["reports"]
    assert [count["results"][0]["value"] for count in counts] == [0] * len(formulas)
    tally["proofs right"] += 1
