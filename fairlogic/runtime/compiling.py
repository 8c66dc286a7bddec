"""How kernels are compiled: once, with the machine code kept on disk, and free of Python's lock."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeVar

import numba
from numba.core import event
from numba.extending import register_jitable

from fairlogic.runtime.context import Compiling

F = TypeVar("F", bound=Callable[..., object])


class _Stopwatch(event.Listener):  # type: ignore[misc]
    """Times numba's compiler. Compiling one kernel compiles those it calls, so only the outermost counts."""

    depth = 0
    start = 0.0

    def on_start(self, _event: object) -> None:
        if self.depth == 0:
            self.start = time.monotonic()
        self.depth += 1

    def on_end(self, _event: object) -> None:
        self.depth -= 1
        if self.depth == 0:
            Compiling.seconds += time.monotonic() - self.start


event.register("numba:compile", _Stopwatch())


def compiled_with_arrays(function: F, **extra: object) -> F:
    """Compile a kernel that may make arrays. `extra` adds to numba's options, or overrides them."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz", "nnan"}, **extra}
    # No C code calls a kernel, and its entry takes time to compile.
    options["no_cfunc_wrapper"] = True
    kernel: F
    try:
        kernel = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder in which to keep the machine code
        kernel = numba.njit(**options)(function)
    return kernel


def compiled(function: F) -> F:
    """Compile a kernel that makes no array, and so needs none of numba's reference counting."""
    return compiled_with_arrays(function, _nrt=False, forceinline=True)


def compiled_exactly(function: F) -> F:
    """As `compiled`, for a kernel that relies on NaN or on the order of its arithmetic."""
    return compiled_with_arrays(function, _nrt=False, fastmath=False)


def compiled_inner(function: F, **extra: object) -> F:
    """As `compiled_exactly`, for a function that only kernels call. Called from Python, it is not compiled.

    With no entry from Python to build, it compiles a quarter sooner.
    """
    options = {"error_model": "numpy", "_nrt": False, "fastmath": False, "forceinline": False, **extra}
    inner: F = register_jitable(**options)(function)
    return inner


def compiled_summing(function: F) -> F:
    """As `compiled_inner`, for a long sum whose terms may be added in any order."""
    return compiled_inner(function, fastmath={"reassoc", "nsz"})


def compiled_inline(function: F) -> F:
    """As `compiled_inner`, for a few lines in an inner loop."""
    return compiled_inner(function, forceinline=True)
