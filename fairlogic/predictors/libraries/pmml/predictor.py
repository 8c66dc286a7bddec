"""A PMML model as a predictor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any
from xml.etree.ElementTree import SubElement

import numpy as np

from fairlogic.predictors.libraries.pmml.document import Document, typed
from fairlogic.predictors.libraries.pmml.evaluator import SINGLE, classes_of, evaluated
from fairlogic.predictors.protocol import Answers, Expectation, Predictor

_PREDICTED = "fairlogic:predicted"
# A maker may add in 32 bits, where the evaluator adds in 64.
_VERIFIED_SHARE = 1e-5
_GIVE_CHANCES = ("logit", "softmax", "probit", "cloglog", "loglog", "cauchit")


class PmmlPredictor(Predictor):
    """It answers with the document's output of the feature `decision`, if it has one and is `deciding`."""

    takes = "pandas"
    ignores_names = True
    batch = 20_000

    def __init__(self, model: Document, name: str, deciding: bool = True) -> None:
        super().__init__(model, name)
        self.types = {name: SINGLE if name in model.singles else model.type_of(name) for name in model.inputs}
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
        _verify(model, self._text, self.types)

    def answer(self, given: Any, with_scores: bool) -> Answers:
        if not len(given):
            return Answers(np.zeros(0))
        outputs = evaluated(self._text, given, self.types)
        predicted = outputs[self.decision or _PREDICTED]
        # PMML4S writes a missing class as the lowest whole number.
        if (
            None in predicted
            or -(2**63) in predicted
            or (self.classes and set(predicted) - set(self.classes))
        ):
            raise ValueError("no answer, as for a blank or a value that its DataDictionary does not allow")
        if self.gives != "classes":
            return Answers(np.array(predicted, np.float64))
        chances = np.array(
            [outputs[f"fairlogic:{place}"] for place in range(len(self.classes or ()))], np.float64
        )
        has_chances = np.isfinite(chances).any() or "Regression" in self.model.model.tag
        classes = [int(own) if isinstance(own, float) and own.is_integer() else own for own in predicted]
        return Answers(np.array(classes), chances.T if chances.size and has_chances else None)

    def expectations(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, Expectation]:
        document = self.model
        return {
            column: Expectation(values, refuses_unknown=document.refuses_invalid(name))
            for column, name in zip(columns, self.types, strict=False)
            if (values := document.values_of(name)) and document.fields[name].get("optype") != "continuous"
        }

    def in_points(self) -> Predictor:
        return PmmlPredictor(self.model, self.name, deciding=False) if self.decision else self


def _verify(document: Document, text: str, types: Mapping[str, str]) -> None:
    """Raise unless the evaluator gives the answers that the document's maker recorded in it, if any."""
    import pandas as pd

    rows = document.model.findall("ModelVerification/InlineTable/row")
    fields = {
        own.attrib["field"]: own for own in document.model.iterfind("ModelVerification/*/VerificationField")
    }
    if not rows or not fields.keys() >= types.keys():
        return
    cells = {name: [row.findtext(own.get("column", name)) for row in rows] for name, own in fields.items()}
    given = {name: [own and typed(own, document.type_of(name)) for own in cells[name]] for name in types}
    outputs = evaluated(text, pd.DataFrame(given).replace("", None), types)
    for name, field in fields.items():
        found = outputs.get(_PREDICTED if name in document.fields and name not in types else name, ())
        for recorded, value in zip(cells[name], found, strict=False):
            if recorded and isinstance(value, float):
                slack = max(float(field.get("precision", 0)), _VERIFIED_SHARE) * max(abs(float(recorded)), 1)
                if abs(value - float(recorded)) > slack:
                    raise ValueError(
                        f"its ModelVerification has {recorded} for {name}, and PMML4S gives {value}"
                    )
