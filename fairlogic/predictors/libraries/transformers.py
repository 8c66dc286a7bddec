"""transformers, whose pipelines classify raw text."""

from __future__ import annotations

from typing import Any

import numpy as np

from fairlogic.language.diagnostics import error
from fairlogic.predictors.library import Library
from fairlogic.predictors.model_files import FileForm, ModelFile
from fairlogic.predictors.protocol import Answers, Predictor, base_classes

_HUB = "huggingface:"
_TEXTS_PER_PASS = 16


class TransformersPredictor(Predictor):
    """A transformers pipeline that classifies text."""

    takes = "texts"
    batch = 512

    def __init__(self, model: Any, name: str) -> None:
        super().__init__(model, name)
        if ("transformers", "TextClassificationPipeline") not in base_classes(model):
            raise error(
                f"the pipeline {name} does not classify text", hint='use pipeline("text-classification")'
            )
        config = model.model.config
        self._labels = [label for _, label in sorted(config.id2label.items())]
        self.gives = "values" if config.problem_type == "regression" else "probabilities"
        if len(self._labels) > 1:
            self.classes = self._labels
        if config.problem_type == "multi_label_classification":
            self.units = "labels"

    def answer(self, given: list[str], with_scores: bool) -> Answers:
        # Texts of like length are padded least.
        distinct = sorted(dict.fromkeys(given), key=len)
        can_pad = (
            self.model.tokenizer.pad_token is not None and self.model.model.config.pad_token_id is not None
        )
        answers = self.model(
            distinct,
            top_k=None,
            truncation=True,
            max_length=self._most_tokens(),
            batch_size=_TEXTS_PER_PASS if can_pad else 1,
        )
        scores = {
            text: {entry["label"]: entry["score"] for entry in entries}
            for text, entries in zip(distinct, answers, strict=True)
        }
        return Answers(np.array([[scores[text][label] for label in self._labels] for text in given]))

    def _most_tokens(self) -> int | None:
        """The tokenizer's own limit or, if it has none, the number of positions that the network has."""
        network = self.model.model
        positions = getattr(network.config, "max_position_embeddings", None)
        if positions is None or not 0 < positions < self.model.tokenizer.model_max_length:
            return None
        # RoBERTa and its kin number the positions from after the padding token's.
        padding = getattr(getattr(network.base_model, "embeddings", None), "padding_idx", -1)
        return int(positions - padding - 1)


def _load(file: ModelFile) -> Any:
    import transformers

    place = file.reference.removeprefix(_HUB) if file.reference.startswith(_HUB) else str(file.path)
    safety: dict[str, Any] = {} if file.trust else {"use_safetensors": True}
    # Loaded first, since a pipeline that is given a name looks for a TensorFlow model too.
    network = transformers.AutoModelForSequenceClassification.from_pretrained(
        place, trust_remote_code=file.trust, **safety
    )
    pipeline: Any = transformers.pipeline
    return pipeline("text-classification", network, tokenizer=place, trust_remote_code=file.trust)


LIBRARY = Library(
    name="Transformers",
    packages={"transformers": "transformers"},
    extra="transformers",
    accepts=lambda model: ("transformers", "Pipeline") in base_classes(model),
    adapt=TransformersPredictor,
    files=[
        FileForm(
            recognises=lambda file: file.reference.startswith(_HUB) or (file.path / "config.json").is_file(),
            example=f"{_HUB}name",
            load=_load,
            risk=None,
        )
    ],
)
