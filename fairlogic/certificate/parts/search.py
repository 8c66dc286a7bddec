"""The part on individuals: how many real rows depend on a sensitive column, and what a search found."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from fairlogic.auditing.searching import is_rate_exact, rate_on_rows, searched
from fairlogic.certificate.comparison import Comparison, MayDiffer, Signed
from fairlogic.certificate.evidence import breaks, parsed_example
from fairlogic.certificate.folder import Json
from fairlogic.certificate.parts.figures import allow_other_interval
from fairlogic.certificate.parts.part import Audit, Part
from fairlogic.certificate.suppression import Figure, Rank
from fairlogic.evaluation.proving.conditions import as_columns
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.printer import show
from fairlogic.measures.disclosure import Tally
from fairlogic.options import SearchOptions

_QUERIES = 50_000


class SearchPart(Part):
    """Its rate and its rules are counted on the rows. The path of the search is never followed again."""

    name = "search"

    def __init__(self, audit: Audit) -> None:
        super().__init__(audit)
        self._probe = audit.probe

    def make(self) -> Json:
        audit = self.audit
        result, _ = searched(audit.loaded, audit.request.context, SearchOptions(queries=_QUERIES))
        if result.is_interrupted:
            raise KeyboardInterrupt
        examples = [*(result.examples if audit.privacy.with_rows else ()), *result.made_up]
        has_rules = result.regions_are_of_rows and is_rate_exact(self._probe)
        formulas = [region.formula for region in result.regions if has_rules]
        rules = [
            show(rule) for rule in formulas if not any(map(audit.privacy.identifies, sx.columns_read(rule)))
        ]
        facts = self._facts(rules, audit.privacy.examples([example.pair for example in examples]))
        return {self.name: facts | {"found": result.found, "queries": result.queries}}

    def find_again(self, document: Json, comparison: Comparison) -> Json:
        probe = self._probe
        stated = document[self.name] or {"rules": [], "examples": [], "found": 0, "queries": 0}
        for index, example in enumerate(stated["examples"]):
            if not breaks(example, sx.Not(probe.node), probe.loaded):
                comparison.refute(f"{self.name}.examples[{index}]", "the model does not repeat it")
        comparison.leave(f"the choice of {self.name}.rules and {self.name}.examples")
        examples = [parsed_example(example).to_dict() for example in stated["examples"]]
        found = self._facts([rule["formula"] for rule in stated["rules"]], examples)
        found |= {key: Signed(stated[key]) for key in ("found", "queries")}
        if "rate" in stated:
            self._allow_other_rows(stated["rate"], found["rate"], comparison)
        return {self.name: found}

    def _facts(self, rules: Sequence[str], examples: list[Json]) -> Json:
        audit = self.audit
        probe = self._probe
        audit.has_counterexample = bool(examples)
        rate: Json = rate_on_rows(probe).to_dict()
        audit.figures.all.append(
            Figure(rate, Rank.OVERALL, round(rate["rows"]), [Tally(probe.node, sx.TRUE)])
        )
        has_few_values = probe.attributes and probe.question(only_attributes=True)[0].alternatives.doubt
        return {
            "question": show(probe.node),
            "rate": rate,
            "is_of_all_rows": is_rate_exact(probe),
            "is_partial": bool(probe.doubt or has_few_values),
            "rules": list(map(self._rule, rules)),
            "examples": examples,
        }

    def _rule(self, text: str) -> Json:
        """The share of the rows that a rule holds, the share of the cases, and the rate inside."""
        audit = self.audit
        rows = audit.loaded.rows
        formula = audit.loaded.formula(as_columns(text))
        if sx.contains(formula, (sx.Output, sx.DependsOn, sx.Measure, sx.Comprehension)):
            raise error("a rule of its search is not about the model's inputs")
        is_known = audit.depends.is_not_null().to_numpy()
        is_inside = rows.table.evaluate(formula).cast(pl.Boolean).fill_null(False).to_numpy() & is_known
        weights = rows.weights() * is_known
        cases = weights * audit.depends.fill_null(False).to_numpy()
        entry = {
            "formula": show(as_columns(text)),
            "share": float(weights @ is_inside / (weights.sum() or 1)),
            "recall": float(cases @ is_inside / (cases.sum() or 1)),
            "rate": float(cases @ is_inside / (weights @ is_inside or 1)),
        }
        tallies = [Tally(self._probe.node, formula), Tally(self._probe.node, sx.TRUE)]
        audit.figures.all.append(Figure(entry, Rank.DETAIL, round(rows.people() @ is_inside), tallies))
        return entry

    def _allow_other_rows(self, stated: Json, found: Json, comparison: Comparison) -> None:
        """Of a very large table, other software may have asked about other rows."""
        overlap = stated["low"] <= found["high"] and found["low"] <= stated["high"]
        if is_rate_exact(self._probe) or comparison.is_same_software or not overlap:
            allow_other_interval(stated, found, self.audit, comparison, is_simulated=False)
            return
        why = "it is of a random part of the rows, and agrees with another within chance"
        found |= {key: MayDiffer(value, why) for key, value in found.items()}
