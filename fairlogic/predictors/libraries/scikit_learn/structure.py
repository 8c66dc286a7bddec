"""Finds the parts of scikit-learn's wrappers and pipelines. Nothing here is relied on for a proof."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from fairlogic.predictors.library import traits_of
from fairlogic.predictors.protocol import base_classes, is_unnamed

# The wrappers that hand their rows on as they are, with the fitted models that get them.
_WRAPPED: dict[tuple[str, str], Callable[[Any], Iterable[Any]]] = {
    ("sklearn", "BaseSearchCV"): lambda model: [model.best_estimator_],
    ("sklearn", "FrozenEstimator"): lambda model: [model.estimator],
    ("sklearn", "BaseThresholdClassifier"): lambda model: [getattr(model, "estimator_", model.estimator)],
    ("sklearn", "CalibratedClassifierCV"): lambda model: [c.estimator for c in model.calibrated_classifiers_],
    ("sklearn", "_BaseHeterogeneousEnsemble"): lambda model: model.estimators_,
    ("sklearn", "OneVsRestClassifier"): lambda model: model.estimators_,
    ("sklearn", "TransformedTargetRegressor"): lambda model: [model.regressor_],
    ("fairlearn", "ExponentiatedGradient"): lambda model: model.predictors_,
    ("fairlearn", "GridSearch"): lambda model: model.predictors_,
}


def wrapped_models(model: Any) -> list[Any]:
    """The fitted models to which a wrapper hands its rows. There are none for any other model."""
    for base in base_classes(model) & _WRAPPED.keys():
        try:
            return list(_WRAPPED[base](model))
        except AttributeError:
            # It is not fitted, which its own `predict` says better.
            return []
    return []


def is_pipeline(model: Any) -> bool:
    """Whether `model` is a scikit-learn pipeline, or of a subclass of one."""
    return ("sklearn", "Pipeline") in base_classes(model)


def final_estimator(model: Any) -> Any:
    """The estimator whose answers a pipeline or a parameter search gives as its own."""
    if is_pipeline(model):
        return final_estimator(model.steps[-1][1])
    if hasattr(model, "best_estimator_"):
        return final_estimator(model.best_estimator_)
    return model


def input_names(model: Any) -> list[str] | None:
    """The names of the columns that the model was fitted on. None if that was an array."""
    if (names := getattr(model, "feature_names_in_", None)) is not None:
        return None if is_unnamed(names) else [str(name) for name in names]
    inner_names = filter(None, map(input_names, wrapped_models(model)))
    return traits_of(model).input_names(model) or next(inner_names, None)


def first_step(model: Any) -> Any:
    """The transformer or the estimator that the rows reach first."""
    while is_pipeline(model) or wrapped_models(model):
        model = model.steps[0][1] if is_pipeline(model) else wrapped_models(model)[0]
    return model


def ignores_names(model: Any) -> bool:
    """Whether the rows go straight to an estimator that takes no notice of the names of their columns."""
    return traits_of(first_step(model)).ignores_names


def reads_raw_text(model: Any) -> bool:
    """Whether a scikit-learn pipeline begins with a vectoriser."""
    if inner := wrapped_models(model):
        return reads_raw_text(inner[0])
    if steps := getattr(model, "steps", None) or getattr(model, "transformer_list", None):
        return reads_raw_text(steps[0][1])
    return ("sklearn", "_VectorizerMixin") in base_classes(model)


def estimators_inside(model: Any) -> list[Any]:
    """The model and each estimator that it holds, fitted or not."""
    return [part for part in objects_inside(model) if ("sklearn", "BaseEstimator") in base_classes(part)]


def objects_inside(model: Any) -> Iterator[Any]:
    """The model and all that it holds, at any depth, each once."""
    pending = [model]
    # The objects are held too, so that no other takes the identity of one.
    seen = {}
    while pending:
        part = pending.pop()
        if id(part) not in seen:
            seen[id(part)] = part
            yield part
            pending += contents_of(part)


def contents_of(value: Any) -> Iterable[Any]:
    """What a container or an object holds directly."""
    if isinstance(value, type | ModuleType | FunctionType):
        return ()
    if isinstance(value, np.ndarray):
        return np.asarray(value).flat if value.dtype == object else ()
    if isinstance(value, list | tuple | set):
        return value
    return value.values() if isinstance(value, dict) else getattr(value, "__dict__", {}).values()
