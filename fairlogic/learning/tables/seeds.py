"""A complete pass over short clauses, which finds what no single column hints at, such as a parity.

Each column is split once, near its median. Every conjunction of up to three such halves is counted on bit
sets. The rows of the best are set aside, and the pass is repeated on the rest.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba.extending import intrinsic

from fairlogic.learning.tables.literals import Body, Grid
from fairlogic.runtime.arrays import Floats, Indices, Words
from fairlogic.runtime.compiling import compiled, compiled_with_arrays

_MOST_ROWS = 4096
_MOST_SEEDS = 10
_LONGEST = 3
# The standard errors by which a seed must beat the luckiest of all the clauses.
_BEYOND_LUCK = 1.0


def seeds(grid: Grid, labels: Floats, longest: int, rng: np.random.Generator) -> list[Body]:
    """The clauses whose rows differ from the others in their label, beyond all chance."""
    rows = rng.permutation(len(labels))[:_MOST_ROWS]
    codes = grid.codes[rows]
    is_high = labels[rows] > labels.mean()
    halves = [_half(grid, column, codes[:, column], is_high) for column in range(codes.shape[1])]
    # Two more columns that are always true stand for the literals that a shorter clause lacks.
    holds = [grid.fires((literal,))[rows] for literal in enumerate(halves)]
    sets = _packed(np.array([*holds, np.ones(len(rows)), np.ones(len(rows))], bool))
    longest = min(longest, _LONGEST)
    luck = math.sqrt(2 * longest * math.log(2 * len(halves)))

    bodies: list[Body] = []
    left = sets[-1].copy()
    high = _packed(is_high[None])[0]
    chosen = np.zeros(4, np.int64)
    while len(bodies) < _MOST_SEEDS and _best_clause(sets, high, left, longest, chosen) > luck + _BEYOND_LUCK:
        covered = left.copy()
        body = []
        for place, column in enumerate(chosen[:3].tolist()):
            is_plain = chosen[3] >> place & 1
            covered &= sets[column] if is_plain else ~sets[column]
            if column < len(halves):
                known = (1 << int(grid.missing[column])) - 1
                body.append((column, halves[column] if is_plain else known & ~halves[column]))
        bodies.append(tuple(body))
        left &= ~covered
    return [body for body in bodies if all(members for _, members in body)]


def _half(grid: Grid, column: int, codes: Any, is_high: Any) -> int:
    """The bins below the median. Categories are taken in the order of their label."""
    known = int(grid.missing[column])
    counts = np.bincount(codes, minlength=known + 1)[:known]
    order = np.arange(known)
    if not grid.is_ordered[column]:
        rates = (np.bincount(codes, is_high, known + 1)[:known] + 20 * is_high.mean()) / (counts + 20)
        order = np.argsort(rates, kind="stable")
    size = 1 + int(np.abs(np.cumsum(counts[order]) - counts.sum() / 2).argmin())
    return sum(1 << code for code in order[:size].tolist())


def _packed(flags: Any) -> Words:
    padded = np.pad(flags, ((0, 0), (0, -flags.shape[1] % 64)))
    return np.packbits(padded, axis=1).view(np.uint64)


@intrinsic  # type: ignore[untyped-decorator]
def _ones(_context: Any, word: Any) -> Any:
    """The number of bits that are set, as one instruction."""
    return word(word), lambda _target, builder, _signature, arguments: builder.ctpop(arguments[0])


@compiled_with_arrays
def _best_clause(sets: Words, high: Words, left: Words, longest: int, chosen: Indices) -> float:
    """The largest z of a clause among the rows `left`. Its three columns and their signs go into `chosen`.

    For m of n rows, of which h are high where a share p of all is: z = |h - m·p| / √(m·(1 - m/n)·p·(1 - p)).
    """
    width = len(sets) - 2
    rows, high_rows = _counts(left, left, high)
    rate = high_rows / max(rows, 1.0)
    pair = np.empty_like(left)
    best = 0.0
    for a in range(width):
        for b in range(a + 1 if longest > 1 else width, width + 1):
            for signs in range(4):
                for word in range(len(left)):
                    first = sets[a, word] if signs & 1 else ~sets[a, word]
                    pair[word] = left[word] & first & (sets[b, word] if signs & 2 else ~sets[b, word])
                in_pair, high_in_pair = _counts(pair, pair, high)
                for c in range(b + 1 if longest > 2 else width + 1, width + 2):
                    m, h = _counts(pair, sets[c], high)
                    for third in (4, 0):
                        square = (h - m * rate) ** 2 / (m * (1 - m / max(rows, 1.0)) * rate * (1 - rate) + 1)
                        if square > best:
                            best = square
                            chosen[0], chosen[1], chosen[2], chosen[3] = a, b, c, signs | third
                        m, h = in_pair - m, high_in_pair - h
    return math.sqrt(best)


@compiled
def _counts(first: Words, second: Words, high: Words) -> tuple[float, float]:
    """The rows that are in both sets, and those of them that are high."""
    both = np.uint64(0)
    high_in_both = np.uint64(0)
    for word in range(len(first)):
        both += _ones(first[word] & second[word])
        high_in_both += _ones(first[word] & second[word] & high[word])
    return float(both), float(high_in_both)
