"""A learned model as a complete rule file, with what was measured of it in comments."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fairlogic.export.card import MISSING_VALUES, approval, outcome_lines, overrides
from fairlogic.export.cuts import card_for, with_fixed_cuts
from fairlogic.export.outcomes import outcomes_by_total
from fairlogic.export.points import Card
from fairlogic.export.scorecard import scorecard_table
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError, counted, listing
from fairlogic.language.printer import column_name, comment, show, show_all
from fairlogic.language.program import Program
from fairlogic.language.table_rules import TableRule, columns_of
from fairlogic.learning.settings import Settings
from fairlogic.learning.validation import Candidate, Learned, Validator
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.program_files import portable_statements
from fairlogic.loading.request import Request
from fairlogic.loading.scorers import RuleScorer
from fairlogic.measures.finding_text import figure
from fairlogic.measures.findings import worst_result

_FAILING = "no rule list was found that meets the policy, and this is the nearest"


@dataclass(frozen=True, eq=False)
class LearnedModel:
    """The chosen candidate, with all that the rule file and the result say of it."""

    learned: Learned
    validator: Validator
    settings: Settings

    @property
    def candidate(self) -> Candidate:
        """The rules, and what was found of them."""
        return self.learned.chosen

    @property
    def _figure_names(self) -> tuple[str, ...]:
        return ("accuracy", "auc") if self.learned.is_binary else ("mse",)

    @property
    def headline(self) -> str:
        """One line on the model's size and how well it predicts."""
        candidate = self.candidate
        figures = ", ".join(f"{name} {figure(candidate.figures[name])}" for name in self._figure_names)
        rows = counted(candidate.rows, "held-out row" if self.learned.is_held_out else "training row")
        if self.learned.folds:
            rows = f"{counted(candidate.rows, 'row')}, by cross-validation"
        summary = f"{counted(len(candidate.rules), 'rule')}; on {rows}: {figures}"
        return f"{_FAILING}: {summary}" if candidate.verdict == "fail" else summary

    @property
    def figures(self) -> dict[str, Any]:
        """Its keys of the JSON document."""
        learned = self.learned
        held_out = {
            "rows": self.candidate.rows if learned.is_held_out or learned.folds else 0,
            "folds": learned.folds,
            "tried": learned.tried,
            **self.candidate.figures,
            "requirements": [finding.to_dict() for finding in self.candidate.on_folds],
        }
        together = learned.kept_together.items()
        return {
            "method": self.settings.method,
            "evaluated": learned.evaluated,
            "clauses": learned.clauses,
            "reward": learned.reward,
            "held_out": held_out,
            "ceiling": learned.ceiling,
            "group_aware": self.settings.is_group_aware,
            "kept_together": [{"input": name, "values": values} for name, values in together],
            "card": self._card.to_result() if self._card else None,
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
        """None unless the rules alone decide a table's rows, by tests and by cut-offs that are numbers."""
        if not self._table_rules or self.settings.joint:
            return None
        rows = self._loaded.scored_rows()
        try:
            card = card_for(with_fixed_cuts(self._decision, rows), self._table_rules)
        except InputError:
            return None
        return replace(card, outcomes=outcomes_by_total(card, self._loaded))

    @property
    def _decision(self) -> sx.Expr:
        return self.validator.loaded.formula(sx.Name("decision"))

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
        on_folds = {finding.line.statement.span: finding for finding in candidate.on_folds}
        for finding in (own for own in candidate.findings if own.kind != "report"):
            outcome = finding.source
            if finding.results:
                worst = worst_result(finding)[1]
                outcome = f"{show(worst.measure)} is {figure(worst.value, finding.line)}"
                outcome += "" if worst.group == sx.TRUE else f" at worst, for {show(worst.group)}"
            if (own := on_folds.get(finding.line.statement.span)) and own.results:
                outcome += f", and {figure(worst_result(own)[1].value, finding.line)} by cross-validation"
            outcome += f"; {finding.reason}" if finding.reason else ""
            yield f"{finding.verdict if finding.kind == 'require' else 'prefer'}: {outcome}"
        yield from (f"inconclusive: {doubt.message}" for doubt in candidate.doubts)
        learned = self.learned
        if learned.folds:
            yield (
                f"The rules were learned from all these rows. Cross-validation learned {learned.folds} more "
                "cards, each without some."
            )
        if learned.ceiling:
            name = self._figure_names[0]
            bounds = " within the same bounds" if candidate.on_folds else ""
            yield f"Boosted trees on the same inputs reach {name} {figure(learned.ceiling[name])}{bounds}."

    def _remarks(self) -> Iterator[str]:
        if self.candidate.is_constant:
            yield "These rules are constant: every row gets the same decision."
        if self.settings.joint:
            yield "The requirements are met by `infer`, not by the rules alone."
        sensitive = {name for attribute in self._loaded.attributes for name in sx.columns_read(attribute)}
        if self.settings.is_group_aware:
            yield (
                "Learned with --group-aware: "
                "the rules may use the sensitive attributes and the values that reveal them."
            )
        elif read := [column_name(name) for name in columns_of(self._table_rules) if name in sensitive]:
            yield f"These rules are not blind: they read {listing(read)}, as the policy allows."
        for values in self.learned.kept_together.values():
            yield f"Kept together, since they would reveal a sensitive attribute: {listing(values, 10)}."

    def _rule_lines(self, unit: str) -> Iterator[str]:
        card = self._card
        if card:
            outcome = f"approve if {approval(card)}"
            if sx.is_measured(self._decision):
                outcome += " (the cut-off is that of these rows)"
            yield comment(f"By hand: add the points of each rule whose condition is met, and {outcome}.")
            yield from map(comment, overrides(card))
            yield comment(MISSING_VALUES)
            if self.settings.max_literals == 1 and (table := scorecard_table(card)):
                yield comment("\n".join(["As a scorecard, in which one line of each group applies:", *table]))
        points = dict(card.lines) if card else {}
        guards = {rule.statement: rule.guard for rule in self._table_rules}
        for rule, support in self.candidate.rules:
            own = points.get(guards.get(rule, sx.TRUE), 0)
            worth = f"{own:+d} {'point' if abs(own) == 1 else 'points'}, " if own else ""
            yield f"{show(rule)}  # {worth}{counted(support, unit)}"
        if card and card.lines:
            yield comment("\n".join(outcome_lines(card)))
