"""Plain functions, and whatever else is imported by its name."""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe

from fairlogic.predictors.libraries.scikit_learn.expectations import scikit_expectations
from fairlogic.predictors.libraries.scikit_learn.predictor import in_given_order
from fairlogic.predictors.libraries.scikit_learn.structure import ignores_names, input_names, reads_raw_text
from fairlogic.predictors.library import Library
from fairlogic.predictors.model_files import FileForm, ModelFile
from fairlogic.predictors.protocol import Answers, Expectation, Predictor

_IMPORT_PATH = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")
_MODEL_METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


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
            self.ignores_names = ignores_names(owner)
        if method == "predict_proba" and hasattr(owner, "classes_"):
            self.classes = np.asarray(owner.classes_).tolist()  # type: ignore[union-attr]

    def expectations(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, Expectation]:
        return (
            scikit_expectations(self.model.__self__, columns) if self.inputs and not self.is_function else {}
        )

    def answer(self, given: Any, with_scores: bool) -> Answers:
        return Answers(in_given_order(self._call, given))

    def _call(self, given: Any) -> Any:
        """A frame of probabilities whose columns are labelled by numbers names its classes."""
        answers = self.model(given)
        if is_pandas_dataframe(answers) and answers.shape[1] > 1 and answers.columns.dtype.kind in "biu":
            self.classes = self.classes or answers.columns.tolist()
            return answers[self.classes]
        return answers


def _import(file: ModelFile) -> Any:
    module, _, attribute = file.reference.partition(":")
    folder = str(file.folder.absolute())
    sys.path.insert(0, folder)
    try:
        return reduce(getattr, attribute.split("."), importlib.import_module(module))
    finally:
        sys.path.remove(folder)


LIBRARY = Library(
    name="Python",
    accepts=callable,
    adapt=FunctionPredictor,
    files=[
        FileForm(
            recognises=lambda file: bool(_IMPORT_PATH.fullmatch(file.reference)) and not file.path.exists(),
            example="package.module:name",
            load=_import,
            risk="importing {} runs its code",
        )
    ],
)
