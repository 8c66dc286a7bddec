"""Answers "is there a counterexample in this box?": proved, refuted or undecided."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from fairlogic.forms.base import Obligation, Proof, Window
from fairlogic.forms.ensembles import Ensemble
from fairlogic.provers.base import ROOM
from fairlogic.provers.trees import climbing, kernels
from fairlogic.provers.trees.factors import DIFFERENCE, HIGH, LOW, CompiledObligation, Factors
from fairlogic.provers.trees.grid import Boxes, Grid
from fairlogic.provers.trees.searches import (
    MOST_DOUBTFUL,
    MOST_LEVELS,
    new_scratch,
    new_search,
    reopen_last,
    written_tree,
)
from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.context import RunContext

# Work is counted in tests of one box against another, of which a second holds about this many.
WORK_PER_SECOND = 400_000_000
# The clock is read after each slice of work.
_SLICE = WORK_PER_SECOND // 5
_STARTS = 24
_FEWEST_STARTS = 4
_MOST_ORDERS = 64
# By what share a gap is first raised, once its proof has used up its work.
_FIRST_GROWTH = 0.02
# A height that no climb reaches, so that each goes to its peak.
_NEVER = 1e300
_VISITS_PER_SECOND = 120_000_000
# What it takes to set a search up, besides a look at each leaf.
_SETUP = WORK_PER_SECOND // 2000


@dataclass(frozen=True, eq=False)
class Answer:
    """What the oracle learned about a box."""

    status: Literal["proved", "refuted", "undecided"]
    # Counterexamples or, if undecided, the points nearest to being one.
    points: Indices
    proof: Proof | None = None
    # These hold every counterexample that there may be. The search did not reach the last `open_boxes`.
    boxes: Boxes | None = None
    open_boxes: int = 0


def _sides_asked(obligation: Obligation) -> list[int]:
    """The inputs whose sums matter, and at least one."""
    sides = [side for side in (HIGH, LOW) if obligation.has_own_gap or obligation.windows[side] != Window()]
    return sides or [HIGH]


class Oracle:
    """Looks for counterexamples to one obligation by climbing, and rules them out by branch and bound.

    A point is a row with a cell for each dimension of both inputs.
    """

    def __init__(self, ensemble: Ensemble, obligation: Obligation, context: RunContext, seed: int) -> None:
        grid = Grid(ensemble, [formula for formula, _ in obligation.formulas])
        compiled = CompiledObligation(grid, obligation)
        self.grid = grid
        self.compiled = compiled
        self.context = context
        self.rng = np.random.default_rng(seed)
        self.root = compiled.root
        # A point whose height is above this is surely a counterexample.
        self.band = max(2 * ensemble.error, 1e-9)
        # Where each dimension starts in a row of all cells.
        self.offsets = np.cumsum([0, *grid.sizes[compiled.sources]])
        starts = self.offsets[:-1]
        ordered = grid.ordered[compiled.sources]
        self._stretches = np.column_stack([starts, starts + ordered, self.offsets[1:]]).tolist()
        self._shared = np.setdiff1d(np.arange(len(grid.sizes)), compiled.changed)
        self._forest = climbing.Forest(
            roots=ensemble.roots.astype(np.int64),
            model_edges=np.append(ensemble.saturated_from, len(ensemble.roots)).astype(np.int64),
            limits=ensemble.limits,
            nodes=np.column_stack([ensemble.axis, grid.cut, ensemble.left, ensemble.right]).astype(np.int32),
            bits=grid.bits,
            value=ensemble.value,
            ordered=ordered,
            offsets=self.offsets,
            views=compiled.views,
            sides=np.array(_sides_asked(obligation)),
            windows=np.array(
                [obligation.windows[HIGH], -np.array(obligation.windows[LOW][::-1])], np.float64
            ),
            gap=obligation.gap if obligation.has_own_gap else -math.inf,
        )
        self._make_scratch()

    def _make_scratch(self) -> None:
        forest = self._forest
        self._narrowed = forest._replace(roots=forest.roots.copy(), nodes=forest.nodes.copy())
        # No tree is deeper than it has nodes.
        tree_sizes = np.diff([*np.sort(forest.roots), len(forest.nodes)])
        depth = int(tree_sizes.max()) + int(forest.roots.min()) + 2
        self._scratch = climbing.ClimbScratch(
            stack=np.zeros((depth, 3), np.int64),
            stack_bits=np.zeros((depth, self.grid.words), np.uint64),
            sums=np.zeros((3, self.grid.sizes.max() + 1)),
            visits=np.zeros(1, np.int64),
        )
        self._proof_work = 0

    @property
    def work(self) -> float:
        """All the work that it has done, in the seconds that this takes on an ordinary machine."""
        return self._proof_work / WORK_PER_SECOND + int(self._scratch.visits[0]) / _VISITS_PER_SECOND

    def twin(self) -> Oracle:
        """A copy for another thread, with its own scratch and random stream."""
        other = copy.copy(self)
        other.rng = self.rng.spawn(1)[0]
        other._make_scratch()
        return other

    def decide(self, work: float) -> Answer:
        """Prove or refute the whole obligation, with so much work."""
        boxes = self.root
        if self.compiled.obligation.lower is not None:
            # A climb keeps to its box, and so keeps the inputs in order.
            ordered = self.compiled.in_order.meet(boxes)
            boxes = ordered.at(self.rng.permutation(np.flatnonzero(ordered.is_filled))[:_MOST_ORDERS])
        starts = max(_STARTS // max(len(boxes.low), 1), _FEWEST_STARTS)
        for box in (boxes.at([index]) for index in range(len(boxes.low))):
            points, heights = self.falsify(box, self.points_in(box, starts), starts, self.band)
            if (is_counterexample := heights > self.band).any():
                return Answer(status="refuted", points=points[is_counterexample])
        return self.prove(self.root, work)

    def allowed(self, boxes: Boxes) -> Flags:
        """For each box, a row with a flag for every cell of every dimension."""
        low = boxes.low[..., None]
        high = boxes.high[..., None]
        unordered = np.unpackbits(np.ascontiguousarray(boxes.bits).view(np.uint8), axis=-1, bitorder="little")
        flags = np.empty((len(boxes.low), self.offsets[-1]), bool)
        for dimension, (start, ordered_end, end) in enumerate(self._stretches):
            if ordered_end > start:
                cells = np.arange(ordered_end - start, dtype=np.int32)
                flags[:, start:ordered_end] = (low[:, dimension] <= cells) & (cells <= high[:, dimension])
            flags[:, ordered_end:end] = unordered[:, dimension, : end - ordered_end]
        return flags

    def points_in(self, boxes: Boxes, count: int) -> Indices:
        """So many random points of each box that is not empty."""
        return self._random_points(self.allowed(boxes)[boxes.is_filled], count)

    def falsify(self, box: Boxes, starts: Indices, enough: int, band: float) -> tuple[Indices, Floats]:
        """Move the starts into the box and climb. Returns the points and their heights, the highest first."""
        if not len(starts):
            return starts, np.zeros(0)
        allowed = self.allowed(box)[0]
        points, cell_counts = self._moved_inside(starts, allowed)
        movable = np.array(np.flatnonzero(cell_counts > 1).tolist() or [0])
        heights = np.full(len(starts), -np.inf)
        self._narrow_to(box)
        climbing.climb(self._narrowed, self._scratch, allowed, movable, points, heights, band, enough)
        heights[~self.meets_premises(points)] = -np.inf
        order = np.argsort(-heights, kind="stable")
        return points[order], heights[order]

    def _moved_inside(self, points: Indices, allowed: Flags) -> tuple[Indices, Indices]:
        """The points on allowed cells, and how many cells each dimension allows.

        A number moves to a cell nearby, and a category to a random one.
        """
        cells = np.flatnonzero(allowed)
        ends = np.searchsorted(cells, self.offsets)
        places = points + self.offsets[:-1]
        nearest = np.searchsorted(cells, places).clip(max=ends[1:] - 1)
        stays_near = (self._forest.ordered > 0) | allowed[places]
        chosen = np.where(stays_near, nearest, self.rng.integers(ends[:-1], ends[1:], points.shape))
        return cells[chosen] - self.offsets[:-1], np.diff(ends)

    def _narrow_to(self, box: Boxes) -> None:
        """Shorten the trees for climbs in this box. Both inputs use them, so only shared dimensions count."""
        shared = self._shared
        either = self.compiled.whole.repeated(1)
        either.low[0, shared] = box.low[0, shared]
        either.high[0, shared] = box.high[0, shared]
        either.bits[0, shared] = box.bits[0, shared]
        narrowed = self._narrowed
        climbing.skip_decided(self._forest, either, narrowed.nodes, narrowed.roots, self._scratch.stack)

    def pulled(self, points: Indices, rows: Indices, band: float) -> Indices:
        """Counterexamples like `points`, each as near as it can be to its row.

        All must lie in the box last falsified.
        """
        points = points.copy()
        order = self.rng.permuted(np.tile(self._shared, (len(points), 1)), axis=1)
        two_passes = np.tile(order, 2)
        climbing.pull(self._narrowed, self._scratch, points, np.ascontiguousarray(rows), two_passes, band)
        return points[self.meets_premises(points)]

    def meets_premises(self, points: Indices) -> Flags:
        """For each point, whether it lies in the root and in some box of every premise."""
        is_met = np.ones(len(points), bool)
        for allowed in self._premise_cells:
            is_in_box = allowed[:, self.offsets[:-1] + points].all(axis=2)
            is_met &= is_in_box.any(axis=0)
        return is_met

    def prove(self, box: Boxes, work: float, most_boxes: int = 0, deepest: int = MOST_LEVELS) -> Answer:
        """Search the box by branch and bound, until it is settled or the work or the time runs out.

        With `most_boxes` it goes on past counterexamples, to list the boxes that hold them.
        """
        if not box.is_filled[0] or not all(len(boxes.low) for boxes in self.compiled.premises):
            proof: Proof = {"splits": [], "steps": []}
            return Answer(status="proved", points=self.no_points(), proof=proof, boxes=box.at(slice(0)))
        if self.compiled.is_too_large:
            return Answer(status="undecided", points=self.no_points(), boxes=box, open_boxes=1)
        factors = self.factors
        search = new_search(factors, box, self.compiled, most_boxes, deepest)
        scratch = new_scratch(search)
        counters = search.counters
        while kernels.explore(factors, search, scratch, int(min(work, counters[kernels.WORK] + _SLICE))):
            if not counters[kernels.OPEN_COUNT] or counters[kernels.WORK] >= work:
                break
            if not self.context.seconds_left:
                break
        self._proof_work += int(counters[kernels.WORK]) + _SETUP + 20 * len(factors.value)
        return self._answer_of(search)

    def least_gap(self, box: Boxes, gap: float, most: float, work: float) -> tuple[float, Answer]:
        """Raise the gap of an obligation without windows until the box is proved, or it is past `most`.

        What is closed for one gap is closed for a greater, so the search goes on from where it was.
        The answer's points are pairs that differ by more than a gap that was tried.
        """
        factors = self.factors._replace(bases=self.factors.bases.copy())
        search = new_search(factors, box, self.compiled, 0, MOST_LEVELS)._replace(
            stops_up_to=kernels.DOUBTFUL
        )
        scratch = new_scratch(search)
        counters = search.counters
        peaks = self.no_points()
        due = work
        growth = _FIRST_GROWTH
        while counters[kernels.OPEN_COUNT] and gap <= most and self.context.seconds_left:
            factors.bases[DIFFERENCE] = self.compiled.base_for(gap)
            can_go_on = kernels.explore(
                factors, search, scratch, int(min(due, counters[kernels.WORK] + _SLICE))
            )
            if counters[kernels.UNSAFE_COUNT]:
                points, heights = self.falsify(box, self.points_in(search.unsafe.at([0]), 2), 2, _NEVER)
                peaks = np.vstack([peaks, points])
                gap = ROOM * max(gap + 4 * self.band, heights[0] + self.compiled.obligation.gap)
                reopen_last(search)
            elif not can_go_on:
                break
            elif counters[kernels.WORK] >= due:
                gap = gap * (1 + growth) + self.band
                growth *= 1.5
                due += work / 8
        self._proof_work += int(counters[kernels.WORK]) + _SETUP + 20 * len(factors.value)
        if counters[kernels.OPEN_COUNT]:
            return gap, Answer(status="undecided", points=peaks)
        return gap, Answer(status="proved", points=peaks, proof=written_tree(search, self.compiled))

    def sums_along(self, points: Indices, dimension: int) -> Floats:
        """By point and cell, HIGH's sum once the point is moved to that cell of the dimension."""
        sums = np.empty((len(points), self.offsets[dimension + 1] - self.offsets[dimension]))
        climbing.sums_along(self._forest, self._scratch, points, dimension, sums)
        return sums

    def _answer_of(self, search: kernels.BoxSearch) -> Answer:
        open_count, step_count, unsafe_count, _ = search.counters
        boxes = Boxes.joined([search.unsafe.at(slice(unsafe_count)), search.stack.at(slice(open_count))])
        if not open_count and not unsafe_count:
            proof = written_tree(search, self.compiled)
            return Answer(status="proved", points=self.no_points(), proof=proof, boxes=boxes)
        is_refuted = step_count and search.steps[step_count - 1, kernels.OUTCOME] == kernels.SURE
        if is_refuted:
            sampled = [unsafe_count - 1]
        else:
            sampled = [*range(min(unsafe_count, MOST_DOUBTFUL)), len(boxes.low) - 1]
        return Answer(
            status="refuted" if is_refuted else "undecided",
            points=self._random_points(self.allowed(boxes.at(sampled)), 1),
            boxes=boxes,
            open_boxes=int(open_count),
        )

    def no_points(self) -> Indices:
        """An empty array of points."""
        return np.zeros((0, len(self.offsets) - 1), np.int64)

    def inputs(self, points: Indices, side: int) -> pl.DataFrame:
        """One input of each point, as a row that the model can be given."""
        cells_by_axis = points[:, self.compiled.views[side]].T
        columns = {}
        for dimension, cells in zip(self.grid.dimensions, cells_by_axis, strict=True):
            columns[dimension.axis.name] = dimension.values_in(cells)
        return pl.DataFrame(columns)

    def _random_points(self, allowed: Flags, count: int) -> Indices:
        """So many random points for each row of allowed cells."""
        # The rows are laid end to end, so that one draw serves all of them.
        cells = np.flatnonzero(allowed)
        offsets = self.offsets + self.offsets[-1] * np.arange(len(allowed))[:, None]
        ends = np.searchsorted(cells, offsets).repeat(count, axis=0)
        chosen = cells[self.rng.integers(ends[:, :-1], ends[:, 1:])]
        return np.asarray(chosen - offsets.repeat(count, axis=0)[:, :-1])

    @cached_property
    def factors(self) -> Factors:
        """The obligation, laid out for the kernels."""
        self.context.progress("laying out the leaves")
        return self.compiled.factors()

    @property
    def has_differences(self) -> bool:
        """Whether the pairs of leaves were few enough to be laid out."""
        return DIFFERENCE in self.factors.sum_of

    @cached_property
    def _premise_cells(self) -> list[Flags]:
        return [self.allowed(boxes) for boxes in (self.root, *self.compiled.premises)]
