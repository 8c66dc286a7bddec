"""Trains XGBoost's and LightGBM's own model objects again."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, diagnose
from fairlogic.predictors.libraries.boosters import LightGbmPredictor, xgboost_rounds
from fairlogic.predictors.libraries.scikit_learn.settings import (
    estimators_inside,
    lightgbm_settings,
    not_kept,
)
from fairlogic.predictors.outputs import OutputReading
from fairlogic.predictors.protocol import Predictor, packages_of
from fairlogic.predictors.retraining.examples import Examples
from fairlogic.runtime.arrays import Floats

# The parts of XGBoost's configuration that shape a model, and the keys in them that only describe one.
_XGBOOST_SECTIONS = {
    *("tree_train_param", "gbtree_train_param", "gbtree_model_param", "dart_train_param"),
    *("gblinear_train_param", "linear_train_param", "learner_train_param", "reg_loss_param"),
}
_XGBOOST_RESULTS = {"num_trees", "updater_seq", "process_type", "disable_default_eval_metric"}
# What `XGBRFClassifier` sets. With a booster's own defaults, a forest's trees would all be the same.
_FOREST = {"learning_rate": 1, "subsample": 0.8, "colsample_bynode": 0.8, "reg_lambda": 1e-5}
_AS_TRAINED = "give the estimator as it was trained, or saved as .skops or .pkl"


def train_xgboost(predictor: Any, reading: OutputReading, examples: Examples) -> Any:
    """A booster with the same settings or, if its file kept none, with those that its trees show."""
    import xgboost

    booster = predictor.model
    if _shows_no_settings(booster):
        settings = _settings_of_trees(booster, predictor.name)
    else:
        settings = _xgboost_settings(booster)
    if "multi" in settings["objective"]:
        settings["num_class"] = len(reading.classes)
    rows = xgboost.DMatrix(
        examples.blinded,
        examples.classes,
        weight=examples.weights,
        enable_categorical=True,
        feature_types=booster.feature_types,
    )
    return xgboost.train({**settings, "seed": examples.seed}, rows, predictor.rounds)


def _xgboost_settings(booster: Any) -> dict[str, Any]:
    def sections(config: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
        for key, part in config.items():
            if isinstance(part, dict):
                yield from [part] if key in _XGBOOST_SECTIONS else sections(part)

    listed = sections(json.loads(booster.save_config()))
    settings = {key: part[key] for part in listed for key in part if key not in _XGBOOST_RESULTS}
    if settings["booster"] != "gblinear":
        # It follows from `tree_method`.
        settings.pop("updater", None)
    return settings


def _shows_no_settings(booster: Any) -> bool:
    """Whether the booster has just the settings of one that was read from its file."""
    import xgboost

    return _xgboost_settings(booster) == _xgboost_settings(xgboost.Booster(model_file=booster.save_raw()))


def _settings_of_trees(booster: Any, name: str) -> dict[str, Any]:
    """Those that a file does keep, with the depth that its trees show."""
    saved = _xgboost_settings(booster)
    if saved["booster"] == "dart":
        raise not_kept(f"the model {name}", "rate_drop", "an XGBoost file does not keep it", _AS_TRAINED)
    settings = {key: saved[key] for key in ("objective", "booster")}
    if "scale_pos_weight" in saved:
        settings["scale_pos_weight"] = float(saved["scale_pos_weight"])
    if saved["booster"] == "gbtree":
        depths = (line.count("\t") for tree in booster.get_dump() for line in tree.splitlines())
        trees = int(saved["num_parallel_tree"])
        settings |= {
            "max_depth": max(1, *depths),
            "num_parallel_tree": trees,
            **(_FOREST if trees > 1 else {}),
        }
    return settings


def _was_read_from_file(estimator: Any) -> bool:
    """An XGBoost estimator takes its `base_score` from the file that it reads, and has none otherwise."""
    return estimator.base_score is not None and _shows_no_settings(estimator.get_booster())


def _is_fitted_booster(estimator: Any, package: str) -> bool:
    return package in packages_of(estimator) and getattr(estimator, "_Booster", None) is not None


def estimator_settings(fitted: Any) -> dict[str, Any]:
    """What a fitted XGBoost or LightGBM estimator shows of its training, and its parameters do not."""
    settings: dict[str, Any] = {}
    if _is_fitted_booster(fitted, "xgboost"):
        booster = fitted.get_booster()
        is_from_file = _was_read_from_file(fitted)
        if is_from_file:
            shown = _settings_of_trees(booster, type(fitted).__name__)
            settings = {key: value for key, value in shown.items() if getattr(fitted, key) is None}
        if type(fitted).__name__.startswith("XGBRF"):
            # A forest has one round, and `n_estimators` is its number of trees.
            if trees := settings.pop("num_parallel_tree", None):
                settings["n_estimators"] = trees
        elif is_from_file or booster.attr("best_iteration") is not None:
            settings["n_estimators"] = xgboost_rounds(booster, as_estimator=True)
    elif _is_fitted_booster(fitted, "lightgbm"):
        if fitted.best_iteration_:
            settings["n_estimators"] = fitted.best_iteration_
        if not fitted.booster_.pandas_categorical and (positions := _categorical_positions(fitted.booster_)):
            # They may have been named in the call of `fit`, which a wrapper makes for us.
            settings["categorical_column"] = positions
    return settings


def check_categories_kept(before: Any, after: Any) -> None:
    """Raise if a LightGBM estimator now takes for a number what it took for a category."""
    if not (_is_fitted_booster(before, "lightgbm") and _is_fitted_booster(after, "lightgbm")):
        return
    infos = _feature_infos(after.booster_)
    positions = _categorical_positions(before.booster_)
    if any(info and not info["values"] for position, info in enumerate(infos) if position in positions):
        hint = "give each of those columns the pandas type `category`, and train the model again"
        raise not_kept(type(before).__name__, "categorical_feature", "it was an argument of `fit`", hint)


def lost_settings(predictor: Predictor, has_weights: bool) -> list[Diagnostic]:
    """A note for a model whose file left some of its settings behind."""
    model = predictor.model
    if isinstance(predictor, LightGbmPredictor) and not has_weights and _weight_by_class(model) is not None:
        message = (
            f"the model {predictor.name} was trained with weights, which a LightGBM file does not keep; "
            "the classes are weighted to the shares that its first trees show"
        )
        return [diagnose(Code.SETTINGS_NOT_SAVED, message, hint=_AS_TRAINED, settings=["class_weight"])]
    estimators = [part for part in estimators_inside(model) if _is_fitted_booster(part, "xgboost")]
    is_booster = "xgboost" in packages_of(model) and not estimators
    if not (_shows_no_settings(model) if is_booster else any(map(_was_read_from_file, estimators))):
        return []
    message = (
        f"the model {predictor.name} shows no training settings, since an XGBoost file keeps none; "
        "its learning rate, sampling and monotone constraints, if it had any, are not kept"
    )
    lost = ["learning_rate", "subsample", "monotone_constraints"]
    return [diagnose(Code.SETTINGS_NOT_SAVED, message, hint=_AS_TRAINED, settings=lost)]


def class_weights(predictor: Predictor, classes: NDArray[Any]) -> Floats | None:
    """For a LightGBM booster that was trained with weights, those that give these rows the same shares."""
    totals = _weight_by_class(predictor.model) if isinstance(predictor, LightGbmPredictor) else None
    if totals is None:
        return None
    counts = np.bincount(classes.astype(np.int64), minlength=len(totals))
    return np.asarray(totals * len(classes) / np.maximum(counts, 1))


def _weight_by_class(booster: Any) -> Floats | None:
    """Each class's total weight in training, divided by the number of rows. None if no weights show.

    The first trees start from the weighted shares p, and a tree's Hessians add up to Σw · p(1 - p),
    times K / (K - 1) for K classes.
    """
    settings = _saved_settings(booster)
    is_plain = settings.get("boost_from_average") and settings.get("sigmoid") == 1
    has_own_weights = settings.get("is_unbalance") or settings.get("scale_pos_weight") != 1
    if settings.get("objective") not in ("binary", "multiclass") or not is_plain or has_own_weights:
        return None
    roots = [tree["tree_structure"] for tree in booster.dump_model(num_iteration=1)["tree_info"]]
    if not all("internal_value" in root for root in roots):
        return None
    starts = np.array([root["internal_value"] for root in roots])
    shares = expit([-starts[0], starts[0]]) if len(roots) == 1 else softmax(starts)
    sides = (roots[-1]["left_child"], roots[-1]["right_child"])
    hessian = sum(side.get("internal_weight", side.get("leaf_weight")) for side in sides)
    factor = len(roots) / (len(roots) - 1) if len(roots) > 1 else 1
    mean_weight = hessian / (factor * shares[-1] * (1 - shares[-1]) * roots[-1]["internal_count"])
    # `class_weight="balanced"` keeps the mean weight at 1.
    is_balanced = np.ptp(shares) < 1e-3
    return np.asarray(mean_weight * shares) if is_balanced or abs(mean_weight - 1) > 0.02 else None


def train_lightgbm(predictor: Any, reading: OutputReading, examples: Examples) -> Any:
    """A booster with the same settings, which its file does keep."""
    import lightgbm

    booster = predictor.model
    settings = lightgbm_settings(_saved_settings(booster), predictor.name)
    objective = booster.dump_model(num_iteration=1).get("objective", "").partition(" ")[0]
    if settings.get("objective") != objective:
        raise not_kept(f"the model {predictor.name}", "objective", "its file does not keep it", _AS_TRAINED)
    rows = lightgbm.Dataset(
        examples.blinded,
        examples.classes,
        weight=examples.weights,
        categorical_feature=_categorical_positions(booster) or "auto",
    )
    rounds = booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration()
    return lightgbm.train({**settings, "verbosity": -1}, rows, rounds)


def _categorical_positions(booster: Any) -> list[int]:
    return [position for position, info in enumerate(_feature_infos(booster)) if info.get("values")]


def _feature_infos(booster: Any) -> list[dict[str, Any]]:
    """A feature that was constant in training has an empty one."""
    saved = booster.dump_model(num_iteration=1)
    return [saved["feature_infos"].get(name, {}) for name in saved["feature_names"]]


def _saved_settings(booster: Any) -> dict[str, Any]:
    """Each setting under its main name. Before 4.7, LightGBM reads them from a file but not from a text."""
    import lightgbm

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.txt"
        booster.save_model(path, num_iteration=1)
        return dict(lightgbm.Booster(model_file=path).params)
