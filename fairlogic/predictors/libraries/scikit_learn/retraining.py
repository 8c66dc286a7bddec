"""Trains scikit-learn's estimators again, and those of other libraries that follow its conventions."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from fairlogic.language.diagnostics import Diagnostic
from fairlogic.predictors.libraries.scikit_learn.routing import is_frozen, learners, thawed, weights_routed
from fairlogic.predictors.libraries.scikit_learn.settings import safe_copy
from fairlogic.predictors.libraries.scikit_learn.structure import (
    estimators_inside,
    final_estimator,
    is_pipeline,
    wrapped_models,
)
from fairlogic.predictors.library import traits_of
from fairlogic.predictors.losses import Loss
from fairlogic.predictors.outputs import OutputReading
from fairlogic.predictors.protocol import Predictor, base_classes
from fairlogic.predictors.retraining import Examples, differing_features, not_kept

_TURNED_OFF: dict[str, Any] = {
    "early_stopping_rounds": None,
    "early_stopping_round": None,
    "callbacks": None,
    "warm_start": False,
}


def train_estimator(predictor: Any, reading: OutputReading, examples: Examples) -> Any:
    """A copy with the same settings. For soft labels or twins, preprocessing and wrappers stay as fitted."""
    from sklearn.base import clone

    model = safe_copy(predictor.model)
    if examples.is_soft:
        positions = np.argmax(examples.classes[:, None] == np.array(reading.classes), axis=1)
        examples = replace(examples, classes=positions)
    if examples.is_soft or examples.twins:
        _refit_inside(model, examples)
        return model
    model = clone(thawed(model))
    _fit(model, examples, like=predictor.model)
    return type(predictor.model)(model) if is_frozen(predictor.model) else model


def _refit_inside(model: Any, examples: Examples) -> None:
    """Fit again, in place, each learner inside `model`. Classes are given as 0 and 1."""
    if ("sklearn", "TransformedTargetRegressor") in base_classes(model):
        values = model.transformer_.transform(examples.classes[:, None])[:, 0]
        _refit_inside(model.regressor_, replace(examples, classes=values))
        return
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
                rest = model[position:]
                _refit(rest, examples)
                model.steps = [*model.steps[:position], *rest.steps]
                return
            examples = replace(examples, given=step.transform(examples.given), twins=twins)
        _refit_inside(model.steps[-1][1], examples)
        return
    _refit(model, examples)


def _refit(model: Any, examples: Examples) -> None:
    from sklearn.utils.validation import has_fit_parameter

    classes = np.asarray(model.classes_)[examples.classes] if examples.is_soft else examples.classes
    blind = Examples(examples.blinded, classes, examples.weights, examples.seed)
    like = copy.deepcopy(model)
    model = thawed(model)
    takes_weights = not examples.is_soft or all(
        has_fit_parameter(learner, "sample_weight") for learner, _ in learners(model, like)
    )
    _fit(model, blind if takes_weights else replace(blind.drawn(), weights=None), like)
    if examples.twins:
        hidden = np.flatnonzero(differing_features(*examples.twins)).tolist()
        traits_of(model).make_blind(model, hidden)
        if ("sklearn", "BaseMultilayerPerceptron") in base_classes(model):
            # The weights of an input that was always 0 are still those that it drew at the start.
            model.coefs_[0][hidden] = 0


def _fit(model: Any, examples: Examples, like: Any) -> None:
    """Fit a thawed model in place. `like` is the same model as it was fitted before."""
    from sklearn.utils.validation import has_fit_parameter

    pairs = list(learners(model, like))
    for learner, _ in pairs:
        if examples.weights is not None and not has_fit_parameter(learner, "sample_weight"):
            hint = "take `weight` out of the policy's `data` line"
            raise not_kept(type(learner).__name__, "sample_weight", "its `fit` takes no weights", hint)
    with _settings_for_fitting(model, examples.seed, pairs):
        if examples.weights is None:
            model.fit(examples.given, examples.classes)
        else:
            with weights_routed(model) as keyword:
                model.fit(examples.given, examples.classes, **{keyword: examples.weights})
    for (_, before), (_, after) in zip(pairs, learners(model, model), strict=True):
        traits_of(before).check_refitted(before, after)


@contextmanager
def _settings_for_fitting(model: Any, seed: int, pairs: Sequence[tuple[Any, Any]]) -> Iterator[None]:
    """Seeds what has no seed, and replaces early stopping, which would need rows to watch, by its result."""
    shown = {
        id(learner): traits_of(old).fitted_settings(old)
        for learner, old in pairs
        if type(learner) is type(old)
    }
    originals = []
    for estimator in estimators_inside(model):
        settings = {} if is_frozen(estimator) else estimator.get_params(deep=False)
        changes = {key: off for key, off in _TURNED_OFF.items() if settings.get(key)}
        changes |= shown.get(id(estimator), {})
        if settings.get("random_state", seed) is None:
            changes["random_state"] = seed
        _set(estimator, changes)
        originals.append((estimator, {key: settings[key] for key in changes if key in settings}))
    yield
    for estimator, settings in originals:
        _set(estimator, settings)


def _set(estimator: Any, changes: dict[str, Any]) -> None:
    for setting, value in changes.items():
        traits_of(estimator).set_setting(estimator, setting, value)


def estimator_loss(model: Any) -> Loss:
    """That of the regressor at the heart of a pipeline or a search."""
    last = final_estimator(model)
    return traits_of(last).loss(last)


def lost_settings(predictor: Predictor, has_weights: bool) -> list[Diagnostic]:
    """The note of the first estimator inside whose file left some of its settings behind."""
    parts = estimators_inside(predictor.model)
    return next(filter(None, (traits_of(part).lost_settings(part, predictor.name) for part in parts)), [])
