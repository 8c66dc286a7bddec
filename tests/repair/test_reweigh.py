import json

import keras
import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from helpers import refusal
from sampling import rounds
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

import fairlogic

HEADER = "sensitive sex\nlet label = hired == 1\n"
PARITY = fairlogic.parse(f"{HEADER}require abs(parity_gap(sex == 0)) <= 0.1")
INPUTS = ["a", "b", "c", "role", "sex"]
IN_ORDER = f"model inputs {', '.join(INPUTS)}\n"


def applicants(size, seed):
    """`a` and `c` are higher for men. `role` is 1 only for men, and 2 only for women."""
    rng = np.random.default_rng(seed)
    sex = rng.integers(2, size=size)
    rows = pd.DataFrame(rng.normal(size=(size, 3)) + np.outer(sex, [0.6, 0, 1]), columns=["a", "b", "c"])
    rows["role"] = np.where(rng.random(size) < 0.4, 2 - sex, 0)
    merit = rows.a + rows.b + 0.8 * (sex - 1) + 0.5 * rng.logistic(size=size)
    return rows.assign(sex=sex, hired=(merit > 0).astype(int))


ROWS = applicants(4000, 0)
FRESH = applicants(20_000, 1)


def gap(decisions):
    rates = pd.Series(np.asarray(decisions, float)).groupby(FRESH.sex).mean()
    return abs(rates[1] - rates[0])


def encoded(classifier):
    return make_pipeline(
        make_column_transformer((OneHotEncoder(), ["role"]), remainder="passthrough"), classifier
    )


def fitted(model):
    return model.fit(ROWS[INPUTS], ROWS.hired)


def network(library):
    weights = np.array([[2, 2, 0, 0.1, 1.5]], np.float32), np.array([-1.6], np.float32)
    if library == "keras":
        model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(1, "sigmoid")])
        model.set_weights([weights[0].T, weights[1]])
        return model
    model = torch.nn.Sequential(torch.nn.Linear(5, 1), torch.nn.Sigmoid())
    model[0].load_state_dict({"weight": torch.tensor(weights[0]), "bias": torch.tensor(weights[1])})
    return model


def scores(model, rows):
    """By the model's own library."""
    rows = rows[INPUTS]
    if isinstance(model, xgboost.Booster):
        return model.predict(xgboost.DMatrix(rows))
    if isinstance(model, lightgbm.Booster):
        return model.predict(rows)
    if isinstance(model, keras.Model):
        return model.predict_on_batch(rows.to_numpy(np.float32))[:, 0]
    if isinstance(model, torch.nn.Module):
        return model(torch.tensor(rows.to_numpy(np.float32))).detach().numpy()[:, 0]
    return model.predict_proba(rows)[:, 1]


MODELS = {
    "pipeline": lambda: fitted(encoded(LogisticRegression())),
    "balanced": lambda: fitted(LogisticRegression(class_weight={0: 1, 1: 3})),
    "forest": lambda: fitted(RandomForestClassifier(15, min_samples_leaf=3, random_state=0)),
    "search": lambda: fitted(
        GridSearchCV(encoded(LogisticRegression()), {"logisticregression__C": [1, 2]}, cv=2)
    ),
    "calibrated": lambda: fitted(CalibratedClassifierCV(encoded(LogisticRegression()), cv=2)),
    "perceptron": lambda: fitted(MLPClassifier((4,), learning_rate_init=0.05, tol=1e-2, random_state=0)),
    "booster": lambda: fitted(xgboost.XGBClassifier(n_estimators=30, max_depth=3)).get_booster(),
    "lightgbm": lambda: fitted(lightgbm.LGBMClassifier(n_estimators=40, num_leaves=8, verbose=-1)).booster_,
    "keras": lambda: network("keras"),
    "torch": lambda: network("torch"),
}


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", MODELS)
def test_the_new_model_is_of_the_same_kind_blind_and_fair_on_fresh_rows(name):
    model = MODELS[name]()
    before = scores(model, FRESH)
    result = fairlogic.parse(f"{IN_ORDER}{PARITY}").repair(ROWS, model, max_loss=0.15)
    after = scores(result.model, FRESH)
    assert type(result.model) is type(model)
    assert np.array_equal(before, scores(model, FRESH))
    assert gap(after > 0.5) <= 0.1 < gap(before > 0.5)
    assert np.mean((after > 0.5) == FRESH.hired) > 0.72
    swapped = FRESH.assign(sex=1 - FRESH.sex, role=FRESH.role.replace({1: 2, 2: 1}))
    assert np.allclose(after, scores(result.model, swapped), rtol=0, atol=1e-9)


@pytest.mark.long
def test_a_step_that_mixes_its_inputs_is_fitted_again_and_a_kernel_is_refused():
    result = PARITY.repair(ROWS, fitted(make_pipeline(PCA(3), LogisticRegression())), max_loss=0.15)
    assert np.allclose(scores(result.model, FRESH), scores(result.model, FRESH.assign(sex=0)))
    few = ROWS[:400]
    kernel = SVC().fit(few[INPUTS], few.hired)
    assert "cannot be made blind to sex" in refusal(lambda: PARITY.repair(few, kernel))


@pytest.mark.long
def test_group_awareness_costs_less_and_is_said():
    model = fitted(LogisticRegression())
    blind, aware = (PARITY.repair(ROWS, model, max_loss=0.15, group_aware=own) for own in (False, True))
    accuracies = [result.model.score(FRESH[INPUTS], FRESH.hired) for result in (blind, aware)]
    assert accuracies[1] > accuracies[0] + 0.005
    assert gap(aware.model.predict(FRESH[INPUTS])) <= 0.1
    assert "--group-aware" in str(aware)


@pytest.mark.long
def test_an_estimator_without_weights_gets_drawn_labels():
    result = PARITY.repair(ROWS, fitted(KNeighborsClassifier(25)), max_loss=0.15, group_aware=True)
    assert gap(result.model.predict(FRESH[INPUTS])) <= 0.1


@pytest.mark.long
@pytest.mark.sampled(1)
@pytest.mark.parametrize("kind", ["estimator", "booster", "file"])
def test_monotone_constraints_are_kept_or_their_loss_is_warned_of(kind, files):
    model = fitted(xgboost.XGBClassifier(n_estimators=30, max_depth=3, monotone_constraints={"c": 1}))
    model.save_model(files({}) / "m.json")
    given = {"estimator": model, "booster": model.get_booster(), "file": "m.json"}[kind]
    result = PARITY.repair(ROWS, given, max_loss=0.15)
    is_monotone = (scores(result.model, FRESH.assign(c=FRESH.c + 1)) >= scores(result.model, FRESH)).all()
    assert is_monotone == (kind != "file") == ("monotone" not in str(result))


def test_the_policys_share_is_kept_and_the_baseline_approves_it_too(files):
    policy = fairlogic.parse(
        f"{HEADER}let decision = score >= quantile(score, 0.3)\nrequire impact_ratio(g) >= 0.85 for g in sex"
    )
    result = policy.repair(ROWS, fitted(LogisticRegression()), max_loss=0.15, plot=files({}) / "f.png")
    after = scores(result.model, FRESH)
    rates = pd.Series(after >= np.quantile(after, 0.3)).groupby(FRESH.sex).mean()
    found = result.to_dict()
    assert rates.min() / rates.max() >= 0.85
    assert found["baseline"]["selection_rate"] == pytest.approx(0.7, abs=0.005)
    assert found["baseline"]["verdict"] == "fail"
    assert [point["chosen"] for point in found["frontier"]].count(True) == 1 < len(found["frontier"])
    assert (files({}) / "f.png").read_bytes().startswith(b"\x89PNG")


def test_a_score_that_is_a_risk():
    model = LogisticRegression().fit(ROWS[INPUTS], 1 - ROWS.hired)
    policy = fairlogic.parse(f'model "" favourable 1\nlet decision = score < 0.4\n{PARITY}')
    decisions = scores(policy.repair(ROWS, model, max_loss=0.15).model, FRESH) < 0.4
    assert gap(decisions) <= 0.1
    assert np.mean(decisions == FRESH.hired) > 0.72


@pytest.mark.long
@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    "claim",
    [
        "abs(parity_gap(g)) <= 0.15 for g in subgroups(20%)",
        "equalized_odds_gap(sex == 0) <= 0.12",
        "relative_chance(sex == 0) >= 0.8",
        "odds_ratio(sex == 0, sex == 1) >= 0.6",
    ],
)
def test_other_kinds_of_line_hold_on_fresh_rows(claim):
    policy = fairlogic.parse(f"{HEADER}require {claim}")
    model = fitted(LogisticRegression())
    result = policy.repair(ROWS, model, max_loss=0.15)
    assert [policy.check(FRESH, own).verdict for own in (model, result.model)] == ["fail", "pass"]


def test_groups_known_by_probability():
    def with_chances(rows):
        return rows.assign(p=np.where(rows.sex == 1, 0.95, 0.05), q=np.where(rows.sex == 1, 0.05, 0.95))

    policy = fairlogic.parse(
        'sensitive kind probabilities "m": p, "f": q\nlet label = hired == 1\n'
        'require gap(kind == "m", kind == "f") <= 0.12'
    )
    model = LogisticRegression().fit(ROWS[["a", "b", "c"]], ROWS.hired)
    result = policy.repair(with_chances(ROWS), model, max_loss=0.15)
    assert [policy.check(with_chances(FRESH), own).verdict for own in (model, result.model)] == [
        "fail",
        "pass",
    ]


@pytest.mark.long
def test_a_bound_that_costs_too_much_names_the_loss_that_would_do():
    model = fitted(LogisticRegression())
    result = PARITY.repair(ROWS, model, max_loss=0.03)
    (note,) = (note for note in result.to_dict()["notes"] if "--max-loss" in note)
    allowed = PARITY.repair(ROWS, model, max_loss=float(note.split("--max-loss ")[1].split()[0]))
    assert result.verdict == "fail"
    assert gap(allowed.model.predict(FRESH[INPUTS])) <= 0.1 < gap(result.model.predict(FRESH[INPUTS]))


@pytest.mark.long
def test_a_bound_that_no_model_meets_is_said():
    policy = fairlogic.parse(f"{HEADER}require parity_gap(sex == 0) >= 0.9")
    result = policy.repair(ROWS, fitted(LogisticRegression()))
    assert (result.verdict, "No blind model" in str(result)) == ("fail", True)


def test_no_pass_where_check_fails_and_none_without_a_margin():
    model = fitted(LogisticRegression())
    value = abs(
        fairlogic.parse(f"{HEADER}report parity_gap(sex == 0)").report(ROWS, model).to_frame().value[0]
    )
    for seed in range(rounds(3, 6)):
        for bound in (value - 0.001, value + 0.001):
            policy = fairlogic.parse(f"{HEADER}require abs(parity_gap(sex == 0)) <= {bound:.4f}")
            result = policy.repair(ROWS, model, seed=seed, seconds=1e-9)
            assert result.verdict != "pass"
            assert "needs no repair" not in result.summary


def test_a_claim_about_every_row_ends_with_a_blind_model():
    result = fairlogic.parse(f"{HEADER}require !depends_on(sex)").repair(
        ROWS, fitted(LogisticRegression()), max_loss=0.05
    )
    assert (result.verdict, result.model.coef_[0, -1]) == ("pass", 0)


def test_ctrl_c_keeps_the_best_so_far():
    def progress(message):
        if message == "reweighing: round 2":
            raise KeyboardInterrupt

    model = fitted(LogisticRegression())
    result = PARITY.repair(ROWS, model, max_loss=0.15, progress=progress)
    assert "interrupted" in str(result)
    assert gap(result.model.predict(FRESH[INPUTS])) < 0.5 * gap(model.predict(FRESH[INPUTS]))
    assert json.dumps(result.to_dict())


@pytest.mark.parametrize("method", ["testsgd", "reweigh"])
def test_a_text_model_is_repaired(method):
    def comments(seed):
        rng = np.random.default_rng(seed)
        terms = rng.choice(["muslim", "christian", "jewish", "sikh"], 2000, p=[0.1, 0.4, 0.3, 0.2])
        moods = rng.choice(["kind", "plain", "cruel"], 2000, p=[0.45, 0.2, 0.35])
        is_kept = (moods == "kind") | ((moods == "plain") & (terms != "muslim"))
        return pd.DataFrame(
            {"text": [f"a {m} {t} man" for m, t in zip(moods, terms, strict=True)], "kept": is_kept}
        )

    rows = comments(0)
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=100)).fit(rows.text, rows.kept)
    policy = fairlogic.parse(
        'model "" inputs text\nsensitive religion in text\nlet label = kept\n'
        "require parity_gap(g) >= -0.1 for g in religion"
    )
    result = policy.repair(rows, model, method=method, group_aware=True, max_loss=0.05)
    assert [bool(own.predict(["a plain muslim man"])[0]) for own in (model, result.model)] == [False, True]


def test_a_written_keras_model_with_normalisation_is_the_one_that_was_judged(files):
    rows = ROWS[:600].assign(a=100 + 20 * ROWS.a)
    scaling = keras.layers.Normalization()
    scaling.adapt(rows[INPUTS].to_numpy(np.float32))
    model = keras.Sequential([keras.Input((5,)), scaling, keras.layers.Dense(1, "sigmoid")])
    model.layers[-1].set_weights([np.array([[2], [2], [0], [0], [1]], np.float32), np.zeros(1, np.float32)])
    result = fairlogic.parse(f"{IN_ORDER}{HEADER}require !depends_on(sex)").repair(
        rows, model, method="reweigh", max_loss=0.1, out=files({}) / "m.keras"
    )
    assert result.model is not model
    assert np.allclose(
        scores(keras.models.load_model("m.keras"), rows), scores(result.model, rows), atol=1e-6
    )


def test_an_imputer_does_not_bring_the_attribute_back():
    rows = ROWS[:1000]
    model = make_pipeline(KNNImputer(), LogisticRegression()).fit(rows[INPUTS], rows.hired)
    result = PARITY.repair(rows, model, max_loss=0.2)
    blank = FRESH[:300].assign(a=np.nan)
    assert np.allclose(scores(result.model, blank.assign(sex=0)), scores(result.model, blank.assign(sex=1)))
