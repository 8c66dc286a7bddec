"""`reveals`, `explain` for trained models, the reasons of `predict`, and `compare`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import check, refusal, value
from scipy.stats import sem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import fairlogic

HEADER = "sensitive sex\nlet label = hired == 1\n"
POLICY = fairlogic.parse(f'{HEADER}require abs(parity_gap(sex == "F")) <= 0.02')
INPUTS = ["skill", "height", "noise", "role"]


def applicants(size=3000, seed=0, strength=1.0):
    """`height` is a proxy. With any strength, `role` is 1 only for men and 2 only for women."""
    rng = np.random.default_rng(seed)
    is_man = rng.random(size) < 0.6
    rows = pd.DataFrame(rng.normal(size=(size, 3)), columns=INPUTS[:3])
    rows["height"] += strength * is_man
    seems_man = is_man if strength else rng.random(size) < 0.6
    rows["role"] = np.where(rng.random(size) < 0.2, 2 - seems_man, 0)
    merit = rows.skill + 0.5 * rows.height + (rows.role == 2) + rng.logistic(size=size)
    return rows.assign(sex=np.where(is_man, "M", "F"), hired=(merit > 0).astype(int))


ROWS = applicants()
MODEL = LogisticRegression().fit(ROWS[INPUTS], ROWS.hired)


def test_a_planted_proxy_comes_first_with_its_auc():
    proxies = POLICY.explain(ROWS, MODEL).to_dict()["proxies"]
    assert [proxy["input"] for proxy in proxies] == ["height", "role"]
    assert proxies[0]["auc"] == pytest.approx(roc_auc_score(ROWS.sex == "M", ROWS.height), abs=0.02)


@pytest.mark.long
def test_independent_inputs_are_no_proxies():
    for seed in range(10):
        rows = applicants(200 * (1 + seed), seed, strength=0)
        assert POLICY.explain(rows, MODEL).to_dict()["proxies"] == []


def test_a_swap_changes_the_decisions_that_the_model_changes():
    (_, role) = POLICY.explain(ROWS, MODEL).to_dict()["proxies"]
    swaps = {swap["formula"]: swap for swap in role["reveals"]}
    men = ROWS.loc[ROWS.role == 1, INPUTS]
    assert (swaps["role == 1"]["group"], swaps["role == 1"]["rows"]) == ('sex == "M"', len(men))
    assert swaps["role == 1"]["share"] == pytest.approx(
        np.mean(MODEL.predict(men) != MODEL.predict(men.assign(role=2)))
    )


def test_the_drivers_of_an_additive_score_are_its_terms():
    def model(rows):
        return 0.5 + 0.02 * rows.skill + 0.05 * rows.height + 0.04 * rows.role

    policy = fairlogic.parse(
        f'model "" inputs {", ".join(INPUTS)}\n{HEADER}require abs(risk_difference(sex == "F")) <= 0.01'
    )
    (driver,) = policy.explain(ROWS, model).to_dict()["drivers"]
    means = ROWS.groupby("sex")[INPUTS].mean()
    expected = (means.loc["F"] - means.loc["M"]) * [0.02, 0.05, 0, 0.04]
    shares = {entry["input"]: entry["contribution"] for entry in driver["inputs"]}
    assert shares == pytest.approx(expected.to_dict(), abs=1e-3)
    assert sum(shares.values()) == pytest.approx(driver["gap"]) == expected.sum()


def test_the_explanation_parses_pickles_and_is_plotted(files):
    result = POLICY.explain(ROWS, MODEL, plot=files({}) / "e.svg")
    fairlogic.parse(str(result))
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()
    assert "height" in (files({}) / "e.svg").read_text()


def test_reveals_is_true_of_the_rows_with_a_revealing_value():
    rows = ROWS.assign(height=ROWS.noise)
    assert value("rate(reveals(sex))", rows, HEADER, model=MODEL) == pytest.approx(np.mean(rows.role > 0))
    assert value("rate(reveals(sex, by 0.5))", ROWS, HEADER, model=MODEL) > np.mean(rows.role > 0) + 0.1
    assert "needs a model" in refusal(lambda: check(f"{HEADER}report rate(reveals(sex))", ROWS))


def test_every_claim_of_independence_shows_the_revealing_values(files):
    tree = DecisionTreeClassifier(max_depth=3).fit(ROWS[INPUTS], ROWS.hired)
    policy = fairlogic.parse(f"{HEADER}require !depends_on(sex)")
    for result in (
        policy.check(ROWS, tree),
        policy.verify(ROWS, tree),
        policy.search(ROWS, tree, queries=100),
    ):
        assert 'role == 2 reveals sex == "F"' in str(result)
    folder = files({}) / "c"
    policy.certify(ROWS, tree, out=folder)
    assert "rows where role is 2" in (folder / "certificate.md").read_text()
    assert "rows where role is 2" in (folder / "certificate.html").read_text()
    assert fairlogic.recheck(folder, data=ROWS, model=tree).to_dict()["differences"] == []


def test_a_linear_models_reasons_are_its_terms_furthest_below_average():
    frame = POLICY.predict(ROWS, MODEL).frame
    terms = (ROWS[INPUTS] - ROWS[INPUTS].mean()) * MODEL.coef_[0]
    is_clear = (np.diff(np.sort(terms, axis=1)[:, :2])[:, 0] > 0.1) & (frame.decision == 0)
    assert (frame.reasons[is_clear].str.split().str[0] == terms[is_clear].idxmin(axis=1)).all()
    assert (frame.reasons.isna() == (frame.decision == 1)).all()
    named = frame.reasons.dropna().str.findall(r"([a-z]+) ==")
    assert all(len(set(names)) == len(names) for names in named)


def test_compare_pairs_the_rows():
    other = LogisticRegression().fit(ROWS[["skill"]], ROWS.hired)
    found = POLICY.compare(ROWS, models={"a": MODEL, "b": other}).to_dict()
    gains = (other.predict(ROWS[["skill"]]) == ROWS.hired) * 1 - (MODEL.predict(ROWS[INPUTS]) == ROWS.hired)
    by_measure = {entry["measure"]: entry for entry in found["differences"]}
    accuracy = by_measure["accuracy"]
    assert accuracy["value"] == pytest.approx(gains.mean())
    assert accuracy["high"] - accuracy["low"] == pytest.approx(2 * 1.96 * sem(gains), rel=0.15)
    assert found["models"][1]["auc"] == pytest.approx(roc_auc_score(ROWS.hired, ROWS.skill))
    assert 'abs(parity_gap(sex == "F"))' in by_measure


def test_a_model_differs_from_itself_by_nothing():
    found = POLICY.compare(ROWS[:300], models={"a": MODEL, "b": MODEL}, seconds=0).to_dict()
    assert {(entry["value"], entry["low"], entry["high"]) for entry in found["differences"]} == {(0, 0, 0)}
    assert "two" in refusal(lambda: POLICY.compare(ROWS, models={"a": MODEL}))


def test_p_values_are_not_subtracted():
    policy = fairlogic.parse(f'{HEADER}report p_value(sex == "F", sex == "M"), rate(decision)')
    found = policy.compare(ROWS[:300], models={"a": MODEL, "b": MODEL}, seconds=0).to_dict()["differences"]
    assert [entry["measure"] for entry in found if entry["line"]] == ["rate(decision)"]
