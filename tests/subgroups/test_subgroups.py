from fractions import Fraction
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from helpers import check, people, refusal, requirement, selected, value, values

import fairlogic
from fairlogic.subgroups import searching

HEADER = (
    "data weight w optional a, b, n, text\nsensitive a, b\nsensitive n bins [2, 4, 6]\n"
    'sensitive kind in text terms "terms.txt"\n'
)


@pytest.fixture(params=["cubes", "branch and bound"])
def algorithm(request, monkeypatch, files):
    files({"terms.txt": "red\nsky blue\n"})
    if request.param != "cubes":
        monkeypatch.setattr(searching, "COUNTABLE", 0)


def random_table(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(20, 400)
    rows = pd.DataFrame(
        {
            "a": rng.choice(list("pqrs"), size),
            "b": rng.integers(2, size=size),
            "n": rng.integers(8, size=size).astype(float),
            "text": rng.choice(["Red", "bored", "sky  blue", "red, SKY BLUE", "blue"], size),
            "w": rng.integers(1, 4, size) if seed % 3 == 0 else 1,
            "label": rng.random(size) < 0.6,
            "score": rng.random(size).round(2),
        }
    )
    rows["decision"] = rng.random(size) < 0.3 + 0.3 * (rows.a == "p") * (rows.n > 3)
    for name in ("a", "n") if seed % 2 else ():
        rows.loc[rng.random(size) < 0.1, name] = None
    return rows


def rule_sets(rows, support, depth=4):
    """Every frequent group and its rest, by the definition."""
    subsets = lambda values: [c for k in range(1, len(values)) for c in combinations(values, k)]  # noqa: E731
    bins = rows.n // 2
    present = sorted(bins.dropna().unique())
    ranges = [present[i:j] for i, j in combinations(range(len(present) + 1), 2) if j - i < len(present)]
    menus = [
        [(rows.a.isin(s), rows.a.notna()) for s in subsets(rows.a.dropna().unique())],
        [(rows.b == v, rows.b.notna()) for v in (0, 1)],
        [(bins.isin(r), bins.notna()) for r in ranges],
        [(rows.text.str.contains(t, case=False), rows.b.notna()) for t in (r"\bred\b", r"sky\s+blue")],
    ]
    weights = rows.w.to_numpy()
    for choice in product(*([None, *map(np.array, menu)] for menu in menus)):
        if 0 < len(rules := [rule for rule in choice if rule is not None]) <= depth:
            holds = np.all([meets for meets, _ in rules], axis=0)
            rest = np.any([is_known & ~meets for meets, is_known in rules], axis=0)
            if min(weights @ holds, weights @ rest) >= support * int(weights.sum()):
                yield holds, rest


def gap(rows, column, given=True):
    values, weights = rows[column].to_numpy(float), (rows.w * given).to_numpy()

    def measure(inside, outside):
        with np.errstate(invalid="ignore"):
            own, other = ((weights * values) @ side / (weights @ side) for side in (inside, outside))
        return own - other

    return measure


MEASURES = {
    "parity_gap(g)": lambda rows: gap(rows, "decision"),
    "equal_opportunity_gap(g)": lambda rows: gap(rows, "decision", rows.label),
    "risk_difference(g)": lambda rows: gap(rows, "score"),
    "equalized_odds_gap(g)": lambda rows: (
        lambda *sides: np.max(
            [abs(gap(rows, "decision", given)(*sides)) for given in (rows.label, ~rows.label)]
        )
    ),
}


@pytest.mark.sampled(2)
@pytest.mark.parametrize("seed", range(12))
def test_mining_equals_brute_force(seed, algorithm):
    rows, measure, depth = random_table(seed), list(MEASURES)[seed % 4], [4, 2, 4][seed % 3]
    found = fairlogic.parse(HEADER).mine(rows, support=0.1, depth=depth, measure=measure).to_dict()
    brute = MEASURES[measure](rows)
    best = np.nanmax([abs(brute(*sides)) for sides in rule_sets(rows, Fraction(1, 10), depth)])
    assert found["optimal"]
    assert abs(found["groups"][0]["value"]) == pytest.approx(best)
    for group in found["groups"]:
        pasted = f"{HEADER}let g = {group['group']}"
        assert value("count(g)", rows.assign(w=1), pasted) == group["group_rows"]
        assert value(measure, rows, pasted) == group["value"]


@pytest.mark.sampled(4)
@pytest.mark.parametrize("seed", range(6))
def test_a_line_fails_exactly_when_some_subgroup_breaks_it(seed, algorithm):
    rows = random_table(seed)
    worst = max(abs(gap(rows, "decision")(*sides)) for sides in rule_sets(rows, Fraction(1, 10)))
    for bound, verdict in ((worst - 1e-7, "fail"), (worst + 1e-7, "pass")):
        line = f"{HEADER}require abs(parity_gap(g)) <= {bound:.9f} for g in subgroups(10%)"
        assert requirement(line, rows)["verdict"] == verdict


@pytest.mark.parametrize("seed", range(3))
def test_the_impact_ratio_is_against_the_best_subgroup(seed, algorithm):
    rows = random_table(seed)
    rates = [np.average(rows.decision[g], weights=rows.w[g]) for g, _ in rule_sets(rows, Fraction(1, 5))]
    found = requirement(f"{HEADER}require impact_ratio(g) >= 0.99 for g in subgroups(20%)", rows)
    assert found["results"][0]["value"] == pytest.approx(min(rates) / max(rates))


def test_a_bound_that_is_met_exactly_passes(algorithm):
    rows, line = selected(A=(7, 10), B=(4, 10)), "sensitive group\nrequire abs(parity_gap(g)) {} 0.3"
    for sign, verdict in (("<=", "pass"), ("<", "fail")):
        assert requirement(line.format(sign) + " for g in subgroups(5%)", rows)["verdict"] == verdict


def test_a_subgroup_whose_measure_is_undefined_keeps_the_line_from_passing(algorithm):
    rows = selected(A=(5, 10), B=(5, 10), C=(5, 10)).assign(label=lambda d: d.group != "C")
    line = "sensitive group\nrequire abs(equal_opportunity_gap(g)) <= 0.5 for g in subgroups(5%)"
    assert requirement(line, rows)["verdict"] == "inconclusive"
    assert requirement(f"{line} if count(g & label) > 0 & count(!g & label) > 0", rows)["verdict"] == "pass"


@pytest.mark.parametrize(("bound", "verdict"), [(0.6, "pass"), (0.32, "inconclusive"), (0.1, "fail")])
def test_a_line_judged_on_intervals(bound, verdict, algorithm):
    line = f"sensitive group\nrequire abs(parity_gap(g)) <= {bound} for g in subgroups(5%) at 95%"
    assert requirement(line, selected(A=(200, 400), B=(200, 400), C=(80, 400)))["verdict"] == verdict


def test_the_top_list_has_no_near_duplicates(algorithm):
    rows = people(2000).assign(decision=lambda d: d.hired)
    groups = fairlogic.parse("sensitive sex, race\nsensitive age bins 8").mine(rows).to_dict()["groups"]
    assert len(groups) == 10
    pairs = combinations([group["group"] for group in groups], 2)
    assert (
        max(values([f"rate(({one}) & ({other}) given ({one}) | ({other}))" for one, other in pairs], rows))
        <= 0.5
    )


@pytest.mark.long
def test_noise_is_seldom_reported_as_discrimination():
    policy, rng = fairlogic.parse("sensitive sex, race\nsensitive age bins 6"), np.random.default_rng(0)
    runs = [policy.mine(people(600).assign(decision=rng.random(600) < 0.4)).to_dict() for _ in range(40)]
    assert np.mean([abs(run["groups"][0]["value"]) for run in runs]) > 0.12
    assert sum(any(group["significant"] for group in run["groups"]) for run in runs) <= 2


def test_the_papers_worked_example():
    rows = selected(A=(283, 1000), B=(91, 1000)).rename(columns={"decision": "x"})
    line = 'model "" inputs x\nsensitive group, x\nreport parity_gap(g) for g in {group == "A"} over samples'
    (result,) = check(line, rows, model=lambda frame: frame.x)["reports"][0]["results"]
    assert (result["value"], round(result["margin"], 3)) == (0.192, 0.046)


def test_samples_are_perturbed_rows_asked_in_few_calls_until_the_margin_is_met():
    rows, calls = people(300), []

    def model(frame):
        calls.append(frame)
        return (frame.skill + frame.w / 100 > 0.5).astype(int)

    policy = fairlogic.parse('model "" inputs skill, w, sex\nsensitive sex, race')
    found = policy.mine(rows, model, over="samples", support=0.1).to_dict()
    assert all(group["margin"] <= 0.05 and group["rows"] >= 1000 for group in found["groups"])
    assert len(calls) <= 12
    perturbed = next(call for call in calls if not call.skill.isin(rows.skill).all())
    steps = abs(perturbed.skill - rows.skill) / 0.01 + abs(perturbed.w - rows.w)
    assert set(steps.round(6)) == {0, 1}
    assert (perturbed.sex == rows.sex).all()


def test_infer_enforces_a_subgroups_line():
    rows, line = people(600), "require abs(parity_gap(g)) <= 0.1 for g in subgroups(10%)"
    header = "sensitive sex, race\nsensitive age bins 3\n"
    policy = fairlogic.parse(f"{header}1: skill -> score ^2\n1: !skill -> !score ^2\n{line}")
    assert policy.check(rows).verdict == "fail"
    assert check(header + line, policy.infer(rows).frame)["verdict"] == "pass"


@pytest.mark.long
def test_a_subgroups_line_steers_the_learner():
    rows = people(1500).assign(
        hired=lambda d: d.skill > 0.55, effort=lambda d: d.skill - 0.2 * (d.sex == "M")
    )
    header = "sensitive sex, race\nlet label = hired\nlearn score from skill, effort\n"
    line = "require abs(parity_gap(g)) <= 0.2 for g in subgroups(10%)\n"
    free, steered = (
        str(fairlogic.parse(text).learn(rows, method="greedy", max_rules=4, group_aware=True))
        for text in (header, header + line)
    )
    assert check(free + line, rows)["verdict"] == "fail"
    assert check(steered, rows)["verdict"] == "pass"
    assert value("rate(decision == label)", rows, steered) > 0.7


def test_the_command_prints_definitions_and_plots(files, cli):
    text = 'data "d.csv"\nsensitive sex, race\nlet decision = hired\n'
    files({"d.csv": people().to_csv(index=False), "p.fl": text})
    run = cli("mine", "p.fl", "--top", 2, "--support", "10%", "--plot", "g.svg")
    definitions = "".join(f"{line}\n" for line in run.out.splitlines() if line.startswith("let "))
    first = cli("mine", "p.fl", "--support", "0.1", "--json").json["groups"][0]
    assert (run.status, definitions.count("\n")) == (0, 2)
    assert value("parity_gap(subgroup1)", None, text + definitions) == first["value"]
    assert "<svg" in (files({}) / "g.svg").read_text()


def test_bad_input_gets_a_quick_answer():
    rows = people(3000).assign(name=lambda d: d.index.astype(str) + "x", decision=lambda d: d.hired)
    assert "3,000 values" in refusal(lambda: fairlogic.parse("sensitive name").mine(rows))
    assert "sensitive" in refusal(lambda: fairlogic.parse("").mine(rows))
    assert "0.05 or 5%" in refusal(lambda: fairlogic.parse("sensitive sex").mine(rows, support=5))
    assert "on both sides" in str(fairlogic.parse("sensitive sex").mine(rows, support=0.6))
    line = "sensitive sex\nrequire abs(parity_gap(g)) <= 1 for g in subgroups(60%)"
    assert requirement(line, rows)["verdict"] == "inconclusive"


def test_a_search_that_is_cut_short_says_so_and_never_passes():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.random((2000, 12)), columns=list("abcdefghijkl"))
    rows["decision"] = rng.random(2000) < 0.5
    header = "".join(f"sensitive {name} bins 10\n" for name in "abcdefghijkl")
    assert not fairlogic.parse(header).mine(rows, depth=12, seconds=0.1).to_dict()["optimal"]
    line = f"{header}require abs(parity_gap(g)) <= 0.33 for g in subgroups(5%)"
    assert requirement(line, rows, seconds=0.1)["verdict"] == "inconclusive"
