"""Looks inside scikit-learn's wrappers and pipelines, to learn what a model knows of its inputs.

Nothing here is relied on for a proof. A part that is not recognised only leaves its columns unknown.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fairlogic.predictors.libraries.boosters import booster_expectations, is_unnamed
from fairlogic.predictors.protocol import Expectation, base_classes, packages_of

# At each position of a step's input: the column that arrives there with its own values, if any.
_Columns = list[str | None]

# The wrappers that hand their rows on as they are, with the fitted models that get them.
_WRAPPED: dict[tuple[str, str], Callable[[Any], Iterable[Any]]] = {
    ("sklearn", "BaseSearchCV"): lambda model: [model.best_estimator_],
    ("sklearn", "FrozenEstimator"): lambda model: [model.estimator],
    ("sklearn", "BaseThresholdClassifier"): lambda model: [getattr(model, "estimator_", model.estimator)],
    ("sklearn", "CalibratedClassifierCV"): lambda model: [c.estimator for c in model.calibrated_classifiers_],
    ("sklearn", "_BaseHeterogeneousEnsemble"): lambda model: model.estimators_,
    ("sklearn", "OneVsRestClassifier"): lambda model: model.estimators_,
    ("sklearn", "TransformedTargetRegressor"): lambda model: [model.regressor_],
    ("fairlearn", "ExponentiatedGradient"): lambda model: model.predictors_,
    ("fairlearn", "GridSearch"): lambda model: model.predictors_,
}


def wrapped_models(model: Any) -> list[Any]:
    """The fitted models to which a wrapper hands its rows. There are none for any other model."""
    for base in base_classes(model) & _WRAPPED.keys():
        try:
            return list(_WRAPPED[base](model))
        except AttributeError:
            # It is not fitted, which its own `predict` says better.
            return []
    return []


def is_pipeline(model: Any) -> bool:
    """Whether `model` is a scikit-learn pipeline, or of a subclass of one."""
    return ("sklearn", "Pipeline") in base_classes(model)


def final_estimator(model: Any) -> Any:
    """The estimator whose answers a pipeline or a parameter search gives as its own."""
    if is_pipeline(model):
        return final_estimator(model.steps[-1][1])
    if hasattr(model, "best_estimator_"):
        return final_estimator(model.best_estimator_)
    return model


def input_names(model: Any) -> list[str] | None:
    """The names of the columns that the model was fitted on. None if that was an array."""
    if (names := getattr(model, "feature_names_in_", None)) is not None:
        return None if is_unnamed(names) else [str(name) for name in names]
    if "statsmodels" in packages_of(model):
        return _statsmodels_names(model)
    return next(filter(None, map(input_names, wrapped_models(model))), None)


def _statsmodels_names(results: Any) -> list[str] | None:
    """None for a formula, which finds its columns by name."""
    # A method belongs to the results inside the wrapper, whose parameters have no labels.
    model = getattr(results, "model", None)
    if model is None or getattr(model, "formula", None) or type(model.data).__name__ != "PandasData":
        return None
    # Parameters such as a dispersion come after the inputs.
    names = model.exog_names[: len(model.exog_names) - getattr(model, "k_extra", 0)]
    is_made_up = all(re.fullmatch(r"const|x?\d+", str(name)) for name in names)
    return None if is_made_up else [str(name) for name in names]


def scikit_expectations(model: Any, columns: Mapping[str, Sequence[Any]]) -> dict[str, Expectation]:
    """What the first steps to read each column know of it."""
    walk = _Walk(columns)
    walk.through(model, list(columns))
    return walk.expectations


class _Walk:
    """Follows columns through a model for as long as they keep their own values."""

    def __init__(self, values: Mapping[str, Sequence[Any]]) -> None:
        self._values = values
        # LightGBM writes the spaces in a name as underscores.
        self._by_name = {name.replace(" ", "_"): name for name in values} | {name: name for name in values}
        self.expectations: dict[str, Expectation] = {}

    def through(self, step: Any, columns: _Columns) -> _Columns:
        """The columns in the step's output. The list is empty if none is known to be there."""
        if step is None or isinstance(step, str):
            return [] if step == "drop" else columns
        columns = self._as_fitted(step, columns)
        names = {name for package, name in base_classes(step) if package == "sklearn"}
        if not any(columns):
            return []
        if inner := wrapped_models(step):
            outputs = [self.through(model, columns) for model in inner]
            return outputs[0]
        if "Pipeline" in names:
            for _, part in step.steps:
                columns = self.through(part, columns)
            return columns
        if "ColumnTransformer" in names and hasattr(step, "transformers_"):
            return self._through_parts(step, columns)
        if "FunctionTransformer" in names:
            return columns if step.func is None else []
        if "SimpleImputer" in names and hasattr(step, "statistics_"):
            return self._through_imputer(step, columns)
        if "FeatureUnion" in names:
            for _, part in step.transformer_list:
                self.through(part, columns)
        elif names and hasattr(step, "_preprocessor"):
            # Trees that encode their categories themselves.
            self.through(step._preprocessor, columns)
            if _has_single_precision_bins(step):
                self._note_each(columns, [Expectation(is_single_precision=True)] * len(columns))
        elif "_BaseEncoder" in names and hasattr(step, "categories_"):
            refuses_unknown = getattr(step, "handle_unknown", None) == "error"
            self._note_each(columns, [_encoded(known, refuses_unknown) for known in step.categories_])
        elif packages_of(step) & {"xgboost", "lightgbm"}:
            values = [self._values[name] if name else () for name in columns]
            self._note_each(columns, booster_expectations(step, values))
        elif names and _was_fitted_in_single_precision(step):
            self._note_each(columns, [Expectation(is_single_precision=True)] * len(columns))
        return []

    def _as_fitted(self, step: Any, columns: _Columns) -> _Columns:
        """The columns in the order in which the step was fitted."""
        names = getattr(step, "feature_names_in_", ())
        if any(name in self._by_name for name in names) and not reads_by_position(step):
            named = map(self._by_name.get, names)
            return [name if name in columns else None for name in named]
        return columns if getattr(step, "n_features_in_", len(columns)) == len(columns) else []

    def _through_parts(self, transformer: Any, columns: _Columns) -> _Columns:
        output: _Columns = []
        for key, part, _ in transformer.transformers_:
            place = transformer.output_indices_[key]
            chosen = [columns[index] for index in transformer._transformer_to_input_indices[key]]
            kept = self.through(part, chosen)
            width = place.stop - place.start
            output += kept if len(kept) == width else [None] * width
        return output

    def _through_imputer(self, imputer: Any, columns: _Columns) -> _Columns:
        expectation = Expectation(
            missing_is_none=imputer.missing_values is None,
            is_single_precision=getattr(imputer, "_fit_dtype", None) == np.float32,
        )
        self._note_each(columns, [expectation] * len(columns))
        if isinstance(imputer.missing_values, str):
            self._note_each(columns, [Expectation([imputer.missing_values])] * len(columns))
        pairs = zip(columns, imputer.statistics_, strict=True)
        kept = [name for name, fill in pairs if fill == fill or imputer.keep_empty_features]
        indicators = len(imputer.indicator_.features_) if imputer.add_indicator else 0
        return [*kept, *[None] * indicators]

    def _note_each(self, columns: _Columns, expectations: Sequence[Expectation | None]) -> None:
        for name, new in zip(columns, expectations, strict=False):
            if name is not None and new is not None:
                self.expectations[name] = _merged(self.expectations.get(name), new)


def reads_by_position(step: Any) -> bool:
    """Whether the rows go straight to LightGBM, which takes no notice of the names of their columns."""
    while is_pipeline(step) or wrapped_models(step):
        step = step.steps[0][1] if is_pipeline(step) else wrapped_models(step)[0]
    return "lightgbm" in packages_of(step)


def _encoded(categories: Any, refuses_unknown: bool) -> Expectation:
    import pandas as pd

    return Expectation(
        categories=categories[~pd.isna(categories)].tolist(),
        refuses_unknown=refuses_unknown,
        missing_is_none=any(value is None for value in categories),
        is_single_precision=categories.dtype == np.float32,
    )


def _was_fitted_in_single_precision(step: Any) -> bool:
    """Most steps keep what they learn in the type of the rows that they were fitted on."""
    learned = [value for key, value in vars(step).items() if key.endswith("_")]
    arrays = [value for value in learned if isinstance(value, np.ndarray)]
    arrays += [part for array in arrays if array.dtype == object for part in array.flat]
    return any(getattr(array, "dtype", None) == np.float32 for array in arrays)


def _has_single_precision_bins(trees: Any) -> bool:
    """Whether histogram boosting saw 32-bit numbers. Its thresholds lie on or halfway between its values."""
    bins = getattr(getattr(trees, "_bin_mapper", None), "bin_thresholds_", ())
    thresholds = np.concatenate([np.zeros(0), *bins])
    # Whole numbers and simple fractions are alike in both precisions.
    telling = thresholds[thresholds * 1024 % 1 != 0]
    ends_in_zeros = telling.view(np.uint64) % 2**24 == 0
    return bool(2 * ends_in_zeros.sum() > len(telling))


def _merged(old: Expectation | None, new: Expectation) -> Expectation:
    """What two steps that read one column know between them."""
    if old is None:
        return new
    categories = old.categories if new.categories is None else new.categories
    if (
        old.categories is not None
        and new.categories is not None
        and set(old.categories) - set(new.categories)
    ):
        categories = list(dict.fromkeys([*old.categories, *new.categories]))
    return Expectation(
        categories=categories,
        refuses_unknown=old.refuses_unknown or new.refuses_unknown,
        needs_category_type=old.needs_category_type or new.needs_category_type,
        missing_is_none=old.missing_is_none or new.missing_is_none,
        is_single_precision=old.is_single_precision or new.is_single_precision,
    )
