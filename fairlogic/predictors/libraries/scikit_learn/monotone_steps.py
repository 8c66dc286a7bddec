"""Follows features through the steps that keep the order of each column's numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.forms.features import Feature, Map
from fairlogic.predictors.protocol import class_of
from fairlogic.predictors.reading.class_checks import check_settings, check_unpatched
from fairlogic.runtime.arrays import Floats

# Functions that never fall, each with the number below which it is undefined.
FUNCTIONS: dict[np.ufunc, float] = {
    **dict.fromkeys([np.log, np.log2, np.log10, np.sqrt], 0.0),
    np.log1p: -1.0,
    **dict.fromkeys([np.cbrt, np.arcsinh], -math.inf),
}


def function(step: Any, features: list[Feature], rows: Any) -> list[Feature]:
    """A logarithm or a root; no function at all; or the `check_array` of HistGradientBoosting."""
    from sklearn.utils import check_array

    if step.func is None or (isinstance(step.func, partial) and step.func.func is check_array):
        return features
    if not isinstance(step.func, np.ufunc) or step.func not in FUNCTIONS or step.kw_args:
        known = ", ".join(f"np.{own.__name__}" for own in FUNCTIONS)
        raise Unreadable(f"the pipeline step FunctionTransformer, unless its function is one of {known}")
    output = step.transform(rows)
    return [through_function(own, step.func, _dtype_of(output, at)) for at, own in enumerate(features)]


def through_function(feature: Feature, ufunc: np.ufunc, dtype: Any) -> Feature:
    """The feature after one of `FUNCTIONS`, which computes in this type."""
    edge = FUNCTIONS[ufunc]
    feature = feature.then(partial(_rounded, dtype), keeps_values=True)
    if math.isfinite(edge):
        has_pole = ufunc is not np.sqrt
        feature = _undefined_up_to(feature, [math.nextafter(edge, -math.inf), *[edge] * has_pole])
    return feature.then(partial(_applied, ufunc, edge, dtype))


def scaler(step: Any, features: list[Feature], rows: Any) -> list[Feature]:
    """A standard, robust, min-max or max-abs scaler."""
    settings = ("copy", "with_mean", "with_std", "with_centering", "with_scaling", "quantile_range")
    check_settings(step, (*settings, "unit_variance", "feature_range", "clip"))
    if step.scale_ is not None and (step.scale_ <= 0).any():
        raise Unreadable(f"the pipeline step {type(step).__name__}, with a scale that is not above 0")
    output = step.transform(rows)
    return [
        feature.then(_as_map(_for_one_column(step, index), output)) for index, feature in enumerate(features)
    ]


def power(step: Any, features: list[Feature], rows: Any) -> list[Feature]:
    """A `PowerTransformer`. Box-Cox's is undefined up to 0."""
    check_settings(step, ("method", "standardize", "copy"))
    if step.standardize:
        if class_of(step._scaler) != ("sklearn", "StandardScaler"):
            raise Unreadable(f"the pipeline step PowerTransformer, with {type(step._scaler).__name__} in it")
        check_unpatched(step._scaler)
    output = step.transform(rows)
    dtype = _dtype_of(output)
    limits = np.finfo(dtype)
    lowest = float(limits.smallest_subnormal if step.method == "box-cox" else limits.min)
    followed = []
    for index, feature in enumerate(features):
        part = _for_one_column(step, index)
        if step.standardize:
            part._scaler = _for_one_column(step._scaler, index)
        feature = feature.then(partial(_rounded, dtype))
        if step.method == "box-cox":
            feature = _undefined_up_to(feature, [0.0])
        within = partial(np.clip, a_min=lowest, a_max=float(limits.max))
        followed.append(feature.then(within).then(_as_map(part, output)))
    return followed


def quantiles(step: Any, features: list[Feature], rows: Any) -> list[Feature]:
    """A `QuantileTransformer` on dense rows."""
    check_settings(step, ("n_quantiles", "output_distribution", "subsample", "random_state", "copy"))
    if hasattr(rows, "toarray"):
        raise Unreadable("the pipeline step QuantileTransformer on a sparse matrix")
    output = step.transform(rows)
    followed = []
    for index, feature in enumerate(features):
        part = _for_one_column(step, index)
        part.quantiles_ = step.quantiles_[:, [index]]
        part.references_ = step.references_
        followed.append(feature.then(_as_map(part, output)))
    return followed


def bins(step: Any, features: list[Feature], rows: Any) -> list[Feature]:
    """A `KBinsDiscretizer`, which gives each bin a number or a feature of its own."""
    settings = ("n_bins", "encode", "strategy", "quantile_method", "dtype", "subsample", "random_state")
    check_settings(step, settings)
    dtype = _dtype_of(step.transform(rows))
    followed = []
    for index, feature in enumerate(features):
        part = _for_one_column(step, index)
        part.encode = "ordinal"
        count = int(step.n_bins_[index])
        binned = feature.then(partial(_transformed, part, dtype, False)).in_bins(np.arange(count - 1.0))
        followed += [binned] * (1 if step.encode == "ordinal" else count)
    return followed


def binariser(step: Any, features: list[Feature], rows: Any) -> list[Feature]:
    """A `Binarizer`."""
    check_settings(step, ("threshold", "copy"))
    output = step.transform(rows)
    dtype = np.float32 if _dtype_of(output) == np.float32 else np.float64
    mapped = partial(_transformed, _for_one_column(step, 0), dtype, False)
    return [feature.then(mapped).in_bins(np.zeros(1)) for feature in features]


def _undefined_up_to(feature: Feature, edges: Sequence[float]) -> Feature:
    if not feature.follows_maps:
        return feature
    if feature.undefined_tops:
        raise Unreadable(f"a pipeline that takes two logarithms or roots of `{feature.column}`")
    tops = feature.last_at_most(np.array(edges))
    return replace(feature, undefined_tops=tuple(np.unique(tops[np.isfinite(tops)]).tolist()))


def _dtype_of(output: Any, index: int | None = None) -> Any:
    """The type of a step's output, or of one column of it."""
    if index is not None and hasattr(output, "iloc"):
        dtype = output.dtypes.iloc[index]
        return getattr(dtype, "numpy_dtype", dtype)
    return output.dtype if hasattr(output, "toarray") else np.asarray(output).dtype


def _for_one_column(step: Any, index: int) -> Any:
    """A copy of a step that takes only one of its columns."""
    part = copy(step)
    for name, learned in vars(step).items():
        if isinstance(learned, np.ndarray) and learned.shape == (step.n_features_in_,):
            setattr(part, name, learned[[index]])
    vars(part).pop("feature_names_in_", None)
    part.n_features_in_ = 1
    part._sklearn_output_config = {"transform": "default"}
    return part


def _as_map(part: Any, output: Any) -> Map:
    return partial(_transformed, part, _dtype_of(output), hasattr(output, "toarray"))


def _transformed(step: Any, dtype: Any, is_sparse: bool, values: Floats) -> Floats:
    """The step itself is asked, since how it rounds changes with the type, the layout and its version."""
    from scipy.sparse import csr_matrix
    from sklearn import config_context

    column = values.astype(dtype)[:, None]
    with config_context(assume_finite=True):
        output = step.transform(csr_matrix(column)).toarray() if is_sparse else step.transform(column)
    return np.asarray(output[:, 0], np.float64)


def _rounded(dtype: Any, values: Floats) -> Floats:
    return np.asarray(values.astype(dtype), np.float64)


def _applied(ufunc: np.ufunc, edge: float, dtype: Any, values: Floats) -> Floats:
    return np.asarray(ufunc(values.clip(min=edge).astype(dtype)), np.float64)
