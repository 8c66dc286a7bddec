"""The parts of a certificate that are counted, each as JSON. Certifying and re-checking make them alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError
from fairlogic.language.printer import column_name, show
from fairlogic.language.sentences import heading, sentence
from fairlogic.measures.findings import Counterexample, Finding
from fairlogic.workflows.mine import Mining, mined
from fairlogic.workflows.request import Request
from fairlogic.workflows.search import Searching, searched
from fairlogic.workflows.study import Study

Json = dict[str, Any]
_SUBGROUPS, _QUERIES, _EXAMPLES = 5, 50_000, 3
_MOST_LISTED, _FEW = 100, 8


class NotApplicable(Exception):
    """Why a part was not run."""


@dataclass(frozen=True, eq=False)
class Sections:
    """Without `with_rows`, nothing is shown that is a real row or could name a person."""

    study: Study
    request: Request
    with_rows: bool

    def line(self, finding: Finding) -> Json:
        line, program = finding.line, self.study.program
        entry = {"kind": finding.kind, **finding.to_dict(), "sentence": sentence(line.statement, program)}
        del entry["file"]
        for result, own in zip(entry["results"], finding.results, strict=True):
            result["heading"] = heading(own.measure, program)
        examples = self.examples([finding.counterexample] if finding.counterexample else [])
        return {
            **entry,
            "bounds": [{"operator": bound.operator, "value": float(bound.value)} for bound in line.bounds],
            "confidence": float(line.confidence or 0.95),
            "is_universal": line.is_universal,
            "domain": self.domain(finding.domain),
            "counterexample": examples[0] if examples else None,
        }

    def subgroups(self) -> Json:
        if not self.study.binder.families.attributes():
            raise NotApplicable("the policy names no sensitive attribute")
        try:
            found = mined(self._afresh, self.request, Mining(top=_SUBGROUPS)).to_dict()
        except InputError as failure:
            raise NotApplicable(failure.diagnostics[0].message) from None
        return {key: found[key] for key in ("measure", "support", "depth", "searched", "optimal", "groups")}

    def search(self) -> Json:
        self.need_model()
        result = searched(self._afresh, self.request, Searching(queries=_QUERIES))
        if result.haul.is_interrupted:
            raise KeyboardInterrupt
        found, pairs = result.to_dict(), [*result.examples] * self.with_rows + [*result.made_up]
        return {
            **{
                key: found[key]
                for key in ("question", "rate", "baseline", "rules", "rules_over", "found", "queries")
            },
            "examples": self.examples([example.pair for example in pairs]),
            "notes": [
                f"{note.message}; {note.hint}".removesuffix("; ")
                for note in result.warnings
                if note not in self.study.diagnostics
            ],
        }

    def need_model(self) -> None:
        if self.study.subject is None:
            raise NotApplicable("there is no model of single rows to ask")
        if not self.study.subject.is_steady:
            raise NotApplicable("the model's answer to a row does not depend on that row alone")
        if not self.study.binder.families.sensitive():
            raise NotApplicable("the policy names no sensitive column")
        if not self.study.binder.defines("decision"):
            raise NotApplicable("the model's output is no decision")

    def examples(self, pairs: Sequence[Counterexample]) -> list[Json]:
        return [pair.to_dict() for pair in pairs if self.with_rows or not self._is_personal(pair)][:_EXAMPLES]

    def domain(self, formulas: Sequence[sx.Expr]) -> list[str]:
        def described(formula: sx.Expr) -> str:
            match formula:
                case sx.InSet(sx.Column(name), members) if len(members) > _MOST_LISTED or self._identifies(
                    name
                ):
                    return f"{column_name(name)} is one of {len(members):,} values, which are not listed"
            return show(formula)

        return list(map(described, formulas))

    @property
    def _afresh(self) -> Study:
        """So that one part's mistakes and warnings do not become another's."""
        return replace(self.study, binder=self.study.binder.fresh(), notes=list(self.study.notes))

    def _is_personal(self, pair: Counterexample) -> bool:
        changed = sx.columns_read(pair.other) if pair.other else []
        shared = sx.all_of(
            test for test in sx.conjuncts(pair.input) if not set(sx.columns_read(test)) & set(changed)
        )
        is_real = bool(self.study.rows.table.evaluate(shared).cast(pl.Boolean).any())
        return is_real or any(map(self._identifies, sx.columns_read(pair.input)))

    def _identifies(self, name: str) -> bool:
        if name not in self._identifying:
            cells = self.study.rows.table.columns([name]).to_series()
            self._identifying[name] = cells.dtype == pl.String and cells.n_unique() > max(
                _FEW, len(cells) / 2
            )
        return self._identifying[name] and not self.with_rows

    @cached_property
    def _identifying(self) -> dict[str, bool]:
        return {}
