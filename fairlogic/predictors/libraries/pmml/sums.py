"""A PMML scorecard or regression as a weighted sum of terms, each of which the evaluator works out alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.forms.features import Feature
from fairlogic.predictors.libraries.pmml.evaluator import evaluated
from fairlogic.predictors.libraries.pmml.expressions import Follower
from fairlogic.predictors.libraries.pmml.predictor import PmmlPredictor
from fairlogic.predictors.reading.feeds import OwnStep
from fairlogic.predictors.reading.parts import Coefficients, Parts, alone
from fairlogic.predictors.reading.responses import Link
from fairlogic.runtime.arrays import Floats

_LINKS: dict[str, Link] = {
    **dict.fromkeys(["none", "identity", "regression", "generalLinear"], "identity"),
    **dict.fromkeys(["logit", "softmax", "multinomialLogistic"], "logistic"),
    **dict.fromkeys(["exp", "log"], "log"),
    "probit": "probit",
}
# Java's logarithm and numpy's may differ in their last digit, and later steps may enlarge that.
_FURTHER_ROUNDINGS = 4096


@dataclass(frozen=True, eq=False)
class _Term:
    """`part` is a `Characteristic`, or the predictors of one field."""

    weight: float
    part: Element


@dataclass(frozen=True, eq=False)
class _Sum:
    """That of a classifier is for its second class."""

    offset: float
    terms: Sequence[_Term]
    link: str


def read_pmml(predictor: PmmlPredictor) -> Parts:
    """Raises `Unreadable`."""
    document = predictor.model
    model = document.model
    readers = {"Scorecard": _scorecard, "RegressionModel": _regression, "GeneralRegressionModel": _general}
    if model.tag not in readers:
        raise Unreadable(f"PMML's {model.tag}")
    if predictor.decision:
        raise Unreadable(
            f"the PMML output `{predictor.decision}`; write `gives values`, and define `decision` by `score`"
        )
    if len(predictor.classes or (0, 1)) != 2:
        raise Unreadable(f"PMML's {model.tag} with {len(predictor.classes or ())} classes")
    for key in (key for own in model.iterfind("Targets//*") for key in own.attrib):
        if key not in ("field", "optype", "value", "displayValue"):
            raise Unreadable(f"a PMML target with `{key}`")
    total = readers[model.tag](model, predictor)
    link = _LINKS.get(total.link)
    if link is None or (predictor.classes and link in ("identity", "log")):
        raise Unreadable(f"PMML's {model.tag} with the link {total.link}")
    texts = [document.text_with(_model_of(term.part, model)) for term in total.terms]

    def follow(features: Sequence[Feature], _rows: Any) -> list[Feature]:
        follower = Follower(document, dict(zip(predictor.types, features, strict=True)))
        return [follower.term(term.part) for term in total.terms]

    def values(rows: Any) -> Floats:
        return np.array([evaluated(text, rows, predictor.types)["term"] for text in texts], np.float64).T

    weights = np.array([term.weight for term in total.terms])
    core = Coefficients.of(weights, total.offset, link, [OwnStep(follow, values)])
    points = [total.offset, *(float(own.get("partialScore", "nan")) for own in model.iter("Attribute"))]
    is_whole = (
        model.tag == "Scorecard"
        and all(own.is_integer() for own in points)
        and model.find(".//ComplexPartialScore") is None
    )
    return alone(model.tag, replace(core, additions=core.additions + _FURTHER_ROUNDINGS, is_exact=is_whole))


def _element(tag: str, children: Sequence[Element] = (), /, **attributes: str) -> Element:
    element = Element(tag, attributes)
    element.extend(children)
    return element


def _model_of(part: Element, model: Element) -> Element:
    """A model that prepares its inputs as `model` does, and whose output `term` is the one part."""
    inputs = [
        own
        for own in model.iterfind("MiningSchema/MiningField")
        if own.get("usageType", "active") == "active"
    ]
    output = _element("OutputField", name="term", feature="predictedValue", dataType="double")
    shared = [
        _element("MiningSchema", inputs),
        _element("Output", [output]),
        *model.iterfind("LocalTransformations"),
    ]
    if part.tag == "Characteristic":
        card = [*shared, _element("Characteristics", [part])]
        return _element("Scorecard", card, functionName="regression", useReasonCodes="false")
    table = _element("RegressionTable", list(part) or [part], intercept="0")
    return _element("RegressionModel", [*shared, table], functionName="regression")


def _scorecard(model: Element, _predictor: PmmlPredictor) -> _Sum:
    terms = [_Term(1.0, own) for own in model.iterfind("Characteristics/Characteristic")]
    return _Sum(float(model.get("initialScore", 0)), terms, "none")


def _terms(predictors: Sequence[Element], sign: float) -> Iterator[_Term]:
    by_field = defaultdict(list)
    for own in predictors:
        if own.tag == "NumericPredictor":
            yield _Term(
                sign * float(own.attrib["coefficient"]),
                _element(own.tag, **{**own.attrib, "coefficient": "1"}),
            )
        elif own.tag == "CategoricalPredictor":
            by_field[own.attrib["name"]].append(own)
        elif own.tag != "Extension":
            raise Unreadable(
                f"the interaction `{':'.join(part.get('field', '') for part in own)}` in a PMML model"
            )
    yield from (_Term(sign, _element("Factor", own, name=name)) for name, own in by_field.items())


def _sign(category: str | None, predictor: PmmlPredictor) -> float:
    """-1 for the equation of a classifier's first class."""
    if not predictor.classes:
        return 1.0
    first = predictor.classes[0]
    if category is None:
        raise Unreadable("a PMML classifier whose equation names no class")
    if isinstance(first, str | bool):
        return -1.0 if category == (first if isinstance(first, str) else str(first).lower()) else 1.0
    return -1.0 if float(category) == first else 1.0


def _regression(model: Element, predictor: PmmlPredictor) -> _Sum:
    link = model.get("normalizationMethod", "none")
    tables = [own for own in model.iterfind("RegressionTable") if len(own) or float(own.attrib["intercept"])]
    if len(tables) > 1 and not (predictor.classes and link == "softmax"):
        raise Unreadable(f"a PMML regression with several equations under the link {link}")
    signed = [(table, _sign(table.get("targetCategory"), predictor)) for table in tables]
    offset = sum(sign * float(table.attrib["intercept"]) for table, sign in signed)
    return _Sum(offset, [term for table, sign in signed for term in _terms(list(table), sign)], link)


def _general(model: Element, predictor: PmmlPredictor) -> _Sum:
    """Its parameters are written as the predictors of a plain regression."""
    for key in ("offsetVariable", "offsetValue", "trialsVariable", "trialsValue"):
        if key in model.attrib:
            raise Unreadable(f"a PMML regression with `{key}`")
    if model.find("FactorList//Matrix") is not None:
        raise Unreadable("a PMML regression with a contrast matrix")
    kind = model.attrib["modelType"]
    factors = {own.attrib["name"] for own in model.iterfind("FactorList/Predictor")}
    cells = model.findall("ParamMatrix/PCell")
    if kind != "multinomialLogistic" and len({own.get("targetCategory") for own in cells}) > 1:
        raise Unreadable(f"a PMML regression of the type {kind} with several equations")
    offset = 0.0
    predictors = []
    for cell in cells:
        beta = _sign(cell.get("targetCategory"), predictor) * float(cell.attrib["beta"])
        used = [
            own.attrib
            for own in model.iterfind("PPMatrix/PPCell")
            if own.get("parameterName") == cell.get("parameterName")
        ]
        if len(used) > 1:
            raise Unreadable(
                f"the interaction `{':'.join(own['predictorName'] for own in used)}` in a PMML model"
            )
        offset += beta * (not used)
        for own in used:
            name = own["predictorName"]
            tag, key = (
                ("CategoricalPredictor", "value") if name in factors else ("NumericPredictor", "exponent")
            )
            predictors.append(_element(tag, name=name, coefficient=repr(beta), **{key: own["value"]}))
    return _Sum(
        offset,
        list(_terms(predictors, 1.0)),
        model.get("linkFunction", "") if kind == "generalizedLinear" else kind,
    )
