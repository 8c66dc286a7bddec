"""Confirms claims about every input: proofs by the checker, counterexamples by the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.sources import Source
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.language.lines import Line
from fairlogic.language.parser import parse_expression
from fairlogic.language.printer import show
from fairlogic.measures.findings import Counterexample, Finding
from fairlogic.predictors.ensembles.neutral import Obligation, Unreadable
from fairlogic.proofs.checker import Checker, Rejected
from fairlogic.runtime.budget import Budget
from fairlogic.workflows.ensembles import proof_obligations, read_model
from fairlogic.workflows.over_inputs import Inputs, about_every_input
from fairlogic.workflows.probing import (
    Probe,
    dependences_in,
    on_real_rows,
    sensitive_dependence,
    with_dependences,
)
from fairlogic.workflows.sections import Json, Sections
from fairlogic.workflows.study import Study


class Claims:
    def __init__(self, study: Study, proofs: Any) -> None:
        self._study, self._proofs, self.checked = study, proofs, 0

    def requirement(
        self, index: int, line: Line, entry: Json, sections: Sections
    ) -> tuple[Finding, list[str]]:
        """The finding that the entry amounts to, and what is wrong with it."""
        measure, inputs, doubts = line.measures[0], Inputs(line, self._study), list[str]()
        assert isinstance(measure, sx.Measure)
        claim, example = on_real_rows(measure.of, self._study), entry["counterexample"]
        domains = [inputs.space.domain.formulas()]
        try:
            reading, obligations = proof_obligations(claim, self._study)
            domains.insert(0, reading.formulas())
        except Unreadable as part:
            reading, obligations, obstacle = None, [], str(part)
        if entry["basis"] == "proved" and not inputs.holds_anyway(claim):
            stored = self._stored("requirements", index)
            if reading is None or not isinstance(stored, list) or len(stored) != len(obligations):
                doubts.append("its proofs are missing" if reading else f"a proof cannot be about {obstacle}")
            for obligation, proof in zip(obligations if not doubts else (), stored or (), strict=False):
                doubts += (
                    self._rejections(Checker(reading.ensemble, [obligation]), obligation, proof)
                    if reading
                    else []
                )
        if example and not self._breaks(example, claim):
            doubts.append("the model does not repeat its counterexample")
        finding = about_every_input(line, entry["basis"])
        if entry["basis"] == "refuted" and entry["results"] and entry["results"][0]["value"] is not None:
            finding = replace(inputs.by_asking(claim, ""), counterexample=None)
        # What is not proved may state the domain of a proof or that of a search.
        domains = domains[:1] if entry["basis"] == "proved" and not inputs.holds_anyway(claim) else domains
        shown = next((own for own in domains if sections.domain(own) == entry["domain"]), domains[0])
        return replace(finding, domain=tuple(shown), counterexample=example and _parsed(example)), doubts

    def verification(self, stated: Json, sections: Sections) -> tuple[Json, list[str]]:
        study, doubts = self._study, list[str]()
        probe, table, weights = (
            Probe.of(sensitive_dependence(study), study),
            study.rows.table,
            study.rows.weights(),
        )
        try:
            reading = read_model(study, probe.attributes, probe.attributes)
        except Unreadable as part:
            return stated, [f"a proof cannot be about {part}"]
        formulas = [
            study.binder.fresh().formula(_as_columns(found["formula"])) for found in stated["conditions"]
        ]
        if any(
            sx.contains(formula, (sx.Invalid, sx.Output, sx.DependsOn, sx.Measure))
            or not set(sx.columns_read(formula)) <= set(reading.domain.columns)
            for formula in formulas
        ):
            return stated, ["a condition is not about the model's inputs"]
        obligations = [replace(reading.steady(probe.attributes), premise=formula) for formula in formulas]
        checker = Checker(reading.ensemble, obligations) if obligations and probe.attributes else None
        for index, obligation in enumerate(obligations if checker else ()):
            rejections = (
                self._rejections(checker, obligation, self._stored("conditions", index)) if checker else []
            )
            doubts += [f"conditions[{index}] ({show(obligation.premise):.100}): {why}" for why in rejections]
        doubts += [
            "the model does not repeat a counterexample"
            for e in stated["counterexamples"]
            if not self._breaks(e, sx.Not(probe.node))
        ]

        def share(flags: Any) -> float:
            return float(weights @ flags / (weights.sum() or 1))

        is_inside = reading.has(table.columns(reading.domain.columns), probe.attributes) | (
            not probe.attributes
        )
        covered, conditions = np.zeros(table.height, bool), []
        for found, formula in zip(stated["conditions"], formulas, strict=True):
            covers = table.evaluate(formula).cast(pl.Boolean).fill_null(False).to_numpy() & is_inside
            conditions.append({**found, "coverage": share(covers), "added": share(covers & ~covered)})
            covered |= covers
        cases = (
            with_dependences(table, [probe.node], study, Budget())
            .table.evaluate(probe.node)
            .fill_null(False)
            .to_numpy()
        )
        if (covered & cases).any():
            doubts.append("a condition covers a row whose decision the model changes")
        is_proved = sx.TRUE in formulas
        verdict = (
            "pass"
            if is_proved
            else "fail"
            if stated["counterexamples"]
            else stated["verdict"].replace("pass", "inconclusive")
        )
        figures = {"conditions": conditions, "coverage": share(covered), "ceiling": 1 - share(cases)}
        return {
            **stated,
            **figures,
            "verdict": verdict,
            "question": show(probe.node),
            "domain": sections.domain(reading.formulas()),
        }, doubts

    def _stored(self, part: str, index: int) -> Any:
        try:
            return self._proofs[part][index]
        except (LookupError, TypeError):
            return None

    def _rejections(self, checker: Checker, obligation: Obligation, proof: Any) -> list[str]:
        try:
            checker.check(obligation, proof)
        except Rejected as rejection:
            return [f"the proof is rejected: {rejection}"]
        self.checked += 1
        return []

    def _breaks(self, example: Json, claim: sx.Expr) -> bool:
        """A pair must differ in its decisions, or its input must break the claim when asked afresh."""
        study, pair = self._study, _parsed(example)
        rows = [_cells(sx.conjuncts(pair.input))]
        rows += [{**rows[0], **_cells(sx.conjuncts(pair.other))}] if pair.other else []
        real = study.rows.table.columns(name for name in rows[0] if name in study.rows.table.names)
        frame = pl.DataFrame(
            {name: pl.Series([row[name] for row in rows], strict=False) for name in real.columns}
        )
        frame = frame.cast(
            {name: dtype for name, dtype in real.schema.items() if frame.schema[name] == pl.Null}
        )
        plain = sx.substitute(claim, dict.fromkeys(dependences_in([claim]), sx.TRUE))
        is_asked = study.subject is not None and sx.contains(claim, (sx.Output, sx.DependsOn))
        needed = {*(study.subject.inputs if study.subject and is_asked else ()), *sx.columns_read(plain)}
        if not needed <= set(frame.columns):
            return False
        table = study.subject.asked(frame) if study.subject and is_asked else Table(Source(frame))
        table = with_dependences(table, [claim], study, Budget()).table
        if (
            pair.other
            and table.evaluate(on_real_rows(study.binder.formula(sx.Name("decision")), study)).n_unique() == 2
        ):
            table = table.with_values(
                {
                    node: pl.Series([True, True])
                    for node in dependences_in([claim])
                    if not node.by and set(sx.columns_read(pair.other)) <= set(sx.columns_read(node))
                }
            )
        return table.evaluate(claim)[0] is False


def _as_columns(text: str) -> sx.Expr:
    """In what the engines print, a name is always a column."""
    return sx.rewrite(
        parse_expression(text),
        lambda p: sx.Column(p.name, backticks=False) if isinstance(p, sx.Name) else None,
    )


def _parsed(example: Json) -> Counterexample:
    return Counterexample(
        _as_columns(example["input"]), _as_columns(example["other"]) if example["other"] else None
    )


def _cells(tests: Sequence[sx.Expr]) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for test in tests:
        literals = [part for part in sx.walk(test) if isinstance(part, sx.Number | sx.Text)]
        value: Any = None if isinstance(test, sx.Call) else not isinstance(test, sx.Not)
        if literals and isinstance(literals[0], sx.Number):
            number = literals[0].value * (-1 if sx.contains(test, sx.Negate) else 1)
            value = int(number) if number.denominator == 1 and abs(number) < 2**53 else float(number)
        cells |= dict.fromkeys(
            sx.columns_read(test),
            literals[0].value if literals and isinstance(literals[0], sx.Text) else value,
        )
    return cells
