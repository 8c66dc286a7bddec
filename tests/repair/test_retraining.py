"""What a model keeps when it is trained again, and what it may not use."""

import inspect
import json
import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
import xgboost
from helpers import refusal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import FeatureAgglomeration
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.utils import all_estimators

import fairlogic
from fairlogic.predictors.libraries.scikit_learn.settings import safe_copy
from fairlogic.predictors.libraries.scikit_learn.structure import estimators_inside
from fairlogic.repair.twins import TwinRows

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {"sex": RNG.integers(2, size=600), "x": RNG.normal(size=600), "code": RNG.integers(8, size=600)}
)
Y = (2 * X.sex + X.x + 2 * (X.code % 2) + RNG.normal(size=600) > 2.5).astype(int)
ROWS = X.assign(y=Y, w=np.where(Y, 9, 1))
LINES = "sensitive sex\nlet label = y == 1\nrequire abs(parity_gap(g)) <= {} for g in sex"
QUICK = {"method": "greedy", "evaluations": 5, "max_rules": 2}


def retrained(model, before=""):
    """The model trained again with nothing changed."""
    return fairlogic.parse(before + LINES.format(1)).repair(ROWS, model).retrained.model


def cached(**options):
    return make_pipeline(StandardScaler(), LogisticRegression(), **options)


CACHING = {
    "pipeline": lambda: cached(memory="cache"),
    "bagged": lambda: BaggingClassifier(cached(memory="cache"), 2),
    "calibrated": lambda: CalibratedClassifierCV(cached(memory="cache"), cv=2),
    "grid": lambda: GridSearchCV(cached(), [{"memory": ["cache"]}], cv=2),
    "candidate": lambda: GridSearchCV(
        cached(), {"standardscaler": np.array([FeatureAgglomeration(2, memory="cache")])}, cv=2
    ),
    "column": lambda: make_pipeline(
        make_column_transformer((FeatureAgglomeration(2, memory="cache"), [0, 1, 2])), LogisticRegression()
    ),
}


@pytest.mark.parametrize("name", CACHING)
def test_no_cache_is_opened_at_any_depth(name, files):
    folder = files({})
    model = CACHING[name]().fit(X, Y)
    (folder / "cache").rename(folder / "first")
    assert retrained(model).score(X, Y) > 0.6
    assert not (folder / "cache").exists()


def test_a_file_without_trust_opens_no_cache_when_it_is_reweighed(files):
    model = BaggingClassifier(make_pipeline(StandardScaler(), LogisticRegression()), 2).fit(X, Y)
    model.estimator.memory = "cache"
    folder = files({"m.skops": skops.io.dumps(model)})
    result = fairlogic.parse(LINES.format(0.2)).repair(ROWS, "m.skops", group_aware=True, max_loss=0.3)
    assert (result.rounds > 0, (folder / "cache").exists()) == (True, False)


def test_a_seed_that_is_too_large_for_the_models_library():
    model = LogisticRegression().fit(X, Y)
    policy = fairlogic.parse(LINES.format(0.2))
    assert policy.repair(ROWS, model, group_aware=True, max_loss=0.3, seed=2**40).rounds > 0


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_text_that_is_not_known_is_refused_and_every_default_is_known():
    assert "`input`" in refusal(lambda: safe_copy(make_pipeline(CountVectorizer(input="filename"))))
    assert "`C`" in refusal(lambda: safe_copy(GridSearchCV(cached(), {"logisticregression__C": ["a/b"]})))
    assert safe_copy(GridSearchCV(cached(), {"logisticregression__solver": ["saga"]})).param_grid
    assert safe_copy(GridSearchCV(xgboost.XGBClassifier(), {"tree_method": ["hist"]})).param_grid
    for _, kind in all_estimators():
        if all(own.default is not own.empty for own in inspect.signature(kind).parameters.values()):
            assert type(safe_copy(kind())) is kind


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("[forcedsplits_filename: ]", "[forcedsplits_filename: splits.json]", "forcedsplits_filename"),
        ("[boosting: gbdt]", "[boosting: gbdt forcedbins_filename=bins.json]", "boosting"),
    ],
)
def test_a_lightgbm_file_cannot_name_another(old, new, named, files):
    text = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1).fit(X, Y).booster_.model_to_string()
    files({"m.txt": text.replace(old, new)})
    assert f"`{named}`" in refusal(lambda: retrained("m.txt"))


def flat(config):
    parts = (flat(own) if isinstance(own, dict) else {key: own} for key, own in config.items())
    return {key: own for part in parts for key, own in part.items()}


def test_a_booster_keeps_every_setting_and_a_forests_file_its_trees(files):
    settings = {"booster": "dart", "rate_drop": 0.3, "num_parallel_tree": 2, "tree_method": "exact"}
    settings |= {"objective": "binary:logistic", "scale_pos_weight": 3, "monotone_constraints": "(0,1,0)"}
    booster = xgboost.train(settings, xgboost.DMatrix(X, Y), 3)
    old, new = (flat(json.loads(own.save_config())) for own in (booster, retrained(booster)))
    assert {key for key in old if old[key] != new[key]} <= {"base_score"}
    booster.save_model(files({}) / "dart.json")
    assert "`rate_drop`" in refusal(lambda: retrained("dart.json"))
    xgboost.XGBRFClassifier(n_estimators=12, max_depth=3).fit(X, Y).save_model("forest.json")
    loaded = xgboost.XGBRFClassifier()
    loaded.load_model("forest.json")
    for trees in (retrained("forest.json").get_dump(), retrained(loaded).get_booster().get_dump()):
        assert len(set(trees)) == len(trees) == 12


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 1, 1: 8}])
def test_a_lightgbm_file_keeps_its_objective_and_its_class_weights(class_weight, files):
    model = lightgbm.LGBMClassifier(n_estimators=3, class_weight=class_weight, verbose=-1, n_jobs=1)
    model.set_params(monotone_constraints=[0, 1, 0], interaction_constraints=[[0, 1], [2]])
    model.fit(X, (Y & (X.x > 0))).booster_.save_model(files({}) / "m.txt")
    result = fairlogic.parse(LINES.format(1)).repair(ROWS.assign(y=Y & (X.x > 0)), "m.txt")
    new = result.retrained.model
    assert new.dump_model()["monotone_constraints"] == [0, 1, 0]
    assert new.predict(X).mean() == pytest.approx(model.predict_proba(X)[:, 1].mean(), abs=0.03)
    assert ("settings_not_saved" in [str(note.code) for note in result.warnings]) == bool(class_weight)


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_categories_that_were_named_in_fit_stay_categories(is_wrapped):
    model = lightgbm.LGBMClassifier(n_estimators=5, min_data_per_group=5, verbose=-1, n_jobs=1)
    model = GridSearchCV(model, {"num_leaves": [6]}, cv=2) if is_wrapped else model
    new = retrained(model.fit(X, Y, categorical_feature=["code"]))
    splits = getattr(new, "best_estimator_", new).booster_.trees_to_dataframe()
    assert set(splits.query("split_feature == 'code'").decision_type) == {"=="}


def test_named_categories_beside_pandas_ones_are_refused():
    mixed = X.astype({"sex": "category"})
    model = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1).fit(
        mixed, Y, categorical_feature=["sex", "code"]
    )
    assert "`categorical_feature`" in refusal(lambda: retrained(model))


def test_a_frozen_model_is_fitted_again():
    forest = RandomForestClassifier(5, max_depth=3, random_state=0).fit(X, Y)
    (inner,) = retrained(CalibratedClassifierCV(FrozenEstimator(forest)).fit(X, Y)).calibrated_classifiers_
    alone = retrained(forest).predict_proba(X)
    assert np.array_equal(inner.estimator.predict_proba(X), alone)
    assert np.array_equal(retrained(FrozenEstimator(forest)).predict_proba(X), alone)
    assert not np.array_equal(forest.predict_proba(X), alone)


WRAPPERS = {
    "grid": lambda: GridSearchCV(cached(), {"logisticregression__C": [1]}, cv=2, scoring="roc_auc"),
    "fixed": lambda: FixedThresholdClassifier(cached()),
    "tuned": lambda: TunedThresholdClassifierCV(cached(), cv=2, thresholds=5),
    "voting": lambda: VotingClassifier([("a", cached()), ("b", LogisticRegression())], voting="soft"),
    "stacking": lambda: StackingClassifier([("a", cached())], cv=2),
    "calibrated": lambda: CalibratedClassifierCV(cached(), cv=2),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_weights_reach_the_learner_inside_a_wrapper(name):
    model = WRAPPERS[name]().fit(X, Y)
    new = retrained(model, "data weight w\n")
    weighted = LogisticRegression().fit(X, Y, ROWS.w / ROWS.w.mean()).predict_proba(X)[:, 1].mean()
    inner = [own for own in estimators_inside(new) if isinstance(own, Pipeline) and hasattr(own[-1], "coef_")]
    for own in (new, *inner):
        assert own.predict_proba(X)[:, 1].mean() == pytest.approx(weighted, abs=0.06)
    assert inner
    assert weighted > Y.mean() + 0.15
    assert not any("Request" in kind for kind in skops.io.get_untrusted_types(data=skops.io.dumps(new)))


def test_the_users_own_routing_is_kept_and_a_learner_without_weights_is_named():
    with sklearn.config_context(enable_metadata_routing=True):
        model = cached()
        for step in model:
            step.set_fit_request(sample_weight=True)
        new = retrained(model.fit(X, Y), "data weight w\n")
    assert new[0].mean_[0] == pytest.approx(np.average(X.sex, weights=ROWS.w), abs=0.04)
    vote = VotingClassifier([("a", cached()), ("b", KNeighborsClassifier())]).fit(X, Y)
    assert "KNeighborsClassifier" in refusal(lambda: retrained(vote, "data weight w\n"))


def test_a_product_of_features_does_not_bring_the_attribute_back(monkeypatch):
    rows = ROWS.assign(code=np.where(X.code < 5, 0, 1 + X.sex))
    encoder = make_column_transformer((OneHotEncoder(), ["sex", "code"]), remainder="passthrough")
    model = make_pipeline(encoder, PolynomialFeatures(2), LogisticRegression()).fit(rows[X.columns], Y)
    policy = fairlogic.parse(LINES.format(0.3))
    new = policy.repair(rows, model, max_loss=0.3).model
    assert np.array_equal(new.predict_proba(rows.assign(sex=0)), new.predict_proba(rows.assign(sex=1)))
    # Pairs that change every hidden input at once miss the product, which the real rows then show.
    monkeypatch.setattr(TwinRows, "_parts", lambda self: [self._blindness])
    assert "cannot be made blind to sex" in refusal(lambda: policy.repair(rows, model, max_loss=0.3))


@pytest.mark.parametrize(("claim", "most"), [("rate(depends_on(sex)) <= 5%", 0.05), ("!depends_on(sex)", 0)])
def test_columns_that_recode_the_attribute_are_repaired_with_it(claim, most):
    def inputs(sex):
        return pd.DataFrame({"x": X.x, "sex_F": 1 - sex, "sex_M": sex})

    model = LogisticRegression().fit(inputs(X.sex), Y)
    policy = fairlogic.parse(f"sensitive sex\nlet label = y == 1\nrequire {claim}")
    result = policy.repair(ROWS.assign(**inputs(X.sex)), model, max_loss=0.3)
    old, new = (np.mean(own.predict(inputs(0)) != own.predict(inputs(1))) for own in (model, result.model))
    assert new <= most < 0.3 < old
    assert most or (result.verdict, result.dropped.rate.value) == ("pass", 0)


def test_neither_repair_nor_learn_passes_where_check_has_a_doubt():
    rows = ROWS.assign(sex=X.sex.mask((X.x > 0) & (X.code > 1)))
    policy = fairlogic.parse(
        "sensitive sex\nlet label = y == 1\nrequire abs(parity_gap(g)) <= 0.25 for g in sex"
    )
    model = LogisticRegression().fit(X[["x"]], Y)
    checked = policy.check(rows, model)
    assert (checked.verdict, bool(checked.doubts)) == ("inconclusive", True)
    for result in (policy.repair(rows, model, seconds=1e-9), policy.learn(rows[["sex", "x", "y"]], **QUICK)):
        assert result.verdict == "inconclusive"
        assert {doubt.code for doubt in result.doubts} == {doubt.code for doubt in checked.doubts}
    classifier = fairlogic.FairRuleClassifier(policy, favourable=1, **QUICK)
    with pytest.warns(UserWarning, match="do not pass"):
        classifier.fit(rows[["sex", "x"]], Y)
    stored = pickle.loads(pickle.dumps(classifier)).result_
    assert (
        [(own.code, own.data) for own in stored.doubts]
        == [(own.code, own.data) for own in classifier.result_.doubts]
        != []
    )
