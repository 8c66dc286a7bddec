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
from operator import and_

import numpy as np

from fairlogic.runtime.arrays import Flags
from fairlogic.trees.conditions import Condition, Ranks
from fairlogic.trees.grid import Boxes
from fairlogic.trees.oracle import WORK_PER_SECOND, Oracle

_MOST_BOXES, _MOST_BOX_CELLS, _MOST_OPEN = 100_000, 400_000_000, 4000
_ANALYSIS_WORK, _PROOF_WORK = 10 * WORK_PER_SECOND, 5 * WORK_PER_SECOND
# For each dimension, the set of ranks that a condition allows, as the bits of an integer.
_Itemset = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Synthesis:
    """`unstable` and `fair` are the rows in some box and in some condition: the paper's d and 1 - d̃."""

    conditions: list[Flags]
    boxes: int
    unstable: Flags
    fair: Flags
    is_complete: bool


def _as_integer(flags: Flags) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def _as_flags(integer: int, size: int) -> Flags:
    return (
        np.unpackbits(np.frombuffer(integer.to_bytes(size // 8 + 1, "little"), np.uint8), bitorder="little")[
            :size
        ]
        > 0
    )


def synthesise(ranks: Ranks, most_items: int) -> Synthesis:
    boxes, is_exact = _unstable_boxes(ranks.oracle)
    levels = _Levels(ranks, boxes)
    fair, is_finished = levels.fair_itemsets(most_items)
    covered = reduce(int.__or__, map(levels.rows_in, fair), 0)
    is_complete = is_finished and is_exact
    conditions = list(map(levels.as_condition, levels.by_coverage(fair)))
    return Synthesis(
        conditions, levels.count, levels.unstable_rows(), _as_flags(covered, len(ranks.weights)), is_complete
    )


def _unstable_boxes(oracle: Oracle) -> tuple[Boxes, bool]:
    """Exact if they are few enough. Otherwise, as in the paper, larger boxes that hold them."""
    oracle.context.progress("listing the unstable boxes")
    root, most = oracle.cases[0][0], min(_MOST_BOXES, _MOST_BOX_CELLS // int(oracle.offsets[-1]))
    work = min(_ANALYSIS_WORK, oracle.context.seconds_left * WORK_PER_SECOND / 8)
    answer = oracle.prove(root, work, most_boxes=most)
    if answer.boxes is not None and not answer.open_boxes:
        return answer.boxes, True
    boxes = root
    for deepest in range(8, 100, 2):
        if (
            answer := oracle.prove(root, work, most_boxes=most, deepest=deepest)
        ).open_boxes or answer.boxes is None:
            break
        boxes = answer.boxes
    return boxes, False


def proved(ranks: Ranks, synthesis: Synthesis, accept: Callable[[Condition], bool]) -> Iterator[Condition]:
    for condition in synthesis.conditions:
        proof = ranks.oracle.prove(ranks.box(condition), _PROOF_WORK).proof
        if proof is not None and accept(
            found := Condition(ranks.formula(condition), ranks.covers(condition), proof)
        ):
            yield found


class _Levels:
    def __init__(self, ranks: Ranks, boxes: Boxes) -> None:
        self._ranks, self.count = ranks, len(boxes.low)
        has = ranks.by_rank(boxes)
        # Large boxes first, since they have the fewest faces to try.
        order = np.argsort(sum((~own.all(axis=1) for own in has), np.zeros(self.count)), kind="stable")
        self._has, self._sizes = [own[order] for own in has], np.diff(ranks.offsets).tolist()
        self._boxes_at = [list(map(_as_integer, own.T)) for own in self._has]
        self._whole, self._inside = (
            tuple((1 << size) - 1 for size in self._sizes),
            _as_integer(ranks.is_inside),
        )
        self._boxes_met, self._rows_met, self._faces = (
            cache(self._find_boxes),
            cache(self._find_rows),
            cache(self._find_faces),
        )

    def fair_itemsets(self, most_items: int) -> tuple[list[_Itemset], bool]:
        """None lies within another. Past a limit, only the most promising candidates go on."""
        context, fair, level, is_finished = (
            self._ranks.oracle.context,
            list[_Itemset](),
            {self._whole: None},
            True,
        )
        spare = 0.2 * context.seconds_left if context.is_timed else 0.0
        for length in range(most_items + 1):
            context.progress(
                f"conditions of {length} items: {len(level):,} candidates, {len(fair):,} fair so far"
            )
            pending, following, new = (
                sorted(level, key=self._promise),
                dict[_Itemset, None](),
                [],
            )
            for number, itemset in enumerate(pending):
                if number == 3 * _MOST_OPEN or context.seconds_left <= spare:
                    is_finished = False
                    break
                if not (met := self._meet(self._boxes_met, itemset, (1 << self.count) - 1)):
                    new.append(itemset)
                for dimension, face in self._faces((met & -met).bit_length() - 1) if met else ():
                    if own := itemset[dimension] & face:
                        joined = (*itemset[:dimension], own, *itemset[dimension + 1 :])
                        if self._items(dimension, own) > self._items(dimension, itemset[dimension]):
                            following[joined] = None
                        elif joined not in level:
                            level[joined] = None
                            pending.append(joined)
            fair += self._outermost(new, fair)
            is_finished &= len(following) <= _MOST_OPEN
            level = dict.fromkeys(sorted(following, key=self._promise)[:_MOST_OPEN])
        return self._outermost(fair, []), is_finished and not self._outermost(list(level), fair)

    def _promise(self, itemset: _Itemset) -> float:
        """Lowest for one that has many rows, and few boxes left to get past."""
        boxes = self._meet(self._boxes_met, itemset, (1 << self.count) - 1).bit_count()
        return -self.rows_in(itemset).bit_count() / math.sqrt(1 + boxes)

    def by_coverage(self, itemsets: list[_Itemset]) -> Iterator[_Itemset]:
        """Next is always the one that covers the most rows which none before it does."""
        rows, covered = {itemset: self.rows_in(itemset) for itemset in itemsets}, 0
        while rows:
            best = max(rows, key=lambda itemset: (rows[itemset] & ~covered).bit_count())
            if not rows[best] & ~covered:
                yield from rows
                return
            covered |= rows.pop(best)
            yield best

    def rows_in(self, itemset: _Itemset) -> int:
        return self._meet(self._rows_met, itemset, self._inside)

    def unstable_rows(self) -> Flags:
        ranks, everything = self._ranks, (1 << self.count) - 1
        distinct, which = np.unique(ranks.of_rows.T - ranks.offsets[:-1], axis=0, return_inverse=True)
        held = [
            bool(reduce(and_, map(list.__getitem__, self._boxes_at, row), everything))
            for row in distinct.tolist()
        ]
        return np.asarray(np.array(held, bool)[which.ravel()] | ~ranks.is_inside)

    def as_condition(self, itemset: _Itemset) -> Flags:
        return np.concatenate([np.zeros(0, bool), *map(_as_flags, itemset, self._sizes)])

    def _meet(self, members: Callable[[int, int], int], itemset: _Itemset, everything: int) -> int:
        narrowed = (
            members(dimension, own) for dimension, own in enumerate(itemset) if own != self._whole[dimension]
        )
        return reduce(and_, narrowed, everything)

    def _outermost(self, itemsets: list[_Itemset], known: list[_Itemset]) -> list[_Itemset]:
        def joined(itemset: _Itemset) -> int:
            return sum(own << int(offset) for own, offset in zip(itemset, self._ranks.offsets, strict=False))

        outer, kept = list(map(joined, known)), list[_Itemset]()
        for cells, itemset in sorted(
            ((joined(own), own) for own in itemsets), key=lambda pair: -pair[0].bit_count()
        ):
            if all(cells & other != cells for other in outer):
                outer, kept = [*outer, cells], [*kept, itemset]
        return kept

    def _items(self, dimension: int, own: int) -> int:
        present = self._sizes[dimension] - int(self._ranks.has_missing[dimension])
        ends = (not own & 1) + (not own >> (present - 1) & 1)
        is_range = self._ranks.is_ordered[dimension] and own & ((1 << present) - 1)
        return max(int(own != self._whole[dimension]), ends if is_range else 0)

    def _find_boxes(self, dimension: int, own: int) -> int:
        chosen = np.flatnonzero(_as_flags(own, self._sizes[dimension])).tolist()
        return reduce(int.__or__, (self._boxes_at[dimension][rank] for rank in chosen), 0)

    def _find_rows(self, dimension: int, own: int) -> int:
        return _as_integer(
            _as_flags(own, self._sizes[dimension])[
                self._ranks.of_rows[dimension] - self._ranks.offsets[dimension]
            ]
        )

    def _find_faces(self, box: int) -> list[tuple[int, int]]:
        faces = []
        for dimension, (has, size) in enumerate(zip(self._has, self._sizes, strict=True)):
            own, present = _as_integer(has[box]), (1 << (size - int(self._ranks.has_missing[dimension]))) - 1
            sides = [present & ~own]
            if self._ranks.is_ordered[dimension] and own & present:
                sides = [(own & -own) - 1, present & -(1 << (own & present).bit_length())]
            faces += [
                (dimension, face) for face in (*sides, self._whole[dimension] & ~present & ~own) if face
            ]
        return faces
