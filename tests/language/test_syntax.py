import random
from fractions import Fraction

import pytest
from helpers import refusal
from hypothesis import given, settings
from hypothesis import strategies as gen
from sampling import rounds

import fairlogic
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.binder import ARITHMETIC
from fairlogic.language.diagnostics import Source
from fairlogic.language.parser import parse_expression, parse_statements
from fairlogic.language.printer import show
from fairlogic.language.psl_layout import parse_psl

EVERY_STATEMENT = """\
fairlogic 1
use "nyc-ll144"
data "a.csv" weight w where abs(days) <= 30
data "a.csv" copies `head count`
predicate Accept(Paper integer, Venue) observed [7, "a", 0.5] for learn targets "t.tsv" truth "y.tsv"
model "pkg.mod:clf" inputs a, b favourable {"x", -1}
sensitive race, sex
sensitive age bins 10
sensitive age bins [-2.5, 40]
sensitive gender, religion in comment terms "terms.json"
assume age in 17..90 & x in 0.0..1.0
let peak(g, ref) = max(selection_rate(h) for h in peers(g) if share(h) >= 2%) / median(x given ref)
1.0: score ^2
2.5: priors > 3 & comment mentions "a b" -> !score
age < 18 -> !score .
0.5: Gets(+P, "mop") / |P| <= @Min(1, |P| / 3) ^2 {P: Guest(P) & !(P == "a")}
require "four-fifths": impact_ratio(g) >= 0.8 for g in race, sex, race * sex if share(g) >= 2%
require abs(parity_gap(g)) <= 0.2 for s in {age >= 40, age < 40} for g in subgroups(5%) over samples at 95%
require 25 <= age < 40 & !missing(x) -> !depends_on(sex, race, by 0.05) over inputs
prefer 2: "soft": rate(depends_on(sex)) <= 1%
report count(g), rate(!decision given label & g) for g in race
learn score from a, b, C with length = 0.1, rules = 0.01, signs = 1
expect priors > 3 lowers score
"""


def statements(text):
    return parse_statements(Source("test", text))


def test_every_statement_prints_as_it_was_written():
    assert [show(statement) for statement in statements(EVERY_STATEMENT)] == EVERY_STATEMENT.splitlines()


names = gen.sampled_from(["age", "weight", "format", "inputs", "at_risk", "by", "truest", "größe", "in_x"])
numbers = gen.builds(lambda n, p: sx.Number(Fraction(n, 10**p)), gen.integers(-999, 999), gen.integers(0, 4))
leaves = gen.one_of(
    numbers,
    names.map(sx.Name),
    gen.text(max_size=5).map(sx.Text),
    gen.text(max_size=5).map(sx.Column),
    gen.booleans().map(sx.Boolean),
    names.map(sx.Cardinality),
)


def larger(inner):
    some, several = (gen.lists(inner, min_size=least, max_size=3).map(tuple) for least in (1, 2))
    signs = gen.sampled_from(["==", "!=", "<", "<=", ">", ">=", "%"])
    return gen.one_of(
        inner.map(sx.Not),
        inner.filter(lambda node: not isinstance(node, sx.Number)).map(sx.Negate),
        several.map(sx.And),
        several.map(sx.Or),
        some.map(sx.Braces),
        gen.builds(sx.Implies, inner, inner),
        gen.builds(lambda sides, sign: sx.Compare(sides, (sign,) * (len(sides) - 1)), several, signs),
        gen.builds(sx.Arithmetic, gen.sampled_from("+-*/"), inner, inner),
        gen.builds(sx.InSet, inner, some),
        gen.builds(sx.InRange, inner, numbers, numbers, gen.just(False)),
        gen.builds(sx.Mentions, inner, gen.text(max_size=3)),
        gen.builds(sx.Call, names, some, gen.none() | inner),
        gen.builds(sx.Comprehension, names, inner, gen.builds(sx.Loop, names, some), gen.none() | inner),
    )


@settings(max_examples=rounds(150, 400))
@given(gen.recursive(leaves, larger, max_leaves=10))
def test_print_then_parse_gives_the_same_tree(tree):
    for statement in (st.Let("x", (), tree), st.Rule(tree, sx.number(2), True), st.Require(tree)):
        assert statements(show(statement)) == (statement,)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("days<-30", "days < (-30)"),
        ("a<-b", "a < (-b)"),
        ("!a == 1 & b | c -> d -> e", "(((!(a == 1)) & b) | c) -> (d -> e)"),
        ("1 - 2 - 3 * -4 / 5", "(1 - 2) - ((3 * (-4)) / 5)"),
        ("~a && b || c >> d ~= 5%", "!a & b | c -> d != 0.05"),
        ("a | b | c", "(a) | (b) | (c)"),
    ],
)
def test_precedence_and_spellings(text, meaning):
    assert parse_expression(text) == parse_expression(meaning)


def test_the_reversed_arrow_is_for_rules_and_never_before_a_number():
    assert statements("1: score <- old") == statements("1: old -> score")
    assert statements("1: days<-30 -> score") == statements("1: days < (-30) -> score")


def test_a_range_knows_integers_from_reals():
    assert parse_expression("x in 0..1").integers
    assert not parse_expression("x in 0.0..1.0").integers


@pytest.mark.parametrize("text", ["requirex > 1", "require f(g) > 1 forg in a", "require f(g) > 1 for g ina"])
def test_keywords_end_at_a_word_boundary(text):
    assert "error" in refusal(lambda: fairlogic.parse(text))


def test_an_indented_line_goes_on():
    text = '  require a in {"#", # note\n\n      "b"\n  }\n  # aside\n  report count(a)'
    assert list(map(show, statements(text))) == ['require a in {"#", "b"}', "report count(a)"]


def test_psl_rules_need_no_separator():
    text = "1: P(X) = 0\nP(X) <= 1 . {X: Q(X)} /* 3: x */ -2: data(X) >> P(X)^2 // .\nP(X)=1. 1: !P('//')"
    assert list(map(show, parse_psl(Source("m.psl", text)))) == [
        "1: P(X) = 0",
        "P(X) <= 1 . {X: Q(X)}",
        "-2: data(X) -> P(X) ^2",
        "P(X) = 1 .",
        '1: !P("//")',
    ]


@settings(max_examples=300)
@given(gen.sampled_from(EVERY_STATEMENT.splitlines()), gen.data())
def test_a_damaged_statement_parses_or_gets_a_message(line, data):
    start = data.draw(gen.integers(0, len(line)))
    damage = data.draw(gen.text("()[]{}\"'`\\|&!<->=^%.:,#@+ \n\tae19\u201c", max_size=3))
    text = line[:start] + damage + line[start + data.draw(gen.integers(0, 4)) :]
    try:
        parsed = statements(text)
    except fairlogic.InputError as failure:
        assert "^" in str(failure)
    else:
        assert statements("\n".join(map(show, parsed))) == parsed


@pytest.mark.parametrize("sign", ["&", "&&", "|", "||"])
def test_a_connective_may_end_a_line_and_begin_the_next(sign):
    (rule,) = parse_psl(Source("m.psl", f"1: !P(X) {sign} // why\n{sign} Q(X) ^2"))
    assert show(rule) == f"1: !P(X) {sign[0]} Q(X) ^2"


def exact_value(node):
    if isinstance(node, sx.Number):
        return node.value
    return ARITHMETIC[node.operator](exact_value(node.left), exact_value(node.right))


@pytest.mark.parametrize("length", [63, 64, 65, 66, 99, 150, 2000])
def test_a_long_sum_keeps_its_value_and_prints_as_typed(length):
    draws = random.Random(length)
    inner = "(" + " - ".join(map(str, range(70))) + ")"
    terms = ["7", "-3", "2 * 5", "(11 - 4)", "(1 + 2) * 3"]
    signed = [f"{draws.choice('+-')} {draws.choice(terms)}" for _ in range(length - 2)]
    text = f"1 {' '.join(signed)} - {inner}"
    tree = parse_expression(text)
    assert show(tree) == text
    assert exact_value(tree) == eval("1 + sum([" + ", ".join(signed) + f"]) - {inner}")
