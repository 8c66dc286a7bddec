"""Lowers the rules of a table, each to a distance that is linear in the row's `score`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.binder import Binder
from fairlogic.language.clauses import clause_literals, excess, is_linear_in_score, reads_score
from fairlogic.language.diagnostics import InputError, error
from fairlogic.language.frames import Frame
from fairlogic.language.schema import Kind


@dataclass(frozen=True)
class TableRule:
    """A lowered rule. Where `guard` holds, `distance` should be at most 0 or, for an equation, 0."""

    statement: st.Rule
    distance: sx.Expr
    guard: sx.Expr = sx.TRUE
    is_equation: bool = False
    # Numbers used as truth values, which must lie from 0 to 1.
    soft_atoms: tuple[sx.Expr, ...] = ()


def lower_table_rules(binder: Binder) -> list[TableRule]:
    """Lower the rules of the binder's program. Mistakes are left with `binder`."""
    if let := binder.program.definitions.get(("score", 0)):
        hint = "give this definition another name"
        binder.types.fail("the rules of this file decide `score`", let.span, hint)
        return []
    rules = []
    for statement in binder.program.all(st.Rule):
        try:
            rules.append(_lower(statement, binder))
        except InputError as failure:
            binder.types.diagnostics += failure.diagnostics
    return rules


def _bound_literals(statement: st.Rule, binder: Binder) -> list[tuple[sx.Expr, bool]]:
    """The rule as a disjunction of (bound literal, is negated)."""

    def is_observed(node: sx.Expr) -> bool:
        return not any(part == sx.Name("score") for part in sx.walk(node))

    literals = clause_literals(statement.formula, is_observed)
    return [(binder.bind(node, Frame()), negated) for node, negated in literals]


def _check_literals(statement: st.Rule, literals: list[sx.Expr]) -> None:
    """Refuse what a rule cannot read: other rows, the model, or the decision that it helps to make."""
    if any(sx.contains(literal, sx.Invalid) for literal in literals):
        # The binder has reported the mistake already.
        raise InputError()
    for literal in literals:
        for node in (node for node in sx.walk(literal) if isinstance(node, sx.DependsOn)):
            raise error(f"a rule cannot use `{node.function}`", literal.span, "write it after `require`")
        if sx.is_measured(literal):
            hint = "write the number itself, so that a row's answer does not depend on the other rows"
            raise error("a rule cannot use a measure", literal.span, hint)
    for part in sx.walk(statement.formula):
        if part == sx.Name("decision"):
            hint = "write `score` here"
            raise error("rules are about `score`; `decision` follows from it", part.span, hint)


def _lower(statement: st.Rule, binder: Binder) -> TableRule:
    if statement.filters:
        raise error("a filter belongs to a sum over a predicate", statement.filters[0].span)
    literals = _bound_literals(statement, binder)
    _check_literals(statement, [literal for literal, _ in literals])
    inferred = [(literal, negated) for literal, negated in literals if reads_score(literal)]
    observed = [(literal, negated) for literal, negated in literals if not reads_score(literal)]
    if not inferred:
        hint = "end it with `-> score` or `-> !score`; to check a fact about the data, write `require`"
        raise error("this rule says nothing about `score`", statement.span, hint)
    if all(literal == sx.SCORE for literal, _ in inferred):
        return _logical(statement, [negated for _, negated in inferred], observed, binder)
    match inferred:
        case [(sx.Compare((left, right), (operator,)) as comparison, False)]:
            distance, is_equation = excess(left, operator, right, comparison.span)
            if is_linear_in_score(distance):
                guard = _none_holds(observed, binder)
                return TableRule(statement=statement, distance=distance, guard=guard, is_equation=is_equation)
    hint = "write `… -> score`, `… -> !score`, or one linear comparison such as `… -> score <= 0.2`"
    first_literal, _ = inferred[0]
    raise error("this rule is not linear in `score`", first_literal.span, hint)


def _logical(
    statement: st.Rule, negations: list[bool], observed: list[tuple[sx.Expr, bool]], binder: Binder
) -> TableRule:
    """Lower a clause. Its distance is 1 minus the sum of the literals, where `!x` is `1 - x`."""
    soft = [(atom, negated) for atom, negated in observed if binder.types.kind(atom) is Kind.NUMBER]
    terms = [*((sx.SCORE, negated) for negated in negations), *soft]
    distance: sx.Expr = sx.number(1 - sum(negated for _, negated in terms))
    for atom, negated in terms:
        distance = sx.Arithmetic("+" if negated else "-", distance, atom)
    guard = _none_holds([literal for literal in observed if literal not in soft], binder)
    soft_atoms = tuple(atom for atom, _ in soft)
    return TableRule(statement=statement, distance=distance, guard=guard, soft_atoms=soft_atoms)


def _none_holds(literals: list[tuple[sx.Expr, bool]], binder: Binder) -> sx.Expr:
    formulas = [(binder.types.formula(literal), negated) for literal, negated in literals]
    return sx.all_of(formula if negated else sx.Not(formula) for formula, negated in formulas)


def columns_of(rules: Sequence[TableRule]) -> tuple[str, ...]:
    """The columns that these rules read, each once."""
    parts = (part for rule in rules for part in (rule.guard, rule.distance))
    return tuple(dict.fromkeys(name for part in parts for name in sx.columns_read(part)))
