"""What `!`, `&`, `|` and `->` mean: negation normal form, and the polarity of a formula's tests.

Every rewrite here is by De Morgan's laws, `!!a = a` and `a -> b = !a | b`. Those hold in the three-valued
logic of unknowns and in PSL's Łukasiewicz logic alike. Excluded middle does not, so `a | !a` stays as it is.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from fairlogic.language import syntax as sx

_MOST_TRIALS = 2000
_OPPOSITES = {"<": ">=", "<=": ">", "!=": "=="}


def as_disjunction(implication: sx.Implies) -> sx.Or:
    """`body -> head` as `!body | head`."""
    return sx.Or((sx.Not(implication.body), implication.head))


def is_disjunction(formula: sx.Expr, truth: bool) -> bool:
    """Whether one of its `signed_operands` is enough to give a formula this truth."""
    return isinstance(formula, sx.Or | sx.Implies if truth else sx.And)


def signed_operands(formula: sx.Expr, truth: bool) -> list[tuple[sx.Expr, bool]]:
    """A connective's operands, each with the truth that helps to give it this truth. A test has none."""
    match formula:
        case sx.Not(operand):
            return [(operand, not truth)]
        case sx.Implies():
            return signed_operands(as_disjunction(formula), truth)
        case sx.And(operands) | sx.Or(operands):
            return [(operand, truth) for operand in operands]
    return []


def negation_normal_form(
    formula: sx.Expr, truth: bool = True, is_whole: Callable[[sx.Expr], bool] = lambda _: False
) -> sx.Expr:
    """The formula or, without `truth`, its negation, with no `->` and with `!` only on tests.

    A part that `is_whole` accepts counts as one test, and stays as it was written.
    """
    if not is_whole(formula):
        if isinstance(formula, sx.Boolean):
            return sx.Boolean(formula.value == truth)
        if isinstance(formula, sx.CONNECTIVES):
            parts = tuple(negation_normal_form(*part, is_whole) for part in signed_operands(formula, truth))
            if isinstance(formula, sx.Not):
                return parts[0]
            return sx.Or(parts) if is_disjunction(formula, truth) else sx.And(parts)
    return formula if truth else sx.Not(formula)


def map_operands(formula: sx.Expr, truth: bool, replacement: Callable[[sx.Expr, bool], sx.Expr]) -> sx.Expr:
    """The same connective on other operands. `replacement` is told which truth of each helps this truth."""
    match formula:
        case sx.Not(operand):
            return sx.Not(replacement(operand, not truth))
        case sx.Implies(body, head):
            return sx.Implies(replacement(body, not truth), replacement(head, truth))
        case sx.And(operands) | sx.Or(operands):
            return type(formula)(tuple(replacement(operand, truth) for operand in operands))
    return formula


def map_tests(formula: sx.Expr, replacement: Callable[[sx.Expr, bool], sx.Expr]) -> sx.Expr:
    """The same connectives on other tests. `replacement` is told whether a true test helps the formula."""

    def visit(part: sx.Expr, helps: bool) -> sx.Expr:
        if isinstance(part, sx.CONNECTIVES):
            return map_operands(part, helps, visit)
        return replacement(part, helps)

    return visit(formula, True)


def tests_in(formula: sx.Expr) -> list[sx.Expr]:
    """The tests that the connectives join, in reading order."""
    if isinstance(formula, sx.CONNECTIVES):
        return [test for operand in sx.operands(formula) for test in tests_in(operand)]
    return [formula]


def truth_of(formula: sx.Expr, answer: Callable[[sx.Expr], bool | None]) -> bool | None:
    """The formula's truth, given that of each test. None is unknown."""

    def visit(part: sx.Expr, truth: bool) -> bool | None:
        if not isinstance(part, sx.CONNECTIVES):
            value = part.value if isinstance(part, sx.Boolean) else answer(part)
            return None if value is None else bool(value) == truth
        values = [visit(*operand) for operand in signed_operands(part, truth)]
        # One true operand settles a disjunction, and one false operand a conjunction.
        decisive = is_disjunction(part, truth)
        if decisive in values:
            return decisive
        return None if None in values else not decisive

    return visit(formula, True)


def any_of(formulas: Iterable[sx.Expr]) -> sx.Expr:
    """The disjunction of `formulas`, flat and without repeats."""
    flat = (part for own in formulas for part in (own.operands if isinstance(own, sx.Or) else [own]))
    parts = tuple(part for part in dict.fromkeys(flat) if part != sx.FALSE)
    if len(parts) < 2 or sx.TRUE in parts:
        return sx.TRUE if sx.TRUE in parts else next(iter(parts), sx.FALSE)
    return sx.Or(parts)


def simplified(formula: sx.Expr, answer: Callable[[sx.Expr], bool | None] = lambda _: None) -> sx.Expr:
    """The formula in negation normal form, less the tests that have an answer and all that those settle."""

    def visit(part: sx.Expr, truth: bool) -> sx.Expr:
        if not isinstance(part, sx.CONNECTIVES):
            value = part.value if isinstance(part, sx.Boolean) else answer(part)
            if value is not None:
                return sx.Boolean(value == truth)
            return part if truth else sx.Not(part)
        parts = [visit(*operand) for operand in signed_operands(part, truth)]
        if is_disjunction(part, truth):
            return any_of(parts)
        return sx.FALSE if sx.FALSE in parts else sx.all_of(parts)

    return visit(formula, True)


def is_satisfiable(formula: sx.Expr) -> bool:
    """Whether some truths of its tests make a formula true. If that is hard to tell, it is taken to be so."""
    pending = [simplified(map_tests(formula, lambda test, _: _unnegated(test)))]
    for _ in range(_MOST_TRIALS):
        if not pending or (formula := pending.pop()) == sx.TRUE:
            return formula == sx.TRUE
        if formula == sx.FALSE:
            continue
        # The tests that stand alone in a conjunction have no choice.
        literals = (own for own in sx.conjuncts(formula) if not isinstance(own, sx.Or))
        if forced := {tests_in(own)[0]: not isinstance(own, sx.Not) for own in literals}:
            pending.append(simplified(formula, forced.get))
        else:
            pending += [simplified(formula, {tests_in(formula)[0]: truth}.get) for truth in (False, True)]
    return True


def _unnegated(test: sx.Expr) -> sx.Expr:
    """The test in one spelling for it and its opposite."""
    match test:
        case sx.Compare((left, right), (sign,)) if sign in _OPPOSITES:
            return sx.Not(sx.compare(left, _OPPOSITES[sign], right))
    return test
