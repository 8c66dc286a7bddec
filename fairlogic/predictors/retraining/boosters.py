"""Trains XGBoost's and LightGBM's own model objects again."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any

from fairlogic.language.diagnostics import Diagnostic, warning
from fairlogic.predictors.outputs import OutputReading
from fairlogic.predictors.protocol import Predictor, packages_of
from fairlogic.predictors.retraining.examples import Examples
from fairlogic.predictors.retraining.settings import lightgbm_settings
from fairlogic.predictors.scikit_parts import final_estimator


def train_xgboost(predictor: Any, reading: OutputReading, examples: Examples) -> Any:
    """A booster with the same settings. If it shows none, the depth is read from its trees."""
    import xgboost

    booster = predictor.model
    learner = json.loads(booster.save_config())["learner"]
    settings = _xgboost_settings(booster)
    if _shows_no_settings(booster):
        depths = (line.count("\t") for tree in booster.get_dump() for line in tree.splitlines())
        settings["max_depth"] = max(1, *depths)
    objective = learner["objective"]
    settings |= {"objective": objective["name"], "seed": examples.seed, **objective.get("reg_loss_param", {})}
    settings["booster"] = learner["gradient_booster"]["name"]
    if "multi" in settings["objective"]:
        settings["num_class"] = len(reading.classes)
    rows = xgboost.DMatrix(
        examples.blinded,
        examples.classes,
        weight=examples.weights,
        enable_categorical=True,
        feature_types=booster.feature_types,
    )
    return xgboost.train(settings, rows, predictor.rounds)


def _xgboost_settings(booster: Any) -> dict[str, Any]:
    """The settings in which a booster differs from one that was just read from its file."""
    import xgboost

    def tree_settings(model: Any) -> dict[str, Any]:
        trees = json.loads(model.save_config())["learner"]["gradient_booster"]
        return dict(trees.get("gbtree", trees).get("tree_train_param", {}))

    usual = tree_settings(xgboost.Booster(model_file=booster.save_raw()))
    return {key: value for key, value in tree_settings(booster).items() if value != usual.get(key)}


def _shows_no_settings(booster: Any) -> bool:
    return not _xgboost_settings(booster)


def lost_settings(predictor: Predictor) -> list[Diagnostic]:
    """The warning for an XGBoost model whose settings may have been left behind by its file."""
    last = final_estimator(predictor.model)
    if "xgboost" not in packages_of(last):
        return []
    is_estimator = hasattr(last, "get_booster")
    # An estimator takes these from the file that it reads, and has none of its own otherwise.
    was_loaded = not is_estimator or last.base_score is not None
    if not was_loaded or not _shows_no_settings(last.get_booster() if is_estimator else last):
        return []
    message = (
        f"the model {predictor.name} shows no training settings, since an XGBoost file keeps none; "
        "monotone constraints and the like, if it had any, are not kept"
    )
    return [warning(message, hint="give the estimator as it was trained, or saved as .skops or .pkl")]


def train_lightgbm(predictor: Any, reading: OutputReading, examples: Examples) -> Any:
    """A booster with the same settings, which its file does keep."""
    import lightgbm

    booster = predictor.model
    settings = lightgbm_settings(_saved_settings(booster), predictor.name)
    saved = booster.dump_model(num_iteration=1)
    infos = [saved["feature_infos"].get(name, {}) for name in saved["feature_names"]]
    categorical = [position for position, info in enumerate(infos) if info.get("values")]
    rows = lightgbm.Dataset(
        examples.blinded, examples.classes, weight=examples.weights, categorical_feature=categorical or "auto"
    )
    rounds = booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration()
    return lightgbm.train({**settings, "verbosity": -1}, rows, rounds)


def _saved_settings(booster: Any) -> dict[str, Any]:
    """Each setting under its main name. Before 4.7, LightGBM reads them from a file but not from a text."""
    import lightgbm

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.txt"
        booster.save_model(path, num_iteration=1)
        return dict(lightgbm.Booster(model_file=path).params)
