"""The exact classes whose trees can be read, each with its reader."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from fairlogic.predictors.boosters import XgboostPredictor
from fairlogic.predictors.ensembles import scikit_trees
from fairlogic.predictors.ensembles.genuine import check_unpatched, class_of
from fairlogic.predictors.ensembles.lightgbm_trees import read_lightgbm_booster, read_lightgbm_estimator
from fairlogic.predictors.ensembles.neutral import Unreadable
from fairlogic.predictors.ensembles.pipelines import split_pipeline
from fairlogic.predictors.ensembles.trees import Trees
from fairlogic.predictors.ensembles.xgboost_trees import read_xgboost_booster, read_xgboost_estimator
from fairlogic.predictors.protocol import Predictor

_READERS: dict[tuple[str, str], Callable[[Any], Trees]] = {
    ("xgboost", "XGBClassifier"): read_xgboost_estimator,
    ("xgboost", "XGBRFClassifier"): read_xgboost_estimator,
    ("lightgbm", "LGBMClassifier"): read_lightgbm_estimator,
    ("lightgbm", "Booster"): read_lightgbm_booster,
    ("sklearn", "DecisionTreeClassifier"): scikit_trees.read_forest,
    ("sklearn", "ExtraTreeClassifier"): scikit_trees.read_forest,
    ("sklearn", "RandomForestClassifier"): scikit_trees.read_forest,
    ("sklearn", "ExtraTreesClassifier"): scikit_trees.read_forest,
    ("sklearn", "GradientBoostingClassifier"): scikit_trees.read_gradient_boosting,
    ("sklearn", "HistGradientBoostingClassifier"): scikit_trees.read_histogram_boosting,
}


def read_trees(predictor: Predictor) -> tuple[list[Any], Trees]:
    """The steps that prepare a model's features, and the trees that read those. Raises `Unreadable`."""
    steps, last = split_pipeline(predictor.model)
    if isinstance(predictor, XgboostPredictor) and class_of(last) == ("xgboost", "Booster"):
        check_unpatched(last)
        return steps, read_xgboost_booster(last, predictor.rounds)
    if class_of(last) not in _READERS:
        raise Unreadable(type(last).__name__)
    check_unpatched(last)
    if len(getattr(last, "classes_", (0, 1))) != 2:
        raise Unreadable(f"{type(last).__name__} with {len(last.classes_)} classes")
    trees = _READERS[class_of(last)](last)
    return [*steps, *trees.own_steps], trees


def hard_voting(model: Any) -> Any:
    """A copy of a forest, or of a pipeline that ends in one, in which each tree has one whole vote."""
    copied = deepcopy(model)
    _, forest = split_pipeline(copied)
    if _READERS.get(class_of(forest)) is not scikit_trees.read_forest:
        raise Unreadable(f"hard voting by {type(forest).__name__}, which is no forest")
    for estimator in getattr(forest, "estimators_", [forest]):
        value = estimator.tree_.value
        value[:] = np.arange(value.shape[2]) == value.argmax(axis=2)[..., None]
    return copied
