"""Follows each column through scikit-learn's transformers to the features that they make of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.forms.features import Feature
from fairlogic.predictors.libraries.scikit_learn import monotone_steps
from fairlogic.predictors.reading.class_checks import check_settings
from fairlogic.predictors.reading.preparation import through_steps

PIPELINE_SETTINGS = ("steps", "memory", "verbose", "transform_input")


def _pipeline(step: Any, features: list[Feature], rows: Any) -> list[Feature]:
    check_settings(step, PIPELINE_SETTINGS)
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


def _frozen(step: Any, features: list[Feature], rows: Any) -> list[Feature]:
    return through_steps([thawed(step)], features, rows)


def thawed(frozen: Any) -> Any:
    """What a `FrozenEstimator` holds. It hands on every attribute that it lacks, so it may have no other."""
    if own := set(vars(frozen)) - {"estimator"}:
        raise Unreadable(f"FrozenEstimator whose `{min(own)}` was replaced")
    return frozen.estimator


def _encoder(step: Any, features: list[Feature], rows: Any) -> list[Feature]:
    """Whatever its settings, the encoder itself is later asked for each of a column's values."""
    widths = step._n_features_outs if type(step).__name__ == "OneHotEncoder" else [1] * len(features)
    output = []
    for feature, categories, width in zip(features, step.categories_, widths, strict=True):
        if feature.bin_tops is not None:
            output += [feature] * width
            continue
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
    return kept + [_indicator(features[index]) for index in marked]


def _indicator(feature: Feature) -> Feature:
    """It is the same for every number of its column, as if they were all in one bin."""
    marked = feature.then(np.zeros_like)
    return replace(marked, bin_tops=()) if feature.follows_maps else marked


_SELECTORS = (
    *("VarianceThreshold", "SelectKBest", "SelectPercentile", "SelectFpr", "SelectFdr", "SelectFwe"),
    *("GenericUnivariateSelect", "SelectFromModel", "RFE", "RFECV", "SequentialFeatureSelector"),
)
STEPS: dict[str, Callable[[Any, list[Feature], Any], list[Feature]]] = {
    "Pipeline": _pipeline,
    "ColumnTransformer": _column_transformer,
    "FrozenEstimator": _frozen,
    "FunctionTransformer": monotone_steps.function,
    "PowerTransformer": monotone_steps.power,
    "QuantileTransformer": monotone_steps.quantiles,
    "KBinsDiscretizer": monotone_steps.bins,
    "Binarizer": monotone_steps.binariser,
    "SimpleImputer": _imputer,
    **dict.fromkeys(["OneHotEncoder", "OrdinalEncoder", "TargetEncoder"], _encoder),
    **dict.fromkeys(
        ["StandardScaler", "RobustScaler", "MinMaxScaler", "MaxAbsScaler"], monotone_steps.scaler
    ),
    **dict.fromkeys(_SELECTORS, _selector),
}
