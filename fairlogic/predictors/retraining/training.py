"""Chooses how a model is trained again."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

from fairlogic.language.diagnostics import InputError, error, first_line
from fairlogic.predictors.libraries.boosters import LightGbmPredictor, XgboostPredictor
from fairlogic.predictors.libraries.keras import KerasPredictor
from fairlogic.predictors.libraries.scikit_learn.predictor import EstimatorPredictor
from fairlogic.predictors.libraries.scikit_learn.retraining import train_estimator
from fairlogic.predictors.libraries.torch import TorchPredictor
from fairlogic.predictors.outputs import OutputReading
from fairlogic.predictors.protocol import Predictor
from fairlogic.predictors.retraining.boosters import train_lightgbm, train_xgboost
from fairlogic.predictors.retraining.examples import Examples
from fairlogic.predictors.retraining.networks import tune_keras, tune_torch

_TRAINERS: dict[type[Predictor], Callable[[Any, OutputReading, Examples], Any]] = {
    EstimatorPredictor: train_estimator,
    XgboostPredictor: train_xgboost,
    LightGbmPredictor: train_lightgbm,
    KerasPredictor: tune_keras,
    TorchPredictor: tune_torch,
}


def check_retrainable(predictor: Predictor, reading: OutputReading) -> None:
    """Raise unless the model is a classifier from a library that can train it again."""
    is_foreign = isinstance(predictor, EstimatorPredictor) and not hasattr(predictor.model, "get_params")
    if is_foreign or type(predictor) not in _TRAINERS:
        hint = "`repair` takes scikit-learn, XGBoost, LightGBM, Keras and torch models"
        raise error(f"the model {predictor.name} cannot be trained again", hint=hint)
    if not reading.classes:
        raise error(
            f"the model {predictor.name} is not a classifier",
            hint="`repair` needs classes; `gives` after `model` says what the outputs are",
        )


def retrained(predictor: Predictor, reading: OutputReading, examples: Examples) -> Any:
    """A copy of the model, trained on `examples`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _TRAINERS[type(predictor)](predictor, reading, examples)
    except InputError:
        raise
    except Exception as failure:
        raise error(f"training the model {predictor.name} again raised {first_line(failure)}") from failure
