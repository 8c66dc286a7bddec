"""Whose decisions joint inference changed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import polars as pl

from fairlogic.data.rows import Rows
from fairlogic.hlmrf.row_kinds import RowKinds
from fairlogic.language import syntax as sx
from fairlogic.measures.counting.lines import settled
from fairlogic.measures.expansion import Expansion
from fairlogic.measures.groups import spelled
from fairlogic.measures.terms import leaves
from fairlogic.results.infer import Change


def changes_by_group(
    expansions: Sequence[Expansion], decision: sx.Expr, before: Rows, after: Rows
) -> list[Change]:
    """How many rows gained and lost the decision, in each group that an enforced line names."""
    groups = {formula: spelling for expansion in expansions for formula, spelling in _groups(expansion)}
    if not groups:
        return []
    was_accepted = before.table.evaluate(settled(decision, before)).cast(pl.Boolean)
    is_accepted = after.table.evaluate(settled(decision, after)).cast(pl.Boolean)
    kinds = RowKinds(before.table, groups)
    sizes = kinds.totals(None)
    gained = kinds.totals((is_accepted & ~was_accepted).fill_null(False).to_numpy())
    lost = kinds.totals((was_accepted & ~is_accepted).fill_null(False).to_numpy())
    changes = []
    for formula, spelling in groups.items():
        members = kinds.values(formula) == 1
        changes.append(
            Change(
                group=spelling,
                rows=int(sizes @ members),
                gained=int(gained @ members),
                lost=int(lost @ members),
            )
        )
    return changes


def _groups(expansion: Expansion) -> Iterator[tuple[sx.Expr, sx.Expr]]:
    """Each group of a line: the formula that selects its rows, and the formula to print."""
    for case in expansion.cases:
        if case.groups:
            yield case.formula, case.spelling
            continue
        for term in case.terms:
            for leaf in leaves(term):
                if not sx.contains(leaf.measure.given, sx.Output):
                    _, given = leaf.closed()
                    yield given, spelled(leaf.measure.given, leaf.groups)
