"""What a search has found, in bounded memory: a filter of inputs seen, a sample, and the rest on disk."""

from __future__ import annotations

import tempfile
import weakref
from collections.abc import Iterator, Sequence

import numpy as np

from fairlogic.data.inputs import Points
from fairlogic.runtime.arrays import Flags

_BITS = 28
_SAMPLE_CELLS = 2_000_000
_CHUNK_CELLS = 2_000_000


class Seen:
    """One bit for each hash of some columns. It may take a new input for an old one, never the reverse."""

    def __init__(self, columns: Sequence[int], width: int) -> None:
        self._factors = np.zeros(width, np.uint64)
        self._factors[list(columns)] = (
            np.random.default_rng(0).integers(2**64, size=len(columns), dtype=np.uint64) | 1
        )
        self._bits = np.zeros(2 ** (_BITS - 3), np.uint8)

    def add(self, points: Points) -> Flags:
        """Mark the points as seen, and say which were new. Of equal ones, only one is."""
        words = np.ascontiguousarray(points).view(np.uint64)
        # A small whole number has all its bits at the top of a float, where a product would lose them.
        mixed = (words ^ (words >> 32)) @ self._factors
        slots = (((mixed ^ (mixed >> 29)) * 0xBF58476D1CE4E5B9) >> (64 - _BITS)).astype(np.int64)
        unset = np.flatnonzero((self._bits[slots >> 3] >> (slots & 7)) & 1 == 0)
        # A key has the slot above the row's number, so that sorting brings equal slots together.
        keys = np.sort(slots[unset] << 32 | unset)
        keys = keys[np.diff(keys >> 32, prepend=-1) != 0]
        new_slots = keys >> 32
        np.bitwise_or.at(self._bits, new_slots >> 3, (1 << (new_slots & 7)).astype(np.uint8))
        is_new = np.zeros(len(points), bool)
        is_new[keys & 0xFFFFFFFF] = True
        return is_new


class PairStore:
    """The pairs found, in a temporary file. A pair is an input, then its other sensitive values."""

    def __init__(self, width: int) -> None:
        self.count = 0
        self._width = width
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, pairs: Points) -> None:
        """Append these pairs."""
        self._file.seek(8 * self._width * self.count)
        self._file.write(pairs.tobytes())
        self.count += len(pairs)

    def chunks(self) -> Iterator[Points]:
        """All the pairs, some at a time. An empty store gives one empty chunk."""
        size = max(1, _CHUNK_CELLS // self._width)
        for start in range(0, self.count or 1, size):
            self._file.seek(8 * self._width * start)
            content = self._file.read(8 * self._width * min(size, self.count - start))
            yield np.frombuffer(content).reshape(-1, self._width)

    def sample(self, most: int | None = None) -> Points:
        """About `most` pairs, evenly spread over the search."""
        most = most or max(1, _SAMPLE_CELLS // self._width)
        stride = max(1, (self.count + most - 1) // most)
        return np.vstack([chunk[::stride].copy() for chunk in self.chunks()])
