"""What each of torch's ATen operations does to a signal. Their arguments are as in ATen's schemas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.predictors.reading.feeds import REALS
from fairlogic.predictors.reading.signals import Signal, joined

# These keep the numbers in their order. Their output shows its shape and its type.
RESHAPES = (
    *("alias", "clone", "detach", "squeeze", "unsqueeze", "_to_copy", "_reshape_alias", "_unsafe_view"),
)


def dtype_name(dtype: Any) -> str:
    """The name of one of torch's types of reals that is read."""
    if (name := str(dtype).removeprefix("torch.")) not in REALS:
        raise Unreadable(f"a network that computes in {name}")
    return name


def _constant(value: Any) -> Any:
    import torch

    if isinstance(value, Signal):
        raise Unreadable("a skip connection, or a product of two of a network's tensors")
    if type(value) in (torch.Tensor, torch.nn.Parameter):
        return value.detach().double().numpy()
    if not isinstance(value, int | float | None):
        raise Unreadable(f"a network with weights of the class {type(value).__name__}")
    return value


def _signal(value: Any, operation: str) -> Signal:
    if not isinstance(value, Signal):
        raise Unreadable(f"the torch operation {operation}, with a constant in the place of the rows")
    return value


def _product(rows: Any, weights: Any, biases: Any = 0.0) -> Signal:
    import torch

    # The setting for each backend is the newer one.
    precision = getattr(getattr(torch.backends.mkldnn, "matmul", None), "fp32_precision", None)
    if (precision or torch.get_float32_matmul_precision()) not in ("none", "ieee", "highest"):
        raise Unreadable("a torch module whose matrix products have reduced precision")
    matrix = _constant(weights)
    return _signal(rows, "mm").dense(matrix.reshape(len(matrix), -1), _constant(biases))


def _addmm(biases: Any, rows: Any, weights: Any, beta: float = 1, alpha: float = 1) -> Signal:
    if (beta, alpha) != (1, 1):
        raise Unreadable("the torch operation addmm with `alpha` or `beta`")
    return _product(rows, weights, biases)


def _add(first: Any, second: Any, alpha: float = 1) -> Signal:
    if isinstance(first, Signal):
        return first.plus(alpha * _constant(second))
    if alpha == -1:
        return _signal(second, "sub").subtracted_from(_constant(first))
    return _signal(second, "add").times(alpha).plus(_constant(first))


def _subtract(first: Any, second: Any, alpha: float = 1) -> Signal:
    return _add(first, second, -alpha)


def _multiply(first: Any, second: Any) -> Signal:
    signal, factors = (first, second) if isinstance(first, Signal) else (second, first)
    return _signal(signal, "mul").times(_constant(factors))


def _divide(first: Any, second: Any, rounding_mode: str | None = None) -> Signal:
    if rounding_mode:
        raise Unreadable("the torch operation div with `rounding_mode`")
    return _signal(first, "div").over(_constant(second))


def _clamp(signal: Any, low: Any = None, high: Any = None) -> Signal:
    if not isinstance(low, int | float) or low != 0 or high is not None:
        raise Unreadable("the torch operation clamp, unless it is a ReLU")
    return _signal(signal, "clamp").relu()


def _batch_norm(
    signal: Any, scale: Any, offset: Any, mean: Any, variance: Any, training: bool, momentum: Any, eps: float
) -> Signal:
    if training:
        raise Unreadable("batch normalisation by the rows of a batch")
    mean, variance, scale, offset = map(_constant, (mean, variance, scale, offset))
    return _signal(signal, "batch_norm").batch_normalised(mean, variance, eps, scale, offset)


def _view(signal: Signal, size: Any) -> Signal:
    if not isinstance(size, Sequence):
        raise Unreadable("the torch operation view, as another type")
    return signal


def _slice(signal: Signal, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Signal:
    # This is how ATen writes `:`.
    if not start and step == 1 and (end is None or end >= 2**62):
        return signal
    return signal.picked(np.arange(signal.width)[start:end:step], dim)


def _index(signal: Any, indices: Sequence[Any]) -> Signal:
    *before, last = map(_constant, indices)
    if any(own is not None for own in before) or str(indices[-1].dtype) != "torch.int64":
        raise Unreadable("the torch operation index, unless it lists columns")
    return _signal(signal, "index").picked(last, len(before))


OPERATIONS: dict[str, Callable[..., Signal]] = {
    "addmm": _addmm,
    "mm": _product,
    "mv": _product,
    "add": _add,
    "sub": _subtract,
    "rsub": lambda first, second, alpha=1: _subtract(second, first, alpha),
    "mul": _multiply,
    "div": _divide,
    "neg": lambda signal: signal.times(-1.0),
    "native_batch_norm": _batch_norm,
    "_native_batch_norm_legit_no_training": lambda *given: _batch_norm(*given[:5], False, *given[5:]),  # type: ignore[call-arg]
    "relu": Signal.relu,
    "clamp": _clamp,
    "clamp_min": _clamp,
    "sigmoid": Signal.sigmoid,
    "_softmax": lambda signal, dim, half_to_float: signal.softmax(dim),
    "_log_softmax": lambda signal, dim, half_to_float: signal.log_softmax(dim),
    "exp": Signal.exp,
    "view": _view,
    "select": lambda signal, dim, index: signal.picked(index, dim),
    "slice": _slice,
    "index": _index,
    "cat": lambda tensors, dim=0: joined([_signal(tensor, "cat") for tensor in tensors], dim),
}
