"""Whose decisions joint inference changed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import polars as pl

from fairlogic.data.rows import Rows
from fairlogic.language import syntax as sx
from fairlogic.measures.counting import settled
from fairlogic.measures.expansion import Expansion
from fairlogic.measures.groups import spelled
from fairlogic.measures.terms import leaves
from fairlogic.results.infer import Change


def changes_by_group(
    expansions: Sequence[Expansion], decision: sx.Expr, before: Rows, after: Rows
) -> list[Change]:
    """For each group that an enforced line names."""
    groups = {formula: spelling for expansion in expansions for formula, spelling in _groups(expansion)}
    if not groups:
        return []
    was, now = (rows.table.evaluate(settled(decision, rows)).cast(pl.Boolean) for rows in (before, after))
    gained, lost = now & ~was, was & ~now
    changes = []
    for formula, spelling in groups.items():
        members = before.table.evaluate(formula).cast(pl.Boolean)
        changes.append(
            Change(spelling, *(int(rows.sum()) for rows in (members, members & gained, members & lost)))
        )
    return changes


def _groups(expansion: Expansion) -> Iterator[tuple[sx.Expr, sx.Expr]]:
    for case in expansion.cases:
        if case.groups:
            yield case.formula, case.spelling
            continue
        for leaf in (leaf for term in case.terms for leaf in leaves(term)):
            if not sx.contains(leaf.measure.given, sx.Output):
                yield leaf.closed()[1], spelled(leaf.measure.given, leaf.groups)
