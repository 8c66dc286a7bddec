"""The part on the conditions under which the decision is proved not to depend on the sensitive columns."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fairlogic.certificate.comparison import UNSTATED, Comparison, Signed
from fairlogic.certificate.evidence import breaks, parsed_example, stored_proof
from fairlogic.certificate.folder import Json
from fairlogic.certificate.parts.input_claims import check_blanks_stated, stated_domain
from fairlogic.certificate.parts.part import Audit, NotApplicable, Part
from fairlogic.certificate.suppression import Figure, Rank
from fairlogic.evaluation.asking import favoured_side
from fairlogic.evaluation.proving.claims import InputClaim
from fairlogic.evaluation.proving.conditions import (
    as_columns,
    as_listed,
    as_written,
    covered_by,
    domain_of,
    kind_of,
)
from fairlogic.evaluation.proving.reading import read_for_question
from fairlogic.evaluation.proving.shares import ShareProver
from fairlogic.forms.base import Unreadable
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.printer import show
from fairlogic.options import VerifyOptions
from fairlogic.proofs.split_trees import Rejected
from fairlogic.results.verify import Effect, effect_claim, independence_claim
from fairlogic.runtime.arrays import Flags

_NOT_ABOUT_INPUTS = (sx.Invalid, sx.DependsOn, sx.Measure, sx.Comprehension)


class Verification(Part):
    """Its conditions, effects and shares are put to the checker, and its counterexamples to the model."""

    name = "verification"

    def __init__(self, audit: Audit) -> None:
        super().__init__(audit)
        self._probe = probe = audit.probe
        try:
            self._reading = read_for_question(
                probe.node, probe.attributes, probe.loaded, audit.methods.covers_unseen_blanks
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
        audit.proofs["effects"] = [effect.proof for effect in result.effects]
        audit.proofs["volume"] = [result.volume.proof] if result.volume else []
        texts = [show(condition.formula) for condition in result.conditions]
        examples = audit.privacy.examples(result.counterexamples)
        facts = self._facts(texts, [effect.to_dict() for effect in result.effects], examples)
        return {self.name: {"verdict": result.outcome, **facts, "volume": result.to_dict()["volume"]}}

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
        # A model that takes none of the columns needs no proof.
        for index, formula in enumerate(formulas if probe.attributes else ()):
            claim = independence_claim(formula, probe.reduced).claim
            self._check(claim, "conditions", index, comparison)
        told = [] if stated["effects"] is UNSTATED else stated["effects"]
        effects = [self._effect(own, index, comparison) for index, own in enumerate(told)]
        examples = stated["counterexamples"]
        comparison.leave(f"the choice of {self.name}.conditions and {self.name}.counterexamples")
        if not all(breaks(example, sx.Not(probe.node), probe.loaded) for example in examples):
            comparison.refute(self.name, "the model does not repeat a counterexample")
        if any((self._covered(formula) & self._is_case).any() for formula in formulas):
            comparison.refute(self.name, "a condition covers a row whose decision the model changes")
        found = {"verdict": self._verdict(stated, formulas, comparison)}
        found["volume"] = self._volume(stated["volume"], sx.TRUE in formulas, comparison)
        found |= self._facts(texts, effects, [parsed_example(example).to_dict() for example in examples])
        methods = self.audit.methods
        check_blanks_stated(self.name, stated["domain"], found["domain"], methods, comparison)
        return {self.name: found | {"domain": stated_domain(stated["domain"], found["domain"], methods)}}

    def _facts(self, conditions: list[str], effects: list[Json], examples: list[Json]) -> Json:
        audit = self.audit
        rows = audit.loaded.rows
        weights = rows.weights()

        def share(flags: Flags) -> float:
            return float(weights @ flags / (weights.sum() or 1))

        covered = np.zeros(rows.table.height, bool)
        entries = []
        for text in conditions:
            formula = self._bound(text)
            covers = self._covered(formula)
            entries.append(
                {
                    "formula": show(self._written(text)),
                    "kind": kind_of(formula, self._reading),
                    "coverage": share(covers),
                    "added": share(covers & ~covered),
                }
            )
            # A condition around a few rows would describe them.
            audit.figures.all.append(Figure(entries[-1], Rank.DETAIL, round(rows.people()[covers].sum())))
            covered |= covers
        is_empty = not rows.table.height and not self._probe.attributes
        bounds_differences = bool(effects) or any(entry["kind"] == "margin" for entry in entries)
        domain = domain_of(self._probe.node, self._reading, audit.loaded, bounds_differences)
        return {
            "question": show(self._probe.node),
            "conditions": entries,
            "effects": effects,
            "coverage": 1.0 if is_empty else share(covered),
            "ceiling": 1 - share(audit.depends.fill_null(True).to_numpy()),
            "counterexamples": examples,
            "domain": audit.privacy.domain(domain),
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
        return covered_by(formula, self._reading, self.audit.loaded.scored_rows().sample, self._is_inside)

    def _bound(self, text: str) -> sx.Expr:
        return self.audit.loaded.formula(self._written(text))

    def _written(self, text: str) -> sx.Expr:
        return as_written(text, self.audit.loaded, self.audit.methods.proves_margins)

    def _is_about_inputs(self, formula: sx.Expr) -> bool:
        is_of_inputs = set(sx.columns_read(formula)) <= set(self._reading.domain.columns)
        return is_of_inputs and not sx.contains(formula, _NOT_ABOUT_INPUTS)

    def _check(self, claim: sx.Expr, key: str, index: int, comparison: Comparison) -> None:
        """Have the checker judge the stored proof of one condition or effect."""
        audit = self.audit
        proofs = as_listed(stored_proof(audit.proofs, key, index))
        try:
            input_claim = InputClaim(claim, audit.loaded, self._reading)
            input_claim.check(proofs, is_released=not audit.methods.proves_margins)
        except (Rejected, Unreadable) as rejection:
            path = f"{self.name}.{key}[{index}] ({show(claim):.100})"
            comparison.refute(path, f"the proof is rejected: {rejection}")
        else:
            comparison.proofs += 1

    def _effect(self, stated: Json, index: int, comparison: Comparison) -> Json:
        """An effect whose bound is checked. The pair that showed how much was found is not kept."""
        attribute = stated["attribute"]
        effect = Effect(attribute, as_columns(stated["from"]), as_columns(stated["to"]), stated["at_most"])
        ends = sx.And((effect.source, effect.target))
        is_of_it = sx.columns_read(effect.source) == sx.columns_read(effect.target) == [attribute]
        is_plain = self._is_about_inputs(ends) and (is_of_it or effect.source == effect.target == sx.TRUE)
        if attribute not in self._probe.attributes or not is_plain or self._probe.why_vacuous:
            raise error("an effect is not that of changing a sensitive attribute")
        if effect.at_most is not None:
            claim = effect_claim(effect, favoured_side(self.audit.loaded) < 0)
            self._check(self.audit.loaded.formula(claim), "effects", index, comparison)
            if stated["found"] > effect.at_most:
                comparison.refute(f"{self.name}.effects[{index}]", "more was found than is proved possible")
        return effect.to_dict() | {"found": Signed(stated["found"])}

    def _volume(self, stated: Any, is_proved_everywhere: bool, comparison: Comparison) -> Json | None:
        """The shares of the inputs that the stored proof shows."""
        if stated is None or stated is UNSTATED or not (prover := ShareProver.of(self._probe)):
            return None
        if is_proved_everywhere:
            return {"fair": 1.0, "unfair": 0.0}
        try:
            shares = prover.checked(
                stored_proof(self.audit.proofs, "volume", 0), (stated["fair"], stated["unfair"])
            )
        except Rejected as rejection:
            comparison.refute(f"{self.name}.volume", f"the proof is rejected: {rejection}")
            return dict(stated)
        comparison.proofs += 1
        return shares.to_dict()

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
