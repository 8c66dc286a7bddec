"""Trains a copy of a model on other rows, in the way of its library. The model itself is never changed."""

from __future__ import annotations

import copy
import json
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairlogic.language.diagnostics import InputError, error, first_line
from fairlogic.predictors.boosters import LightGbmPredictor, XgboostPredictor
from fairlogic.predictors.estimators import EstimatorPredictor
from fairlogic.predictors.keras_models import KerasPredictor
from fairlogic.predictors.outputs import OutputReading
from fairlogic.predictors.protocol import Predictor
from fairlogic.predictors.torch_models import TorchPredictor
from fairlogic.runtime.arrays import Floats

# A network is tuned for this many steps, with a rate of learning that falls to 0.
_STEPS = 6000
_BATCH = 256
_RATE = 3e-3


@dataclass(frozen=True, eq=False)
class Examples:
    """The training set. `given` is in the form that the predictor takes."""

    given: Any
    classes: NDArray[Any]
    weights: Floats | None
    seed: int


def check_retrainable(predictor: Predictor, reading: OutputReading) -> None:
    """Raise unless the model is a classifier from a library that can train it again."""
    is_estimator = isinstance(predictor, EstimatorPredictor) and hasattr(predictor.model, "get_params")
    if not is_estimator and not isinstance(
        predictor, XgboostPredictor | LightGbmPredictor | KerasPredictor | TorchPredictor
    ):
        hint = "`repair` takes scikit-learn, XGBoost, LightGBM, Keras and torch models"
        raise error(f"the model {predictor.name} cannot be trained again", hint=hint)
    if not reading.classes:
        raise error(
            f"the model {predictor.name} is not a classifier",
            hint="`repair` needs classes; `gives` after `model` says what the outputs are",
        )


def retrained(predictor: Predictor, reading: OutputReading, examples: Examples) -> Any:
    """A copy of the model, trained on `examples`."""
    trainers = {
        EstimatorPredictor: _estimator,
        XgboostPredictor: _xgboost,
        LightGbmPredictor: _lightgbm,
        KerasPredictor: _keras,
        TorchPredictor: _torch,
    }
    try:
        with warnings.catch_warnings(action="ignore"):
            return trainers[type(predictor)](predictor, reading, examples)
    except InputError:
        raise
    except Exception as failure:
        raise error(f"training the model {predictor.name} again raised {first_line(failure)}") from failure


def _estimator(predictor: Any, reading: OutputReading, examples: Examples) -> Any:
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    model = clone(predictor.model)
    given = examples.given
    settings = model.get_params()
    model.set_params(
        **{
            key: examples.seed
            for key, value in settings.items()
            if key.endswith("random_state") and value is None
        }
    )
    # Stopping early would need rows to watch.
    model.set_params(**{key: None for key in settings if key.endswith("early_stopping_rounds")})
    # Weights go to the last step of a pipeline, under the names of the steps that lead to it.
    last = model
    prefix = ""
    while hasattr(last, "steps"):
        step_name, last = last.steps[-1]
        prefix += f"{step_name}__"
    if examples.weights is None:
        return model.fit(given, examples.classes)
    if not has_fit_parameter(last, "sample_weight"):
        raise error(f"{type(last).__name__} cannot be trained on weighted rows", hint="leave out the weight")
    return model.fit(given, examples.classes, **{f"{prefix}sample_weight": examples.weights})


def _xgboost(predictor: Any, reading: OutputReading, examples: Examples) -> Any:
    """A saved booster forgets how it was trained, so the depth is read from its trees."""
    import xgboost

    booster = predictor.model
    learner = json.loads(booster.save_config())["learner"]
    known = learner["gradient_booster"].get("tree_train_param", {})
    settings = {
        key: known[key] for key in ("eta", "lambda", "alpha", "gamma", "min_child_weight") if key in known
    }
    settings["max_depth"] = max(
        1, *(line.count("\t") for tree in booster.get_dump() for line in tree.splitlines())
    )
    settings |= {"objective": learner["objective"]["name"], "seed": examples.seed}
    if "multi" in settings["objective"]:
        settings["num_class"] = len(reading.classes)
    rows = xgboost.DMatrix(examples.given, examples.classes, weight=examples.weights, enable_categorical=True)
    return xgboost.train(settings, rows, predictor.rounds)


def _lightgbm(predictor: Any, reading: OutputReading, examples: Examples) -> Any:
    import lightgbm

    booster = predictor.model
    stale = ("num_iter", "early_stop", "categorical_", "n_estim")
    settings = {key: value for key, value in booster.params.items() if not key.startswith(stale)}
    rows = lightgbm.Dataset(examples.given, examples.classes, weight=examples.weights)
    return lightgbm.train({**settings, "verbosity": -1}, rows, booster.current_iteration())


def _steps(examples: Examples) -> int:
    return min(_STEPS, 60 * -(-len(examples.classes) // _BATCH))


def _keras(predictor: Any, reading: OutputReading, examples: Examples) -> Any:
    import keras

    model = keras.models.clone_model(predictor.model)
    model.set_weights(predictor.model.get_weights())
    losses = keras.losses
    loss = losses.BinaryCrossentropy if reading.width == 1 else losses.SparseCategoricalCrossentropy
    rate = keras.optimizers.schedules.CosineDecay(_RATE, _steps(examples))
    model.compile(
        keras.optimizers.Adam(rate),
        loss(from_logits=reading.gives == "logits"),
        steps_per_execution=50,
    )
    order = np.random.default_rng(examples.seed).integers(
        len(examples.classes), size=_steps(examples) * _BATCH
    )
    given = keras.tree.map_structure(lambda values: values[order], predictor.tensors(examples.given))
    weights = None if examples.weights is None else examples.weights[order]
    model.fit(
        given, examples.classes[order], sample_weight=weights, batch_size=_BATCH, shuffle=False, verbose=0
    )
    return model


def _torch(predictor: Any, reading: OutputReading, examples: Examples) -> Any:
    import torch
    from torch.nn import functional

    model = copy.deepcopy(predictor.model)
    inputs = predictor.tensor(examples.given)
    classes = torch.tensor(examples.classes.astype(np.int64), device=inputs.device)
    weights = predictor.tensor(np.ones(len(classes)) if examples.weights is None else examples.weights)
    optimiser = torch.optim.Adam(model.parameters(), _RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _steps(examples))
    with torch.random.fork_rng():
        torch.manual_seed(examples.seed)
        model.train()
        for batch in torch.randint(len(classes), (_steps(examples), _BATCH)):
            output = model(inputs[batch]).reshape(_BATCH, -1)
            if reading.gives == "logits":
                logits = torch.cat([torch.zeros_like(output), output], 1) if reading.width == 1 else output
            else:
                chances = torch.cat([1 - output, output], 1) if reading.width == 1 else output
                logits = chances.clamp(min=1e-7).log()
            optimiser.zero_grad()
            loss: Any = (
                functional.cross_entropy(logits, classes[batch], reduction="none") * weights[batch]
            ).mean()
            loss.backward()
            optimiser.step()
            schedule.step()
    return model.train(predictor.model.training)
