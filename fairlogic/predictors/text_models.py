"""Models that read raw text."""

from __future__ import annotations

from typing import Any

import numpy as np

from fairlogic.language.diagnostics import error
from fairlogic.predictors.protocol import Answers, Predictor, base_classes

_TEXTS_PER_PASS = 16


def reads_raw_text(model: Any) -> bool:
    """Whether a scikit-learn pipeline begins with a vectoriser."""
    if hasattr(model, "best_estimator_"):
        return reads_raw_text(model.best_estimator_)
    if steps := getattr(model, "steps", None) or getattr(model, "transformer_list", None):
        return reads_raw_text(steps[0][1])
    return ("sklearn", "_VectorizerMixin") in base_classes(model)


class TransformersPredictor(Predictor):
    takes, batch = "texts", 512

    def __init__(self, model: Any, name: str) -> None:
        super().__init__(model, name)
        if ("transformers", "TextClassificationPipeline") not in base_classes(model):
            raise error(
                f"the pipeline {name} does not classify text", hint='use pipeline("text-classification")'
            )
        self._labels = [label for _, label in sorted(model.model.config.id2label.items())]
        self.classes = self._labels if len(self._labels) > 1 else None

    def answer(self, given: list[str], with_scores: bool) -> Answers:
        # Texts of like length are padded least.
        distinct = sorted(dict.fromkeys(given), key=len)
        answers = self.model(distinct, top_k=None, truncation=True, batch_size=_TEXTS_PER_PASS)
        scores = {
            text: {found["label"]: found["score"] for found in own}
            for text, own in zip(distinct, answers, strict=True)
        }
        probabilities = np.array([[scores[text][label] for label in self._labels] for text in given])
        if self.classes is None:
            return Answers(probabilities[:, 0])
        return Answers(np.array(self._labels)[probabilities.argmax(axis=1)], probabilities)
