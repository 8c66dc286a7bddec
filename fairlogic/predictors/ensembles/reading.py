"""A tree model as a neutral ensemble. Each split is carried back through the pipeline to its column."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.table import Table
from fairlogic.predictors.ensembles.features import Preparation
from fairlogic.predictors.ensembles.libraries import read_trees
from fairlogic.predictors.ensembles.neutral import Axis, Ensemble, Unreadable
from fairlogic.predictors.ensembles.pipelines import Feature
from fairlogic.predictors.ensembles.trees import Trees
from fairlogic.predictors.under_test import ModelUnderTest
from fairlogic.runtime.arrays import Flags, Floats, Indices

# Given the categories that the model knows for some columns, the axes; those columns must get listed values.
AxesFor = Callable[[Mapping[str, Sequence[Any]]], Sequence[Axis]]
_LARGEST = 1e300
# Cuts beyond this are not tried, as no library takes every such number.
LARGEST_TRIED = 1e30
_CELLS_AT_ONCE = 4_000_000


def read_ensemble(model: ModelUnderTest, table: Table, axes_for: AxesFor) -> Ensemble:
    """The trees of a model that takes made-up rows, over its inputs.

    `table` has the real rows. Raises `Unreadable`.
    """
    steps, trees = read_trees(model.predictor)
    if model.predictor.takes == "texts":
        raise Unreadable("a model that reads raw text")
    if model.fixed:
        raise Unreadable("a model of which some inputs are held fixed")
    caller = model.caller
    preparation = Preparation(caller, steps, trees, table.sliced(0, 10))
    nodes = _Nodes(trees, preparation.is_sparse)
    if trees.rounds_whole_numbers and preparation.is_whole_array and np.abs(nodes.threshold).max() >= 2**24:
        raise Unreadable("LightGBM on an array of whole numbers that are too large for 32 bits")
    for index in nodes.features_read:
        if (column := caller.view.column(preparation.features[index].column)).is_ambiguous:
            raise Unreadable(f"a model that gets one value of `{column.name}` in several spellings")
    known = _known_categories(preparation, nodes)
    axes = axes_for({name: caller.view.column(name).as_tidy(values) for name, values in known.items()})
    splits = _Splits(nodes, preparation, axes)
    splits.confirm_cuts()
    return _with_leaves(splits, nodes, trees)


class _Nodes:
    """All the trees' nodes, numbered through."""

    def __init__(self, model: Trees, is_sparse: bool) -> None:
        trees = model.trees
        sizes = [len(tree.feature) for tree in trees]
        self.roots = np.cumsum([0, *sizes])[:-1]
        shift = np.repeat(self.roots, sizes)
        self.left = np.concatenate([tree.left for tree in trees]).astype(np.int64) + shift
        self.right = np.concatenate([tree.right for tree in trees]).astype(np.int64) + shift
        self.feature = np.concatenate([tree.feature for tree in trees])
        self.threshold = np.concatenate([tree.threshold for tree in trees])
        self.missing_left = np.concatenate([tree.missing_left for tree in trees])
        self.value = np.concatenate([tree.value for tree in trees])
        self.zero_is_missing = np.full(len(self.feature), is_sparse and model.sparse_zero_is_missing)
        self.categories: dict[int, Sequence[int]] = {}
        for root, tree in zip(self.roots.tolist(), trees, strict=True):
            self.categories |= {root + node: listed for node, listed in tree.categories.items()}
            if tree.zero_is_missing is not None:
                self.zero_is_missing[root : root + len(tree.feature)] |= tree.zero_is_missing
        self.features_read: list[int] = np.unique(self.feature[self.feature >= 0]).tolist()
        self.cast = model.cast
        # A sparse matrix leaves out only true zeros, before any cast.
        self.zero_cast: Callable[[Floats], Floats] = (
            np.asarray if model.sparse_zero_is_missing else model.cast
        )

    def goes_left(self, splits: Indices, values: Floats) -> Flags:
        """For each of these splits, which values of its feature it sends left."""
        cast = self.cast(values)
        is_missing = np.isnan(cast) | (self.zero_is_missing[splits, None] & (self.zero_cast(values) == 0))
        is_left = cast <= self.threshold[splits, None]
        for row, node in enumerate(splits.tolist() if self.categories else ()):
            if node in self.categories:
                is_left[row] = np.isin(np.trunc(cast), self.categories[node])
        return np.asarray(np.where(is_missing, self.missing_left[splits, None], is_left))


def _known_categories(preparation: Preparation, nodes: _Nodes) -> dict[str, list[Any]]:
    """The columns that are encoded or split as categories, each with the values that the model knows."""
    features = preparation.features
    known: dict[str, list[Any]] = {}
    for node, listed in nodes.categories.items():
        if (index := int(nodes.feature[node])) not in preparation.coded:
            known.setdefault(features[index].column, []).extend(listed if features[index].is_raw else ())
    for index, feature in enumerate(features):
        if feature.categories is not None or index in preparation.coded:
            values = preparation.coded.get(index, ()) if feature.is_raw else feature.categories
            known.setdefault(feature.column, []).extend(values or ())
    return known


class _Splits:
    """Each split as a test of its column. Arrays are by node, as in `Ensemble`."""

    def __init__(self, nodes: _Nodes, preparation: Preparation, axes: Sequence[Axis]) -> None:
        self._nodes = nodes
        self._preparation = preparation
        count = len(nodes.feature)
        self.axes = list(axes)
        self.axis = np.full(count, -1)
        self.cut = np.zeros(count)
        self.missing_left = nodes.missing_left.copy()
        self.zero_is_missing = np.zeros(count, bool)
        self.members: dict[int, Flags] = {}
        # For each column with a range: its distinct cuts, each with its feature and its threshold.
        self._cuts: dict[str, list[tuple[Floats, Indices, Floats]]] = {}
        listed = preparation.features_of(self._every_listed_value())
        positions = {axis.name: position for position, axis in enumerate(axes)}
        for index in nodes.features_read:
            splits = np.flatnonzero(nodes.feature == index)
            position = positions[preparation.features[index].column]
            self.axis[splits] = position
            if (values := axes[position].values) is not None:
                goes_left = nodes.goes_left(splits, listed[: len(values), index])
                self.members |= dict(zip(splits.tolist(), goes_left, strict=True))
            else:
                self._carry_back(splits, index, position, if_missing=listed[-1:, index])

    def _every_listed_value(self) -> pl.DataFrame:
        """Row r has each listed column's value number r. In the last row, all that may be missing is."""
        rows = np.arange(
            1 + max((len(axis.values) for axis in self.axes if axis.values is not None), default=1)
        )
        columns = {}
        for axis in self.axes:
            if axis.values is not None:
                columns[axis.name] = axis.values.gather(rows % len(axis.values))
            else:
                numbers = pl.Series(np.full(len(rows), np.clip(0.0, axis.low, axis.high)))
                columns[axis.name] = numbers.scatter(len(rows) - 1, None) if axis.may_be_missing else numbers
        return pl.DataFrame(columns)

    def _carry_back(self, splits: Indices, index: int, position: int, if_missing: Floats) -> None:
        """Turn the splits of a feature into cuts of its column's range."""
        nodes = self._nodes
        feature = self._preparation.features[index]
        axis = self.axes[position]
        thresholds, which = np.unique(nodes.threshold[splits], return_inverse=True)
        cuts = _last_at_most(feature, nodes.cast, thresholds)
        self.cut[splits] = cuts[which]
        self._cuts.setdefault(axis.name, []).append((cuts, np.full(len(cuts), index), thresholds))
        if axis.may_be_missing:
            self.missing_left[splits] = nodes.goes_left(splits, if_missing)[:, 0]
        zero_splits = splits[nodes.zero_is_missing[splits]]
        if not len(zero_splits):
            return
        below_zero, zero = _last_at_most(feature, nodes.zero_cast, np.array([-5e-324, 0.0]))
        if below_zero == zero:
            return
        is_rerouted = (self.missing_left != nodes.missing_left)[zero_splits].any()
        if is_rerouted or axis.zero not in (None, (below_zero, zero)):
            raise Unreadable(f"a pipeline that imputes or copies `{axis.name}` where zeros are missing")
        self.axes[position] = replace(axis, zero=(below_zero, zero))
        self.zero_is_missing[zero_splits] = True

    def confirm_cuts(self) -> None:
        """Have the whole pipeline confirm that each cut goes left, and that the next number goes right."""
        trials = {}
        for name, parts in self._cuts.items():
            cuts, features, thresholds = map(np.concatenate, zip(*parts, strict=True))
            is_tried = np.abs(cuts) < LARGEST_TRIED
            if is_tried.any():
                trials[name] = cuts[is_tried], features[is_tried], thresholds[is_tried]
        count = max((len(cuts) for cuts, _, _ in trials.values()), default=0)
        size = max(1, _CELLS_AT_ONCE // (2 * len(self._preparation.features)))
        for start in range(0, count, size):
            self._confirm(trials, np.arange(start, min(start + size, count)))

    def _confirm(self, trials: Mapping[str, tuple[Floats, Indices, Floats]], numbers: Indices) -> None:
        """Try each column's cuts with these numbers: all columns at once, in two rows for each number."""
        inputs = self._every_listed_value()[np.zeros(2 * len(numbers), np.int64)]
        for name, (cuts, _, _) in trials.items():
            tried = cuts[numbers % len(cuts)]
            inputs = inputs.with_columns(pl.Series(name, np.append(tried, np.nextafter(tried, np.inf))))
        prepared = self._preparation.features_of(inputs)
        rows = np.arange(inputs.height)
        for name, (cuts, features, thresholds) in trials.items():
            chosen = np.tile(numbers % len(cuts), 2)
            is_left = self._nodes.cast(prepared[rows, features[chosen]]) <= thresholds[chosen]
            if (is_left != (rows < len(numbers))).any():
                raise Unreadable(f"a pipeline that rounds `{name}` in a way that proofs do not follow")


def _with_leaves(splits: _Splits, nodes: _Nodes, trees: Trees) -> Ensemble:
    """The ensemble, with what its leaves add and how far the model's own sum may be rounded."""
    is_leaf = nodes.feature < 0
    as_one_number = nodes.value.astype(np.float64) @ np.array([1, 1j])[: nodes.value.shape[1]]
    ensemble = Ensemble(
        axes=tuple(splits.axes),
        roots=nodes.roots,
        axis=splits.axis,
        left=nodes.left,
        right=nodes.right,
        cut=splits.cut,
        missing_left=splits.missing_left,
        zero_is_missing=splits.zero_is_missing,
        members=splits.members,
        value=np.where(is_leaf, nodes.value[:, 0] * trees.scale, 0),
        slack=np.zeros(len(is_leaf)),
        likeness=np.unique(as_one_number, return_inverse=True)[1],
        error=0.0,
        link=trees.link,
    )
    if trees.link == "mean":
        # Whole multiples of a small power of two are added without rounding, so their ties are exact.
        is_exact = (nodes.value * 2**20 % 1 == 0).all(axis=1) | ~is_leaf
        error = 0.0 if is_exact.all() else 8 * trees.roundoff * len(trees.trees) ** 2
        value = nodes.value[:, 1] - nodes.value[:, 0]
        return replace(ensemble, value=value, slack=~is_exact * error, error=error)
    largest = abs(trees.offset) + np.maximum.reduceat(np.abs(ensemble.value), nodes.roots).sum()
    return ensemble.shifted(trees.offset, trees.roundoff * (len(trees.trees) + 4) * (largest + 16))


def _last_at_most(feature: Feature, cast: Callable[[Floats], Floats], thresholds: Floats) -> Floats:
    """The largest float whose feature is at most each threshold, by bisection over all floats in order."""

    def as_float(ranks: Any) -> Floats:
        return np.asarray(np.copysign(np.abs(ranks).view(np.float64), ranks))

    end = np.array(_LARGEST).view(np.int64) + 1
    low = np.full(len(thresholds), -end)
    high = np.full(len(thresholds), end)
    for _ in range(65):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        is_left = cast(feature.of(as_float(middle))) <= thresholds
        low = np.where(is_left, middle, low)
        high = np.where(is_left, high, middle)
    cuts = as_float(low)
    return np.where(np.abs(cuts) >= _LARGEST, np.copysign(np.inf, cuts + 0.5), cuts)
