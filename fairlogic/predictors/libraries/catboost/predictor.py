"""The predictor for CatBoost's classifiers, regressors and plain models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fairlogic.predictors.libraries.catboost.saved import catboost_expectations
from fairlogic.predictors.protocol import Answers, Expectation, Predictor, base_classes, is_unnamed


class CatBoostPredictor(Predictor):
    """A plain `CatBoost` gives its raw sums, which for a classifier's loss are logits."""

    def __init__(self, model: Any, name: str) -> None:
        super().__init__(model, name)
        if not model.is_fitted():
            raise ValueError("it is not fitted")
        names = model.feature_names_
        self.inputs = None if is_unnamed(names) else list(names)
        self.takes = "array" if self.inputs is None else "pandas"
        self.classes = np.asarray(model.classes_).tolist() or None
        if ("catboost", "CatBoostClassifier") in base_classes(model):
            self.gives = "classes"
            self.classes = self.classes or [0, 1]
        else:
            self.gives = "logits" if self.classes else "values"

    def expectations(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, Expectation]:
        by_position = catboost_expectations(self.model, len(columns))
        return {name: known for name, known in zip(columns, by_position, strict=True) if known}

    def answer(self, given: Any, with_scores: bool) -> Answers:
        has_scores = with_scores and self.gives == "classes"
        return Answers(self.model.predict(given), self.model.predict_proba(given) if has_scores else None)
