"""`Lanes`: a fixed number of 64-bit reals that a kernel holds in vector registers, and treats as one number.

A loop over an array would store each partial sum, which takes several times as long. In the operators and
in `larger`, `smaller` and `where_positive`, a plain number stands for itself in every lane.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from fairlogic.runtime.arrays import Floats

LANES = 32
# It exists only inside kernels.
Lanes = Any
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_CACHE_LINE = 64


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _LanesType()


def rows_of_lanes(*shape: int) -> Floats:
    """An array of zeros with a further axis of `LANES`, whose rows are quick to read."""
    size = int(np.prod(shape)) * LANES
    buffer = np.zeros(size + _CACHE_LINE // 8)
    start = -buffer.ctypes.data % _CACHE_LINE // 8
    return buffer[start : start + size].reshape(*shape, LANES)


def _operand(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Lanes as they are, a number in every lane, or the address of an array's first lane."""
    if isinstance(kind, types.Array):
        return builder.bitcast(context.make_array(kind)(context, builder, value).data, _VECTOR.as_pointer())
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(ir.Constant(_VECTOR, None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(cgutils.int32_t, LANES), None))


def _typed(result: Any, emit: Callable[..., Any], *kinds: Any) -> Any:
    """The signature of an instruction, and what generates its code."""
    if any(
        isinstance(own, types.Array) and (own.ndim, own.layout, own.dtype) != (1, "C", types.float64)
        for own in kinds
    ):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(
            builder, *(_operand(context, builder, *pair) for pair in zip(signature.args, values, strict=True))
        )

    return result(*kinds), generate


def _of_two(emit: Callable[..., Any], result: Any = _LANES) -> Any:
    return intrinsic(lambda _, first, second: _typed(result, emit, first, second))


def _any_positive(builder: Any, lanes: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered(">", lanes, ir.Constant(_VECTOR, None)), ir.IntType(LANES))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def _select(builder: Any, test: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", test, ir.Constant(_VECTOR, None)), then, otherwise)


def _store(builder: Any, row: Any, lanes: Any) -> Any:
    builder.store(lanes, row, align=8)
    return lanes


# `read(row)` and `write(row, lanes)`, for a row of `LANES` reals.
read: Callable[[Floats], Lanes] = intrinsic(
    lambda _, row: _typed(_LANES, lambda builder, own: builder.load(own, align=8), row)
)
lanes_of: Callable[[float], Lanes] = intrinsic(lambda _, number: _typed(_LANES, lambda _, own: own, number))
write: Callable[[Floats, Lanes], Lanes] = _of_two(_store)
larger: Callable[[Lanes, Lanes], Lanes] = _of_two(
    lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
)
smaller: Callable[[Lanes, Lanes], Lanes] = _of_two(
    lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b)
)
is_any_positive: Callable[[Lanes], bool] = intrinsic(
    lambda _, lanes: _typed(types.boolean, _any_positive, lanes)
)
# `where_positive(test, then, otherwise)` chooses lane by lane.
where_positive: Callable[[Lanes, Lanes, Lanes], Lanes] = intrinsic(
    lambda _, test, then, otherwise: _typed(_LANES, _select, test, then, otherwise)
)


def _define(instruction: str, *operators: Any) -> None:
    apply = _of_two(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    for own in operators:
        overload(own)(lambda a, b: (lambda a, b: apply(a, b)) if _LANES in (a, b) else None)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)
overload(operator.neg)(lambda a: (lambda a: 0.0 - a) if a == _LANES else None)
overload(abs)(lambda a: (lambda a: larger(a, -a)) if a == _LANES else None)
