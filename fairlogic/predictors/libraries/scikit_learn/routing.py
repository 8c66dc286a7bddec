"""Prepares an estimator's wrappers, so that every learner inside is fitted, and with weights."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from inspect import signature
from typing import Any

from fairlogic.predictors.libraries.scikit_learn.structure import (
    estimators_inside,
    is_pipeline,
    objects_inside,
    wrapped_models,
)
from fairlogic.predictors.protocol import base_classes

# The wrappers that hand their rows to `estimator`. Voting and stacking hand them to `estimators`.
_AROUND_ONE = {
    ("sklearn", name)
    for name in ("BaseSearchCV", "BaseThresholdClassifier", "CalibratedClassifierCV", "OneVsRestClassifier")
}
_AROUND_SEVERAL = ("sklearn", "_BaseHeterogeneousEnsemble")


def is_frozen(model: Any) -> bool:
    """Whether this is scikit-learn's wrapper whose `fit` does nothing."""
    return ("sklearn", "FrozenEstimator") in base_classes(model)


def thawed(model: Any) -> Any:
    """The model, changed in place so that `fit` reaches each learner. A frozen transformer stays frozen."""
    if is_frozen(model):
        return thawed(model.estimator)
    if is_pipeline(model):
        name, last = model.steps[-1]
        model.steps = [*model.steps[:-1], (name, thawed(last))]
    elif base_classes(model) & _AROUND_ONE:
        was_fitted_first = is_frozen(model.estimator) or getattr(model, "cv", None) == "prefit"
        if was_fitted_first and hasattr(model, "ensemble"):
            # One learner on all the rows, as before, and not one for each fold.
            model.ensemble = False
        if getattr(model, "cv", None) == "prefit":
            model.cv = None
            if hasattr(model, "refit"):
                model.refit = True
        model.estimator = thawed(model.estimator)
    elif _AROUND_SEVERAL in base_classes(model):
        if getattr(model, "cv", None) == "prefit":
            model.cv = None
        model.estimators = [(name, thawed(inner)) for name, inner in model.estimators]
    return model


def learners(model: Any, fitted: Any) -> Iterator[tuple[Any, Any]]:
    """Each classifier at the heart of a thawed model, with its like in the `fitted` one."""
    while is_frozen(fitted):
        fitted = fitted.estimator
    if is_pipeline(model):
        yield from learners(final_step(model), final_step(fitted))
    elif base_classes(model) & _AROUND_ONE:
        yield from learners(model.estimator, next(iter(wrapped_models(fitted)), None))
    elif _AROUND_SEVERAL in base_classes(model):
        for name, inner in model.estimators:
            if inner != "drop":
                yield from learners(inner, getattr(fitted, "named_estimators_", {}).get(name))
        if (last := getattr(model, "final_estimator", None)) is not None:
            yield from learners(last, getattr(fitted, "final_estimator_", None))
    else:
        yield model, fitted


def final_step(model: Any) -> Any:
    """The last step of a pipeline, or of the pipeline that ends it. Any other model is its own."""
    return final_step(model.steps[-1][1]) if is_pipeline(model) else model


@contextmanager
def weights_routed(model: Any) -> Iterator[str]:
    """Yields the keyword under which `model.fit` takes weights to every learner and scorer inside."""
    import sklearn

    last = final_step(model)
    is_wrapper = bool(base_classes(last) & {*_AROUND_ONE, _AROUND_SEVERAL})
    # The user's own routing may send weights to a transformer too.
    has_requests = any("_metadata_request" in vars(part) for part in estimators_inside(model))
    if not is_wrapper and (model is last or not has_requests):
        prefix = ""
        while is_pipeline(model):
            name, model = model.steps[-1]
            prefix += f"{name}__"
        with sklearn.config_context(enable_metadata_routing=False):
            yield f"{prefix}sample_weight"
        return
    scorings = [(part, part.scoring) for part in estimators_inside(model) if getattr(part, "scoring", None)]
    with sklearn.config_context(enable_metadata_routing=True):
        for part in estimators_inside(model):
            _request_weights(part)
        for part, scoring in scorings:
            part.scoring = _weighted_scoring(scoring)
        yield "sample_weight"
    for part, scoring in scorings:
        part.scoring = scoring
    # A file with requests in it could be loaded only with trust.
    for part in () if has_requests else list(objects_inside(model)):
        if "_metadata_request" in getattr(part, "__dict__", ()):
            del part._metadata_request


def _request_weights(estimator: Any) -> None:
    """Learners and their scores take the weights. A transformer does only if the user asked for that."""
    from sklearn.base import is_classifier, is_regressor

    if is_frozen(estimator):
        return
    is_learner = is_classifier(estimator) or is_regressor(estimator)
    if not is_learner and "_metadata_request" in vars(estimator):
        return
    for method in ("fit", "score"):
        request = getattr(estimator, f"set_{method}_request", None)
        if request and "sample_weight" in signature(request).parameters:
            request(sample_weight=is_learner)


def _weighted_scoring(scoring: Any) -> Any:
    from sklearn.metrics import get_scorer

    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, dict):
        return {name: _weighted_scoring(own) for name, own in scoring.items()}
    scorer = get_scorer(scoring)
    return scorer.set_score_request(sample_weight=True) if hasattr(scorer, "set_score_request") else scorer
