"""What each ONNX operator does to a signal. Parameters are named as the operator's attributes are."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairlogic.forms.base import Unreadable
from fairlogic.predictors.reading.feeds import REALS, TEXT
from fairlogic.predictors.reading.signals import Signal, joined

_DEFAULT_EPSILON = float(np.float32(1e-5))


@dataclass(frozen=True, eq=False)
class Labelled:
    """A class or its probabilities, with the label of each class."""

    signal: Signal
    labels: list[Any]


def dtype_name(code: int) -> str:
    """NumPy's name for one of ONNX's types."""
    from onnx import TensorProto, helper

    return TEXT if code == TensorProto.STRING else str(helper.tensor_dtype_to_np_dtype(code).name)


def _signal(value: Any) -> Signal:
    if not isinstance(value, Signal):
        raise TypeError("it is not computed from the rows")
    return value


def _constant(value: Any) -> NDArray[Any]:
    """Both operands have one type, so a constant of reals also shows that the arithmetic is of reals."""
    if not isinstance(value, np.ndarray):
        raise Unreadable("a skip connection, or a product of two of a network's tensors")
    if value.dtype.name not in REALS:
        raise Unreadable(f"a network that computes in {value.dtype.name}")
    return value.astype(np.float64)


def _either_way(apply: Callable[[Signal, Any], Signal]) -> Callable[[Any, Any], Signal]:
    def operator(first: Any, second: Any) -> Signal:
        signal, constant = (first, second) if isinstance(first, Signal) else (second, first)
        return apply(_signal(signal), _constant(constant))

    return operator


def _subtract(first: Any, second: Any) -> Signal:
    if isinstance(first, Signal):
        return first.plus(-_constant(second))
    return _signal(second).subtracted_from(_constant(first))


def _gemm(
    rows: Any,
    weights: Any,
    biases: Any = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Signal:
    if transA:
        raise Unreadable("the ONNX operator Gemm with `transA`")
    product = _signal(rows).dense(_constant(weights).T if transB else _constant(weights))
    product = product if alpha == 1 else product.times(alpha)
    return product if biases is None else product.plus(beta * _constant(biases))


def _batch_normalisation(
    rows: Any, *learned: Any, epsilon: float = _DEFAULT_EPSILON, momentum: float = 0, training_mode: int = 0
) -> Signal:
    if training_mode:
        raise Unreadable("batch normalisation by the rows of a batch")
    scale, offset, mean, variance = map(_constant, learned)
    return _signal(rows).batch_normalised(mean, variance, epsilon, scale, offset)


def _dropout(rows: Any, ratio: Any = None, is_training: Any = None, *, seed: int = 0) -> Signal:
    if is_training:
        raise Unreadable("the ONNX operator Dropout, in training")
    return _signal(rows)


def _softmax(ending: Callable[[Signal, int], Signal]) -> Callable[..., Signal]:
    def operator(rows: Any, *, axis: int = -1) -> Signal:
        # On more dimensions, what `axis` means depends on the version.
        if len(_signal(rows).shape) != 1:
            raise Unreadable("a softmax over another dimension than that of the units")
        return ending(rows, axis)

    return operator


def _cast(value: Any, *, to: int, saturate: int = 1) -> Any:
    dtype = dtype_name(to)
    if isinstance(value, Labelled):
        labels = np.array(value.labels, object if dtype == TEXT else dtype).tolist()
        return Labelled(value.signal, list(map(str, labels)) if dtype == TEXT else labels)
    signal = _signal(value)
    is_as_fed = signal.is_raw and all(own.dtype == dtype and not own.encode for own in signal.sources)
    return signal if is_as_fed and not signal.is_single else signal.cast(dtype)


def _arg_max(rows: Any, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Signal:
    signal = _signal(rows)
    signal.check_last_axis(axis, "the ONNX operator ArgMax")
    if (signal.ending, signal.classes) != ("chances", (0, 1)):
        raise Unreadable("the ONNX operator ArgMax on anything but the probabilities of two classes")
    return replace(signal, ending="class", shape=(*signal.shape[:-1], *[1] * keepdims))


def _gather(rows: Any, positions: Any, *, axis: int = 0) -> Signal:
    return _signal(rows).picked(positions, axis)


def _extract(values: Any, positions: Any) -> Any:
    """Some columns, or the label of a class."""
    if isinstance(positions, Signal) and positions.ending == "class" and np.shape(values) == (2,):
        return Labelled(positions.reshaped(()), values.tolist())
    return _signal(values).picked(np.ravel(positions))


def _zip_map(rows: Any, *, classlabels_int64s: Any = (), classlabels_strings: Any = ()) -> Labelled:
    return Labelled(_signal(rows), [*classlabels_int64s, *map(bytes.decode, classlabels_strings)])


def _scaler(rows: Any, *, offset: Sequence[float], scale: Sequence[float]) -> Signal:
    return _signal(rows).cast("float32").plus(np.negative(offset)).times(scale)


def _imputer(rows: Any, *, imputed_value_floats: Sequence[float], replaced_value_float: float = 0) -> Signal:
    if not math.isnan(replaced_value_float):
        raise Unreadable(f"the ONNX operator Imputer, with {replaced_value_float:g} for what is missing")
    return _signal(rows).filled(imputed_value_floats)


def _one_hot(rows: Any, *, cats_int64s: Any = (), cats_strings: Any = (), zeros: int = 1) -> Signal:
    signal = _signal(rows)
    categories = [*cats_int64s, *map(bytes.decode, cats_strings)]
    if signal.is_single or signal.sources[0].dtype in REALS or len(set(categories)) < len(categories):
        raise Unreadable("the ONNX operator OneHotEncoder on reals, or with a category twice")

    def encode(cells: NDArray[Any]) -> NDArray[Any]:
        is_category = np.asarray(cells[..., None] == np.array(categories, object))
        if not zeros and not is_category.any(axis=-1).all():
            raise ValueError("OneHotEncoder got an unknown category")
        return is_category

    return signal.encoded(encode, (*signal.shape, len(categories)), categories)


def _reshape(array: NDArray[Any], shape: Any, *, allowzero: int = 0) -> NDArray[Any]:
    return array.reshape([size or array.shape[place] for place, size in enumerate(shape)])


def _squeeze(array: NDArray[Any], axes: Any = None) -> NDArray[Any]:
    return array.squeeze(None if axes is None else tuple(axes))


# These keep the numbers in their order. Each does to an array what the operator does to its shape.
RESHAPES: dict[str, Callable[..., NDArray[Any]]] = {
    "Identity": lambda array: array,
    "Reshape": _reshape,
    "Flatten": lambda array, *, axis=1: array.reshape(math.prod(array.shape[:axis]), -1),
    "Squeeze": _squeeze,
    "Unsqueeze": lambda array, axes: np.expand_dims(array, tuple(np.ravel(axes))),
}
OPERATORS: dict[str, Callable[..., Any]] = {
    "Gemm": _gemm,
    "MatMul": lambda rows, weights: _signal(rows).dense(_constant(weights)),
    "Add": _either_way(Signal.plus),
    "Sub": _subtract,
    "Mul": _either_way(Signal.times),
    "Div": lambda rows, divisors: _signal(rows).over(_constant(divisors)),
    "BatchNormalization": _batch_normalisation,
    "Dropout": _dropout,
    "Cast": _cast,
    "Relu": lambda rows: _signal(rows).relu(),
    "Sigmoid": lambda rows: _signal(rows).sigmoid(),
    "Softmax": _softmax(Signal.softmax),
    "LogSoftmax": _softmax(Signal.log_softmax),
    "Exp": lambda rows: _signal(rows).exp(),
    "ArgMax": _arg_max,
    "Gather": _gather,
    "Concat": lambda *tensors, axis: joined(list(map(_signal, tensors)), axis),
}
ML_OPERATORS: dict[str, Callable[..., Any]] = {
    "Scaler": _scaler,
    "Imputer": _imputer,
    "OneHotEncoder": _one_hot,
    "ArrayFeatureExtractor": _extract,
    "ZipMap": _zip_map,
}
