"""Answers "is there a counterexample in this box?": proved, refuted or undecided."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from fairlogic.forms.base import Obligation, Proof
from fairlogic.forms.ensembles import Ensemble
from fairlogic.provers.trees import climbing, kernels
from fairlogic.provers.trees.factors import CompiledObligation, Factors
from fairlogic.provers.trees.grid import Boxes, Grid
from fairlogic.provers.trees.searches import MOST_DOUBTFUL, MOST_LEVELS, new_scratch, new_search, written_tree
from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.context import RunContext

# Work is counted in tests of one box against another, of which a second holds about this many.
WORK_PER_SECOND = 400_000_000
# The clock is read after each slice of work.
_SLICE = WORK_PER_SECOND // 5
_STARTS = 24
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


class Oracle:
    """Looks for counterexamples to one obligation by climbing, and rules them out by branch and bound.

    A point is a row with a cell for each dimension of both inputs.
    """

    def __init__(self, ensemble: Ensemble, obligation: Obligation, context: RunContext, seed: int) -> None:
        grid = Grid(ensemble, [obligation.premise, *obligation.assumptions])
        compiled = CompiledObligation(grid, obligation)
        self.grid = grid
        self.compiled = compiled
        self.context = context
        self.rng = np.random.default_rng(seed)
        self.cases = list(compiled.cases())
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
            sides=np.array(compiled.sides),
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
        """Prove or refute the whole obligation, with so much work for each case."""
        answers = []
        for case, (root, _) in enumerate(self.cases):
            points, heights = self.falsify(root, self.points_in(root, _STARTS), _STARTS, self.band, case)
            is_counterexample = heights > self.band
            if is_counterexample.any():
                return Answer(status="refuted", points=points[is_counterexample])
            answer = self.prove(root, work, case)
            if answer.status == "refuted":
                return answer
            answers.append(answer)
        if all(answer.status == "proved" for answer in answers):
            trees = [tree for answer in answers if answer.proof for tree in answer.proof["trees"]]
            return Answer(status="proved", points=answers[0].points, proof={"trees": trees})
        return Answer(status="undecided", points=np.vstack([answer.points for answer in answers]))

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

    def falsify(
        self, box: Boxes, starts: Indices, enough: int, band: float, case: int = 0
    ) -> tuple[Indices, Floats]:
        """Move the starts into the box and climb. Returns the points and their heights, the highest first."""
        if not len(starts):
            return starts, np.zeros(0)
        allowed = self.allowed(box)[0]
        points, cell_counts = self._moved_inside(starts, allowed)
        movable = np.array(np.flatnonzero(cell_counts > 1).tolist() or [0])
        heights = np.full(len(starts), -np.inf)
        self._narrow_to(box)
        climbing.climb(self._narrowed, self._scratch, allowed, movable, points, heights, band, enough)
        heights[~self.meets_premises(points, case)] = -np.inf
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

    def meets_premises(self, points: Indices, case: int = 0) -> Flags:
        """For each point, whether it lies in the case's root and in some box of every premise."""
        is_met = np.ones(len(points), bool)
        for allowed in self._premise_cells[case]:
            is_in_box = allowed[:, self.offsets[:-1] + points].all(axis=2)
            is_met &= is_in_box.any(axis=0)
        return is_met

    def prove(
        self, box: Boxes, work: float, case: int = 0, most_boxes: int = 0, deepest: int = MOST_LEVELS
    ) -> Answer:
        """Search the box by branch and bound, until it is settled or the work or the time runs out.

        With `most_boxes` it goes on past counterexamples, to list the boxes that hold them.
        """
        if not box.is_filled[0]:
            proof: Proof = {"trees": [{"splits": [], "steps": []}]}
            return Answer(status="proved", points=self.no_points(), proof=proof, boxes=box.at(slice(0)))
        if self.compiled.is_too_large:
            return Answer(status="undecided", points=self.no_points(), boxes=box, open_boxes=1)
        factors = self._factors[case]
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

    def _answer_of(self, search: kernels.BoxSearch) -> Answer:
        open_count, step_count, unsafe_count, _ = search.counters
        boxes = Boxes.joined([search.unsafe.at(slice(unsafe_count)), search.stack.at(slice(open_count))])
        if not open_count and not unsafe_count:
            proof = {"trees": [written_tree(search, self.compiled)]}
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
    def _factors(self) -> list[Factors]:
        self.context.progress("laying out the leaves")
        return [self.compiled.factors(case.premises) for case in self.cases]

    @cached_property
    def _premise_cells(self) -> list[list[Flags]]:
        return [[self.allowed(boxes) for boxes in (case.root, *case.premises)] for case in self.cases]
