"""A tree model as a neutral ensemble. Each split is carried back through the pipeline to its column."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.forms.ensembles import Ensemble
from fairlogic.forms.features import Feature, Map
from fairlogic.predictors.reading.parts import Trees
from fairlogic.predictors.reading.preparation import Preparation
from fairlogic.predictors.reading.probing import LARGEST_TRIED, FeatureProbe
from fairlogic.predictors.reading.unfolding import Detours, unfolded
from fairlogic.runtime.arrays import Flags, Floats, Indices

_CELLS_AT_ONCE = 4_000_000
# So many floats on each side of a cut are tried, since a logarithm or a power may fall in its last digit.
_NEIGHBOURS = 4


def as_ensemble(nodes: Nodes, trees: Trees, probe: FeatureProbe) -> Ensemble:
    """The trees over the model's inputs. The axes of `probe` learn which numbers count as missing."""
    preparation = probe.preparation
    is_whole_array = not preparation.has_reals and (trees.gets_array or not preparation.is_pandas)
    sizes = np.abs(nodes.threshold)
    if trees.rounds_whole_numbers and is_whole_array and ((sizes >= 2**24) & (sizes <= 2.0**64)).any():
        raise Unreadable(f"{trees.library} on an array of whole numbers that are too large for 32 bits")
    splits = _Splits(nodes, probe)
    splits.confirm_cuts()
    return unfolded(_with_leaves(splits, nodes, trees), splits.detours)


class Nodes:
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
        skips_zeros = is_sparse and model.sparse_zero_is_missing
        if skips_zeros and model.missing_marker:
            raise Unreadable(f"{model.library} with the setting `missing`, on a sparse matrix")
        self._marker = model.missing_marker
        self.zero_is_missing = np.full(len(self.feature), skips_zeros or self._marker is not None)
        self.categories: dict[int, Sequence[int]] = {}
        for root, tree in zip(self.roots.tolist(), trees, strict=True):
            self.categories |= {root + node: listed for node, listed in tree.categories.items()}
            if tree.zero_is_missing is not None:
                self.zero_is_missing[root : root + len(tree.feature)] |= tree.zero_is_missing
        self.features_read: list[int] = np.unique(self.feature[self.feature >= 0]).tolist()
        self.cast = model.cast
        self.compares_before_cast = skips_zeros and self._marker is None

    def zero_cast(self, values: Floats) -> Floats:
        """The values, moved so that those which may count as missing are 0."""
        # A sparse matrix leaves out only true zeros, before any cast.
        return values if self.compares_before_cast else self.cast(values) - (self._marker or 0.0)

    def goes_left(self, splits: Indices, values: Floats) -> Flags:
        """For each of these splits, which values of its feature it sends left. One left out is NaN."""
        cast = self.cast(values)
        is_zero = (self.zero_cast(values) == 0) & (not self.compares_before_cast)
        is_missing = np.isnan(cast) | (self.zero_is_missing[splits, None] & is_zero)
        is_left = cast <= self.threshold[splits, None]
        for row, node in enumerate(splits.tolist() if self.categories else ()):
            if node in self.categories:
                is_left[row] = np.isin(np.trunc(cast), self.categories[node])
        return np.asarray(np.where(is_missing, self.missing_left[splits, None], is_left))

    def known_categories(
        self, preparation: Preparation, trained: Mapping[int, Sequence[int]]
    ) -> Iterator[tuple[str, Sequence[Any]]]:
        """The columns whose own numbers are split as categories, each with those listed or `trained`."""
        for node, listed in self.categories.items():
            index = int(self.feature[node])
            feature = preparation.features[index]
            if index not in preparation.coded and feature.bin_tops is None:
                yield feature.column, [*listed, *trained.get(index, ())] if feature.is_raw else ()


class _Splits:
    """Each split as a test of its column. Arrays are by node, as in `Ensemble`."""

    def __init__(self, nodes: Nodes, probe: FeatureProbe) -> None:
        self._nodes = nodes
        self._probe = probe
        count = len(nodes.feature)
        self.axes = probe.inputs.axes
        self.axis = np.full(count, -1)
        self.cut = np.zeros(count)
        self.missing_left = nodes.missing_left.copy()
        self.zero_is_missing = np.zeros(count, bool)
        self.members: dict[int, Flags] = {}
        self.detours: dict[int, Detours] = {}
        # For each column with a range: its distinct cuts, each with its feature and its threshold.
        self._cuts: dict[str, list[tuple[Floats, Indices, Floats]]] = {}
        for index in nodes.features_read:
            splits = np.flatnonzero(nodes.feature == index)
            axis = probe.axis_of(index)
            self.axis[splits] = probe.inputs.position[axis.name]
            if axis.values is not None:
                goes_left = nodes.goes_left(splits, probe.on_listed_values(index))
                self.members |= dict(zip(splits.tolist(), goes_left, strict=True))
                continue
            if axis.may_be_missing:
                self.missing_left[splits] = nodes.goes_left(splits, np.array([probe.if_missing(index)]))[:, 0]
            if probe.preparation.features[index].follows_maps:
                self._carry_back(splits, index)
                self._note_zeros(splits[nodes.zero_is_missing[splits]], index)
            self._route_stretches(splits, index)

    def _carry_back(self, splits: Indices, index: int) -> None:
        """Turn the splits of a feature into cuts of its column's range."""
        nodes = self._nodes
        feature = self._probe.preparation.features[index]
        thresholds, which = np.unique(nodes.threshold[splits], return_inverse=True)
        cuts = feature.last_at_most(thresholds, nodes.cast)
        self.cut[splits] = cuts[which]
        defined_above = self._probe.inputs.defined_above[feature.column]
        is_tried = (np.abs(cuts) < LARGEST_TRIED) & (cuts > defined_above)
        if is_tried.any():
            trial = cuts[is_tried], np.full(is_tried.sum(), index), thresholds[is_tried]
            self._cuts.setdefault(feature.column, []).append(trial)
            _confirm_rising(feature, nodes.cast, cuts[is_tried], thresholds[is_tried])

    def _note_zeros(self, splits: Indices, index: int) -> None:
        """Find the numbers of a column that these splits take as missing."""
        if not len(splits):
            return
        feature = self._probe.preparation.features[index]
        if self._nodes.compares_before_cast:
            feature = replace(feature, maps=feature.maps[: feature.sparse_from])
        below_zero, zero = feature.last_at_most(np.array([-5e-324, 0.0]), self._nodes.zero_cast)
        if below_zero == zero:
            return
        axis = self._probe.axis_of(index)
        if axis.zero not in (None, (below_zero, zero)):
            raise Unreadable(f"a pipeline that copies `{axis.name}` where zeros are missing")
        self.axes[self._probe.inputs.position[axis.name]] = replace(axis, zero=(below_zero, zero))
        self.zero_is_missing[splits] = True

    def _route_stretches(self, splits: Indices, index: int) -> None:
        """Where a feature is constant on stretches of its column, send each stretch its own way."""
        tops, levels = self._probe.on_stretches(index)
        if not len(tops):
            return
        for node, goes_left in zip(splits.tolist(), self._nodes.goes_left(splits, levels), strict=True):
            is_end_of_run = np.append(goes_left[1:] != goes_left[:-1], True)
            runs = list(zip(tops[is_end_of_run].tolist(), goes_left[is_end_of_run].tolist(), strict=True))
            if tops[-1] == np.inf:
                # The split itself takes the last run that goes left, and whatever follows that.
                if not runs[-1][1]:
                    runs.pop()
                self.cut[node] = runs.pop()[0] if runs else -np.inf
            elif goes_left.all() and self.cut[node] >= tops[-1] and not self.zero_is_missing[node]:
                runs = []
            if runs:
                self.detours[node] = runs

    def confirm_cuts(self) -> None:
        """Have the whole pipeline confirm that each cut goes left, and that the next number goes right."""
        trials = {
            name: tuple(map(np.concatenate, zip(*parts, strict=True))) for name, parts in self._cuts.items()
        }
        count = max((len(cuts) for cuts, _, _ in trials.values()), default=0)
        size = max(1, _CELLS_AT_ONCE // (2 * len(self._probe.preparation.features)))
        for start in range(0, count, size):
            self._confirm(trials, np.arange(start, min(start + size, count)))

    def _confirm(self, trials: Mapping[str, tuple[Any, ...]], numbers: Indices) -> None:
        """Try each column's cuts with these numbers: all columns at once, in two rows for each number."""
        tried = {name: cuts[numbers % len(cuts)] for name, (cuts, _, _) in trials.items()}
        inputs = self._probe.inputs.having(
            {name: np.append(cuts, np.nextafter(cuts, np.inf)) for name, cuts in tried.items()}
        )
        prepared = self._probe.preparation.features_of(inputs)
        rows = np.arange(inputs.height)
        for name, (cuts, features, thresholds) in trials.items():
            chosen = np.tile(numbers % len(cuts), 2)
            is_left = self._nodes.cast(prepared[rows, features[chosen]]) <= thresholds[chosen]
            if (is_left != (rows < len(numbers))).any():
                raise Unreadable(f"a pipeline that rounds `{name}` in a way that proofs do not follow")


def _confirm_rising(feature: Feature, cast: Map, cuts: Floats, thresholds: Floats) -> None:
    """Refuse a feature that crosses a threshold more than once beside its cut, in 64 or in 32 bits."""
    steps = np.arange(1, _NEIGHBOURS + 1)[:, None]
    gaps = np.abs(np.vstack([steps * np.spacing(cuts), steps * np.spacing(cuts.astype(np.float32))]))
    numbers = np.vstack([cuts - gaps, cuts + gaps])
    if ((cast(feature.of(numbers.ravel())).reshape(numbers.shape) <= thresholds) != (numbers <= cuts)).any():
        raise Unreadable(f"a pipeline that rounds `{feature.column}` in a way that proofs do not follow")


def _with_leaves(splits: _Splits, nodes: Nodes, trees: Trees) -> Ensemble:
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
        zero_left=nodes.missing_left,
        members=splits.members,
        value=np.where(is_leaf, nodes.value[:, 0] * trees.scale, 0),
        slack=np.zeros(len(is_leaf)),
        likeness=np.unique(as_one_number, return_inverse=True)[1],
        error=0.0,
    )
    if trees.link == "mean":
        # Whole multiples of a small power of two are added without rounding, so their ties are exact.
        is_exact = (nodes.value * 2**20 % 1 == 0).all(axis=1) | ~is_leaf
        error = 0.0 if is_exact.all() else 8 * trees.roundoff * len(trees.trees) ** 2
        value = nodes.value[:, 1] - nodes.value[:, 0]
        return replace(ensemble, value=value, slack=~is_exact * error, error=error)
    largest = abs(trees.offset) + np.maximum.reduceat(np.abs(ensemble.value), nodes.roots).sum()
    return ensemble.shifted(trees.offset, trees.roundoff * (len(trees.trees) + 4) * (largest + 16))
