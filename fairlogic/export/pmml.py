"""A decision as PMML: a `Scorecard` with reason codes if it has a card, and else one derived field."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.sax.saxutils import unescape

import numpy as np

from fairlogic.export.pmml_fields import COMPARISONS, Translator, apply, element, if_known, reference
from fairlogic.export.points import Card
from fairlogic.export.reading import CellReading
from fairlogic.export.scorecard import bands_by_column
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.lines import MIRRORED

_NAMESPACE = "http://www.dmg.org/PMML-4_4"
# As many as Regulation B finds helpful.
_MOST_REASONS = 4
_ESCAPED = re.compile(r"(?<=>)(?![^<]*\]\]&gt;)[^<&]*&[^<]*(?=</Constant>)")
_TOTAL = sx.Name("total")


def as_pmml(
    decision: sx.Expr,
    card: Card | None,
    reading: CellReading,
    wordings: Mapping[str, str],
    notes: Sequence[str],
) -> str:
    """The document. `wordings` has the reason to give for a column, in place of its name."""
    columns = sx.columns_read(decision)
    # No name of ours may be a column's.
    prefix = next("_" * size for size in count() if not any(_is_ours(name, "_" * size) for name in columns))
    fields = Translator(reading, f"{prefix}step ")
    schema = element("MiningSchema", *(element("MiningField", name=name) for name in columns))
    if card and card.lines:
        model = _Scorecard(card, reading, wordings, prefix, fields).model(decision, schema)
    else:
        known = element(
            "NumericPredictor",
            name=fields.field(fields.value(sx.Not(sx.Not(decision)))).get("field"),
            coefficient=1,
        )
        approved = _output(f"{prefix}approved", "predictedValue", "double")
        outputs = element("Output", approved, _decision(prefix, reference(f"{prefix}approved")))
        steps = element("LocalTransformations", *fields.derived)
        table = element("RegressionTable", known, intercept=0)
        model = element("RegressionModel", schema, outputs, steps, table, functionName="regression")
    header = element("Header", element("Application", name="fairlogic"), description=" ".join(notes))
    dictionary = element("DataDictionary", *(_data_field(name, reading) for name in columns))
    root = element("PMML", header, dictionary, model, xmlns=_NAMESPACE, version="4.4")
    ElementTree.indent(root)
    text = f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
    try:
        ElementTree.fromstring(text.encode())
    except ElementTree.ParseError:
        raise error(
            "cannot export to pmml: a name or a text has a control character, which XML cannot hold"
        ) from None
    # PMML4S misreads a constant with an escape in it.
    return _ESCAPED.sub(lambda found: f"<![CDATA[{unescape(found[0])}]]>", text)


def _is_ours(name: str, prefix: str) -> bool:
    ours = (f"{prefix}{own}" for own in ("step ", "outcome ", "code ", "reason_"))
    return name in (f"{prefix}{own}" for own in ("points", "approved", "decision")) or name.startswith(
        tuple(ours)
    )


def _data_field(name: str, reading: CellReading) -> Element:
    if reading.may_be_text(sx.Column(name)):
        return element("DataField", name=name, optype="categorical", dataType="string")
    if reading.holds_truths(name):
        return element("DataField", name=name, optype="categorical", dataType="boolean")
    seen = reading.table.reading(name).markers
    markers = (
        element("Value", value=own, property="missing")
        for own in dict.fromkeys([*reading.markers, *seen])
        if own
    )
    return element("DataField", *markers, name=name, optype="continuous", dataType="double")


def _output(name: str, feature: str, data_type: str, *value: Element, **attributes: object) -> Element:
    optype = "continuous" if data_type == "double" else "categorical"
    return element(
        "OutputField", *value, name=name, feature=feature, optype=optype, dataType=data_type, **attributes
    )


def _decision(prefix: str, value: Element) -> Element:
    meanings = (
        element("Decision", value=own, displayValue=name) for own, name in enumerate(("refuse", "approve"))
    )
    return _output(f"{prefix}decision", "decision", "integer", element("Decisions", *meanings), value)


@dataclass(frozen=True, eq=False)
class _Scorecard:
    card: Card
    reading: CellReading
    wordings: Mapping[str, str]
    prefix: str
    fields: Translator

    @property
    def is_reversed(self) -> bool:
        """Whether it is a low total that is approved."""
        negated = (own for own in sx.walk(self.card.strategy or sx.TRUE) if isinstance(own, sx.Not))
        return any(_TOTAL in sx.walk(own) for own in negated)

    def model(self, decision: sx.Expr, schema: Element) -> Element:
        groups = bands_by_column(self.card) or [[line] for line in self.card.lines]
        characteristics = element("Characteristics", *map(self._characteristic, groups))
        outputs = element("Output", *self._outputs(decision))
        steps = [element("LocalTransformations", *self.fields.derived)] if self.fields.derived else []
        return element(
            "Scorecard",
            *(schema, outputs, *steps, characteristics),
            functionName="regression",
            useReasonCodes="true",
            reasonCodeAlgorithm="pointsAbove" if self.is_reversed else "pointsBelow",
            baselineMethod="mean",
        )

    def _wording(self, condition: sx.Expr) -> str:
        return (
            " and ".join(dict.fromkeys(self.wordings.get(name, name) for name in sx.columns_read(condition)))
            or "points"
        )

    def _characteristic(self, bands: Sequence[tuple[sx.Expr, int]]) -> Element:
        """Its baseline is the mean of the rows and of one that does as well as any could, as in `predict`."""
        table = self.reading.table
        total = sum(
            points * int(np.nansum(table.evaluate(test).cast(float).to_numpy())) for test, points in bands
        )
        best = (min if self.is_reversed else max)(0, *(points for _, points in bands))
        attributes = [
            element("Attribute", self._predicate(test), partialScore=points)
            for test, points in bands
            if points
        ]
        return element(
            "Characteristic",
            *attributes,
            element("Attribute", element("True"), partialScore=0),
            name=" and ".join(sx.columns_read(bands[0][0])),
            reasonCode=self._wording(bands[0][0]),
            baselineScore=(total + best) / (table.height + 1),
        )

    def _predicate(self, test: sx.Expr) -> Element:
        """A band of numbers is written on its own column, where a reader of the card looks for it."""
        pairs = list(test.pairs()) if isinstance(test, sx.Compare) else []
        pairs = [
            (right, MIRRORED[sign], left) if isinstance(left, sx.Number) else (left, sign, right)
            for left, sign, right in pairs
        ]
        simple = [
            element("SimplePredicate", field=left.name, operator=COMPARISONS[sign], value=float(right.value))
            for left, sign, right in pairs
            if isinstance(left, sx.Column) and isinstance(right, sx.Number)
            if not self.reading.compares_text(left, sign, right) and not self.reading.holds_truths(left.name)
        ]
        if not simple or len(simple) < len(pairs):
            return element(
                "SimplePredicate", field=self.fields.truth(test).get("field"), operator="equal", value=1.0
            )
        return element("CompoundPredicate", *simple, booleanOperator="and") if simple[1:] else simple[0]

    def _outputs(self, decision: sx.Expr) -> Iterator[Element]:
        prefix = self.prefix
        yield _output(f"{prefix}points", "predictedValue", "double")
        after = Translator(self.reading, f"{prefix}outcome ", total=reference(f"{prefix}points"))
        value = after.value(sx.Not(sx.Not(decision)))
        is_refused = after.holds(sx.Not(decision))
        overrides = [(after.holds(test), self._wording(test)) for test in self._overrides()]
        for own in after.derived:
            yield _output(
                own.attrib["name"], "transformedValue", own.attrib["dataType"], *own, isFinalResult="false"
            )
        yield _decision(prefix, value)
        codes = [reference(f"{prefix}code {rank + 1}") for rank in range(_MOST_REASONS)]
        for rank, code in enumerate(codes):
            yield _output(code.attrib["field"], "reasonCode", "string", rank=rank + 1, isFinalResult="false")
        # Some evaluators repeat the last code where there are no more.
        ranked = [
            codes[0],
            *(if_known(own, apply("if", apply("notEqual", own, last), own)) for last, own in pairwise(codes)),
        ]
        for rank, reason in enumerate(ranked):
            for is_met, wording in reversed(overrides):
                reason = apply("if", is_met, ranked[rank - 1] if rank else wording, reason)
            yield _output(
                f"{prefix}reason_{rank + 1}", "transformedValue", "string", apply("if", is_refused, reason)
            )

    def _overrides(self) -> list[sx.Expr]:
        """The conditions that refuse a row whatever its points. The first that is met is its first reason."""
        card = self.card
        others = (own for own in sx.conjuncts(card.strategy or sx.TRUE) if _TOTAL not in sx.walk(own))
        return [*map(sx.Not, others), *(card.always_above if self.is_reversed else card.always_below)]
