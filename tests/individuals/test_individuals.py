from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import check, people, refusal, requirement, value
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairlogic
from fairlogic.data.domains import Domain, Range
from fairlogic.data.inputs import InputSpace
from fairlogic.individuals.prober import Prober, SearchLimits
from fairlogic.individuals.questions import Alternatives, Change, Question
from fairlogic.individuals.regions import regions
from fairlogic.individuals.searching import METHODS
from fairlogic.language import syntax as sx
from fairlogic.language.printer import show

ROWS = people(600)
SMALL = 'model "" inputs a, b, s\nsensitive s\nassume a in 0..9\nassume b in 0..7\nassume s in 0..2\n'
GRID = pd.DataFrame(product(range(10), range(8), range(3)), columns=list("abs"))
LARGE = (
    'model "" inputs skill, age, race, sex\nsensitive sex\nassume age in 25..60\nassume skill in 0.0..1.0\n'
)
ANY_CHANGE = Change(sx.DependsOn((sx.Column("s"),)))


def table_model(seed):
    """Any function of the small domain, and for each input whether `s` alone can change it."""
    table = np.random.default_rng(seed).random((10, 8, 3)) < 0.1
    return lambda frame: table[frame.a, frame.b, frame.s].astype(int), table.any(axis=2) & ~table.all(axis=2)


def logistic(frame):
    steps = (
        8 * (frame.skill - 0.6) + 0.8 * (frame.sex == "M") + (frame.age - 40) / 30 - 0.5 * (frame.race == "z")
    )
    return 1 / (1 + np.exp(-steps))


def flips(frame, model=logistic):
    return (model(frame.assign(sex="F")) >= 0.5) != (model(frame.assign(sex="M")) >= 0.5)


@pytest.mark.parametrize("seed", range(4))
def test_rates_on_a_small_domain_equal_enumeration(seed):
    (model, depends), rows = table_model(seed), GRID.sample(50, random_state=seed)
    assert value("rate(depends_on(s))", rows, SMALL, model=model) == depends[rows.a, rows.b].mean()
    found = requirement(f"{SMALL}require rate(depends_on(s)) <= 1 over inputs", rows, model=model)
    assert (Fraction(found["results"][0]["exact"]), found["basis"]) == (
        Fraction(int(depends.sum()), 80),
        "enumerated",
    )
    searched = fairlogic.parse(SMALL).search(rows, model).to_dict()
    assert (searched["found"], searched["baseline"]["value"]) == (depends.sum(), depends.mean())
    assert searched["rate"]["value"] == depends[rows.a, rows.b].mean()


def test_a_tolerance_several_attributes_and_a_decision_of_ones_own():
    moves = abs(logistic(ROWS.assign(sex="F")) - logistic(ROWS.assign(sex="M")))
    assert value("rate(depends_on(sex, by 0.15))", ROWS, LARGE, model=logistic) == (moves > 0.15).mean()
    answers = [logistic(ROWS.assign(sex=s, race=r)) >= 0.5 for s, r in product("FM", "xyz")]
    either = np.any(answers, axis=0) & ~np.all(answers, axis=0)
    assert value("rate(depends_on(sex, race))", ROWS, LARGE, model=logistic) == either.mean()
    stricter = flips(ROWS, lambda frame: logistic(frame) - 0.3).mean()
    assert (
        value("rate(depends_on(sex))", ROWS, f"{LARGE}let decision = score >= 0.8", model=logistic)
        == stricter
    )


def test_assume_binds_the_other_input_too_and_a_missing_value_is_unknown():
    rows = pd.DataFrame({"sex": ["F", "F", "M", None], "pregnant": [1, 0, 0, 0]})
    line = 'assume sex == "M" -> pregnant == 0\nrequire rate(depends_on(sex)) <= 1'
    found = requirement(line, rows, model=lambda frame: (frame.sex == "M").astype(int))
    assert (found["results"][0]["exact"], found["missing"]) == ("2/3", 1)


def test_a_real_attribute_can_fail_a_line_but_a_grid_cannot_pass_one():
    line = 'model "" inputs skill, age\nrequire rate(depends_on(skill)) <= 1%'
    assert requirement(line, ROWS, model=lambda frame: frame.skill)["verdict"] == "fail"
    narrow = requirement(line, ROWS, model=lambda frame: frame.skill.between(0.50001, 0.50002))
    assert (narrow["verdict"], "were tried" in narrow["reason"]) == ("inconclusive", True)


def test_a_rule_model_is_asked_too():
    rules = '1: skill > 0.7 -> score ^2\n1: sex == "M" & age > 50 -> score ^2\n0.5: !score ^2'
    assert value("rate(depends_on(sex))", ROWS, rules) == ((ROWS.skill <= 0.7) & (ROWS.age > 50)).mean()
    assert "`depends_on`" in refusal(
        lambda: fairlogic.parse(f"{rules}\nrequire !depends_on(sex)").infer(ROWS)
    )


@pytest.mark.long
def test_estimates_cover_the_true_rate_and_pass_only_on_their_interval():
    def model(frame):
        return frame.skill + 0.1 * (frame.sex == "M") > 0.6

    line = 'model "" inputs skill, sex\nassume skill in 0.0..1.0\n'
    line += "require rate(depends_on(sex)) <= 10% over inputs"
    found = [requirement(line, ROWS, model=model, seed=seed) for seed in range(20)]
    assert sum(one["results"][0]["low"] <= 0.1 <= one["results"][0]["high"] for one in found) >= 17
    assert sum(one["verdict"] == "inconclusive" for one in found) >= 17


def test_a_claim_about_every_input_passes_only_by_proof():
    def model(frame):
        return (frame.a > 4) & (frame.s == 2)

    assert (
        check(f"{SMALL}require a <= 4 -> !depends_on(s) over inputs", GRID, model=model)["verdict"] == "pass"
    )
    broken = requirement(f"{SMALL}require a <= 5 -> !depends_on(s) over inputs", GRID, model=model)
    assert (broken["verdict"], broken["counterexample"]["input"].count("a == 5")) == ("fail", 1)
    unstated = requirement("require a <= 4 -> !depends_on(s) over inputs", GRID, model=model)
    assert (unstated["verdict"], "`assume`" in unstated["results"][0]["reason"]) == ("inconclusive", True)
    for bound, verdict in ((0.1, "inconclusive"), (0.5, "fail")):
        line = f"{LARGE}require skill < {bound} -> !depends_on(sex) over inputs"
        assert check(line, ROWS, model=logistic)["verdict"] == verdict


@pytest.mark.sampled(2)
@pytest.mark.parametrize("gives", ["scores", "labels"])
@pytest.mark.parametrize("method", METHODS)
def test_every_find_is_true_distinct_and_in_the_domain(method, gives):
    sent = []

    def model(frame):
        sent.append(len(frame))
        return logistic(frame) if gives == "scores" else logistic(frame) >= 0.5

    policy = fairlogic.parse(f'{LARGE}assume race == "y" -> age < 40')
    result = policy.search(ROWS, model, method=method, queries=8000)
    finds, found = result.frame, result.to_dict()
    assert len(finds) == found["found"] > 40
    assert flips(finds).all() and (finds.sex != finds.sex_other).all()
    assert not finds.duplicated(["skill", "age", "race"]).any()
    assert (
        finds.age.between(25, 60) & finds.skill.between(0, 1) & ((finds.race != "y") | (finds.age < 40))
    ).all()
    assert found["queries"] <= 8000
    # The real rows are also asked a few more times, to see that the model is steady.
    assert sum(sent) == found["queries"] + found["other_queries"] == found["rows_sent"]
    assert found["rate"]["value"] == flips(ROWS).mean()


@pytest.mark.long
def test_the_frontier_beats_random_search_and_its_rules_hold_the_cases():
    rows, policy = people(4000), fairlogic.parse(LARGE)
    ours, random = (
        policy.search(rows, logistic, method=name, queries=20_000) for name in ("frontier", "random")
    )
    assert ours.to_dict()["found"] > 3 * random.to_dict()["found"]
    inside = check(f"{LARGE}{ours}report rate(depends_on(sex) given region1)", rows, model=logistic)
    assert inside["reports"][-1]["results"][0]["value"] > 2 * flips(rows).mean()


def test_a_search_stops_at_its_finds_and_keeps_them_when_interrupted():
    assert len(fairlogic.parse(LARGE).search(ROWS, logistic, finds=77).frame) == 77
    calls = iter(range(10**6))

    def interrupted(frame):
        if next(calls) == 30:
            raise KeyboardInterrupt
        return logistic(frame)

    result = fairlogic.parse(LARGE).search(ROWS, interrupted, seconds=1000)
    assert result.to_dict()["interrupted"] and len(result.frame) and flips(result.frame).all()


def test_the_command_searches_a_pipeline_on_text_categories(files, cli):
    import skops.io

    steps = make_column_transformer((OneHotEncoder(), ["sex", "race"]), remainder="passthrough")
    inputs = ["sex", "race", "skill"]
    model = make_pipeline(steps, LogisticRegression()).fit(ROWS[inputs], ROWS.hired)
    policy = 'data "d.csv"\nmodel "m.skops"\nsensitive sex, race'
    files({"m.skops": skops.io.dumps(model), "d.csv": ROWS.to_csv(index=False), "p.fl": policy})
    run = cli("search", "p.fl", "--queries", 2000, "--out", "finds.csv", "--json")
    finds = pd.read_csv("finds.csv")
    assert (run.status, list(finds), len(finds)) == (
        0,
        [*inputs, "sex_other", "race_other"],
        run.json["found"],
    )
    other = finds.assign(sex=finds.sex_other, race=finds.race_other)
    assert len(finds) and (model.predict(finds[inputs]) != model.predict(other[inputs])).all()
    assert "real rows" in cli("search", "p.fl", "--attribute", "sex", "--by", 0.01, "--queries", 2000).out


def test_bad_input_is_explained():
    rng, policy = np.random.default_rng(0), fairlogic.parse(LARGE)

    def noisy(frame):
        return (logistic(frame) >= 0.5) ^ (rng.random(len(frame)) < 0.01)

    assert "different answers" in refusal(lambda: policy.search(ROWS, noisy))
    assert "different answers" in refusal(lambda: value("rate(depends_on(sex))", ROWS, model=noisy))
    for assumption in ("age > 70", "age + skill < 3"):
        empty = fairlogic.parse(f"{LARGE}assume {assumption}")
        assert "possible" in refusal(lambda empty=empty: empty.search(ROWS, logistic))
    blind = (
        fairlogic.parse('model "" inputs skill\nsensitive sex')
        .search(ROWS, lambda frame: frame.skill)
        .to_dict()
    )
    assert (blind["found"], "proxies" in blind["warnings"][0]["hint"]) == (0, True)
    assert "needs a model" in refusal(lambda: check("let decision = hired\nrequire !depends_on(sex)", ROWS))


def test_a_model_that_starts_to_vary_has_all_its_finds_asked_again():
    space = InputSpace(
        Domain({"x": Range(0, 10**6, True), "s": Range(0, 1, True)}, ()), pl.DataFrame({"x": [0], "s": [0]})
    )
    is_broken = []

    def ask(frame, _):
        return (frame["s"] * (frame["x"] % 200 > 0 if is_broken else 1)).cast(pl.Float64).to_numpy()

    prober = Prober(
        Question(ask, space, ("s",), Alternatives(np.array([[0.0], [1.0]]), None), ANY_CHANGE),
        SearchLimits(),
        np.random.default_rng(0),
    )
    for start in (0, 1000, 2000):
        prober.probe(
            np.column_stack([np.arange(start, start + 1000.0), np.zeros(1000)]),
            prober.some_alternatives(1000, 2),
        )
        if start == 2000:
            assert prober.verifications == 2 * (1000 + 20)
            is_broken.append(True)
        prober.verify()
    assert (prober.pairs_found.count, prober.unconfirmed) == (2985, 15)


def test_a_model_that_is_random_in_a_corner_is_refused():
    space = InputSpace(
        Domain({"x": Range(0, 10**6, True), "s": Range(0, 1, True)}, ()), pl.DataFrame({"x": [0], "s": [0]})
    )
    rng = np.random.default_rng(0)

    def ask(frame, _):
        return np.where(frame["x"] < 30, rng.integers(2, size=len(frame)), frame["s"]).astype(float)

    question = Question(ask, space, ("s",), Alternatives(np.array([[0.0], [1.0]]), None), ANY_CHANGE)
    prober = Prober(question, SearchLimits(), rng)

    def search():
        prober.probe(np.column_stack([np.arange(4000.0), np.zeros(4000)]), prober.some_alternatives(4000, 2))
        prober.verify()

    assert "different answers" in refusal(search)


@pytest.mark.parametrize("flag", ["column_offset", "direction_offset", "gradient_step"])
def test_a_setting_out_of_range_is_named(flag):
    policy = fairlogic.parse("sensitive sex")
    value = -1 if flag == "gradient_step" else 1e308
    message = refusal(lambda: policy.search(ROWS, lambda rows: rows.sex == rows.sex[0], **{flag: value}))
    assert f"--{flag.replace('_', '-')} is a" in message


def test_a_region_has_no_test_that_its_others_imply():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame({"x": rng.random(500).round(3)})
        is_case = rows.x.between(0.4, 0.6).to_numpy()
        found = regions(pl.from_pandas(rows), is_case, rng)
        assert found
        for region in found:
            assert all(show(region.formula).count(sign) <= 1 for sign in ("<", ">"))
