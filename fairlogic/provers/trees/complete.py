"""The method of Calzavara, Cazzaro, Lucchese and Marcuzzi (2023): every fair condition, shortest first.

First come the unstable boxes, which hold every input that has a partner with another class. Their faces
are the items. A condition is fair when each box is on the far side of one of its items. Conditions grow
level by level; one that is not yet fair is only joined with the faces of a box that it still meets, which
reaches the same fair conditions as joining all pairs. One-hot items of a column merge into one set.

The levels grow too fast to finish. So a condition is then grown around each row that none covers, and around
each other region that meets no box, until together they cover every input that lies in no box.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from itertools import takewhile
from operator import and_, or_

import numpy as np

from fairlogic.forms.conditions import Condition
from fairlogic.provers.base import Accept
from fairlogic.provers.trees.conditions import Ranks
from fairlogic.provers.trees.grid import Boxes
from fairlogic.provers.trees.oracle import WORK_PER_SECOND
from fairlogic.provers.trees.unstable import unstable_boxes
from fairlogic.runtime.arrays import Flags

# The paper stops after as many.
_MOST_LEVELS = 6
_MOST_CANDIDATES = 2000
# Candidates of a level, or regions looked at, times the boxes.
_LEVEL_WORK = 50_000_000
_FILLING_WORK = 2_000_000_000
_MOST_REGIONS = 300_000
_MOST_GROWN = 20_000
_BOXES_AT_ONCE = 8192
_CACHED = 4096
_PROOF_WORK = 5 * WORK_PER_SECOND

# Sets of ranks, of rows and of boxes are all the bits of an integer.
# An itemset has, for each dimension, the set of ranks that a condition allows.
_Itemset = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Synthesis:
    """The fair conditions, those that add most rows first, before they are proved.

    `unstable` and `fair` are the rows in some box and in some condition: the paper's d and 1 - d̃.
    """

    conditions: Iterator[Flags]
    count: int
    boxes: int
    unstable: Flags
    fair: Flags
    is_complete: bool


def synthesise(ranks: Ranks, is_case: Flags, most_items: float, effort: float) -> Synthesis:
    """Find fair conditions of at most so many items: enough to cover every fair input, but for a limit."""
    context = ranks.oracle.context
    boxes, is_exact = unstable_boxes(ranks, is_case, effort)
    search = _LevelSearch(
        ranks, boxes, seconds_to_leave=0.2 * context.seconds_left if context.is_timed else 0.0
    )
    unstable = search.unstable_rows()
    itemsets = search.fair_itemsets(most_items)
    itemsets += search.around_rows(itemsets, ~unstable, most_items)
    is_complete = is_exact and search.fill_gaps(itemsets, most_items, effort)
    covered = reduce(or_, map(search.rows_in, itemsets), 0)
    return Synthesis(
        conditions=map(search.as_condition, search.by_coverage(itemsets)),
        count=len(itemsets),
        boxes=len(boxes.low),
        unstable=unstable,
        fair=_as_flags(covered, len(ranks.weights)),
        is_complete=is_complete,
    )


def prove_each(ranks: Ranks, synthesis: Synthesis, accept: Accept) -> Iterator[Condition]:
    """Prove the conditions in turn, and yield those whose proof is accepted."""
    for flags in synthesis.conditions:
        proof = ranks.oracle.prove(ranks.box(flags), _PROOF_WORK).proof
        if proof is None:
            continue
        condition = ranks.with_proof(flags, proof)
        if accept(condition):
            yield condition


def _as_set(flags: Flags) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def _as_flags(members: int, size: int) -> Flags:
    packed = np.frombuffer(members.to_bytes(size // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, bitorder="little")[:size] > 0


def _all_below(count: int) -> int:
    return (1 << count) - 1


def _lowest(members: int) -> int:
    return (members & -members).bit_length() - 1


def _members(members: int) -> Iterator[int]:
    while members:
        yield _lowest(members)
        members &= members - 1


class _LevelSearch:
    """The breadth-first search for itemsets that meet no unstable box. Level n has those of n items."""

    def __init__(self, ranks: Ranks, boxes: Boxes, seconds_to_leave: float) -> None:
        self._seconds_to_leave = seconds_to_leave
        self._most_candidates = min(_MOST_CANDIDATES, _LEVEL_WORK // (len(boxes.low) + 1))
        self._ranks = ranks
        self._sizes: list[int] = np.diff(ranks.offsets).tolist()
        self._whole = tuple(_all_below(size) for size in self._sizes)
        self._all_rows = _as_set(ranks.is_inside)
        self._all_boxes = _all_below(len(boxes.low))
        # Large boxes first, since they have the fewest faces to try.
        narrowed = boxes.differs_from(ranks.oracle.compiled.whole)[:, ranks.free].sum(axis=1)
        self._boxes = boxes.at(np.argsort(narrowed, kind="stable"))
        # By dimension and rank, the boxes that have it.
        self._boxes_at = [[0] * size for size in self._sizes]
        for start in range(0, len(narrowed), _BOXES_AT_ONCE):
            by_rank = ranks.by_rank(self._boxes.at(slice(start, start + _BOXES_AT_ONCE)))
            for sets, flags in zip(self._boxes_at, by_rank, strict=True):
                for rank, column in enumerate(np.ascontiguousarray(flags.T)):
                    sets[rank] |= _as_set(column) << start
        self._boxes_meeting = lru_cache(_CACHED)(self._find_boxes)
        self._rows_meeting = lru_cache(_CACHED)(self._find_rows)
        self._faces = cache(self._find_faces)

    @property
    def _has_time(self) -> bool:
        return self._ranks.oracle.context.seconds_left > self._seconds_to_leave

    def fair_itemsets(self, most_items: float) -> list[_Itemset]:
        """Fair itemsets, of which none lies within another. Only the most promising candidates go on."""
        fair: list[_Itemset] = []
        level = [self._whole]
        for length in range(int(min(most_items, _MOST_LEVELS)) + 1):
            self._ranks.oracle.context.progress(
                f"conditions of {length} items: {len(level):,} candidates, {len(fair):,} fair so far"
            )
            newly_fair, longer = self._search_level(level)
            fair += self._outermost(newly_fair, fair)
            level = sorted(longer, key=self._priority)[: self._most_candidates]
        return self._outermost(fair, [])

    def around_rows(self, known: list[_Itemset], is_stable: Flags, most_items: float) -> list[_Itemset]:
        """Further itemsets, each grown from a row that is in no box and in none before it."""
        ranks = self._ranks
        open_rows = _as_set(is_stable) & ~reduce(or_, map(self.rows_in, known), 0)
        grown = []
        for _ in range(_MOST_GROWN):
            if not open_rows or not self._has_time:
                break
            ranks.oracle.context.progress(f"growing conditions around {open_rows.bit_count():,} rows")
            row = _lowest(open_rows)
            open_rows ^= 1 << row
            itemset = self._grown(
                tuple(1 << rank for rank in (ranks.of_rows[:, row] - ranks.offsets[:-1]).tolist())
            )
            if self._length(itemset) <= most_items:
                grown.append(itemset)
                open_rows &= ~self.rows_in(itemset)
        return grown

    def fill_gaps(self, itemsets: list[_Itemset], most_items: float, effort: float) -> bool:
        """Add itemsets until each input is in one of them or in a box. False if a limit prevents that."""
        # By dimension and rank, the itemsets that lack it.
        lacking = [[0] * size for size in self._sizes]

        def note(number: int) -> None:
            for sets, allowed in zip(lacking, itemsets[number], strict=True):
                for rank in _members(_all_below(len(sets)) & ~allowed):
                    sets[rank] |= 1 << number

        def is_covered(region: _Itemset) -> bool:
            missed = (
                sets[rank]
                for sets, allowed in zip(lacking, region, strict=True)
                for rank in _members(allowed)
            )
            return reduce(or_, missed, 0) != _all_below(len(itemsets))

        for number in range(len(itemsets)):
            note(number)
        pending = [(self._whole, self._all_boxes)]
        for step in range(int(effort * min(_MOST_REGIONS, _FILLING_WORK // (len(self._boxes.low) + 1)))):
            if not pending or not self._has_time:
                break
            self._ranks.oracle.context.progress(
                f"filling the gaps: {step:,} regions, {len(itemsets):,} conditions"
            )
            region, boxes = pending.pop()
            if boxes:
                pending += self._divided(region, boxes)
            elif not is_covered(region):
                itemset = self._grown(region)
                if self._length(itemset) > most_items:
                    return False
                itemsets.append(itemset)
                note(len(itemsets) - 1)
        return not pending

    def _divided(self, region: _Itemset, boxes: int) -> Iterator[tuple[_Itemset, int]]:
        """A region cut at a face of its largest box, each part with its boxes. None if the box holds it."""
        box_ranks = self._ranks.by_rank(self._boxes.at([_lowest(boxes)]))
        for dimension, flags in enumerate(box_ranks):
            if region[dimension] & ~(inside := _as_set(flags[0])):
                for allowed in self._writable_parts(dimension, region[dimension], inside):
                    part = (*region[:dimension], allowed, *region[dimension + 1 :])
                    yield part, boxes & self._boxes_meeting(dimension, allowed)
                return

    def _writable_parts(self, dimension: int, allowed: int, inside: int) -> Iterator[int]:
        """These ranks, divided into sets that items can name and that are wholly inside or outside."""
        present = _all_below(self._present_count(dimension))
        if allowed & ~present:
            yield allowed & ~present
        for side in (allowed & present & inside, allowed & present & ~inside):
            while side and self._ranks.is_ordered[dimension]:
                # Adding its lowest bit clears the lowest run of bits.
                run = side & ~(side + (side & -side))
                yield run
                side ^= run
            if side:
                yield side

    def _grown(self, itemset: _Itemset) -> _Itemset:
        """A fair itemset, with as many dimensions freed as can be, and then the others widened."""
        grown = list(itemset)
        meeting = [self._boxes_meeting(*pair) for pair in enumerate(grown)]
        for is_widening in (False, True):
            # Dimensions that keep out the fewest boxes go first.
            for dimension in sorted(range(len(grown)), key=lambda own: -meeting[own].bit_count()):
                if grown[dimension] == self._whole[dimension]:
                    continue
                blocked = reduce(and_, meeting[:dimension] + meeting[dimension + 1 :], self._all_boxes)
                if not blocked:
                    grown[dimension] = self._whole[dimension]
                    meeting[dimension] = self._all_boxes
                elif is_widening:
                    grown[dimension] = self._widened(dimension, grown[dimension], blocked)
                    meeting[dimension] = self._boxes_meeting(dimension, grown[dimension])
        return tuple(grown)

    def _widened(self, dimension: int, allowed: int, blocked: int) -> int:
        """The ranks, with all that can join them without meeting one of the boxes `blocked`."""
        count = self._present_count(dimension)
        boxes_at = self._boxes_at[dimension]
        if allowed >> count:
            return allowed
        if not self._ranks.is_ordered[dimension]:
            return sum(1 << rank for rank in range(count) if not boxes_at[rank] & blocked)
        for ranks in (range(_lowest(allowed) - 1, -1, -1), range(allowed.bit_length(), count)):
            allowed |= sum(1 << rank for rank in takewhile(lambda own: not boxes_at[own] & blocked, ranks))
        return allowed

    def _length(self, itemset: _Itemset) -> int:
        return sum(self._items(*pair) for pair in enumerate(itemset))

    def _search_level(self, level: list[_Itemset]) -> tuple[list[_Itemset], list[_Itemset]]:
        """The level's fair itemsets, and the candidates for the next level."""
        queue = sorted(level, key=self._priority)
        queued = set(level)
        fair: list[_Itemset] = []
        # A dict, as a set that keeps its order.
        longer: dict[_Itemset, None] = {}
        for number, itemset in enumerate(queue):
            if number == 3 * self._most_candidates or not self._has_time:
                break
            boxes = self._boxes_in(itemset)
            if not boxes:
                fair.append(itemset)
                continue
            for dimension, face in self._faces(_lowest(boxes)):
                allowed = itemset[dimension] & face
                if not allowed:
                    continue
                joined = (*itemset[:dimension], allowed, *itemset[dimension + 1 :])
                if self._items(dimension, allowed) > self._items(dimension, itemset[dimension]):
                    longer[joined] = None
                elif joined not in queued:
                    # Tightening an item adds none, so it stays on this level.
                    queued.add(joined)
                    queue.append(joined)
        return fair, list(longer)

    def _priority(self, itemset: _Itemset) -> float:
        """A sort key: lowest for one that has many rows, and few boxes left to get past."""
        box_count = self._boxes_in(itemset).bit_count()
        return -self.rows_in(itemset).bit_count() / math.sqrt(1 + box_count)

    def by_coverage(self, itemsets: list[_Itemset]) -> Iterator[_Itemset]:
        """The itemsets in greedy order: next is the one that covers most rows which none before it does."""
        rows = {itemset: self.rows_in(itemset) for itemset in itemsets}
        covered = 0
        while rows:
            best = max(rows, key=lambda itemset: (rows[itemset] & ~covered).bit_count())
            if not rows[best] & ~covered:
                yield from rows
                return
            covered |= rows.pop(best)
            yield best

    def rows_in(self, itemset: _Itemset) -> int:
        """The set of rows that the itemset covers."""
        return self._common(self._rows_meeting, itemset, self._all_rows)

    def _boxes_in(self, itemset: _Itemset) -> int:
        return self._common(self._boxes_meeting, itemset, self._all_boxes)

    def unstable_rows(self) -> Flags:
        """For each row, whether it is in an unstable box or outside the domain."""
        ranks = self._ranks
        distinct, which = np.unique(ranks.of_rows.T - ranks.offsets[:-1], axis=0, return_inverse=True)
        is_in_box = []
        for row in distinct.tolist():
            boxes_by_dimension = map(list.__getitem__, self._boxes_at, row)
            is_in_box.append(reduce(and_, boxes_by_dimension, self._all_boxes) != 0)
        return np.asarray(np.array(is_in_box, bool)[which.ravel()] | ~ranks.is_inside)

    def as_condition(self, itemset: _Itemset) -> Flags:
        """The itemset as one row of flags."""
        return np.concatenate([np.zeros(0, bool), *map(_as_flags, itemset, self._sizes)])

    def _common(self, meeting: Callable[[int, int], int], itemset: _Itemset, members: int) -> int:
        """Those of the rows or boxes `members` that meet the itemset on every dimension."""
        for dimension, allowed in enumerate(itemset):
            if allowed != self._whole[dimension]:
                members &= meeting(dimension, allowed)
        return members

    def _outermost(self, itemsets: list[_Itemset], known: list[_Itemset]) -> list[_Itemset]:
        """The itemsets that lie within no other, and within no known one."""
        outer = [self._all_ranks(itemset) for itemset in known]
        candidates = [(self._all_ranks(itemset), itemset) for itemset in itemsets]
        candidates.sort(key=lambda candidate: -candidate[0].bit_count())
        kept = []
        for ranks, itemset in candidates:
            if all(ranks & other != ranks for other in outer):
                outer.append(ranks)
                kept.append(itemset)
        return kept

    def _all_ranks(self, itemset: _Itemset) -> int:
        starts = self._ranks.offsets[:-1]
        return sum(allowed << int(start) for allowed, start in zip(itemset, starts, strict=True))

    def _present_count(self, dimension: int) -> int:
        return self._sizes[dimension] - int(self._ranks.has_missing[dimension])

    def _items(self, dimension: int, allowed: int) -> int:
        """How many items it takes to allow just these ranks: 0, 1 or 2."""
        if allowed == self._whole[dimension]:
            return 0
        present_count = self._present_count(dimension)
        is_range = self._ranks.is_ordered[dimension] and allowed & _all_below(present_count)
        has_lowest = allowed & 1
        has_highest = (allowed >> (present_count - 1)) & 1
        if is_range and not has_lowest and not has_highest:
            return 2
        return 1

    def _find_boxes(self, dimension: int, allowed: int) -> int:
        ranks = np.flatnonzero(_as_flags(allowed, self._sizes[dimension])).tolist()
        return reduce(or_, (self._boxes_at[dimension][rank] for rank in ranks), 0)

    def _find_rows(self, dimension: int, allowed: int) -> int:
        row_ranks = self._ranks.of_rows[dimension] - self._ranks.offsets[dimension]
        return _as_set(_as_flags(allowed, self._sizes[dimension])[row_ranks])

    def _find_faces(self, box: int) -> list[tuple[int, int]]:
        """The items that keep the box out, each as a dimension and the ranks that it allows."""
        faces = []
        for dimension, box_ranks in enumerate(self._ranks.by_rank(self._boxes.at([box]))):
            inside = _as_set(box_ranks[0])
            present = _all_below(self._present_count(dimension))
            if self._ranks.is_ordered[dimension] and inside & present:
                below = _all_below(_lowest(inside))
                above = present & ~_all_below((inside & present).bit_length())
                sides = [below, above]
            else:
                sides = [present & ~inside]
            missing = self._whole[dimension] & ~present & ~inside
            faces += [(dimension, face) for face in (*sides, missing) if face]
        return faces
