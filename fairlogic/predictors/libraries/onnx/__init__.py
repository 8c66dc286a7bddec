"""ONNX, whose models run in onnxruntime."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairlogic.predictors.libraries.networks import Ending, Network, in_fixed_batches
from fairlogic.predictors.libraries.onnx.graphs import read_onnx
from fairlogic.predictors.library import Library
from fairlogic.predictors.model_files import FileForm
from fairlogic.predictors.protocol import Answers, Expectation, base_classes
from fairlogic.predictors.reading.feeds import column_values
from fairlogic.predictors.reading.parts import Readers
from fairlogic.runtime.arrays import Indices

_MODEL_CLASSES = {("onnxruntime", "InferenceSession"), ("onnx", "ModelProto")}
_TYPES = {"float": np.float32, "double": np.float64, "string": object}
_ENDINGS: dict[str, Ending] = {
    "Sigmoid": "sigmoid",
    "Softmax": "softmax",
    **dict.fromkeys(["LogSoftmax", "Gemm", "MatMul"], "linear"),
}
_REGRESSORS = ("LinearRegressor", "SVMRegressor", "TreeEnsembleRegressor")
_KEEP_VALUES = ("Cast", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze")
_CLASS_LISTS = ("classlabels_strings", "classlabels_int64s", "classlabels_ints")


class OnnxPredictor(Network):
    """An ONNX model that takes one matrix, one column of text, or a named input for each column."""

    underscores_marks = True

    def __init__(self, model: Any, name: str) -> None:
        import onnx

        if hasattr(model, "run"):
            content = model._model_bytes
            saved = onnx.load_from_string(content) if content else onnx.load(model._model_path)
        else:
            saved = model
            model = _session(saved.SerializeToString())
        super().__init__(model, name)
        self.saved = saved
        self._graph = saved.graph
        self._ports = model.get_inputs()
        if len(self._ports) > 1:
            self.takes = "pandas"
            self.inputs = [port.name for port in self._ports]
        elif self._ports[0].type == "tensor(string)":
            self.takes = "texts"
        self._note_output(model.get_outputs()[0])

    def _note_output(self, output: Any) -> None:
        if output.type not in ("tensor(float)", "tensor(double)", "tensor(float16)"):
            self.classes = _class_labels(self._graph)
            self.gives = "classes"
            return
        makers = {name: node for node in self._graph.node for name in node.output}
        node = makers.get(output.name)
        while node is not None and node.op_type in _KEEP_VALUES:
            node = makers.get(node.input[0])
        if node is None:
            return
        operands = [makers[name].op_type for name in node.input if name in makers]
        if node.op_type in _REGRESSORS:
            self.gives = "values"
        elif node.op_type == "Add" and operands == ["MatMul"]:
            self.note_ending("linear")
        else:
            self.note_ending(_ENDINGS.get(node.op_type))

    def expectations(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, Expectation]:
        if self.inputs is None:
            return {}
        known = {
            name: _known_texts(self._graph, port.name)
            for name, port in zip(columns, self._ports, strict=False)
            if port.type == "tensor(string)"
        }
        return {name: Expectation(texts) for name, texts in known.items() if texts}

    def answer(self, given: Any, with_scores: bool) -> Answers:
        if self.inputs and len(given.columns) == len(self.inputs):
            # The columns come in the order of the ports, whose names cannot hold every mark.
            given = given.set_axis(self.inputs, axis="columns")
        feeds = {port.name: self._feed(port, given) for port in self._ports}

        def run(rows: Indices | slice) -> Any:
            return self.model.run(None, {name: values[rows] for name, values in feeds.items()})

        first, *rest = in_fixed_batches(run, len(given), self._ports[0].shape[0])
        if self.gives != "classes" or not rest:
            return Answers(np.asarray(first))
        # A converted classifier gives its label, then a score for each class: in a mapping, in a matrix,
        # or in an output of its own.
        scores = np.column_stack(rest) if all(np.ndim(own) == 1 for own in rest) and rest[1:] else rest[0]
        if isinstance(scores[0], dict):
            scores = np.array([[row[label] for label in self.classes or ()] for row in scores])
        return Answers(np.asarray(first).reshape(-1), scores)

    def _feed(self, port: Any, given: Any) -> NDArray[Any]:
        kind = port.type.removeprefix("tensor(").removesuffix(")")
        if self.inputs:
            values = column_values(given[port.name], is_text=kind == "string")
        else:
            values = np.asarray(given, object if self.takes == "texts" else None)
        if kind.startswith(("int", "uint")) and (values % 1 != 0).any():
            raise ValueError(f"its input {port.name} takes whole numbers, and no missing ones")
        values = values.astype(_TYPES.get(kind, kind))
        return values.reshape(-1) if len(port.shape) == 1 else values.reshape(len(values), -1)


def _class_labels(graph: Any) -> list[Any] | None:
    """A converted classifier's classes, in the order of its scores."""
    from onnx import helper, numpy_helper

    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in reversed(graph.node):
        if node.op_type == "ArrayFeatureExtractor" and node.input[0].startswith("classes"):
            return list(numpy_helper.to_array(constants[node.input[0]]).reshape(-1).tolist())
        for attribute in node.attribute:
            if attribute.name in _CLASS_LISTS:
                labels = helper.get_attribute_value(attribute)
                return [label.decode() if isinstance(label, bytes) else label for label in labels]
    return None


def _known_texts(graph: Any, tensor: str) -> list[str] | None:
    """The categories of the encoders that a text input reaches. None if anything else reads it."""
    known: list[str] = []
    for node in (node for node in graph.node if tensor in node.input):
        if node.op_type == "OneHotEncoder":
            texts = [text.decode() for attribute in node.attribute for text in attribute.strings]
        elif node.op_type in (*_KEEP_VALUES, "Concat", "ArrayFeatureExtractor"):
            texts = _known_texts(graph, node.output[0]) or []
        else:
            return None
        known += texts
    return list(dict.fromkeys(known))


def _session(model: str | bytes) -> Any:
    import onnxruntime

    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])


LIBRARY = Library(
    name="ONNX",
    packages={"onnxruntime": "onnxruntime", "onnx": "onnx"},
    extra="onnx",
    accepts=lambda model: bool(base_classes(model) & _MODEL_CLASSES),
    adapt=OnnxPredictor,
    files=[FileForm(suffixes=[".onnx"], load=lambda file: _session(str(file.path)), risk=None)],
    readers=Readers(served=read_onnx),
)
