"""Reads scikit-learn's multi-layer perceptrons."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from fairlogic.forms.base import Unreadable
from fairlogic.predictors.reading.class_checks import check_exact_class, check_settings
from fairlogic.predictors.reading.parts import Layers
from fairlogic.predictors.reading.responses import Link
from fairlogic.predictors.reading.signals import Signal

# These shape the weights, and do nothing when a row is answered.
_TRAINING_SETTINGS = (
    *("alpha", "batch_size", "beta_1", "beta_2", "early_stopping", "epsilon", "hidden_layer_sizes"),
    *("learning_rate", "learning_rate_init", "loss", "max_fun", "max_iter", "momentum", "n_iter_no_change"),
    *("nesterovs_momentum", "power_t", "random_state", "shuffle", "solver", "tol", "validation_fraction"),
    *("verbose", "warm_start"),
)
_LINKS: dict[str, Link] = {"identity": "identity", "exp": "log"}


def read_perceptron_classifier(model: Any) -> Layers:
    """An `MLPClassifier`."""
    layers = _layers(model, {"logistic": "logistic"})
    labels = model._label_binarizer
    check_exact_class(labels, "sklearn", "LabelBinarizer")
    check_settings(labels, ())
    if labels.y_type_ != "binary" or labels.classes_.tolist() != model.classes_.tolist():
        raise Unreadable("MLPClassifier whose one output is not for the second of its two classes")
    return replace(layers, gives="classes")


def read_perceptron_regressor(model: Any) -> Layers:
    """An `MLPRegressor`."""
    return _layers(model, _LINKS)


def _layers(model: Any, links: dict[str, Link]) -> Layers:
    name = type(model).__name__
    check_settings(model, (*_TRAINING_SETTINGS, "activation"))
    if model.n_outputs_ != 1 or model.coefs_[-1].shape[1] != 1:
        raise Unreadable(f"{name} with several outputs")
    if model.activation not in ("relu", "identity") and len(model.coefs_) > 1:
        raise Unreadable(f"{name} with the activation {model.activation}")
    if model.out_activation_ not in links or model.n_layers_ != len(model.coefs_) + 1:
        raise Unreadable(f"{name} with the output {model.out_activation_}, or with layers that it skips")
    signal = Signal.of(range(len(model.coefs_[0])), "float64")
    for depth, (weights, biases) in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        if depth and model.activation == "relu":
            signal = signal.relu()
        signal = signal.cast(weights.dtype.name).dense(weights, biases)
    return replace(signal.as_output(), link=links[model.out_activation_], own_steps=())
