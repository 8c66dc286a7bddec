"""Kernels on sets of cells, stored as one bit for each cell in 64-bit words."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from fairlogic.runtime.arrays import Floats, Words
from fairlogic.runtime.compiling import compiled_exactly, compiled_inline

_ONE = np.uint64(1)


@intrinsic  # type: ignore[untyped-decorator]
def _popcount(_typing: Any, _word: Any) -> Any:
    """The number of bits set in a word, as one machine instruction."""
    return types.int64(types.uint64), lambda _context, builder, _signature, words: builder.ctpop(words[0])


@compiled_inline
def has_cell(word: np.uint64, cell: int) -> bool:
    """Whether a cell's bit is set, given the word `cell >> 6` of a set."""
    return bool((word >> np.uint64(cell & 63)) & _ONE)


@compiled_exactly
def count_common(first: Words, second: Words) -> int:
    """The number of cells in both sets: |first ∩ second|."""
    total = 0
    for word in range(len(first)):
        total += _popcount(first[word] & second[word])
    return total


@compiled_exactly
def add_up(cells: Words, amounts: Floats, sums: Floats) -> None:
    """Sum the first len(sums) channels over a set: sums[c] = Σ amounts[cell, c].

    `amounts` has a row for each bit or, if all cells of a word have equal channels, for each word.
    """
    for channel in range(len(sums)):
        sums[channel] = 0.0
    has_row_per_word = len(amounts) == len(cells)
    for word in range(len(cells)):
        bits = cells[word]
        if has_row_per_word:
            count = _popcount(bits)
            for channel in range(len(sums)):
                sums[channel] += count * amounts[word, channel]
        else:
            while bits:
                lowest_bit = _popcount(~bits & (bits - _ONE))
                for channel in range(len(sums)):
                    sums[channel] += amounts[64 * word + lowest_bit, channel]
                bits &= bits - _ONE
