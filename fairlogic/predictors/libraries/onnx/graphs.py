"""Reads an ONNX model by following its nodes, from its inputs to its outputs."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.predictors.libraries.onnx.operators import (
    ML_OPERATORS,
    OPERATORS,
    RESHAPES,
    Labelled,
    dtype_name,
)
from fairlogic.predictors.reading.class_checks import check_exact_class
from fairlogic.predictors.reading.parts import Layers, Parts, alone
from fairlogic.predictors.reading.signals import Signal

# It stands for a number of rows that is not fixed. It is a prime, so no other dimensions multiply to it.
_ANY_ROWS = 1_000_003
# These move the parts of a shape, and do not compute with them.
_MOVES = ("Cast", "Concat", "Gather", "Identity", "Slice", "Squeeze", "Unsqueeze")
# On constants, these come to the same in every runtime.
_EXACT = (
    *_MOVES,
    *("Constant", "Reshape", "Transpose"),
    *("Add", "Div", "Max", "Mul", "Neg", "Reciprocal", "Sqrt", "Sub"),
)
_DOMAINS = {"": OPERATORS, "ai.onnx": OPERATORS, "ai.onnx.ml": ML_OPERATORS}


def read_onnx(predictor: Any) -> Parts:
    """A dense network in a session on the CPU."""
    session = predictor.model
    check_exact_class(session, "onnxruntime", "InferenceSession")
    if others := set(session.get_providers()) - {"CPUExecutionProvider"}:
        raise Unreadable(f"an ONNX session with the provider {min(others)}")
    if predictor.saved.functions:
        raise Unreadable("an ONNX model with functions of its own")
    if predictor.inputs and predictor.columns != len(predictor.inputs):
        raise Unreadable("an ONNX model that is not given one column for each of its inputs")
    graph = _Graph(predictor.saved, session.get_inputs())
    for node in predictor.saved.graph.node:
        graph.follow(node)
    outputs = [graph.value_of(port.name) for port in session.get_outputs()]
    return alone("ONNX", _network(outputs, predictor.classes))


def _network(outputs: Sequence[Any], classes: Sequence[Any] | None) -> Layers:
    """The predictor takes the first output and, after a class, the second as its probabilities."""
    first, *others = outputs
    if isinstance(first, Signal) and first.ending != "class":
        return first.as_output()
    if not isinstance(first, Labelled) or first.signal.ending != "class" or len(others) != 1:
        raise Unreadable("an ONNX model that gives neither numbers, nor a label and its probabilities")
    scores = others[0] if isinstance(others[0], Labelled) else Labelled(others[0], first.labels)
    chances = scores.signal
    is_same_logit = isinstance(chances, Signal) and chances.affine is first.signal.affine
    if not is_same_logit or (chances.ending, chances.classes) != ("chances", (0, 1)):
        raise Unreadable("an ONNX model whose probabilities are not those that its label is chosen by")
    if not first.labels == scores.labels == classes:
        raise Unreadable("an ONNX model whose labels are not the classes that it lists")
    return first.signal.as_output()


class _Graph:
    """Each tensor so far, by its name: a constant, a `Signal`, or one that is `Labelled`."""

    def __init__(self, saved: Any, ports: Sequence[Any]) -> None:
        from onnx import numpy_helper

        self._opsets = {opset.domain: opset.version for opset in saved.opset_import}
        self._values: dict[str, Any] = {
            own.name: numpy_helper.to_array(own) for own in saved.graph.initializer
        }
        # The constants that may hold the number of rows.
        self._shapes: set[str] = set()
        types = {port.name: port.type.tensor_type.elem_type for port in saved.graph.input}
        for position, port in enumerate(ports):
            shape = port.shape[1:]
            if len(port.shape) not in (1, 2) or not all(isinstance(size, int) for size in shape):
                raise Unreadable(f"a network with an input of the shape {port.shape}")
            columns = [position] if ports[1:] or not shape else range(shape[0])
            self._values[port.name] = Signal.of(columns, dtype_name(types[port.name]), shape)
        self._rows = ports[0].shape[0] if isinstance(ports[0].shape[0], int) else _ANY_ROWS

    def value_of(self, name: str) -> Any:
        """A tensor, or None for an input that is left out."""
        if name and name not in self._values:
            raise Unreadable(f"the ONNX tensor {name}, which is sparse or an operator's further output")
        return self._values.get(name)

    def follow(self, node: Any) -> None:
        """Work out a node's first output."""
        from onnx import helper

        name = node.op_type
        operators = _DOMAINS.get(node.domain, {})
        is_standard = operators is OPERATORS
        inputs = list(map(self.value_of, node.input))
        attributes = {own.name: helper.get_attribute_value(own) for own in node.attribute}
        is_constant = not any(isinstance(value, Signal | Labelled) for value in inputs)
        self._note_shapes(node, is_constant)
        if is_standard and is_constant and name in _EXACT:
            output = self._evaluated(node)
        elif is_standard and name == "Shape" and isinstance(inputs[0], Signal):
            output = np.array([self._rows, *inputs[0].shape])[attributes.get("start") : attributes.get("end")]
        elif is_standard and name in RESHAPES and not is_constant:
            output = self._reshaped(name, inputs, attributes)
        elif name in operators and not is_constant:
            output = _applied(name, operators[name], inputs, attributes)
        else:
            raise Unreadable(f"the ONNX operator {name}")
        self._values[node.output[0]] = output

    def _note_shapes(self, node: Any, is_constant: bool) -> None:
        """The number of rows may only find its way into the shape of a `Reshape`."""
        places = {place for place, name in enumerate(node.input) if name in self._shapes}
        is_moved = is_constant and node.op_type in _MOVES and (places == {0} or node.op_type == "Concat")
        if node.op_type == "Shape" or (places and is_moved):
            self._shapes.add(node.output[0])
        elif places and (node.op_type, places, is_constant) != ("Reshape", {1}, False):
            raise Unreadable(f"the ONNX operator {node.op_type} on the size of the batch")

    def _evaluated(self, node: Any) -> Any:
        from onnx import helper
        from onnx.reference import ReferenceEvaluator

        inputs = {name: self._values[name] for name in node.input if name}
        ports = [list(map(helper.make_empty_tensor_value_info, own)) for own in (inputs, node.output)]
        evaluator = ReferenceEvaluator(helper.make_graph([node], "node", *ports), opsets=self._opsets)
        outputs: Any = evaluator.run(None, inputs)
        return np.asarray(outputs[0])

    def _reshaped(self, name: str, inputs: Sequence[Any], attributes: dict[str, Any]) -> Any:
        """NumPy works out the shape, on an array whose items take no memory."""
        value, *settings = inputs
        signal = value.signal if isinstance(value, Labelled) else value
        if not isinstance(signal, Signal):
            raise Unreadable(f"the ONNX operator {name} on a constant")
        empty = np.empty((self._rows, *signal.shape), np.dtype([]))
        shape = _applied(name, RESHAPES[name], [empty, *settings], attributes).shape
        if shape[:1] != (self._rows,):
            raise Unreadable("a network that reshapes across its rows")
        signal = signal.reshaped(shape[1:])
        return Labelled(signal, value.labels) if isinstance(value, Labelled) else signal


def _applied(name: str, operator: Any, inputs: Sequence[Any], attributes: dict[str, Any]) -> Any:
    """An operator's parameters are the attributes that are understood."""
    if unknown := sorted(attributes.keys() - inspect.signature(operator).parameters.keys()):
        raise Unreadable(f"the ONNX operator {name} with `{unknown[0]}`")
    try:
        return operator(*inputs, **attributes)
    except (TypeError, ValueError, IndexError) as failure:
        raise Unreadable(f"the ONNX operator {name} on these inputs") from failure
