"""Trains XGBoost's models again, with the settings that they keep or that their trees show."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, diagnose
from fairlogic.predictors.libraries.boosters import AS_TRAINED
from fairlogic.predictors.libraries.xgboost.predictor import xgboost_rounds
from fairlogic.predictors.outputs import OutputReading
from fairlogic.predictors.retraining import Examples, not_kept

# The parts of XGBoost's configuration that shape a model, and the keys in them that only describe one.
_SECTIONS = {
    *("tree_train_param", "gbtree_train_param", "gbtree_model_param", "dart_train_param"),
    *("gblinear_train_param", "linear_train_param", "learner_train_param", "reg_loss_param"),
    *("poisson_regression_param", "tweedie_regression_param", "pseudo_huber_param", "quantile_loss_param"),
}
_OF_OBJECTIVES = ("scale_pos_weight", "tweedie_variance_power", "huber_slope", "quantile_alpha")
_RESULTS = {"num_trees", "updater_seq", "process_type", "disable_default_eval_metric"}
# What `XGBRFClassifier` sets. With a booster's own defaults, a forest's trees would all be the same.
_FOREST = {"learning_rate": 1, "subsample": 0.8, "colsample_bynode": 0.8, "reg_lambda": 1e-5}


def train_xgboost(predictor: Any, reading: OutputReading, examples: Examples) -> Any:
    """A booster with the same settings or, if its file kept none, with those that its trees show."""
    import xgboost

    booster = predictor.model
    if _shows_no_settings(booster):
        settings = _settings_of_trees(booster, predictor.name)
    else:
        settings = settings_of(booster)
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


def settings_of(booster: Any) -> dict[str, Any]:
    """Those that shape a model, as its configuration has them."""

    def sections(config: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
        for key, part in config.items():
            if isinstance(part, dict):
                yield from [part] if key in _SECTIONS else sections(part)

    listed = sections(json.loads(booster.save_config()))
    settings = {key: part[key] for part in listed for key in part if key not in _RESULTS}
    if settings["booster"] != "gblinear":
        # It follows from `tree_method`.
        settings.pop("updater", None)
    return settings


def _shows_no_settings(booster: Any) -> bool:
    """Whether the booster has just the settings of one that was read from its file."""
    import xgboost

    return settings_of(booster) == settings_of(xgboost.Booster(model_file=booster.save_raw()))


def _settings_of_trees(booster: Any, name: str) -> dict[str, Any]:
    """Those that a file does keep, with the depth that its trees show."""
    saved = settings_of(booster)
    if saved["booster"] == "dart":
        raise not_kept(f"the model {name}", "rate_drop", "an XGBoost file does not keep it", AS_TRAINED)
    settings = {key: saved[key] for key in ("objective", "booster")}
    settings |= {key: float(saved[key].strip("[]()")) for key in _OF_OBJECTIVES if key in saved}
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


def fitted_settings(estimator: Any) -> dict[str, Any]:
    """What a fitted estimator shows of its training, and its parameters do not."""
    booster = estimator.get_booster()
    is_from_file = _was_read_from_file(estimator)
    shown = _settings_of_trees(booster, type(estimator).__name__) if is_from_file else {}
    settings = {key: value for key, value in shown.items() if getattr(estimator, key, None) is None}
    if type(estimator).__name__.startswith("XGBRF"):
        # A forest has one round, and `n_estimators` is its number of trees.
        if trees := settings.pop("num_parallel_tree", None):
            settings["n_estimators"] = trees
    elif is_from_file or booster.attr("best_iteration") is not None:
        settings["n_estimators"] = xgboost_rounds(booster, as_estimator=True)
    return settings


def lost_settings(model: Any, name: str) -> list[Diagnostic]:
    """The note for a booster or a fitted estimator that was read from its file."""
    if not (_was_read_from_file(model) if hasattr(model, "fit") else _shows_no_settings(model)):
        return []
    message = (
        f"the model {name} shows no training settings, since an XGBoost file keeps none; "
        "its learning rate, sampling and monotone constraints, if it had any, are not kept"
    )
    lost = ["learning_rate", "subsample", "monotone_constraints"]
    return [diagnose(Code.SETTINGS_NOT_SAVED, message, hint=AS_TRAINED, settings=lost)]
