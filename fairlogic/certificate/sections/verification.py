"""The section on the conditions under which the decision is proved not to depend on the sensitive columns."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl

from fairlogic.certificate.comparison import Comparison
from fairlogic.certificate.evidence import as_columns, breaks, check_proof, stored_proof
from fairlogic.certificate.folder import Json
from fairlogic.certificate.format_1_models import was_surely_readable
from fairlogic.certificate.sections.input_claims import compare_proof_domains, covers_unseen_blanks
from fairlogic.certificate.sections.section import Audit, NotApplicable, Section
from fairlogic.commands.options import VerifyOptions
from fairlogic.evaluation.dependence import with_dependences
from fairlogic.evaluation.proof_models import read_model
from fairlogic.language import syntax as sx
from fairlogic.language.printer import show
from fairlogic.loading.scorers import ModelScorer
from fairlogic.predictors.ensembles.neutral import Unreadable
from fairlogic.proofs.checker import checker_for
from fairlogic.runtime.arrays import Flags

_KEYS = ("question", "verdict", "reason", "conditions", "coverage", "ceiling")
_NOT_ABOUT_INPUTS = (sx.Invalid, sx.Output, sx.DependsOn, sx.Measure, sx.Comprehension)


class VerificationSection(Section):
    key = "verification"

    def __init__(self, audit: Audit) -> None:
        super().__init__(audit)
        self._probe = probe = audit.sensitive_probe()
        try:
            self._reading = read_model(
                probe.loaded, probe.attributes, probe.attributes, covers_unseen_blanks(audit)
            )
        except Unreadable as part:
            raise NotApplicable(
                f"proofs are for tree ensembles, linear models and rules, and cannot read {part}"
            ) from None

    @property
    def is_new_since_format_1(self) -> bool:
        scorer = self._probe.loaded.scorer
        return isinstance(scorer, ModelScorer) and not was_surely_readable(scorer.model.predictor.model)

    def make(self) -> Json:
        # Imported here, so that re-checking never loads the prover.
        from fairlogic.commands.verify.command import verified

        audit = self.audit
        context = audit.request.context.within(audit.seconds)
        result = verified(replace(audit.loaded, context=context), VerifyOptions(), self._reading)
        if result.is_interrupted:
            raise KeyboardInterrupt
        if result.verdict == "inconclusive" and self._search_has_examples() and not self._probe.why_vacuous:
            result = replace(result, outcome="fail", reason=None)
        audit.proofs["conditions"] = [condition.proof for condition in result.conditions]
        found = result.to_dict()
        return {
            **{key: found[key] for key in _KEYS},
            "counterexamples": audit.privacy.examples(result.counterexamples),
            "domain": audit.privacy.domain(result.domain),
            "reveals": audit.privacy.revealing(result.revealing),
        }

    def recheck(self, stated: Json, comparison: Comparison) -> None:
        probe = self._probe
        loaded = probe.loaded
        formulas = [loaded.formula(self._parsed(found["formula"])) for found in stated["conditions"]]
        if not all(map(self._is_about_inputs, formulas)):
            comparison.refute(self.key, "a condition is not about the model's inputs")
            return
        if formulas and probe.why_vacuous:
            comparison.refute(self.key, f"its conditions show nothing: {probe.why_vacuous}")
        self._check_proofs(formulas, comparison)
        comparison.leave(self.key, "that it shows every condition and counterexample that was found")
        if not all(breaks(example, sx.Not(probe.node), loaded) for example in stated["counterexamples"]):
            comparison.refute(self.key, "the model does not repeat a counterexample")
        depends = with_dependences(loaded.rows.table, [probe.node], loaded).table.evaluate(probe.node)
        is_inside = self._reading.has(
            loaded.rows.table.columns(self._reading.domain.columns), probe.attributes
        )
        is_inside |= not probe.attributes
        found = self._coverage(formulas, is_inside, depends, comparison)
        has_real_case = bool((depends.fill_null(False).to_numpy() & is_inside).any())
        found["verdict"] = self._verdict(stated, formulas, has_real_case, comparison)
        found["reveals"] = self.audit.privacy.revealing(loaded.revealing_values(sx.columns_read(probe.node)))
        comparison.keys(self.key, stated, found | {"question": show(probe.node)}, [*found, "question"])
        domain = self.audit.privacy.domain(self._reading.formulas())
        compare_proof_domains(self.key, stated["domain"], domain, comparison)

    def _parsed(self, text: str) -> sx.Expr:
        """A condition, in which every name is a column but that of `missing(inputs)`."""
        formula = as_columns(text)
        if "inputs" in self.audit.loaded.rows.table.names:
            return formula
        return sx.substitute(formula, {sx.Column("inputs"): sx.Name("inputs")})

    def _is_about_inputs(self, formula: sx.Expr) -> bool:
        is_of_inputs = set(sx.columns_read(formula)) <= set(self._reading.domain.columns)
        return is_of_inputs and not sx.contains(formula, _NOT_ABOUT_INPUTS)

    def _check_proofs(self, formulas: list[sx.Expr], comparison: Comparison) -> None:
        """A model that takes none of the columns needs no proof."""
        if not formulas or not self._probe.attributes:
            return
        obligations = [self._reading.steady(self._probe.attributes, formula) for formula in formulas]
        checker = checker_for(self._reading.neutral, obligations)
        for index, obligation in enumerate(obligations):
            path = f"{self.key}.conditions[{index}] ({show(formulas[index]):.100})"
            check_proof(
                checker, obligation, stored_proof(self.audit.proofs, "conditions", index), path, comparison
            )

    def _coverage(
        self, formulas: list[sx.Expr], is_inside: Flags, depends: pl.Series, comparison: Comparison
    ) -> Json:
        rows = self.audit.loaded.rows
        weights = rows.weights()

        def share(flags: Flags) -> float:
            return float(weights @ flags / (weights.sum() or 1))

        covered = np.zeros(rows.table.height, bool)
        conditions = []
        for formula in formulas:
            covers = rows.table.evaluate(formula).cast(pl.Boolean).fill_null(False).to_numpy() & is_inside
            conditions.append({"coverage": share(covers), "added": share(covers & ~covered)})
            covered |= covers
        if (covered & depends.fill_null(False).to_numpy()).any():
            comparison.refute(self.key, "a condition covers a row whose decision the model changes")
        ceiling = 1 - share(depends.fill_null(True).to_numpy())
        is_empty = not rows.table.height and not self._probe.attributes
        return {"conditions": conditions, "coverage": 1.0 if is_empty else share(covered), "ceiling": ceiling}

    def _verdict(
        self, stated: Json, formulas: list[sx.Expr], has_real_case: bool, comparison: Comparison
    ) -> str:
        """The verdict that the evidence bears out."""
        if self._probe.why_vacuous:
            is_shown = has_real_case and (stated["verdict"] == "fail" or comparison.format >= 3)
            return "fail" if is_shown else "inconclusive"
        if sx.TRUE in formulas:
            return "pass"
        if has_real_case or stated["counterexamples"] or self._search_has_examples():
            return "fail"
        if stated["verdict"] == "fail":
            comparison.leave(f"{self.key}.verdict", "no counterexample is shown, and no real row is one")
            return "fail"
        comparison.leave(f"{self.key}.verdict", "that the prover found neither a proof nor a counterexample")
        return "inconclusive"

    def _search_has_examples(self) -> bool:
        return bool((self.audit.document["search"] or {}).get("examples"))
