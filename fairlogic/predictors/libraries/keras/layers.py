"""Reads a Keras model by following its graph of layers."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.predictors.libraries.networks import check_full_precision
from fairlogic.predictors.protocol import class_of
from fairlogic.predictors.reading.class_checks import check_unpatched
from fairlogic.predictors.reading.feeds import REALS
from fairlogic.predictors.reading.parts import Parts, alone
from fairlogic.predictors.reading.signals import Signal, joined

# Keras itself gives a layer these, in the place of its class's methods. They take no part in an answer.
_OWN_ATTRIBUTES = ("build", "loss")
_IDLE_LAYERS = (
    *("Identity", "Dropout", "AlphaDropout", "GaussianDropout", "GaussianNoise", "ActivityRegularization"),
)
_ACTIVATIONS: dict[str, Callable[[Signal], Signal]] = {
    "linear": lambda signal: signal,
    "relu": Signal.relu,
    "sigmoid": Signal.sigmoid,
    "softmax": Signal.softmax,
    "log_softmax": Signal.log_softmax,
}


def read_keras(predictor: Any) -> Parts:
    """A sequential or a functional model, on the CPU."""
    import keras

    model = predictor.model
    _check_layer(model, _MODELS)
    compiled = model.predict_function
    if compiled and not getattr(inspect.unwrap(compiled), "__module__", "").startswith("keras."):
        raise Unreadable(f"{type(model).__name__} whose `predict_function` was replaced")
    if any(not device.lower().startswith("cpu") for device in keras.distribution.list_devices()):
        raise Unreadable("a Keras model that may run on another device than the CPU")
    check_full_precision()
    graph = _graph_of(model)
    names = {id(port): name for name, port in predictor.ports.items()}
    outputs = _through_graph(graph, [_input(port, names.get(id(port))) for port in graph.inputs])
    if len(outputs) != 1:
        raise Unreadable(f"a network with {len(outputs)} outputs")
    return alone("Keras", outputs[0].as_output())


def _input(port: Any, name: str | None) -> Signal:
    shape = port.shape[1:]
    if name is not None:
        signal = Signal.of([name], port.dtype, shape)
    elif len(shape) == 1 and shape[0] and port.dtype in REALS:
        signal = Signal.of(range(shape[0]), port.dtype)
    else:
        raise Unreadable(f"a network with one input of the type {port.dtype} and the shape {port.shape}")
    # Even a model of 64 bits holds some of its constants in 32.
    return signal.cast("float32")


def _graph_of(model: Any) -> Any:
    """A sequential model runs as the functional one that it makes of its layers."""
    graph = model._functional if type(model).__name__ == "Sequential" else model
    if graph is None:
        raise Unreadable("a Sequential that does not know the shape of its input")
    _check_layer(graph, ["Functional"])
    return graph


def _through_graph(graph: Any, inputs: Sequence[Signal]) -> list[Signal]:
    signals = dict(zip(map(id, graph.inputs), inputs, strict=True))
    for _, nodes in sorted(graph._nodes_by_depth.items(), reverse=True):
        for node in (node for node in nodes if not node.is_input):
            outputs = _through_node(node, [signals[id(tensor)] for tensor in node.input_tensors])
            signals.update(zip(map(id, node.outputs), outputs, strict=True))
    return [signals[id(tensor)] for tensor in graph.outputs]


def _through_node(node: Any, inputs: Sequence[Signal]) -> list[Signal]:
    import keras

    layer = node.operation
    name = _check_layer(layer, [*_LAYERS, *_ENCODERS, *_MODELS, "Concatenate"])
    arguments = node.arguments
    for key, value in arguments.kwargs.items():
        if any(own is not None and own is not False for own in keras.tree.flatten(value)):
            raise Unreadable(f"the layer {name}, called with `{key}`")
    if len(arguments.args) != 1 or len(keras.tree.flatten(arguments.args)) != len(inputs):
        raise Unreadable(f"the layer {name}, called with more than its input")
    if name in _MODELS:
        return _through_inner_model(_graph_of(layer), node, inputs)
    if name == "Concatenate":
        return [joined(inputs, layer.axis)]
    shape = node.outputs[0].shape[1:]
    if name in _ENCODERS:
        return [_encoded(layer, inputs[0], shape)]
    return [_LAYERS[name](layer, inputs[0]).reshaped(shape)]


def _through_inner_model(graph: Any, node: Any, inputs: Sequence[Signal]) -> list[Signal]:
    """It matches tensors to its inputs by their keys or their order, and converts them to its own types."""

    def layout(ports: Any, tensors: Sequence[Any]) -> object:
        keys = sorted(ports) if isinstance(ports, dict) else None
        return keys, [tensor.dtype in REALS or tensor.dtype for tensor in tensors]

    if layout(graph.input, graph.inputs) != layout(node.arguments.args[0], node.input_tensors):
        raise Unreadable(f"the inner model {node.operation.name}, whose inputs are not as it declares them")
    shaped = [signal.reshaped(port.shape[1:]) for signal, port in zip(inputs, graph.inputs, strict=True)]
    return _through_graph(graph, shaped)


def _check_layer(layer: Any, understood: Sequence[str]) -> str:
    """The name of a layer that is Keras's own, unchanged and in full precision."""
    package, name = class_of(layer)
    if package != "keras" or name not in understood or not hasattr(layer, "dtype_policy"):
        raise Unreadable(f"the {'model' if hasattr(layer, 'layers') else 'layer'} {name}")
    check_unpatched(layer, apart_from=_OWN_ATTRIBUTES)
    if name not in _ENCODERS and layer.dtype_policy.name not in REALS:
        raise Unreadable(f"the layer {name} in the precision {layer.dtype_policy.name}")
    # On torch, a layer is a module.
    if getattr(layer, "_forward_hooks", None) or getattr(layer, "_forward_pre_hooks", None):
        raise Unreadable(f"the layer {name} with a hook")
    return name


def _numbers(tensor: Any) -> Any:
    import keras

    return None if tensor is None else np.asarray(keras.ops.convert_to_numpy(tensor), np.float64)


def _activated(layer: Any, signal: Signal) -> Signal:
    import keras

    activation = layer.activation
    if isinstance(activation, keras.Layer):
        return _LAYERS[_check_layer(activation, ["ReLU", "Softmax"])](activation, signal)
    name = getattr(activation, "__name__", type(activation).__name__)
    if name not in _ACTIVATIONS:
        raise Unreadable(f"the activation {name}")
    if activation is not getattr(keras.activations, name) or not activation.__module__.startswith("keras."):
        raise Unreadable(f"an activation {name} that is not Keras's own")
    return _ACTIVATIONS[name](signal)


def _dense(layer: Any, signal: Signal) -> Signal:
    if layer.lora_enabled:
        raise Unreadable("the layer Dense with LoRA")
    biases = 0.0 if layer.bias is None else _numbers(layer.bias)
    return _activated(layer, signal.dense(_numbers(layer.kernel), biases))


def _relu(layer: Any, signal: Signal) -> Signal:
    for setting, plain in (("max_value", None), ("negative_slope", 0), ("threshold", 0)):
        if getattr(layer, setting) != plain:
            raise Unreadable(f"the layer ReLU with `{setting}`")
    return signal.relu()


def _batch_normalisation(layer: Any, signal: Signal) -> Signal:
    signal.check_last_axis(layer.axis, "the layer BatchNormalization")
    scale = _numbers(layer.gamma) if layer.scale else None
    offset = _numbers(layer.beta) if layer.center else None
    mean = _numbers(layer.moving_mean)
    return signal.batch_normalised(mean, _numbers(layer.moving_variance), layer.epsilon, scale, offset)


def _normalisation(layer: Any, signal: Signal) -> Signal:
    import keras

    mean = _numbers(layer.mean)
    deviations = np.maximum(np.sqrt(_numbers(layer.variance)), keras.config.epsilon())
    # A square root may be an estimate too.
    if layer.invert:
        return signal.times(deviations, roundings=16).plus(mean)
    return signal.plus(-mean).over(deviations, roundings=16)


def _rescaling(layer: Any, signal: Signal) -> Signal:
    import keras

    if np.ndim(layer.scale) and keras.config.image_data_format() != "channels_last":
        raise Unreadable("the layer Rescaling with its channels first")
    return signal.times(layer.scale).plus(layer.offset)


def _flatten(layer: Any, signal: Signal) -> Signal:
    if layer.data_format != "channels_last":
        raise Unreadable("the layer Flatten with its channels first")
    return signal


def _encoded(layer: Any, signal: Signal, shape: Sequence[int]) -> Signal:
    """Whatever its vocabulary, the layer itself is later asked for each of a column's values."""
    import keras

    name = type(layer).__name__
    # These modes take a tensor with one dimension as one row.
    joins_rows = not signal.shape and layer.output_mode not in ("int", "one_hot")
    if joins_rows or None in shape or layer.sparse or getattr(layer, "invert", False):
        raise Unreadable(f"the layer {name}, inverted, sparse, or counting across its rows")
    categories = np.asarray(_ENCODERS[name](layer)).tolist()
    return signal.encoded(lambda cells: keras.ops.convert_to_numpy(layer(cells)), shape, categories)


def _vocabulary(layer: Any) -> Any:
    return layer.get_vocabulary(include_special_tokens=False)


_MODELS = ("Sequential", "Functional")
# Each with the values that it knows.
_ENCODERS: dict[str, Callable[[Any], Any]] = {
    "StringLookup": _vocabulary,
    "IntegerLookup": _vocabulary,
    "CategoryEncoding": lambda layer: range(layer.num_tokens),
}
_LAYERS: dict[str, Callable[[Any, Signal], Signal]] = {
    "Dense": _dense,
    "Activation": _activated,
    "ReLU": _relu,
    "Softmax": lambda layer, signal: signal.softmax(layer.axis),
    "BatchNormalization": _batch_normalisation,
    "Normalization": _normalisation,
    "Rescaling": _rescaling,
    "Flatten": _flatten,
    **dict.fromkeys([*_IDLE_LAYERS, "Reshape"], lambda layer, signal: signal),
}
