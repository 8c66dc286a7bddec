"""Finds bodies for a card by one of the clause searches, to which each literal is a predicate of the row."""

from __future__ import annotations

import numpy as np

from fairlogic.learning.clauses.grammar import Head, Predicate, grammar_of
from fairlogic.learning.clauses.joins import Examples, facts_of
from fairlogic.learning.clauses.search import ClauseSearch
from fairlogic.learning.settings import Settings
from fairlogic.learning.tables.literals import BARRED, BELOW, FROM, Body, Grid, Literal, side_of
from fairlogic.runtime.arrays import Floats
from fairlogic.runtime.context import RunContext

_MOST_ROWS = 2000
_MOST_LITERALS = 600
_ROUNDS = 6
_KEPT_PER_ROUND = 12
# The clauses that a round may score for each evaluation of the budget, and if there is no budget.
_CLAUSES_PER_EVALUATION = 5
_USUAL_CLAUSES = 2000


def searched_bodies(
    grid: Grid, errors: Floats, settings: Settings, context: RunContext, rng: np.random.Generator
) -> list[Body]:
    """The best bodies of some covering rounds. Each takes what its best explains out of the errors."""
    rows = rng.permutation(len(errors))[:_MOST_ROWS]
    errors = errors[rows]
    literals = _literals(grid)
    holds = [grid.fires((literal,))[rows] for literal in literals]
    facts = facts_of([np.flatnonzero(own)[:, None] for own in holds], len(rows))
    predicates = [Predicate(("Row",), [1.0], float(own.mean()), signs=(True, False)) for own in holds]
    grammar = grammar_of(predicates, Head(("Row",), is_negated=False), settings.max_literals)
    searches = {sign: ClauseSearch(facts, grammar, settings.method, 1, rng) for sign in (1, -1)}
    budget = (
        _USUAL_CLAUSES if settings.evaluations is None else _CLAUSES_PER_EVALUATION * settings.evaluations
    )

    context = context.within(context.seconds_left / 2)
    bodies: dict[Body, None] = {}
    for _ in range(_ROUNDS):
        finalists = []
        for sign, search in searches.items():
            examples = Examples.of(np.arange(len(rows))[:, None], np.zeros(len(rows)), sign * errors)
            finalists += search.finalists(examples, budget, context, _KEPT_PER_ROUND)
        if not finalists:
            break
        chosen = [
            grammar.predicate[list(own.body)] for own in sorted(finalists, key=lambda own: -own.evidence)
        ]
        bodies |= dict.fromkeys(tuple(literals[place] for place in own) for own in chosen)
        fires = np.all([holds[place] for place in chosen[0]], axis=0)
        errors = errors - np.where(fires, errors[fires].mean(), errors[~fires].mean())
        if not context.seconds_left:
            break
    return list(bodies)


def _literals(grid: Grid) -> list[Literal]:
    """Each column's share of the literals: its roundest thresholds, or its commonest values."""
    most = max(2, _MOST_LITERALS // len(grid.missing))
    literals = []
    for column, missing in enumerate(grid.missing.tolist()):
        costs = grid.costs[column].min(axis=2)
        tests = [
            (edge, side)
            for edge in range(1, missing + 1)
            for side in (BELOW, FROM)
            if costs[edge, side] < BARRED
        ]
        tests.sort(key=lambda test: (costs[test], abs(test[0] - missing / 2)))
        sets = [side_of(missing, *test) for test in tests]
        if not grid.is_ordered[column]:
            sets += [
                own for code in range(missing - 1) for own in (1 << code, (1 << missing) - 1 - (1 << code))
            ]
        literals += [(column, members) for members in sets[:most]]
    return literals
