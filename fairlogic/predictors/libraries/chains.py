"""A network or another library's own model, after scikit-learn's transformers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from fairlogic.predictors.libraries.scikit_learn.expectations import scikit_expectations
from fairlogic.predictors.libraries.scikit_learn.files import PICKLE_SAVERS
from fairlogic.predictors.libraries.scikit_learn.retraining import estimator_loss
from fairlogic.predictors.libraries.scikit_learn.structure import input_names, reads_raw_text
from fairlogic.predictors.library import Library, adapt, adapting_library
from fairlogic.predictors.outputs import OutputReading
from fairlogic.predictors.protocol import Answers, Expectation, Predictor, class_of
from fairlogic.predictors.reading.feeds import OwnStep
from fairlogic.predictors.reading.parts import Parts, Readers, behind, parts_of
from fairlogic.predictors.reading.preparation import passes_through
from fairlogic.predictors.retraining import Examples, Retraining, retraining_of


class ChainPredictor(Predictor):
    """A pipeline whose last step has a predictor of its own, `last`. A list of fitted steps is made one."""

    def __init__(self, model: Any, name: str) -> None:
        from sklearn.pipeline import make_pipeline

        super().__init__(make_pipeline(*model) if isinstance(model, list | tuple) else model, name)
        *steps, last = _steps_of(model)
        self.steps = [step for step in steps if not passes_through(step)]
        self.last = adapt(last, name)
        for said in ("classes", "gives", "units", "ends_linear", "is_network", "batch", "notes"):
            setattr(self, said, getattr(self.last, said))
        self.inputs = input_names(self.steps[0])
        self.takes = "texts" if reads_raw_text(self.model) else "array" if self.inputs is None else "pandas"

    def features(self, given: Any) -> Any:
        """The rows as the last step takes them."""
        for step in self.steps:
            given = step.transform(given)
        return self.as_last_takes(given)

    def as_last_takes(self, features: Any) -> Any:
        """A network takes one dense matrix."""
        if self.last.takes != "matrix":
            return features
        return np.asarray(features.toarray() if hasattr(features, "toarray") else features, np.float64)

    def answer(self, given: Any, with_scores: bool) -> Answers:
        return self.last.answer(self.features(given), with_scores)

    def examine(self, given: Any) -> None:
        self.last.examine(self.features(given))
        self.gives, self.units, self.ends_linear = self.last.gives, self.last.units, self.last.ends_linear

    def expectations(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, Expectation]:
        return scikit_expectations(self.model, columns)


def _steps_of(model: Any) -> list[Any]:
    if isinstance(model, list | tuple):
        return list(model)
    return [step for _, step in model.steps] if class_of(model) == ("sklearn", "Pipeline") else []


def _is_chain(model: Any) -> bool:
    """A pipeline that ends in an estimator is scikit-learn's own to ask."""
    *steps, last = _steps_of(model) or [None]
    steps = [step for step in steps if not passes_through(step)]
    if not steps or not all(hasattr(step, "transform") for step in steps):
        return False
    library = adapting_library(last)
    is_own = library is not None and library.name not in ("scikit-learn", "Python")
    return is_own or (library is not None and isinstance(model, list | tuple))


def _read(predictor: ChainPredictor) -> Parts:
    to_last = OwnStep(lambda features, _: list(features), predictor.as_last_takes)
    return behind([*predictor.steps, to_last], parts_of(predictor.last))


def _train(predictor: ChainPredictor, reading: OutputReading, examples: Examples) -> Any:
    """The transformers stay as they were fitted."""
    twins = examples.twins and (predictor.features(examples.twins[0]), predictor.features(examples.twins[1]))
    prepared = replace(examples, given=predictor.features(examples.given), twins=twins)
    model = copy(predictor.model)
    name, _ = model.steps[-1]
    model.steps = [
        *model.steps[:-1],
        (name, retraining_of(predictor.last).train(predictor.last, reading, prepared)),
    ]
    return model


def _can_train(predictor: ChainPredictor) -> bool:
    return bool(retraining_of(predictor.last))


LIBRARY = Library(
    name="pipelines of these",
    accepts=_is_chain,
    adapt=ChainPredictor,
    readers=Readers(served=_read),
    retraining=Retraining(_train, can_train=_can_train, loss=estimator_loss),
    savers=PICKLE_SAVERS,
)
