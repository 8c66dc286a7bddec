"""XGBoost and LightGBM: predictors for their own model objects, and what their models know."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import accumulate, pairwise, zip_longest
from typing import Any

import numpy as np

from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, diagnose
from fairlogic.language.statements import Gives
from fairlogic.predictors.protocol import Answers, Expectation, Form, Predictor, packages_of

# What `predict` gives for each objective. Every other objective, a custom one too, gives values.
_XGBOOST_GIVES: dict[str, Gives] = {
    "binary:logistic": "probabilities",
    "multi:softprob": "probabilities",
    "binary:logitraw": "logits",
    "binary:hinge": "classes",
    "multi:softmax": "classes",
}
_LIGHTGBM_CLASSIFIERS = ("binary", "cross_entropy", "multiclass", "multiclassova")


def is_unnamed(names: Sequence[Any]) -> bool:
    """Whether these are the names that LightGBM makes up for the columns of an array."""
    return all(name == f"Column_{position}" for position, name in enumerate(names))


class _BoosterPredictor(Predictor):
    takes: Form = "matrix"

    def _name_inputs(self, names: Sequence[str] | None) -> None:
        if names and not is_unnamed(names):
            self.takes = "pandas"
            self.inputs = list(names)

    def expectations(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, Expectation]:
        by_position = booster_expectations(self.model, list(columns.values()))
        return {name: known for name, known in zip(columns, by_position, strict=False) if known}


class XgboostPredictor(_BoosterPredictor):
    """An `xgboost.Booster`. With `as_estimator`, it is asked as the estimator that saved it would be."""

    def __init__(self, model: Any, name: str, as_estimator: bool = False) -> None:
        super().__init__(model, name)
        self._name_inputs(model.feature_names)
        learner = json.loads(model.save_config())["learner"]
        objective = learner["objective"]["name"]
        self.gives = _XGBOOST_GIVES.get(objective, "values")
        # The estimator cuts even a raw margin at 0.5.
        self._cuts_margin = as_estimator and objective == "binary:logitraw"
        if self._cuts_margin:
            self.gives = "classes"
        if self.gives != "values":
            self.classes = list(range(max(2, int(learner["learner_model_param"]["num_class"]))))
        if int(learner["learner_model_param"].get("num_target", 1)) > 1:
            self.units = "labels"
            self.classes = None
        self.as_estimator = as_estimator
        self.rounds = xgboost_rounds(model, as_estimator)
        self.notes = _xgboost_notes(model, self.rounds, name)

    def answer(self, given: Any, with_scores: bool) -> Answers:
        import xgboost

        rows = xgboost.DMatrix(given, enable_categorical=True, feature_types=self.model.feature_types)
        is_cut = self.rounds < self.model.num_boosted_rounds()
        output = self.model.predict(rows, iteration_range=(0, self.rounds if is_cut else 0))
        if self._cuts_margin:
            output = output > 0.5
        return Answers(output.astype(np.int64) if self.gives == "classes" else output)


class LightGbmPredictor(_BoosterPredictor):
    """A `lightgbm.Booster`."""

    def __init__(self, model: Any, name: str) -> None:
        super().__init__(model, name)
        self._name_inputs(model.feature_name())
        saved = model.dump_model(num_iteration=1)
        objective = saved.get("objective", "custom").partition(" ")[0]
        if objective in _LIGHTGBM_CLASSIFIERS:
            self.gives = "probabilities"
            self.classes = list(range(max(2, saved["num_class"])))
        elif objective == "custom":
            self.ends_linear = True
        else:
            self.gives = "values"
        self.notes = booster_notes(model, name)

    def answer(self, given: Any, with_scores: bool) -> Answers:
        return Answers(self.model.predict(given))


def xgboost_rounds(booster: Any, as_estimator: bool) -> int:
    """How many rounds answer. After early stopping an estimator stops at the best; a `Booster` does not."""
    best = booster.attr("best_iteration")
    return int(best) + 1 if as_estimator and best is not None else int(booster.num_boosted_rounds())


def booster_notes(model: Any, name: str) -> list[Diagnostic]:
    """How many rounds are audited, if early stopping left a choice. Nothing for any other model."""
    booster = _booster_of(model)
    if booster is None:
        return []
    if "xgboost" in packages_of(booster):
        return _xgboost_notes(booster, xgboost_rounds(booster, as_estimator=booster is not model), name)
    if 0 < booster.best_iteration < booster.current_iteration():
        return [_stopped_at_best(name, booster.best_iteration, booster.current_iteration())]
    return []


def _xgboost_notes(booster: Any, rounds: int, name: str) -> list[Diagnostic]:
    best = xgboost_rounds(booster, as_estimator=True)
    total = booster.num_boosted_rounds()
    if best == total:
        return []
    if rounds == best:
        return [_stopped_at_best(name, best, total)]
    message = f"audited all {total:,} rounds of {name}, as `Booster.predict` uses them; the best was {best:,}"
    hint = f"if only the best rounds are served, give booster[:{best}] instead"
    return [diagnose(Code.BEST_ROUNDS, message, hint=hint, rounds=rounds, best=best, total=total)]


def _stopped_at_best(name: str, best: int, total: int) -> Diagnostic:
    message = f"audited the best {best:,} of the {total:,} rounds of {name}, as its `predict` uses them"
    return diagnose(Code.BEST_ROUNDS, message, rounds=best, best=best, total=total)


def gives_raw_margins(model: Any) -> bool:
    """Whether this is a LightGBM estimator with a custom objective, whose `predict` gives no classes."""
    return "lightgbm" in packages_of(model) and callable(getattr(model, "_objective", None))


def _booster_of(model: Any) -> Any:
    """The library's own model inside a fitted estimator, or the model if it is one. Otherwise None."""
    if not packages_of(model) & {"xgboost", "lightgbm"}:
        return None
    return getattr(model, "_Booster", None) if hasattr(model, "fit") else model


def booster_expectations(model: Any, values: Sequence[Sequence[Any]]) -> list[Expectation | None]:
    """What a booster knows of each of its features. `values` has some that the data holds for each."""
    booster = _booster_of(model)
    if booster is None:
        return []
    if "xgboost" in packages_of(booster):
        return _xgboost_expectations(booster, values)
    return _lightgbm_expectations(booster, values)


def xgboost_categories(booster: Any, values: Sequence[Sequence[Any]] = ()) -> list[Any]:
    """Each feature's categories in the order of their codes, or None where the model names none.

    `values` has some that the data holds for each feature.
    """
    saved = []
    if "c" in (booster.feature_types or ()):
        trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
        saved = trees.get("gbtree", trees)["model"].get("cats", {}).get("enc", [])
    if not saved:
        return [None] * booster.num_features()
    return [_saved_categories(entry, seen or ()) for entry, seen in zip_longest(saved, values[: len(saved)])]


def _saved_categories(saved: Mapping[str, Any], seen: Sequence[Any]) -> Any:
    if "offsets" not in saved:
        return np.array(saved["values"])
    content = np.array(saved["values"]).astype(np.uint8).tobytes()
    offsets = saved["offsets"]
    names = [content[start:end].decode(errors="replace") for start, end in pairwise(offsets)]
    texts = sorted(value for value in seen if isinstance(value, str))
    if content.isascii() or (texts and set(texts) <= set(names)):
        return np.array(names, object) if names else None
    # From pandas, XGBoost cuts the names' bytes at their lengths in characters. Only the data can mend that.
    is_cut_alike = list(accumulate(map(len, texts), initial=0)) == offsets
    return np.array(texts, object) if is_cut_alike and "".join(texts).encode().startswith(content) else None


def _xgboost_expectations(booster: Any, values: Sequence[Sequence[Any]]) -> list[Expectation | None]:
    if not booster.feature_names:
        return []
    kinds = zip(booster.feature_types or (), xgboost_categories(booster, values), strict=False)
    expectations: list[Expectation | None] = []
    for kind, known in kinds:
        if kind == "c":
            expectations.append(
                Expectation(categories=known, refuses_unknown=known is not None, needs_category_type=True)
            )
        else:
            expectations.append(None)
    return expectations


def _lightgbm_expectations(booster: Any, values: Sequence[Sequence[Any]]) -> list[Expectation | None]:
    """LightGBM keeps a list of categories for each such column, in order, but not which columns they are."""
    lists = booster.pandas_categorical or []
    if len(values) != booster.num_feature():
        return []
    saved = booster.dump_model(num_iteration=1)
    infos = [saved["feature_infos"].get(name) for name in saved["feature_names"]]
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

    @cache
    def best(first_list: int, first_feature: int) -> tuple[float, tuple[int, ...]]:
        if first_list == len(lists):
            return 0.0, ()
        choices = []
        for feature in range(first_feature, len(values) - (len(lists) - first_list) + 1):
            fit, rest = best(first_list + 1, feature + 1)
            choices.append((fits[first_list][feature] + fit, (feature, *rest)))
        return max(choices)

    expectations: list[Expectation | None] = [None] * len(values)
    for feature, known in zip(best(0, 0)[1], lists, strict=True):
        expectations[feature] = Expectation(known, needs_category_type=True)
    return expectations


def _is_text(values: Sequence[Any]) -> bool:
    return any(isinstance(value, str) for value in values)


def _fit(categories: Sequence[Any], values: Sequence[Any], info: Mapping[str, Any] | None) -> float:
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
