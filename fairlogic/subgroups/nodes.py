"""The nodes of the branch and bound, and the kernels that work out which cells a node selects.

A node is a set of rule sets. Its outer group has the cells that some of them select, and its inner
group those that all do. The rest of a group has the cells that break one of its rules; a cell that
only lacks a value is on neither side.

A node is stored as a row of slots. Those of an axis start at `offsets[axis]`:

    range    four slots: the least and the greatest first bin, and the same for the last bin
    subset   a slot for each value: OPEN, TAKEN or LEFT
    terms    one slot: the term chosen, NO_TERM or OPEN_TERM

The row's last slot is 1 if the outer group is not that of the node's parent, and so is still to be scored.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairlogic.runtime.arrays import Flags, Floats, Indices, Words
from fairlogic.runtime.compiling import compiled_inline, compiled_inner
from fairlogic.subgroups.space import RANGE, SUBSET, TERM

Slots = NDArray[np.int16]

# Whether a value is allowed, or an axis constrained: by some of a node's rule sets, by all, or by none.
OPEN, TAKEN, LEFT = range(3)
OPEN_TERM = -2
NO_TERM = -1
FIRST_MIN, FIRST_MAX, LAST_MIN, LAST_MAX = range(4)

# The rows of `sets`. SURELY_OUT is the rest of the outer group, and MAYBE_OUT that of the inner one.
OUTER, INNER, SURELY_OUT, MAYBE_OUT, NOT_SURELY_OUT, EMPTY, SPARE = range(7)
SET_COUNT = 7


class BitsetLayout(NamedTuple):
    """A space of subgroups as bitsets. No kernel changes it."""

    # For each axis: RANGE, SUBSET or TERM; how many bins, values or terms; its first slot; its first plane.
    kinds: Indices
    sizes: Indices
    offsets: Indices
    starts: Indices
    # `planes[starts[axis] + i]` has the cells from bin i up, with value i, or with term i.
    planes: Words
    # For each axis, the cells that have a value.
    known: Words
    all_cells: Words
    # The channels, as `bitsets.add_up` takes them.
    amounts: Floats
    # For a step that is a mean on one side of the group, the cells from the highest mean down; else -1.
    mean_orders: Indices
    has_missing: Flags
    depth: int
    min_weight: float


@compiled_inner
def fill_sets(layout: BitsetLayout, node: Slots, statuses: Indices, sets: Words, has_missing: bool) -> bool:
    """Work out the node's `sets` and its axes' `statuses`. Return whether its outer group has any rule.

    outer = ∩ loosest rule on each axis,   inner = ∩ tightest rule on each axis
    """
    all_cells = layout.all_cells
    rule_count = 0
    for axis in range(len(statuses)):
        statuses[axis] = _axis_status(layout, node, axis)
        rule_count += statuses[axis] == TAKEN
    for word in range(len(all_cells)):
        sets[OUTER, word] = all_cells[word]
        sets[INNER, word] = all_cells[word]
        sets[SURELY_OUT, word] = 0
        sets[MAYBE_OUT, word] = 0
    for axis in range(len(statuses)):
        if statuses[axis] == OPEN and rule_count == layout.depth:
            # The depth allows no further rule.
            _leave_unconstrained(layout, node, axis)
            statuses[axis] = LEFT
        if statuses[axis] != LEFT:
            _apply_axis(layout, node, axis, statuses[axis] == TAKEN, sets, has_missing)
    if not has_missing:
        for word in range(len(all_cells)):
            sets[SURELY_OUT, word] = all_cells[word] & ~sets[OUTER, word]
            sets[MAYBE_OUT, word] = all_cells[word] & ~sets[INNER, word]
    for word in range(len(all_cells)):
        sets[NOT_SURELY_OUT, word] = all_cells[word] & ~sets[SURELY_OUT, word]
    return rule_count > 0


@compiled_inner
def _axis_status(layout: BitsetLayout, node: Slots, axis: int) -> int:
    """TAKEN if every rule set of the node constrains the axis, LEFT if none does, else OPEN."""
    offset = layout.offsets[axis]
    size = layout.sizes[axis]
    if layout.kinds[axis] == RANGE:
        if node[offset + FIRST_MIN] > 0 or node[offset + LAST_MAX] < size - 1:
            return TAKEN
        if node[offset + FIRST_MAX] == 0 and node[offset + LAST_MIN] == size - 1:
            return LEFT
        return OPEN
    if layout.kinds[axis] == TERM:
        if node[offset] == OPEN_TERM:
            return OPEN
        if node[offset] == NO_TERM:
            return LEFT
        return TAKEN
    status = LEFT
    for value in range(size):
        # To leave a value out is to constrain the axis.
        if node[offset + value] == LEFT:
            return TAKEN
        if node[offset + value] == OPEN:
            status = OPEN
    return status


@compiled_inner
def _leave_unconstrained(layout: BitsetLayout, node: Slots, axis: int) -> None:
    offset = layout.offsets[axis]
    size = layout.sizes[axis]
    if layout.kinds[axis] == RANGE:
        node[offset + FIRST_MAX] = 0
        node[offset + LAST_MIN] = size - 1
    elif layout.kinds[axis] == TERM:
        node[offset] = NO_TERM
    else:
        for value in range(size):
            node[offset + value] = TAKEN


@compiled_inner
def _apply_axis(
    layout: BitsetLayout, node: Slots, axis: int, is_taken: bool, sets: Words, has_missing: bool
) -> None:
    """Narrow the inner group by the node's tightest rule on an axis, and the outer by its loosest."""
    offset = layout.offsets[axis]
    planes = layout.planes[layout.starts[axis] : layout.starts[axis + 1]]
    known = layout.known[axis]
    empty = sets[EMPTY]
    if layout.kinds[axis] == RANGE:
        from_first = planes[node[offset + FIRST_MAX]]
        past_last = planes[node[offset + LAST_MIN] + 1]
        _narrow(sets, INNER, MAYBE_OUT, known, from_first, past_last, has_missing)
        if is_taken:
            from_first = planes[node[offset + FIRST_MIN]]
            past_last = planes[node[offset + LAST_MAX] + 1]
            _narrow(sets, OUTER, SURELY_OUT, known, from_first, past_last, has_missing)
    elif layout.kinds[axis] == SUBSET:
        for value in range(layout.sizes[axis]):
            if node[offset + value] != TAKEN:
                _narrow(sets, INNER, MAYBE_OUT, known, known, planes[value], has_missing)
            if node[offset + value] == LEFT:
                _narrow(sets, OUTER, SURELY_OUT, known, known, planes[value], has_missing)
    elif is_taken:
        with_term = planes[node[offset]]
        _narrow(sets, INNER, MAYBE_OUT, known, with_term, empty, has_missing)
        _narrow(sets, OUTER, SURELY_OUT, known, with_term, empty, has_missing)
    else:
        # The term is not chosen yet, so no cell is sure to have it.
        _narrow(sets, INNER, MAYBE_OUT, known, empty, empty, has_missing)


@compiled_inner
def _narrow(
    sets: Words, group: int, rest: int, known: Words, kept: Words, dropped: Words, has_missing: bool
) -> None:
    """Apply the rule that the cells in `kept - dropped` meet.

    The group keeps only those cells. The rest gains the other cells whose value is known.
    """
    for word in range(len(kept)):
        sets[group, word] &= kept[word] & ~dropped[word]
    if has_missing:
        for word in range(len(kept)):
            sets[rest, word] |= known[word] & ~(kept[word] & ~dropped[word])


@compiled_inline
def copy_node(source: Slots, target: Slots) -> None:
    """Copy slot by slot, since numba may allocate to assign a slice."""
    for slot in range(len(source)):
        target[slot] = source[slot]
