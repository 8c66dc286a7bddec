"""PMML's type `float` has 32 bits. PMML4S keeps 64, and so sends many rows the wrong way at a tree's splits.

So a document is rewritten in doubles, with each rounding written out.
"""

from __future__ import annotations

from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from fairlogic.runtime.arrays import Floats

ROUNDING = "fairlogic:single"
_SPLITTER = 2.0**29 + 1
_SCALED = (
    f'<Apply function="*"><FieldRef field="x"/><Constant dataType="double">{_SPLITTER}</Constant></Apply>'
)
# Veltkamp's splitting, which leaves a double's first 24 bits.
_DEFINITION = f"""<DefineFunction name="{ROUNDING}" optype="continuous" dataType="double">
<ParameterField name="x" optype="continuous" dataType="double"/>
<Apply function="-">{_SCALED}<Apply function="-">{_SCALED}<FieldRef field="x"/></Apply></Apply>
</DefineFunction>"""
_EXPRESSIONS = ("Apply", "FieldRef", "Constant", "NormContinuous", "NormDiscrete", "MapValues", "Discretize")
_NUMBERS = ("value", "leftMargin", "rightMargin", "missingValueReplacement", "lowValue", "highValue")


def rounded(values: Floats) -> Floats:
    """What the function `ROUNDING` gives."""
    values = values.clip(-1e290, 1e290)
    return np.asarray(values * _SPLITTER - (values * _SPLITTER - values))


def widen(root: Element) -> set[str]:
    """Rewrite a document in place. Gives the data fields whose cells are to be rounded before it is asked."""
    fields = [
        own
        for own in root.iter()
        if own.tag in ("DataField", "DerivedField") and own.get("optype") == "continuous"
        if own.get("dataType") == "float"
    ]
    names = {own.attrib["name"] for own in fields}
    for element in root.iter():
        if element.tag == "Constant" and element.get("dataType") == "float" and element.text:
            element.text = _widened(element.text)
        elif element.get("field", element.get("name")) in names and element.tag != "DerivedField":
            _widen_numbers(element)
    for field in root.iter("DerivedField"):
        _round_arithmetic(field, names)
    for field in fields:
        field.set("dataType", "double")
        field[:] = [_rounding(own) if own.tag in _EXPRESSIONS else own for own in field]
    if names:
        if (dictionary := root.find("TransformationDictionary")) is None:
            dictionary = Element("TransformationDictionary")
            root.insert([own.tag for own in root].index("DataDictionary") + 1, dictionary)
        dictionary.insert(0, ElementTree.fromstring(_DEFINITION))
    return {own.attrib["name"] for own in fields if own.tag == "DataField"}


def _widened(text: str) -> str:
    try:
        with np.errstate(over="ignore"):
            single = np.float32(text)
    except ValueError:
        return text
    return repr(float(single)) if np.isfinite(single) else text


def _widen_numbers(test: Element) -> None:
    for part in test.iter():
        part.attrib |= {key: _widened(part.attrib[key]) for key in _NUMBERS if key in part.attrib}
        if part.tag == "Array":
            part.text = " ".join(map(_widened, (part.text or "").split()))


def _rounding(expression: Element) -> Element:
    call = Element("Apply", function=ROUNDING)
    call.append(expression)
    return call


def _round_arithmetic(element: Element, names: set[str]) -> bool:
    """Round each step that computes with 32 bits alone. Says whether the element's own value has 32 bits."""
    are_single = [_round_arithmetic(own, names) for own in element]
    element[:] = [
        _rounding(own) if is_single and own.tag == "Apply" else own
        for own, is_single in zip(element, are_single, strict=True)
    ]
    if element.tag == "Apply":
        return element.get("function") in ("+", "-", "*", "/") and all(are_single)
    return element.get("field") in names if element.tag == "FieldRef" else element.get("dataType") == "float"
