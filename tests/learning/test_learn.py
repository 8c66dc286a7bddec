import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import check, refusal

import fairlogic
from fairlogic.learning.settings import METHODS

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
    return fairlogic.parse(text).learn(data, **{"evaluations": 40, "max_rules": 6, **options})


def sources(result):
    return " ".join(rule["source"] for rule in result.to_dict()["rules"])


def decided(result, data):
    return fairlogic.parse(str(result)).predict(data).frame


@pytest.mark.sampled(2)
@pytest.mark.parametrize("options", [{"workers": 2}, *({"method": method} for method in METHODS)], ids=str)
def test_planted_rules_are_recovered(options):
    result, fresh = learn(POLICY, applicants(), **options), applicants(seed=1)
    assert (decided(result, fresh).decision == fresh.hired).mean() > 0.95
    assert len(result.rules) <= 6
    assert "sex" not in sources(result)


@pytest.mark.long
@pytest.mark.sampled(1)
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
    assert result.rules[0][1] == result.to_dict()["held_out"]["rows"] == 12_000


@pytest.mark.long
@pytest.mark.sampled(1)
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
    run = cli("learn", "p.fl", "--out", "far/m.fl", "--evaluations", 40, "--frontier", "f.png", "--json")
    assert (run.status, cli("check", "far/m.fl").status) == (0, 0)
    assert f"accuracy {run.json['held_out']['accuracy']:.4f}" in (folder / "far" / "m.fl").read_text()
    for rule in run.json["rules"][1:]:
        body = rule["source"].partition(": ")[2].partition(" -> ")[0]
        assert rule["support"] == check(f"report count({body})", data)["reports"][0]["results"][0]["value"]
    frontier = pd.read_csv(folder / "f.csv")
    assert frontier.accuracy.max() > frontier.accuracy[0]
    assert (folder / "f.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.long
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


def test_a_flag_that_does_not_apply_is_warned_of():
    policy = fairlogic.parse(f"{POLICY}1: skill > 0.7 -> score\n1: !score")
    warnings = policy.learn(applicants(200), weights_only=True, max_literals=2).warnings
    assert any("--max-literals does not apply" in warning.message for warning in warnings)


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


def test_options_out_of_range_are_refused():
    assert "at most 4" in refusal(lambda: learn(POLICY, applicants(50), max_literals=5))
    assert "choose annealing" in refusal(lambda: learn(POLICY, applicants(50), method="best"))


def test_a_frontiers_table_replaces_no_file_but_an_earlier_one(files):
    folder = files({"results.csv": "my own table\n"})
    policy = fairlogic.parse(POLICY + "require rate(decision) <= 0.3")
    for _ in range(2):
        policy.learn(applicants(), frontier="results.png", evaluations=5, max_rules=2)
    assert sorted(path.name for path in folder.glob("*.csv")) == ["results-2.csv", "results.csv"]
    assert (folder / "results.csv").read_text() == "my own table\n"
