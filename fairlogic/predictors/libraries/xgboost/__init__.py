"""XGBoost. It follows the indices in a file's trees unchecked, so they are checked here."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from fairlogic.language.diagnostics import Diagnostic
from fairlogic.language.text_files import read_bytes, read_text
from fairlogic.predictors.libraries.boosters import booster_of, save_booster
from fairlogic.predictors.libraries.scikit_learn.files import SAVERS
from fairlogic.predictors.libraries.xgboost import retraining, trees
from fairlogic.predictors.libraries.xgboost.predictor import (
    XgboostPredictor,
    xgboost_expectations,
    xgboost_notes,
    xgboost_rounds,
)
from fairlogic.predictors.library import EstimatorTraits, Library
from fairlogic.predictors.losses import Loss
from fairlogic.predictors.model_files import DAMAGED, MOST_MODEL_BYTES, FileForm, ModelFile, points_inside
from fairlogic.predictors.protocol import Expectation, Predictor, base_classes
from fairlogic.predictors.reading.parts import Readers
from fairlogic.predictors.retraining import Retraining


class _Traits(EstimatorTraits):
    splits_at_seen_values = True

    def expectations(self, model: Any, values: Sequence[Sequence[Any]]) -> list[Expectation | None]:
        booster = booster_of(model)
        return [] if booster is None else xgboost_expectations(booster, values)

    def notes(self, model: Any, name: str) -> list[Diagnostic]:
        if (booster := booster_of(model)) is None:
            return []
        return xgboost_notes(booster, xgboost_rounds(booster, as_estimator=booster is not model), name)

    def thresholds(self, model: Any) -> dict[int, set[float]]:
        learner = json.loads(model.get_booster().save_raw("json"))["learner"]
        thresholds: dict[int, set[float]] = {}
        for tree in _trees_of(learner):
            nodes = zip(tree["split_indices"], tree["split_conditions"], tree["left_children"], strict=True)
            for feature, threshold, left in nodes:
                if left >= 0:
                    thresholds.setdefault(feature, set()).add(threshold)
        return thresholds

    def loss(self, model: Any) -> Loss:
        own = retraining.settings_of(booster_of(model))
        return Loss.called(own["objective"], own.get("tweedie_variance_power"), own.get("quantile_alpha"))

    def fitted_settings(self, model: Any) -> dict[str, Any]:
        return {} if booster_of(model) is None else retraining.fitted_settings(model)

    def lost_settings(self, model: Any, name: str) -> list[Diagnostic]:
        return [] if booster_of(model) is None else retraining.lost_settings(model, name)

    def set_setting(self, model: Any, setting: str, value: Any) -> None:
        # Its `set_params` would hand every setting to the fitted booster, which cannot read them all.
        if hasattr(model, setting):
            setattr(model, setting, value)
        else:
            model.kwargs = {**getattr(model, "kwargs", {}), setting: value}


def _load(file: ModelFile) -> Predictor:
    import xgboost

    content = read_bytes(file.path)
    if file.path.suffix.lower() == ".json":
        content = read_text(file.path, most=MOST_MODEL_BYTES).encode()
        _check_trees(json.loads(content))
    elif not content.startswith(b"{") or not content.endswith(b"}"):
        raise ValueError(DAMAGED)
    booster = xgboost.Booster(model_file=bytearray(content))
    _check_trees(json.loads(booster.save_raw("json")))
    # An estimator marks the file that it saves, and is what will serve it again.
    return XgboostPredictor(booster, file.reference, as_estimator=booster.attr("scikit_learn") is not None)


def _trees_of(learner: dict[str, Any]) -> list[dict[str, Any]]:
    """The trees of a saved model. A linear model has none."""
    booster = learner["gradient_booster"]
    return list(booster.get("gbtree", booster)["model"].get("trees", ()))


def _check_trees(saved: Any) -> None:
    if not isinstance(saved, dict) or "learner" not in saved:
        raise ValueError("this is not a file that XGBoost's `save_model` wrote")
    features = int(saved["learner"]["learner_model_param"]["num_feature"])
    for tree in _trees_of(saved["learner"]):
        left = np.array(tree["left_children"], np.int64)
        right = np.array(tree["right_children"], np.int64)
        feature = np.array(tree["split_indices"], np.int64)
        is_whole = len(left) == len(right) == len(feature) == int(tree["tree_param"]["num_nodes"])
        if not is_whole or not points_inside(left != -1, left, right, feature, features):
            raise ValueError(DAMAGED)


LIBRARY = Library(
    name="XGBoost",
    packages={"xgboost": "xgboost"},
    extra="xgboost",
    accepts=lambda model: ("xgboost", "Booster") in base_classes(model),
    adapt=XgboostPredictor,
    files=[FileForm(suffixes=[".json", ".ubj", ".xgb"], load=_load, risk=None)],
    readers=Readers(
        classifiers=dict.fromkeys(["XGBClassifier", "XGBRFClassifier"], trees.read_xgboost_estimator),
        regressors=dict.fromkeys(["XGBRegressor", "XGBRFRegressor"], trees.read_xgboost_regressor),
        served=trees.read_served_booster,
    ),
    retraining=Retraining(
        retraining.train_xgboost,
        lost_settings=lambda predictor, has_weights: retraining.lost_settings(
            predictor.model, predictor.name
        ),
    ),
    savers={".json": save_booster, ".ubj": save_booster, **SAVERS},
    traits=_Traits(),
)
