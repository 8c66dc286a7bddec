"""The method of Calzavara, Cazzaro, Lucchese and Marcuzzi (2023): every fair condition, shortest first.

First come the unstable boxes, which hold every input that has a partner with another class. Their faces
are the items. A condition is fair when each box is on the far side of one of its items. Conditions grow
level by level; one that is not yet fair is only joined with the faces of a box that it still meets, which
reaches the same fair conditions as joining all pairs. One-hot items of a column merge into one set.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, reduce
from operator import and_, or_

import numpy as np

from fairlogic.runtime.arrays import Flags
from fairlogic.trees.conditions import Condition, Ranks
from fairlogic.trees.grid import Boxes
from fairlogic.trees.oracle import WORK_PER_SECOND, Oracle

_MOST_BOXES = 100_000
_MOST_BOX_CELLS = 400_000_000
_MOST_CANDIDATES = 4000
_ANALYSIS_WORK = 10 * WORK_PER_SECOND
_PROOF_WORK = 5 * WORK_PER_SECOND

# Sets of ranks, of rows and of boxes are all the bits of an integer.
# An itemset has, for each dimension, the set of ranks that a condition allows.
_Itemset = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Synthesis:
    """The fair conditions, those that add most rows first, before they are proved.

    `unstable` and `fair` are the rows in some box and in some condition: the paper's d and 1 - d̃.
    """

    conditions: list[Flags]
    boxes: int
    unstable: Flags
    fair: Flags
    is_complete: bool


def synthesise(ranks: Ranks, most_items: int) -> Synthesis:
    """Find the fair conditions of at most so many items: all of them, unless a limit is reached."""
    boxes, is_exact = _unstable_boxes(ranks.oracle)
    search = _LevelSearch(ranks, boxes)
    itemsets, is_finished = search.fair_itemsets(most_items)
    covered = reduce(or_, map(search.rows_in, itemsets), 0)
    return Synthesis(
        conditions=[search.as_condition(itemset) for itemset in search.by_coverage(itemsets)],
        boxes=len(boxes.low),
        unstable=search.unstable_rows(),
        fair=_as_flags(covered, len(ranks.weights)),
        is_complete=is_finished and is_exact,
    )


def prove_each(
    ranks: Ranks, synthesis: Synthesis, accept: Callable[[Condition], bool]
) -> Iterator[Condition]:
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


def _unstable_boxes(oracle: Oracle) -> tuple[Boxes, bool]:
    """The unstable boxes, and whether they are exact. If too many, then larger boxes that hold them."""
    oracle.context.progress("listing the unstable boxes")
    root = oracle.cases[0].root
    most_boxes = min(_MOST_BOXES, _MOST_BOX_CELLS // int(oracle.offsets[-1]))
    work = min(_ANALYSIS_WORK, oracle.context.seconds_left * WORK_PER_SECOND / 8)
    answer = oracle.prove(root, work, most_boxes=most_boxes)
    if answer.boxes is not None and not answer.open_boxes:
        return answer.boxes, True
    # Iterative deepening: the deepest search that finishes has the tightest boxes.
    boxes = root
    for deepest in range(8, 100, 2):
        answer = oracle.prove(root, work, most_boxes=most_boxes, deepest=deepest)
        if answer.boxes is None or answer.open_boxes:
            break
        boxes = answer.boxes
    return boxes, False


class _LevelSearch:
    """The breadth-first search for itemsets that meet no unstable box. Level n has those of n items."""

    def __init__(self, ranks: Ranks, boxes: Boxes) -> None:
        self._ranks = ranks
        self._sizes: list[int] = np.diff(ranks.offsets).tolist()
        self._whole = tuple(_all_below(size) for size in self._sizes)
        self._all_rows = _as_set(ranks.is_inside)
        self._all_boxes = _all_below(len(boxes.low))
        # Large boxes first, since they have the fewest faces to try.
        box_ranks = ranks.by_rank(boxes)
        narrowed_dimensions = np.zeros(len(boxes.low))
        for flags in box_ranks:
            narrowed_dimensions += ~flags.all(axis=1)
        order = np.argsort(narrowed_dimensions, kind="stable")
        # By dimension: the ranks of each box, and the boxes at each rank.
        self._box_ranks = [flags[order] for flags in box_ranks]
        self._boxes_at = [list(map(_as_set, flags.T)) for flags in self._box_ranks]
        self._boxes_meeting = cache(self._find_boxes)
        self._rows_meeting = cache(self._find_rows)
        self._faces = cache(self._find_faces)

    def fair_itemsets(self, most_items: int) -> tuple[list[_Itemset], bool]:
        """The fair itemsets, of which none lies within another, and whether they are all that there are.

        Past a limit, only the most promising candidates go on.
        """
        context = self._ranks.oracle.context
        seconds_for_proofs = 0.2 * context.seconds_left if context.is_timed else 0.0
        fair: list[_Itemset] = []
        level = [self._whole]
        is_finished = True
        for length in range(most_items + 1):
            context.progress(
                f"conditions of {length} items: {len(level):,} candidates, {len(fair):,} fair so far"
            )
            newly_fair, longer, is_level_finished = self._search_level(level, seconds_for_proofs)
            fair += self._outermost(newly_fair, fair)
            if not is_level_finished or len(longer) > _MOST_CANDIDATES:
                is_finished = False
            level = sorted(longer, key=self._priority)[:_MOST_CANDIDATES]
        return self._outermost(fair, []), is_finished and not self._outermost(level, fair)

    def _search_level(
        self, level: list[_Itemset], seconds_to_leave: float
    ) -> tuple[list[_Itemset], list[_Itemset], bool]:
        """The level's fair itemsets, the candidates for the next level, and whether all were looked at."""
        context = self._ranks.oracle.context
        queue = sorted(level, key=self._priority)
        queued = set(level)
        fair: list[_Itemset] = []
        # A dict, as a set that keeps its order.
        longer: dict[_Itemset, None] = {}
        for number, itemset in enumerate(queue):
            if number == 3 * _MOST_CANDIDATES or context.seconds_left <= seconds_to_leave:
                return fair, list(longer), False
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
        return fair, list(longer), True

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
        for dimension, box_ranks in enumerate(self._box_ranks):
            inside = _as_set(box_ranks[box])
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
