"""Branch and bound over rule sets, on bitsets of cells.

A node is a set of rule sets. Its outer group has the cells that some of them select, and its inner
group those that all do; so every sum lies between those two, and interval arithmetic on the tape
bounds the score. The outer group is itself a rule set, and is scored at the node.

A node's state has, from `offsets[a]` for each attribute: for a range, the least and the greatest
first bin and the same for the last; for a subset, each value's status; for terms, the one chosen.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from fairlogic.runtime.arrays import Flags, Floats, Indices, Words
from fairlogic.runtime.compiling import compiled_exactly
from fairlogic.subgroups import tapes as tp
from fairlogic.subgroups.redundancy import OVERLAP
from fairlogic.subgroups.space import RANGE, SUBSET, TERM

States = NDArray[np.int16]

OPEN, TAKEN, LEFT = range(3)
OPEN_TERM, NO_TERM = -2, -1
# A node's sets of cells. The rest of a group has the cells that break one of its rules; a cell that only
# lacks a value is on neither side.
_OUTER, _INNER, _SURELY_OUT, _MAY_BE_OUT, _NOT_SURELY_OUT, _NOTHING, _SPARE = range(7)
SETS = 7
_ONE = np.uint64(1)


class Layout(NamedTuple):
    """`planes[starts[a] + i]` has the cells from bin i up, with value i, or with term i.

    `amounts` has a row of channels for each bit or, if the cells of a word are alike, for each word.
    `orders` has, for a step that is a mean on one side, the bits from the highest mean down.
    """

    kinds: Indices
    sizes: Indices
    offsets: Indices
    starts: Indices
    planes: Words
    known: Words
    everything: Words
    amounts: Floats
    orders: Indices
    has_missing: Flags
    depth: int
    least: float


class Work(NamedTuple):
    """`tally` is the stack's height, the number found and the nodes visited; `bar` the score to beat."""

    stack: States
    found: States
    tally: Indices
    bar: Floats
    keeps_all: bool
    listed: Words
    is_two_sided: bool


@intrinsic  # type: ignore[untyped-decorator]
def _popcount(_typing: Any, _word: Any) -> Any:
    return types.int64(types.uint64), lambda _context, builder, _signature, words: builder.ctpop(words[0])


@compiled_exactly
def _add_up(bits: Words, amounts: Floats, sums: Floats) -> None:
    for channel in range(len(sums)):
        sums[channel] = 0.0
    for word in range(len(bits)):
        rest = bits[word]
        if len(amounts) == len(bits):
            count = _popcount(rest)
            for channel in range(len(sums)):
                sums[channel] += count * amounts[word, channel]
            continue
        while rest:
            cell = 64 * word + _popcount(~rest & (rest - _ONE))
            for channel in range(len(sums)):
                sums[channel] += amounts[cell, channel]
            rest &= rest - _ONE


@compiled_exactly
def _status(layout: Layout, state: States, axis: int) -> int:
    """TAKEN if every rule set of the node constrains the attribute, LEFT if none does, else OPEN."""
    at, size = layout.offsets[axis], layout.sizes[axis]
    if layout.kinds[axis] == RANGE:
        if state[at] > 0 or state[at + 3] < size - 1:
            return TAKEN
        return LEFT if state[at + 1] == 0 and state[at + 2] == size - 1 else OPEN
    if layout.kinds[axis] == TERM:
        return OPEN if state[at] == OPEN_TERM else LEFT if state[at] == NO_TERM else TAKEN
    status = LEFT
    for value in range(size):
        if state[at + value] == LEFT:
            return TAKEN
        status = OPEN if state[at + value] == OPEN else status
    return status


@compiled_exactly
def _leave_free(layout: Layout, state: States, axis: int) -> None:
    at, size = layout.offsets[axis], layout.sizes[axis]
    if layout.kinds[axis] == RANGE:
        state[at + 1], state[at + 2] = 0, size - 1
    elif layout.kinds[axis] == TERM:
        state[at] = NO_TERM
    else:
        for value in range(size):
            state[at + value] = TAKEN


@compiled_exactly
def _narrow(
    sets: Words, group: int, rest: int, known: Words, kept: Words, dropped: Words, has_missing: bool
) -> None:
    """Apply one rule, which the cells in `kept` meet unless they are in `dropped`."""
    for word in range(len(kept)):
        sets[group, word] &= kept[word] & ~dropped[word]
    if has_missing:
        for word in range(len(kept)):
            sets[rest, word] |= known[word] & ~(kept[word] & ~dropped[word])


@compiled_exactly
def _apply_axis(
    layout: Layout, state: States, axis: int, is_taken: bool, sets: Words, has_missing: bool
) -> None:
    """Narrow the inner group by the node's tightest rule on an attribute, and the outer by its loosest."""
    at = layout.offsets[axis]
    planes = layout.planes[layout.starts[axis] : layout.starts[axis + 1]]
    known = layout.known[axis]
    nothing = sets[_NOTHING]
    if layout.kinds[axis] == RANGE:
        _narrow(
            sets, _INNER, _MAY_BE_OUT, known, planes[state[at + 1]], planes[state[at + 2] + 1], has_missing
        )
        if is_taken:
            _narrow(
                sets, _OUTER, _SURELY_OUT, known, planes[state[at]], planes[state[at + 3] + 1], has_missing
            )
    elif layout.kinds[axis] == SUBSET:
        for value in range(layout.sizes[axis]):
            if state[at + value] != TAKEN:
                _narrow(sets, _INNER, _MAY_BE_OUT, known, known, planes[value], has_missing)
            if state[at + value] == LEFT:
                _narrow(sets, _OUTER, _SURELY_OUT, known, known, planes[value], has_missing)
    elif is_taken:
        _narrow(sets, _INNER, _MAY_BE_OUT, known, planes[state[at]], nothing, has_missing)
        _narrow(sets, _OUTER, _SURELY_OUT, known, planes[state[at]], nothing, has_missing)
    else:
        _narrow(sets, _INNER, _MAY_BE_OUT, known, nothing, nothing, has_missing)


@compiled_exactly
def _fill_groups(layout: Layout, state: States, statuses: Indices, sets: Words, has_missing: bool) -> bool:
    """Work out the node's sets of cells, and say whether its outer group has any rule."""
    everything = layout.everything
    taken = 0
    for axis in range(len(statuses)):
        statuses[axis] = _status(layout, state, axis)
        taken += statuses[axis] == TAKEN
    for word in range(len(everything)):
        sets[_OUTER, word] = everything[word]
        sets[_INNER, word] = everything[word]
        sets[_SURELY_OUT, word] = 0
        sets[_MAY_BE_OUT, word] = 0
    for axis in range(len(statuses)):
        if statuses[axis] == OPEN and taken == layout.depth:
            _leave_free(layout, state, axis)
            statuses[axis] = LEFT
        if statuses[axis] != LEFT:
            _apply_axis(layout, state, axis, statuses[axis] == TAKEN, sets, has_missing)
    if not has_missing:
        for word in range(len(everything)):
            sets[_SURELY_OUT, word] = everything[word] & ~sets[_OUTER, word]
            sets[_MAY_BE_OUT, word] = everything[word] & ~sets[_INNER, word]
    for word in range(len(everything)):
        sets[_NOT_SURELY_OUT, word] = everything[word] & ~sets[_SURELY_OUT, word]
    return taken > 0


@compiled_exactly
def _best_mean(
    layout: Layout,
    sets: Words,
    step: int,
    side: int,
    ours: int,
    theirs: int,
    sure: Floats,
    floor: float,
    way: int,
) -> float:
    """The highest share of channel `ours`: to the sure cells add others, best first, while that helps."""
    hits, size = sure[ours], sure[ours] + sure[theirs]
    order = layout.orders[step]
    for position in range(len(order)):
        cell = order[position if way > 0 else len(order) - 1 - position]
        word = cell >> 6
        loose = (
            sets[_OUTER, word] if side == tp.INSIDE else sets[_MAY_BE_OUT, word] & ~sets[_SURELY_OUT, word]
        )
        amount = layout.amounts[cell, ours] + layout.amounts[cell, theirs]
        if amount > 0 and ((loose & ~sets[_INNER, word]) >> np.uint64(cell & 63)) & _ONE:
            share = layout.amounts[cell, ours] / amount
            if size > 0 and share * size <= hits:
                if size >= floor:
                    break
                amount = min(amount, floor - size)
            hits, size = hits + share * amount, size + amount
    return hits / size if size > 0 else 1.0


@compiled_exactly
def _run(
    layout: Layout, steps: Indices, constants: Floats, sums: Floats, ends: Floats, sets: Words, is_point: bool
) -> None:
    """Interval arithmetic. `sums` has the least and most inside, then outside. Only a point can be NaN."""
    for step in range(len(steps)):
        operator, first, second = steps[step, 0], steps[step, 1], steps[step, 2]
        if operator == tp.CONSTANT:
            low = high = constants[step]
        elif operator <= tp.OUTSIDE:
            low, high = sums[2 * operator - 2, first], sums[2 * operator - 1, first]
        elif operator != tp.MEAN:
            other = second if second >= 0 else first
            low, high = _combined(
                operator, ends[first, 0], ends[first, 1], ends[other, 0], ends[other, 1], is_point
            )
        elif is_point:
            low = high = ends[first, 0] / (ends[first, 0] + ends[second, 0])
        elif len(layout.orders) and layout.orders[step, 0] >= 0:
            side, floor = steps[first, 0], ends[steps[step, 3], 0]
            hit, miss, sure = steps[first, 1], steps[second, 1], sums[2 * side - 2]
            low = 1 - _best_mean(layout, sets, step, side, miss, hit, sure, floor, -1)
            high = _best_mean(layout, sets, step, side, hit, miss, sure, floor, 1)
        else:
            floor = max(ends[steps[step, 3], 0], 1e-300)
            high = ends[first, 1] / max(ends[first, 1] + ends[second, 0], floor)
            low = min(high, 1 - ends[second, 1] / max(ends[second, 1] + ends[first, 0], floor))
        if not is_point and (np.isnan(low) or np.isnan(high)):
            low, high = -np.inf, np.inf
        ends[step, 0], ends[step, 1] = low, high


@compiled_exactly
def _combined(operator: int, a: float, b: float, c: float, d: float, is_point: bool) -> tuple[float, float]:
    """The operator on the intervals a..b and c..d."""
    if operator == tp.SIGN:
        return (0.5, 0.5) if np.isnan(a) else (0.0, 1.0) if not is_point else (1.0 * (a >= 0), 1.0 * (a >= 0))
    if operator == tp.WALL:
        return (np.inf if b <= 0 else c), (np.inf if a <= 0 else d)
    if np.isnan(a) or np.isnan(c):
        return np.nan, np.nan
    if operator == tp.ADD:
        return a + c, b + d
    if operator == tp.SUBTRACT:
        return a - d, b - c
    if operator == tp.MIN:
        return min(a, c), min(b, d)
    if operator == tp.MAX:
        return max(a, c), max(b, d)
    if operator == tp.ABS:
        return max(0.0, a, -b), max(-a, b)
    if operator == tp.ROOT:
        return np.sqrt(max(a, 0.0)), np.sqrt(max(b, 0.0))
    if operator == tp.DIVIDE:
        if c <= 0 <= d:
            return np.nan, np.nan
        c, d = 1 / d, 1 / c
    if np.isnan(a * c) or np.isnan(a * d) or np.isnan(b * c) or np.isnan(b * d):
        return np.nan, np.nan
    return min(a * c, a * d, b * c, b * d), max(a * c, a * d, b * c, b * d)


@compiled_exactly
def _weight(layout: Layout, first: Words, second: Words, sets: Words, scratch: Floats) -> float:
    for word in range(len(first)):
        sets[_SPARE, word] = first[word] & second[word]
    _add_up(sets[_SPARE], layout.amounts, scratch)
    return float(scratch[0])


@compiled_exactly
def _is_duplicate(
    layout: Layout,
    work: Work,
    sets: Words,
    inner: int,
    weights: tuple[float, float, float],
    own: Floats,
    scratch: Floats,
) -> bool:
    """Whether all groups from the set `inner` to the outer one are like one that is listed."""
    least, most, total = weights
    for index in range(len(work.listed)):
        shared = _weight(layout, sets[_OUTER], work.listed[index], sets, scratch)
        if work.is_two_sided and own[index] - shared > OVERLAP * (total - least + shared):
            return True
        if shared > OVERLAP * (own[index] + most - shared):
            surely = _weight(layout, sets[inner], work.listed[index], sets, scratch)
            if surely > OVERLAP * (own[index] + most - shared):
                return True
    return False


@compiled_exactly
def _push(work: Work, state: States, slot: int, value: int, is_new_group: bool) -> None:
    top = work.tally[0]
    for position in range(len(state)):
        work.stack[top, position] = state[position]
    work.stack[top, slot], work.stack[top, len(state) - 1] = value, is_new_group
    work.tally[0] += 1


@compiled_exactly
def _count(first: Words, second: Words) -> int:
    total = 0
    for word in range(len(first)):
        total += _popcount(first[word] & second[word])
    return total


@compiled_exactly
def _branch(layout: Layout, work: Work, state: States, statuses: Indices, sets: Words) -> None:
    """Split on the choice that leaves the most cells undecided."""
    outer, planes = sets[_NOT_SURELY_OUT], layout.planes
    everyone, best, best_axis, best_slot = _count(outer, outer), 0.0, -1, -1
    for axis in range(len(statuses)):
        at, first, kind = layout.offsets[axis], layout.starts[axis], layout.kinds[axis]
        # Rows with a missing value count only while the attribute is free, so that must be settled too.
        extra = 0.5 if layout.has_missing[axis] and statuses[axis] == OPEN else 0.0
        for part in range(
            0 if statuses[axis] == LEFT else 2 if kind == RANGE else 1 if kind == TERM else layout.sizes[axis]
        ):
            slot, undecided = at + part, -1
            if kind == RANGE:
                slot = at + 2 * part
                if state[slot] < state[slot + 1] and part:
                    undecided = _count(outer, planes[first + state[slot] + 1])
                elif state[slot] < state[slot + 1]:
                    undecided = everyone - _count(outer, planes[first + state[slot + 1]])
            elif state[slot] == (OPEN if kind == SUBSET else OPEN_TERM):
                undecided = _count(outer, planes[first + part]) if kind == SUBSET else everyone
            if undecided + extra > best:
                best, best_axis, best_slot = undecided + extra, axis, slot
    if best_axis < 0:
        return
    if layout.kinds[best_axis] == SUBSET:
        _push(work, state, best_slot, TAKEN, False)
        _push(work, state, best_slot, LEFT, True)
    elif layout.kinds[best_axis] == TERM:
        for term in range(NO_TERM, layout.sizes[best_axis]):
            _push(work, state, best_slot, term, term != NO_TERM)
    else:
        is_last = best_slot > layout.offsets[best_axis]
        cut, nearest = 0, np.inf
        for edge in range(state[best_slot] + 1, state[best_slot + 1] + 1):
            above = _count(outer, planes[layout.starts[best_axis] + edge])
            if abs((above if is_last else everyone - above) - best / 2) < nearest:
                cut, nearest = edge, abs((above if is_last else everyone - above) - best / 2)
        _push(work, state, best_slot + (not is_last), cut - (not is_last), False)
        _push(work, state, best_slot + is_last, cut - is_last, True)


@compiled_exactly
def explore(
    layout: Layout,
    work: Work,
    steps: Indices,
    constants: Floats,
    room: tuple[Words, Floats, Floats, Indices, States, Floats],
    nodes: int,
) -> None:
    """Go on for `nodes` nodes, or until the stack is empty or `found` is full."""
    sets, sums, ends, statuses, state, own = room
    channels, has_missing = sums.shape[1], False
    for axis in range(len(statuses)):
        has_missing |= layout.has_missing[axis]
    point, totals, scratch = sums[4:8], sums[8], sums[9, :1]
    _add_up(layout.everything, layout.amounts, totals)
    for index in range(len(work.listed)):
        own[index] = _weight(layout, layout.everything, work.listed[index], sets, scratch)
    for _ in range(nodes):
        if not work.tally[0] or work.tally[1] == len(work.found):
            return
        work.tally[0] -= 1
        work.tally[2] += 1
        for position in range(len(state)):
            state[position] = work.stack[work.tally[0], position]
        has_rules = _fill_groups(layout, state, statuses, sets, has_missing)
        _add_up(sets[_OUTER], layout.amounts, sums[1])
        if sums[1, 0] < layout.least:
            continue
        _add_up(sets[_INNER], layout.amounts, sums[0])
        if has_missing:
            _add_up(sets[_SURELY_OUT], layout.amounts, sums[2])
            _add_up(sets[_MAY_BE_OUT], layout.amounts, sums[3])
        else:
            for channel in range(channels):
                rest = totals[channel] - sums[1, channel]
                sums[2, channel] = rest if rest > tp.TIE * totals[channel] else 0.0
                sums[3, channel] = totals[channel] - sums[0, channel]
        for channel in range(channels):
            point[0, channel] = point[1, channel] = sums[1, channel]
            point[2, channel] = point[3, channel] = sums[2, channel]
        if sums[3, 0] < layout.least:
            continue
        _run(layout, steps, constants, sums, ends, sets, False)
        if ends[-1, 1] <= work.bar[0] or _is_duplicate(
            layout, work, sets, _INNER, (sums[0, 0], sums[1, 0], totals[0]), own, scratch
        ):
            continue
        if state[-1] and has_rules and point[2, 0] >= layout.least:
            _run(layout, steps, constants, point, ends, sets, True)
            weights = sums[1, 0], sums[1, 0], totals[0]
            is_better = ends[-2, 0] >= 0.5 and ends[-1, 0] > work.bar[0]
            if is_better and not _is_duplicate(layout, work, sets, _OUTER, weights, own, scratch):
                slot = work.tally[1] if work.keeps_all else 0
                for position in range(len(state)):
                    work.found[slot, position] = state[position]
                work.tally[1] = slot + 1
                work.bar[0] = work.bar[0] if work.keeps_all else ends[-1, 0] + tp.TIE
        _branch(layout, work, state, statuses, sets)
