"""Follows each column through a pipeline's steps to the features that the trees read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairlogic.predictors.ensembles.neutral import Floats, Unreadable
from fairlogic.predictors.protocol import base_classes

_Map = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Feature:
    """Made from one column by `maps` that never fall, or by an encoder that knows these `categories`."""

    column: str
    maps: tuple[_Map, ...] = ()
    categories: Sequence[Any] | None = None
    # Whether the column reached this point with its own values, missing ones apart.
    is_raw: bool = True

    def of(self, values: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            for step in self.maps:
                values = step(values)
        return values

    def then(self, step: _Map, keeps_values: bool = False) -> Feature:
        return replace(self, maps=(*self.maps, step), is_raw=self.is_raw and keeps_values)


def split_pipeline(model: Any) -> tuple[list[Any], Any]:
    """The steps that prepare the features, and the estimator at the end."""
    if hasattr(model, "best_estimator_"):
        return split_pipeline(model.best_estimator_)
    if ("sklearn", "Pipeline") not in base_classes(model):
        return [], model
    steps, last = split_pipeline(model.steps[-1][1])
    return [*(step for _, step in model.steps[:-1] if step not in (None, "passthrough")), *steps], last


def through(step: Any, features: list[Feature]) -> list[Feature]:
    from sklearn.utils import check_array

    if step in (None, "passthrough") or step == "drop":
        return [] if step == "drop" else features
    name = type(step).__name__ if type(step).__module__.startswith("sklearn.") else ""
    if name == "Pipeline":
        for _, inner in step.steps:
            features = through(inner, features)
        return features
    if name == "ColumnTransformer" and not step.transformer_weights:
        chosen = ((inner, step._transformer_to_input_indices[key]) for key, inner, _ in step.transformers_)
        return [
            out for inner, own in chosen if len(own) for out in through(inner, [features[i] for i in own])
        ]
    # HistGradientBoosting passes its numbers through scikit-learn's own `check_array`.
    if name == "FunctionTransformer" and (
        step.func is None or getattr(step.func, "func", None) is check_array
    ):
        return features
    if name in ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder"):
        widths = step._n_features_outs if name == "OneHotEncoder" else [1] * len(features)
        triples = zip(features, step.categories_, widths, strict=True)
        return [_encoded(feature, known) for feature, known, width in triples for _ in range(width)]
    if name in _SCALINGS:
        return [feature.then(_SCALINGS[name](step, index)) for index, feature in enumerate(features)]
    if name == "SimpleImputer" and (
        step.missing_values is None or str(step.missing_values) in ("nan", "<NA>")
    ):
        return _imputed(step, features)
    if name and ("sklearn", "SelectorMixin") in base_classes(step):
        return [features[index] for index in step.get_support(indices=True)]
    raise Unreadable(f"the pipeline step {type(step).__name__}")


def _encoded(feature: Feature, categories: Any) -> Feature:
    known = [
        value for value in categories.tolist() if isinstance(value, str | int | float) and value == value
    ]
    return replace(feature, categories=known if feature.is_raw else feature.categories or (), is_raw=False)


def _imputed(step: Any, features: list[Feature]) -> list[Feature]:
    def filled(feature: Feature, fill: Any) -> Feature:
        return feature.then(lambda x: np.where(np.isnan(x), fill, x), keeps_values=True)

    pairs = zip(features, step.statistics_, strict=True)
    kept = [filled(feature, fill) for feature, fill in pairs if fill == fill or step.keep_empty_features]
    marked = step.indicator_.features_ if step.add_indicator else ()
    return kept + [features[index].then(lambda x: np.isnan(x).astype(np.float64)) for index in marked]


def _standardised(centre: Any, scale: Any, index: int) -> _Map:
    return lambda x: (
        (x - (0.0 if centre is None else centre[index])) / (1.0 if scale is None else scale[index])
    )


def _in_range(step: Any, index: int) -> _Map:
    low, high = step.feature_range if step.clip else (-np.inf, np.inf)
    return lambda x: (x * step.scale_[index] + step.min_[index]).clip(low, high)


def _in_unit(step: Any, index: int) -> _Map:
    most = 1.0 if getattr(step, "clip", False) else np.inf
    return lambda x: (x / step.scale_[index]).clip(-most, most)


# The same operations in the same order as scikit-learn's, so that they round alike.
_SCALINGS: dict[str, Callable[[Any, int], _Map]] = {
    "StandardScaler": lambda step, index: _standardised(
        step.mean_ if step.with_mean else None, step.scale_, index
    ),
    "RobustScaler": lambda step, index: _standardised(step.center_, step.scale_, index),
    "MinMaxScaler": _in_range,
    "MaxAbsScaler": _in_unit,
}
