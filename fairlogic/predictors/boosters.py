"""Predictors for XGBoost's and LightGBM's own model objects, as their native files give them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fairlogic.predictors.networks import Network
from fairlogic.predictors.protocol import Answers, base_classes


def is_unnamed(names: Sequence[Any]) -> bool:
    """LightGBM makes up names for the columns of an array."""
    return all(name == f"Column_{position}" for position, name in enumerate(names))


def with_categories(frame: Any, model: Any) -> Any:
    """Both libraries take text only as pandas categories, which they recode to those of the training rows."""
    if not {package for package, _ in base_classes(model)} & {"xgboost", "lightgbm"}:
        return frame
    texts = [name for name, dtype in frame.dtypes.items() if dtype.kind == "O" and dtype.name != "category"]
    return frame.astype(dict.fromkeys(texts, "category")) if texts else frame


class _Booster(Network):
    batch = 1 << 18

    def _describe(self, names: Sequence[str] | None, gives_chances: bool) -> None:
        if names and not is_unnamed(names):
            self.takes, self.inputs = "frame", list(names)
        self.is_regressor = not gives_chances

    def prepared(self, given: Any) -> Any:
        if self.inputs is None:
            return given
        return with_categories(nw.from_native(given, eager_only=True).to_pandas(), self.model)

    def _answers(self, output: Any) -> Answers:
        return Answers(np.asarray(output)) if self.is_regressor else self.read(output)


class XgboostPredictor(_Booster):
    def __init__(self, model: Any, name: str) -> None:
        super().__init__(model, name)
        objective = json.loads(model.save_config())["learner"]["objective"]["name"]
        self._describe(
            model.feature_names, objective in ("binary:logistic", "binary:hinge") or "multi" in objective
        )

    def answer(self, given: Any, with_scores: bool) -> Answers:
        # As the library's classifier does, without the trees grown after early stopping's best.
        best = self.model.attr("best_iteration")
        rounds = (0, 0 if best is None else int(best) + 1)
        output = self.model.inplace_predict(self.prepared(given), iteration_range=rounds)
        is_class = output.ndim == 1 and "multi:softmax" in self.model.save_config()
        return Answers(output.astype(np.int64)) if is_class else self._answers(output)


class LightGbmPredictor(_Booster):
    def __init__(self, model: Any, name: str) -> None:
        super().__init__(model, name)
        objective = model.dump_model(num_iteration=1).get("objective", "")
        self._describe(model.feature_name(), objective.startswith(("binary", "multiclass", "cross_entropy")))

    def answer(self, given: Any, with_scores: bool) -> Answers:
        return self._answers(self.model.predict(self.prepared(given)))
