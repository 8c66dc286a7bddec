"""The part on the conditions under which the decision is proved not to depend on the sensitive columns."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fairlogic.certificate.comparison import Comparison, Signed
from fairlogic.certificate.evidence import as_columns, breaks, check_proof, parsed_example, stored_proof
from fairlogic.certificate.folder import Json
from fairlogic.certificate.parts.input_claims import check_blanks_stated, stated_domain
from fairlogic.certificate.parts.part import Audit, NotApplicable, Part
from fairlogic.certificate.suppression import Figure, Rank
from fairlogic.evaluation.proving.reading import read_model
from fairlogic.forms.base import Unreadable
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.printer import show
from fairlogic.options import VerifyOptions
from fairlogic.runtime.arrays import Flags

_NOT_ABOUT_INPUTS = (sx.Invalid, sx.Output, sx.DependsOn, sx.Measure, sx.Comprehension)


class Verification(Part):
    """Its conditions are put to the checker, and its counterexamples to the model."""

    name = "verification"

    def __init__(self, audit: Audit) -> None:
        super().__init__(audit)
        self._probe = probe = audit.probe
        try:
            self._reading = read_model(
                probe.loaded, probe.attributes, probe.attributes, audit.methods.covers_unseen_blanks
            )
        except Unreadable:
            raise NotApplicable("unreadable_model") from None

    def make(self) -> Json:
        # Imported here, so that re-checking never loads the prover.
        from fairlogic.verification.verifying import verified

        audit = self.audit
        context = audit.request.context.within(audit.seconds)
        result = verified(replace(audit.loaded, context=context), VerifyOptions(), self._reading)
        if result.is_interrupted:
            raise KeyboardInterrupt
        if result.verdict == "inconclusive" and audit.has_counterexample and not self._probe.why_vacuous:
            result = replace(result, outcome="fail")
        audit.proofs["conditions"] = [condition.proof for condition in result.conditions]
        texts = [show(condition.formula) for condition in result.conditions]
        examples = audit.privacy.examples(result.counterexamples)
        return {self.name: {"verdict": result.outcome, **self._facts(texts, examples)}}

    def find_again(self, document: Json, comparison: Comparison) -> Json:
        probe = self._probe
        stated = document[self.name]
        was_unreadable = document["not_run"].get(self.name) == "unreadable_model"
        if stated is None and was_unreadable and not comparison.is_same_release:
            comparison.leave(self.name, "this release could add it; certify again")
            raise NotApplicable("unreadable_model")
        if stated is None:
            comparison.refute(self.name, "it does apply, though the certificate says that it does not")
            return {self.name: None}
        texts = [own["formula"] for own in stated["conditions"]]
        formulas = list(map(self._bound, texts))
        if not all(map(self._is_about_inputs, formulas)):
            raise error("a condition is not about the model's inputs")
        if formulas and probe.why_vacuous:
            comparison.refute(self.name, f"its conditions show nothing: {probe.why_vacuous}")
        self._check_proofs(formulas, comparison)
        examples = stated["counterexamples"]
        comparison.leave(f"the choice of {self.name}.conditions and {self.name}.counterexamples")
        if not all(breaks(example, sx.Not(probe.node), probe.loaded) for example in examples):
            comparison.refute(self.name, "the model does not repeat a counterexample")
        if any((self._covered(formula) & self._is_case).any() for formula in formulas):
            comparison.refute(self.name, "a condition covers a row whose decision the model changes")
        found = {"verdict": self._verdict(stated, formulas, comparison)}
        found |= self._facts(texts, [parsed_example(example).to_dict() for example in examples])
        methods = self.audit.methods
        check_blanks_stated(self.name, stated["domain"], found["domain"], methods, comparison)
        return {self.name: found | {"domain": stated_domain(stated["domain"], found["domain"], methods)}}

    def _facts(self, conditions: list[str], examples: list[Json]) -> Json:
        audit = self.audit
        rows = audit.loaded.rows
        weights = rows.weights()

        def share(flags: Flags) -> float:
            return float(weights @ flags / (weights.sum() or 1))

        covered = np.zeros(rows.table.height, bool)
        entries = []
        for text in conditions:
            covers = self._covered(self._bound(text))
            entries.append(
                {
                    "formula": show(as_columns(text)),
                    "coverage": share(covers),
                    "added": share(covers & ~covered),
                }
            )
            # A condition around a few rows would describe them.
            audit.figures.all.append(Figure(entries[-1], Rank.DETAIL, round(rows.people()[covers].sum())))
            covered |= covers
        is_empty = not rows.table.height and not self._probe.attributes
        return {
            "question": show(self._probe.node),
            "conditions": entries,
            "coverage": 1.0 if is_empty else share(covered),
            "ceiling": 1 - share(audit.depends.fill_null(True).to_numpy()),
            "counterexamples": examples,
            "domain": audit.privacy.domain(self._reading.formulas()),
            "reveals": audit.privacy.revealing(
                audit.loaded.revealing_values(sx.columns_read(self._probe.node))
            ),
        }

    @cached_property
    def _is_inside(self) -> Flags:
        """The rows that are among the inputs of the proofs."""
        rows = self.audit.loaded.rows.table.columns(self._reading.domain.columns)
        return self._reading.has(rows, self._probe.attributes) | (not self._probe.attributes)

    @property
    def _is_case(self) -> Flags:
        return self.audit.depends.fill_null(False).to_numpy()

    def _covered(self, formula: sx.Expr) -> Flags:
        holds = self.audit.loaded.rows.table.evaluate(formula).cast(pl.Boolean)
        return np.asarray(holds.fill_null(False).to_numpy() & self._is_inside)

    def _bound(self, text: str) -> sx.Expr:
        """A condition, in which every name is a column but that of `missing(inputs)`."""
        formula = as_columns(text)
        if "inputs" not in self.audit.loaded.rows.table.names:
            formula = sx.substitute(formula, {sx.Column("inputs"): sx.Name("inputs")})
        return self.audit.loaded.formula(formula)

    def _is_about_inputs(self, formula: sx.Expr) -> bool:
        is_of_inputs = set(sx.columns_read(formula)) <= set(self._reading.domain.columns)
        return is_of_inputs and not sx.contains(formula, _NOT_ABOUT_INPUTS)

    def _check_proofs(self, formulas: list[sx.Expr], comparison: Comparison) -> None:
        """A model that takes none of the columns needs no proof."""
        if not formulas or not self._probe.attributes:
            return
        obligations = [self._reading.steady(self._probe.attributes, formula) for formula in formulas]
        checker = self._reading.checker(obligations)
        for index, obligation in enumerate(obligations):
            path = f"{self.name}.conditions[{index}] ({show(formulas[index]):.100})"
            check_proof(
                checker, obligation, stored_proof(self.audit.proofs, "conditions", index), path, comparison
            )

    def _verdict(self, stated: Json, formulas: list[sx.Expr], comparison: Comparison) -> Any:
        """The verdict that the evidence bears out."""
        has_real_case = bool((self._is_case & self._is_inside).any())
        if self._probe.why_vacuous:
            is_shown = has_real_case and (stated["verdict"] == "fail" or self.audit.methods.raises_doubts)
            return "fail" if is_shown else "inconclusive"
        if sx.TRUE in formulas:
            return "pass"
        if has_real_case or stated["counterexamples"] or self.audit.has_counterexample:
            return "fail"
        # Only the prover could tell these two apart.
        return "inconclusive" if stated["verdict"] == "pass" else Signed(stated["verdict"])
