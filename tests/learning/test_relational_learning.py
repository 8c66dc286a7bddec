"""Clauses over relations: the compiled join against the grounder, the searches, and whole runs."""

import runpy

import numpy as np
import pytest
from helpers import ROOT, refusal
from scipy.integrate import quad
from test_learn import sources

import fairlogic
from fairlogic.learning.clauses.joins import Groundings, Join, Ledger, score_all
from fairlogic.learning.clauses.search import ClauseSearch
from fairlogic.learning.relations.learner import RelationalLearner
from fairlogic.learning.relations.likelihood import GRID, log_likelihood
from fairlogic.runtime.context import RunContext


def atoms(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


@pytest.fixture
def learner_of(monkeypatch):
    """The learner that `learn` sets up for a policy, before it searches."""

    class Ready(Exception):
        pass

    def stop(learner, with_frontier):
        raise Ready(learner)

    def made(policy):
        monkeypatch.setattr(RelationalLearner, "learned", stop)
        with pytest.raises(Ready) as ready:
            policy.learn()
        return ready.value.args[0]

    return made


def chains(files, people=500, hops=2):
    """Twelve relations and four traits in families that overlap. The label follows one chain."""
    rng = np.random.default_rng(0)
    links = np.repeat(rng.integers(people, size=(4, people)), 3, axis=0)
    links = np.where(rng.random(links.shape) < 0.8, links, rng.integers(people, size=links.shape))
    traits = rng.random((4, people)) < 0.35
    reached = np.arange(people)
    for link in (7, 2, 10)[:hops]:
        reached = links[link][reached]
    files({f"link{n}.tsv": atoms(enumerate(own)) for n, own in enumerate(links)})
    files({f"trait{n}.tsv": atoms(np.flatnonzero(own)[:, None]) for n, own in enumerate(traits)})
    files({"people.tsv": atoms(zip(range(people))), "truth.tsv": atoms(enumerate(1 * traits[1][reached]))})
    lines = [
        *(f'predicate Link{n}(Person1, Person2) observed "link{n}.tsv"' for n in range(12)),
        *(f'predicate Trait{n}(Person) observed "trait{n}.tsv"' for n in range(4)),
        'predicate Label(Person) targets "people.tsv" truth "truth.tsv"',
        "let score = Label(P)",
    ]
    return "\n".join(lines)


def test_a_join_scores_a_clause_by_the_terms_that_the_grounder_gives_it(files, learner_of):
    rng = np.random.default_rng(0)

    def some(count, *sizes):
        listed = np.unique(rng.integers(sizes, size=(count, len(sizes))), axis=0).tolist()
        return [(*row, rng.choice([1, 1, 1, 0.9, 0.7])) for row in listed]

    likes = [(person, item, 1) for person in range(12) for item in range(9)]
    files(
        {
            "knows.tsv": atoms(row for row in some(120, 12, 12) if row[0] != row[1]),
            "rich.tsv": atoms(some(12, 12)),
            "sold.tsv": atoms(some(250, 12, 9, 3)),
            "seen.tsv": atoms(likes[::2]),
            "targets.tsv": atoms(row[:2] for row in likes[1::2]),
            "truth.tsv": atoms((*row[:2], rng.integers(2)) for row in likes[1::2]),
        }
    )
    learner = learner_of(
        fairlogic.parse(
            'predicate Knows(Person1, Person2) observed "knows.tsv"\n'
            'predicate Rich(Person) observed "rich.tsv"\n'
            'predicate Sold(Person, Item, Shop) observed "sold.tsv"\n'
            'predicate Likes(Person, Item) observed "seen.tsv" targets "targets.tsv" truth "truth.tsv"\n'
            "learn score from Knows, Rich, Sold\nlet score = Likes(P, I)"
        )
    )
    vocabulary = learner._vocabulary
    values = rng.uniform(0.1, 0.9, len(likes[1::2]))
    vocabulary.suppose(values)
    compared = 0
    for conclusion in vocabulary.conclusions:
        grammar = conclusion.grammar
        examples = vocabulary.examples(conclusion, learner._seen, values, rng)
        join = Join(vocabulary.facts, grammar, examples, Ledger.of(200), Groundings.of(examples))
        for length in np.tile([2, 3, 3, 4], 10):
            body, state = [], 0
            for left in reversed(range(length)):
                options = grammar.atoms_after(state)
                body.append(rng.choice(options[grammar.can_end[grammar.next[options], left]]))
                state = grammar.next[body[-1]]
            scores = np.zeros(1)
            score_all(join, np.array([[*body, *[-1] * (4 - length)]]), scores)
            rule = vocabulary.rule(conclusion, body)
            # The join keeps two atoms off one fact, and a rule says so only if they differ in one variable.
            if len(set(grammar.predicate[body])) == length and (grounding := learner._lists.ground(rule)):
                pulls = grounding.unit.slacks(values).clip(0)
                of_term = abs(grounding.unit.matrix)
                effects = (pulls @ of_term) / (1 + (pulls > 1e-9) @ of_term)
                expected = effects @ examples.errors / (np.sqrt(len(effects)) * effects.std() or 1)
                assert scores[0] == pytest.approx(expected, abs=1e-9)
                compared += expected != 0
    assert compared >= 8


@pytest.mark.long
def test_learning_finds_a_chain_sooner_than_the_same_walks_without_it(files, learner_of):
    learner = learner_of(fairlogic.parse(chains(files, hops=3)))
    vocabulary = learner._vocabulary
    conclusion = vocabulary.conclusions[0]
    values = np.full(500, 0.35)
    vocabulary.suppose(values)
    examples = vocabulary.examples(conclusion, learner._seen, values, np.random.default_rng(0))

    def finds(method):
        searches = (
            ClauseSearch(vocabulary.facts, conclusion.grammar, method, 1, np.random.default_rng(seed))
            for seed in range(10)
        )
        return sum(own.finalists(examples, 8000, RunContext(), 1)[0].evidence > 300 for own in searches)

    assert finds("actor-critic") >= finds("random") + 4


@pytest.mark.long
@pytest.mark.parametrize(("method", "hops"), [("actor-critic", 2), ("hill-climbing", 2), ("greedy", 1)])
def test_a_planted_chain_is_learned_and_nothing_else(method, hops, files):
    policy = fairlogic.parse(chains(files, hops=hops))
    result = policy.learn(evaluations=40, max_literals=hops + 1, method=method, workers=2)
    (_, rule) = result.to_dict()["rules"]
    body = {1: "Link7(P, P2) & Trait1(P2)", 2: "Link7(P, P2) & Link2(P2, P3) & Trait1(P3)"}[hops]
    assert rule["source"].endswith(f"{body} -> Label(P) ^2")
    assert result.to_dict()["held_out"]["accuracy"] == 1


def test_a_rule_that_would_reach_unlisted_atoms_gets_a_guard(files):
    rng = np.random.default_rng(0)
    pairs = np.unique(rng.integers(40, size=(500, 2)), axis=0)
    likes = (pairs[:, 0] % 3 == 0) & (pairs[:, 1] % 2 == 0)
    files({"shown.tsv": atoms(pairs), "truth.tsv": atoms(np.column_stack([pairs, likes]))})
    files({"young.tsv": atoms(zip(range(0, 40, 3))), "new.tsv": atoms(zip(range(0, 40, 2)))})
    result = fairlogic.parse(
        'predicate Young(Person) observed "young.tsv"\npredicate New(Item) observed "new.tsv"\n'
        'predicate Shown(Person, Item) observed "shown.tsv"\n'
        'predicate Likes(Person, Item) targets "shown.tsv" truth "truth.tsv"\nlet score = Likes(P, I)'
    ).learn(evaluations=10, max_rules=2)
    assert all(atom in sources(result) for atom in ("Shown(P, I)", "Young(P)", "New(I)"))
    assert result.to_dict()["held_out"]["accuracy"] == 1


@pytest.mark.sampled(1)
@pytest.mark.parametrize("measure", ["parity_gap", "risk_difference"])
def test_the_search_looks_past_a_clause_that_breaks_a_line(measure, files):
    rng = np.random.default_rng(0)
    member, fair = rng.random((2, 1500)) < 0.5
    unfair = rng.random(1500) < np.where(member, 0.2, 0.8)
    label = rng.random(1500) < 0.05 + 0.6 * unfair + 0.35 * fair
    tables = {"Member": member, "Fair": fair, "Unfair": unfair}
    files({f"{name}.tsv": atoms(enumerate(1 * own)) for name, own in {**tables, "truth": label}.items()})
    files({"all.tsv": atoms(zip(range(1500)))})
    lines = [
        *(f'predicate {name}(Person) observed "{name}.tsv"' for name in tables),
        'predicate Label(Person) targets "all.tsv" truth "truth.tsv"\nlet score = Label(P)',
        f"let member = Member(P)\nsensitive member\nrequire abs({measure}(member)) <= 0.07",
    ]
    result = fairlogic.parse("\n".join(lines)).learn(evaluations=60, max_literals=2)
    assert (result.verdict, result.to_dict()["held_out"]["auc"] > 0.6) == ("pass", True)


def test_no_clause_goes_against_an_expectation(files):
    text = chains(files, hops=0)
    assert "Trait1(P) -> Label(P)" in sources(fairlogic.parse(text).learn(evaluations=5, max_literals=1))
    contrary = fairlogic.parse(text + "\nexpect Trait1 lowers score").learn(evaluations=5, max_literals=1)
    assert "Trait1" not in sources(contrary)
    assert "is for tables" in refusal(lambda: fairlogic.parse(text).learn(method="annealing"))


def test_collective_rules_are_learned_for_joint_inference(files):
    example = ROOT / "examples" / "learn-reviews"
    runpy.run_path(str(example / "generate.py"))["generate"](files({}) / "data", 200)
    text = (example / "policy.fl").read_text().replace("from HighQuality, ", "from ")
    result = fairlogic.parse(text).learn(joint=True, max_rules=5, evaluations=15)
    assert result.verdict == "pass"
    assert any(
        "Positive" in rule["source"] and "Summary" in rule["source"] for rule in result.to_dict()["rules"]
    )
    assert "Student" not in sources(result)
    assert fairlogic.parse(str(result)).infer().evaluations[-1]["auc"] > 0.75


@pytest.mark.sampled(1)
@pytest.mark.parametrize("reward", ["fit", "likelihood"])
def test_transitivity_is_learned(reward, files):
    rng = np.random.default_rng(0)
    pairs = [(a, b, int(a % 3 == b % 3), rng.random() < 0.6) for a in range(21) for b in range(21) if a != b]
    files(
        {
            "seen.tsv": atoms(pair[:3] for pair in pairs if pair[3]),
            "truth.tsv": atoms(pair[:3] for pair in pairs if not pair[3]),
            "targets.tsv": atoms(pair[:2] for pair in pairs if not pair[3]),
        }
    )
    policy = fairlogic.parse(
        'predicate Knows(Person1, Person2) observed "seen.tsv" targets "targets.tsv" truth "truth.tsv"\n'
        "let score = Knows(A, B)"
    )
    result = policy.learn(evaluations=10, max_rules=2, reward=reward)
    assert "P3" in sources(result)
    assert fairlogic.parse(str(result)).infer().evaluations[0]["auc"] > 0.9


def test_the_likelihood_is_that_of_the_best_truncated_normal():
    def by_quadrature(scale):
        return -scale * 0.02 - np.log(quad(lambda z: np.exp(-scale * (z - 0.7) ** 2), 0, 1)[0])

    best = max(map(by_quadrature, np.geomspace(1, 100, 200)))
    assert log_likelihood(0.02, (GRID[None] - 0.7) ** 2, np.ones(1)) == pytest.approx(best, abs=0.005)
