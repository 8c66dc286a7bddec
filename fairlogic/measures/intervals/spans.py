"""The values that a term can take, however its unknown outcomes turn out: exact interval arithmetic."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

from fairlogic.data.expressions import COMPARISONS
from fairlogic.measures.operators import ANYTHING, OPERATORS, Span
from fairlogic.measures.outcomes import FAR
from fairlogic.measures.terms import Leaf, Operation, Term, is_same_estimate

# A quantile may take any part of the stand-in for an unknown score.
_HUGE = FAR // 10**50


def holds_throughout(span: Span, operator: str, bound: Fraction) -> bool | None:
    """True if the comparison holds on the whole span, False if nowhere on it, and otherwise None."""
    low, high = span
    if low != low or high != high:
        return None
    if low is high:
        return bool(COMPARISONS[operator](low, bound))
    points = [low, high, *([bound] if low <= bound <= high else [])]
    answers = {bool(COMPARISONS[operator](point, bound)) for point in points}
    return answers.pop() if len(answers) == 1 else None


class Spans:
    """Works spans out, each once. A term that could turn out undefined can be anything."""

    def __init__(self) -> None:
        self._known: dict[Term, Span] = {}

    def of(self, term: Term) -> Span:
        """The lowest and the highest value of a term."""
        if not term.is_open:
            return ANYTHING if term.value is None else (term.value, term.value)
        if term not in self._known:
            self._known[term] = self._of_leaf(term) if isinstance(term, Leaf) else self._of_operation(term)
        return self._known[term]

    def _of_leaf(self, leaf: Leaf) -> Span:
        low, high = [end.value for end in leaf.ends] or (None, None)
        if low is None or high is None:
            return ANYTHING
        return -math.inf if low < -_HUGE else low, math.inf if high > _HUGE else high

    def _of_operation(self, term: Any) -> Span:
        if term.has_open_members:
            return ANYTHING
        match term:
            case Operation(Fraction() as value, "-" | "/", (Leaf() as left, Leaf() as right)) if (
                is_same_estimate(left, right) and (term.operator == "-" or self.of(right)[0] > 0)
            ):
                return value, value
            case Operation(_, "/", (Leaf() as own, Operation(_, "max") as best)) if best.has(own):
                return self._against_own_best(own, best)
        operands = [self.of(operand) for operand in (*term.operands, *term.unvalued)]
        if term.operator == "/" and operands[1][0] <= 0 <= operands[1][1]:
            return ANYTHING
        operator = OPERATORS[term.operator]
        if not operator.is_arithmetic and operator.value([low for low, _ in operands]) is None:
            return ANYTHING
        return operator.span(operands)

    def _against_own_best(self, own: Leaf, best: Operation) -> Span:
        """x / max(x, y) rises with x and falls with y, since x is on both sides."""
        low, high = self.of(own)
        best_low, best_high = self.of(best)
        if low < 0 or best_low <= 0 or math.isinf(best_high):
            return ANYTHING
        others = [
            self.of(peer)
            for peer in (*best.operands, *best.unvalued)
            if not (isinstance(peer, Leaf) and is_same_estimate(peer, own))
        ]
        return low / max(low, *(end for _, end in others), best_low), high / max(high, best_low)
