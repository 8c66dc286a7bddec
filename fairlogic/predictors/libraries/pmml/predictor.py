"""A PMML model as a predictor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any
from xml.etree.ElementTree import SubElement

import numpy as np

from fairlogic.predictors.libraries.pmml.document import Document
from fairlogic.predictors.libraries.pmml.evaluator import classes_of, evaluated
from fairlogic.predictors.protocol import Answers, Expectation, Predictor

_PREDICTED = "fairlogic:predicted"
_GIVE_CHANCES = ("logit", "softmax", "probit", "cloglog", "loglog", "cauchit")


class PmmlPredictor(Predictor):
    """It answers with the document's output of the feature `decision`, if it has one and is `deciding`."""

    takes = "pandas"
    ignores_names = True
    batch = 20_000

    def __init__(self, model: Document, name: str, deciding: bool = True) -> None:
        super().__init__(model, name)
        self.types = {name: model.type_of(name) for name in model.inputs}
        self.inputs = list(self.types)
        self.text_inputs = [name for name, kind in self.types.items() if kind == "string"]
        element = deepcopy(model.model)
        function = element.get("functionName")
        if function not in ("classification", "regression"):
            raise ValueError(f"its function is {function}, and not classification or regression")
        decisions = [
            own.attrib["name"] for own in element.iterfind("Output/OutputField[@feature='decision']")
        ]
        if deciding and len(decisions) > 1:
            raise ValueError(f"it has {len(decisions)} outputs that are decisions, so its own is not known")
        self.decision = decisions[0] if deciding and decisions else None
        classes = classes_of(model.text_with(element))
        if self.decision or classes:
            self.gives = "classes"
            self.classes = None if self.decision else classes
        else:
            link = element.get("normalizationMethod") or element.get("linkFunction")
            self.gives = "probabilities" if link in _GIVE_CHANCES else "values"
        self.gives_points = element.tag == "Scorecard" and not self.decision
        if (outputs := element.find("Output")) is None:
            outputs = SubElement(element, "Output")
        kind = {bool: "boolean", int: "integer", str: "string"}.get(type(classes[0])) if classes else None
        SubElement(
            outputs, "OutputField", name=_PREDICTED, feature="predictedValue", dataType=kind or "double"
        )
        for place, value in enumerate(self.classes or ()):
            written = str(value).lower() if kind == "boolean" else str(value)
            SubElement(
                outputs,
                "OutputField",
                name=f"fairlogic:{place}",
                feature="probability",
                value=written,
                dataType="double",
            )
        self._text = model.text_with(element)

    def answer(self, given: Any, with_scores: bool) -> Answers:
        if not len(given):
            return Answers(np.zeros(0))
        outputs = evaluated(self._text, given, self.types)
        predicted = outputs[self.decision or _PREDICTED]
        if None in predicted:
            raise ValueError("no answer, as for a blank or a value that its DataDictionary does not allow")
        if self.gives != "classes":
            return Answers(np.array(predicted, np.float64))
        chances = np.array(
            [outputs[f"fairlogic:{place}"] for place in range(len(self.classes or ()))], np.float64
        )
        has_chances = chances.size and np.isfinite(chances).all()
        return Answers(np.array(predicted), chances.T if has_chances else None)

    def expectations(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, Expectation]:
        document = self.model
        return {
            column: Expectation(values, refuses_unknown=document.refuses_invalid(name))
            for column, name in zip(columns, self.types, strict=False)
            if (values := document.values_of(name)) and document.fields[name].get("optype") != "continuous"
        }

    def in_points(self) -> Predictor:
        return PmmlPredictor(self.model, self.name, deciding=False) if self.decision else self
