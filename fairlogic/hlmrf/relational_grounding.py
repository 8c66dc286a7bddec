"""Grounds a relational program: one variable for each target atom."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from fairlogic.data.relations import Relations
from fairlogic.hlmrf.clause_grounding import ground_clause
from fairlogic.hlmrf.grounding import Grounding, rule_terms, without_idle_terms
from fairlogic.hlmrf.joins import Joiner
from fairlogic.hlmrf.options import SolverOptions
from fairlogic.hlmrf.problem import Problem
from fairlogic.hlmrf.sum_grounding import ground_linear_rule
from fairlogic.language.relational_rules import Clause, LinearRule
from fairlogic.runtime.arrays import Floats


def ground_relations(
    rules: Sequence[Clause | LinearRule], relations: Relations, options: SolverOptions
) -> Grounding:
    """Ground every rule over the atoms of `relations`."""
    parts: list[Problem] = []
    for origin, rule in enumerate(rules):
        options.context.progress(f"grounding rule {origin + 1} of {len(rules)}")
        is_equation = isinstance(rule, LinearRule) and rule.is_equation
        # As in PSL, so that the counts of ground rules agree.
        drops_idle = isinstance(rule, LinearRule) and len(rule.atoms) == 1
        for matrix, offset, _ in ground_rule(rule, relations, options):
            terms = rule_terms(rule.statement, origin, matrix, offset, is_equation)
            if drops_idle:
                terms = [without_idle_terms(part) for part in terms]
            parts += terms
    return Grounding.of([rule.statement for rule in rules], parts, relations.target_count)


def ground_rule(
    rule: Clause | LinearRule, relations: Relations, options: SolverOptions
) -> Iterable[tuple[Any, Floats, pl.DataFrame]]:
    """Ground `rule` in pieces: the matrix, the offsets, and the codes of each grounding's variables."""
    joiner = Joiner.for_rule(relations, rule.statement, rule.atoms, options.ground_rules)
    if isinstance(rule, Clause):
        return ground_clause(rule, joiner)
    return [ground_linear_rule(rule, joiner)]
