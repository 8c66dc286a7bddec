"""The logic variables of a formula over predicates. Those that are not the row's are existential."""

from __future__ import annotations

from fairlogic.language import syntax as sx
from fairlogic.language.program import Program
from fairlogic.language.typecheck import TypeChecker


def variable_names(node: sx.Expr, program: Program) -> frozenset[str]:
    """The names that stand as arguments of predicates in an unbound expression."""
    calls = (part for part in sx.walk(node) if isinstance(part, sx.Call))
    atoms = (call for call in calls if call.function.upper() in program.predicates)
    return frozenset(term.name for atom in atoms for term in atom.arguments if isinstance(term, sx.Name))


def existential_closure(bound: sx.Expr, types: TypeChecker) -> sx.Expr:
    """`bound` with an `Exists` around the conjuncts that have a variable other than the row's."""

    def has_free_variable(node: sx.Node) -> bool:
        if isinstance(node, sx.Variable):
            # The row's variables are the columns of the table of targets.
            return node.name not in types.schema.names
        return not isinstance(node, sx.Exists) and any(map(has_free_variable, sx.children(node)))

    if not has_free_variable(bound):
        return bound
    conjuncts = sx.conjuncts(types.formula(bound))
    outside = [part for part in conjuncts if not has_free_variable(part)]
    inside = sx.all_of(part for part in conjuncts if has_free_variable(part))
    if sx.contains(inside, (sx.Output, sx.GroupVariable, sx.Measure)):
        return types.fail("a formula with variables of its own must be observed", bound.span)
    return sx.all_of([sx.Exists(inside, span=bound.span), *outside])
