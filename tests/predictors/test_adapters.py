"""Each library's model, from an object and from its file, must give the library's own answers."""

import keras
import lightgbm
import numpy as np
import pytest
import torch
import xgboost
from helpers import people, refusal, to_onnx
from sklearn.linear_model import LogisticRegression

import fairlogic
from fairlogic.predictors.libraries.networks import Network

ROWS = people(200)
INPUTS = ROWS[["age", "skill"]].to_numpy(np.float32)
POLICY = fairlogic.parse("model inputs age, skill favourable 1")


def assert_gives(expected, *models, policy=POLICY, **options):
    for model in models:
        scored = policy.predict(ROWS, model, **options).frame
        assert scored.score.to_numpy() == pytest.approx(expected, abs=1e-5)
        assert (scored.decision == (expected > 0.5)).all()


@pytest.mark.parametrize(("units", "activation"), [(1, "sigmoid"), (2, "softmax")])
def test_keras(units, activation, files):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(4, "tanh"), keras.layers.Dropout(0.5), keras.layers.Dense(units, activation)]
    model = keras.Sequential([keras.Input((2,)), *layers])
    model.save(files({}) / "m.keras")
    assert_gives(model.predict(INPUTS, verbose=0)[:, -1], model, "m.keras")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torch_logits_with_dropout_off_and_the_model_left_as_it_was(files):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.Dropout(), torch.nn.Linear(4, 2))
    expected = model.eval()(torch.tensor(INPUTS)).softmax(1)[:, 1].detach().numpy()
    torch.jit.script(model).save(files({}) / "script.pt")
    torch.save(model.train(), "whole.pt")
    torch.save(model.state_dict(), "weights.pt")
    assert_gives(expected, model, "script.pt", "whole.pt", trust=True)
    assert model.training
    assert "--trust" in refusal(lambda: POLICY.predict(ROWS, "whole.pt"))
    assert "holds weights" in refusal(lambda: POLICY.predict(ROWS, "weights.pt", trust=True))


@pytest.mark.parametrize("zipmap", [True, False, "columns"])
def test_onnx(zipmap, files):
    model = LogisticRegression().fit(INPUTS, ROWS.hired)
    converted = to_onnx(model, INPUTS[:1], options={"zipmap": zipmap})
    files({"m.onnx": converted.SerializeToString()})
    assert_gives(model.predict_proba(INPUTS)[:, 1], converted, "m.onnx")


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_boosters_with_categories(library, files):
    inputs, path = ROWS[["skill", "race"]].astype({"race": "category"}), files({})
    if library == "xgboost":
        model = xgboost.XGBClassifier(n_estimators=5, enable_categorical=True).fit(inputs, ROWS.hired)
        booster, path = model.get_booster(), path / "m.json"
    else:
        model = lightgbm.LGBMClassifier(n_estimators=5, min_data_per_group=5, verbose=-1, n_jobs=1).fit(
            inputs, ROWS.hired
        )
        booster, path = model.booster_, path / "m.txt"
    booster.save_model(path)
    assert_gives(
        model.predict_proba(inputs)[:, 1], model, booster, path, policy=fairlogic.parse("model favourable 1")
    )


def test_a_network_is_asked_in_batches(monkeypatch):
    model, sizes = torch.nn.Sequential(torch.nn.Linear(2, 1), torch.nn.Sigmoid()), []
    expected = model(torch.tensor(INPUTS)).detach().numpy()[:, 0]
    model.register_forward_hook(lambda _module, given, _output: sizes.append(len(given[0])))
    monkeypatch.setattr(Network, "batch", 150)
    assert_gives(expected, model)
    assert (sizes[:2], max(sizes)) == ([150, 50], 150)


def test_a_network_that_cannot_answer_is_named_as_the_cause(files):
    assert "the model Linear raised" in refusal(lambda: POLICY.predict(ROWS, torch.nn.Linear(3, 1)))
    assert "NaN" in refusal(lambda: POLICY.predict(ROWS.assign(age=np.nan), torch.nn.Linear(2, 1)))
    assert "sex, race is text" in refusal(lambda: fairlogic.parse("").predict(ROWS, torch.nn.Linear(6, 1)))
    for name in ("m.keras", "m.onnx", "m.json"):
        files({name: "not a model"})
        assert f"cannot load the model {name}" in refusal(lambda name=name: POLICY.predict(ROWS, name))
