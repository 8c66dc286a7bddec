"""Trains scikit-learn's estimators again, and those of other libraries that follow its conventions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from fairlogic.language.diagnostics import error
from fairlogic.predictors.outputs import OutputReading
from fairlogic.predictors.protocol import base_classes, packages_of
from fairlogic.predictors.retraining.examples import Examples, differing_features
from fairlogic.predictors.retraining.settings import safe_copy
from fairlogic.predictors.scikit_parts import final_estimator, is_pipeline, wrapped_models


def train_estimator(predictor: Any, reading: OutputReading, examples: Examples) -> Any:
    """A copy with the same settings. For soft labels, its preprocessing and its wrappers stay as fitted."""
    from sklearn.base import clone

    model = safe_copy(predictor.model)
    if examples.is_soft:
        positions = np.argmax(examples.classes[:, None] == np.array(reading.classes), axis=1)
        _refit_inside(model, replace(examples, classes=positions))
        return model
    model = clone(model)
    _fit(model, examples, like=predictor.model)
    return model


def _refit_inside(model: Any, examples: Examples) -> None:
    """Fit again, in place, each classifier inside `model`. The classes are given as 0 and 1."""
    if inner_models := wrapped_models(model):
        for inner in inner_models:
            _refit_inside(inner, examples)
        return
    if is_pipeline(model):
        for position, (_, step) in enumerate(model.steps[:-1]):
            if not hasattr(step, "transform"):
                continue
            twins = examples.twins and (step.transform(examples.twins[0]), step.transform(examples.twins[1]))
            if twins and differing_features(*twins).all():
                # This step mixes its inputs, as PCA does, so it must itself learn without the hidden ones.
                _refit(model[position:], examples)
                return
            examples = replace(examples, given=step.transform(examples.given), twins=twins)
        _refit_inside(model.steps[-1][1], examples)
        return
    _refit(model, examples)


def _refit(model: Any, examples: Examples) -> None:
    from sklearn.utils.validation import has_fit_parameter

    assert examples.weights is not None
    given = examples.blinded
    classes = np.asarray(model.classes_)[examples.classes]
    weights = examples.weights
    if not has_fit_parameter(final_estimator(model), "sample_weight"):
        # Each row gets one of its two classes, drawn by their weights.
        half = len(weights) // 2
        draws = np.random.default_rng(examples.seed).random(half) * (weights[:half] + weights[half:])
        classes = np.where(draws < weights[:half], classes[:half], classes[half:])
        _fit(model, Examples(given[:half], classes, None, examples.seed), like=model)
    else:
        _fit(model, Examples(given, classes, weights, examples.seed), like=model)
    if examples.twins and ("sklearn", "BaseMultilayerPerceptron") in base_classes(model):
        # The weights of an input that was always 0 are still those that it drew at the start.
        model.coefs_[0][differing_features(*examples.twins)] = 0


def _fit(model: Any, examples: Examples, like: Any) -> None:
    from sklearn.utils.validation import has_fit_parameter

    # Weights go to the last step of a pipeline, under the names of the steps that lead to it.
    last = model
    prefix = ""
    while hasattr(last, "steps"):
        step_name, last = last.steps[-1]
        prefix += f"{step_name}__"
    weights = {}
    if examples.weights is not None:
        if not has_fit_parameter(last, "sample_weight"):
            raise error(
                f"{type(last).__name__} cannot be trained on weighted rows", hint="leave out the weight"
            )
        weights[f"{prefix}sample_weight"] = examples.weights
    with _settings_for_fitting(model, examples.seed, prefix, _best_rounds(final_estimator(like))):
        model.fit(examples.given, examples.classes, **weights)


def _best_rounds(estimator: Any) -> int | None:
    """How many rounds early stopping kept of XGBoost or LightGBM, if it was used."""
    if hasattr(estimator, "get_booster") and hasattr(estimator, "best_iteration"):
        return int(estimator.best_iteration) + 1
    return getattr(estimator, "best_iteration_", None) or None


@contextmanager
def _settings_for_fitting(model: Any, seed: int, prefix: str, rounds: int | None) -> Iterator[None]:
    """Seeds what has no seed, and replaces early stopping, which would need rows to watch, by its result."""
    settings = model.get_params()
    changes: dict[str, Any] = {}
    for key, value in settings.items():
        if key.endswith("random_state") and value is None:
            changes[key] = seed
        elif key.endswith(("early_stopping_rounds", "early_stopping_round", "callbacks")) and value:
            changes[key] = None
        elif key.endswith("warm_start") and value:
            changes[key] = False
        elif key == f"{prefix}n_estimators" and rounds:
            changes[key] = rounds
    _set(model, changes)
    yield
    _set(model, {key: settings[key] for key in changes})


def _set(model: Any, changes: dict[str, Any]) -> None:
    for key, value in changes.items():
        path, _, name = key.rpartition("__")
        owner = model.get_params()[path] if path else model
        if "xgboost" in packages_of(owner):
            # Its `set_params` would hand every setting to the fitted booster, which cannot read them all.
            setattr(owner, name, value)
        else:
            owner.set_params(**{name: value})
