"""Regressors as forms, whose sum is the prediction or its logarithm."""

import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from read_models import AMOUNTS, LABELS, MIXED, NUMBERS, check_reading, refused_part
from sklearn import ensemble, linear_model, svm, tree
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor, XGBRFRegressor

from fairlogic.forms.base import Unreadable
from fairlogic.predictors.reading.parts import take_apart

pytestmark = pytest.mark.filterwarnings("ignore")
FEW = {"n_estimators": 5, "random_state": 0}
QUIET = {**FEW, "verbose": -1, "n_jobs": 1}
LINEAR = "LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV HuberRegressor BayesianRidge"


def xgboost(objective, **settings):
    return XGBRegressor(objective=objective, n_jobs=1, **FEW, **settings)


IDENTITY = [
    ensemble.RandomForestRegressor(criterion="poisson", **FEW),
    ensemble.ExtraTreesRegressor(**FEW),
    ensemble.GradientBoostingRegressor(**FEW),
    ensemble.GradientBoostingRegressor(loss="quantile", alpha=0.7, init="zero", **FEW),
    ensemble.HistGradientBoostingRegressor(loss="quantile", quantile=0.3, max_iter=5),
    *(getattr(linear_model, name)() for name in LINEAR.split() if name not in ("Lasso", "ElasticNet")),
    linear_model.Lasso(0.01, selection="random", random_state=0),
    linear_model.ElasticNet(0.01),
    linear_model.SGDRegressor(random_state=0),
    linear_model.TweedieRegressor(power=0),
    svm.LinearSVR(random_state=0),
    *map(xgboost, ["reg:squarederror", "reg:squaredlogerror", "reg:absoluteerror", "reg:pseudohubererror"]),
    xgboost("reg:quantileerror", quantile_alpha=0.4),
    xgboost("reg:squarederror", booster="dart", rate_drop=0.5),
    XGBRFRegressor(n_jobs=1, **FEW),
    *(LGBMRegressor(objective=name, **QUIET) for name in ("l2", "l1", "huber", "fair", "quantile", "mape")),
    LGBMRegressor(boosting_type="rf", subsample=0.7, subsample_freq=1, **QUIET),
]
LOG = [
    *(ensemble.HistGradientBoostingRegressor(loss=loss, max_iter=5) for loss in ("poisson", "gamma")),
    linear_model.PoissonRegressor(),
    linear_model.GammaRegressor(),
    linear_model.TweedieRegressor(power=1.5),
    *map(xgboost, ["count:poisson", "reg:gamma", "reg:tweedie"]),
    *(LGBMRegressor(objective=name, **QUIET) for name in ("poisson", "gamma", "tweedie")),
]


@pytest.mark.parametrize(
    ("model", "link"),
    [*((model, "identity") for model in IDENTITY), *((model, "log") for model in LOG)],
    ids=lambda case: case if isinstance(case, str) else type(case).__name__,
)
def test_a_regressor_and_its_booster(model, link):
    check_reading(model.fit(NUMBERS, AMOUNTS), link, width=1e-3)
    if booster := getattr(model, "_Booster", None):
        check_reading(booster, link, blank=["a"], width=1e-3)


@pytest.mark.parametrize("kind", [tree.DecisionTreeRegressor, tree.ExtraTreeRegressor])
def test_a_single_tree_has_no_slack(kind):
    check_reading(kind(random_state=0).fit(NUMBERS, AMOUNTS), "identity", blank=["b"], width=0)


def test_a_regressor_in_a_pipeline_in_a_search():
    columns = make_column_transformer((OneHotEncoder(), ["job"]), remainder=StandardScaler())
    search = GridSearchCV(make_pipeline(columns, linear_model.Ridge()), {"ridge__alpha": [1, 2]}, cv=2)
    check_reading(search.fit(MIXED, AMOUNTS), "identity", rows=MIXED, width=1e-12)


def test_outputs_that_are_declared_against_the_link():
    plain = xgboost("reg:squarederror").fit(NUMBERS, LABELS * 0.6 + 0.2).get_booster()
    check_reading(plain, "logistic", "logits")
    assert "gives values, which are taken as probabilities" in refused_part(plain, "probabilities")
    counts = xgboost("count:poisson").fit(NUMBERS, AMOUNTS).get_booster()
    assert "gives values, which are taken as logits" in refused_part(counts, "logits")
    logistic = xgboost("reg:logistic").fit(NUMBERS, LABELS).get_booster()
    check_reading(logistic, "logistic", "probabilities")
    assert "gives probabilities, which are taken as logits" in refused_part(logistic, "logits")
    assert "gives probabilities, which are taken as values" in refused_part(logistic)
    binary = LGBMClassifier(**QUIET).fit(NUMBERS, LABELS).booster_
    assert "gives probabilities, which are taken as values" in refused_part(binary, "values")
    stump = tree.DecisionTreeRegressor().fit(NUMBERS, LABELS)
    assert "gives values, which are taken as classes" in refused_part(stump, "classes")


@pytest.mark.parametrize(
    ("model", "part"),
    [
        (xgboost("reg:logistic"), "XGBoost with the objective reg:logistic"),
        (xgboost("binary:logitraw"), "XGBoost with the objective binary:logitraw"),
        (xgboost("reg:squarederror", booster="gblinear"), "XGBoost with the booster gblinear"),
        (XGBClassifier(objective="reg:squarederror", **FEW), "XGBoost with the objective reg:squarederror"),
        (LGBMRegressor(objective="cross_entropy", **QUIET), "LightGBM with the objective cross_entropy"),
        (LGBMRegressor(reg_sqrt=True, **QUIET), "LightGBM with `reg_sqrt`"),
        (LGBMClassifier(objective="l2", **QUIET), "LightGBM with the objective regression"),
        (ensemble.GradientBoostingRegressor(init=linear_model.Ridge(), **FEW), "with an `init` model"),
        (ensemble.BaggingRegressor(**FEW), "BaggingRegressor"),
        (ensemble.BaggingClassifier(tree.DecisionTreeRegressor(), **FEW), "in the place of a classifier"),
    ],
)
def test_refusals(model, part):
    with pytest.raises(Unreadable, match=part):
        take_apart(model.fit(NUMBERS, LABELS))
