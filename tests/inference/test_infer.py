import itertools

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from helpers import check, people, refusal

import fairlogic

RULES = "sensitive sex, race\n2: skill -> score ^2\n2: !skill -> !score ^2\n"


def infer(lines, data, rules=RULES, **options):
    return fairlogic.parse(rules + lines).infer(data, **options)


def audit(lines, result):
    return check(lines, result.frame)["verdict"]


@pytest.mark.sampled(4)
@pytest.mark.parametrize("seed", range(10))
def test_random_programs_reach_cvxpys_objective(seed):
    rng, data = np.random.default_rng(seed), people(80, seed)
    w, bound, power = rng.uniform(0.2, 3, 3).round(2), round(rng.uniform(0, 0.05), 3), 1 + seed % 2
    result = infer(
        f"""data "" weight w
{w[0]}: skill -> score ^{power}
{w[1]}: age < 40 -> !score ^2
{w[2]}: score = 0.3 ^{power}
age > 65 -> score <= 0.4 .
require abs(risk_difference(g)) <= {bound} for g in race
require 0.99 <= relative_chance(sex == "F") <= 1.25
""",
        data,
        rules="",
    )
    z, weights = cp.Variable(len(data)), data.w.to_numpy()

    def mean(rows):
        return (weights * rows.to_numpy()) @ z / weights[rows].sum()

    cost = (
        w[0] * weights @ cp.pos(data.skill.to_numpy() - z) ** power
        + w[2] * weights @ cp.abs(z - 0.3) ** power
    )
    cost += w[1] * (weights * (data.age < 40).to_numpy()) @ z**2
    women, men = mean(data.sex == "F"), mean(data.sex == "M")
    limits = [z >= 0, z <= np.where(data.age > 65, 0.4, 1), women >= 0.99 * men, women <= 1.25 * men]
    limits += [cp.abs(mean(data.race == race) - mean(data.race != race)) <= bound for race in "xyz"]
    assert result.objective == pytest.approx(
        cp.Problem(cp.Minimize(cost), limits).solve(cp.CLARABEL), abs=1e-4
    )
    z.value = result.frame.score.to_numpy()
    assert max(np.max(limit.violation()) for limit in limits) <= 1e-6
    assert result.verdict == "pass"


@pytest.mark.sampled(10)
@pytest.mark.parametrize("solver", ["admm", "cvxpy"])
@pytest.mark.parametrize(
    "lines",
    [
        "require impact_ratio(g) >= 0.9 for g in sex, race, sex * race",
        "require abs(parity_gap(g)) < 0.01 for g in sex\nrequire rate(decision) <= 30%",
        'data "" weight skill\nrequire impact_ratio(g) >= 0.95 for s in race for g in sex',
        'require count(decision & sex == "F") - count(decision & sex == "M") == 0',
        "require abs(ratio(g, !g) - 1) <= 0.02 for g in race",
        "require min(selection_rate(g) for g in race) / max(selection_rate(g) for g in race) >= 0.97",
        'require share(sex == "F" given decision) >= 0.6\nrequire count(decision) == 100',
        "require age < 25 -> decision",
        "require abs(risk_difference(g)) <= 0.01 for g in race",
        "require 0.98 <= risk_ratio(g) <= 1.02 for g in sex\nrequire impact_ratio(g) >= 0.99 for g in race",
        "let decision = score > 0.7 & age > 20\nrequire impact_ratio(g) >= 0.9 for g in sex",
    ],
)
def test_the_written_results_pass_an_audit(lines, solver):
    data = people()
    assert check(RULES + lines, data)["verdict"] == "fail"
    result = infer(lines, data, solver=solver)
    assert (result.verdict, result.exit_status, audit(lines, result)) == ("pass", 0, "pass")
    if "let decision" not in lines:
        assert (result.frame.decision == (result.frame.score >= 0.5)).all()


@pytest.mark.parametrize("seed", range(8))
def test_the_decisions_are_the_cheapest_that_pass(seed):
    data = people(10, seed).assign(sex=list("FFFFMMMMMM"))
    result = infer("require impact_ratio(g) >= 0.8 for g in sex", data)
    costs = []
    for decisions in map(np.array, itertools.product([0, 1], repeat=10)):
        low, high = sorted([3 * decisions[:4].sum(), 2 * decisions[4:].sum()])
        scores = np.where(decisions, np.maximum(data.skill, 0.5), np.minimum(data.skill, 0.5))
        costs += [2 * ((scores - data.skill) ** 2).sum()] if high and 5 * low >= 4 * high else []
    assert result.objective == pytest.approx(min(costs), abs=1e-4)


def test_changes_are_counted_against_the_rules_alone():
    data = people()
    result = infer("require impact_ratio(g) >= 0.9 for g in sex", data)
    changed = (result.frame.decision != (data.skill >= 0.5)).groupby(data.sex).sum()
    document = result.to_dict()
    assert [(c["group"], c["changed"]) for c in document["changed"]] == [
        ('sex == "F"', changed.F),
        ('sex == "M"', changed.M),
    ]
    assert "treated differently by group" in document["notice"]


def test_a_policy_that_holds_changes_nothing():
    result = infer("require impact_ratio(g) >= 0.1 for g in sex", people())
    assert result.frame.score.to_list() == people().skill.to_list()


def test_the_seed_picks_among_identical_rows():
    def decisions(seed):
        rules = '1: !score ^2\n3: sex == "M" -> score ^2\n'
        return infer("require impact_ratio(g) >= 0.5 for g in sex", people(), rules, seed=seed).frame.decision

    assert decisions(1).equals(decisions(1))
    assert not decisions(1).equals(decisions(2))


def test_a_ratio_is_not_met_by_selecting_nobody():
    result = infer("require impact_ratio(g) >= 0.8 for g in sex", people(), "1: !score ^2\n")
    assert result.verdict == "pass"


def test_a_bound_with_no_room_is_met_to_the_solvers_tolerance():
    result = infer('require risk_difference(sex == "F") == 0', people())
    assert result.verdict == "pass"
    assert abs(np.diff(result.frame.groupby("sex").score.mean())[0]) < 1e-6


@pytest.mark.parametrize("measure", ["risk_difference", "parity_gap"])
def test_a_heavier_preference_is_met_more_nearly(measure):
    def gap(weight):
        result = infer(f'prefer {weight}: abs({measure}(sex == "F")) <= 0.01', people())
        assert result.exit_status == 0
        return result.to_dict()["requirements"][0]["results"][0]["value"]

    assert gap(0) > gap(0.005) > gap(100)
    assert gap(100) <= 0.01 + 1e-6


@pytest.mark.parametrize("line", ["abs(equal_opportunity_gap(g))", "1 - rate(decision given hired == 1 & g)"])
def test_a_line_that_reads_the_label_is_only_reported(line):
    data, lines = people(), f"let label = hired == 1\nrequire {line} <= 0.01 for g in sex"
    result = infer(lines, data)
    assert result.frame.score.to_list() == data.skill.to_list()
    assert (result.verdict, result.exit_status) == ("fail", 0)
    assert result.to_dict()["requirements"][0]["enforced"] is False


def test_a_new_batch_need_not_have_its_label():
    lines = "let label = hired == 1\nrequire abs(equal_opportunity_gap(g)) <= 0.1 for g in sex"
    result = infer(lines, people().drop(columns="hired"))
    assert (result.verdict, result.exit_status) == ("inconclusive", 0)


@pytest.mark.parametrize(
    ("lines", "conflict"),
    [
        ("require mean(score) >= 0.8\nrequire rate(decision) >= 0\nrequire mean(score) <= 0.2", [4, 6]),
        ("require rate(decision) >= 0.8\nrequire mean(score) >= 0\nrequire rate(decision) <= 0.2", [4, 6]),
        (
            'sex == "F" -> !score .\nage > 68 -> score <= 0.9 .\nrequire impact_ratio(g) >= 0.8 for g in sex',
            [4, 6],
        ),
        ("require rate(decision) >= 0.9\nrequire mean(score) <= 0.3", [4, 5]),
        ("require 0.5001 <= rate(decision) <= 0.5002", [4]),
        ("require count(true) > 1000", [4]),
        ("score >= 0.8 .\nscore <= 0.2 .", [4, 5]),
    ],
)
def test_contradictions_name_their_lines_and_write_nothing(lines, conflict, tmp_path):
    result = infer(lines, people(), out=tmp_path)
    assert (result.exit_status, [found["line"] for found in result.to_dict()["conflict"]]) == (1, conflict)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "claim",
    [
        "abs(parity_gap(g)) >= 0.1",
        "selection_rate(g) * selection_rate(!g) <= 0.1",
        "ratio(g, !g) + ratio(!g, g) <= 2.1",
        "impact_ratio(g) <= 0.9",
        "mean(score * score given g) <= 0.1",
        "selection_rate(g) - mean(score) <= 0.1",
        "parity_gap(g) != 0",
    ],
)
def test_a_line_that_is_not_linear_is_an_error(claim):
    assert "linear inequalities" in refusal(lambda: infer(f"require {claim} for g in sex", people()))


@pytest.mark.parametrize("limit", [{"max_iterations": 2}, {"seconds": 0}])
def test_a_solver_that_has_not_converged_says_so(limit, tmp_path):
    result = infer("require abs(risk_difference(g)) <= 0.01 for g in race", people(), out=tmp_path, **limit)
    assert (result.converged, result.verdict, result.exit_status) == (False, "inconclusive", 3)
    assert "did not converge" in str(result)
    assert not list(tmp_path.iterdir())


def test_rows_with_no_group_are_decided_but_not_counted():
    data = people()
    data.loc[:49, "sex"] = None
    result = infer("require impact_ratio(g) >= 0.9 for g in sex", data)
    assert result.to_dict()["requirements"][0]["missing"] == 50
    assert result.frame.score[:50].to_list() == data.skill[:50].to_list()


def test_an_empty_batch_is_inconclusive():
    empty = pd.DataFrame({"sex": [], "race": [], "skill": []})
    assert infer("require impact_ratio(g) >= 0.9 for g in sex", empty).exit_status == 3


def many_groups(size, groups, seed=0):
    rng = np.random.default_rng(seed)
    group = rng.permutation(size) % groups
    x = (0.7 * rng.random(size) + 0.3 * group / groups).round(3)
    return pd.DataFrame({"g0": group, "x": x, "w": rng.integers(1, 3, size)})


NEAR_X = "1: x -> score ^2\n1: !x -> !score ^2\n"


@pytest.mark.parametrize("weight", ["", 'data "" weight w\n'])
@pytest.mark.parametrize(
    "claim",
    [
        "impact_ratio(g) >= 0.8",
        "rate(decision given g) - min(rate(decision given h) for h in g0) <= 0.15",
        "mean(score given g) / max(mean(score given h) for h in g0) >= 0.9",
    ],
)
def test_one_unknown_for_the_best_group_costs_what_all_the_pairs_do(claim, weight, monkeypatch):
    rows = many_groups(480, 12)
    policy = fairlogic.parse(f"{weight}{NEAR_X}require {claim} for g in g0")
    shared = policy.infer(rows)
    monkeypatch.setattr("fairlogic.constraints.linear_forms._MOST_PAIRED", 100)
    paired = policy.infer(rows)
    assert (shared.verdict, paired.verdict) == ("pass", "pass")
    assert shared.objective == pytest.approx(paired.objective, rel=0.05 if "score" not in claim else 1e-3)


def test_the_best_of_many_groups_cannot_be_asked_to_be_high():
    policy = fairlogic.parse(f"{NEAR_X}require max(rate(decision given h) for h in g0) >= 0.99")
    assert "unconnected" in refusal(lambda: policy.infer(many_groups(480, 12)))


def test_many_groups_cost_little_more_than_the_cheapest_changes_for_each():
    rows = many_groups(20_000, 200)
    result = fairlogic.parse(f"{NEAR_X}require rate(decision given g) >= 0.6 for g in g0").infer(rows)
    nearest = rows.sort_values("x", ascending=False).groupby("g0").head(60).x
    assert result.frame.groupby("g0").decision.mean().min() >= 0.6
    assert result.objective == pytest.approx(((0.5 - nearest).clip(0) ** 2).sum(), rel=0.01)
