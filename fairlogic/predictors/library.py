"""Chooses the predictor for a model."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fairlogic.language.diagnostics import InputError, Span, error, first_line, missing_package
from fairlogic.predictors.libraries.boosters import LightGbmPredictor, XgboostPredictor
from fairlogic.predictors.libraries.keras import KerasPredictor
from fairlogic.predictors.libraries.onnx import OnnxPredictor
from fairlogic.predictors.libraries.scikit_learn.predictor import EstimatorPredictor, FunctionPredictor
from fairlogic.predictors.libraries.torch import TorchPredictor
from fairlogic.predictors.libraries.transformers import TransformersPredictor
from fairlogic.predictors.protocol import Predictor, base_classes

_BY_BASE_CLASS: dict[tuple[str, str], type[Predictor]] = {
    ("transformers", "Pipeline"): TransformersPredictor,
    # Before torch, of whose modules a Keras model may be one.
    ("keras", "Model"): KerasPredictor,
    ("torch", "Module"): TorchPredictor,
    ("torch", "ExportedProgram"): TorchPredictor,
    ("onnxruntime", "InferenceSession"): OnnxPredictor,
    ("onnx", "ModelProto"): OnnxPredictor,
    ("xgboost", "Booster"): XgboostPredictor,
    ("lightgbm", "Booster"): LightGbmPredictor,
}
# The extra that installs each package.
_EXTRAS = {"tensorflow": "keras", "onnxruntime": "onnx"}
_EXTRAS |= {name: name for name in ("keras", "onnx", "torch", "transformers", "xgboost", "lightgbm")}


def adapt(model: Any, name: str | None = None) -> Predictor:
    """The predictor for a fitted model or a function."""
    name = name or getattr(model, "__name__", type(model).__name__)
    # By name, so that no library is imported only to ask.
    adapter = next(
        (candidate for base, candidate in _BY_BASE_CLASS.items() if base in base_classes(model)), None
    )
    if adapter is None and not hasattr(model, "predict") and not callable(model):
        hint = "give a fitted model or a function"
        raise error(f"the model {name} has no `predict` and cannot be called", hint=hint)
    with opening_model(name):
        return (adapter or (EstimatorPredictor if hasattr(model, "predict") else FunctionPredictor))(
            model, name
        )


@contextmanager
def opening_model(name: str, at: Span | None = None) -> Iterator[None]:
    """Turns whatever a library raises into an error that names the model, or the missing extra."""
    try:
        yield
    except InputError:
        raise
    except Exception as failure:
        package = (failure.name or "").partition(".")[0] if isinstance(failure, ImportError) else ""
        if package in _EXTRAS:
            raise missing_package(package, _EXTRAS[package], at) from None
        raise error(f"cannot load the model {name}: {first_line(failure)}", at) from failure
