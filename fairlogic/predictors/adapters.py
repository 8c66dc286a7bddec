"""Predictors for fitted estimators and plain functions, and the choice among all adapters."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fairlogic.language.diagnostics import error
from fairlogic.predictors.boosters import LightGbmPredictor, XgboostPredictor, is_unnamed, with_categories
from fairlogic.predictors.networks import KerasPredictor, OnnxPredictor, TorchPredictor
from fairlogic.predictors.protocol import Answers, Predictor, base_classes
from fairlogic.predictors.text_models import TransformersPredictor, reads_raw_text


class EstimatorPredictor(Predictor):
    """Anything with scikit-learn's `predict`."""

    def __init__(self, model: Any, name: str) -> None:
        super().__init__(model, name)
        names, classes = (getattr(model, key, None) for key in ("feature_names_in_", "classes_"))
        self.inputs = None if names is None or is_unnamed(names) else [str(name) for name in names]
        self.classes = None if classes is None else np.asarray(classes).tolist()
        tags = getattr(model, "__sklearn_tags__", None)
        self.is_regressor = classes is None and tags is not None and tags().estimator_type == "regressor"
        if reads_raw_text(model):
            self.takes = "texts"

    def prepared(self, given: Any) -> Any:
        if self.takes == "texts":
            return given
        if self.inputs is not None:
            return with_categories(nw.from_native(given, eager_only=True).to_pandas(), self.model)
        # Fitted on an array, it would warn about column names.
        return (
            nw.from_native(given, eager_only=True).to_numpy()
            if hasattr(self.model, "n_features_in_")
            else given
        )

    def answer(self, given: Any, with_scores: bool) -> Answers:
        given = self.prepared(given)
        prediction = np.asarray(self.model.predict(given))
        if not with_scores or self.classes is None or not hasattr(self.model, "predict_proba"):
            return Answers(prediction)
        return Answers(prediction, np.asarray(self.model.predict_proba(given)))


class FunctionPredictor(Predictor):
    # A function may rank the rows that it is given, so they are never split.
    batch = 1 << 62

    def answer(self, given: Any, with_scores: bool) -> Answers:
        return Answers(np.asarray(self.model(given)))


_BY_BASE_CLASS: dict[tuple[str, str], type[Predictor]] = {
    ("transformers", "Pipeline"): TransformersPredictor,
    # Before torch, of whose modules a Keras model may be one.
    ("keras", "Model"): KerasPredictor,
    ("torch", "Module"): TorchPredictor,
    ("onnxruntime", "InferenceSession"): OnnxPredictor,
    ("onnx", "ModelProto"): OnnxPredictor,
    ("xgboost", "Booster"): XgboostPredictor,
    ("lightgbm", "Booster"): LightGbmPredictor,
}


def adapt(model: Any, name: str | None = None) -> Predictor:
    name = name or getattr(model, "__name__", type(model).__name__)
    # By name, so that no library is imported only to ask.
    for base, adapter in _BY_BASE_CLASS.items():
        if base in base_classes(model):
            return adapter(model, name)
    if hasattr(model, "predict"):
        return EstimatorPredictor(model, name)
    if callable(model):
        return FunctionPredictor(model, name)
    raise error(
        f"the model {name} has no `predict` and cannot be called", hint="give a fitted model or a function"
    )
