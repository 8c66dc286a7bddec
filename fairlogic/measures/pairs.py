"""Whether swapping a term moves a model's answers, judged on each text beside its own swap.

The swapped texts are not like the rest in other ways too, so a gap between the two can be the texts' own.
"""

from __future__ import annotations

from fractions import Fraction

import numpy as np
import polars as pl

from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.measures.expansion import DEFAULT_CONFIDENCE, Expansion
from fairlogic.measures.intervals import clopper_pearson
from fairlogic.measures.terms import Leaf, Operation, Term, leaves, operate


def values_by_chance(
    expansion: Expansion, originals: Table, swapped: Table, among: int
) -> list[Fraction | None]:
    """For each measure, its value if the term made no difference; None if a sign test rules that out.

    The tests hold together with those of `among` terms in all.
    """
    alpha = (1 - float(expansion.line.confidence or DEFAULT_CONFIDENCE)) / among
    values = []
    for term in (term for case in expansion.cases[:1] for term in case.terms):
        amounts = {_amount(leaf) for leaf in leaves(term)}
        is_moved = any(_is_moved(amount, originals, swapped, alpha / len(amounts)) for amount in amounts)
        values.append(None if is_moved else _without_gap(term, {}).value)
    return values


def _amount(leaf: Leaf) -> sx.Expr:
    """What a text adds to the measure, on whichever side of the group it is."""
    given = sx.all_of(part for part in sx.conjuncts(leaf.measure.given) if not sx.free_groups(part))
    of = sx.all_of(part for part in sx.conjuncts(leaf.measure.of) if not sx.free_groups(part))
    return sx.Arithmetic("*", of, given)


def _is_moved(amount: sx.Expr, originals: Table, swapped: Table, alpha: float) -> bool:
    # Rounded, since a network's last digits depend on its batch.
    change = (swapped.evaluate(amount) - originals.evaluate(amount)).cast(pl.Float64).fill_null(0).round(5)
    moved = int(np.count_nonzero(change))
    low, high = clopper_pearson(int((change > 0).sum()), moved, alpha)
    return not low <= 0.5 <= high


def _without_gap(term: Term, firsts: dict[sx.Expr, Leaf]) -> Term:
    """The term in which each measure has the same value on both sides of the group."""
    if isinstance(term, Leaf):
        return firsts.setdefault(_amount(term), term)
    if isinstance(term, Operation):
        return operate(term.operator, [_without_gap(operand, firsts) for operand in term.operands])
    return term
