"""Follows each column through a pipeline's steps to the features that the trees read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fairlogic.predictors.ensembles.genuine import check_settings, check_unpatched, class_of
from fairlogic.predictors.ensembles.neutral import Unreadable
from fairlogic.runtime.arrays import Floats

_Map = Callable[[Floats], Floats]
_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")
_PIPELINE_SETTINGS = ("steps", "memory", "verbose", "transform_input")


@dataclass(frozen=True)
class Feature:
    """Made from one column by `maps` that never fall, or by an encoder that knows these `categories`."""

    column: str
    maps: tuple[_Map, ...] = ()
    categories: Sequence[Any] | None = None
    # Whether the column reached this point with its own values, missing ones apart.
    is_raw: bool = True

    def of(self, values: Floats) -> Floats:
        """The feature for numbers of its column."""
        with np.errstate(over="ignore", invalid="ignore"):
            for step in self.maps:
                values = step(values)
        return values

    def then(self, step: _Map, keeps_values: bool = False) -> Feature:
        """The feature after one more step of preprocessing."""
        return replace(self, maps=(*self.maps, step), is_raw=self.is_raw and keeps_values)


def split_pipeline(model: Any) -> tuple[list[Any], Any]:
    """The steps that prepare the features, and the estimator at the end."""
    package, name = class_of(model)
    if package != "sklearn" or name not in ("Pipeline", *_SEARCHES):
        return [], model
    check_unpatched(model)
    if name in _SEARCHES:
        return split_pipeline(model.best_estimator_)
    check_settings(model, _PIPELINE_SETTINGS)
    first = [step for _, step in model.steps[:-1] if not _passes_through(step)]
    further, last = split_pipeline(model.steps[-1][1])
    return [*first, *further], last


def through_steps(steps: Sequence[Any], features: list[Feature], rows: Any) -> list[Feature]:
    """The features after these steps. `rows` are a few real ones, which show the types that steps get."""
    for step in steps:
        if _passes_through(step):
            continue
        package, name = class_of(step)
        if package != "sklearn" or name not in _FOLLOWERS:
            raise Unreadable(f"the pipeline step {name}")
        check_unpatched(step)
        features = _FOLLOWERS[name](step, features, rows)
        rows = step.transform(rows)
        if rows.shape[1] != len(features):
            raise Unreadable(f"the pipeline step {name}, which makes more features than it says")
    return features


def _passes_through(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def _pipeline(step: Any, features: list[Feature], rows: Any) -> list[Feature]:
    check_settings(step, _PIPELINE_SETTINGS)
    return through_steps([inner for _, inner in step.steps], features, rows)


def _column_transformer(step: Any, features: list[Feature], rows: Any) -> list[Feature]:
    from sklearn.utils import _safe_indexing

    layout = ("transformers", "remainder", "sparse_threshold", "verbose_feature_names_out")
    check_settings(step, (*layout, "force_int_remainder_cols", "n_jobs", "verbose"))
    output = []
    for key, inner, _ in step.transformers_:
        positions = list(step._transformer_to_input_indices[key])
        if not positions or (isinstance(inner, str) and inner == "drop"):
            continue
        if hasattr(step, "feature_names_in_") and hasattr(rows, "columns"):
            positions = [list(rows.columns).index(name) for name in step.feature_names_in_[positions]]
        chosen = [features[position] for position in positions]
        output += through_steps([inner], chosen, _safe_indexing(rows, positions, axis=1))
    return output


def _function(step: Any, features: list[Feature], rows: Any) -> list[Feature]:
    """No function at all, or the `check_array` that HistGradientBoosting passes its numbers through."""
    from sklearn.utils import check_array

    if step.func is not None and not (isinstance(step.func, partial) and step.func.func is check_array):
        raise Unreadable("the pipeline step FunctionTransformer")
    return features


def _encoder(step: Any, features: list[Feature], rows: Any) -> list[Feature]:
    """Whatever its settings, the encoder itself is later asked for each of a column's values."""
    widths = step._n_features_outs if type(step).__name__ == "OneHotEncoder" else [1] * len(features)
    output = []
    for feature, categories, width in zip(features, step.categories_, widths, strict=True):
        known = [value for value in categories.tolist() if isinstance(value, str | int | float)]
        known = [value for value in known if value == value]
        listed = known if feature.is_raw else feature.categories or ()
        output += [replace(feature, categories=listed, is_raw=False)] * width
    return output


def _selector(step: Any, features: list[Feature], rows: Any) -> list[Feature]:
    return [features[index] for index in step.get_support(indices=True)]


def _imputer(step: Any, features: list[Feature], rows: Any) -> list[Feature]:
    """It leaves numbers alone. Where a missing value goes, the pipeline itself is later asked."""
    settings = ("missing_values", "strategy", "fill_value", "copy", "add_indicator", "keep_empty_features")
    check_settings(step, settings)
    marker = step.missing_values
    if not (marker is None or isinstance(marker, str) or str(marker) in ("nan", "<NA>")):
        raise Unreadable(f"the pipeline step SimpleImputer, with {marker} for what is missing")
    pairs = zip(features, step.statistics_, strict=True)
    kept = [feature for feature, fill in pairs if fill == fill or step.keep_empty_features]
    marked = step.indicator_.features_ if step.add_indicator else ()
    return kept + [features[index].then(np.zeros_like) for index in marked]


def _scaler(step: Any, features: list[Feature], rows: Any) -> list[Feature]:
    settings = ("copy", "with_mean", "with_std", "with_centering", "with_scaling", "quantile_range")
    check_settings(step, (*settings, "unit_variance", "feature_range", "clip"))
    if step.scale_ is not None and (step.scale_ <= 0).any():
        raise Unreadable(f"the pipeline step {type(step).__name__}, with a scale that is not above 0")
    output = step.transform(rows)
    is_sparse = hasattr(output, "toarray")
    dtype = output.dtype if is_sparse else np.asarray(output).dtype
    return [
        feature.then(partial(_scaled, _for_one_column(step, index), dtype, is_sparse))
        for index, feature in enumerate(features)
    ]


def _for_one_column(scaler: Any, index: int) -> Any:
    """A copy of a scaler that takes only one of its columns."""
    part = copy(scaler)
    for name, learned in vars(scaler).items():
        if isinstance(learned, np.ndarray) and learned.shape == (scaler.n_features_in_,):
            setattr(part, name, learned[[index]])
    vars(part).pop("feature_names_in_", None)
    part.n_features_in_ = 1
    part._sklearn_output_config = {"transform": "default"}
    return part


def _scaled(scaler: Any, dtype: Any, is_sparse: bool, values: Floats) -> Floats:
    """The scaler itself is asked, since how it rounds changes with the type, the layout and its version."""
    from scipy.sparse import csr_matrix
    from sklearn import config_context

    column = values.astype(dtype)[:, None]
    with config_context(assume_finite=True):
        scaled = scaler.transform(csr_matrix(column)).toarray() if is_sparse else scaler.transform(column)
    return np.asarray(scaled[:, 0], np.float64)


_SELECTORS = (
    *("VarianceThreshold", "SelectKBest", "SelectPercentile", "SelectFpr", "SelectFdr", "SelectFwe"),
    *("GenericUnivariateSelect", "SelectFromModel", "RFE", "RFECV", "SequentialFeatureSelector"),
)
_FOLLOWERS: dict[str, Callable[[Any, list[Feature], Any], list[Feature]]] = {
    "Pipeline": _pipeline,
    "ColumnTransformer": _column_transformer,
    "FunctionTransformer": _function,
    "SimpleImputer": _imputer,
    **dict.fromkeys(["OneHotEncoder", "OrdinalEncoder", "TargetEncoder"], _encoder),
    **dict.fromkeys(["StandardScaler", "RobustScaler", "MinMaxScaler", "MaxAbsScaler"], _scaler),
    **dict.fromkeys(_SELECTORS, _selector),
}
