"""No line passes over inputs if the model itself breaks it on a blank, or on a number that it rounds."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from helpers import ROOT, check, refusal, requirement
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import fairlogic

ONE = "model favourable 1\n"
BLIND = "require !depends_on(sex) over inputs"
BOUNDED = "assume x in 0..99\n"
# Where x is blank, only sex 1 is accepted.
TRAINING = pd.DataFrame({"x": np.repeat([20, 80, np.nan], 40), "sex": np.tile([0, 1], 60)})
WHOLE = TRAINING.dropna()


def by_sex_if_blank(rows):
    return np.where(rows.x.isna(), rows.sex, rows.x > 50).astype(int)


TREE = DecisionTreeClassifier(random_state=0).fit(TRAINING, by_sex_if_blank(TRAINING))


@pytest.mark.parametrize(("model", "basis"), [(TREE, "proved"), (by_sex_if_blank, "enumerated")])
def test_a_blank_that_no_row_has_fails_the_line_until_assume_bars_it(model, basis):
    assert TREE.predict(pd.DataFrame({"x": np.nan, "sex": [0, 1]})).tolist() == [0, 1]
    found = requirement(BOUNDED + BLIND, WHOLE, model=model)
    assert (found["verdict"], "missing(x)" in found["counterexample"]["input"]) == ("fail", True)
    pasted = found["reason"].partition("add   ")[2]
    for assumption in (pasted, "assume !missing(x)", "assume !missing(inputs)"):
        barred = requirement(f"{BOUNDED}{assumption}\n{BLIND}", WHOLE, model=model)
        assert (barred["basis"], "!missing(x)" in barred["domain"]) == (basis, True)


def test_verify_fails_on_such_a_blank_and_proves_the_rest():
    verified = fairlogic.parse("sensitive sex").verify(WHOLE, TREE).to_dict()
    assert (verified["verdict"], "assume !missing(" in verified["reason"]) == ("fail", True)
    assert verified["conditions"] == [{"formula": "!missing(x)", "kind": "box", "coverage": 1, "added": 1}]


@pytest.mark.parametrize("model", [TREE, by_sex_if_blank])
@pytest.mark.parametrize("rows", [TRAINING, WHOLE], ids=["seen", "unseen"])
@pytest.mark.parametrize("claim", ["decision -> x >= 40", "x < 40 -> !decision"])
def test_a_claim_that_is_unknown_for_an_accepted_blank_is_inconclusive(claim, rows, model):
    policy = f"{ONE}{BOUNDED}require {claim} over inputs\n"
    found = requirement(policy, rows, model=model)
    assert found["verdict"] == "inconclusive"
    pasted = found["results"][0]["reason"].partition("add   ")[2]
    assert requirement(policy + pasted, rows, model=model)["verdict"] == "pass"


def test_a_blank_that_is_always_refused_leaves_that_claim_true():
    model = DecisionTreeClassifier().fit(TRAINING, (TRAINING.x > 50) * 1)
    assert (
        requirement(f"{ONE}require decision -> x >= 40 over inputs", WHOLE, model=model)["basis"] == "proved"
    )


def test_rules_take_every_blank():
    rules = "1: !score\n2: x > 50 -> score\n2: sex == 1 -> score\n5: x <= 50 -> !score\n"
    assert fairlogic.parse(rules).predict(TRAINING[-2:]).frame.decision.tolist() == [0, 1]
    assert requirement(rules + BLIND, WHOLE)["verdict"] == "fail"
    assert requirement(f"assume !missing(inputs)\n{rules}{BLIND}", WHOLE)["basis"] == "proved"


def test_a_model_that_refuses_blanks_needs_no_assumption():
    model = LogisticRegression().fit(WHOLE, (WHOLE.x > 50) * 1)
    found = requirement(f"{ONE}sensitive sex\nrequire x < 40 -> !decision over inputs", WHOLE, model=model)
    assert (found["basis"], "!missing(x)" in found["domain"]) == ("proved", True)
    assert (
        requirement(BOUNDED + BLIND, WHOLE, model=lambda rows: rows.x.astype(int) > 50)["verdict"] == "pass"
    )


def refusing_some_blanks(rows):
    if (rows.x.isna() & (rows.sex == 0)).any():
        raise ValueError("x is needed")
    return by_sex_if_blank(rows)


def timing_out_on_blanks(rows):
    if rows.x.isna().any():
        raise TimeoutError
    return by_sex_if_blank(rows)


@pytest.mark.parametrize("model", [refusing_some_blanks, timing_out_on_blanks])
def test_a_probe_that_fails_for_another_reason_shows_nothing(model):
    found = requirement(f"{BOUNDED}require decision -> default(x, 0) > 50 over inputs", WHOLE, model=model)
    assert found["verdict"] == "inconclusive"


def test_a_measure_keeps_its_figure_but_cannot_pass_if_blanks_would_fail_it():
    for bound, verdict in (("0", "inconclusive"), ("5%", "pass")):
        found = requirement(
            f"{BOUNDED}require rate(depends_on(sex)) <= {bound} over inputs", WHOLE, model=TREE
        )
        assert (found["verdict"], found["results"][0]["value"]) == (verdict, 0)


def test_a_blank_in_a_column_of_truth_values_or_of_none():
    flags = TRAINING.assign(x=(TRAINING.x > 50).astype(float).where(TRAINING.x.notna()))
    boosted = xgboost.XGBClassifier(n_estimators=9).fit(flags, by_sex_if_blank(TRAINING))
    assert requirement(BLIND, flags.dropna().astype({"x": bool}), model=boosted)["verdict"] == "fail"
    texts = TRAINING.assign(x=pd.Series(np.repeat(["low", "high", None], 40), dtype=object))
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["x"]), remainder="passthrough"
    )
    encoded = make_pipeline(encoder, DecisionTreeClassifier(random_state=0))
    encoded.fit(texts, np.where(texts.x.isna(), texts.sex, 1))
    assert encoded.predict(texts[-2:]).tolist() == [0, 1]
    assert requirement(BLIND, texts.dropna(), model=encoded)["verdict"] == "fail"


def test_a_category_that_the_rows_lack_and_the_model_knows(files):
    rows = pd.DataFrame({"job": np.repeat([1, 2, 3], [60, 60, 300]), "sex": np.tile([0, 1], 210)})
    model = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1, min_data_per_group=5, cat_smooth=1)
    model.fit(rows, np.where(rows.job == 3, rows.sex, 1), categorical_feature=["job"])
    assert model.predict(rows[-2:]).tolist() == [0, 1]
    line = f"assume !missing(inputs)\n{BLIND}"
    assert "job == 3" in requirement(line, rows[rows.job < 3], model=model)["counterexample"]["input"]
    files({"rules.fl": '1: score\n2: job == "pilot" & sex == 0 -> !score\n'})
    clerks = rows.assign(job=np.where(rows.job == 1, "clerk", "nurse"))
    assert 'job == "pilot"' in requirement(line, clerks, model="rules.fl")["counterexample"]["input"]


@pytest.mark.parametrize(
    ("name", "fault"),
    [("blank", "a blank"), ("unknown", "unknown"), ("overflow", "overflows"), ("true", None)],
)
def test_a_stored_proof_is_false_just_if_the_model_breaks_its_line(name, fault):
    rechecked = fairlogic.recheck(ROOT / "tests" / "stored" / "0.2.0" / "proofs" / f"{name}-certificate")
    assert rechecked.exit_status == (1 if fault else 0)
    assert fault is None or fault in rechecked.differences[0]


def test_a_certificate_whose_proofs_cover_blanks_is_true(tmp_path):
    rows = WHOLE.assign(z=np.arange(len(WHOLE)) % 3)
    model = DecisionTreeClassifier(random_state=0).fit(TRAINING.assign(z=0), by_sex_if_blank(TRAINING))
    lines = [BLIND, "require z > 1 & !missing(x) & x > 60 -> decision over inputs"]
    lines += ["require x < 40 -> !decision over inputs", "require rate(depends_on(sex)) <= 0 over inputs"]
    policy = fairlogic.parse(f"{ONE}{BOUNDED}sensitive sex\n" + "\n".join(lines))
    policy.certify(rows, model, out=tmp_path / "c")
    document = json.loads((tmp_path / "c" / "certificate.json").read_text())
    assert [line["verdict"] for line in document["requirements"]] == ["fail", "pass", *["inconclusive"] * 2]
    assert document["verification"]["conditions"][0]["formula"] == "!missing(inputs)"
    rechecked = fairlogic.recheck(tmp_path / "c", data=rows, model=model)
    assert (rechecked.exit_status, rechecked.differences) == (0, [])


def trained_with(odd_job):
    """Only the people with this spelling of a job are decided by their sex."""
    rows = pd.DataFrame({"job": np.repeat(["Clerk", "Nurse", odd_job], [60, 60, 20]), "sex": [0, 1] * 70})
    encoder = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    model = make_pipeline(encoder, DecisionTreeClassifier(random_state=0))
    return rows, model.fit(rows, np.where(rows.job == odd_job, rows.sex, 1))


@pytest.mark.parametrize(
    ("odd_job", "premise", "verdict"),
    [
        ("clerk", 'job == "Clerk"', "fail"),
        ("clerk", 'job == "Nurse"', "pass"),
        ("?", "missing(job)", "fail"),
        ("?", 'job == "Nurse"', "inconclusive"),
        ("?", '!missing(job) & job != "Nurse"', "pass"),
    ],
)
def test_a_claim_covers_the_spellings_that_only_the_model_has(odd_job, premise, verdict):
    rows, model = trained_with(odd_job)
    line = f"require {premise} -> !depends_on(sex) over inputs"
    assert requirement(line, rows[rows.job != odd_job], model=model)["verdict"] == verdict


def test_a_made_up_blank_reaches_the_model_as_the_rows_write_it():
    rows, model = trained_with("?")
    for own in (model, lambda given: ((given.job != "?") | (given.sex == 1)) * 1):
        assert "missing(job)" in requirement(BLIND, rows, model=own)["counterexample"]["input"]


def test_a_measure_is_in_doubt_only_if_the_model_tells_spellings_apart():
    rows, model = trained_with("clerk")
    line = "assume !missing(inputs)\nrequire rate(depends_on(sex)) <= 1% over inputs"
    models = (lambda given: model.predict(given) == 1, lambda given: given.job.str.lower() == "clerk")
    assert [requirement(line, rows, model=own)["verdict"] for own in models] == ["inconclusive", "pass"]


def test_spellings_in_the_rows_are_never_proved_as_one():
    rows, model = trained_with("clerk")
    line = 'require job == "Clerk" -> !depends_on(sex) over inputs\n'
    for own in (model, lambda given: model.predict(given) == 1):
        found = requirement(line, rows, model=own)
        assert found["verdict"] == "inconclusive"
    pasted = found["results"][0]["reason"].partition("add   ")[2]
    assert requirement(line + pasted, rows, model=model)["basis"] == "proved"
    verified = fairlogic.parse("sensitive sex").verify(rows[rows.job != "clerk"], model)
    assert (verified.verdict, verified.conditions, pasted in verified.why_none) == ("fail", [], True)


def test_bagged_lightgbm_rounds_large_whole_numbers():
    rows = pd.DataFrame({"amount": np.repeat([1, 2, 4, 5], 100) * 10**8})
    label = (rows.amount < 3e8) * 1
    plain = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1).fit(rows, label)
    bagged = BaggingClassifier(plain, 3, random_state=0).fit(rows, label)
    beyond = pd.DataFrame({"amount": [300_000_010]})
    assert (plain.predict(beyond), bagged.predict(beyond)) == (0, 1)
    policy = f"{ONE}assume !missing(inputs)\nrequire amount > 300000001 -> !decision over inputs"
    assert [requirement(policy, rows, model=own)["verdict"] for own in (plain, bagged)] == ["pass", "fail"]
    assert "32 bits" in refusal(lambda: fairlogic.parse("sensitive amount").verify(rows, bagged))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_linear_proof_states_where_the_sum_cannot_overflow():
    rows = pd.DataFrame({"x": np.arange(100) + 0.5})
    model = SVC(kernel="linear").fit(rows, (rows.x > 50) * 1)
    assert model.predict(pd.DataFrame({"x": [-1e30, -1e307]})).tolist() == [0, 1]
    line = f"{ONE}require x < 40 -> !decision over inputs"
    found = requirement(line, rows, model=model)
    (limit,) = (text.removeprefix("abs(x) <= ") for text in found["domain"] if text.startswith("abs"))
    assert (found["basis"], float(limit)) == ("proved", 1e30)
    assert requirement(f"assume x >= -1e40\n{line}", rows, model=model)["verdict"] != "pass"

    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"]).astype("float32")
    model = LogisticRegression(C=100).fit(rows, (2 * rows.a + rows.b > 0) * 1)
    line = f"{ONE}require a >= 1e38 & b >= -1e38 -> decision over inputs"
    assert requirement(line, rows, model=model)["verdict"] != "pass"


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBClassifier(
            n_estimators=12, max_depth=1, max_delta_step=3, min_child_weight=0, base_score=0.99995
        ),
        BaggingClassifier(
            CalibratedClassifierCV(DecisionTreeClassifier(max_depth=2), ensemble=False), 3, random_state=0
        ),
    ],
    ids=["base score near 1", "bag of calibrated trees"],
)
def test_models_that_are_easily_misread_equal_enumeration(model):
    rows = pd.DataFrame({"x": np.arange(2000) % 100})
    model.fit(rows, (rows.x + np.random.default_rng(0).normal(0, 20, len(rows)) > 50) * 1)
    cut = float(np.median(np.unique(model.predict_proba(rows)[:, 1]))) + 1e-3
    last_refused = rows.x[model.predict_proba(rows)[:, 1] < cut].max()
    header = f"{ONE}{BOUNDED}assume !missing(x)\nlet decision = score >= {cut:.6f}\n"
    bases = [
        requirement(f"{header}require x {sign} {last_refused} -> decision over inputs", rows, model=model)[
            "basis"
        ]
        for sign in (">", ">=")
    ]
    assert bases == ["proved", "refuted"]


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, LogisticRegression])
@pytest.mark.parametrize(
    ("dtype", "assumption", "premise"),
    [
        (int, "", "x == true"),
        (int, "", "x in {false}"),
        (int, "", "x == (5 > 3)"),
        (int, "", "x == (x > 5)"),
        (int, "assume x == true", "y >= 0"),
        (bool, "assume x in 0..1", "!x"),
    ],
)
def test_a_number_that_meets_a_truth_value_is_not_left_out(kind, dtype, assumption, premise):
    rows = pd.DataFrame({"x": np.tile([0, 1], 20).astype(dtype), "y": np.arange(40) // 2 + 0.5})
    model = kind().fit(rows, (rows.y > 10) * 1)
    header = f"{ONE}assume !missing(inputs)\n{assumption}\n"
    lines = "".join(f"require {premise} & y > {y} -> decision over inputs\n" for y in (0, 15))
    found = check(header + lines, rows, model=model)["requirements"]
    assert [line["basis"] for line in found] == ["refuted", "proved"]


def test_a_rule_that_compares_a_number_with_a_truth_value_is_not_left_out():
    rows = pd.DataFrame({"x": [0, 2, 3, 4], "sex": [0, 1, 0, 1]})
    rules = "1: !score\n2: x == true & sex == 1 -> score\n"
    assert "x == 1" in requirement(rules + BLIND, rows)["counterexample"]["input"]
