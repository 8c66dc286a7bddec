"""What a model keeps when it is trained again, and what it may not use."""

import inspect

import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
from helpers import refusal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import FeatureAgglomeration
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import all_estimators

import fairlogic
from fairlogic.predictors.retraining.settings import safe_copy

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {"sex": RNG.integers(2, size=600), "x": RNG.normal(size=600), "code": RNG.integers(8, size=600)}
)
Y = (2 * X.sex + X.x + 2 * (X.code % 2) + RNG.normal(size=600) > 2.5).astype(int)
ROWS = X.assign(y=Y, w=np.where(Y, 9, 1))
LINES = "sensitive sex\nlet label = y == 1\nrequire abs(parity_gap(g)) <= {} for g in sex"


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


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_text_that_is_not_known_is_refused_and_every_default_is_known():
    assert "`input`" in refusal(lambda: safe_copy(make_pipeline(CountVectorizer(input="filename"))))
    assert "`C`" in refusal(lambda: safe_copy(GridSearchCV(cached(), {"logisticregression__C": ["a/b"]})))
    assert safe_copy(GridSearchCV(cached(), {"logisticregression__solver": ["saga"]})).param_grid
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
    text = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1).fit(X, Y).booster_.model_to_string()
    files({"m.txt": text.replace(old, new)})
    assert f"`{named}`" in refusal(lambda: retrained("m.txt"))
