"""A tree model as a neutral ensemble. Each split is carried back through the pipeline to its column."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.sources import MadeUpSource, Source
from fairlogic.data.table import Table
from fairlogic.predictors.adapters import EstimatorPredictor
from fairlogic.predictors.boosters import LightGbmPredictor, XgboostPredictor
from fairlogic.predictors.ensembles.libraries import Trees, read_trees
from fairlogic.predictors.ensembles.neutral import Axis, Ensemble, Floats, Unreadable
from fairlogic.predictors.ensembles.pipelines import Feature, split_pipeline, through
from fairlogic.predictors.outputs import ModelUnderTest

# Given the categories that the model knows for some columns, the axes; those columns must get listed values.
AxesFor = Callable[[Mapping[str, Sequence[Any]]], Sequence[Axis]]
_LARGEST = 1e300


def read_ensemble(model: ModelUnderTest, sample: Table, axes_for: AxesFor) -> Ensemble:
    """`sample` has a few real rows."""
    predictor = model.predictor
    if (
        not isinstance(predictor, EstimatorPredictor | XgboostPredictor | LightGbmPredictor)
        or predictor.takes == "texts"
    ):
        raise Unreadable(type(predictor.model).__name__)
    steps, last = split_pipeline(predictor.model)
    raw = read_trees(last)
    # HistGradientBoosting encodes its categories itself, and moves them first.
    steps += filter(None, [getattr(last, "_preprocessor", None)])
    features = [Feature(name) for name in model.inputs]
    for step in steps:
        features = through(step, features)

    def prepared(table: Table) -> Any:
        given = predictor.prepared(model.given(table))
        with warnings.catch_warnings(action="ignore"):
            for step in steps:
                given = step.transform(given)
        return given

    nodes = _Nodes(raw)
    axes = list(axes_for(_known_categories(features, nodes, raw, prepared(sample))))
    given = prepared(_every_value(axes, model.inputs, sample.source))
    is_sparse = hasattr(given, "toarray")
    nodes.zero_is_missing |= is_sparse and raw.sparse_zero_is_missing
    return _carried_back(
        nodes, raw, features, axes, given.toarray() if is_sparse else _as_numbers(given, raw)
    )


class _Nodes:
    """All the trees' nodes, numbered through."""

    def __init__(self, raw: Trees) -> None:
        trees = raw.trees
        self.roots = np.cumsum([0, *(len(tree.feature) for tree in trees)])[:-1]
        shift = np.repeat(self.roots, [len(tree.feature) for tree in trees])
        self.feature, self.threshold, left, right, self.missing_left, self.value = (
            np.concatenate([getattr(tree, key) for tree in trees])
            for key in ("feature", "threshold", "left", "right", "missing_left", "value")
        )
        self.left, self.right = left.astype(np.int64) + shift, right.astype(np.int64) + shift
        zeros = (
            np.zeros(len(t.feature), bool) if t.zero_is_missing is None else t.zero_is_missing for t in trees
        )
        self.zero_is_missing = np.concatenate(list(zeros))
        self.categories = {
            int(root) + node: listed
            for root, tree in zip(self.roots, trees, strict=True)
            for node, listed in tree.categories.items()
        }


def _frame_categories(given: Any, raw: Trees) -> dict[int, Sequence[Any]]:
    """For the features that a frame holds as categories: those that the codes stand for."""
    dtypes = list(given.dtypes) if hasattr(given, "iloc") else []
    own = {index: list(dtype.categories) for index, dtype in enumerate(dtypes) if dtype.name == "category"}
    return dict(zip(own, raw.coded, strict=True)) if raw.coded and own else dict(own)


def _known_categories(
    features: Sequence[Feature], nodes: _Nodes, raw: Trees, given: Any
) -> dict[str, list[Any]]:
    coded, known = _frame_categories(given, raw), dict[str, list[Any]]()
    for node, listed in nodes.categories.items():
        if (index := int(nodes.feature[node])) not in coded:
            known.setdefault(features[index].column, []).extend(listed if features[index].is_raw else ())
    for index, feature in enumerate(features):
        if feature.categories is not None or index in coded:
            own = coded.get(index, ()) if feature.is_raw else feature.categories
            known.setdefault(feature.column, []).extend(own or ())
    return known


def _every_value(axes: Sequence[Axis], inputs: Sequence[str], like: Source) -> Table:
    """Row r has each listed column's value number r, as far as they go."""
    rows = np.arange(max((len(axis.values) for axis in axes if axis.values is not None), default=1))
    columns = {
        axis.name: pl.Series(np.full(len(rows), np.clip(0.0, axis.low, axis.high)))
        if axis.values is None
        else axis.values.gather(rows % len(axis.values))
        for axis in axes
    }
    return Table(MadeUpSource(pl.DataFrame({name: columns[name] for name in inputs}), like))


def _as_numbers(given: Any, raw: Trees) -> Floats:
    if not hasattr(given, "iloc"):
        return np.asarray(given, np.float64)
    columns = [given.iloc[:, index] for index in range(given.shape[1])]
    for index, known in _frame_categories(given, raw).items():
        codes = columns[index].cat.set_categories(known).cat.codes
        columns[index] = codes.where(codes >= 0)
    return np.column_stack([column.to_numpy(np.float64, na_value=np.nan) for column in columns])


def _carried_back(
    nodes: _Nodes, raw: Trees, features: Sequence[Feature], axes: list[Axis], table: Floats
) -> Ensemble:
    """`table` has the features of `_every_value`."""
    place, count = {axis.name: index for index, axis in enumerate(axes)}, len(nodes.feature)
    axis_of, cut, members = np.full(count, -1), np.zeros(count), dict[int, Any]()
    missing_left, zero_is_missing = nodes.missing_left.copy(), np.zeros(count, bool)

    # A sparse matrix leaves out only true zeros, before any cast.
    zero_cast = np.asarray if raw.sparse_zero_is_missing else raw.cast

    def goes_left(own: Any, values: Floats) -> Any:
        cast = raw.cast(values)
        is_missing = np.isnan(cast) | (nodes.zero_is_missing[own, None] & (zero_cast(values) == 0))
        is_left = cast <= nodes.threshold[own, None]
        for row, node in enumerate(own.tolist() if nodes.categories else ()):
            is_left[row] = (
                np.isin(np.trunc(cast), nodes.categories[node]) if node in nodes.categories else is_left[row]
            )
        return np.where(is_missing, nodes.missing_left[own, None], is_left)

    for index in np.unique(nodes.feature[nodes.feature >= 0]).tolist():
        own, feature = np.flatnonzero(nodes.feature == index), features[index]
        axis_of[own] = position = place[feature.column]
        if (values := axes[position].values) is not None:
            members |= dict(
                zip(own.tolist(), goes_left(own, table[: len(values), index].astype(float)), strict=True)
            )
            continue
        thresholds, which = np.unique(nodes.threshold[own], return_inverse=True)
        cuts = _last_at_most(feature, raw.cast, thresholds)
        below_zero, zero = _last_at_most(feature, zero_cast, np.array([-5e-324, 0.0]))
        cut[own], missing_left[own] = (
            cuts[which],
            goes_left(own, feature.of(np.array([np.nan])))[:, 0],
        )
        if nodes.zero_is_missing[own].any() and below_zero < zero:
            if (
                axes[position].zero not in (None, (below_zero, zero))
                or (missing_left != nodes.missing_left)[own[nodes.zero_is_missing[own]]].any()
            ):
                raise Unreadable(
                    f"a pipeline that imputes or copies `{feature.column}` where zeros are missing"
                )
            axes[position], zero_is_missing[own] = (
                replace(axes[position], zero=(below_zero, zero)),
                nodes.zero_is_missing[own],
            )
    routes = axis_of, nodes.left, nodes.right, cut, missing_left, zero_is_missing, members
    likeness = np.unique(
        nodes.value.astype(np.float64) @ np.array([1, 1j])[: nodes.value.shape[1]], return_inverse=True
    )[1]
    if raw.link == "mean":
        # Whole multiples of a small power of two are added without rounding, so their ties are exact.
        is_exact = (nodes.value * 2**20 % 1 == 0).all(axis=1) | (nodes.feature >= 0)
        error = 0.0 if is_exact.all() else 8 * raw.roundoff * len(raw.trees) ** 2
        value = nodes.value[:, 1] - nodes.value[:, 0]
        return Ensemble(tuple(axes), nodes.roots, *routes, value, ~is_exact * error, likeness, error, "mean")
    value = np.where(nodes.feature < 0, nodes.value[:, 0] * raw.scale, 0)
    largest = abs(raw.offset) + np.maximum.reduceat(np.abs(value), nodes.roots).sum()
    ensemble = Ensemble(tuple(axes), nodes.roots, *routes, value, np.zeros(count), likeness, 0.0, "logistic")
    return ensemble.shifted(raw.offset, raw.roundoff * (len(raw.trees) + 4) * (largest + 16))


def _last_at_most(feature: Feature, cast: Callable[[Floats], Floats], thresholds: Floats) -> Floats:
    """The largest float whose feature is at most each threshold, by bisection over all floats in order."""

    def as_float(ranks: Any) -> Floats:
        return np.asarray(np.copysign(np.abs(ranks).view(np.float64), ranks))

    end = np.array(_LARGEST).view(np.int64) + 1
    low, high = np.full(len(thresholds), -end), np.full(len(thresholds), end)
    for _ in range(65):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        is_left = cast(feature.of(as_float(middle))) <= thresholds
        low, high = np.where(is_left, middle, low), np.where(is_left, high, middle)
    cuts = as_float(low)
    return np.where(np.abs(cuts) >= _LARGEST, np.copysign(np.inf, cuts + 0.5), cuts)
