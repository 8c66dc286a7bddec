"""Grounds a relational program: one variable for each target atom."""

from __future__ import annotations

from collections.abc import Sequence

from fairlogic.data.relations import Relations
from fairlogic.hlmrf.clause_grounding import ground_clause
from fairlogic.hlmrf.effort import Effort
from fairlogic.hlmrf.joins import Joiner
from fairlogic.hlmrf.problem import Problem, joined, rule_terms, without_idle_terms
from fairlogic.hlmrf.sum_grounding import ground_linear_rule
from fairlogic.language.relational_rules import Clause, LinearRule


def ground_relations(rules: Sequence[Clause | LinearRule], relations: Relations, effort: Effort) -> Problem:
    parts = []
    for origin, rule in enumerate(rules):
        effort.tell(f"grounding rule {origin + 1} of {len(rules)}")
        if isinstance(rule, Clause):
            joiner = Joiner.for_rule(
                relations, rule.statement, [*rule.negated, *rule.plain], effort.ground_rules
            )
            matrix, offset, _ = ground_clause(rule, joiner)
            parts += rule_terms(rule.statement, origin, matrix, offset, is_equation=False)
        else:
            atoms = [summand.atom for summand in rule.summands if summand.atom]
            joiner = Joiner.for_rule(relations, rule.statement, atoms, effort.ground_rules)
            matrix, offset, _ = ground_linear_rule(rule, joiner)
            parts += map(
                without_idle_terms, rule_terms(rule.statement, origin, matrix, offset, rule.is_equation)
            )
    return joined(parts, relations.target_count)
