"""Every verdict is compared with the real model's `predict`."""

import re
from dataclasses import replace
from itertools import product

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from helpers import check, people, refusal, requirement, value
from sklearn import ensemble, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import fairlogic
from fairlogic.evaluation.proof_models import proof_obligations
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request
from fairlogic.proofs.checker import Checker, Rejected

HEADER = "sensitive s\nassume a in -3..8\nassume b in 0..6\n"
GRID = pd.DataFrame(product(range(-3, 9), [*range(7), np.nan], "pqrt", "xyz"), columns=list("abcs"))
LIGHT = {"n_estimators": 6, "num_leaves": 6, "min_child_samples": 3, "min_data_per_group": 3, "verbose": -1}


def encoded(model, numbers="passthrough", encoder=preprocessing.OneHotEncoder, sparse=0):
    steps = make_column_transformer((encoder(), ["c", "s"]), (numbers, ["b", "a"]), sparse_threshold=sparse)
    return make_pipeline(steps, model)


def filled(scaler):
    return make_pipeline(SimpleImputer(add_indicator=True), scaler)


MODELS = {
    "tree": lambda: encoded(DecisionTreeClassifier(max_depth=5)),
    "forest": lambda: encoded(
        ensemble.RandomForestClassifier(5, max_depth=4), preprocessing.StandardScaler()
    ),
    "forest with ties": lambda: encoded(ensemble.RandomForestClassifier(2, max_depth=30)),
    "extra trees": lambda: encoded(
        ensemble.ExtraTreesClassifier(5, max_depth=4), encoder=preprocessing.OrdinalEncoder
    ),
    "boosting": lambda: encoded(
        ensemble.GradientBoostingClassifier(n_estimators=8), filled(preprocessing.MinMaxScaler())
    ),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(max_iter=6, max_depth=3, min_samples_leaf=3),
    "xgboost": lambda: xgboost.XGBClassifier(
        n_estimators=6, max_depth=3, enable_categorical=True, max_cat_to_onehot=1
    ),
    "xgboost, sparse": lambda: encoded(xgboost.XGBClassifier(n_estimators=6, max_depth=3), sparse=1),
    "lightgbm": lambda: lightgbm.LGBMClassifier(**LIGHT),
    "lightgbm, zeros": lambda: encoded(lightgbm.LGBMClassifier(zero_as_missing=True, **LIGHT)),
}


def fitted(name, seed):
    rng = np.random.default_rng(seed)
    grid = GRID.astype({"c": "category", "s": "category"})
    rows = grid.sample(250, random_state=seed)
    lean = (
        rows.a / 3 - rows.b.fillna(5) / 3 + (rows.c == "q") + (rows.s == "x") * (rows.a > 2) + (rows.a == 0)
    )
    model = MODELS[name]()
    model.set_params(**{key: seed for key in model.get_params() if key.endswith("random_state")})
    model.fit(rows, (lean + rng.normal(size=len(rows)) > 0.3).astype(int))
    answers = model.predict(grid).reshape(-1, 3)
    return (
        model,
        grid,
        grid.assign(flips=np.repeat(answers.min(axis=1) != answers.max(axis=1), 3), given=answers.ravel()),
    )


def random_region(rng):
    low, most = rng.integers(-3, 9), rng.integers(7)
    tests = [f"{low} <= a <= {low + rng.integers(3)}", f"b <= {most}", f'c == "{rng.choice(list("pqrt"))}"']
    tests += ['s != "y"', f'(b > {most} | c in {{"p", "t"}})', "missing(b)"]
    return " & ".join(test for test in tests if rng.random() < (0.8 if test in tests[:3] else 0.15)) or "true"


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", MODELS)
def test_the_oracle_equals_enumeration(name, seed):
    (model, grid, truth), rng = fitted(name, seed), np.random.default_rng(seed)
    regions = [random_region(rng) for _ in range(10)]
    heads = {"!depends_on(s)": "flips", "decision": "given == 0"}
    claims = [(region, head) for region in regions for head in heads]
    lines = "".join(f"require {region} -> {head} over inputs\n" for region, head in claims)
    for found, (region, head) in zip(
        check(HEADER + lines, grid, model=model)["requirements"], claims, strict=True
    ):
        is_broken = value(f"count({region} & {heads[head].replace('given', '`given`')})", truth) > 0
        assert (found["verdict"], found["basis"]) == (
            ("fail", "refuted") if is_broken else ("pass", "proved")
        )


@pytest.mark.parametrize("method", ["cover", "complete"])
@pytest.mark.parametrize("name", MODELS)
def test_conditions_cover_what_they_say_and_no_case(name, method):
    model, grid, truth = fitted(name, 2)
    found = fairlogic.parse(HEADER).verify(grid, model, top=4, max_length=4, method=method).to_dict()
    assert (found["ceiling"], found["warnings"]) == (pytest.approx(1 - truth.flips.mean()), [])
    assert found["coverage"] > 0.3
    for condition in found["conditions"]:
        assert value(f"count({condition['formula']} & flips)", truth) == 0
        assert value(f"count({condition['formula']})", truth) / len(truth) == pytest.approx(
            condition["coverage"]
        )
        assert condition["formula"].count("&") < 4


@pytest.mark.parametrize("name", ["forest", "boosting", "xgboost, sparse", "lightgbm, zeros"])
def test_no_flip_beside_a_threshold_when_numbers_may_be_any_reals(name):
    (model, grid, _), rng = fitted(name, 3), np.random.default_rng(0)
    conditions = fairlogic.parse("sensitive s").verify(grid, model, top=5).to_dict()["conditions"]
    edges = np.arange(-8, 20) / 2
    near = np.concatenate(
        [edges + step for step in (0, 1e-9, -1e-9, 1e-7, -1e-7, 1e-6, -1e-6, 0.2)] + [[1e9, -1e9]]
    )
    dense = grid.sample(20_000, replace=True).assign(
        a=rng.choice(near, 20_000), b=rng.choice([*near, np.nan], 20_000)
    )
    answers = np.array([model.predict(dense.assign(s=other)) for other in "xyz"])
    union = " | ".join(f"({condition['formula']})" for condition in conditions)
    assert (
        value(f"rate(flips given {union})", dense.assign(flips=answers.min(axis=0) != answers.max(axis=0)))
        == 0
    )


def test_a_stump_is_cut_where_float32_cuts_it():
    rows = pd.DataFrame({"x": [0.0, 1.0]})
    model = DecisionTreeClassifier().fit(rows, [0, 1])
    for bound, verdict in ((0.50000001, "pass"), (0.5000001, "fail")):
        assert (
            check(f"require x <= {bound} -> !decision over inputs", rows, model=model)["verdict"] == verdict
        )


def test_the_papers_worked_example():
    rows = pd.DataFrame(product(range(10), range(10), (0, 1)), columns=["x1", "x2", "s"])
    policy = """sensitive s
assume x1 in 0..9 & x2 in 0..9
1: !score ^2
2: s == 1 & 1 < x1 <= 5 & 3 < x2 <= 8 -> score ^2
2: s == 1 & 4 < x1 <= 7 & 2 < x2 <= 6 -> score ^2"""
    found = fairlogic.parse(policy).verify(rows, method="complete").to_dict()
    expected = {"x1 <= 1", "x2 >= 9", "x1 >= 8", "x2 <= 2", "x1 >= 6 & x2 >= 7", "x1 <= 4 & x2 <= 3"}
    assert {condition["formula"] for condition in found["conditions"]} == expected
    assert (found["complete"], found["d"], found["d_tilde"]) == (True, 0.29, pytest.approx(0.29))


@pytest.mark.parametrize("seed", range(6))
def test_rule_models_equal_enumeration(seed):
    rng = np.random.default_rng(seed)
    bodies = [random_region(rng) for _ in range(4)] + ['s == "x" & a > 2', 's == "z" & b < 3', "a > -9"]
    heads = ["score", "!score", "score = 0.7", "score <= 0.25"]
    rules = "".join(
        f"{rng.integers(1, 4) / 10}: {body} -> {rng.choice(heads)}{' ^2' * (seed > 1)}\n" for body in bodies
    )
    answers = fairlogic.parse(rules).predict(GRID).frame.decision.to_numpy().reshape(-1, 3)
    truth = GRID.assign(flips=np.repeat(answers.min(axis=1) != answers.max(axis=1), 3))
    for region in [random_region(rng) for _ in range(6)]:
        found = requirement(f"{HEADER}{rules}require {region} -> !depends_on(s) over inputs", GRID)
        assert found["basis"] == ("refuted" if value(f"count({region} & flips)", truth) else "proved")


def test_assumptions_that_tie_columns_a_cut_of_the_score_and_a_real_attribute():
    rows = people(500).assign(sex=lambda d: (d.sex == "M").astype(int))[["sex", "age", "skill"]]
    model = DecisionTreeClassifier().fit(rows, (rows.sex == 1) & (rows.age > 50) | (rows.skill > 0.9))
    line = "require !depends_on(sex) over inputs"
    assert requirement(line, rows, model=model)["verdict"] == "fail"
    assert requirement(f"assume sex == 1 -> age < 40\n{line}", rows, model=model)["basis"] == "proved"
    assert requirement(f"let decision = score > 0.2\n{line}", rows, model=model)["basis"] == "refuted"
    exact = requirement("require rate(depends_on(skill) given sex == 1 & age > 50) <= 1", rows, model=model)
    assert exact["verdict"] == "pass"


def test_hard_voting_is_the_majority_of_the_trees():
    model, grid, _ = fitted("forest", 0)
    votes = np.mean([tree.predict(model[0].transform(grid)) for tree in model[1].estimators_], axis=0) > 0.5
    found = fairlogic.parse(HEADER).verify(grid, model, hard_voting=True, top=1).to_dict()
    assert found["ceiling"] == pytest.approx((np.ptp(votes.reshape(-1, 3) * 1, axis=1) == 0).mean())


@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
def test_native_files_and_printed_lines_that_check_accepts(name, files, cli):
    model, grid, _ = fitted(name, 0)
    path = files({"d.csv": grid.to_csv(index=False)}) / ("m.json" if name == "xgboost" else "m.txt")
    getattr(model, "booster_", model).save_model(path)
    policy = f'data "d.csv"\nmodel "{path.name}"\n{HEADER}'
    files({"p.fl": policy})
    run = cli("verify", "p.fl", "--top", 2)
    lines = re.findall(r"^require .*\n", run.out, re.MULTILINE)
    assert (run.status, len(lines), "ceiling" in run.out) == (1, 2, True)
    assert check(policy + "".join(lines))["verdict"] == "pass"


def test_the_checker_rejects_a_tampered_proof_condition_or_model():
    model, grid, _ = fitted("boosting", 0)
    policy = fairlogic.parse(HEADER)
    proved = max(
        policy.verify(grid, model, top=3).conditions, key=lambda found: len(found.proof["trees"][0]["steps"])
    )
    loaded = load_policy(policy._program, Request(grid, model))
    (line,) = fairlogic.parse("require !depends_on(s)")._program.written
    reading, (everywhere,) = proof_obligations(loaded.formula(line.claim), loaded)
    trees, claimed, (tree,) = (
        reading.ensemble,
        replace(everywhere, premise=proved.formula),
        proved.proof["trees"],
    )
    Checker(trees, [claimed]).check(claimed, proved.proof)
    other = replace(trees, value=np.random.default_rng(0).normal(size=len(trees.value)))
    steps = tree["steps"]
    forged = [
        steps[:-1],
        [*steps, 0],
        [0],
        [1],
        [2],
        [3],
        [],
        [-1],
        [10**6],
        [0 if s < 4 else s for s in steps],
    ]
    cases = [(trees, claimed, {"trees": [{**tree, "steps": own}]}) for own in forged]
    cases += [
        (trees, everywhere, proved.proof),
        (other, claimed, proved.proof),
        (trees, claimed, {"trees": []}),
    ]
    for ensemble_, obligation, proof in cases:
        with pytest.raises(Rejected):
            Checker(ensemble_, [obligation]).check(obligation, proof)


def test_what_cannot_be_read_is_refused_by_name():
    rows, policy = people()[["age", "skill", "w"]], fairlogic.parse('model "" favourable 1\nsensitive w')
    models = {
        "LogisticRegression": LogisticRegression().fit(rows, rows.skill > 0.5),
        "PCA": make_pipeline(PCA(), DecisionTreeClassifier()).fit(rows, rows.skill > 0.5),
        "3 classes": DecisionTreeClassifier().fit(rows, rows.w),
    }
    for name, model in models.items():
        message = refusal(lambda model=model: policy.verify(rows, model))
        assert name in message and "search" in message


def test_past_the_size_limit_the_answer_is_undecided_and_never_proved(monkeypatch):
    model, grid, _ = fitted("tree", 0)
    region = fairlogic.parse("sensitive s").verify(grid, model, top=1).to_dict()["conditions"][0]["formula"]
    monkeypatch.setattr("fairlogic.trees.factors.MOST_LEAF_CELLS", 10)
    found = requirement(f"require {region} -> !depends_on(s) over inputs", grid, model=model)
    assert (found["verdict"], "limit" in found["results"][0]["reason"]) == ("inconclusive", True)
