"""The predictor for XGBoost's `Booster`, and what one knows of its rounds and its categories."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise, zip_longest
from typing import Any

import numpy as np

from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, diagnose
from fairlogic.language.statements import Gives
from fairlogic.predictors.libraries.boosters import BoosterPredictor, stopped_at_best
from fairlogic.predictors.protocol import Answers, Expectation

# What `predict` gives for each objective. Every other objective, a custom one too, gives values.
_GIVES: dict[str, Gives] = {
    "binary:logistic": "probabilities",
    "multi:softprob": "probabilities",
    "binary:logitraw": "logits",
    "binary:hinge": "classes",
    "multi:softmax": "classes",
}


class XgboostPredictor(BoosterPredictor):
    """An `xgboost.Booster`. With `as_estimator`, it is asked as the estimator that saved it would be."""

    def __init__(self, model: Any, name: str, as_estimator: bool = False) -> None:
        super().__init__(model, name)
        self._name_inputs(model.feature_names)
        learner = json.loads(model.save_config())["learner"]
        objective = learner["objective"]["name"]
        self.gives = _GIVES.get(objective, "values")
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
        self.notes = xgboost_notes(model, self.rounds, name)

    def answer(self, given: Any, with_scores: bool) -> Answers:
        import xgboost

        rows = xgboost.DMatrix(given, enable_categorical=True, feature_types=self.model.feature_types)
        is_cut = self.rounds < self.model.num_boosted_rounds()
        output = self.model.predict(rows, iteration_range=(0, self.rounds if is_cut else 0))
        if self._cuts_margin:
            output = output > 0.5
        return Answers(output.astype(np.int64) if self.gives == "classes" else output)


def xgboost_rounds(booster: Any, as_estimator: bool) -> int:
    """How many rounds answer. After early stopping an estimator stops at the best; a `Booster` does not."""
    best = booster.attr("best_iteration")
    return int(best) + 1 if as_estimator and best is not None else int(booster.num_boosted_rounds())


def xgboost_notes(booster: Any, rounds: int, name: str) -> list[Diagnostic]:
    """How many rounds are audited, if early stopping left a choice."""
    best = xgboost_rounds(booster, as_estimator=True)
    total = booster.num_boosted_rounds()
    if best == total:
        return []
    if rounds == best:
        return [stopped_at_best(name, best, total)]
    message = f"audited all {total:,} rounds of {name}, as `Booster.predict` uses them; the best was {best:,}"
    hint = f"if only the best rounds are served, give booster[:{best}] instead"
    return [diagnose(Code.BEST_ROUNDS, message, hint=hint, rounds=rounds, best=best, total=total)]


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


def xgboost_expectations(booster: Any, values: Sequence[Sequence[Any]]) -> list[Expectation | None]:
    """What a booster knows of each feature. `values` has some that the data holds for each."""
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
