"""Checks proofs about a tree ensemble, in integers that are rounded outward."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from fairlogic.forms.base import Obligation
from fairlogic.forms.ensembles import Ensemble
from fairlogic.proofs.split_trees import (
    DIFFERENCES,
    AxisCells,
    Key,
    ProofNode,
    Rejected,
    SplitTreeChecker,
    as_set,
    numbers_mentioned,
)
from fairlogic.runtime.arrays import Flags, Indices

_MOST_PAIRS = 30_000_000
# More than any library's tanh is off by.
_TANH_ERROR = 1e-14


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

    In a region, the sum is at most that of the highest value of each group that meets it.
    """

    def __init__(self, groups: Indices, values: Indices, sets: Mapping[Key, _Sets]) -> None:
        order = np.lexsort((-values, groups))
        self.groups = groups[order]
        self.values = values[order]
        self.sets = {key: row_sets.at(order) for key, row_sets in sets.items()}
        self.group_count = len(np.unique(groups))
        self._meeting = cache(self._find_meeting)

    def _find_meeting(self, key: Key, cells: int) -> Flags:
        return np.array([bool(row_cells & cells) for row_cells in self.sets[key].distinct])

    def narrowed(self, rows: Indices, key: Key, cells: int) -> Indices:
        """Those of the rows that have any of these cells."""
        if key not in self.sets:
            return rows
        # These methods are several times as fast as indexing.
        return rows.compress(self._meeting(key, cells).take(self.sets[key].which.take(rows)))

    def highest(self, rows: Indices) -> Indices | None:
        """Each group's highest value among the rows. None if some group has no row left."""
        groups = self.groups.take(rows)
        is_first = np.ones(len(rows), bool)
        np.not_equal(groups[1:], groups[:-1], out=is_first[1:])
        highest: Indices = self.values.take(rows.compress(is_first))
        return highest if len(highest) == self.group_count else None

    def rows_in(self, region: ProofNode) -> Indices:
        """The rows that meet a region, worked out from the nearest ancestor that knows its own."""
        path = []
        ancestor: ProofNode | None = region
        while ancestor is not None and self not in ancestor.rows:
            path.append(ancestor)
            ancestor = ancestor.parent
        rows = np.arange(len(self.values)) if ancestor is None else ancestor.rows[self]
        for step in reversed(path):
            for key in step.narrowed:
                rows = self.narrowed(rows, key, step.box[key])
            step.rows[self] = rows
        return rows


def _sent_left(cells: AxisCells, model: Ensemble, node: int) -> int:
    """The cells that a split on their axis sends left."""
    if cells.axis.values is not None:
        return as_set(model.members[node])
    if model.zero_is_missing[node]:
        zeros = [model.zero_left[node]] * len(cells.zeros)
    else:
        zeros = [top <= model.cut[node] for top in cells.zeros]
    return cells.up_to(model.cut[node], as_set([*zeros, model.missing_left[node]]))


class EnsembleChecker:
    """Checks proofs about one model."""

    def __init__(self, model: Ensemble) -> None:
        self._model = model
        self._on_own_cuts = cache(lambda changed: _OnCells(model, numbers_mentioned(model, []), changed))

    def check(self, obligation: Obligation, tree: Any) -> None:
        """Raise `Rejected` unless the split tree shows the obligation."""
        # Laying out the leaves is slow, and the cells of the model's own cuts serve for most proofs.
        try:
            self._on_own_cuts(obligation.changed).check(obligation, tree)
        except Rejected:
            mentioned = numbers_mentioned(self._model, [obligation])
            _OnCells(self._model, mentioned, obligation.changed).check(obligation, tree)


class _OnCells(SplitTreeChecker):
    def __init__(
        self, model: Ensemble, mentioned: Mapping[str, Sequence[float]], changed: Sequence[str]
    ) -> None:
        super().__init__(model.axes, mentioned, changed)
        self._model = model
        # As large as it can be without any sum overflowing.
        largest_sum = (
            len(model.roots) * float(np.abs(model.value).max() + model.slack.max()) + model.error + 1
        )
        self._scale = 2.0 ** (60 - math.frexp(largest_sum)[1])
        self._sum = cache(self._signed_sum)
        self._differences = cache(self._paired_sum)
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

    def _is_bounded(self, reason: int, region: ProofNode, obligation: Obligation) -> bool:
        # A whole number is compared with a real exactly, and scaling by a power of two is exact too.
        if reason == DIFFERENCES:
            return self._is_within_gap(region, obligation)
        above, up_to = obligation.windows[reason]
        return (above > -math.inf and self._most(region, reason, 1) <= above * self._scale) or (
            up_to < math.inf and -self._most(region, reason, -1) > up_to * self._scale
        )

    def _most(self, region: ProofNode, side: int, sign: int) -> float:
        """The most that an input's sum, or its negation, can be in the region."""
        total = self._sum(side, sign)
        highest = total.highest(total.rows_in(region))
        if highest is None:
            return -math.inf
        bound, saturated = self._by_model(highest)
        for within_model, limit in zip(saturated, self._model.limits * self._scale, strict=True):
            bound += math.ceil(limit * (math.tanh(within_model / limit) + _TANH_ERROR))
        return bound

    def _is_within_gap(self, region: ProofNode, obligation: Obligation) -> bool:
        total = self._differences(obligation.lower)
        highest = total.highest(total.rows_in(region))
        # The model is monotone in each leaf, so if no tree favours input 0, rounding cannot either.
        if highest is None or (obligation.gap >= 0 and int(highest.max()) <= 0):
            return True
        bound, saturated = self._by_model(highest)
        # tanh never falls, and never rises faster than its argument.
        bound += sum(max(within_model, 0) for within_model in saturated)
        return bound + math.ceil(2 * self._model.error * self._scale) <= obligation.gap * self._scale

    def _by_model(self, by_tree: Indices) -> tuple[int, list[int]]:
        """The total of the trees that are simply added, and that of each saturated model."""
        if not len(self._model.limits):
            return int(by_tree.sum()), []
        plain, *saturated = (int(own.sum()) for own in np.split(by_tree, self._model.saturated_from))
        return plain, saturated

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
            left = _sent_left(self._cells[name], model, node)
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

    def _signed_sum(self, side: int, sign: int) -> _Sum:
        """An input's leaves or their negations, each with its slack."""
        values = self._rounded_up(sign * self._model.value[self._nodes])
        values += self._rounded_up(self._model.slack[self._nodes])
        sets = {self._key(name, side): leaf_sets for name, leaf_sets in self._leaf_sets.items()}
        return _Sum(self._trees, values, sets)

    def _paired_sum(self, lower: int | None) -> _Sum:
        """Input 0's leaf less input 1's, for each pair of leaves that they can reach together."""
        model = self._model
        pairs = self._leaf_pairs()
        if lower is not None:
            (name,) = self._changed
            distinct, which = self._leaf_sets[name]
            least, greatest = np.array(list(map(self._cells[name].ranks, distinct)))[which].T
            pairs = pairs[:, least[pairs[lower]] <= greatest[pairs[1 - lower]]]
        first, second = pairs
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
        return _Sum(self._trees[first], values, sets)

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
