"""Every verdict is compared with the real model's `predict`."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import check, people, refusal, requirement, value, values
from sampling import sample_of, without_effects
from sklearn import ensemble, preprocessing, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from small_models import (
    GRID,
    HEADER,
    KINDS,
    LINEAR,
    MODELS,
    NETWORKS,
    ONE,
    RANGES,
    WRAPPED,
    calibrated,
    fitted,
    forest,
    with_answers,
    xgb,
)

import fairlogic
from fairlogic.evaluation.proving.reading import read_for_claim
from fairlogic.evaluation.proving.table import system_for
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request
from fairlogic.proofs.split_trees import Rejected
from fairlogic.provers.trees.oracle import Oracle


def random_region(rng):
    low, most = rng.integers(-3, 9), rng.integers(7)
    tests = [f"{low} <= a <= {low + rng.integers(3)}", f"b <= {most}", f'c == "{rng.choice(list("pqrt"))}"']
    tests += ['s != "y"', f'(b > {most} | c in {{"p", "t"}})', "missing(b)"]
    return " & ".join(test for test in tests if rng.random() < (0.8 if test in tests[:3] else 0.15)) or "true"


def true_verdicts(claims, truth):
    """An input for which a region is unknown keeps its claim from being proved."""
    broken = values([f"count({region} & {is_broken})" for region, is_broken in claims], truth)
    unknown = values([f"count(missing({region}) & {is_broken})" for region, is_broken in claims], truth)
    return [
        ("fail", "refuted") if breaks else ("inconclusive", "searched") if may_break else ("pass", "proved")
        for breaks, may_break in zip(broken, unknown, strict=True)
    ]


def assert_verdicts_equal_enumeration(header, regions, rows, model, truth):
    heads = {"!depends_on(s)": "flips", "decision": "`given` == 0"}
    claims = list(product(regions, heads))
    lines = "".join(f"require {region} -> {head} over inputs\n" for region, head in claims)
    found = check(ONE + header + lines, rows, model=model)["requirements"]
    assert [(line["verdict"], line["basis"]) for line in found] == true_verdicts(
        [(region, heads[head]) for region, head in claims], truth
    )


@pytest.mark.sampled(4)
@pytest.mark.parametrize(("name", "seed"), [*product(KINDS, [0]), *product(MODELS, [1])])
def test_the_oracle_equals_enumeration(name, seed):
    (model, grid, truth), rng = fitted(name, seed), np.random.default_rng(seed)
    regions = [random_region(rng) for _ in range(7)]
    assert_verdicts_equal_enumeration(HEADER, regions, grid, model, truth)


def with_every_blank(model, grid):
    """The model's own answers for the grid, and for each blank that it takes."""
    for name in "ac":
        blank = grid.assign(**{name: grid[name].where(grid.s.isna())}).drop_duplicates()
        with suppress(ValueError):
            model.predict(blank)
            grid = pd.concat([grid, blank], ignore_index=True)
    return with_answers(model, grid)


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    "name", ["forest", "histogram", "xgboost", "xgboost, sparse", "lightgbm", "one-hot bins", "logistic"]
)
def test_blanks_that_no_row_has_equal_enumeration(name):
    (model, grid, _), rng = fitted(name, 0), np.random.default_rng(1)
    truth = with_every_blank(model, grid)
    assert truth.a.isna().any()
    regions = [random_region(rng) for _ in range(3)]
    regions += ['missing(a) & !missing(b) & b <= 1 & !missing(c) & c == "q"', "!missing(a) & a <= -2"]
    assert_verdicts_equal_enumeration(RANGES + "assume !missing(s)\n", regions, grid.dropna(), model, truth)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("name", ["forest", "xgboost", "logistic", "network"])
@pytest.mark.parametrize("rows_have_blanks", [False, True])
@without_effects
def test_conditions_hold_for_blanks_and_are_proved_again(name, rows_have_blanks):
    model, grid, _ = fitted(name, 2)
    truth = with_every_blank(model, grid)
    rows = grid if rows_have_blanks else grid.dropna()
    verified = fairlogic.parse(ONE + RANGES).verify(rows, model, top=3, effort=0.05)
    assert (verified.coverage > 0.3, verified.warnings) == (True, [])
    for condition in verified.to_dict()["conditions"]:
        formula = condition["formula"].replace("!missing(inputs)", "!missing(a) & !missing(b) & !missing(c)")
        assert true_verdicts([(formula, "flips")], truth) == [("pass", "proved")]
    again = check(ONE + RANGES + verified.text, rows, model=model)["requirements"]
    assert [line["basis"] for line in again] == ["proved"] * len(verified.conditions)


@pytest.mark.parametrize(
    ("name", "method"), [*product(KINDS, ["cover"]), *sample_of(list(product(MODELS, ["complete"])), 3)]
)
@without_effects
def test_conditions_cover_what_they_say_and_no_case(name, method):
    model, grid, truth = fitted(name, 2)
    # With no favourable class there are only boxes, which a network lacks.
    policy = fairlogic.parse(ONE * (name in NETWORKS) + HEADER)
    found = policy.verify(grid, model, top=4, max_length=4, method=method, effort=0.05).to_dict()
    assert (found["ceiling"], found["warnings"]) == (pytest.approx(1 - truth.flips.mean()), [])
    assert found["coverage"] > 0.3
    assert found["uncovered"] == {
        "flipping": truth.flips.sum(),
        "not_flipping": round((found["ceiling"] - found["coverage"]) * len(truth)),
        "unknown": 0,
    }
    formulas = [condition["formula"] for condition in found["conditions"]]
    counts = values(
        [f"count(({formula}) & {test})" for test in ("flips", "true") for formula in formulas], truth
    )
    covered = [condition["coverage"] * len(truth) for condition in found["conditions"]]
    assert counts == pytest.approx([0] * len(formulas) + covered)
    for formula in formulas:
        region = re.sub(r"!\([^()]*score[^()]*\)", "", formula)
        assert len(re.findall("<=|>=|==|!=| in ", region)) <= 4


@pytest.mark.sampled(8)
@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    "name", ["forest", "boosting", "xgboost, sparse", "lightgbm, zeros", *WRAPPED, *LINEAR]
)
@without_effects
def test_no_flip_beside_a_threshold_when_numbers_may_be_any_reals(name):
    (model, grid, _), rng = fitted(name, 3), np.random.default_rng(0)
    conditions = (
        fairlogic.parse("sensitive s").verify(grid, model, top=5, effort=0.05).to_dict()["conditions"]
    )
    edges = np.arange(-8, 20) / 2
    near = np.concatenate(
        [edges + step for step in (0, 1e-9, -1e-9, 1e-7, -1e-7, 1e-6, -1e-6, 0.2)] + [[1e9, -1e9]]
    )
    dense = grid.sample(20_000, replace=True, random_state=0).assign(
        a=rng.choice(near, 20_000), b=rng.choice([*near, np.nan], 20_000)
    )
    if name in ("root", "logistic, logarithm"):
        dense = dense[~(dense.b < 0)]
    dense = dense[dense.b != -1]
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
        line = f"require !missing(x) & x <= {bound} -> !decision over inputs"
        assert check(ONE + line, rows, model=model)["verdict"] == verdict


def test_the_papers_worked_example():
    rows = pd.DataFrame(product(range(10), range(10), (0, 1)), columns=["x1", "x2", "s"])
    policy = """sensitive s
assume x1 in 0..9 & x2 in 0..9 & !missing(inputs)
1: !score ^2
2: s == 1 & 1 < x1 <= 5 & 3 < x2 <= 8 -> score ^2
2: s == 1 & 4 < x1 <= 7 & 2 < x2 <= 6 -> score ^2"""
    found = fairlogic.parse(policy).verify(rows, method="complete").to_dict()
    expected = {"x1 <= 1", "x2 == 9", "x1 >= 8", "x2 <= 2", "x1 >= 6 & x2 >= 7", "x1 <= 4 & x2 <= 3"}
    assert {condition["formula"] for condition in found["conditions"]} == expected
    assert (found["complete"], found["d"], found["d_tilde"]) == (True, 0.29, pytest.approx(0.29))


@pytest.mark.sampled(2)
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
        assert [(found["verdict"], found["basis"])] == true_verdicts([(region, "flips")], truth)


def test_assumptions_that_tie_columns_a_cut_of_the_score_and_a_real_attribute():
    rows = people(500).assign(sex=lambda d: (d.sex == "M").astype(int))[["sex", "age", "skill"]]
    model = DecisionTreeClassifier().fit(rows, (rows.sex == 1) & (rows.age > 50) | (rows.skill > 0.9))
    line = "require !depends_on(sex) over inputs"
    assert requirement(line, rows, model=model)["verdict"] == "fail"
    tied = "assume sex == 1 -> age < 40\nassume !missing(age)\n"
    assert requirement(tied + line, rows, model=model)["basis"] == "proved"
    assert requirement(f"{ONE}let decision = score > 0.2\n{line}", rows, model=model)["basis"] == "refuted"
    exact = requirement("require rate(depends_on(skill) given sex == 1 & age > 50) <= 1", rows, model=model)
    assert exact["verdict"] == "pass"


def test_hard_voting_is_the_majority_of_the_trees():
    model, grid, _ = fitted("forest", 0)
    votes = np.mean([tree.predict(model[0].transform(grid)) for tree in model[1].estimators_], axis=0) > 0.5
    found = fairlogic.parse(HEADER).verify(grid, model, hard_voting=True, top=1).to_dict()
    assert found["ceiling"] == pytest.approx((np.ptp(votes.reshape(-1, 3) * 1, axis=1) == 0).mean())


@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
@without_effects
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
    boxes = policy.verify(grid, model, top=3, method="complete").conditions
    proved = max(boxes, key=lambda found: len(found.proof["trees"][0]["steps"]))
    loaded = load_policy(policy._program, Request(grid, model))
    (line,) = fairlogic.parse("require !depends_on(s)")._program.written
    reading = read_for_claim(loaded.formula(line.claim), loaded)
    everywhere = reading.flip(["s"], reading.cut_at_zero)
    trees, claimed, (tree,) = reading.form, everywhere.within(proved.formula), proved.proof["trees"]
    reading.checker.check(claimed, tree)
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
    cases = [(trees, claimed, {**tree, "steps": own}) for own in forged]
    cases += [(trees, everywhere, tree), (other, claimed, tree), (trees, claimed, {})]
    for ensemble_, obligation, proof in cases:
        with pytest.raises(Rejected):
            system_for(ensemble_).checker(ensemble_).check(obligation, proof)


def test_what_cannot_be_read_is_refused_by_name():
    rows, policy = people()[["age", "skill", "w"]], fairlogic.parse('model "" favourable 1\nsensitive w')
    models = {
        "the kernel rbf": svm.SVC().fit(rows, rows.skill > 0.5),
        "averages LogisticRegression": ensemble.VotingClassifier(
            [("a", forest()), ("b", LogisticRegression())], voting="soft"
        ).fit(rows, rows.skill > 0.5),
        "ensemble=False": calibrated(forest(), "isotonic", ensemble=True).fit(rows, rows.skill > 0.5),
        "FunctionTransformer": make_pipeline(preprocessing.FunctionTransformer(np.sin), forest()).fit(
            rows, rows.skill > 0.5
        ),
        "PCA": make_pipeline(PCA(), DecisionTreeClassifier()).fit(rows, rows.skill > 0.5),
        "3 classes": DecisionTreeClassifier().fit(rows, rows.w),
    }
    for name, model in models.items():
        message = refusal(lambda model=model: policy.verify(rows, model))
        assert name in message and "search" in message


def test_past_the_size_limit_the_answer_is_undecided_and_never_proved(monkeypatch):
    model, grid, _ = fitted("tree", 0)
    region = fairlogic.parse("sensitive s").verify(grid, model, top=1).to_dict()["conditions"][0]["formula"]
    monkeypatch.setattr("fairlogic.provers.trees.factors.MOST_LEAF_CELLS", 10)
    found = requirement(f"require {region} -> !depends_on(s) over inputs", grid, model=model)
    assert (found["verdict"], "limit" in found["results"][0]["reason"]) == ("inconclusive", True)


@pytest.mark.parametrize("name", ["forest", "boosting", "xgboost, sparse", "mixed voting"])
def test_the_complete_method_covers_every_fair_input_of_a_small_model(name):
    model, grid, truth = fitted(name, 1)
    # Given a few rows, it must still cover all the others.
    rows = grid.sample(40, random_state=0)
    found = fairlogic.parse(HEADER).verify(rows, model, method="complete", top=1000).to_dict()
    union = " | ".join(f"({condition['formula']})" for condition in found["conditions"])
    assert found["complete"]
    assert found["d"] == pytest.approx(truth.flips[rows.index].mean()) == found["d_tilde"]
    assert value(f"count(default({union}, false) == flips)", truth) == 0


def test_boxes_that_are_too_many_are_tightened_until_d_is_the_truth(monkeypatch):
    model, grid, truth = fitted("forest with ties", 0)
    prove = Oracle.prove

    def without_the_exact_list(self, box, work, **options):
        return prove(self, box, 0 if options.get("most_boxes", 0) > 1000 else work, **options)

    monkeypatch.setattr(Oracle, "prove", without_the_exact_list)
    found = fairlogic.parse(HEADER).verify(grid, model, method="complete", top=1).to_dict()
    assert (found["complete"], found["d"]) == (False, pytest.approx(truth.flips.mean()))


@pytest.mark.parametrize("name", ["xgboost", "logistic"])
def test_a_seed_gives_one_answer_whatever_the_time_allowed(name):
    model, grid, _ = fitted(name, 0)
    first, second = (
        fairlogic.parse(HEADER).verify(grid, model, top=6, effort=0.1, seconds=own) for own in (None, 900)
    )
    assert str(first) == str(second)


@pytest.mark.parametrize(
    "make", [LogisticRegression, lambda: ensemble.RandomForestClassifier(9, max_depth=6, random_state=0)]
)
def test_longer_conditions_are_grown_or_else_a_reason_is_given(make, monkeypatch):
    rng = np.random.default_rng(0)
    rows = (
        pd.DataFrame(rng.normal(size=(300, 16)).round(1)).add_prefix("x").assign(s=rng.integers(2, size=300))
    )
    model = make().fit(rows, rows.sum(axis=1) + 2 * rows.s > 1.5)
    policy = fairlogic.parse("sensitive s")
    short = policy.verify(rows, model, max_length=1, effort=0.02)
    assert (short.conditions, "raise --max-length" in short.to_dict()["reason"]) == ([], True)
    monkeypatch.setattr("fairlogic.provers.base.USUAL_LENGTH", 1)
    (condition, *_) = policy.verify(rows, model, top=2, effort=0.02).to_dict()["conditions"]
    assert (
        requirement(
            f"sensitive s\nrequire {condition['formula']} -> !depends_on(s) over inputs", rows, model=model
        )["basis"]
        == "proved"
    )


def test_a_tampered_linear_proof_is_rejected():
    rows = pd.DataFrame(product([0, 1, 2], "pq", "xy"), columns=list("acs"))
    model = make_pipeline(
        make_column_transformer((preprocessing.OneHotEncoder(), ["c", "s"]), remainder="passthrough"),
        LogisticRegression(),
    )
    model.fit(rows, rows.a > 0)
    # The sums are whole numbers less a half, and s adds a tenth, so no decision flips.
    model[-1].coef_[:] = [0, 1, 0, 0.1, 1]
    model[-1].intercept_[:] = -3.5
    policy = fairlogic.parse("sensitive s\nassume a in 0..5000")
    (proved,) = policy.verify(rows, model).conditions
    loaded = load_policy(policy._program, Request(rows, model))
    (line,) = fairlogic.parse("require !depends_on(s)")._program.written
    reading = read_for_claim(loaded.formula(line.claim), loaded)
    obligation = reading.flip(["s"], reading.cut_at_zero)
    form = reading.form
    (tree,) = proved.proof["trees"]
    reading.checker.check(obligation, tree)
    steps = tree["steps"]
    forged = [
        {**tree, "steps": own}
        for own in (steps[:-1], [*steps, 0], [0], [1], [2], [3], [0 if s < 4 else s for s in steps])
    ]
    forged.append(
        {**tree, "splits": [[name, side, "4000.0", bits] for name, side, _, bits in tree["splits"]]}
    )
    for neutral, own in [*((form, own) for own in forged), (form.shifted(0.45, 0), tree)]:
        with pytest.raises(Rejected):
            system_for(neutral).checker(neutral).check(obligation, own)
    assert fairlogic.parse("sensitive s").verify(rows, model).verdict == "fail"


def test_a_linear_model_is_proved_only_beyond_its_rounding():
    rows = pd.DataFrame({"x": [0.0, 1.0, 2.0, 3.0], "s": [0, 1, 0, 1]})
    model = LogisticRegression().fit(rows, [0, 0, 1, 1])
    model.coef_[:] = [0.1, 0]
    model.intercept_[:] = -0.3
    verdicts = [
        check(f"{ONE}require x >= {x} -> decision over inputs", rows, model=model)["verdict"]
        for x in (3.000001, 2.9, 3)
    ]
    assert verdicts[:2] == ["pass", "fail"] and verdicts[2] != "pass"
    assert requirement("require !depends_on(s) over inputs", rows, model=model)["basis"] == "proved"
    model.coef_[0, 1] = 1e-6
    assert requirement("require !depends_on(s) over inputs", rows, model=model)["basis"] == "refuted"


def test_a_logarithm_of_a_negative_number_is_missing_to_xgboost_and_impossible_for_others():
    rows = pd.DataFrame({"x": np.tile([np.nan, 1, 2, 8, 9], 20)})
    logarithm = preprocessing.FunctionTransformer(np.log)
    line = ONE + "require x <= 2 -> !decision over inputs"
    boosted = make_pipeline(logarithm, xgb()).fit(rows, ~(rows.x < 5))
    with pytest.warns(RuntimeWarning):
        assert boosted.predict(pd.DataFrame({"x": [-1.0]}))[0]
        assert requirement(line, rows, model=boosted)["basis"] == "refuted"
    known = rows.dropna()
    found = requirement(
        line, known, model=make_pipeline(logarithm, LogisticRegression()).fit(known, known.x > 5)
    )
    assert (found["basis"], "x > 0" in found["domain"]) == ("proved", True)


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_a_cut_of_a_frozen_models_calibrated_score(method):
    inner, grid, truth = fitted("boosting", 0)
    noisy = truth.given ^ (np.random.default_rng(0).random(len(grid)) < 0.2)
    model = CalibratedClassifierCV(FrozenEstimator(inner), method=method).fit(grid, noisy)
    is_refused = model.predict_proba(grid)[:, 1] < 0.6
    tried = range(-3, 9, 2)
    lines = "".join(f'require a == {a} & c == "q" -> decision over inputs\n' for a in tried)
    found = check(f"{ONE}{HEADER}let decision = score >= 0.6\n{lines}", grid, model=model)["requirements"]
    assert [line["basis"] for line in found] == [
        "refuted" if is_refused[(grid.a == a) & (grid.c == "q")].any() else "proved" for a in tried
    ]
