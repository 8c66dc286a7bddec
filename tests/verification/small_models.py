"""Real models of every kind that proofs read, over so few inputs that every one can be tried."""

from itertools import product

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

ONE = "model favourable 1\n"
RANGES = "sensitive s\nassume a in -3..8\nassume b in 0..6\n"
# As in the grid, only `b` may be blank.
HEADER = RANGES + "assume !missing(a) & !missing(c) & !missing(s)\n"
GRID = pd.DataFrame(product(range(-3, 9), [*range(7), np.nan], "pqrt", "xyz"), columns=list("abcs"))
LIGHT = {"n_estimators": 6, "num_leaves": 6, "min_child_samples": 3, "min_data_per_group": 3, "verbose": -1}


def encoded(model, numbers="passthrough", encoder=preprocessing.OneHotEncoder, sparse=0):
    steps = make_column_transformer((encoder(), ["c", "s"]), (numbers, ["b", "a"]), sparse_threshold=sparse)
    return make_pipeline(steps, model)


def filled(scaler):
    return make_pipeline(SimpleImputer(add_indicator=True), scaler)


MODELS = {
    "tree": lambda: encoded(DecisionTreeClassifier(max_depth=5)),
    "forest": lambda: encoded(
        ensemble.RandomForestClassifier(5, max_depth=4), preprocessing.StandardScaler()
    ),
    "forest with ties": lambda: encoded(ensemble.RandomForestClassifier(2, max_depth=30)),
    "extra trees": lambda: encoded(
        ensemble.ExtraTreesClassifier(5, max_depth=4), encoder=preprocessing.OrdinalEncoder
    ),
    "boosting": lambda: encoded(
        ensemble.GradientBoostingClassifier(n_estimators=8), filled(preprocessing.MinMaxScaler())
    ),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(max_iter=6, max_depth=3, min_samples_leaf=3),
    "xgboost": lambda: xgboost.XGBClassifier(
        n_estimators=6, max_depth=3, enable_categorical=True, max_cat_to_onehot=1
    ),
    "xgboost, sparse": lambda: encoded(xgboost.XGBClassifier(n_estimators=6, max_depth=3), sparse=1),
    "lightgbm": lambda: lightgbm.LGBMClassifier(**LIGHT),
    "lightgbm, zeros": lambda: encoded(lightgbm.LGBMClassifier(zero_as_missing=True, **LIGHT)),
}


def stepped(model, *steps, sparse=0):
    return encoded(model, make_pipeline(SimpleImputer(), *steps), sparse=sparse)


def forest():
    return ensemble.RandomForestClassifier(5, max_depth=4)


def boosting():
    return ensemble.GradientBoostingClassifier(n_estimators=8)


def xgb(**settings):
    return xgboost.XGBClassifier(n_estimators=6, max_depth=3, **settings)


def logistic():
    return stepped(LogisticRegression(), preprocessing.StandardScaler())


def network():
    return MLPClassifier((8, 4), solver="lbfgs", alpha=1)


def calibrated(model, method="sigmoid", ensemble=False):
    return CalibratedClassifierCV(model, method=method, cv=2, ensemble=ensemble)


def binned(encode):
    return preprocessing.KBinsDiscretizer(4, encode=encode, strategy="uniform")


def with_logarithm(model, function):
    """`b` may be any real in some tests, and is 0 in some rows."""
    logged = make_pipeline(SimpleImputer(), preprocessing.FunctionTransformer(function))
    steps = (preprocessing.OneHotEncoder(), ["c", "s"]), (logged, ["b"]), ("passthrough", ["a"])
    return make_pipeline(make_column_transformer(*steps, sparse_threshold=0), model)


LINEAR = {
    "logistic": logistic,
    "logistic, sparse": lambda: stepped(LogisticRegression(), preprocessing.MaxAbsScaler(), sparse=1),
    "linear svm": lambda: stepped(svm.LinearSVC()),
    "support vectors": lambda: stepped(svm.SVC(kernel="linear")),
    "ridge": lambda: stepped(linear_model.RidgeClassifier(), preprocessing.PowerTransformer()),
    "sgd": lambda: stepped(
        linear_model.SGDClassifier(loss="modified_huber", alpha=0.05), preprocessing.RobustScaler()
    ),
    "logistic, bins": lambda: stepped(LogisticRegression(), binned("onehot")),
    "logistic, logarithm": lambda: with_logarithm(LogisticRegression(), np.log1p),
    "logistic, quantiles": lambda: stepped(
        LogisticRegression(), preprocessing.QuantileTransformer(n_quantiles=9)
    ),
    "logistic, threshold": lambda: FixedThresholdClassifier(logistic(), threshold=0.3, pos_label=0),
    "calibrated svm": lambda: calibrated(stepped(svm.LinearSVC()), "isotonic"),
}
WRAPPED = {
    "fixed threshold": lambda: FixedThresholdClassifier(encoded(forest()), threshold=0.63),
    "threshold of a margin": lambda: stepped(
        FixedThresholdClassifier(boosting(), threshold=0.2, response_method="decision_function")
    ),
    "tuned threshold": lambda: TunedThresholdClassifierCV(encoded(xgb()), cv=2),
    "sigmoid": lambda: calibrated(encoded(xgb())),
    "isotonic": lambda: stepped(calibrated(boosting(), "isotonic")),
    "calibrated lightgbm": lambda: calibrated(encoded(lightgbm.LGBMClassifier(**LIGHT))),
    "calibrated folds": lambda: calibrated(encoded(forest()), ensemble=True),
    "bagging": lambda: encoded(
        ensemble.BaggingClassifier(DecisionTreeClassifier(max_depth=4), 5, max_features=0.8)
    ),
    "bagged boosting": lambda: stepped(ensemble.BaggingClassifier(boosting(), 2, max_features=0.9)),
    "voting forests": lambda: encoded(
        ensemble.VotingClassifier(
            [("a", forest()), ("b", DecisionTreeClassifier(max_depth=3))], voting="soft"
        )
    ),
    "mixed voting": lambda: ensemble.VotingClassifier(
        [("a", encoded(forest())), ("b", stepped(boosting())), ("c", encoded(xgb(), sparse=1))],
        voting="soft",
        weights=[1, 2, 3],
    ),
    "adaboost": lambda: stepped(
        ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=8)
    ),
    "logarithm": lambda: with_logarithm(xgb(), np.log1p),
    "root": lambda: with_logarithm(boosting(), np.sqrt),
    "power": lambda: stepped(xgb(), preprocessing.PowerTransformer()),
    "quantiles": lambda: stepped(
        forest(), preprocessing.QuantileTransformer(n_quantiles=9, output_distribution="normal")
    ),
    "numbered bins": lambda: stepped(forest(), binned("ordinal")),
    "one-hot bins": lambda: stepped(xgb(), binned("onehot"), sparse=1),
    "filled beside sparse": lambda: encoded(xgb(), filled(preprocessing.StandardScaler()), sparse=1),
    "scaled after sparse": lambda: stepped(
        make_pipeline(preprocessing.StandardScaler(with_mean=False), xgb()), sparse=1
    ),
    "stored zeros": lambda: encoded(make_pipeline(SimpleImputer(strategy="constant"), xgb()), sparse=1),
    "dart": lambda: encoded(xgb(booster="dart", rate_drop=0.4)),
    "missing marker": lambda: encoded(xgb(missing=3)),
    "raw logits": lambda: encoded(xgb(objective="binary:logitraw")),
    "hinge": lambda: encoded(xgb(objective="binary:hinge")),
}
NETWORKS = {
    "network": lambda: stepped(network(), preprocessing.StandardScaler()),
    "network, bins": lambda: stepped(network(), binned("onehot")),
    "network, logarithm": lambda: with_logarithm(network(), np.log1p),
    "calibrated network": lambda: calibrated(stepped(network(), preprocessing.MinMaxScaler())),
}
KINDS = MODELS | WRAPPED | LINEAR | NETWORKS


def with_answers(model, grid):
    answers = model.predict(grid).reshape(-1, 3)
    scores = (
        {"score": model.predict_proba(grid)[:, 1].astype(float)} if hasattr(model, "predict_proba") else {}
    )
    return grid.assign(flips=np.repeat(np.ptp(answers, axis=1) > 0, 3), given=answers.ravel(), **scores)


def fitted(name, seed):
    rng = np.random.default_rng(seed)
    grid = GRID.astype({"c": "category", "s": "category"})
    rows = grid.sample(250, random_state=seed)
    lean = (
        rows.a / 3 - rows.b.fillna(5) / 3 + (rows.c == "q") + (rows.s == "x") * (rows.a > 2) + (rows.a == 0)
    )
    model = KINDS[name]()
    model.set_params(**{key: seed for key in model.get_params() if key.endswith("random_state")})
    model.fit(rows, (lean + rng.normal(size=len(rows)) > 0.3).astype(int))
    return (
        model,
        grid,
        with_answers(model, grid),
    )
