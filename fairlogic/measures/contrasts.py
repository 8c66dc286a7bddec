"""The gaps between two groups' outcomes that a line's measure is built on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from fairlogic.language import syntax as sx
from fairlogic.measures.expansion import Case
from fairlogic.measures.groups import closed, spelled
from fairlogic.measures.terms import Constant, Leaf, Operation, Term, leaves


@dataclass(frozen=True)
class GapSide:
    """The rows on one side of a gap, as a bound formula and in the user's names."""

    formula: sx.Expr
    spelling: sx.Expr


@dataclass(frozen=True)
class Contrast:
    """The mean of `outcome` over the rows of `group`, less its mean over those of `reference`."""

    outcome: sx.Expr
    group: GapSide
    reference: GapSide


def contrasts_in(case: Case, decision: sx.Expr | None) -> list[Contrast]:
    """The differences or ratios of two means in a case. Failing those, a gap in `decision`."""
    term = case.terms[0]
    if contrasts := list(dict.fromkeys(_of_means(term))):
        return contrasts
    for leaf in leaves(term):
        if leaf.measure.sides and sx.contains(leaf.measure.of, sx.Output):
            group, reference = (
                _side(sx.all_of([leaf.measure.given, side]), leaf) for side in leaf.measure.sides
            )
            return [Contrast(closed(leaf.measure.of, leaf.groups), group, reference)]
    if decision is None or not case.groups:
        return []
    rest = GapSide(sx.Not(case.formula), sx.Not(case.spelling))
    return [Contrast(decision, GapSide(case.formula, case.spelling), rest)]


def _of_means(term: Term) -> Iterator[Contrast]:
    if not isinstance(term, Operation):
        return
    if term.chosen is not None:
        yield from _of_means(term.operands[term.chosen])
        return
    if term.operator in ("-", "/"):
        first, second = map(_sole_mean, term.operands)
        if first and second and first.closed()[0] == second.closed()[0]:
            yield Contrast(
                first.closed()[0], _side(first.measure.given, first), _side(second.measure.given, second)
            )
            return
    for operand in term.operands:
        yield from _of_means(operand)


def _sole_mean(term: Term) -> Leaf | None:
    """The mean of the model's answers that a term comes down to, with constants aside."""
    if isinstance(term, Leaf):
        measure = term.measure
        is_of_answers = sx.contains(measure.of, sx.Output) and not sx.contains(measure.given, sx.Output)
        return term if measure.function == "mean" and is_of_answers else None
    if isinstance(term, Constant):
        return None
    if term.over and term.chosen is not None:
        return _sole_mean(term.operands[term.chosen])
    measured = [operand for operand in term.operands if not isinstance(operand, Constant)]
    return _sole_mean(measured[0]) if len(measured) == 1 else None


def _side(rows: sx.Expr, leaf: Leaf) -> GapSide:
    return GapSide(closed(rows, leaf.groups), spelled(rows, leaf.groups))
