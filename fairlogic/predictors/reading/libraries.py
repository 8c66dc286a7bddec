"""The exact classes whose trees or weights can be read, each with its reader."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.predictors.libraries.lightgbm.trees import read_lightgbm_booster, read_lightgbm_estimator
from fairlogic.predictors.libraries.scikit_learn import linear as scikit_linear
from fairlogic.predictors.libraries.scikit_learn import trees as scikit_trees
from fairlogic.predictors.libraries.scikit_learn.structure import final_estimator
from fairlogic.predictors.libraries.xgboost.trees import read_xgboost_estimator
from fairlogic.predictors.reading.class_checks import check_unpatched, class_of
from fairlogic.predictors.reading.parts import Coefficients, Trees

_LOGISTIC = ("LogisticRegression", "LogisticRegressionCV", "LinearDiscriminantAnalysis")
_WITH_MARGINS = ("LinearSVC", "RidgeClassifier", "RidgeClassifierCV", "SGDClassifier", "Perceptron")
_READERS: dict[tuple[str, str], Callable[[Any], Trees | Coefficients]] = {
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
    ("sklearn", "AdaBoostClassifier"): scikit_trees.read_adaboost,
    **{("sklearn", name): scikit_linear.read_logistic for name in _LOGISTIC},
    **{("sklearn", name): scikit_linear.read_margin for name in _WITH_MARGINS},
    **{("sklearn", name): scikit_linear.read_support_vectors for name in ("SVC", "NuSVC")},
}


def read_estimator(model: Any) -> Trees | Coefficients:
    """The inside of a classifier that wraps no other. Raises `Unreadable`."""
    if class_of(model) not in _READERS:
        raise Unreadable(type(model).__name__)
    check_unpatched(model)
    if len(getattr(model, "classes_", (0, 1))) != 2:
        raise Unreadable(f"{type(model).__name__} with {len(model.classes_)} classes")
    return _READERS[class_of(model)](model)


def hard_voting(model: Any) -> Any:
    """A copy of a forest, or of a pipeline that ends in one, in which each tree has one whole vote."""
    copied = deepcopy(model)
    forest = final_estimator(copied)
    if _READERS.get(class_of(forest)) is not scikit_trees.read_forest:
        raise Unreadable(f"hard voting by {type(forest).__name__}, which is no forest")
    for estimator in getattr(forest, "estimators_", [forest]):
        value = estimator.tree_.value
        value[:] = np.arange(value.shape[2]) == value.argmax(axis=2)[..., None]
    return copied
