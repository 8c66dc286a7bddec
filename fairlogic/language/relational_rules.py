"""Lowers rules over predicates, with PSL's meaning, to clauses and linear rules."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.clauses import clause_literals, excess
from fairlogic.language.diagnostics import (
    Diagnostic,
    InputError,
    closest,
    counted,
    error,
    listing,
    raise_errors,
)
from fairlogic.language.printer import show
from fairlogic.language.program import Program

_ONE = sx.number(1)


@dataclass(frozen=True)
class Clause:
    """A disjunction of atoms, grounded by joining the negated ones, where all `tests` hold."""

    statement: st.Rule
    negated: tuple[sx.Atom, ...]
    plain: tuple[sx.Atom, ...]
    tests: tuple[sx.Expr, ...]

    @property
    def atoms(self) -> tuple[sx.Atom, ...]:
        """The negated atoms, then the plain ones."""
        return (*self.negated, *self.plain)


@dataclass(frozen=True)
class Summand:
    """An atom times a coefficient, which is arithmetic on numbers and cardinalities; or a constant."""

    coefficient: sx.Expr
    atom: sx.Atom | None


@dataclass(frozen=True)
class LinearRule:
    """An arithmetic rule, whose summands add up to at most 0 or, for an equation, to 0."""

    statement: st.Rule
    summands: tuple[Summand, ...]
    is_equation: bool
    tests: tuple[sx.Expr, ...]
    filters: tuple[st.Filter, ...]

    @property
    def atoms(self) -> tuple[sx.Atom, ...]:
        """The atoms of the summands, in order."""
        return tuple(summand.atom for summand in self.summands if summand.atom)


def lower_relational_rules(program: Program) -> list[Clause | LinearRule]:
    """Lower the rules of `program`, and raise all their mistakes together."""
    rules: list[Clause | LinearRule] = []
    mistakes: list[Diagnostic] = []
    for statement in program.all(st.Rule):
        try:
            formula = resolve_atoms(statement.formula, program)
            if isinstance(formula, sx.Compare) and not _is_test(formula):
                rules.append(_linear(statement, formula, program))
            else:
                rules.append(_clause(statement, formula))
        except InputError as failure:
            mistakes += failure.diagnostics
    raise_errors(mistakes)
    return rules


def variables(nodes: Iterable[sx.Node], kind: type[sx.Variable | sx.Summed] = sx.Variable) -> list[str]:
    """The names of the variables of this kind in `nodes`, each once, in reading order."""
    parts = (part for node in nodes for part in sx.walk(node))
    return list(dict.fromkeys(part.name for part in parts if isinstance(part, kind)))


def resolve_atoms(formula: sx.Expr, program: Program, expanding: tuple[str, ...] = ()) -> sx.Expr:
    """Turn calls into atoms, and other names into logic variables or what their `let` says."""
    calls = [part for part in sx.walk(formula) if isinstance(part, sx.Call)]
    arguments = {
        term for call in calls if call.function.upper() in program.predicates for term in call.arguments
    }

    def resolved(node: sx.Node) -> sx.Expr | None:
        match node:
            case sx.Name(name) if node not in arguments and (name, 0) in program.definitions:
                if name in expanding:
                    raise error(f"`{name}` is defined in terms of itself", node.span)
                return resolve_atoms(program.definitions[name, 0].body, program, (*expanding, name))
            case sx.Name(name):
                return sx.Variable(name, span=node.span)
            case sx.Call(function) if function not in ("@Min", "@Max"):
                return _atom(node, program)
            case sx.Arithmetic("-", sx.Name() | sx.Text() as left, sx.Name() | sx.Text() as right):
                sides = (sx.rewrite(left, resolved), sx.rewrite(right, resolved))
                # PSL writes `A - B` for "A and B differ".
                if all(map(_is_term, sides)):
                    return sx.Compare(sides, ("!=",), span=node.span)
        return None

    return sx.rewrite(formula, resolved)


def _atom(call: sx.Call, program: Program) -> sx.Atom:
    declared = program.predicates.get(call.function.upper())
    if declared is None or call.given:
        names = [predicate.name for predicate in program.predicates.values()]
        similar = closest(call.function, names)
        hint = f"did you mean {similar}?" if similar else f"the predicates are {listing(names)}"
        raise error(f"unknown predicate `{call.function}`", call.span, hint)
    if len(call.arguments) != len(declared.arguments):
        raise error(f"`{declared.name}` takes {counted(len(declared.arguments), 'argument')}", call.span)
    return sx.Atom(declared.name, tuple(map(_term, call.arguments)), span=call.span)


def _term(argument: sx.Expr) -> sx.Expr:
    if isinstance(argument, sx.Name):
        return sx.Variable(argument.name, span=argument.span)
    if isinstance(argument, sx.Text | sx.Summed):
        return argument
    hint = f'write "{show(argument)}"' if isinstance(argument, sx.Number) else ""
    raise error("an argument is a variable or a constant in quotes", argument.span, hint)


def _is_term(node: sx.Expr) -> bool:
    return isinstance(node, sx.Variable | sx.Text)


def _is_test(node: sx.Expr) -> bool:
    """Whether `node` compares variables or constants, and so only filters the groundings."""
    match node:
        case sx.Compare((left, right), ("==" | "!=" | "%",)):
            return _is_term(left) and _is_term(right)
    return False


def _require_bound(nodes: Iterable[sx.Node], bound: list[str], message: str, hint: str = "") -> None:
    for part in (part for node in nodes for part in sx.walk(node)):
        if isinstance(part, sx.Variable) and part.name not in bound:
            raise error(f"`{part.name}` {message}", part.span, hint)


def _clause(statement: st.Rule, formula: sx.Expr) -> Clause:
    negated: list[sx.Atom] = []
    plain: list[sx.Atom] = []
    tests: list[sx.Expr] = []
    for literal, is_negated in clause_literals(formula):
        if isinstance(literal, sx.Atom) and not sx.contains(literal, sx.Summed):
            if is_negated:
                negated.append(literal)
            else:
                plain.append(literal)
        elif _is_test(literal):
            # A true literal satisfies the clause, so only the groundings where it is false matter.
            tests.append(literal if is_negated else sx.Not(literal))
        else:
            hint = "it may hold atoms, and variables compared by ==, != or %; sums need an arithmetic rule"
            raise error(f"`{show(literal)}` cannot stand in a logical rule", literal.span, hint)
    if statement.filters:
        raise error("a filter belongs to a sum in an arithmetic rule", statement.filters[0].span)
    if not negated and not plain:
        raise error("this rule has no atom", statement.span)
    hint = "every variable needs a plain atom before the arrow, or a negated one after it"
    if not negated and len(plain) == 1:
        hint = f"a positive prior is written   {show(plain[0])} = 1"
    _require_bound([*plain, *tests], variables(negated), "is not bound to any values", hint)
    return Clause(statement=statement, negated=tuple(negated), plain=tuple(plain), tests=tuple(tests))


def _linear(statement: st.Rule, formula: sx.Compare, program: Program) -> LinearRule:
    if len(formula.operators) > 1:
        raise error("an arithmetic rule makes one comparison", formula.span, "write a rule for each bound")
    left, operator, right = next(formula.pairs())
    difference, is_equation = excess(left, operator, right, formula.span)
    tests: list[sx.Expr] = []
    summands = _summands(difference, tests)
    atoms = [summand.atom for summand in summands if summand.atom]
    if not atoms:
        raise error("this rule has no atom", statement.span)
    ordinary = variables(atoms)
    summed = variables(atoms, sx.Summed)
    _check_sums(formula, summed)
    _require_bound(tests, ordinary, "is in no atom of this rule")
    # As in PSL, a later filter on a variable replaces an earlier one.
    filters = {written.variable: _filter(written, ordinary, summed, program) for written in statement.filters}
    return LinearRule(
        statement=statement,
        summands=tuple(summands),
        is_equation=is_equation,
        tests=tuple(tests),
        filters=tuple(filters.values()),
    )


def _check_sums(formula: sx.Expr, summed: list[str]) -> None:
    uses = Counter(part.name for part in sx.walk(formula) if isinstance(part, sx.Summed | sx.Variable))
    for part in sx.walk(formula):
        if isinstance(part, sx.Summed) and uses[part.name] > 1:
            raise error(f"`{part.name}` is summed over, so it can occur only once", part.span)
        if isinstance(part, sx.Cardinality) and part.name not in summed:
            raise error(f"no atom sums over `+{part.name}`", part.span)


def _summands(node: sx.Expr, tests: list[sx.Expr]) -> list[Summand]:
    """`node` multiplied out to a sum. Comparisons of variables in it are appended to `tests`."""

    def scaled(inner: sx.Expr, operator: str, factor: sx.Expr) -> list[Summand]:
        parts = _summands(inner, tests)
        return [Summand(sx.Arithmetic(operator, part.coefficient, factor), part.atom) for part in parts]

    match node:
        case _ if _is_coefficient(node):
            return [Summand(node, None)]
        case _ if _is_test(node):
            tests.append(node)
            return []
        case sx.Atom():
            return [Summand(_ONE, node)]
        case sx.Negate(operand):
            return scaled(operand, "*", sx.number(-1))
        case sx.Arithmetic("+", left, right):
            return _summands(left, tests) + _summands(right, tests)
        case sx.Arithmetic("-", left, right):
            return _summands(left, tests) + scaled(right, "*", sx.number(-1))
        case sx.Arithmetic("*" | "/" as operator, left, right) if _is_coefficient(right):
            return scaled(left, operator, right)
        case sx.Arithmetic("*", left, right) if _is_coefficient(left):
            return scaled(right, "*", left)
    raise error(f"`{show(node)}` is not a sum of atoms with coefficients", node.span)


def _is_coefficient(node: sx.Expr) -> bool:
    kinds = (sx.Number, sx.Cardinality, sx.Arithmetic, sx.Negate, sx.Call)
    return all(isinstance(part, kinds) for part in sx.walk(node))


def _filter(written: st.Filter, ordinary: list[str], summed: list[str], program: Program) -> st.Filter:
    if written.variable not in summed:
        raise error(f"no atom sums over `+{written.variable}`", written.span)
    condition = resolve_atoms(written.condition, program)

    def check(node: sx.Node) -> None:
        if isinstance(node, sx.Not | sx.And | sx.Or):
            for child in sx.children(node):
                check(child)
        elif isinstance(node, sx.Atom) and not sx.contains(node, sx.Summed):
            if program.predicates[node.predicate.upper()].is_open:
                raise error(f"a filter cannot use `{node.predicate}`, which has targets", node.span)
        elif not (isinstance(node, sx.Expr) and _is_test(node)):
            raise error("a filter holds atoms and comparisons of variables, joined by ! & |", node.span)

    check(condition)
    _require_bound(
        [condition], [*ordinary, written.variable], "is neither the filtered variable nor the rule's"
    )
    return replace(written, condition=condition)
