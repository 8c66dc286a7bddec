"""Sets up a search for `kernels.explore`, and writes a finished one as a proof."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairlogic.provers.trees import kernels
from fairlogic.provers.trees.factors import HIGH, LOW, SUM_COUNT, CompiledObligation, Factors
from fairlogic.provers.trees.grid import Boxes
from fairlogic.runtime.arrays import Indices

MOST_LEVELS = 500
MOST_DOUBTFUL = 64
_MOST_STEPS = 2_000_000
_MOST_ALIVE = 100_000_000
# A proof does not say which end of an input's window closes a box.
_STEP_OF_OUTCOME = np.array([0, 1, 2, 0, 1, 3, 4, 5])


def new_search(
    factors: Factors, box: Boxes, compiled: CompiledObligation, most_boxes: int, deepest: int
) -> kernels.BoxSearch:
    """A search of `box`. Large arrays are left empty, so that only what is used takes memory."""
    rows = _rows_meeting(factors, box, compiled.whole)
    alive = np.empty(min(_MOST_ALIVE, MOST_LEVELS * len(rows)) + 2 * len(rows) + 2, np.int32)
    alive[: len(rows)] = rows
    ends = np.empty((MOST_LEVELS, len(factors.sum_of) + 1), np.int64)
    ends[0] = np.searchsorted(rows, factors.starts)
    stack = _empty_boxes(MOST_LEVELS + 2, like=box)
    stack.low[0] = box.low[0]
    stack.high[0] = box.high[0]
    stack.bits[0] = box.bits[0]
    counters = np.zeros(4, np.int64)
    counters[kernels.OPEN_COUNT] = 1
    return kernels.BoxSearch(
        stack=stack,
        origins=np.zeros((MOST_LEVELS + 2, 2), np.int64),
        alive=alive,
        ends=ends,
        steps=np.empty((_MOST_STEPS, 3), np.int32),
        step_bits=np.empty((_MOST_STEPS, compiled.grid.words), np.uint64),
        unsafe=_empty_boxes(most_boxes or MOST_DOUBTFUL, like=box),
        counters=counters,
        is_changed=np.isin(compiled.sources, compiled.changed),
        stops_up_to=kernels.OPEN if most_boxes else kernels.SURE,
        deepest=deepest,
    )


def new_scratch(search: kernels.BoxSearch) -> kernels.SplitScratch:
    """Working arrays that are large enough for this search."""
    row_count = search.ends[0, -1]
    factor_count = search.ends.shape[1] - 1
    words = search.step_bits.shape[1]
    return kernels.SplitScratch(
        bounds=np.ones(SUM_COUNT),
        is_guiding=np.ones(SUM_COUNT, bool),
        gaps=np.zeros(SUM_COUNT),
        drops=np.zeros(SUM_COUNT),
        stairs=np.zeros(row_count + 1, np.int64),
        stair_ends=np.zeros(factor_count + 1, np.int64),
        stair_factors=np.zeros(factor_count, np.int64),
        cuts=np.zeros(factor_count + 1, np.int64),
        cut_bits=np.zeros((factor_count + 1, words), np.uint64),
        cut_weights=np.zeros(factor_count + 1),
        unseen_bits=np.zeros(words, np.uint64),
        right_bits=np.zeros(words, np.uint64),
    )


def reopen_last(search: kernels.BoxSearch) -> None:
    """Take back the last step of a search, which gave its box up."""
    search.counters[kernels.OPEN_COUNT] += 1
    search.counters[kernels.STEP_COUNT] -= 1
    search.counters[kernels.UNSAFE_COUNT] -= 1


def _empty_boxes(count: int, like: Boxes) -> Boxes:
    _, dimensions, words = like.bits.shape
    return Boxes(
        low=np.empty((count, dimensions), np.int32),
        high=np.empty((count, dimensions), np.int32),
        bits=np.empty((count, dimensions, words), np.uint64),
    )


def _rows_meeting(factors: Factors, box: Boxes, whole: Boxes) -> NDArray[np.int32]:
    rows = np.arange(len(factors.value), dtype=np.int32)
    count = len(rows)
    for dimension in np.flatnonzero(box.differs_from(whole)[0]).tolist():
        cells = (
            int(box.low[0, dimension]),
            int(box.high[0, dimension]),
            np.ascontiguousarray(box.bits[0, dimension]),
        )
        count = kernels.keep_meeting(factors, rows[:count], dimension, *cells)
    return rows[:count]


def written_tree(search: kernels.BoxSearch, compiled: CompiledObligation) -> dict[str, Any]:
    """A finished search as a proof's split tree, in the format of docs/verification.md.

    Each distinct split is listed once. Split n is step 4 + 2n, or 5 + 2n if its right half comes first.
    """
    count = search.counters[kernels.STEP_COUNT]
    steps = search.steps[:count, kernels.OUTCOME].astype(np.int64)
    is_split = steps >= kernels.SPLIT_LEFT_FIRST
    dimensions_and_cuts = search.steps[:count, kernels.DIMENSION :].astype(np.int64)
    splits = np.hstack([dimensions_and_cuts, search.step_bits[:count].view(np.int64)])
    distinct, numbers = np.unique(splits[is_split], axis=0, return_inverse=True)
    steps = _STEP_OF_OUTCOME[steps]
    steps[is_split] += 2 * numbers.ravel()
    return {"splits": [_written_split(split, compiled) for split in distinct], "steps": steps.tolist()}


def _written_split(split: Indices, compiled: CompiledObligation) -> list[Any]:
    """A split by column, input and value, since the checker has cells of its own."""
    index, cut = split[:2]
    dimension = compiled.grid.dimensions[compiled.sources[index]]
    side = LOW if index >= len(compiled.grid.sizes) else HIGH
    top = float(dimension.tops[cut]) if 0 <= cut < dimension.ordered else -np.inf
    left_bits = int.from_bytes(split[2:].tobytes(), "little")
    return [dimension.axis.name, side, repr(top), f"{left_bits:x}"]
