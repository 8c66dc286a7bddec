"""Finds margin conditions: a region, and the band of scores outside which nothing in it can flip.

The region is learned that covers most rows in spite of the witnesses, and is then climbed in for more of
them. Once it holds up, the prover bounds the differences in it, and the bands follow from those bounds.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fairlogic.forms.base import Obligation, Proof
from fairlogic.language import syntax as sx
from fairlogic.provers.base import ROOM, GapProof, Terrain
from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.context import RunContext
from fairlogic.verification import regions
from fairlogic.verification.bands import NamedScale, Segment
from fairlogic.verification.lines import LineProver, ProvedLine
from fairlogic.verification.witnesses import Witnesses

_MOST_ROWS = 3000
# The rows to climb from: at first, and in each region that is learned.
_SURVEYED_ROWS = 192
_STARTS = 8
# In seconds: one step of the learner, and the least that a proof is given.
_LEARNING = 1.6e-9
_LEAST_PROVING = 0.05
# How many starts in a row may lead to nothing better.
_PATIENCE = 12
# The least and the most excess that count, in units of the largest difference or of this share of a margin.
_TIGHT = 0.03
_HOPELESS = 100.0
_LEAST_UNIT = 0.3
# By how much the looseness falls when it leaves no region any gain.
_RELENTING = 4
# A line that gains less than this share of what was hoped is sought once more.
_DISAPPOINTING = 0.7


class MarginSearch:
    """The search for the margins of one model, with a band for each of the `groups` of changed values."""

    def __init__(
        self,
        terrain: Terrain,
        flip: Obligation,
        segments: Sequence[Segment],
        groups: Sequence[sx.Expr],
        score: NamedScale,
        lines: LineProver,
    ) -> None:
        self._terrain = terrain
        self._flip = flip
        self._segments = segments
        self._groups = groups
        self._score = score
        self._lines = lines
        self._rng = np.random.default_rng(lines.context.seed)
        self._witnesses = witnesses = Witnesses(terrain, flip, groups, self._rng)
        self._dimensions = [terrain.dimensions[place] for place in witnesses.free]
        self._stretches = list(map(slice, witnesses.offsets, witnesses.offsets[1:]))
        # For each segment, the region of all its cells.
        self._bases = [self._meeting([*sx.conjuncts(own.where), *flip.assumptions]) for own in segments]
        self._columns = list(map(self._columns_of, self._bases))
        self._place_rows()
        self._looseness = 0.0
        self._own_work = 0.0

    @property
    def work(self) -> float:
        """All the work that it has done, in the seconds that this takes on an ordinary machine."""
        return self._own_work + self._witnesses.work + self._terrain.work

    def _meeting(self, formulas: Sequence[sx.Expr]) -> Flags:
        return np.concatenate([np.zeros(0, bool), *(own.meeting(formulas) for own in self._dimensions)])

    def _columns_of(self, base: Flags) -> regions.Columns:
        starts, ends = np.hstack([np.zeros((2, 0)), *map(self._terrain.extents, self._witnesses.free)])
        return regions.Columns(
            offsets=self._witnesses.offsets,
            is_ordered=np.array([own.axis.values is None for own in self._dimensions], bool),
            has_missing=np.array([own.has_missing for own in self._dimensions], bool),
            is_possible=base & np.isfinite(ends),
            starts=starts.copy(),
            ends=ends.copy(),
        )

    def _place_rows(self) -> None:
        """Give each row its cells, its segment, its need, and the margin by which it is past the cut."""
        rows = self._lines.task.rows
        cells = np.column_stack([own.cells_of(rows[own.axis.name]) for own in self._terrain.dimensions])
        self._points = cells.clip(0)
        self._row_cells = self._witnesses.placed(self._points)
        segment_of = self._first_met([segment.where for segment in self._segments])
        group_of = self._first_met(self._groups)
        floors, ceilings = np.array([(own.floor, own.ceiling) for own in self._segments])[segment_of].T
        lower, upper = self._score.sums_of(self._lines.scored)
        with np.errstate(invalid="ignore"):
            above, below = np.nan_to_num([lower - ceilings, floors - upper])
        self._margins = np.maximum(above, below)
        self._needs = 2 * group_of.clip(0) + (below > above)
        can_cover = (cells >= 0).all(axis=1) & (group_of >= 0) & (self._margins > 0)
        self._segment_of = np.where(can_cover & self._lines.task.is_inside, segment_of, -1)

    def _first_met(self, formulas: Sequence[sx.Expr]) -> Indices:
        """For each row, the first of the formulas that it meets, or -1."""
        table = self._lines.scored
        meets = np.array(
            [table.evaluate(own).cast(pl.Boolean).fill_null(False).to_numpy() for own in formulas]
        )
        return np.where(meets.any(axis=0), meets.argmax(axis=0), -1)

    @property
    def _has_regions(self) -> bool:
        return bool(self._dimensions and self._witnesses.directions) and not self._terrain.is_exact

    def survey(self) -> None:
        """Climb from many rows, so that no region looks better than it is."""
        rows = np.flatnonzero(self._segment_of >= 0)
        if len(rows) and self._has_regions:
            everywhere = np.any([own.is_possible for own in self._columns], axis=0)
            self._witnesses.climb_from_rows(everywhere, self._points[self._rng.choice(rows, _SURVEYED_ROWS)])

    def lines(
        self, worth: Floats, seconds: float, context: RunContext, to_beat: float = 0.0
    ) -> Iterator[ProvedLine]:
        """One or two lines for the rows of this worth, each with so much work and the context's time."""
        by_segment = np.bincount(self._segment_of + 1, worth, len(self._segments) + 1)[1:]
        segment = int(by_segment.argmax())
        worth = worth * (self._segment_of == segment)
        proving = self._terrain.proving_share
        time = context.seconds_left
        for _ in range((1 + self._has_regions) * (by_segment[segment] > to_beat)):
            region: Flags | None = self._bases[segment]
            if self._has_regions:
                region = self._draft(
                    segment, worth, (1 - proving) * seconds, context.within((1 - proving) * time)
                )
            if region is None:
                # The proofs that it goes by may have been in harder places than these rows'.
                self._looseness /= _RELENTING
                return
            if (hoped := worth @ self._covers(segment, region)) <= to_beat:
                return
            if line := self._proved(
                segment, region, worth, max(proving * min(seconds, time), _LEAST_PROVING)
            ):
                yield line
            if line and worth @ line.covers >= _DISAPPOINTING * hoped:
                return

    def _draft(self, segment: int, worth: Floats, seconds: float, context: RunContext) -> Flags | None:
        """The region with the greatest gain, once it has been climbed in."""
        columns = self._columns[segment]
        witnesses = self._witnesses
        rows = self._rng.permutation(np.flatnonzero(worth))[:_MOST_ROWS]
        rows = rows[np.lexsort((self._margins[rows], self._needs[rows]))]
        sample = regions.Sample(
            self._row_cells[:, rows].copy(), self._needs[rows], self._margins[rows], worth[rows]
        )
        due = self.work + seconds
        best: Flags | None = None
        best_gain = 0.0
        candidate = columns.is_possible.copy()
        idle = 0
        while idle < _PATIENCE and self._lines.context.seconds_left:
            if best is not None and (self.work >= due or not context.seconds_left):
                break
            known = regions.Known(
                witnesses.cells,
                witnesses.raised,
                witnesses.differences,
                witnesses.need_count,
                self._looseness,
            )
            hoped, steps = regions.improve(columns, sample, known, candidate, self._lines.task.most_items)
            self._own_work += _LEARNING * steps
            gain = hoped
            if hoped > 1.003 * best_gain:
                inside = rows[candidate[sample.cells].all(axis=0)]
                witnesses.climb_from_rows(
                    candidate, self._points[self._rng.choice(inside, _STARTS)], with_peaks=True
                )
                gain = float(worth[rows] @ self._covers(segment, candidate, rows))
                best_gain = 0.0 if best is None else float(worth[rows] @ self._covers(segment, best, rows))
                if gain > best_gain:
                    best, best_gain, idle = candidate.copy(), gain, 0
            # One that the climb has cut down is improved again.
            if gain >= 0.995 * hoped:
                idle += 1
                candidate = self._restart(columns, best, sample.cells)
        return best

    def _restart(self, columns: regions.Columns, best: Flags | None, row_cells: Indices) -> Flags:
        """The best region with a few columns opened, or a new one around a row."""
        rng = self._rng
        region = columns.is_possible.copy()
        if best is not None and rng.random() < 0.5:
            for stretch in (own for own in self._stretches if rng.random() < 0.7):
                region[stretch] = best[stretch]
            return region
        row, other = row_cells[:, rng.integers(row_cells.shape[1], size=2)].T
        most_items = self._lines.task.most_items
        for column in rng.permutation(len(row))[
            : most_items if best is None else rng.integers(most_items) + 1
        ]:
            cells = np.arange(len(region))[self._stretches[column]]
            is_present = (cells < cells[-1]) | (not columns.has_missing[column])
            if not columns.is_ordered[column] or not is_present[row[column] - cells[0]]:
                region[cells] &= cells == row[column]
            else:
                # Of the two sides of the row, the one with fewer rows is the likelier.
                region[cells] &= is_present & (
                    cells >= row[column] if other[column] < row[column] else cells <= row[column]
                )
        return region

    def _size(self, segment: int, region: Flags) -> float:
        columns = self._columns[segment]
        return sum(regions.size_of(columns, region, column) for column in range(len(self._dimensions)))

    def _covers(self, segment: int, region: Flags, rows: Indices | slice = slice(None)) -> Flags:
        """The rows that a region would cover, if its proof is as tight as those before it."""
        gaps = self._witnesses.gaps(region)
        if self._looseness:
            gaps += self._looseness * regions.growth(self._size(segment, region))
        is_inside = region[self._row_cells[:, rows]].all(axis=0) & (self._segment_of[rows] == segment)
        return np.asarray(is_inside & (self._margins[rows] > gaps[self._needs[rows]]))

    def _proved(self, index: int, region: Flags, worth: Floats, seconds: float) -> ProvedLine | None:
        """Bound the differences in a region, and have the line that follows from those bounds proved."""
        segment = self._segments[index]
        covers = self._covers(index, region)
        formula = sx.all_of([segment.where, *self._tests(index, region, covers)])
        # By need, the largest gap that would still cover a row. A band is left open where there is none.
        widest = np.zeros(self._witnesses.need_count)
        gained = covers & (worth > 0)
        np.maximum.at(widest, self._needs[gained], self._margins[gained])
        gaps = ROOM * self._witnesses.gaps(region)
        trees: dict[tuple[sx.Expr, sx.Expr], Proof] = {}
        directions = self._witnesses.directions
        due = self.work + seconds
        bounds = []
        for number, (high, low) in enumerate(directions):
            needs = [2 * high, 2 * low + 1]
            groups = self._groups[high], self._groups[low]
            if not (widest > gaps)[needs].any():
                gaps[needs] = math.inf
                continue
            premises = sx.all_of([formula, groups[0]]), groups[1]
            gap = float(gaps[needs].min())
            obligation = replace(self._flip, premises=premises, windows=segment.windows, gap=gap)
            work = max(due - self.work, seconds / 2) / min(len(directions) - number, 4)
            bound = self._terrain.least_gap(obligation, float(widest[needs].max()), work, self._lines.context)
            bounds.append((needs, bound))
            gaps[needs] = np.maximum(gaps[needs], bound.gap if bound.tree else math.inf)
            if bound.tree:
                trees[groups] = bound.tree
                self._own_work += self._terrain.checking_work(bound.tree)
        if self._has_regions:
            self._learn_from(bounds, index, region)
        if directions and not (widest > gaps).any():
            return None
        bands = (
            self._score.outside(group, segment, below=gaps[2 * number + 1], above=gaps[2 * number])
            for number, group in enumerate(self._groups)
        )

        def hint(obligation: Obligation) -> Proof | None:
            first, second = ((sx.TRUE, *sx.conjuncts(premise)) for premise in obligation.premises)
            return next(
                (tree for (high, low), tree in trees.items() if high in first and low in second), None
            )

        return self._lines.proved(sx.all_of([formula, *bands]), hint)

    def _learn_from(self, bounds: Sequence[tuple[list[int], GapProof]], segment: int, region: Flags) -> None:
        """Climb from the pairs that were hardest to bound. Where a proof failed, they bar later regions."""
        hardest = [(needs, bound, bound.pairs) for needs, bound in bounds if bound.pairs is not None]
        for needs, bound, pairs in hardest:
            self._witnesses.climb_from_pairs(region, pairs)
            self._note_looseness(segment, region, needs, bound.gap)
        for _, bound, pairs in hardest:
            if not bound.tree:
                self._witnesses.add(pairs, np.full(len(pairs), bound.gap))

    def _note_looseness(self, segment: int, region: Flags, needs: list[int], gap: float) -> None:
        """Move the looseness towards what this proof shows. A tight one shows only that it is no greater."""
        if not (size := self._size(segment, region)):
            return
        known = self._witnesses.gaps(region)
        unit = max(known.max(), _LEAST_UNIT * float(np.median(self._margins[self._segment_of == segment])))
        excess = min((gap - known[needs].min()) / unit, _HOPELESS)
        shown = unit * max(excess, _TIGHT) / regions.growth(size)
        if excess > _TIGHT or shown < self._looseness:
            self._looseness = ((self._looseness or shown) ** 2 * shown) ** (1 / 3)

    def _tests(self, segment: int, region: Flags, covers: Flags) -> Iterator[sx.Expr]:
        covered = self._lines.task.rows.filter(pl.Series(covers))
        for dimension, stretch in zip(self._dimensions, self._stretches, strict=True):
            if (region[stretch] != self._bases[segment][stretch]).any():
                yield from dimension.tests(region[stretch], covered[dimension.axis.name])
