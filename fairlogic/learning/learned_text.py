"""A learned model as a complete rule file, with what was measured of it in comments."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fairlogic.export.card import MISSING_VALUES, overrides
from fairlogic.export.points import Card, card_of, varies_with_row
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import counted, listing
from fairlogic.language.printer import column_name, comment, show, show_all
from fairlogic.language.program import Program
from fairlogic.language.table_rules import TableRule, columns_of
from fairlogic.language.threshold import Threshold
from fairlogic.learning.sources import TableSources
from fairlogic.learning.training_tasks import FOLDS
from fairlogic.learning.validation import Candidate, Validator
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.program_files import portable_statements
from fairlogic.loading.request import Request
from fairlogic.loading.scorers import RuleScorer
from fairlogic.measures.finding_text import figure
from fairlogic.measures.findings import worst_result
from fairlogic.options import LearnOptions

_FAILING = "no rule list was found that meets the policy, and this is the nearest"


@dataclass(frozen=True, eq=False)
class LearnedModel:
    """The chosen candidate, with all that the rule file and the result say of it."""

    candidate: Candidate
    validator: Validator
    # None for relations.
    sources: TableSources | None
    options: LearnOptions
    tried: int

    @property
    def headline(self) -> str:
        """One line on the model's size and how well it predicts."""
        candidate = self.candidate
        task = self.validator.task
        names = ("accuracy", "auc") if task.held_out.is_binary else ("mse",)
        figures = ", ".join(f"{name} {figure(candidate.figures[name])}" for name in names)
        rows = counted(candidate.rows, "held-out row" if task.is_split else "training row")
        if candidate.is_cross_validated:
            rows = f"{counted(candidate.rows, 'row')}, by cross-validation"
        summary = f"{counted(len(candidate.rules), 'rule')}; on {rows}: {figures}"
        return f"{_FAILING}: {summary}" if candidate.verdict == "fail" else summary

    @property
    def figures(self) -> dict[str, Any]:
        """Its keys of the JSON document."""
        candidate = self.candidate
        held_out = {
            "rows": candidate.rows if self.validator.task.is_split or candidate.is_cross_validated else 0,
            "folds": FOLDS if candidate.is_cross_validated else None,
            "tried": self.tried,
            **candidate.figures,
        }
        together = self.sources.kept_together if self.sources else {}
        return {
            "held_out": held_out,
            "group_aware": self.options.group_aware,
            "kept_together": [{"input": name, "values": values} for name, values in together.items()],
            "card": self._card.to_dict() if self._card else None,
        }

    @cached_property
    def _loaded(self) -> LoadedPolicy:
        return self.validator.with_rules(
            [rule for rule, _ in self.candidate.rules], self.validator.loaded.rows
        )

    @property
    def _table_rules(self) -> list[TableRule]:
        return list(self._loaded.scorer.rules) if isinstance(self._loaded.scorer, RuleScorer) else []

    @cached_property
    def _card(self) -> Card | None:
        """None unless the rules alone decide a table's rows, by tests."""
        rules = self._table_rules
        if not rules or self.options.joint or any(map(varies_with_row, rules)):
            return None
        cut = self.validator.settings.cut
        if cut.level is None:
            return card_of(rules, cut.threshold)
        assert self._loaded.rules is not None
        scores = self._loaded.rules.alone.scores
        is_accepted = cut.accepts(scores, self._loaded.rows.weights())
        middle = (scores[is_accepted].min(initial=1) + scores[~is_accepted].max(initial=0)) / 2
        return card_of(rules, Threshold(float(middle), is_strict=False))

    def text(self, program: Program, request: Request, out: Path | None) -> str:
        """The rule file: measurements as comments, then the policy and the learned rules."""
        heading = comment("\n".join([*self._measurements(), *self._remarks()]))
        rules = "".join(
            f"{line}\n" for line in self._rule_lines("grounding" if program.predicates else "row")
        )
        if out and out.suffix == ".psl":
            return f"{heading}\n{rules}"
        kept = tuple(own for own in program.statements if not (isinstance(own, st.Rule) and own.weight))
        policy = portable_statements(
            replace(program, statements=kept), request, out.parent if out else Path()
        )
        return f"{heading}\n{show_all(policy)}\n{rules}"

    def _measurements(self) -> Iterator[str]:
        candidate = self.candidate
        yield f"{'FAILING' if candidate.verdict == 'fail' else 'Learned'}: {self.headline}."
        for finding in (own for own in candidate.findings if own.kind != "report"):
            outcome = finding.source
            if finding.results:
                worst = worst_result(finding)[1]
                outcome = f"{show(worst.measure)} is {figure(worst.value, finding.line)}"
                outcome += "" if worst.group == sx.TRUE else f" at worst, for {show(worst.group)}"
            outcome += f"; {finding.reason}" if finding.reason else ""
            yield f"{finding.verdict if finding.kind == 'require' else 'prefer'}: {outcome}"
        yield from (f"inconclusive: {doubt.message}" for doubt in candidate.doubts)
        if "rows_judged" in candidate.figures:
            yield "Those lines were judged on all rows, where they fall short."
        if candidate.is_cross_validated:
            yield (
                "The rules were learned from all the rows. The figures come from learning "
                f"{FOLDS} times without some."
            )
        elif self.tried > 1 and self.validator.task.is_split:
            yield (
                f"{self.tried} rule lists were tried on the held-out rows, "
                "so these figures flatter it a little."
            )

    def _remarks(self) -> Iterator[str]:
        if self.candidate.is_constant:
            yield "These rules are constant: every row gets the same decision."
        if self.options.joint:
            yield "The requirements are met by `infer`, not by the rules alone."
        sensitive = {name for attribute in self._loaded.attributes for name in sx.columns_read(attribute)}
        if self.options.group_aware:
            yield (
                "Learned with --group-aware: "
                "the rules may use the sensitive attributes and the values that reveal them."
            )
        elif read := [column_name(name) for name in columns_of(self._table_rules) if name in sensitive]:
            yield f"These rules are not blind: they read {listing(read)}, as the policy allows."
        for values in self.sources.kept_together.values() if self.sources else ():
            yield f"Kept together, since they would reveal a sensitive attribute: {listing(values, 10)}."

    def _rule_lines(self, unit: str) -> Iterator[str]:
        card = self._card
        if card:
            outcome = f"approve if they come to {card.cut_off} or more"
            if self.validator.settings.cut.level is not None:
                outcome = f"approve those with most, which on these rows takes {card.cut_off} or more"
            yield comment(f"By hand: add the points of each rule whose condition is met, and {outcome}.")
            yield from map(comment, overrides(card))
            yield comment(MISSING_VALUES)
        points = dict(card.lines) if card else {}
        guards = {rule.statement: rule.guard for rule in self._table_rules}
        for rule, support in self.candidate.rules:
            # Rules with one condition share a line of the card, which the first of them shows.
            own = points.pop(guards.get(rule, sx.TRUE), 0)
            worth = f"{own:+d} {'point' if abs(own) == 1 else 'points'}, " if own else ""
            yield f"{show(rule)}  # {worth}{counted(support, unit)}"
