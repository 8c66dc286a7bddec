"""The predictor for scikit-learn's estimators, and for whatever else has their `predict`."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series
from numpy.typing import NDArray

from fairlogic.forms.base import Unreadable
from fairlogic.predictors.libraries.scikit_learn.expectations import scikit_expectations
from fairlogic.predictors.libraries.scikit_learn.structure import (
    final_estimator,
    first_step,
    ignores_names,
    input_names,
    is_pipeline,
    reads_raw_text,
    wrapped_models,
)
from fairlogic.predictors.libraries.scikit_learn.trees import FORESTS
from fairlogic.predictors.library import traits_of
from fairlogic.predictors.protocol import Answers, Expectation, Predictor, base_classes, class_of, packages_of


class EstimatorPredictor(Predictor):
    """Anything with scikit-learn's `predict`."""

    def __init__(self, model: Any, name: str) -> None:
        super().__init__(model, name)
        self.inputs = input_names(model)
        last = final_estimator(model)
        self.notes = traits_of(last).notes(last, name)
        self._gives_margins = traits_of(last).gives_margins(last)
        self.ignores_names = ignores_names(model)
        self.splits_at_seen_values = any(_trees_behind_steps(model))
        if (classes := getattr(model, "classes_", None)) is not None:
            self.classes = np.asarray(classes).tolist()
            self.gives = None if self._gives_margins else "classes"
            self.ends_linear = self._gives_margins
            if ("fairlogic", "FairRuleClassifier") in base_classes(last):
                self.favourable = self.classes[last._favoured]
        elif _is_regressor(model):
            self.gives = "values"
        if reads_raw_text(model):
            self.takes = "texts"
        elif self.inputs is not None:
            self.takes = "pandas"
        elif hasattr(model, "n_features_in_"):
            self.takes = "array"

    def expectations(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, Expectation]:
        return scikit_expectations(self.model, columns)

    def answer(self, given: Any, with_scores: bool) -> Answers:
        prediction = in_given_order(self.model.predict, given)
        may_give_classes = self.gives in ("classes", None) and not self._gives_margins
        if not with_scores or not may_give_classes or not hasattr(self.model, "predict_proba"):
            return Answers(prediction)
        probabilities = in_given_order(self.model.predict_proba, given)
        if probabilities.size == len(probabilities) and self.classes is None:
            probabilities = np.column_stack([1 - probabilities, probabilities])
        return Answers(prediction, probabilities)

    def training_centres(self) -> dict[int, float]:
        model = first_step(self.model)
        if "sklearn" not in packages_of(model) or hasattr(model, "estimators_features_"):
            return {}
        for learned in (getattr(model, name, None) for name in ("mean_", "center_", "statistics_")):
            if isinstance(learned, np.ndarray) and learned.dtype.kind == "f":
                return {place: centre for place, centre in enumerate(learned.tolist()) if np.isfinite(centre)}
        members = np.ravel(np.array(getattr(model, "estimators_", [model]), object))
        trees = [member.tree_ for member in members if hasattr(member, "tree_")]
        features = np.concatenate([np.zeros(0, int), *(tree.feature for tree in trees)])
        thresholds = np.concatenate([np.zeros(0), *(tree.threshold for tree in trees)])
        places = np.unique(features[features >= 0]).tolist()
        return {place: float(np.median(thresholds[features == place])) for place in places}

    def thresholds_met(self, given: Any) -> int:
        count = 0
        for steps, trees in _trees_behind_steps(self.model):
            features = given
            with warnings.catch_warnings(action="ignore"):
                for step in steps:
                    features = step.transform(features)
            thresholds = traits_of(trees).thresholds(trees)
            count += sum(_count_among(values, features, index) for index, values in thresholds.items())
        return count

    def with_hard_voting(self) -> Predictor:
        copied = deepcopy(self.model)
        forest = final_estimator(copied)
        package, name = class_of(forest)
        if package != "sklearn" or name not in FORESTS:
            raise Unreadable(f"hard voting by {name}, which is no forest")
        for estimator in getattr(forest, "estimators_", [forest]):
            value = estimator.tree_.value
            value[:] = np.arange(value.shape[2]) == value.argmax(axis=2)[..., None]
        return EstimatorPredictor(copied, self.name)


def _trees_behind_steps(model: Any, before: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each estimator that splits at the values that it saw and has steps before it, with those steps."""
    if is_pipeline(model):
        steps = (step for _, step in model.steps[:-1] if hasattr(step, "transform"))
        yield from _trees_behind_steps(model.steps[-1][1], (*before, *steps))
    elif before and traits_of(model).splits_at_seen_values:
        yield before, model
    for inner in wrapped_models(model):
        yield from _trees_behind_steps(inner, before)


def _count_among(thresholds: set[float], features: Any, index: int) -> int:
    """How many of the thresholds are values of one feature, in 32 bits."""
    column = features.iloc[:, index] if hasattr(features, "iloc") else features[:, [index]]
    if str(getattr(column, "dtype", "")) == "category":
        return 0
    column = column.toarray() if hasattr(column, "toarray") else column
    return int(np.isin(np.array(list(thresholds), np.float32), np.asarray(column, np.float32)).sum())


def _is_regressor(model: Any) -> bool:
    if ("sklearn", "BaseEstimator") not in base_classes(model):
        return False
    return bool(model.__sklearn_tags__().estimator_type == "regressor")


def in_given_order(call: Callable[[Any], Any], given: Any) -> NDArray[Any]:
    """The answers in the order of the rows. A pandas Series or frame is aligned by its index."""
    if not is_pandas_dataframe(given):
        return np.asarray(call(given))
    index = given.index
    # The model may sort its frame in place, or add columns to it.
    answers = call(given.copy(deep=False))
    is_indexed = is_pandas_series(answers) or is_pandas_dataframe(answers)
    if not is_indexed or len(answers) != len(index):
        return np.asarray(answers)
    if not index.is_unique:
        # Labels that repeat do not tell which row an answer is for.
        return in_given_order(call, given.reset_index(drop=True))
    if answers.index.equals(index):
        return np.asarray(answers)
    is_numbered = _is_numbered(answers.index)
    if _is_reordering(answers.index, index) and not is_numbered:
        return np.asarray(answers.reindex(index))
    if (key := answers.index.name) in given.columns and _is_reordering(answers.index, given[key]):
        return np.asarray(answers.reindex(given[key]))
    if is_numbered and not answers.index.isin(index).all():
        return np.asarray(answers)
    if not _is_numbered(index):
        # Labels that could also be positions do not tell which row an answer is for.
        return in_given_order(call, given.reset_index(drop=True))
    raise ValueError("the index of what it returned does not name the rows that it was given")


def _is_numbered(index: Any) -> bool:
    return index.dtype.kind in "iu" and bool((index == np.arange(len(index))).all())


def _is_reordering(index: Any, labels: Any) -> bool:
    return bool(index.is_unique and labels.is_unique and index.isin(labels).all())
