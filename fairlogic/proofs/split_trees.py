"""Accepts a proof only if every box of its split tree is closed by the bound that it names.

Each axis is cut at every number that the model or the obligation mentions, and each cell is stood for by
its highest value. A set of cells is an integer with a bit for each. A split only ever divides such a set,
so nothing that a proof says can make a checker skip an input.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.forms.base import Axis, Form, Obligation
from fairlogic.language import syntax as sx
from fairlogic.runtime.arrays import Flags, Indices

# A box names the cells that it has on each (column, input) that it narrows. Unchanged columns are input 0's.
Key = tuple[str, int]
Box = dict[Key, int]

# Steps 0 and 1 close a box by that input's sum, 2 by the differences, and 3 by a premise.
# Split n is step 4 + 2n, or 5 + 2n if its right half comes first.
DIFFERENCES = 2
PREMISE = 3
FIRST_SPLIT = 4
_MOST_ALTERNATIVES = 1000
# False and true count as 0 and 1.
_TRUTH_CUTS = (math.nextafter(0, -1), 0.0, math.nextafter(1, 0), 1.0)


class Rejected(Exception):
    """Why a proof does not hold."""


def as_set(flags: Any) -> int:
    """The flagged cells as a set."""
    return int.from_bytes(np.packbits(np.asarray(flags, bool), bitorder="little").tobytes(), "little")


def _intersection(first: Box, second: Box) -> Box | None:
    """None if it is empty."""
    box = dict(first)
    for key, cells in second.items():
        box[key] = cells & first.get(key, cells)
    return box if all(box.values()) else None


def _intersections(first: list[Box], second: list[Box]) -> list[Box]:
    boxes = (_intersection(one, other) for one in first for other in second)
    return [box for box in boxes if box is not None]


class AxisCells:
    """An axis's cells: first the plain numbers in order, then the special: listed values, zeros, missing."""

    def __init__(self, axis: Axis, mentioned: Sequence[float]) -> None:
        self.axis = axis
        self.plain = np.zeros(0)
        self.zeros = np.zeros(0)
        if axis.values is not None:
            self.values = axis.values
        else:
            cuts = [number for number in (*mentioned, *(axis.zero or ())) if math.isfinite(number)]
            if axis.is_whole:
                cuts = [math.floor(cut) for cut in cuts]
            tops = np.array(sorted({cut for cut in cuts if axis.low <= cut < axis.high} | {axis.high}), float)
            is_zero = np.array([axis.zero is not None and axis.zero[0] < top <= axis.zero[1] for top in tops])
            self.plain = tops[~is_zero]
            self.zeros = tops[is_zero]
            missing = [None] if axis.may_be_missing else []
            self.values = pl.Series([*self.plain, *self.zeros, *missing], dtype=pl.Float64)
        self.everything = (1 << len(self.values)) - 1

    def up_to(self, number: float, special: int) -> int:
        """The plain cells up to the number, and these special cells."""
        plain_count = int(np.searchsorted(self.plain, number, side="right"))
        return ((1 << plain_count) - 1) | (special << len(self.plain))

    def flags(self, cells: int) -> Flags:
        """For each cell, whether the set has it."""
        packed = np.frombuffer(
            (cells & self.everything).to_bytes(len(self.values) // 8 + 1, "little"), np.uint8
        )
        return np.unpackbits(packed, bitorder="little")[: len(self.values)] > 0

    def ranks(self, cells: int) -> tuple[float, float]:
        """Numbers that put the least and the greatest of these cells in order. Missing has no place in it."""
        numbers = self.values.cast(pl.Float64).to_numpy()[self.flags(cells)]
        numbers = numbers[~np.isnan(numbers)]
        return float(numbers.min(initial=math.inf)), float(numbers.max(initial=-math.inf))

    def can_test(self, formula: sx.Expr) -> bool:
        """Whether a formula about this column alone has one answer on each cell."""
        if any(isinstance(node, sx.Output | sx.DependsOn) for node in sx.walk(formula)):
            return False
        computes = any(
            isinstance(node, sx.Arithmetic | sx.Call) and not sx.is_call(node, "missing", "default")
            for node in sx.walk(formula)
        )
        return self.axis.values is not None or not computes

    def where(self, formula: sx.Expr, truth: bool) -> int:
        """The cells that hold a value for which such a formula has this truth."""
        values = self.values
        cells = np.arange(len(values))
        if self.axis.values is None:
            # The formula may change its answer within a cell, so it is asked on finer ones.
            tops = np.concatenate([self.plain, self.zeros])
            values = AxisCells(self.axis, [*tops, *_with_floats_below(sx.walk(formula)), *_TRUTH_CUTS]).values
            # As NaN, a missing value sorts last.
            order = np.argsort(self.values.to_numpy())
            cells = order[np.searchsorted(self.values.to_numpy()[order], values.to_numpy())]
        table = Table(TableSource(pl.DataFrame({self.axis.name: values})))
        has_truth = (table.evaluate(formula).cast(pl.Boolean) == truth).fill_null(False).to_numpy()
        return as_set(np.bincount(cells[has_truth], minlength=len(self.values)))


@dataclass(eq=False, slots=True)
class ProofNode:
    """A node of a proof's split tree. It differs from its parent on the keys `narrowed`."""

    box: Box
    parent: ProofNode | None
    narrowed: Sequence[Key]
    # For each sum that has been asked about here, its rows that meet the box.
    rows: dict[object, Indices] = field(default_factory=dict)

    def half(self, key: Key, cells: int) -> ProofNode:
        """The child that has only these cells on one key."""
        return ProofNode(box={**self.box, key: cells}, parent=self, narrowed=(key,))


def numbers_mentioned(model: Form, obligations: Sequence[Obligation]) -> dict[str, list[float]]:
    """By column: the model's cuts, and each constant that it is tested against with the float below it."""
    mentioned = {axis.name: model.cuts_on(index).tolist() for index, axis in enumerate(model.axes)}
    for formula in dict.fromkeys(formula for each in obligations for formula, _ in each.formulas):
        for test in sx.walk(formula):
            if len(columns := sx.columns_read(test)) == 1:
                mentioned[columns[0]] += _with_floats_below(sx.children(test))
        for name in _meeting_truths(formula):
            mentioned[name] += _TRUTH_CUTS
    return mentioned


def _with_floats_below(nodes: Iterable[sx.Node]) -> list[float]:
    """The numbers among the nodes, and the float below each."""
    numbers = [float(node.value) for node in nodes if isinstance(node, sx.Number)]
    return [*numbers, *(math.nextafter(number, -math.inf) for number in numbers)]


def _meeting_truths(node: sx.Node) -> list[str]:
    """The columns that stand for a truth value, or are compared with one."""
    if isinstance(node, sx.Column):
        return [node.name]
    if sx.is_call(node, "missing"):
        return []
    if isinstance(node, sx.Compare | sx.InSet):
        _, *parts = sx.walk(node)
        truths = (sx.Boolean, sx.Compare, sx.InSet, *sx.CONNECTIVES)
        if not any(isinstance(part, truths) or sx.is_call(part, "missing") for part in parts):
            return []
    return [name for child in sx.children(node) for name in _meeting_truths(child)]


@contextmanager
def rejecting_malformed() -> Iterator[None]:
    """Turns what reading a malformed proof raises into `Rejected`."""
    try:
        yield
    except (LookupError, TypeError, ValueError, OverflowError) as failure:
        cause = f"it lacks {failure}" if isinstance(failure, KeyError) else failure
        raise Rejected(f"it is not well formed: {cause}") from None


class Premises:
    """What the two inputs of an obligation meet, in terms of the cells of each axis."""

    def __init__(
        self, axes: Sequence[Axis], mentioned: Mapping[str, Sequence[float]], changed: Sequence[str]
    ) -> None:
        self._changed = changed
        self._cells = {axis.name: AxisCells(axis, mentioned[axis.name]) for axis in axes}
        self._alternatives = cache(self._find_alternatives)

    def _root_and_unions(self, obligation: Obligation) -> tuple[Box | None, list[list[Box]]]:
        """A box that holds every pair, or None if there is none; and for each formula, boxes that do."""
        unions = [self._alternatives(formula, True, side) for formula, side in obligation.formulas]
        root: Box | None = None if [] in unions else {}
        for boxes in unions:
            if root is not None and len(boxes) == 1:
                root = _intersection(root, boxes[0])
        return root, unions

    def _key(self, name: str, side: int) -> Key:
        return name, int(bool(side) and name in self._changed)

    def _find_alternatives(self, formula: sx.Expr, truth: bool, side: int) -> list[Box]:
        """Boxes that hold every input for which the formula has this truth."""
        columns = sx.columns_read(formula)
        if len(columns) == 1 and self._cells[columns[0]].can_test(formula):
            cells = self._cells[columns[0]].where(formula, truth)
            return [{self._key(columns[0], side): cells}] if cells else []
        match formula:
            case sx.Boolean(value):
                return [{}] if value == truth else []
            case sx.Not(operand):
                return self._alternatives(operand, not truth, side)
            case sx.Implies(body, head):
                return self._alternatives(sx.Or((sx.Not(body), head)), truth, side)
            case sx.And(operands) | sx.Or(operands) if isinstance(formula, sx.Or) == truth:
                return [box for operand in operands for box in self._alternatives(operand, truth, side)]
            case sx.And(operands) | sx.Or(operands):
                boxes: list[Box] = [{}]
                for operand in operands:
                    others = self._alternatives(operand, truth, side)
                    # Passing over an operand only leaves more inputs to be proved.
                    if len(boxes) * len(others) <= _MOST_ALTERNATIVES:
                        boxes = _intersections(boxes, others)
                return boxes
        return [{}]


class SplitTreeChecker(Premises, ABC):
    """Walks a proof's split tree. What closes a box depends on the kind of model."""

    @abstractmethod
    def _is_bounded(self, reason: int, region: ProofNode, obligation: Obligation) -> bool:
        """Whether the sum of input 0 or of input 1, or their difference, rules the region out."""

    def check(self, obligation: Obligation, tree: Any) -> None:
        """Raise `Rejected` unless the split tree shows the obligation."""
        with rejecting_malformed():
            root, unions = self._root_and_unions(obligation)
            if root is not None:
                self._check_tree(tree, root, unions, obligation)

    def _check_tree(self, tree: Any, root: Box, unions: list[list[Box]], obligation: Obligation) -> None:
        splits = [
            (self._key(name, side), self._cells[name].up_to(float(top), int(special, 16)))
            for name, side, top, special in tree["splits"]
        ]
        pending = [ProofNode(box=root, parent=None, narrowed=list(root))]
        for step in tree["steps"]:
            region = pending.pop()
            if type(step) is not int or step < 0:
                raise Rejected(f"{step!r} is no step")
            if step >= FIRST_SPLIT:
                number, is_right_first = divmod(step - FIRST_SPLIT, 2)
                key, left_cells = splits[number]
                cells = self._cells_on(region, key)
                left = region.half(key, cells & left_cells)
                right = region.half(key, cells & ~left_cells)
                pending += [left, right] if is_right_first else [right, left]
            elif all(region.box.values()) and not self._is_closed(step, region, unions, obligation):
                raise Rejected("a bound that it names does not hold")
        if pending:
            raise Rejected("it leaves some inputs out")

    def _is_closed(
        self, reason: int, region: ProofNode, unions: list[list[Box]], obligation: Obligation
    ) -> bool:
        """Whether the step `reason` shows that the region holds no counterexample."""
        if reason != PREMISE:
            return self._is_bounded(reason, region, obligation)
        if any(all(_intersection(region.box, box) is None for box in boxes) for boxes in unions):
            return True
        if obligation.lower is None:
            return False
        (name,) = obligation.changed
        lesser, greater = (self._cells_on(region, (name, side ^ obligation.lower)) for side in (0, 1))
        return self._cells[name].ranks(lesser)[0] > self._cells[name].ranks(greater)[1]

    def _cells_on(self, region: ProofNode, key: Key) -> int:
        return region.box.get(key, self._cells[key[0]].everything)
