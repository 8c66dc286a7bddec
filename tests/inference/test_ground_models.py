"""Solving again, explanations, evaluations and weight learning."""

import numpy as np
import pytest
from helpers import people, refusal
from sklearn import metrics

import fairlogic
from fairlogic.hlmrf import rule_models

PREDICATES = """
predicate Edge(A, B) observed "edge.tsv"
predicate Guess(A, C) observed "guess.tsv"
predicate Noise(A, C) observed "noise.tsv"
predicate Label(A, C) targets "label.tsv" truth "truth.tsv"
"""
PLANTED = [0.3, 3, 0.02, 0.5]


def program(weights, power=2, bound=1):
    return f"""{PREDICATES}
{weights[0]}: Edge(A, B) & Label(A, C) -> Label(B, C) ^{power}
{weights[1]}: Guess(A, C) -> Label(A, C) ^{power}
{weights[2]}: Noise(A, C) -> Label(A, C) ^{power}
{weights[3]}: !Label(A, C) ^2
Label(A, +C) = 1 .
require "cap": mean(score given C == "0") <= {bound}
"""


@pytest.fixture
def graph(files):
    def write(seed=0, power=2, nodes=60):
        """The truth is what the planted weights infer."""
        rng = np.random.default_rng(seed)
        atoms = [f"{node}\t{label}" for node in range(nodes) for label in range(3)]
        edges = {tuple(pair) for pair in rng.integers(0, nodes, (2 * nodes, 2))}
        hints = {
            name: "".join(f"{atom}\t{rng.random():.3f}\n" for atom in atoms)
            for name in ("guess.tsv", "noise.tsv")
        }
        edge_rows = "".join(f"{a}\t{b}\n" for a, b in sorted(edges))
        folder = files({**hints, "edge.tsv": edge_rows, "label.tsv": "\n".join(atoms), "truth.tsv": ""})
        truth = fairlogic.parse(program(PLANTED, power)).infer().atoms["Label"]
        truth.to_csv("truth.tsv", sep="\t", header=False, index=False)
        return folder

    return write


def test_new_weights_and_bounds_equal_a_fresh_run_without_grounding(graph, monkeypatch):
    graph()
    fresh = fairlogic.parse(program([2, 0, 1, 0.5], bound=0.2)).infer()
    model = fairlogic.parse(program(PLANTED)).ground()
    first = model.solve()
    monkeypatch.setattr(rule_models, "ground_relations", None)
    for changes in (
        {"weights": [2, 0, 1, 0.5], "bounds": {"cap": 0.2}},
        {"weights": {0: 2, 1: 0, 2: 1}, "bounds": {12: 0.2}},
    ):
        again = model.solve(**changes)
        assert again.frame.score.to_list() == pytest.approx(fresh.frame.score.to_list(), abs=1e-5)
        assert again.to_dict()["requirements"][0]["source"] == fresh.to_dict()["requirements"][0]["source"]
    assert again.iterations < fresh.iterations
    assert model.solve().objective == pytest.approx(first.objective)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weights": [1]}, "4 weighted rules"),
        ({"weights": {4: 1}}, "no weighted rule 4"),
        ({"weights": {0: -1}}, "keeps the sign"),
        ({"weights": {0: float("nan")}}, "not a finite number"),
        ({"bounds": {"cup": 1}}, '"cap", 12'),
        ({"bounds": {"cap": (0, 1)}}, "1 bound"),
    ],
)
def test_bad_changes(changes, message, graph):
    graph(nodes=5)
    assert message in refusal(lambda: fairlogic.parse(program(PLANTED)).ground().solve(**changes))


def test_a_negative_weight_rewards_what_is_linear(files):
    files({"n.tsv": "a\n"})
    declared = 'predicate P(A) targets "n.tsv"\n1: !P(A) ^2\n'
    result = fairlogic.parse(declared + "-1: !P(A)").infer()
    assert (result.atoms["P"].value[0], result.objective) == (0.5, -0.25)
    assert "non-convex" in refusal(fairlogic.parse(declared + "-1: !P(A) ^2").infer)


def test_the_forces_on_a_free_atom_balance(graph):
    graph()
    policy = fairlogic.parse(program(PLANTED).replace("Label(A, +C) = 1 .", ""))
    (atom,) = policy.explain(atoms="Label(7, '1')", top=99).to_dict()["atoms"]
    up, down = (sum(push["force"] for push in atom[way]) for way in ("up", "down"))
    assert up == pytest.approx(down, abs=1e-4)
    assert atom["up"][0]["source"] == '3: Guess("7", "1") -> Label("7", "1") ^2'
    assert [push["force"] for push in atom["down"]] == sorted(
        (push["force"] for push in atom["down"]), reverse=True
    )


def test_constraints_that_hold_an_atom_are_listed(graph, cli):
    (graph() / "p.fl").write_text(program(PLANTED, bound=0.2))
    run = cli("explain", "p.fl", "Label(7, 0)")
    assert 'Label("7", +C) = 1 .  # up: just met' in run.out
    assert 'require "cap": mean(score given C == "0") <= 0.2  # down: just met' in run.out
    assert "is observed" in cli("explain", "p.fl", "Guess(7, 0)").err


def test_evaluations_agree_with_scikit_learn(graph):
    graph()
    known = fairlogic.parse(program(PLANTED)).infer().atoms["Label"]
    known["value"] = (known.value == known.groupby("A").value.transform("max")).astype(int)
    known.to_csv("truth.tsv", sep="\t", header=False, index=False)
    result = fairlogic.parse(program([1, 1, 1, 1])).infer()
    truth, scores = known.value.to_numpy(), result.atoms["Label"].value.to_numpy()
    expected = {
        "auc": metrics.roc_auc_score(truth, scores),
        "f1": metrics.f1_score(truth, scores >= 0.5),
        "mse": metrics.mean_squared_error(truth, scores),
        "categorical_accuracy": metrics.accuracy_score(
            truth.reshape(-1, 3).argmax(1), scores.reshape(-1, 3).argmax(1)
        ),
    }
    (found,) = result.to_dict()["evaluations"]
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.long
@pytest.mark.parametrize(
    ("method", "power"), [("loss", 2), ("perceptron", 2), ("loss", 1), ("perceptron", 1)]
)
def test_learning_recovers_a_planted_model_on_other_data(method, power, graph):
    graph(seed=0, power=power)
    start = fairlogic.parse(program([2, 1, 2, 1], power))
    learned = fairlogic.parse(str(start.learn(weights_only=True, method=method)))
    graph(seed=1, power=power)
    before, after = (policy.infer().evaluations[0]["mse"] for policy in (start, learned))
    assert after < before / 10


def test_learning_copes_with_partial_truth_and_writes_a_program_that_runs_elsewhere(graph, cli):
    folder = graph()
    (folder / "truth.tsv").write_text("\n".join((folder / "truth.tsv").read_text().splitlines()[::2]))
    (folder / "p.fl").write_text(program([2, 1, 2, 1]))
    for method in ("loss", "perceptron"):
        learned = cli(
            "learn", "p.fl", "--weights-only", "--method", method, "--out", "far/m.fl", "--json"
        ).json
        assert learned["error_after"] < learned["error_before"] / 5
        assert cli("infer", "far/m.fl", "--json").json["evaluations"][0]["mse"] == pytest.approx(
            learned["error_after"], abs=1e-5
        )


def test_learning_reads_the_learn_split_and_inference_the_other(files):
    result = fairlogic.parse(
        """
        predicate P(A) targets ["a"] for learn truth ["a", 0.8] for learn targets ["b"] for infer
        1: P(A) = 1 ^2
        1: !P(A) ^2
        """
    ).learn(weights_only=True)
    atoms = fairlogic.parse(str(result)).infer().atoms["P"]
    assert (atoms.A[0], atoms.value[0]) == ("b", pytest.approx(0.8, abs=0.01))


def test_a_tables_weights_reach_the_weighted_rates():
    data = people()
    rules = 'data "" weight w\nlet label = hired\n1: score ^2\n1: !score ^2\n1: skill > 0.5 -> score ^2'
    learned = fairlogic.parse(str(fairlogic.parse(rules).learn(data, weights_only=True)))
    frame, is_able = learned.predict(data).frame, data.skill > 0.5
    for rows in (is_able, ~is_able):
        assert frame.score[rows].mean() == pytest.approx(
            np.average(data.hired[rows], weights=data.w[rows]), abs=0.01
        )


def test_learning_needs_truth(files):
    policy = fairlogic.parse('predicate P(A) targets ["a"]\n1: !P(A)')
    assert "no truth" in refusal(lambda: policy.learn(weights_only=True))
