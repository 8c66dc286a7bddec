"""Runs a torch module on a tensor that has no values, and follows the operations that reach it.

Since there are no values, no Python can branch on them. This module imports torch, so it is imported late.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from fairlogic.forms.base import Unreadable
from fairlogic.language.diagnostics import first_line
from fairlogic.predictors.libraries.torch.operations import OPERATIONS, RESHAPES, dtype_name
from fairlogic.predictors.reading.signals import Signal

_READS_VALUES = "a torch module whose Python reads the values of a tensor"
_VALUE_READERS = ("_local_scalar_dense", "is_nonzero", "item", "equal", "allclose")


def traced(forward: Callable[[Any], Any], rows: int, columns: int, dtype: Any) -> Signal:
    """What `forward` makes of each row of a matrix of this size. Raises `Unreadable`."""
    trace = _Trace(rows)
    zeros = torch.zeros(rows, columns, dtype=dtype)
    given = _Valueless(trace, Signal.of(range(columns), dtype_name(dtype)), zeros, [0])
    try:
        # TorchScript would otherwise fuse the operations into one.
        with torch.no_grad(), torch.jit.optimized_execution(False), trace:  # type: ignore[attr-defined]
            output = forward(given)
    except Exception as failure:
        raise trace.refusal or Unreadable(
            f"a torch module that, when it is traced, raises {first_line(failure)}"
        ) from failure
    if trace.refusal:
        raise trace.refusal
    if not isinstance(output, _Valueless):
        raise Unreadable("a torch module whose output is not a tensor that it computes from its input")
    return trace.signal_of(output)


class _Valueless(torch.Tensor):
    """A tensor with no memory. `zeros` has its shape, and `writes` counts those to it and to its views."""

    tracer: _Trace
    signal: Signal
    zeros: torch.Tensor
    writes: list[int]
    writes_seen: int
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __new__(cls, trace: _Trace, signal: Signal, zeros: torch.Tensor, writes: list[int]) -> _Valueless:
        tensor = torch.Tensor._make_wrapper_subclass(cls, zeros.shape, zeros.stride(), dtype=zeros.dtype)
        vars(tensor).update(tracer=trace, signal=signal, zeros=zeros, writes=writes, writes_seen=writes[0])
        return tensor

    @classmethod
    def __torch_dispatch__(cls, *arguments: Any, **options: Any) -> NoReturn:
        raise Unreadable("a torch module that computes outside its own call")

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        with self.tracer.remembering():
            raise Unreadable(_READS_VALUES)

    # These reach a tensor's memory with no operation.
    numpy = tolist = data_ptr = storage = untyped_storage = apply_ = map_ = _refuse
    __array__ = __dlpack__ = __reduce_ex__ = __repr__ = __format__ = _refuse  # type: ignore[assignment]
    data = property(torch.Tensor.detach, _refuse)


class _Trace(TorchDispatchMode):
    """Sees every ATen operation of one call."""

    def __init__(self, rows: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.rows = rows
        self.refusal: Unreadable | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Skipping it would import it, which takes seconds."""
        return False

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """Keeps the first refusal, since the module may catch it, and TorchScript rewords it."""
        try:
            yield
        except Exception as failure:
            problem = f"a torch module that, when it is traced, raises {first_line(failure)}"
            self.refusal = self.refusal or (
                failure if isinstance(failure, Unreadable) else Unreadable(problem)
            )
            raise

    def signal_of(self, tensor: _Valueless) -> Signal:
        """What a tensor holds now."""
        if tensor.tracer is not self:
            raise Unreadable("a torch module that keeps a tensor from an earlier call")
        if tensor.writes_seen != tensor.writes[0]:
            raise Unreadable("a torch module that changes a tensor through a view of it")
        return tensor.signal

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        with self.remembering():
            return self._run(func, args, kwargs or {})

    def _run(self, operation: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
        name = operation.overloadpacket.__name__
        is_in_place = operation._schema.is_mutable
        inputs = [leaf for leaf in tree_leaves((arguments, options)) if isinstance(leaf, _Valueless)]
        if name in _VALUE_READERS and inputs:
            raise Unreadable(_READS_VALUES)
        if is_in_place and ("out" in options or not isinstance(arguments[0], _Valueless)):
            raise Unreadable(f"the torch operation {name}, which changes the module's own tensors")
        if not inputs and torch.Tag.nondeterministic_seeded not in operation.tags:
            return operation(*arguments, **options)
        if name == "_assert_tensor_metadata":
            return None
        plain = name.removesuffix("_")
        if operation.namespace != "aten" or (plain not in OPERATIONS and name not in RESHAPES):
            return self._run_in_parts(operation, arguments, options)
        zero_arguments, zero_options = tree_map_only(_Valueless, lambda own: own.zeros, (arguments, options))
        zeros, *others = tree_leaves(operation(*zero_arguments, **zero_options))
        if zeros.device.type != "cpu" or zeros.layout != torch.strided:
            raise Unreadable("a torch module that is not dense and on the CPU")
        signal = self.signal_of(inputs[0])
        if name not in RESHAPES:
            given, named = tree_map_only(_Valueless, self.signal_of, (arguments, options))
            signal = OPERATIONS[plain](*given, **named)
        signal = self._shaped(signal.cast(dtype_name(zeros.dtype)), zeros.shape)
        if is_in_place:
            inputs[0].writes[0] += 1
            vars(inputs[0]).update(signal=signal, writes_seen=inputs[0].writes[0])
            return inputs[0]
        is_view = operation.is_view or name == "_unsafe_view"
        output = _Valueless(self, signal, zeros, inputs[0].writes if is_view else [0])
        return (output, *others) if others else output

    def _run_in_parts(self, operation: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
        """In inference mode, an operation that only calls others arrives whole."""
        with self:
            output = operation.decompose(*arguments, **options)
        if output is NotImplemented:
            raise Unreadable(f"the torch operation {operation.overloadpacket.__name__}")
        return output

    def _shaped(self, signal: Signal, shape: Sequence[int]) -> Signal:
        # A single row may lose its dimension to a `squeeze`.
        has_rows = tuple(shape[:1]) == (self.rows,)
        if not has_rows and self.rows != 1:
            raise Unreadable("a network that reshapes across its rows")
        return signal.reshaped(shape[1:] if has_rows else shape)
