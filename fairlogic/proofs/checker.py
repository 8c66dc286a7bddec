"""Accepts a proof only if every box of its split tree is closed by the bound that it names, in integers.

Each axis is cut at every number that the model or the obligation mentions, and each cell is stood for by
its highest value. A set of cells is an integer with a bit for each. A split only ever divides such a set,
so nothing that a proof says can make this checker skip an input.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.predictors.ensembles.neutral import Axis, Ensemble, Obligation
from fairlogic.runtime.arrays import Flags, Indices

# A box names the cells that it has on each (column, input) that it narrows. Unchanged columns are input 0's.
Key = tuple[str, int]
Box = dict[Key, int]

# Steps 0 and 1 close a box by that input's sum, 2 by the differences, and 3 by a premise.
# Split n is step 4 + 2n, or 5 + 2n if its right half comes first.
_DIFFERENCES = 2
_PREMISE = 3
_FIRST_SPLIT = 4
_MOST_ALTERNATIVES = 1000
_MOST_PAIRS = 30_000_000


class Rejected(Exception):
    """Why a proof does not hold."""


def _as_set(flags: Any) -> int:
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


class _Cells:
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

    def sent_left(self, model: Ensemble, node: int) -> int:
        """The cells that a split on this axis sends left."""
        if self.axis.values is not None:
            return _as_set(model.members[node])
        if model.zero_is_missing[node]:
            zeros = [model.missing_left[node]] * len(self.zeros)
        else:
            zeros = [top <= model.cut[node] for top in self.zeros]
        return self.up_to(model.cut[node], _as_set([*zeros, model.missing_left[node]]))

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
        """The cells on which such a formula has this truth."""
        table = Table(TableSource(pl.DataFrame({self.axis.name: self.values})))
        answers = table.evaluate(formula).cast(pl.Boolean)
        return _as_set((answers == truth).fill_null(False).to_numpy())


class _Sets(NamedTuple):
    """A set of cells for each row: row r has `distinct[which[r]]`."""

    distinct: list[int]
    which: Indices

    def at(self, rows: Indices) -> _Sets:
        return _Sets(distinct=self.distinct, which=self.which[rows])

    def shared_by(self, first: Indices, second: Indices) -> _Sets:
        """For each pair of rows, the cells that both have."""
        count = len(self.distinct)
        pairs, which = np.unique(self.which[first] * count + self.which[second], return_inverse=True)
        distinct = [self.distinct[pair // count] & self.distinct[pair % count] for pair in pairs.tolist()]
        return _Sets(distinct=distinct, which=which)


class _Sum:
    """Rows, each a box with a value, in groups of which an input lies in one row each.

    In a region, the sum is at most `base` plus the highest value of each group that meets it.
    """

    def __init__(self, groups: Indices, values: Indices, sets: Mapping[Key, _Sets], base: int) -> None:
        order = np.lexsort((-values, groups))
        self.groups = groups[order]
        self.values = values[order]
        self.sets = {key: row_sets.at(order) for key, row_sets in sets.items()}
        self.base = base
        self.group_count = len(np.unique(groups))
        self._meeting = cache(self._find_meeting)

    def _find_meeting(self, key: Key, cells: int) -> Flags:
        return np.array([bool(row_cells & cells) for row_cells in self.sets[key].distinct])

    def narrowed(self, rows: Indices, key: Key, cells: int) -> Indices:
        """Those of the rows that have any of these cells."""
        if key not in self.sets:
            return rows
        return rows[self._meeting(key, cells)[self.sets[key].which[rows]]]

    def highest(self, rows: Indices) -> Indices | None:
        """Each group's highest value among the rows. None if some group has no row left."""
        groups = self.groups[rows]
        first_of_group = rows[:1].tolist() + rows[1:][groups[1:] != groups[:-1]].tolist()
        if len(first_of_group) != self.group_count:
            return None
        return np.asarray(self.values[first_of_group])


@dataclass(eq=False, slots=True)
class _Region:
    """A node of a proof's split tree. It differs from its parent on the keys `narrowed`."""

    box: Box
    parent: _Region | None
    narrowed: Sequence[Key]
    # For each sum that has been asked about here, its rows that meet the box.
    rows: dict[int, Indices] = field(default_factory=dict)

    def half(self, key: Key, cells: int) -> _Region:
        return _Region(box={**self.box, key: cells}, parent=self, narrowed=(key,))

    def rows_of(self, reason: int, total: _Sum) -> Indices:
        """The sum's rows that meet the box, worked out from the nearest ancestor that knows its own."""
        path = []
        ancestor: _Region | None = self
        while ancestor is not None and reason not in ancestor.rows:
            path.append(ancestor)
            ancestor = ancestor.parent
        rows = np.arange(len(total.values)) if ancestor is None else ancestor.rows[reason]
        for region in reversed(path):
            for key in region.narrowed:
                rows = total.narrowed(rows, key, region.box[key])
            region.rows[reason] = rows
        return rows


def _numbers_mentioned(model: Ensemble, obligations: Sequence[Obligation]) -> dict[str, list[float]]:
    """By column: the model's cuts, and each constant that it is tested against with the float below it."""
    mentioned = {axis.name: model.cut[model.axis == index].tolist() for index, axis in enumerate(model.axes)}
    formulas = [formula for each in obligations for formula in (each.premise, *each.assumptions)]
    for formula in formulas:
        for test in sx.walk(formula):
            columns = sx.columns_read(test)
            if len(columns) != 1:
                continue
            for child in sx.children(test):
                if isinstance(child, sx.Number):
                    number = float(child.value)
                    mentioned[columns[0]] += [number, math.nextafter(number, -math.inf)]
    return mentioned


class Checker:
    """Checks proofs about one model, for obligations that differ only in their premise."""

    def __init__(self, model: Ensemble, obligations: Sequence[Obligation]) -> None:
        self._model = model
        self._changed = obligations[0].changed
        mentioned = _numbers_mentioned(model, obligations)
        self._cells = {axis.name: _Cells(axis, mentioned[axis.name]) for axis in model.axes}
        # As large as it can be without any sum overflowing.
        largest_sum = (
            len(model.roots) * float(np.abs(model.value).max() + model.slack.max()) + model.error + 1
        )
        self._scale = 2.0 ** (60 - math.frexp(largest_sum)[1])
        # By leaf that some input reaches: its tree, its node, and its cells on the columns of its path.
        trees = []
        nodes = []
        self._leaf_boxes: list[dict[str, int]] = []
        for tree, root in enumerate(model.roots.tolist()):
            for node, box in self._leaves_of(root):
                trees.append(tree)
                nodes.append(node)
                self._leaf_boxes.append(box)
        self._trees = np.array(trees)
        self._nodes = np.array(nodes)

    def check(self, obligation: Obligation, proof: Any) -> None:
        """Raise `Rejected` unless the proof shows the obligation."""
        inputs = [0, 1] if obligation.forbidden is None else [1 - obligation.forbidden]
        # A premise about a changed column may hold of either input alone, so each needs a tree.
        reads_changed = bool(set(self._changed) & set(sx.columns_read(obligation.premise)))
        premise_sides = inputs if reads_changed else inputs[:1]
        try:
            for premise_side, tree in zip(premise_sides, proof["trees"], strict=True):
                formulas = [(conjunct, premise_side) for conjunct in sx.conjuncts(obligation.premise)]
                formulas += [(formula, side) for formula in obligation.assumptions for side in inputs]
                premises = [self._alternatives(formula, True, side) for formula, side in formulas]
                self._check_tree(tree, premises, inputs)
        except (LookupError, TypeError, ValueError, OverflowError) as failure:
            raise Rejected(f"it is not well formed: {failure!r}") from None

    def _check_tree(self, tree: Any, premises: list[list[Box]], inputs: list[int]) -> None:
        root: Box | None = {}
        for boxes in premises:
            if root is not None and len(boxes) == 1:
                root = _intersection(root, boxes[0])
        if root is None or [] in premises:
            return  # no input meets the premises
        splits = [
            (self._key(name, side), self._cells[name].up_to(float(top), int(special, 16)))
            for name, side, top, special in tree["splits"]
        ]
        pending = [_Region(box=root, parent=None, narrowed=list(root))]
        for step in tree["steps"]:
            region = pending.pop()
            if type(step) is not int or step < 0:
                raise Rejected(f"{step!r} is no step")
            if step >= _FIRST_SPLIT:
                number, is_right_first = divmod(step - _FIRST_SPLIT, 2)
                key, left_cells = splits[number]
                cells = region.box.get(key, self._cells[key[0]].everything)
                left = region.half(key, cells & left_cells)
                right = region.half(key, cells & ~left_cells)
                pending += [left, right] if is_right_first else [right, left]
            elif all(region.box.values()) and not self._is_closed(step, region, premises, inputs):
                raise Rejected("a bound that it names does not hold")
        if pending:
            raise Rejected("it leaves some inputs out")

    def _is_closed(self, reason: int, region: _Region, premises: list[list[Box]], inputs: list[int]) -> bool:
        """Whether the step `reason` shows that the region holds no counterexample."""
        if reason == _PREMISE:
            return any(all(_intersection(region.box, box) is None for box in boxes) for boxes in premises)
        if len(inputs) == 1 and reason not in inputs:
            return False
        total = self._differences if reason == _DIFFERENCES else self._sums[reason]
        highest = total.highest(region.rows_of(reason, total))
        if highest is None or int(highest.sum()) + total.base <= 0:
            return True
        # The model is monotone in each leaf, so if no tree favours input 0, rounding cannot either.
        return reason == _DIFFERENCES and int(highest.max()) <= 0

    def _key(self, name: str, side: int) -> Key:
        return name, int(bool(side) and name in self._changed)

    def _alternatives(self, formula: sx.Expr, truth: bool, side: int) -> list[Box]:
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

    def _leaves_of(self, root: int) -> Iterator[tuple[int, dict[str, int]]]:
        model = self._model
        pending: list[tuple[int, dict[str, int]]] = [(root, {})]
        while pending:
            node, box = pending.pop()
            if model.axis[node] < 0:
                yield node, box
                continue
            name = model.axes[model.axis[node]].name
            cells = box.get(name, self._cells[name].everything)
            left = self._cells[name].sent_left(model, node)
            for child, half in ((model.left[node], cells & left), (model.right[node], cells & ~left)):
                if half:
                    pending.append((int(child), {**box, name: half}))

    def _rounded_up(self, values: Any) -> Indices:
        """The values as scaled integers. Scaling is exact, since it is by a power of two."""
        return np.asarray(np.ceil(values * self._scale), np.int64)

    @cached_property
    def _leaf_sets(self) -> dict[str, _Sets]:
        """For each column, the cells that each leaf has on it."""
        leaf_sets = {}
        for name, cells in self._cells.items():
            numbers: dict[int, int] = {}
            which = [
                numbers.setdefault(box.get(name, cells.everything), len(numbers)) for box in self._leaf_boxes
            ]
            leaf_sets[name] = _Sets(distinct=list(numbers), which=np.array(which))
        return leaf_sets

    @cached_property
    def _sums(self) -> list[_Sum]:
        """Input 0 has the second class only if its sum is above 0; input 1 the first only if its is not."""
        value = self._model.value[self._nodes]
        slack = self._rounded_up(self._model.slack[self._nodes])
        sums = []
        for side, sign in enumerate((1, -1)):
            sets = {self._key(name, side): leaf_sets for name, leaf_sets in self._leaf_sets.items()}
            # Input 1 starts from 1, which makes a tie count.
            sums.append(_Sum(self._trees, self._rounded_up(sign * value) + slack, sets, base=side))
        return sums

    @cached_property
    def _differences(self) -> _Sum:
        """Input 0's leaf less input 1's, for each pair of leaves that they can reach together."""
        model = self._model
        first, second = self._leaf_pairs()
        sets: dict[Key, _Sets] = {}
        for name, leaf_sets in self._leaf_sets.items():
            if name in self._changed:
                sets[name, 0] = leaf_sets.at(first)
                sets[name, 1] = leaf_sets.at(second)
            else:
                sets[name, 0] = leaf_sets.shared_by(first, second)
        first_nodes = self._nodes[first]
        second_nodes = self._nodes[second]
        values = self._rounded_up(model.value[first_nodes]) + self._rounded_up(-model.value[second_nodes])
        if model.error > 0:
            values += 1
        values[model.likeness[first_nodes] == model.likeness[second_nodes]] = 0
        return _Sum(self._trees[first], values, sets, base=int(self._rounded_up(2 * model.error)))

    def _leaf_pairs(self) -> Indices:
        """In two rows, the pairs of leaves of one tree that share cells on every unchanged column."""
        reads_changed = np.array([any(name in box for name in self._changed) for box in self._leaf_boxes])
        unchanged = [leaf_sets for name, leaf_sets in self._leaf_sets.items() if name not in self._changed]
        pairs = []
        pair_count = 0
        for tree in range(len(self._model.roots)):
            leaves = np.flatnonzero(reads_changed & (self._trees == tree))
            if len(leaves) ** 2 + pair_count > _MOST_PAIRS:
                raise Rejected("it compares more leaves than can be checked")
            agree = np.ones((len(leaves), len(leaves)), bool)
            for distinct, which in unchanged:
                used, place = np.unique(which[leaves], return_inverse=True)
                cells = np.array([distinct[number] for number in used], object)
                agree &= (cells[:, None] & cells).astype(bool)[place[:, None], place]
            pairs.append(leaves[np.array(np.nonzero(agree))])
            pair_count += pairs[-1].shape[1]
        # A leaf whose path reads no changed column is paired only with itself.
        pairs.append(np.tile(np.flatnonzero(~reads_changed), (2, 1)))
        return np.hstack(pairs)
