import pickle

import keras
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
import xgboost
from helpers import refusal, value
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import fairlogic

HEADER = "model inputs a, b, sex\nsensitive sex\nlet label = hired == 1\n"
POLICY = fairlogic.parse(f"{HEADER}require rate(depends_on(sex)) <= 2%")


def applicants(size, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {"a": rng.normal(size=size), "b": rng.normal(size=size), "sex": rng.integers(2, size=size)}
    )
    return rows.assign(
        hired=(rows.a + rows.b + 0.8 * (rows.sex - 0.5) + rng.normal(size=size) > 0).astype(int)
    )


ROWS, FRESH = applicants(2000, 0), applicants(2000, 1)
X, Y = ROWS.drop(columns="hired"), ROWS.hired


def networks(library):
    weights = np.array([[1.5, 1.5, 1.2]], np.float32), np.array([-0.6], np.float32)
    if library == "keras":
        model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1, "sigmoid")])
        model.set_weights([weights[0].T, weights[1]])
        return model
    model = torch.nn.Sequential(torch.nn.Linear(3, 1), torch.nn.Sigmoid())
    model[0].load_state_dict(dict(zip(["weight", "bias"], map(torch.tensor, weights), strict=True)))
    return model


MODELS = {
    "m.skops": lambda: RandomForestClassifier(30, max_depth=5, random_state=0).fit(X, Y),
    "m.pkl": lambda: xgboost.XGBClassifier(n_estimators=20, max_depth=3).fit(X, Y),
    "m.json": lambda: xgboost.XGBClassifier(n_estimators=20, max_depth=3).fit(X, Y).get_booster(),
    "m.txt": lambda: lightgbm.LGBMClassifier(n_estimators=30, num_leaves=6, verbose=-1).fit(X, Y).booster_,
    "m.keras": lambda: networks("keras"),
    "m.pt": lambda: networks("torch"),
}


def rate(model):
    return value("rate(depends_on(sex))", FRESH, HEADER, model=model, trust=True)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("name", MODELS)
def test_the_written_model_is_fairer_on_fresh_rows_and_the_given_one_is_untouched(name, files):
    model = MODELS[name]()
    before = rate(model)
    found = POLICY.repair(ROWS, model, out=files({}) / name, max_loss=0.04).to_dict()
    assert rate(name) < 0.4 * before == 0.4 * rate(model)
    assert found["after"]["rate"]["value"] < found["before"]["rate"]["value"]
    assert found["dropped"]["rate"]["value"] == 0
    assert value("rate(decision == label)", FRESH, HEADER, model=name, trust=True) > 0.75


@pytest.mark.parametrize("method", ["aequitas", "maft"])
def test_the_papers_methods_help(method):
    model = LogisticRegression().fit(X, Y)
    assert rate(POLICY.repair(ROWS, model, method=method, max_loss=0.04).model) < 0.9 * rate(model)


def test_a_subgroups_line_is_treated_with_in_group_samples():
    model = LogisticRegression().fit(X, Y)
    policy = fairlogic.parse(f"{HEADER}require abs(parity_gap(g)) <= 0.01 for g in subgroups(5%)")
    result = policy.repair(ROWS, model, method="testsgd", max_loss=0.04)
    gaps = [value("parity_gap(sex == 1)", FRESH, HEADER, model=found) for found in (model, result.model)]
    assert (result.to_dict()["methods"], gaps[1] < gaps[0]) == (["testsgd"], True)


def test_the_original_is_kept_when_nothing_helps_and_never_overwritten(files, cli):
    rows = ROWS.assign(hired=ROWS.sex)
    content = skops.io.dumps(DecisionTreeClassifier().fit(X, rows.hired))
    files(
        {
            "m.skops": content,
            "d.csv": rows.to_csv(index=False),
            "p.fl": f'data "d.csv"\n{POLICY}'.replace("model", 'model "m.skops"'),
        }
    )
    run = cli("repair", "p.fl", "--out", "new.skops")
    assert (run.status, "kept as it was" in run.out, rate("new.skops")) == (1, True, 1)
    assert "one of the inputs" in cli("repair", "p.fl", "--out", "m.skops").err
    assert ".skops" in cli("repair", "p.fl", "--out", "new.keras").err
    assert (files({}) / "m.skops").read_bytes() == content
    assert "cannot be trained again" in refusal(lambda: POLICY.repair(ROWS, lambda frame: frame.a > 0))


def test_the_result_pickles():
    result = POLICY.repair(ROWS[:300], LogisticRegression().fit(X, Y))
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()
