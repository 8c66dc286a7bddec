"""Answers "is there a counterexample in this box?": proved, refuted or undecided."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from fairlogic.predictors.ensembles.neutral import Ensemble, Obligation
from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.context import RunContext
from fairlogic.trees import climbing, kernels
from fairlogic.trees.factors import HIGH, LOW, Compiled, Factors
from fairlogic.trees.grid import Boxes, Grid

# In tests of one box against another, of which a second holds about this many.
WORK_PER_SECOND = 400_000_000
_SLICE = WORK_PER_SECOND // 5
_LEVELS, _MOST_STEPS, _MOST_ALIVE = 500, 2_000_000, 100_000_000
STARTS, _DOUBTFUL = 24, 64


@dataclass(frozen=True, eq=False)
class Answer:
    """`points` are counterexamples or, if undecided, the nearest to one.

    `boxes` hold all that there may be.
    """

    status: Literal["proved", "refuted", "undecided"]
    points: Indices
    proof: dict[str, Any] | None = None
    boxes: Boxes | None = None
    open_boxes: int = 0


class Oracle:
    def __init__(self, ensemble: Ensemble, obligation: Obligation, context: RunContext, seed: int) -> None:
        self.grid = grid = Grid(ensemble, [obligation.premise, *obligation.assumptions])
        self.compiled = compiled = Compiled(grid, obligation)
        self.context, self.rng, self.cases = context, np.random.default_rng(seed), list(compiled.cases())
        self.offsets = np.cumsum([0, *grid.sizes[compiled.sources]])
        nodes = np.column_stack([ensemble.axis, grid.cut, ensemble.left, ensemble.right]).astype(np.int32)
        layout = grid.ordered[compiled.sources], self.offsets, compiled.views, np.array(compiled.sides)
        self._shared = np.setdiff1d(np.arange(len(grid.sizes)), compiled.changed)
        # Where each dimension's ordered cells begin and end in a row of cells, and where its others end.
        starts = self.offsets[:-1]
        self._stretches = np.column_stack([starts, starts + layout[0], self.offsets[1:]]).tolist()
        # A point above this is surely a counterexample.
        self.band = max(2 * ensemble.error, 1e-9)
        self._forest = climbing.Forest(
            ensemble.roots.astype(np.int64), nodes, grid.bits, ensemble.value, *layout
        )
        self._make_scratch()

    def _make_scratch(self) -> None:
        forest, grid = self._forest, self.grid
        self._narrowed = forest._replace(roots=forest.roots.copy(), nodes=forest.nodes.copy())
        depth = int(np.diff([*np.sort(forest.roots), len(forest.nodes)]).max()) + int(forest.roots.min()) + 2
        stack = np.zeros((depth, 3), np.int64), np.zeros((depth, grid.words), np.uint64)
        self._trail = climbing.Trail(*stack, np.zeros((2, grid.sizes.max() + 1)))

    def twin(self) -> Oracle:
        """For another thread."""
        other = copy.copy(self)
        other.rng = self.rng.spawn(1)[0]
        other._make_scratch()
        return other

    def decide(self, work: float) -> Answer:
        """The whole obligation."""
        answers = []
        for case, (root, _) in enumerate(self.cases):
            points, heights = self.falsify(root, self.points_in(root, STARTS), STARTS, self.band, case)
            is_found = heights > self.band
            answers.append(
                Answer("refuted", points[is_found]) if is_found.any() else self.prove(root, work, case)
            )
            if answers[-1].status == "refuted":
                return answers[-1]
        if all(answer.status == "proved" for answer in answers):
            proofs = [tree for answer in answers if answer.proof for tree in answer.proof["trees"]]
            return Answer("proved", answers[0].points, {"trees": proofs})
        return Answer("undecided", np.vstack([answer.points for answer in answers]))

    def allowed(self, box: Boxes) -> Flags:
        """For each box, a row with the cells of all its dimensions."""
        low, high = box.low[..., None], box.high[..., None]
        flags = np.empty((len(box.low), self.offsets[-1]), bool)
        others = np.unpackbits(np.ascontiguousarray(box.bits).view(np.uint8), axis=-1, bitorder="little")
        for dimension, (start, middle, end) in enumerate(self._stretches):
            if middle > start:
                numbers = np.arange(middle - start, dtype=np.int32)
                flags[:, start:middle] = (low[:, dimension] <= numbers) & (numbers <= high[:, dimension])
            flags[:, middle:end] = others[:, dimension, : end - middle]
        return flags

    def points_in(self, box: Boxes, count: int) -> Indices:
        return self._points_in(self.allowed(box)[box.is_filled], count)

    def falsify(
        self, box: Boxes, starts: Indices, enough: int, band: float, case: int = 0
    ) -> tuple[Indices, Floats]:
        """Moves the starts into the box and climbs. The points with their heights, the highest first."""
        if not len(starts):
            return starts, np.zeros(0)
        allowed, heights = self.allowed(box)[0], np.full(len(starts), -np.inf)
        cells = np.flatnonzero(allowed)
        ends = np.searchsorted(cells, self.offsets)
        nearest = np.searchsorted(cells, starts + self.offsets[:-1]).clip(max=ends[1:] - 1)
        stays_near = (self._forest.ordered > 0) | allowed[starts + self.offsets[:-1]]
        chosen = np.where(stays_near, nearest, self.rng.integers(ends[:-1], ends[1:], starts.shape))
        points, movable = cells[chosen] - self.offsets[:-1], np.flatnonzero(np.diff(ends) > 1).tolist()
        either = self.compiled.whole.at([0])
        shared = self._shared
        either.low[0, shared], either.high[0, shared], either.bits[0, shared] = box.at((0, shared))
        climbing.skip_decided(
            self._forest, either, self._narrowed.nodes, self._narrowed.roots, self._trail.stack
        )
        climbing.climb(
            self._narrowed, self._trail, allowed, np.array(movable or [0]), points, heights, band, enough
        )
        heights[~self.meets_premises(points, case)] = -np.inf
        order = np.argsort(-heights, kind="stable")
        return points[order], heights[order]

    def pulled(self, points: Indices, rows: Indices, band: float) -> Indices:
        """Counterexamples like `points`, each as near as it can be to its row.

        All lie in the box last falsified.
        """
        points, shared = points.copy(), self._shared
        order = self.rng.permuted(np.tile(shared, (len(points), 1)), axis=1)
        climbing.pull(
            self._narrowed, self._trail, points, np.ascontiguousarray(rows), np.tile(order, 2), band
        )
        return points[self.meets_premises(points)]

    def meets_premises(self, points: Indices, case: int = 0) -> Flags:
        is_met = np.ones(len(points), bool)
        for allowed in self._premise_cells[case]:
            is_met &= allowed[:, self.offsets[:-1] + points].all(axis=2).any(axis=0)
        return is_met

    def prove(
        self, box: Boxes, work: float, case: int = 0, most_boxes: int = 0, deepest: int = _LEVELS
    ) -> Answer:
        """With `most_boxes` it goes on past counterexamples, to list the boxes that hold them."""
        nothing = np.zeros((0, len(self.offsets) - 1), np.int64)
        if not box.is_filled[0]:
            return Answer("proved", nothing, {"trees": [{"splits": [], "steps": []}]}, box.at(slice(0)))
        if self.compiled.is_too_large:
            return Answer("undecided", nothing, boxes=box, open_boxes=1)
        factors = self._factors[case]
        search, room = _workspace(factors, box, self.compiled, most_boxes, deepest)
        while kernels.explore(factors, search, room, int(min(work, search.tally[kernels.WORK] + _SLICE))):
            if (
                not search.tally[kernels.HEIGHT]
                or search.tally[kernels.WORK] >= work
                or not self.context.seconds_left
            ):
                break
        height, steps, found, _ = search.tally
        boxes = Boxes.joined([search.found.at(slice(found)), search.stack.at(slice(height))])
        if not height and not found:
            return Answer("proved", nothing, {"trees": [self._written(search)]}, boxes)
        is_sure = steps and search.steps[steps - 1, 0] == kernels.SURE
        shown = [found - 1] if is_sure else [*range(min(found, _DOUBTFUL)), len(boxes.low) - 1]
        points = self._points_in(self.allowed(boxes.at(shown)))
        return Answer("refuted" if is_sure else "undecided", points, None, boxes, int(height))

    def inputs(self, points: Indices, side: int) -> pl.DataFrame:
        cells = points[:, self.compiled.views[side]].T
        return pl.DataFrame(
            {d.axis.name: d.values_in(own) for d, own in zip(self.grid.dimensions, cells, strict=True)}
        )

    def _points_in(self, allowed: Flags, count: int = 1) -> Indices:
        """So many random points of each row of cells."""
        cells, offsets = (
            np.flatnonzero(allowed),
            self.offsets + self.offsets[-1] * np.arange(len(allowed))[:, None],
        )
        ends, offsets = np.searchsorted(cells, offsets).repeat(count, axis=0), offsets.repeat(count, axis=0)
        return np.asarray(cells[self.rng.integers(ends[:, :-1], ends[:, 1:])] - offsets[:, :-1])

    @cached_property
    def _factors(self) -> list[Factors]:
        self.context.progress("laying out the leaves")
        return [self.compiled.factors(premises) for _, premises in self.cases]

    @cached_property
    def _premise_cells(self) -> list[list[Flags]]:
        return [[self.allowed(boxes) for boxes in (root, *premises)] for root, premises in self.cases]

    def _written(self, search: kernels.Search) -> dict[str, Any]:
        """As docs/verification.md describes: by columns and values, not by this grid's cells."""
        count = search.tally[kernels.STEPS]
        steps, is_split = (
            search.steps[:count, 0].astype(np.int64),
            search.steps[:count, 0] >= kernels.SPLIT_LEFT_FIRST,
        )
        keys = np.hstack([search.steps[:count, 1:].astype(np.int64), search.step_bits[:count].view(np.int64)])
        distinct, number = np.unique(keys[is_split], axis=0, return_inverse=True)
        steps[is_split] += 2 * number.ravel()
        splits = []
        for key in distinct:
            dimension = self.grid.dimensions[self.compiled.sources[key[0]]]
            top = float(dimension.tops[key[1]]) if 0 <= key[1] < dimension.ordered else -np.inf
            side = LOW if key[0] >= len(self.grid.sizes) else HIGH
            splits.append(
                [dimension.axis.name, side, repr(top), f"{int.from_bytes(key[2:].tobytes(), 'little'):x}"]
            )
        return {"splits": splits, "steps": steps.tolist()}


def _workspace(
    factors: Factors, box: Boxes, compiled: Compiled, most_boxes: int, deepest: int
) -> tuple[kernels.Search, kernels.Room]:
    """Large arrays are left empty, so that only what is used takes memory."""

    def boxes(count: int) -> Boxes:
        shape = count, *box.bits.shape[1:]
        return Boxes(np.empty(shape[:2], np.int32), np.empty(shape[:2], np.int32), np.empty(shape, np.uint64))

    rows, count, words = np.arange(len(factors.value), dtype=np.int32), len(factors.sum_of), box.bits.shape[2]
    is_narrowed = (
        (box.low != compiled.whole.low)
        | (box.high != compiled.whole.high)
        | (box.bits != compiled.whole.bits).any(axis=2)
    )
    for index in np.flatnonzero(is_narrowed[0]):
        own = Boxes(
            factors.low[index, rows, None], factors.high[index, rows, None], factors.bits[index, rows, None]
        )
        rows = rows[own.meet(box.columns(slice(index, index + 1))).is_filled]
    alive, ends = (
        np.empty(min(_MOST_ALIVE, _LEVELS * len(rows)) + 2 * len(rows) + 2, np.int32),
        np.empty((_LEVELS, count + 1), np.int64),
    )
    alive[: len(rows)], ends[0], stack = rows, np.searchsorted(rows, factors.starts), boxes(_LEVELS + 2)
    stack.low[0], stack.high[0], stack.bits[0] = box.low[0], box.high[0], box.bits[0]
    steps = np.empty((_MOST_STEPS, 3), np.int32), np.empty((_MOST_STEPS, words), np.uint64)
    is_changed = np.isin(compiled.sources, compiled.changed)
    origins, tally = np.zeros((_LEVELS + 2, 2), np.int64), np.array([1, 0, 0, 0])
    search = kernels.Search(
        stack,
        origins,
        alive,
        ends,
        *steps,
        boxes(most_boxes or _DOUBTFUL),
        tally,
        is_changed,
        bool(most_boxes),
        deepest,
    )
    stairs = np.zeros(len(rows) + 1, np.int64), np.zeros(count + 1, np.int64), np.zeros(count, np.int64)
    cuts = np.zeros(count + 1, np.int64), np.zeros((count + 1, words), np.uint64), np.zeros(count + 1)
    return search, kernels.Room(
        np.ones(4),
        np.ones(4, bool),
        np.zeros(4),
        *stairs,
        *cuts,
        np.zeros((2, words), np.uint64),
        np.zeros(4),
    )
