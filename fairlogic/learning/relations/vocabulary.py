"""A relational program as the clause search sees it, and a clause of that search as a rule.

An argument's declared name is its type, so `Reviews(Reviewer, Paper)` joins `Accept(Paper)`.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import polars as pl

from fairlogic.data.relations import Relation
from fairlogic.hlmrf.truth import Truth
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import closest, error
from fairlogic.language.lines import Line
from fairlogic.language.printer import show
from fairlogic.learning.clauses.grammar import Grammar, Head, Predicate, grammar_of
from fairlogic.learning.clauses.joins import Examples, facts_of
from fairlogic.learning.clauses.search import Body
from fairlogic.learning.settings import Settings
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.runtime.arrays import Floats

# A clause is scored on at most so many atoms of its head.
_MOST_EXAMPLES = 4000


@dataclass(frozen=True, eq=False)
class Conclusion:
    """A predicate with targets, plain or negated, and the bodies that may lead to it."""

    predicate: st.Predicate
    is_negated: bool
    grammar: Grammar
    is_score: bool


class Vocabulary:
    """The predicates that the rules may use, with their facts."""

    def __init__(self, loaded: LoadedPolicy, lines: Sequence[Line], settings: Settings) -> None:
        assert loaded.relations is not None
        self._by_name = by_name = loaded.relations.by_name
        self._longest = settings.max_literals
        self._usable = _usable(loaded, lines, settings.is_group_aware)
        self.open = [own for own in loaded.program.all(st.Predicate) if by_name[own.name].targets.height]
        types = dict.fromkeys(kind for own in (*self.open, *self._usable) for kind in _types(own))
        initials = Counter(kind[0].upper() for kind in types)
        self._names = {kind: kind[0].upper() if initials[kind[0].upper()] == 1 else kind for kind in types}

        relations = [by_name[predicate.name] for predicate in self._usable]
        tuples = [own.atoms.select(own.arguments).to_numpy().astype(np.int64) for own in relations]
        self.facts = facts_of(tuples, len(loaded.relations.constants))
        schema = {"value": pl.Float64, "target": pl.Int64}
        atoms = [
            own.atoms.select(pl.col(name).cast(kind) for name, kind in schema.items()) for own in relations
        ]
        self._atoms = pl.concat([pl.DataFrame(schema=schema), *atoms])

        sizes = dict.fromkeys(types, 1)
        for predicate in (*self.open, *self._usable):
            relation = by_name[predicate.name]
            for kind, name in zip(_types(predicate), relation.arguments, strict=True):
                sizes[kind] = max(sizes[kind], relation.atoms[name].n_unique())
        first_row = loaded.require_rules().variable_of[0]
        signs = _expected_signs(loaded)
        self.conclusions = []
        for predicate in self.open:
            is_score = first_row in by_name[predicate.name].targets["target"]
            for is_negated in (False, True) if is_score or predicate in self._usable else ():
                toward = signs.get(predicate.name, 0) * (-1 if is_negated else 1)
                body = [
                    _described(by_name[own.name], own, sizes, toward * signs.get(own.name, 0))
                    for own in self._usable
                ]
                place = self._usable.index(predicate) if predicate in self._usable else None
                grammar = grammar_of(body, Head(_types(predicate), is_negated, place), settings.max_literals)
                self.conclusions.append(Conclusion(predicate, is_negated, grammar, is_score))

    def suppose(self, values: Floats) -> None:
        """Give the targets among the facts these values."""
        self.facts.values[:] = self._atoms["value"].fill_null(pl.Series(values).gather(self._atoms["target"]))

    def examples(
        self, conclusion: Conclusion, truth: Truth, values: Floats, rng: np.random.Generator
    ) -> Examples | None:
        """The targets of a conclusion whose truth is known, if there are any."""
        relation = self._by_name[conclusion.predicate.name]
        known = np.full(len(values), np.nan)
        known[truth.variables] = truth.values
        targets = relation.targets["target"].to_numpy()
        chosen = np.sort(rng.permutation(np.flatnonzero(~np.isnan(known[targets])))[:_MOST_EXAMPLES])
        if not len(chosen):
            return None
        own = values[targets[chosen]]
        errors = known[targets[chosen]] - own
        constants = relation.targets.select(relation.arguments).to_numpy()[chosen]
        return (
            Examples.of(constants, 1 - own, -errors)
            if conclusion.is_negated
            else Examples.of(constants, own, errors)
        )

    def head(self, predicate: st.Predicate) -> sx.Call:
        """The predicate with a variable for each argument."""
        return sx.Call(predicate.name, self._variables(_types(predicate)))

    def rule(self, conclusion: Conclusion, body: Body) -> st.Rule:
        """The clause as a rule of weight 1. Two atoms that differ in one variable alone must differ in it."""
        grammar = conclusion.grammar
        types = dict(enumerate(_types(conclusion.predicate)))
        steps = [(self._usable[grammar.predicate[atom]], grammar.arguments[atom].tolist()) for atom in body]
        for predicate, variables in steps:
            types |= zip(variables, _types(predicate), strict=False)
        names = self._variables(list(types.values()))
        atoms = [
            sx.Call(predicate.name, tuple(names[variable] for variable in variables if variable >= 0))
            for predicate, variables in steps
        ]
        literals = [
            sx.Not(own) if grammar.is_negated[atom] else own for atom, own in zip(body, atoms, strict=True)
        ]
        head = self.head(conclusion.predicate)
        tests = []
        for one, other in combinations([head, *atoms], 2):
            pairs = [pair for pair in zip(one.arguments, other.arguments, strict=False) if pair[0] != pair[1]]
            if one.function == other.function and len(pairs) == 1:
                first, second = sorted(pairs[0], key=names.index)
                tests.append(sx.compare(first, "!=", second))
        condition = sx.all_of([*literals, *dict.fromkeys(tests)])
        implication = sx.Implies(condition, sx.Not(head) if conclusion.is_negated else head)
        return st.Rule(implication, sx.number(1), squared=True)

    def guarded(self, rule: st.Rule) -> Iterator[st.Rule]:
        """The rule behind each observed predicate that lists all the targets of its head.

        As in PSL, a rule may not reach an atom of its head that is neither observed nor a target.
        """
        body, head = sx.operands(rule.formula)
        if (
            not isinstance(head, sx.Call)
            or sum(isinstance(own, sx.Call) for own in sx.walk(body)) >= self._longest
        ):
            return
        relation = self._by_name[head.function]
        kinds = next(_types(own) for own in self.open if own.name == head.function)
        for guard in self._usable:
            listed = self._by_name[guard.name]
            if _types(guard) == kinds and not listed.is_open:
                true = listed.atoms.filter(pl.col("value") == 1)
                if relation.targets.join(true, on=relation.arguments, how="anti").is_empty():
                    condition = sx.all_of([sx.Call(guard.name, head.arguments), body])
                    yield replace(rule, formula=sx.Implies(condition, head))

    def _variables(self, types: Sequence[str]) -> tuple[sx.Expr, ...]:
        """P, P2, P3 and so on, for each type."""
        numbers = (types[: place + 1].count(kind) for place, kind in enumerate(types))
        return tuple(
            sx.Name(f"{self._names[kind]}{number if number > 1 else ''}")
            for kind, number in zip(types, numbers, strict=True)
        )


def mirrored(rule: st.Rule) -> st.Rule:
    """`a & b -> c` as `a & !b -> !c`. A rule pulls one way, and with its mirror it holds the head at b."""

    def opposite(literal: sx.Expr) -> sx.Expr:
        return literal.operand if isinstance(literal, sx.Not) else sx.Not(literal)

    assert isinstance(rule.formula, sx.Implies)
    body, head = sx.operands(rule.formula)
    literals = list(sx.conjuncts(body))
    last = max(place for place, literal in enumerate(literals) if not isinstance(literal, sx.Compare))
    literals[last] = opposite(literals[last])
    return replace(rule, formula=sx.Implies(sx.all_of(literals), opposite(head)))


def _types(predicate: st.Predicate) -> tuple[str, ...]:
    """`Person1` and `Person2` are of one type."""
    return tuple(argument.rstrip("0123456789") or argument for argument in predicate.arguments)


def _described(relation: Relation, predicate: st.Predicate, sizes: Mapping[str, int], sign: int) -> Predicate:
    """With a sign of 1 it may only stand plain in a body, and with -1 only negated."""
    fan_out = [relation.atoms.height / max(1, relation.atoms[name].n_unique()) for name in relation.arguments]
    density = relation.atoms.height / math.prod(sizes[kind] for kind in _types(predicate))
    return Predicate(_types(predicate), fan_out, density, relation.is_open, signs=(sign >= 0, sign <= 0))


def _usable(loaded: LoadedPolicy, lines: Sequence[Line], is_group_aware: bool) -> list[st.Predicate]:
    """Unless listed: all but those in sensitive attributes or, with none declared, in groups."""
    predicates, statement = loaded.program.predicates, loaded.program.one(st.Learn)
    for name in statement.sources if statement else ():
        if name.name.upper() not in predicates:
            similar = closest(name.name, [found.name for found in predicates.values()])
            raise error(
                f"unknown predicate `{name.name}`", name.span, f"did you mean {similar}?" if similar else ""
            )
    if statement:
        return [predicates[key] for key in dict.fromkeys(name.name.upper() for name in statement.sources)]
    if is_group_aware:
        return list(predicates.values())
    required = [line for line in lines if isinstance(line.statement, st.Require)]
    nodes: Sequence[sx.Node] = loaded.sensitive
    nodes = nodes or [part for line in required for part in line.parts]
    barred = {
        part.predicate
        for node in nodes
        for part in sx.walk(node)
        if isinstance(part, sx.Atom) and not part.truth
    }
    return [found for found in predicates.values() if found.name not in barred]


def _expected_signs(loaded: LoadedPolicy) -> dict[str, int]:
    """By predicate, 1 if it raises the score and -1 if it lowers it."""
    signs = {}
    for expect in loaded.program.all(st.Expect):
        atom = expect.formula.operand if isinstance(expect.formula, sx.Not) else expect.formula
        name = atom.function if isinstance(atom, sx.Call) else show(atom)
        if name.upper() not in loaded.program.predicates:
            raise error(
                "on relations, `expect` names one predicate", atom.span, "as in   expect Liked raises score"
            )
        signs[loaded.program.predicates[name.upper()].name] = (
            1 if expect.raises == (atom is expect.formula) else -1
        )
    row_atom = loaded.vocabulary.special_names.row_atom
    return {**signs, row_atom.predicate: 1} if row_atom else signs
