"""Predictors for fitted estimators and for plain functions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series
from numpy.typing import NDArray

from fairlogic.predictors.libraries.boosters import booster_notes, gives_raw_margins
from fairlogic.predictors.libraries.scikit_learn.structure import (
    final_estimator,
    input_names,
    scikit_expectations,
)
from fairlogic.predictors.libraries.transformers import reads_raw_text
from fairlogic.predictors.protocol import Answers, Expectation, Predictor, base_classes

_MODEL_METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


class EstimatorPredictor(Predictor):
    """Anything with scikit-learn's `predict`."""

    def __init__(self, model: Any, name: str) -> None:
        super().__init__(model, name)
        self.inputs = input_names(model)
        last = final_estimator(model)
        self.notes = booster_notes(last, name)
        self._gives_margins = gives_raw_margins(last)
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


class FunctionPredictor(Predictor):
    """A function of a data frame."""

    # A function may rank the rows that it is given, so they are never split.
    batch = 1 << 62

    def __init__(self, model: Any, name: str) -> None:
        super().__init__(model, name)
        owner = getattr(model, "__self__", None)
        method = getattr(model, "__name__", "")
        self.is_function = owner is None or method not in _MODEL_METHODS
        if not self.is_function and not reads_raw_text(owner) and (names := input_names(owner)):
            self.inputs = names
            self.takes = "pandas"
        if method == "predict_proba" and hasattr(owner, "classes_"):
            self.classes = np.asarray(owner.classes_).tolist()  # type: ignore[union-attr]

    def expectations(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, Expectation]:
        return scikit_expectations(self.model.__self__, columns) if self.inputs else {}

    def answer(self, given: Any, with_scores: bool) -> Answers:
        return Answers(in_given_order(self._call, given))

    def _call(self, given: Any) -> Any:
        """A frame of probabilities whose columns are labelled by numbers names its classes."""
        answers = self.model(given)
        if is_pandas_dataframe(answers) and answers.shape[1] > 1 and answers.columns.dtype.kind in "biu":
            self.classes = self.classes or answers.columns.tolist()
            return answers[self.classes]
        return answers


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
