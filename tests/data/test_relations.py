"""Relational programs against loops over every substitution, solved by cvxpy."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from helpers import check, refusal

import fairlogic

PEOPLE = list("abcde")


def tsv(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.sampled(4)
@pytest.mark.parametrize("seed", range(10))
def test_random_programs_reach_cvxpys_objective(seed, files):
    rng = np.random.default_rng(seed)
    pairs = list(itertools.product(PEOPLE, repeat=2))
    near = {pair: round(rng.random(), 2) for pair in pairs if rng.random() < 0.6}
    seen = {pair: round(rng.random() / 3, 2) for pair in pairs if rng.random() < 0.2}
    targets = [pair for pair in pairs if pair not in seen]
    files(
        {
            "near.tsv": tsv((*pair, value) for pair, value in near.items()),
            "seen.tsv": tsv((*pair, value) for pair, value in seen.items()),
            "targets.tsv": tsv(targets),
            "young.tsv": "a\nb\n",
        }
    )
    w, power = rng.uniform(0.2, 3, 4).round(2), 1 + seed % 2
    result = fairlogic.parse(
        f"""
        predicate Near(A, B) observed "near.tsv"
        predicate Young(A) observed "young.tsv"
        predicate Link(A, B) observed "seen.tsv" targets "targets.tsv"
        {w[0]}: Link(A, B) & Link(B, C) & A != C -> Link(A, C) ^{power}
        {w[1]}: Near(A, B) -> Link(A, B) | Young(B) ^2
        {w[2]}: Link(A, B) = Link(B, A) ^{power}
        {w[3]}: Link(+A, B) / |A| >= 0.6 ^2 {{A: !Young(A)}}
        Link(A, +B) <= 2 .
        require abs(risk_difference(Young(A))) <= 0.02
        """
    ).infer()

    z = cp.Variable(len(targets))
    link = {**seen, **{pair: z[index] for index, pair in enumerate(targets)}}

    def term(weight, distance, exponent):
        return weight * cp.pos(distance) ** exponent if isinstance(distance, cp.Expression) else 0

    triples = [(a, b, c) for a, b, c in itertools.product(PEOPLE, repeat=3) if a != c]
    cost = sum(term(w[0], link[a, b] + link[b, c] - 1 - link[a, c], power) for a, b, c in triples)
    cost += sum(term(w[1], value - link[a, b] - (b in "ab"), 2) for (a, b), value in near.items())
    cost += sum(term(w[2], sign * (link[a, b] - link[b, a]), power) for a, b in pairs for sign in (1, -1))
    cost += sum(term(w[3], 0.6 - sum(link[a, b] for a in "cde") / 3, 2) for b in PEOPLE)
    young = np.array([a in "ab" for a, _ in targets])
    limits = [z >= 0, z <= 1, cp.abs((young / young.sum() - ~young / (~young).sum()) @ z) <= 0.02]
    limits += [sum(link[a, b] for b in PEOPLE) <= cp.Constant(2) for a in PEOPLE]
    assert result.objective == pytest.approx(
        cp.Problem(cp.Minimize(cost), limits).solve(cp.CLARABEL), abs=1e-4
    )
    z.value = result.atoms["Link"].value.to_numpy()
    assert max(np.max(limit.violation()) for limit in limits) <= 1e-6


REVIEWS = """
predicate Submits(Author, Paper) observed "submits.tsv"
predicate Student(Author)        observed "student.tsv"
predicate Liked(Reviewer, Paper) observed "liked.tsv"
predicate Accept(Paper)          targets "papers.tsv" truth "accepted.tsv"
5: Liked(R, P) -> Accept(P) ^2
1: !Accept(P) ^2
let score   = Accept(P)
let label   = truth(Accept(P))
let student = Submits(A, P) & Student(A)
"""


@pytest.fixture
def reviews(files):
    """Papers 1 and 2 have a student author (paper 1 has two), and 6 has no author at all."""
    return files(
        {
            "submits.tsv": "s\t1\nt\t1\nx\t1\ns\t2\nx\t3\ny\t4\ny\t5\n",
            "student.tsv": "s\nt\n",
            "liked.tsv": "r\t1\t0.3\nr\t3\t1\nq\t3\t1\nr\t4\t1\nr\t5\t0.9\n",
            "papers.tsv": "1\n2\n3\n4\n5\n6\n",
            "accepted.tsv": "1\t1\n2\t0\n3\t1\n4\t0\n5\t1\n",
        }
    )


def test_rows_are_targets_and_other_variables_are_existential(reviews):
    lines = "report count(student), count(!student), count(Submits(A, P) & !Student(A)), rate(label)"
    report = check(REVIEWS + lines)["reports"][0]
    assert ([r["value"] for r in report["results"]], report["missing"]) == ([2, 4, 4, 0.6], 1)


def test_infer_writes_each_predicate(reviews, cli):
    (reviews / "p.fl").write_text(REVIEWS + "require abs(risk_difference(student)) <= 0.1")
    assert cli("check", "p.fl").status == 1
    assert cli("infer", "p.fl", "--out", "out").status == 0
    values = dict(line.split("\t") for line in (reviews / "out" / "Accept.tsv").read_text().splitlines())
    gap = np.mean([float(values[p]) for p in "3456"]) - np.mean([float(values[p]) for p in "12"])
    assert 0.1 - 1e-6 <= gap <= 0.1


def test_decisions_respect_hard_rules_between_rows(reviews):
    lines = 'Accept("1") + Accept("3") <= 0.9 .\nAccept("1") >= Accept("2") .\n'
    result = fairlogic.parse(f"{REVIEWS}{lines}require impact_ratio(g) >= 1 for g in student").infer()
    frame = result.frame.set_index("P")
    assert result.verdict == "pass"
    assert frame.decision[["1", "2"]].mean() == frame.decision[list("3456")].mean() > 0
    assert frame.score["1"] + frame.score["3"] <= 0.9 + 1e-6


def test_predict_uses_the_rules_alone(reviews):
    frame = fairlogic.parse(REVIEWS + "require mean(score) >= 0.9").predict().frame
    assert frame.score.to_list() == pytest.approx([0.25, 0, 10 / 11, 5 / 6, 0.75, 0])


def test_groups_must_be_observed(reviews):
    assert "observed" in refusal(lambda: check(REVIEWS + "report count(Accept(Q) & Liked(R, Q))"))


def test_rules_come_from_a_psl_file(reviews):
    (reviews / "more.psl").write_text("// a floor\nACCEPT(x) >= 0.3 .")
    assert fairlogic.parse(REVIEWS + 'use "more.psl"').infer().atoms["Accept"].value.min() == 0.3


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "liked.tsv",
            "r\t1\t0.3\n\nr\t3\t1.5\n",
            'liked.tsv:3: error: the value "1.5" is not a number from 0 to 1',
        ),
        (
            "liked.tsv",
            "r\t1\t0.3\nr\t3\n",
            "liked.tsv:2: error: this row has 2 columns, but the first row has 3",
        ),
        ("liked.tsv", "r,1\n", "liked.tsv:1: error: this row has 1 column, but Liked takes 2"),
        ("student.tsv", "s\nt\ns\n", 'student.tsv:3: error: Student("s") is listed twice'),
        ("papers.tsv", "1\n3\n4\n", 'needs Accept("5"), which is neither observed nor a target'),
    ],
)
def test_bad_data_names_its_place(name, content, message, reviews):
    (reviews / name).write_text(content)
    assert message in refusal(fairlogic.parse(REVIEWS).infer)
