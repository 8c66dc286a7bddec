import itertools
import pickle
import runpy

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, check, refusal

import fairlogic
from fairlogic.learning.search import scorecards
from fairlogic.learning.search.literals import shortest_between
from fairlogic.learning.search.state import Search

POLICY = "sensitive sex\nlet label = hired\n"


def applicants(size=3000, seed=0):
    """Hired are the able, and those in ops who work long hours; men work longer. `club` hints at sex."""
    rng = np.random.default_rng(seed)
    is_man = rng.random(size) < 0.6
    frame = pd.DataFrame(
        {
            "sex": np.where(is_man, "M", "F"),
            "skill": rng.random(size).round(2),
            "hours": np.where(
                rng.random(size) < 0.3, rng.integers(20, 57, size), rng.integers(20, 45, size) + 12 * is_man
            ),
            "team": rng.choice(["ops", "lab", "sales"], size),
            "club": np.where(is_man ^ (rng.random(size) < 0.2), "golf", "polo"),
            "noise": np.where(rng.random(size) < 0.1, np.nan, rng.normal(size=size)),
        }
    )
    merit = (frame.skill >= 0.7) | ((frame.team == "ops") & (frame.hours >= 40))
    return frame.assign(hired=(merit ^ (rng.random(size) < 0.03)).astype(int))


def learn(text, data, **options):
    return fairlogic.parse(text).learn(data, **{"evaluations": 250, "max_rules": 6, **options})


def sources(result):
    return " ".join(rule["source"] for rule in result.to_dict()["rules"])


def decided(result, data):
    return fairlogic.parse(str(result)).predict(data).frame


@pytest.mark.parametrize("options", [{}, {"method": "greedy"}, {"method": "random"}, {"workers": 2}], ids=str)
def test_planted_rules_are_recovered(options):
    result, fresh = learn(POLICY, applicants(), **options), applicants(seed=1)
    assert (decided(result, fresh).decision == fresh.hired).mean() > 0.95
    assert len(result.rules) <= 6
    assert "sex" not in sources(result)


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    "line",
    [
        "require abs(parity_gap(g)) <= 0.04 for g in sex",
        "require impact_ratio(g) >= 0.9 for g in sex",
        "require abs(risk_difference(g)) <= 0.02 for g in sex",
        "require rate(decision) <= 0.2",
    ],
)
def test_the_rules_alone_meet_the_policy_on_new_rows(line):
    data, fresh = applicants(12_000), applicants(20_000, seed=1)
    assert check(f"{learn(POLICY, data)}\n{line}", fresh)["verdict"] == "fail"
    result = learn(POLICY + line, data)
    assert (result.verdict, check(str(result), data)["verdict"], check(str(result), fresh)["verdict"]) == (
        "pass",
    ) * 3
    assert (decided(result, fresh).decision == fresh.hired).mean() > 0.7
    assert result.to_dict()["requirements"][0]["results"][0]["rows"] <= 3000


@pytest.mark.parametrize(
    "measure", ["equalized_odds_gap(g)", "abs(predictive_parity_gap(g))", "overestimation(g)"]
)
def test_lines_that_read_the_label_steer_the_learner(measure):
    data = applicants(6000)
    data["hired"] &= (
        (data.sex == "M") | (np.random.default_rng(0).random(len(data)) < 0.7) | (data.club == "golf")
    )
    data = data.assign(club="none" if "odds" in measure else data.club, hours=data.hours * (data.sex == "M"))

    def worst(line):
        text = f"{learn(POLICY + line, data)}\nreport {measure} for g in sex"
        return check(text, data)["reports"][0]["results"][0]["value"]

    assert worst(f"prefer 3: {measure} <= 0 for g in sex") < 0.6 * worst("")


def test_joint_leaves_the_requirement_to_inference():
    data = applicants()
    result = learn(POLICY + "require abs(parity_gap(g)) <= 0.01 for g in sex", data, joint=True)
    policy = fairlogic.parse(str(result))
    assert (result.verdict, policy.check(data).verdict, policy.infer(data).verdict) == (
        "pass",
        "fail",
        "pass",
    )


def test_the_file_is_complete_and_its_figures_are_true(files, cli):
    data = applicants()
    folder = files(
        {"d.csv": data.to_csv(index=False), "p.fl": f'data "d.csv"\n{POLICY}require rate(decision) <= 0.3'}
    )
    run = cli("learn", "p.fl", "--out", "far/m.fl", "--evaluations", 100, "--frontier", "f.png", "--json")
    assert (run.status, cli("check", "far/m.fl").status) == (0, 0)
    assert f"accuracy {run.json['held_out']['accuracy']:.4f}" in (folder / "far" / "m.fl").read_text()
    for rule in run.json["rules"][1:]:
        body = rule["source"].partition(": ")[2].partition(" -> ")[0]
        assert rule["support"] == pytest.approx(
            0.75 * check(f"report count({body})", data)["reports"][0]["results"][0]["value"], rel=0.25
        )
    frontier = pd.read_csv(folder / "f.csv")
    assert frontier.accuracy.max() > frontier.accuracy[0]
    assert (folder / "f.png").read_bytes().startswith(b"\x89PNG")


def test_one_worker_with_a_seed_is_reproducible():
    first, second = (learn(POLICY + "require rate(decision) <= 0.3", applicants(), seed=3) for _ in range(2))
    assert first.to_dict() == second.to_dict()


def test_only_listed_sources_are_used_and_they_may_be_sensitive():
    data = applicants().assign(hired=lambda d: (d.sex == "M") & (d.skill > 0.5))
    used = sources(learn(f"{POLICY}let able = skill > 0.5\nlearn score from sex, able", data))
    assert ("sex" in used, "able" in used, "skill" in used) == (True, True, False)


def test_priors_shorten_the_model():
    data = applicants()
    assert len(learn(f"{POLICY}learn score from skill, hours, team with rules = 20", data).rules) <= 2


def test_an_expectation_decides_whether_a_column_may_raise_the_score():
    def raises_by_skill(direction):
        text = f"{POLICY}learn score from skill with signs = 100\nexpect skill {direction} score"
        rows = applicants()
        return decided(learn(text, rows), rows).score[rows.skill >= 0.7].mean() > rows.hired.mean() + 0.2

    assert raises_by_skill("raises")
    assert not raises_by_skill("lowers")


@pytest.mark.parametrize(
    ("flag", "options"),
    [
        ("--max-rules", {"weights_only": True, "max_rules": 3}),
        ("--workers", {"method": "greedy", "workers": 2}),
    ],
)
def test_a_flag_that_does_not_apply_is_warned_of(flag, options):
    policy = fairlogic.parse(f"{POLICY}1: skill > 0.7 -> score\n1: !score")
    warnings = policy.learn(applicants(200), **options).warnings
    assert any(f"{flag} does not apply" in warning.message for warning in warnings)


def test_the_result_pickles():
    result = learn(POLICY + "require rate(decision) <= 0.3", applicants(300), evaluations=10)
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()


def test_missing_values_can_be_a_reason():
    data = applicants().assign(hired=lambda d: d.noise.notna().astype(int))
    assert (decided(learn(POLICY, data), data).decision == data.hired).all()


def test_weights_count_in_training():
    data = pd.DataFrame({"sex": list("FFFMMM"), "hired": [1, 0, 0] * 2, "w": [5, 1, 1] * 2, "x": 0})
    assert decided(learn(f'data "" weight w\n{POLICY}', data), data).decision.all()


def test_tiny_thresholds_survive_printing():
    data = pd.DataFrame({"x": [1e-6, 2e-6, 3e-6, 4e-6], "label": [0, 0, 1, 1]})
    assert decided(learn("", data), data).decision.to_list() == [0, 0, 1, 1]


def test_when_only_a_constant_meets_the_policy_it_says_so():
    data = pd.DataFrame({"sex": ["F", "M"] * 100, "x": [0, 1] * 100, "hired": [0, 1] * 100})
    result = learn(POLICY + "require abs(parity_gap(g)) <= 0.1 for g in sex", data)
    assert "constant" in str(result)
    assert decided(result, data).decision.nunique() == 1


def test_an_impossible_policy_gets_the_nearest_model_marked_as_failing(files, cli):
    lines = "require rate(decision) >= 0.8\nrequire rate(decision) <= 0.2"
    folder = files({"d.csv": applicants(300).to_csv(index=False), "p.fl": f'data "d.csv"\n{POLICY}{lines}'})
    assert cli("learn", "p.fl", "--out", "m.fl", "--evaluations", 30).status == 1
    assert (folder / "m.fl").read_text().startswith("# FAILING: no rule list was found")


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("sensitive sex", ["sex", "skill"], "`label` is not defined"),
        ("let label = skill > 2", ["sex", "skill"], "is 0 in every row"),
        (POLICY, ["sex", "hired"], "no usable column"),
        (POLICY + "learn score from skil", ["sex", "hired", "skill"], "did you mean skill?"),
        (POLICY + "learn score from skill with size = 1", ["sex", "hired", "skill"], "unknown prior"),
    ],
)
def test_bad_input(text, columns, message):
    assert message in refusal(lambda: learn(text, applicants(200)[columns]))


def test_without_torch_the_search_is_greedy_and_says_so(monkeypatch):
    monkeypatch.setattr("fairlogic.learning.learner.find_spec", lambda _: None)
    document = learn(POLICY, applicants(80)).to_dict()
    assert (document["method"], "torch is not installed" in document["warnings"][0]["message"]) == (
        "greedy",
        True,
    )


def test_an_interrupt_keeps_the_best_so_far(monkeypatch):
    score = Search.score

    def interrupted(search, clauses):
        if search.evaluations == 60:
            raise KeyboardInterrupt
        return score(search, clauses)

    monkeypatch.setattr(Search, "score", interrupted)
    document = learn(POLICY, applicants()).to_dict()
    assert (document["evaluated"], document["held_out"]["accuracy"] > 0.9) == (60, True)


def test_collective_rules_are_learned_over_relations(files):
    folder = files({})
    example = ROOT / "examples" / "learn-reviews"
    runpy.run_path(str(example / "generate.py"))["generate"](folder / "data", 200)
    text = (example / "policy.fl").read_text()
    result = fairlogic.parse(text.replace("from HighQuality, ", "from ")).learn(
        joint=True, max_rules=5, evaluations=30
    )
    assert result.verdict == "pass"
    assert any(
        "Positive" in rule["source"] and "Summary" in rule["source"] for rule in result.to_dict()["rules"]
    )
    assert "Student" not in sources(result)
    assert fairlogic.parse(str(result)).infer().evaluations[-1]["auc"] > 0.75


@pytest.mark.parametrize("seed", range(20))
def test_no_single_weight_can_improve_on_a_sweep(seed):
    rng = np.random.default_rng(seed)
    fires = np.array([(1, 1, *bits) for bits in itertools.product([0, 1], repeat=3)], bool)
    is_for, gain, limits = np.array([1, 0, 1, 0, 1], bool), rng.normal(size=8), rng.normal(size=(2, 8))
    offsets, price, weights = rng.normal(size=2), np.ones(2), rng.random(5) + 0.1

    def worth(weights):
        decisions = fires @ np.where(is_for, weights, -weights) >= 0
        return gain @ decisions - price @ np.maximum(limits @ decisions + offsets, 0)

    scorecards.sweep_weights(weights, fires, is_for, gain, limits, offsets, price, 1e-9)
    for rule, other in itertools.product(range(5), np.linspace(0.013, 6, 60)):
        assert worth(np.where(np.arange(5) == rule, other, weights)) <= worth(weights) + 1e-6


@pytest.mark.parametrize(
    ("below", "above", "edge"),
    [(39, 40, 40), (6849, 7298, 7000), (-1, 3, 0), (0.123, 0.127, 0.125), (-7, -6.6, -6.8)],
)
def test_thresholds_are_short(below, above, edge):
    assert float(shortest_between(below, above)) == edge


def test_a_frontiers_table_replaces_no_file_but_an_earlier_one(files):
    folder = files({"results.csv": "my own table\n"})
    policy = fairlogic.parse(POLICY + "require rate(decision) <= 0.3")
    for _ in range(2):
        policy.learn(applicants(), frontier="results.png", method="greedy", evaluations=5, max_rules=2)
    assert sorted(path.name for path in folder.glob("*.csv")) == ["results-2.csv", "results.csv"]
    assert (folder / "results.csv").read_text() == "my own table\n"
