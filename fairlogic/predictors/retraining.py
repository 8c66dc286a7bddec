"""Trains a copy of a model on other rows, in the way of its library. The model itself is never changed."""

from __future__ import annotations

import copy
import json
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairlogic.language.diagnostics import InputError, error
from fairlogic.predictors.adapters import EstimatorPredictor
from fairlogic.predictors.boosters import LightGbmPredictor, XgboostPredictor
from fairlogic.predictors.networks import KerasPredictor, TorchPredictor
from fairlogic.predictors.protocol import Predictor

# A network is tuned for this many steps, with a rate of learning that falls to 0.
_STEPS, _BATCH, _RATE = 6000, 256, 3e-3


@dataclass(frozen=True, eq=False)
class Examples:
    """`given` is in the form that the predictor takes."""

    given: Any
    classes: NDArray[Any]
    weights: NDArray[np.float64] | None
    seed: int


def check_retrainable(predictor: Predictor) -> None:
    is_estimator = isinstance(predictor, EstimatorPredictor) and hasattr(predictor.model, "get_params")
    if not is_estimator and not isinstance(
        predictor, XgboostPredictor | LightGbmPredictor | KerasPredictor | TorchPredictor
    ):
        hint = "`repair` takes scikit-learn, XGBoost, LightGBM, Keras and torch models"
        raise error(f"the model {predictor.name} cannot be trained again", hint=hint)
    if predictor.is_regressor or not predictor.classes:
        raise error(
            f"the model {predictor.name} is not a classifier", hint="`repair` needs one that gives classes"
        )


def retrained(predictor: Predictor, examples: Examples) -> Any:
    trainers = {
        EstimatorPredictor: _estimator,
        XgboostPredictor: _xgboost,
        LightGbmPredictor: _lightgbm,
        KerasPredictor: _keras,
        TorchPredictor: _torch,
    }
    try:
        with warnings.catch_warnings(action="ignore"):
            return trainers[type(predictor)](predictor, examples)
    except InputError:
        raise
    except Exception as failure:
        cause = f"{type(failure).__name__}: {str(failure).strip().partition(chr(10))[0]}"
        raise error(f"training the model {predictor.name} again raised {cause}") from failure


def _estimator(predictor: Any, examples: Examples) -> Any:
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    model, given = clone(predictor.model), predictor.prepared(examples.given)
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
    last, prefix = model, ""
    while hasattr(last, "steps"):
        prefix, last = f"{prefix}{last.steps[-1][0]}__", last.steps[-1][1]
    if examples.weights is None:
        return model.fit(given, examples.classes)
    if not has_fit_parameter(last, "sample_weight"):
        raise error(f"{type(last).__name__} cannot be trained on weighted rows", hint="leave out the weight")
    return model.fit(given, examples.classes, **{f"{prefix}sample_weight": examples.weights})


def _xgboost(predictor: Any, examples: Examples) -> Any:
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
        settings["num_class"] = len(predictor.classes)
    rows = xgboost.DMatrix(
        predictor.prepared(examples.given), examples.classes, weight=examples.weights, enable_categorical=True
    )
    return xgboost.train(settings, rows, booster.num_boosted_rounds())


def _lightgbm(predictor: Any, examples: Examples) -> Any:
    import lightgbm

    booster, stale = predictor.model, ("num_iter", "early_stop", "categorical_", "n_estim")
    settings = {key: value for key, value in booster.params.items() if not key.startswith(stale)}
    rows = lightgbm.Dataset(predictor.prepared(examples.given), examples.classes, weight=examples.weights)
    return lightgbm.train({**settings, "verbosity": -1}, rows, booster.current_iteration())


def _steps(examples: Examples) -> int:
    return min(_STEPS, 60 * -(-len(examples.classes) // _BATCH))


def _keras(predictor: Any, examples: Examples) -> Any:
    import keras

    model = keras.models.clone_model(predictor.model)
    model.set_weights(predictor.model.get_weights())
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=bool(predictor.gives_logits))
    rate = keras.optimizers.schedules.CosineDecay(_RATE, _steps(examples))
    model.compile(
        keras.optimizers.Adam(rate),
        "binary_crossentropy" if model.output_shape[-1] == 1 else loss,
        steps_per_execution=50,
    )
    order = np.random.default_rng(examples.seed).integers(
        len(examples.classes), size=_steps(examples) * _BATCH
    )
    given = keras.tree.map_structure(lambda values: values[order], predictor.prepared(examples.given))
    weights = None if examples.weights is None else examples.weights[order]
    model.fit(
        given, examples.classes[order], sample_weight=weights, batch_size=_BATCH, shuffle=False, verbose=0
    )
    return model


def _torch(predictor: Any, examples: Examples) -> Any:
    import torch
    from torch.nn import functional

    model, inputs = copy.deepcopy(predictor.model), predictor.tensor(examples.given)
    classes = torch.tensor(examples.classes.astype(np.int64), device=inputs.device)
    weights = predictor.tensor(np.ones(len(classes)) if examples.weights is None else examples.weights)
    optimiser = torch.optim.Adam(model.parameters(), _RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _steps(examples))
    with torch.random.fork_rng():
        torch.manual_seed(examples.seed)
        model.train()
        for batch in torch.randint(len(classes), (_steps(examples), _BATCH)):
            output = model(inputs[batch]).reshape(_BATCH, -1)
            output = torch.cat([1 - output, output], 1) if output.shape[1] == 1 else output
            logits = output if predictor.gives_logits else output.clamp(min=1e-7).log()
            optimiser.zero_grad()
            loss: Any = (
                functional.cross_entropy(logits, classes[batch], reduction="none") * weights[batch]
            ).mean()
            loss.backward()
            optimiser.step()
            schedule.step()
    return model.train(predictor.model.training)
