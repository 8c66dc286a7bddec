"""Follows columns through scikit-learn's wrappers and pipelines, to learn what a model knows of each.

Nothing here is relied on for a proof. A part that is not recognised only leaves its columns unknown.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fairlogic.predictors.libraries.scikit_learn.structure import ignores_names, wrapped_models
from fairlogic.predictors.library import traits_of
from fairlogic.predictors.protocol import Expectation, base_classes

# At each position of a step's input: the column that arrives there with its own values, if any.
_Columns = list[str | None]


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
        else:
            self._note_last(step, names, columns)
        return []

    def _note_last(self, step: Any, names: set[str], columns: _Columns) -> None:
        """Note what a step knows of columns that go no further. `names` are its bases in scikit-learn."""
        in_single_precision = [Expectation(is_single_precision=True)] * len(columns)
        values = [self._values[name] if name else () for name in columns]
        if names and hasattr(step, "_preprocessor"):
            # Trees that encode their categories themselves.
            self.through(step._preprocessor, columns)
            if _has_single_precision_bins(step):
                self._note_each(columns, in_single_precision)
        elif "_BaseEncoder" in names and hasattr(step, "categories_"):
            refuses_unknown = getattr(step, "handle_unknown", None) == "error"
            self._note_each(columns, [_encoded(known, refuses_unknown) for known in step.categories_])
        elif (expectations := traits_of(step).expectations(step, values)) is not None:
            self._note_each(columns, expectations)
        elif names and _was_fitted_in_single_precision(step):
            self._note_each(columns, in_single_precision)

    def _as_fitted(self, step: Any, columns: _Columns) -> _Columns:
        """The columns in the order in which the step was fitted."""
        names = getattr(step, "feature_names_in_", ())
        if any(name in self._by_name for name in names) and not ignores_names(step):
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
        hashed=new.hashed or old.hashed,
    )
