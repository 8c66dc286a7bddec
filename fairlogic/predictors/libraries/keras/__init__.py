"""Keras: its models' predictor, its files, and tuning."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fairlogic.language.diagnostics import error, first_line
from fairlogic.predictors.libraries.keras.layers import read_keras
from fairlogic.predictors.libraries.networks import (
    TUNING_BATCH,
    TUNING_RATE,
    Ending,
    Network,
    only_weights,
    tuning_steps,
)
from fairlogic.predictors.library import Library
from fairlogic.predictors.model_files import FileForm, ModelFile
from fairlogic.predictors.outputs import OutputReading
from fairlogic.predictors.protocol import Answers, Expectation, base_classes
from fairlogic.predictors.reading.feeds import column_values
from fairlogic.predictors.reading.parts import Readers
from fairlogic.predictors.retraining import Examples, Retraining, Twins, differing_features
from fairlogic.runtime.arrays import Flags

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
        self.ports = _named_ports(model)
        if self.ports:
            self.takes = "pandas"
            self.inputs = list(self.ports)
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
            for name, port in zip(columns, self.ports.values(), strict=False)
            for layer in lookups
            if getattr(layer, "input", None) is port
        }

    def tensors(self, given: Any) -> Any:
        """The rows in the structure and the types of the model's inputs."""
        if not self.ports:
            ports = getattr(self.model, "inputs", None)
            return given.astype(
                np.float64 if ports and ports[0].dtype == "float64" else np.float32, order="C"
            )
        columns = {}
        for name, port in self.ports.items():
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


def _load(file: ModelFile, copy: Path | None = None) -> Any:
    import keras

    try:
        return keras.saving.load_model(copy or file.path, compile=False, safe_mode=not file.trust)
    except ValueError as failure:
        if "safe_mode" in str(failure):
            file.need_trust(f"{file.reference} holds a function, which can run any code")
        raise


def _load_h5(file: ModelFile) -> Any:
    import h5py

    with TemporaryDirectory() as folder:
        copy = Path(shutil.copyfile(file.path, Path(folder) / "model.h5"))
        with h5py.File(copy, "r+") as saved:
            if "model_config" not in saved.attrs:
                raise only_weights(file)
            saved.attrs["model_config"] = json.dumps(
                _with_input_layer(json.loads(saved.attrs["model_config"]))
            )
            version = np.asarray(saved.attrs.get("keras_version", ""), str).item()
        try:
            return _load(file, copy)
        except (TypeError, ValueError) as failure:
            if not version.startswith(("1.", "2.")):
                raise
            message = f"{file.reference} is from Keras {version}, and cannot be read: {first_line(failure)}"
            raise error(message, file.at, "load it with that Keras, and convert it to ONNX") from failure


def _with_input_layer(model: Any) -> Any:
    """Keras 2.3 kept a sequential model's input shape in its first layer, where Keras 3 misreads it."""
    layers = model["config"].get("layers") if isinstance(model["config"], dict) else model["config"]
    if model["class_name"] == "Sequential" and layers and layers[0]["class_name"] != "InputLayer":
        first = layers[0]["config"]
        if shape := first.pop("batch_input_shape", None):
            port = {"batch_input_shape": shape, "dtype": first.get("dtype"), "name": f"{first['name']}_input"}
            layers.insert(0, {"class_name": "InputLayer", "config": port})
    return model


def _tune(predictor: KerasPredictor, reading: OutputReading, examples: Examples) -> Any:
    """A copy of the model, tuned from its weights."""
    import keras

    model = _copy(predictor, examples)
    steps = tuning_steps(examples)
    losses = keras.losses
    loss = losses.BinaryCrossentropy if reading.width == 1 else losses.SparseCategoricalCrossentropy
    order = np.random.default_rng(examples.seed).integers(len(examples.classes), size=steps * TUNING_BATCH)
    given = keras.tree.map_structure(lambda values: values[order], predictor.tensors(examples.given))
    weights = None if examples.weights is None else examples.weights[order]
    twins = examples.twins and (predictor.tensors(examples.twins[0]), predictor.tensors(examples.twins[1]))
    with _blinded(model, twins):
        optimiser = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(TUNING_RATE, steps))
        model.compile(optimiser, loss(from_logits=reading.gives == "logits"), steps_per_execution=50)
        classes = examples.classes[order]
        model.fit(given, classes, sample_weight=weights, batch_size=TUNING_BATCH, shuffle=False, verbose=0)
    return model


@contextmanager
def _blinded(model: Any, twins: Twins | None) -> Iterator[None]:
    """Holds at 0 the weights that read a hidden input."""
    import keras

    held = []
    for kernel, is_hidden in _kernels_to_hold(model, twins) if twins else ():
        held.append((kernel, kernel.constraint))
        kernel.constraint = partial(keras.ops.multiply, (~is_hidden[:, None]).astype(kernel.dtype))
        kernel.assign(kernel.constraint(kernel))
    yield
    for kernel, constraint in held:
        kernel.constraint = constraint


def _copy(predictor: KerasPredictor, examples: Examples) -> Any:
    import keras

    model = keras.models.clone_model(predictor.model)
    model.set_weights(predictor.model.get_weights())
    layers = list(model.layers)
    for layer in layers:
        layers += getattr(layer, "layers", ())
        # A layer such as Normalization computes with values that it takes from its weights only now.
        if hasattr(layer, "finalize_state"):
            layer.finalize_state()
    rows = predictor.tensors(examples.given[:TUNING_BATCH])
    if not np.allclose(model.predict_on_batch(rows), predictor.model.predict_on_batch(rows), atol=1e-5):
        raise error(f"the model {predictor.name} cannot be trained again: a copy of it answers differently")
    return model


def _kernels_to_hold(model: Any, twins: Twins) -> Iterator[tuple[Any, Flags]]:
    """Each dense kernel that reads a hidden input, with those of its rows that do.

    The caller sets them to 0 before the next is looked for.
    """
    import keras

    if isinstance(twins[0], np.ndarray):
        is_hidden = differing_features(*twins)
        for weights in model.weights:
            if len(weights.shape) == 2 and weights.shape[0] == len(is_hidden):
                yield weights, is_hidden
        return
    for layer in model.layers:
        if isinstance(layer, keras.layers.Dense):
            before = keras.Model(model.input, layer.input)
            yield layer.kernel, differing_features(*(before.predict_on_batch(rows) for rows in twins))


LIBRARY = Library(
    name="Keras",
    packages={"keras": "keras"},
    extra="keras",
    backends=["tensorflow"],
    accepts=lambda model: ("keras", "Model") in base_classes(model),
    adapt=KerasPredictor,
    files=[
        FileForm(suffixes=[".keras"], load=_load, risk=None),
        FileForm(
            suffixes=[".h5"], load=_load_h5, risk="loading {} can run any code, which a .keras file cannot"
        ),
    ],
    readers=Readers(served=read_keras),
    retraining=Retraining(_tune),
    savers={".keras": lambda model, path: model.save(path)},
)
