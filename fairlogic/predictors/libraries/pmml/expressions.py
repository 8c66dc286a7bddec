"""What a PMML expression or predicate makes of the one column that it reads."""

from __future__ import annotations

import math
import operator
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.forms.features import Feature
from fairlogic.predictors.libraries.pmml.document import NUMBER_TYPES, Document, typed
from fairlogic.predictors.libraries.pmml.single_precision import ROUNDING, rounded
from fairlogic.predictors.libraries.scikit_learn.monotone_steps import through_function
from fairlogic.predictors.reading.feeds import Source
from fairlogic.predictors.reading.parts import in_single_precision
from fairlogic.runtime.arrays import Floats

_FUNCTIONS = {"ln": np.log, "log10": np.log10, "ln1p": np.log1p, "sqrt": np.sqrt}
_OPERATORS: dict[str, Callable[[Floats, float], Floats]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "min": np.minimum,
    "max": np.maximum,
}
_COMPARISONS = (
    "equal",
    "notEqual",
    "lessThan",
    "lessOrEqual",
    "greaterThan",
    "greaterOrEqual",
    "isIn",
    "isNotIn",
)
# The elements that compare a field with values of their own, and the attribute that names the field.
_TESTS = {
    **dict.fromkeys(["SimplePredicate", "SimpleSetPredicate", "NormDiscrete", "Discretize"], "field"),
    "CategoricalPredictor": "name",
}
_HOLDERS = (
    "Factor",
    "Characteristic",
    "Attribute",
    "CompoundPredicate",
    "ComplexPartialScore",
    "True",
    "False",
    "Constant",
)
# Any other function may read more than its arguments, as a random one does, or is the document's own.
_PURE = {
    *(*_FUNCTIONS, *_OPERATORS, *_COMPARISONS, "if", "and", "or", "not", "isMissing", "isNotMissing"),
    *(ROUNDING, "abs", "exp", "expm1", "pow", "threshold", "floor", "ceil", "round", "rint", "modulo"),
    *("sum", "product", "lowercase", "uppercase", "trimBlanks", "substring", "concat", "replace", "matches"),
}


class Follower:
    """Follows elements back to a column. Each gives a feature that rises, is binned or is listed; or None."""

    def __init__(self, document: Document, features: Mapping[str, Feature]) -> None:
        self._document = document
        self._features = features
        places = (
            document.root.iterfind("TransformationDictionary/DerivedField"),
            document.model.iterfind("LocalTransformations/DerivedField"),
        )
        self._derived = {own.attrib["name"]: own for place in places for own in place}
        self._followed: dict[str, Feature | None] = {}
        # By column, the numbers at which its `DataField` or `MiningField` begins to treat it otherwise.
        self._breaks: dict[str, Floats] = {}

    def term(self, element: Element) -> Feature:
        """The feature of one term of the model's sum."""
        feature = self._of(element) or self._input(next(iter(self._features))).in_bins(np.zeros(0))
        if len(breaks := self._breaks.get(feature.column, ())):
            if feature.follows_maps:
                raise Unreadable(
                    f"a PMML model that replaces some numbers of `{feature.column}`, and weighs the rest"
                )
            return replace(feature, bin_tops=tuple(np.union1d(feature.bin_tops or (), breaks).tolist()))
        return feature

    def _field(self, name: str) -> Feature | None:
        if name not in self._followed:
            if name in self._derived:
                derived = self._derived[name]
                feature = self._joined(map(self._of, _parts(derived)), name, may_rise=True)
                self._followed[name] = feature and _as_type(feature, derived.get("dataType", "double"))
            else:
                self._followed[name] = self._input(name)
        return self._followed[name]

    def _input(self, name: str) -> Feature:
        document = self._document
        feature = self._features[name]
        kind = document.type_of(name)
        if kind not in (*NUMBER_TYPES, "string", "boolean"):
            raise Unreadable(f"the PMML field `{name}`, of the type {kind}")
        field, mining = document.fields[name], document.inputs[name]
        valid = document.values_of(name)
        if kind not in NUMBER_TYPES or (valid and field.get("optype") != "continuous"):
            return replace(feature, categories=valid)
        feature = feature.then(in_single_precision) if name in document.singles else _as_type(feature, kind)
        special = [*valid, *document.values_of(name, "missing"), *document.values_of(name, "invalid")]
        intervals = field.findall("Interval")
        if len(intervals) == 1 and document.refuses_invalid(name) and not special:
            feature = replace(feature, valid=_ends(feature, intervals[0]))
        elif mining.get("invalidValueTreatment") != "asIs":
            special += [end for interval in intervals for end in _values_in(interval)]
        outliers = mining.get("outliers", "asIs")
        low, high = float(mining.get("lowValue", "-inf")), float(mining.get("highValue", "inf"))
        special += [low, high] * (outliers == "asMissingValues")
        self._breaks[feature.column] = _tested(feature, special).tops
        return feature.then(partial(np.clip, min=low, max=high)) if outliers == "asExtremeValues" else feature

    def _of(self, element: Element) -> Feature | None:
        tag = element.tag
        if tag in ("FieldRef", "NumericPredictor"):
            name = element.get("field") or element.attrib["name"]
            feature = self._field(name)
            if float(element.get("exponent", 1)) != 1 and feature and feature.follows_maps:
                raise Unreadable(f"a power of `{name}` in a PMML model")
            return feature
        if tag in _TESTS:
            feature = self._field(element.attrib[_TESTS[tag]])
            return feature and _tested(feature, _values_in(element))
        if tag == "MapValues":
            keys = (
                (own, f"InlineTable/row/{own.attrib['column']}")
                for own in element.iterfind("FieldColumnPair")
            )
            pairs = [(self._field(own.attrib["field"]), element.findall(cells)) for own, cells in keys]
            return self._joined(
                (own and _tested(own, [cell.text for cell in cells]) for own, cells in pairs), tag
            )
        if tag == "Apply":
            return self._applied(element)
        if tag in _HOLDERS:
            return self._joined(map(self._of, _parts(element)), element.get("name", tag))
        raise Unreadable(f"the PMML element {tag}")

    def _applied(self, element: Element) -> Feature | None:
        function = element.attrib["function"]
        if function not in _PURE:
            raise Unreadable(f"the PMML function `{function}`")
        parts = list(_parts(element))
        features = list(map(self._of, parts))
        constants = [
            own.text or "" for own in parts if own.tag == "Constant" and own.get("missing") != "true"
        ]
        varying = [own for own in features if own]
        if len(varying) == 1 and len(constants) == len(parts) - 1:
            (feature,) = varying
            if function in _COMPARISONS or function in ("isMissing", "isNotMissing"):
                return _tested(feature, constants)
            if feature.follows_maps and function == ROUNDING:
                return feature.then(rounded)
            if feature.follows_maps and function in _FUNCTIONS:
                return through_function(feature, _FUNCTIONS[function], np.float64)
            if feature.follows_maps and function in _OPERATORS and len(parts) == 2:
                number = float(constants[0])
                is_turned = (function in "-/" and not features[0]) or (function in "*/" and number <= 0)
                if not is_turned:
                    return feature.then(partial(_with_number, _OPERATORS[function], number))
        if function == "if" and len(parts) == 3 and parts[0].get("function") in ("isMissing", "isNotMissing"):
            # An imputer. What it gives for a blank is found by asking.
            otherwise, kept = features[1:] if parts[0].get("function") == "isMissing" else features[:0:-1]
            test = features[0]
            if kept and test and not otherwise and not len(test.tops) and test.column == kept.column:
                return kept
        return self._joined(features, function)

    def _joined(self, parts: Iterable[Feature | None], name: str, may_rise: bool = False) -> Feature | None:
        """Whatever is made of binned or listed features of one column is binned or listed too."""
        features = [own for own in parts if own]
        if not features or (may_rise and len(features) == 1):
            return next(iter(features), None)
        columns = list(dict.fromkeys(own.column for own in features))
        if len(columns) > 1:
            raise Unreadable(f"`{name}` in a PMML model, which joins `{columns[0]}` and `{columns[1]}`")
        if any(own.follows_maps for own in features):
            raise Unreadable(f"`{name}` of the numbers of `{columns[0]}` in a PMML model")
        first = replace(features[0], is_raw=False)
        if first.categories is not None:
            return replace(
                first,
                categories=list(dict.fromkeys(value for own in features for value in own.categories or ())),
            )
        undefined = sorted({top for own in features for top in own.undefined_tops})
        tops = sorted({top for own in features for top in own.bin_tops or ()})
        return replace(first, undefined_tops=tuple(undefined), bin_tops=tuple(tops))


def _parts(element: Element) -> Iterator[Element]:
    return (own for own in element if own.tag not in ("Extension", "Value", "Interval"))


def _values_in(element: Element) -> list[str]:
    """The values and the ends of intervals that an element names, in its order."""
    values = []
    for own in element.iter():
        values += [own.attrib[key] for key in ("value", "leftMargin", "rightMargin") if key in own.attrib]
        if own.tag == "Array":
            words = shlex.shlex(own.text or "", posix=True)
            words.whitespace_split, words.quotes, words.commenters = True, '"', ""
            values += words
    return values


def _tested(feature: Feature, values: Sequence[Any]) -> Feature:
    """The feature after a step that tells these values, and the stretches between them, apart."""
    if feature.categories is not None:
        named = values if feature.is_raw and not feature.categories else ()
        return replace(feature, categories=[*feature.categories, *named], is_raw=False)
    numbers = np.array([typed(str(own), "double") for own in values], np.float64)
    numbers = numbers[np.isfinite(numbers)]
    return feature.in_bins(np.append(np.nextafter(numbers, -np.inf), numbers))


def _ends(feature: Feature, interval: Element) -> tuple[float, float]:
    """The first and the last number of the column that an `Interval` holds."""
    low, high = float(interval.get("leftMargin", "-inf")), float(interval.get("rightMargin", "inf"))
    closure = interval.attrib["closure"]
    below = low if closure.startswith("open") else math.nextafter(low, -math.inf)
    last = math.nextafter(high, -math.inf) if closure.endswith("Open") else high
    below, last = feature.last_at_most(np.array([below, last])).tolist()
    return below if math.isinf(below) else math.nextafter(below, math.inf), last


def _as_type(feature: Feature, data_type: str) -> Feature:
    if not feature.follows_maps or data_type in ("double", "float"):
        return feature
    if data_type not in NUMBER_TYPES:
        raise Unreadable(
            f"a PMML model that turns the numbers of `{feature.column}` into the type {data_type}"
        )
    return Source(0, "int64").follow(feature)[0]


def _with_number(operation: Callable[[Floats, float], Floats], number: float, values: Floats) -> Floats:
    return operation(values, number)
