"""The predictor for LightGBM's `Booster`, and what one knows of its rounds and its categories."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from fairlogic.language.diagnostics import Diagnostic
from fairlogic.predictors.libraries.boosters import BoosterPredictor, stopped_at_best
from fairlogic.predictors.protocol import Answers, Expectation

_CLASSIFIERS = ("binary", "cross_entropy", "multiclass", "multiclassova")


class LightGbmPredictor(BoosterPredictor):
    """A `lightgbm.Booster`."""

    ignores_names = True

    def __init__(self, model: Any, name: str) -> None:
        super().__init__(model, name)
        self._name_inputs(model.feature_name())
        saved = model.dump_model(num_iteration=1)
        objective = saved.get("objective", "custom").partition(" ")[0]
        if objective in _CLASSIFIERS:
            self.gives = "probabilities"
            self.classes = list(range(max(2, saved["num_class"])))
        elif objective == "custom":
            self.ends_linear = True
        else:
            self.gives = "values"
        self.notes = lightgbm_notes(model, name)

    def answer(self, given: Any, with_scores: bool) -> Answers:
        return Answers(self.model.predict(given))


def lightgbm_notes(booster: Any, name: str) -> list[Diagnostic]:
    """How many rounds are audited, if early stopping left a choice."""
    if 0 < booster.best_iteration < booster.current_iteration():
        return [stopped_at_best(name, booster.best_iteration, booster.current_iteration())]
    return []


def feature_infos(booster: Any) -> list[dict[str, Any]]:
    """What it saw of each feature. That is empty for one that was constant in training."""
    saved = booster.dump_model(num_iteration=1)
    return [saved["feature_infos"].get(name, {}) for name in saved["feature_names"]]


def lightgbm_expectations(booster: Any, values: Sequence[Sequence[Any]]) -> list[Expectation | None]:
    """LightGBM keeps a list of categories for each such column, in order, but not which columns they are."""
    lists = booster.pandas_categorical or []
    if len(values) != booster.num_feature():
        return []
    infos = feature_infos(booster)
    if not lists:
        # A model that was trained from a saved `Dataset` has the codes of its categories, but no names.
        return [
            Expectation(needs_category_type=True) if info and info["values"] and _is_text(seen) else None
            for seen, info in zip(values, infos, strict=True)
        ]
    fits = [
        [_fit(known, column_values, info) for column_values, info in zip(values, infos, strict=True)]
        for known in lists
    ]
    expectations: list[Expectation | None] = [None] * len(values)
    for feature, known in zip(_best_features(fits), lists, strict=True):
        expectations[feature] = Expectation(known, needs_category_type=True)
    return expectations


def _best_features(fits: Sequence[Sequence[float]]) -> tuple[int, ...]:
    """A feature for each list, in rising order, with the highest sum of `fits[list][feature]`."""

    @cache
    def best(first_list: int, first_feature: int) -> tuple[float, tuple[int, ...]]:
        if first_list == len(fits):
            return 0.0, ()
        choices = []
        for feature in range(first_feature, len(fits[0]) - (len(fits) - first_list) + 1):
            fit, rest = best(first_list + 1, feature + 1)
            choices.append((fits[first_list][feature] + fit, (feature, *rest)))
        return max(choices)

    return best(0, 0)[1]


def _is_text(values: Sequence[Any]) -> bool:
    return any(isinstance(value, str) for value in values)


def _fit(categories: Sequence[Any], values: Sequence[Any], info: Mapping[str, Any]) -> float:
    """How well a list of categories suits a feature, by what the model and the data show of the feature."""
    fit = 2.0 * _is_text(values)
    if info and info["values"]:
        fit += 2
    elif info and not 0 <= info["min_value"] <= info["max_value"] < len(categories):
        # An ordered category is split as a number, but its codes cannot lie outside the list.
        fit -= 4
    known = {str(value).strip() for value in categories}
    seen = {str(value).strip().removesuffix(".0") for value in values}
    return fit + len(known & seen) / max(1, len(known | seen))
