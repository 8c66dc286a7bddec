"""Predictors for fitted estimators and plain functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fairlogic.language.diagnostics import error
from fairlogic.predictors.protocol import Answers, Predictor


class EstimatorPredictor:
    """Anything with scikit-learn's `predict`."""

    def __init__(self, estimator: Any, name: str) -> None:
        self._estimator, self.name = estimator, name
        names, classes = (getattr(estimator, key, None) for key in ("feature_names_in_", "classes_"))
        self.inputs: Sequence[str] | None = None if names is None else [str(name) for name in names]
        self.classes: Sequence[Any] | None = None if classes is None else np.asarray(classes).tolist()
        tags = getattr(estimator, "__sklearn_tags__", None)
        self.is_regressor: bool = (
            classes is None and tags is not None and tags().estimator_type == "regressor"
        )

    def answer(self, frame: Any) -> Answers:
        estimator = self._estimator
        if self.inputs is None and hasattr(estimator, "n_features_in_"):
            # Fitted on an array, it would warn about column names.
            frame = nw.from_native(frame, eager_only=True).to_numpy()
        elif self.inputs is not None:
            frame = nw.from_native(frame, eager_only=True).to_pandas()
        prediction = np.asarray(estimator.predict(frame))
        if self.classes is None or not hasattr(estimator, "predict_proba"):
            return Answers(prediction)
        return Answers(prediction, np.asarray(estimator.predict_proba(frame)))


class FunctionPredictor:
    inputs = classes = None
    is_regressor = False

    def __init__(self, function: Callable[[Any], Any], name: str) -> None:
        self._function, self.name = function, name

    def answer(self, frame: Any) -> Answers:
        return Answers(np.asarray(self._function(frame)))


def adapt(model: Any, name: str | None = None) -> Predictor:
    name = name or getattr(model, "__name__", type(model).__name__)
    if hasattr(model, "predict"):
        return EstimatorPredictor(model, name)
    if callable(model):
        return FunctionPredictor(model, name)
    raise error(
        f"the model {name} has no `predict` and cannot be called", hint="give a fitted model or a function"
    )
