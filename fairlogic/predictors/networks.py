"""Predictors for Keras, torch and ONNX models."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from fairlogic.predictors.protocol import Answers, Form, Predictor

_ONNX_TYPES = {"float": np.float32, "double": np.float64, "string": object}


class Network(Predictor):
    """One output from 0 to 1 is the chance of class 1. Several are chances, or else their logits."""

    takes: Form = "matrix"
    batch = 1 << 15
    # Settled by the first batch, which is of real rows, so that later ones are read alike.
    gives_logits: bool | None = None

    def read(self, output: Any) -> Answers:
        raw = np.asarray(output)
        raw = raw[:, 0] if raw.ndim == 2 and raw.shape[1] == 1 else raw
        if raw.dtype.kind != "f" or raw.ndim not in (1, 2) or not np.isfinite(raw).all():
            return Answers(raw)
        chances = raw.astype(np.float64)
        if not self.gives_logits:
            is_sum_one = raw.ndim == 1 or np.allclose(chances.sum(axis=1), 1, atol=1e-3)
            self.gives_logits = bool(not is_sum_one or raw.min() < -1e-6 or raw.max() > 1 + 1e-6)
        if raw.ndim == 1 and self.gives_logits:
            self.is_regressor, self.classes = True, None
            return Answers(chances)
        if raw.ndim == 1:
            self.classes = [0, 1]
            return Answers(
                (raw > 0.5).astype(np.int64), np.column_stack([1 - chances, chances]).clip(0, 1), chances
            )
        if self.gives_logits:
            chances = np.exp(chances - chances.max(axis=1, keepdims=True))
            chances /= chances.sum(axis=1, keepdims=True)
        self.classes = list(range(raw.shape[1]))
        return Answers(raw.argmax(axis=1), chances)


class KerasPredictor(Network):
    def __init__(self, model: Any, name: str) -> None:
        super().__init__(model, name)
        ports = getattr(model, "inputs", None) or []
        if len(ports) > 1:
            self.takes, self.inputs = "frame", [port.name for port in ports]

    def prepared(self, given: Any) -> Any:
        if self.inputs is None:
            return given.astype(np.float32, order="C")
        columns = _columns(given)
        return columns if isinstance(self.model.input, dict) else [columns[name] for name in self.inputs]

    def answer(self, given: Any, with_scores: bool) -> Answers:
        return self.read(self.model.predict_on_batch(self.prepared(given)))


class TorchPredictor(Network):
    def tensor(self, matrix: NDArray[Any]) -> Any:
        import torch

        like = next((found for found in self.model.parameters() if found.is_floating_point()), torch.zeros(0))
        return torch.tensor(matrix, dtype=like.dtype, device=like.device)

    def answer(self, given: Any, with_scores: bool) -> Answers:
        import torch

        # Dropout must be off, and the user's model left as it was. An exported module has no `eval`.
        training = [module for module in self.model.modules() if getattr(module, "training", False)]
        try:
            for module in training:
                module.training = False
            with torch.no_grad():
                output = self.model(self.tensor(given))
        finally:
            for module in training:
                module.training = True
        output = getattr(output, "logits", output).cpu()
        return self.read((output.double() if output.is_floating_point() else output).numpy())


class OnnxPredictor(Network):
    """Takes one matrix, one column of text, or a named input for each column."""

    def __init__(self, model: Any, name: str) -> None:
        if not hasattr(model, "run"):
            import onnxruntime

            model = onnxruntime.InferenceSession(
                model.SerializeToString(), providers=["CPUExecutionProvider"]
            )
        super().__init__(model, name)
        self._ports = model.get_inputs()
        if len(self._ports) > 1:
            self.takes, self.inputs = "frame", [port.name for port in self._ports]
        elif self._ports[0].type == "tensor(string)":
            self.takes = "texts"

    def answer(self, given: Any, with_scores: bool) -> Answers:
        columns = (
            _columns(given)
            if self.inputs
            else {self._ports[0].name: np.asarray(given, object if self.takes == "texts" else None)}
        )
        feeds = {}
        for port in self._ports:
            kind = port.type.removeprefix("tensor(").removesuffix(")")
            values = columns[port.name].astype(_ONNX_TYPES.get(kind, kind))
            feeds[port.name] = values.reshape(-1) if len(port.shape) == 1 else values.reshape(len(values), -1)
        first, *rest = self._run(feeds)
        if not rest or np.asarray(first).dtype.kind == "f":
            return self.read(first)
        # A converted classifier gives its label, then chances: a mapping for each row, or a matrix.
        labels, chances = np.asarray(first).reshape(-1), rest[0]
        if isinstance(chances[0], dict):
            self.classes = sorted(chances[0])
            return Answers(labels, np.array([[row[found] for found in self.classes] for row in chances]))
        if labels.dtype.kind in "iu" and np.array_equal(labels, np.argmax(chances, axis=1)):
            self.classes = self.classes or list(range(chances.shape[1]))
        return Answers(labels, chances if self.classes else None)

    def _run(self, feeds: dict[str, NDArray[Any]]) -> list[Any]:
        """A model exported with a fixed number of rows is fed that many at a time."""
        size, count = self._ports[0].shape[0], len(feeds[self._ports[0].name])
        if not isinstance(size, int) or size == count:
            return list(self.model.run(None, feeds))
        picks = (np.arange(start, start + size).clip(max=count - 1) for start in range(0, count, size))
        parts = [
            self.model.run(None, {name: values[rows] for name, values in feeds.items()}) for rows in picks
        ]
        return [np.concatenate(output)[:count] for output in zip(*parts, strict=True)]


def _columns(frame: Any) -> dict[str, NDArray[Any]]:
    return {
        series.name: series.to_numpy()[:, None]
        for series in nw.from_native(frame, eager_only=True).iter_columns()
    }
