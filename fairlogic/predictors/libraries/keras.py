"""The predictor for Keras models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fairlogic.predictors.libraries.networks import Ending, Network, column_values
from fairlogic.predictors.protocol import Answers, Expectation

_ENDINGS: dict[str, Ending] = {
    "sigmoid": "sigmoid",
    "softmax": "softmax",
    "linear": "linear",
    "log_softmax": "linear",
}
_KEEP_VALUES = ("Dropout", "Flatten", "Identity", "Reshape", "Squeeze")
_REGRESSION_LOSSES = ("mse", "mae", "mean_squared", "mean_absolute", "huber", "log_cosh")


class KerasPredictor(Network):
    """A Keras model with one matrix as its input, or a named input for each column."""

    def __init__(self, model: Any, name: str) -> None:
        super().__init__(model, name)
        self._ports = _named_ports(model)
        if self._ports:
            self.takes = "pandas"
            self.inputs = list(self._ports)
        self.note_ending(_ending(model))
        if self.ends_linear:
            self._note_loss(getattr(model, "loss", None))

    def _note_loss(self, loss: Any) -> None:
        """The loss that a model was compiled with says what a linear output is."""
        name = str(getattr(loss, "name", None) or getattr(loss, "__name__", loss)).lower()
        if getattr(loss, "from_logits", False):
            self.gives = "logits"
            self.units = "one against the rest" if name.startswith("binary") else "exclusive"
        elif name.startswith(_REGRESSION_LOSSES):
            self.gives = "values"

    def expectations(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, Expectation]:
        lookups = [layer for layer in self.model.layers if type(layer).__name__ == "StringLookup"]
        return {
            name: Expectation([str(word) for word in layer.get_vocabulary(include_special_tokens=False)])
            for name, port in zip(columns, self._ports.values(), strict=False)
            for layer in lookups
            if getattr(layer, "input", None) is port
        }

    def tensors(self, given: Any) -> Any:
        """The rows in the structure and the types of the model's inputs."""
        if not self._ports:
            ports = getattr(self.model, "inputs", None)
            return given.astype(
                np.float64 if ports and ports[0].dtype == "float64" else np.float32, order="C"
            )
        columns = {}
        for name, port in self._ports.items():
            values = column_values(given[name], is_text=port.dtype == "string")
            values = values if port.dtype == "string" else values.astype(port.dtype)
            columns[name] = values if len(port.shape) == 1 else values[:, None]
        return columns if isinstance(self.model.input, dict) else list(columns.values())

    def answer(self, given: Any, with_scores: bool) -> Answers:
        return Answers(np.asarray(self.model.predict_on_batch(self.tensors(given))))


def _named_ports(model: Any) -> dict[str, Any]:
    """The inputs by the name of the column that each takes. There are none if it takes one matrix."""
    ports = getattr(model, "input", None)
    if isinstance(ports, dict):
        return dict(ports)
    if isinstance(ports, list | tuple) and len(ports) > 1:
        return {port.name: port for port in ports}
    return {}


def _ending(model: Any) -> Ending | None:
    """The last operation of a functional or sequential model. A subclass does not show its own."""
    outputs = getattr(model, "outputs", None) or []
    if len(outputs) != 1:
        return None
    operation = outputs[0]._keras_history.operation
    while type(operation).__name__ in _KEEP_VALUES:
        operation = operation.input._keras_history.operation
    if hasattr(operation, "layers"):
        return _ending(operation)
    if not type(operation).__module__.startswith("keras."):
        return None
    activation = getattr(operation, "activation", None)
    return _ENDINGS.get(getattr(activation, "__name__", type(operation).__name__.lower()))
