"""The unstable boxes, which hold every input that has a partner with another class."""

from __future__ import annotations

from collections import deque

import numpy as np

from fairlogic.provers.trees.conditions import Ranks
from fairlogic.provers.trees.grid import Boxes
from fairlogic.provers.trees.oracle import WORK_PER_SECOND
from fairlogic.runtime.arrays import Flags, Indices

_MOST_BOXES = 400_000
# The search keeps a bit for each box and each rank of each dimension.
_MOST_BITS = 1_600_000_000
# In the seconds that it takes on an ordinary machine.
_LISTING_WORK = 10
_TIGHTENING_WORK = 60
_LEVELS_AT_ONCE = 4


def unstable_boxes(ranks: Ranks, is_case: Flags, effort: float) -> tuple[Boxes, bool]:
    """The boxes, and whether they are exact.

    If exact ones are too many, the oracle divides only those that hold a row which does not flip.
    """
    oracle = ranks.oracle
    context = oracle.context
    context.progress("listing the unstable boxes")
    root = oracle.root
    most_boxes = min(_MOST_BOXES, _MOST_BITS // int(oracle.offsets[-1]))
    work = min(_LISTING_WORK * effort, context.seconds_left / 4)
    answer = oracle.prove(root, work * WORK_PER_SECOND, most_boxes=most_boxes)
    if answer.boxes is not None and not answer.open_boxes:
        return answer.boxes, True

    due = oracle.work + _TIGHTENING_WORK * effort
    seconds_to_leave = context.seconds_left / 2 if context.is_timed else 0.0
    pending = deque([(root, np.flatnonzero(ranks.is_inside & ~is_case))])
    kept = []
    count = 1
    while pending and count < most_boxes and oracle.work < due and context.seconds_left > seconds_to_leave:
        context.progress(f"tightening the unstable boxes: {count:,} so far")
        box, rows = pending.popleft()
        parts = oracle.prove(
            box, WORK_PER_SECOND, most_boxes=2 ** (_LEVELS_AT_ONCE + 1), deepest=_LEVELS_AT_ONCE
        ).boxes
        assert parts is not None
        count += len(parts.low) - 1
        holds = _holding(ranks, parts, rows)
        is_loose = holds.any(axis=1) & parts.differs_from(box).any(axis=1)
        kept.append(parts.at(~is_loose))
        pending.extend((parts.at([part]), rows[holds[part]]) for part in np.flatnonzero(is_loose))
    return Boxes.joined([*kept, *(box for box, _ in pending)]), False


def _holding(ranks: Ranks, boxes: Boxes, rows: Indices) -> Flags:
    """By box and row, whether the box holds the row on the dimensions that do not change."""
    oracle = ranks.oracle
    places = oracle.offsets[ranks.free] + ranks.cells[rows][:, ranks.free]
    return np.asarray(oracle.allowed(boxes)[:, places].all(axis=2))
