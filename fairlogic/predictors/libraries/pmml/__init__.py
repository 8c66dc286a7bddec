"""PMML files, which PMML4S evaluates."""

from __future__ import annotations

from typing import Any

from fairlogic.language.text_files import read_bytes
from fairlogic.predictors.libraries.pmml.document import Document
from fairlogic.predictors.libraries.pmml.predictor import PmmlPredictor
from fairlogic.predictors.libraries.pmml.sums import read_pmml
from fairlogic.predictors.library import Library
from fairlogic.predictors.model_files import MOST_MODEL_BYTES, FileForm
from fairlogic.predictors.protocol import Predictor, packages_of
from fairlogic.predictors.reading.parts import Readers


def _adapt(model: Any, name: str) -> Predictor:
    if not isinstance(model, Document):
        raise TypeError("give the path of its PMML file, and not an evaluator")
    return PmmlPredictor(model, name)


LIBRARY = Library(
    name="PMML",
    packages={"pypmml": "pypmml"},
    extra="pmml",
    backends=["py4j"],
    accepts=lambda model: isinstance(model, Document) or "pypmml" in packages_of(model),
    adapt=_adapt,
    files=[
        FileForm(
            suffixes=[".pmml", ".xml"],
            load=lambda file: Document.parsed(read_bytes(file.path, file.at, MOST_MODEL_BYTES)),
            risk=None,
        )
    ],
    readers=Readers(served=read_pmml),
)
