"""Negation normal form and polarity against truth tables: with unknowns, and in Łukasiewicz logic."""

import random
from itertools import product

import polars as pl
import pytest

from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.language.clauses import clause_literals
from fairlogic.language.connectives import map_tests, negation_normal_form, truth_of
from fairlogic.language.connectives import tests_in as joined_tests
from fairlogic.language.diagnostics import InputError

A, B, C = ATOMS = [sx.Column(name) for name in "abc"]
# A half is unknown.
WORLDS = [dict(zip(ATOMS, values, strict=True)) for values in product((0, 0.5, 1), repeat=3)]
TRUTHS = {0: False, 0.5: None, 1: True}


def random_formula(rng, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice([*ATOMS * 3, sx.TRUE, sx.Boolean(False)])
    parts = tuple(random_formula(rng, depth - 1) for _ in range(rng.choice((2, 2, 3))))
    return rng.choice([sx.Not(parts[0]), sx.And(parts), sx.Or(parts), sx.Implies(*parts[:2])])


FORMULAS = [random_formula(random.Random(seed), 1 + seed % 3) for seed in range(200)]


def kleene(formula, world):
    match formula:
        case sx.Not(operand):
            return 1 - kleene(operand, world)
        case sx.And(operands):
            return min(kleene(operand, world) for operand in operands)
        case sx.Or(operands):
            return max(kleene(operand, world) for operand in operands)
        case sx.Implies(body, head):
            return max(1 - kleene(body, world), kleene(head, world))
    return formula.value if isinstance(formula, sx.Boolean) else world[formula]


def lukasiewicz(formula, world):
    match formula:
        case sx.Not(operand):
            return 1 - lukasiewicz(operand, world)
        case sx.And(operands):
            return max(0, 1 - sum(1 - lukasiewicz(operand, world) for operand in operands))
        case sx.Or(operands):
            return min(1, sum(lukasiewicz(operand, world) for operand in operands))
        case sx.Implies(body, head):
            return min(1, 1 - lukasiewicz(body, world) + lukasiewicz(head, world))
    return formula.value if isinstance(formula, sx.Boolean) else world[formula]


@pytest.mark.parametrize("logic", [kleene, lukasiewicz])
def test_the_normal_form_has_the_same_truth_table(logic):
    for formula in FORMULAS:
        table = [logic(formula, world) for world in WORLDS]
        same, negated = negation_normal_form(formula), negation_normal_form(formula, False)
        assert [logic(same, world) for world in WORLDS] == table
        assert [1 - logic(negated, world) for world in WORLDS] == table


def test_the_normal_form_has_no_arrow_and_negates_only_tests():
    for formula, truth in product(FORMULAS, (True, False)):
        for part in sx.walk(negation_normal_form(formula, truth)):
            assert not isinstance(part, sx.Implies)
            assert not isinstance(part, sx.Not) or part.operand in ATOMS


def test_a_whole_part_stays_as_it_was_written():
    whole = sx.Not(sx.Implies(A, B))
    normal = negation_normal_form(sx.Or((whole, sx.Not(C))), False, lambda part: part == whole)
    assert normal == sx.And((sx.Not(whole), C))


def test_a_formulas_truth_is_that_of_the_table_on_rows_too():
    rows = Table(TableSource(pl.DataFrame({own.name: [TRUTHS[w[own]] for w in WORLDS] for own in ATOMS})))
    for formula in FORMULAS:
        table = [TRUTHS[kleene(formula, world)] for world in WORLDS]
        answers = ({atom: TRUTHS[value] for atom, value in world.items()} for world in WORLDS)
        assert [truth_of(formula, own.get) for own in answers] == table
        assert rows.evaluate(formula).to_list() == table


def filled(formula, world, is_hopeful):
    """Each unknown test gets the truth that helps the formula, or else the other."""

    def answer(test, helps):
        value = kleene(test, world)
        return sx.Boolean(helps == is_hopeful if value == 0.5 else bool(value))

    return map_tests(formula, answer)


def test_unknowns_that_are_filled_by_polarity_settle_just_an_unknown_formula():
    for formula, world in product(FORMULAS, WORLDS):
        assert kleene(filled(formula, world, is_hopeful=False), {}) == (kleene(formula, world) == 1)
        assert kleene(filled(formula, world, is_hopeful=True), {}) == (kleene(formula, world) > 0)


def test_mapping_tests_keeps_the_connectives_and_the_order():
    for formula in FORMULAS:
        assert map_tests(formula, lambda test, _: test) == formula
        assert joined_tests(formula) == [p for p in sx.walk(formula) if not isinstance(p, sx.CONNECTIVES)]


def test_a_clause_keeps_its_meaning_in_psl_and_anything_else_is_refused():
    for clause in (sx.Implies(sx.And((A, sx.Not(B))), C), sx.Not(sx.And((A, sx.Not(sx.Implies(B, C)))))):
        literals = sx.Or(tuple(sx.Not(own) if negated else own for own, negated in clause_literals(clause)))
        assert all(lukasiewicz(literals, world) == lukasiewicz(clause, world) for world in WORLDS)
    for other in (sx.And((A, B)), sx.Implies(sx.Or((A, B)), C), sx.Not(sx.Implies(A, B))):
        with pytest.raises(InputError, match="one clause"):
            clause_literals(other)
