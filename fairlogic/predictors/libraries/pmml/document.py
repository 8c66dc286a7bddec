"""A PMML document: its model, and the fields that this reads."""

from __future__ import annotations

import re
from collections.abc import Collection
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.sax.saxutils import unescape

from fairlogic.predictors.libraries.pmml.single_precision import widen

NUMBER_TYPES = ("integer", "float", "double")
# PMML4S keeps only the last piece of a text that its parser hands over in several, as it does at an &.
_TEXT = re.compile(r"(?<=>)(?![^<]*\]\]&gt;)\s*[^<\s][^<]*(?=</)")


@dataclass(frozen=True, eq=False)
class Document:
    """Its tags have no namespace. Written out again, it has no DOCTYPE that could name a file or a host."""

    root: Element
    # The data fields of the type `float`, which `root` has as doubles.
    singles: Collection[str]

    @staticmethod
    def parsed(content: bytes) -> Document:
        """Raises `ValueError` unless it is PMML with just one model."""
        root = ElementTree.fromstring(content)
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
            for key in ("column", "outputColumn"):
                # These name the tags of a table's cells.
                if key in element.attrib and element.tag in (
                    "FieldColumnPair",
                    "MapValues",
                    "VerificationField",
                ):
                    element.set(key, element.attrib[key].rpartition(":")[2])
        models = root.findall("*[MiningSchema]")
        if root.tag != "PMML" or len(models) != 1:
            raise ValueError(
                f"it has {len(models)} models, and not one" if root.tag == "PMML" else "it is not PMML"
            )
        return Document(root, widen(root))

    @cached_property
    def model(self) -> Element:
        """The element of the model."""
        return self.root.findall("*[MiningSchema]")[0]

    @cached_property
    def fields(self) -> dict[str, Element]:
        """Each `DataField`, by name."""
        return {own.attrib["name"]: own for own in self.root.iterfind("DataDictionary/DataField")}

    @cached_property
    def inputs(self) -> dict[str, Element]:
        """The `MiningField` of each input, by name."""
        listed = self.model.iterfind("MiningSchema/MiningField")
        return {own.attrib["name"]: own for own in listed if own.get("usageType", "active") == "active"}

    def type_of(self, name: str) -> str:
        """A data field's type."""
        return self.fields[name].attrib["dataType"]

    def values_of(self, name: str, property_: str = "valid") -> list[Any]:
        """The values that a data field lists as valid, invalid or missing."""
        listed = (
            own for own in self.fields[name].iterfind("Value") if own.get("property", "valid") == property_
        )
        return [
            value for own in listed if (value := typed(own.attrib["value"], self.type_of(name))) is not None
        ]

    def refuses_invalid(self, name: str) -> bool:
        """Whether a row with an invalid value of this input gets no answer."""
        return self.inputs[name].get("invalidValueTreatment", "returnInvalid") == "returnInvalid"

    def text_with(self, model: Element) -> str:
        """The document with another model in place of its own."""
        root = copy(self.root)
        root[:] = [model if own is self.model else own for own in self.root]
        return _TEXT.sub(
            lambda found: f"<![CDATA[{unescape(found[0])}]]>", ElementTree.tostring(root, "unicode")
        )


def typed(text: str, data_type: str) -> Any:
    """A value of a PMML type. None if the text is not one."""
    if data_type == "boolean":
        return {"true": True, "1": True, "false": False, "0": False}.get(text.lower())
    if data_type not in NUMBER_TYPES:
        return text
    try:
        return int(float(text)) if data_type == "integer" else float(text)
    except (ValueError, OverflowError):
        return None
