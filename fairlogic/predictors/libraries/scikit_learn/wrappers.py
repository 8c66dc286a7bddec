"""Takes a model out of scikit-learn's pipelines and wrappers, down to the trees or weights in it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.predictors.libraries.scikit_learn.pipelines import PIPELINE_SETTINGS, thawed
from fairlogic.predictors.protocol import class_of
from fairlogic.predictors.reading.class_checks import check_settings, check_unpatched
from fairlogic.predictors.reading.parts import Parts, Trees, alone, behind, take_apart
from fairlogic.predictors.reading.preparation import passes_through
from fairlogic.predictors.reading.responses import Calibration, Output, Response, ResponseCut
from fairlogic.runtime.arrays import Indices

_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")
_CALIBRATORS = {
    "sigmoid": "_SigmoidCalibration",
    "isotonic": "IsotonicRegression",
    "temperature": "_TemperatureScaling",
}
_OUTPUTS: dict[str, Output] = {"predict_proba": "chance", "decision_function": "margin"}


def _pipeline(model: Any) -> Parts:
    check_settings(model, PIPELINE_SETTINGS)
    steps = [step for _, step in model.steps[:-1] if not passes_through(step)]
    return behind(steps, take_apart(model.steps[-1][1]))


def _classifier(model: Any) -> Parts:
    """The parts of a model whose wrapper takes it for a classifier."""
    parts = take_apart(model)
    if parts.response.is_regression:
        raise Unreadable(f"the regressor {parts.members[0].name} in the place of a classifier")
    return parts


def _output(estimator: Any, methods: Sequence[str], parts: Parts) -> Output:
    """The first of these outputs that the estimator has. It must follow from the estimator's sum."""
    method = next((method for method in methods if hasattr(estimator, method)), methods[0])
    response = parts.response
    is_known = response.has_chances if method == "predict_proba" else response.margin_scale is not None
    if method not in _OUTPUTS or not is_known:
        raise Unreadable(f"the `{method}` of this {parts.members[0].name}")
    return _OUTPUTS[method]


def _threshold(model: Any, estimator: Any, value: float | str, positive: Any) -> Parts:
    parts = _classifier(estimator)
    methods = list(_OUTPUTS) if model.response_method == "auto" else [model.response_method]
    output = _output(estimator, methods, parts)
    if isinstance(value, str):
        value = 0.5 if output == "chance" else 0.0
    of_class = 1 if positive is None else estimator.classes_.tolist().index(positive)
    return replace(parts, cut=ResponseCut(output, float(value), of_class))


def _fixed_threshold(model: Any) -> Parts:
    check_settings(model, ("estimator", "threshold", "pos_label", "response_method"))
    return _threshold(model, getattr(model, "estimator_", model.estimator), model.threshold, model.pos_label)


def _tuned_threshold(model: Any) -> Parts:
    tuning = ("scoring", "thresholds", "cv", "refit", "n_jobs", "random_state", "store_cv_results")
    check_settings(model, ("estimator", "response_method", *tuning))
    return _threshold(model, model.estimator_, model.best_threshold_, model._curve_scorer._get_pos_label())


def _calibrated(model: Any) -> Parts:
    check_settings(model, ("estimator", "method", "cv", "n_jobs", "ensemble"))
    folds = list(map(_calibrated_fold, model.calibrated_classifiers_))
    if len(folds) == 1:
        return folds[0]
    return _average("CalibratedClassifierCV", list(map(_as_logistic, folds)), np.ones(len(folds)))


def _calibrated_fold(fold: Any) -> Parts:
    calibrator = fold.calibrators[0]
    is_own = class_of(fold) == ("sklearn", "_CalibratedClassifier")
    if not is_own or class_of(calibrator) != ("sklearn", _CALIBRATORS.get(fold.method)):
        raise Unreadable(f"CalibratedClassifierCV with the method {fold.method}, or a calibrator of its own")
    check_unpatched(fold, calibrator)
    parts = _classifier(fold.estimator)
    if parts.response.calibration:
        raise Unreadable("a model that is calibrated twice")
    reads = _output(fold.estimator, ["decision_function", "predict_proba"], parts)
    response = replace(parts.response, calibration=Calibration(calibrator, fold.method, reads))
    return replace(parts, response=response, cut=ResponseCut("chance", 0.5, is_strict=True))


def _as_logistic(parts: Parts) -> Parts:
    """A model whose calibration is a sigmoid of its very sum, as one with the link `logistic`."""
    response = parts.response
    calibration = response.calibration
    assert calibration is not None
    is_of_sum = calibration.reads == "margin" or response.link == "mean"
    if calibration.method != "sigmoid" or not is_of_sum or parts.is_average or calibration.calibrator.a_ >= 0:
        raise Unreadable(
            f"an average of {parts.members[0].name} models with {calibration.method} calibration; "
            "calibrate one model, with ensemble=False or FrozenEstimator"
        )
    slope = -float(calibration.calibrator.a_)
    offset = -float(calibration.calibrator.b_)
    if calibration.reads == "margin":
        to_logit = slope * (response.margin_scale or 1), offset
    else:
        to_logit = slope / (2 * response.reach), offset + slope / 2
    return Parts([replace(parts.members[0], to_logit=to_logit)], Response("logistic"))


def _voting(model: Any) -> Parts:
    check_settings(model, ("estimators", "voting", "weights", "n_jobs", "flatten_transform", "verbose"))
    if model.voting != "soft":
        raise Unreadable("VotingClassifier with hard voting")
    weights = model._weights_not_none or np.ones(len(model.estimators_))
    return _average("VotingClassifier", list(map(_classifier, model.estimators_)), weights)


def _bagging(model: Any) -> Parts:
    sampling = ("n_estimators", "max_samples", "max_features", "bootstrap", "bootstrap_features", "oob_score")
    check_settings(model, ("estimator", "warm_start", "n_jobs", "random_state", "verbose", *sampling))
    bag = list(map(_on_features, map(_classifier, model.estimators_), model.estimators_features_))
    average = _average("BaggingClassifier", bag, np.ones(len(bag)))
    cores = [member.core for member in average.members if isinstance(member.core, Trees)]
    if any(core.link != "mean" or len(core.trees) > 1 for core in cores) or any(
        parts.is_average or parts.response.calibration for parts in bag
    ):
        return average
    # A bag of single trees is a forest, whose ties are exact.
    return alone("BaggingClassifier", replace(cores[0], trees=[core.trees[0] for core in cores]))


def _on_features(parts: Parts, features: Indices) -> Parts:
    """A model that is given only these of the features."""
    members = []
    for member in parts.members:
        if member.steps or not isinstance(member.core, Trees):
            raise Unreadable(f"BaggingClassifier of {'pipelines' if member.steps else member.name}")
        trees = [
            replace(tree, feature=np.where(tree.feature < 0, -1, features[tree.feature.clip(0)]))
            for tree in member.core.trees
        ]
        codes = {int(features[index]): own for index, own in member.core.trained_codes.items()}
        core = replace(member.core, trees=trees, trained_codes=codes, gets_array=True)
        members.append(replace(member, core=core))
    return replace(parts, members=members)


def _average(name: str, models: Sequence[Parts], weights: Any) -> Parts:
    if min(weights) < 0 or not sum(weights):
        raise Unreadable(f"{name} with a negative weight")
    members = []
    for parts, weight in zip(models, weights, strict=True):
        if parts.response.calibration:
            parts = _as_logistic(parts)
        for member in parts.members if weight else ():
            if not isinstance(member.core, Trees):
                advice = (
                    "; calibrate one model, with ensemble=False or FrozenEstimator" if member.to_logit else ""
                )
                raise Unreadable(f"{name} that averages {member.name} with other models{advice}")
            if not parts.response.has_chances:
                raise Unreadable(f"{name} with {member.name} in it whose objective gives no probabilities")
            members.append(replace(member, share=member.share * weight / sum(weights)))
    return Parts(members, Response("mean"), is_average=True)


WRAPPERS: dict[str, Callable[[Any], Parts]] = {
    "Pipeline": _pipeline,
    **dict.fromkeys(_SEARCHES, lambda model: take_apart(model.best_estimator_)),
    "FrozenEstimator": lambda model: take_apart(thawed(model)),
    "FixedThresholdClassifier": _fixed_threshold,
    "TunedThresholdClassifierCV": _tuned_threshold,
    "CalibratedClassifierCV": _calibrated,
    "VotingClassifier": _voting,
    "BaggingClassifier": _bagging,
}
